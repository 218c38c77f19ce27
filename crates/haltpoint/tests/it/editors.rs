//! `haltpoint dap`, and one debug session between an editor and an agent.

mod client;
mod handed;
mod helix;
mod read_only;
mod unfolding;

use rustix::process::Signal;
use serde_json::{Value, json};

pub use client::Editor;

use crate::harness::*;
use crate::languages::{Case, SUBJECTS};
use crate::review::Person;

fn python() -> Option<Project> {
    has_debugpy().then(|| Project::with(&[("main.py", include_str!("../programs/main.py"))]))
}

fn main_py(limit: &str) -> Value {
    json!({ "program": "main.py", "args": [limit] })
}

fn set_drive(person: &mut Person, is_on: bool) {
    assert_eq!(person.request("switches.set", json!({ "drive": is_on }))["ok"]["drive"], is_on);
}

fn runs_main(project: &Project) -> bool {
    project.processes().iter().any(|(_, command)| command.contains("main.py"))
}

#[test]
fn an_editor_debugs_each_language_and_the_agent_reads_along() {
    for subject in SUBJECTS.iter().filter(|subject| !subject.is_variant) {
        let Some(mut case) = Case::of(subject) else { continue };
        let (project, mut editor) = (&case.project, Editor::open(&case.project));
        let name = |name: &str| if case.file.ends_with("php") { format!("${name}") } else { name.into() };
        let breakpoints = json!([{ "at": "ADD", "condition": format!("{} == 2", name("i")) }]);
        let target = json!({ "program": case.file, "args": ["4"], "adapter": case.adapter, "stdin": "word\n" });
        editor.start("launch", target, |editor| drop(editor.set(project, case.file, breakpoints)));
        let frame = editor.stopped();
        assert_eq!((&frame["line"], &frame["reason"]), (&json!(project.line(case.file, "ADD")), &json!("breakpoint")));
        assert_eq!(frame["source"]["path"], json!(project.root.join(case.file)));
        assert!(list(&editor.ask("threads", json!({}))["threads"]).iter().any(|thread| thread["id"] == editor.thread));
        assert_eq!(editor.local(&frame, "total")["value"], "2");
        let sum = json!({ "expression": format!("{} + 40", name("total")), "frameId": frame["id"], "context": "repl" });
        assert_has(&editor.ask("evaluate", sum)["result"], &["42"]);
        assert_eq!(case.client.value(&name("total")), "2");

        assert_has(&editor.step("stepIn")["name"], &["ouble"]);
        assert_has(&case.client.call("get_debug_status", json!({}))["function"], &["ouble"]);
        assert_has(&editor.step("stepOut")["name"], &["work"]);
        editor.set(project, case.file, json!([]));
        editor.go("continue");
        editor.event("terminated");
        assert_has(&editor.output, &["out ", " 12"]);
        assert_eq!(editor.event("exited")["exitCode"], 7);
        editor.leave();
    }
}

#[test]
fn an_editor_has_logpoints_hit_counts_pauses_assignments_and_exceptions() {
    let Some(project) = python() else { return };
    project.write("other.js", "let x = 1;\n");
    let mut editor = Editor::open(&project);
    editor.start("launch", main_py("13"), |editor| {
        assert_has(&editor.set(&project, "other.js", json!(["let x"]))[0], &["false", "not part of"]);
        assert_has(editor.set(&project, "main.py", json!([{ "at": "ADD", "hitCondition": "%2" }])), &["no hit count"]);
        editor.ask("setExceptionBreakpoints", json!({ "filters": [] }));
    });
    assert_eq!(editor.stopped()["reason"], "exception");
    assert_eq!(editor.ask("exceptionInfo", json!({ "threadId": editor.thread }))["exceptionId"], "AttributeError");
    editor.leave();

    let mut editor = Editor::open(&project);
    editor.start("launch", main_py("77"), |editor| {
        let breakpoints =
            json!([{ "at": "DOUBLE", "logMessage": "n is {n}" }, { "at": "running sum", "hitCondition": "3" }]);
        assert_eq!(editor.set(&project, "main.py", breakpoints)[1]["line"], project.line("main.py", "ADD"));
    });
    let frame = editor.stopped();
    assert_eq!((editor.local(&frame, "i")["value"].take(), editor.output.as_str()), (json!("2"), "n is 0\nn is 1\n"));
    let locals = editor.locals(&frame)["variablesReference"].take();
    editor.ask("setVariable", json!({ "variablesReference": locals, "name": "total", "value": "1000" }));
    assert_has(editor.refusal("evaluate", json!({ "expression": "nope" })), &["NameError"]);
    editor.set(&project, "main.py", json!([]));
    editor.go("continue");
    while !editor.output.contains("1004") {
        editor.event("output");
    }
    assert_eq!(editor.step("pause")["reason"], "pause");
    assert_has(editor.refusal("scopes", json!({ "frameId": frame["id"] })), &["moved on"]);
    editor.leave();
    assert!(!runs_main(&project));
}

