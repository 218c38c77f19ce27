//! What is particular to Java. languages.rs has what every language shares.

use serde_json::{Value, json};

use crate::harness::{Client, Project, assert_has, available, column, list};

const SHOP: &str = r#"package shop;
import java.math.BigDecimal;
import java.util.*;
public class Shop {
    enum Size { SMALL, LARGE }
    private final List<Item> items = new ArrayList<>();
    private long total;
    int add(Item item) {
        items.add(item);
        total += item.price; // TOTAL
        return items.size();
    }
    static int gcd(int a, int b) {
        while (b != 0) {
            int rest = a % b;
            a = b;
            b = rest;
        }
        return a;
    }
    static String pick(long number) { return "long"; }
    static String pick(Integer number) { return "boxed"; }
    static String pick(Object... any) { return "many"; }
    public static void main(String[] args) {
        Shop shop = new Shop();
        int[] counts = new int[300];
        for (int i = 0; i < 3; i++) { // HEADER
            counts[i * 100] = shop.add(new Item("é" + i, i * 10 + 5)); // FILL
        }
        Map<String, Integer> stock = new HashMap<>(Map.of("a", 1, "b", 2));
        Deque<Character> queue = new ArrayDeque<>(List.of('y'));
        queue.addFirst('x');
        Object[] mixed = { new TreeSet<>(stock.keySet()), new LinkedList<>(queue), Optional.of(1e10), Size.LARGE,
            new BigDecimal("-12345678901234567890.05"), new StringBuilder("a\n☃"), Map.of(1, Set.of(2)), null };
        mixed[7] = mixed;
        shop.items.forEach(item -> stock.put(item.name, 0)); // LAMBDA
        int bonus = gcd(48, 18); // CALL
        shop.items.sort(new Comparator<Item>() {
            public int compare(Item left, Item right) {
                return right.price - left.price + bonus - 6; // ANONYMOUS
            }
        });
    }
}
"#;
const ITEM: &str = r#"package shop;
class Item {
    final String name; final int price;
    Item(String name, int price) { this.name = name; this.price = price; }
    @Override public String toString() { System.out.println("RAN"); return name; }
}
"#;

fn project(files: &[(&str, &str)]) -> Option<Project> {
    let has_jdk = std::process::Command::new("javac").arg("-version").output().is_ok();
    available(has_jdk, "a JDK").then(|| Project::with(files))
}

fn shop() -> Option<Project> {
    project(&[("shop/Shop.java", SHOP), ("shop/Item.java", ITEM)])
}

/// The JDK's tools need a locale for the accent in the project's path.
fn run(project: &Project, line: &str) {
    project.run("sh", &["-c", &format!("export LC_ALL=C.UTF-8; {line}")]);
}

fn start_at(client: &mut Client, mut target: Value, location: &str) -> Value {
    target["breakpoints"] = json!([{ "at": location }]);
    client.call("start_debugging", target)
}

