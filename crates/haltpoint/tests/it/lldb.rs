//! What haltpoint adds to lldb-dap: hot logpoints that it reads without a stop, threads, and how a program ended.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const PROGRAM: &str = r#"#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
struct point { int x; } origin = {7};
int rounds;
static void *work(void *unused) {
  int sum = 0;
  for (int i = 0; i < rounds; i++) {
    struct point *seldom = i % 50 == 49 ? &origin : NULL;
    const char *text = i % 2 ? "it's `é`\\" : "";
    double half = i / 2.0;
    sum += i; /* HOT */
  }
  sum = -1; /* SKIPPED */
  return NULL; /* LAST */
}
static void leave(int number) { _exit(number); }
int main(int argc, char **argv) {
  pthread_t workers[4];
  int count = atoi(argv[2]);
  rounds = atoi(argv[1]);
  for (int i = 0; i < count; i++) pthread_create(&workers[i], NULL, work, NULL);
  for (int i = 0; i < count; i++) pthread_join(workers[i], NULL);
  if (argc < 4) return 0;
  if (!strcmp(argv[3], "wait")) pause(); /* WAIT */
  if (!strcmp(argv[3], "handle")) signal(SIGTERM, leave);
  if (!strcmp(argv[3], "kill")) raise(SIGKILL);
  if (strcmp(argv[3], "exit")) raise(SIGTERM);
  return 9;
}
"#;

/// With lldb-dap's own log, which shows how often it stopped.
fn serve() -> Option<(Project, Client)> {
    adapters(&["lldb-dap"]).first()?;
    let project = Project::with(&[("main.c", PROGRAM)]);
    project.run("cc", &["-g", "-pthread", "main.c", "-o", "app"]);
    let mut command = project.command(BINARY);
    command.args(["serve", "--json", "--tools", "debug,manual"]).env("LLDBDAP_LOG", project.root.join("log"));
    let client = Client::open(&mut command);
    Some((project, client))
}

