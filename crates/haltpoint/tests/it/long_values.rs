//! A change far inside a value that is too long to show whole.

use serde_json::json;

use crate::harness::*;

fn go_project() -> Project {
    let padding: String = (0..40).map(|at| format!("\tpadding{at} int\n")).collect();
    let source = format!(
        "package main\n\nfunc main() {{\n\tvar n *node\n\tfirst := &node{{next: &node{{far: 7}}}}\n\tn = first\n\
        \tn.far += 5\n\tn = n.next\n\tprintln(n.far)\n}}\n\ntype node struct {{\n{padding}\tfar int\n\tnext *node\n}}\n"
    );
    Project::with(&[("main.go", &source)])
}

#[test]
fn a_step_names_the_far_field_of_a_go_struct_that_it_changed() {
    if adapters(&["dlv"]).is_empty() {
        return;
    }
    let project = go_project();
    let mut client = project.serve_text();
    client.text("start_debugging", json!({ "program": "main.go", "breakpoints": ["main.go:7"], "timeoutMs": 120_000 }));
    assert_has(client.text("resume", json!({ "action": "over" })), &["n.far = 5 (was 0)", "first.far = 5 (was 0)"]);
}

#[test]
fn a_go_trace_gives_the_fields_that_its_line_uses_and_says_what_is_nil_or_another_object() {
    if adapters(&["dlv"]).is_empty() {
        return;
    }
    let project = go_project();
    let trace = |mut arguments: serde_json::Value| {
        (arguments["program"], arguments["timeoutMs"]) = ("main.go".into(), 120_000.into());
        project.serve_text().text("trace", arguments)
    };
    let table = trace(json!({ "at": "main.go:9" }));
    assert!(table.len() < 300, "{table}");
    assert_has(table, &["n.far\n", "…  7\n"]);
    assert_has(trace(json!({ "at": "main.go:6", "show": ["n.far"] })), &["n is nil"]);
    let watch = trace(json!({ "at": "main.go:7", "watch": "n.far" }));
    assert_has(&watch, &["2 changes", "Line 8 assigns to n itself"]);
    assert!(!watch.contains("Line 7"), "{watch}");
}

#[test]
fn a_step_shows_where_a_long_text_changed_and_keeps_its_secrets() {
    let source = "text = 'é word ' * 40 + 'old end'\nuser = {'note': 'x' * 70, 'password': 'first-secret-1', 'age': 1}\n\
        text, user = text[:-7] + 'new end', {**user, 'password': 'other-secret-2', 'age': 2}\nprint(len(text), len(user))\n";
    let project = Project::with(&[("main.py", source)]);
    let mut client = project.serve_text();
    client.text("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:3"] }));
    let step = client.text("resume", json!({ "action": "over" }));
    assert_has(&step, &["word new end' (was …", "word old end')", "user['age'] = 2 (was 1)"]);
    assert!(!step.contains("secret-"), "{step}");
}

#[test]
fn a_python_line_that_changes_much_out_of_sight_is_not_told_as_one_part() {
    let source = "class Wide:\n    def __init__(self):\n        vars(self).update({f'padding{at}': at for at in range(200)})\n        \
        self.days, self.a, self.b = list(range(300)), 0, 0\n\
        def shift(wide):\n    wide.days = list(range(1, 301))\n    wide.a, wide.b = 1, 2\n    wide.days.reverse()\n    return 0\nshift(Wide())\n";
    let trace = json!({ "program": "main.py", "at": "shift" });
    let reply = Project::with(&[("main.py", source)]).serve_text().text("trace", trace);
    assert_has(reply, &["wide.days=[1, 2, 3, ", "wide.a=1 wide.b=2", "wide.days[0]=300", "more of wide=…"]);
}
