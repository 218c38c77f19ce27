//! `trace` at functions.

use serde_json::{Value, json};

use crate::harness::*;
use crate::trace_lines::examples;

#[test]
fn the_examples_function_is_one_short_reply_that_shows_the_bug() {
    let project = Project::with_examples();
    let mut client = project.serve_text();
    for (program, _, adapter) in examples() {
        let reply = client.text("trace", json!({ "program": program, "adapter": adapter, "at": "score" }));
        assert!(reply.len() <= 1500, "{reply}");
        assert_has(
            &reply,
            &["1 call, exited 0", "call 1 score(", "returned 61", "total += points * combo", "round 7:"],
        );
        let zero_round = reply.lines().find(|line| line.contains("round 3:")).unwrap();
        assert!(zero_round.contains("points=0") && !zero_round.contains("combo="), "{reply}");
    }
}

const PYTHON: &str = "def walk(n):\n    total = 0\n    for i in range(n):\n        if i == 20:\n            total = -total\n        total += i\n    return total\n\
    def fact(n):\n    if n < 2:\n        return 1\n    return n * fact(n - 1)\nwalk(3)\nwalk(40)\nfact(30)\n";
const C: &str = "int walk(int n) {\n    int total = 0;\n    for (int i = 0; i < n; i++) {\n        if (i == 20)\n            total = -total;\n        total += i;\n    }\n    return total;\n}\n\
    long fact(int n) {\n    if (n < 2)\n        return 1;\n    return n * fact(n - 1);\n}\nint main(void) {\n    walk(3);\n    walk(40);\n    fact(30);\n}\n";
const RUST: &str = "fn walk(n: i32) -> i32 {\n    let mut total = 0;\n    for i in 0..n {\n        if i == 20 {\n            total = -total;\n        }\n        total += i;\n    }\n    total\n}\n\
    fn fact(n: i32) -> i64 {\n    if n < 2 {\n        return 1;\n    }\n    fact(n - 1).wrapping_mul(n as i64)\n}\nfn main() {\n    walk(3);\n    walk(40);\n    fact(30);\n}\n";

#[test]
fn loops_and_recursion_fold_and_when_picks_the_call() {
    let project = Project::with(&[("main.py", PYTHON), ("main.c", C), ("main.rs", RUST)]);
    let mut client = project.serve();
    let native =
        native_adapters().into_iter().flat_map(|adapter| [("main.c", Some(adapter)), ("main.rs", Some(adapter))]);
    for (program, adapter) in [("main.py", None)].into_iter().chain(native) {
        eprintln!("under {adapter:?}, {program}");
        let walk = client.call(
            "trace",
            json!({ "program": program, "adapter": adapter, "at": "walk", "when": "n > 3", "timeoutMs": 60_000 }),
        );
        assert_eq!((&walk["hits"], &walk["reached"], list(&walk["calls"]).len()), (&json!(1), &json!(2), 1), "{walk}");
        let call = &walk["calls"][0];
        assert_eq!(
            (&call["call"], &call["arguments"], &call["returned"]),
            (&json!(2), &json!({ "n": "40" }), &json!("400")),
            "{call}"
        );
        let the_loop =
            list(&call["steps"]).iter().find(|step| step["roundCount"] == 40).unwrap_or_else(|| panic!("{call}"));
        let shown: Vec<&Value> = list(&the_loop["rounds"]).iter().map(|round| &round["round"]).collect();
        assert_eq!(shown, [1, 2, 3, 21, 39, 40], "the ends, and the round that took another path");

        let fact =
            client.call("trace", json!({ "program": program, "adapter": adapter, "at": "fact", "timeoutMs": 60_000 }));
        let deepest = list(&fact["calls"]).last().unwrap();
        assert_eq!(
            (&fact["hits"], &deepest["depth"], &deepest["arguments"]["n"], &deepest["returned"]),
            (&json!(30), &json!(29), &json!("1"), &json!("1")),
            "{fact}"
        );
        assert!(list(&fact["calls"]).len() < 30);
    }
}

