"""Four teams ask for more GPUs than there are, on a simulated clock, under three ways of sharing.

Then two teams always want the whole pool for a month, with and without a memory of past use.
Sizes and run times are drawn like those of the Alibaba trace cluster-trace-gpu-v2023.
"""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import count
from random import Random

import click

from benchmarks.offline import new_scheduler, observe
from berth.kube.client import Json
from berth.model.gangs.membership import GROUP_LABEL
from berth.model.kinds import NAMESPACES, PODS, kind_of
from berth.model.pod import Pod
from berth.model.quantity import timestamp_of
from berth.offline.engine.behaviour import Behaviour
from berth.offline.engine.engine import Engine
from berth.planner.decisions import Fault, binds_of
from berth.sandbox.objects import GPU, node, pod, pod_group, queue

TEAMS = "abcd"
WAYS = QUEUES, PARTITIONS, NO_QUOTA = "Queues", "fixed partitions", "no quota"

_NODES_PER_TEAM, _GPUS_PER_NODE = 4, 8
_GUARANTEE = _NODES_PER_TEAM * _GPUS_PER_NODE
# The trace's tasks with GPUs, by their number of those, and a log-normal fit of their run times.
_TASKS_BY_SIZE = {1: 6989, 2: 16, 4: 15, 8: 44}
_MEDIAN_SECONDS, _SIGMA, _MAX_SECONDS = 655, 1.9, 6 * 3600
# What the teams ask for, in guarantees. The loads move on by one team in each phase.
_LOADS = 2.4, 1.4, 0.7, 0.3
_PHASE_SECONDS = 6 * 3600
_PATIENCE_SECONDS = 3600
_GRACE_SECONDS = 30
_MONTH_SECONDS = 30 * 24 * 3600
# Each job takes between half and one and a half times its team's hours.
_HOURS_OF_A_JOB = {"long": 8, "short": 2}


@dataclass(eq=False)
class Job:
    team: str
    submitted: float
    gpus: int
    seconds: float
    is_within_guarantee: bool = False
    started: float | None = None
    has_ever_started: bool = False


