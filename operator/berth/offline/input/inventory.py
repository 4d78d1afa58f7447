"""The objects that were read. A hand-written one lies over a stored one of the same name."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from berth.model import kinds, wire
from berth.model.kinds import Kind
from berth.model.pod import Pod, read_pod
from berth.model.quantity import seconds_of, timestamp_of
from berth.offline.admission.resources import PodResources, resources_key
from berth.offline.controllers.table import CUSTOM_KINDS
from berth.offline.input import api_schema, device_versions, kustomize, other_kinds
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Document, FieldError, Json, cause_of
from berth.offline.input.harmless_kinds import is_ignored
from berth.offline.input.limits import check_depth
from berth.offline.input.normalize import (
    Checks,
    check_name,
    converted,
    fits,
    normalize,
    read_as,
    unfilled,
)
from berth.offline.input.unread_keys import foreign_keys, misspelt_keys
from berth.offline.validate.schema import findings, is_ours
from berth.text import abridged

T = TypeVar("T")

# The clock starts at the latest time in the input, and needs room to run on from there.
_END_OF_TIME = seconds_of("9000-01-01T00:00:00Z")
_SCALED_OBJECT = "keda.sh", "ScaledObject"

Name = tuple[str, str]
"""The namespace, which is empty for a cluster's own objects, and the name."""


class Entry(NamedTuple):
    """One object of the input."""

    document: Document
    is_stored: bool
    """Whether it has been through an API server, and so has its defaults."""
    below: Json | None = None
    """The stored version that it lies over."""

    @property
    def body(self) -> Json:
        return self.document.body

    @property
    def is_change(self) -> bool:
        """Whether the user brought it. A copy of a stored object, laid over that one, counts."""
        return not self.is_stored or self.below is not None

    @property
    def as_applied(self) -> Json:
        """The body as it would be once applied, which keeps the stored status and metadata."""
        below = self.below or self.body
        body = self.body | {"metadata": below["metadata"], "status": below.get("status", {})}
        return body if self.is_stored or self.below else body | {"status": {}}