fn stops(project: &Project) -> usize {
    String::from_utf8_lossy(&std::fs::read(project.root.join("log")).unwrap())
        .matches(r#""command":"stackTrace""#)
        .count()
}

fn app(args: &[&str], mut arguments: Value) -> Value {
    (arguments["program"], arguments["adapter"], arguments["args"]) = ("app".into(), "lldb-dap".into(), json!(args));
    arguments["timeoutMs"] = arguments["timeoutMs"].as_u64().unwrap_or(120_000).into();
    arguments
}

#[test]
fn a_hot_line_is_read_without_stops_and_reads_the_same() {
    let Some((project, mut client)) = serve() else { return };
    let trace = json!({ "at": "main.c:HOT", "show": ["i", "half", "seldom", "text"], "when": "i % 99 < 2" });
    let table = client.call("trace", app(&["200", "1"], trace));
    assert!(stops(&project) < 60, "{} stops", stops(&project));
    assert_eq!(column(&table, "i"), ["0", "1", "99", "100", "198", "199"]);
    assert_eq!(column(&table, "half"), ["0", "0.5", "49.5", "50", "99", "99.5"]);
    let (seldom, text) = (column(&table, "seldom"), column(&table, "text"));
    assert_eq!([seldom[0], seldom[3], seldom[4]], ["0x0"; 3]);
    assert_has(seldom[5], &["{x: 7}"]);
    assert_eq!((text[0], text[1]), (text[4], text[5]));

    let table = client.call("trace", app(&["40", "1"], json!({ "at": "main.c:HOT", "show": ["text"], "limit": 40 })));
    assert_eq!(column(&table, "text")[38..], column(&table, "text")[..2]);
    assert_has(column(&table, "text")[39], &["it's `é`"]);
}

#[test]
fn each_hit_of_several_threads_counts_once() {
    let Some((_project, mut client)) = serve() else { return };
    let table = client.call("trace", app(&["200", "4"], json!({ "at": "main.c:HOT", "show": ["i", "seldom"] })));
    assert_eq!(table["hits"], 800, "{table}");
}

#[test]
fn a_hot_logpoint_can_be_paused_stepped_joined_and_removed() {
    let Some((project, mut client)) = serve() else { return };
    let logged = json!({ "breakpoints": [{ "at": "main.c:HOT", "log": "round {i}." }], "timeoutMs": 1 });
    client.call("start_debugging", app(&["2000000000", "1"], logged));
    let heat = |client: &mut Client| {
        let cursor = |client: &mut Client| client.call("get_debug_output", json!({ "limit": 1, "cursor": 1 << 30 }));
        let from = cursor(client)["nextCursor"].as_u64().unwrap();
        eventually("it logs", || cursor(client)["nextCursor"].as_u64().unwrap() > from + 40);
    };
    heat(&mut client);
    assert_eq!(client.resume("pause")["state"], "stopped");
    client.call("resume", json!({ "action": "continue", "timeoutMs": 1 }));
    heat(&mut client);
    // While it runs.
    client.call("set_breakpoints", json!({ "add": ["main.c:HOT"] }));
    let stop = client.call("get_debug_status", json!({ "waitForPauseSeconds": 60 }));
    assert_has(&stop, &["\"breakpoint\"", &format!("\"line\":{}", project.line("main.c", "HOT"))]);
    let last: u64 = client.value("i").parse().unwrap();
    let page = client.call("get_debug_output", json!({ "cursor": last.saturating_sub(1), "limit": 5 }));
    assert_has(&page, &[&format!("round {last}.")]);
    assert_eq!(page["nextCursor"], last + 1, "one line for each round: {page}");
    client.call("set_breakpoints", json!({ "remove": ["all"] }));
    client.value("rounds = i + 100");
    assert_eq!(client.resume("continue")["exitCode"], 0);
}

#[test]
fn a_watch_and_a_jump_act_on_the_thread_that_stopped() {
    let Some((project, mut client)) = serve() else { return };
    let writes = client.text("trace", app(&["4", "1"], json!({ "at": "main.c:HOT", "watch": "sum" })));
    assert_has(writes, &["\"3\"", "\"6\"", "\"-1\""]);
    client.call("start_debugging", app(&["4", "1"], json!({ "breakpoints": ["main.c:SKIPPED"] })));
    let (line, file) = (project.line("main.c", "LAST"), project.root.join("main.c"));
    assert_eq!(client.call("jump_to_line", json!({ "fileFullPath": file, "line": line }))["line"], line);
    assert_eq!(client.value("sum"), "6");
}

#[test]
fn a_fatal_signal_is_told_from_an_exit_code_of_the_same_number() {
    let Some((_project, mut client)) = serve() else { return };
    let mut end = |mode: &str| {
        let end = client.call("start_debugging", app(&["0", "0", mode], json!({})));
        client.stop();
        json!([end["exitCode"], end["signal"]])
    };
    assert_eq!(end("kill"), json!([null, "SIGKILL"]));
    assert_eq!(end("exit"), json!([9, null]));
    assert_eq!(end("term"), json!([null, "SIGTERM"]));
    assert_eq!(end("handle"), json!([Signal::TERM.as_raw(), null]));
}

#[test]
fn a_program_that_lldb_loses_has_no_exit_code() {
    let Some((project, mut client)) = serve() else { return };
    let start = app(&["0", "0", "wait"], json!({ "breakpoints": ["main.c:WAIT"] }));
    assert_eq!(client.call("start_debugging", start)["state"], "stopped");
    client.call("resume", json!({ "action": "continue", "timeoutMs": 1 }));
    let server = project.processes().into_iter().find(|(_, command)| command.contains("gdbserver")).unwrap();
    kill(server.0, Signal::KILL);
    let call = json!({ "name": "get_debug_status", "arguments": { "waitForPauseSeconds": 60 } });
    // lldb either makes up a code, or dies of the closed pipe.
    let reply = client.request("tools/call", call).to_string();
    assert!(reply.contains("lost hold of app") || reply.contains("lldb-dap was killed"), "{reply}");
}
