"""A measure of work that, unlike seconds, is the same in every run."""

import sys
from collections import Counter


def calls_in(work):
    """Counts calls of Python functions."""
    counts = Counter()
    sys.setprofile(lambda _, event, __: counts.update([event]))
    try:
        work()
    finally:
        sys.setprofile(None)
    return counts["call"]
