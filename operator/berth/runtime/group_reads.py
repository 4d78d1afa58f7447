"""Reads a PodGroup again before acting on it, since its pods may be ahead of its watch."""

import asyncio
from http import HTTPStatus

from berth.kube.api import Api, ApiError
from berth.kube.resources import GROUPS_BY_API_GROUP
from berth.model.group import Group, read_group, read_history
from berth.planner.scheduler import Scheduler


class GroupReads:
    def __init__(self, api: Api, scheduler: Scheduler) -> None:
        self._api = api
        self._scheduler = scheduler
        self._unsent: dict[Group, asyncio.Task[bool]] = {}

    async def is_current(self, group: Group) -> bool:
        """If it is not, the planner has been told. Those who ask together share one read."""
        if group not in self._unsent:
            self._unsent[group] = asyncio.create_task(self._read(group))
        return await self._unsent[group]

    async def _read(self, known: Group) -> bool:
        del self._unsent[known]  # whoever asks from now on needs a later read
        ref, gangs = known.ref, self._scheduler.gangs
        path = GROUPS_BY_API_GROUP[ref.api_group].path(ref.namespace, ref.name)
        try:
            body = await self._api.get(path)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            gangs.group_gone(ref, known.uid)
            return False
        found = read_group(body)
        if found != known:
            gangs.observe_group(found, read_history(body))
        return found == known
