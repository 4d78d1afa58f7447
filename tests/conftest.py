import os

import pytest
from hypothesis import HealthCheck, settings

_LONGEST = (
    "tests/simulation/",
    "tests/planner/test_invariants.py",
    "tests/cluster/test_incremental.py",
    "tests/e2e/",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_ambient_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", os.devnull)
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        patch.delenv("COLUMNS", raising=False)  # tables would be cut to the width of the terminal
        yield


def pytest_collection_modifyitems(items):
    """A long file that started last would leave the other workers idle."""
    items.sort(key=lambda item: [not item.nodeid.startswith(each) for each in _LONGEST])
