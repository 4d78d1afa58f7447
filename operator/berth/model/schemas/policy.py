"""The SchedulingPolicy resource. Its docstrings are what `kubectl explain` prints."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from berth.model.quantity import CPU, MEMORY, is_extended
from berth.model.schemas.base import (
    DISTINCT,
    KEYED_BY_NAME,
    Conditions,
    LabelSelector,
    Model,
    Seconds,
    cel,
    check_resource_names,
)
from berth.model.schemas.rebalance import RebalanceSpec, RebalanceStatus

_EMPTY_POOL = "must not be empty; leave it out to allow every node"
_SUBDOMAIN = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
_NO_DEVICE = "LeastFragmented needs an extended resource, such as nvidia.com/gpu, in resources"


def _check_not_empty(selector: LabelSelector) -> LabelSelector:
    if not selector.match_labels and not selector.match_expressions:
        raise ValueError(_EMPTY_POOL)
    return selector


Weight = Annotated[int, Field(ge=0, le=100)]
PositiveWeight = Annotated[int, Field(ge=1, le=100)]
ResourceWeights = Annotated[
    dict[str, PositiveWeight],
    Field(min_length=1, max_length=32),
    AfterValidator(check_resource_names),
]
PoolSelector = Annotated[
    LabelSelector,
    Field(
        json_schema_extra=cel(
            "(has(self.matchLabels) && size(self.matchLabels) > 0)"
            " || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
            _EMPTY_POOL,
        )
    ),
    AfterValidator(_check_not_empty),
]


class Weights(Model):
    # Spelt as kube-scheduler spells its plugins.
    model_config = ConfigDict(alias_generator=None)

    TaintToleration: Weight = 3
    """Avoids PreferNoSchedule taints. 3 if absent."""
    NodeAffinity: Weight = 2
    """Follows preferred node affinity and preferredNodes. 2 if absent."""
    NodeResourcesFit: Weight = 1
    """Follows the strategy. 1 if absent."""
    NodeResourcesBalancedAllocation: Weight = 1
    """Keeps a node's CPU and memory equally full. If absent, 1, but 0 with LeastFragmented."""
    PodTopologySpread: Weight = 2
    """Follows ScheduleAnyway constraints, and spreads replicas by default. 2 if absent."""
    InterPodAffinity: Weight = 2
    """Follows preferred pod affinity and anti-affinity. 2 if absent."""
    ImageLocality: Weight = 1
    """Prefers nodes that already have the pod's images. 1 if absent."""
    NetworkLoad: Weight = 0
    """Prefers nodes with spare bandwidth, by their NodeLoad. 0 if absent."""
    NodeUsage: Weight = 0
    """Prefers nodes that use little CPU and memory, by NodeLoad or metrics.k8s.io. 0 if absent."""


class PreferredNodes(Model):
    """Nodes to prefer, as if each pod had this term in its preferred node affinity."""

    weight: PositiveWeight
    """From 1 to 100, on the scale of the pod's own preferred terms."""
    label_selector: LabelSelector
    """The preferred nodes."""


class ScoringSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            "!has(self.strategy) || self.strategy != 'LeastFragmented'"
            " || (has(self.resources) && self.resources.exists(k, k.contains('/')))",
            _NO_DEVICE,
        )
    )

    strategy: Literal["LeastAllocated", "MostAllocated", "LeastFragmented"] = "LeastAllocated"
    """LeastAllocated, the default, prefers empty nodes. MostAllocated prefers full ones.
    LeastFragmented keeps the extended resources among `resources` usable for the usual pods."""
    resources: ResourceWeights = {CPU: 1, MEMORY: 1}
    """The resources that the strategy looks at, each with a weight from 1 to 100.
    If absent, cpu and memory with weight 1."""
    weights: Weights = Weights()
    """How much each score counts, from 0 (off) to 100."""
    preferred_nodes: Annotated[list[PreferredNodes], Field(max_length=32)] = []
    """Nodes that the pods prefer but do not need."""
    percentage_of_nodes_to_score: Annotated[int, Field(ge=0, le=100)] = 100
    """Scores only this share of the cluster, taken in turn across zones from the nodes that fit,
    and never fewer than 100 nodes. 0 picks the share by cluster size. 100 if absent."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.strategy == "LeastFragmented" and not any(map(is_extended, self.resources)):
            raise ValueError(_NO_DEVICE)
        return self


class NetworkSpec(Model):
    max_utilization: Annotated[int, Field(ge=0, le=100)] | None = None
    """The selected pods go to no node whose link is busier than this, in percent, by its NodeLoad.
    A pod obeys this field of every policy that selects it."""


class PluginSpec(Model):
    """A rule from the entry-point groups berth.filters and berth.scores."""

    name: Annotated[str, Field(min_length=1, max_length=253)]
    """That of its entry point. A filter and a score may share one."""
    weight: Weight = 1
    """How much its score counts, from 0 (off) to 100. 1 if absent."""


class PreemptionSpec(Model):
    enabled: bool | None = None
    """Whether the selected pods may displace pods of lower priority. The first policy that sets
    this decides. True if none does."""
    reclaimable: bool | None = None
    """False protects the selected pods from reclaim by other Queues. Together they must then fit
    their Queue's guarantee. The first policy that sets this decides. True if none does."""
    disruption_budgets: Literal["BestEffort", "Strict"] = "BestEffort"
    """BestEffort, the default, breaks a PodDisruptionBudget if there is no other way, as
    kube-scheduler does. Strict never does. It holds if any policy of the preemptor or of the
    victim says so."""


