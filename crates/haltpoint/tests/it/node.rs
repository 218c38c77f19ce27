//! What is particular to Node. Whatever depends on V8 or on Node's internals runs under each version.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;

/// The system's Node, then 22 and 24.
fn versions() -> Vec<PathBuf> {
    let system = host::files::find_program("node", &host::own_env()).unwrap_or_default();
    let all = [system, tools("node/bin/node"), tools("node24/bin/node")];
    all.into_iter().filter(|node| available(node.exists(), "node")).collect()
}

fn under(project: &Project, node: &std::path::Path, program: &str) -> Command {
    eprintln!("under {}", node.display());
    let mut command = project.command(program);
    command.env("PATH", format!("{}:/usr/bin:/bin", node.parent().unwrap().display()));
    command
}

fn serve(project: &Project, node: &std::path::Path) -> Client {
    Client::open(under(project, node, BINARY).args(["serve", "--json"]))
}

pub fn add_packages(project: &Project) -> bool {
    std::os::unix::fs::symlink(tools("npm/node_modules"), project.root.join("node_modules")).unwrap();
    available(tools("npm/node_modules/vitest").exists(), "the npm packages")
}

#[track_caller]
fn assert_at(project: &Project, stop: &Value, file: &str, marker: &str) {
    assert_eq!((&stop["file"], &stop["line"]), (&json!(file), &json!(project.line(file, marker))), "{stop}");
}

