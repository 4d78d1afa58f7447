"""The change that is laid over a history, and the pools that may grow in it."""

from collections.abc import Collection, Sequence

from berth.errors import UserError, did_you_mean
from berth.model import kinds
from berth.model.kinds import Kind
from berth.model.pod import Pod
from berth.offline.admission.pods import Admission
from berth.offline.checks.policies import check_pools
from berth.offline.checks.queues import check_queues
from berth.offline.controllers import nodes
from berth.offline.controllers.table import CUSTOM_KINDS
from berth.offline.growth.pools import daemons_of_new_nodes, read_pools
from berth.offline.history.index import History
from berth.offline.input.document import Document
from berth.offline.input.inventory import Entry, Inventory, Name
from berth.offline.load import LoadedCluster, Options

# What a change is checked against and lies over, and what gives new nodes and pods their defaults.
_SURROUNDINGS = (
    *(kinds.NAMESPACES, kinds.NODES, kinds.PRIORITY_CLASSES, kinds.RUNTIME_CLASSES),
    *(kinds.LIMIT_RANGES, kinds.DAEMON_SETS, kinds.CSI_NODES, kinds.DEVICE_CLASSES),
    *(kinds.RESOURCE_SLICES, kinds.QUEUES),
)
_EVEN_IF_GONE = kinds.NAMESPACES, kinds.NODES
_MAX_OF_A_KIND = 20_000
_MAKE_PODS = {
    kinds.PODS,
    kinds.CRON_JOBS,
    *kinds.WORKLOADS,
    *kinds.FRAMEWORKS.values(),
    *CUSTOM_KINDS.values(),
}
_REMOVABLE = kinds.NODES, kinds.QUEUES, kinds.POLICIES


class Scenario:
    """A changed object is as the change has it from the history's start to its end."""

    def __init__(
        self,
        history: History,
        change: Sequence[Document] = (),
        without: Sequence[str] = (),
        ignored_kinds: Collection[str] = (),
    ) -> None:
        self.inventory = inventory = Inventory("default", ignored_kinds)
        self._take_surroundings(history)
        before = {kind: dict(entries) for kind, entries in inventory.entries.items()}
        for document in change:
            if document.kind == kinds.PODS.name:
                self._not_played(document)
            else:
                inventory.take(document)
        self.changed: dict[Kind, dict[Name, Document | None]] = {k: {} for k in kinds.OBSERVED}
        """None leaves the object out."""
        for kind, entries in inventory.entries.items():
            for name in [n for n in sorted(entries) if entries[n] is not before[kind].get(n)]:
                self._take_change(kind, name, entries[name])
        for each in without:
            self._leave_out(history, each)
        self.admission = Admission(inventory)
        self.pools = read_pools(inventory)
        loaded = LoadedCluster(inventory, Options(needs_nodes=False), lambda: None)
        check_queues(loaded)
        check_pools(loaded)
        self.has_nodes = bool(loaded.nodes_before or self.pools)
        new = [n for n in loaded.nodes_before if ("", n) not in before[kinds.NODES]]
        self.daemons: dict[str, list[Pod]] = daemons_of_new_nodes(inventory, new) if new else {}
        """Those of each node that the change adds."""

    def _take_surroundings(self, history: History) -> None:
        for space in history.namespaces(_MAX_OF_A_KIND):
            meta = {"name": space, "uid": space, "resourceVersion": "0"}
            body = {"apiVersion": "v1", "kind": "Namespace", "metadata": meta}
            self.inventory.entries[kinds.NAMESPACES]["", space] = Entry(Document(body, ""), True)
        for kind in _SURROUNDINGS:
            for version in history.latest(kind, _MAX_OF_A_KIND):
                if not version.is_gone or kind in _EVEN_IF_GONE:
                    self.inventory.entries[kind][version.name] = Entry(version.document, True)
        for document in history.daemons():
            spec = {"priority": 0} | document.body["spec"]
            daemon = document._replace(body=document.body | {"spec": spec})
            self.inventory.take(daemon)

    def _take_change(self, kind: Kind, name: Name, entry: Entry) -> None:
        # A copy of a stored object is the user's too, and gets the same checks.
        self.inventory.entries[kind][name] = entry = entry._replace(is_stored=False)
        if kind in _MAKE_PODS and kind is not kinds.DAEMON_SETS:
            self._not_played(entry.document)
            del self.inventory.entries[kind][name]
        elif kind is kinds.DAEMON_SETS:
            self.inventory.note(f"{entry.document} runs only on the nodes that are added.")
        elif kind in self.changed:
            body = entry.body
            with self.inventory.reading(entry):
                if kind is kinds.NODES:
                    body = body | nodes.completed(name[1], entry)
                elif kind is kinds.NAMESPACES and entry.below:
                    labels = entry.below["metadata"].get("labels", {})
                    labels = labels | body["metadata"].get("labels", {})
                    body = body | {"metadata": body["metadata"] | {"labels": labels}}
            is_cordoned = kind is kinds.NODES and body["spec"].get("unschedulable")
            self.changed[kind][name] = None if is_cordoned else entry.document._replace(body=body)
        else:
            self.inventory.warn(f"{entry.document}: a replay does not apply this kind")

    def _not_played(self, document: Document) -> None:
        self.inventory.warn(
            f"{document}: its pods are not played, since only a history says when they come and"
            " how long they run"
        )

    def _leave_out(self, history: History, given: str) -> None:
        word, _, name = given.partition("/")
        kind = next((k for k in _REMOVABLE if word.lower() in (k.name.lower(), k.plural)), None)
        if kind is None:
            known = ", ".join(each.plural for each in _REMOVABLE)
            raise UserError(f"--without: {word!r} is none of {known}")
        names = [each.name[1] for each in history.latest(kind, -1)]
        if name and name not in names:
            guess = did_you_mean(name, names)
            raise UserError(f"--without: the history has no {kind.name} {name!r}{guess}")
        for each in [name] if name else names:
            if self.changed[kind].setdefault(("", each), None) is None:
                self.inventory.forget(kind, ("", each))
