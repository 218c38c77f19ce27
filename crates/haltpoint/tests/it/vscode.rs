//! The packaged extension in a real VS Code: code-server, in headless Chromium. It is slow to start, so there is one
//! scenario, in parts.

mod debuggers;

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::harness::*;
use crate::ide::Agent;
use crate::review::read;

const SCORE: &str = "\
function score(rounds) {
  const password = ['hunter2', 'is', 'here'].join('-');
  let total = 0;
  for (const points of rounds) {
    total += points;
    console.log('so far', total);
  }
  return total + password.length;
}
score([5, 3, 4]);
";
const SPEC: &str = "\
const test = (name, body) => name === process.argv[2] && body(name);
const check = (name) => {
  return name.length;
};
test('adds up', (name) => {
  check(name);
});
test('takes away', (name) => {
  check(name);
});
";
const LAUNCH: &str = r#"{ "configurations": [
  // As people write it.
  { "name": "Score", "type": "node", "request": "launch", "program": "${workspaceFolder}/score.js" },
  { "name": "Join", "type": "node", "request": "attach", "port": 1 },
  { "name": "Twice", "type": "probe-native", "request": "launch", "program": "${workspaceFolder}/twice" },
], "compounds": [
  { "name": "Both", "configurations": ["Score", "Twice"] },
  { "name": "Joint", "configurations": ["Score", "Join"] },
] }"#;
const FILES: [(&str, &str); 3] = [("score.js", SCORE), ("spec.js", SPEC), (".vscode/launch.json", LAUNCH)];
const STATUS: &str = ".statusbar-item";

struct Person {
    driver: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Person {
    fn arrive(project: &Project) -> Self {
        let scratch = project.temp().join("vscode");
        let mut driver = project.command(tools("code-server/bin/node"));
        driver.env("PATH", format!("{}:{}", tools("code-server/bin").display(), std::env::var("PATH").unwrap()));
        driver.arg(repository().join("crates/haltpoint/tests/peers/vscode/person.mjs"));
        driver.args([tools(""), scratch, package(project)]);
        let mut driver = driver.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(driver.stdout.take().unwrap()).lines(), driver }
    }

    #[track_caller]
    fn act(&mut self, action: Value) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{action}").unwrap();
        let mut answer: Value = serde_json::from_str(&self.answers.next().unwrap().unwrap()).unwrap();
        assert!(answer["error"].is_null(), "{action}: {}", answer["error"]);
        answer["ok"].take()
    }

    #[track_caller]
    fn opens(&mut self, folder: &Path) {
        self.act(json!(["window", folder]));
        self.act(json!(["see", STATUS, "Drive off"]));
    }

    #[track_caller]
    fn sees_stop_at(&mut self, line: usize) {
        self.act(json!(["see", ".debug-call-stack .line-number", format!("{line}:")]));
        self.act(json!(["see", STATUS, format!("Ln {line},")]));
    }

    #[track_caller]
    fn debugs_to(&mut self, line: usize) {
        self.act(json!(["probe", "show", "score.js", line]));
        self.act(json!(["press", "F9"]));
        self.act(json!(["press", "F5"]));
        self.sees_stop_at(line);
    }

    #[track_caller]
    fn has_breakpoints(&mut self, wanted: &[&str]) {
        eventually(&format!("the breakpoints {wanted:?}"), || {
            self.act(json!(["probe", "breakpoints"])) == json!(wanted)
        });
    }

    #[track_caller]
    fn sees_no_session(&mut self) {
        self.act(json!(["gone", ".debug-toolbar"]));
        eventually("every session ends in VS Code", || self.act(json!(["probe", "isDebugging"])) == false);
    }

    #[track_caller]
    fn clicks_in_title(&mut self, label: &str) {
        self.act(json!(["click", format!(".editor-actions [aria-label='{label}']")]));
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        drop(self.driver.stdin.take());
        let _ = self.driver.wait();
    }
}

