//! `trace` with `watch`, and watch breakpoints.

use serde_json::json;

use crate::harness::*;

const PYTHON: &str = "class Account:\n    balance = 0\ndef pay(target, n):\n    target.balance += n  # PAY\ndef wipe(target):\n    vars(target).update(balance=0)  # WIPE\n\
    def count(n):\n    total = 100\n    for i in range(n):\n        total += 1  # COUNT\n    return total\n\
    def main():\n    account = Account()\n    pay(account, 5)  # FIRST\n    pay(account, 7)\n    wipe(account)\n    count(1)\n    count(2)\n    print()\nmain()\n";
const C: &str = "#include <string.h>\nstruct account { int balance; };\nvoid pay(struct account *target, int n) {\n    target->balance += n; /* PAY */\n}\n\
    void wipe(struct account *target, int size) {\n    memset(target, 0, size); /* WIPE */\n}\n\
    int count(int n) {\n    int total = 100;\n    for (int i = 0; i < n; i++)\n        total += 1; /* COUNT */\n    return total;\n}\n\
    int main(void) {\n    struct account account = {0};\n    pay(&account, 5); /* FIRST */\n    pay(&account, 7);\n    wipe(&account, sizeof account);\n    count(1);\n    pay(&account, 0);\n    count(2);\n}\n";

fn ways() -> Vec<(&'static str, Option<&'static str>)> {
    let through = |adapter| (if adapter == "debugpy" { "main.py" } else { "main.c" }, Some(adapter));
    [("main.py", None)].into_iter().chain(adapters(&["debugpy", "gdb", "lldb-dap"]).into_iter().map(through)).collect()
}

#[test]
fn each_change_has_its_line_and_both_values_even_through_an_alias_or_a_library() {
    let project = Project::with(&[("main.py", PYTHON), ("main.c", C)]);
    let mut client = project.serve();
    for (program, adapter) in ways() {
        let place = |text: &str| format!("{program}:{}", project.line(program, text));
        let table = client.call(
            "trace",
            json!({ "program": program, "adapter": adapter, "watch": "account.balance", "at": place("FIRST") }),
        );
        assert_eq!(
            table["rows"],
            json!([["1", place("PAY"), "0", "5"], ["2", place("PAY"), "5", "12"], ["3", place("WIPE"), "12", "0"]]),
            "{adapter:?}"
        );

        let local =
            client.call("trace", json!({ "program": program, "adapter": adapter, "watch": "total", "at": "count" }));
        assert_eq!(
            column(&local, "new"),
            ["100", "101", "100", "101", "102"],
            "{adapter:?}: a local is followed into the next call, and no further"
        );
        assert_eq!(column(&local, "old")[..3], ["(unset)", "100", "(unset)"], "{adapter:?}");

        let unknown = json!({ "program": program, "adapter": adapter, "watch": "nope", "at": "count" });
        match program {
            "main.c" => assert_has(client.error("trace", unknown), &["Cannot watch nope", "where nope is in scope"]),
            _ => assert_has(&client.call("trace", unknown)["notes"], &["nope"]),
        }
    }
}

#[test]
fn a_watch_breakpoint_stops_after_the_write_and_can_be_removed() {
    let project = Project::with(&[("main.py", PYTHON), ("main.c", C)]);
    for (program, adapter) in ways().into_iter().skip(1) {
        let mut client = project.serve();
        client.call(
            "start_debugging",
            json!({ "program": program, "adapter": adapter, "breakpoints": [format!("{program}:FIRST")] }),
        );
        let set = client.call(
            "set_breakpoints",
            json!({ "add": [{ "watch": "account.balance", "hitCount": 2 }, { "watch": "total", "at": "count" }] }),
        );
        assert_eq!(set["breakpoints"][1]["state"], "bound", "{set}");
        let stop = client.resume("continue");
        assert_eq!(
            (&stop["reason"], &stop["writtenAt"]),
            (&json!("watch"), &json!(project.line(program, "PAY"))),
            "{adapter:?}"
        );
        assert_eq!(
            (&stop["was"]["account.balance"], &stop["variables"]["account.balance"]),
            (&json!("5"), &json!("12")),
            "{adapter:?}"
        );
        assert_eq!(client.resume("continue")["variables"]["total"], "100", "{adapter:?}");
        client.call("set_breakpoints", json!({ "remove": ["total"] }));
        assert_eq!(client.resume("continue")["exitCode"], 0, "{adapter:?}");
    }
}

