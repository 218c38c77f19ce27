//! One table of features, run against each real runtime. What comes out must be the table in docs/languages.md.

use serde_json::{Value, json};

use crate::harness::*;

pub struct Subject {
    name: &'static str,
    pub file: &'static str,
    pub adapter: &'static str,
    /// It shares its adapter with another.
    pub is_variant: bool,
    /// A test's file and text. `fails` has `got` at 6 on the line marked CHECK, and `other` must not run.
    test: (&'static str, &'static str),
}

const fn subject(
    name: &'static str,
    file: &'static str,
    adapter: &'static str,
    test: (&'static str, &'static str),
) -> Subject {
    Subject { name, file, adapter, is_variant: false, test }
}

const GOOGLETEST: (&str, &str) = (
    "sum_test.cpp",
    "#include <gtest/gtest.h>\nTEST(Sum, other) { FAIL(); }\nTEST(Sum, fails) {\n  int got = 2 * 3;\n  EXPECT_EQ(got, 5); // CHECK\n}\n",
);
const NODE_TEST: &str = "import test from 'node:test';\nimport assert from 'node:assert';\ntest('other', () => assert.fail());\ntest('fails', () => {\n  const got = 2 * 3;\n  assert.equal(got, 5); // CHECK\n});\n";

pub const SUBJECTS: [Subject; 10] = [
    subject(
        "Python",
        "main.py",
        "debugpy",
        (
            "test_sum.py",
            "def test_other():\n    assert False\n\ndef test_fails():\n    got = 2 * 3\n    assert got == 5  # CHECK\n",
        ),
    ),
    subject("C, C++ (gdb)", "main.c", "gdb", GOOGLETEST),
    subject("C, C++ (lldb)", "main.c", "lldb-dap", GOOGLETEST),
    subject("JavaScript", "main.js", "node", ("sum.test.mjs", NODE_TEST)),
    Subject { is_variant: true, ..subject("TypeScript", "main.ts", "node", ("sum.test.mts", NODE_TEST)) },
    subject(
        "Java",
        "Main.java",
        "java",
        (
            "SumTest.java",
            "import org.junit.jupiter.api.*;\nclass SumTest {\n  @Test void other() { Assertions.fail(); }\n  @Test void fails() {\n    int got = 2 * 3;\n    Assertions.assertEquals(5, got); // CHECK\n  }\n}\n",
        ),
    ),
    subject(
        "Go",
        "main.go",
        "dlv",
        (
            "sum/sum_test.go",
            "package sum\nimport \"testing\"\nfunc TestOther(t *testing.T) { t.Fail() }\nfunc TestFails(t *testing.T) {\n\tgot := 2 * 3\n\tt.Errorf(\"got %d\", got) // CHECK\n}\n",
        ),
    ),
    subject(
        "Ruby",
        "main.rb",
        "rdbg",
        (
            "sum_test.rb",
            "require 'minitest/autorun'\nclass SumTest < Minitest::Test\n  def test_other = flunk\n  def test_fails\n    got = 2 * 3\n    assert_equal 5, got # CHECK\n  end\nend\n",
        ),
    ),
    subject(
        "PHP",
        "main.php",
        "php",
        (
            "SumTest.php",
            "<?php\nclass SumTest extends PHPUnit\\Framework\\TestCase {\n  function testOther() { $this->fail(); }\n  function testFails() {\n    $got = 2 * 3;\n    $this->assertSame(5, $got); // CHECK\n  }\n}\n",
        ),
    ),
    subject("Dart", "main.dart", "dart", ("sum_test.dart", "void main() {} // fails CHECK\n")),
];

pub struct Case {
    pub client: Client,
    pub project: Project,
    pub file: &'static str,
    pub adapter: &'static str,
    subject: &'static Subject,
}

/// A frame's function, without its package or class.
pub fn function(frame: &Value) -> Value {
    frame["function"].as_str().unwrap_or_else(|| panic!("no function: {frame}")).rsplit(['.', '#']).next().into()
}

