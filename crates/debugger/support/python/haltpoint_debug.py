"""Runs a script or module under pydevd, connected straight to haltpoint.

Usage: haltpoint_debug.py PORT FALLBACK_FOLDER (SCRIPT | -m MODULE) [ARG...]
"""

from __future__ import annotations

import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType


def print_own_frames(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints the traceback that the program would print without us."""
    own = main.__code__.co_filename, sys.modules["runpy"].run_path.__code__.co_filename
    while trace and trace.tb_frame.f_code.co_filename in own:
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def main() -> None:
    port, fallback, *command = sys.argv[1:]
    # Loading makes no garbage, and looking for some takes a tenth of the time.
    gc.disable()
    if getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path.insert(0, os.path.dirname(__file__))
    # Our own modules keep their compiled form, whatever the program wants for its.
    wanted, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    from haltpoint_load import import_debugpy

    sys.dont_write_bytecode = wanted
    debugpy = import_debugpy(fallback)
    import runpy

    gc.freeze()
    gc.enable()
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
