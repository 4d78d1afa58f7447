"""Sets up an informer for each watched kind in the table, and pairs some with kopf's handlers."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import kopf

from berth.kube.client import Api
from berth.kube.informer import Informer
from berth.model import kinds, wire
from berth.model.kinds import Key, Kind, Source
from berth.runtime.watch.deliveries import Deliveries, Delivery
from berth.runtime.watch.feed import Feed


class Watches:
    """All informers, and the record of each kopf handler's deliveries."""

    def __init__(
        self, api: Api, feed: Feed, node_manifests: dict[str, bytes] | None = None
    ) -> None:
        """If `node_manifests` is given, it is kept filled with each node's JSON."""
        self._api = api
        self._feed = feed
        self._informers: dict[Kind, Informer[Any]] = {}
        for kind in (each for each in kinds.ALL if each.source is Source.INFORMER):
            observe = partial(feed.other_object, kind)
            manifests = node_manifests if kind is kinds.NODES else None
            # A stale list of claims could lack an allocation, and its device would be given again.
            may_lag = kind is not kinds.RESOURCE_CLAIMS
            self._informers[kind] = Informer(
                api, kind, kind.shape, observe, manifests=manifests, may_start_stale=may_lag
            )
        self.pods = self._deliveries(kinds.PODS, feed.pending_pod)
        # Finished pods too: a member that has succeeded counts toward its gang's minimum.
        self._informers[kinds.PODS] = Informer(
            api, kinds.PODS, wire.Pod, self._on_pod, on_listed=self.pods.informer_listed
        )
        policies = self._checked_by_metadata(kinds.POLICIES, feed.policy)
        pod_groups = self._checked_by_metadata(kinds.POD_GROUPS, feed.pod_group)
        queues = self._checked_by_metadata(kinds.QUEUES, feed.queue)
        self.informers = list(self._informers.values())
        self.deliveries = [self.pods, policies, pod_groups, queues]
        self.memo = kopf.Memo(
            feed=feed, pods=self.pods, policies=policies, pod_groups=pod_groups, queues=queues
        )

    async def catch_up(self) -> None:
        """Returns once all that was written of claims and of the handlers' kinds has been seen."""

        async def catch_up(deliveries: Deliveries) -> None:
            await self._informers[deliveries.kind].catch_up()
            await deliveries.catch_up()

        claims = self._informers[kinds.RESOURCE_CLAIMS]
        await asyncio.gather(claims.catch_up(), *map(catch_up, self.deliveries))

    def look_for_frameworks(self) -> None:
        for kind in kinds.FRAMEWORKS.values():
            self._informers[kind].look_again()

    def _deliveries(self, kind: Kind, on_gone: Callable[[Delivery], None]) -> Deliveries:
        return Deliveries(kind, lambda at: self._informers[kind].has_reached(at), on_gone)

    def _checked_by_metadata(self, kind: Kind, on_gone: Callable[[Delivery], None]) -> Deliveries:
        deliveries = self._deliveries(kind, on_gone)

        def observe(key: Key, found: wire.Object | None) -> None:
            if found:
                deliveries.expect(key.uid, found.metadata.resource_version)
            else:
                deliveries.gone(key.uid)

        # A stale list could lack a policy, and pods would be placed without it.
        self._informers[kind] = Informer(
            self._api,
            kind,
            wire.Object,
            observe,
            on_listed=deliveries.informer_listed,
            may_start_stale=False,
        )
        return deliveries

    def _on_pod(self, key: Key, found: wire.Pod | None) -> None:
        if found and not found.spec.node_name and found.spec.scheduler_name in self._feed.names:
            self.pods.expect(key.uid, found.metadata.resource_version)
        else:
            self.pods.forget(key.uid)
            self._feed.other_pod(key, found)