#[test]
fn values_are_read_from_fields_and_expressions_follow_java() {
    let Some(project) = shop() else { return };
    let mut client = project.serve();
    let target = json!({ "program": "shop/Shop.java", "env": { "LC_ALL": "C" },
        "breakpoints": [{ "at": "Shop.java:CALL" }, { "at": "Shop.java:rest = a" }] });
    client.call("start_debugging", target);
    for (expression, wanted) in [
        (
            "mixed",
            r#"[["a", "b"], ['x', 'y'], Optional[1.0E10], LARGE, -12345678901234567890.05, "a\n☃", {1: [2]}, Object[] {…cycle}]"#,
        ),
        ("shop.items.get(1)", r#"Item {name: "é1", price: 15}"#),
        ("stock.get(\"a\") + stock.size() * counts[200] + counts.length", "316"),
        ("mixed[3] == Size.LARGE && mixed[0] instanceof Set ? \"n\" + 1.5f + queue.peek() : null", "\"n1.5x\""),
        ("pick(1) + pick(stock.get(\"a\")) + pick(1, \"2\")", "\"longboxedmany\""),
        ("java.lang.Math.max(Integer.MAX_VALUE + 1, -5L)", "-5"),
        ("gcd(9, 6)", "3"),
        ("shop.total = 7", "7"),
        ("shop.total = \"7\"", "<error: String does not fit long>"),
        ("queue.remove(1, 2)", "<error: ArrayDeque has no method remove(int, int)>"),
        ("Integer.parseInt(\"x\")", "<error: parseInt threw NumberFormatException: For input string: \"x\">"),
        ("counts[300]", "<error: index 300 is out of bounds for length 300>"),
        ("bonus", "<error: bonus is not set at this line>"),
    ] {
        assert_eq!(client.value(expression), wanted, "{expression}");
    }
    let page = client.call("inspect", json!({ "expressions": ["counts"], "start": 200 }));
    assert_has(&page["values"]["counts"], &["[…, 3, 0,"]);
    assert_eq!(client.resume("into")["function"], "gcd");
    client.call("set_breakpoints", json!({ "remove": ["all"] }));
    assert_eq!(client.resume("out")["variables"]["(returned)"], "6");
    client.resume("over");
    let inside = client.resume("into");
    assert_eq!(inside["line"], project.line("shop/Shop.java", "ANONYMOUS"), "{inside}");
    assert_eq!(client.value("bonus + shop.Shop.Size.SMALL.ordinal()"), "6");
    assert_eq!(client.resume("continue")["exitCode"], 0);
    assert!(!client.transcript.contains("RAN"));
}

#[test]
fn one_pass_is_one_hit_and_a_watch_names_the_line_that_wrote() {
    let Some(project) = shop() else { return };
    let mut client = project.serve();
    let mut trace = |mut arguments: Value| {
        arguments["program"] = "shop/Shop.java".into();
        client.call("trace", arguments)
    };
    assert_eq!(trace(json!({ "at": "Shop.java:HEADER" }))["hits"], 1);
    assert_eq!(trace(json!({ "at": "Shop.java:LAMBDA" }))["hits"], 1);
    let in_lambda = trace(json!({ "at": "Shop.java:LAMBDA", "show": ["item.price"], "when": "item.price > 5" }));
    assert_eq!(column(&in_lambda, "item.price"), ["15", "25"]);
    let calls = trace(json!({ "at": "gcd" }));
    assert_eq!((&calls["reached"], &calls["calls"][0]["returned"]), (&json!(1), &json!("6")), "{calls}");

    let line = |marker| format!("shop/Shop.java:{}", project.line("shop/Shop.java", marker));
    let field = trace(json!({ "watch": "total" }));
    assert_eq!((column(&field, "new"), column(&field, "line")), (vec!["5", "20", "45"], vec![&*line("TOTAL"); 3]));
    let array = trace(json!({ "watch": "counts", "at": "Shop.java:HEADER" }));
    assert_eq!((column(&array, "new")[2], column(&array, "line")), ("[… 200: 3 …]", vec![&*line("FILL"); 3]));
}

#[test]
fn an_overload_a_lambda_and_another_threads_write_are_each_found() {
    let source = r#"public class Main {
    static void fill(long[] cells, int at) { // OVERLOAD
        cells[at] = 7; // WRITE
    }
    static void fill(long[] cells) {
        fill(cells, 0);
    }
    public static void main(String[] args) throws Exception {
        long[] cells = new long[2];
        Thread[] made = new Thread[2]; // START
        for (int at : new int[] { 0, 1 }) made[at] = new Thread(() -> fill(cells, at)); // LAMBDA
        for (Thread thread : made) { thread.start(); thread.join(); }
    }
}
"#;
    let Some(project) = project(&[("Main.java", source)]) else { return };
    let line = |marker| format!("Main.java:{}", project.line("Main.java", marker));
    let mut client = project.serve();
    let calls = client.call("trace", json!({ "program": "Main.java", "at": line("OVERLOAD") }));
    assert_eq!(list(&calls["calls"]).len(), 2, "{calls}");
    let rows = client.call("trace", json!({ "program": "Main.java", "at": line("LAMBDA"), "show": ["at"] }));
    assert_eq!(column(&rows, "at"), ["0", "1"]);
    for (watch, writes) in [("cells[1]", 1), ("cells", 2)] {
        let table = client.call("trace", json!({ "program": "Main.java", "at": line("START"), "watch": watch }));
        assert_eq!(column(&table, "line"), vec![line("WRITE"); writes], "{table}");
    }
}