#[test]
fn a_bad_start_is_the_error_of_its_request() {
    let project = Project::new();
    for (request, arguments, cause) in [
        ("launch", json!({ "program": "nope.py" }), "nope.py"),
        ("launch", json!({}), "No program"),
        ("launch", json!({ "program": "a.py", "env": [1] }), "Bad argument env"),
        ("attach", json!({ "program": "a.py" }), "no process"),
        ("attach", json!({}), "No agent has a debug session"),
    ] {
        let mut editor = Editor::open(&project);
        assert_has(editor.refusal(request, arguments), &[cause]);
        editor.leave();
    }
    // Helix stays, and says no more.
    let mut editor = Editor::open(&project);
    editor.refusal("attach", json!({}));
    editor.event("terminated");
    eventually("the adapter exits", || editor.adapter.try_wait().unwrap().is_some());
}

#[test]
fn an_editor_may_count_from_zero_start_elsewhere_and_open_the_project_through_a_link() {
    let Some(project) = python() else { return };
    let link = project.temp().join("link");
    std::os::unix::fs::symlink(&project.root, &link).unwrap();
    let (path, line) = (link.join("main.py"), project.line("main.py", "ADD") - 1);
    let hello = json!({ "linesStartAt1": false });
    let mut editor = Editor::spawn(project.command(BINARY).arg("dap").current_dir("/"), hello);
    editor.start("launch", json!({ "program": path, "args": "4" }), |editor| {
        editor.ask("setBreakpoints", json!({ "source": { "path": path }, "breakpoints": [{ "line": line }] }));
    });
    let frame = editor.stopped();
    assert_eq!((&frame["line"], &frame["source"]["path"]), (&json!(line), &json!(path)));
    assert_eq!(project.serve().call("get_debug_status", json!({}))["line"], line + 1);
}

