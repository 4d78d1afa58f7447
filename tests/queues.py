"""Queues, each with a namespace of its own name, and their work."""

from berth.model.gangs.membership import GROUP_LABEL
from berth.planner.quota.figures import as_quantities
from berth.sandbox import objects
from berth.sandbox.objects import GPU
from tests import builders


def quota(guaranteed=None, limit=None, *, resource=GPU, **node_labels):
    amounts = {"guaranteed": guaranteed, "limit": limit}
    given = {k: {resource: v} for k, v in amounts.items() if v is not None}
    return given | ({"nodeLabels": node_labels} if node_labels else {})


def team(name, *quotas, **spec):
    own = builders.namespace(name, **{"kubernetes.io/metadata.name": name})
    return [own, objects.queue(name, *quotas, **spec)]


def parent(name, /, *quotas, **spec):
    """A Queue that selects no namespace."""
    made = objects.queue(name, *quotas, **spec)
    del made["spec"]["namespaceSelector"]
    return made


def report_of(world, name):
    (report,) = (e for e in world.scheduler.queue_reports(world.now) if e.queue.name == name)
    return report


def of(space, *manifests):
    return [each | {"metadata": each["metadata"] | {"namespace": space}} for each in manifests]


def work(name, count, **fields):
    """Pods in the namespace that is named by the first letter of their name."""
    return of(name[0], *builders.pods(name, count, **fields))


def gang(name, size, **fields):
    return of(name[0], *builders.gang(name, size, **fields))


def figures(world, name, at=0):
    report = report_of(world, name)
    return {k: v.get(GPU) for k, v in as_quantities(report.quotas[at]).items()}


def group_of(manifest):
    return manifest["metadata"]["labels"].get(GROUP_LABEL)
