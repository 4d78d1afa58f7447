"""A stand-in for cluster-autoscaler's atomic class, for the planner's tests and end-to-end ones.

It fits what it can of a request on the nodes that exist. One node group must take all the rest, or
no node is added. It knows only GPUs, and nothing of Berth's holds, topology or policies.
"""

from collections import Counter
from dataclasses import dataclass

from berth.model import selectors, wire
from berth.model.node import HOSTNAME
from berth.sandbox.objects import GPU, policy
from tests.builders import REQUIRED, node

ATOMIC = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
GPUS = 8
GRANTED = {"type": "Provisioned", "status": "True", "reason": "CapacityIsProvisioned"}
REFUSED = {"type": "Provisioned", "status": "False", "reason": "CapacityIsNotFound"}


def provisioning(name="grow", class_name=ATOMIC, **spec):
    return policy(name, gangs={"provisioning": {"className": class_name}}, **spec)


@dataclass
class NodeGroup:
    name: str
    most: int
    labels: dict
    size: int = 0

    def grow(self, count):
        self.size += count
        names = (f"{self.name}{at}" for at in range(self.size - count, self.size))
        return [node(name, cpu=32, gpu=GPUS, labels=self.labels) for name in names]


def admits(template, labels):
    spec = template["spec"]
    affinity = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
    terms = [
        [wire.Expression(**each) for each in term["matchExpressions"]]
        for term in (affinity["nodeSelectorTerms"] if affinity else [{"matchExpressions": []}])
    ]
    is_selected = spec.get("nodeSelector", {}).items() <= labels.items()
    return is_selected and any(selectors.from_expressions(t).matches(labels) for t in terms)


def gpus_of(spec):
    return sum(
        int(c.get("resources", {}).get("requests", {}).get(GPU, 0)) for c in spec["containers"]
    )


class Autoscaler:
    def __init__(self, *groups):
        self.groups = groups
        self.nodes = [each for group in groups for each in _existing(group)]
        """Those that are on their way count too."""
        self.bookings = {}
        """The GPUs of each granted request by node, until the request is gone."""

    def answer(self, name, pod_sets, pods):
        """Returns the request's condition, and the nodes that are bought for it."""
        used = sum(self.bookings.values(), Counter())
        for each in pods:
            used[each["spec"].get("nodeName")] += gpus_of(each["spec"])
        booked, templates = Counter(), [t for count, t in pod_sets for _ in range(count)]
        rest = [each for each in templates if not _book(each, self.nodes, used, booked)]
        for group in self.groups:
            spare = NodeGroup(**vars(group)).grow(group.most - group.size)
            new = Counter()
            if all(_book(each, spare, used, new) for each in rest):
                bought = group.grow(len(new))
                self.nodes += bought
                self.bookings[name] = booked + new
                return GRANTED, bought
        return REFUSED | {"message": "no node group can take the pods"}, []


def _existing(group):
    size, group.size = group.size, 0
    return group.grow(size)


def _book(template, nodes, used, booked):
    asked = gpus_of(template["spec"])
    for each in nodes:
        name = each["metadata"]["name"]
        labels = each["metadata"]["labels"] | {HOSTNAME: name}
        if admits(template, labels) and used[name] + booked[name] + asked <= GPUS:
            booked[name] += asked
            return True
    return False
