//! A debugger that has read an executable serves its next launch, and carries nothing else over.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const PROGRAM: &str = r#"#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
const char ballast[1 << 20] = {1};
int counter;
int from_library(void);
static void *work(void *unused) {
  for (;;) usleep(1000);
}
static int twice(int n) {
  return 2 * n; /* TWICE */
}
int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "none", *tone = getenv("TONE");
  char input[20] = "";
  pthread_t worker;
  if (!strcmp(mode, "orphan")) return system("setsid sleep 987 &");
  pthread_create(&worker, 0, work, 0);
  fgets(input, sizeof input, stdin); /* READ */
  int first = twice(from_library());
  for (int i = 0; i < 500; i++) {
    counter += i; /* COUNT */
  }
  if (!strcmp(mode, "crash")) *(volatile int *)0 = 1;
  if (!strcmp(mode, "daemon")) system("setsid sleep 987 &");
  if (!strcmp(mode, "exec")) execlp("echo", "echo", "another", NULL);
  if (!strcmp(mode, "look")) return access("marker", F_OK) ? 3 : 0;
  if (!strcmp(mode, "wait")) pause();
  printf("%s %s [%s] %d\n", mode, tone ? tone : "plain", input, first); /* END */
  return 0;
}
"#;
const LIBRARY: &str = "int from_library(void) {\n  int old = 1;\n  return old; /* RETURN */\n}\n";

fn project() -> Option<Project> {
    let project = Project::with(&[("main.c", PROGRAM), ("part.c", LIBRARY)]);
    adapters(&["gdb"]).first()?;
    project.run("cc", &["-g", "-shared", "-fPIC", "part.c", "-o", "libpart.so"]);
    build(&project, "app");
    Some(project)
}

fn build(project: &Project, output: &str) {
    project.run("cc", &["-g", "-w", "-pthread", "main.c", "-L.", "-lpart", "-Wl,-rpath,$ORIGIN", "-o", output]);
}

/// Overwrites a file so that its inode and its time stay as they were.
fn overwrite(project: &Project, file: &str, with: &str) {
    project.run("touch", &["-r", file, with]);
    project.run("cp", &["-p", with, file]);
}

fn debuggers(project: &Project) -> Vec<u32> {
    let is_debugger = |command: &str| command.contains("-i dap") || command.contains("--connection");
    project.processes().into_iter().filter(|(_, command)| is_debugger(command)).map(|(pid, _)| pid).collect()
}

fn start(client: &mut Client, mut arguments: Value) -> Value {
    arguments["program"] = "app".into();
    client.call("start_debugging", arguments)
}

#[test]
fn one_debugger_serves_every_tool_and_no_run_leaks_into_the_next() {
    let Some(project) = project() else { return };
    let mut client = Client::open(project.command(BINARY).args(["serve", "--json", "--tools", "debug,manual"]));
    let breakpoints = json!(["main.c:TWICE", "main.c:END", { "at": "main.c:READ", "watch": "counter" }]);
    let first = json!({ "args": ["loud"], "env": { "TONE": "high" }, "stdin": "text", "breakpoints": breakpoints });
    assert_eq!(start(&mut client, first)["reason"], "breakpoint");
    let kept = debuggers(&project);
    assert_eq!(client.value("$mine = 7"), "7");
    client.call("freeze_thread", json!({ "thread": 2 }));
    client.resume("out");
    assert_eq!(client.resume("continue")["reason"], "watch");
    client.stop();
    assert_eq!(project.processes().len(), 2, "only the server and gdb: {:?}", project.processes());

    let stop = start(&mut client, json!({ "breakpoints": ["main.c:END"] }));
    assert_has(&stop, &["\"breakpoint\"", "main"]);
    assert_eq!((client.value("counter"), client.value("$mine")), ("124750".into(), "void".into()));
    assert_has(client.value("$1"), &["not available"]);
    let threads = client.text("freeze_thread", json!({}));
    assert!(threads.contains("\"id\":2") && !threads.contains("\"frozen\":true"), "{threads}");
    let end = client.resume("continue");
    assert_eq!((&end["exitCode"], &end["output"]), (&json!(0), &json!("none plain [] 2")), "{end}");
    assert_eq!(client.resume("restart")["reason"], "breakpoint");
    client.stop();

    let crash = client.text("debug_this_crash", json!({ "program": "app", "args": ["crash"] }));
    assert_has(crash, &["null-dereference"]);
    let trace = json!({ "program": "app", "args": ["crash"], "at": "main.c:COUNT", "show": ["i", "counter"] });
    assert_has(client.text("trace", trace), &["\"hits\":500", "124251", "SIGSEGV"]);
    assert_eq!(start(&mut client, json!({ "args": ["wait"], "timeoutMs": 300 }))["state"], "running");
    client.stop();
    assert_eq!(project.processes().len(), 2, "{:?}", project.processes());
    let end = start(&mut client, json!({ "args": ["a b"], "env": { "TONE": "low" }, "stdin": "more" }));
    assert_eq!((&end["exitCode"], &end["output"]), (&json!(0), &json!("a b low [more] 2")), "{end}");
    assert_eq!((kept.len(), debuggers(&project)), (1, kept));

    drop(client);
    assert_eq!(project.processes(), []);
}

