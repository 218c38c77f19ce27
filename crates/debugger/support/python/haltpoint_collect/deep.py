"""Tells cheaply that a value is as it was, and else which of its parts changed, even those that a preview leaves out.

An outline holds on to everything that a value refers to. While all of that is the same object as before, which a loop
in C finds out, nothing has changed. No `__eq__` or `__hash__` of the program's is run.
"""

from __future__ import annotations

import gc
import itertools
import time
from _collections import OrderedDict, defaultdict, deque  # type: ignore[import-not-found]
from _operator import is_

from haltpoint_preview import preview
from haltpoint_reprs import SCALARS, fields_of, member

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    # A path, and what was and is there.
    Difference = tuple[str, str, str]

UNSET = "(unset)"
FIXED = SCALARS | {str, bytes, range, type, type(gc), type(preview), type(len)}
CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)
PLAIN_REPRS = {vars(kind)["__repr__"] for kind in (object, BaseException, OrderedDict, defaultdict, *CONTAINERS)}
MAX_DEPTH = 8
# Objects that lie deeper mostly belong to others, as a framework's caches do.
MAX_OBJECT_DEPTH = 5
MAX_OBJECTS = 2000
# How many changed parts are named one by one.
MAX_PARTS = 3
# How many references an outline holds: at first, and once the time for large ones is spent.
FAR, NEAR = 2_000_000, 500
# Comparing costs time at every line, and a trace that times out shows less than one that misses a deep change.
seconds_left = 2.0
SPENT = (
    "Large values took too long to compare, so a later change deep inside one (where … stands) may be missing. "
    "Name the part that matters in `show` or `watch`."
)


def base_of(value: object) -> Any:
    return next((base for base in CONTAINERS if issubclass(type(value), base)), None)


def is_opaque(value: object) -> bool:
    """Whether C code keeps its state, which then shows only in its text."""
    method = member(type(value), "__repr__")
    return type(method) is type(object.__repr__) and method not in PLAIN_REPRS


def state_of(opaque: object) -> object:
    return bytes(opaque) if type(opaque) is bytearray else preview(opaque)


class Outline:
    def __init__(self, value: Any, room: int) -> None:
        self.value = value
        # By id: a container's items, or an object's fields, as they were.
        self.parts: dict[int, Any] = {}
        self.opaque: dict[int, tuple[object, object]] = {}
        self.holders: list[object] = []
        # The collector is not told of keys that are strings, nor of an OrderedDict's order.
        self.keys: list[Any] = []
        self.room, self.objects = room, 0
        level = [value]
        for depth in range(MAX_DEPTH):
            holders = (own for own in level if type(own) not in FIXED and (depth < MAX_OBJECT_DEPTH or base_of(own)))
            level = [item for holder in holders for item in self.add(holder)]
        self.is_whole = self.room >= 0 and self.objects < MAX_OBJECTS
        self.references = self.look()

    def add(self, value: Any) -> Any:
        """Returns the items that may have parts of their own."""
        if id(value) in self.parts or id(value) in self.opaque or self.room < 0:
            return ()
        base = base_of(value)
        if base:
            self.room -= 1 + base.__len__(value)
            if self.room < 0:
                return ()
        elif issubclass(type(value), type) or self.objects == MAX_OBJECTS:
            return ()
        else:
            self.objects += 1
        if base is dict:
            kind: Any = OrderedDict if issubclass(type(value), OrderedDict) else dict
            self.keys.append(kind.keys(value))
            self.parts[id(value)], items = list(kind.items(value)), list(dict.values(value))
        elif base:
            self.parts[id(value)] = items = list(base.__iter__(value))
        elif is_opaque(value):
            self.opaque[id(value)] = value, state_of(value)
            self.room -= 20
            return ()
        else:
            fields = fields_of(value)
            self.parts[id(value)], items = list(fields.items()), list(fields.values())
            self.room -= 1 + len(items)
            self.holders += [own for own in gc.get_referents(value) if type(own) is dict]
        self.holders.append(value)
        return () if FIXED.issuperset(map(type, items)) else items

    def look(self) -> list[object]:
        references = gc.get_referents(*self.holders)
        references += itertools.chain.from_iterable(self.keys)
        return references

    def holds(self, value: object) -> bool:
        now = self.look()
        is_same = value is self.value and len(now) == len(self.references) and all(map(is_, now, self.references))
        return is_same and all(state_of(own) == state for own, state in self.opaque.values())

    def children(self, value: Any, skip: int) -> dict[str, Any]:
        base, parts = base_of(value), self.parts[id(value)][skip:]
        if base in (set, frozenset):
            return {f"[{preview(item)}]": item for item in parts}
        if base is dict:
            return {f"[{preview(key)}]": item for key, item in parts}
        if base:
            return {f"[{index}]": item for index, item in enumerate(parts, skip)}
        return {f".{name}": item for name, item in parts}


