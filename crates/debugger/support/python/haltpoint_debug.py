"""Runs a script or module under pydevd, connected straight to haltpoint.

Usage: haltpoint_debug.py PORT FALLBACK_FOLDER (SCRIPT | -m MODULE) [ARG...]

The shortcuts touch private parts of debugpy and only save time. Each is skipped when those parts have changed.
"""

from __future__ import annotations

import os
import runpy
import sys
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# pydevd imports these for its interactive console, which takes longer than the rest of it.
UNUSED = ("xmlrpc", "xmlrpc.client", "xmlrpc.server", "http.server")


class Unused(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return sys.modules.get(f"{self.__name__}.{name}", object)


class NoFirstSleep:
    """Stands in for `time` while pydevd starts its threads, for which it sleeps 100 ms."""

    def __getattr__(self, name: str) -> Any:
        import time

        return (lambda seconds: None) if name == "sleep" else getattr(time, name)


def import_debugpy(fallback: str) -> Any:
    import importlib.util

    if importlib.util.find_spec("debugpy") is None:
        sys.path.append(fallback)
    if importlib.util.find_spec("debugpy") is None:
        sys.exit("haltpoint: debugpy is missing")
    stubs = {name: Unused(name) for name in UNUSED if name not in sys.modules}
    sys.modules.update(stubs)
    try:
        import debugpy.server.api
    except Exception:
        for name in [name for name in sys.modules if name in stubs or "pydev" in name or "debugpy" in name]:
            del sys.modules[name]
        import debugpy.server.api
    for name, stub in stubs.items():
        if sys.modules.get(name) is stub:
            del sys.modules[name]
    return debugpy


def take_shortcuts(debugpy: Any) -> None:
    import socket

    pydevd: Any = sys.modules["pydevd"]
    # It reads the metadata of every installed package, even with logging off.
    debugpy.common.log.describe_environment = lambda header: None
    initialize_network = pydevd.PyDB.initialize_network
    real_time = pydevd.time

    def initialize_quickly(self: object, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pydevd.time = NoFirstSleep()
        try:
            initialize_network(self, sock, *args, **kwargs)
        finally:
            pydevd.time = real_time

    pydevd.PyDB.initialize_network = initialize_quickly
    # At exit it waits half a second for its own threads, whose messages we no longer need.
    pydevd.PyDB._PyDB__wait_for_threads_to_finish = lambda self, timeout: None


def print_own_frames(kind: type[BaseException], error: BaseException, trace: types.TracebackType | None) -> None:
    """Prints the traceback that the program would print without us."""
    while trace and trace.tb_frame.f_globals.get("__file__") in (__file__, runpy.__file__):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def main() -> None:
    port, fallback, *command = sys.argv[1:]
    debugpy = import_debugpy(fallback)
    try:
        take_shortcuts(debugpy)
    except Exception:
        pass
    is_module = command[0] == "-m"
    sys.argv = command[1:] if is_module else command
    debugpy.connect(("127.0.0.1", int(port)))
    debugpy.wait_for_client()
    sys.excepthook = print_own_frames
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(command[0]))
    if is_module:
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    main()
