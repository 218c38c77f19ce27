//! MCP over HTTP: who gets in, and what happens when a stream or a client is lost.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

/// `haltpoint serve` on a free loopback port.
pub struct Http {
    server: Child,
    addresses: Vec<SocketAddr>,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        // A refusal may end in a reset.
        let _ = stream.read_to_string(&mut text);
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {text}"));
        Self { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    /// From a JSON body, or from the last event of a stream.
    fn result(&self) -> Value {
        let event = self.body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back();
        let message: Value = serde_json::from_str(event.unwrap_or(&self.body)).expect(&self.body);
        assert!(message["error"].is_null(), "{message}");
        message["result"].clone()
    }
}

impl Http {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        Self::start_in(project, &project.root, flags)
    }

    pub fn start_in(project: &Project, folder: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut http = Self::of(project.command(BINARY).current_dir(folder).args(["serve", "--http", "0"]).args(flags));
        http.token = std::fs::read_to_string(project.state().join("token")).unwrap();
        http
    }

    pub fn of(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let news = BufReader::new(server.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = |word: &str| word.strip_prefix("http://")?.strip_suffix("/mcp")?.parse().ok();
        let addresses: Vec<SocketAddr> = news.split(' ').filter_map(address).collect();
        assert!(!addresses.is_empty(), "{news}");
        Self { server, addresses, token: String::new() }
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.addresses[0])
    }

    /// Sends a POST. A given header replaces the usual one, and an empty one removes it.
    fn send_to(&self, address: SocketAddr, given: &[(&str, &str)], body: &str) -> TcpStream {
        let (host, bearer, length) = (address.to_string(), format!("Bearer {}", self.token), body.len().to_string());
        let usual = [
            ("Host", host.as_str()),
            ("Authorization", &bearer),
            ("Content-Length", &length),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
            ("Connection", "close"),
        ];
        let usual = usual.iter().filter(|(name, _)| given.iter().all(|(other, _)| name != other));
        let headers = usual.chain(given).filter(|(_, value)| !value.is_empty());
        let head: String = headers.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(format!("POST /mcp HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub fn post(&self, headers: &[(&str, &str)], body: &str) -> Reply {
        Reply::read(self.send_to(self.addresses[0], headers, body))
    }

    pub fn client(&self, version: &str) -> Caller<'_> {
        let session = (version == LEGACY).then(|| {
            let head = self.post(&[], &initialize()).head;
            let id = head.lines().find_map(|line| line.strip_prefix("mcp-session-id: ")).unwrap().to_owned();
            let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
            assert_eq!(self.post(&[("Mcp-Session-Id", &id)], initialized).status, 202);
            id
        });
        Caller { http: self, session, last_id: 0 }
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        kill(self.server.id(), Signal::TERM);
        let _ = self.server.wait();
    }
}

fn initialize() -> String {
    let client = json!({ "name": "test", "version": "0" });
    let params = json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }).to_string()
}

/// A client of either era, for a server with `--json`.
pub struct Caller<'a> {
    http: &'a Http,
    session: Option<String>,
    last_id: u64,
}

impl Caller<'_> {
    fn begin(&mut self, tool: &str, arguments: Value) -> TcpStream {
        self.last_id += 1;
        let mut params = json!({ "name": tool, "arguments": arguments });
        let headers = match &self.session {
            Some(id) => vec![("MCP-Protocol-Version", LEGACY), ("Mcp-Session-Id", id)],
            None => {
                params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": MODERN,
                    "io.modelcontextprotocol/clientCapabilities": {} });
                vec![("MCP-Protocol-Version", MODERN), ("Mcp-Method", "tools/call"), ("Mcp-Name", tool)]
            }
        };
        let body = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": "tools/call", "params": params });
        self.http.send_to(self.http.addresses[0], &headers, &body.to_string())
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = Reply::read(self.begin(tool, arguments)).result();
        assert!(result["isError"] != true, "{result}");
        result["structuredContent"].clone()
    }
}