impl Case {
    pub fn of(subject: &'static Subject) -> Option<Self> {
        let (file, adapter) = (subject.file, *adapters(&[subject.adapter]).first()?);
        eprintln!("under {}", subject.name);
        let text = std::fs::read_to_string(repository().join("crates/haltpoint/tests/programs").join(file)).unwrap();
        let project = Project::with(&[(file, &text)]);
        if subject.is_variant {
            std::os::unix::fs::symlink(tools("npm/node_modules"), project.root.join("node_modules")).unwrap();
        }
        Some(Self { client: project.serve(), project, file, adapter, subject })
    }

    pub fn at(&self, text: &str) -> String {
        format!("{}:{text}", self.file)
    }

    pub fn line(&self, text: &str) -> usize {
        self.project.line(self.file, text)
    }

    /// Variables are written with `$`, which only PHP keeps.
    pub fn code(&self, text: &str) -> String {
        if self.adapter == "php" { text.into() } else { text.replace('$', "") }
    }

    /// Long enough to reach the loop on a busy machine. Dart compiles first.
    fn spin_ms(&self) -> u32 {
        if self.adapter == "dart" { 7000 } else { 3000 }
    }

    pub fn value(&mut self, expression: &str) -> String {
        self.client.value(&self.code(expression))
    }

    /// With `limit` below 0 the program spins, with 13 it fails, and with 77 it works for ever.
    fn target(&self, limit: i32, mut more: Value) -> Value {
        let target =
            json!({ "program": self.file, "adapter": self.adapter, "args": [limit.to_string()], "stdin": "hi\n" });
        more.as_object_mut().unwrap().extend(target.as_object().unwrap().clone());
        more
    }

    pub fn start(&mut self, limit: i32, breakpoints: Value) -> Value {
        let timeout = if limit < 0 { 1500 } else { 120_000 };
        self.client
            .call("start_debugging", self.target(limit, json!({ "breakpoints": breakpoints, "timeoutMs": timeout })))
    }

    /// `None` for a refusal, which must name what is lacking and what to do.
    pub fn attempt(&mut self, tool: &str, arguments: Value) -> Option<Value> {
        let result = self.client.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true {
            let is_plain =
                regex::Regex::new(r"(has no|cannot|not available|No debugger).*\. [A-Z]").unwrap().is_match(text);
            assert!(is_plain, "{tool}: {text}");
            eprintln!("refused: {text}");
            return None;
        }
        Some(serde_json::from_str(text).unwrap())
    }

    /// As users call it, so that a collector is used where there is one.
    fn run(&mut self, tool: &str, limit: i32, more: Value) -> Option<Value> {
        let mut arguments = self.target(limit, more);
        arguments.as_object_mut().unwrap().retain(|key, adapter| key != "adapter" || adapter == "lldb-dap");
        self.attempt(tool, arguments)
    }
}

fn break_inspect_step(case: &mut Case) -> Option<()> {
    let stop = case.start(5, json!([{ "at": case.at("DOUBLE"), "condition": case.code("$n == 3") }]));
    assert_eq!((&stop["line"], case.value("$n + 1")), (&json!(case.line("DOUBLE")), "4".into()), "{stop}");
    assert_eq!(case.client.resume("over")["variables"][case.code("$twice")], "6");
    assert_eq!(function(&case.client.resume("out")), "work");
    let end = case.client.resume("continue");
    assert_eq!(end["exitCode"], 7, "{end}");
    assert_has(&end["output"], &["out hi 20", "err"]);
    Some(())
}

