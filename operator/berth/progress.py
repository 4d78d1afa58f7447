"""How far a long piece of work has come."""


class Meter:
    """Counts the items of the step that is under way. Subclasses show the count."""

    def __init__(self) -> None:
        self.doing, self.count, self.total = "", 0, 0

    def begin(self, doing: str, total: int = 0) -> None:
        """`total` is how many items are expected, or 0 if that is not known."""
        self.doing, self.count, self.total = doing, 0, total

    def tick(self) -> None:
        self.count += 1

    @property
    def fraction(self) -> float | None:
        """None if the total is not known, or has turned out too low."""
        count, total = self.count, self.total
        return count / total if total and count <= total else None

    @property
    def words(self) -> str:
        of_total = "" if self.fraction is None else f" of {self.total:,}"
        return f"{self.doing}: {self.count:,}{of_total}" if self.count else self.doing
