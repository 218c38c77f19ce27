//! `trace` at lines.

use serde_json::json;

use crate::harness::*;

/// The example in each language, by each way of gathering: a collector, logpoints, and stops.
pub fn examples() -> Vec<(&'static str, &'static str, Option<&'static str>)> {
    let through = |adapter| {
        if adapter == "debugpy" {
            ("combo.py", "combo.py:log.append", Some(adapter))
        } else {
            ("combo.c", "combo.c:log[i]", Some(adapter))
        }
    };
    [("combo.py", "combo.py:log.append", None)]
        .into_iter()
        .chain(adapters(&["debugpy", "gdb", "lldb-dap"]).into_iter().map(through))
        .collect()
}

#[test]
fn the_seven_round_table_is_one_short_reply() {
    let project = Project::with_examples();
    let mut client = project.serve_text();
    for (program, at, adapter) in examples() {
        let reply = client.text(
            "trace",
            json!({ "program": program, "adapter": adapter, "at": at, "show": ["points", "combo", "total"] }),
        );
        let table = "   7 hits, exited 0\n#  points  combo  total\n1  5       1      5\n2  3       2      11\n3  0       2      11\n\
            4  4       3      23\n5  2       4      31\n6  0       4      31\n7  6       5      61\noutput: 61 expected 25";
        assert!(reply.ends_with(table) && reply.len() <= 400, "{adapter:?}:\n{reply}");
    }
}

#[test]
fn when_filters_until_ends_and_a_failing_expression_marks_its_own_cells() {
    let project = Project::with_examples();
    let mut client = project.serve();
    for (program, at, adapter) in examples() {
        let zeros = client.call("trace", json!({ "program": program, "adapter": adapter, "at": at, "show": ["nope", "combo"], "when": "points == 0" }));
        assert_eq!(
            (column(&zeros, "#"), column(&zeros, "combo"), &zeros["hits"]),
            (vec!["3", "6"], vec!["2", "4"], &json!(2)),
            "{adapter:?}"
        );
        assert_has(column(&zeros, "nope")[0], &["<error", "nope"]);
        let until = client.call(
            "trace",
            json!({ "program": program, "adapter": adapter, "at": at, "until": "total > 25", "limit": 2 }),
        );
        assert_eq!(
            (column(&until, "total"), &until["until"]["hitCount"]),
            (vec!["23", "31"], &json!(5)),
            "{adapter:?}"
        );
        let typo = client.call("trace", json!({ "program": program, "adapter": adapter, "at": at, "when": "pionts" }));
        assert_has(&typo["notes"], &["`when` failed at 7 hits", "pionts"]);
    }
}

#[test]
fn several_locations_come_in_true_order() {
    let project = Project::with_examples();
    let mut client = project.serve();
    for (program, at, adapter) in examples() {
        let bump = format!("{program}:{}", if program == "combo.c" { "combo++" } else { "combo += 1" });
        let table = client
            .call("trace", json!({ "program": program, "adapter": adapter, "at": [bump, at], "show": ["combo"] }));
        assert_eq!(column(&table, "combo").concat(), "011222334445", "{adapter:?}");
        assert_eq!((&table["at"][0]["hits"], &table["at"][1]["hits"]), (&json!(5), &json!(7)));
    }
}

#[test]
fn a_long_table_shows_its_ends_and_goes_whole_to_an_owner_only_file() {
    let project = Project::with(&[("main.py", "for i in range(5000):\n    phase = i // 2000\n    pass  # HERE\n")]);
    let table = project
        .serve()
        .call("trace", json!({ "program": "main.py", "at": "main.py:HERE", "show": ["i", "phase"], "limit": 4 }));
    assert_eq!((column(&table, "i"), &table["hits"]), (vec!["0", "1", "4998", "4999"], &json!(5000)));
    assert_eq!(
        table["summary"][1],
        json!({ "column": "phase", "min": "0", "max": "2", "changes": 2, "changedAt": [2001, 4001], "lastChangeAt": 4001 })
    );
    let path = table["recording"].as_str().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(path).unwrap()) & 0o777, 0o600);
    let rows: Vec<serde_json::Value> =
        std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((rows.len(), &rows[2500]["i"]), (5000, &json!("2500")));
}

#[test]
fn rows_survive_a_crash_and_a_timeout() {
    let python =
        "import os, sys, time\nfor i in range(3):\n    pass  # HERE\ntime.sleep(99) if sys.argv[1:] else os.abort()\n";
    let c = "#include <unistd.h>\nint main(int n, char **v) {\n  for (int i = 0; i < 3; i++)\n    v++; /* HERE */\n  return n > 1 ? sleep(99) : *(int *)0;\n}\n";
    let project = Project::with(&[("main.py", python), ("main.c", c)]);
    let mut client = project.serve();
    for (program, adapter) in
        [("main.py", None)].into_iter().chain(native_adapters().into_iter().map(|adapter| ("main.c", Some(adapter))))
    {
        let at = format!("{program}:HERE");
        let crashed = client.call("trace", json!({ "program": program, "adapter": adapter, "at": at, "show": ["i"] }));
        assert!(column(&crashed, "i") == ["0", "1", "2"] && crashed["signal"].is_string(), "{crashed}");
        let slow = client.call("trace", json!({ "program": program, "adapter": adapter, "args": ["x"], "at": at, "show": ["i"], "timeoutMs": 2500 }));
        assert_eq!((column(&slow, "i"), &slow["state"]), (vec!["0", "1", "2"], &json!("running")), "{adapter:?}");
        assert_eq!(project.processes().len(), 1, "only the server is left");
    }
}

#[test]
fn one_hit_of_a_loops_header_is_not_taken_for_one_round() {
    let project = Project::with(&[
        ("main.c", "int main(void) {\n    int t = 0;\n    while (t < 4) {\n        t++;\n    }\n}\n"),
        ("main.go", "package main\nfunc main() {\n\tfor t := 0; t < 4; t++ {\n\t\tprintln(t)\n\t}\n}\n"),
        ("main.rb", "t = 0\n\nwhile t < 4\n  t += 1\nend\n"),
        ("main.js", "let t = 0;\n\nwhile (t < 4) {\n  t++;\n}\n"),
    ]);
    for (adapter, program) in [("gdb", "main.c"), ("dlv", "main.go"), ("rdbg", "main.rb"), ("node", "main.js")] {
        if adapters(&[adapter]).is_empty() {
            continue;
        }
        let trace = json!({ "program": program, "at": format!("{program}:3"), "timeoutMs": 120_000 });
        let table = project.serve_text().text("trace", trace);
        assert_ne!(table.contains("5 hits"), table.contains("trace a line of its body"), "{table}");
    }
}
