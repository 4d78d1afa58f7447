"""The topology that annotations ask for."""

from collections.abc import Mapping

from pydantic import ValidationError

from berth.model.gangs.membership import GANG, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY
from berth.model.interning import Value, interned
from berth.model.schemas.pod_group import TopologySpec
from berth.text import printable

# More than the most label keys that a PodGroup takes can fill.
_MAX_ANNOTATION = 4096


class Topology(Value, frozen=True):
    """Keys of node labels, as in a PodGroup's spec.topology."""

    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    problem: str = ""
    """Why the annotations are unusable."""


def read_topology(annotations: Mapping[str, str]) -> Topology | None:
    """Returns None if there is neither annotation."""
    if REQUIRED_TOPOLOGY not in annotations and PREFERRED_TOPOLOGY not in annotations:
        return None
    required, preferred = (annotations.get(k, "") for k in (REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY))
    return _topology(required[:_MAX_ANNOTATION], preferred[:_MAX_ANNOTATION])


def why_it_has_no_gang(annotations: Mapping[str, str]) -> str:
    """For a pod that opts out of gangs, returns why that leaves its topology unobeyed, or ""."""
    key = next((k for k in (REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY) if annotations.get(k)), "")
    return key and f'the annotation {key} needs a gang, but {GANG} is "false"; remove one of them'


@interned
def _topology(required: str, preferred: str) -> Topology:
    written = {"required": required, "preferred": preferred}
    listed = {k: list(dict.fromkeys(v.replace(",", " ").split())) for k, v in written.items()}
    try:
        spec = TopologySpec.model_validate(listed)
    except ValidationError as invalid:
        field = str(invalid.errors()[0]["loc"][0])
        key = REQUIRED_TOPOLOGY if field == "required" else PREFERRED_TOPOLOGY
        return Topology(
            problem=f"the annotation {key} must be up to 8 keys of node labels, separated by"
            f' commas, not "{printable(written[field], 128)}"'
        )
    return Topology(tuple(spec.required), tuple(spec.preferred))