#[test]
fn a_path_from_a_local_is_followed_into_each_call() {
    let python = "class Box:\n    def __init__(self, n):\n        self.n = n\ndef fill(box):\n    if box.n > 1:\n        box.n *= 10\n    return 0\n\
        for n in (1, 2, 3):\n    fill(Box(n))\n";
    let node = "function fill(box) {\n  const n = box.n;\n  if (n > 1) box.n *= 10;\n}\n[{ n: 1 }, { n: 2 }, { n: 3 }].forEach(fill);\n";
    let java = "class Main {\n  int n;\n  static void fill(Main box) {\n    if (box.n > 1) box.n *= 10;\n  }\n  public static void main(String[] a) {\n    \
        for (int n = 1; n < 4; n++) { Main box = new Main(); box.n = n; fill(box); }\n  }\n}\n";
    let php = "<?php\nfunction fill($box) {\n  if ($box->n > 1) $box->n *= 10;\n  return 0;\n}\nforeach ([1, 2, 3] as $n) {\n  fill((object) ['n' => $n]);\n}\n";
    let ruby = "def fill(box)\n  box.n *= 10 if box.n > 1\n  0\nend\nBox = Struct.new(:n)\n[1, 2, 3].each { |n| fill(Box.new(n)) }\n";
    let files = [("main.py", python), ("main.js", node), ("Main.java", java), ("main.php", php), ("main.rb", ruby)];
    let project = Project::with(&files);
    let mut client = project.serve();
    let debugged = files.iter().zip(["debugpy", "node", "java", "php", "rdbg"]);
    let debugged = debugged.filter_map(|((file, _), adapter)| Some((*file, Some(adapters(&[adapter]).pop()?))));
    for (program, adapter) in debugged.chain([("main.py", None)]) {
        let watch = if adapter == Some("php") { "$box->n" } else { "box.n" };
        let table =
            client.call("trace", json!({ "program": program, "adapter": adapter, "watch": watch, "at": "fill" }));
        assert_eq!([column(&table, "old"), column(&table, "new")], [["2", "3"], ["20", "30"]], "{adapter:?}: {table}");
    }
    let first = client.call("trace", json!({ "program": "main.py", "watch": "self.__class__", "at": "__init__" }));
    assert_has(&first["notes"], &["Several objects reached", "`when`"]);
}

#[test]
fn a_field_of_self_is_that_of_the_first_object_unless_when_picks_another() {
    let python = "class Tank:\n    def __init__(self, n):\n        self.n, self.level = n, 0\n    def fill(self):\n        \
        self.level += self.n\n    def drain(self, other):\n        other.level = -1\n\
        import sys\ntanks = [Tank(n) for n in range(1, int(sys.argv[1]) + 1)]\nfor tank in tanks * 2:\n    tank.fill()\n\
        tanks[0].drain(tanks[-1])\n";
    let node = "class Tank {\n  level = 0;\n  fill() {\n    this.level += 1;\n  }\n}\nnew Tank().fill();\nnew Tank().fill();\n";
    let project = Project::with(&[("main.py", python), ("main.js", node)]);
    let mut client = project.serve();
    let mut watch = |tanks: &str, when: Option<&str>| {
        let args = json!({ "program": "main.py", "args": [tanks], "watch": "self.level", "at": "fill", "when": when });
        let table = client.call("trace", args);
        (column(&table, "new").join(" "), table["notes"].to_string())
    };
    assert_eq!(watch("1", None), ("1 2 -1".into(), "null".into()));
    assert_eq!(watch("3", Some("self.n == 3")), ("3 6 -1".into(), "null".into()));
    for (tanks, when, values, note) in
        [("3", None, "1 2", "only the first one's"), ("40", Some("self.n == 2"), "2 4", "Too many objects")]
    {
        let (found, notes) = watch(tanks, when);
        assert_eq!(found, values);
        assert_has(notes, &[note]);
    }
    for adapter in adapters(&["node"]) {
        let args = json!({ "program": "main.js", "adapter": adapter, "watch": "this.level", "at": "fill" });
        assert_has(&client.call("trace", args)["notes"], &["Only the first object", "start_debugging"]);
    }
}

