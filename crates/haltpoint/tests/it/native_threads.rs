//! What a trace of native code may claim: of threads that write at once, of forks, and of values that it could not read.

use serde_json::json;

use crate::harness::*;

/// Each thread adds a power of 100 of its own, so a row shows whose writes are in it.
const RACE: &str = r#"#include <pthread.h>
long sum;
pthread_barrier_t start;
void *add(void *amount) {
    pthread_barrier_wait(&start);
    for (int i = 0; i < 25; i++)
        __atomic_add_fetch(&sum, (long)amount, __ATOMIC_SEQ_CST);
    pthread_barrier_wait(&start);
    return 0;
}
int main(void) {
    pthread_t threads[4];
    pthread_barrier_init(&start, 0, 4);
    for (long i = 0, amount = 1; i < 4; i++, amount *= 100) pthread_create(threads + i, 0, add, (void *)amount);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
    return sum != 25252525;
}
"#;

const FORK: &str = r#"#include <sys/wait.h>
#include <unistd.h>
int main(int count, char **arguments) {
    int status = 0;
    for (int i = 1; i < count; i++) {
        if (!fork()) _exit(0);
        wait(&status);
    }
    return status; /* END */
}
"#;

const CELLS: &str = r#"struct cell { int n; } cell, one = {1};
int main(int count, char **arguments) {
    for (int i = 0; i < 6; i++) {
        struct cell *same = &cell, *seldom = i % 2 ? &one : 0;
        same->n += seldom != 0; /* HIT */
    }
    return 0;
}
"#;

fn built(source: &str) -> Project {
    let project = Project::with(&[("main.c", source)]);
    project.run("cc", &["-g", "-pthread", "main.c", "-o", "main"]);
    project
}

#[test]
fn each_write_of_racing_threads_is_its_own_row_or_names_all_who_had_a_part() {
    let project = built(RACE);
    for adapter in native_adapters() {
        let watch = json!({ "program": "./main", "adapter": adapter, "watch": "sum", "at": "main", "limit": 100,
            "timeoutMs": 120_000 });
        let table = project.serve().call("trace", watch);
        assert_eq!(table["exitCode"], 0, "{adapter}: {table}");
        let numbers = |name| column(&table, name).into_iter().map(|cell| cell.parse::<i64>().unwrap());
        let added: Vec<i64> = numbers("new").zip(numbers("old")).map(|(new, old)| new - old).collect();
        let threads = column(&table, "@thread");
        let amount = |thread: &str| added[threads.iter().position(|own| *own == thread).unwrap()];
        for (row, threads) in added.iter().zip(&threads) {
            assert_eq!(*row, threads.split('|').map(amount).sum::<i64>(), "{adapter}: {threads} in {table}");
        }
        // Only the first write finds the instruction unguarded.
        assert!(threads[1..].iter().all(|thread| !thread.contains('|')), "{adapter}: {table}");
        assert_eq!(added.iter().sum::<i64>(), 25_252_525, "{adapter}");
        assert_eq!(table["notes"].to_string().contains("same moment"), added.len() < 100, "{adapter}: {table}");
    }
}

#[test]
fn a_fork_is_told_once_with_the_next_step() {
    let project = built(FORK);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let calls = [
            ("trace", json!({ "at": "main.c:END" })),
            ("start_debugging", json!({ "breakpoints": ["main.c:END"] })),
            ("debug_this_crash", json!({})),
        ];
        for (tool, mut call) in calls {
            (call["program"], call["adapter"], call["args"]) = ("./main".into(), adapter.into(), json!(["a", "b"]));
            let reply = client.text(tool, call);
            assert_eq!(reply.matches("The program forked").count(), 1, "{adapter} {tool}: {reply}");
            assert_has(reply, &["attach to its pid"]);
        }
        let plain = client.text("trace", json!({ "program": "./main", "adapter": adapter, "at": "main.c:END" }));
        assert!(plain.contains("1 hit") && !plain.contains("fork"), "{adapter}: {plain}");
    }
}

#[test]
fn a_summary_counts_neither_a_failed_read_nor_a_pointers_target_as_a_change() {
    let project = built(CELLS);
    for adapter in native_adapters() {
        let call = json!({ "program": "./main", "adapter": adapter, "at": "main.c:HIT", "show": ["same", "seldom->n"],
            "limit": 2 });
        let reply = project.serve_text().text("trace", call);
        assert_has(&reply, &["same: never changed; what it points to changed at #3 #5\n"]);
        assert_has(&reply, &["seldom->n: unreadable in 3 rows; in the others, never changed\n"]);
    }
}

#[test]
fn a_summary_claims_nothing_of_a_value_that_was_optimised_out() {
    let source = "volatile int seen;\nint rand(void);\nint main(void) {\n    for (int i = 0; i < 50; i++) {\n        \
        int gone = rand();\n        rand();\n        seen = i; /* HIT */\n    }\n}\n";
    for adapter in adapters(&["gdb"]) {
        let call = json!({ "program": "./main", "adapter": adapter, "at": "main.c:HIT", "show": ["gone"] });
        let project = crate::real_native::built(source, "-O2");
        assert_has(project.serve_text().text("trace", call), &["<optimized out>", "gone: never readable\n"]);
    }
}

#[test]
fn a_trace_that_time_cut_short_names_the_argument_to_raise() {
    let project = Project::with(&[("main.py", "import time\nwhile True:\n    time.sleep(0.05)\n")]);
    let table = project.serve().call("trace", json!({ "program": "main.py", "at": "main.py:3", "timeoutMs": 1500 }));
    assert_has(&table["outcome"], &["raise timeoutMs"]);
}

#[test]
fn a_rust_atomic_is_watched_whole() {
    let source = "use std::sync::atomic::*;\nstatic COUNT: AtomicUsize = AtomicUsize::new(0);\nfn main() {\n    \
        for _ in 0..3 {\n        COUNT.fetch_add(1, Ordering::SeqCst);\n    }\n}\n";
    let project = Project::with(&[("app.rs", source)]);
    for adapter in native_adapters() {
        let watch = json!({ "program": "app.rs", "adapter": adapter, "watch": "app::COUNT", "at": "app.rs:5",
            "timeoutMs": 120_000 });
        let table = project.serve().call("trace", watch);
        assert_eq!(table["hits"], 3, "{adapter}: {table}");
        assert_has(column(&table, "new")[2], &["3"]);
    }
}