def draw_jobs(seed: int, until: float) -> list[Job]:
    random, jobs = Random(seed), []

    def draw() -> tuple[int, float]:
        (gpus,) = random.choices(list(_TASKS_BY_SIZE), list(_TASKS_BY_SIZE.values()))
        return gpus, min(random.lognormvariate(math.log(_MEDIAN_SECONDS), _SIGMA), _MAX_SECONDS)

    mean_work = statistics.fmean(math.prod(draw()) for _ in range(50_000))
    for at, team in enumerate(TEAMS):
        now = 0.0
        while now < until:
            load = _LOADS[(at + int(now // _PHASE_SECONDS)) % len(_LOADS)]
            now += random.expovariate(load * _GUARANTEE / mean_work)
            jobs.append(Job(team, now, *draw()))
    return jobs


class Run(Behaviour):
    """An evicted job starts over. One that has waited an hour for its first start is withdrawn."""

    def __init__(self, way: str, jobs: list[Job]) -> None:
        self._way, self._serials = way, count()
        self._engine = Engine(new_scheduler(), 0.0, self)
        self._store, self._clock = self._engine.store, self._engine.clock
        self._by_uid: dict[str, Job] = {}
        self._outstanding: Counter[str] = Counter()
        self.waits: dict[str, list[float]] = {team: [] for team in TEAMS}
        self.busy = self.lost = 0.0
        for team in TEAMS:
            self._store.put(NAMESPACES, ("", team), {"kubernetes.io/metadata.name": team})
            room = {GPU: str(_GPUS_PER_NODE)}
            made = [node(f"{team}{i}", room, {"team": team}) for i in range(_NODES_PER_TEAM)]
            made += [queue(team, {"guaranteed": {GPU: _GUARANTEE}})] * (way == QUEUES)
            for each in made:
                kind = kind_of(each)
                self._store.put(kind, ("", each["metadata"]["name"]), kind.parse(each))
        self._store.pod_watchers.append(self._pod_changed)
        for job in jobs:
            self._clock.at(job.submitted, partial(self._submit, job))

    def play(self, until: float) -> None:
        for decision in self._engine.play(until):
            if isinstance(decision, Fault):
                raise decision.error
        self.busy += sum(map(self._work_so_far, self._by_uid.values()))

    def succeeds_at(self, pod: Pod) -> float:
        job = self._by_uid[pod.uid]
        return math.inf if job.started is None else job.started + job.seconds

    def _submit(self, job: Job) -> None:
        self._outstanding[job.team] += job.gpus
        job.is_within_guarantee = self._outstanding[job.team] <= _GUARANTEE
        self._clock.after(_PATIENCE_SECONDS, partial(self._withdraw, self._make_pod(job)))

    def _withdraw(self, uid: str) -> None:
        if uid in self._by_uid and not self._by_uid[uid].has_ever_started:
            self._store.delete_pod(uid)

    def _make_pod(self, job: Job) -> str:
        uid = f"job-{next(self._serials):07}"
        selector = {"team": job.team} if self._way == PARTITIONS else {}
        made = pod(uid, {GPU: str(job.gpus)}, nodeSelector=selector)
        made["spec"]["terminationGracePeriodSeconds"] = _GRACE_SECONDS
        created = timestamp_of(self._clock.now)
        made["metadata"] |= {"namespace": job.team, "uid": uid, "creationTimestamp": created}
        self._by_uid[uid], job.started = job, None
        self._store.put_pod(PODS.parse(made))
        return uid

    def _pod_changed(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if old is None or (job := self._by_uid.get(uid)) is None:
            return
        if new is None or new.finished:
            self._clock.after(0, partial(self._end, uid, self._by_uid.pop(uid), new))
        elif new.node_name and not old.node_name:
            self._note_wait(job)
            job.started, job.has_ever_started = self._clock.now, True

    def _end(self, uid: str, job: Job, last: Pod | None) -> None:
        self._store.remove_pod(uid)
        self.busy += self._work_so_far(job)
        if last and last.phase == "Failed":
            self.lost += self._work_so_far(job)
            self._make_pod(job)
        else:
            self._note_wait(job)
            self._outstanding[job.team] -= job.gpus

    def _note_wait(self, job: Job) -> None:
        if job.is_within_guarantee and not job.has_ever_started:
            self.waits[job.team].append(self._clock.now - job.submitted)

    def _work_so_far(self, job: Job) -> float:
        return 0.0 if job.started is None else job.gpus * (self._clock.now - job.started)


class Month:
    """Each job is a gang that fills the pool. A team submits its next as soon as one starts."""

    def __init__(self, seed: int, **spec: int) -> None:
        self._random, self._serials, self._scheduler = Random(seed), count(), new_scheduler()
        self._manifests: dict[str, Json] = {}
        self._now = 0.0
        room = {GPU: str(_GPUS_PER_NODE)}
        self._observe([node(f"n{index}", room, {}) for index in range(_NODES_PER_TEAM)])
        for team in _HOURS_OF_A_JOB:
            meta = {"name": team, "labels": {"kubernetes.io/metadata.name": team}}
            space = {"apiVersion": "v1", "kind": "Namespace", "metadata": meta}
            self._observe([space, queue(team, {"guaranteed": {GPU: 0}}, **spec)])
            self._submit(team)

    def play(self) -> dict[str, float]:
        """Returns each team's GPU-hours, as its Queue's status has them."""
        while self._now < _MONTH_SECONDS:
            running = self._settle()
            team, labels = (running[0]["metadata"][key] for key in ("namespace", "labels"))
            self._submit(team)
            seconds = 3600 * _HOURS_OF_A_JOB[team] * self._random.uniform(0.5, 1.5)
            end = min(self._now + seconds, _MONTH_SECONDS)
            while self._now < end:  # Meanwhile the waiters reserve, and reservations lapse.
                self._now = min(self._now + 3600, end)
                self._settle()
            self._observe([*running, self._manifests.pop(labels[GROUP_LABEL])], exists=False)
        return {
            report.queue.name: sum(dict(hours)[GPU] for _, hours in report.usage.months)
            for report in self._scheduler.queue_reports(self._now) or ()
        }

    def _submit(self, team: str) -> None:
        name, asks = f"job-{next(self._serials):05}", {GPU: str(_GPUS_PER_NODE)}
        members = (pod(f"{name}-{at}", asks, {GROUP_LABEL: name}) for at in range(_NODES_PER_TEAM))
        for each in (pod_group(name, _NODES_PER_TEAM), *members):
            each["metadata"] |= {"namespace": team, "creationTimestamp": timestamp_of(self._now)}
            self._manifests[each["metadata"]["name"]] = each
            self._observe([each])

    def _settle(self) -> list[Json]:
        started = []
        while decision := self._scheduler.decide(self._now):
            if isinstance(decision, Fault):
                raise decision.error
            for bound, node_name in binds_of(decision):
                started.append(made := self._manifests.pop(bound.name))
                made["spec"] |= {"nodeName": node_name, "restartPolicy": "Never"}
                self._observe([made])
        return started

    def _observe(self, manifests: list[Json], *, exists: bool = True) -> None:
        observe(self._scheduler, manifests, exists=exists, now=self._now)


def _compare_months(seed: int) -> None:
    for way, spec in {"with a memory": {}, "without one": {"usageHalfLifeSeconds": 0}}.items():
        hours = Month(seed, **spec).play()
        apart = 1 - min(hours.values()) / max(hours.values())
        click.echo(
            f"{way:18}{hours['long']:,.0f} GPU-hours for long jobs and {hours['short']:,.0f} for"
            f" short ones, {apart:.1%} apart;"
            f" {sum(hours.values()) * 3600 / _GUARANTEE / _MONTH_SECONDS:.1%} of the GPUs busy"
        )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--hours", default=48, type=click.IntRange(24))
@click.option("--seed", default=0)
def main(hours: int, seed: int) -> None:
    until = hours * 3600
    for way in WAYS:
        run = Run(way, draw_jobs(seed, until))
        run.play(until)
        capacity = len(TEAMS) * _GUARANTEE * until
        tails = (statistics.quantiles(run.waits[team], n=20)[-1] for team in TEAMS)
        click.echo(
            f"{way:18}{run.busy / capacity:6.1%} of the GPUs busy,"
            f" {run.lost / 3600:.0f} of {run.busy / 3600:.0f} GPU-hours lost to evictions;"
            f" p95 wait within the guarantee {', '.join(f'{each:.0f}' for each in tails)} s"
        )
    _compare_months(seed)


if __name__ == "__main__":
    main()
