"""Samples where a program spends CPU time, or holds memory.

Records, where `frames` is file, line and function in turn, innermost first:
  P microseconds frames       CPU time that a thread used since the last sample
  M bytes                     a larger heap than any before; its sites follow
  A bytes blocks frames
"""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

INTERVAL = 0.002
MAX_FRAMES = 64
HEAP_FRAMES = 10
HEAP_SITES = 300
GROWTH = 1.5


def line_before(frame: FrameType) -> int:
    """A jump at the end of a loop, which is where a thread is often caught, may have no line of its own."""
    lines = [line for start, _, line in frame.f_code.co_lines() if line and start <= frame.f_lasti]
    return lines[-1] if lines else frame.f_code.co_firstlineno


def sample_cpu() -> None:
    me = _thread.get_ident()
    used: dict[int, float] = {}
    while True:
        time.sleep(INTERVAL)
        for thread, top in sys._current_frames().items():
            try:
                now = time.clock_gettime(time.pthread_getcpuclockid(thread)) if thread != me else 0
            except AttributeError:
                now = time.monotonic() if thread != me else 0  # no clock for a thread here, so waiting counts
            except OSError:
                continue
            spent, used[thread] = now - used.get(thread, now), now
            fields = ["P", str(int(spent * 1e6))]
            frame: FrameType | None = top
            while frame and len(fields) < MAX_FRAMES * 3:
                fields += (wire.real_path(frame.f_code.co_filename), str(frame.f_lineno or line_before(frame)), frame.f_code.co_name)
                frame = frame.f_back
            if spent > INTERVAL / 10:
                wire.send(fields)
        del top, frame


def sample_memory() -> None:
    tracemalloc = __import__("_tracemalloc")
    turn, largest = _thread.allocate_lock(), 0

    def look(growth: float) -> None:
        nonlocal largest
        with turn:
            if tracemalloc.get_traced_memory()[0] <= largest * growth:
                return
            largest = tracemalloc.get_traced_memory()[0]
            sites: dict[int, list[Any]] = {}
            for trace in tracemalloc._get_traces():
                size, frames = trace[1], trace[2]
                site = sites.get(id(frames)) or sites.setdefault(id(frames), [0, 0, frames])
                site[0] += size
                site[1] += 1
            wire.send(["M", str(largest)])
            for size, blocks, frames in sorted(sites.values(), key=lambda site: -site[0])[:HEAP_SITES]:
                places = [part for file, line in frames for part in (wire.real_path(file), str(line), "")]
                wire.send(["A", str(size), str(blocks), *places])

    def keep_looking() -> None:
        while True:
            time.sleep(INTERVAL)
            look(GROWTH)

    tracemalloc.start(HEAP_FRAMES)
    atexit.register(look, 1)
    _thread.start_new_thread(keep_looking, ())


def start(spec: dict[str, Any]) -> None:
    if spec["kind"] == "memory":
        # One heap is measured: that of the first process.
        del os.environ["HALTPOINT_COLLECT"]
        sample_memory()
    else:
        # The sampler gets its turn only when the running thread lets go of the interpreter.
        sys.setswitchinterval(INTERVAL / 2)
        _thread.start_new_thread(sample_cpu, ())
        os.register_at_fork(after_in_child=lambda: _thread.start_new_thread(sample_cpu, ()))
