//! The Python collector: on every version, against the generic path, and without changing the program.

use serde_json::{Value, json};

use crate::harness::*;

const PROGRAM: &str = r#"import asyncio, collections, contextlib, multiprocessing, shlex, subprocess, sys, threading

def step(who):
    tag = who  # STEP
    return tag

async def later(who):
    await asyncio.sleep(0)
    return step(who)

def squares(n):
    for i in range(n):
        yield i * i

def fails(key):
    try:
        return {}[key]
    finally:
        key = None

class Box:
    value = 0

def bump(box):
    box.value += 1  # BUMP

def shapes():
    n = 0
    with contextlib.nullcontext():  # WITH
        n = max(  # LONG
            n,
            1,
        )
    [i for i in range(5)]  # COMPREHENSION
    while n < 4: n += 1  # ONE LINE

if sys.argv[1:]:
    step("child")
elif __name__ == "__main__":
    step("main")
    thread = threading.Thread(target=step, args=("thread",))
    thread.start()
    thread.join()
    asyncio.run(later("async"))
    subprocess.run([sys.executable, __file__, "x"])
    process = multiprocessing.Process(target=step, args=("process",))
    process.start()
    process.join()
    list(squares(3))
    with contextlib.suppress(KeyError):
        fails("k")
    box = Box()
    bump(box)
    box.value = 9  # SET
    shapes()
    shlex.split("a")
    sum(i * i for i in range(2_000_000))  # HOT
"#;

#[test]
fn every_mode_works_on_every_python() {
    let project = Project::with(&[("main.py", PROGRAM)]);
    let mut client = project.serve();
    for version in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"] {
        let environment = tools("pythons").join(version);
        if !available(environment.exists(), version) {
            continue;
        }
        eprintln!("under {version}");
        let mut run = |tool: &str, mut args: Value| {
            (args["program"], args["env"]) = ("main.py".into(), json!({ "VIRTUAL_ENV": environment }));
            client.call(tool, args)
        };
        let steps = run("trace", json!({ "at": "main.py:STEP", "show": ["'%d.%d' % sys.version_info[:2]", "who"] }));
        assert_eq!(column(&steps, "who"), ["'main'", "'thread'", "'async'", "'child'", "'process'"]);
        assert_has(&steps["rows"][0], &[version]);

        let shapes = run(
            "trace",
            json!({ "at": ["main.py:WITH", "main.py:LONG", "main.py:COMPREHENSION", "shlex.py:return list(lex)"], "show": ["1"] }),
        );
        assert!(list(&shapes["at"]).iter().all(|site| site["hits"] == 1), "one hit for each statement: {shapes}");
        let rounds = run("trace", json!({ "at": "main.py:ONE LINE" }));
        assert_eq!(column(&rounds, "n")[..3], ["1", "2", "3"]);

        let calls = run("trace", json!({ "at": ["later", "squares", "fails"] }));
        let [later, squares, fails] = list(&calls["calls"]) else { panic!("{calls}") };
        assert_eq!((&later["returned"], &fails["raised"]), (&json!("'async'"), &json!("KeyError('k')")), "{calls}");
        assert_eq!(
            (&squares["steps"][0]["rounds"][2]["steps"][1]["yielded"], &squares["returned"]),
            (&json!("4"), &json!("None")),
            "{calls}"
        );

        let writes =
            run("trace", json!({ "watch": "box.value", "at": "main.py:box = Box()", "until": "box.value == 9" }));
        assert_eq!(column(&writes, "new"), ["0", "1", "9"]);
        assert_eq!(
            column(&writes, "line")[1..],
            ["BUMP", "SET"].map(|text| format!("main.py:{}", project.line("main.py", text)))
        );

        assert_has(run("profile", json!({}))["lines"].to_string(), &["# HOT"]);
    }
}

