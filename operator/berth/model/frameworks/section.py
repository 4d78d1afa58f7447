"""Reads the fields of an object for which Berth has no schema."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]


@dataclass(frozen=True)
class Section:
    """A mapping in an object. One that is absent reads as empty."""

    value: Json
    path: str
    root: Json
    key: str = ""
    """Its name in the mapping that holds it, or its index in the list."""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        return cls(manifest, "", manifest)

    def path_to(self, name: str) -> str:
        return f"{self.path}.{name}".strip(".")

    def get(self, name: str, default: T) -> T:
        """Returns a field, which must have the type of its default."""
        if (value := self.value.get(name)) is None:
            return default
        return self._converted(value, type(default), self.path_to(name))

    def number(self, name: str, default: int) -> int:
        if (number := self.get(name, default)) < 0:
            raise self._error(self.path_to(name), "must not be negative")
        return number

    def at(self, path: str) -> Self:
        found = self
        for name in filter(None, path.split(".")):
            found = replace(found, value=found.get(name, {}), path=found.path_to(name), key=name)
        return found

    def each(self, path: str) -> Iterator[Self]:
        """Yields the mapping at the path if it is present, or its items if the path ends in *."""
        if not path.endswith("*"):
            yield from filter(lambda found: found.value, [self.at(path)])
            return
        above, _, name = path.removesuffix(".*").rpartition(".")
        holder = self.at(above)
        if isinstance(items := holder.value.get(name), dict):
            places = {key: f"{name}.{key}" for key in items}
        else:
            items = dict(enumerate(holder.get(name, [])))
            places = {at: f"{name}[{at}]" for at in items}
        for key, place in places.items():
            value = self._converted(items[key], dict, holder.path_to(place))
            yield replace(self, value=value, path=holder.path_to(place), key=str(key))

    def _converted(self, value: Any, shape: type[T], path: str) -> T:
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            raise self._error(path, str(error)) from error

    def _error(self, path: str, cause: str) -> Exception:
        return ValueError(f"{path}: {cause}")
