"""Quicker logpoints, in place of those of gdb's DAP.

Names are looked up once for each address. The messages of a hot logpoint travel in batches, and always ahead of
whatever gdb says next. haltpoint_gdb_hot.py has more shortcuts for it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import gdb
from haltpoint_gdb import DEPTH, ROOM, local_reader, local_symbol, read
from haltpoint_gdb_lines import Point, own_frame
from haltpoint_gdb_repeat import Counted, is_sent_back
from haltpoint_gdb_rounds import OnceACall, drop_rounds

# Until then each message goes at once, and so keeps its place among the program's own lines.
HOT_AFTER = 200
BATCH_SECONDS = 0.02
STARTS = ("launch", "attach")
STEPS = ("next", "stepIn", "stepOut")

Reader = Callable[[Any], object]
Server = sys.modules["gdb.dap.server"].Server
send_now = Server._send_json
batch: list[str] = []
batch_lock, is_batching = threading.Lock(), threading.Event()
couriers: list[threading.Thread] = []
# A step has to find a thread where it stopped.
is_stepping = False


def send(server: Any, message: object = None) -> None:
    with batch_lock:
        if batch:
            body = {"category": "console", "output": "".join(batch)}
            send_now(server, {"type": "event", "event": "output", "body": body})
            batch.clear()
        is_batching.clear()
        if message:
            drop_rounds(message)
            send_now(server, message)


def server() -> Any:
    return sys.modules["gdb.dap.server"]._server


def deliver_batches() -> None:
    while is_batching.wait():
        time.sleep(BATCH_SECONDS)
        send(server())


def post(text: str, may_wait: bool) -> None:
    with batch_lock:
        batch.append(text)
        if may_wait and not is_batching.is_set():
            is_batching.set()
    if not may_wait:
        send(server())
    elif not couriers:
        couriers.append(gdb.Thread(target=deliver_batches, daemon=True))
        couriers[0].start()


def reader(expression: str, frame: gdb.Frame) -> Reader:
    """Reads an expression in any frame that is at this one's address."""
    if expression == "$pc":
        text = str(frame.read_register("pc"))
        return lambda _: text
    if expression == "$sp":
        return lambda frame: hex(int(frame.read_register("sp")))
    if expression == "$_gthread":
        return lambda _: gdb.selected_thread().global_num
    try:
        symbol = local_symbol(expression, frame)
    except gdb.error:
        symbol = None  # Each hit tells the error.
    return local_reader(symbol, frame) if symbol else lambda _: gdb.parse_and_eval(expression)


@functools.cache
def shortcuts() -> Any:
    try:
        import haltpoint_gdb_hot as hot
    except (ImportError, AttributeError):
        return None  # This Python has no ctypes, or this is not Linux.
    return hot if hot.is_usable() else None


def frameless_reader(expression: str, frame: gdb.Frame) -> Reader | None:
    """Like `reader`, where it can do without the frame."""
    if expression in ("$pc", "$_gthread"):
        return reader(expression, frame)
    if expression == "$sp":
        return lambda _: hex(shortcuts().stack_pointer())
    try:
        symbol = local_symbol(expression, frame)
        return shortcuts().finder(symbol, frame) if symbol else None
    except gdb.error:
        return None


class Logpoint(OnceACall):
    def __init__(self, message: str, **place: object) -> None:
        super().__init__(**place)
        # Text, and an expression between each two.
        self.parts = re.split("{(.*?)}", message)
        self.readers: dict[int, list[Reader]] = {}
        self.frameless: dict[int, list[Any] | None] = {}
        # The registers at the last hit of each thread that was left to gdb to take past.
        self.passing: dict[int, bytes | None] = {}
        self.hits = itertools.count(1)

    def message(self, readers: list[Reader], frame: gdb.Frame | None) -> str:
        parts = self.parts.copy()
        for at, find in enumerate(readers):
            try:
                parts[2 * at + 1] = read(find(frame), ROOM, DEPTH)
            except Exception as error:
                parts[2 * at + 1] = f"<{error}>"
        return "".join(parts)

    def message_from_frame(self, is_hot: bool) -> str:
        frame, expressions = gdb.selected_frame(), self.parts[1::2]
        if frame.type() == gdb.INLINE_FRAME:
            frame = own_frame(self)
            frame.select()
        address = frame.pc()
        if address not in self.readers:
            self.readers[address] = [reader(expression, frame) for expression in expressions]
        if is_hot and address not in self.frameless:
            found = [frameless_reader(expression, frame) for expression in expressions]
            self.frameless[address] = found if all(found) else None
        return self.message(self.readers[address], frame)

    def is_repeat(self, thread: int, registers: bytes | None) -> bool:
        if thread not in self.passing:
            return False
        before = self.passing.pop(thread)
        has_moved = registers and before and registers != before
        return not has_moved and is_sent_back()

    def stop(self) -> bool:
        is_hot = next(self.hits) > HOT_AFTER
        hot: Any = is_hot and shortcuts()
        address = hot and hot.fetch()
        if self.is_round(address or gdb.newest_frame().pc()):
            return False
        if (readers := self.frameless.get(address)) is not None:
            message = self.message(readers, None)
        else:
            message = self.message_from_frame(bool(address))
            address = address and hot.fetch()  # An expression may have changed a register.
        thread, registers = gdb.selected_thread().global_num, bytes(hot.registers) if address else None
        if not self.is_repeat(thread, registers):
            post(message, is_hot)
        move = address and not is_stepping and hot.move_at(address)
        if not (move and move.carry_out()):
            self.passing[thread] = registers
        return False


def make_point(**place: Any) -> Point:
    message = place.pop("logMessage", None)
    return Counted(**place) if message is None else Logpoint(message, **place)


def forget_names(event: object) -> None:
    """Another library may come to an address."""
    shortcuts.cache_clear()
    for point in gdb.breakpoints():
        if isinstance(point, Logpoint):
            point.readers.clear()
            point.frameless.clear()


class Forked(gdb.Function):  # type: ignore[misc]
    """The condition of a catchpoint. gdb's own word of a fork is lost with the output of the command that runs."""

    has_told = False

    def invoke(self) -> int:
        if not self.has_told:
            self.has_told = True
            body = {"category": "console", "output": "Detaching after fork from child\n"}
            send(server(), {"type": "event", "event": "output", "body": body})
        return 0

    def catch(self) -> None:
        self.has_told = False
        with contextlib.suppress(gdb.error):  # Not every system tells of forks.
            gdb.execute("catch fork", to_string=True)
            gdb.execute("condition $bpnum $_haltpoint_forked()", to_string=True)


def note_move(name: str, request: Callable[..., object], /, **arguments: object) -> object:
    global is_stepping
    is_stepping = name in STEPS
    if name in STARTS:
        gdb.post_event(forked.catch)
    return request(**arguments)


forked = Forked("_haltpoint_forked")
Server._send_json = send
requests = vars(sys.modules["gdb.dap.server"])["_commands"]
for name in (*STARTS, "continue", *STEPS):
    requests[name] = functools.partial(note_move, name, requests[name])
vars(sys.modules["gdb.dap.breakpoint"])["_set_one_breakpoint"] = make_point
gdb.events.new_objfile.connect(forget_names)
