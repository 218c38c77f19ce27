//! Claude Code's IDE protocol, through a client written from its public description.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, Error, HandshakeError, Message, WebSocket};

use crate::harness::*;
use crate::review::{AFTER, BEFORE, Person, WITHOUT_SECOND_HUNK, read};

const TOKEN: &str = "x-claude-code-ide-authorization";

fn lockfile(project: &Project) -> (PathBuf, Value) {
    let path = fs::read_dir(project.root.with_file_name("home/.claude/ide")).unwrap().next().unwrap().unwrap().path();
    (path.clone(), serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
}

/// The socket, or the status of the refusal.
fn upgrade(project: &Project, headers: &[(&'static str, &str)]) -> Result<WebSocket<TcpStream>, u16> {
    let address = format!("127.0.0.1:{}", lockfile(project).0.file_stem().unwrap().display());
    let mut request = format!("ws://{address}").into_client_request().unwrap();
    // The library fails unless the subprotocol is repeated.
    for (name, value) in [("sec-websocket-protocol", "mcp")].iter().chain(headers) {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    match tungstenite::client(request, stream) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(Error::Http(response))) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

pub struct Agent {
    socket: WebSocket<TcpStream>,
    last_id: u64,
    unread: Vec<Value>,
}

impl Agent {
    pub fn connect(project: &Project) -> Self {
        let socket = upgrade(project, &[(TOKEN, lockfile(project).1["authToken"].as_str().unwrap())]).unwrap();
        let mut agent = Self { socket, last_id: 0, unread: Vec::new() };
        let greeting = agent.request("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {} }));
        assert_eq!(greeting["result"]["protocolVersion"], "2025-11-25");
        agent.send(json!({ "method": "notifications/initialized" }));
        agent.send(json!({ "method": "ide_connected", "params": { "pid": 1 } }));
        assert_eq!(agent.call("closeAllDiffTabs", json!({})), ["CLOSED_0_DIFF_TABS"]);
        agent
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.socket.send(Message::text(message.to_string())).unwrap();
    }

    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(at);
            }
            self.unread.push(serde_json::from_str(self.socket.read().unwrap().to_text().unwrap()).unwrap());
        }
    }

    fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.receive(|message| message["id"] == id)
    }

    fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    fn texts(&mut self, id: u64) -> Vec<String> {
        let response = self.receive(|message| message["id"] == id);
        list(&response["result"]["content"]).iter().map(|item| item["text"].as_str().unwrap().into()).collect()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Vec<String> {
        let id = self.begin_call(tool, arguments);
        self.texts(id)
    }

    pub fn json(&mut self, tool: &str, arguments: Value) -> Value {
        let texts = self.call(tool, arguments);
        serde_json::from_str(&texts[0]).unwrap_or_else(|_| panic!("{texts:?}"))
    }

    fn open_diff(&mut self, path: PathBuf) -> u64 {
        let diff =
            json!({ "old_file_path": path, "new_file_path": path, "new_file_contents": AFTER, "tab_name": "✻ a" });
        self.begin_call("openDiff", diff)
    }
}

#[test]
fn the_lockfile_is_private_admits_its_reader_alone_and_goes_with_the_desk() {
    let project = Project::new();
    let mut person = Person::arrive(&project);
    let (path, lock) = lockfile(&project);
    let modes = [&path, path.parent().unwrap()].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    assert_eq!((&lock["workspaceFolders"], &lock["transport"]), (&json!([project.root]), &json!("ws")));

    let token = lock["authToken"].as_str().unwrap();
    assert_eq!(upgrade(&project, &[]).err(), Some(401));
    assert_eq!(upgrade(&project, &[(TOKEN, &token[1..])]).err(), Some(401));
    assert_eq!(upgrade(&project, &[(TOKEN, token), ("origin", "https://other.test")]).err(), Some(403));
    assert_eq!(upgrade(&project, &[(TOKEN, token), ("host", "other.test")]).err(), Some(403));

    let mut agent = Agent::connect(&project);
    let ide = person.topic("ide", |ide| ide["clients"] == 1);
    assert!(path.ends_with(format!("{}.lock", ide["port"])));
    assert_has(agent.request("tools/list", json!({})), &["openDiff", "getDiagnostics", "new_file_contents"]);
    assert_eq!(agent.json("getWorkspaceFolders", json!({}))["rootPath"], json!(project.root));
    assert_eq!(agent.request("no/such", json!({}))["error"]["code"], -32601);
    agent.socket.send(Message::text("{")).unwrap();
    assert_eq!(agent.receive(|message| message["id"].is_null())["error"]["code"], -32700);
    agent.socket.send(Message::text(format!("[{}0]", "0,".repeat(4 << 20)))).unwrap();
    assert_has(agent.receive(|message| message["id"].is_null()), &["over 500000 values"]);
    for tool in ["openDiff", "openFile", "close_tab", "executeCode"] {
        assert_eq!(agent.request("tools/call", json!({ "name": tool, "arguments": 7 }))["result"]["isError"], true);
    }

    kill(lock["pid"].as_u64().unwrap() as u32, rustix::process::Signal::TERM);
    eventually("the lockfile and its folders go", || !project.root.with_file_name("home/.claude").exists());
}

#[test]
fn a_diff_is_held_until_the_person_decides_and_the_agent_gets_the_approved_text() {
    let project = Project::with(&[("a.txt", &BEFORE.replace('\n', "\r\n"))]);
    let (mut person, mut agent, file) =
        (Person::arrive(&project), Agent::connect(&project), project.root.join("a.txt"));
    for (decision, expected) in [
        (json!({ "accept": true }), ["FILE_SAVED", AFTER]),
        (json!({ "accept": true, "hunks": [0, 2] }), ["FILE_SAVED", WITHOUT_SECOND_HUNK]),
        (json!({ "accept": false }), ["DIFF_REJECTED", "✻ a"]),
    ] {
        let diff = agent.open_diff(file.clone());
        assert_eq!(agent.request("ping", json!({}))["result"], json!({}));
        person.decide(decision);
        assert_eq!(agent.texts(diff), expected);
        assert_eq!(read(&project, "a.txt"), BEFORE.replace('\n', "\r\n"), "the agent writes it");
    }
    let diff = agent.open_diff(file);
    person.pending();
    project.write("a.txt", "mine\n");
    person.decide(json!({ "accept": true }));
    assert_eq!(agent.texts(diff)[0], "DIFF_REJECTED");

    let diff = agent.open_diff(project.temp().join("b.txt"));
    assert_has(&agent.texts(diff)[0], &["outside the scope"]);
}

#[test]
fn an_agent_withdraws_its_own_diffs_and_no_others() {
    let project = Project::with(&[("a.txt", BEFORE)]);
    let (mut person, mut agent, file) =
        (Person::arrive(&project), Agent::connect(&project), project.root.join("a.txt"));
    for (tool, said) in [("close_tab", "TAB_CLOSED"), ("closeAllDiffTabs", "CLOSED_1_DIFF_TABS")] {
        let diff = agent.open_diff(file.clone());
        person.pending();
        Agent::connect(&project);
        assert_eq!(agent.call(tool, json!({ "tab_name": "✻ a" })), [said]);
        assert_eq!(agent.texts(diff), ["DIFF_REJECTED", "✻ a"]);
        person.sees_outcome("withdrawn");
    }
    let diff = agent.open_diff(file.clone());
    person.pending();
    agent.send(json!({ "method": "notifications/cancelled", "params": { "requestId": diff } }));
    person.sees_outcome("withdrawn");

    agent.open_diff(file);
    person.pending();
    drop(agent);
    assert_eq!(person.sees_outcome("withdrawn")["rejected"], 0);
}

#[test]
fn without_an_editor_diagnostics_come_from_the_checker_and_are_never_stale() {
    if !available(tools("venv/bin/ruff").exists(), "ruff") {
        return;
    }
    let project = Project::with(&[("a.py", "x = 1\nprint(y)\n")]);
    let (_person, mut agent) = (Person::arrive(&project), Agent::connect(&project));
    let literal = format!("file://{}/a.py", project.root.display());
    for uri in [&literal, &literal.replace(' ', "%20").replace('é', "%C3%A9")] {
        let found = agent.json("getDiagnostics", json!({ "uri": uri }));
        let first = &found[0]["diagnostics"][0];
        assert_eq!((&found[0]["uri"], &first["code"]), (&json!(uri), &json!("F821")));
        assert_eq!(first["range"]["start"], json!({ "line": 1, "character": 6 }));
    }
    assert_has(agent.json("getDiagnostics", json!({})), &["F821", "proj%C3%A9ct/a.py"]);
    project.write("a.py", "x = 1\nprint(x)\n");
    assert_eq!(agent.json("getDiagnostics", json!({ "uri": literal })), json!([{ "uri": literal, "diagnostics": [] }]));

    assert_eq!(agent.json("getOpenEditors", json!({})), json!({ "tabs": [] }));
    for tool in ["getCurrentSelection", "openFile", "checkDocumentDirty", "saveDocument"] {
        assert_eq!(agent.json(tool, json!({ "filePath": "a.py" }))["success"], false);
    }
}

#[test]
fn an_editor_supplies_its_selection_and_answers_with_secrets_masked() {
    let project = Project::with(&[("a.py", "password = 'correct-horse-42'\n")]);
    let (mut editor, mut agent, file) = (Person::arrive(&project), Agent::connect(&project), project.root.join("a.py"));
    editor.send(json!({ "id": 0, "kind": "editor.attach" }));
    let span = json!({ "start": { "line": 0, "character": 12 }, "end": { "line": 0, "character": 28 } });
    editor.request("editor.selection", json!({ "text": "correct-horse-42", "filePath": file, "selection": span }));
    let told = agent.receive(|message| message["method"] == "selection_changed")["params"].take();
    assert_eq!((&told["text"], &told["selection"]["isEmpty"]), (&json!("<masked 16 chars>"), &json!(false)));
    assert_eq!(agent.json("getLatestSelection", json!({}))["text"], told["text"]);
    editor.request("editor.mention", json!({ "filePath": file, "lineStart": 0, "lineEnd": 2 }));
    assert_eq!(agent.receive(|message| message["method"] == "at_mentioned")["params"]["lineEnd"], 2);

    let problem = json!([{ "uri": "file:///a.py", "diagnostics": [{ "message": "'correct-horse-42' is no int" }] }]);
    for (number, tool, result, expected) in [
        (1, "getDiagnostics", problem, "'<masked 16 chars>' is no int"),
        (2, "openFile", json!({ "success": true }), "Opened file: /"),
    ] {
        let call = agent.begin_call(tool, json!({ "filePath": "a.py" }));
        assert_eq!(editor.topic(&format!("ask/{number}"), Value::is_object)["tool"], tool);
        editor.request("editor.answer", json!({ "ask": number, "result": result }));
        assert_has(&agent.texts(call)[0], &[expected]);
    }
    let call = agent.begin_call("getOpenEditors", json!({}));
    editor.topic("ask/3", Value::is_object);
    drop(editor);
    assert_eq!(agent.texts(call), [r#"{"tabs":[]}"#]);
    assert_eq!(agent.json("getCurrentSelection", json!({}))["success"], false);
}