#[test]
fn a_crash_inside_a_call_keeps_its_lines() {
    let project = Project::with(&[(
        "main.c",
        "int get(int *p, int n) {\n    n++;\n    n += *p;\n    return n;\n}\nint main(void) { return get(0, 1); }\n",
    )]);
    for adapter in native_adapters() {
        let reply = project.serve_text().text("trace", json!({ "program": "main.c", "adapter": adapter, "at": "get" }));
        assert_has(reply, &["SIGSEGV", "get(p=0x0, n=1) had not returned", "n=2", "3 n += *p;"]);
    }
}

#[test]
fn many_long_calls_still_fit_and_keep_the_last_one() {
    let body: String = (0..60).map(|at| format!("        value_{at} = str(i + n) * 30\n")).collect();
    let project = Project::with(&[(
        "main.py",
        &format!("def big(n):\n    for i in range(9):\n{body}for n in range(50):\n    big(n)\n"),
    )]);
    let reply = project.serve_text().text("trace", json!({ "program": "main.py", "at": "big" }));
    assert_has(reply, &["50 calls", "call 50 big(n=49)", "left out"]);
}

/// Fields that take more room than a value has.
fn padding(each: impl Fn(usize) -> String) -> String {
    (0..60).map(each).collect()
}

#[test]
fn a_wide_c_struct_shows_only_what_changed() {
    let source = format!(
        "struct inner {{ long first, second; char name[8]; }};\nstruct state {{ struct inner *inner, *spare; long count;{} long far; }};\n\
        void touch(struct inner *inner) {{ inner->name[0]++; }}\nint step(struct state *state) {{\n    int before = 0;\n    struct inner *unset;\n    \
        touch(state->inner);\n    state->far++;\n    state->spare = state->inner;\n    state->spare = 0;\n    return before;\n}}\n\
        int main(void) {{\n    struct inner inner = {{1, 2, \"a\"}};\n    struct state state = {{&inner}};\n    \
        for (int i = 0; i < 8; i++) step(&state);\n}}\n",
        padding(|at| format!(" long padding_{at};"))
    );
    if !adapters(&["gdb"]).is_empty() {
        let reply = Project::with(&[("main.c", &source)])
            .serve_text()
            .text("trace", json!({ "program": "main.c", "at": "step" }));
        assert_has(
            &reply,
            &["state->inner->name=\"b\"", "state->inner->name=\"i\"", "state->far=8", "calls 4-7 step("],
        );
        assert!(!reply.contains("unset=") && !reply.contains("second") && reply.len() < 1300, "{reply}");
    }
}

#[test]
fn a_wide_go_struct_shows_only_what_changed() {
    let source = format!(
        "package main\n\ntype state struct {{\n{}\tfar int\n\tdeep struct{{ seen map[int]int }}\n}}\n\nfunc touch(s *state) {{ s.far += 5 }}\n\n\
        func step(s *state) int {{\n\ttouch(s)\n\ts.deep.seen[7]++\n\tcopied := *s\n\tcopied.padding1 = 3\n\treturn copied.padding1\n}}\n\n\
        func main() {{\n\ts := &state{{}}\n\ts.deep.seen = map[int]int{{}}\n\tstep(s)\n\tstep(s)\n}}\n",
        padding(|at| format!("\tpadding{at} int\n"))
    );
    if !adapters(&["dlv"]).is_empty() {
        let trace = json!({ "program": "main.go", "at": "step", "timeoutMs": 120_000 });
        let reply = Project::with(&[("main.go", &source)]).serve_text().text("trace", trace);
        assert_has(
            &reply,
            &["→ s.far=5", "s.far=10", "s.deep.seen[7]=2", "→ copied.padding1=3", "call 2 step(s=*main.state {…})"],
        );
    }
}

#[test]
fn a_limit_shows_that_many_calls_and_counts_the_rest() {
    let project = Project::with(&[("main.py", PYTHON), ("main.c", C)]);
    let mut client = project.serve();
    let native = native_adapters().into_iter().map(|adapter| ("main.c", Some(adapter)));
    for (program, adapter) in [("main.py", None)].into_iter().chain(native) {
        for (until, hits, shown) in [(None, 30, vec![1, 2]), (Some("n == 20"), 11, vec![1, 2, 11])] {
            let trace = json!({ "program": program, "adapter": adapter, "at": "fact", "limit": 2, "until": until, "timeoutMs": 60_000 });
            let reply = client.call("trace", trace);
            let numbers: Vec<&Value> = list(&reply["calls"]).iter().map(|call| &call["call"]).collect();
            assert_eq!((&reply["hits"], json!(numbers)), (&json!(hits), json!(shown)), "{reply}");
            assert_eq!(reply["calls"][1]["returned"].is_string(), until.is_none(), "{reply}");
        }
    }
}

