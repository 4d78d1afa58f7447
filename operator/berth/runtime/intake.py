"""Tells the planner and the executor what kopf sees of Berth's own resources."""

from collections.abc import Callable

from berth.extensions.plugins import find_plugin
from berth.kube import resources
from berth.kube.api import Json
from berth.model.group import read_group, read_history
from berth.model.membership import GroupRef
from berth.model.policy import read_policy
from berth.model.resource import GROUP
from berth.planner.scheduler import Scheduler
from berth.runtime.executor import Executor
from berth.runtime.kopf_lists import Watched


class Intake:
    def __init__(
        self, scheduler: Scheduler, executor: Executor, changed: Callable[[], None]
    ) -> None:
        self._scheduler = scheduler
        self._executor = executor
        self._changed = changed
        self._policy_uids: dict[str, str] = {}

    def watched(self) -> list[Watched]:
        return [
            Watched(resources.POLICIES, self._on_policy),
            Watched(resources.POD_GROUPS, self._on_group),
        ]

    def _on_policy(self, body: Json, exists: bool) -> None:
        name, uid = body["metadata"]["name"], body["metadata"]["uid"]
        policy = read_policy(name, body.get("spec", {}), find_plugin) if exists else None
        if policy:
            self._policy_uids[name] = uid
            self._scheduler.observe_policy(name, policy)
        elif self._policy_uids.get(name) == uid:  # else its successor was seen first
            del self._policy_uids[name]
            self._scheduler.observe_policy(name, None)
        self._executor.policy_changed(body, policy)
        self._changed()

    def _on_group(self, body: Json, exists: bool) -> None:
        meta, gangs = body["metadata"], self._scheduler.gangs
        if exists:
            gangs.observe_group(read_group(body), read_history(body))
        else:
            gangs.group_gone(GroupRef(GROUP, meta["namespace"], meta["name"]), meta["uid"])
        self._executor.group_changed(body, exists)
        self._changed()
