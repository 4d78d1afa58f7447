"""Devices for tests: manifests, a world with a claim controller, and a check of allocations."""

from collections import Counter
from fractions import Fraction

import msgspec

from berth.kube import claims as requests
from berth.model import kinds
from berth.model.devices.claims import FINALIZER
from berth.model.devices.slices import class_resource
from berth.sandbox.device_objects import DRIVER, device, resource_slice
from tests.builders import node
from tests.world import World

GPUS = class_resource(DRIVER)


def has(name, value):
    return f"device.attributes['{DRIVER}'].{name} == {value!r}"


def gpus(count, first=0, fields=None, **attributes):
    return [device(f"gpu-{at}", attributes, **(fields or {})) for at in range(first, first + count)]


def gpu_node(name, devices=8, **fields):
    """A node and its slice."""
    listed = gpus(devices) if isinstance(devices, int) else devices
    return [node(name, **{"cpu": 64} | fields), resource_slice(name, listed, nodeName=name)]


def gpu_nodes(count, devices=8, **fields):
    return [each for at in range(count) for each in gpu_node(f"n{at}", devices, **fields)]


def first_available(*alternatives, name="gpu"):
    listed = [{"name": each["name"], **each["exactly"]} for each in alternatives]
    return {"name": name, "firstAvailable": listed}


def amounts(**values):
    return {name: {"value": str(value)} for name, value in values.items()}


def partition(name, of, attributes=None, **counters):
    consumes = [{"counterSet": of, "counters": amounts(**counters)}]
    return device(name, attributes or {}, consumesCounters=consumes)


def results_of(claim):
    return claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])


def allocated(claim, on, *names, for_pods=(), pool=None):
    """The claim as a scheduler leaves it."""
    request = claim["spec"]["devices"]["requests"][0]["name"]
    results = [
        {"request": request, "driver": DRIVER, "pool": pool or on, "device": n} for n in names
    ]
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    status = {
        "allocation": {
            "devices": {"results": results},
            "nodeSelector": {"nodeSelectorTerms": [here]},
        },
        "reservedFor": [{"resource": "pods", "name": each, "uid": each} for each in for_pods],
    }
    return claim | {"metadata": claim["metadata"] | {"finalizers": [FINALIZER]}, "status": status}


