"""Pods for both schedulers."""

from berth.kube.webhook_state import VALIDATING
from tests import builders


def ours(name, space="default", *, app=None, **fields):
    meta = {"namespace": space} | fields.pop("meta", {})
    labels = {"app": app or name} | fields.pop("labels", {})
    return builders.pod(name, labels=labels, meta=meta, **fields)


def theirs(name, space="default", **fields):
    return ours(name, space, schedulerName="default-scheduler", **fields)


async def entries(stage):
    """Those of the room check's configuration, by the first word of their names."""
    stored = await stage.api.get(VALIDATING.path(name="berth-webhooks"))
    return {each["name"].partition(".")[0]: each for each in stored.get("webhooks", ())}