fn package(project: &Project) -> PathBuf {
    let (binary, out) = (project.temp().join("haltpoint"), project.temp().join("dist"));
    project.run("strip", &["-o", binary.to_str().unwrap(), BINARY]);
    let mut script = project.command(repository().join("scripts/package"));
    let made = script.args(["archive", "vsix", "--binary"]).arg(binary).arg("--out").arg(out).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    String::from_utf8(made.stdout).unwrap().lines().find(|path| path.ends_with(".vsix")).unwrap().into()
}

fn agent_in(project: &Project, folder: &Path) -> Client {
    Client::open(project.command(BINARY).current_dir(folder).args(["serve", "--json", "--tools", "debug,review"]))
}

fn stop(agent: &mut Client) -> Value {
    agent.call("get_debug_status", json!({ "waitForPauseSeconds": 60 }))
}

#[test]
fn a_person_and_an_agent_share_a_window() {
    let parts = ["code-server/bin/node", "vscode/installed.json", "browser/installed"];
    if !available(parts.iter().all(|part| tools(part).exists()), "code-server, vsce and a browser") {
        return;
    }
    if !has_debugpy() || adapters(&["gdb"]).is_empty() {
        return;
    }
    let project = Project::with(&FILES);
    let mut agent = agent_in(&project, &project.root);
    let in_vscode = json!({ "adapter": "vscode", "configurationName": "Score" });
    assert_has(agent.error("start_debugging", in_vscode), &["VS Code", "extension"]);

    let mut person = Person::arrive(&project);
    person.opens(&project.root);
    the_persons_session_is_read_and_then_driven(&project, &mut person, &mut agent);
    the_agent_starts_a_configuration_and_a_test(&project, &mut person, &mut agent);
    debuggers::a_compound_has_a_debugger_of_an_unknown_type(&project, &mut person, &mut agent);
    the_person_watches_the_agents_own_session(&mut person, &mut agent);
    edits_are_decided_in_a_diff(&project, &mut person, &mut agent);
    problems_selection_and_tabs_reach_agents(&project, &mut person, &mut agent);
    the_panel_docks_and_agents_are_set_up(&project, &mut person);
    each_window_is_its_projects_and_may_close(&project, &mut person, &mut agent);
}

fn the_persons_session_is_read_and_then_driven(project: &Project, person: &mut Person, agent: &mut Client) {
    person.debugs_to(5);
    assert_eq!(stop(agent)["variables"]["points"], "5");
    let mut hook = project.command(BINARY);
    let context = String::from_utf8(hook.args(["hook", "prompt"]).output().unwrap().stdout).unwrap();
    assert_has(&context, &["score.js:5", "points = 5", "total = 0", "The person's breakpoint"]);
    assert!(!context.contains("hunter2-is-here") && !context.contains("this ="), "{context}");
    assert_has(agent.error("resume", json!({ "action": "over" })), &["drive"]);
    assert_has(agent.error("set_breakpoints", json!({ "add": ["score.js:8"] })), &["drive"]);

    person.act(json!(["click", STATUS, "Drive off"]));
    person.act(json!(["see", STATUS, "Drive on"]));
    let stepped = agent.resume("over");
    assert_eq!((&stepped["line"], &stepped["variables"]["total"]), (&json!(6), &json!("5")), "{stepped}");
    person.sees_stop_at(6);
    eventually("its reads go ahead of the window's", || person.act(json!(["probe", "scopesCameFirst"])) == true);

    person.act(json!(["press", "F5"]));
    person.sees_stop_at(5);
    assert_eq!(stop(agent)["variables"]["points"], "3");

    agent.call("set_breakpoints", json!({ "add": ["score.js:return total"] }));
    person.has_breakpoints(&["score.js:5", "score.js:8"]);
    assert_eq!(agent.resume("continue")["line"], 5);
    assert_eq!(agent.resume("continue")["variables"]["total"], "12");
    assert_eq!(agent.resume("continue")["state"], "exited");
    person.has_breakpoints(&["score.js:5"]);
    person.act(json!(["probe", "command", "workbench.debug.viewlet.action.removeAllBreakpoints"]));
    person.act(json!(["click", STATUS, "Drive on"]));
    person.act(json!(["see", STATUS, "Drive off"]));
    assert!(!agent.transcript.contains("hunter2-is-here"));
}

