"""The objects that were read. A hand-written one lies over a stored one of the same name."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import msgspec

from berth.kube import resources
from berth.kube.resources import Resource
from berth.model import wire
from berth.model.instants import seconds_of, timestamp_of
from berth.model.pod import Pod, read_pod
from berth.offline import kinds
from berth.offline.input.document import Document, FieldError, Json
from berth.offline.tidying import Checks, check_name, converted, tidied
from berth.offline.validation import findings, is_ours

T = TypeVar("T")

Name = tuple[str, str]
"""The namespace, which is empty for a cluster's own objects, and the name."""


class Entry(NamedTuple):
    document: Document
    is_stored: bool
    """Whether it has been through an API server, and so has its defaults."""
    below: Json | None = None
    """The stored version that it lies over."""

    @property
    def body(self) -> Json:
        return self.document.body


class Inventory:
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        """For manifests that name none."""
        self.entries: dict[Resource, dict[Name, Entry]] = {each: {} for each in kinds.ALL}
        self.stored_pods: dict[Name, Pod] = {}
        """Parsed at once, since there can be very many."""
        self.passed_over: Counter[str] = Counter()
        self.latest = ""
        """The latest time in any object."""
        self.notes: list[str] = []

    def take(self, document: Document) -> None:
        resource = kinds.BY_GROUP_AND_KIND.get((document.api_group, document.kind))
        try:
            if resource is resources.PODS and self._take_stored_pod(document.body):
                return
            if is_ours(document):
                _check_ours(document)
            if resource:
                self._take(resource, document)
            else:
                _check_not_misspelt(document)
                self.passed_over[document.kind] += 1
        except FieldError as error:
            raise document.error(error) from error

    def of(self, resource: Resource) -> Iterator[tuple[Name, Entry]]:
        """In an order that does not depend on that of the files."""
        entries = self.entries[resource]
        return ((name, entries[name]) for name in sorted(entries))

    def parsed(self, resource: Resource, shape: type[T]) -> Iterator[tuple[Name, T]]:
        for name, entry in self.of(resource):
            try:
                yield name, converted(entry.body, shape)
            except FieldError as error:
                raise entry.document.error(error) from error

    def _take_stored_pod(self, body: Json) -> bool:
        """Admission always sets a priority."""
        try:
            if "priority" not in body["spec"] or not body["metadata"]["uid"]:
                return False
            pod = read_pod(msgspec.convert(body, wire.Pod))
        except (KeyError, TypeError, ValueError):
            return False  # the slower way says what is wrong
        if not pod.namespace or not pod.name:
            return False
        self.stored_pods[pod.namespace, pod.name] = pod
        self.latest = max(self.latest, pod.created, pod.arrived)
        return True

    def _take(self, resource: Resource, document: Document) -> None:
        is_stored = _is_stored(document.body)
        # What an API server has accepted is no template, whatever it looks like.
        checks = Checks(quantities=resource not in kinds.OPTIONAL, templates=not is_stored)
        body = tidied(document.body, checks)
        meta = body["metadata"] = dict(converted(body.get("metadata", {}), dict, "metadata"))
        if "name" not in meta and isinstance(meta.get("generateName"), str):
            meta["name"] = f"{meta['generateName']}{len(self.entries[resource])}"
        if not is_stored:
            check_name(meta.get("name"))
        parsed = converted(meta, wire.Metadata, "metadata")
        is_scoped = resource.kind not in kinds.CLUSTER_SCOPED
        space = meta["namespace"] = (parsed.namespace or self.namespace) if is_scoped else ""
        is_measured = resource in (resources.NODE_METRICS, resources.POD_METRICS)
        for time in (parsed.creation_timestamp, _time_of_figure(body, is_measured)):
            self.latest = max(self.latest, _checked_time(time))
        entry, name = Entry(Document(body, document.place), is_stored), (space, parsed.name)
        self.entries[resource][name] = self._over(entry, self.entries[resource].get(name))

    def _over(self, new: Entry, old: Entry | None) -> Entry:
        if old is None:
            return new
        if new.is_stored and not old.is_stored:
            return old._replace(below=new.body)
        if not old.is_stored and old.body != new.body:
            self.notes.append(f"{new.document} takes the place of {old.document.place}.")
        return new._replace(below=old.body if old.is_stored else old.below)


def _is_stored(body: Json) -> bool:
    meta = body.get("metadata")
    if not isinstance(meta, dict) or not meta.get("uid"):
        return False
    return bool(meta.get("creationTimestamp") or meta.get("resourceVersion"))


def _check_ours(document: Document) -> None:
    """As `berth validate`, but a quantity may be any number, as in Kubernetes' own kinds."""
    if errors := [each.problem for each in findings(document, lenient=True) if each.is_error]:
        raise FieldError("", "; ".join(errors))


def _check_not_misspelt(document: Document) -> None:
    """Only a custom resource's group has a dot, and its kind may be called anything."""
    for each in kinds.ALL if "." not in document.api_group else ():
        if each.kind.lower() == document.kind.lower().strip(" ."):
            raise FieldError(
                "kind", f"did you mean {each.kind}, with apiVersion {each.api_version}?"
            )


def _time_of_figure(body: Json, is_measured: bool) -> str | None:
    report = body.get("report")
    time = body.get("timestamp") if is_measured else isinstance(report, dict) and report.get("time")
    return time if isinstance(time, str) else None


def _checked_time(time: str | None) -> str:
    try:
        return timestamp_of(seconds_of(time)) if time else ""
    except (ValueError, OverflowError) as error:
        raise FieldError("", f"{time!r} is not a time, such as 2026-01-01T00:00:00Z") from error
