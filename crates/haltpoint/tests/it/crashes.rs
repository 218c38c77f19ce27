//! `debug_this_crash` on a launched program: the reply, reruns, and the verdicts.

use serde_json::{Value, json};

use crate::harness::*;

pub const C: &str = r#"#include <stdio.h>
#include <string.h>
struct user { const char *name; int age; };
static struct user users[] = {{"ann", 31}};
struct user *find_user(const char *key) {
    return strcmp(key, users[0].name) == 0 ? &users[0] : NULL;
}
int age_of(struct user *user) {
    /*GUARD*/
    return user->age;
}
int main(int argc, char **argv) {
    const char *key = argv[1];
    struct user *found = find_user(key);
    /*SKIP*/
    printf("%d\n", age_of(found));
    return 0;
}
"#;

const PYTHON: &str = "import sys
USERS = {'ann': {'age': 31}}
def age_of(user):
    #GUARD
    return user['age']
def main(key):
    found = USERS.get(key)
    #SKIP
    print(age_of(found))
main(sys.argv[1])
";

/// Each program with its adapter, and what to put in for a fix, a skipped path, another crash and a failing exit.
fn ways() -> Vec<(&'static str, Option<&'static str>, [String; 4])> {
    let edit = |text: &str, marker: &str, new: &str| text.replace(marker, new);
    let c = [
        edit(C, "/*GUARD*/", "if (!user)\n return 0;"),
        edit(C, "/*SKIP*/", "return 0;"),
        edit(C, "/*GUARD*/", "if (!user)\n return users[0].age / (user != 0);"),
        edit(C, "/*SKIP*/", "if (!found)\n return 3;"),
    ];
    let python = [
        edit(PYTHON, "#GUARD", "if not user:\n        return 0"),
        edit(PYTHON, "#SKIP", "return"),
        edit(PYTHON, "#GUARD", "1 / bool(user)"),
        edit(PYTHON, "#SKIP", "found or sys.exit(3)"),
    ];
    let native = native_adapters().into_iter().map(|adapter| ("main.c", Some(adapter), c.clone()));
    native.chain(has_debugpy().then_some(("main.py", None, python))).collect()
}

fn original(program: &str) -> &'static str {
    if program == "main.c" { C } else { PYTHON }
}

#[test]
fn one_short_reply_leads_from_the_crash_to_its_input() {
    for (program, adapter, _) in ways() {
        let project = Project::with(&[(program, original(program))]);
        let reply = project
            .serve_text()
            .text("debug_this_crash", json!({ "program": program, "adapter": adapter, "args": ["zed"] }));
        let producer = format!("1. {program}:{} in main, inferred", project.line(program, "found ="));
        assert_has(&reply, &["in age_of", "user = ", &producer, "zed"]);
        assert!(reply.len() <= 1000 && !reply.contains("ran it again"), "{reply}");
    }
}

#[test]
fn fixed_has_to_be_earned() {
    for (program, adapter, [fixed, skipped, other, failing]) in ways() {
        let project = Project::with(&[(program, original(program))]);
        let mut client = project.serve();
        let first = client.call("debug_this_crash", json!({ "program": program, "adapter": adapter, "args": ["zed"] }));
        let workflow = json!({ "stage": "verify", "baseline": first["diagnosis"]["verificationBaseline"] });
        let shifted = format!("\n\n{}", original(program));
        for (text, key, verdict, reason) in [
            (original(program), "zed", "not-fixed", "has not changed"),
            (&shifted, "zed", "not-fixed", "the same crash"),
            (&fixed, "ann", "inconclusive", "other inputs"),
            (&skipped, "zed", "inconclusive", "skipped"),
            (&failing, "zed", "inconclusive", "exited 3"),
            (&other, "zed", "changed-failure", "another"),
            (&fixed, "zed", "fixed", "clean runs"),
        ] {
            project.write(program, text);
            let reply = client.call(
                "debug_this_crash",
                json!({ "program": program, "adapter": adapter, "args": [key], "workflow": workflow }),
            );
            assert_eq!(reply["verification"]["verdict"], verdict, "{adapter:?} {text}: {reply}");
            assert_has(&reply["verification"]["reason"], &[reason]);
        }
    }
}

#[test]
fn a_pass_that_does_not_repeat_is_no_fix() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("main.py", PYTHON)]);
    let mut client = project.serve();
    let first = client.call("debug_this_crash", json!({ "program": "main.py", "args": ["zed"] }));
    project.write("main.py", &PYTHON.replace("#GUARD", "open('once', 'x'); user = user or {'age': 0}"));
    let workflow = json!({ "baseline": first["diagnosis"]["verificationBaseline"] });
    let reply = client.call("debug_this_crash", json!({ "program": "main.py", "args": ["zed"], "workflow": workflow }));
    assert_has(&reply["verification"], &["inconclusive", "flaky"]);
    assert_has(
        client.error("debug_this_crash", json!({ "program": "main.py", "workflow": { "baseline": "hp1~x" } })),
        &["not a baseline"],
    );
}

