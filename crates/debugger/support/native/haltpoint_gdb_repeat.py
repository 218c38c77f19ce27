"""Counts a hit once when a signal comes before its thread has passed the breakpoint.

The handler then runs first and returns to the breakpoint. gdb does not stop there again, but it does count the hit
and call `stop`.
"""

from __future__ import annotations

import re
from typing import Any

import gdb
from haltpoint_gdb_rounds import OnceACall


def is_sent_back() -> bool:
    """Whether the thread is at the mark that gdb left to resume it at."""
    place, thread = gdb.newest_frame().pc(), gdb.selected_thread().global_num
    mark = rf"step resume .*0x0*{place:x} .*\s+stop only in thread {thread}\b"
    return bool(re.search(mark, gdb.execute("maintenance info breakpoints", to_string=True)))


class Counted(OnceACall):
    """Keeps its own ignore count, which also lasts when the file's other breakpoints change."""

    skipped = hits = 0

    def __init__(self, **place: Any) -> None:
        super().__init__(**place)
        self.stop = self.is_due

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "condition":
            # gdb refuses to set one while the other is there, but it heeds both.
            self.__dict__.pop("stop", None)
            try:
                super().__setattr__(name, value)
            finally:
                self.__dict__["stop"] = self.is_due
        elif name != "ignore_count":
            super().__setattr__(name, value)
        elif value != self.skipped:
            self.skipped, self.hits = value, 0

    def is_due(self) -> bool:
        if self.is_round(gdb.newest_frame().pc()):
            return False
        if self.skipped:
            self.hits += not is_sent_back()
        return not self.skipped or self.hits > self.skipped
