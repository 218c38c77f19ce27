//! What large native programs have and small ones lack: optimised builds, hot lines, macros and wide structs.

use serde_json::json;

use crate::harness::*;

/// `main.c`, built as `main`.
pub fn built(source: &str, level: &str) -> Project {
    let project = Project::with(&[("main.c", source)]);
    project.run("cc", &["-g", level, "main.c", "-o", "main"]);
    project
}

pub fn has_gdb() -> bool {
    !adapters(&["gdb"]).is_empty()
}

#[test]
fn a_fix_of_a_hot_line_is_verified_once_it_is_built() {
    let source = "int one = 1;\nint get(int *p) {\n    return *p;\n}\nint main(void) {\n    int sum = 0;\n    \
        for (int i = 0; i < 3000000; i++)\n        sum += get(i == 5 ? 0 : &one);\n    return sum < 0;\n}\n";
    for adapter in native_adapters() {
        let project = built(source, "-O0");
        let mut client = project.serve();
        let first = client.call("debug_this_crash", json!({ "program": "./main", "adapter": adapter }));
        let workflow = json!({ "baseline": first["diagnosis"]["verificationBaseline"] });
        let verify = json!({ "program": "./main", "adapter": adapter, "workflow": workflow, "timeoutMs": 60_000 });
        project.write("main.c", &source.replace("i == 5", "i < 0"));
        let stale = client.call("debug_this_crash", verify.clone())["verification"].take();
        assert_eq!(stale["verdict"], "inconclusive");
        assert!(stale["reason"].as_str().unwrap().starts_with("main is older than its source main.c"), "{stale}");
        project.run("cc", &["-g", "main.c", "-o", "main"]);
        let fresh = client.call("debug_this_crash", verify);
        assert_eq!(fresh["verification"]["verdict"], "fixed", "{adapter}: {fresh}");
    }
}

#[test]
fn a_macros_local_that_holds_the_fault_address_is_the_evidence() {
    let source = "struct cell { long a, b; };\n#define COPY(to, at) { struct cell *from = (struct cell *)(at); (to)->a = from->b; }\n\
        int main(void) {\n    struct cell cell, *idle = 0, *to = &cell;\n    COPY(to, 0x40);\n    return idle != 0;\n}\n";
    let project = built(source, "-O0");
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let target = json!({ "program": "./main", "adapter": adapter });
        assert_has(client.text("debug_this_crash", target.clone()), &["from = 0x40", "where it came from: unknown"]);
        if adapter == "gdb" {
            client.text("start_debugging", target);
            let values = client.text("inspect", json!({ "expressions": ["from", "*from"] }));
            assert_has(&values, &["from = 0x40 (unreadable)"]);
            assert_eq!(values.matches("Cannot access").count(), 1, "{values}");
        }
    }
}

const LIST: &str = r#"struct wide { long a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z; };
struct node { long size; struct wide *wide; long last; struct node *next; };
__attribute__((noinline)) void grow(struct node *head, long by) {
    struct node *at;
    head->size = by * by;
    for (at = head; at && at->next; at = at->next)
        at->last = at->size + by; /* STORE */
}
int main(int count, char **arguments) {
    struct wide wide = {1000000, 1000000, 1000000, 1000000, 1000000, 1000000, 1000000, 1000000};
    struct node c = {3, &wide}, b = {2, &wide, 0, &c}, a = {1, &wide, 0, &b};
    grow(&a, count * 1000000);
    return a.last == 0;
}
"#;

#[test]
fn pointers_do_not_bury_what_a_line_reads_and_writes() {
    for level in ["-O0", "-O2"].into_iter().filter(|_| has_gdb()) {
        let project = built(LIST, level);
        let mut client = project.serve_text();
        let table = client.text("trace", json!({ "program": "./main", "at": "main.c:STORE" }));
        assert_has(&table, &["at->size", "1000000000000"]);
        assert!(!table.contains('{'), "{table}");
        let show = ["at", "head", "head->wide", "by"];
        let table = client.text("trace", json!({ "program": "./main", "at": "main.c:STORE", "show": show }));
        assert!(table.lines().all(|line| line.len() < 250), "{table}");

        let call = client.text("trace", json!({ "program": "./main", "at": "grow" }));
        assert_has(&call, &["by=1000000) ", "head->size=1000000000000", "at->last=1000001000000", "at->last=1000002"]);
        let line = |number: &str| call.lines().find(|line| line.trim_start().starts_with(number)).unwrap();
        assert!(!line("5 ").contains("wide") && !line("5 ").contains(" at=") && !line("7 ").contains(" at="), "{call}");
        assert!(!call.contains("optimized out"), "{call}");
    }
}

