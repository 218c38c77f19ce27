"""Copies a piece of CPython 3.9 to 3.11 code, with calls put in where a trace function would get its events.

Every instruction keeps its place in the source, so tracebacks read the same.
"""

from __future__ import annotations

import sys
from opcode import hasjabs, hasjrel, opmap, opname

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

    Probe = Callable[..., None]
    # First and last line, first and last column.
    Position = tuple[Any, ...]

MINOR = sys.version_info[1]
# What a jump's argument counts in, of bytes.
JUMP_UNIT = 1 if MINOR == 9 else 2
JUMPS = {*hasjabs, *hasjrel}
NOWHERE = (None, None, None, None)
# The most that our calls and our handler put on the stack.
STACK_ROOM = 10
# Before 3.11, so many `try` and `with` blocks can be open in a frame.
MAX_BLOCKS = 20


class Op:
    """An instruction, with its prefixes and caches."""

    def __init__(self, name: str, arg: int = 0, caches: int = 0, target: Op | None = None) -> None:
        self.name, self.arg, self.caches, self.target = name, arg, caches, target
        self.offset = self.prefixes = 0
        self.position: Position = NOWHERE
        # In 3.11, where an exception goes, and the stack that it finds there.
        self.handler: tuple[Op, int] | None = None

    def size(self) -> int:
        return 2 * (self.prefixes + 1 + self.caches)


def line_table(code: Any) -> Iterator[tuple[int, int]]:
    """Of 3.9: each offset where a line starts, with that line."""
    offset, line = 0, code.co_firstlineno
    yield offset, line
    for step, change in zip(code.co_lnotab[::2], memoryview(code.co_lnotab).cast("b")[1::2]):
        offset, line = offset + step, line + change
        if change:
            yield offset, line


def positions(code: Any) -> list[Position]:
    """One for every two bytes."""
    if MINOR == 11:
        return list(code.co_positions())
    starts = {start: line for start, _, line in code.co_lines()} if MINOR == 10 else dict(line_table(code))
    line = None
    return [(line := starts.get(offset, line),) for offset in range(0, len(code.co_code), 2)]


def exception_table(code: Any) -> Iterator[tuple[int, ...]]:
    numbers, number = [], 0
    for byte in getattr(code, "co_exceptiontable", b""):
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    return zip(*[iter(numbers)] * 4)


def read(code: Any) -> list[Op]:
    ops: list[Op] = []
    data, places, arg, start = code.co_code, positions(code), 0, 0
    for offset in range(0, len(data), 2):
        name, arg = opname[data[offset]], arg << 8 | data[offset + 1]
        if name == "EXTENDED_ARG":
            continue
        if name == "CACHE":
            ops[-1].caches += 1
        else:
            op = Op(name, arg)
            op.offset, op.prefixes, op.position = start, (offset - start) // 2, places[start // 2]
            ops.append(op)
        arg, start = 0, offset + 2
    at = {op.offset: op for op in ops}
    for op in ops:
        if opmap[op.name] in JUMPS:
            distance = op.arg * JUMP_UNIT * (-1 if "BACKWARD" in op.name else 1)
            op.target = at[distance + (op.offset + op.size() if opmap[op.name] in hasjrel else 0)]
    for first, length, handler, stack in exception_table(code):
        for offset in at.keys() & range(2 * first, 2 * (first + length), 2):
            at[offset].handler = at[2 * handler], stack
    return ops


def lay_out(ops: list[Op]) -> None:
    """Sets offsets and jumps. A jump that grows a prefix moves others, so it may take some rounds."""
    has_grown = True
    while has_grown:
        has_grown, offset = False, 0
        for op in ops:
            op.offset, offset = offset, offset + op.size()
        for op in ops:
            if op.target:
                origin = op.offset + op.size() if opmap[op.name] in hasjrel else 0
                op.arg = abs(op.target.offset - origin) // JUMP_UNIT
            if op.arg >> 8 * (op.prefixes + 1):
                op.prefixes, has_grown = op.prefixes + 1, True


def varint(number: int, is_big_endian: bool = False) -> list[int]:
    digits = [number >> shift & 63 for shift in range(0, number.bit_length() or 1, 6)]
    *first, last = reversed(digits) if is_big_endian else digits
    return [*(digit | 64 for digit in first), last]


