//! Programs that were already running: reached within the safe defaults, and always left running.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::languages::{Case, SUBJECTS};

/// In each service's environment, and in no other.
const SECRET: &str = "third fake 6633";

/// A process of the test's, with its output in a file.
pub struct Service {
    pub child: Child,
    log: PathBuf,
}

impl Service {
    fn start(project: &Project, command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new_in(project.temp()).unwrap().keep().unwrap();
        let command =
            command.env("LANG", "C.UTF-8").stdin(Stdio::null()).stdout(log.0.try_clone().unwrap()).stderr(log.0);
        command.env("DB_PASS", SECRET);
        Self { child: command.env("SERVICE", &log.1).spawn().unwrap(), log: log.1 }
    }

    fn output(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// It goes round its loop, past any breakpoint that was there.
    #[track_caller]
    pub fn assert_working(&self) {
        let rounds = || self.output().lines().filter(|line| *line == "6").count();
        let before = rounds();
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(30);
        while rounds() < before + 3 {
            assert!(std::time::Instant::now() < deadline, "it does not go on:\n{}", self.output().replace("6\n", ""));
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        marked("SERVICE", &self.log).iter().for_each(|(pid, _)| kill(*pid, Signal::KILL));
        let _ = self.child.wait();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The scenario's program at work, as people start it for a debugger that comes by pid, or to `port`.
pub fn serve(case: &Case, port: Option<u16>) -> Service {
    let (python, typescript) = (tools("venv/bin/python"), tools("node24/bin/node"));
    let line = match (case.file, port) {
        ("main.py", None) => format!("'{}' main.py", python.display()),
        ("main.py", Some(port)) => format!("'{}' -m debugpy --listen 127.0.0.1:{port} main.py", python.display()),
        ("main.c", None) => "./service".into(),
        ("main.c", Some(port)) if case.adapter == "gdb" => {
            format!("'{}' 127.0.0.1:{port} ./service", tools("gdb/bin/gdbserver").display())
        }
        ("main.c", Some(port)) => {
            format!(
                "sh -c './service $0 & sleep 0.2; exec $(ls /usr/bin/lldb-server* | tail -n 1) gdbserver 127.0.0.1:{port} --attach $!'"
            )
        }
        ("main.js", None) => "node --inspect-port=127.0.0.1:0 main.js".into(),
        ("main.js", Some(port)) => format!("node --inspect=127.0.0.1:{port} main.js"),
        ("main.ts", None) => format!("'{}' --inspect-port=127.0.0.1:0 main.ts", typescript.display()),
        ("main.ts", Some(port)) => format!("'{}' --inspect=127.0.0.1:{port} main.ts", typescript.display()),
        ("Main.java", port) => {
            format!(
                "java -agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:{} Main",
                port.unwrap_or_else(free_port)
            )
        }
        ("main.go", None) => "./service".into(),
        ("main.go", Some(port)) => {
            format!("dlv exec --headless --accept-multiclient --continue --listen=127.0.0.1:{port} ./service --")
        }
        ("main.rb", None) => "rdbg --open --nonstop main.rb".into(),
        ("main.rb", Some(port)) => format!("rdbg --open --nonstop --host 127.0.0.1 --port {port} main.rb"),
        ("main.php", None) => "php main.php".into(),
        ("main.php", Some(port)) => format!(
            "php -dxdebug.mode=debug -dxdebug.start_with_request=yes -dxdebug.client_host=127.0.0.1 -dxdebug.client_port={port} main.php"
        ),
        (_, None) => "dart main.dart".into(),
        (_, Some(port)) => format!("dart --enable-vm-service={port}/127.0.0.1 main.dart"),
    };
    match case.file {
        "main.c" => case.project.run("cc", &["-g", "-o", "service", "main.c"]),
        "main.go" => case.project.run("go", &["build", "-gcflags=-N -l", "-o", "service", "main.go"]),
        "Main.java" => case.project.run("env", &["LANG=C.UTF-8", "javac", "-g", "Main.java"]),
        _ => {}
    }
    Service::start(&case.project, case.project.command("sh").args(["-c", &format!("exec {line} 77")]))
}

/// Stops the service and reads it, then leaves in good order or by being killed.
fn visit(case: &mut Case, service: &Service, stop: Value, is_killed: bool) {
    assert_eq!((&stop["line"], case.value("$limit")), (&json!(case.line("DONE")), "3".into()), "{stop}");
    let copy = case.client.error("set_breakpoints", json!({ "add": [case.at(&format!("is {SECRET} here"))] }));
    assert!(copy.contains(" here") && !copy.contains(SECRET), "{copy}");
    assert_has(case.client.error("resume", json!({ "action": "restart" })), &["not ours"]);
    if is_killed {
        kill(case.client.server.id(), Signal::KILL);
        case.client = case.project.serve();
    } else {
        assert_eq!(case.client.call("stop_debugging", json!({}))["state"], "detached");
    }
    service.assert_working();
}

pub fn by_pid(case: &mut Case) -> Option<()> {
    let service = serve(case, None);
    service.assert_working();
    let adapter = Some(case.adapter).filter(|adapter| *adapter == "lldb-dap");
    for is_killed in [false, true] {
        let arguments = json!({ "pid": service.child.id(), "adapter": adapter, "breakpoints": [case.at("DONE")] });
        let stop = case.attempt("start_debugging", arguments)?;
        visit(case, &service, stop, is_killed);
    }
    Some(())
}

pub fn by_address(case: &mut Case) -> Option<()> {
    for is_killed in [false, true] {
        let port = free_port();
        let mut arguments = json!({ "connect": format!("127.0.0.1:{port}"), "breakpoints": [case.at("DONE")] });
        if case.adapter == "php" {
            arguments["timeoutMs"] = 0.into();
            case.attempt("start_debugging", arguments)?;
            let service = serve(case, Some(port));
            let stop = case.client.call("get_debug_status", json!({ "waitForPauseSeconds": 20 }));
            visit(case, &service, stop, is_killed);
            continue;
        }
        let service = serve(case, Some(port));
        if case.file == "main.c" {
            (arguments["program"], arguments["adapter"]) = ("service".into(), case.adapter.into());
            eventually("the server listens", || listens(port));
        } else {
            service.assert_working();
        }
        if case.adapter == "dart" {
            eventually("the VM names its URL", || service.output().contains("listening on"));
            arguments["connect"] = service.output().split_whitespace().find(|word| word.starts_with("http")).into();
        }
        let stop = case.attempt("start_debugging", arguments)?;
        visit(case, &service, stop, is_killed);
    }
    Some(())
}

/// Without connecting, since some servers take one client and no more.
fn listens(port: u16) -> bool {
    std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&format!(":{port:04X} 00000000:0000 0A"))
}

#[test]
fn debugpy_listens_on_when_haltpoint_is_killed_as_it_detaches() {
    let project = Project::with(&[("main.py", include_str!("../programs/main.py"))]);
    if !has_debugpy() {
        return;
    }
    let (address, logs) = (format!("127.0.0.1:{}", free_port()), project.temp().join("logs"));
    std::fs::create_dir(&logs).unwrap();
    let mut python = project.command(tools("venv/bin/python"));
    python.args(["-m", "debugpy", "--listen", &address, "--log-to"]).arg(&logs).args(["main.py", "77"]);
    let service = Service::start(&project, &mut python);
    service.assert_working();
    let times_logged = |text: &str| {
        let files = std::fs::read_dir(&logs).unwrap().flatten();
        let adapters = files.filter(|file| file.file_name().to_string_lossy().contains("adapter"));
        adapters.map(|file| std::fs::read_to_string(file.path()).unwrap().matches(text).count()).sum::<usize>()
    };
    let attach = json!({ "connect": address, "breakpoints": ["main.py:DONE"] });
    for (round, is_detaching) in [true, false].into_iter().enumerate() {
        let mut client = project.serve();
        assert_eq!(client.call("start_debugging", attach.clone())["variables"]["total"], "6");
        // While the program is frozen, debugpy stays in the middle of the request.
        kill(service.child.id(), Signal::STOP);
        if is_detaching {
            client.begin("tools/call", json!({ "name": "stop_debugging", "arguments": {} }));
        } else {
            kill(client.server.id(), Signal::KILL);
        }
        eventually("debugpy is told to leave", || times_logged("; finalizing Session") > round);
        kill(client.server.id(), Signal::KILL);
        // Long enough for a will to say too much, or to hang up too soon.
        std::thread::sleep(std::time::Duration::from_millis(500));
        kill(service.child.id(), Signal::CONT);
        service.assert_working();
        eventually("debugpy has let go", || times_logged("] finalized.") > round);
    }
    assert_eq!(project.serve().call("start_debugging", attach)["variables"]["total"], "6");
}

#[test]
fn only_the_project_and_loopback_are_within_reach() {
    let (project, elsewhere) = (Project::new(), Project::new());
    let service = Service::start(&elsewhere, elsewhere.command("sleep").arg("60"));
    // By this name, a port of the test's own does not count as loopback.
    let own = format!("0.0.0.0:{}", free_port());
    let mut client = project.serve();
    assert_has(
        client.error("start_debugging", json!({ "pid": service.child.id() })),
        &["not the project's", "attachFolders"],
    );
    assert_has(client.error("start_debugging", json!({ "connect": own })), &["allowedHosts", "ssh -L"]);
    assert_has(client.error("start_debugging", json!({ "connect": "localhost:99999" })), &["not an address"]);
    let closed = json!({ "connect": free_port().to_string(), "adapter": "debugpy" });
    assert_has(client.error("start_debugging", closed), &["Cannot connect"]);

    project.write("haltpoint.json", &json!({ "attachFolders": [elsewhere.root], "allowedHosts": [own] }).to_string());
    assert_has(client.error("start_debugging", json!({ "pid": service.child.id() })), &["not the project's"]);
    project.shell(&["trust"]);
    assert_has(client.error("start_debugging", json!({ "connect": own, "adapter": "debugpy" })), &["Cannot connect"]);
    if !native_adapters().is_empty() {
        assert_eq!(client.call("start_debugging", json!({ "pid": service.child.id() }))["reason"], "pause");
    }
}

#[test]
fn a_source_map_joins_a_deployed_copy_to_the_checkout() {
    for subject in [&SUBJECTS[0], &SUBJECTS[3], &SUBJECTS[6], &SUBJECTS[7]] {
        let Some((deployed, mut checkout)) = Case::of(subject).zip(Case::of(subject)) else { continue };
        let port = free_port();
        let service = serve(&deployed, Some(port));
        service.assert_working();
        let source_map = json!({ deployed.project.root.to_str().unwrap(): "." });
        let arguments = json!({ "connect": port.to_string(), "sourceMap": source_map, "at": checkout.at("ADD"), "show": ["total"], "until": "total == 2" });
        let table = checkout.client.call("trace", arguments);
        assert_eq!((column(&table, "total").last(), &table["state"]), (Some(&"2"), &json!("running")), "{table}");
        service.assert_working();
    }
}

/// A server on loopback that lets one key in, and the arguments of `ssh` that reach it.
fn sshd(project: &Project) -> (Service, Vec<String>) {
    let (port, path) = (free_port(), |name: &str| project.temp().join(name).to_str().unwrap().to_owned());
    for key in ["host", "user"] {
        project.run("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &path(key)]);
    }
    let _only_root_needs_it = std::fs::create_dir("/run/sshd");
    let settings = [
        format!("ListenAddress=127.0.0.1:{port}"),
        format!("HostKey={}", path("host")),
        format!("AuthorizedKeysFile={}", path("user.pub")),
        "StrictModes=no".into(),
        "PidFile=none".into(),
        "PasswordAuthentication=no".into(),
        // PAM lets root in despite a locked password, and works for nobody else.
        format!("UsePAM={}", if rustix::process::geteuid().is_root() { "yes" } else { "no" }),
    ];
    let mut command = project.command("/usr/sbin/sshd");
    let server = Service::start(
        project,
        command.args(["-D", "-e", "-f", "/dev/null"]).args(settings.map(|setting| format!("-o{setting}"))),
    );
    eventually("sshd listens", || listens(port));
    let options = format!(
        "-F /dev/null -oBatchMode=yes -oLogLevel=ERROR -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -p {port} -i {} 127.0.0.1",
        path("user")
    );
    (server, options.split(' ').map(Into::into).collect())
}

#[test]
fn ssh_carries_an_adapter_or_the_whole_server() {
    if !available(std::path::Path::new("/usr/sbin/sshd").exists(), "sshd") {
        return;
    }
    let Some((far, mut near)) = Case::of(&SUBJECTS[1]).zip(Case::of(&SUBJECTS[1])) else { return };
    let (_server, ssh) = sshd(&far.project);
    let (root, state) = (far.project.root.to_str().unwrap(), far.project.state());
    let env = format!(
        "env HOME='{0}' HALTPOINT_HOME='{0}' LC_ALL=C.UTF-8 PATH='{1}':/usr/bin:/bin",
        state.display(),
        tools("bin").display()
    );

    far.project.run("cc", &["-g", "-o", "service", "main.c"]);
    near.project.run("cp", &[&format!("{root}/service"), "."]);
    let args = [ssh.clone(), vec![format!("{env} gdb -q -nx -iex 'set debuginfod enabled off' -i dap")]].concat();
    let profile = json!({ "languages": ["c"], "command": "ssh", "args": args, "sourceMap": { root: "." } });
    near.project.write("haltpoint.json", &json!({ "adapters": { "far": profile } }).to_string());
    near.project.shell(&["trust"]);
    let arguments = json!({ "program": "service", "adapter": "far", "args": ["4"], "env": { "HALTPOINT_HOME": state }, "breakpoints": [near.at("main")] });
    let stop = near.client.call("start_debugging", arguments);
    assert_eq!((&stop["file"], &stop["function"]), (&json!("main.c"), &json!("main")), "{stop}");
    assert!(far.project.processes().iter().any(|(_, command)| command.starts_with(&format!("{root}/service"))));
    near.client.stop();
    eventually("the far program ends", || {
        !far.project.processes().iter().any(|(_, command)| command.contains("/service"))
    });

    let mut client = Client::open(
        near.project.command("ssh").args(ssh).arg(format!("{env} '{BINARY}' serve --json --root '{root}'")),
    );
    let table =
        client.call("trace", json!({ "program": "main.c", "args": ["3"], "at": "main.c:ADD", "show": ["total"] }));
    assert_eq!(column(&table, "total"), ["0", "0", "2"]);
}
