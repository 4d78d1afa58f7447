"""Each seed draws which features are on, and then a history of a small, contended cluster."""

from itertools import count
from random import Random

from msgspec.structs import replace

from berth.offline.engine.behaviour import Write
from berth.sandbox.objects import GPU
from tests.simulation import sub_groups
from tests.simulation.history import (
    CPU,
    DEVICES,
    SYSTEM_CRITICAL,
    YEAR,
    Audit,
    Delete,
    Disturb,
    Gang,
    Namespace,
    Node,
    Policy,
    Queue,
    Quota,
    Refuse,
    Restart,
    Role,
    Setting,
    Step,
    Work,
)
from tests.simulation.late_members import LateMembers
from tests.simulation.manifests import STRATEGIES
from tests.simulation.organisation import organised
from tests.simulation.pools import with_a_pool
from tests.simulation.resizes import with_deferred_resizes
from tests.simulation.room_check import has_room_check

# Each feature's chance, and the one without which it is off.
FEATURES = {
    "queues": (0.8, ""),
    "FairShare": (0.45, "queues"),
    "Never": (0.2, "queues"),
    "two resources": (0.45, "queues"),
    "node classes": (0.25, "queues"),
    "minRunSeconds": (0.15, "queues"),
    "limits": (0.4, "queues"),
    "overpromised": (0.15, "queues"),
    "no Queue": (0.4, "queues"),
    "Queue edits": (0.4, "queues"),
    "label edits": (0.35, "queues"),
    "priorities": (0.8, ""),
    "grace": (0.7, ""),
    "long grace": (0.15, "grace"),
    "gangs": (0.6, ""),
    "roles": (0.4, "gangs"),
    "topology": (0.3, "gangs"),
    "sub-groups": (0.3, "gangs"),
    "minResources": (0.2, "gangs"),
    "devices": (0.2, ""),
    "shared claims": (0.5, "devices"),
    "volumes": (0.12, ""),
    "budgets": (0.25, ""),
    "Strict": (0.4, "budgets"),
    "daemons": (0.15, ""),
    "anti-affinity": (0.15, ""),
    "extender": (0.12, ""),
    "rebalancing": (0.3, ""),
    **dict.fromkeys(STRATEGIES, (0.6, "rebalancing")),
    "policy edits": (0.2, ""),
    "stopwatch": (0.5, "gangs"),
    "latency": (0.3, ""),
    "pod faults": (0.5, ""),
    "resizes": (0.15, ""),
    "node changes": (0.35, ""),
    "another scheduler": (0.12, ""),
    "failed writes": (0.25, ""),
    "restarts": (0.3, ""),
}
# Some faults need many features, and others many events with few features to disturb them. So most
# seeds have a theme, which sets the chances of a few features and makes the others rare.
_THEMES = {
    "everything": {name: chance for name, (chance, _) in FEATURES.items()},
    "sharing": {
        "queues": 1,
        "priorities": 0.9,
        "grace": 0.9,
        "FairShare": 0.5,
        "two resources": 0.5,
        "no Queue": 0.3,
        "gangs": 0.2,
    },
    "broken gangs": {
        **dict.fromkeys(["gangs", "node changes", "pod faults"], 1),
        **dict.fromkeys(["queues", "priorities", "grace", "restarts"], 0.5),
        "failed writes": 0.5,
        "topology": 0.8,
        "sub-groups": 0.4,
    },
    "long plans": {
        **dict.fromkeys(["gangs", "stopwatch", "queues", "limits", "Queue edits"], 1),
        **dict.fromkeys(["priorities", "label edits", "node changes", "grace"], 0.4),
    },
    "moves": {
        **dict.fromkeys(["rebalancing", "node changes"], 1),
        **dict.fromkeys([*STRATEGIES, "queues", "grace", "budgets", "limits"], 0.6),
        **dict.fromkeys(["priorities", "anti-affinity", "gangs", "restarts"], 0.3),
    },
}
_THEME_WEIGHTS = 7, 6, 3, 2, 2
_RARE = 0.05
_KINDS = {
    "sharing": ["ReplicaSet"] * 4 + ["Pod"],
    "broken gangs": ["Job"] * 4 + ["StatefulSet", "ReplicaSet", "Pod"],
    "moves": ["ReplicaSet"] * 4 + ["StatefulSet"],
}
_TEAMS = {"red": "qa", "blue": "qb", "green": "qc"}
# Long enough for a gang that has lost a member to time out.
_OUTAGE_SECONDS = 400
_MOST_WORKS = 10
_GAPS = 0, 1, 2, 5, 10, 10, 20, 45, 100, 300