fn trace(case: &mut Case) -> Option<()> {
    let table = case.run("trace", 4, json!({ "at": case.at("ADD") }))?;
    assert_eq!(column(&table, &case.code("$total")), ["0", "0", "2", "6"]);
    assert_eq!((column(&table, &case.code("$i")), &table["exitCode"]), (vec!["0", "1", "2", "3"], &json!(7)));
    let calls = case.run("trace", 3, json!({ "at": "double_it", "when": case.code("$n == 2") }))?;
    assert_eq!((&calls["reached"], &calls["calls"][0]["returned"]), (&json!(3), &json!("4")), "{calls}");
    let parted = case.run("compare_runs", 3, json!({ "at": case.at("DONE"), "other": { "args": ["4"] } }))?;
    assert_has(parted, &["\"6\"", "\"12\""]);
    Some(())
}

fn watch(case: &mut Case) -> Option<()> {
    let table = case.run("trace", 3, json!({ "watch": case.code("$total"), "at": case.at("ADD") }))?;
    if table["hits"] == 0 {
        assert_has(&table["notes"], &["Cannot watch"]);
        return None;
    }
    assert_eq!(column(&table, "new"), ["2", "6"]);
    assert!(column(&table, "line").iter().all(|place| *place == case.at(&case.line("ADD").to_string())), "{table}");
    Some(())
}

fn crash(case: &mut Case) -> Option<()> {
    let stop = case.start(13, json!([]));
    assert_eq!(
        (&stop["line"], &stop["variables"][case.code("$limit")]),
        (&json!(case.line("FAIL")), &json!("13")),
        "{stop}"
    );
    case.client.stop();
    let diagnosis = &case.run("debug_this_crash", 13, json!({}))?["diagnosis"];
    assert_eq!(diagnosis["projectFrame"]["line"], case.line("FAIL"), "{diagnosis}");
    assert_eq!(diagnosis["rootCauseBacktrack"]["producerCandidates"][0]["line"], case.line("FAIL") - 1, "{diagnosis}");
    let again =
        case.run("debug_this_crash", 13, json!({ "workflow": { "baseline": diagnosis["verificationBaseline"] } }))?;
    assert_eq!(again["verification"]["verdict"], "not-fixed");
    Some(())
}

fn hang(case: &mut Case) -> Option<()> {
    let report = case.run("debug_this_hang", -1, json!({ "observeMs": case.spin_ms() }))?;
    assert_eq!(
        (&report["classification"]["category"], &report["busy"]["line"]),
        (&json!("busy-loop"), &json!(case.line("SPIN") - 1)),
        "{report}"
    );
    Some(())
}

fn cpu(case: &mut Case) -> Option<()> {
    let report = case.run("profile", -1, json!({ "durationMs": case.spin_ms() }))?;
    assert_eq!(function(&report["functions"][0]), "main", "{report}");
    Some(())
}

fn memory(case: &mut Case) -> Option<()> {
    assert!(case.run("profile", 3, json!({ "kind": "memory" }))?["bytes"].is_u64());
    Some(())
}

fn named_test(case: &mut Case) -> Option<()> {
    let (file, text) = case.subject.test;
    case.project.write(file, text);
    let name = regex::Regex::new(r"(?:[Tt]est_?)?[Ff]ails").unwrap().find(text).unwrap().as_str();
    let arguments = json!({ "program": file, "adapter": case.adapter, "testName": name, "timeoutMs": 120_000 });
    let stop = case.attempt("start_debugging", arguments)?;
    assert_eq!(
        (&stop["line"], &stop["variables"][case.code("$got")]),
        (&json!(case.project.line(file, "CHECK")), &json!("6")),
        "{stop}"
    );
    case.client.stop();
    Some(())
}