#[test]
fn a_rebuilt_executable_or_library_is_read_again_whatever_its_time_says() {
    let Some(project) = project() else { return };
    let mut client = project.serve();
    start(&mut client, json!({ "breakpoints": ["part.c:RETURN"] }));
    assert_eq!(client.value("old"), "1");
    client.stop();
    let kept = debuggers(&project);

    project.write("part.c", &LIBRARY.replace("old", "new").replace('1', "4"));
    project.run("cc", &["-g", "-shared", "-fPIC", "part.c", "-o", "next"]);
    overwrite(&project, "libpart.so", "next");
    start(&mut client, json!({ "breakpoints": ["part.c:RETURN"] }));
    assert_eq!((client.value("new"), debuggers(&project)), ("4".into(), kept.clone()));
    client.stop();

    project.write("main.c", &PROGRAM.replace("first", "other"));
    build(&project, "next");
    overwrite(&project, "app", "next");
    start(&mut client, json!({ "breakpoints": ["main.c:END"] }));
    assert_eq!(client.value("other"), "8");
    eventually("the old gdb ends", || !debuggers(&project).contains(&kept[0]));
}

#[test]
fn a_folder_that_was_made_again_is_the_one_that_the_program_gets() {
    let Some(project) = project() else { return };
    let (mut client, look) = (project.serve(), json!({ "args": ["look"], "cwd": "work" }));
    project.write("work/other", "");
    assert_eq!(start(&mut client, look.clone())["exitCode"], 3);
    client.stop();
    let kept = debuggers(&project);
    std::fs::remove_dir_all(project.root.join("work")).unwrap();
    project.write("work/marker", "");
    assert_eq!(start(&mut client, look)["exitCode"], 0);
    assert_eq!(debuggers(&project), kept);
}

#[test]
fn a_debugger_that_cannot_be_brought_back_is_not_kept() {
    let Some(project) = project() else { return };
    let mut client = project.serve();
    for mode in ["daemon", "exec"] {
        assert_eq!(start(&mut client, json!({ "args": [mode] }))["exitCode"], 0);
        client.stop();
        assert_eq!(project.processes().len(), 1, "{mode}: {:?}", project.processes());
    }
    start(&mut client, json!({}));
    client.stop();
    kill(debuggers(&project)[0], Signal::KILL);
    eventually("it has gone", || debuggers(&project).is_empty());
    assert_eq!(start(&mut client, json!({}))["output"], "none plain [] 2");
}

#[test]
fn the_pool_is_small_expires_and_dies_with_the_server() {
    let Some(project) = project() else { return };
    let mut client = project.serve();
    for copy in ["one", "two", "three"] {
        project.run("cp", &["app", copy]);
        client.call("start_debugging", json!({ "program": copy }));
        client.stop();
    }
    eventually("two are left", || debuggers(&project).len() == 2);
    client.call("start_debugging", json!({ "program": "three", "breakpoints": ["main.c:END"] }));
    kill(client.server.id(), Signal::KILL);
    eventually("every process ends", || project.processes().is_empty());
    eventually("the temporary folder empties", || std::fs::read_dir(project.temp()).unwrap().count() == 0);

    let brief = json!({ "adapters": { "gdb": { "reuse": { "idleSeconds": 1 } } } });
    std::fs::write(project.state().join("haltpoint.json"), brief.to_string()).unwrap();
    let mut client = project.serve();
    assert_eq!(start(&mut client, json!({}))["exitCode"], 0);
    eventually("it expires", || debuggers(&project).is_empty());
}

fn start_lldb(client: &mut Client, mut arguments: Value) -> Value {
    arguments["adapter"] = "lldb-dap".into();
    start(client, arguments)
}

