"""The roles of one framework's workload as they were read, and which of them run together."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from berth.model.interning import Value


class Part(Value, frozen=True):
    """The pods of one template. In a LeaderWorkerSet, those of one group."""

    name: str
    row: int
    """Its place in `Framework.roles`."""
    count: int
    """How many pods each copy runs at once."""
    copies: int
    least: int
    """How many of each copy's the gang needs."""
    is_member: bool = True
    """False if its template opts out, or names a PodGroup."""
    required: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    split_by: str = ""
    exclusive_domain: str = ""
    later_completions: int = 0
    is_late: bool = False
    first_goes_alone: bool = False
    after: tuple[str, ...] = ()
    """The parts that must have completed before it starts."""
    beside: tuple[str, ...] = ()
    """The parts that must be ready before it starts."""
    template: bytes = b""
    """As JSON, and only if some of the workload's pods come late."""


def running_together(parts: Sequence[Part], started: Collection[str]) -> list[Part]:
    """Returns the parts that run now, given those that have pods. A part names earlier ones."""
    reached, completed = set(started), set[str]()
    for part in reversed(parts):
        if part.name in reached:
            reached.update(part.after, part.beside)
            completed.update(part.after)
    return _unblocked(parts, completed)


def stages(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Yields the parts that run together, from the first stage to the last."""
    completed: set[str] = set()
    while stage := _unblocked(parts, completed):
        yield stage
        awaited = {name for part in parts for name in part.after}
        if not (ending := awaited.intersection(part.name for part in stage)):
            return
        completed |= ending


def _unblocked(parts: Sequence[Part], completed: set[str]) -> list[Part]:
    found: dict[str, Part] = {}
    for part in parts:
        may_start = all(name in found or name in completed for name in part.beside)
        if may_start and completed.issuperset(part.after) and part.name not in completed:
            found[part.name] = part
    return list(found.values())


def filled_in(texts: Mapping[str, str], name: str, role: str, copy: object) -> dict[str, str]:
    """Returns a role's labels with the values of one copy."""
    return {key: text.format(name=name, role=role, copy=copy) for key, text in texts.items()}
