"""Logpoints of the stock debug adapters, driven directly over DAP."""

from __future__ import annotations

import time

from lab import LOGS, Lab, Program, Rows, log_message, logged_rows
from wire import Dap


class Stock:
    name = "stock"

    def __init__(self, lab: Lab, program: Program) -> None:
        self.lab, self.program = lab, program
        self.adapter = "debugpy" if program.is_python else "lldb-dap"
        self.label = f"{self.adapter} logpoint"

    def log(self, names: list[str], args: list[str]) -> tuple[float, Rows]:
        """The seconds from starting the adapter to the last row, and the rows."""
        lab, program = self.lab, self.program
        command = lab.adapter_command(self.adapter)
        launch = lab.launch_arguments(self.adapter, program)
        logpoint = {"line": program.line, "logMessage": log_message(names)}
        # debugpy drops the rows still queued at exit; a stop comes after them all.
        end = {"line": program.line_of("return total")}
        with Dap(command, lab.project, lab.env, LOGS / f"{self.adapter}.log") as dap:
            dap.send(
                "initialize",
                adapterID=self.adapter,
                pathFormat="path",
                linesStartAt1=True,
                columnsStartAt1=True,
            )
            dap.until("initialize")
            dap.send("launch", args=args, **launch)
            dap.until("initialized")
            source = {"path": str(program.source)}
            dap.send("setBreakpoints", source=source, breakpoints=[logpoint, end])
            dap.until("setBreakpoints")
            dap.send("configurationDone")
            messages = dap.until("stopped")
            seconds = time.perf_counter() - dap.started
            dap.send("disconnect", terminateDebuggee=True)
            dap.until("disconnect")
        output = (m["body"]["output"] for m in messages if m.get("event") == "output")
        return seconds, logged_rows("".join(output))
