"""Makes a history's events happen in the engine, and says what is where."""

import math
from collections import Counter
from functools import partial
from random import Random

from berth.model import kinds
from berth.model.quantity import seconds_of, timestamp_of
from berth.model.schemas.config import Extender
from berth.offline.controllers.pods import successor
from berth.offline.engine import controllers
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.engine import Engine
from berth.planner.arbiter.entitlement import Purpose
from berth.planner.decisions import Bind, BindMembers
from berth.planner.scheduler import Scheduler
from berth.sandbox.objects import GPU
from tests.simulation import history, late_members, manifests
from tests.simulation.account import Account, Member, asks_of, without
from tests.simulation.history import CPU
from tests.simulation.room_check import CheckedScheduler, has_room_check

START = seconds_of("2026-01-01T00:00:00Z")
# It stops this long after the last event. Until then only the breaker can slow a fight with it.
_OTHER_SCHEDULER_SECONDS = 600
_EXTENDER = {"urlPrefix": "http://extender.invalid", "filterVerb": "filter"}


class Cluster(Behaviour):
    def __init__(self, setting):
        self._setting, self.latency = setting, setting.latency
        self._other_scheduler_stops = START
        self.busy_seconds = 0.0
        """How far the planner's stopwatch is ahead of the clock."""
        self._refusals = Counter()
        self.account = Account(setting.refused_node)
        self.works, self.members = {}, {}
        self.succeeded = []
        self.counts = Counter()
        """The rarer things that have happened."""
        self.engine = Engine(self.new_planner(), START, self)
        self.store, self.clock = self.engine.store, self.engine.clock
        self.store.pod_watchers.insert(0, self._pod_changed)
        self._checked_scheduler = CheckedScheduler(self)
        self._put(*manifests.ALWAYS)

    @property
    def view(self):
        return self.engine.scheduler.view

    def new_planner(self):
        extender = Extender.model_validate(_EXTENDER | {"managedResources": [{"name": GPU}]})
        extenders = [extender] if self._setting.refused_node else []
        stopwatch = self._stopwatch if self._setting.tick else lambda: 0.0
        return Scheduler(
            ["berth"],
            Random(self._setting.seed),
            extenders,
            stopwatch=stopwatch,
            audits=True,
            reports_turns=self._setting.seed % 4 == 0,
        )

    def succeeds_at(self, pod):
        seconds = self.members[pod.uid].work.seconds
        return seconds_of(pod.started) + seconds if seconds and pod.started else math.inf

    def refuses(self, write, pod):
        self._refusals[write.name] = (left := self._refusals[write.name]) and left - 1
        return left > 0

    def refused_by_extenders(self, pod):
        return [self._setting.refused_node]

    def placed(self):
        """Returns the layout of all pods that take room, with those whose Binding is under way."""
        pods = self.store.pods
        layout = {
            self.members[uid]: pod.node_name
            for uid, pod in pods.items()
            if pod.node_name and not pod.finished
        }
        for decision in self.engine.executor.under_way:
            if isinstance(decision, Bind | BindMembers):
                binds = getattr(decision, "binds", [decision])
                layout |= {self.members[pod.uid]: on for pod, on in binds if pod.uid in pods}
        return layout

    def terminating(self):
        return {self.members[uid] for uid, pod in self.store.pods.items() if pod.terminating}

    def leaving(self):
        """Returns the pods that are terminating, or whose eviction is under way."""
        plans = (each.plan for each in self.engine.executor.under_way if hasattr(each, "plan"))
        return self.terminating() | {self.members[e.pod.uid] for p in plans for e in p.evictions}

    def lasting(self):
        return without(self.placed(), self.leaving())

    def lost(self):
        """Returns the pods on nodes that are gone, and those past their grace on dead ones."""
        now, lost = timestamp_of(self.clock.now), set()
        for member, name in self.placed().items():
            node, due = self.account.nodes.get(name), self.store.pods[member.uid].deletion_due
            if node is None or (node.is_dead and "" < due <= now):
                lost.add(member)
        return lost

    def pending(self):
        return [self.members[uid] for uid, pod in self.store.pods.items() if not pod.node_name]

    def held(self, *purposes):
        """Returns the planner's holds as a layout. They only ever excuse a wait or a victim."""
        layout = {}
        for pod in self.view.held_pods(*purposes or Purpose):
            unknown = history.Work(pod.name, pod.namespace, "Pod", ())
            work = self.works.get(pod.identity.labels.get("app"), unknown)
            asks = dict(pod.demand.charged) | {CPU: math.ceil(pod.demand.of(CPU) / 1000)}
            layout[Member(pod.uid, work, 0, asks)] = pod.node_name
        return layout

    def volume_node(self, member):
        """Returns the node of the pod's volume, if it has been given one."""
        name = member.work.namespace, self.store.pods[member.uid].name
        claim = self.store.objects[kinds.CLAIMS].get(name)
        return claim.volume_name.partition("-")[0] if claim else ""

    def apply(self, event):
        self._other_scheduler_stops = self.clock.now + _OTHER_SCHEDULER_SECONDS
        match event:
            case history.Node(name):
                known, volumes = self.store.objects[kinds.VOLUMES], manifests.volumes_of(event)
                self._put(*(v for v in volumes if ("", v["metadata"]["name"]) not in known))
                self.account.nodes[name] = event
                self._put(*manifests.of_node(event))
            case history.Namespace(name):
                self.account.namespaces[name] = event
                self._put(manifests.of_namespace(event))
            case history.Queue(name):
                self.account.queues[name] = event
                self._put(manifests.of_queue(event))
            case history.Policy(name):
                self.account.policies[name] = event
                self._put(manifests.of_policy(event))
            case history.Work():
                self._submit(event)
            case history.Delete(name):
                self._delete(name)
            case history.Disturb():
                self._disturb(event)
            case history.Refuse(write, times):
                self._refusals[write] = times
            case history.Restart():
                self.engine.restart(self.new_planner())
            case _:
                event.happen_in(self)

    def run_other_scheduler(self):
        """It takes any room that is free, and knows nothing of holds and Queues."""
        if has_room_check(self._setting.seed) and self.clock.now < self._other_scheduler_stops:
            self._checked_scheduler.run()
            return
        for member in self.pending() if self.clock.now < self._other_scheduler_stops else ():
            for node in self.account.nodes if member.work.is_foreign else ():
                layout = self.placed() | {member: node}
                unsound = self.account.why_unsound(layout, [member])
                if not unsound or unsound.kind in ("a limit is passed", "protected work borrows"):
                    now = timestamp_of(self.clock.now)
                    self.store.patch_pod(member.uid, node_name=node, arrived=now)
                    break

    def _stopwatch(self):
        self.busy_seconds += self._setting.tick
        return self.clock.now - START + self.busy_seconds if self.members else 0.0

    def _pod_changed(self, uid, old, new):
        if old is None:
            labels = new.identity.labels
            work, role = self.works[labels["app"]], int(labels["role"])
            self.members[uid] = Member(uid, work, role, asks_of(work.roles[role]))
        elif new and new.phase == "Succeeded" != old.phase and not new.terminating:
            self.succeeded.append(self.members[uid])
        if (old is None or new is None or new.finished) and self._has_foreign_work:
            self.clock.after(0, self.run_other_scheduler)

    @property
    def _has_foreign_work(self):
        return any(each.is_foreign for each in self.works.values())

    def _put(self, *made, exists=True):
        for manifest in made:
            kind, meta = kinds.kind_of(manifest), manifest["metadata"]
            meta = meta | {"uid": meta["name"], "generation": 1}
            node = (
                self.store.objects[kinds.NODES].get(("", meta["name"]))
                if kind is kinds.NODES
                else None
            )
            meta["creationTimestamp"] = timestamp_of(node.created if node else self.clock.now)
            value = kind.parse(manifest | {"metadata": meta}) if exists else None
            self.store.put(kind, (meta.get("namespace", ""), meta["name"]), value)

    def _submit(self, work):
        if work.namespace not in self.account.namespaces:
            self.apply(history.Namespace(work.namespace))
        self.works[work.name] = work
        self._put(*manifests.around(work))
        if work.min_available is not None:
            budget = manifests.budget_of(work)
            self.engine.budgets.add(kinds.BUDGETS.parse(budget), budget["spec"], work.size)
        models = {
            name: kinds.PODS.parse(manifests.of_pod(work, name, role))
            for name, role in manifests.replicas_of(work)
        }
        if work.kind == "Pod":
            for name, model in models.items():
                self.store.put_pod(successor(model, name, name, timestamp_of(self.clock.now)))
            return
        is_group = work.kind == late_members.KIND
        make = (
            partial(late_members.Group, work=work) if is_group else getattr(controllers, work.kind)
        )
        if work.kind == "Job":
            make = partial(make, name=(work.namespace, work.name))
        self.engine.controllers.add(work.name, make(self.store, self.clock, models))

    def _delete(self, name):
        account = self.account
        if node := account.nodes.pop(name, None):
            self._put(*manifests.of_node(node), exists=False)
        elif account.queues.pop(name, None):
            self.store.put(kinds.QUEUES, ("", name), None)
        elif account.policies.pop(name, None):
            self.store.put(kinds.POLICIES, ("", name), None)
        elif work := self.works.get(name):
            if work.kind != "Pod":
                self.engine.controllers.scale(name, {})
            for uid in [uid for uid in self.store.pods if self.members[uid].work is work]:
                self.store.delete_pod(uid)
            # Claims stay, as their finalizers have them do while pods use them.
            going = (each for each in manifests.around(work) if "Claim" not in each["kind"])
            self._put(*going, exists=False)
            for made in (f"{work.kind.lower()}-{name}", f"lws-{name}-0"):
                self.store.put(kinds.POD_GROUPS, (work.namespace, made), None)

    def _disturb(self, event):
        placed, pods = self.placed(), self.store.pods
        own = [m for m in placed if m.work.name == event.work and pods[m.uid].ready]
        if not own:
            return
        member = own[event.index % len(own)]
        if event.how == "protect":
            for each in own:
                self.store.patch_pod(each.uid, wants_protection=True)
                each.is_annotated = True
        elif event.how == "delete":
            self.store.delete_pod(member.uid)
        elif event.how == "fail":
            self.engine.kubelets.end(member.uid, "Failed")
        elif event.how == "succeed":
            if not member.work.is_service:
                self.engine.kubelets.end(member.uid, "Succeeded")
        else:
            self._resize(member, placed, 1 if event.how == "grow" else -1)

    def _resize(self, member, placed, change):
        member.asks[CPU] += change
        if not member.asks[CPU] or CPU in self.account.short(placed, placed[member]):
            member.asks[CPU] -= change
            return
        name = self.store.pods[member.uid].name
        resized = manifests.of_pod(member.work, name, member.role, member.asks[CPU])
        self.store.patch_pod(member.uid, demand=kinds.PODS.parse(resized).demand)
