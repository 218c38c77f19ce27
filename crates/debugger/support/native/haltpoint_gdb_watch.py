"""Hardware watchpoints in gdb, which its DAP does not offer. Loaded at the first watch, beside haltpoint_gdb.py.

A value of several parts is written by several instructions, and between them it is one that the program never had. So
such a change is told after the last store of its statement.
"""

from __future__ import annotations

import itertools
import json
import re
import sys
from typing import Any

import gdb
import haltpoint_gdb
from haltpoint_gdb import DEPTH, RECORDS, ROOM, evaluate, hint_of, library_printer, pointer_to, read, stated_size
from haltpoint_gdb_lines import BRANCH
from haltpoint_gdb_memo import content
from haltpoint_gdb_race import Gates, can_race, writers

# The processor's watchpoints, each for an aligned word or a smaller power of two.
SLOTS, WORD = 4, 8
LONGEST_STATEMENT = 32
CALL = re.compile(r"\b(?:callq?|blr?|syscall)(?:\s|$)")
STORE = re.compile(r"\)\s*(?:#.*)?$|^st")
# Their items lie elsewhere, but cannot be written through them.
VIEWS = re.compile(r"&str$|std::basic_string_view")


def owner_of(address: int) -> gdb.Frame | None:
    """The frame whose local this is. Its place is used for other things once that frame has ended."""
    frame = gdb.newest_frame()
    if address < int(frame.read_register("sp")) - 128:
        return None
    while frame.older() and address >= int(frame.older().read_register("sp")):
        frame = frame.older()
    return frame if address < int(frame.read_register("sp")) + (8 << 20) else None


def slots_for(span: range) -> int:
    count, at = 0, span.start
    while at < span.stop and count <= SLOTS:
        at += next(size for size in (8, 4, 2, 1) if at % size == 0 and at + size <= span.stop)
        count += 1
    return count


def rest_of_statement(address: int, line: int) -> range:
    """From here to the end of the line's last store that is sure to run."""
    architecture, end, at = gdb.newest_frame().architecture(), address, address
    for _ in range(LONGEST_STATEMENT):
        code = architecture.disassemble(at)[0]
        if BRANCH.search(code["asm"]) or CALL.search(code["asm"]):
            break
        if STORE.search(code["asm"]) and gdb.find_pc_line(at).line == line:
            end = at + code["length"]
        at += code["length"]
    return range(address, end)


def has_parts(kind: gdb.Type) -> bool:
    """A wrapper of one number, such as an atomic, has none."""
    kind = kind.strip_typedefs()
    fields = [field for field in kind.fields() if hasattr(field, "bitpos")] if kind.code in RECORDS else []
    if len(fields) == 1 and fields[0].type.sizeof == kind.sizeof and not kind.dynamic:
        return has_parts(fields[0].type)
    return kind.code in (*RECORDS, gdb.TYPE_CODE_ARRAY)


class Pending:
    """A change that is under way, and the breakpoint at which it will be whole."""

    def __init__(self, rest: range, place: gdb.Symtab_and_line) -> None:
        self.rest, self.place, self.thread = rest, place, gdb.selected_thread()
        with gdb.with_parameter("language", "c"):
            self.point = gdb.Breakpoint(f"*{rest.stop}", internal=True)
        self.point.thread = self.thread.global_num

    def goes_on(self) -> bool:
        return bool(gdb.selected_thread() == self.thread) and gdb.newest_frame().pc() in self.rest


class Watch:
    def __init__(self, value: gdb.Value, span: range) -> None:
        self.pointer, self.size, self.slots = pointer_to(value), value.type.sizeof, slots_for(span)
        self.has_parts = self.size > WORD or has_parts(self.pointer.type.target())
        self.owner = owner_of(int(value.address))
        self.content, self.text = self.read()
        self.pending: Pending | None = None
        self.gates = Gates()
        # Those that may have had a part in the change under way.
        self.threads: set[int] = set()
        with gdb.with_parameter("language", "c"):
            self.point = gdb.Breakpoint(f"*(char(*)[{len(span)}]){span.start}", gdb.BP_WATCHPOINT, gdb.WP_WRITE)
        self.number = self.point.number  # For another thread of gdb's to read.

    def is_alive(self) -> bool:
        return self.owner is None or bool(self.owner.is_valid())

    def read(self) -> tuple[bytes | None, str]:
        # What a struct's pointers lead to is not watched, and would bury its own fields.
        haltpoint_gdb.follows_pointers = not self.has_parts
        try:
            return content(int(self.pointer), self.size), read(self.pointer.dereference(), ROOM, DEPTH)
        finally:
            haltpoint_gdb.follows_pointers = True

    def settle(self) -> None:
        if self.pending:
            self.pending.point.delete()
        self.pending = None

    def take(self, wrote: dict[int, int]) -> tuple[gdb.Symtab_and_line, str, str, str] | None:
        self.threads.update(wrote)
        if self.pending and self.pending.goes_on():
            return None
        address, (now, text) = next(iter(wrote.values()), gdb.newest_frame().pc()), self.read()
        # The stop comes after the instruction that wrote.
        place = self.pending.place if self.pending else gdb.find_pc_line(address - 1)
        has_changed = now != self.content
        for end in wrote.values() if has_changed else ():
            self.gates.note_write(end)
        may_go_on = has_changed and self.has_parts and not self.pending and address == gdb.newest_frame().pc()
        if may_go_on and (rest := rest_of_statement(address, place.line)):
            self.pending = Pending(rest, place)
            return None
        self.settle()
        old, self.content, self.text = self.text, now, text
        threads, self.threads = self.threads, set()
        # Writes that came together may have undone each other.
        is_news = old != text if has_changed else len(threads) > 1 and len(watches) == 1
        return (place, old, text, " ".join(map(str, threads))) if is_news else None


