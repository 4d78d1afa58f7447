"""The planner's clock: comparable with the API's timestamps, and never going back."""

import time

_EPOCH_OFFSET = time.time() - time.monotonic()


def now() -> float:
    return time.monotonic() + _EPOCH_OFFSET
