//! A scratch project with its own HOME, and clients that reach haltpoint as users do.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_haltpoint");

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// What scripts/test installs.
pub fn tools(path: &str) -> PathBuf {
    repository().join("target/tools").join(path)
}

/// Whether a test can run. In CI, something missing is a failure.
pub fn available(is_there: bool, what: &str) -> bool {
    assert!(is_there || std::env::var_os("CI").is_none(), "{what} is missing; run scripts/test");
    if !is_there {
        eprintln!("not run: {what} is missing");
    }
    is_there
}

/// Those of the adapters that are here.
pub fn adapters(wanted: &[&'static str]) -> Vec<&'static str> {
    static REPORT: OnceLock<Value> = OnceLock::new();
    let report =
        REPORT.get_or_init(|| serde_json::from_str(&Project::new().shell(&["adapter", "list", "--json"]).1).unwrap());
    let is_found = |name: &str| {
        list(&report["findings"]).iter().any(|finding| finding["name"] == name && finding["found"] == true)
    };
    wanted.iter().copied().filter(|name| available(is_found(name), name)).collect()
}

pub fn native_adapters() -> Vec<&'static str> {
    adapters(&["gdb", "lldb-dap"])
}

pub fn has_debugpy() -> bool {
    !adapters(&["debugpy"]).is_empty()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// One column of a table.
pub fn column<'a>(table: &'a Value, name: &str) -> Vec<&'a str> {
    let at = list(&table["columns"])
        .iter()
        .position(|column| column == name)
        .unwrap_or_else(|| panic!("no column {name}: {table}"));
    list(&table["rows"]).iter().map(|row| row[at].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn kill(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// Every process that has this variable in its environment, with its command line.
pub fn marked(variable: &str, value: &Path) -> Vec<(u32, String)> {
    let marker = format!("{variable}={}\0", value.display());
    let read = |pid: u32, name: &str| {
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).into_owned()
    };
    let pids =
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| read(*pid, "environ").contains(&marker))
        .map(|pid| (pid, read(pid, "cmdline").replace('\0', " ")))
        .collect()
}

pub struct Project {
    scratch: TempDir,
    pub root: PathBuf,
}

impl Project {
    /// Its path has a space and an accent, as people's do.
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("my projéct");
        for folder in [&root, &scratch.path().join("tmp"), &scratch.path().join("home")] {
            std::fs::create_dir(folder).unwrap();
        }
        Self { scratch, root }
    }

    pub fn with(files: &[(&str, &str)]) -> Self {
        let project = Self::new();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn with_examples() -> Self {
        Self::with(&[
            ("combo.py", include_str!("../../../../examples/combo.py")),
            ("combo.c", include_str!("../../../../examples/combo.c")),
        ])
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn state(&self) -> PathBuf {
        self.scratch.path().join("state")
    }

    pub fn temp(&self) -> PathBuf {
        self.scratch.path().join("tmp")
    }

    /// The number of the line that holds `text`.
    pub fn line(&self, file: &str, text: &str) -> usize {
        std::fs::read_to_string(self.root.join(file)).unwrap().lines().position(|line| line.contains(text)).unwrap() + 1
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let real_home = PathBuf::from(std::env::var_os("HOME").unwrap_or_default());
        let toolchain = |name: &str, folder: &str| std::env::var_os(name).map_or(real_home.join(folder), PathBuf::from);
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| name.starts_with("LLDB_") || name == "RUSTUP_TOOLCHAIN"));
        command
            .env("PATH", format!("{}:{}", tools("bin").display(), std::env::var("PATH").unwrap()))
            .env("VIRTUAL_ENV", tools("venv"));
        command
            .env("HOME", self.scratch.path().join("home"))
            .env("HALTPOINT_HOME", self.state())
            .env("TMPDIR", self.temp());
        command
            .env("RUSTUP_HOME", toolchain("RUSTUP_HOME", ".rustup"))
            .env("CARGO_HOME", toolchain("CARGO_HOME", ".cargo"))
            // With an empty cache Go builds its whole library.
            .env("GOCACHE", tools("go-cache"));
        command
    }

    /// Runs a compiler or the like.
    pub fn run(&self, program: &str, args: &[&str]) {
        let output = self.command(program).args(args).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The exit code, and all that was printed.
    pub fn shell(&self, args: &[&str]) -> (i32, String) {
        let output = self.command(BINARY).args(args).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// A server that replies in JSON.
    pub fn serve(&self) -> Client {
        Client::open(self.command(BINARY).args(["serve", "--json"]))
    }

    pub fn serve_text(&self) -> Client {
        Client::open(self.command(BINARY).arg("serve"))
    }

    /// A server of the workspace toolset that replies in JSON, with these settings as the user's own.
    pub fn serve_workspace(&self, config: Value) -> Client {
        std::fs::create_dir_all(self.state()).unwrap();
        std::fs::write(self.state().join("haltpoint.json"), config.to_string()).unwrap();
        let mut client = Client::open(self.command(BINARY).args(["serve", "--json", "--tools", "workspace"]));
        client.max_reply_bytes = 48_000;
        client
    }

    /// Every process that has this project's state folder in its environment, with its command line.
    pub fn processes(&self) -> Vec<(u32, String)> {
        marked("HALTPOINT_HOME", &self.state())
    }

    /// The content of every file that haltpoint has left, in its state folder and in the temporary one.
    pub fn files_of_ours(&self) -> Vec<(PathBuf, String)> {
        let (mut folders, mut files) = (vec![self.state(), self.temp()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.is_file() {
                    files.push((path.clone(), String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned()));
                }
            }
        }
        files
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        self.processes()
            .iter()
            .filter(|(_, command)| command.contains("__background") || command.contains("__desk"))
            .for_each(|(pid, _)| kill(*pid, Signal::TERM));
    }
}

/// An MCP client on stdio.
pub struct Client {
    pub server: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    pub notifications: Vec<Value>,
    /// Every line that the server has sent.
    pub transcript: String,
    pub max_reply_bytes: usize,
}

impl Client {
    pub fn spawn(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        Self {
            server,
            replies,
            last_id: 0,
            notifications: Vec::new(),
            transcript: String::new(),
            max_reply_bytes: 8000,
        }
    }

    pub fn open(command: &mut Command) -> Self {
        let mut client = Self::spawn(command);
        client.request("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "test", "version": "0" } }));
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Sends a request and returns its id without waiting.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// Whatever the server sends next.
    pub fn message(&mut self) -> Value {
        let mut line = String::new();
        assert!(self.replies.read_line(&mut line).unwrap() > 0, "the server closed its output");
        self.transcript += &line;
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON-RPC: {line}"))
    }

    pub fn response(&mut self, id: u64) -> Value {
        loop {
            let message = self.message();
            if message["id"] == id && message["method"].is_null() {
                return message;
            }
            self.notifications.push(message);
        }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let mut response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].take()
    }

    #[track_caller]
    fn reply(&mut self, tool: &str, arguments: Value, is_error: bool) -> String {
        let result = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap();
        assert_eq!(result["isError"] == true, is_error, "{tool} {arguments}: {text}");
        assert!(text.len() <= self.max_reply_bytes, "{tool} replied with {} bytes", text.len());
        text.into()
    }

    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        self.reply(tool, arguments, false)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.text(tool, arguments)).unwrap()
    }

    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> String {
        self.reply(tool, arguments, true)
    }

    #[track_caller]
    pub fn resume(&mut self, action: &str) -> Value {
        self.call("resume", json!({ "action": action }))
    }

    #[track_caller]
    pub fn value(&mut self, expression: &str) -> String {
        self.call("inspect", json!({ "expressions": [expression] }))["values"][expression].as_str().unwrap().into()
    }

    pub fn stop(&mut self) {
        self.text("stop_debugging", json!({}));
    }

    fn megabytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.server.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }

    pub fn peak_megabytes(&self) -> u64 {
        self.megabytes("VmHWM:")
    }

    /// Without the code, of which a debug build has 38 to 48 MB resident, by how the page cache happens to hold it.
    pub fn peak_data_megabytes(&self) -> u64 {
        self.peak_megabytes() - self.megabytes("RssFile:")
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}
