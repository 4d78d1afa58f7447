"""Why a selector gives no answer. Importing this does not load the engine."""


class SelectorError(Exception):
    """An expression does not compile, or gives no boolean for a device."""

    reason = "SchedulerError"
    """For the pod's condition."""


class TooCostly(SelectorError):
    reason = "LimitExceeded"


class ReadsList(SelectorError):
    reason = "UnsupportedFeature"

    def __init__(self, attribute: str) -> None:
        super().__init__(f"it reads the list attribute {attribute}, which Berth does not support")


def undeclared(name: str) -> SelectorError:
    return SelectorError(f"Berth cannot compile it: undeclared reference to '{name}'")
