//! Too much from Node, a JVM, Xdebug or a collector. Only a scripted peer sends some of it.

use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tokio_tungstenite::tungstenite::{self, Message, WebSocket};

use super::*;
use crate::attach::free_port;

/// The address of a peer that runs `script`, which ends when haltpoint hangs up.
fn peer(script: impl FnOnce(TcpListener) -> Option<()> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || script(listener));
    address
}

type Fault = fn(&mut WebSocket<TcpStream>, u64) -> Option<()>;

fn say(socket: &mut WebSocket<TcpStream>, text: String) -> Option<()> {
    socket.send(Message::text(text)).ok()
}

/// Answers every call with nothing, but for `method`, whose id goes to `fault`.
fn inspector(method: &'static str, fault: Fault) -> String {
    peer(move |listener| {
        let (mut listing, _) = listener.accept().ok()?;
        listing.write_all(b"HTTP/1.0 200 OK\r\n\r\n[{\"id\":\"1\"}]").ok()?;
        let mut socket = tungstenite::accept(listener.accept().ok()?.0).ok()?;
        loop {
            let call: Value = serde_json::from_slice(&socket.read().ok()?.into_data()).ok()?;
            match call["method"] == method {
                true => fault(&mut socket, call["id"].as_u64()?)?,
                false => say(&mut socket, json!({ "id": call["id"], "result": {} }).to_string())?,
            }
        }
    })
}