fn the_agent_starts_a_configuration_and_a_test(project: &Project, person: &mut Person, agent: &mut Client) {
    let named = |name: &str| json!({ "adapter": "vscode", "configurationName": name });
    assert_has(agent.error("start_debugging", named("Scor")), &["no launch configuration", "Score, Join"]);
    assert_has(agent.error("start_debugging", named("Join")), &["attaches", "drive switch"]);

    let mut start = named("Score");
    start["breakpoints"] = json!([{ "at": "score.js:total += points", "condition": "points === 4" }]);
    start["timeoutMs"] = 120_000.into();
    assert_eq!(agent.call("start_debugging", start)["variables"]["total"], "8");
    person.sees_stop_at(5);
    person.has_breakpoints(&["score.js:5"]);
    // It is the agent's own, so the switch does not matter.
    assert_eq!(agent.resume("over")["line"], 6);
    let is_running = || project.processes().iter().any(|(_, command)| command.trim_end().ends_with("score.js"));
    assert!(is_running());
    agent.stop();
    person.has_breakpoints(&[]);
    person.sees_no_session();
    eventually("its program ends", || !is_running());

    let test = |name: &str| {
        json!({ "adapter": "vscode", "program": "spec.js", "testName": name, "breakpoints": ["spec.js:3"],
            "timeoutMs": 120_000 })
    };
    assert_has(agent.error("start_debugging", test("divides")), &["divides"]);
    assert_has(&agent.call("start_debugging", test("takes away"))["variables"]["name"], &["takes away"]);
    // VS Code's first stop only cancels the test run.
    assert_eq!(agent.call("stop_debugging", json!({}))["state"], "exited");
    person.sees_no_session();
}

fn the_person_watches_the_agents_own_session(person: &mut Person, agent: &mut Client) {
    agent.call("start_debugging", json!({ "program": "score.js", "breakpoints": ["score.js:3"] }));
    person.act(json!(["probe", "command", "haltpoint.watch"]));
    person.sees_stop_at(3);
    agent.resume("over");
    person.sees_stop_at(4);
    assert_eq!(agent.resume("continue")["state"], "exited");
    person.sees_no_session();
}

fn edits_are_decided_in_a_diff(project: &Project, person: &mut Person, agent: &mut Client) {
    project.write("notes.txt", "one\n");
    let mut review = |act: &dyn Fn(&mut Person)| {
        let arguments = json!({ "path": "notes.txt", "content": "one\ntwo\n", "timeoutMs": 120_000 });
        let id = agent.begin("tools/call", json!({ "name": "propose_edit", "arguments": arguments }));
        person.act(json!(["see", ".monaco-diff-editor .modified .view-line", "two"]));
        act(person);
        person.act(json!(["gone", ".tab", "notes.txt"]));
        (agent.response(id).to_string(), read(project, "notes.txt"))
    };
    let (reply, file) = review(&|person| {
        person.clicks_in_title("Reject with a Reason");
        person.act(json!(["see", ".quick-input-widget", "Tell the agent why"]));
        person.act(json!(["type", "둘은 너무 많아요"]));
        person.act(json!(["press", "Enter"]));
    });
    assert_has(reply, &["rejected", "둘은 너무 많아요"]);
    assert_eq!(file, "one\n");
    assert_has(review(&|person| person.clicks_in_title("Reject")).0, &["rejected"]);
    let (reply, file) = review(&|person| {
        person.act(json!(["probe", "command", "workbench.action.closeAllEditors"]));
        person.act(json!(["click", STATUS, "1 to review"]));
        person.clicks_in_title("Accept");
    });
    assert_has(reply, &["accepted"]);
    assert_eq!(file, "one\ntwo\n");
}