#[test]
fn one_pass_through_an_optimised_line_is_one_hit() {
    let source = "#define COPY(to, at) { long *from = (at); *(to) = *from; (void)0; }\nlong cells[9] = {1, 2, 3}, kept;\n\
        __attribute__((noinline)) long step(long *to, long *at, long n) {\n    COPY(to, at); /* COPY */\n    return n * 3;\n}\n\
        int main(int count, char **arguments) {\n    for (int i = 0; i < count + 2; i++)\n        kept += step(cells + 8, cells + i, i);\n}\n";
    if has_gdb() {
        let project = built(source, "-O2");
        for show in ["from", "*(from)"] {
            let table = project.serve().call("trace", json!({ "program": "./main", "at": "main.c:4", "show": [show] }));
            assert_eq!(table["hits"], 3, "{table}");
            assert!(!table.to_string().contains("<error"), "{table}");
        }
    }
}

#[test]
fn a_field_that_came_in_different_is_not_where_runs_part() {
    let source = "#include <stdlib.h>\n#include <unistd.h>\nstruct state { long salt, calls, total; };\nvoid add(struct state *state, int n) {\n    \
        state->calls++;\n    state->total += n; /* TOTAL */\n}\nint main(int count, char **arguments) {\n    \
        struct state state = {getpid()};\n    add(&state, atoi(arguments[1]));\n}\n";
    let project = Project::with(&[("main.c", source)]);
    for adapter in native_adapters() {
        let runs =
            json!({ "program": "main.c", "adapter": adapter, "args": ["1"], "other": { "args": ["2"] }, "at": "add" });
        let reply = project.serve_text().text("compare_runs", runs);
        assert_has(&reply, &["differ at main.c:6", "state->total: 1 vs 2"]);
        assert!(!reply.contains("salt"), "{reply}");
    }
}

const RUST: &str = r#"#[derive(Clone, Copy)]
struct Span { start: u32, end: u32 }
trait Bounds { fn upper(&self) -> u32; }
impl Bounds for Span { fn upper(&self) -> u32 { self.end } }
struct Set { spans: Vec<Span> }
fn width(set: &Set) -> u32 {
    let (mut at, mut sum) = (0, 0);
    while at < set.spans.len()
        && set.spans[at].start < 50
    {
        let span = set.spans[at];
        sum += span.upper() - span.start; // SUM
        at += 1;
    }
    sum
}
fn main() {
    let set = Set { spans: vec![Span { start: 1, end: 4 }, Span { start: 6, end: 9 }, Span { start: 60, end: 70 }] };
    assert_eq!(width(&set), 7);
}
"#;

#[test]
fn containers_are_indexed_anywhere_in_an_expression() {
    if !has_gdb() {
        return;
    }
    let cpp = "#include <map>\n#include <vector>\nint main() {\n    std::vector<std::vector<int>> grid{{1, 2}, {0}};\n    \
        std::map<int, int> ages{{7, 30}};\n    return 0; // END\n}\n";
    let project = Project::with(&[("main.rs", RUST), ("main.cpp", cpp)]);
    let mut client = project.serve();
    client.call("start_debugging", json!({ "program": "main.rs", "breakpoints": ["main.rs:SUM"] }));
    for (expression, value) in [
        ("set.spans[1].end > span.end", "true"),
        ("set.spans[at].end as u64 + 1", "5"),
        ("set.spans[set.spans.len() - 1].start - set.spans[0].end", "56"),
        ("!(set.spans.len() > 5 && set.spans[5].end > 0)", "true"),
        ("set.spans.is_empty()", "false"),
        ("set.spans[3].end + 1", "<error: set.spans has no element 3>"),
    ] {
        assert_eq!(client.value(expression), value, "{expression}");
    }
    assert_has(client.value("set.spans[0].upper() + 1"), &["cannot call upper()", "start, end"]);
    client.stop();
    client.call("start_debugging", json!({ "program": "main.cpp", "breakpoints": ["main.cpp:END"] }));
    assert_eq!(client.value("(long)grid[grid[1][0]][1] + ages[7] + grid.size()"), "34");
}