#[test]
fn tracing_leaves_the_program_as_it_was() {
    let text = r#"import collections, sys
class Loud:
    def __repr__(self):
        print("repr ran")
        return "loud"
class Endless:
    def __repr__(self):
        while True:
            pass
class Fatal:
    def __repr__(self):
        raise RuntimeError("no")
class Lazy:
    @property
    def rows(self):
        print("property ran")
def work(items, counts, loud, endless, fatal, lazy):
    first = next(items)  # HERE
    print(first, list(items), len(counts), sys.argv[1:])
work(iter([1, 2, 3]), collections.defaultdict(int), Loud(), Endless(), Fatal(), Lazy())
sys.exit(4)
"#;
    let project = Project::with(&[("main.py", text)]);
    let mut client = project.serve();
    let show = [
        "items",
        "counts['x']",
        "loud",
        "endless",
        "fatal",
        "lazy",
        "1 / 0",
        "(",
        "sys.exit(9)",
        "[loud for _ in 'a']",
        "6 * 7",
    ];
    for question in [
        json!({ "at": "main.py:HERE", "show": show }),
        json!({ "at": "work" }),
        json!({ "at": "work", "watch": "counts['x']" }),
    ] {
        let mut args = question.clone();
        (args["program"], args["args"]) = ("main.py".into(), json!(["a"]));
        let reply = client.call("trace", args);
        assert_eq!((&reply["output"], &reply["exitCode"]), (&json!("1 [2, 3] 0 ['a']"), &json!(4)), "{question}");
        if question["show"].is_array() {
            let failed: Vec<bool> =
                list(&reply["rows"][0])[1..].iter().map(|cell| cell.as_str().unwrap().starts_with("<error")).collect();
            assert_eq!(failed, [false, true, false, false, true, false, true, true, true, false, false], "{reply}");
        }
    }
}

/// A random function of assignments, branches and loops, and the lines of it that can be traced.
fn random_program(random: &mut fastrand::Rng) -> (String, Vec<usize>) {
    let mut lines = vec!["def f(a, b, c):".to_owned()];
    let (mut depth, mut traceable) = (1, Vec::new());
    for at in 0..14 {
        let [x, y] = [(); 2].map(|()| random.choice(["a", "b"]).unwrap());
        let indent = "    ".repeat(depth);
        let opens = depth < 4 && at < 13 && random.u8(..3) == 0;
        lines.push(match (opens, random.u8(..3)) {
            (true, 0) => format!("{indent}if {x} % {} == 0:", random.u8(2..4)),
            (true, _) => format!("{indent}for i{at} in range({x} % 3 + 1):"),
            (false, 0) => format!("{indent}c.append(({x}, str({y})))"),
            (false, _) => format!("{indent}{x} = ({x} * {} + {y}) % 97", random.u8(1..9)),
        });
        traceable.push(lines.len());
        depth = if opens { depth + 1 } else { random.usize(1..=depth) };
    }
    (lines.join("\n") + "\n    return a\nf(5, 8, [])\nf(2, 3, [{}])\n", traceable)
}

#[test]
fn the_collector_and_the_generic_path_give_the_same_rows_and_calls() {
    let project = Project::new();
    let mut client = project.serve();
    for seed in (0..8).filter(|_| has_debugpy()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (text, lines) = random_program(&mut random);
        project.write("main.py", &text);
        let at: Vec<String> = random.choose_multiple(lines, 3).iter().map(|line| format!("main.py:{line}")).collect();
        for (question, keys) in [
            (json!({ "at": at, "show": ["a", "b * 2", "c"], "limit": 30 }), ["rows", "hits"]),
            (json!({ "at": "f" }), ["calls", "hits"]),
        ] {
            let [collected, stepped] = [None, Some("debugpy")].map(|adapter| {
                let mut args = question.clone();
                (args["program"], args["adapter"]) = ("main.py".into(), json!(adapter));
                client.call("trace", args)
            });
            keys.iter().for_each(|key| assert_eq!(collected[key], stepped[key], "seed {seed}, {question}:\n{text}"));
        }
    }
}
