//! More calls, events and unread replies than a server keeps.

use std::io::ErrorKind::WouldBlock;
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_setfl};

use super::*;

#[test]
fn a_full_server_refuses_calls_and_still_cancels_and_stops() {
    let project = with_adapter("flooding_adapter.py", "idles");
    let mut client = serve(&project, &["--config", "c.json"]);
    assert_has(client.text("start_debugging", json!({ "program": "main.toy", "timeoutMs": 1 })), &["running"]);
    let wait = json!({ "name": "get_debug_status", "arguments": { "waitForPauseSeconds": 600 } });
    let mut waiting: Vec<u64> = (0..1025).map(|_| client.begin("tools/call", wait.clone())).collect();
    let refused = client.message();
    assert_has(&refused["result"], &["The server is full", "1024", "stop_debugging"]);
    waiting.retain(|id| refused["id"] != *id);

    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": waiting.pop() } }));
    let echo = json!({ "name": "echo_test", "arguments": { "message": "x" } });
    eventually("a place is free", || client.request("tools/call", echo.clone())["isError"] != true);
    waiting.extend([client.begin("tools/call", wait.clone()), client.begin("tools/call", wait)]);
    let refused = client.message();
    assert_has(&refused["result"], &["The server is full"]);
    waiting.retain(|id| refused["id"] != *id);

    waiting.push(client.begin("tools/call", json!({ "name": "stop_debugging" })));
    while !waiting.is_empty() {
        let reply = client.message();
        assert!(!reply.to_string().contains("is full"), "{reply}");
        waiting.retain(|id| reply["id"] != *id);
    }
    assert_alive(&mut client);
}

#[test]
fn a_client_that_reads_no_replies_is_held_up_and_loses_none() {
    let project = Project::new();
    let mut client = serve(&project, &[]);
    let mut input = client.server.stdin.as_ref().unwrap();
    fcntl_setfl(input, OFlags::NONBLOCK).unwrap();
    // A slow machine only ends this sooner.
    let (mut sent, mut refusals) = (0, 0);
    while refusals < 10 && sent < 30_000 {
        match input.write(format!("{}\n", json!({ "jsonrpc": "2.0", "id": sent, "method": "ping" })).as_bytes()) {
            Err(error) if error.kind() == WouldBlock => {
                refusals += 1;
                std::thread::sleep(Duration::from_millis(50));
            }
            written => (sent, refusals) = (written.map(|_| sent + 1).unwrap(), 0),
        }
    }
    let mut answered: Vec<u64> = (0..sent).map(|_| client.message()["id"].as_u64().unwrap()).collect();
    answered.sort_unstable();
    assert!(answered.into_iter().eq(0..sent));
    assert!(sent < 30_000, "the server read on");
}

#[test]
fn an_adapter_that_floods_is_slowed_down_and_heard_to_the_end() {
    let project = with_adapter("flooding_adapter.py", "floods");
    let mut client = serve(&project, &["--config", "c.json"]);
    let stop = client.text("start_debugging", json!({ "program": "main.toy", "timeoutMs": 120_000 }));
    assert_has(stop, &["the last line", "main"]);
}