#[test]
fn values_are_read_without_running_the_programs_code() {
    let text = "class Box { #size = 3; get loud() { throw this.#size; } name = 'b'; }\n\
        function main(process) {\n\
          const ring = { get trap() { console.log('RAN'); }, apiKey: 'k9Xq2LmV7w' }; ring.self = ring;\n\
          const all = [new Box(), new Map([[1, 2n]]), new Set('a'), Promise.resolve(-0), new RangeError('a\\nb'), Buffer.from('a')];\n\
          const spy = new Proxy({ a: 1 }, { ownKeys() { console.log('RAN'); }, get() { console.log('RAN'); } });\n\
          const long = Array.from({ length: 9999 }, (_, i) => i);\n\
          let later = [ring, all, spy, long]; // HERE\n\
        }\nmain(1);\n";
    let project = Project::with(&[("main.js", text)]);
    let all = r#"[Box {name: "b", #size: 3}, Map {1: 2n}, Set {"a"}, Promise {fulfilled: -0}, RangeError("a b"), Buffer [97]]"#;
    for node in versions() {
        let mut client = serve(&project, &node);
        let stop = client.call("start_debugging", json!({ "program": "main.js", "breakpoints": ["main.js:HERE"] }));
        assert!(stop["variables"].get("later").is_none(), "{stop}");
        assert_eq!((client.value("all"), client.value("spy")), (all.into(), "Proxy {a: 1}".into()));
        assert_has(client.value("ring"), &["trap: <getter>", "self: <cycle>", "<masked"]);
        let tail = client.call("inspect", json!({ "expressions": ["long"], "start": 9997 }));
        assert_eq!(tail["values"]["long"], "[…, 9997, 9998]");
        client.value("process = 5");
        assert_eq!(client.call("inspect", json!({}))["values"]["process"], "5");
        let end = client.resume("continue");
        assert_eq!((&end["exitCode"], &end["output"]), (&json!(0), &Value::Null));
        let table = client.call("trace", json!({ "program": "main.js", "at": "main.js:HERE", "show": ["all[0]"] }));
        assert_eq!(column(&table, "all[0]"), [r#"Box {name: "b", #size: 3}"#]);
    }
}

#[test]
fn steps_follow_awaits_and_only_what_stays_unhandled_stops() {
    let text = "import { setTimeout as sleep } from 'node:timers/promises';\n\
        async function load(id) {\n  await sleep(1); // WAIT\n  return id * 2; // BACK\n}\n\
        async function refuse(why) {\n  throw new TypeError(why); // THROW\n}\n\
        async function main() {\n  refuse('handled').catch(() => {});\n  const got = await load(4); // CALL\n\
          try { JSON.parse('{'); } catch {} // NEXT\n  refuse('left ' + got); // LAST\n}\nmain();\n";
    let project = Project::with(&[("main.mjs", text)]);
    for node in versions() {
        let mut client = serve(&project, &node);
        client.call("start_debugging", json!({ "program": "main.mjs", "breakpoints": ["main.mjs:CALL"] }));
        assert_at(&project, &client.resume("into"), "main.mjs", "WAIT");
        let back = client.resume("over");
        assert_at(&project, &back, "main.mjs", "BACK");
        assert_has(&back["stack"], &["async main"]);
        assert_at(&project, &client.resume("out"), "main.mjs", "NEXT");
        assert_at(&project, &client.resume("over"), "main.mjs", "LAST");
        let failed = client.resume("continue");
        assert_at(&project, &failed, "main.mjs", "THROW");
        assert_eq!((&failed["detail"], client.value("why.length")), (&json!("TypeError: left 8"), "6".into()));
        assert_eq!(client.resume("continue")["exitCode"], 1);
        let thrown = json!({ "program": "main.mjs", "breakpoints": [{ "exception": "SyntaxError" }] });
        assert_at(&project, &client.call("start_debugging", thrown), "main.mjs", "NEXT");
    }
}

const LIBRARY: &str = "export interface Item { price: number }\n\nexport const RATE: number = 2; // TOP\n\
    export function total(items: Item[]): number {\n  let sum: number = 0; // FIRST\n  for (const item of items) {\n\
    \x20   sum += item.price * RATE; // ADD\n  }\n  return sum;\n}\n";

#[test]
fn typescript_binds_at_load_however_it_runs() {
    let main = |library: &str| {
        format!(
            "import {{ total, RATE }} from './{library}';\n\ntype N = number;\nconst got: N = total([{{ price: RATE }}]); // CALL\nconsole.log(got); // END\n"
        )
    };
    let check = |project: &Project, node: &PathBuf| {
        let mut client = serve(project, node);
        let breakpoints = ["lib.ts:TOP", "main.ts:CALL"];
        let top = client.call("start_debugging", json!({ "program": "src/main.ts", "breakpoints": breakpoints }));
        assert_at(project, &top, "src/lib.ts", "TOP");
        assert_at(project, &client.resume("continue"), "src/main.ts", "CALL");
        assert_eq!(client.value("RATE + 1"), "3");
        assert_at(project, &client.resume("into"), "src/lib.ts", "FIRST");
        assert_eq!(client.resume("out")["variables"]["(returned)"], "4");
        assert_eq!(client.resume("continue")["output"], "4");
        let table = client
            .call("trace", json!({ "program": "src/main.ts", "at": "lib.ts:ADD", "show": ["item.price * RATE"] }));
        assert_eq!(column(&table, "item.price * RATE"), ["4"]);
    };
    let config = r#"{ "compilerOptions": { "outDir": "dist", "sourceMap": true, "target": "es2022", "module": "commonjs", "types": [], "noCheck": true } }"#;
    let files = [("src/lib.ts", LIBRARY), ("src/main.ts", &main("lib")), ("tsconfig.json", config)];
    let (compiled, with_tsx) = (Project::with(&files), Project::with(&files));
    let stripped = Project::with(&[
        ("src/lib.ts", LIBRARY),
        ("src/main.ts", &main("lib.ts")),
        ("package.json", r#"{"type":"module"}"#),
    ]);
    if !add_packages(&with_tsx) {
        return;
    }
    compiled.run(tools("npm/node_modules/.bin/tsc").to_str().unwrap(), &[]);
    for node in versions() {
        check(&compiled, &node);
        check(&with_tsx, &node);
    }
    versions().iter().skip(1).for_each(|node| check(&stripped, node));
    compiled.write("src/lib.ts", LIBRARY);
    assert_has(
        compiled.serve().error("start_debugging", json!({ "program": "src/main.ts" })),
        &["lib.ts is newer", "npx tsc"],
    );
    stripped.write("view.tsx", "");
    assert_has(
        stripped.serve().error("start_debugging", json!({ "program": "view.tsx" })),
        &["npm install --save-dev tsx"],
    );
}

#[test]
fn each_runner_stops_at_a_failed_assertion_and_not_at_an_expected_throw() {
    let runners = [
        (
            "const { describe, test } = require('node:test'), assert = require('assert');",
            "assert.throws(bad)",
            "assert.equal(got, 5)",
            "{ timeout: 200 }, ",
            "",
        ),
        (
            "const { describe, test, expect } = require('@jest/globals');",
            "expect(bad).toThrow()",
            "expect(got).toBe(5)",
            "",
            ", 200",
        ),
        (
            "import { describe, test, expect } from 'vitest';",
            "expect(bad).toThrow()",
            "expect(got).toBe(5)",
            "",
            ", 200",
        ),
    ];
    for (at, (import, throws, check, before, after)) in runners.into_iter().enumerate() {
        let text = format!(
            "{import}\nfunction bad() {{ throw new Error('expected'); }}\ndescribe('cart', () => {{\n  test('adds (a+b) twice', () => bad());\n\
            \x20 test('adds (a+b)', {before}async () => {{\n    {throws};\n    const got = 2 * 3; // SLOW\n\
            \x20   await new Promise((done) => setTimeout(done, 5));\n    {check}; // CHECK\n  }}{after});\n}});\n"
        );
        let project = Project::with(&[("package.json", "{}"), ("cart.test.js", &text)]);
        if !add_packages(&project) {
            return;
        }
        for node in versions().iter().skip(if at == 0 { 0 } else { 2 }) {
            let mut client = serve(&project, node);
            let start =
                json!({ "testName": "cart > adds (a+b)", "breakpoints": ["cart.test.js:SLOW"], "timeoutMs": 90_000 });
            assert_at(&project, &client.call("start_debugging", start), "cart.test.js", "SLOW");
            std::thread::sleep(std::time::Duration::from_millis(250));
            let failed = client.resume("continue");
            assert_at(&project, &failed, "cart.test.js", "CHECK");
            assert_eq!(failed["variables"]["got"], "6");
            assert_eq!(client.resume("continue")["exitCode"], 1);
            assert_has(
                client.error("start_debugging", json!({ "testName": "add (a+b)" })),
                &["The nearest: adds (a+b)"],
            );
        }
    }
}

#[test]
fn workers_and_children_stop_while_their_parent_is_blocked() {
    let text = "const { Worker, isMainThread, workerData } = require('worker_threads');\n\
        function job(tag) {\n  return tag; // JOB\n}\n\
        if (!isMainThread) job(workerData);\nelse if (process.argv[2]) {\n  job(process.title);\n  console.log('done'); // DONE\n} else {\n\
        require('child_process').execFileSync(process.execPath, [__filename, 'child'], { stdio: 'inherit' });\n\
        new Worker(__filename, { workerData: 'worker' });\n}\n";
    let project = Project::with(&[("main.js", text)]);
    for node in versions() {
        let mut client = serve(&project, &node);
        let start = json!({ "program": "main.js", "breakpoints": ["job"], "env": { "NODE_OPTIONS": "--title=mine" } });
        assert_eq!(client.call("start_debugging", start)["variables"]["tag"], "\"mine\"");
        let listing = "require('child_process').execFileSync(process.execPath, ['-e', `fetch('${require('inspector').url().replace('ws', 'http').replace(/[^/]*$/, 'json')}').then((r) => console.log(r.status))`], { env: {} }) + ''";
        assert_eq!(client.value(&listing.replace("require(", "process.mainModule.require(")), r#""404\n""#);
        client.call("set_breakpoints", json!({ "add": ["main.js:DONE"] }));
        assert_at(&project, &client.resume("continue"), "main.js", "DONE");
        let worker = client.resume("continue");
        assert_eq!((&worker["variables"]["tag"], &worker["output"]), (&json!("\"worker\""), &json!("done")));
        let end = client.resume("continue");
        assert_eq!((&end["exitCode"], &end["output"]), (&json!(0), &Value::Null));
    }
}

#[test]
fn a_trace_loses_no_hit_and_counts_each_call_once() {
    let text = "function gcd(a, b) {\n  while (b) {\n    [a, b] = [b, a % b];\n  }\n  return a;\n}\n\
        let sum = gcd(12, 18) + gcd(7, 5)\nfor (let i = 0; i < 50000; i++) {\n  if (i < 3)\n    sum++ // BARE\n  sum += i // HOT\n}\n\
        process.kill(process.pid, 'SIGKILL');\n";
    let project = Project::with(&[("main.js", text), ("main.mjs", text)]);
    for node in versions() {
        let mut client = serve(&project, &node);
        // As a breakpoint's condition, this many hits would take longer.
        for program in ["main.js", "main.mjs"] {
            let table =
                client.call("trace", json!({ "program": program, "at": format!("{program}:HOT"), "timeoutMs": 6000 }));
            assert_eq!(table["hits"], 50000, "{table}");
        }
        assert_eq!(
            column(&client.call("trace", json!({ "program": "main.js", "at": "main.js:BARE" })), "sum"),
            ["7", "8", "10"]
        );
        let calls = project.shell(&["trace", "--program", "main.js", "--at", "gcd"]).1;
        assert_has(calls, &["2 calls", "gcd(a=12, b=18) returned 6", "gcd(a=7, b=5) returned 1"]);
    }
}

#[test]
fn a_call_in_the_last_statement_tells_its_result() {
    let text = "function twice(n) {\n  return n * 2;\n}\ntwice(21);\n";
    let project = Project::with(&[("main.js", text), ("main.mjs", text)]);
    for (node, program) in versions().iter().flat_map(|node| [(node, "main.js"), (node, "main.mjs")]) {
        let mut client = serve(&project, node);
        client.call("start_debugging", json!({ "program": program, "breakpoints": [format!("{program}:2")] }));
        let stop = client.resume("over");
        assert_eq!((&stop["line"], &stop["variables"]["(returned)"]), (&json!(4), &json!("42")), "{stop}");
        assert_eq!(client.resume("over")["exitCode"], 0);
    }
}

#[test]
fn a_watch_blames_the_line_that_wrote() {
    let text = "const order = { lines: [], total: 0 };\nfunction price(n) {\n  return n * 2;\n}\n\
        function add(n) {\n  order.total += price(n); // ADD\n}\nadd(1); // START\nadd(2);\norder.total = -1; // LAST\n";
    let project = Project::with(&[("main.js", text)]);
    let Some(node) = versions().pop() else { return };
    let table = serve(&project, &node)
        .call("trace", json!({ "program": "main.js", "watch": "order.total", "at": "main.js:START" }));
    let line = |marker| format!("main.js:{}", project.line("main.js", marker));
    assert_eq!(column(&table, "new"), ["2", "6", "-1"]);
    assert_eq!(column(&table, "line"), [line("ADD"), line("ADD"), line("LAST")]);
}

#[test]
fn a_watch_tells_interleaved_async_calls_apart() {
    let text = "let total = 0;\nconst later = async (turns, value) => { while (turns--) await null; return value; };\n\
        async function job(start, turns, add) {\n  let sum = start;\n  sum += await later(turns, add);\n  \
        sum += await later(turns, add);\n  total = await later(turns, sum); // TOTAL\n}\n\
        job(1, 30, 1); // START\njob(2, 3, 10);\njob(12, 22, 100);\n";
    let project = Project::with(&[("main.js", text)]);
    for node in versions() {
        let mut client = serve(&project, &node);
        let table = client.call("trace", json!({ "program": "main.js", "watch": "sum", "at": "job" }));
        assert_eq!(column(&table, "old")[3..], ["2", "12", "12", "1", "112", "2"], "{table}");
        assert_eq!(column(&table, "new")[3..], ["12", "22", "112", "2", "212", "3"], "{table}");
        let table = client.call("trace", json!({ "program": "main.js", "watch": "total", "at": "main.js:START" }));
        assert_eq!(column(&table, "new"), ["22", "212", "3"]);
        assert_eq!(column(&table, "line"), vec![format!("main.js:{}", project.line("main.js", "TOTAL")); 3]);
    }
}

#[test]
fn an_idle_program_says_what_keeps_it_alive() {
    let text = "process.stdin.resume();\nclearTimeout(setTimeout(() => {}, 1e6));\nsetInterval(() => {}, 1e6).unref();\n\
        setTimeout(() => {}, 1e6);\n";
    let project = Project::with(&[("main.js", text)]);
    for node in versions() {
        let report = serve(&project, &node).call("debug_this_hang", json!({ "program": "main.js", "observeMs": 700 }));
        assert_has(report, &["waiting", "stdin", r#"a timer that runs main.js:4""#]);
    }
}

#[test]
fn a_package_that_is_named_is_traced_as_the_projects_own_code_is() {
    let names: Vec<String> = (0..12).map(|n| format!("spare{n}")).collect();
    let library = format!(
        "(function () {{\n  let {0};\n  exports.all = () => [{0}];\n  let busy = 0;\n\
         function take(count) {{\n    const wanted = count; // FIRST\n    busy += wanted; // WRITE\n    return busy;\n  }}\n\
         exports.take = take;\n}})();\n",
        names.join(" = 1, ") + " = 1"
    );
    let file = "node_modules/pool/index.js";
    let project =
        Project::with(&[(file, &library), ("main.js", "const { take } = require('pool');\ntake(2);\ntake(3);\n")]);
    let (mut client, at) = (project.serve_text(), format!("{file}:FIRST"));
    let writes = client.text("trace", json!({ "program": "main.js", "watch": "busy", "at": at }));
    assert_has(&writes, &[&format!("{file}:{}", project.line(file, "WRITE"))]);
    assert!(!writes.contains("main.js"), "{writes}");

    let calls = client.text("trace", json!({ "program": "main.js", "at": format!("{file}:take") }));
    assert_has(&calls, &["count=3", "busy=2"]);
    assert!(!calls.contains("spare"), "{calls}");

    assert_has(client.text("start_debugging", json!({ "program": "main.js", "breakpoints": [at] })), &["spare11"]);
    assert_has(client.text("resume", json!({ "action": "over" })), &["wanted = 2", "also: as before"]);
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn attaching_leaves_the_program_running_and_its_inspector_as_it_was() {
    let text = "let ticks = 0; // FIRST\nconsole.error('ready');\nsetInterval(() => {\n  ticks++; // TICK\n}, 10);\n";
    let project = Project::with(&[("main.js", text)]);
    for node in versions() {
        let start = |option: &str| {
            let mut child =
                under(&project, &node, "node").args([option, "main.js"]).stderr(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            Running(child)
        };
        let (program, mut client) = (start("--inspect-port=0"), serve(&project, &node));
        let pid = program.0.id();
        for is_killed in [false, true] {
            let stop = client.call("start_debugging", json!({ "pid": pid, "breakpoints": ["main.js:TICK"] }));
            assert_at(&project, &stop, "main.js", "TICK");
            if is_killed {
                client.server.kill().unwrap();
                client.server.wait().unwrap();
            } else {
                client.stop();
            }
            eventually("the inspector closes", || host::ports::of_process(pid).is_empty());
            assert!(host::threads::paths(pid).is_ok(), "the program has gone");
        }

        let (program, mut client) = (start("--inspect-brk=0"), serve(&project, &node));
        let ports = host::ports::of_process(program.0.id());
        let connect = json!({ "adapter": "node", "connect": format!("127.0.0.1:{}", ports[0]), "breakpoints": ["main.js:FIRST"] });
        assert_at(&project, &client.call("start_debugging", connect), "main.js", "FIRST");
        let table = client.call("trace", json!({ "at": "main.js:TICK", "timeoutMs": 500 }));
        assert_eq!(column(&table, "ticks")[..2], ["0", "1"]);
        client.stop();
        assert_eq!(host::ports::of_process(program.0.id()), ports);
    }
}

#[test]
fn a_call_is_followed_past_an_await_under_a_test_runner() {
    let text = "import { test } from 'vitest';\nasync function longest(tags: string[]) {\n  const sizes = await Promise.all(tags.map(async (tag) => tag.length));\n  \
        return Math.max(...sizes);\n}\ntest('long', async () => {\n  await longest(['a', 'bcd']);\n});\n";
    let project = Project::with(&[("tags.test.ts", text), ("package.json", "{}")]);
    if add_packages(&project) {
        let arguments = json!({ "program": "tags.test.ts", "testName": "long", "at": "longest", "timeoutMs": 60_000 });
        let node = versions().pop().unwrap();
        let call = &serve(&project, &node).call("trace", arguments)["calls"][0];
        assert_eq!(call["steps"][0]["changed"]["sizes"], "[1, 3]", "{call}");
        assert_has(&call["returned"], &["3"]);
    }
}

#[test]
fn a_breakpoint_in_an_unused_function_stops_in_no_other() {
    let text = "function unused(x) {\n  return x + 1; // DEAD\n}\nfunction used(x) {\n  return x + 2;\n}\nused(1);\n";
    let project = Project::with(&[("main.js", text)]);
    for node in versions() {
        let mut client = serve(&project, &node);
        for at in ["main.js:DEAD", "unused"] {
            let end = client.call("start_debugging", json!({ "program": "main.js", "breakpoints": [at] }));
            assert_eq!(end["state"], "exited", "{end}");
            client.stop();
        }
    }
}

#[test]
fn what_a_class_keeps_in_private_fields_can_be_read_from_outside_it() {
    let text = "'use strict';\nclass Recent extends Map { #kept = ['a']; all() { return this.#kept; } }\n\
        function main() {\n  const recent = new Recent([[1, 2]]);\n  throw new Error(recent.all()[0]);\n}\nmain();\n";
    let project = Project::with(&[("main.js", text)]);
    let mut client = project.serve();
    client.call("start_debugging", json!({ "program": "main.js" }));
    let values = ["recent", "recent.#kept[0]", "this"].map(|expression| client.value(expression));
    assert_eq!(values, [r#"Recent {1: 2, #kept: ["a"]}"#, r#""a""#, "undefined"]);
}