#[test]
fn a_rust_loop_a_refused_watch_a_step_and_an_assertion_read_true() {
    let project = Project::with(&[("main.rs", RUST)]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let call = client.text("trace", json!({ "program": "main.rs", "adapter": adapter, "at": "width" }));
        assert_has(&call, &["8 while at < set.spans.len() && set.spans[at].start < 50", "round 2: 8 | 11"]);
        assert_eq!(call.matches("round 1:").count(), 1, "{call}");

        let watch = json!({ "program": "main.rs", "adapter": adapter, "at": "main.rs:SUM", "watch": "set.spans" });
        let refusal = client.error("trace", watch);
        assert!(refusal.contains("Cannot watch set.spans") && !refusal.contains("0 changes"), "{refusal}");

        let crash = client.text("debug_this_crash", json!({ "program": "main.rs", "adapter": adapter }));
        assert!(crash.contains("in width") && !crash.contains("unchecked"), "{crash}");

        let start = json!({ "program": "main.rs", "adapter": adapter, "breakpoints": ["main.rs:let span"] });
        assert_has(client.text("start_debugging", start), &["#1 main.rs", "set = "]);
        let step = client.text("resume", json!({ "action": "over" }));
        assert!(step.contains("span = ") && !step.contains("#1 ") && !step.contains("set = "), "{step}");
        assert_has(client.text("get_debug_status", json!({})), &["#1 main.rs"]);
    }
}

#[test]
fn a_line_that_begins_with_an_inlined_call_is_read_in_its_own_function() {
    let source = "volatile int sink;\nstatic inline void put(int n) {\n    sink = 7;\n    sink = n;\n}\n\
        __attribute__((noipa)) int fill(int n,\n    int more) {\n    put(n + 100);\n    sink = more;\n    put(n + 200);\n    \
        return n + more;\n}\nint main(void) { return fill(1, 2) + fill(2, 0) + fill(3, 4) - 12; }\n";
    if !has_gdb() {
        return;
    }
    let project = built(source, "-O2");
    let mut client = project.serve();
    for at in ["fill", "main.c:10"] {
        let target = json!({ "program": "./main", "adapter": "gdb", "breakpoints": [at] });
        let stop = client.call("start_debugging", target);
        assert_eq!((&stop["function"], client.value("n")), (&json!("fill"), "1".into()), "{stop}");
        client.call("stop_debugging", json!({}));
    }
    let when = json!({ "at": "main.c:10", "condition": "n == 3 && more == 4" });
    client.call("start_debugging", json!({ "program": "./main", "adapter": "gdb", "breakpoints": [when] }));
    assert_eq!(client.value("more"), "4");
    let trace = json!({ "program": "./main", "adapter": "gdb", "at": "main.c:10", "show": ["n * 1000 + more", "n"] });
    assert_has(project.serve_text().text("trace", trace), &["3 hits", "1002", "3004"]);
}

#[test]
fn of_two_copies_of_a_header_the_compiled_one_is_meant() {
    let header = "static int twice(int n) {\n    return n * 2;\n}\n";
    let main = "#include \"new/util.h\"\nint main(void) {\n    return twice(3) - 6;\n}\n";
    let project = Project::with(&[("main.c", main), ("new/util.h", header), ("old/util.h", header)]);
    project.run("cc", &["-g", "main.c", "-o", "main"]);
    for adapter in native_adapters() {
        for (at, count) in [("util.h:2", "1 hit"), ("twice", "1 call")] {
            let trace = json!({ "program": "./main", "adapter": adapter, "at": at });
            assert_has(project.serve_text().text("trace", trace), &["new/util.h:", count]);
        }
    }
}
