"""Says which request of which claim some nodes cannot meet, and by how much."""

from collections.abc import Iterator, Sequence

import numpy as np

from berth.allocators.devices.fit import Fit
from berth.allocators.devices.matching import Matcher, Tick
from berth.allocators.devices.search import Option
from berth.allocators.devices.table import DeviceTable
from berth.cluster.indexes.rows import Mask
from berth.text import printable

_MAX_EXPRESSION = 120


class Shortage:
    """Explains why some nodes cannot allocate a pod's claims."""

    def __init__(self, table: DeviceTable, matcher: Matcher, nodes: Mask, tick: Tick) -> None:
        self._table = table
        self._matcher = matcher
        self._nodes = nodes
        self._near = table.in_reach_of(nodes)
        self._tick = tick

    def of(self, fit: Fit, labels: Sequence[str]) -> str:
        for options in fit.requests:
            lacks = [self._lack(option) for option in options]
            if all(lacks):
                first, others = options[0], len(options) - 1
                message = f"{_capital(labels[first.claim])}, request {first.ask.name}: {lacks[0]}."
                if others:
                    message += f" Its {others} other alternative(s) cannot be met either."
                return " ".join(filter(None, [message, self._where_the_devices_are(first)]))
        return self._only_together(fit, labels)

    def _lack(self, option: Option) -> str:
        table, ask, (matching, usable, _) = self._table, option.ask, option.candidates
        free = table.per_node(usable if ask.is_admin else usable & ~table.busy)
        if ask.count:
            best = int(free.max(where=self._nodes, initial=0))
            needs = f"needs {ask.count} device(s) of class {ask.class_name}"
            lack = f"{needs}, and the best node has {best} free, which is {ask.count - best} short"
            return lack if best < ask.count else ""
        is_whole = (free > 0) & (free == table.per_node(matching)) & ~table.beside_problems
        lack = f"asks for all matching devices of class {ask.class_name}, and no node has all free"
        return "" if (is_whole & self._nodes).any() else lack

    def _where_the_devices_are(self, option: Option) -> str:
        in_class = self._matcher.in_class(option.ask.class_name, self._tick)[0] & self._near
        problem = self._table.problem_on(self._nodes)
        ignored = f" {_capital(problem)}." if problem else ""
        if not in_class.any():
            return f"These nodes have no device of that class.{ignored}"
        causes = [
            text.format(np.count_nonzero(m))
            for m, text in self._causes(option, in_class)
            if m.any()
        ]
        if not causes:
            return ignored.strip()
        return f"Of {np.count_nonzero(in_class)} in the class, {'; '.join(causes)}.{ignored}"

    def _causes(self, option: Option, in_class: Mask) -> Iterator[tuple[Mask, str]]:
        """Yields the devices that each cause rules out, with words that take their number."""
        table, matcher, ask = self._table, self._matcher, option.ask
        matching, usable = option.candidates.matching & in_class, option.candidates.usable
        passing = [matcher.true_for(each, in_class, self._tick) for each in ask.selectors]
        if passing:
            at = int(np.argmin([np.count_nonzero(each) for each in passing]))
            text = printable(" ".join(ask.selectors[at].split()), _MAX_EXPRESSION)
            literal = text.replace("{", "{{").replace("}", "}}")
            yield in_class & ~passing[at], f"selector #{at} ({literal}) rules out {{}}"
        selected = np.logical_and.reduce([in_class, *passing])
        yield selected & ~matching, "{} cannot give the requested capacity"
        unsupported = matching & ~matcher.supported()
        if unsupported.any():
            feature = table.device(int(unsupported.argmax())).traits.unsupported
            yield unsupported, f"{{}} have {feature}, which Berth does not support"
        closed = matching & ~unsupported & matcher.closed_to(ask)
        yield closed, "{} are in a pool that another scheduler uses, and the room check is off"
        yield (
            matching & ~(usable | unsupported | closed),
            "{} have a taint that it does not tolerate",
        )
        if not ask.is_admin:
            yield in_class & usable & table.busy, "{} are in use or held"

    def _only_together(self, fit: Fit, labels: Sequence[str]) -> str:
        options = [option for options in fit.requests for option in options]
        wanted = np.logical_or.reduce([each.candidates.usable for each in options]) & self._near
        traits = self._table.traits
        causes = [
            f"{'distinct' if each.is_distinct else 'match'}Attribute {each.attribute}"
            for option in options
            for each in option.constraints
        ][:1]
        if traits.map(lambda each: bool(each and each.is_shared))[wanted].any():
            causes.append("the capacity that shared devices have left")
        if (partitions := wanted & (traits.map(lambda t: bool(t and t.has_counters)) > 0)).any():
            causes.append(f"the counters that partitions share{self._unlisted(partitions)}")
        names = ", ".join(dict.fromkeys(each.ask.request for each in options[:3]))
        who = f"{_capital(' and '.join(labels[:3]))}, request(s) {names}"
        if causes:
            return f"{who}: enough devices match, but too few are left by {' and '.join(causes)}."
        missing = int(fit.missing().min(where=self._nodes, initial=np.inf).clip(0, 2**31))
        short = f"; the best is {missing} short" if missing else ""
        return f"{who}: each can be met alone, but no node has devices for all of them{short}."

    def _unlisted(self, partitions: Mask) -> str:
        table = self._table
        for slot in np.flatnonzero(partitions).tolist():
            self._tick()
            for device_id in table.unlisted_in(table.device(slot).id[:2]):
                return f" (device {'/'.join(device_id)} is in use, but is no longer in its slice)"
        return ""


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