class ProvisioningSpec(Model):
    class_name: Annotated[str, Field(max_length=253, pattern=_SUBDOMAIN)]
    """The request's provisioningClassName, such as
    best-effort-atomic-scale-up.autoscaling.x-k8s.io."""
    parameters: Annotated[
        dict[str, Annotated[str, Field(max_length=255)]], Field(max_length=100)
    ] = {}
    """The request's parameters, which its class defines."""


class GangsSpec(Model):
    automatic: bool | None = None
    """Whether each selected Job that runs more than one pod at once is a gang. The first policy
    that sets this decides. False if none does."""
    min_reserve_after_seconds: Seconds = 0
    """A floor under a PodGroup's reserveAfterSeconds. The highest of any policy holds. 0 if
    absent."""
    reservation_timeout_seconds: Seconds | None = None
    """A reservation that gains no room for this long lapses, and its gang rests for as long. 0
    means never. The first policy that sets this decides. 3600 if none does."""
    provisioning: ProvisioningSpec | None = None
    """Asks the autoscaler for all of a gang's nodes at once, by a ProvisioningRequest. The first
    policy that sets this decides."""


class PolicySpec(Model):
    precedence: Annotated[int, Field(ge=-(2**31), le=2**31 - 1)] = 0
    """Of the policies that select a pod, the one with the highest precedence scores it, then the
    first by name. 0 if absent."""
    namespace_selector: LabelSelector = LabelSelector()
    """Selects pods by the labels of their namespace. Every namespace if absent or empty."""
    pod_selector: LabelSelector = LabelSelector()
    """Selects pods by their labels. Every pod if absent or empty."""
    node_label_selector: PoolSelector | None = None
    """The selected pods run only on these nodes. A pod obeys this field of every policy that
    selects it, whatever the precedence."""
    network: NetworkSpec = NetworkSpec()
    """Keeps the selected pods off busy links."""
    plugins: Annotated[
        list[PluginSpec], Field(max_length=16, json_schema_extra=KEYED_BY_NAME), DISTINCT
    ] = []
    """A pod obeys the filters of every policy that selects it, and the scores of the first."""
    scoring: ScoringSpec = ScoringSpec()
    """How to choose among the nodes that fit. As kube-scheduler does if absent."""
    preemption: PreemptionSpec = PreemptionSpec()
    """Whether the selected pods displace others, and how disruption budgets count."""
    gangs: GangsSpec = GangsSpec()
    """Makes gangs of the selected Jobs, limits their reservations, and asks for their nodes."""
    rebalance: RebalanceSpec = RebalanceSpec()
    """Moves the selected pods off the nodes that this policy covers. A node follows the first
    policy that covers it and whose mode is Active or DryRun."""


class PolicyStatus(Model):
    observed_generation: int = 0
    """The generation of the spec that Berth last read."""
    conditions: Conditions = []
    """Ready is True when the whole spec can be used. If not, its message names the field.
    Effective is False when the policy is shadowed, selects no pod or covers no node.
    UsageKnown is False when rebalancing by Usage lacks figures."""
    rebalance: RebalanceStatus | None = None
    """What rebalancing has done, is doing and cannot do."""


class SchedulingPolicy(Model):
    """Sets where Berth may place a group of pods, and how it chooses among those nodes."""

    spec: PolicySpec = PolicySpec()
    """The pods to select, and how to place, preempt and move them. Every field is optional."""
    status: PolicyStatus = PolicyStatus()
    """What Berth made of the spec."""
