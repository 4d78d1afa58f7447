"""A planner in a cluster whose frameworks, built-in controllers and kubelets are played."""

from copy import deepcopy
from itertools import count

from berth.model.gangs.suspension import FIELD_MANAGER
from berth.model.quantity import timestamp_of
from berth.runtime.status.pod_group import group_status
from tests.builders import status
from tests.frameworks.controllers import (
    JOB_INDEX,
    Frameworks,
    child_of,
    has,
    is_live,
    labels_of,
    name_of,
    owner_uid,
)
from tests.world import World

_START = 1_800_000_000


class Played:
    """The planner decides after every single write, so that no order of events is missed."""

    def __init__(self, *manifests):
        self.frameworks = Frameworks()
        self.objects = self.frameworks.objects
        self.world = World(imagines_groups=False).after(_START)
        self.slow_to_start, self.slow_to_stop = set(), set()
        """The names of the pods that do not get ready, or do not go."""
        self.ended = []
        """The names of the pods that were deleted from a node."""
        self.suspended = []
        self._writes = {}
        """The PodGroups that the planner has asked for, of which each step writes one."""
        self._uids, self._plans_done = count(), 0
        self.apply(*manifests)

    @property
    def bound(self):
        pods = (found for key, found in self.objects.items() if key[0] == "Pod")
        live = (p for p in pods if is_live(p) and p["status"]["phase"] in ("Pending", "Running"))
        return {name_of(p): p["spec"]["nodeName"] for p in live if "nodeName" in p["spec"]}

    def racks_of(self, prefix):
        return "".join(sorted(on[0] for name, on in self.bound.items() if name.startswith(prefix)))

    @property
    def held(self):
        """The GPUs that are held."""
        return sum(n for (_, name), n in self.world.view.held().items() if name == "nvidia.com/gpu")

    @property
    def groups(self):
        return {name: found for (kind, name), found in self.objects.items() if kind == "PodGroup"}

    def why(self, group):
        return self.groups[group]["status"]["conditions"][0]["message"]

    def apply(self, *manifests):
        for each in manifests:
            self._put(deepcopy(each))
        return self.run()

    def edit(self, kind, name, **spec):
        found = self.objects[kind, name]
        return self.apply(found | {"spec": found["spec"] | spec})

    def delete(self, kind, name):
        self._delete(self.objects[kind, name])
        return self.run()

    def finish(self, prefix, phase="Succeeded"):
        for name in [each for each in self.bound if each.startswith(prefix)]:
            self._put(self.objects["Pod", name] | {"status": status(phase)})
        return self.run()

    def after(self, seconds):
        self.world.after(seconds)
        return self.run()

    def restart(self):
        self.world = World(imagines_groups=False).after(self.world.now)
        self.world.apply(*self.objects.values())
        self._plans_done, self._writes = 0, {}
        return self.run()

    def run(self):
        for _ in range(5000):
            if not self._step():
                return self
        raise AssertionError("the cluster does not come to rest")

    def _step(self):
        for actor in (self._berth, self._built_in, self.frameworks.reconcile, self._kubelets):
            for verb, manifest in actor():
                if verb in ("create", "replace"):
                    self._put(manifest)
                elif verb == "remove":
                    self.world.delete(self.objects.pop((manifest["kind"], name_of(manifest))))
                elif verb != "wait":
                    self._delete(manifest, in_foreground=verb == "foreground")
                return True
        return False

    def _put(self, manifest):
        key, meta = (manifest["kind"], name_of(manifest)), manifest["metadata"]
        old = self.objects.get(key)
        new = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": timestamp_of(self.world.now)}
        generation = (
            old["metadata"]["generation"] + (old.get("spec") != manifest.get("spec")) if old else 1
        )
        meta = {k: (old["metadata"] if old else new)[k] for k in new} | meta
        manifest = manifest | {"metadata": meta | {"generation": generation}}
        if key[0] == "Pod" and not old:
            manifest.setdefault("status", {"phase": "Pending"})
            self._default(manifest["spec"])
        self.objects[key] = manifest
        self.world.apply(manifest)

    def _default(self, spec):
        for resources in (each["resources"] for each in spec["containers"]):
            limits = {name: str(amount) for name, amount in resources.get("limits", {}).items()}
            resources["requests"] = limits | resources.get("requests", {})
        if name := spec.get("priorityClassName"):
            spec["priority"] = self.objects["PriorityClass", name]["value"]

    def _delete(self, found, *, in_foreground=False):
        meta = {"deletionTimestamp": timestamp_of(self.world.now + 30)}
        meta["finalizers"] = ["foregroundDeletion"] * in_foreground
        self.ended += [name_of(found)] * ("nodeName" in found.get("spec", {}))
        self._put(found | {"metadata": found["metadata"] | meta})

    def _berth(self):
        world, scheduler = self.world, self.world.scheduler
        world.settle()
        for uid in sorted(world.view.assumed):
            pod, now = world.view.placed[uid], timestamp_of(world.now)
            found = self.objects["Pod", pod.name]
            bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": now}
            placed = {"spec": found["spec"] | {"nodeName": pod.node_name}}
            self._put(found | placed | {"status": {"phase": "Pending", "conditions": [bound]}})
        self._writes.update((each.workload.ref, each) for each in scheduler.take_group_writes())
        while self._writes:
            write = self._writes.pop(next(iter(self._writes)))
            made = write.workload.pod_group()
            old = self.objects.get(("PodGroup", name_of(made)), {"spec": {}})
            own = {k: v for k, v in old["spec"].items() if k.endswith("Seconds")}
            yield (
                ("remove", old)
                if write.is_deletion
                else ("create", made | {"spec": made["spec"] | own})
            )
        for name, report in world.reports.items():
            if (found := self.groups.get(name)) and found["metadata"]["uid"] == report.group.uid:
                shown = group_status(report, ["berth"], {})
                found["status"] = shown.model_dump(by_alias=True, exclude_none=True)
        yield from self._displace()
        for job, _ in scheduler.take_resumes(world.now):
            yield "replace", _suspended(self.objects[job.kind, job.name], False)

    def _displace(self):
        world = self.world
        while self._plans_done < len(world.plans):
            plan = world.plans[self._plans_done]
            self._plans_done += 1
            assert all(pod.uid in world.view.pending for pod in plan.nominees)
            spared = {pod.uid for each in plan.suspensions for pod in each.pods}
            for job, _ in plan.suspensions:
                self.suspended.append(f"{job.kind}/{job.name}")
                self._put(_suspended(self.objects[job.kind, job.name], True))
            for pod in (each.pod for each in plan.evictions if each.pod.uid not in spared):
                self._delete(self.objects["Pod", pod.name])
            yield "wait", None

    def _built_in(self):
        by_uid = {found["metadata"]["uid"]: found for found in self.objects.values()}
        owners = {owner_uid(found) for found in self.objects.values()}
        for (kind, name), found in list(self.objects.items()):
            meta, owner = found["metadata"], by_uid.get(owner_uid(found))
            if not is_live(found):
                is_blocked = meta["finalizers"] and meta["uid"] in owners
                if not is_blocked and not (kind == "Pod" and name in self.slow_to_stop):
                    yield "remove", found
            elif owner_uid(found) and (owner is None or owner["metadata"].get("finalizers")):
                yield "foreground" if owner else "delete", found
            elif kind in ("StatefulSet", "Job"):
                own = [
                    p
                    for k, p in self.objects.items()
                    if k[0] == "Pod" and owner_uid(p) == meta["uid"]
                ]
                yield from (self._job if kind == "Job" else self._stateful_set)(found, own)

    def _stateful_set(self, found, pods):
        first = found["spec"].get("ordinals", {}).get("start", 0)
        names = [f"{name_of(found)}-{first + at}" for at in range(found["spec"]["replicas"])]
        yield from (("delete", pod) for pod in pods if is_live(pod) and name_of(pod) not in names)
        for name in (each for each in names if ("Pod", each) not in self.objects):
            yield from self._new_pod(found, name, {})

    def _job(self, job, pods):
        size, phases = job["spec"].get("parallelism", 1), [p["status"]["phase"] for p in pods]
        if has(job, "Complete") or has(job, "Failed"):
            return
        if job["spec"].get("suspend"):
            yield from (
                ("delete", p) for p in pods if is_live(p) and name_of(p) in self._active(pods)
            )
        elif "Failed" in phases or not all(map(is_live, pods)):
            yield (
                "replace",
                job | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}},
            )
        elif phases.count("Succeeded") == size:
            done = {"succeeded": size, "conditions": [{"type": "Complete", "status": "True"}]}
            yield "replace", job | {"status": done}
        else:
            for index in range(size):
                if ("Pod", name := f"{name_of(job)}-{index}") not in self.objects:
                    yield from self._new_pod(job, name, {JOB_INDEX: str(index)})

    def _active(self, pods):
        return [name_of(pod) for pod in pods if pod["status"]["phase"] != "Succeeded"]

    def _new_pod(self, owner, name, labels):
        template = owner["spec"]["template"]
        meta = template["metadata"] | {"labels": labels_of(template) | labels}
        pod = child_of(owner, "v1", "Pod", name, template["spec"], meta)
        if self.frameworks.admit(pod):
            yield "create", pod

    def _kubelets(self):
        for name in sorted(self.bound.keys() - self.slow_to_start):
            if (found := self.objects["Pod", name])["status"]["phase"] == "Pending":
                running = status()
                running["conditions"] += found["status"].get("conditions", [])
                yield "replace", found | {"status": running}


def _suspended(job, is_suspended):
    spec, owned = {"suspend": is_suspended}, {"f:suspend": {}}
    if job["kind"] in ("PyTorchJob", "MPIJob"):
        spec, owned = {"runPolicy": spec}, {"f:runPolicy": owned}
    managers = [{"manager": FIELD_MANAGER, "fieldsV1": {"f:spec": owned}}] * is_suspended
    meta = job["metadata"] | {"managedFields": managers}
    return job | {"metadata": meta, "spec": job["spec"] | spec}
