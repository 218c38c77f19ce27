"""Evaluates what gdb cannot: indexes and sizes of library containers, whose methods are often inlined away.

Each is read through the library's printer and put back into the text, so gdb still does all the rest. Loaded at the
first expression that fails.
"""

from __future__ import annotations

import itertools
import re
from typing import Any

import gdb
from haltpoint_gdb import (
    DEPTH,
    RECORDS,
    REFERENCES,
    ROOM,
    entries,
    evaluate,
    hint_of,
    library_printer,
    read,
    stated_size,
    unquoted,
)

# An index, a size, or a group.
PART = re.compile(r"(?<=[\w)\]])\[|\.(?:len|size|is_empty|empty)\(\)|(?<![\w>])\(")
slots = itertools.cycle(range(256))


def outermost(text: str) -> str:
    """The text, at the same length, with what its brackets and quotes hold blanked."""
    depth, kept = 0, []
    for char in unquoted(text):
        depth -= char in ")]"
        kept.append("_" if depth else char)
        depth += char in "(["
    return "".join(kept)


def operand_before(text: str) -> str:
    """The name or group, with its fields, indexes and calls, that the text ends with."""
    code, depth, start = unquoted(text), 0, len(text)
    while start and (depth or code[start - 1] not in "(["):
        start -= 1
        depth += (code[start] in ")]") - (code[start] in "([")
    found = re.search(r"(?:[\w$]+|\(_*\))(?:(?:\.|->|::)\w+|\[_*\]|\(_*\))*$", outermost(text[start:]))
    return text[start + found.start() :] if found else ""


def followed(value: gdb.Value, codes: tuple[int, ...]) -> gdb.Value:
    while value.type.strip_typedefs().code in codes:
        value = value.referenced_value()
    return value


def printer_of(operand: str) -> Any:
    # In C++, an index on a pointer picks among containers.
    pointers = (gdb.TYPE_CODE_PTR,) if gdb.current_language() == "rust" else ()
    try:
        value = followed(gdb.parse_and_eval(operand), (*pointers, *REFERENCES))
    except gdb.error:
        return None
    return library_printer(value) if value.type.strip_typedefs().code in RECORDS else None


def element(printer: Any, index: str) -> gdb.Value | None:
    if hint_of(printer) == "map":
        key = index if index.startswith('"') else read(evaluate(index), ROOM, DEPTH)
        return next((item for name, item in entries(printer) if read(name, ROOM, DEPTH) == key), None)
    return next((item for _, item in entries(printer, int(evaluate(index)) % (1 << 62))), None)


def stand_in(value: gdb.Value) -> str:
    """By address where it has one, so that it can still be assigned to and watched."""
    name = f"_haltpoint{next(slots)}"
    gdb.set_convenience_variable(name, value if value.address is None else value.address)
    return f"${name}" if value.address is None else f"(*${name})"


def truth(holds: bool) -> str:
    return "(1==1)" if holds else "(1==0)"


def decide(expression: str) -> str | None:
    """Settles && and || from the left, since `i < v.len() && v[i] > 0` must not read past the end."""
    top = outermost(expression)
    if re.search(r"[?,]|[^=!<>]=[^=]|<<=|>>=", top):
        return None
    for operator, settles in (("||", True), ("&&", False)):
        at = top.find(operator)
        if at >= 0 and top[:at].strip():
            left = bool(evaluate(expression[:at]))
            return truth(left if left == settles else bool(evaluate(expression[at + 2 :])))
    return None


def resolve(text: str) -> str:
    if decided := decide(text):
        return decided
    at = 0
    names: dict[str, str] = {}  # What each stand-in was written as.
    while found := PART.search(unquoted(text), at):
        start, at = found.span()
        group = re.match(r"[(\[]_*[)\]]", outermost(text[start:]))
        if not group and found[0] in "([":
            break  # gdb tells of the open bracket.
        end = start + group.end() if group else at
        inside, operand, new = text[at : end - 1].strip(), "", None
        if found[0] == "(":
            new = decide(inside)
        elif printer := printer_of(operand := operand_before(text[:start])):
            if found[0] != "[":
                size = printer.to_string().length if hint_of(printer) == "string" else stated_size(printer)
                new = None if size is None else truth(size == 0) if "empty" in found[0] else f"({size})"
            elif hasattr(printer, "children"):
                written = re.sub(r"\(\*\$\w+\)", lambda name: names.get(name[0], name[0]), operand)
                item = element(printer, inside)
                if item is None:
                    raise gdb.error(f"{written} has no element {inside}")
                new = stand_in(item)
                names[new] = f"{written}[{inside}]"
        if new:
            text, at = text[: start - len(operand)] + new + text[end:], start - len(operand) + len(new)
    return text


def advice(text: str, error: str) -> str | None:
    """For a method that gdb cannot call, what can be read in its place."""
    name = re.search(r"(?:function named '.*::|evaluate function .*|method .*::)(\w+)(?:'| --|$)", error)
    call = name and re.search(rf"(?:\.|->){name[1]}\(", unquoted(text))
    if not name or not call:
        return None
    value = followed(gdb.parse_and_eval(operand_before(text[: call.start()])), (gdb.TYPE_CODE_PTR, *REFERENCES))
    kind = value.type.strip_typedefs()
    is_plain = kind.code in RECORDS and not library_printer(value)
    fields = [field.name for field in kind.fields() if field.name and not field.is_base_class] if is_plain else []
    instead = f"a field: {', '.join(fields[:12])}" if fields else "the value itself"
    return f"gdb cannot call {name[1]}(), which is inlined, generic or a trait's. Read {instead}"


def evaluate_in_parts(expression: str, error: gdb.error) -> gdb.Value:
    """`error` is what gdb said of the whole."""
    text = resolve(expression)
    if text != expression:
        try:
            return gdb.parse_and_eval(text)
        except gdb.error as later:
            error = later
    raise gdb.error(advice(text, str(error)) or str(error))
