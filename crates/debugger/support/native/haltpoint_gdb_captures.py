"""Reads a slice, string or trait object that a Rust closure has borrowed, which gdb takes for its first element."""

from __future__ import annotations

import re
from collections.abc import Callable

import gdb
from haltpoint_captures import BORROWED, reference

CLOSURE = re.compile(r"^([^<]*)\{closure#")
FRAME_POINTERS = ("rbp", "x29")


def environment(frame: gdb.Frame) -> gdb.Type | None:
    name, count = CLOSURE.subn(r"\1{closure_env#", frame.name() or "")
    try:
        return gdb.lookup_type(name) if count else None
    except gdb.error:
        return None


def wide_captures(frame: gdb.Frame) -> dict[str, gdb.Type]:
    """The variables that this frame's closure holds by a reference of two words, and the types of those."""
    kind = environment(frame)
    borrowed = (field for field in kind.fields() if field.name.startswith(BORROWED)) if kind else ()
    return {field.name[len(BORROWED) :]: field.type for field in borrowed if field.type.code != gdb.TYPE_CODE_PTR}


def word_at(address: int) -> int:
    try:
        return int(gdb.Value(address).cast(gdb.lookup_type("usize").pointer()).dereference())
    except gdb.error:
        return 0


def reader(symbol: gdb.Symbol, frame: gdb.Frame) -> Callable[[gdb.Frame], gdb.Value] | None:
    """Reads a local in any frame that is at this one's address. For any other than such a capture, there is none."""
    kind = None if symbol.is_argument else wide_captures(frame).get(symbol.name)
    if kind is None:
        return None
    frame.select()
    # A local of the closure's own may hide the capture.
    block = frame.block()
    while not block.function and all(own.name != symbol.name for own in block):
        block = block.superblock
    if not block.function:
        return None
    told = re.sub(r"\s+(?:\d+: )?", " ", gdb.execute(f"info address {symbol.name}", to_string=True))
    registers = [own.name for own in frame.architecture().registers("general") if own.name in FRAME_POINTERS]

    def read(frame: gdb.Frame) -> gdb.Value:
        first, bases = symbol.value(frame).address, (int(frame.read_register(name)) for name in ("sp", *registers))
        address = first is not None and reference(told, bases, int(first), word_at)
        if not address:
            raise gdb.error(f"the debug information has only the start of {symbol.name}")
        return gdb.Value(address).cast(kind.pointer()).dereference()

    return read
