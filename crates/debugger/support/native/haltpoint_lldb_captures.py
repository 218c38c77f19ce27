"""Reads a slice, string or trait object that a Rust closure has borrowed, which lldb takes for its first element.

`haltpoint-captures THREAD LEVEL` gives, for each such variable of a frame, the name of a copy of the whole reference.
"""

from __future__ import annotations

import json
import re
from typing import Any

import lldb
from haltpoint_captures import BORROWED, reference

# By the closure's symbol, the variables that it holds by a reference of two words, and the types of those.
wide: dict[str, dict[str, Any]] = {}


def environments(frame: Any, names: set[str]) -> list[Any]:
    """lldb does not tell which is a closure's, so they go by the function around it and by their fields."""
    around = re.search(r"(\w+)::_\$u7b\$", frame.GetFunction().GetName() or "")
    if not around:
        return []
    path = re.compile(rf"[^<]*::{around[1]}::[^<]*\{{closure_env#")
    # That of a generic function may be in another unit.
    for holder in (frame.GetCompileUnit(), frame.GetModule()):
        named = (kind for kind in holder.GetTypes(lldb.eTypeClassStruct) if path.match(kind.GetName()))
        if found := [kind for kind in named if {own.name.replace(BORROWED, "", 1) for own in kind.fields} <= names]:
            return found
    return []


def wide_captures(frame: Any) -> dict[str, Any]:
    block = frame.GetFunction().GetBlock()
    own = {value.GetName(): value.GetType() for value in block.GetVariables(frame, False, True, False, 0)}
    found = {}
    for field in (field for kind in environments(frame, set(own)) for field in kind.fields) if own else ():
        name, held = field.name.replace(BORROWED, "", 1), field.GetType()
        first = held.GetFieldAtIndex(0).GetType().GetPointeeType().GetCanonicalType()
        if name != field.name and not held.IsPointerType() and first.name == own[name].GetCanonicalType().name:
            found[name] = held
    return found


def stand_ins(debugger: Any, frame: Any) -> dict[str, str | None]:
    process, symbol = frame.GetThread().GetProcess(), frame.GetFunction().GetMangledName()
    if symbol not in wide:
        wide[symbol] = wide_captures(frame)
    if not wide[symbol]:
        return {}

    def word_at(address: int) -> int:
        return int(process.ReadPointerFromMemory(address, lldb.SBError()))

    told = lldb.SBCommandReturnObject()
    found: dict[str, str | None] = {}
    debugger.GetCommandInterpreter().HandleCommand(f"image lookup -v -a {frame.GetPC() - bool(frame.idx)}", told)
    for name, kind in wide[symbol].items():
        locations = re.findall(rf'name = "{name}", .*location = (.*)', told.GetOutput())
        # A local of the closure's own may hide the capture.
        if len(locations) == 1:
            first = frame.FindVariable(name).GetLoadAddress()
            found[name] = None
            if address := reference(locations[0], (frame.GetSP(), frame.GetFP()), first, word_at):
                whole = process.target.CreateValueFromAddress(name, lldb.SBAddress(address, process.target), kind)
                found[name] = whole.Persist().GetName()
    return found


def command(debugger: Any, argument: str, context: Any, result: Any, _: object) -> None:
    thread, level = map(int, argument.split())
    result.Print("\x1d" + json.dumps(stand_ins(debugger, context.process.GetThreadByID(thread).GetFrameAtIndex(level))))


def __lldb_init_module(debugger: Any, _: object) -> None:
    wide.clear()
    debugger.HandleCommand(f"command script add --overwrite -f {__name__}.command haltpoint-captures")
