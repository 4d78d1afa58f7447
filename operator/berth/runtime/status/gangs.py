"""Tells users of each gang: in its PodGroup's status, in events, and in a metric."""

from collections.abc import Collection
from functools import partial

from berth.kube.client import Api, Json
from berth.kube.events import RESERVATION_LAPSED, RESERVED, STARTED, Events
from berth.kube.status import Statuses
from berth.kube.workqueue.write_queue import WriteQueue
from berth.model.kinds import POD_GROUPS, VOLCANO_GROUPS, Key, Kind
from berth.model.quantity import timestamp_of
from berth.planner.gangs.status import GangReport, News, ReservationLapsed, Reserved, Started
from berth.runtime.metrics import Metrics
from berth.runtime.status import volcano
from berth.runtime.status.pod_group import group_status


class GangStatuses:
    """Of other projects' PodGroups it writes only Volcano's, when it serves that name."""

    def __init__(
        self, api: Api, writes: WriteQueue, events: Events, metrics: Metrics, names: Collection[str]
    ) -> None:
        self._events = events
        self._metrics = metrics
        self._names = names
        written = [POD_GROUPS, VOLCANO_GROUPS] if volcano.SCHEDULER_NAME in names else [POD_GROUPS]
        self._statuses = {kind.group: Statuses(api, writes, kind) for kind in written}

    def seen(self, kind: Kind, key: Key, body: Json | None) -> None:
        if statuses := self._statuses.get(kind.group):
            statuses.seen(key.uid, body)

    def report(self, report: GangReport) -> None:
        group = report.group
        if not group.ref.is_foreign:
            compose = partial(group_status, report, self._names)
            self._statuses[POD_GROUPS.group].want(group.uid, compose)
        elif statuses := self._statuses.get(group.ref.api_group):
            statuses.want(group.uid, partial(volcano.volcano_status, report))
        for news in report.news:
            self._tell(report, news)

    def _tell(self, report: GangReport, news: News) -> None:
        match news:
            case Started(waited):
                kind, note = STARTED, f"Its minimum of {report.group.min_member} has been bound"
                if waited is not None:
                    self._metrics.gang_started(report.group.ref.namespace, waited)
            case Reserved(nodes):
                kind, note = RESERVED, f"Room that comes free on {nodes} node(s) is held for it"
            case ReservationLapsed(until):
                kind = RESERVATION_LAPSED
                note = f"No room came free. It may reserve again at {timestamp_of(until)}"
        by = report.scheduler_name or min(self._names)
        self._events.record_on_group(report.group, kind, note, by=by)
