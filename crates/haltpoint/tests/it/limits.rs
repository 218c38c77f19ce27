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
        assert!(client.peak_megabytes() < 60, "{adapter}: {} MB", client.peak_megabytes());
    }
}

#[test]
fn a_million_hits_take_under_fifty_megabytes() {
    let project = Project::with(&[("main.py", "for i in range(1_000_000):\n    pass  # HERE\n")]);
    let mut client = project.serve();
    assert_eq!(
        client
            .call("trace", json!({ "program": "main.py", "at": "main.py:HERE", "show": ["i"], "timeoutMs": 120_000 }))
            ["hits"],
        1_000_000
    );
    assert!(client.peak_megabytes() < 50, "{} MB", client.peak_megabytes());
}
