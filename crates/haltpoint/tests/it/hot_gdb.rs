//! Under gdb, a line that is hit hundreds of times takes shortcuts. They must change no row and nothing in the program.

use serde_json::{Value, json};

use crate::harness::*;
use crate::real_native::{built, has_gdb};

/// Its lines begin with loads, stores, constants and addresses of each width. It exits with 0 only if they all worked.
const MOVES: &str = r#"long global = -5;
__attribute__((noinline)) long twice(long *at) { return *at * 2; }
int main(int count, char **arguments) {
    long sum = 0;
    for (int i = 0; i < 260 * count; i++) {
        int small = -7;
        long wide = -9;
        long huge = 0x123456789abcdef;
        long copy = i - 300;
        sum += global;
        sum += twice(&copy);
        sum += small + wide + (huge >> 40); /* LAST */
    }
    return sum != 260 * (-5 - 7 - 9 + 0x12345) + 2 * (259 * 130 - 300 * 260);
}
"#;

fn last_row<'a>(table: &'a Value, columns: &[&str]) -> Vec<&'a str> {
    columns.iter().map(|name| *column(table, name).last().unwrap()).collect()
}

#[test]
fn a_hot_line_runs_as_it_would_have() {
    for level in ["-O0", "-O2"].into_iter().filter(|_| has_gdb()) {
        let project = built(MOVES, level);
        let mut client = project.serve();
        // Neighbours go in separate runs, since a breakpoint on the next instruction rules the shortcut out.
        for lines in [&[6, 8, 10, 12][..], &[7, 9, 11], &[6, 7]] {
            let at: Vec<String> = lines.iter().map(|line| format!("main.c:{line}")).collect();
            let table =
                client.call("trace", json!({ "program": "./main", "at": at, "show": ["i"], "timeoutMs": 120_000 }));
            assert_eq!(table["exitCode"], 0, "{level}: {table}");
            assert!(level == "-O2" || table["hits"] == 260 * lines.len(), "{table}");
        }
        if level == "-O0" {
            let show = ["i", "small", "wide", "huge", "copy"];
            let table = client.call("trace", json!({ "program": "./main", "at": "main.c:LAST", "show": show }));
            assert_eq!(last_row(&table, &show), ["259", "-7", "-9", "81985529216486895", "-41"]);
        }
    }
}

#[test]
fn a_hot_line_still_faults_on_a_protected_page() {
    let source = "#include <sys/mman.h>\n_Alignas(4096) int page[1024];\nint main(void) {\n    int sum = 0;\n    \
        for (int i = 0; i < 300; i++) {\n        if (i == 250) mprotect(page, sizeof page, PROT_NONE);\n        \
        sum += page[0]; /* READ */\n    }\n    return sum;\n}\n";
    if has_gdb() {
        let project = built(source, "-O0");
        let table = project.serve().call("trace", json!({ "program": "./main", "at": "main.c:READ", "show": ["i"] }));
        assert_eq!((&table["hits"], last_row(&table, &["i"])), (&json!(251), vec!["250"]), "{table}");
        assert_has(table, &["SIGSEGV"]);
    }
}

#[test]
fn a_step_stops_at_a_hot_logpoint() {
    if has_gdb() {
        let project = built(MOVES, "-O0");
        let mut client = project.serve();
        let breakpoints = json!([{ "at": "main.c:10", "log": "{i}" }, { "at": "main.c:9", "condition": "i == 250" }]);
        client
            .call("start_debugging", json!({ "program": "./main", "breakpoints": breakpoints, "timeoutMs": 120_000 }));
        assert_eq!(client.resume("over")["line"], 10);
        assert_eq!(client.resume("over")["line"], 11);
        assert_eq!(client.resume("continue")["exitCode"], 0);
    }
}
