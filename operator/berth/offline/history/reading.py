"""Sorts the files' manifests into the history and the change.

A file with pods that have a creationTimestamp is history, and so is a stored object of any other
file, unless the history has it already. The rest is the change.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

from berth.errors import UserError
from berth.model import kinds
from berth.model.kinds import Kind
from berth.model.quantity import timestamp_of
from berth.offline.controllers import nodes
from berth.offline.history import streams
from berth.offline.history.index import History, Version
from berth.offline.history.lives import read_life
from berth.offline.history.recorder import MEASURED
from berth.offline.input.cluster_read import ClusterRead
from berth.offline.input.document import Document, FieldError, cause_of
from berth.offline.input.files import read_paths
from berth.offline.input.inventory import Inventory, checked_seconds
from berth.offline.input.limits import check_depth
from berth.offline.input.normalize import Checks, check_name, converted, normalize
from berth.offline.input.recording import Mark, mark_of, stamp_of, unstamped

_MAX_REMARKS = 100
_UNUSED = {str(each) for each in (*MEASURED, kinds.AUTOSCALERS, kinds.RESOURCE_QUOTAS)}
# There can be as many of these as of pods, so they are not held back until their file has ended.
_NUMEROUS = (
    *(*kinds.WORKLOADS, *kinds.FRAMEWORKS.values()),
    *(*kinds.POD_GROUPS_BY_API_GROUP.values(), kinds.RESOURCE_CLAIMS),
)


class Reader:
    def __init__(self, history: History, ignored_kinds: Collection[str]) -> None:
        self.history = history
        self.remarks = Inventory("default", ignored_kinds)
        """It checks and completes one manifest at a time, and keeps only what it says of them."""
        self.change: list[Document] = []
        self._undecided: list[Document] = []
        self._of_this_file: list[Document] = []
        self._has_pods = self._is_recording = False
        self._marks: list[tuple[float, Mark]] = []

    def read(self, paths: Sequence[str], tick: Callable[[], None]) -> None:
        for document in read_paths(paths, self.remarks, self._open, streams.SUFFIXES):
            self._take(document)
            tick()
        self._end_file()
        for document in self._undecided:
            if document.is_stored and not self._is_known(document):
                self._put(document)
            else:
                self.change.append(document)
        if not self.history.pod_count():
            if self.remarks.warnings:
                raise UserError(f"there is nothing to replay: {self.remarks.warnings[0]}")
            raise UserError(
                "the input has no Pods with a creationTimestamp; give a history, such as the output"
                " of `berth snapshot --follow` or `kubectl get nodes,pods -A -o json`"
            )
        self.history.finish()
        self._warn_of_gaps()

    def _open(self, name: str, shown: str) -> Iterator[Document] | None:
        self._end_file()
        return streams.streamed(name, shown, self.remarks) if streams.is_streamed(name) else None

    def _end_file(self) -> None:
        for document in self._of_this_file:
            is_added = self._is_recording or (not document.is_stored and self._is_known(document))
            if self._has_pods and not is_added:
                self._put(document)
            else:
                self._undecided.append(document)
        self._of_this_file, self._has_pods, self._is_recording = [], False, False

    def _take(self, document: Document) -> None:
        kind, has_time = _kind_of(document), _has_time(document)
        if mark := mark_of(document):
            self._mark(mark, document)
        elif read := ClusterRead.of(document):
            if names := ", ".join(each for each in read.unread if each not in _UNUSED):
                self.remarks.warn(f"The history lacks what could not be listed: {names}")
        elif kind is kinds.PODS and has_time:
            self._has_pods = True
            self._put_pod(document)
        elif kind is None and has_time:
            self._pass_over(document)
        elif stamp_of(document)[0] or (has_time and (kind in _NUMEROUS or self._has_pods)):
            self._put(document)
        elif kind or not document.is_stored:
            self._of_this_file.append(document)

    def _pass_over(self, document: Document) -> None:
        """Unless a server has vouched for its kind, that is checked for a mistake."""
        if not document.meta("resourceVersion") and len(self.remarks.warnings) < _MAX_REMARKS:
            meta = document.body["metadata"] | {"uid": ""}
            self.remarks.take(document._replace(body=document.body | {"metadata": meta}))

    def _mark(self, mark: Mark, document: Document) -> None:
        try:
            time = checked_seconds(str(document.body.get("eventTime")), "eventTime")
        except FieldError as error:
            raise document.error(error) from error
        self._marks.append((time, mark))
        self._is_recording, self.history.end = True, max(self.history.end, time)
        if mark is Mark.STARTED:
            self.history.recordings.append(time)

    def _is_known(self, document: Document) -> bool:
        if (kind := _kind_of(document)) is None:
            return False
        space = (document.meta("namespace") or "default") if kind.namespaced else ""
        return self.history.as_of(kind, (space, document.meta("name")), math.inf) is not None

    def _put_pod(self, document: Document) -> None:
        try:
            body, (stamp, is_gone) = document.body, stamp_of(document)
            check_depth(body)
            if not is_from_a_server(document):
                body = normalize(body, Checks(quantities=True, templates=False))
                check_name(document.meta("name"))
            meta = {"namespace": "default"} | converted(body["metadata"], dict, "metadata")
            meta.pop("managedFields", None)
            if not meta.get("uid"):
                meta["uid"] = "{namespace}/{name}/{creationTimestamp}".format_map(meta)
            body, old = body | {"metadata": meta}, self.history.life_of(str(meta["uid"]))
            seen = checked_seconds(stamp, "metadata.annotations") if stamp else None
            life = read_life(body, seen, is_gone=is_gone, old=old)
            self.history.put_pod(life, None if life is old else Document(body, document.place))
        except Exception as error:
            self._leave_out(document, cause_of(error))

    def _put(self, document: Document) -> None:
        """Keeps the manifest as an API server would have stored it."""
        (stamp, is_gone), remarks = stamp_of(document), self.remarks
        kind = _kind_of(document)
        if kind is kinds.PODS:
            raise document.error("metadata.creationTimestamp: is missing, so it cannot be played")
        remarks.take(unstamped(document) if stamp else document)
        del remarks.notes[_MAX_REMARKS:], remarks.warnings[_MAX_REMARKS:]
        remarks.stored_holders.clear()
        if kind is None or not remarks.entries[kind]:
            return
        name, entry = remarks.entries[kind].popitem()
        try:
            body = entry.body | (nodes.completed(name[1], entry) if kind is kinds.NODES else {})
            meta = {"uid": "/".join(name), "resourceVersion": "0"} | body["metadata"]
            meta.pop("managedFields", None)
            seen = checked_seconds(stamp, "metadata.annotations") if stamp else -math.inf
            stored = Document(body | {"metadata": meta}, document.place)
            self.history.put_version(Version(seen, kind, name, is_gone, stored))
        except Exception as error:
            self._leave_out(document, cause_of(error))

    def _leave_out(self, document: Document, cause: str) -> None:
        if not is_from_a_server(document):
            raise document.error(cause)
        if len(self.remarks.warnings) < _MAX_REMARKS:
            self.remarks.warn(document.left_out(cause))

    def _warn_of_gaps(self) -> None:
        gaps, since, last = list[tuple[float, float]](), None, None
        for time, mark in sorted(self._marks):
            if mark is Mark.STARTED and since is None:
                since = last and self.history.last_seen_before(time, last)
            if mark in (Mark.INTERRUPTED, Mark.STOPPED):
                since = since or time
            elif since:
                gaps, since = [*gaps, (time - since, since)], None
            last = time
        if since and since < self.history.end:
            gaps.append((self.history.end - since, since))
        if gaps:
            self.remarks.warn(
                f"The recording has {len(gaps):,} gap(s) of {sum(each for each, _ in gaps):,.0f} s"
                f" in all, the longest from {timestamp_of(max(gaps)[1])}: pods that came and went"
                " in a gap may be missing, and those that went in one are taken to last to its end"
            )


def is_from_a_server(document: Document) -> bool:
    """Whether a mistake in it is none that the user could have made."""
    return bool(document.meta("resourceVersion") or stamp_of(document)[0])


def _kind_of(document: Document) -> Kind | None:
    return kinds.BY_GROUP_AND_NAME.get((document.api_group, document.kind))


def _has_time(document: Document) -> bool:
    meta = document.body.get("metadata")
    return isinstance(meta, dict) and meta.get("creationTimestamp") is not None
