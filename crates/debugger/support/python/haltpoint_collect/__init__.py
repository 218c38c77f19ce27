"""Gathers values inside a traced program and writes them to haltpoint, which selects, redacts and formats them."""

import sys

from . import wire


def start(order: str) -> None:
    """The order is a literal that haltpoint wrote. Importing a parser would cost more than most traces."""
    spec = eval(order, {"__builtins__": {}, "true": True, "false": False, "null": None})
    if wire.connect(spec["mailbox"]):
        module = f"{__name__}.{spec['mode']}"
        __import__(module)
        sys.modules[module].start(spec)
