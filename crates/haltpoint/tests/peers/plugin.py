"""A plugin that misbehaves on request. Its argument is how it starts: plain, modern, dies or mute."""

import json
import os
import subprocess
import sys
import time

MODE = sys.argv[1]
SCHEMA = {
    "type": "object",
    "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
    "properties": {
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}], "description": "at most"},
        "name": {"type": ["string", "null"]},
        "node": {"$ref": "#/$defs/Node"},
        "tags": {"type": "array"},
    },
    "required": ["node"],
}


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(name, arguments):
    if name == "crash":
        # A child that keeps the plugin's output open.
        subprocess.Popen(["sleep", "600"])
        print("cannot log in with", os.environ.get("DB_PASSWORD"), file=sys.stderr)
        sys.exit(3)
    if name == "hang":
        time.sleep(600)
    if name == "flood" and "zeros" in arguments:
        return {**text("zeros"), "structuredContent": {"zeros": [0] * arguments["zeros"]}}
    if name == "flood" and "listed" in arguments:
        return text(json.dumps([0] * arguments["listed"]))
    if name == "flood":
        return text("word " * arguments["words"])
    if name == "environment":
        return text(json.dumps({"pid": os.getpid(), **os.environ}))
    return arguments


def answer(method, params):
    if method == "initialize" and MODE != "modern":
        about = {"name": "faulty", "version": "0"}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}
    if method == "tools/list":
        names = ["crash", "hang", "flood", "environment", "say.back", "trace"]
        return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in names]}
    return call(params["name"], params["arguments"]) if method == "tools/call" else None


if MODE == "dies":
    sys.exit("no licence file")
if MODE == "mute":
    time.sleep(600)
print("starting up, on the wrong stream", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message and "method" in message:
        result = answer(message["method"], message.get("params"))
        if result is None:
            reply = {"error": {"code": -32601, "message": "unknown"}}
        else:
            reply = {"result": {"resultType": "complete", **result} if MODE == "modern" else result}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
