//! Optimised code: the pointers that the compiler drops, and steps over inlined calls and out of functions.

use serde_json::json;

use crate::harness::*;
use crate::real_native::{built, has_gdb};

const POINTERS: &str = r#"volatile long sink;
struct pair { long a, b; };
static inline void bump(long *total, struct pair *pair, long n) {
    *total += n;
    sink = *total + pair->a + pair->b; /* READ */
}
__attribute__((noipa)) long work(long x, long y) {
    long total = x * 3;
    struct pair pair = {x, y};
    bump(&total, &pair, y);
    return total + pair.a * pair.b;
}
int main(void) { return work(2, 10) + work(7, 100) == 0; }
"#;

#[test]
fn a_pointer_that_has_no_address_is_not_null() {
    if !has_gdb() {
        return;
    }
    let project = built(POINTERS, "-O2");
    let mut client = project.serve();
    let show = ["total", "pair", "pair != 0", "!pair", "pair && pair->a > 2"];
    let table = client.call("trace", json!({ "program": "./main", "at": "main.c:READ", "show": show }));
    let last: Vec<&str> = show.iter().map(|name| column(&table, name)[1]).collect();
    assert_eq!(last, ["pointer to 121", "pointer to {a: 7, b: 100}", "1", "0", "1"]);

    let when = json!({ "at": "main.c:READ", "condition": "pair && n > 50" });
    let stop = client.call("start_debugging", json!({ "program": "./main", "breakpoints": [when] }));
    assert_eq!(stop["variables"]["total"], "pointer to 121", "{stop}");
    for expression in ["(long)total", "total == &sink"] {
        assert_has(client.value(expression), &["<error", "no address for total", "Read *total"]);
    }
}

const CALLS: &str = r#"volatile int sink;
static inline void put(int n) {
    sink = 7;
    sink = n;
}
static inline void put_both(int n) {
    put(n);
    if (sink > 150)
        put(n + 1);
}
__attribute__((noipa)) int fill(int n, int more) {
    sink = more;
    put_both(n + 200); /* CALL */
    sink = more; /* NEXT */
    return n + more;
}
int main(void) {
    sink = fill(1, 2);
    return 0;
}
"#;

#[test]
fn a_step_does_not_enter_the_inlined_call_that_its_line_begins_with() {
    let project = built(CALLS, "-O2");
    for (action, function) in [("over", "fill"), ("out", "main")].into_iter().filter(|_| has_gdb()) {
        let mut client = project.serve();
        let stop = client.call("start_debugging", json!({ "program": "./main", "breakpoints": ["main.c:CALL"] }));
        assert_eq!(stop["function"], "fill", "{stop}");
        let stop = client.resume(action);
        assert_eq!(stop["function"], function, "{stop}");
        assert!(action == "out" || stop["line"] == project.line("main.c", "NEXT"), "{stop}");
    }
}

#[test]
fn a_function_that_leaves_from_the_middle_of_a_line_gives_its_result() {
    let source = "volatile int sink;\n#define GIVE(n) return (n)\n__attribute__((noipa)) int next(int n) {\n    sink = n;\n    \
        GIVE(sink + 1);\n}\n__attribute__((noipa)) void put(int n) {\n    sink = n;\n    GIVE((void)(sink = next(n)));\n}\n\
        __attribute__((noipa)) void pass(int n) {\n    sink = n;\n    next(n); /* TAIL */\n}\n\
        int main(void) {\n    put(4);\n    pass(8);\n    return 0;\n}\n";
    if has_gdb() {
        let project = built(source, "-O2");
        let mut client = project.serve_text();
        let reply = client.text("trace", json!({ "program": "./main", "at": "next" }));
        assert_has(reply, &["next(n=4) returned 5", "next(n=8) returned 9"]);
        assert_has(client.text("trace", json!({ "program": "./main", "at": "put" })), &["put(n=4) returned nothing"]);

        client.text("start_debugging", json!({ "program": "./main", "breakpoints": ["main.c:TAIL"] }));
        let step = client.text("resume", json!({ "action": "over" }));
        assert!(step.contains(" in main") && !step.contains("(returned)"), "{step}");
    }
}

