"""`berth validate`: the findings on each of Berth's own manifests, and between its policies."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain

from berth.errors import UserError
from berth.extensions.plugins import find_plugin
from berth.model.kinds import QUEUES
from berth.model.policy import read_policy, with_plugins
from berth.offline.input.document import Document, FieldError, Json
from berth.offline.input.files import read_paths
from berth.offline.input.limits import check_depth
from berth.offline.input.normalize import Checks, normalize
from berth.offline.input.other_kinds import misspelt_group
from berth.offline.input.unread_keys import misspelt_keys
from berth.offline.validate.policy_conflicts import Written, policy_conflicts, queue_conflicts
from berth.offline.validate.pools import Templates
from berth.offline.validate.queue_tree import tree_problems
from berth.offline.validate.schema import findings, is_ours
from berth.text import abridged


class _Remarks:
    """Keeps the reader's warnings. Its notes are about other tools' files, which do not matter."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(abridged(text))


def validate(paths: Iterable[str], scheduler_names: Collection[str]) -> Json:
    remarks = _Remarks()
    errors: list[Json] = []
    warnings: list[Json] = []
    checked, passed_over = 0, Counter[str]()
    policies: dict[str, tuple[Document, Written]] = {}
    queues: dict[str, Document] = {}
    templates = Templates(scheduler_names)
    for document in read_paths(paths, remarks):
        try:
            check_depth(document.body)
        except FieldError as error:
            raise document.error(error) from error
        doubts = filter(None, [misspelt_group(document), *misspelt_keys(document)])
        warnings += (_entry(document, problem) for problem in doubts)
        if not is_ours(document):
            passed_over[document.kind] += 1
            templates.take(document)
            continue
        checked, found = checked + 1, findings(document)
        for problem, is_error in found:
            (errors if is_error else warnings).append(_entry(document, problem))
        if document.kind == "Queue" and not found:
            queues[document.body["metadata"].get("name", "")] = document
        if document.kind == "SchedulingPolicy" and not found:
            warnings += (_entry(document, each) for each in _add_policy(document, policies))
    if not checked and not passed_over and remarks.warnings:
        raise UserError(remarks.warnings[0])
    warnings += ({"document": "the input", "message": each} for each in remarks.warnings)
    for name, problem, is_error in _queue_problems(queues):
        (errors if is_error else warnings).append(_entry(queues[name], problem))
    written = [each for _, each in policies.values()]
    uncarried = templates.pools_not_carried(each.policy for each in written)
    for name, problem in chain(policy_conflicts(written), uncarried):
        warnings.append(_entry(policies[name][0], problem))
    return {
        "checked": checked,
        "errors": errors,
        "warnings": warnings,
        "passedOver": dict(passed_over),
    }


def _add_policy(document: Document, policies: dict[str, tuple[Document, Written]]) -> list[str]:
    """Returns the warnings on it."""
    name = document.body["metadata"].get("name", "")
    spec = normalize(document.body.get("spec") or {}, Checks(templates=False))
    policy = with_plugins(read_policy(name, spec), find_plugin)
    problems = [f"{policy.problem}; the operator must have it"] if policy.problem else []
    if name in policies:
        problems.append(f"takes the place of {policies[name][0].place}")
    policies[name] = document, Written(policy, "scoring" in spec)
    return problems


def _queue_problems(documents: dict[str, Document]) -> list[tuple[str, str, bool]]:
    bodies = (normalize(each.body, Checks(templates=False)) for each in documents.values())
    queues = list(map(QUEUES.parse, bodies))
    overlaps = queue_conflicts([each for each in queues if each.has_pods])
    return [*tree_problems(queues), *((name, problem, False) for name, problem in overlaps)]


def _entry(document: Document, problem: str) -> Json:
    return {"document": str(document), "message": abridged(problem)}
