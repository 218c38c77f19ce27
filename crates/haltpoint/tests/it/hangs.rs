//! `debug_this_hang` on what it did not launch. The corpus covers what it does.

use std::process::Stdio;

use serde_json::json;

use crate::dumps::take_core;
use crate::harness::*;

const DEADLOCK: &str = include_str!("../corpus/pipeline_stages.c");

#[test]
fn a_process_is_read_and_left_as_it_was_and_so_is_its_core() {
    let project = Project::with(&[("main.c", DEADLOCK)]);
    project.run("cc", &["-g", "-pthread", "main.c", "-o", "app"]);
    let mut process = project.command(project.root.join("app")).stdout(Stdio::null()).spawn().unwrap();
    let pid = process.id();
    std::thread::sleep(std::time::Duration::from_secs(1));
    let mut client = project.serve();
    let mut targets: Vec<_> =
        native_adapters().iter().map(|adapter| json!({ "pid": pid, "adapter": adapter })).collect();
    if !adapters(&["gdb"]).is_empty() {
        take_core(&project, &["-p", &pid.to_string()], "core");
        targets.extend(native_adapters().iter().map(|adapter| json!({ "dumpPath": "core", "adapter": adapter })));
    }
    let replies: Vec<_> = targets.into_iter().map(|target| client.call("debug_this_hang", target)).collect();
    let refusal = Project::new().serve().error("debug_this_hang", json!({ "pid": pid }));
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    process.kill().unwrap();
    process.wait().unwrap();

    assert_has(status, &["TracerPid:\t0", "State:\tS"]);
    assert_has(refusal, &["not the project's"]);
    for reply in replies {
        assert_eq!(list(&reply["cycle"]).len(), 3, "{reply}");
        assert_has(&reply["cycle"], &["inbox_lock", "work_lock", "spare_lock"]);
    }
}

#[test]
fn a_lock_used_as_a_signal_is_no_deadlock_and_waiting_tasks_are_listed() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[
        (
            "ready.py",
            "import threading\ndone = threading.Lock()\ndone.acquire()\nthreading.Timer(600, done.release).start()\ndone.acquire()\n",
        ),
        ("tasks.py", "import asyncio\nasync def main():\n    await asyncio.Event().wait()\nasyncio.run(main())\n"),
    ]);
    let mut client = project.serve_text();
    assert!(client.text("debug_this_hang", json!({ "program": "ready.py" })).starts_with("waiting"));
    assert_has(
        client.text("debug_this_hang", json!({ "program": "tasks.py" })),
        &["a task waits at tasks.py:3 in main"],
    );
}

#[test]
fn an_open_debug_session_is_looked_at_and_left_paused() {
    if !has_debugpy() {
        return;
    }
    let project =
        Project::with(&[("main.py", "import time\nwaited = 7\ntime.sleep(600)\n"), ("quick.py", "print(1)\n")]);
    let mut client = project.serve();
    assert_eq!(
        client.call("debug_this_hang", json!({ "program": "quick.py", "observeMs": 20000 }))["classification"]["category"],
        "exited"
    );
    client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:3"] }));
    assert_eq!(client.call("debug_this_hang", json!({ "observeMs": 1000 }))["classification"]["waitsFor"], "sleep");
    assert_eq!(client.value("waited"), "7");
}
