"""Judges what the operator does by a watch and arithmetic of its own. It knows only whole CPUs."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager

from berth.model.kinds import DEPLOYMENTS, POD_GROUPS, PODS, RESOURCE_CLAIMS
from berth.sandbox.device_objects import resource_slice
from tests.devices import gpus, overuse, results_of
from tests.e2e.stage import condition, eventually, is_leaving

# A move whose replacement was deleted with its workload holds its room until it expires.
_PATIENCE_SECONDS = 150
_OF_TESTS = {"fieldSelector": "metadata.namespace!=berth-system"}


def _name(found):
    return found["metadata"]["name"]


def _app(pod):
    return pod["metadata"]["labels"]["app"]


def _cpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _is_active(pod):
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def _versions(pods):
    return {each["metadata"]["resourceVersion"] for each in pods}


def _serves(pod):
    return not is_leaving(pod) and condition(pod, "Ready").get("status") == "True"


class Checker:
    def __init__(self, stage):
        self._stage = stage
        self._pods = {}
        self._claims = {}
        self._slices = []
        self._versions = {}
        self._sizes = {}
        self.budgets = {}
        """The fewest pods that must serve, for apps that nothing but rebalancing may remove."""
        self.faults = []
        self.limits = {}
        self.guarantees = {}
        """Both are in CPUs, by a namespace that has a Queue of its own."""
        self.runs = {}
        """The size of each Job that is a gang, by its app."""
        self.failures = Counter()
        """How many pods of each Job the test has failed. No Job may count more."""

    async def add_nodes(self, *nodes, devices=0):
        """With devices, each pod is taken to claim one for each of its CPUs."""
        for each in nodes:
            self._sizes[_name(each)] = devices or int(each["status"]["allocatable"]["cpu"])
        names = map(_name, nodes) if devices else ()
        slices = [resource_slice(name, gpus(devices), nodeName=name) for name in names]
        self._slices += slices
        await self._stage.create(*nodes, *slices)

    async def all_ends_well(self):
        await eventually(self._what_is_amiss, [], patience=_PATIENCE_SECONDS)
        assert self.faults == []

    async def list(self, kind):
        listed = await self._stage.api.get(kind.path(), **_OF_TESTS)
        self._known(kind).update({each["metadata"]["uid"]: each for each in listed["items"]})
        self._versions[kind] = listed["metadata"]["resourceVersion"]

    async def watch(self, kind):
        """Never lists again, since it must see every change."""
        while True:
            query = {"watch": "true", "resourceVersion": self._versions[kind], **_OF_TESTS}
            async for lines in self._stage.api.stream(kind.path(), query, silence=3600):
                for event in map(json.loads, lines):
                    self._take(kind, event["type"], event["object"])

    def _known(self, kind):
        return self._pods if kind is PODS else self._claims

    def _take(self, kind, change, found):
        self._versions[kind] = found["metadata"]["resourceVersion"]
        before = self._known(kind).pop(found["metadata"]["uid"], None)
        if change != "DELETED":
            self._known(kind)[found["metadata"]["uid"]] = found
        if kind is PODS:
            self._judge(change, found, before)
        else:
            self.faults += overuse(self._claims.values(), self._slices)

    def _judge(self, change, pod, before):
        self.faults += [f"{node} is overcommitted" for node, n in self._free().items() if n < 0]
        over = (space for space, most in self.limits.items() if self._used(space) > most)
        self.faults += [f"the limit of {space} is passed" for space in over]
        if before and _serves(before) and (is_leaving(pod) or change == "DELETED"):
            left = sum(_serves(each) and _app(each) == _app(pod) for each in self._pods.values())
            if left < self.budgets.get(_app(pod), 0):
                self.faults.append(f"the budget of {_app(pod)} is broken")

    def _used(self, space):
        bound = (p for p in self._pods.values() if _is_active(p) and "nodeName" in p["spec"])
        return sum(_cpus(each) for each in bound if each["metadata"]["namespace"] == space)

    def _free(self):
        free = Counter(self._sizes)
        for each in filter(_is_active, self._pods.values()):
            if node := each["spec"].get("nodeName"):
                free[node] -= _cpus(each)
        return free

    async def _what_is_amiss(self):
        stage, seen = self._stage, list(self._pods.values())
        pods = list(filter(_is_active, seen))
        groups = (await stage.api.get(POD_GROUPS.path()))["items"]
        minimums = {_name(each): each["spec"]["minMember"] for each in groups}
        amiss = [f"{_name(each)} is leaving" for each in pods if is_leaving(each)]
        if _versions((await stage.api.get(PODS.path(), **_OF_TESTS))["items"]) != _versions(seen):
            amiss.append("the checker's watch is behind")
        for each in (await stage.api.get(DEPLOYMENTS.path(), **_OF_TESTS))["items"]:
            if sum(_app(pod) == _name(each) for pod in pods) != each["spec"]["replicas"]:
                amiss.append(f"{_name(each)} has not got its pods")
        for each in await stage.list("SchedulingPolicy"):
            if each.get("status", {}).get("rebalance", {}).get("inFlight"):
                amiss.append("room is held for a move")
        for each in await stage.list("Job"):
            # Only the successes of its own pods count toward a run.
            own = [pod for pod in pods if _app(pod) == _name(each)]
            minimums[_name(each)] = self.runs[_name(each)] - each["status"].get("succeeded", 0)
            if len(own) != minimums[_name(each)] and not condition(each, "Failed"):
                amiss.append(f"{_name(each)} has not got its pods")
            amiss += self._amiss_with_job(each)
        amiss += [
            f"{_name(g)} lists a job" for g in groups if "suspendedJobs" in g.get("status", {})
        ]
        for app in set(map(_app, pods)):
            own = [each for each in pods if _app(each) == app]
            amiss += self._amiss_with(app, own, minimums.get(app, 1))
        return amiss + list(self._amiss_with_claims(pods))

    def _amiss_with_job(self, job):
        if job["spec"]["suspend"]:
            yield f"{_name(job)} is suspended"
        uncounted = job["status"].get("uncountedTerminatedPods", {}).get("failed", ())
        if job["status"].get("failed", 0) + len(uncounted) > self.failures[_name(job)]:
            yield f"{_name(job)} has lost a retry"

    def _amiss_with_claims(self, pods):
        bound = [each for each in pods if "nodeName" in each["spec"]]
        nodes = {each["metadata"]["uid"]: each["spec"]["nodeName"] for each in bound}
        served = set()
        for claim in filter(results_of, self._claims.values()):
            uids = [each["uid"] for each in claim["status"].get("reservedFor", ())]
            served.update(uids)
            if set(map(nodes.get, uids)) != {each["pool"] for each in results_of(claim)}:
                yield f"{_name(claim)} is not allocated to pods on its devices' node"
        for each in bound:
            if "resourceClaims" in each["spec"] and each["metadata"]["uid"] not in served:
                yield f"{_name(each)} is bound without its devices"

    def _amiss_with(self, app, pods, minimum):
        waiting = [each for each in pods if "nodeName" not in each["spec"]]
        if 0 < len(pods) - len(waiting) < minimum:
            yield f"{app} is partly bound"
        space, size = pods[0]["metadata"]["namespace"], _cpus(pods[0])
        wanted = self._used(space) + size * minimum
        fits = sum(cpus // size for cpus in self._free().values()) >= minimum
        if waiting and fits and wanted <= self.limits.get(space, wanted):
            yield f"{app} waits although it fits"
        if waiting and size == 1 and wanted <= self.guarantees.get(space, 0):
            yield f"{app} waits although it is guaranteed"
        if any("nominatedNodeName" in each["status"] for each in waiting):
            yield f"room is held for {app}"


@asynccontextmanager
async def start_checker(stage):
    checker = Checker(stage)
    watches = []
    for kind in [PODS, RESOURCE_CLAIMS] if stage.sandbox.has_devices else [PODS]:
        await checker.list(kind)
        watches.append(asyncio.create_task(checker.watch(kind)))
    yield checker
    for each in watches:
        if not each.cancel():
            each.result()