def written_positions(ops: list[Op], line: int) -> bytes:
    table: list[int] = []
    for op in ops:
        own = op.position[0]
        change, line = (0, line) if own is None else (own - line, own)
        if MINOR == 11:
            for left in range(op.size() // 2, 0, -8):
                table.append((0xF8 if own is None else 0xF0) | min(left, 8) - 1)
                if own is not None:
                    columns = [0 if column is None else column + 1 for column in op.position[2:]]
                    for number in (abs(change) << 1 | (change < 0), op.position[1] - own, *columns):
                        table += varint(number)
                    change = 0
            continue
        while abs(change) > 127:
            step = 127 if change > 0 else -127
            table += 0, step & 255
            change -= step
        table += (0, change & 255, op.size(), 0) if MINOR == 9 else (op.size(), 128 if own is None else change & 255)
    return bytes(table)


def written_handlers(ops: list[Op]) -> bytes:
    table: list[int] = []
    first = ops[0]
    for op, following in zip(ops, [*ops[1:], Op("NOP")]):
        if following.handler != op.handler:
            if op.handler:
                start, end, (handler, stack) = first.offset // 2, (op.offset + op.size()) // 2, op.handler
                entry = [byte for own in (start, end - start, handler.offset // 2, stack) for byte in varint(own, True)]
                table += [entry[0] | 128, *entry[1:]]
            first = following
    return bytes(table)


def write(code: Any, ops: list[Op], constants: list[object]) -> CodeType:
    lay_out(ops)
    data = bytearray()
    for op in ops:
        for prefix in range(op.prefixes, 0, -1):
            data.extend((opmap["EXTENDED_ARG"], op.arg >> 8 * prefix & 255))
        data.extend((opmap[op.name], op.arg & 255, *bytes(2 * op.caches)))
    tables = {"co_lnotab" if MINOR == 9 else "co_linetable": written_positions(ops, code.co_firstlineno)}
    if MINOR == 11:
        tables["co_exceptiontable"] = written_handlers(ops)
    room = code.co_stacksize + STACK_ROOM
    copy: CodeType = code.replace(co_code=bytes(data), co_consts=tuple(constants), co_stacksize=room, **tables)
    return copy


class Rewrite:
    def __init__(self, code: Any) -> None:
        self.code, self.ops, self.constants = code, read(code), list(code.co_consts)
        names = [op.name for op in self.ops]
        # What comes before this sets the frame up.
        self.start = names.index("RESUME") + 1 if MINOR == 11 else int(names[0] == "GEN_START")
        self.line_starts = dict(line_table(code)) if MINOR == 9 else {}
        self.indices: dict[Probe, int] = {}

    def call(self, probe: Probe, at: Op, with_top: bool = False) -> list[Op]:
        """Instructions that call a probe, maybe with the top of the stack, and leave the stack as it was."""
        if probe not in self.indices:
            self.indices[probe] = len(self.constants)
            self.constants.append(probe)
        load, count = Op("LOAD_CONST", self.indices[probe]), int(with_top)
        if MINOR == 11:
            ops = [Op("PUSH_NULL"), load, *[Op("COPY", 3)] * count, Op("PRECALL", count, 1), Op("CALL", count, 4)]
        else:
            ops = [*([Op("DUP_TOP"), load, Op("ROT_TWO")] if with_top else [load]), Op("CALL_FUNCTION", count)]
        return placed([*ops, Op("POP_TOP")], at)

    def is_line_event(self, source: Op, op: Op) -> bool:
        """CPython's rule for going from one instruction to another."""
        is_back = op.offset < source.offset and op.name != "SEND"
        return is_back or (op.offset in self.line_starts if MINOR == 9 else source.position[0] != op.position[0])

    def is_event_on_jump(self, op: Op, target: Op) -> bool:
        """Before 3.11 a block has one way to its handler, from whichever of its instructions raises."""
        if not op.name.startswith("SETUP_") or target.name == "END_ASYNC_FOR":
            return self.is_line_event(op, target)
        block = self.ops[self.ops.index(op) : self.ops.index(target)]
        return MINOR == 9 or any(self.is_line_event(source, target) for source in block)

    def at_lines(self, probe_at: Callable[[int, int], Probe | None]) -> None:
        """`probe_at` takes a line and an offset in the original. A way in that is no event leads past the probe."""
        calls: dict[Op, list[Op]] = {}
        for op in self.ops[self.start :]:
            if op.position[0] is not None and op.name != "RESUME" and (probe := probe_at(op.position[0], op.offset)):
                calls[op] = self.call(probe, op)
        called = set()
        for op in self.ops:
            if op.target in calls and self.is_event_on_jump(op, op.target):
                called.add(op.target)
                op.target = calls[op.target][0]
            if op.handler and op.handler[0] in calls and self.is_line_event(op, op.handler[0]):
                called.add(op.handler[0])
                op.handler = calls[op.handler[0]][0], op.handler[1]
        ops: list[Op] = []
        for index, op in enumerate(self.ops):
            if op in calls and (index == self.start or self.is_line_event(ops[-1], op)):
                ops += placed(calls[op], op)
            elif op in called:
                ops += placed([Op("JUMP_FORWARD", target=op), *calls[op]], op)
            ops.append(op)
        self.ops = ops

    def has_room_for_handler(self) -> bool:
        return sum(op.name.startswith("SETUP_") for op in self.ops) < MAX_BLOCKS

    def at_ends(self, begin: Probe, on_return: Probe, on_raise: Probe) -> None:
        """For a plain function. The last two get the result, and from 3.11 on the exception."""
        head, body = self.ops[: self.start], self.ops[self.start :]
        handler = [*self.call(on_raise, Op("NOP"), with_top=True), Op("RERAISE", 1)]
        opening = self.call(begin, Op("NOP")) + [Op("SETUP_FINALLY", target=handler[0])] * (MINOR < 11)
        for op in opening + handler:
            op.position = (self.code.co_firstlineno, self.code.co_firstlineno, None, None)
        self.ops = head + opening
        for op in body:
            if MINOR == 11:
                op.handler = op.handler or (handler[0], 1)
            self.ops.append(op)
            if op.name == "RETURN_VALUE":
                # It stays where it is, as the first of these, since jumps lead to it.
                first, *rest = self.call(on_return, op, with_top=True)
                op.name, op.arg = first.name, first.arg
                self.ops += rest + placed([Op("POP_BLOCK")] * (MINOR < 11) + [Op("RETURN_VALUE")], op)
        self.ops += handler

    def finish(self) -> CodeType:
        return write(self.code, self.ops, self.constants)


def placed(ops: list[Op], at: Op) -> list[Op]:
    for op in ops:
        op.position, op.handler = at.position, at.handler
    return ops
