"""Puts pydevd into a running Python process, connected straight to haltpoint.

Usage: haltpoint_attach.py PORT FALLBACK_FOLDER PID SCRATCH_FOLDER
"""

from __future__ import annotations

import os
import sys

from haltpoint_load import find_debugpy, import_debugpy

JOIN = """
import sys
if {support!r} not in sys.path:
    sys.path.append({support!r})
__import__('haltpoint_attach').join({port}, {fallback!r})
"""


def join(port: int, fallback: str) -> None:
    """Runs in the attached process."""
    import_debugpy(fallback)
    from debugpy.server import attach_pid_injected

    sys.modules["debugpy"].configure(subProcess=False)
    attach_pid_injected.attach(
        {"mode": "connect", "address": ("127.0.0.1", port), "log_to": None, "adapter_access_token": None}
    )


def main() -> None:
    port, fallback, pid, scratch = sys.argv[1:]
    package = find_debugpy(fallback)
    code = JOIN.format(support=os.path.dirname(__file__), fallback=os.path.dirname(package), port=int(port))
    script = os.path.join(scratch, "join.py")
    with open(script, "w", encoding="utf-8") as file:
        file.write(code)
    try:
        getattr(sys, "remote_exec")(int(pid), script)  # noqa: B009
    except (AttributeError, RuntimeError):
        import shutil

        if not shutil.which("gdb"):
            sys.exit("Before Python 3.14, attaching by pid needs gdb on PATH.")
        sys.path.append(os.path.join(package, "_vendored", "pydevd", "pydevd_attach_to_process"))
        # Its way in takes no quotes.
        __import__("add_code_to_python_process").run_python_code(
            int(pid), f"exec(bytes({list(code.encode())}))", connect_debugger_tracing=True
        )


if __name__ == "__main__":
    main()
