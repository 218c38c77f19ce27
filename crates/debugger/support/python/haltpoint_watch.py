"""Watches for a debug session. pydevd has none, so haltpoint makes `changed` the condition of many lines."""

from __future__ import annotations

import sys
import threading
from types import FrameType

from haltpoint_collect.watch import Watch
from haltpoint_frames import find
from haltpoint_preview import Verbatim

watches: dict[int, Watch] = {}
writes: list[str] = []
# The line that this thread is running, which is the one to blame for a change.
running = threading.local()


def start(number: int, frame_id: int, expression: str) -> Verbatim:
    frame = find(frame_id)
    watch = watches.setdefault(number, Watch(expression))
    watch.bind(frame)
    running.place = frame.f_code.co_filename, frame.f_lineno
    return Verbatim("local" if watch.follows_calls(frame) and frame.f_locals is not frame.f_globals else "lasting")


def look() -> None:
    for number, watch in list(watches.items()):
        for change, _ in watch.changes():
            writes.append("\x1f".join(map(str, (number, *getattr(running, "place", ("", 0)), *change))))


def on_return(frame: FrameType, event: str, arg: object) -> None:
    """What changes from here on is the doing of the caller's line."""
    if event == "return" and frame.f_back and getattr(running, "place", ("",))[0] == frame.f_code.co_filename:
        look()
        for watch in list(watches.values()):
            watch.leave(frame)
        running.place = frame.f_back.f_code.co_filename, frame.f_back.f_lineno


def changed(file: str, line: int) -> bool:
    look()
    running.place = file, line
    if sys.getprofile() is None:
        sys.setprofile(on_return)
    return bool(writes)


def take() -> Verbatim:
    look()
    text = "\x1e".join(writes)
    writes.clear()
    return Verbatim(text)


def remove(number: int) -> None:
    watches.pop(number, None)
