//! PHP under Xdebug, and PHPUnit.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Project, assert_has, available, column, eventually, list};

fn has_php() -> bool {
    let xdebug = Command::new("php").args(["--ri", "xdebug"]).output();
    available(xdebug.is_ok_and(|output| output.status.success()), "PHP with Xdebug")
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
fn assert_at(project: &Project, stop: &Value, file: &str, text: &str) {
    assert_eq!((&stop["file"], &stop["line"]), (&json!(file), &json!(project.line(file, text))), "{stop}");
}

const SHOP: &str = r#"<?php
namespace Shop;
enum Size { case Big; }
class Base {
    static $made = 1;
    private $rate = 0.1 + 0.2;
    function __debugInfo() { echo "ran user code"; return []; }
}
class Cart extends Base {
    public int $unset;
    private array $items = [];
    function add(
        string $name,
        float $price
    ): float {
        $this->items[$name] = $price;
        $sum = array_sum($this->items);
        return $sum * 2;
    }
}
function fib($n) {
    if ($n < 2) return $n;
    return fib($n - 1) + fib($n - 2);
}
function fill(Cart $cart, array $prices) {
    $total = 0;
    $mixed = [1, "é\n\xff", ['a' => null, 5 => true], Size::Big];
    $many = range(1, 500);
    array_walk($prices, function ($price, $name) use ($cart, &$total) {
        $total += $cart->add($name, $price);
        echo "added $name\n";
    });
    return $total;
}
$paid = fill(new Cart(), ['tea' => 2.0, 'jam' => 3.5]);
echo fib(4), "\n";
exit(3);
"#;

#[test]
fn values_read_in_every_frame_and_steps_give_what_was_returned() {
    if !has_php() {
        return;
    }
    let project = Project::with(&[("shop.php", SHOP), ("own.ini", "xdebug.start_with_request=no\nxdebug.mode=off")]);
    let mut client = project.serve();
    let stop = client.call(
        "start_debugging",
        json!({ "program": "php", "args": ["-c", "own.ini", "shop.php"], "env": { "XDEBUG_MODE": "off" },
            "breakpoints": [{ "at": "add", "condition": "$name === 'jam'" }] }),
    );
    assert_at(&project, &stop, "shop.php", "$this->items[$name] =");
    assert_eq!(
        client.call("inspect", json!({}))["values"],
        json!({ "$name": "\"jam\"", "$price": "3.5",
            "$this": "Cart {rate: 0.30000000000000004, items: {\"tea\": 2.0}}" })
    );
    assert_eq!(client.value("$nope"), "<error: Undefined variable $nope>");
    assert_has(client.value("1 +"), &["<error: ParseError"]);
    // A built-in function stands between this frame and the top.
    let outer = client.call("inspect", json!({ "frame": 2, "expressions": ["$mixed", "count($many) + $total"] }));
    assert_eq!(outer["values"]["$mixed"], r#"[1, "é\n\xff", {"a": null, 5: true}, Size::Big]"#);
    assert_eq!(outer["values"]["count($many) + $total"], "504.0");
    let tail = client.call("inspect", json!({ "frame": 2, "expressions": ["$many"], "start": 498 }));
    assert_eq!(tail["values"]["$many"], "[…, 499, 500]");

    assert_at(&project, &client.resume("over"), "shop.php", "$sum = ");
    let out = client.resume("out");
    assert_at(&project, &out, "shop.php", "$total += ");
    assert_eq!(out["variables"]["(returned)"], "11.0");
    assert_at(&project, &client.resume("over"), "shop.php", "added");
    let end = client.resume("continue");
    assert_eq!(end["exitCode"], 3);
    let output = client.text("get_debug_output", json!({}));
    assert!(output.contains("added jam") && !output.contains("Warning") && !output.contains("user code"), "{output}");
}

#[test]
fn lines_calls_and_writes_are_traced() {
    if !has_php() {
        return;
    }
    let project = Project::with(&[("shop.php", SHOP)]);
    let mut client = project.serve();
    let table =
        client.call("trace", json!({ "program": "shop.php", "at": "shop.php:added", "show": ["$total", "$name"] }));
    assert_eq!((column(&table, "$total"), column(&table, "$name")), (vec!["4.0", "15.0"], vec!["\"tea\"", "\"jam\""]));
    let guard = client.call("trace", json!({ "program": "shop.php", "at": "shop.php:$n < 2", "show": ["$n"] }));
    assert_eq!(column(&guard, "$n").concat(), "432101210");

    let mut client = project.serve_text();
    let calls = client.text("trace", json!({ "program": "shop.php", "at": "fib" }));
    assert_has(&calls, &["9 calls", "fib($n=4)"]);
    assert!(!calls.contains("could not read"), "{calls}");
    let writes = client.text("trace", json!({ "program": "shop.php", "watch": "$total", "at": "shop.php:$mixed =" }));
    assert_has(&writes, &["2 changes", &format!("shop.php:{}", project.line("shop.php", "$total += ")), "15.0"]);
}

const FAILING: &str = r#"<?php
namespace App;
class Refused extends \RuntimeException {}
function check(string $text) {
    $size = strlen($text);
    if ($size < 2) {
        throw new Refused("too short: $text");
    }
}
try { check("a"); } catch (\RuntimeException $e) { echo $undefined; }
if (isset($argv[1])) {
    $why = "asked to";
    trigger_error("gave up", E_USER_ERROR);
}
try {
    check("");
} catch (Exception $e) {
    echo "this names App\\Exception";
} catch (\Throwable $e) {
    throw $e;
}
"#;

#[test]
fn only_what_is_uncaught_stops_and_only_once() {
    if !has_php() {
        return;
    }
    let project = Project::with(&[("failing.php", FAILING)]);
    let mut client = project.serve();
    let stop = client.call("start_debugging", json!({ "program": "failing.php" }));
    assert_at(&project, &stop, "failing.php", "throw new");
    assert_eq!((&stop["reason"], client.value("$size").as_str()), (&json!("exception"), "0"));
    assert_eq!(client.resume("continue")["exitCode"], 255);
    client.stop();

    let thrown = json!([{ "exception": "RuntimeException" }]);
    client.call("start_debugging", json!({ "program": "failing.php", "args": ["x"], "breakpoints": thrown }));
    assert_eq!(client.value("$text"), "\"a\"");
    let fatal = client.resume("continue");
    assert_at(&project, &fatal, "failing.php", "trigger_error");
    assert_eq!(client.value("$why"), "\"asked to\"");
    client.stop();

    let without = json!({ "program": "php", "args": ["-n", "-d", "extension_dir=.", "failing.php"] });
    assert_has(client.error("start_debugging", without), &["Xdebug", "apt-get install php-xdebug"]);
}

#[test]
fn a_script_is_paused_as_it_computes_and_as_it_waits() {
    if !has_php() {
        return;
    }
    let script = r#"#!/usr/bin/env php
<?php
function spin() {
    $turns = 0;
    while (!isset($GLOBALS['done'])) {
        $turns++;
    }
}
spin();
$nap = 600;
sleep($nap);
"#;
    let project = Project::with(&[("busy", script)]);
    let mut client = project.serve();
    assert_eq!(client.call("start_debugging", json!({ "program": "busy", "timeoutMs": 300 }))["state"], "running");
    assert_eq!(client.resume("pause")["function"], "spin");
    assert!(client.value("$turns").parse::<u64>().is_ok());
    client.call("resume", json!({ "timeoutMs": 20 }));
    client.call("set_breakpoints", json!({ "add": [{ "at": "busy:$turns++" }] }));
    assert_at(&project, &client.call("get_debug_status", json!({ "waitForPauseSeconds": 10 })), "busy", "$turns++");
    client.value("$GLOBALS['done'] = true");
    client.call("resume", json!({ "timeoutMs": 300 }));
    assert_at(&project, &client.resume("pause"), "busy", "sleep(");
    assert_eq!(client.value("$nap"), "600");
    assert_has(client.value("$nap + 1"), &["until sleep() returns"]);
    assert_eq!(client.call("resume", json!({ "timeoutMs": 100 }))["state"], "running", "the sleep was cut short");
}

const TESTS: &str = r#"<?php
namespace Shop\Tests;
use PHPUnit\Framework\TestCase;
function half(int $n): int {
    if ($n % 2) {
        throw new \DomainException("odd");
    }
    return $n / 2;
}
class HalfTest extends TestCase {
    private $own = 1;
    function testRefusesOdd() {
        $this->expectException(\LogicException::class);
        half(1);
    }
    function testSkipped() {
        $this->markTestSkipped("later");
    }
    function testHalves() {
        $got = half(8);
        $this->assertEquals(5, $got);
    }
    function testHalvesOdd() {
        half(7);
    }
}
"#;

#[test]
fn phpunit_stops_at_failures_and_not_at_expected_exceptions() {
    if !has_php() || !available(Command::new("phpunit").arg("--version").output().is_ok(), "PHPUnit") {
        return;
    }
    let project = Project::with(&[("tests/HalfTest.php", TESTS), ("composer.json", "{}")]);
    let mut client = project.serve();
    let failed = client.call("start_debugging", json!({ "program": "tests/HalfTest.php" }));
    assert_at(&project, &failed, "tests/HalfTest.php", "assertEquals");
    assert_eq!((failed["variables"]["$got"].as_str(), list(&failed["stack"]).len()), (Some("4"), 1));
    assert_eq!(failed["variables"]["$this"], "HalfTest {own: 1}");
    assert_at(&project, &client.resume("continue"), "tests/HalfTest.php", "throw new");
    assert_eq!(client.value("$n"), "7");
    assert_eq!(client.resume("continue")["exitCode"], 2);
    client.stop();

    client.call("start_debugging", json!({ "testName": "HalfTest::testHalves" }));
    assert_eq!(client.resume("continue")["exitCode"], 1);
    client.stop();
    assert_has(client.error("start_debugging", json!({ "testName": "testHalfs" })), &["no test", "testHalves"]);
}

const PAGE: &str = "<?php\n$who = $_GET['who'] ?? $argv[1];\necho \"hello $who\";\n";

#[test]
fn each_request_to_the_built_in_server_is_debugged() {
    if !has_php() {
        return;
    }
    let (project, address) = (Project::with(&[("index.php", PAGE)]), format!("127.0.0.1:{}", free_port()));
    let mut client = project.serve();
    let breakpoints = json!([{ "at": "index.php:hello" }]);
    let server = json!({ "program": "php", "args": ["-S", address], "breakpoints": breakpoints, "timeoutMs": 50 });
    client.call("start_debugging", server);
    eventually("the server listens", || TcpStream::connect(&address).is_ok());
    for who in ["ann", "bob"] {
        let (mut request, mut page) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(request, "GET /?who={who} HTTP/1.0\r\n\r\n").unwrap();
        let stop = client.call("get_debug_status", json!({ "waitForPauseSeconds": 10 }));
        assert_eq!(stop["variables"]["$who"], format!("\"{who}\""));
        client.call("resume", json!({ "timeoutMs": 20 }));
        request.read_to_string(&mut page).unwrap();
        assert!(page.ends_with(&format!("hello {who}")), "{page}");
    }
}

#[test]
fn a_script_that_connects_runs_on_when_its_debugger_leaves_or_dies() {
    if !has_php() {
        return;
    }
    let project = Project::with(&[("index.php", PAGE)]);
    for is_killed in [false, true] {
        let (mut client, port) = (project.serve(), free_port());
        let breakpoints = json!([{ "at": "index.php:hello" }]);
        let listen = json!({ "connect": format!("127.0.0.1:{port}"), "adapter": "php", "breakpoints": breakpoints, "timeoutMs": 20 });
        assert_eq!(client.call("start_debugging", listen)["state"], "running");
        let mut script = project.command("php");
        script.args(["index.php", "eve"]).env("XDEBUG_MODE", "debug").env("XDEBUG_TRIGGER", "1");
        script.env("XDEBUG_CONFIG", format!("client_host=127.0.0.1 client_port={port}"));
        let script = script.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let stop = client.call("get_debug_status", json!({ "waitForPauseSeconds": 10 }));
        assert_eq!(stop["variables"]["$who"], "\"eve\"");
        if is_killed {
            client.server.kill().unwrap()
        } else {
            client.stop()
        }
        assert_eq!(script.wait_with_output().unwrap().stdout, b"hello eve");
    }
}

#[test]
fn a_bare_name_is_a_constant_or_else_a_variable() {
    if !has_php() {
        return;
    }
    let project = Project::with(&[("main.php", "<?php\nconst RATE = 2;\n$line = 5;\necho $line * RATE;\n")]);
    let mut client = project.serve();
    let table = client
        .call("trace", json!({ "program": "main.php", "at": "main.php:4", "show": ["line", "RATE", "line + 1"] }));
    assert_eq!([column(&table, "line"), column(&table, "RATE")], [["5"], ["2"]]);
    assert_has(column(&table, "line + 1")[0], &["is written $line"]);
    client.call("start_debugging", json!({ "program": "main.php", "breakpoints": ["main.php:4"] }));
    assert_eq!(client.value("line"), "5");
}

#[test]
fn a_later_line_of_a_statement_is_hit_and_a_lexers_own_error_is_no_crash() {
    let source = "<?php\nfunction join_up($a, $b) {\n    return $a // FIRST\n        . max(\n            $b, // INNER\n            'b'\n        )\n        \
        . '!'; // LAST\n}\n$all = array_map(\n    fn($n) => join_up('x', $n), // ARROW\n    ['a', 'c']\n);\ntoken_get_all('<?php (;');\n";
    if has_php() {
        let project = Project::with(&[("main.php", source)]);
        let mut client = project.serve();
        for (at, name) in [("INNER", "$b"), ("LAST", "$b"), ("ARROW", "$n")] {
            let table =
                client.call("trace", json!({ "program": "main.php", "at": format!("main.php:{at}"), "show": [name] }));
            assert_eq!((column(&table, name), &table["exitCode"]), (vec!["\"a\"", "\"c\""], &json!(0)), "{table}");
        }
        assert_eq!(client.call("start_debugging", json!({ "program": "main.php" }))["exitCode"], 0);
    }
}

#[test]
fn a_step_into_or_out_of_a_call_does_not_repeat_the_outer_frames() {
    let source = "<?php\nfunction d() {\n    $n = 1;\n    return $n;\n}\nfunction c() {\n    $n = d(); // CALL\n    return $n;\n}\n\
        function b() { return c(); }\nfunction a() { return b(); }\na();\n";
    if has_php() {
        let project = Project::with(&[("main.php", source)]);
        assert_has(
            project.shell(&["start_debugging", "--program", "main.php", "--breakpoints", "main.php:CALL"]).1,
            &["in a"],
        );
        let step = |action| project.shell(&["resume", "--action", action]).1;
        assert!(step("into").ends_with("#1 main.php:7 in c\n… outer frames as before\n"));
        assert!(!step("over").contains("frames"));
        assert!(step("out").ends_with("#1 main.php:10 in b\n… outer frames as before\n"));
        project.shell(&["stop_debugging"]);
    }
}
