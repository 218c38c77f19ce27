"""Reads a value as bounded text without changing the program.

No iterator is consumed and no property is run. Where a `__repr__` may not be called, the value's parts are shown.
Runs on Python 3.8 and later.
"""

from __future__ import annotations

import sys

from haltpoint_reprs import SCALARS, can_call_repr, fields_of, held_by, member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

ROOM = 400
DETAIL_ROOM = 5000
DEPTH = 4

_BRACKETS = {tuple: ("(", ")"), set: ("{", "}"), frozenset: ("{", "}"), dict: ("{", "}")}
_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_arguments = vars(BaseException)["args"].__get__


class Detail:
    """Asks for a value at more length: to a depth, and from an index on."""

    def __init__(self, value: object, depth: int, start: int) -> None:
        self.value, self.depth, self.start = value, depth, start


class Verbatim(str):
    """Text for haltpoint itself, which goes as it is."""


class _Peek:
    def __init__(self, mapping: dict[Any, Any]) -> None:
        self.mapping = mapping

    def __getitem__(self, key: object) -> object:
        if key not in self.mapping:
            raise KeyError(key)
        return self.mapping[key]


_METHOD = type(_Peek({}).__getitem__)


def peek(container: Any) -> Any:
    """Indexing a defaultdict would add the key."""
    is_defaultdict = issubclass(type(container), getattr(sys.modules.get("_collections"), "defaultdict", ()))
    return _Peek(container) if is_defaultdict else container


def preview(value: Any) -> str:
    try:
        if type(value) in SCALARS:
            return repr(value)[:ROOM]
        if type(value) is Verbatim:
            return str(value)
        if type(value) is Detail:
            return _read(value.value, DETAIL_ROOM, value.depth, value.start)
        return _read(value, ROOM, DEPTH)
    except BaseException as error:
        return failure(error)


def failure(error: BaseException) -> str:
    arguments = _arguments(error)
    message = arguments[0] if arguments and type(arguments[0]) is str else ""
    return f"<error: {type(error).__name__}: {_one_line(message[:ROOM])}>".replace(": >", ">")


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _read(value: Any, room: int, depth: int, start: int = 0) -> str:
    kind = type(value)
    if kind in SCALARS:
        return repr(value)
    if kind in (str, bytes, bytearray):
        room = max(room, 200)
        unit = "chars" if kind is str else "bytes"
        size = f"… {len(value)} {unit}" if len(value) > start + room else ""
        return ("…" if start else "") + repr(value[start : start + room]) + size
    deque = getattr(sys.modules.get("_collections"), "deque", list)
    for base in (dict, list, tuple, set, frozenset, deque):
        if issubclass(kind, base):
            return _collection(value, base, room, depth, start)
    if issubclass(kind, BaseException):
        return f"{kind.__name__}({_items(_arguments(value), None, _read, room, depth, 0)})"
    fields = fields_of(value)
    if can_call_repr(value, fields):
        text = _one_line(repr(value)[: room + 1])
        return text if len(text) <= room else text[:room] + "…"
    return _parts(value, fields, room, depth, start)


def _parts(value: Any, fields: dict[str, Any], room: int, depth: int, start: int) -> str:
    kind = type(value)
    if kind is _METHOD:
        name = value.__func__.__qualname__ if type(value.__func__) is type(peek) else "?"
        return f"<bound method {name} of {_items([value.__self__], None, _read, room, depth, 0)}>"
    text = next((base for base in (str, bytes, int, float) if issubclass(kind, base)), None)
    if issubclass(kind, _VIEWS):
        items = f"[{_items(value, len(value), _read, room, depth, start)}]"
    elif fields:
        items = _items(fields.items(), None, _field, room, depth, start)
    elif text:
        items = _read(vars(text)["__getnewargs__"](value)[0], room, depth)
    else:
        items = _items(
            [own for own in held_by(value) if own is not None and not _is_blank(own)], None, _read, room, depth, start
        )
    return f"{kind.__name__}({items})"


def _is_blank(value: object) -> bool:
    return type(value) in (dict, tuple) and not value


def _collection(value: Any, base: Any, room: int, depth: int, start: int) -> str:
    kind, size = type(value), base.__len__(value)
    names = member(kind, "_fields") if base is tuple else None
    if type(names) is tuple:
        return f"{kind.__name__}({_items(zip(names, tuple.__iter__(value)), size, _field, room, depth, start)})"
    if base is dict:
        ordered = getattr(sys.modules.get("_collections"), "OrderedDict", dict)
        pairs = (ordered if issubclass(kind, ordered) else dict).items(value)
        text = _items(pairs, size, _pair, room, depth, start)
    else:
        text = _items(base.__iter__(value), size, _read, room, depth, start)
    left, right = _BRACKETS.get(base, ("[", "]"))
    text = left + text + ("," if base is tuple and size == 1 else "") + right
    if kind is set and not size:
        return "set()"
    return text if kind in (list, tuple, dict, set) else f"{kind.__name__}({text})"


def _pair(pair: Any, room: int, depth: int) -> str:
    return f"{_read(pair[0], room, depth)}: {_read(pair[1], room, depth)}"


def _field(pair: Any, room: int, depth: int) -> str:
    name = _one_line(pair[0]) if type(pair[0]) is str else _read(pair[0], room, depth)
    return f"{name}={_read(pair[1], room, depth)}"


def _items(
    items: Iterable[Any], size: int | None, read: Callable[[Any, int, int], str], room: int, depth: int, start: int
) -> str:
    """`size` is told at a cut, where it reads as the value's `len`. So fields have none."""
    parts = ["…"] if start else []
    for index, item in enumerate(items):
        if index < start:
            continue
        if room <= 0 or depth <= 0:
            parts.append(f"… {size} items" if size and size > 1 else "…")
            break
        try:
            text = read(item, room * 2 // 3, depth - 1)
        except BaseException as error:
            text = failure(error)
        parts.append(text)
        room -= len(text) + 2
    return ", ".join(parts)
