"""Tells apart the writes of several threads to a watched value.

An x86 watchpoint stops a thread after its write, and others write on until gdb has stopped them too. So an instruction
that was seen to write gets a breakpoint that never stops: gdb takes one thread at a time past it, and holds the others.
Where threads still wrote together, each has a trap to show for it.
"""

from __future__ import annotations

import contextlib

import gdb

SIGTRAP, TRAP_TRACE, TRAP_HWBKPT = 5, 2, 4
# An instruction that mostly writes elsewhere would slow the program down for little.
FREE_PASSES, PASSES_PER_WRITE = 1000, 20


def can_race() -> bool:
    """Other processors trap before the write."""
    return len(gdb.selected_inferior().threads()) > 1 and "i386" in gdb.newest_frame().architecture().name()


class Gate(gdb.Breakpoint):  # type: ignore[misc]
    credit = FREE_PASSES

    def stop(self) -> bool:
        self.credit -= 1
        if self.credit == 0:
            gdb.post_event(self.close_if_spent)  # A breakpoint may not be changed at its own hit.
        return False

    def close_if_spent(self) -> None:
        if self.is_valid() and self.credit <= 0:
            with contextlib.suppress(gdb.error):
                self.enabled = False


class Gates:
    def __init__(self) -> None:
        self.before: dict[int, Gate] = {}

    def note_write(self, end: int) -> None:
        """Of the instruction that ends at this address."""
        if gate := self.before.get(end):
            gate.credit += PASSES_PER_WRITE
        elif (place := gdb.find_pc_line(end - 1)).symtab:
            last = gdb.newest_frame().architecture().disassemble(place.pc, end - 1)[-1]
            if last["addr"] + last["length"] == end:
                with gdb.with_parameter("language", "c"):
                    self.before[end] = Gate(f"*{last['addr']}", internal=True)

    def remove(self) -> None:
        for gate in self.before.values():
            gate.delete()


def has_new_trap(codes: tuple[int, ...]) -> bool:
    """A trap may wait through several stops, so it is marked in a field that traps leave at 0."""
    try:
        signal = gdb.parse_and_eval("$_siginfo")
        if int(signal["si_signo"]) != SIGTRAP or int(signal["si_code"]) not in codes or int(signal["si_errno"]):
            return False
        gdb.parse_and_eval("$_siginfo.si_errno = 1")
    except gdb.error:
        return False  # The thread has ended, or the target keeps no such record.
    return True


def writers() -> dict[int, int]:
    """The threads that wrote since the last call, each with the address that it has come to. The stop's own is first."""
    own, frame, found = gdb.selected_thread(), gdb.selected_frame(), {}
    with gdb.with_parameter("language", "c"):
        for thread in sorted(gdb.selected_inferior().threads(), key=lambda thread: thread != own):
            if thread.is_stopped():
                thread.switch()
                if has_new_trap((TRAP_HWBKPT, TRAP_TRACE) if thread == own else (TRAP_HWBKPT,)):
                    found[thread.global_num] = gdb.newest_frame().pc()
        own.switch()
        frame.select()
    return found
