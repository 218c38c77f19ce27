//! Huge values, output and stacks give capped replies in bounded memory. The client checks each reply's size.

use serde_json::json;

use crate::harness::*;

const PYTHON: &str = "import sys\nsys.setrecursionlimit(200_000)\n\
    def dive(n, items, text):\n    if n == 0:\n        return len(items) + len(text)  # BOTTOM\n    return dive(n - 1, items, text)\n\
    sys.stdout.write(('x' * 99 + '\\n') * 100_000 + 'y' * 10_000_000 + '\\nlast\\n')\n\
    dive(100_000 if sys.version_info >= (3, 11) else 1000, list(range(1_000_000)), 'z' * 10_000_000)\n";

const CPP: &str = r#"#include <cstdio>
#include <numeric>
#include <string>
#include <vector>
int dive(int n, std::vector<int> &items, std::string &text) {
    if (n == 0)
        return items.size() + text.size(); // BOTTOM
    return dive(n - 1, items, text);
}
int main() {
    std::vector<int> items(1000000);
    std::iota(items.begin(), items.end(), 0);
    std::string text(10000000, 'z');
    for (int i = 0; i < 100000; i++) printf("%099d\n", i);
    printf("%s\nlast\n", text.c_str());
    dive(100000, items, text);
}
"#;

#[test]
fn everything_huge_at_once() {
    let project = Project::with(&[("main.py", PYTHON), ("main.cpp", CPP)]);
    for adapter in adapters(&["debugpy", "gdb", "lldb-dap"]) {
        let program = if adapter == "debugpy" { "main.py" } else { "main.cpp" };
        let mut client = project.serve();
        let stop = client.call("start_debugging", json!({ "program": program, "adapter": adapter, "breakpoints": [format!("{program}:BOTTOM")], "timeoutMs": 90_000 }));
        assert_has(&stop["variables"]["items"], &["[0, 1, 2, ", "… 1000000 items"]);
        assert_has(&stop["variables"]["text"], &["zzz", "…"]);
        assert!(stop["stackIsCut"] == true && list(&stop["stack"]).len() == 2, "{adapter}: {}", stop["stack"]);
        assert!(stop["output"].as_str().unwrap().ends_with("\nlast"), "{adapter}");
        assert_eq!(
            client.call("inspect", json!({ "expressions": ["items"], "start": 999_998 }))["values"]["items"],
            "[…, 999998, 999999]"
        );
        assert_eq!(client.call("inspect", json!({ "expressions": ["n"], "frame": 100 }))["values"]["n"], "100");
        let page = client.call("get_debug_output", json!({ "limit": 100_000 }));
        assert!(page["truncated"] == true && page["hasMore"] == true && page["cut"].is_null(), "{adapter}");
        assert!(client.peak_data_megabytes() < 20, "{adapter}: {} MB", client.peak_data_megabytes());
    }
}

#[test]
fn a_million_hits_take_under_twelve_megabytes_of_data() {
    let project = Project::with(&[("main.py", "for i in range(1_000_000):\n    pass  # HERE\n")]);
    let mut client = project.serve();
    assert_eq!(
        client
            .call("trace", json!({ "program": "main.py", "at": "main.py:HERE", "show": ["i"], "timeoutMs": 120_000 }))
            ["hits"],
        1_000_000
    );
    assert!(client.peak_data_megabytes() < 12, "{} MB", client.peak_data_megabytes());
}

#[test]
fn a_crowded_frame_shows_what_its_line_uses_and_counts_the_rest() {
    let many = |each: &str| (0..300).map(|n| each.replace('#', &n.to_string())).collect::<String>();
    let python = format!("def f():\n{}    z = 7\n    return z\nf()\n", many("    v# = #\n"));
    let node = format!("function f() {{\n{}let z = 7;\nreturn z;\n}}\nf();\n", many("let v# = #;\n"));
    let c = format!("int main(void) {{\n{}int z = 7;\nreturn z;\n}}\n", many("int v# = #;\n"));
    let project = Project::with(&[("main.py", &python), ("main.js", &node), ("main.c", &c)]);
    let mut client = project.serve();
    for adapter in adapters(&["debugpy", "node", "gdb"]) {
        let program = match adapter {
            "debugpy" => "main.py",
            "node" => "main.js",
            _ => "main.c",
        };
        let start = json!({ "program": program, "adapter": adapter, "breakpoints": [format!("{program}:return z")] });
        let stop = client.call("start_debugging", start);
        assert_eq!(stop["variables"]["z"], "7", "{stop}");
        let (shown, named) = (stop["variables"].as_object().unwrap().len(), list(&stop["otherVariables"]));
        assert_eq!(*named.last().unwrap(), format!("… {} more", 301 - shown - (named.len() - 1)), "{stop}");
        assert_has(&client.call("inspect", json!({}))["notes"], &["101 more variables"]);
        client.stop();
    }
}

#[test]
fn many_python_threads_and_breakpoints_are_all_there() {
    let idle: String = (0..40).map(|n| format!("def idle{n}():\n    return {n}\n")).collect();
    let program = idle
        + "import threading\ngate = threading.Event()\ndef park(own):\n    gate.wait()\n\
        threads = [threading.Thread(target=park, args=(n,), daemon=True) for n in range(60)]\n\
        [thread.start() for thread in threads]\nidle39()  # READY\n";
    let project = Project::with(&[("main.py", &program)]);
    if !has_debugpy() {
        return;
    }
    let mut client = project.serve();
    client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:READY"] }));
    let listed = client.call("inspect", json!({ "allThreads": true }));
    let with_alike = |thread: &serde_json::Value| {
        1 + thread["alike"].as_array().map_or(0, Vec::len) + thread["moreAlike"].as_u64().unwrap_or(0) as usize
    };
    assert_eq!(list(&listed["threads"]).iter().map(with_alike).sum::<usize>(), 61, "{listed}");
    assert_has(&listed, &["park"]);
    let add: Vec<String> = (1..=40).map(|n| format!("main.py:{}", n * 2)).collect();
    client.call("set_breakpoints", json!({ "add": add }));
    assert_eq!(client.resume("continue")["function"], "idle39");
}

#[test]
fn a_busy_thread_is_found_behind_hundreds_that_wait() {
    let program = "#include <pthread.h>\n#include <unistd.h>\nvolatile long turns;\n\
        void *park(void *unused) { for (;;) pause(); }\n\
        void *spin(void *unused) {\n  for (;;)\n    turns++;\n}\n\
        int main(void) {\n  pthread_t thread;\n  for (int n = 0; n < 260; n++) pthread_create(&thread, 0, park, 0);\n\
        pthread_create(&thread, 0, spin, 0);\n  pthread_join(thread, 0);\n}\n";
    let project = Project::with(&[("main.c", program)]);
    for adapter in adapters(&["gdb"]) {
        let mut client = project.serve();
        let start =
            json!({ "program": "main.c", "adapter": adapter, "breakpoints": ["main.c:turns++"], "timeoutMs": 90_000 });
        let session = client.call("start_debugging", start)["sessionId"].clone();
        client.call("set_breakpoints", json!({ "remove": ["all"] }));
        let hang = client.call("debug_this_hang", json!({ "sessionId": session }));
        assert!(hang["classification"]["category"] == "busy-loop" && hang["threadCount"] == 262, "{hang}");
        assert_has(client.call("profile", json!({ "sessionId": session, "durationMs": 1500 })), &["spin"]);
    }
}
