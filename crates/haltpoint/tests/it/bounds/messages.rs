//! Messages with too many bytes or too many values, by each way in.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use tokio_tungstenite::tungstenite::{self, Message};

use super::*;
use crate::http::Http;

#[test]
fn standard_input_is_refused() {
    let project = Project::new();
    assert_has(refusal(&project, &["call", "echo_test", "-"], r#"{"message":""#), &["over 16 MB"]);
    assert_has(refusal(&project, &["hook", "stop"], r#"{"prompt":""#), &["over 16 MB"]);
    for args in [&["call", "echo_test", "-"][..], &["hook", "stop"]] {
        assert_has(refusal(&project, args, &format!(r#"{{"tool_input":{}"#, wide(7 * MB))), &["over 500000 values"]);
    }
    write_huge(&project, "t.json", "");
    let input = json!({ "session_id": "s", "transcript_path": project.root.join("t.json") });
    assert_has(refusal(&project, &["hook", "stop"], &input.to_string()), &["t.json", "over 64 MB"]);
}

#[test]
fn a_clients_line_is_refused_by_its_id_wherever_that_is() {
    let project = Project::new();
    let mut client = serve(&project, &[]);
    let mut input = client.server.stdin.as_ref().unwrap();
    flood(input, r#"{"jsonrpc":"2.0","id":77,"method":"ping","params":{"x":""#).unwrap();
    writeln!(input, r#""}}}}"#).unwrap();
    assert_has(&client.response(77)["error"], &["-32600", "over 16 MB"]);

    let nested = format!("[{}0]", r#"{"":[{"":0}]},"#.repeat(MB / 2));
    for (x, why) in [(wide(7 * MB), "over 500000 values"), (nested, "over 500000 values"), (wide(9 * MB), "over 16 MB")]
    {
        let mut input = client.server.stdin.as_ref().unwrap();
        writeln!(input, r#"{{"method":"ping","params":{{"x":{x}}},"jsonrpc":"2.0","id":78}}"#).unwrap();
        assert_has(&client.response(78)["error"], &["-32600", why, "Send less"]);
    }
    let as_text = client.error("inspect", json!({ "expressions": wide(7 * MB) }));
    assert_has(as_text, &["expressions is too large", "over 500000 values"]);
    // Just within the limit, and text that only looks like many values.
    assert_has(client.error("inspect", json!({ "expressions": vec![0; 499_900] })), &["over 100 expressions"]);
    client.text("write_file", json!({ "path": "zeros.json", "content": wide(MB) }));
}

#[test]
fn a_body_over_http_is_refused() {
    let project = Project::new();
    let mut http = Http::of(capped(&project).args(["serve", "--json", "--http", "0"]));
    http.token = std::fs::read_to_string(project.state().join("token")).unwrap();
    for (x, why) in [(wide(2_000_000), "over 500000 values"), (wide(8 * MB), "over 4 MiB")] {
        let reply = http.post(&[], &format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":{x}}}}}"#));
        assert_eq!(reply.status, 413);
        assert_has(reply.body, &[why]);
    }
    http.client("2026-07-28").call("get_debug_status", json!({}));
}

#[test]
fn a_message_on_a_servers_socket_is_refused() {
    let project = Project::new();
    let mut client = serve(&project, &[]);
    let mut entries = std::fs::read_dir(project.state().join("run")).unwrap().map(|entry| entry.unwrap().path());
    let socket = entries.find(|path| path.extension().is_some_and(|end| end == "sock")).unwrap();
    let greeted = || {
        let stream = UnixStream::connect(&socket).unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
        lines.next().unwrap().unwrap();
        (stream, lines)
    };
    assert!(flood(greeted().0, r#"{"tool":""#).is_err());
    let (mut stream, mut lines) = greeted();
    writeln!(stream, r#"{{"tool":"echo_test","args":{{"x":{}}}}}"#, wide(15 * MB)).unwrap();
    assert_has(lines.next().unwrap().unwrap(), &["over 1000000 values"]);
    assert_alive(&mut client);
}

#[test]
fn a_plugins_reply_fails_only_that_call() {
    let script = repository().join("crates/haltpoint/tests/peers/plugin.py");
    let plugin =
        json!({ "command": "python3", "args": [script, "plain"], "startTimeoutMs": 60_000, "timeoutMs": 120_000 });
    let project = Project::with(&[("c.json", &json!({ "plugins": { "faulty": plugin } }).to_string())]);
    let mut client = serve(&project, &["--config", "c.json"]);
    assert_has(client.error("flood", json!({ "words": 8_000_000 })), &["faulty", "over 16 MB", "Ask it for less"]);
    assert_has(client.error("flood", json!({ "zeros": 5_000_000 })), &["faulty", "over 1000000 values"]);
    assert_has(client.text("flood", json!({ "listed": 5_000_000 })), &["left out", "over 1000000 values"]);
    assert_eq!(client.text("flood", json!({ "zeros": 100_000 })), "zeros");
}

#[test]
fn an_adapter_that_sends_too_much_fails_only_its_own_session() {
    for (script, fault, why) in [
        ("scripted_adapter.py", "garbles", "limit of 64 MB"),
        ("scripted_adapter.py", "nests", "recursion limit"),
        ("scripted_adapter.py", "babbles", "no Content-Length"),
        ("flooding_adapter.py", "widens", "over 4000000 values"),
        ("flooding_adapter.py", "buries", "over 64 MB of events"),
    ] {
        let project = with_adapter(script, fault);
        let mut client = serve(&project, &["--config", "c.json"]);
        assert_has(client.error("start_debugging", json!({ "program": "main.toy", "timeoutMs": 120_000 })), &[why]);
        assert_alive(&mut client);
    }
}

#[test]
fn a_response_of_a_hundred_thousand_variables_is_read() {
    let project = with_adapter("flooding_adapter.py", "stops");
    let mut client = serve(&project, &["--config", "c.json"]);
    client.text("start_debugging", json!({ "program": "main.toy", "timeoutMs": 120_000 }));
    assert_has(client.text("inspect", json!({ "expressions": ["items"], "start": 99_998 })), &["199996", "199998"]);
}

#[test]
fn the_panel_tells_why_it_closes_a_socket_and_takes_another() {
    let project = Project::new();
    let url = String::from_utf8(capped(&project).arg("panel").output().unwrap().stdout).unwrap();
    let (address, query) = url.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let ask = |request: String| {
        let stream = TcpStream::connect(address).unwrap();
        let (mut socket, _) = tungstenite::client(format!("ws://{address}/live{query}"), stream).unwrap();
        socket.send(Message::text(request)).unwrap();
        let mut messages = std::iter::repeat_with(|| socket.read().unwrap().into_text().unwrap().to_string());
        messages.find(|text| !text.starts_with(r#"{"topics""#)).unwrap()
    };
    assert_has(ask(format!(r#"{{"id":1,"kind":"address","x":{}}}"#, wide(7 * MB))), &["over 500000 values"]);
    assert_has(ask(r#"{"id":1,"kind":"address"}"#.into()), &[address]);
}

#[test]
fn a_message_from_the_extension_is_dropped_and_the_next_is_heard() {
    let project = Project::new();
    let mut child = Client::spawn(capped(&project).arg("__vscode"));
    let mut input = child.server.stdin.as_ref().unwrap();
    flood(input, r#"{"kind":"address","id":1,"x":""#).unwrap();
    writeln!(input, r#""}}"#).unwrap();
    writeln!(input, r#"{{"session":"s","message":{},"kind":"debug.message"}}"#, wide(5 * MB)).unwrap();
    writeln!(input, r#"{{"x":{},"id":2,"kind":"address"}}"#, wide(2 * MB)).unwrap();
    writeln!(input, r#"{{"id":3,"kind":"address"}}"#).unwrap();
    assert_has(&child.response(2)["error"], &["over 1000000 values"]);
    assert_has(&child.response(3)["ok"], &["127.0.0.1"]);
    assert!(child.notifications.iter().all(|message| message["id"] != 1));
}
