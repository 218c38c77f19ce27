//! The protocol, as clients of both eras use it.

use serde_json::{Value, json};

use crate::harness::*;

fn assert_portable(schema: &Value) {
    for keyword in ["$ref", "$defs", "oneOf", "anyOf", "allOf"] {
        assert!(schema.get(keyword).is_none(), "{schema}");
    }
    let kind = schema["type"].as_str().unwrap_or_else(|| panic!("one scalar type: {schema}"));
    assert!(kind == "string" || schema.get("enum").is_none(), "{schema}");
    if kind == "array" {
        assert_portable(&schema["items"]);
    }
    schema["properties"].as_object().into_iter().flatten().for_each(|(_, property)| assert_portable(property));
}

#[test]
fn the_tool_list_is_small_portable_annotated_and_never_changes() {
    let project = Project::with_examples();
    let mut client = project.serve();
    let listed = client.request("tools/list", json!({}));
    assert!(listed.to_string().len() <= 10_000, "{} bytes", listed.to_string().len());
    for tool in list(&listed["tools"]) {
        assert_eq!(tool["inputSchema"]["type"], "object");
        assert_portable(&tool["inputSchema"]);
        assert!(
            ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
                .iter()
                .all(|hint| tool["annotations"][hint].is_boolean())
        );
    }
    if has_debugpy() {
        client.call("start_debugging", json!({ "program": "combo.py", "stopOnEntry": true }));
        assert_eq!(client.request("tools/list", json!({})), listed);
    }
}

#[test]
fn a_modern_client_needs_no_initialize() {
    let project = Project::with_examples();
    let mut client = Client::spawn(project.command(BINARY).arg("serve"));
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "0" } });
    let discovered = client.request("server/discover", json!({ "_meta": meta }));
    assert_has(&discovered, &["2026-07-28", "2025-11-25", "Start with trace"]);
    let listed = client.request("tools/list", json!({ "_meta": meta }));
    assert!(
        listed["resultType"] == "complete" && listed["ttlMs"].is_number() && listed["cacheScope"].is_string(),
        "{listed}"
    );
    let result = client.request(
        "tools/call",
        json!({ "_meta": meta, "name": "trace", "arguments": { "program": "combo.py", "at": "combo.py:9" } }),
    );
    assert!(list(&result["content"]).len() == 1 && result.get("structuredContent").is_none());
    assert_has(&result["content"][0]["text"], &["7 hits"]);
}

#[test]
fn json_comes_twice_and_arguments_are_taken_as_clients_send_them() {
    let project = Project::with_examples();
    let arguments = json!({ "fileFullPath": "combo.py", "workingDirectory": ".", "at": "combo.py:9", "show": "points, max(1, combo)",
        "limit": "7", "when": "", "env": null, "args": "", "timeoutMs": 20000.0 });
    let result = project.serve().request("tools/call", json!({ "name": "trace", "arguments": arguments }));
    assert_eq!(result["structuredContent"].to_string(), result["content"][0]["text"]);
    assert_eq!(result["structuredContent"]["columns"], json!(["#", "points", "max(1, combo)"]));
}

#[test]
fn a_wait_sends_progress_and_cancelling_it_keeps_the_session_but_ends_a_trace() {
    let project = Project::with(&[(
        "main.py",
        "import sys, time\nprint('{\"id\": 2}', sys.stdin.read())\ntime.sleep(987)  # HERE\n",
    )]);
    let mut client = project.serve();
    let trace = |timeout: u64| json!({ "name": "trace", "arguments": { "program": "main.py", "at": "main.py:HERE", "timeoutMs": timeout }, "_meta": { "progressToken": "p" } });
    client.request("tools/call", trace(4500));
    let beats: Vec<f64> =
        client.notifications.iter().filter_map(|message| message["params"]["progress"].as_f64()).collect();
    assert!(beats.len() >= 2 && beats.is_sorted_by(|a, b| a < b), "{beats:?}");

    let cancel = |client: &mut Client, id: u64| {
        client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }))
    };
    let id = client.begin("tools/call", trace(600_000));
    eventually("the program starts", || project.processes().len() == 2);
    cancel(&mut client, id);
    eventually("the program ends", || project.processes().len() == 1);
    if has_debugpy() {
        client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:HERE"] }));
        let id = client.begin("tools/call", json!({ "name": "resume", "arguments": { "timeoutMs": 600_000 } }));
        eventually("it runs", || client.call("get_debug_status", json!({}))["state"] == "running");
        cancel(&mut client, id);
        assert_eq!(client.call("get_debug_status", json!({}))["state"], "running");
    }
}

#[test]
fn the_official_sdk_finds_the_combo_bug() {
    let project = Project::with_examples();
    let script = repository().join("crates/haltpoint/tests/peers/sdk_client.py");
    for (program, at, adapter) in crate::trace_lines::examples().into_iter().filter(|_| has_debugpy()) {
        let output = project
            .command(tools("venv/bin/python"))
            .arg(&script)
            .args([BINARY, program, at])
            .args(adapter)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_has(
            String::from_utf8_lossy(&output.stdout),
            &["trace ", "3  0       2\n6  0       4", "points = 0", "combo = 2"],
        );
    }
}