#[test]
fn both_loopback_addresses_answer_and_only_to_the_token_from_no_foreign_name() {
    let project = Project::new();
    let http = Http::start(&project, &[]);
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    let bound: Vec<String> = http.addresses.iter().map(|address| address.ip().to_string()).collect();
    assert_eq!(bound, ["127.0.0.1", "::1"][..1 + usize::from(has_ipv6)]);
    for address in &http.addresses {
        let open = |headers| Reply::read(http.send_to(*address, headers, &initialize()));
        assert_eq!(open(&[]).result()["serverInfo"]["name"], "haltpoint");
        assert_has(open(&[("Authorization", "")]).head, &["401", "www-authenticate: Bearer"]);
    }
    let token = &http.token;
    let (short, long) = (format!("Bearer {}", &token[1..]), format!("Bearer {token}0"));
    let (basic, lower) = (format!("Basic {token}"), format!("bearer {token}"));
    let cases: [(u16, &str, &[&str]); 7] = [
        (200, "Accept", &["", "*/*"]),
        (200, "Host", &["localhost", "LOCALHOST:8080", "[::1]:1"]),
        (403, "Host", &["", "other.test", "localhost.other.test", "127.0.0.1.test", "a@localhost", "localhost:a.test"]),
        (200, "Origin", &["http://localhost:6274", "https://127.0.0.1", "http://[::1]:1"]),
        (403, "Origin", &["null", "http://other.test", "http://localhost.test", "http://localhost@a.test", "file://"]),
        (200, "Authorization", &[&lower]),
        (401, "Authorization", &["Bearer", token, &short, &long, &basic]),
    ];
    for (status, name, values) in cases {
        for value in values {
            let reply = http.post(&[(name, value)], &initialize());
            assert_eq!(reply.status, status, "{name}: {value}");
            assert!(!reply.body.contains(token));
        }
    }
    assert_eq!(http.post(&[("Host", "other.test"), ("Authorization", "")], "").status, 403);
}

#[test]
fn a_body_that_is_too_long_or_broken_is_refused_and_the_server_goes_on() {
    let project = Project::new();
    let http = Http::start(&project, &[]);
    assert_eq!(http.post(&[("Content-Length", "99999999999")], "").status, 413);
    assert_has(http.post(&[], &" ".repeat(16 << 20)).body, &["over 4 MiB"]);
    let chunk = format!("400001\r\n{}\r\n", " ".repeat(0x40_0001));
    assert_eq!(http.post(&[("Content-Length", ""), ("Transfer-Encoding", "chunked")], &chunk).status, 413);
    for broken in ["", "{", "[]", &"[".repeat(100_000)] {
        assert_eq!(http.post(&[], broken).status, 400);
    }
    assert_eq!(http.post(&[], &(initialize() + &" ".repeat(3 << 20))).status, 200);
}

#[test]
fn the_made_token_is_private_lasting_and_masked() {
    let project = Project::with(&[("main.py", "import sys\nword = open(sys.argv[1]).read()\nprint(word)\n")]);
    let (first, second) = (Http::start(&project, &["--json"]), Http::start(&project, &[]));
    let file = project.state().join("token");
    assert_eq!((first.token.len(), file.metadata().unwrap().permissions().mode() & 0o777), (64, 0o600));
    assert_eq!(first.token, second.token);
    assert_ne!(first.token, Http::start(&Project::new(), &[]).token);
    let arguments = json!({ "program": "main.py", "args": [file], "at": "main.py:3", "show": ["word"] });
    let table = first.client(MODERN).call("trace", arguments).to_string();
    assert!(table.contains("<masked 64 chars>") && !table.contains(&first.token), "{table}");

    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_has(project.shell(&["serve", "--http", "0"]).1, &["open to other users", "Delete it"]);
}