fn problems_selection_and_tabs_reach_agents(project: &Project, person: &mut Person, agent: &mut Client) {
    // No checker of haltpoint's reads CSS.
    project.write("look.css", "a {\n  colr: red;\n}\n");
    let mut claude = Agent::connect(project);
    person.act(json!(["probe", "show", "look.css", 2, 3]));
    person.act(json!(["see", ".squiggly-warning"]));
    let listing = agent.call("get_diagnostics", json!({ "path": "look.css" }));
    assert_eq!(listing["diagnostics"][0]["line"], 2, "{listing}");
    assert_has(&listing, &["Unknown property: 'colr'", "editor: css"]);

    claude.receive(|message| message["params"]["text"] == "  colr: red;\n");
    assert_has(claude.json("getOpenEditors", json!({})), &["look.css"]);
    assert_has(claude.json("getDiagnostics", json!({})), &["colr"]);
    person.act(json!(["probe", "command", "haltpoint.mention"]));
    assert_eq!(claude.receive(|message| message["method"] == "at_mentioned")["params"]["lineStart"], 1);
    claude.call("openFile", json!({ "filePath": project.root.join("spec.js") }));
    person.act(json!(["see", ".tab.active", "spec.js"]));
}

fn the_panel_docks_and_agents_are_set_up(project: &Project, person: &mut Person) {
    person.act(json!(["probe", "begin", "workbench.mcp.listServer"]));
    person.act(json!(["click", ".quick-input-list-entry", "haltpoint"]));
    person.act(json!(["click", ".quick-input-list-entry", "Start Server"]));
    person.act(json!(["probe", "finish"]));
    let server = format!("serve --stdio --tools debug,review --root {}", project.root.display());
    eventually("VS Code runs the server", || project.processes().iter().any(|(_, command)| command.contains(&server)));

    person.act(json!(["probe", "command", "haltpoint.panel.focus"]));
    person.act(json!(["seeInPanel", "Auto-accept"]));

    project.write("../home/.codex/config.toml", "");
    person.act(json!(["probe", "command", "haltpoint.configure"]));
    person.act(json!(["see", ".xterm-rows", "Codex (found)"]));
    person.act(json!(["probe", "command", "workbench.action.terminal.focus"]));
    person.act(json!(["press", "Enter"]));
    // The extension's folder goes with its next version, so other agents get a copy.
    let copy = project.state().join("bin/haltpoint");
    eventually("Codex is set up", || read(project, "../home/.codex/config.toml").contains(copy.to_str().unwrap()));
}

fn each_window_is_its_projects_and_may_close(project: &Project, person: &mut Person, agent: &mut Client) {
    let start = json!({ "adapter": "vscode", "configurationName": "Score", "breakpoints": ["score.js:8"] });
    agent.call("start_debugging", start);
    assert_eq!(stop(agent)["line"], 8);
    person.act(json!(["click", STATUS, "Drive off"]));

    FILES.iter().for_each(|(name, text)| project.write(&format!("../other/{name}"), text));
    let other = project.root.with_file_name("other");
    person.opens(&debuggers::workspace(project));
    let mut others_agent = agent_in(project, &other);
    debuggers::each_folder_has_its_own_sessions_and_switch(project, person, &mut others_agent);
    // Which configuration F5 starts here depends on the order in which the window read them.
    person.act(json!(["probe", "show", "score.js", 6]));
    person.act(json!(["press", "F9"]));
    person.act(json!(["probe", "launchInFirstFolder", "Score"]));
    person.sees_stop_at(6);
    for (agent, line) in [(&mut others_agent, 6), (&mut *agent, 8)] {
        let status = stop(agent);
        assert_eq!((&status["line"], list(&status["sessions"]).len()), (&json!(line), 1), "{status}");
    }

    person.act(json!(["close", project.root]));
    eventually("the session goes with its window", || {
        agent.call("get_debug_status", json!({}))["sessions"] == json!([])
    });
    let child = format!("__vscode --root {}", project.root.display());
    eventually("the child exits", || !project.processes().iter().any(|(_, command)| command.contains(&child)));
    assert_eq!(stop(&mut others_agent)["line"], 6);

    // VS Code has saved the agent's breakpoint, and the desk has had the switch on.
    person.opens(&project.root);
    person.has_breakpoints(&[]);
}