#[test]
fn one_lldb_serves_each_launch_and_no_run_leaks_into_the_next() {
    let Some(project) = project().filter(|_| !adapters(&["lldb-dap"]).is_empty()) else { return };
    let mut client = project.serve();
    let breakpoints = json!(["main.c:TWICE", { "at": "main.c:READ", "watch": "counter" }]);
    let first = json!({ "args": ["loud"], "env": { "TONE": "high" }, "stdin": "text", "breakpoints": breakpoints });
    assert_eq!(start_lldb(&mut client, first.clone())["reason"], "breakpoint");
    let kept = debuggers(&project);
    client.value("int $mine = 7");
    assert_eq!(client.value("$mine"), "7");
    assert_eq!(client.resume("continue")["reason"], "watch");
    assert_eq!(client.resume("restart")["reason"], "breakpoint");
    assert_has(client.value("$mine"), &["<error"]);
    assert_eq!(client.resume("continue")["reason"], "watch");
    client.stop();
    assert!(!project.processes().iter().any(|(_, command)| command.contains("loud")), "{:?}", project.processes());
    eventually("only the server and lldb are left", || project.processes().len() == 2);

    let end = start_lldb(&mut client, json!({}));
    assert_eq!((&end["exitCode"], &end["output"]), (&json!(0), &json!("none plain [] 2")), "{end}");
    client.stop();
    let mut call = json!({ "program": "app", "adapter": "lldb-dap", "args": ["crash"] });
    assert_has(client.text("debug_this_crash", call.clone()), &["null-dereference"]);
    (call["at"], call["show"]) = ("main.c:COUNT".into(), json!(["i", "counter"]));
    for _ in 0..2 {
        assert_has(client.text("trace", call.clone()), &["\"hits\":500", "124251", "SIGSEGV"]);
    }
    assert_eq!(start_lldb(&mut client, json!({ "args": ["wait"], "timeoutMs": 300 }))["state"], "running");
    client.stop();
    assert_eq!((kept.len(), debuggers(&project)), (1, kept));

    kill(client.server.id(), Signal::KILL);
    eventually("every process ends", || project.processes().is_empty());
    eventually("the temporary folder empties", || std::fs::read_dir(project.temp()).unwrap().count() == 0);
}

#[test]
fn an_lldb_that_is_stale_dead_or_not_alone_is_not_used_again() {
    let Some(project) = project().filter(|_| !adapters(&["lldb-dap"]).is_empty()) else { return };
    let mut client = project.serve();
    let mut read = |at: &str, name: &str| {
        start_lldb(&mut client, json!({ "breakpoints": [at] }));
        let value = client.value(name);
        client.stop();
        value
    };
    assert_eq!(read("part.c:RETURN", "old"), "1");
    project.write("part.c", &LIBRARY.replace("old", "new").replace('1', "4"));
    project.run("cc", &["-g", "-shared", "-fPIC", "part.c", "-o", "next"]);
    overwrite(&project, "libpart.so", "next");
    assert_eq!(read("part.c:RETURN", "new"), "4");
    project.write("main.c", &PROGRAM.replace("first", "other"));
    build(&project, "next");
    overwrite(&project, "app", "next");
    assert_eq!(read("main.c:END", "other"), "8");

    eventually("one is left", || debuggers(&project).len() == 1);
    kill(debuggers(&project)[0], Signal::KILL);
    eventually("it has gone", || debuggers(&project).is_empty());
    // With a second thread, lldb now and then loses a program that starts another.
    assert_eq!(start_lldb(&mut client, json!({ "args": ["orphan"] }))["exitCode"], 0);
    client.stop();
    assert_eq!(project.processes().len(), 1, "{:?}", project.processes());
}

#[test]
fn an_lldb_that_cannot_listen_goes_without() {
    let Some(project) = project().filter(|_| !adapters(&["lldb-dap"]).is_empty()) else { return };
    let newer = json!({ "adapters": { "lldb-dap": { "reuse": { "listensIf": "--no-such-option" } } } });
    std::fs::create_dir_all(project.state()).unwrap();
    std::fs::write(project.state().join("haltpoint.json"), newer.to_string()).unwrap();
    let mut client = project.serve();
    assert_eq!(start_lldb(&mut client, json!({}))["output"], "none plain [] 2");
    client.stop();
    assert_eq!(project.processes().len(), 1, "{:?}", project.processes());
}
