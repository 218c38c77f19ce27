"""haltpoint's pydevd extension, which loads in every debugged process: the preview of values, and shortcuts.

The shortcuts touch private parts of pydevd to save time or mend a fault. Each is skipped when those parts have changed.
"""

from __future__ import annotations

import socket
import sys
import time
import warnings
from typing import Any

from _pydevd_bundle.pydevd_extension_api import DebuggerEventHandler, StrPresentationProvider
from haltpoint_preview import preview

# In a subprocess, debugpy takes this module for part of a second copy of pydevd.
warnings.filterwarnings("ignore", "incompatible copy of pydevd")


class Preview(StrPresentationProvider):  # type: ignore[misc]
    def can_provide(self, type_object: type, type_name: str) -> bool:
        return True

    def get_str(self, val: object) -> str:
        return preview(val)


class NoSleep:
    def __getattr__(self, name: str) -> Any:
        return (lambda seconds: None) if name == "sleep" else getattr(time, name)


def connect_quickly(pydevd: Any) -> None:
    """It sleeps 100 ms after starting its threads, and writes each header and body apart."""
    initialize_network, real_time = pydevd.PyDB.initialize_network, pydevd.time

    def initialize(self: object, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pydevd.time = NoSleep()
        try:
            initialize_network(self, sock, *args, **kwargs)
        finally:
            pydevd.time = real_time

    pydevd.PyDB.initialize_network = initialize


def wait_less(pydevd: Any) -> None:
    """Its threads nap up to 200 ms after a missed wake-up, and at exit it waits half a second for messages that nobody needs."""
    pydevd.TIMEOUT_FAST, pydevd.TIMEOUT_SLOW = min(pydevd.TIMEOUT_FAST, 0.002), min(pydevd.TIMEOUT_SLOW, 0.02)
    dispose = pydevd.PyDB.dispose_and_kill_all_pydevd_threads
    pydevd.PyDB.dispose_and_kill_all_pydevd_threads = lambda self, *args, **kwargs: dispose(self, False, 0)


def expect_blocked_threads(pydevd: Any) -> None:
    """It gives each thread half a second to suspend, which one in a system call never does."""
    pydevd.AbstractSingleNotificationBehavior.NOTIFY_OF_PAUSE_TIMEOUT = 0.1
    request_stack = pydevd.PyDevdAPI.request_stack
    pydevd.PyDevdAPI.request_stack = lambda *args, **kwargs: request_stack(*args, **{**kwargs, "timeout": 0.02})


def keep_every_hit(pydevd: Any) -> None:
    """A thread that is held on a breakpoint's line, because another thread stopped, would run on without a hit."""
    wait, held, hit = pydevd.PyDB.do_wait_suspend, pydevd.CMD_THREAD_SUSPEND, pydevd.CMD_SET_BREAK
    path_of = pydevd.get_abs_path_real_path_and_base_from_frame

    def wait_then_hit(self: Any, thread: Any, frame: Any, event: str, *args: Any, **kwargs: Any) -> None:
        was_held = event == "line" and thread.stop_reason == held
        wait(self, thread, frame, event, *args, **kwargs)
        info = thread.additional_info
        point = self.breakpoints.get(path_of(frame)[1], {}).get(frame.f_lineno) if was_held else None
        if not point or info.pydev_step_cmd != -1:
            return
        if not point.has_condition or self.handle_breakpoint_condition(info, point, frame):
            self.set_suspend(thread, hit, suspend_other_threads=True)
            wait(self, thread, frame, event, *args, **kwargs)

    pydevd.PyDB.do_wait_suspend = wait_then_hit


def keep_quiet(pydevd: Any) -> None:
    """Its remarks about itself would read as the program's error output."""
    pydevd.pydev_log.critical = lambda *args: None


class Shortcuts(DebuggerEventHandler):  # type: ignore[misc]
    def on_debugger_modules_loaded(self, **kwargs: Any) -> None:
        for shortcut in (connect_quickly, wait_less, expect_blocked_threads, keep_every_hit, keep_quiet):
            try:
                shortcut(sys.modules.get("pydevd") or sys.modules["__main__"])
            except Exception:
                continue