#[test]
fn a_step_into_enters_the_inlined_calls_that_its_line_begins_with() {
    if has_gdb() {
        let project = built(CALLS, "-O2");
        let mut client = project.serve();
        client.call("start_debugging", json!({ "program": "./main", "breakpoints": ["main.c:CALL"] }));
        for (function, line) in [("put_both", 7), ("put", 3), ("put", 4)] {
            let stop = client.resume("into");
            assert_eq!((&stop["function"], &stop["line"]), (&json!(function), &json!(line)), "{stop}");
        }
    }
}

const MIXED: &str = r#"struct account { long balance; int uses; char name[8]; double rate; } account;
static inline int square(int x) {
    account.uses += x;
    return x * x;
}
static inline int both(int x) {
    int first = square(x);
    int second = square(x + 1);
    return first + second;
}
__attribute__((noipa)) void update(struct account *own, int at) {
    own->balance += both(at);
    own->rate += 0.5;
    own->name[at] = 'a' + at;
}
__attribute__((noipa)) void give(int *out, int n) {
    *out = n * 7;
}
int main(void) {
    int given;
    for (int at = 0; at < 3; at++) {
        update(&account, at);
        account.name[0] = 'z';
    }
    give(&given, 6);
    return 0;
}
"#;

#[test]
fn a_trace_counts_inlined_calls_and_sees_what_a_last_line_changes() {
    if !has_gdb() {
        return;
    }
    let project = built(MIXED, "-O2");
    let mut client = project.serve_text();
    let mut trace = |at: &str| client.text("trace", json!({ "program": "./main", "at": at }));
    assert_has(trace("square"), &["6 calls", "square is inlined"]);
    assert_has(trace("give"), &["*out=42"]);
    let reply = trace("update");
    assert_has(&reply, &["own->name=\"a\"", "own->name=\"zbc\""]);
    assert_eq!(reply.matches("Optimised code mixes its lines").count(), 1, "{reply}");

    for adapter in native_adapters() {
        let reply = client.text("trace", json!({ "program": "./main", "at": "square", "adapter": adapter }));
        assert!(reply.contains("6 calls") || reply.contains("calls were missed"), "{reply}");
        assert!(!reply.contains("never called"), "{reply}");
    }

    let reply = built(MIXED, "-O0").serve_text().text("trace", json!({ "program": "./main", "at": "update" }));
    assert!(reply.contains("own->name=\"zbc\"") && !reply.contains("Optimised"), "{reply}");
}

#[test]
fn one_optimised_function_does_not_make_garbage_of_the_arguments_of_the_others() {
    let text = "#pragma GCC push_options\n#pragma GCC optimize(\"O2\")\n\
        int quick(int n) { int sum = 0; for (int i = 0; i < n; i++) sum = sum * 3 + i; return sum; }\n#pragma GCC pop_options\n\
        template <class T> T twice(T value) {\n  T result = value * 2;\n  return result;\n}\n\
        int drain(int left) {\n  while (1) {\n    if (--left < 0) return left;\n  }\n}\n\
        int main() {\n  for (int i = 1; i < 400; i++) twice(i);\n  twice(7L);\n  drain(3);\n  drain(2);\n  return quick(1);\n}\n";
    let project = Project::with(&[("main.cpp", text)]);
    project.run("c++", &["-g", "-o", "mixed", "main.cpp"]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let mut trace = |at: &str, when: Option<&str>| {
            client.text("trace", json!({ "program": "./mixed", "at": at, "when": when, "adapter": adapter }))
        };
        assert_has(trace("twice", Some("value == 7")), &["2 of 400 calls", "twice(value=7) returned 14"]);
        assert_has(trace("drain", None), &["2 calls", "drain(left=3)", "drain(left=2)"]);
        let breakpoints = json!([{ "at": "twice", "condition": "value % 100 == 7" }]);
        let start = json!({ "program": "./mixed", "breakpoints": breakpoints, "adapter": adapter });
        assert_has(client.text("start_debugging", start), &["breakpoint 1", "value = 7\n"]);
        assert_has(client.text("resume", json!({})), &["breakpoint 1", "value = 107"]);
    }
}
