//! `compare_runs`.

use serde_json::json;

use crate::harness::*;

const PYTHON: &str = "import os, sys, time\ndef price(count):\n    started, pid, marker, names = time.time(), 0, object(), {'a', 'b', 'c'}\n    took = time.perf_counter()\n\
    \x20   unit = 10\n    total = count * unit  # TOTAL\n    if total > 50:  # BRANCH\n        total -= 99  # DISCOUNT\n    return total  # END\nprice(1)\nprint(price(int(sys.argv[1])))\n";
const C: &str = "#include <stdio.h>\n#include <stdlib.h>\nint price(int count) {\n    void *marker = malloc(count * 999999);\n    int unit = 10;\n    int total = count * unit; /* TOTAL */\n\
    \x20   if (total > 50) /* BRANCH */\n        total -= 99; /* DISCOUNT */\n    return total; /* END */\n}\nint main(int n, char **v) {\n    price(1);\n    printf(\"%d\\n\", price(atoi(v[1])));\n}\n";

#[test]
fn the_first_value_and_the_first_branch_are_found_and_noise_is_not() {
    let project = Project::with(&[("main.py", PYTHON), ("main.c", C)]);
    let mut client = project.serve();
    for (program, adapter) in
        [("main.py", None)].into_iter().chain(native_adapters().into_iter().map(|adapter| ("main.c", Some(adapter))))
    {
        let mut compare = |at: &str, other: &str| {
            client.call("compare_runs", json!({ "program": program, "adapter": adapter, "args": ["2"], "other": { "args": [other] }, "at": at }))
        };
        let parted = compare("price", "6");
        let [value, branch] = list(&parted["partings"]) else { panic!("{parted}") };
        assert_eq!((&value["line"], &value["call"]), (&json!(project.line(program, "TOTAL")), &json!(2)), "{parted}");
        assert_eq!((&value["first"], &value["other"]), (&json!({ "total": "20" }), &json!({ "total": "60" })));
        assert_eq!((&branch["kind"], &branch["line"]), (&json!("branch"), &json!(project.line(program, "BRANCH"))));
        assert_has(&branch["then"][1], &["DISCOUNT"]);
        assert_has(&branch["before"], &["TOTAL"]);
        assert_eq!(parted["otherRun"]["output"], "-39");

        assert_eq!(compare("price", "2")["differs"], false, "{adapter:?}");
        let at_line = compare(&format!("{program}:END"), "6");
        assert_eq!(
            (&at_line["partings"][0]["hit"], &at_line["partings"][0]["other"]),
            (&json!(2), &json!({ "total": "-39" }))
        );
        assert_has(&compare(&format!("{program}:DISCOUNT"), "6")["partings"][0]["then"], &["no more"]);
    }
}

#[test]
fn two_versions_of_a_program_are_compared_without_a_location() {
    let project = Project::with(&[
        ("old.py", PYTHON),
        ("new.py", &format!("# Moved down.\n{}", PYTHON.replace("unit = 10", "unit = 11"))),
    ]);
    let reply = project
        .serve_text()
        .text("compare_runs", json!({ "program": "old.py", "args": ["2"], "other": { "program": "new.py" } }));
    assert_has(reply, &["values first differ at old.py:5 in price, call 1", "unit: 10 vs 11"]);
}

#[test]
fn runs_that_are_loosely_alike_give_the_path_that_only_one_takes_and_the_field_behind_it() {
    let text = "import sys\nclass Order:\n    def __init__(self, n, rush):\n        \
        self.a, self.b, self.c, self.d, self.e, self.rush = n, n, n, n, n, rush\n\
        def ship(orders):\n    cost = 0\n    for order in orders:\n        if order.rush:  # RUSH\n            cost -= 9  # WRONG\n        \
        cost += 1\n    return cost\nif sys.argv[1] == 'good':\n    ship([Order(1, False)])\nelse:\n    ship([])\n    \
        ship([Order(7, False), Order(8, True)])\n";
    let project = Project::with(&[("main.py", text)]);
    let args = json!({ "program": "main.py", "args": ["good"], "other": { "args": ["bad"] }, "at": "ship" });
    let reply = project.serve().call("compare_runs", args.clone());
    let own = list(&reply["partings"]).last().unwrap();
    assert_eq!((&own["only"], &own["call"]), (&json!("other"), &json!(2)), "{reply}");
    assert_eq!(own["line"], project.line("main.py", "RUSH"));
    assert_eq!((&own["first"], &own["other"]), (&json!({ "order.rush": "False" }), &json!({ "order.rush": "True" })));
    assert_has(&own["then"][1], &["WRONG"]);
    let reply = project.serve_text().text("compare_runs", args);
    assert!(reply.len() < 800, "{reply}");
}

#[test]
fn each_version_of_a_program_is_followed_in_its_own_copy_of_a_file() {
    let (main, library) =
        ("from rates import fee\nprint(fee(10))\n", "def fee(n):\n    part = n * 2\n    return part\n");
    let changed = library.replace('2', "3");
    let project = Project::with(&[
        ("old/main.py", main),
        ("old/rates.py", library),
        ("new/main.py", main),
        ("new/rates.py", &changed),
    ]);
    for at in ["fee", "old/rates.py:fee", "new/rates.py:fee"] {
        let arguments = json!({ "program": "old/main.py", "other": { "program": "new/main.py" }, "at": at });
        assert_has(project.serve_text().text("compare_runs", arguments), &["old/rates.py:2", "part: 20 vs 30"]);
    }
}
