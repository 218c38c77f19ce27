"""Shortcuts for a hot logpoint on x86-64 Linux, from the thread's registers. Loaded once a logpoint is hot.

A local at a fixed distance from the frame or stack pointer is found without unwinding, which is a third of a hit's time.

To pass a breakpoint, gdb lifts it, steps one instruction, stops again and puts it back. Most lines begin with a plain
move, and such a move is carried out here instead, which leaves the thread as that step would. Any other instruction,
and a move that would fault, is left to gdb. Registers go by ptrace, since gdb unwinds twice for each that it writes.
"""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable

import gdb

GETREGS, SETREGS = 12, 13
# The start of the kernel's user_regs_struct.
NAMES = re.findall(r"\w+", "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp")
RIP, RSP = NAMES.index("rip"), NAMES.index("rsp")
# Each name's place there, and its width.
REGISTERS = {f"%{name}": (at, 8) for at, name in enumerate(NAMES)} | {
    f"%{name}d" if name[1].isdigit() else f"%e{name[1:]}": (at, 4) for at, name in enumerate(NAMES)
}
MOVE = re.compile(r"(mov|movl|movq|movabs|movslq|lea) +([^, ]+),([^, ]+)(?: +#.*)?")
# The stack and the globals. Other memory may be shared with a process that is running.
MEMORY = re.compile(r"(-?0x[0-9a-f]+)?\((%rbp|%rsp|%rip)\)")
# What `info address` says of a local that is always in one place: from the caller's stack pointer, or from a register.
IN_FRAME = re.compile(
    r'Symbol "\w+" is a (?:complex DWARF expression: 0: DW_OP_fbreg -?\d+'
    r"|variable at frame base reg \$(r[bs]p) offset [-+\d]+) ?\."
)

libc = ctypes.PyDLL(None)
libc.ptrace.argtypes = [ctypes.c_long] * 3 + [ctypes.c_void_p]
for transfer in (libc.process_vm_readv, libc.process_vm_writev):
    transfer.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_long, ctypes.c_void_p, ctypes.c_long, ctypes.c_long]
registers, word = (ctypes.c_uint64 * 27)(), ctypes.c_uint64()
# Two iovecs.
here, there = (ctypes.c_uint64 * 2)(ctypes.addressof(word)), (ctypes.c_uint64 * 2)()


def is_usable() -> bool:
    inferior = gdb.selected_inferior()
    return bool(inferior.connection.type == "native" and inferior.architecture().name() == "i386:x86-64")


def fetch() -> int | None:
    """Reads the stopped thread's registers, which all below works from, and gives its address."""
    return None if libc.ptrace(GETREGS, gdb.selected_thread().ptid[1], 0, registers) else int(registers[RIP])


def stack_pointer() -> int:
    return int(registers[RSP])


def finder(symbol: gdb.Symbol, frame: gdb.Frame) -> Callable[[object], gdb.Value] | None:
    """Finds a local of the selected frame at any later stop at this address."""
    place = IN_FRAME.fullmatch(" ".join(gdb.execute(f"info address {symbol.name}", to_string=True).split()))
    if not place or symbol.type.dynamic or frame.type() != gdb.NORMAL_FRAME:
        return None
    base, caller = NAMES.index(place[1] or "rbp"), frame.older()
    # Only a frame pointer leads to the word below the return address.
    if not place[1] and not (caller and int(caller.read_register("rsp")) == registers[base] + 16):
        return None
    offset, pointer = int(symbol.value(frame).address) - registers[base], symbol.type.pointer()
    return lambda _: gdb.Value((registers[base] + offset).to_bytes(8, "little"), pointer).dereference()


def copy(transfer: Callable[..., int], thread: int, address: int, width: int) -> bool:
    """Between `word` and the program. Unlike gdb's own access, this fails on a protected page."""
    there[0], there[1], here[1] = address, width, width
    return transfer(thread, here, 1, there, 1, 0) == width


class Operand:
    """A constant, a register, or the memory at an offset from a register."""

    def __init__(self, text: str) -> None:
        memory = MEMORY.fullmatch(text)
        self.is_memory, self.register, self.width, self.number = bool(memory), None, 0, 0
        if memory:
            self.register, self.number = REGISTERS[memory[2]][0], int(memory[1] or "0", 16)
        elif text.startswith("$"):
            self.number = int(text[1:], 16)
        else:
            self.register, self.width = REGISTERS[text]

    def total(self) -> int:
        return self.number if self.register is None else self.number + int(registers[self.register])


class Move:
    def __init__(self, name: str, source: Operand, target: Operand, end: int) -> None:
        self.source, self.target, self.end = source, target, end
        self.loads, self.extends = source.is_memory and name != "lea", name == "movslq"
        self.width = 4 if name in ("movl", "movslq") else target.width or source.width or 8

    def carry_out(self) -> bool:
        thread = gdb.selected_thread().ptid[1]
        registers[RIP] = self.end
        word.value = self.source.total()
        if self.loads and not copy(libc.process_vm_readv, thread, word.value, self.width):
            return False
        if self.width == 4:
            word.value = (ctypes.c_int32 if self.extends else ctypes.c_uint32)(word.value).value
        if self.target.register is not None and not self.target.is_memory:
            registers[self.target.register] = word.value
        elif not copy(libc.process_vm_writev, thread, self.target.total(), self.width):
            return False
        if libc.ptrace(SETREGS, thread, 0, registers):
            return False
        gdb.execute("maintenance flush register-cache", to_string=True)
        return True


@functools.cache
def move_at(address: int) -> Move | None:
    """The instruction at a logpoint, if it can be carried out while the breakpoints stay as they are."""
    inferior, points = gdb.selected_inferior(), gdb.breakpoints()
    code = inferior.architecture().disassemble(address)[0]
    end, move = address + code["length"], MOVE.fullmatch(code["asm"].strip())
    # A watch would miss the write, and another breakpoint at either end its hit.
    if not move or any(point.type not in (gdb.BP_BREAKPOINT, gdb.BP_CATCHPOINT) for point in points):
        return None
    if sum(place.address in (address, end) for point in points for place in point.locations) != 1:
        return None
    try:
        return Move(move[1], Operand(move[2]), Operand(move[3]), end)
    except KeyError:
        return None


for change in ("breakpoint_created", "breakpoint_modified", "breakpoint_deleted", "new_objfile"):
    getattr(gdb.events, change).connect(lambda _: move_at.cache_clear())