#[test]
fn an_answer_of_nodes_that_is_too_wide_or_deep_fails_its_request() {
    let faults: [(Fault, _); 2] = [
        (|socket, id| say(socket, format!(r#"{{"id":{id},"result":{}}}"#, wide(5 * MB))), "over 4000000 values"),
        (|socket, id| say(socket, format!(r#"{{"id":{id},"result":{}"#, "[".repeat(100_000))), "nested too deeply"),
    ];
    let project = Project::new();
    let mut client = serve(&project, &[]);
    for (fault, why) in faults {
        let start = json!({ "adapter": "node", "connect": inspector("Runtime.getIsolateId", fault) });
        assert_has(client.error("start_debugging", start), &[why]);
    }
}

#[test]
fn a_message_or_a_flood_that_cannot_be_taken_from_node_ends_the_session_with_the_reason() {
    let long: Fault = |socket, _| {
        socket.get_mut().write_all(&[&[0x81, 127][..], &(512u64 << 20).to_be_bytes()].concat()).ok()?;
        flood(socket.get_mut(), "").ok()
    };
    let wide: Fault = |socket, _| say(socket, format!(r#"{{"method":"Debugger.paused","params":{}}}"#, wide(5 * MB)));
    let many: Fault = |socket, _| {
        let event = json!({ "method": "Runtime.consoleAPICalled", "params": "x".repeat(MB) }).to_string();
        loop {
            say(socket, event.clone())?;
        }
    };
    let project = Project::new();
    for (fault, why) in [(long, "is over 256 MB"), (wide, "over 4000000 values")] {
        let mut client = serve(&project, &[]);
        let start = json!({ "adapter": "node", "connect": inspector("Debugger.pause", fault), "timeoutMs": 120_000 });
        assert_has(client.error("start_debugging", start), &["Node", why]);
        assert_alive(&mut client);
    }
    let start = json!({ "adapter": "node", "connect": inspector("Runtime.evaluate", many), "timeoutMs": 120_000 });
    assert_has(serve_at(&project, 512, &[]).error("start_debugging", start), &["over 256 MB of events"]);
}

/// Answers every command with zeros, but for the one that lists the classes, whose id goes to `fault`.
fn jvm(fault: fn(&mut TcpStream, &[u8]) -> io::Result<()>) -> String {
    peer(move |listener| {
        let (mut stream, mut handshake, mut head) = (listener.accept().ok()?.0, [0; 14], [0; 11]);
        stream.read_exact(&mut handshake).and_then(|()| stream.write_all(&handshake)).ok()?;
        loop {
            stream.read_exact(&mut head).ok()?;
            stream.read_exact(&mut vec![0; u32::from_be_bytes(*head.first_chunk()?) as usize - 11]).ok()?;
            let reply = |data: &[u8]| [&packet_head(data.len(), &head[4..8], [0x80, 0, 0]), data].concat();
            match head[9..] {
                [1, 7] => stream.write_all(&reply(&[0, 0, 0, 8].repeat(5))),
                [1, 3 | 20] => fault(&mut stream, &head[4..8]),
                _ => stream.write_all(&reply(&[0; 64])),
            }
            .ok()?;
        }
    })
}

fn packet_head(length: usize, id: &[u8], rest: [u8; 3]) -> Vec<u8> {
    [&(length as u32 + 11).to_be_bytes(), id, &rest].concat()
}

#[test]
fn a_long_packet_of_a_jvms_fails_its_request_and_a_flood_of_events_the_session() {
    let long = jvm(|stream, id| {
        stream.write_all(&packet_head(512 * MB, id, [0x80, 0, 0]))?;
        flood(stream, "")
    });
    let many = jvm(|stream, _| {
        // A hundred steps, which hold no thread.
        let steps = [&[0, 0, 0, 0, 100][..], &[1; 38].repeat(100)].concat();
        let packet = [packet_head(steps.len(), &[0; 4], [0, 64, 100]), steps].concat();
        loop {
            stream.write_all(&packet)?;
        }
    });
    let project = Project::new();
    let mut client = serve(&project, &[]);
    for (address, why) in [(long, "over 32 MB"), (many, "more events than")] {
        let start = json!({ "adapter": "java", "connect": address, "timeoutMs": 120_000 });
        assert_has(client.error("start_debugging", start), &[why]);
    }
}

#[test]
fn a_java_expression_that_is_too_long_or_deep_is_refused() {
    if adapters(&["java"]).is_empty() {
        return;
    }
    let source = "class Main {\n  public static void main(String[] args) {\n    System.out.println();\n  }\n}\n";
    let project = Project::with(&[("Main.java", source)]);
    let mut client = project.serve_text();
    client.text(
        "start_debugging",
        json!({ "program": "Main.java", "breakpoints": ["Main.java:3"], "timeoutMs": 120_000 }),
    );
    // Only now, since a JVM would inherit it.
    let cap = Rlimit { current: Some(256 << 20), maximum: Some(256 << 20) };
    prlimit(Pid::from_raw(client.server.id() as i32), Resource::Data, cap).unwrap();
    for (expression, why) in
        [("1+".repeat(200) + "1", "too long"), ("(".repeat(50) + "1" + &")".repeat(50), "nested too deeply")]
    {
        let result =
            client.request("tools/call", json!({ "name": "inspect", "arguments": { "expressions": [expression] } }));
        assert_has(result, &[why]);
    }
}

#[test]
fn a_packet_that_cannot_be_taken_from_xdebug_ends_the_session_with_the_reason() {
    let packet = |xml: String| format!("{}\0{xml}\0", xml.len());
    let project = Project::new();
    for (text, why) in [
        (format!("{}\0", 512 * MB), "is over 128 MB"),
        (packet("<a>".repeat(100_000)), "32 levels"),
        (packet(format!("<response>{}</response>", "<a/>".repeat(4 * MB))), "1000000 elements"),
        (packet(format!("<response{}/>", " a=''".repeat(4 * MB))), "2000000 attributes"),
    ] {
        let (mut client, address) = (serve_at(&project, 512, &[]), format!("127.0.0.1:{}", free_port()));
        client.text("start_debugging", json!({ "adapter": "php", "connect": address, "timeoutMs": 1 }));
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(packet("<init/>".into()).as_bytes()).unwrap();
        stream.read_exact(&mut [0]).unwrap();
        let wait = json!({ "name": "get_debug_status", "arguments": { "waitForPauseSeconds": 120 } });
        let wait = client.begin("tools/call", wait);
        stream.write_all(text.as_bytes()).unwrap();
        assert_has(client.response(wait), &["a packet from Xdebug", why]);
        assert_alive(&mut client);
    }
}

#[test]
fn a_collectors_endless_record_is_dropped_and_the_next_are_kept() {
    let python = r#"import os
links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
pipe = next(int(os.path.basename(link)) for link in links if os.path.realpath(link).endswith("mailbox"))
for n in range(3):
    done = n
    for _ in range(300 * (n == 0)):
        os.write(pipe, b"x" * 2**20)
    os.write(pipe, b"\n")
"#;
    // The record is that of a hit.
    let node = r#"const fs = require('fs');
const isRecords = (fd) => fs.existsSync(`/proc/self/fd/${fd}`) && fs.readlinkSync(`/proc/self/fd/${fd}`).includes('/records-');
for (let n = 0; n < 3; n++) {
  const done = n;
  const pipe = Number(fs.readdirSync('/proc/self/fd').find(isRecords));
  if (done === 0) fs.writeFileSync(pipe, `\x011\x1f${'x'.repeat(10 << 20)}\n`);
}
"#;
    let project = Project::with(&[("main.py", python), ("main.js", node)]);
    let mut client = serve(&project, &["--json"]);
    for program in ["main.py"].into_iter().chain(adapters(&["node"]).iter().map(|_| "main.js")) {
        let at = format!("{program}:done = n");
        let table = client.call("trace", json!({ "program": program, "at": at, "show": ["n"], "timeoutMs": 120_000 }));
        assert_eq!((column(&table, "n"), &table["exitCode"]), (vec!["0", "1", "2"], &json!(0)), "{table}");
    }
}

#[test]
fn a_reply_says_that_a_source_map_was_too_large_to_use() {
    if adapters(&["node"]).is_empty() {
        return;
    }
    let project = Project::with(&[
        ("out.js", "let a = 1;\na++;\n//# sourceMappingURL=out.js.map\n"),
        ("in.ts", "let a = 1;\na++;\n"),
    ]);
    write_huge(&project, "out.js.map", "{");
    let mut client = serve(&project, &[]);
    let told = ["out.js.map is over 16 MB and was not used", "--sources-content=false"];
    assert_has(client.text("trace", json!({ "program": "out.js", "at": "in.ts:2", "timeoutMs": 120_000 })), &told);
    let start = json!({ "program": "out.js", "breakpoints": ["out.js:2"], "timeoutMs": 120_000 });
    assert_has(client.text("start_debugging", start), &told);
}
