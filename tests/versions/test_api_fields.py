"""A new release of Kubernetes must not bring a hard constraint that Berth skips unnoticed.

When kubernetes-asyncio is upgraded, this fails for each field that is new. Find out whether
kube-scheduler reads it. If so, read it in a wire struct, and then evaluate it or keep the pod
pending. If not, add it to `unread_fields.py`.
"""

import re
from typing import NamedTuple

import msgspec
import pytest
from kubernetes_asyncio.client import models
from msgspec import inspect

from berth.model import kinds, wire
from berth.sandbox.device_objects import device, device_class, request, resource_claim
from tests.builders import pod
from tests.devices import DeviceWorld, allocated, gpu_node, has
from tests.versions.unread_fields import NO_BEARING, REFUSED, listed

KINDS = [
    kinds.PODS,
    kinds.NODES,
    kinds.CLAIMS,
    kinds.VOLUMES,
    *(each for each in kinds.READ if each.group in ("storage.k8s.io", "resource.k8s.io")),
]
# What the operator has written or copies, which may be secret, and why a kubelet rejected a pod.
ONLY_FOR_THE_OPERATOR = {
    kinds.PODS: {"status.conditions.message", "status.reason"},
    kinds.DEVICE_CLASSES: {"spec.config"},
}
TYPE_META = ("apiVersion", "kind")


class Field(NamedTuple):
    model: str
    path: tuple[str, ...]
    is_read: bool

    def __str__(self):
        return f"{self.model}.{self.path[-1]}"


def struct_in(shape):
    """Looks through lists, maps and unions. None for a plain value, and one that is kept whole."""
    if isinstance(shape, inspect.StructType):
        return shape
    inner = [getattr(shape, name, None) for name in ("item_type", "value_type")]
    found = (struct_in(each) for each in (*inner, *getattr(shape, "types", ())) if each)
    return next(filter(None, found), None)


def fields_of(model, struct, path=()):
    """Yields each field of the model, and those below it wherever the struct reads into it."""
    read, generated = {f.encode_name: f.type for f in struct.fields}, getattr(models, model)
    for attribute, described in generated.openapi_types.items():
        name = generated.attribute_map[attribute]
        yield Field(model, (*path, name), name in read)
        inner = struct_in(read[name]) if name in read else None
        if inner and inner.fields:
            yield from fields_of(re.search(r"\w*V1\w+", described)[0], inner, (*path, name))


def fields_of_kind(kind, shape=None):
    model = "ResourceV1ResourceClaim" if kind is kinds.RESOURCE_CLAIMS else f"V1{kind.name}"
    return fields_of(model, inspect.type_info(shape or kind.shape))


def unread(fields):
    return {str(each) for each in fields if not each.is_read and each.path[-1] not in TYPE_META}


UNREAD = unread(each for kind in KINDS for each in fields_of_kind(kind))
EXCUSED = listed(REFUSED, *NO_BEARING.values())


def test_every_field_is_read_refused_or_known_to_have_no_bearing():
    assert sorted(UNREAD - EXCUSED) == []


def test_no_field_is_excused_that_is_read_or_does_not_exist():
    assert sorted(EXCUSED - UNREAD) == []


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_snapshot_keeps_every_field_that_is_read(kind):
    def is_kept(path, kept):
        return kept is True or not path or (path[0] in kept and is_kept(path[1:], kept[path[0]]))

    read = (each for each in fields_of_kind(kind) if each.is_read and each.path[0] != "metadata")
    lost = {".".join(each.path) for each in read if not is_kept(each.path, kind.kept)}
    assert lost == ONLY_FOR_THE_OPERATOR.get(kind, set())


def test_a_field_that_a_struct_lacks_is_found():
    spec = msgspec.defstruct("Spec", [("unschedulable", bool)])
    without_taints = msgspec.defstruct("Node", [("spec", spec)], bases=(wire.Object,), frozen=True)
    found = unread(fields_of_kind(kinds.NODES, without_taints))
    assert found - EXCUSED == {
        "V1Node.status",
        "V1NodeSpec.taints",
        "V1NodeSpec.podPreemptionPolicy",
    }


@pytest.mark.parametrize("field", sorted(listed(REFUSED)))
def test_a_claim_that_reads_a_refused_field_is_not_allocated(field):
    odd = device("d", {"odd": {field.partition(".")[2]: []}})
    user = pod("p", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    claim = resource_claim("c", request(1, has("odd", 1)))
    world = DeviceWorld(device_class(), *gpu_node("n", [odd]), claim, user)
    assert world.settle() == {}
    assert "which Berth does not support" in world.messages["p"]


@pytest.mark.parametrize(
    "field", ["bindingConditions", "bindingFailureConditions", "skipNodeOperations"]
)
def test_an_allocation_that_asks_more_of_the_scheduler_is_not_shared(field):
    theirs = allocated(resource_claim("c", request()), "n", "d", for_pods=["other"])
    theirs["status"]["allocation"]["devices"]["results"][0][field] = ["x"]
    user = pod("p", resourceClaims=[{"name": "c", "resourceClaimName": "c"}])
    world = DeviceWorld(device_class(), *gpu_node("n", [device("d")]), theirs, user)
    assert world.settle() == {}
    assert world.diagnoses["p"].reason == "UnsupportedFeature"
