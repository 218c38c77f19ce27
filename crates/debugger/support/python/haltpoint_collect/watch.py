"""Finds the lines that change a variable, an attribute or an item, by reading it again after every line.

Records: A and the value at each start; M once if some object is not followed; W, thread, file, line, old, new and the
site's expressions.
"""

from __future__ import annotations

import sys
from _operator import is_

from haltpoint_preview import preview

from . import wire
from .calls import RESUMABLE, Site
from .deep import MAX_PARTS, UNSET, Copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

# Of a deep recursion, only so many of the innermost calls are read at each line.
MAX_READ_CALLS = 16
MAX_OBJECTS = MAX_READ_CALLS


class View:
    """An expression, as one frame sees it. Holding the frame keeps its names alive after it has returned."""

    def __init__(self, frame: FrameType, owners: tuple[object, ...] = ()) -> None:
        self.frame, self.owners, self.copy = frame, owners, Copy()
        self.text, self.failure = UNSET, ""

    def change(self, read: wire.Reader) -> tuple[str, str] | None:
        found: Any = read(self.frame.f_globals, self.frame.f_locals)
        old = self.text
        if type(found) is str:
            self.text, self.failure, self.copy = UNSET, found, Copy()
            return (old, UNSET) if old != UNSET else None
        if self.copy.is_unchanged(found[0]):
            return None
        self.text, self.failure = preview(found[0]), ""
        parts = self.copy.update(found[0], self.text)
        if parts and (self.text == old or len(parts) <= MAX_PARTS and parts[0][0]):
            more = ", …" if len(parts) > MAX_PARTS else ""
            was, now = (", ".join(f"{part[0]}={part[at]}" for part in parts[:MAX_PARTS]) + more for at in (1, 2))
            return was, now
        return (old, self.text) if self.text != old else None


def boxed(value: object) -> Any:
    """Sets a value apart from the text of a failure."""
    return (value,)


class Watch:
    """Each call of a recursion has a view of its own, outermost first. For a field of `self`, each object has."""

    def __init__(self, expression: str) -> None:
        self.read = wire.reader(expression, show=boxed)
        self.is_variable = expression.strip().isidentifier()
        self.root = expression.replace("[", ".").partition(".")[0].strip()
        paths = "".join(own if own.isalnum() or own in "_." else " " for own in expression).split()
        self.names = [path.partition(".")[0] for path in paths]
        self.views: list[View] = []
        self.has_missed_object = False

    def is_local(self, frame: FrameType) -> bool:
        return self.root != "self" and self.root in frame.f_code.co_varnames + frame.f_code.co_cellvars

    def follows_calls(self, frame: FrameType) -> bool:
        """A variable does, and a path from a local. A field of `self` stays with its object."""
        return self.is_variable or self.is_local(frame)

    def bind_object(self, frame: FrameType, is_wanted: Callable[[FrameType], bool] | None) -> bool:
        """Without a test only the first object is followed. With one, those that fail it make room for later ones."""
        inner = {} if frame.f_locals is frame.f_globals else frame.f_locals
        owners = tuple(inner.get(name) for name in self.names)
        if any(all(map(is_, owners, view.owners)) for view in self.views):
            return False
        if len(self.views) >= (MAX_OBJECTS if is_wanted else 1):
            self.has_missed_object = True
            spare = next((view for view in self.views if is_wanted and not is_wanted(view.frame)), None)
            if not spare:
                return False
            self.views = [view for view in self.views if view is not spare]
        view = View(frame, owners)
        view.change(self.read)
        self.views = [*self.views, view]
        return True

    def bind(self, frame: FrameType, is_wanted: Callable[[FrameType], bool] | None = None) -> bool:
        """Takes on this call, lets go of those that have ended, and says whether it did."""
        if not self.follows_calls(frame):
            return self.bind_object(frame, is_wanted)
        if any(view.frame is frame for view in self.views):
            return False
        callers, caller = set(), frame.f_back
        while caller and self.is_local(frame):
            callers.add(caller)
            caller = caller.f_back
        view = View(frame)
        view.change(self.read)
        self.views = [*(outer for outer in self.views if outer.frame in callers), view]
        return True

    def leave(self, frame: FrameType) -> None:
        """An inner call has returned. The outermost stays watched until the next."""
        if len(self.views) > 1 and self.views[-1].frame is frame and not self.views[-1].owners:
            self.views = self.views[:-1]

    def changes(self) -> list[tuple[tuple[str, str], FrameType]]:
        """Calls that share an object see one change."""
        found = ((view.change(self.read), view) for view in self.views[-MAX_READ_CALLS:])
        return list(
            {(change, *map(id, view.owners)): (change, view.frame) for change, view in found if change}.values()
        )


def start(spec: dict[str, Any]) -> None:
    site, watch = spec["sites"][0], Watch(spec["watch"])
    readers, is_function = wire.readers(site), Site(0, site).is_code
    # The project line that each thread is running, which is the one to blame for a change.
    running: dict[str, tuple[FrameType, int]] = {}
    kinds: dict[str, tuple[bool, bool]] = {}
    has_told_of_miss = False

    def is_wanted(frame: FrameType) -> bool:
        return readers[int(site["tests"]) - 1](frame.f_globals, frame.f_locals) == "True"

    def kind_of(frame: FrameType) -> tuple[bool, bool]:
        """Whether its lines are followed, and whether it is the site's file."""
        name = frame.f_code.co_filename
        if name not in kinds:
            path = wire.real_path(name)
            is_library = name[:1] == "<" or any(marker in path for marker in spec["libraries"])
            kinds[name] = (not is_library or path == site["file"], path == site["file"])
        return kinds[name]

    def report(thread: str) -> None:
        for change, owner in watch.changes():
            if thread in running:
                writer, line = running[thread]
                names = {**owner.f_globals, **owner.f_locals, **writer.f_locals}
                # Another object's method may be the writer.
                if watch.root == "self" and "self" in owner.f_locals:
                    names["self"] = owner.f_locals["self"]
                values = [read({**writer.f_globals, **names}, names) for read in readers]
                wire.send(["W", thread, wire.real_path(writer.f_code.co_filename), str(line), *change, *values])
                if site["halts"] and values[0] == "True":
                    wire.halt()

    def follow_calls_under_way() -> None:
        for top in sys._current_frames().values():
            frame: FrameType | None = top
            while frame:
                if kind_of(frame)[0]:
                    frame.f_trace = on_event
                frame = frame.f_back

    def on_event(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal has_told_of_miss
        is_followed, is_site = kind_of(frame)
        # Until the watch begins, only the place where it does matters.
        if not is_followed or not (is_site or watch.views):
            return None
        thread = wire.thread_label()
        report(thread)
        is_entry = event == "call" and is_function(frame.f_code)
        if is_site and (is_entry or (event == "line" and frame.f_lineno == site["line"] and not site["function"])):
            wire.send_secrets(frame)
            if not watch.views:
                follow_calls_under_way()
            if watch.bind(frame, is_wanted if site["guards"] else None):
                wire.send(["A", watch.views[-1].failure or watch.views[-1].text])
            if watch.has_missed_object and not has_told_of_miss:
                has_told_of_miss = True
                wire.send(["M"])
        if event == "return" and not frame.f_code.co_flags & RESUMABLE:
            watch.leave(frame)
        current: FrameType | None = frame.f_back if event == "return" else frame
        while current and not kind_of(current)[0]:
            current = current.f_back
        if current:
            running[thread] = current, current.f_lineno
        return on_event

    wire.trace_all_threads(on_event)