watches: dict[int, Watch] = {}


def remove(number: int) -> str:
    if watch := watches.pop(number, None):
        watch.settle()
        watch.gates.remove()
        watch.point.delete()
    return ""


def smaller(expression: str, value: gdb.Value, room: int) -> str:
    kind = value.type.strip_typedefs()
    if kind.code == gdb.TYPE_CODE_ARRAY:
        return f"an element, such as {expression}[0]"
    fields = (
        [field for field in kind.fields() if field.name and not field.is_base_class] if kind.code in RECORDS else []
    )
    names = itertools.islice((field.name for field in fields if 0 < field.type.sizeof <= room), 3)
    owner = f"({expression})" if expression.startswith("*") else expression
    listed = "".join(f"{owner}.{name}, " for name in names)
    return f"{listed}or another part" if listed else "a part of it"


def is_container(value: gdb.Value) -> bool:
    kind = value.type.strip_typedefs()
    printer = kind.code in RECORDS and not VIEWS.match(kind.name or "") and library_printer(value)
    return bool(printer) and (hint_of(printer) in ("string", "array", "map") or stated_size(printer) is not None)


def start(number: int, expression: str) -> str:
    if number not in watches or not watches[number].is_alive():
        remove(number)
        value = evaluate(expression)
        if value.address is None:
            return "it is computed or in a register, and only memory can be watched; trace a line with it in show"
        first, size = int(value.address), value.type.sizeof
        if size > WORD and is_container(value):
            return f"its items lie elsewhere; watch one, such as {expression}[0], or trace a line with it in show"
        free = SLOTS - sum(watch.slots for watch in watches.values())
        exact, words = range(first, first + size), range(first // WORD * WORD, -(-(first + size) // WORD) * WORD)
        span = next((span for span in (exact, words) if slots_for(span) <= free), None)
        if span is None:
            limit = f"the processor watches {SLOTS} aligned words of {WORD}"
            taken = f", of which other watches hold {SLOTS - free}; remove one, or" if free < SLOTS else ";"
            return f"it is {size} bytes, and {limit}{taken} watch {smaller(expression, value, max(free, 1) * WORD)}"
        watches[number] = Watch(value, span)
    return "local" if watches[number].owner else "lasting"


def take() -> str:
    writes, wrote = [], writers() if watches and can_race() else {}
    for number, watch in list(watches.items()):
        if not watch.is_alive():
            remove(number)
        elif change := watch.take(wrote):
            place, *rest = change
            fields = (number, place.symtab.fullname() if place.symtab else "", place.line, *rest)
            writes.append("\x1f".join(map(str, fields)))
    return "\x1e".join(writes)


def send(server: Any, message: Any = None) -> None:
    """A stop for nothing but the end of a change is the watch's. Internal breakpoints have negative numbers."""
    is_stop = message and message.get("event") == "stopped" and message["body"]["reason"] == "breakpoint"
    numbers = message["body"].get("hitBreakpointIds") if is_stop else None
    if numbers and all(number < 0 or any(number == own.number for own in watches.values()) for number in numbers):
        message["body"]["reason"] = "data breakpoint"
    send_on(server, message)


class Command(gdb.Command):  # type: ignore[misc]
    def invoke(self, argument: str, from_tty: bool) -> None:
        name, *arguments = json.loads(argument)
        try:
            answer = globals()[name](*arguments)
        except (gdb.error, RuntimeError) as error:
            answer = str(error)
        gdb.write("\x1d" + answer)


Server = sys.modules["gdb.dap.server"].Server
send_on, Server._send_json = Server._send_json, send
Command("haltpoint-watch", gdb.COMMAND_BREAKPOINTS)