#[test]
fn python_reads_nothing_of_the_calls_past_the_limit() {
    let source = "reads = []\ndef items(n):\n    yield n\n    yield n + 1\nfor n in range(50):\n    list(items(n))\nprint('read in', set(reads))\n";
    let trace = json!({ "program": "main.py", "at": "items", "limit": 2, "show": ["reads.append(n)"] });
    let reply = Project::with(&[("main.py", source)]).serve_text().text("trace", trace);
    assert_has(reply, &["50 calls", "yields 2", "… 48 calls", "read in {0, 1}"]);
}

#[test]
fn python_gives_up_the_lines_of_late_calls_to_end_in_time() {
    // Each reading moves the clock on by a second.
    let source = "import sys\nnow = [0]\nsys.modules['haltpoint_collect.calls'].clock = lambda: now.append(0) or len(now)\n\
        def double(n):\n    n *= 2\n    return n\nfor n in range(50):\n    double(n)\n";
    let trace = json!({ "program": "main.py", "at": "double", "timeoutMs": 60_000 });
    let reply = Project::with(&[("main.py", source)]).serve_text().text("trace", trace);
    assert_has(reply, &["50 calls", "5 n *= 2", "call 50 double(n=49) returned 98\n", "late calls were not followed"]);
}

#[test]
fn an_argument_is_not_repeated_from_call_to_call() {
    let source = "class Loop:\n    def __init__(self):\n        self.title, self.at, self.owner = 'a title that is rather long', 0, 'its owner'\n    \
        def step(self, words):\n        self.at += 1\n        return self.at\n\
        loop = Loop()\nfor _ in range(4):\n    loop.step(['the same few words', 'at every call'])\n";
    let reply =
        Project::with(&[("main.py", source)]).serve_text().text("trace", json!({ "program": "main.py", "at": "step" }));
    assert_has(&reply, &["call 4 step(self=Loop(at=3, rest as above), words=(as above)) returned 4"]);
    assert_eq!((reply.matches("rather long").count(), reply.matches("every call").count()), (1, 1), "{reply}");
}

#[test]
fn a_loop_that_begins_a_function_makes_no_more_calls() {
    let c = "int down(int i, int deep) {\n    do {\n        i--; /* ROUND */\n        if (deep) down(2, 0);\n    } while (i > 0);\n    \
        return i + 7;\n}\nint main(void) {\n    down(3, 1);\n    for (int n = 0; n < 40; n++)\n        down(4, 0);\n}\n";
    let rust = "fn down(mut i: i32, deep: i32) -> i32 {\n    while i > 0 {\n        i -= 1; // ROUND\n        \
        if deep > 0 { down(2, 0); }\n    }\n    i + 7\n}\nfn main() {\n    down(3, 1);\n    for _ in 0..40 {\n        down(4, 0);\n    }\n}\n";
    let project = Project::with(&[("main.c", c), ("main.rs", rust)]);
    for adapter in native_adapters() {
        for program in ["main.c", "main.rs"] {
            let mut client = project.serve_text();
            let trace = |at: &str| json!({ "program": program, "adapter": adapter, "at": at, "limit": 2 });
            let all = client.text("trace", json!({ "program": program, "adapter": adapter, "at": "down" }));
            assert!(all.contains("44 calls") && !all.contains("ended"), "{adapter}: {all}");
            let calls = client.text("trace", trace("down"));
            assert_has(&calls, &["44 calls", "call 1 down(i=3, deep=1) returned 7", "down(i=2, deep=0) returned 7"]);
            assert_has(client.text("trace", trace(&format!("{program}:ROUND"))), &["169 hits"]);

            let start = |point| json!({ "program": program, "adapter": adapter, "breakpoints": [point] });
            let fifth = client.text("start_debugging", start(json!({ "at": "down", "hitCount": 5 })));
            assert_has(fifth, &["i = 4"]);
            client.stop();
            let never = client.text("start_debugging", start(json!({ "at": "down", "condition": "i == 1" })));
            assert_has(never, &["exited"]);
            client.text("start_debugging", start(json!({ "at": "down", "log": "i is {i}" })));
            let output = client.text("get_debug_output", json!({}));
            assert!(output.contains("i is 4") && !output.contains("i is 1"), "{adapter} {program}: {output}");
        }
    }
}

