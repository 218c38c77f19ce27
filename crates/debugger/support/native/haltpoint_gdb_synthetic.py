"""Keeps gdb from computing with a synthetic pointer. Loaded at the first expression that is more than a name.

Optimised code may keep what a pointer leads to and drop the pointer. gdb can follow such a one, but in any other use
takes it for null. It never is null, so a test for that gets a stand-in, and the other uses are refused.
"""

from __future__ import annotations

import re

import gdb
from haltpoint_gdb import RECORDS, is_synthetic, local_symbol, unquoted

PATH = re.compile(r"(?<![\w$.:])(?<!->)[A-Za-z_]\w*(?:(?:\.|->)\w+)*")
NULL, JOIN = r"\b(?:0|NULL|nullptr)\b", r"(?:&&|\|\|)"
# These match the expression without spaces, with @ for the pointer.
HARMLESS = re.compile(r"^@$|\*@|@\[|sizeof\(?@")
NULL_TEST = re.compile(rf"!@|@[=!]={NULL}|{NULL}[=!]=@|(?:^|\(|{JOIN})@(?:{JOIN}|\?)|{JOIN}@(?:$|\))")


def leads_to_synthetic(path: str) -> bool:
    name, *fields = re.split(r"\.|->", path)
    try:
        frame = gdb.selected_frame()
        symbol = local_symbol(name, frame)
        if not symbol or symbol.type.strip_typedefs().code == gdb.TYPE_CODE_INT:
            return False
        value = symbol.value(frame)
        for field in fields:
            if value.type.strip_typedefs().code not in RECORDS:
                value = value.referenced_value()
            value = value[field]
        return is_synthetic(value)
    except gdb.error:
        return False  # The expression itself tells what is wrong.


def guarded(expression: str) -> str:
    code = unquoted(expression)
    for path in reversed(list(PATH.finditer(code))):
        if not leads_to_synthetic(path[0]):
            continue
        use = re.sub(r"\s", "", f"{code[: path.start()]}@{code[path.end() :]}")
        if HARMLESS.search(use):
            continue
        if not NULL_TEST.search(use):
            raise gdb.error(f"the compiler kept no address for {path[0]}, only what it points to. Read *{path[0]}")
        expression = f"{expression[: path.start()]}((void*)1){expression[path.end() :]}"
    return expression