#[test]
fn an_exception_stops_at_its_throw_unless_something_keeps_it() {
    let source = r#"import java.util.concurrent.*;
public class Main {
    static int parse(String text) {
        try (java.io.StringReader reader = new java.io.StringReader(text)) {
            synchronized (reader) {
                return Integer.parseInt(text); // THROW
            }
        } finally {
            System.out.flush();
        }
    }
    public static void main(String[] args) throws Exception {
        try { parse("caught"); } catch (IllegalArgumentException expected) { }
        ExecutorService pool = Executors.newSingleThreadExecutor();
        pool.submit(() -> parse("kept by its future"));
        pool.execute(() -> parse("in a pool"));
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.HOURS);
        Main.class.getDeclaredMethod("parse", String.class).invoke(null, "reflected");
    }
}
"#;
    let Some(project) = project(&[("Main.java", source)]) else { return };
    let mut client = project.serve();
    let first = client.call("start_debugging", json!({ "program": "Main.java" }));
    for (stop, text) in [(first, "\"in a pool\""), (client.resume("continue"), "\"reflected\"")] {
        assert_eq!(
            (&stop["line"], &stop["variables"]["text"]),
            (&json!(project.line("Main.java", "THROW")), &json!(text))
        );
    }
    assert_eq!(client.resume("continue")["exitCode"], 1);
    client.stop();
    client.call(
        "start_debugging",
        json!({ "program": "Main.java", "breakpoints": [{ "exception": "IllegalArgumentException" }] }),
    );
    assert_eq!(client.value("text"), "\"caught\"");
    client.resume("continue");
    assert_eq!(client.value("text"), "\"kept by its future\"");
}

#[test]
fn a_deadlock_names_its_locks_and_a_blocked_call_gives_up() {
    let source = r#"import java.util.concurrent.locks.ReentrantLock;
public class Main {
    static final Object LEDGER = new Object();
    static final ReentrantLock AUDIT = new ReentrantLock();
    static volatile boolean isHeld;
    static int peek() { synchronized (LEDGER) { return 1; } }
    public static void main(String[] args) {
        AUDIT.lock();
        new Thread(() -> {
            synchronized (LEDGER) {
                isHeld = true;
                AUDIT.lock(); // SECOND
            }
        }).start();
        while (!isHeld) { }
        if (args.length > 0) AUDIT.unlock(); // HELD
        synchronized (LEDGER) { // FIRST
            isHeld = false;
        }
    }
}
"#;
    let Some(project) = project(&[("Main.java", source)]) else { return };
    let mut client = project.serve();
    let hang = client.call("debug_this_hang", json!({ "program": "Main.java", "observeMs": 1000 }));
    let mut cycle: Vec<_> = list(&hang["cycle"]).iter().map(|link| json!([link["waitsFor"], link["line"]])).collect();
    cycle.sort_by_key(Value::to_string);
    let line = |marker| project.line("Main.java", marker);
    assert_eq!(cycle, [json!(["AUDIT", line("SECOND")]), json!(["LEDGER", line("FIRST")])], "{hang}");

    start_at(&mut client, json!({ "program": "Main.java", "args": ["unlock"] }), "Main.java:HELD");
    assert_has(client.value("peek()"), &["did not return in 3 s"]);
    assert_eq!(client.value("isHeld"), "true");
}

