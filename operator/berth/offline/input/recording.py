"""What a recording has beyond a snapshot: when each manifest was seen, and Events on itself."""

from enum import StrEnum

from berth.kube.timestamps import in_microseconds
from berth.model.kinds import BY_GROUP_AND_NAME, EVENTS
from berth.model.schemas.base import GROUP
from berth.offline.input.document import Document, Json
from berth.offline.input.inventory import Inventory

SEEN_AT = f"{GROUP}/seen-at"
GONE_AT = f"{GROUP}/gone-at"
"""In place of `SEEN_AT`, on the last version of an object that has been deleted."""

_REPORTER = f"{GROUP}/snapshot"
OPENING = f'{{"reportingController":"{_REPORTER}"'
"""How each of those Events starts as JSON, and so how a recording does."""


class Mark(StrEnum):
    STARTED = "RecordingStarted"
    """All objects that exist follow, each as seen at this time."""
    INTERRUPTED = "RecordingInterrupted"
    RESUMED = "RecordingResumed"
    STOPPED = "RecordingStopped"


def stamped(body: Json, key: str, time: float) -> Json:
    meta = body["metadata"]
    annotations = meta.get("annotations", {}) | {key: in_microseconds(time)}
    return body | {"metadata": meta | {"annotations": annotations}}


def unstamped(document: Document) -> Document:
    meta = document.body["metadata"]
    annotations = {k: v for k, v in meta["annotations"].items() if k not in (SEEN_AT, GONE_AT)}
    return document._replace(body=document.body | {"metadata": meta | {"annotations": annotations}})


def stamp_of(document: Document) -> tuple[str, bool]:
    """Returns when a recording saw the object, or "", and whether it was gone by then."""
    meta = document.body.get("metadata")
    found = meta.get("annotations") if isinstance(meta, dict) else None
    if not isinstance(found, dict) or _may_be_forged(document):
        return "", False
    return str(found.get(GONE_AT) or found.get(SEEN_AT) or ""), GONE_AT in found


def event(mark: Mark, time: float, note: str = "") -> Json:
    return {
        "reportingController": _REPORTER,
        "apiVersion": EVENTS.api_version,
        "kind": EVENTS.name,
        "metadata": {"name": f"recording.{round(time * 1e6):x}", "namespace": "default"},
        "eventTime": in_microseconds(time),
        "reason": mark.value,
        "type": "Warning" if mark is Mark.INTERRUPTED else "Normal",
    } | ({"note": note} if note else {})


def mark_of(document: Document) -> Mark | None:
    if document.body.get("reportingController") != _REPORTER or _may_be_forged(document):
        return None
    return next((each for each in Mark if each == document.body.get("reason")), None)


def _may_be_forged(document: Document) -> bool:
    """What comes straight from a server has a resourceVersion, and whatever a tenant wrote."""
    return bool(document.meta("resourceVersion"))


def take_latest(inventory: Inventory, document: Document) -> None:
    """Takes any manifest. Of a recording, that leaves the cluster as it was at the end."""
    stamp, is_gone = stamp_of(document)
    if stamp and (kind := BY_GROUP_AND_NAME.get((document.api_group, document.kind))):
        inventory.forget(kind, (document.meta("namespace"), document.meta("name")))
    if not is_gone and not mark_of(document):
        inventory.take(unstamped(document) if stamp else document)
