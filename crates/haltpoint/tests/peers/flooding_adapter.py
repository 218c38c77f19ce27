"""A debug adapter that sends a great deal, in the way that its argument names."""

import contextlib
import sys

from scripted_wire import event, requests, respond

MODE = sys.argv[1]
LINE = "x" * 2000 + "\n"


def item(number):
    name, value = str(number), str(number * 2)
    return {"name": name, "value": value, "type": "int", "evaluateName": f"items[{name}]", "variablesReference": 0}


def answer(command, arguments):
    if command == "initialize":
        return {"supportsConfigurationDoneRequest": True}
    if command == "launch":
        event("initialized")
    elif command == "configurationDone" and MODE != "idles":
        for _ in range(60_000 if MODE == "floods" else 0):
            event("output", category="stdout", output=LINE)
        event("output", category="stdout", output="the last line\n")
        event("stopped", reason="pause", threadId=1)
    elif command == "stackTrace":
        while MODE == "buries":
            event("output", category="stdout", output=LINE * 20)
        return {"stackFrames": [{"id": 1, "name": "main", "line": 1}], "zeros": [0] * (15_000_000 * (MODE == "widens"))}
    elif command == "evaluate":
        return {"result": "list", "variablesReference": 7}
    elif command == "variables" and arguments["variablesReference"] == 7:
        return {"variables": [item(number) for number in range(100_000)]}
    return None


with contextlib.suppress(BrokenPipeError):
    for request in requests():
        respond(request, answer(request["command"], request["arguments"]))
