"""Seeded random manifests that a real API server accepts, using every scheduling field."""

from random import Random

from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import GPU, container, policy
from tests import builders
from tests.builders import PREFERRED, REQUIRED, expression, matching, taint

APPS = ["api", "queue", "store"]
SPACES = ["default", "green", "red"]
RACK = "example.com/rack"
IMAGES = {
    "pause:latest": 90_000_000,
    "models/llm:2": 1_700_000_000,
    "host:5000/x:latest": 4 * 10**8,
}


class Generator:
    def __init__(self, seed, node_count=10):
        self.random = Random(seed)
        self.pick = self.random.choice
        self.node_names = [f"n{index}" for index in range(node_count)]

    def chance(self, percent):
        return self.random.randrange(100) < percent

    def some(self, percent, **fields):
        """Each field with that chance."""
        return {name: value for name, value in fields.items() if self.chance(percent)}

    def few(self, make, most=2):
        return [make() for _ in range(self.random.randint(1, most))]

    def surroundings(self):
        replica_set = {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": "owner", "namespace": "default"},
            "spec": {
                "replicas": 0,
                "selector": {"matchExpressions": [expression("track", "In", "old", "new")]},
                "template": {
                    "metadata": {"labels": {"track": "new"}},
                    "spec": {"containers": [container("main", {})]},
                },
            },
        }
        services = [builders.service("api", app="api"), builders.service("new", track="new")]
        return [*map(self.namespace, SPACES), *services, replica_set]

    def namespace(self, name):
        return builders.namespace(name, **self.some(70, team=self.pick("ab")))

    def policy(self, name):
        scoring = {"strategy": self.pick(["LeastAllocated", "MostAllocated"])}
        selectors = self.some(
            50,
            podSelector=matching(app=self.pick(APPS)),
            namespaceSelector=matching(team=self.pick("ab")),
            nodeLabelSelector={"matchExpressions": [expression(ZONE, "NotIn", self.pick("xyz"))]},
        )
        return policy(name, precedence=self.pick([0, 1]), scoring=scoring, **selectors)

    def node(self, name):
        labels = self.some(
            85,
            **{ZONE: self.pick(["x", "x", "y", "y", "z", ""]), RACK: self.pick("1234")},
            cores=self.pick(["4", "16", "064", "1_0"]),
        )
        effects = self.random.sample(["NoSchedule", "NoExecute", "PreferNoSchedule"], 2)
        taints = [taint(self.pick("jk"), effect, self.pick("uv")) for effect in effects]
        taints.append(taint("soft", "PreferNoSchedule"))
        made = builders.node(
            name,
            cpu=self.pick(["3500m", "8", "31.5"]),
            memory=self.pick(["7Gi", "33e9", "65843212Ki"]),
            other={"pods": self.pick(["5", "60", "60"]), "ephemeral-storage": "20G"}
            | self.some(40, **{GPU: "4", "hugepages-2Mi": "64Mi"}),
            labels=labels,
            taints=[each for each in taints if self.chance(15)],
            unschedulable=self.chance(8),
        )
        made["status"]["images"] = [
            {"names": [image], "sizeBytes": size}
            for image, size in IMAGES.items()
            if self.chance(40)
        ]
        return made

    def pod(self, name):
        spec = {"containers": [self.container(f"c{i}") for i in range(self.pick([1, 1, 2]))]}
        if self.chance(25):
            spec["initContainers"] = [
                self.container(f"i{index}") | self.some(50, restartPolicy="Always")
                for index in range(self.pick([1, 3]))
            ]
        elif self.chance(15):
            spec["resources"] = {"requests": self.some(75, cpu="3", memory="5Gi")}
            for each in spec["containers"]:
                each["resources"] = {"requests": self.some(40, cpu="200m", memory="1Gi")}
        if self.chance(15):
            port = {"containerPort": 53, "hostPort": self.pick([53, 54])}
            address = self.pick(["0.0.0.0", "127.0.0.1", "::"])
            port |= self.some(50, protocol="UDP", hostIP=address)
            self.pick(spec["containers"] + spec.get("initContainers", []))["ports"] = [port]
        spec |= self.some(10, nodeSelector={RACK: self.pick("1234")})
        spec |= self.some(50, tolerations=self.few(self.toleration))
        keys = self.random.sample([HOSTNAME, ZONE, RACK], self.pick([1, 2]))
        spec |= self.some(30, topologySpreadConstraints=[self.spread(key) for key in keys])
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "owner", "uid": "owner"}
        return builders.pod(
            name,
            labels={"app": self.pick(APPS)} | self.some(80, track=self.pick(["old", "new"])),
            meta={"namespace": self.pick(["default", *SPACES])}
            | self.some(40, ownerReferences=[owner | {"controller": True}]),
            affinity=self.affinity(),
            **spec,
        )

    def container(self, name):
        requests = self.some(
            80, cpu=self.pick(["0", "1m", "330m", "1.5"]), memory=self.pick(["0", "1e8", "1.1Gi"])
        )
        requests |= self.some(6, **{GPU: self.pick("13"), "ephemeral-storage": "8G"})
        if "memory" in requests:
            requests |= self.some(5, **{"hugepages-2Mi": "32Mi"})
        image = self.pick(["pause", "models/llm:2", "host:5000/x", "absent:1"])
        return container(name, requests, image=image)

    def toleration(self):
        key = self.pick(["j", "k", "soft", "node.kubernetes.io/unschedulable"])
        how = self.pick([{"key": key, "value": "u"}, {"key": key, "operator": "Exists"}])
        effect = self.pick(["NoSchedule", "NoExecute", "PreferNoSchedule"])
        return ({"operator": "Exists"} if self.chance(25) else how) | self.some(40, effect=effect)

    def affinity(self):
        def weighted(field, make):
            return self.few(lambda: {"weight": self.random.randint(1, 100), field: make()})

        def pod_rules():
            required = self.some(12, **{REQUIRED: self.few(self.pod_term)})
            preferred = weighted("podAffinityTerm", self.pod_term)
            return required | self.some(20, **{PREFERRED: preferred})

        node_rules = self.some(
            20,
            **{
                REQUIRED: {"nodeSelectorTerms": self.few(self.node_term)},
                PREFERRED: weighted("preference", self.node_term),
            },
        )
        rules = {"podAffinity": pod_rules(), "podAntiAffinity": pod_rules()}
        return {"nodeAffinity": node_rules, **rules}

    def node_term(self):
        def by_label():
            return self.pick(
                [
                    expression(ZONE, self.pick(["In", "NotIn"]), *self.random.sample("xyz", 2)),
                    expression(RACK, self.pick(["Exists", "DoesNotExist"])),
                    expression("cores", self.pick(["Gt", "Lt"]), self.pick(["8", "16"])),
                ]
            )

        def by_name():
            operator = self.pick(["In", "In", "NotIn"])
            return expression("metadata.name", operator, self.pick([*self.node_names, "gone"]))

        by_labels = self.some(80, matchExpressions=self.few(by_label))
        return by_labels | self.some(30, matchFields=self.few(by_name))

    def pod_selector(self):
        operator = self.pick(["In", "NotIn"])
        several = {"matchExpressions": [expression("app", operator, *self.random.sample(APPS, 2))]}
        selector = self.pick([matching(app=self.pick(APPS))] * 5 + [several, several, {}])
        return self.some(95, labelSelector=selector)

    def pod_term(self):
        selector = self.pod_selector()
        if selector:
            keys = self.pick(["matchLabelKeys", "mismatchLabelKeys"])
            selector |= self.some(15, **{keys: ["track"]})
        unlike = {"matchExpressions": [expression("team", "NotIn", "a")]}
        scope = self.some(
            25,
            namespaces=self.random.sample(SPACES, 2),
            namespaceSelector=self.pick([{}, matching(team="a"), matching(team="b"), unlike]),
        )
        return {"topologyKey": self.pick([HOSTNAME, HOSTNAME, ZONE, RACK]), **selector, **scope}

    def spread(self, key):
        when = self.pick(["DoNotSchedule", "ScheduleAnyway"])
        rule = {"topologyKey": key, "maxSkew": self.pick([1, 1, 3]), "whenUnsatisfiable": when}
        rule |= self.pod_selector()
        rule |= self.some(35, nodeAffinityPolicy="Ignore", nodeTaintsPolicy="Honor")
        if "labelSelector" in rule:
            rule |= self.some(25, matchLabelKeys=["track"])
        if when == "DoNotSchedule":
            rule |= self.some(25, minDomains=self.pick([2, 5]))
        return rule