class Generator:
    def __init__(self, seed):
        self._random = random = Random(seed)
        self.features = on = set()
        (self.theme,) = random.choices(list(_THEMES), _THEME_WEIGHTS)
        for name, (_, needs) in FEATURES.items():
            chance = _THEMES[self.theme].get(name, _RARE)
            if random.random() < chance and (not needs or needs in on):
                on.add(name)
        self.setting = Setting(
            seed,
            latency=random.choice([0.05, 1.0]) if "latency" in on else 0.0,
            tick=random.choice([0.01, 0.03, 0.1]) if "stopwatch" in on else 0.0,
            refused_node="n0" if "extender" in on else "",
        )
        # Rebalancing needs somewhere to move to.
        self._most_nodes = (
            random.randint(3, 4) if "rebalancing" in on else random.choice([1, 1, 2, 2, 3, 4])
        )
        kinds = ["ReplicaSet"] * 4 + ["Job"] * 2 + ["StatefulSet", "Pod"]
        self._kinds = _KINDS.get(self.theme, kinds)
        if self.theme == "sharing" and "rebalancing" not in on:
            self._most_nodes = random.choice([1, 1, 2])
        elif self.theme in ("broken gangs", "long plans"):
            self._most_nodes = random.randint(4, 5)
        self._unit = random.choice([4, 4, 8])
        self._most_load = random.choice([0.5, 0.8, 1.2] if "rebalancing" in on else [1.2, 1.5, 2])
        if self.theme == "broken gangs":
            self._most_load = random.choice([0.2, 0.5, 1.1])
        self._late_members = LateMembers(seed, on)
        self._serials = count()
        self._nodes, self._spaces, self._queues, self._works = {}, {}, {}, {}

    def history(self):
        random, on = self._random, self.features
        first = [self._node() for _ in range(max(self._most_nodes - random.randint(0, 1), 1))]
        teams = list(_TEAMS)[: random.randint(2, 3)]
        self._spaces = {name: Namespace(name, _TEAMS[name]) for name in teams}
        if "no Queue" in on:
            self._spaces["plain"] = Namespace("plain")
        first += self._spaces.values()
        if "queues" in on:
            first += [self._queue(_TEAMS[name]) for name in teams]
        if on & {"rebalancing", "Strict"}:
            first.append(self._policy())
        steps, now = [Step(0, each) for each in first], 0
        draws = [each for each in self._draws() if not each[2] or each[2] in on]
        is_slow = on & {"stopwatch", "rebalancing"} or self.theme == "broken gangs"
        for _ in range(random.randint(15, 35) if is_slow else random.randint(30, 80)):
            (draw,) = random.choices([each[0] for each in draws], [each[1] for each in draws])
            now += (gap := random.choice(_GAPS))
            interrupts = self._chance(0.7, "stopwatch")
            steps += (Step(now, each, interrupts, waits=gap > 20) for each in draw())
            now += _OUTAGE_SECONDS * (draw == self._outage)
        steps = with_deferred_resizes(steps, self.setting.seed)
        return organised(with_a_pool(steps, self.setting.seed, on), self.setting.seed, on)

    def _draws(self):
        """Returns each way to draw events, with its weight and the feature that it needs."""
        pick = self._random.choice
        return [
            (self._new_work, 10, ""),
            (self._deletion, 1, ""),
            (lambda: [Audit()], 0.5, ""),
            (lambda: self._disturbance("fail", "succeed", "delete"), 3, "pod faults"),
            (lambda: self._disturbance("grow", "shrink"), 3, "resizes"),
            (self._queue_edit, 3, "Queue edits"),
            (self._label_edits, 2, "label edits"),
            (lambda: [pick([self._policy(), self._policy(), Delete("policy")])], 1, "policy edits"),
            (self._node_change, 3, "node changes"),
            (self._node_change, 2, "repair"),
            (self._outage, 4 * (self.theme == "broken gangs"), "node changes"),
            (lambda: [Refuse(pick(list(Write)).name, pick([1, 1, 3]))], 3, "failed writes"),
            (lambda: [Restart()], 2, "restarts"),
        ]

    def _chance(self, chance, feature=""):
        return (not feature or feature in self.features) and self._random.random() < chance

    def _node(self):
        random, name = self._random, f"n{len(self._nodes)}"
        size = random.choice([self._unit] * 3 + [self._unit // 2, self._unit + 2])
        has_devices = self._chance(0.7, "devices")
        self._nodes[name] = Node(
            name,
            cpu=size * random.choice([1, 2, 2, 3]),
            gpus=0 if has_devices else size,
            devices=size * has_devices,
            volumes=2 * self._chance(0.8, "volumes"),
            model=random.choice("xy"),
            rack="ab"[len(self._nodes) % 2],
        )
        return self._nodes[name]

    def _node_change(self):
        random = self._random
        node = random.choice(list(self._nodes.values()))
        if len(self._nodes) <= self._most_nodes and self._chance(0.3):
            return [self._node()]
        if self._chance(0.2):
            return [Delete(node.name)]
        change = random.choice(
            [
                {"is_dead": not node.is_dead},
                {"is_dead": False, "is_tainted": False},
                {"is_tainted": not node.is_tainted},
                {"model": random.choice("xy")},
            ]
        )
        self._nodes[node.name] = replace(node, **change)
        return [self._nodes[node.name]]

    def _outage(self):
        """One node goes, and all others are back in order."""
        lost = self._random.choice(list(self._nodes.values()))
        for node in (each for each in self._nodes.values() if each is not lost):
            self._nodes[node.name] = replace(node, is_dead=False, is_tainted=False)
            yield self._nodes[node.name]
        yield Delete(lost.name)

    def _queue(self, name):
        random, on = self._random, self.features
        resources = [GPU, *[DEVICES] * ("devices" in on), *[CPU] * ("two resources" in on)]
        models = random.choice([["x", "y"], ["", "x"], [""]]) if "node classes" in on else [""]
        quotas = (self._quota(name, resource, model) for resource in resources for model in models)
        modes = [
            "Guarantee",
            *["FairShare"] * 3 * ("FairShare" in on),
            *["Never"] * ("Never" in on),
        ]
        self._queues[name] = Queue(
            name,
            tuple(each for each in quotas if each.guaranteed or each.limit is not None),
            reclaim=random.choice(modes),
            weight=random.choice([1, 1, 2]),
            min_run=random.choice([30, 600]) * self._chance(0.6, "minRunSeconds"),
        )
        return self._queues[name]

    def _quota(self, queue, resource, model):
        nodes = (node for node in self._nodes.values() if model in ("", node.model))
        left = total = sum(node.room[resource] for node in nodes)
        if "overpromised" not in self.features:
            others = (
                q for each in self._queues.values() if each.name != queue for q in each.quotas
            )
            left -= sum(q.guaranteed for q in others if (q.resource, q.model) == (resource, model))
        guaranteed = self._random.randint(1, max(total * 2 // 3, 1))
        guaranteed = min(guaranteed, max(left, 0))
        if self._chance(0.2):
            guaranteed = 0
        if self.theme == "long plans":  # Limits stop more of its gangs than room does.
            limit = self._random.randint(1, self._unit)
            return Quota(resource, min(guaranteed, limit), limit, model)
        limit = guaranteed + self._random.randint(0, total // 2) + self._unit // 2
        return Quota(resource, guaranteed, limit if self._chance(0.5, "limits") else None, model)

    def _queue_edit(self):
        for name in self._random.sample(list(_TEAMS.values()), self._random.randint(1, 3)):
            yield Delete(name) if self._chance(0.1) else self._queue(name)

    def _label_edits(self):
        random, name = self._random, self._random.choice(list(self._spaces))
        changes = [
            {"note": str(next(self._serials))},
            {"queue": random.choice(["", *self._queues])},
        ]
        for change in random.sample(changes, random.choice([1, 2, 2])):
            self._spaces[name] = replace(self._spaces[name], **change)
            yield self._spaces[name]

    def _policy(self):
        strategies = tuple(each for each in STRATEGIES if self._chance(0.9, each))
        return Policy(
            "policy",
            strategies,
            is_strict=self._chance(0.9, "Strict"),
            packs=self._chance(0.3),
            cooldown=self._random.choice([0, 120]),
        )

    def _deletion(self):
        if self._works:
            yield Delete(self._works.pop(self._random.choice(list(self._works))).name)

    def _disturbance(self, *ways):
        random = self._random
        if self._works:
            yield Disturb(
                random.choice(list(self._works)), random.randrange(4), random.choice(ways)
            )

    def _new_work(self):
        # A cluster that is swamped shows no more than one that is full, and takes longer.
        while len(self._works) > _MOST_WORKS or self._load() > self._most_load:
            yield from self._deletion()
        random, on = self._random, self.features
        graces = [0, 30, 30, 30, 90, *[YEAR] * 2 * ("long grace" in on)] if "grace" in on else [0]
        kind = random.choice(self._kinds)
        work = Work(
            f"w{next(self._serials)}",
            random.choice(list(self._spaces)),
            kind,
            (
                self._role(
                    random.choice([1, 2, 3, 4] if self.theme == "moves" else [1, 1, 1, 1, 2, 3])
                ),
            ),
            priority=random.randint(0, 3) * ("priorities" in on),
            backoff_limit=0 if kind == "Job" and self._chance(0.3) else 6,
            grace=random.choice(graces),
            model=random.choice(list(self._nodes.values())).model * self._chance(0.2),
            is_shy=self._chance(0.4, "anti-affinity"),
            may_preempt=self._chance(0.95),
        )
        work = self._late_members.varied(self._varied(work))
        self._works[work.name] = work
        yield work

    def _load(self):
        """Returns how many times over the work asks for the nodes' GPUs and devices."""
        roles = (role for work in self._works.values() for role in work.roles)
        asked = sum(role.count * (role.gpus + role.devices) for role in roles)
        return asked / sum(node.gpus + node.devices for node in self._nodes.values())

    def _varied(self, work):
        random = self._random
        if self._chance(0.25, "another scheduler"):
            devices = work.roles[0].devices * has_room_check(self.setting.seed)
            roles = (replace(work.roles[0], devices=devices),)
            return replace(work, kind="ReplicaSet", roles=roles, is_foreign=True)
        if self._chance(0.25, "daemons"):
            priority = random.choice([work.priority, SYSTEM_CRITICAL])
            roles = (Role(1, cpu=1, gpus=self._chance(0.3) * 1),)
            return replace(work, kind="DaemonSet", roles=roles, priority=priority)
        if self._chance(0.1, "daemons"):
            work = replace(work, priority=SYSTEM_CRITICAL)
        if self._chance(0.4, "volumes"):
            work = replace(work, kind="StatefulSet", has_volumes=True)
        if not work.is_service and self._chance(0.3 if self.theme == "broken gangs" else 0.7):
            seconds = random.choice([20, 100, 400, 900])
            work = replace(work, seconds=seconds, has_deadline=self._chance(0.3))
        if self._chance(0.3, "shared claims"):
            roles = (replace(work.roles[0], gpus=0, devices=0),)
            work = replace(work, roles=roles, shared_devices=random.randint(1, 2))
        if self._chance(0.7 if self.theme == "broken gangs" else 0.4, "gangs"):
            work = self._as_a_gang(work)
        if work.is_service and self._chance(0.6, "budgets"):
            work = replace(work, min_available=max(work.size - random.randint(0, 1), 1))
        return work

    def _role(self, size):
        random, unit = self._random, self._unit
        amount = random.choice(
            [1, unit // 4, unit // 4, unit // 2, unit // 2, unit]
        ) * self._chance(0.9)
        cpu = random.choice([1, 1, 2, unit // 2, unit])
        if self.theme == "moves" and self._chance(0.6):
            amount, cpu = min(amount, 1), 1
        elif self.theme == "broken gangs":
            amount = max(amount, unit // 2)
        if self._chance(0.65, "devices"):
            return Role(size, cpu, devices=amount)
        return Role(size, cpu, gpus=amount)

    def _as_a_gang(self, work):
        random, in_one_rack = self._random, self._chance(0.7, "topology")
        work = replace(work, roles=(replace(work.roles[0], count=random.randint(2, 3)),))
        if work.kind in ("Job", "StatefulSet") and self._chance(0.5):
            return replace(work, gang=Gang(work.size, is_annotated=True, in_one_rack=in_one_rack))
        minimum = work.size - self._chance(0.3)
        if self._chance(0.6, "roles"):
            other = self._role(random.randint(1, 2))
            other = replace(other, minimum=random.randint(0, other.count))
            work = replace(work, roles=tuple(random.sample([*work.roles, other], 2)))
            minimum = random.randint(max(other.minimum, 2), work.size)
        gpus = sum(role.count * role.gpus for role in work.roles)
        gang = Gang(
            minimum,
            in_one_rack=in_one_rack,
            min_gpus=(gpus + random.randint(1, 2)) * self._chance(0.5, "minResources"),
            reserve_after=random.choice([None, 0, 30]),
            timeout=random.choice([None, None, 60]),
        )
        if self._chance(0.8, "sub-groups"):
            return sub_groups.divided(replace(work, gang=gang), random)
        return replace(work, gang=gang)
