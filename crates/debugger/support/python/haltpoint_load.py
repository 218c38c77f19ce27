"""Finds and imports debugpy, which is most of the time that a launch takes."""

from __future__ import annotations

import os
import sys

from haltpoint_compiled import Compiled, find
from haltpoint_deferred import Deferring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def find_debugpy(fallback: str) -> str:
    """The package's folder: the interpreter's own, or else the one that it borrows."""
    spec = find("debugpy") or find("debugpy", [fallback])
    if not spec or not spec.origin:
        sys.exit("haltpoint: debugpy is missing")
    return str(os.path.dirname(spec.origin))


def import_debugpy(fallback: str) -> Any:
    package, before = find_debugpy(fallback), set(sys.modules)
    sys.path.append(fallback)
    try:
        with Compiled(package), Deferring():
            import debugpy.server.api
    except Exception:
        # Its internals are not as expected, so it is loaded again the ordinary way.
        for name in [name for name in sys.modules.keys() - before if "pydev" in name or "debugpy" in name]:
            del sys.modules[name]
        import debugpy.server.api
    # The folder may hold other packages, which the program must not come to see.
    del sys.path[-1 - sys.path[::-1].index(fallback)]
    # It reads the metadata of every installed package, even with logging off.
    if log := sys.modules.get("debugpy.common.log"):
        vars(log).update(describe_environment=lambda header: None)
    return debugpy
