"""The traffic that a pod's annotations announce."""

from collections.abc import Mapping

from berth.model.demand import Amounts
from berth.model.quantity import RECEIVE, TRANSMIT, thousandths

_ANNOTATIONS = {
    "kubernetes.io/ingress-bandwidth": RECEIVE,
    "kubernetes.io/egress-bandwidth": TRANSMIT,
}


def read_bandwidth(annotations: Mapping[str, str]) -> Amounts:
    """From bits to bytes a second. One that cannot be read counts as absent."""
    found = []
    for annotation, direction in _ANNOTATIONS.items():
        try:
            if (rate := thousandths(annotations[annotation]) // 8000) >= 0:
                found.append((direction, rate))
        except (KeyError, ValueError):
            continue
    return tuple(found)
