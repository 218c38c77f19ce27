//! What is particular to C, C++ and Rust.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_fatal_signal_stops_in_the_project_and_is_never_a_clean_exit() {
    let text = "#include <stdio.h>\n#include <string.h>\nint main(void) {\n  char *name = 0;\n  printf(\"before\\n\");\n  return strlen(name); /* HERE */\n}\n";
    let project =
        Project::with(&[("crash.c", text), ("killed.c", "#include <signal.h>\nint main(void) { raise(SIGTERM); }\n")]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let stop = client.call("start_debugging", json!({ "program": "crash.c", "adapter": adapter }));
        assert_eq!(
            (&stop["signal"], &stop["line"], &stop["variables"]["name"]),
            (&json!("SIGSEGV"), &json!(6), &json!("0x0")),
            "{adapter}"
        );
        assert_eq!(stop["output"], "before", "{adapter}");
        let end = client.resume("continue");
        assert_eq!(
            (&end["state"], &end["signal"], &end["exitCode"]),
            (&json!("exited"), &json!("SIGSEGV"), &json!(null)),
            "{adapter}"
        );
        assert_eq!(
            client.call("start_debugging", json!({ "program": "killed.c", "adapter": adapter }))["signal"],
            "SIGTERM",
            "{adapter}"
        );
    }
}