type Feature = (&'static str, fn(&mut Case) -> Option<()>);

const FEATURES: [Feature; 10] = [
    ("Break, step", break_inspect_step),
    ("Trace", trace),
    ("Watch", watch),
    ("Crash", crash),
    ("Hang", hang),
    ("CPU", cpu),
    ("Memory", memory),
    ("Test", named_test),
    ("`pid`", crate::attach::by_pid),
    ("`connect`", crate::attach::by_address),
];

fn check(index: usize) {
    let Some(mut case) = Case::of(&SUBJECTS[index]) else { return };
    let cells = FEATURES.map(|(name, feature)| {
        eprintln!("under {}: {name}", case.subject.name);
        if feature(&mut case).is_some() { "yes" } else { "no" }
    });
    let docs = std::fs::read_to_string(repository().join("docs/languages.md")).unwrap();
    let header = format!("| Language | {} |", FEATURES.map(|(name, _)| name).join(" | "));
    for row in [header, format!("| {} | {} |", case.subject.name, cells.join(" | "))] {
        assert!(docs.contains(&row), "docs/languages.md lacks: {row}");
    }
}

macro_rules! each_language {
    ($($name:ident $index:literal),*) => { $(#[test] fn $name() { check($index) })* };
}

each_language!(python 0, c_under_gdb 1, c_under_lldb 2, javascript 3, typescript 4, java 5, go 6, ruby 7, php 8, dart 9);

/// The reply to `trace` at a function of a program that is one file.
fn trace_calls(adapter: &'static str, (file, text): (&str, &str), at: &str) -> Option<String> {
    adapters(&[adapter]).pop()?;
    let project = Project::with(&[(file, text)]);
    Some(project.serve_text().text("trace", json!({ "program": file, "at": at, "timeoutMs": 120_000 })))
}

#[test]
fn a_go_method_is_a_location_as_a_stack_prints_it() {
    let text = "package main\ntype Ledger struct{ sum int }\nfunc (l *Ledger) Post(n int) int {\n\treturn n + l.sum\n}\nfunc main() {\n\t(&Ledger{1}).Post(2)\n}\n";
    let Some(reply) = trace_calls("dlv", ("books.go", text), "main.(*Ledger).Post") else { return };
    assert_has(reply, &["1 call", "returned 3"]);
}

#[test]
fn a_ruby_method_on_one_line_gives_its_results() {
    let text = "def twice(n) = n * 2\n[1, 4].each { |n| twice(n) }\n";
    let Some(reply) = trace_calls("rdbg", ("main.rb", text), "twice") else { return };
    assert_has(reply, &["twice(n=1) returned 2", "twice(n=4) returned 8"]);
}

#[test]
fn a_dart_failure_after_an_await_is_blamed_on_its_own_line() {
    let text = "int one() {\n  return 1;\n}\nFuture<void> main() async {\n  await Future.delayed(Duration(milliseconds: one()));\n  print({'a': 1}['z']!);\n}\n";
    let Some(reply) = trace_calls("dart", ("main.dart", text), "one") else { return };
    assert_has(reply.lines().next().unwrap(), &["failed (_TypeError: Null check", "at main.dart:6 in main"]);
}

#[test]
fn a_stop_that_no_call_waited_for_is_told_once() {
    let Some(mut case) = Case::of(&SUBJECTS[3]) else { return };
    let arguments = case.target(5, json!({ "breakpoints": [case.at("DOUBLE")], "timeoutMs": 0 }));
    assert_eq!(case.client.call("start_debugging", arguments)["state"], "running");
    eventually("it can be inspected", || {
        let result = case.client.request("tools/call", json!({ "name": "inspect", "arguments": {} }));
        result["isError"] != true && result.to_string().contains("This is stop 1 at main.js")
    });
    case.client.resume("continue");
    assert_eq!(case.value("n"), "1");

    // On a busy machine the program can be at its stop before the reply is made.
    eventually("a restart outruns its stop", || {
        case.client.call("resume", json!({ "action": "restart", "timeoutMs": 0 }))["state"] == "running"
    });
    // This error lists the sessions, and shows no stop.
    eventually("it stops", || case.client.error("inspect", json!({ "sessionId": "none" })).contains("stopped at"));
    assert_has(&case.client.resume("continue")["notes"], &["Nothing moved"]);
    assert_eq!(case.value("n"), "0");
}
