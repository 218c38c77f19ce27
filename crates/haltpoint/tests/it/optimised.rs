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
