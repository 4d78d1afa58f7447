"""Shorter timings for a forked operator, so that a test need not sit through the shipped ones.

Each is keyed by the module that defines it. They leave a loaded machine seconds to spare.
"""

import sys

STALL_SECONDS = 8.0
QUICK_STALLS = {
    "berth.kube.heartbeat": {
        "WATCH_SECONDS": 2,
        "SILENCE_SECONDS": 5.5,
        "_STALL_SECONDS": STALL_SECONDS,
    },
    "berth.kube.informer": {"_MAX_RETRY_SECONDS": 1.0},
}
SHORT_LEASE = {
    "berth.kube.lease_locks": {"DURATION_SECONDS": 8},
    "berth.kube.lease": {
        "_RENEW_DEADLINE_SECONDS": 5.0,
        "_RENEW_SECONDS": 1.0,
        "_WRITE_GRACE_SECONDS": 2.0,
    },
}


def set_timings(timings):
    """It also changes the copies that other modules have imported."""
    ours = [vars(each) for name, each in sys.modules.items() if name.startswith("berth.")]
    for module, values in timings.items():
        for name, value in values.items():
            shipped = getattr(sys.modules[module], name)
            for scope in [vars(sys.modules[module])] if name.startswith("_") else ours:
                if scope.get(name) is shipped:
                    scope[name] = value
