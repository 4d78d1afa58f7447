"""What the tests show with shorter timings holds for the shipped ones, which are ordered alike."""

import pytest

from berth.kube import heartbeat, informer, lease, lease_locks
from tests.e2e.timings import QUICK_STALLS, SHORT_LEASE


@pytest.mark.parametrize("timings", [{}, QUICK_STALLS | SHORT_LEASE], ids=["shipped", "shortened"])
def test_a_quiet_watch_ends_before_it_stalls_and_a_write_before_the_lease(timings):
    def seconds(module, name):
        return timings.get(module.__name__, {}).get(name, getattr(module, name))

    watch, silence = seconds(heartbeat, "WATCH_SECONDS"), seconds(heartbeat, "SILENCE_SECONDS")
    assert watch < silence < seconds(heartbeat, "_STALL_SECONDS") - watch
    assert seconds(informer, "_MAX_RETRY_SECONDS") < watch
    deadline = seconds(lease, "_RENEW_DEADLINE_SECONDS")
    assert seconds(lease, "_RENEW_SECONDS") < deadline / 2
    last_write = deadline + seconds(lease, "_WRITE_GRACE_SECONDS")
    assert last_write <= seconds(lease_locks, "DURATION_SECONDS") - 1