class Inventory:
    """All objects of the input, by kind and name."""

    def __init__(self, namespace: str, ignored_kinds: Collection[str] = ()) -> None:
        self.ignored_kinds = ignored_kinds
        """The kinds that the user knows to have no bearing on the answer."""
        self.namespace = namespace
        """The namespace for manifests that name none."""
        self.entries: dict[Kind, dict[Name, Entry]] = {
            each: {} for each in (*kinds.READ, *CUSTOM_KINDS.values())
        }
        self.stored_pods: dict[Name, Pod] = {}
        """Pods from an API server. They are parsed at once, since there can be very many."""
        self.pod_resources: dict[Hashable, PodResources] = {}
        """What quotas need to know of those pods, by `resources_key`."""
        self.passed_over: Counter[str] = Counter()
        self.latest = ""
        """The latest time in any object."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        """What makes an answer doubtful."""
        self.stored_holders: list[str] = []
        """The warnings on stored objects that make pods, for an input that has no stored pods."""
        self.left_out: set[tuple[str, str, str]] = set()
        """The kind, namespace and name of each stored object that could not be read."""
        self.cluster_read: ClusterRead | None = None
        """Set if the input has a cluster or a snapshot."""

    def take(self, document: Document) -> None:
        kind = _kind_of(document)
        if kind is kinds.PODS and self._take_stored_pod(document.body):
            return
        if read := ClusterRead.of(document):
            self.cluster_read = self.cluster_read or read
            read.tell(self)
            return
        name = document.meta("namespace"), document.meta("name")
        below = self.entries[kind].get(name) if kind else None
        is_over = (below and below.is_stored) or (kind is kinds.PODS and name in self.stored_pods)
        is_stored = document.is_stored and not is_over
        with self.reading(Entry(document, is_stored)):
            check_depth(document.body)
            if is_ours(document):
                _check_ours(document)
            if kind := kind or other_kinds.kind_meant(document):
                self._take(kind, document)
            elif (document.api_group, document.kind) == _SCALED_OBJECT and not is_stored:
                self._take(kinds.AUTOSCALERS, other_kinds.scaled_by_keda(document))
            else:
                self._pass_over(document)
            for problem in () if is_stored else self._doubts(document, kind):
                self.warn(f"{document}: {problem}")

    def forget(self, kind: Kind, name: Name) -> None:
        """Takes an object out again, for an inventory that follows a cluster."""
        self.entries[kind].pop(name, None)
        self.left_out.discard((kind.name, *name))
        if kind is kinds.PODS:
            self.stored_pods.pop(name, None)
        # Replicas share an entry, so the unused ones are swept out now and then.
        if len(self.pod_resources) > 2 * len(self.stored_pods):
            used = map(resources_key, self.stored_pods.values())
            self.pod_resources = {key: self.pod_resources[key] for key in used}

    def note(self, text: str) -> None:
        if (text := abridged(text)) not in self.notes[-1:]:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        self.warnings.append(abridged(text))

    def all_warnings(self) -> list[str]:
        """A stored workload of another kind has made its pods, so long as the input has any."""
        holders = [] if self.stored_pods else self.stored_holders
        return list(dict.fromkeys([*self.warnings, *holders]))

    def has_changes(self) -> bool:
        return any(entry.is_change for each in self.entries.values() for entry in each.values())

    def without_changes(self) -> "Inventory":
        """Returns an inventory of just what is stored."""
        before = Inventory(self.namespace)
        before.stored_pods, before.pod_resources = self.stored_pods, self.pod_resources
        before.latest, before.cluster_read = self.latest, self.cluster_read
        for kind, entries in self.entries.items():
            before.entries[kind] = {
                name: Entry(entry.document._replace(body=entry.below or entry.body), True)
                for name, entry in entries.items()
                if entry.is_stored or entry.below
            }
        return before

    @contextmanager
    def reading(self, entry: Entry) -> Iterator[None]:
        """Keeps a failure in the block to this object, unless the object is the user's to mend."""
        try:
            yield
        except Exception as error:
            document, cause = entry.document, cause_of(error)
            if entry.is_change:
                raise document.error(cause) from error
            name = document.meta("namespace"), document.meta("name")
            self.note(document.left_out(cause))
            self.left_out.add((document.kind, *name))
            kind = _kind_of(document)
            if kind and self.entries[kind].get(name) is entry:
                del self.entries[kind][name]

    def of(self, kind: Kind) -> Iterator[tuple[Name, Entry]]:
        """Yields a kind's entries by name, so that the order of the files does not matter."""
        entries = self.entries[kind]
        return ((name, entries[name]) for name in sorted(entries))

    def parsed(self, kind: Kind, shape: type[T]) -> list[tuple[Name, T]]:
        return self._read_each(kind, lambda body: converted(body, shape))

    def values(self, kind: Kind) -> list[tuple[Name, Any]]:
        """Returns each object as the planner takes it."""
        return self._read_each(kind, lambda body: read_as(kind, body))

    def _read_each(self, kind: Kind, read: Callable[[Json], T]) -> list[tuple[Name, T]]:
        found = []
        for name, entry in self.of(kind):
            with self.reading(entry):
                found.append((name, read(entry.body)))
        return found

    def _take_stored_pod(self, body: Json) -> bool:
        """Takes the pod if it has been stored, as a UID and a priority show. Returns whether so."""
        try:
            if "priority" not in body["spec"] or not body["metadata"]["uid"]:
                return False
            found = msgspec.convert(body, wire.Pod)
            pod = read_pod(found)
            if not (pod.namespace and pod.name and _numbers_fit(found.spec)):
                return False
            if (time := max(pod.created, pod.arrived)) > self.latest:
                self.latest = max(self.latest, _checked_time(time))
            if (key := resources_key(pod)) not in self.pod_resources:
                self.pod_resources[key] = msgspec.convert(body["spec"], PodResources)
        except Exception:
            return False  # the slower way says what is wrong
        self.stored_pods[pod.namespace, pod.name] = pod
        return True

    def _pass_over(self, document: Document) -> None:
        self.passed_over[document.kind] += 1
        if document.api_group == kustomize.API_GROUP:
            self.warn(kustomize.not_built(document.place))
        elif self._is_doubted(document) and (problem := other_kinds.unplanned_pods(document)):
            told = self.stored_holders if document.is_stored else self.warnings
            told.append(abridged(f"{document}: {problem}"))

    def _is_doubted(self, document: Document) -> bool:
        """A kind that cannot exist in a cluster has its own warning, or is another tool's file."""
        may_exist = "." in document.api_group and not other_kinds.misspelt_group(document)
        return may_exist and not is_ignored(document.kind, document.api_group, self.ignored_kinds)

    def _doubts(self, document: Document, kind: Kind | None) -> Iterator[str]:
        yield from _schema_problems(document, kind)
        if kind:
            yield from unfilled(document.body)
            yield from misspelt_keys(document)
            yield from foreign_keys(document, self.ignored_kinds)

    def _take(self, kind: Kind, document: Document) -> None:
        is_stored = document.is_stored
        # What an API server has accepted is no template, whatever it looks like.
        # Of a custom workload only the pod templates are checked, once they have been found.
        is_custom = kind in CUSTOM_KINDS.values()
        checks = Checks(
            quantities=not kind.optional,
            templates=not is_stored and not is_custom,
            devices=kind.group == kinds.RESOURCE_CLAIMS.group,
        )
        body = normalize(device_versions.as_v1(kind, document.body), checks)
        meta = body["metadata"] = dict(converted(body.get("metadata", {}), dict, "metadata"))
        if "name" not in meta and isinstance(meta.get("generateName"), str):
            meta["name"] = f"{meta['generateName']}{len(self.entries[kind])}"
        if not is_stored:
            check_name(meta.get("name"))
        parsed = converted(meta, wire.Metadata, "metadata")
        space = meta["namespace"] = (parsed.namespace or self.namespace) if kind.namespaced else ""
        if is_stored and not kind.is_custom:
            read_as(kind, body)  # A change that lies over it later must not get the blame.
        is_measured = kind in (kinds.NODE_METRICS, kinds.POD_METRICS)
        for time in (parsed.creation_timestamp, _time_of_sample(body, is_measured)):
            self.latest = max(self.latest, _checked_time(time))
        entry, name = Entry(Document(body, document.place), is_stored), (space, parsed.name)
        self.entries[kind][name] = self._over(entry, self.entries[kind].get(name))

    def _over(self, new: Entry, old: Entry | None) -> Entry:
        if old is None:
            return new
        if new.is_stored and not old.is_stored:
            return old._replace(below=new.body)
        if not old.is_stored and old.body != new.body:
            self.note(f"{new.document} takes the place of {old.document.place}.")
        return new._replace(below=old.body if old.is_stored else old.below)