def changed_parts(old: Any, new: Any, before: Outline, after: Outline, seen: set[int]) -> Iterator[Difference]:
    olds, news = before.parts[id(old)], after.parts[id(new)]
    # A long list of plain items mostly starts as it did.
    skip = [*map(is_, olds, news), False].index(False)
    skip = skip if FIXED.issuperset(map(type, news[:skip])) else 0
    olds, news = before.children(old, skip), after.children(new, skip)
    for path, item in news.items():
        if path not in olds:
            yield path, UNSET, preview(item)
        elif item is not olds[path] or type(item) not in FIXED:
            for rest, was, now in differences(olds[path], item, before, after, seen):
                yield path + rest, was, now
    yield from ((path, preview(item), UNSET) for path, item in olds.items() if path not in news)


def differences(old: Any, new: Any, before: Outline, after: Outline, seen: set[int]) -> Iterator[Difference]:
    if type(old) is type(new) and id(old) in before.parts and id(new) in after.parts:
        if id(new) not in seen:
            seen.add(id(new))
            parts = list(itertools.islice(changed_parts(old, new, before, after, seen), MAX_PARTS + 1))
            is_replaced = len(parts) > MAX_PARTS and old is not new and preview(old) != preview(new)
            yield from [("", preview(old), preview(new))] if is_replaced else parts
        return
    if id(old) in before.opaque and id(new) in after.opaque:
        is_text = type(old) is not bytearray
        old, new = before.opaque[id(old)][1], after.opaque[id(new)][1]
        if is_text and old != new:
            yield "", old, str(new)
            return
    if old is new:
        return
    was, now = preview(old), preview(new)
    if was != now:
        yield "", was, now
    elif type(old) is type(new) and type(old) in (str, bytes) and old != new:
        at = next((at for at, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), min(len(old), len(new)))
        yield f"[{at}:{at + 40}]", preview(old[at : at + 40]), preview(new[at : at + 40])


class Copy:
    """What one expression held when it was last read."""

    def __init__(self) -> None:
        self.outline: Outline | None = None

    def spend(self, started: float) -> None:
        global seconds_left
        if self.outline and len(self.outline.references) > 3 * NEAR:
            had_time = seconds_left > 0
            seconds_left -= time.perf_counter() - started
            if seconds_left <= 0:
                self.outline = None
                if had_time:
                    wire.send(["N", SPENT])

    def is_unchanged(self, value: object) -> bool:
        """True only if that is sure, so that no preview is needed."""
        return self.outline is not None and self.outline.is_whole and self.holds(value)

    def holds(self, value: object) -> bool:
        outline, started = self.outline, time.perf_counter()
        try:
            return outline is not None and bool(outline.holders) and outline.holds(value)
        except Exception:
            return False  # Another thread changed it meanwhile.
        finally:
            self.spend(started)

    def update(self, value: Any, text: str) -> list[Difference]:
        """The parts that differ from the last value, up to one more than are named, where `text` is a preview that was cut."""
        changed: list[Difference] = []
        if "…" not in text:
            self.outline = None
        elif not self.holds(value):
            old, self.outline, started = self.outline, None, time.perf_counter()
            try:
                self.outline = Outline(value, FAR if seconds_left > 0 else NEAR)
                if old:
                    changed = list(differences(old.value, value, old, self.outline, set()))
            except Exception:
                return []
            self.spend(started)
        return changed
