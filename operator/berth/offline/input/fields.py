"""Reads the fields of a manifest for which there is no schema."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from berth.offline.input.document import FieldError, Json, is_template, template_advice
from berth.offline.input.normalize import converted
from berth.text import MAX_NAME_CHARACTERS

T = TypeVar("T")

# This takes replica for replicas, and not minReplicas for maxReplicas.
_MISSPELT_RATIO = 0.88


class Field(NamedTuple):
    """A mapping in a manifest. One that is absent reads as empty."""

    value: Json
    path: str
    root: Json
    misspelt: dict[str, str]
    """By its path, each field that is all but the name of one that was looked for in vain."""
    key: str = ""
    """Its name in the mapping that holds it, or its index in the list."""

    @classmethod
    def of(cls, manifest: Json) -> "Field":
        return cls(manifest, "", manifest, {})

    def path_to(self, name: str) -> str:
        return f"{self.path}.{name}".strip(".")

    def get(self, name: str, default: T) -> T:
        """Returns a field, which must have the type of its default."""
        if name not in self.value:
            names = [each for each in self.value if len(each) < MAX_NAME_CHARACTERS]
            for near in get_close_matches(name, names, 1, _MISSPELT_RATIO):
                self.misspelt[self.path_to(near)] = name
            return default
        if isinstance(value := self.value[name], str) and is_template(value):
            raise FieldError(self.path_to(name), template_advice(value))
        return converted(value, type(default), self.path_to(name))

    def number(self, name: str, default: int) -> int:
        if (number := self.get(name, default)) < 0:
            raise FieldError(self.path_to(name), "must not be negative")
        return number

    def at(self, path: str) -> "Field":
        found = self
        for name in filter(None, path.split(".")):
            found = found._replace(value=found.get(name, {}), path=found.path_to(name), key=name)
        return found

    def each(self, path: str) -> Iterator["Field"]:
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
            value = converted(items[key], dict, holder.path_to(place))
            yield self._replace(value=value, path=holder.path_to(place), key=str(key))
