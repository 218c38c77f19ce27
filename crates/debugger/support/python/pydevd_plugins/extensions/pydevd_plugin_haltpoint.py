"""haltpoint's pydevd extension, which loads in every debugged process: the preview of values, and shortcuts.

The shortcuts touch private parts of pydevd to save time or mend a fault. Each is skipped when those parts have changed.
"""

from __future__ import annotations

import functools
import socket
import sys
import time
import warnings
from time import monotonic as clock
from typing import Any

from _pydevd_bundle.pydevd_extension_api import DebuggerEventHandler, StrPresentationProvider
from haltpoint_failures import stop_at_failed_tests
from haltpoint_preview import preview

# In a subprocess, debugpy takes this module for part of a second copy of pydevd.
warnings.filterwarnings("ignore", "incompatible copy of pydevd")
stop_at_failed_tests()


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


def connect_without_codec(pydevd: Any) -> None:
    """An address in text would need the codec for international host names."""
    connect = pydevd.start_client
    pydevd.start_client = lambda host, port: connect(host.encode() if host == "127.0.0.1" else host, port)


def leave_subprocess_unloaded(pydevd: Any) -> None:
    """It imports that module to patch its copy of `fork_exec`. Imported later, the module copies the patched one."""
    patches: Any = sys.modules["_pydev_bundle.pydev_monkey"]
    patch = patches.patch_new_process_functions

    def patch_the_rest() -> None:
        nothing = type(sys)("subprocess")
        sys.modules.setdefault("subprocess", nothing)
        try:
            patch()
        finally:
            if sys.modules["subprocess"] is nothing:
                del sys.modules["subprocess"]

    patches.patch_new_process_functions = patch_the_rest


def wait_less(pydevd: Any) -> None:
    """Its threads nap up to 200 ms after a missed wake-up, and at exit it waits half a second for messages that nobody needs."""
    pydevd.TIMEOUT_FAST, pydevd.TIMEOUT_SLOW = min(pydevd.TIMEOUT_FAST, 0.002), min(pydevd.TIMEOUT_SLOW, 0.02)
    dispose = pydevd.PyDB.dispose_and_kill_all_pydevd_threads
    pydevd.PyDB.dispose_and_kill_all_pydevd_threads = lambda self, *args, **kwargs: dispose(self, False, 0)


def expect_blocked_threads(pydevd: Any) -> None:
    """It gives each thread in turn half a second to suspend, which one in a system call never does."""
    pydevd.AbstractSingleNotificationBehavior.NOTIFY_OF_PAUSE_TIMEOUT = 0.1
    request_stack, set_suspend = pydevd.PyDevdAPI.request_stack, pydevd.PyDB.set_suspend
    deadline = 0.0

    def suspend(*args: Any, **kwargs: Any) -> Any:
        nonlocal deadline
        deadline = 0.0
        return set_suspend(*args, **kwargs)

    def request(api: object, debugger: Any, seq: int, thread: str, *args: Any, **kwargs: Any) -> None:
        """All threads were asked to suspend at once, so one wait does for all."""
        nonlocal deadline
        if not deadline and debugger.suspended_frames_manager.get_frames_list(thread) is None:
            deadline = clock() + 0.02
        request_stack(api, debugger, seq, thread, *args, **{**kwargs, "timeout": max(deadline - clock(), 0)})

    pydevd.PyDevdAPI.request_stack, pydevd.PyDB.set_suspend = request, suspend


def compile_once(pydevd: Any) -> None:
    """For each breakpoint of a file it compiles the whole file, and does so again whenever one of them changes."""
    api = sys.modules[pydevd.PyDevdAPI.__module__]
    code_lines = api._get_code_lines

    @functools.lru_cache(maxsize=64)
    def of_version(path: str, content: bytes) -> list[int]:
        return sorted(set(code_lines(path)))

    def remembered(source: object) -> Any:
        if not isinstance(source, str):
            return code_lines(source)
        with open(source, "rb") as file:
            return of_version(source, file.read())

    vars(api).update(_get_code_lines=remembered)


def retrace_once(pydevd: Any) -> None:
    """After each breakpoint of a request it goes through every frame of every thread."""
    requests, changed = pydevd.PyDevJsonCommandProcessor, pydevd.PyDB.on_breakpoints_changed
    set_breakpoints = requests.on_setbreakpoints_request

    def set_all(self: object, debugger: Any, request: Any) -> Any:
        debugger.on_breakpoints_changed = lambda removed=False: changed(debugger, True)
        try:
            return set_breakpoints(self, debugger, request)
        finally:
            # A subprocess loads this extension twice, and the inner call has taken it away already.
            vars(debugger).pop("on_breakpoints_changed", None)
            changed(debugger, not request.arguments.breakpoints)

    requests.on_setbreakpoints_request = set_all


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


def continue_every_thread(pydevd: Any) -> None:
    """Older versions continue only the thread that is named, and count on debugpy's adapter to name them all."""
    requests = pydevd.PyDevJsonCommandProcessor
    resume = requests.on_continue_request

    def resume_all(self: object, debugger: Any, request: Any) -> Any:
        if debugger.multi_threads_single_notification:
            request.arguments.threadId = "*"
        return resume(self, debugger, request)

    requests.on_continue_request = resume_all


def keep_quiet(pydevd: Any) -> None:
    """Its remarks about itself would read as the program's error output."""
    pydevd.pydev_log.critical = lambda *args: None


SHORTCUTS = (
    connect_quickly,
    connect_without_codec,
    leave_subprocess_unloaded,
    wait_less,
    expect_blocked_threads,
    compile_once,
    retrace_once,
    keep_every_hit,
    continue_every_thread,
    keep_quiet,
)


class Shortcuts(DebuggerEventHandler):  # type: ignore[misc]
    def on_debugger_modules_loaded(self, **kwargs: Any) -> None:
        for shortcut in SHORTCUTS:
            try:
                shortcut(sys.modules.get("pydevd") or sys.modules["__main__"])
            except Exception:
                continue
