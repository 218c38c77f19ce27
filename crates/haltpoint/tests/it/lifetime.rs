//! Nothing that we launched outlives its debug session or the server.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

/// Each leaves a daemon behind, in a session of its own and with its parent gone.
const PYTHON: &str = "import subprocess\nsubprocess.run('setsid sleep 987 &', shell=True)\nprint()  # HERE\n";
const C: &str = "#include <stdlib.h>\nint main(void) {\n  system(\"setsid sleep 987 &\");\n  return 0; /* HERE */\n}\n";

fn start(project: &Project, client: &mut Client, adapter: &str) {
    let program = if adapter == "debugpy" { "main.py" } else { "main.c" };
    let stop = client.call(
        "start_debugging",
        json!({ "program": program, "adapter": adapter, "breakpoints": [format!("{program}:HERE")] }),
    );
    assert_eq!(stop["state"], "stopped");
    eventually("the daemon starts", || project.processes().iter().any(|(_, command)| command.starts_with("sleep 987")));
}

#[test]
fn stop_end_of_input_and_sigkill_leave_nothing() {
    for adapter in adapters(&["debugpy", "gdb", "lldb-dap"]) {
        let project = Project::with(&[("main.py", PYTHON), ("main.c", C)]);
        let mut client = project.serve();
        start(&project, &mut client, adapter);
        client.stop();
        assert_eq!(project.processes().len(), 1, "{adapter}: {:?}", project.processes());

        start(&project, &mut client, adapter);
        drop(client);
        assert_eq!(project.processes(), [], "{adapter}");

        let mut client = project.serve();
        start(&project, &mut client, adapter);
        kill(client.server.id(), Signal::KILL);
        eventually("every process ends", || project.processes().is_empty());
        eventually("the temporary folder empties", || std::fs::read_dir(project.temp()).unwrap().count() == 0);
        assert_eq!(
            project.shell(&["get_debug_status"]),
            (0, "no debug session is open\n".into()),
            "a dead server's record is ignored"
        );
    }
}

#[test]
fn a_killed_adapter_is_reported_to_the_waiting_call_and_the_next_start_works() {
    let project = Project::with(&[("main.c", "#include <unistd.h>\nint main(void) {\n  sleep(987); /* HERE */\n}\n")]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let start = json!({ "program": "main.c", "adapter": adapter, "breakpoints": ["main.c:HERE"] });
        client.call("start_debugging", start.clone());
        let waiting = client.begin("tools/call", json!({ "name": "resume", "arguments": { "timeoutMs": 600_000 } }));
        let is_adapter =
            |command: &str| command.split(' ').next().unwrap().rsplit('/').next().unwrap().starts_with(adapter);
        kill(project.processes().iter().find(|(_, command)| is_adapter(command)).unwrap().0, Signal::KILL);
        let reply = client.response(waiting);
        assert_eq!(reply["result"]["isError"], true);
        assert_has(&reply, &[adapter, "killed by SIGKILL", "Start again"]);
        eventually("the program ends", || project.processes().len() == 1);
        assert_eq!(client.call("start_debugging", start)["state"], "stopped");
    }
}
