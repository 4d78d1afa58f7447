"""Plays the frameworks' controllers and pod webhooks, on manifests.

It shares nothing with Berth's table, so a mistake there is not repeated here.
"""

import json
from copy import deepcopy
from hashlib import sha1

from tests.builders import REQUIRED, expression
from tests.frameworks.manifests import EXCLUSIVE_GROUPS, EXCLUSIVE_JOBS, JOBSET, KUBEFLOW, LWS

(_EXCLUSIVE_GROUPS,), (_EXCLUSIVE_JOBS,) = EXCLUSIVE_GROUPS, EXCLUSIVE_JOBS
_EXCLUSIVE_SUB_GROUPS = f"{LWS}subgroup-exclusive-topology"
_REVISION, _ATTEMPT = f"{LWS}template-revision-hash", f"{JOBSET}restart-attempt"
JOB_INDEX = "batch.kubernetes.io/job-completion-index"


def name_of(found):
    return found["metadata"]["name"]


def labels_of(found):
    return found["metadata"].get("labels", {})


def is_live(found):
    return found is not None and "deletionTimestamp" not in found["metadata"]


def has(found, condition):
    conditions = found.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)


def owner_uid(found):
    return next((each["uid"] for each in found["metadata"].get("ownerReferences", [])), None)


def child_of(owner, api_version, kind, name, spec, meta=None):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
    reference |= {"controller": True, "blockOwnerDeletion": True}
    own = {"name": name, "namespace": owner["metadata"]["namespace"]}
    meta = (meta or {}) | own | {"ownerReferences": [reference]}
    return deepcopy({"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec})


def _with(template, labels, annotations=None):
    meta = template.get("metadata", {})
    both = {"labels": labels, "annotations": annotations or {}}
    return template | {"metadata": {key: meta.get(key, {}) | more for key, more in both.items()}}


def _pod(owner, name, template, labels):
    made = _with(template, labels)
    return child_of(owner, "v1", "Pod", name, made["spec"], made["metadata"])


def _digest(value):
    return sha1(json.dumps(value, sort_keys=True).encode(), usedforsecurity=False).hexdigest()


def _passed_on(found, key):
    return {k: v for k, v in found["metadata"].get("annotations", {}).items() if k == key}


def _told(lws):
    group = lws["spec"]["leaderWorkerTemplate"]
    told = {f"{LWS}size": str(group["size"])} | _passed_on(lws, _EXCLUSIVE_SUB_GROUPS)
    if policy := group.get("subGroupPolicy"):
        told[f"{LWS}subgroup-size"] = str(policy["subGroupSize"])
    return told


def _keep_apart(pod, label, topology, **scope):
    own = [labels_of(pod)[label]]
    near, away = [expression(label, "In", *own)], [expression(label, "NotIn", *own)]
    away.append({"key": label, "operator": "Exists"})
    pod["spec"]["affinity"] = pod["spec"].get("affinity", {}) | {
        side: {
            REQUIRED: [
                {"labelSelector": {"matchExpressions": terms}, "topologyKey": topology} | scope
            ]
        }
        for side, terms in (("podAffinity", near), ("podAntiAffinity", away))
    }


class Frameworks:
    """`objects` has every manifest by kind and name."""

    def __init__(self):
        self.objects = {}
        self.restarts = {}
        """By a JobSet's name."""
        self._workers = {}
        """The UIDs of the workers that each leader has had, by its own."""

    def reconcile(self):
        """Yields the writes: create, replace, delete, or delete in the foreground."""
        plays = {
            "LeaderWorkerSet": self._groups,
            "JobSet": self._jobs,
            "TrainJob": self._train_job,
            "RayCluster": self._ray_pods,
            "RayJob": self._ray_cluster,
            "RayService": self._ray_cluster,
            "PyTorchJob": self._kubeflow,
            "MPIJob": self._kubeflow,
        }
        for (kind, _), found in sorted(self.objects.items()):
            if kind in plays and is_live(found):
                yield from plays[kind](found)

    def admit(self, pod):
        """Changes a new pod as the webhooks do. Returns False if they refuse it."""
        labels, annotations = labels_of(pod), pod["metadata"].get("annotations", {})
        ordinal = pod["metadata"].get("name", "").rpartition("-")[2]
        if labels.get(f"{LWS}worker-index") == "0":
            labels |= {f"{LWS}group-index": ordinal, f"{LWS}group-key": _digest(name_of(pod))}
            if topology := annotations.get(_EXCLUSIVE_GROUPS):
                _keep_apart(pod, f"{LWS}group-key", topology)
        elif f"{LWS}name" in labels:
            labels[f"{LWS}worker-index"] = ordinal
        elif (topology := annotations.get(_EXCLUSIVE_JOBS)) and labels[JOB_INDEX] == "0":
            _keep_apart(pod, f"{JOBSET}job-key", topology, namespaceSelector={})
        elif topology:
            own = (each for each in self._pods() if owner_uid(each) == owner_uid(pod))
            first = next((p for p in own if labels_of(p)[JOB_INDEX] == "0" and is_live(p)), None)
            if first is None or "nodeName" not in first["spec"]:
                return False
            pod["spec"]["nodeSelector"] = self._domain_of(first, topology)
        if size := annotations.get(f"{LWS}subgroup-size"):
            index = str(int(labels[f"{LWS}worker-index"]) // int(size))
            key = _digest([labels[f"{LWS}group-key"], index])
            labels |= {f"{LWS}subgroup-index": index, f"{LWS}subgroup-key": key}
            _keep_apart(pod, f"{LWS}subgroup-key", annotations[_EXCLUSIVE_SUB_GROUPS])
        return True

    def _pods(self):
        return (found for (kind, _), found in self.objects.items() if kind == "Pod")

    def _domain_of(self, pod, topology):
        return {topology: labels_of(self.objects["Node", pod["spec"]["nodeName"]])[topology]}

    def _keep(self, owner, wanted, kinds, updated=()):
        """Makes the children that are missing, and deletes those that are not wanted."""
        wanted = {(each["kind"], name_of(each)): each for each in wanted}
        for key, found in list(self.objects.items()):
            if key[0] in kinds and owner_uid(found) == owner["metadata"]["uid"] and is_live(found):
                if key not in wanted:
                    yield "foreground", found
                elif change := {
                    field: wanted[key]["spec"][field]
                    for field in updated
                    if found["spec"].get(field) != wanted[key]["spec"][field]
                }:
                    yield "replace", found | {"spec": found["spec"] | change}
        yield from (("create", each) for key, each in wanted.items() if key not in self.objects)

    def _stateful_set(self, owner, name, template, replicas, **spec):
        selector = {k: v for k, v in labels_of(template).items() if k != _REVISION}
        spec |= {"replicas": replicas, "template": template, "selector": {"matchLabels": selector}}
        spec |= {"podManagementPolicy": "Parallel", "updateStrategy": {"type": "OnDelete"}}
        return child_of(owner, "apps/v1", "StatefulSet", name, spec)

    def _groups(self, lws):
        name, group = name_of(lws), lws["spec"]["leaderWorkerTemplate"]
        labels = {f"{LWS}name": name, _REVISION: _digest(group)[:10]}
        told = _told(lws) | _passed_on(lws, _EXCLUSIVE_GROUPS)
        template = group.get("leaderTemplate", group["workerTemplate"])
        template = _with(template, labels | {f"{LWS}worker-index": "0"}, told)
        leaders = self._stateful_set(lws, name, template, lws["spec"]["replicas"])
        stored = self.objects.get(("StatefulSet", name))
        if stored and labels_of(stored["spec"]["template"])[_REVISION] != labels[_REVISION]:
            yield "replace", stored | {"spec": stored["spec"] | {"template": template}}
            return
        yield from self._keep(lws, [leaders], ["StatefulSet"], ["replicas"])
        own = [pod for pod in self._pods() if labels_of(pod).get(f"{LWS}name") == name]
        outdated, is_available = [], True
        for index in range(lws["spec"]["replicas"]):
            pods = [pod for pod in own if labels_of(pod)[f"{LWS}group-index"] == str(index)]
            leader = self.objects.get(("Pod", f"{name}-{index}"))
            size = int(leader["metadata"]["annotations"][f"{LWS}size"]) if leader else -1
            is_available &= len(pods) == size and all(is_live(p) and has(p, "Ready") for p in pods)
            if is_live(leader):
                is_current = labels_of(leader)[_REVISION] == labels[_REVISION]
                outdated += [leader] * (not is_current)
                yield from self._group(lws, leader, pods, is_current)
        if outdated and is_available:
            yield "delete", outdated[-1]

    def _group(self, lws, leader, pods, is_current):
        group, uid = lws["spec"]["leaderWorkerTemplate"], leader["metadata"]["uid"]
        workers = self.objects.get(("StatefulSet", name_of(leader)))
        if workers and owner_uid(workers) == uid:
            own = (pod for pod in pods if owner_uid(pod) == workers["metadata"]["uid"])
            live = {pod["metadata"]["uid"] for pod in own if is_live(pod)}
            if self._workers.get(uid, set()) - live and group.get("restartPolicy") != "None":
                yield "foreground", leader
            self._workers[uid] = live
        topology = lws["metadata"].get("annotations", {}).get(_EXCLUSIVE_GROUPS)
        waits = lws["spec"].get("startupPolicy") == "LeaderReady" and not has(leader, "Ready")
        waits |= bool(topology) and "nodeName" not in leader["spec"]
        if not workers and not waits and is_current and group["size"] > 1:
            keys = f"{LWS}name", f"{LWS}group-index", f"{LWS}group-key", _REVISION
            told = _told(lws) | {f"{LWS}leader-name": name_of(leader)}
            template = _with(group["workerTemplate"], {k: labels_of(leader)[k] for k in keys}, told)
            if topology:
                selector = {"nodeSelector": self._domain_of(leader, topology)}
                template["spec"] = template["spec"] | selector
            count, first = group["size"] - 1, {"start": 1}
            yield (
                "create",
                self._stateful_set(leader, name_of(leader), template, count, ordinals=first),
            )

    def _jobs(self, job_set):
        name, uid, wanted = name_of(job_set), job_set["metadata"]["uid"], []
        own = [
            found
            for key, found in self.objects.items()
            if key[0] == "Job" and owner_uid(found) == uid
        ]
        attempt = str(self.restarts.get(name, 0))
        if any(has(job, "Failed") and labels_of(job)[_ATTEMPT] == attempt for job in own):
            self.restarts[name] = int(attempt) + 1
        if stale := [j for j in own if labels_of(j)[_ATTEMPT] != str(self.restarts.get(name, 0))]:
            yield from (("foreground", job) for job in stale if is_live(job))
            return
        for role in job_set["spec"]["replicatedJobs"]:
            has_begun = ("Job", f"{name}-{role['name']}-0") in self.objects
            if has_begun or all(
                self._has_reached(job_set, own, **on) for on in role.get("dependsOn", ())
            ):
                wanted += (self._job(job_set, role, at, attempt) for at in range(role["replicas"]))
        yield from self._keep(job_set, wanted, ["Job"], ["suspend"])

    def _has_reached(self, job_set, own, name, status):
        def has_reached(job):
            pods = [pod for pod in self._pods() if owner_uid(pod) == job["metadata"]["uid"]]
            is_ready = sum(has(pod, "Ready") for pod in pods) >= job["spec"]["parallelism"]
            return has(job, "Complete") or (status == "Ready" and is_ready)

        (role,) = (each for each in job_set["spec"]["replicatedJobs"] if each["name"] == name)
        of_role = (job for job in own if labels_of(job)[f"{JOBSET}replicatedjob-name"] == name)
        return sum(map(has_reached, of_role)) == role["replicas"]

    def _job(self, job_set, role, index, attempt):
        name = f"{name_of(job_set)}-{role['name']}-{index}"
        labels = {
            f"{JOBSET}jobset-name": name_of(job_set),
            f"{JOBSET}jobset-uid": job_set["metadata"]["uid"],
            f"{JOBSET}replicatedjob-name": role["name"],
            f"{JOBSET}job-index": str(index),
            f"{JOBSET}job-key": _digest(name),
            _ATTEMPT: attempt,
        }
        spec = role["template"]["spec"] | {"suspend": job_set["spec"].get("suspend", False)}
        spec["template"] = _with(spec["template"], labels, _passed_on(job_set, _EXCLUSIVE_JOBS))
        return child_of(job_set, "batch/v1", "Job", name, spec, {"labels": labels})

    def _train_job(self, job):
        spec = job["spec"]["runtime"] | {"suspend": job["spec"].get("suspend", False)}
        job_set = child_of(job, "jobset.x-k8s.io/v1alpha2", "JobSet", name_of(job), spec)
        return self._keep(job, [job_set], ["JobSet"], ["suspend"])

    def _ray_cluster(self, top):
        spec = top["spec"].get("rayClusterSpec") or top["spec"]["rayClusterConfig"]
        cluster = child_of(top, "ray.io/v1", "RayCluster", f"{name_of(top)}-x1y2z", spec)
        return self._keep(top, [] if top["spec"].get("suspend") else [cluster], ["RayCluster"])

    def _ray_pods(self, cluster):
        name, spec = name_of(cluster), cluster["spec"]
        labels = {"ray.io/cluster": name, "ray.io/node-type": "head", "ray.io/group": "headgroup"}
        wanted = [_pod(cluster, f"{name}-head", spec["headGroupSpec"]["template"], labels)]
        for group in spec["workerGroupSpecs"]:
            called, hosts = group["groupName"], group.get("numOfHosts", 1)
            for at in range(group["replicas"] * hosts):
                own = labels | {"ray.io/node-type": "worker", "ray.io/group": called}
                own["ray.io/worker-group-replica-index"] = str(at // hosts)
                if hosts > 1:
                    own["ray.io/worker-group-replica-name"] = f"{called}-{at // hosts}"
                wanted.append(_pod(cluster, f"{name}-{called}-{at}", group["template"], own))
        return self._keep(cluster, [] if spec.get("suspend") else wanted, ["Pod"])

    def _kubeflow(self, job):
        name, spec, wanted = name_of(job), job["spec"], []
        key = "job-role" if job["kind"] == "MPIJob" else "replica-type"
        roles = spec.get("mpiReplicaSpecs") or spec["pytorchReplicaSpecs"]
        for role, replicas in sorted(roles.items(), reverse=True):
            labels = {f"{KUBEFLOW}job-name": name, f"{KUBEFLOW}{key}": role.lower()}
            if role != "Launcher":
                for at in range(replicas["replicas"]):
                    own = labels | {f"{KUBEFLOW}replica-index": str(at)}
                    wanted.append(
                        _pod(job, f"{name}-{role.lower()}-{at}", replicas["template"], own)
                    )
                continue
            workers = (self.objects.get(("Pod", name_of(each)), {}) for each in wanted)
            waits = spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
            if not waits or all(has(each, "Ready") for each in workers):
                launcher = {"template": _with(replicas["template"], labels)}
                wanted.append(child_of(job, "batch/v1", "Job", f"{name}-launcher", launcher))
        is_suspended = spec.get("runPolicy", {}).get("suspend")
        return self._keep(job, [] if is_suspended else wanted, ["Pod", "Job"])
