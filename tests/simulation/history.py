"""What a history is made of. These plain values are all that the checker knows of the objects."""

from msgspec import Struct

from berth.model.devices.slices import class_resource
from berth.sandbox.device_objects import DRIVER
from berth.sandbox.objects import GPU

CPU, DEVICES = "cpu", class_resource(DRIVER)
RESOURCES = CPU, GPU, DEVICES
SYSTEM_CRITICAL = 2_000_000_000
YEAR = 365 * 24 * 3600


class Value(Struct, frozen=True, repr_omit_defaults=True):
    def happen_in(self, cluster):
        """An event that `Cluster.apply` does not know carries itself out."""


class Node(Value):
    name: str
    cpu: int
    gpus: int = 0
    devices: int = 0
    volumes: int = 0
    model: str = "x"
    rack: str = "a"
    is_tainted: bool = False
    is_dead: bool = False

    @property
    def room(self):
        return {CPU: self.cpu, GPU: self.gpus, DEVICES: self.devices}


class Namespace(Value):
    name: str
    queue: str = ""
    note: str = ""
    """A label that nothing reads."""


class Quota(Value):
    resource: str
    guaranteed: int = 0
    limit: int | None = None
    model: str = ""


class Queue(Value):
    name: str
    quotas: tuple[Quota, ...] = ()
    reclaim: str = "Guarantee"
    weight: int = 1
    min_run: int = 0
    parent: str = ""
    half_life: int | None = None


class Policy(Value):
    name: str
    strategies: tuple[str, ...] = ()
    is_strict: bool = False
    packs: bool = False
    cooldown: int = 0
    protects: str = ""
    """A namespace whose pods it protects from reclaim. It then does nothing else."""


class Role(Value):
    """Pods of one size."""

    count: int
    cpu: int = 0
    gpus: int = 0
    devices: int = 0
    minimum: int = 0


class Gang(Value):
    minimum: int
    is_annotated: bool = False
    """Whether Berth makes its PodGroup."""
    in_one_rack: bool = False
    rack_per_role: str = ""
    """What keeps each role in one rack: "subGroups", or for the first role its "annotation"."""
    min_gpus: int = 0
    reserve_after: int | None = None
    timeout: int | None = None
    late_by: int = 0
    """How long after a LeaderWorkerSet's leader is ready its workers are made."""


class Work(Value):
    name: str
    namespace: str
    kind: str
    roles: tuple[Role, ...]
    priority: int = 0
    gang: Gang | None = None
    seconds: int = 0
    """How long each pod needs. 0 is for ever."""
    has_deadline: bool = False
    backoff_limit: int = 6
    grace: int = 0
    model: str = ""
    is_shy: bool = False
    """Whether its pods need nodes without another shy pod of their namespace."""
    may_preempt: bool = True
    shared_devices: int = 0
    has_volumes: bool = False
    min_available: int | None = None
    is_foreign: bool = False
    """Whether another scheduler places it."""
    is_protected: bool = False

    @property
    def size(self):
        return sum(role.count for role in self.roles)

    @property
    def is_service(self):
        return self.kind in ("ReplicaSet", "StatefulSet", "DaemonSet", "LeaderWorkerSet")


class Delete(Value):
    """Deletes a Node, Queue, Policy or Work. Any of those as an event makes or replaces it."""

    name: str


class Disturb(Value):
    """Has one of a workload's pods fail, succeed, be deleted, grow or shrink, or protects all."""

    work: str
    index: int
    how: str


class Refuse(Value):
    """Has the next few writes of one kind fail."""

    write: str
    times: int


class Restart(Value):
    pass


class Audit(Value):
    """Compares the planner's books with those of a new one."""


class Step(Value):
    at: float
    event: Value
    interrupts: bool = False
    """Whether it comes early if a long plan gives way while it is next."""
    waits: bool = False
    """Whether it, and all after it, are put off while evictions go on, so that a loop shows."""


class Setting(Value):
    seed: int
    latency: float = 0.0
    tick: float = 0.0
    """The seconds that each look at the planner's stopwatch takes, which stands in for work."""
    refused_node: str = ""
    """If set, an extender keeps pods with GPUs off this node."""