#[test]
fn hiding_a_failure_is_told_from_mending_it() {
    let project = Project::with(&[
        ("main.py", PYTHON),
        (
            "main.c",
            "#include <stdlib.h>\nint main(void) {\n char *p = malloc(1);\n free(p);\n volatile char c = *p;\n}\n",
        ),
    ]);
    let mut client = project.serve();
    let mut verify = |program: &str, change: &dyn Fn()| {
        let first = client.call("debug_this_crash", json!({ "program": program, "args": ["zed"] }));
        change();
        let workflow = json!({ "baseline": first["diagnosis"]["verificationBaseline"] });
        client.call("debug_this_crash", json!({ "program": program, "args": ["zed"], "workflow": workflow }))["verification"].take()
    };
    let call = "main(sys.argv[1])";
    for (old, new, words) in [
        ("#GUARD", "sys.exit(0)", ["inconclusive", "skipped"]),
        (call, "try: main(sys.argv[1])\nexcept TypeError: pass", ["low", "still throws"]),
        (
            call,
            "try: main(sys.argv[1])\nexcept TypeError: __import__('traceback').print_exc()",
            ["inconclusive", "traceback"],
        ),
    ]
    .into_iter()
    .filter(|_| has_debugpy())
    {
        project.write("main.py", PYTHON);
        assert_has(verify("main.py", &|| project.write("main.py", &PYTHON.replace(old, new))), &words);
    }
    if !native_adapters().is_empty() {
        project.run("cc", &["-g", "-w", "-fsanitize=address", "main.c", "-o", "app"]);
        assert_has(
            verify("app", &|| project.run("cc", &["-g", "-w", "main.c", "-o", "app"])),
            &["inconclusive", "lacks the sanitizer"],
        );
    }
}

#[test]
fn the_autonomous_loop_follows_a_changed_failure_and_ends() {
    for (program, adapter, [fixed, _, other, _]) in ways() {
        let project = Project::with(&[(program, original(program))]);
        let mut client = project.serve();
        let mut turn = |before: &Value, most: u32| {
            let workflow = json!({ "stage": "autonomous", "agentState": before["state"], "maxIterations": most });
            let arguments = json!({ "program": program, "adapter": adapter, "args": ["zed"], "workflow": workflow });
            client.call("debug_this_crash", arguments)["workflow"]["autonomousAgent"].take()
        };
        let first = turn(&Value::Null, 5);
        assert_eq!((&first["status"], &first["shouldContinue"]), (&json!("needs-fix"), &json!(true)));
        assert_eq!(turn(&first, 1)["status"], "out-of-iterations");
        project.write(program, &other);
        let second = turn(&first, 5);
        assert_eq!(second["rootFingerprint"], first["activeFingerprint"]);
        assert_ne!(second["activeFingerprint"], first["activeFingerprint"]);
        project.write(program, &fixed);
        let last = turn(&second, 5);
        assert_eq!(
            (&last["history"], &last["shouldContinue"]),
            (&json!(["changed-failure", "fixed"]), &json!(false)),
            "{last}"
        );
    }
}

#[test]
fn a_program_that_cannot_start_has_not_exited_cleanly() {
    let project = Project::with(&[("main.c", C)]);
    project.run("cc", &["-g", "main.c", "-Wl,--dynamic-linker=/nowhere", "-o", "app"]);
    for adapter in native_adapters() {
        assert_has(
            project.serve().error("debug_this_crash", json!({ "program": "app", "adapter": adapter })),
            &["not start app"],
        );
    }
}

#[test]
fn a_rerun_is_told_and_can_be_forbidden() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\nint main(void) {\n FILE *log = fopen(\"runs\", \"a\");\n fputs(\"x\", log);\n fclose(log);\n \
        char *block = malloc(8);\n free(block); // first\n free(block);\n}\n";
    for adapter in native_adapters() {
        let project = Project::with(&[("main.c", text)]);
        project.run("cc", &["-g", "-w", "main.c", "-o", "plain"]);
        project.run("cc", &["-g", "-w", "-fsanitize=address", "main.c", "-o", "checked"]);
        let mut client = project.serve_text();
        for (program, rerun, runs, words) in [
            ("main.c", true, "xx", "ran it again with AddressSanitizer"),
            ("plain", true, "xx", "ran it again with a watchpoint"),
            ("checked", true, "x", "seen: freed it here"),
            ("main.c", false, "x", "inferred"),
        ] {
            project.write("runs", "");
            let reply =
                client.text("debug_this_crash", json!({ "program": program, "adapter": adapter, "rerun": rerun }));
            assert_has(&reply, &["double-free", words, "1. main.c:8"]);
            assert_eq!(std::fs::read_to_string(project.root.join("runs")).unwrap(), runs, "{reply}");
        }
    }
}

#[test]
fn python_failures_are_seen_wherever_they_happen_and_keep_no_secret() {
    let project = Project::with(&[
        (
            "thread.py",
            "import threading\ndef work(jobs):\n    return jobs[0]\nthreading.Thread(target=work, args=([],)).start()\n",
        ),
        ("chain.py", "try:\n    {}['port']\nexcept KeyError as error:\n    raise OSError('no setting') from error\n"),
        ("hook.py", "import sys\nsys.excepthook = lambda *args: None\nint('x')\n"),
        ("fault.py", "import ctypes\nctypes.string_at(0)\n"),
        ("secret.py", "import os\npassword = os.urandom(0).decode() + 'hunter2' * 2\ncopy = password\nint(copy)\n"),
    ]);
    let mut client = project.serve_text();
    let mut diagnose = |program: &str| client.text("debug_this_crash", json!({ "program": program }));
    assert_has(diagnose("thread.py"), &["IndexError", "thread.py:3 in work", "jobs = []"]);
    assert_has(diagnose("chain.py"), &["1. chain.py:2", "KeyError: 'port'"]);
    assert_has(diagnose("hook.py"), &["ValueError", "hook.py:3"]);
    assert_has(diagnose("fault.py"), &["SIGSEGV", "fault.py:2"]);
    let reply = diagnose("secret.py");
    assert!(reply.contains("<masked") && !reply.contains("hunter2hunter2"), "{reply}");
}
