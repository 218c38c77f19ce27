"""Decides whether an object's `__repr__` may be called, which is when none of the project's code could act through it.

A library's or a built-in one shows what the object holds, by calling its methods in turn. So whatever it can get at is
searched for a method of the project's: all that C code holds, and the fields that Python code names.
"""

from __future__ import annotations

import gc
import sys
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

SCALARS = frozenset((type(None), bool, int, float, complex))
MAX_FORMATTED = 400
# A value that leads to more than this is shown by its parts.
MAX_REFERENCES = 20_000
MAX_FUNCTIONS = 200

_PLAIN = SCALARS | {str, bytes}
_STDLIB = getattr(sys.modules.get("os"), "__file__", "\0")[: -len("os.py")]
_FORMATTING = frozenset(
    ("repr", "str", "len", "type", "format", "round", "hex", "id", "__class__", "__name__", "__qualname__")
)
# What formatting a value calls without naming it.
_HOOKS = frozenset(
    f"__{name}__"
    for name in [
        "repr",
        "str",
        "format",
        "getattr",
        "getattribute",
        "len",
        "bool",
        "iter",
        "next",
        "getitem",
        "index",
        "fspath",
    ]
)
_EVERY_FIELD = frozenset(("__dict__", "__slots__", "vars", "getattr", "dir"))
_FUNCTION, _SLOT, _GETTER = type(lambda: 0), type(object.__repr__), type(vars(type)["__name__"])
_MEMBER = type(vars(_FUNCTION)["__globals__"])
# Their text has only a name and a place.
_NAMED = frozenset(("module", "function", "code", "frame", "traceback", "generator", "coroutine", "async_generator"))


def member(kind: type, name: str) -> Any:
    """As `getattr`, but with no descriptor or metaclass run."""
    return next((vars(owner)[name] for owner in kind.__mro__ if name in vars(owner)), None)


def fields_of(value: object) -> dict[str, Any]:
    fields, has_dict = {}, False
    for owner in type(value).__mro__[:-1]:
        members = vars(owner)
        for name, slot in members.items() if "__slots__" in members else ():
            if type(slot) is _MEMBER:
                try:
                    fields[name] = slot.__get__(value)
                except AttributeError:
                    continue
        # A proxy makes a property of it.
        if not has_dict and type(members.get("__dict__")) in (_GETTER, _MEMBER):
            has_dict, getter = True, members["__dict__"]
    try:
        if has_dict:
            fields.update(getter.__get__(value))
    except (AttributeError, TypeError):
        return fields
    return fields


def held_by(value: Any) -> list[Any]:
    """What an object refers to, its class aside."""
    kind = type(value)
    held = [own for own in gc.get_referents(value) if own is not kind]
    # The collector is told of neither of these.
    if issubclass(kind, ref):
        held.append(ref.__call__(value))
    array: Any = getattr(sys.modules.get("numpy"), "__dict__", {}).get("ndarray", ())
    if issubclass(kind, array) and array.dtype.__get__(value).kind == "O":
        items = array.flat.__get__(array.view(value, array))
        held += [own for own in (*items[:1000], *items[max(1000, len(items) - 1000) :]) if type(own) not in _PLAIN]
    return held


def _is_library(code: Any) -> bool:
    return bool(code.co_filename.startswith((_STDLIB, "<frozen")) or "-packages" in code.co_filename)


def _is_projects(function: Any) -> bool:
    """Generated code, as of a dataclass, is a library's work."""
    return not _is_library(function.__code__) and not function.__code__.co_filename.startswith("<")


def _functions(method: object) -> list[Any]:
    """A function, or those inside a property or another wrapper."""
    if type(method) is _FUNCTION:
        return [method]
    if type(method) in (_SLOT, _GETTER, _MEMBER) or member(type(method), "__get__") is None:
        return []
    return [own for own in (*gc.get_referents(method), *fields_of(method).values()) if type(own) is _FUNCTION]


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is type(code):
            yield from _names(constant)


def _steps(code: Any) -> list[tuple[str, int]]:
    import opcode

    steps = zip((opcode.opname[byte] for byte in code.co_code[::2]), code.co_code[1::2])
    return [step for step in steps if step[0] != "CACHE"]


def _hands_on_self(code: Any) -> bool:
    """Whether it gives its object to other code, as in `len(self)` or `f"{self}"`."""
    steps = _steps(code)
    for (before, named), (step, slot), (after, _) in zip([("", 0), *steps], steps, steps[1:]):
        if "LOAD_FAST" in step:
            is_pair = step.count("FAST") == 2
            name = code.co_names[named >> (sys.version_info >= (3, 11))] if before == "LOAD_GLOBAL" else ""
            is_kept = after.endswith(("_ATTR", "_METHOD")) or after == "STORE_FAST" or name in ("type", "id")
            if (is_pair and slot < 16) or ((slot % 16 if is_pair else slot) == 0 and not is_kept):
                return True
    return any(name in code.co_cellvars for name in code.co_varnames[:1])


