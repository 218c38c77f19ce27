"""Reads a value as bounded text without changing the program.

No iterator is consumed and no property is run. A `__repr__` written in the project is called only when its code
plainly just formats fields; otherwise the fields are shown. Runs on Python 3.8 and later.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

ROOM = 400
DETAIL_ROOM = 5000
DEPTH = 4

SCALARS = frozenset((type(None), bool, int, float, complex))
_BRACKETS = {tuple: ("(", ")"), set: ("{", "}"), frozenset: ("{", "}"), dict: ("{", "}")}
_STDLIB = getattr(sys.modules.get("os"), "__file__", "\0")[: -len("os.py")]
_FORMATTING = frozenset(
    ("repr", "str", "len", "type", "format", "round", "hex", "id", "__class__", "__name__", "__qualname__")
)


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
    message = error.args[0] if error.args and type(error.args[0]) is str else ""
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
        return f"{kind.__name__}({_items(value.args, len(value.args), _read, room, depth, 0)})"
    fields = fields_of(value)
    if _can_call_repr(kind, fields):
        text = _one_line(repr(value)[: room + 1])
        return text if len(text) <= room else text[:room] + "…"
    items = _items(fields.items(), len(fields), _field, room, depth, start)
    return f"{kind.__name__}({items})"


def _collection(value: Any, base: Any, room: int, depth: int, start: int) -> str:
    kind, size = type(value), base.__len__(value)
    names = getattr(kind, "_fields", None) if base is tuple else None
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
    return f"{_one_line(str(pair[0]))}={_read(pair[1], room, depth)}"


def _items(
    items: Iterable[Any], size: int, read: Callable[[Any, int, int], str], room: int, depth: int, start: int
) -> str:
    parts = ["…"] if start else []
    for index, item in enumerate(items):
        if index < start:
            continue
        if room <= 0 or depth <= 0:
            parts.append(f"… {size} items" if size > 1 else "…")
            break
        try:
            text = read(item, room * 2 // 3, depth - 1)
        except BaseException as error:
            text = failure(error)
        parts.append(text)
        room -= len(text) + 2
    return ", ".join(parts)


def fields_of(value: object) -> dict[str, Any]:
    fields = {}
    for owner in type(value).__mro__[:-1]:
        for name, member in vars(owner).items() if "__slots__" in vars(owner) else ():
            if type(member).__name__ == "member_descriptor":
                try:
                    fields[name] = member.__get__(value)
                except AttributeError:
                    continue
    try:
        fields.update(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return fields
    return fields


def _can_call_repr(kind: type, fields: dict[str, Any]) -> bool:
    method = next(vars(owner)["__repr__"] for owner in kind.__mro__ if "__repr__" in vars(owner))
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    if code is None:
        return method is not object.__repr__ or not fields
    file = code.co_filename
    if file.startswith((_STDLIB, "<frozen")) or "-packages" in file:
        return not hasattr(kind, "__next__")
    # Generated ones, as of a dataclass, print every field at any length.
    return not file.startswith("<") and _only_formats(code, fields)


def _only_formats(code: Any, fields: dict[str, Any]) -> bool:
    import opcode

    for name in code.co_names:
        if name in fields:
            if type(fields[name]) not in SCALARS and not (type(fields[name]) is str and len(fields[name]) < ROOM):
                return False
        elif name not in _FORMATTING and not name.endswith(("Error", "Exception")):
            return False
    if code.co_freevars or any(type(constant) is type(code) for constant in code.co_consts):
        return False
    names = {opcode.opname[byte] for byte in code.co_code[::2]}
    changes = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_SUBSCR", "DELETE_GLOBAL")
    return not any(name in changes or name == "FOR_ITER" or "JUMP" in name for name in names)
