"""The most that Berth evaluates of one object. docs/limits.md says what happens past each limit.

Each is far above real use, and keeps one attempt on 5,000 nodes to tens of milliseconds.
"""

MAX_LABELS = 512
MAX_CONTAINERS = 512
MAX_RESOURCE_NAMES = 128
MAX_HOST_PORTS = 4096
MAX_CLAIMS = 256
MAX_TOLERATIONS = 1024
MAX_NODE_TERMS = 256
MAX_NODE_REQUIREMENTS = 1024
# A pod may list every node of a large cluster by name, and do so more than once.
MAX_VALUES = 20_000
MAX_POD_TERMS = 64
MAX_POD_REQUIREMENTS = 256
# No index narrows such a term down, so it is tried on every pod in the cluster.
MAX_UNINDEXED_TERMS = 8
MAX_SELECTOR_REQUIREMENTS = 256
MAX_TASKS = 256
# Over all of a pod's ResourceClaims. A request's alternatives count one each.
MAX_DEVICE_REQUESTS = 128
MAX_DEVICES = 256
# For a pod, and for the members of a gang together.
MAX_DEVICE_SELECTORS = 1024
MAX_CLAIM_VARIANTS = 256
# Each keeps a mask over all devices, and a gang needs all its members' at once.
MAX_GANG_DEVICE_REQUESTS = 1024
# For one CEL selector. The length is the API server's limit, and the steps are for one device.
MAX_SELECTOR_LENGTH = 10 * 1024
MAX_SELECTOR_TERMS = 6000
MAX_SELECTOR_STEPS = 2_000_000


def past_limit(field: str, count: int, what: str, limit: int) -> str:
    """Returns a message that names the field and the limit, or "" if the count is within it."""
    return f"{field} has {count} {what}, and Berth's limit is {limit}" if count > limit else ""
