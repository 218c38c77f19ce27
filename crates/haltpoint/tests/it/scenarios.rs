//! The finer points of a debug session, run against every real adapter.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;

use crate::harness::*;
use crate::languages::{Case, SUBJECTS, function};

fn on_every_adapter(scenario: fn(&mut Case)) {
    let cases = SUBJECTS.iter().filter(|subject| !subject.is_variant).filter_map(Case::of);
    let fails = |mut case: Case| catch_unwind(AssertUnwindSafe(|| scenario(&mut case))).err().map(|_| case.adapter);
    assert_eq!(cases.filter_map(fails).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_breakpoint_gives_a_snapshot_and_every_frame_evaluates() {
    on_every_adapter(|case| {
        let stop = case.start(5, json!([{ "at": case.at("DOUBLE"), "condition": case.code("$n == 3") }]));
        assert_eq!(
            (&stop["state"], &stop["reason"], &stop["file"]),
            (&json!("stopped"), &json!("breakpoint"), &json!(case.file))
        );
        assert_eq!(stop["line"], case.line("DOUBLE"));
        assert_eq!(stop["variables"], json!({ case.code("$n"): "3" }), "a local that is not set yet is not shown");
        assert_eq!(
            (&function(&stop["stack"][1]), &stop["stack"][1]["line"]),
            (&json!("work"), &json!(case.line("ADD")))
        );
        assert_eq!(case.value("$n + 1"), "4");
        let outer = case.client.call(
            "inspect",
            json!({ "frame": 1, "expressions": (["$total", "$nope", "$i"].map(|name| case.code(name))) }),
        );
        assert_eq!(
            (&outer["values"][case.code("$total")], &outer["values"][case.code("$i")]),
            (&json!("6"), &json!("3"))
        );
        assert_has(&outer["values"][case.code("$nope")], &["<error", "nope"]);
        assert_has(case.client.error("inspect", json!({ "frame": 40 })), &["no frame 40"]);
    });
}

#[test]
fn steps_say_what_changed() {
    on_every_adapter(|case| {
        case.start(5, json!([{ "at": case.at("ADD"), "hitCount": 3 }]));
        let has_header = matches!(case.adapter, "dlv" | "dart");
        assert_eq!(case.client.resume("into")["line"], case.line("DOUBLE") - usize::from(has_header));
        let back = case.client.resume("out");
        assert_eq!(function(&back), "work");
        assert_eq!(
            back["variables"]["(returned)"],
            if matches!(case.adapter, "dlv" | "dart") { json!(null) } else { json!("4") }
        );
        // V8 steps out to the next statement, past the sum.
        let summed = if case.adapter == "node" { Some(back) } else { None };
        let next = case.client.call("resume", json!({ "action": "over", "show": [case.code("$limit * 2")] }));
        assert_eq!(
            (
                &next["variables"][case.code("$total")],
                &summed.as_ref().unwrap_or(&next)["was"][case.code("$total")],
                &next["variables"][case.code("$limit * 2")]
            ),
            (&json!("6"), &json!("2"), &json!("10"))
        );
        let done = case.client.call("resume", json!({ "to": case.at("DONE") }));
        assert_eq!((&done["line"], &done["variables"][case.code("$total")]), (&json!(case.line("DONE")), &json!("20")));
    });
}

#[test]
fn a_step_over_a_logpoint_is_still_one_step() {
    on_every_adapter(|case| {
        let log = json!({ "at": case.at("DOUBLE"), "log": case.code("n is {$n}"), "condition": case.code("$n > 0") });
        case.start(3, json!([{ "at": case.at("CALL") }, log]));
        let next = case.client.resume("over");
        assert_eq!((&next["reason"], &next["line"]), (&json!("step"), &json!(case.line("CALL") + 1)));
        assert_eq!(next["output"], "n is 1\nn is 2");
    });
}

#[test]
fn a_large_hit_count_and_a_function_breakpoint_stop_at_the_right_call() {
    on_every_adapter(|case| {
        assert_eq!(
            case.start(400, json!([{ "at": case.at("DOUBLE"), "hitCount": 300 }]))["variables"][case.code("$n")],
            "299"
        );
        assert_eq!(case.client.resume("continue")["state"], "exited");
        let stop = case.start(2, json!([{ "at": "work" }]));
        assert_eq!((&function(&stop), &stop["variables"][case.code("$limit")]), (&json!("work"), &json!("2")));
    });
}

#[test]
fn an_exit_gives_its_code_its_output_and_the_breakpoints_never_hit() {
    on_every_adapter(|case| {
        let end = case.start(3, json!([{ "at": case.at("NEVER") }]));
        assert_eq!(
            (&end["state"], &end["exitCode"], &end["breakpoints"][0]["hits"]),
            (&json!("exited"), &json!(7), &json!(0))
        );
        for (category, text) in [("stdout", "out hi 6"), ("stderr", "err")] {
            let page = case.client.call("get_debug_output", json!({ "category": category }));
            assert_eq!(page["entries"], json!([{ "category": category, "text": text }]));
        }
        let first = case.client.call("get_debug_output", json!({ "limit": 1 }));
        let second = case.client.call("get_debug_output", json!({ "cursor": first["nextCursor"] }));
        assert_eq!(
            (&first["hasMore"], &second["hasMore"], list(&second["entries"]).len()),
            (&json!(true), &json!(false), 1)
        );
    });
}

#[test]
fn a_running_program_is_waited_for_and_paused() {
    on_every_adapter(|case| {
        assert_eq!(case.start(-1, json!([]))["state"], "running");
        assert_eq!(case.client.call("get_debug_status", json!({}))["state"], "running");
        assert_has(case.client.error("inspect", json!({})), &["running", "pause"]);
        case.client.call("set_breakpoints", json!({ "add": [{ "at": case.at("SPIN") }] }));
        assert_eq!(
            case.client.call("get_debug_status", json!({ "waitForPauseSeconds": 20 }))["line"],
            case.line("SPIN")
        );
        assert_eq!(case.client.call("set_breakpoints", json!({ "remove": [1] }))["breakpoints"], json!([]));
        assert_eq!(case.client.call("resume", json!({ "timeoutMs": 100 }))["state"], "running");
        let paused = case.client.resume("pause");
        assert_eq!((&paused["reason"], &function(&paused)), (&json!("pause"), &json!("main")));
    });
}

/// Left alone, about one pause in fifty lands as the runtime's preemption signal arrives.
#[test]
fn a_pause_in_go_does_not_stay_where_the_stack_cannot_be_read() {
    let Some(mut case) = SUBJECTS.iter().filter(|subject| subject.adapter == "dlv").find_map(Case::of) else { return };
    case.start(-1, json!([]));
    for round in 0..200 {
        assert_ne!(function(&case.client.resume("pause")), "sigtramp");
        assert_eq!(case.client.call("resume", json!({ "timeoutMs": 5 + round % 20 }))["state"], "running");
    }
}

#[test]
fn a_pause_during_garbage_collection_shows_the_projects_thread() {
    let Some(mut case) = SUBJECTS.iter().filter(|subject| subject.adapter == "dlv").find_map(Case::of) else { return };
    let source = "package main\nimport \"runtime\"\nvar kept = make([]*int, 1<<24)\nfunc main() {\n\tfor len(kept) > 0 {\n\t\truntime.GC()\n\t}\n}\n";
    case.project.write(case.file, source);
    case.start(0, json!([{ "at": case.at("runtime.GC()"), "hitCount": 1 }]));
    for _ in 0..5 {
        assert_eq!(case.client.call("resume", json!({ "timeoutMs": 50 }))["state"], "running");
        let paused = case.client.resume("pause");
        assert_eq!((&paused["reason"], &paused["file"]), (&json!("pause"), &json!(case.file)));
    }
}

#[test]
fn a_step_from_a_pause_inside_a_library_counts_from_the_line_that_was_shown() {
    let c = "#include <unistd.h>\nint rest(void) {\n  usleep(300000);\n  return 7;\n}\nint main(void) {\n  for (;;) {\n    rest();\n    getppid();\n  }\n}\n";
    let js = "const util = require('util');\nfunction rest() {\n  util.inspect(process.versions);\n  return 7;\n}\nfunction main() {\n  for (;;) {\n    rest();\n    process.uptime();\n  }\n}\nmain();\n";
    for adapter in adapters(&["gdb", "lldb-dap", "node"]) {
        let (file, source) = if adapter == "node" { ("main.js", js) } else { ("main.c", c) };
        let project = Project::with(&[(file, source)]);
        let mut client = project.serve();
        client.call("start_debugging", json!({ "program": file, "adapter": adapter, "stopOnEntry": true }));
        for (action, function, line) in [("over", "rest", 4..=4), ("out", "main", 8..=9), ("out", "main", 8..=9)] {
            let is_inside = (0..20).any(|_| {
                client.call("resume", json!({ "timeoutMs": 50 }));
                let paused = client.resume("pause");
                paused["line"] == 3 && paused["inside"].is_string()
            });
            assert!(is_inside, "{adapter}");
            let stop = client.resume(action);
            assert_eq!((&stop["reason"], &stop["function"]), (&json!("step"), &json!(function)), "{adapter}: {stop}");
            assert!(line.contains(&stop["line"].as_u64().unwrap()), "{adapter}: {stop}");
            if action == "out" {
                assert_eq!(stop["variables"]["(returned)"], "7", "{adapter} tells it though it is as before");
            }
        }
    }
}

#[test]
fn a_breakpoint_on_a_comment_moves_and_one_by_text_follows_an_edit() {
    on_every_adapter(|case| {
        let comment = case.line("running sum");
        let stop = case.start(1, json!([{ "at": case.at(&comment.to_string()) }]));
        assert_eq!((&stop["line"], &stop["breakpoints"][0]["movedFrom"]), (&json!(comment + 1), &json!(comment)));
        case.client.call("set_breakpoints", json!({ "remove": ["all"], "add": [{ "at": case.at("DONE") }] }));
        let edited = std::fs::read_to_string(case.project.root.join(case.file))
            .unwrap()
            .replace("total = 0", "total = 100")
            .replace("total := 0", "total := 100");
        case.project.write(case.file, &edited.replacen("\n\n", "\n\n\n\n\n", 1));
        let again = case.client.resume("restart");
        assert_eq!(
            (&again["line"], &again["variables"][case.code("$total")]),
            (&json!(case.line("DONE")), &json!("100"))
        );
    });
}

#[test]
fn a_condition_that_cannot_be_evaluated_is_not_silently_false() {
    on_every_adapter(|case| {
        let reply = case.start(2, json!([{ "at": case.at("ADD"), "condition": case.code("$tottal > 1") }]));
        let told = format!("{} {} {}", reply["notes"], reply["breakpoints"][0]["message"], reply["detail"]);
        assert_has(told, &["tottal"]);
    });
}

#[test]
fn stop_on_entry_comes_before_any_work() {
    on_every_adapter(|case| {
        let args = json!({ "program": case.file, "adapter": case.adapter, "args": ["1"], "stopOnEntry": true });
        let stop = case.client.call("start_debugging", args);
        assert_eq!((&stop["reason"], &stop["file"]), (&json!("entry"), &json!(case.file)));
        assert_eq!(case.client.resume("continue")["exitCode"], 7);
    });
}

#[test]
fn two_sessions_are_kept_apart() {
    on_every_adapter(|case| {
        let ids = [2, 3].map(|limit| {
            case.start(limit, json!([{ "at": case.at("DONE") }]))["sessionId"].as_str().unwrap().to_owned()
        });
        assert_has(case.client.error("resume", json!({})), &[&ids[0], &ids[1]]);
        assert_eq!(
            case.client.call("inspect", json!({ "sessionId": ids[0], "expressions": [case.code("$total")] }))["values"]
                [case.code("$total")],
            "2"
        );
        case.client.call("stop_debugging", json!({ "sessionId": ids[0] }));
        assert_eq!(case.value("$total"), "6");
    });
}

#[test]
fn trace_works_in_an_open_session_and_leaves_it_where_until_held() {
    on_every_adapter(|case| {
        let id = case.start(9, json!([{ "at": case.at("CALL") }]))["sessionId"].clone();
        let table = case
            .client
            .call("trace", json!({ "sessionId": id, "at": case.at("ADD"), "show": [case.code("$total")], "until": case.code("$total > 5") }));
        assert_eq!(column(&table, &case.code("$total")), ["0", "0", "2", "6"]);
        assert_eq!(case.value("$i"), "3");
        assert_eq!(case.client.resume("continue")["exitCode"], 7);
    });
}
