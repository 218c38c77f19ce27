//! Input past a limit is refused, and the worst input below one is survived, under caps on memory and processor time.
//!
//! The caps are the kernel's, so load does not move them. Work that grows with the square of these inputs takes hours.

mod floods;
mod messages;
mod runtimes;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;

const MB: usize = 1 << 20;

fn capped(project: &Project) -> Command {
    capped_at(project, 256)
}

fn capped_at(project: &Project, megabytes: usize) -> Command {
    let mut command = project.command("sh");
    command.args(["-c", &format!(r#"ulimit -d {} && ulimit -t 120 && exec "$0" "$@""#, megabytes << 10), BINARY]);
    command
}

fn serve(project: &Project, flags: &[&str]) -> Client {
    serve_at(project, 256, flags)
}

fn serve_at(project: &Project, megabytes: usize, flags: &[&str]) -> Client {
    let mut command = capped_at(project, megabytes);
    let mut client = Client::open(command.args(["serve", "--tools", "debug,workspace"]).args(flags));
    client.max_reply_bytes = 48_000;
    client
}

/// A project whose `c.json` gives `main.toy` to a scripted adapter.
fn with_adapter(script: &str, fault: &str) -> Project {
    let script = repository().join("crates/haltpoint/tests/peers").join(script);
    let toy = json!({ "command": "python3", "args": [script, fault], "extensions": [".toy"] });
    Project::with(&[("main.toy", "x\n"), ("c.json", &json!({ "adapters": { "toy": toy } }).to_string())])
}

#[track_caller]
fn assert_alive(client: &mut Client) {
    assert_has(client.text("echo_test", json!({ "message": "alive" })), &["alive"]);
}

/// Writes `start`, then twice the memory cap with no line end, unless the reader leaves first.
fn flood(mut stream: impl Write, start: &str) -> std::io::Result<()> {
    let block = vec![b'x'; MB];
    stream.write_all(start.as_bytes())?;
    (0..512).try_for_each(|_| stream.write_all(&block))
}

/// What a command says as it fails, with a flood on its standard input.
fn refusal(project: &Project, args: &[&str], start: &str) -> String {
    let mut command = capped(project);
    let mut child =
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(flood(child.stdin.take().unwrap(), start).is_err());
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{args:?}: {said}");
    said
}

/// A file of 8 GB that takes no room.
fn write_huge(project: &Project, name: &str, start: &str) {
    project.write(name, start);
    std::fs::File::options().write(true).open(project.root.join(name)).unwrap().set_len(8 << 30).unwrap();
}

fn wide(count: usize) -> String {
    format!("[{}0]", "0,".repeat(count))
}

#[test]
fn a_file_that_is_too_long_wide_or_deep_is_refused_by_name() {
    let (launch, spec) = (json!({ "configurationName": "run" }), |path| json!({ "path": path }));
    let (over_a_megabyte, millions) = (wide(MB), wide(3 * MB));
    let readers = [
        ("haltpoint.json", "echo_test", json!({ "message": "x" }), &over_a_megabyte, "over 1 MB"),
        (".vscode/launch.json", "start_debugging", launch, &over_a_megabyte, "over 1 MB"),
        (".env", "get_env", json!({ "source": "file" }), &over_a_megabyte, "over 1 MB"),
        ("a.json", "parse_openapi", spec("a.json"), &millions, "over 2000000 lines and items"),
        ("a.yaml", "parse_openapi", spec("a.yaml"), &millions, "over 2000000 lines and items"),
    ];
    let project = Project::with(&[("main.py", "")]);
    let mut client = serve(&project, &[]);
    for (name, tool, arguments, text, why) in readers {
        project.write(name, text);
        assert_has(client.error(tool, arguments.clone()), &[name, why]);
        if name != ".env" {
            project.write(name, &"[".repeat(100_000));
            assert_has(client.error(tool, arguments.clone()), &[name, "line 1"]);
        }
        write_huge(&project, name, "");
        assert_has(client.error(tool, arguments), &[name, "over 16 MB"]);
        std::fs::remove_file(project.root.join(name)).unwrap();
    }
    write_huge(&project, "big.py", "");
    assert_has(client.error("trace", json!({ "program": "main.py", "at": "big.py:1" })), &["big.py", "over 16 MB"]);
    write_huge(&project, "big.dmp", "MDMP");
    assert_has(client.error("debug_this_crash", json!({ "dumpPath": "big.dmp" })), &["big.dmp", "4 GB"]);
}

#[test]
fn an_agents_settings_are_refused_and_left_alone() {
    for (agent, name, start) in [("claude-code", ".mcp.json", ""), ("codex", ".codex/config.toml", "a = ")] {
        for (text, why) in [(wide(3 * MB), "over 2000000 lines and items"), ("[".repeat(100_000), "line 1")] {
            let text = start.to_owned() + &text;
            let project = Project::with(&[(name, &text)]);
            assert_has(refusal(&project, &["configure", "--project", "--agent", agent], ""), &[name, why]);
            assert!(std::fs::read_to_string(project.root.join(name)).unwrap() == text);
        }
    }
}

#[test]
fn a_small_file_cannot_expand_without_end() {
    let doubling: String = (1..60).map(|n| format!("A{n}=${{A{0}}}${{A{0}}}\n", n - 1)).collect();
    let copies: String = (0..50_000).map(|n| format!("B{n}=${{A0}}\n")).collect();
    let project = Project::with(&[
        ("doubling.env", &format!("A0=x\n{doubling}")),
        ("copies.env", &format!("A0={}\n{copies}", "x".repeat(100_000))),
        ("a.yaml", &format!("a: &a {}\nb: [{}]", "x".repeat(MB), "*a,".repeat(5000))),
    ]);
    let mut client = serve(&project, &[]);
    for path in ["doubling.env", "copies.env"] {
        assert_has(client.error("get_env", json!({ "path": path })), &[path, "stand for over 1 MB"]);
    }
    assert_has(client.error("parse_openapi", json!({ "path": "a.yaml" })), &["a.yaml", "budget"]);
}

#[test]
fn aliases_of_aliases_and_an_editors_variables_cannot_either() {
    let levels: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let project = Project::with(&[
        ("a.yaml", &format!("a0: &a0 [0, 0]\n{levels}")),
        ("main.py", ""),
        (".vscode/settings.json", &json!({ "long": "x".repeat(MB / 4) }).to_string()),
    ]);
    let mut client = serve(&project, &[]);
    assert_has(client.error("parse_openapi", json!({ "path": "a.yaml" })), &["a.yaml", "budget"]);

    let inputs = [json!({ "id": "folders", "default": "${workspaceFolder}".repeat(10_000) })];
    let mut start = |variable: &str| {
        let run = json!({ "name": "run", "type": "debugpy", "request": "launch", "program": "main.py",
            "args": vec![variable; 20_000] });
        project.write(".vscode/launch.json", &json!({ "configurations": [run], "inputs": inputs }).to_string());
        client.error("start_debugging", json!({ "configurationName": "run" }))
    };
    for variable in ["${config:long}", "${input:folders}"] {
        assert_has(start(variable), &["stand for over 1 MB", "`args`"]);
    }
}

#[test]
fn a_spec_is_refused_for_what_its_files_add_up_to() {
    for (count, text) in [(5001, "{}".into()), (6, "x".repeat(15 * MB)), (3, "x,".repeat(MB))] {
        let project = Project::with(&[("0.json", &text)]);
        (1..count).for_each(|n| {
            std::fs::hard_link(project.root.join("0.json"), project.root.join(format!("{n}.json"))).unwrap()
        });
        let parts: Vec<_> = (0..count).map(|n| json!({ "$ref": format!("{n}.json") })).collect();
        project.write("a.json", &json!({ "openapi": "3.0.3", "x-parts": parts }).to_string());
        let why = serve(&project, &[]).error("parse_openapi", json!({ "path": "a.json" }));
        assert_has(why, &["over 5000 files, 64 MB, or 2000000 lines and items"]);
    }
}

#[test]
fn a_dump_of_too_many_threads_and_a_long_statement_are_refused() {
    let databases = json!({ "databases": { "default": { "url": "sqlite://empty.db" } } });
    let project = Project::with(&[("empty.db", ""), ("c.json", &databases.to_string())]);
    // The header, and a directory whose one stream is the list of threads.
    let (threads, size) = (16_385, 4 + 48 * 16_385);
    let words = [u32::from_le_bytes(*b"MDMP"), 0xa793, 1, 32, 0, 0, 0, 0, 3, size, 44, threads];
    let mut dump = words.map(u32::to_le_bytes).concat();
    dump.resize(44 + size as usize, 0);
    std::fs::write(project.root.join("many.dmp"), dump).unwrap();
    let mut client = serve(&project, &["--config", "c.json"]);
    assert_has(
        client.error("debug_this_crash", json!({ "dumpPath": "many.dmp" })),
        &["threads or modules are too many"],
    );
    assert_has(client.error("query_db", json!({ "sql": format!("select 1{}", "+1".repeat(4 * MB)) })), &["over 1 MB"]);
    let longest = format!("select 7 in (1{}) as found", ",1".repeat(MB / 2 - 20));
    assert_has(client.text("query_db", json!({ "sql": longest })), &["found"]);
}

#[test]
fn a_transcripts_endless_line_is_skipped() {
    let project = Project::with(&[("t.jsonl", "")]);
    let mut transcript = std::fs::File::options().append(true).open(project.root.join("t.jsonl")).unwrap();
    transcript.set_len(512 << 20).unwrap();
    let message = json!({ "id": "m1", "model": "big", "usage": { "input_tokens": 123_456 } });
    writeln!(transcript, "\n{}", json!({ "type": "assistant", "message": message })).unwrap();
    let input = json!({ "session_id": "s", "cwd": project.root, "transcript_path": project.root.join("t.jsonl") });
    project.write("input", &input.to_string());
    let input = std::fs::File::open(project.root.join("input")).unwrap();
    assert!(capped(&project).args(["hook", "stop"]).stdin(input).status().unwrap().success());
    assert_has(project.shell(&["usage", "--json"]).1, &["123456"]);
}

#[test]
fn the_rest_of_a_long_baseline_or_state_is_ignored() {
    let project = Project::with(&[("main.py", "def first(items):\n    return items[0]\nfirst([])\n")]);
    let mut client = serve(&project, &["--json"]);
    let mut diagnose =
        |workflow| client.call("debug_this_crash", json!({ "program": "main.py", "workflow": workflow }));
    let first = diagnose(json!({ "stage": "autonomous" }));
    let state = first["workflow"]["autonomousAgent"]["state"].as_str().unwrap();
    let mut again = |count: usize| {
        let mut parts: Vec<String> = state.split('/').map(Into::into).collect();
        let (start, variables) = parts[5].rsplit_once('~').unwrap();
        let more = ",x".repeat(count);
        parts[5] = format!("{start}{more}~{variables}{more}");
        parts[4] += &more;
        let reply = diagnose(json!({ "stage": "autonomous", "agentState": parts.join("/") }));
        (reply["verification"]["verdict"].clone(), reply["workflow"]["autonomousAgent"]["state"].clone())
    };
    let short = again(8);
    assert!(short.0.is_string() && short.1.is_string());
    assert_eq!(again(MB / 4), short);
}

#[test]
fn a_function_after_too_many_open_blocks_is_not_found_by_name() {
    let nested = |depth| {
        format!("{}{}\nfunction late() {{\n}}\nfunction late() {{\n}}\n", "{\n".repeat(depth), "}".repeat(depth))
    };
    let project = Project::with(&[("within.js", &nested(9_999)), ("past.js", &nested(10_001))]);
    let mut client = serve(&project, &[]);
    let mut why = |name: &str| client.error("trace", json!({ "program": name, "at": format!("{name}:late") }));
    // Where it is no function's name, it is text.
    assert!(!why("within.js").contains("is on 2 lines"));
    assert_has(why("past.js"), &["is on 2 lines"]);
}

#[test]
fn source_text_that_is_never_closed_is_read_in_proportion_to_its_size() {
    let project = Project::new();
    let mut client = serve(&project, &[]);
    for (name, text) in [
        ("comments.js", "/* '' \n".repeat(100_000)),
        ("blocks.js", "{".repeat(4 * MB)),
        ("brackets.py", "(\n".repeat(100_000)),
        ("owner.py", format!("class {}:\n{}", "A".repeat(MB / 4), " def f(): 0\n".repeat(5000))),
    ] {
        project.write(name, &(text + "\ntwice = 1\ntwice = 2\n"));
        let why = client.error("trace", json!({ "program": name, "at": format!("{name}:twice =") }));
        assert_has(why, &["is on 2 lines"]);
    }
}

#[test]
fn the_redactor_reads_its_worst_texts_in_proportion_to_their_size() {
    let cases: Value = serde_json::from_str(include_str!("../../../../bench/programs/worst_texts.json")).unwrap();
    let project = Project::new();
    for case in list(&cases) {
        let [start, unit] = ["start", "unit"].map(|key| case[key].as_str().unwrap());
        let units = (0..MB / 2 / unit.len()).map(|n| unit.replace("#N", &format!("{n:02x}")));
        let text = start.to_owned() + &units.collect::<String>();
        project.write(".env", &format!("TEXT={text}"));
        let mut client = serve(&project, &[]);
        client.text("echo_test", json!({ "message": text }));
        assert_has(client.text("get_env", json!({ "source": "file" })), &["TEXT="]);
    }
}
