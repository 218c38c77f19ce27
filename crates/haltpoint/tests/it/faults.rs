//! Bad input, and adapters that misbehave.

use serde_json::json;

use crate::harness::*;

fn scripted(fault: &str) -> (Project, Client) {
    let script = repository().join("crates/haltpoint/tests/peers/scripted_adapter.py");
    let config =
        json!({ "adapters": { "toy": { "command": "python3", "args": [script, fault], "extensions": [".toy"] } } });
    let project = Project::with(&[("main.toy", "round\n"), ("settings.json", &config.to_string())]);
    let client = Client::open(project.command(BINARY).args(["serve", "--json", "--config", "settings.json"]));
    (project, client)
}

#[test]
fn a_launch_that_cannot_begin_says_why_and_leaves_nothing() {
    let faults = [
        ("dies", "libfoo.so is missing"),
        ("refuses", "no such target"),
        ("garbles", "over the limit"),
        ("hangs", "waiting for a licence"),
    ];
    for (fault, cause) in faults {
        let (project, mut client) = scripted(fault);
        assert_has(client.error("start_debugging", json!({ "program": "main.toy", "timeoutMs": 1 })), &["toy", cause]);
        eventually("only the server is left", || project.processes().len() == 1);
    }
}

#[test]
fn conditions_hit_counts_and_logs_are_emulated_and_an_early_stop_is_not_missed() {
    let (_project, mut client) = scripted("bare");
    let breakpoints = json!([{ "at": "main.toy:1", "condition": "round % 2 == 0", "hitCount": 2 }, { "at": "main.toy:1", "log": "r{round}" }]);
    assert_eq!(
        client.call("start_debugging", json!({ "program": "main.toy", "breakpoints": breakpoints }))["state"],
        "stopped"
    );
    assert_eq!(client.value("round"), "4");
    assert_eq!(client.resume("continue")["exitCode"], 0);
    assert_eq!(list(&client.call("get_debug_output", json!({ "category": "console" }))["entries"]).len(), 8);
    assert_eq!(list(&client.call("get_debug_output", json!({ "prefix": "round" }))["entries"]).len(), 9);
}

#[test]
fn bad_input_names_the_cause_and_the_next_step() {
    let project = Project::with_examples();
    project.write("a/util.py", "");
    project.write("b/util.py", "");
    let mut client = project.serve_text();
    let at = |location: &str| json!({ "program": "combo.py", "at": location });
    let cases = [
        (json!({ "program": "comb.py", "at": "x" }), vec!["no file comb.py", "Did you mean combo.py?"]),
        (at("combo.py:99"), vec!["has 14 lines", "no line 99"]),
        (at("combo.py:total"), vec!["nothing was set", "combo.py:7  total += points * combo", "combo.py:10"]),
        (at("combo.py:log.apend(total)"), vec!["No line", "nearest is line 9"]),
        (at("util.py:1"), vec!["a/util.py, b/util.py", "more of the path"]),
        (at("scor"), vec!["defines a function scor"]),
        (
            json!({ "program": "combo.py", "at": "combo.py:9", "shwo": ["x"] }),
            vec!["no argument shwo", "Did you mean show?"],
        ),
        (json!({ "program": "combo.py", "at": "combo.py:9", "limit": "many" }), vec!["limit", "many"]),
        (json!({ "program": "combo.py", "at": "combo.py:9", "cwd": "nowhere" }), vec!["no folder nowhere"]),
        (json!({ "program": "combo.c", "at": "combo.c:11", "adapter": "dbx" }), vec!["no adapter dbx", "lldb-dap"]),
        (
            json!({ "program": "combo.c", "at": "combo.c:11", "adapter": "codelldb" }),
            vec!["codelldb: not found", "CODELLDB_PATH"],
        ),
        (json!({ "at": "combo.py:9" }), vec!["No program"]),
    ];
    for (arguments, parts) in cases {
        assert_has(client.error("trace", arguments), &parts);
    }
    assert_has(client.error("resume", json!({ "sessionId": "gone" })), &["no debug session gone", "start_debugging"]);
}

#[test]
fn what_we_send_fits_the_protocols_schema() {
    let Ok(schema) = std::fs::read_to_string(repository().join("../shared/data/dap/debugAdapterProtocol.json")) else {
        return eprintln!("not run: the protocol's schema is not beside the repository");
    };
    if adapters(&["gdb"]).is_empty() {
        return;
    }
    let project = Project::with_examples();
    project.write("gdb-tee", "#!/bin/sh\ntee -a sent | gdb \"$@\"\n");
    project.run("chmod", &["+x", "gdb-tee"]);
    let mut client = project.serve();
    let breakpoints =
        json!([{ "at": "combo.c:11", "condition": "i > 0" }, { "at": "combo.c:9", "log": "{i}" }, { "at": "puts" }]);
    client.call(
        "start_debugging",
        json!({ "program": "combo.c", "adapterPath": "./gdb-tee", "breakpoints": breakpoints }),
    );
    client.value("i");
    ["over", "into", "out", "continue"].iter().for_each(|action| drop(client.resume(action)));
    let definitions = serde_json::from_str::<serde_json::Value>(&schema).unwrap()["definitions"].take();
    let sent = std::fs::read_to_string(project.root.join("sent")).unwrap();
    let requests: Vec<serde_json::Value> = sent
        .split("Content-Length:")
        .skip(1)
        .map(|frame| serde_json::from_str(frame.split_once("\r\n\r\n").unwrap().1).unwrap())
        .collect();
    assert!(requests.len() > 15);
    for request in requests {
        let (first, rest) = request["command"].as_str().unwrap().split_at(1);
        let schema = json!({ "definitions": definitions, "$ref": format!("#/definitions/{}{rest}Request", first.to_uppercase()) });
        assert_eq!(
            jsonschema::draft4::validate(&schema, &request).map_err(|error| error.to_string()),
            Ok(()),
            "{request}"
        );
    }
}
