"""Reaches a frame by its DAP id. pydevd lists the frames of a thread in a system call, but cannot read them."""

from __future__ import annotations

import collections
import gc
import inspect
import sys
import threading
from types import FrameType, MemberDescriptorType

from _pydevd_bundle._debug_adapter.pydevd_base_schema import BaseSchema
from haltpoint_preview import Verbatim

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def locate(frame_id: int) -> tuple[int, FrameType]:
    wanted = BaseSchema._translate_id_from_dap(frame_id)
    for thread, top in sys._current_frames().items():
        frame: FrameType | None = top
        while frame:
            if id(frame) == wanted:
                return thread, frame
            frame = frame.f_back
    raise LookupError("the thread has left that frame")


def find(frame_id: int) -> FrameType:
    return locate(frame_id)[1]


def native_id(frame_id: int) -> int | None:
    ident = locate(frame_id)[0]
    return next(thread.native_id for thread in threading.enumerate() if thread.ident == ident)


def task(index: int) -> str:
    """Where one of the unfinished asyncio tasks waits, outside asyncio itself."""
    asyncio = sys.modules["asyncio"]
    places = set()
    for own in gc.get_objects():
        step = own.get_coro() if issubclass(type(own), asyncio.Task) else None
        place = None
        while frame := getattr(step, "cr_frame", None):
            if not frame.f_code.co_filename.startswith(asyncio.__path__[0]):
                place = f"{frame.f_code.co_filename}:{frame.f_lineno} {frame.f_code.co_name}"
            step = getattr(step, "cr_await", None)
        places.add(place or "")
    return sorted(places - {""})[index]


def generated_above(frame_id: int, error: BaseException) -> Verbatim:
    """The innermost code compiled from text that an exception left on its way to this frame. pydevd lists none."""
    wanted, trace, place = BaseSchema._translate_id_from_dap(frame_id), error.__traceback__, ""
    while trace:
        code = trace.tb_frame.f_code
        if id(trace.tb_frame) == wanted:
            place = ""
        elif code.co_filename.startswith("<") and not code.co_filename.startswith("<frozen"):
            place = f"{code.co_filename}:{trace.tb_lineno} {code.co_name}"
        trace = trace.tb_next
    return Verbatim(place)


def names(frame_id: int) -> str:
    return " ".join(name for name in find(frame_id).f_locals if name.isidentifier() and not name.startswith("__"))


def evaluate(frame_id: int, expression: str) -> object:
    frame = find(frame_id)
    return eval(expression.strip(), {**frame.f_globals, **frame.f_locals})


def reach(value: Any, keys: list[tuple[int, Any]]) -> object:
    """Follows fields and items, and runs no property, `__getattr__` or `__getitem__` of the program's."""
    for is_item, key in keys:
        value = item_of(value, key) if is_item else field_of(value, key)
    return value


def item_of(container: Any, key: Any) -> object:
    if issubclass(type(container), dict):
        if not dict.__contains__(container, key):
            raise KeyError(key)
        return dict.get(container, key)
    bases: tuple[Any, ...] = (list, tuple, str, bytes, bytearray, range, collections.deque)
    for base in bases:
        if issubclass(type(container), base):
            return base.__getitem__(container, key)
    raise TypeError(f"indexing a {type(container).__name__} would run code")


def field_of(owner: Any, name: str) -> object:
    found = inspect.getattr_static(owner, name)
    kind = type(found)
    if kind is MemberDescriptorType or kind.__name__ == "_tuplegetter":
        return found.__get__(owner)
    is_inherited = inspect.getattr_static(type(owner), name, None) is found
    if is_inherited and inspect.getattr_static(kind, "__get__", None):
        raise TypeError(f"reading {name} would run code")
    return found


def is_finishing(frame_id: int) -> bool:
    """Whether the frame has come back to a line to finish its statement, which is no second hit."""
    from haltpoint_collect.lines import line_starts

    frame = find(frame_id)
    caller, code = frame.f_back, frame.f_code
    if code.co_name[0] == "<" and code.co_name != "<module>":
        return bool(caller and caller.f_lineno == frame.f_lineno)
    return frame.f_lasti > min(offset for offset, line in line_starts(code) if line == frame.f_lineno)