#[test]
fn arguments_environment_and_folder_arrive_as_given() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **v) {\n  \
        for (int i = 1; i < n; i++) printf(\"[%s]\", v[i]);\n  printf(\"%s %d %d\\n\", getenv(\"MODE\"), !!getenv(\"HOME\"), access(\"here\", 0));\n}\n";
    let project = Project::with(&[("echo.c", text), ("sub dir/here", "")]);
    for adapter in native_adapters() {
        let args = json!({ "program": "echo.c", "adapter": adapter, "args": ["a b", "", "$HOME;`x`'\"*", ">out"], "env": { "MODE": "x y" }, "cwd": "sub dir" });
        assert_eq!(
            project.serve().call("start_debugging", args)["output"],
            "[a b][][$HOME;`x`'\"*][>out]x y 1 0",
            "{adapter}"
        );
    }
}

#[test]
fn cpp_values_read_well_and_a_throw_stops_by_type() {
    let text = r#"#include <map>
#include <stdexcept>
#include <string>
#include <vector>
struct Point { int x; std::string name; };
int main() {
    std::vector<int> v{1, 2, 3};
    std::map<std::string, int> m{{"a", 1}};
    Point p{4, "é"};
    try { throw 1; } catch (int) {}
    try {
        throw std::out_of_range("far"); // THROW
    } catch (std::exception &) {}
}
"#;
    let project = Project::with(&[("main.cpp", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let stop = client.call(
            "start_debugging",
            json!({ "program": "main.cpp", "adapter": adapter, "breakpoints": [{ "exception": "out_of_range" }] }),
        );
        assert_eq!(
            (&stop["line"], &stop["detail"]),
            (&json!(project.line("main.cpp", "THROW")), &json!("std::out_of_range")),
            "{adapter}"
        );
        for (expression, value) in
            [("v", "[1, 2, 3]"), ("v[1]", "2"), ("v.size()", "3"), ("m", r#"{"a": 1}"#), ("p", r#"{x: 4, name: "é"}"#)]
        {
            assert_eq!(client.value(expression), value, "{adapter}");
        }
    }
}

#[test]
fn a_cargo_project_is_built_its_values_are_right_and_a_panic_stops() {
    let library = r#"pub fn check(items: &[u8]) -> u8 {
    let none: Option<String> = None;
    let empty = Some(String::new());
    let names = vec![String::from("a")];
    for item in items {
        println!("{item} {none:?} {empty:?} {names:?}"); // PRINT
    }
    items[9] // PANIC
}
"#;
    let manifest = "[package]\nname = \"demo\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n";
    let project = Project::with(&[
        ("Cargo.toml", manifest),
        ("src/lib.rs", library),
        ("src/main.rs", "fn main() { demo::check(&[5, 6]); }\n"),
    ]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let stop = client.call(
            "start_debugging",
            json!({ "program": "src/lib.rs", "adapter": adapter, "breakpoints": ["lib.rs:PRINT"] }),
        );
        let expected =
            [("none", "None"), ("empty", r#"Some("")"#), ("names", r#"["a"]"#), ("item", "5"), ("items", "[5, 6]")];
        expected.iter().for_each(|(name, value)| assert_eq!(stop["variables"][name], *value, "{adapter}: {stop}"));
        assert_eq!(
            client.resume("continue")["variables"]["item"],
            "6",
            "{adapter}: one stop for each round, however many addresses the macro has"
        );
        let panic = client.resume("continue");
        assert_eq!(
            (&panic["reason"], &panic["line"]),
            (&json!("panic"), &json!(project.line("src/lib.rs", "PANIC"))),
            "{adapter}"
        );
        assert_has(&panic["output"], &["index out of bounds"]);
        client.stop();
        assert_eq!(
            column(
                &client.call(
                    "trace",
                    json!({ "program": "src/main.rs", "adapter": adapter, "at": "lib.rs:PRINT", "show": ["item"] })
                ),
                "item"
            ),
            ["5", "6"]
        );
    }
}

#[test]
fn every_hit_of_every_thread_counts_and_other_threads_can_be_read() {
    let text = r#"#include <pthread.h>
#include <unistd.h>
static volatile int ready;
static void *count(void *arg) {
    long mine = (long)arg;
    for (int i = 0; i < 20; i++)
        __sync_fetch_and_add(&ready, 1); /* HIT */
    for (;;) pause();
}
int main(void) {
    pthread_t thread;
    for (long i = 40; i < 43; i++) pthread_create(&thread, 0, count, (void *)i);
    while (ready < 60) usleep(1000);
    return 0; /* END */
}
"#;
    let project = Project::with(&[("main.c", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        assert_eq!(
            client.call(
                "trace",
                json!({ "program": "main.c", "adapter": adapter, "at": "main.c:HIT", "show": ["mine"] })
            )["hits"],
            60,
            "{adapter}"
        );
        client
            .call("start_debugging", json!({ "program": "main.c", "adapter": adapter, "breakpoints": ["main.c:END"] }));
        let threads = client.call("inspect", json!({ "allThreads": true }));
        let workers = list(&threads["threads"]).iter().filter(|thread| thread["stack"][0]["function"] == "count");
        let mut seen: Vec<String> = workers
            .map(|thread| client.call("inspect", json!({ "thread": thread["id"] }))["values"]["mine"].to_string())
            .collect();
        seen.sort();
        assert_eq!(seen, [r#""40""#, r#""41""#, r#""42""#], "{adapter}");
    }
}

#[test]
fn builds_and_binaries_that_cannot_be_debugged_say_why() {
    let project = Project::with_examples();
    project.write("broken.c", "int main(void) {\n  return nope;\n}\n");
    project.write("broken.rs", "fn main() {\n  let x: u8 = \"\";\n}\n");
    project.run("cc", &["combo.c", "-o", "bare"]);
    project.run("cc", &["-g", "combo.c", "-o", "stale"]);
    project.run("touch", &["-d", "1 hour ago", "stale"]);
    let mut client = project.serve();
    assert_has(client.error("start_debugging", json!({ "program": "broken.c" })), &["broken.c:2:", "nope"]);
    assert_has(client.error("start_debugging", json!({ "program": "broken.rs" })), &["broken.rs:2:", "mismatched"]);
    assert_has(client.error("trace", json!({ "program": "bare", "at": "combo.c:11" })), &["no debug info", "-g"]);
    if !native_adapters().is_empty() {
        assert_has(
            &client.call("start_debugging", json!({ "program": "stale" }))["notes"],
            &["older than its source combo.c", "Rebuild"],
        );
    }
}

#[test]
fn a_changed_header_is_built_again() {
    let project = Project::with(&[("main.c", "#include \"n.h\"\nint main(void) { return N; }\n")]);
    let mut client = project.serve();
    for code in [3, 3, 14].into_iter().filter(|_| !native_adapters().is_empty()) {
        project.write("n.h", &format!("#define N {code}\n"));
        assert_eq!(client.call("start_debugging", json!({ "program": "main.c" }))["exitCode"], code);
    }
}

#[test]
fn rust_tuples_enums_and_closures_are_read_right_and_a_caught_panic_does_not_end_a_trace() {
    let text = r#"#[allow(dead_code)]
enum Shape { Circle(f64), Rect { w: u32 } }
fn show(shape: &Shape, shapes: &Vec<Shape>, pair: (i32, bool)) {
    std::hint::black_box((shape, shapes, pair)); // SHOW
}
fn main() {
    let _ = std::panic::catch_unwind(|| panic!("handled"));
    let shapes: Vec<Shape> = (0..2000).map(|w| if w == 0 { Shape::Circle(1.0) } else { Shape::Rect { w } }).collect();
    show(&shapes[3], &shapes, (4, true));
    let _: i32 = [3, 6].into_iter()
        .map(|a| a * 2) // CLOSURE
        .sum();
}
"#;
    let project = Project::with(&[("main.rs", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let table = client.call("trace", json!({ "program": "main.rs", "adapter": adapter, "at": "main.rs:SHOW", "show": ["pair.0", "shape", "(*shapes)[1500]"] }));
        assert_eq!(
            (table["rows"][0].to_string().replace(' ', ""), &table["exitCode"]),
            (r#"["1","4","Rect{w:3}","Rect{w:1500}"]"#.into(), &json!(0)),
            "{adapter}"
        );
        let closure = client
            .call("trace", json!({ "program": "main.rs", "adapter": adapter, "at": "main.rs:CLOSURE", "show": ["a"] }));
        assert!(column(&closure, "a").ends_with(&["3", "6"]), "{closure}");
    }
}

#[test]
fn a_function_on_one_line_and_a_global_are_read_right() {
    let text = "int counter;\nfloat half(float f) { float h = f / 2; return h; }\nint main(void) {\n    half(3);\n    counter++; /* BUMP */\n}\n";
    let project = Project::with(&[("main.c", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        let calls = client.text("trace", json!({ "program": "main.c", "adapter": adapter, "at": "half" }));
        // lldb finds no end to such a function's prologue, and then garbage must not pass for an argument.
        let is_declined = adapter == "lldb-dap" && calls.contains("before its arguments") && !calls.contains("f=");
        assert!(calls.contains("half(f=3) returned 1.5") || is_declined, "{calls}");
        assert_has(
            client.text("trace", json!({ "program": "main.c", "adapter": adapter, "at": "main.c:BUMP" })),
            &["#  counter\n1  0"],
        );
        assert_has(
            client.error("trace", json!({ "program": "main.c", "at": "main.c:BUMP", "when": "counter=1" })),
            &["assigns", "=="],
        );
    }
}

#[test]
fn a_slice_that_a_closure_borrows_is_not_its_first_element() {
    let source = "fn total<T: Copy + Into<f64>>(sizes: &[T], name: &str, step: usize) -> f64 {\n    let pick = |at: usize| {\n        \
        let size: f64 = sizes[at * step].into();\n        size + name.len() as f64 // HERE\n    };\n    pick(0) + pick(1)\n}\n\
        fn main() {\n    total(&[16u8, 17, 40], \"wide\", 2);\n}\n";
    let project = Project::with(&[("main.rs", source)]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let start = json!({ "program": "main.rs", "adapter": adapter, "breakpoints": ["main.rs:HERE"] });
        assert_has(client.text("start_debugging", start), &["[16, 17, 40]", "wide"]);
        let values = ["sizes", "name", "step", "sizes.len()"].map(|name| client.value(name));
        assert_eq!(values, ["[16, 17, 40]", "\"wide\"", "2", "3"], "{adapter}");
        let last = client.value("sizes[step]");
        assert!(last == "40" || adapter != "gdb" && last.starts_with("<error"), "{last}");
        client.stop();
        let trace = json!({ "program": "main.rs", "adapter": adapter, "at": "main.rs:HERE", "show": ["at", "sizes"] });
        assert_eq!(column(&client.call("trace", trace), "sizes"), ["[16, 17, 40]"; 2], "{adapter}");
    }
}

#[test]
fn long_cpp_names_keep_their_last_part() {
    let source = "#include <map>\n#include <string>\nnamespace shop::detail {\nenum class Kind { plain, gift };\n\
        template <class T> struct Shelf {\n    int put(Kind kind) {\n        return kind == Kind::gift; // HERE\n    }\n};\n}\n\
        int main() {\n    shop::detail::Shelf<std::map<std::string, std::string>>().put(shop::detail::Kind::gift);\n}\n";
    let project = Project::with(&[("main.cpp", source)]);
    for adapter in native_adapters() {
        let start = json!({ "program": "main.cpp", "adapter": adapter, "breakpoints": ["main.cpp:HERE"] });
        let stop = project.serve_text().text("start_debugging", start);
        assert_has(
            &stop,
            &["in shop::detail::Shelf::put", if adapter == "gdb" { "kind = Kind::gift" } else { "kind = gift" }],
        );
    }
}