#[test]
fn each_listed_choice_of_a_function_means_its_calls() {
    let main = "struct A {\n    template <class T>\n    int put(T n)\n    {\n        return n + 1;\n    }\n};\n\
        struct B {\n    int put(int n) {\n        return n + 2;\n    }\n};\nint other();\n\
        int main() {\n    return A().put(1) + B().put(1) + other() - 9;\n}\n";
    let other = "static int put(int n) {\n    return n + 3;\n}\nint other() {\n    return put(1);\n}\n";
    let project = Project::with(&[("main.cpp", main), ("other.cpp", other)]);
    project.run("c++", &["-g", "main.cpp", "other.cpp", "-o", "main"]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let trace = |at: &str| json!({ "program": "./main", "adapter": adapter, "at": at });
        let refusal = client.error("trace", trace("put"));
        let choices = refusal.lines().filter_map(|line| Some(line.split_once("  ")?.0));
        let replies: String = choices.map(|choice| client.text("trace", trace(choice))).collect();
        assert_has(replies, &["returned 2", "returned 3", "returned 4"]);
    }
}

#[test]
fn an_operator_is_traced_by_its_name() {
    let text = "struct Box {\n  int size;\n  bool operator < (const Box &other) const {\n    int gap = other.size - size;\n    return gap > 0;\n  }\n\
        int operator()(int times) const {\n    return size * times;\n  }\n};\n\
        struct Tag { int id; int operator+(int more) const { return id + more; } };\n\
        int main() {\n  Box a{2}, b{7};\n  return (a < b) + a(3) - (Tag{3} + 4);\n}\n";
    let project = Project::with(&[("main.cpp", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let mut trace = |at: &str| client.text("trace", json!({ "program": "main.cpp", "at": at, "adapter": adapter }));
        assert_has(trace("operator<"), &["1 call", "gap=5", "returned true"]);
        assert_has(trace("Box::operator()"), &["1 call", "times=3", "returned 6"]);
        if adapter == "gdb" {
            assert_has(trace("operator+"), &["more=4", "returned 7"]);
        }
        let start = json!({ "program": "main.cpp", "breakpoints": ["operator()"], "adapter": adapter });
        assert_has(client.text("start_debugging", start), &["main.cpp:8 in Box::operator() "]);
    }
}

#[test]
fn a_python_librarys_method_is_found_by_its_class() {
    let project = Project::with(&[("main.py", "import textwrap\ntextwrap.TextWrapper(width=3).fill('ab cd')\n")]);
    let reply = project.serve_text().text("trace", json!({ "program": "main.py", "at": "TextWrapper.fill" }));
    assert_has(reply, &["textwrap.py:", "1 call", "text='ab cd'"]);
}

#[test]
fn a_second_stop_at_a_breakpoint_does_not_repeat_the_outer_frames() {
    let text = "def a(n):\n    return n\ndef b():\n    a(1)\n    a(2)\ndef c():\n    b()\nc()\n";
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("main.py", text)]);
    let mut client = project.serve_text();
    assert_has(
        client.text("start_debugging", json!({ "program": "main.py", "breakpoints": ["a"] })),
        &["main.py:7 in c"],
    );
    assert_has(client.text("resume", json!({})), &["#1 main.py:5 in b\n… outer frames as before"]);
}

#[test]
fn an_expression_that_fails_throughout_a_call_says_why() {
    let project =
        Project::with(&[("main.py", "def first(items):\n    size = len(items)\n    return size\nfirst([])\n")]);
    let arguments = json!({ "program": "main.py", "at": "first", "show": ["items[0]", "abs(size)"] });
    let reply = project.serve_text().text("trace", arguments);
    assert_has(&reply, &["items[0]=<error: IndexError", "abs(size)=0"]);
    assert!(!reply.contains("abs(size)=<"), "{reply}");
}