#[test]
fn classes_and_jars_run_as_they_are() {
    let Some(project) = shop() else { return };
    run(&project, "javac -g -d out shop/*.java && jar cfe shop.jar shop.Shop -C out . && javac -d bare shop/*.java");
    let mut client = project.serve();
    for target in [
        json!({ "program": "shop.jar" }),
        json!({ "program": "out/shop/Shop.class" }),
        json!({ "program": "shop.Shop", "env": { "CLASSPATH": "out" } }),
        json!({ "program": "java", "args": ["-cp", "out", "shop.Shop"] }),
    ] {
        let stop = start_at(&mut client, target.clone(), "Shop.java:TOTAL");
        assert_eq!((&stop["file"], client.value("item.price")), (&json!("shop/Shop.java"), "5".into()), "{target}");
        client.stop();
    }
    let bare = start_at(&mut client, json!({ "program": "bare/shop/Shop.class" }), "Shop.java:TOTAL");
    assert_has(bare, &["javac -g"]);
    assert_eq!(client.value("arg0.price + total"), "5");
}

#[test]
fn a_build_is_kept_until_a_source_changes_and_never_with_a_secret() {
    let main = "public class Main { public static void main(String[] args) { System.out.println(Other.word()); } }";
    let other = |body: &str| format!("class Other {{\n static String word() {{\n {body}\n }}\n}}\n");
    let Some(project) = project(&[("Main.java", main), ("Other.java", &other("return \"first\";"))]) else { return };
    let (mut client, target) = (project.serve(), json!({ "program": "Main.java" }));
    assert_has(client.call("start_debugging", target.clone()), &["first"]);
    let kept = |text: &str| {
        project.files_of_ours().iter().any(|(path, own)| path.starts_with(project.state()) && own.contains(text))
    };
    assert!(kept("first"));
    project.write("Other.java", &other("return wrod;"));
    assert_has(client.error("start_debugging", target.clone()), &["Other.java:3", "variable wrod"]);
    project.write("Other.java", &other("String password = \"hunter2-Zq81xLm\"; return \"second\";"));
    assert_has(client.call("start_debugging", target), &["second"]);
    assert!(!kept("hunter2"));
}

#[test]
fn a_maven_project_runs_its_junit_tests() {
    let pom = |artifact: &str| {
        format!(
            "<project><properties><v>1.2</v></properties><dependencies><dependency><groupId>org.acme</groupId>\
             <artifactId>{artifact}</artifactId><version>${{v}}</version></dependency></dependencies></project>"
        )
    };
    let calc = "package app;\npublic class Calc {\n static int share(int among) {\n  return base.Base.SUM / among; // DIVIDE\n }\n}\n";
    let jupiter = r#"package app;
import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
class CalcTest {
    @Test void expects() { assertThrows(ArithmeticException.class, () -> Calc.share(0)); }
    @Test void skips() { Assumptions.assumeTrue(Calc.class.getResource("/rates.txt") == null); fail(); }
    @Nested class Edges {
        @org.junit.jupiter.params.ParameterizedTest
        @org.junit.jupiter.params.provider.ValueSource(ints = {1, 0})
        void divides(int among) { Calc.share(among); }
    }
}
"#;
    let vintage = r#"package app;
import org.junit.*;
public class OldTest {
    @Test(expected = ArithmeticException.class) public void expects() { Calc.share(0); }
    @Test public void halves() {
        int half = Calc.share(2);
        Assert.assertEquals(5, half);
    }
}
"#;
    let Some(project) = project(&[
        ("pom.xml", &pom("direct")),
        ("src/main/java/app/Calc.java", calc),
        ("src/main/resources/rates.txt", ""),
        ("src/test/java/app/CalcTest.java", jupiter),
        ("src/test/java/app/OldTest.java", vintage),
        ("../Base.java", "package base; public class Base { public static int SUM = 12; }"),
    ]) else {
        return;
    };
    if !available(std::path::Path::new("/usr/share/java/junit-jupiter-api.jar").exists(), "JUnit 5") {
        return;
    }
    let mut client = project.serve();
    assert_has(client.error("start_debugging", json!({ "testName": "halvse" })), &["app.OldTest.halves"]);
    assert_has(client.error("start_debugging", json!({ "testName": "halves" })), &["org.acme:direct:1.2"]);
    project.write("../home/.m2/repository/org/acme/direct/1.2/direct-1.2.pom", &pom("base"));
    run(
        &project,
        "cd ..; javac -d c Base.java; to=home/.m2/repository/org/acme/base/1.2; mkdir -p $to; jar cf $to/base-1.2.jar -C c .",
    );

    let failed = client.call("start_debugging", json!({ "program": "src/test/java/app/OldTest.java" }));
    assert_eq!((&failed["function"], &failed["variables"]["half"]), (&json!("halves"), &json!("6")), "{failed}");
    assert_has(client.resume("continue"), &["2 run, 1 failed"]);
    client.stop();
    let escaped = client.call("start_debugging", json!({ "testName": "CalcTest" }));
    assert_eq!(
        (&escaped["function"], &escaped["stack"][1]["function"]),
        (&json!("share"), &json!("divides")),
        "{escaped}"
    );
    assert_has(client.resume("continue"), &["4 run, 1 failed"]);
    client.stop();
    assert_has(client.call("start_debugging", json!({ "testName": "CalcTest#expects" })), &["1 run, 0 failed"]);
}

