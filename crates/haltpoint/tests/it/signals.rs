//! A signal's handler can run between a hit and the debugger's step past it. The hit must still count once.

use serde_json::json;

use crate::harness::*;

const PROGRAM: &str = r#"#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
long sums[3], rounds, ticks, spare;
void tick(int signal) { ticks++; }
void same(void) {
    ualarm(50, 0);
    spare += 0; /* SAME */
}
void *work(void *argument) {
    long id = (long)argument;
    for (int i = 0; i < rounds; i++) {
        ualarm(50, 0);
        sums[id] += i; /* MOVE */
        ualarm(50, 0);
        if (i < 0) break; /* COMPARE */
        same();
    }
    return 0;
}
int main(int count, char **arguments) {
    pthread_t threads[3];
    long used = atoi(arguments[1]);
    rounds = atoi(arguments[2]);
    signal(SIGALRM, tick);
    for (long id = 0; id < used; id++) pthread_create(threads + id, 0, work, (void *)id);
    for (int id = 0; id < used; id++) pthread_join(threads[id], 0);
    return sums[0] + sums[1] + sums[2] != used * rounds * (rounds - 1) / 2;
}
"#;

fn project() -> Project {
    let project = Project::with(&[("main.c", PROGRAM)]);
    project.run("cc", &["-g", "-pthread", "main.c", "-o", "main"]);
    project
}

#[test]
fn threads_and_signals_neither_lose_nor_double_a_hit() {
    let project = project();
    for adapter in adapters(&["gdb", "lldb-dap"]) {
        // The last has the same registers at each hit, and a value that the handler changes.
        for (at, show) in [("main.c:MOVE", "i"), ("main.c:COMPARE", "i"), ("main.c:SAME", "ticks + 1")] {
            let trace = json!({ "program": "./main", "args": ["3", "150"], "adapter": adapter, "at": at,
                "show": [show], "timeoutMs": 120_000 });
            let table = project.serve().call("trace", trace);
            assert_eq!((&table["hits"], &table["exitCode"]), (&json!(450), &json!(0)), "{adapter}: {table}");
        }
    }
}

#[test]
fn a_large_hit_count_outlasts_signals_and_a_change_of_breakpoints() {
    let project = project();
    for adapter in adapters(&["gdb", "lldb-dap"]) {
        let mut client = project.serve();
        let breakpoints = json!([{ "at": "main.c:MOVE", "hitCount": 301 }, { "at": "main.c:COMPARE", "hitCount": 20 }]);
        let start =
            json!({ "program": "./main", "args": ["1", "400"], "adapter": adapter, "breakpoints": breakpoints });
        client.call("start_debugging", start);
        assert_eq!(client.value("i"), "19", "{adapter}");
        client.call("resume", json!({ "timeoutMs": 120_000 }));
        assert_eq!(client.value("i"), "300", "{adapter}");
    }
}
