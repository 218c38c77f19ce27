"""Minimal stdio clients for MCP and DAP, with one deadline per message."""

from __future__ import annotations

import json
import os
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

PATIENCE_SECONDS = 180


class Failure(Exception):
    """A contestant gave a wrong answer, an error or no answer."""


class Child:
    """A process that we talk to over its stdin and stdout."""

    def __init__(self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], log: Path) -> None:
        self._log = log
        self._buffer = bytearray()
        self._transcript: list[str] = []
        self.started = time.perf_counter()
        with log.open("ab") as stderr:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        self._process.wait()
        self._stdout.close()
        with self._log.open("a") as log:
            log.writelines(self._transcript)

    def memory(self, field: str) -> int:
        """Bytes of this one process: `VmRSS` now, or `VmHWM` at its peak."""
        for line in Path(f"/proc/{self._process.pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024
        raise Failure(f"the process ended early; see {self._log}")

    def _write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def _fill(self) -> None:
        if not select.select([self._stdout], [], [], PATIENCE_SECONDS)[0]:
            raise Failure(f"silent for {PATIENCE_SECONDS} s; see {self._log}")
        chunk = os.read(self._stdout.fileno(), 1 << 16)
        if not chunk:
            raise Failure(f"the process closed its output; see {self._log}")
        self._buffer += chunk

    def _read(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def _read_through(self, mark: bytes) -> bytes:
        while (index := self._buffer.find(mark)) < 0:
            self._fill()
        return self._read(index + len(mark))


class Mcp(Child):
    """An MCP server. Totals its tool calls, their time and the bytes of their text."""

    seconds = 0.0
    calls = 0
    reply_bytes = 0
    _last_id = 0

    def handshake(self) -> Json:
        """Initializes the connection and returns the result of tools/list."""
        self._request(
            "initialize",
            {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "clientInfo": {"name": "bench", "version": "1"},
            },
        )
        self._send({"method": "notifications/initialized"})
        return self._request("tools/list", {})

    def call(self, tool: str, **arguments: object) -> str:
        start = time.perf_counter()
        result = self._request("tools/call", {"name": tool, "arguments": arguments})
        self.seconds += time.perf_counter() - start
        text = "".join(block.get("text", "") for block in result["content"])
        self.calls += 1
        self.reply_bytes += len(text.encode())
        self._transcript.append(f">>> {tool} {json.dumps(arguments)}\n{text}\n")
        if result.get("isError"):
            raise Failure(f"{tool} failed: {text}")
        return text

    def _send(self, message: Json) -> None:
        self._write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _request(self, method: str, params: Json) -> Json:
        self._last_id += 1
        self._send({"id": self._last_id, "method": method, "params": params})
        while True:
            message = json.loads(self._read_through(b"\n"))
            if "method" in message or message.get("id") != self._last_id:
                continue
            if "error" in message:
                raise Failure(f"{method} failed: {message['error']}")
            result: Json = message["result"]
            return result


class Dap(Child):
    """A debug adapter."""

    _last_seq = 0

    def send(self, command: str, **arguments: object) -> None:
        self._last_seq += 1
        request = {"type": "request", "command": command, "arguments": arguments}
        body = json.dumps({"seq": self._last_seq, **request}).encode()
        self._write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def until(self, name: str) -> list[Json]:
        """Every message up to the event, or the response to the command, `name`."""
        messages = []
        while True:
            header = self._read_through(b"\r\n\r\n")
            message = json.loads(self._read(int(header.split(b":")[1])))
            if message["type"] == "response" and not message["success"]:
                raise Failure(f"{message['command']} failed: {message}")
            messages.append(message)
            if name in (message.get("event"), message.get("command")):
                return messages