class DeviceWorld(World):
    """Also writes claims as the operator would, and makes and clears them as their controller."""

    clears_at_once = True

    def apply(self, *manifests):
        for each in manifests:
            if each["kind"] == "ResourceClaimTemplate":
                self.objects[kinds.CLAIM_TEMPLATES, each["metadata"]["name"]] = each
            elif each["kind"] == "Pod":
                self._apply_pod(each)
            else:
                super().apply(each)
        return self

    def delete(self, *manifests):
        super().delete(*manifests)
        return self.clear_claims() if self.clears_at_once else self

    def settle(self):
        self._releases = []
        bound = super().settle()
        for name in bound:
            for write in self.view.prebind(self.view.placed[name]):
                self._write(write)
        releases = self._releases
        for key, waiting, _ in releases:
            self._unreserve(self.claims[key.name], {pod.uid for pod in waiting})
        return bound | self.settle() if releases else bound

    def clear_claims(self):
        pods = {name for kind, name in self.objects if kind is kinds.PODS}
        for claim in self.claims.values():
            consumers = {each["uid"] for each in claim.get("status", {}).get("reservedFor", ())}
            if consumers - pods:
                is_protected = FINALIZER in claim["metadata"].get("finalizers", ())
                self._unreserve(claim, consumers - pods, clears=is_protected)
        return self

    @property
    def claims(self):
        return {
            k: each for (kind, k), each in self.objects.items() if kind is kinds.RESOURCE_CLAIMS
        }

    def devices(self, claim):
        return sorted(each["device"] for each in results_of(self.claims[claim]))

    def _tell(self, wait):
        super()._tell(wait)
        self._releases += wait.releases

    def _apply_pod(self, pod):
        name, made = pod["metadata"]["name"], []
        for entry in pod["spec"].get("resourceClaims", ()):
            key = kinds.CLAIM_TEMPLATES, entry.get("resourceClaimTemplateName")
            if key in self.objects:
                claim = f"{name}-{entry['name']}"
                made.append({"name": entry["name"], "resourceClaimName": claim})
                owner = {"kind": "Pod", "uid": name, "controller": True}
                meta = {"name": claim, "namespace": pod["metadata"]["namespace"]}
                new = {"kind": "ResourceClaim", "metadata": meta | {"ownerReferences": [owner]}}
                if claim not in self.claims:
                    super().apply(self.objects[key] | new | self.objects[key]["spec"])
        status = {"resourceClaimStatuses": made}
        for claim in self.claims if pod["spec"].get("nodeName") else ():
            if claim.startswith(f"{name}-extended-resources-"):
                status["extendedResourceClaimStatus"] = {"resourceClaimName": claim}
        super().apply(pod | {"status": pod.get("status", {}) | status})

    def _write(self, write):
        claim = self.claims.get(write.key.name) or requests._extended(write)
        stored = requests._decode(msgspec.json.encode(claim))
        status = claim.get("status", {})
        allocation = status.get("allocation") or requests._allocation(write, stored)
        added = [{"resource": "pods", "name": pod.name, "uid": pod.uid} for pod in write.pods]
        reserved = {each["uid"]: each for each in [*status.get("reservedFor", ()), *added]}
        status = {"allocation": allocation, "reservedFor": list(reserved.values())}
        meta = claim["metadata"] | {"namespace": write.key.namespace, "finalizers": [FINALIZER]}
        as_json = msgspec.json.encode(claim | {"metadata": meta, "status": status})
        self.apply(msgspec.json.decode(as_json))

    def _unreserve(self, claim, uids, *, clears=True):
        status = claim["status"]
        staying = [each for each in status.get("reservedFor", ()) if each["uid"] not in uids]
        lasts = staying or not clears
        self.apply(claim | {"status": status | {"reservedFor": staying} if lasts else {}})


def number(quantity):
    text = str(quantity)
    scales = {"Gi": 2**30, "Mi": 2**20, "Ki": 2**10, "m": Fraction(1, 1000), "k": 1000, "": 1}
    suffix = next(each for each in scales if text.endswith(each))
    return Fraction(text.removesuffix(suffix)) * scales[suffix]


def _published(slices):
    devices, limits = {}, {}
    for spec in (each["spec"] for each in slices):
        pool = spec["driver"], spec["pool"]["name"]
        devices |= {(*pool, each["name"]): each for each in spec.get("devices") or ()}
        for counters in spec.get("sharedCounters", ()):
            for name, each in counters["counters"].items():
                limits[*pool, "counter", counters["name"], name] = number(each["value"])
    return devices, limits


def overuse(claims, slices):
    """Returns each device, capacity and counter that the allocations take too much of."""
    devices, limits = _published(slices)
    used, drawing = Counter(), set()
    for result in (each for claim in claims for each in results_of(claim)):
        key = result["driver"], result["pool"], result["device"]
        if result.get("adminAccess") or key not in devices:
            continue
        drawing.add(key)
        if not devices[key].get("allowMultipleAllocations"):
            used[key], limits[key] = used[key] + 1, 1
        for name, amount in result.get("consumedCapacity", {}).items():
            used[*key, name] += number(amount)
            limits[*key, name] = number(devices[key]["capacity"][name]["value"])
    for key in drawing:
        for each in devices[key].get("consumesCounters", ()):
            for name, amount in each["counters"].items():
                used[*key[:2], "counter", each["counterSet"], name] += number(amount["value"])
    return [f"{'/'.join(key)} is given out too often" for key in used if used[key] > limits[key]]