const WIDE: &str = r#"struct point { long x, y, z; } point, other = {1, 2, 3};
struct { long a, b, c, d, e; } big;
long one, two;
int main(void) {
    one = 1; /* START */
    point = other; /* COPY */
    point.z++; /* LAST */
    return 0;
}
"#;

#[test]
fn a_value_of_several_words_is_watched_whole_and_never_seen_half_written() {
    if adapters(&["gdb"]).is_empty() {
        return;
    }
    let rust = "fn main() {\n    let (mut name, mut size) = (\"one\", None);\n    for word in [\"three\", \"eleven\"] { // START\n        \
        name = word;\n        size = Some(word.len());\n    }\n    println!(\"{name} {size:?}\");\n}\n";
    let project = Project::with(&[("main.c", WIDE), ("main.rs", rust)]);
    let mut client = project.serve();
    let trace =
        |program: &str, watch: &str| json!({ "program": program, "at": format!("{program}:START"), "watch": watch });
    let table = client.call("trace", trace("main.c", "point"));
    assert_eq!(column(&table, "new"), ["{x: 1, y: 2, z: 3}", "{x: 1, y: 2, z: 4}"]);
    assert_eq!(column(&table, "line"), ["COPY", "LAST"].map(|text| format!("main.c:{}", project.line("main.c", text))));
    assert_eq!(table["exitCode"], 0, "{table}");
    assert_eq!(column(&client.call("trace", trace("main.rs", "name")), "new"), ["\"three\"", "\"eleven\""]);
    assert_eq!(column(&client.call("trace", trace("main.rs", "size")), "new"), ["Some(5)", "Some(6)"]);
    assert_has(client.error("trace", trace("main.c", "big")), &["40 bytes", "watch big.a, big.b"]);

    client.call("start_debugging", json!({ "program": "main.c", "breakpoints": ["main.c:START"] }));
    let watches = ["point", "one", "two"].map(|watch| json!({ "watch": watch }));
    assert_has(
        client.call("set_breakpoints", json!({ "add": watches })),
        &["Cannot watch two", "other watches hold 4"],
    );
    assert_eq!(client.resume("continue")["variables"]["one"], "1");
    assert_eq!(client.resume("continue")["variables"]["point"], "{x: 1, y: 2, z: 3}");
}

#[test]
fn a_member_has_an_old_value_where_a_new_local_has_none() {
    let source = "struct Meter {\n    int level = 5;\n    void set(int to) {\n        int twice = to * 2;\n        level = twice;\n    }\n};\n\
        int main() {\n    Meter meter;\n    meter.set(301);\n    meter.set(302);\n}\n";
    let project = Project::with(&[("main.cpp", source)]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let watch = |name| json!({ "program": "main.cpp", "adapter": adapter, "watch": name, "at": "set" });
        assert_eq!(column(&client.call("trace", watch("level")), "old"), ["5", "602"], "{adapter}");
        assert_eq!(column(&client.call("trace", watch("twice")), "old")[0], "(unset)", "{adapter}");
    }
}

#[test]
fn a_watch_at_a_function_waits_for_its_local() {
    let rust = "fn add(n: i32) -> i32 {\n    let step = n + 1;\n    let mut sum = if n > 0 {\n        let one = 1;\n        one\n    } else {\n        0\n    };\n    \
        sum += step;\n    sum *= 2;\n    sum\n}\nfn main() {\n    add(2);\n}\n";
    let c = "int add(int n) {\n    if (n > 0) {\n        int sum = 1;\n        sum += n + 1;\n        sum *= 2;\n        n = sum;\n    }\n    \
        return n;\n}\nint main(void) {\n    add(2);\n}\n";
    let project = Project::with(&[("main.rs", rust), ("main.c", c)]);
    for adapter in native_adapters() {
        for program in ["main.rs", "main.c"] {
            let watch = json!({ "program": program, "adapter": adapter, "watch": "sum", "at": "add" });
            let table = project.serve().call("trace", watch);
            assert!(column(&table, "new").ends_with(&["4", "8"]), "{adapter}: {table}");
        }
    }
}