def _kind_of(document: Document) -> Kind | None:
    key = document.api_group, document.kind
    return kinds.BY_GROUP_AND_NAME.get(key) or CUSTOM_KINDS.get(key)


def _schema_problems(document: Document, kind: Kind | None) -> list[str]:
    if document.kind == "Config":  # Many tools have a file of this kind, which is never applied.
        return []
    if kind is None and (problem := other_kinds.misspelt_group(document)):
        return [problem]
    return [*device_versions.not_served(document, kind), *api_schema.problems_of(document)]


def _numbers_fit(spec: wire.PodSpec) -> bool:
    """Checks the ranges that `normalize` would, for the numbers that reach the planner's arrays."""
    spread = spec.topology_spread_constraints
    return fits(spec.priority, 32) and (
        not spread or all(fits(each.max_skew, 32) and fits(each.min_domains, 32) for each in spread)
    )


def _check_ours(document: Document) -> None:
    """Checks as `berth validate` does, but a quantity may be any number, as in built-in kinds."""
    if errors := [each.problem for each in findings(document, lenient=True) if each.is_error]:
        raise FieldError("", "; ".join(errors))


def _time_of_sample(body: Json, is_measured: bool) -> str | None:
    report = body.get("report")
    time = body.get("timestamp") if is_measured else isinstance(report, dict) and report.get("time")
    return time if isinstance(time, str) else None


def _checked_time(time: str | None) -> str:
    seconds = checked_seconds(time, "")
    return timestamp_of(seconds) if seconds > 0 else ""


def checked_seconds(time: str | None, field: str) -> float:
    with suppress(ValueError, OverflowError):
        if (seconds := seconds_of(time)) < _END_OF_TIME:
            return seconds
    raise FieldError(field, f"{time!r} is not a time, such as 2026-01-01T00:00:00Z")