#[test]
fn a_gradle_project_finds_its_modules_and_cached_jars() {
    let script = "dependencies {\n  implementation(project(\":rates\"))\n  // implementation(\"org.acme:gone:1\")\n  implementation(\"org.acme:base:1.2\")\n}\n";
    let main = "package app;\npublic class App {\n public static void main(String[] args) {\n  int due = rates.Rates.of(base.Base.sum);\n  System.out.println(due); // SHOW\n }\n}\n";
    let rates =
        "package rates;\npublic class Rates {\n public static int of(int sum) {\n  return sum * 2; // RATE\n }\n}\n";
    let Some(project) = project(&[
        ("app/build.gradle.kts", script),
        ("app/src/main/java/app/App.java", main),
        ("rates/build.gradle", ""),
        ("rates/src/main/java/rates/Rates.java", rates),
        ("../Base.java", "package base; public class Base { public static int sum = 12; }"),
    ]) else {
        return;
    };
    let mut client = project.serve();
    assert_has(client.error("start_debugging", json!({ "program": "app" })), &["org.acme:base:1.2"]);
    let cache = "home/.gradle/caches/modules-2/files-2.1/org.acme/base/1.2/5f1e";
    run(&project, &format!("cd ..; javac -d c Base.java; mkdir -p {cache}; jar cf {cache}/base-1.2.jar -C c ."));
    assert_eq!(start_at(&mut client, json!({ "program": "app" }), "Rates.java:RATE")["variables"]["sum"], "12");
    assert_has(&client.resume("continue")["output"], &["24"]);
}

#[test]
fn an_object_as_a_key_stays_whole_and_a_loop_on_one_line_is_noted() {
    let text = "import java.util.*;\nclass Main {\n  record Key(String sku, int site) {}\n  static void add(Map<Key, Integer> levels) {\n    \
        levels.put(new Key(\"b\", 2), 15);\n  }\n  public static void main(String[] a) {\n    Map<Key, Integer> levels = new LinkedHashMap<>(Map.of(new Key(\"a\", 1), 3));\n    \
        add(levels);\n    int total = 0;\n    for (int level : levels.values()) total += level;\n  }\n}\n";
    let Some(project) = project(&[("Main.java", text)]) else { return };
    let mut client = project.serve_text();
    let calls = client.text("trace", json!({ "program": "Main.java", "at": "Main.add" }));
    assert_has(calls, &[r#"levels[Key {sku: "b", site: 2}]=15"#]);
    let table = client.text("trace", json!({ "program": "Main.java", "at": "Main.java:total +=" }));
    assert_has(table, &["do not count its rounds"]);
}
