"""What was learnt in reading a cluster, beside its objects. A snapshot keeps it too."""

import msgspec

from berth.model.kinds import LEASES, NODE_LOADS, NODE_METRICS, POD_METRICS
from berth.model.leader import Leaders
from berth.model.schemas.base import GROUP
from berth.offline.input.document import Document, Remarks

_ANNOTATION = f"{GROUP}/snapshot"
# Most clusters have no policy that goes by measured load.
_MEASUREMENTS = {str(each) for each in (NODE_LOADS, NODE_METRICS, POD_METRICS)}


class ClusterRead(msgspec.Struct, frozen=True):
    leaders: Leaders | None
    """None if the Lease could not be read."""
    unread: dict[str, str]
    """Why each kind that the cluster has could not be listed, by the name of its resource."""
    withdrawn: list[str] = []
    """A sentence for each deployment of Berth that has withdrawn its admission webhooks."""

    @classmethod
    def of(cls, document: Document) -> "ClusterRead | None":
        metadata = document.body.get("metadata") if document.kind == LEASES.name else None
        annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
        if not isinstance(annotations, dict) or _ANNOTATION not in annotations:
            return None
        try:
            return msgspec.json.decode(annotations[_ANNOTATION], type=cls)
        except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError) as error:
            raise document.error(f"the annotation {_ANNOTATION}: {error}") from error

    def document(self) -> Document:
        """Returns it as an ordinary manifest, which is named after the Lease that it tells of."""
        annotations = {_ANNOTATION: msgspec.json.encode(self).decode()}
        metadata = {"name": GROUP, "namespace": "kube-system", "annotations": annotations}
        header = {"apiVersion": LEASES.api_version, "kind": LEASES.name}
        return Document(header | {"metadata": metadata}, "the cluster")

    @property
    def notes(self) -> list[str]:
        return [
            f"The result leaves out {kind}, which could not be listed: {cause}"
            for kind, cause in self.unread.items()
        ]

    def tell(self, remarks: Remarks) -> None:
        for note in self.notes:
            remarks.note(note)
        if names := ", ".join(each for each in self.unread if each not in _MEASUREMENTS):
            remarks.warn(f"The answer does not count {names}: they could not be read")