#[test]
fn settings_choose_transport_port_and_token_but_not_from_an_untrusted_file() {
    let settings = r#"{ "transport": "http", "port": 0, "auth": { "token": "env:WORD", "hosts": ["box.test"] } }"#;
    let project = Project::with(&[("haltpoint.json", settings)]);
    project.serve().call("get_debug_status", json!({}));
    assert_eq!(Http::start(&project, &[]).post(&[("Host", "box.test")], &initialize()).status, 403);

    project.shell(&["trust"]);
    assert_eq!(project.shell(&["serve"]).0, 1);
    assert_has(project.shell(&["serve"]).1, &["WORD", "not set"]);
    let mut http = Http::of(project.command(BINARY).arg("serve").env("WORD", "open-sesame"));
    http.token = std::fs::read_to_string(project.state().join("token")).unwrap();
    assert_eq!(http.post(&[], &initialize()).status, 401);
    http.token = "open-sesame".into();
    assert_eq!(http.post(&[("Host", "box.test")], &initialize()).status, 200);
    Client::open(project.command(BINARY).args(["serve", "--stdio"])).text("get_debug_status", json!({}));

    project.write("empty.json", r#"{ "auth": { "token": " " } }"#);
    assert_has(project.shell(&["serve", "--config", "empty.json"]).1, &["auth.token", "is empty"]);
}

#[test]
fn a_busy_port_and_a_bad_address_are_named() {
    let project = Project::new();
    let http = Http::start(&project, &[]);
    let (code, said) = project.shell(&["serve", "--http", &http.addresses[0].port().to_string()]);
    assert_eq!(code, 1);
    assert_has(said, &[&format!("in use by process {}", http.server.id())]);
    if let Ok(half) = TcpListener::bind("[::1]:0") {
        assert_has(project.shell(&["serve", "--http", &half.local_addr().unwrap().port().to_string()]).1, &["in use"]);
    }
    assert_has(project.shell(&["serve", "--http", "70000"]).1, &["not an address", "65535"]);
    assert_eq!(Http::of(project.command(BINARY).args(["serve", "--http", "127.0.0.1:0"])).addresses.len(), 1);
}

#[test]
fn a_closed_stream_ends_a_trace() {
    let project = Project::with(&[("main.py", "import time\ntime.sleep(987)\n")]);
    let http = Http::start(&project, &["--json"]);
    for version in [MODERN, LEGACY] {
        let arguments = json!({ "program": "main.py", "at": "main.py:2", "timeoutMs": 600_000 });
        let stream = http.client(version).begin("trace", arguments);
        eventually("the program starts", || project.processes().len() > 1);
        drop(stream);
        eventually("the program ends", || project.processes().len() == 1);
    }
}

/// Its second line lasts until the test lets it go.
const GATED: &str = "import os, time\n\
    def gate():\n    open('entered', 'w').close()\n    while not os.path.exists('open'): time.sleep(0.01)\n\
    gate()  # HERE\na = 1\nb = 2\nc = 3\nd = 4\n";

#[test]
fn a_step_that_is_sent_again_does_not_step_twice() {
    for version in [MODERN, LEGACY].into_iter().filter(|_| has_debugpy()) {
        let project = Project::with(&[("main.py", GATED)]);
        let http = Http::start(&project, &["--json"]);
        let (mut client, over) = (http.client(version), json!({ "action": "over" }));
        client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:HERE"] }));

        // The stream breaks during the step.
        let mut stream = client.begin("resume", over.clone());
        eventually("the step begins", || project.root.join("entered").exists());
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        let _ = stream.read_to_end(&mut Vec::new());
        project.write("open", "");
        let first = client.call("resume", over.clone());
        assert_eq!(first["line"], project.line("main.py", "a = 1"), "{version}");

        // The answer is sent, and lost on the way.
        let from_stop = json!({ "action": "over", "fromStop": first["stop"] });
        for _ in 0..2 {
            assert_eq!(client.call("resume", from_stop.clone())["line"], project.line("main.py", "b = 2"));
        }
        assert_eq!(client.call("resume", over.clone())["line"], project.line("main.py", "c = 3"));
        client.last_id -= 1;
        // Only within an MCP session does an id name a request.
        let expected = if version == LEGACY { "c = 3" } else { "d = 4" };
        assert_eq!(client.call("resume", over)["line"], project.line("main.py", expected));
    }
}

#[test]
fn a_vanished_clients_session_is_open_to_others_and_then_expires() {
    let project = Project::with_examples();
    if !has_debugpy() {
        return;
    }
    project.write("settings.json", r#"{ "idleSeconds": 3 }"#);
    let http = Http::start(&project, &["--json", "--config", "settings.json"]);
    let start = json!({ "program": "combo.py", "breakpoints": ["combo.py:9"] });
    let id = http.client(LEGACY).call("start_debugging", start)["sessionId"].clone();
    assert_eq!(http.client(MODERN).call("get_debug_status", json!({}))["sessionId"], id);
    assert_eq!(project.shell(&["inspect", "--expression", "total"]).1, "total = 5\n");
    eventually("the program is ended", || project.processes().len() == 1);
    assert_eq!(http.client(MODERN).call("get_debug_status", json!({}))["sessions"], json!([]));
}