#[test]
fn both_move_the_program_and_each_keeps_its_own_breakpoints() {
    let Some(project) = python() else { return };
    let (mut editor, line) = (Editor::open(&project), |text| project.line("main.py", text));
    editor.run_to(&project, main_py("4"), "ADD");
    let (mut agent, mut person) = (project.serve(), Person::arrive(&project));
    set_drive(&mut person, true);
    let listing = agent.call("set_breakpoints", json!({ "remove": ["all"], "add": ["main.py:DONE"] }));
    assert_eq!(list(&listing["breakpoints"]).len(), 1);
    let hit = agent.resume("continue");
    assert_eq!((&hit["variables"]["i"], &hit["detail"]), (&json!("1"), &json!("The person's breakpoint")));
    editor.event("continued");
    let frame = editor.stopped();
    assert_eq!(editor.local(&frame, "i")["value"], "1");

    editor.set(&project, "main.py", json!([]));
    assert_eq!(editor.step("continue")["line"], line("DONE"));
    assert_has(agent.call("get_debug_status", json!({})), &["A person moved", r#""breakpointIds":[1]"#]);

    editor.set(&project, "main.py", json!(["CALL"]));
    assert_eq!(agent.resume("restart")["line"], line("CALL"));
    assert_eq!(editor.stopped()["line"], line("CALL"));
    set_drive(&mut person, false);
    assert_has(agent.error("resume", json!({})), &["read-only"]);
    drop(agent);
    assert_eq!(editor.step("next")["line"], line("DONE"));
}

#[test]
fn a_persons_session_outlasts_a_server_that_is_killed_in_the_middle_of_a_restart() {
    let Some(project) = python() else { return };
    let mut editor = Editor::open(&project);
    editor.run_to(&project, main_py("4"), "ADD");
    let (mut agent, mut person) = (project.serve(), Person::arrive(&project));
    set_drive(&mut person, true);
    agent.begin("tools/call", json!({ "name": "resume", "arguments": { "action": "restart" } }));
    // The old run has ended.
    editor.event("continued");
    kill(agent.server.id(), Signal::KILL);
    assert_eq!(editor.stopped()["line"], project.line("main.py", "ADD"));
    let frame = editor.step("continue");
    assert_eq!(editor.local(&frame, "i")["value"], "1");
    editor.leave();
    assert!(!runs_main(&project));
}

#[test]
fn the_agents_own_sessions_do_not_live_in_the_editor() {
    let Some(project) = python() else { return };
    let mut editor = Editor::open(&project);
    editor.run_to(&project, main_py("4"), "ADD");
    assert_has(project.shell(&["inspect", "--expressions", "limit"]).1, &["limit = 4"]);
    let start = ["start_debugging", "--program", "main.py", "--args", "5", "--breakpoints", "main.py:DONE"];
    assert_has(project.shell(&start).1, &["total = 20"]);
    assert_has(project.shell(&["resume"]).1, &["2 debug sessions are open", "a person's"]);
    editor.adapter.kill().unwrap();
    drop(editor);
    assert_has(project.shell(&["inspect", "--expressions", "limit"]).1, &["limit = 5"]);
    project.shell(&["stop_debugging"]);
    eventually("the programs end", || !runs_main(&project));
}

#[test]
fn an_editor_joins_the_agents_session_and_either_leaves_it_to_the_other() {
    let Some(project) = python() else { return };
    let (mut agent, line) = (project.serve(), |text| project.line("main.py", text));
    let start = json!({ "program": "main.py", "args": ["4"], "breakpoints": ["main.py:CALL", "main.py:DONE"] });
    agent.call("start_debugging", start.clone());
    let join = |text: &str| {
        let mut editor = Editor::open(&project);
        editor.start("attach", json!({}), |editor| drop(editor.set(&project, "main.py", json!([text]))));
        editor
    };
    let mut editor = join("ADD");
    assert_eq!(editor.stopped()["line"], line("CALL"));
    assert_eq!(agent.resume("continue")["line"], line("ADD"));
    assert_eq!(editor.stopped()["line"], line("ADD"));
    assert_eq!(editor.step("stepIn")["line"], line("DOUBLE"));
    assert_eq!(agent.value("n + 1"), "1");
    editor.leave();
    assert_eq!(agent.resume("continue")["line"], line("DONE"));

    let mut editor = join("return 7");
    editor.stopped();
    assert_eq!(agent.call("stop_debugging", json!({}))["state"], "left");
    assert_has(agent.error("resume", json!({})), &["read-only"]);
    assert_has(Editor::open(&project).refusal("attach", json!({})), &["No agent has"]);
    assert_eq!(editor.step("continue")["line"], line("return 7"));
    editor.leave();
    assert!(!runs_main(&project));

    agent.call("start_debugging", start);
    let mut editor = join("return 7");
    editor.stopped();
    drop(agent.server.stdin.take());
    eventually("it is the person's", || project.shell(&["get_debug_status"]).1.contains("A person's session"));
    assert_eq!(editor.step("continue")["line"], line("return 7"));
    kill(editor.adapter.id(), Signal::KILL);
    assert!(agent.server.wait().unwrap().success());
    assert!(!runs_main(&project));
}

#[test]
fn a_joined_editor_sees_assignments_outlasts_a_signal_and_is_told_of_a_kill() {
    let Some(project) = python() else { return };
    let mut agent = Client::open(project.command(BINARY).args(["serve", "--json", "--tools", "debug,manual"]));
    agent.call("start_debugging", json!({ "program": "main.py", "args": ["4"], "breakpoints": ["main.py:ADD"] }));
    let [mut plain, mut modern] = [json!({}), json!({ "supportsInvalidatedEvent": true })].map(|hello| {
        let mut editor = Editor::spawn(project.command(BINARY).arg("dap"), hello);
        editor.start("attach", json!({}), |_| {});
        editor.stopped();
        editor
    });
    agent.call("set_variable", json!({ "name": "total", "value": "50" }));
    assert_eq!(modern.event("invalidated")["areas"], json!(["variables"]));
    let frame = plain.stopped();
    assert_eq!(plain.local(&frame, "total")["value"], "50");
    modern.leave();

    plain.set(&project, "main.py", json!([{ "at": "DOUBLE", "condition": "n == 0" }]));
    assert_eq!(agent.resume("continue")["detail"], "The person's breakpoint, if n == 0");
    plain.stopped();
    kill(agent.server.id(), Signal::TERM);
    eventually("it is the person's", || project.shell(&["resume", "--from-stop", "1"]).1.contains("read-only"));
    assert_has(&plain.step("stepOut")["name"], &["work"]);

    kill(agent.server.id(), Signal::KILL);
    plain.event("terminated");
    assert_has(&plain.output, &["The agent's server was killed"]);
    eventually("the program ends", || !runs_main(&project));
}

#[test]
fn an_editor_that_leaves_ends_the_agents_wait_and_leaves_an_attached_program_running() {
    if adapters(&["node"]).is_empty() {
        return;
    }
    let project = Project::with(&[(
        "tick.js",
        "let n = 0;\nsetInterval(() => {\n  n += 1; // TICK\n  console.log(n);\n}, 20);\n",
    )]);
    let mut program = project
        .command("node")
        .args(["--inspect-port=0", "tick.js"])
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut ticks = std::io::BufRead::lines(std::io::BufReader::new(program.stdout.take().unwrap()));
    ticks.next();
    let (mut editor, mut agent) = (Editor::open(&project), project.serve());
    let attach = json!({ "processId": program.id().to_string() });
    editor.start("attach", attach, |editor| drop(editor.set(&project, "tick.js", json!(["TICK"]))));
    editor.stopped();
    let count: usize = agent.value("n").parse().unwrap();
    editor.set(&project, "tick.js", json!([]));
    editor.go("continue");
    let wait =
        agent.begin("tools/call", json!({ "name": "get_debug_status", "arguments": { "waitForPauseSeconds": 600 } }));
    editor.leave();
    assert!(!agent.response(wait).to_string().contains("running"));
    assert!(ticks.nth(count + 20).is_some());
    program.kill().unwrap();
    program.wait().unwrap();
}
