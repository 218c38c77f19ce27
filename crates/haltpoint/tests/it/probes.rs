//! Before Python 3.12 the collector plants probes in traced functions. They must give what a trace function gives.

use serde_json::{Value, json};

use crate::harness::*;

const SHAPES: &str = r#"import contextlib, sys

LOADED = True  # MODULE

def busy(n, /, *rest, scale=2):
    """Has a docstring."""
    total = 0
    while n > 0:  # WHILE
        n -= 1
        try:
            with contextlib.suppress(KeyError):  # WITH
                total += {2: 1, 3: 0}[n] and scale // (n - 2)  # RISKY
        except ZeroDivisionError:
            continue
        finally:
            total += max(  # FINALLY
                n,
                1,
            )
    def inner():
        return total  # CLOSURE
    return inner()

def fails(n):
    return fails(n - 1) if n else [][0]  # FAILS

def counts(n):
    for i in range(n):
        yield i  # YIELDS

async def waits():
    return sum(counts(2))  # WAITS

def is_traced():
    return sys.gettrace() is not None  # ASKS
"#;

const MAIN: &str = r#"import asyncio, importlib, inspect, marshal, pickle, sys, threading, traceback, types
import shapes
go = threading.Event()
early = threading.Thread(target=lambda: go.wait() and shapes.busy(2))
early.start()
shapes.busy(4)
if sys.argv[1] == "copies":
    types.FunctionType(marshal.loads(marshal.dumps(shapes.busy.__code__)), vars(shapes))(1, scale=1)
go.set()
early.join()
try:
    shapes.fails(2)
except IndexError:
    print(repr(traceback.format_exc()[-200:]))
importlib.reload(shapes)
print(pickle.loads(pickle.dumps(shapes.busy))(1), asyncio.run(shapes.waits()), inspect.signature(shapes.busy), shapes.busy.__doc__)
sys.exit(shapes.is_traced())
"#;

#[test]
fn probes_give_the_hits_of_a_trace_function_and_give_way_to_one_when_code_is_copied() {
    let project = Project::with(&[("main.py", MAIN), ("shapes.py", SHAPES)]);
    let mut client = project.serve();
    for version in ["3.9", "3.10", "3.11"] {
        let environment = tools("pythons").join(version);
        if !available(environment.exists(), version) {
            continue;
        }
        let mut trace = |at: &[String], how: &str| {
            let env = json!({ "VIRTUAL_ENV": environment });
            client.call("trace", json!({ "program": "main.py", "args": [how], "env": env, "at": at, "limit": 40 }))
        };
        let hits = |reply: &Value| list(&reply["at"]).iter().map(|site| site["hits"].clone()).collect::<Vec<_>>();
        let lines = ["WHILE", "WITH", "RISKY", "FINALLY", "CLOSURE", "FAILS", "YIELDS", "WAITS", "ASKS", "MODULE"];
        // The last of each needs a trace function.
        for at in [
            lines.map(|text| format!("shapes.py:{text}")).to_vec(),
            ["busy", "fails", "counts"].map(String::from).to_vec(),
        ] {
            let quick = &at[..at.len() - 1];
            for (how, is_traced) in [("plain", 0), ("copies", 1)] {
                let (probed, traced) = (trace(quick, how), trace(&at, how));
                assert_eq!(
                    (&probed["exitCode"], &traced["exitCode"]),
                    (&json!(is_traced), &json!(1)),
                    "{version}: {probed}"
                );
                assert_eq!(hits(&probed), hits(&traced)[..quick.len()], "{version}, {how}");
                assert!(hits(&probed).iter().all(|hits| hits != 0), "{version}: {probed}");
                assert_eq!(probed["output"], traced["output"], "{version}, {how}");
                let rounds = |reply: &Value| reply["calls"][0]["steps"][1].clone();
                assert_eq!(rounds(&probed), rounds(&traced), "{version}, {how}");
            }
        }
        // The .pyc files that those runs wrote hold no probe.
        let plain = project.command(environment.join("bin/python")).args(["main.py", "copies"]).output().unwrap();
        assert!(plain.status.success(), "{}", String::from_utf8_lossy(&plain.stderr));
    }
}