class _Class:
    """What showing an instance involves."""

    def __init__(self, kind: type) -> None:
        self.kind = ref(kind)
        members = {name: own for owner in kind.__mro__[-2::-1] for name, own in vars(owner).items()}
        methods = {name: found for name, own in members.items() if (found := _functions(own))}
        self.methods = set(methods)
        self.projects = {name for name in methods if any(map(_is_projects, methods[name]))}
        # The names that its text is made with, through every function that those lead to.
        self.names: set[str] = set()
        self.calls_project = False
        functions = [own for name in ("__repr__", "__str__", "__format__") for own in methods.get(name, ())]
        for function in functions:
            if _is_projects(function):
                self.calls_project = True
                continue
            names = set(_names(function.__code__))
            found = [own for name in names - self.names for own in methods.get(name, ())]
            found += [function.__globals__.get(name) for name in names]
            found += gc.get_referents(*function.__closure__ or ())
            self.names |= names | ({"__dict__"} if _hands_on_self(function.__code__) else set())
            functions += {own for own in found if type(own) is _FUNCTION and own not in functions}
            if len(functions) > MAX_FUNCTIONS:
                self.names |= _EVERY_FIELD | self.methods
                break
        # Whether it keeps state of its own outside its fields, or is shown by C code.
        self.is_native = "__repr__" in members and "__repr__" not in methods
        self.is_native |= any(
            "__new__" in vars(owner) and not _functions(vars(owner)["__new__"]) for owner in kind.__mro__[:-1]
        )


_classes: dict[int, _Class] = {}


def _class(kind: type) -> _Class:
    known = _classes.get(id(kind))
    if known is None or known.kind() is not kind:
        known = _classes[id(kind)] = _Class(kind)
    return known


def _leads_to_project(value: object) -> bool:
    queue: list[tuple[Any, frozenset[str]]] = [(value, frozenset())]
    seen, room = {id(value)}, MAX_REFERENCES
    for own, asked in queue:
        kind = type(own)
        about = _class(kind)
        names = asked | about.names
        # A function that Python code takes from a field may get called, as for a lazy string.
        is_called = kind is _FUNCTION and asked and _is_projects(own)
        if is_called or about.calls_project or about.projects & (names | _HOOKS):
            return True
        if issubclass(kind, type) or (kind.__name__ in _NAMED and not about.methods):
            continue
        if about.is_native:
            held = held_by(own)
        else:
            takes_all = names & _EVERY_FIELD or (asked - about.names) & about.methods
            held = [field for name, field in fields_of(own).items() if takes_all or name in names]
        room -= len(held)
        if room < 0:
            return True
        for item in held:
            if type(item) not in _PLAIN and id(item) not in seen:
                seen.add(id(item))
                queue.append((item, names))
    return False


def can_call_repr(value: object, fields: dict[str, Any]) -> bool:
    kind = type(value)
    method = member(kind, "__repr__")
    if method is object.__repr__:
        return not fields
    if type(method) is _SLOT or not _functions(method):
        # Most, such as a date, hold nothing.
        is_leaf = type(method) is _SLOT and not held_by(value) and not _class(kind).projects
        return is_leaf or not _leads_to_project(value)
    if type(method) is not _FUNCTION:
        return False
    inner: Any = vars(method).get("__wrapped__")
    code = (inner if type(inner) is _FUNCTION and _is_library(method.__code__) else method).__code__
    if _is_library(code):
        return member(kind, "__next__") is None and not _leads_to_project(value)
    # Generated ones print every field at any length.
    return not code.co_filename.startswith("<") and _only_formats(code, fields, _class(kind).projects)


def _only_formats(code: Any, fields: dict[str, Any], methods: set[str]) -> bool:
    for name in code.co_names:
        if name in fields:
            field = fields[name]
            if type(field) not in SCALARS and not (type(field) is str and len(field) < MAX_FORMATTED):
                return False
        elif name not in _FORMATTING and not name.endswith(("Error", "Exception")):
            return False
    if code.co_freevars or any(type(constant) is type(code) for constant in code.co_consts):
        return False
    if methods & {*code.co_names, "__getattribute__", *(_HOOKS - {"__repr__"} if _hands_on_self(code) else ())}:
        return False
    changes = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "DELETE_ATTR", "DELETE_SUBSCR", "DELETE_GLOBAL")
    return not any(step in changes or step == "FOR_ITER" or "JUMP" in step for step, _ in _steps(code))
