//! What is particular to Python.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn exceptions_stop_at_the_throw_site_once_and_when_uncaught() {
    let text = "def inner(key):\n    return {}[key]  # THROW\ndef outer():\n    inner('k')\ntry:\n    outer()\nexcept KeyError:\n    pass\n\
        def fail(n):\n    raise ValueError(f'bad {n}')  # FATAL\nfail(4)\n";
    let project = Project::with(&[("main.py", text)]);
    if !has_debugpy() {
        return;
    }
    let mut client = project.serve();
    let thrown = client
        .call("start_debugging", json!({ "program": "main.py", "breakpoints": [{ "exception": "LookupError" }] }));
    assert_eq!(
        (&thrown["line"], &thrown["variables"]["key"]),
        (&json!(project.line("main.py", "THROW")), &json!("'k'"))
    );
    let fatal = client.resume("continue");
    assert_eq!(
        (&fatal["reason"], &fatal["detail"], &fatal["variables"]["n"]),
        (&json!("exception"), &json!("ValueError: bad 4"), &json!("4"))
    );
    let end = client.resume("continue");
    assert_eq!(end["exitCode"], 1);
    assert!(!end["output"].to_string().contains("runpy"), "{end}");
}

#[test]
fn any_thread_can_be_read_and_subprocesses_stop_too() {
    let text = "import multiprocessing, subprocess, sys, threading\n\
        def wait(mine, ready):\n    ready.set()\n    threading.Event().wait()\n\
        def child(tag):\n    print(tag)  # CHILD\n\
        if sys.argv[1:]:\n    child('spawned')\nelif __name__ == '__main__':\n    ready = threading.Event()\n\
        \x20   subprocess.run([sys.executable, __file__, 'x'])\n\
        \x20   forked = multiprocessing.Process(target=child, args=('forked',))\n    forked.start()\n    forked.join()\n\
        \x20   threading.Thread(target=wait, args=(41, ready), name='waiter', daemon=True).start()\n    ready.wait()\n    print()  # MAIN\n";
    let project = Project::with(&[("main.py", text)]);
    if !has_debugpy() {
        return;
    }
    let mut client = project.serve();
    let first = client
        .call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:CHILD", "main.py:MAIN"] }));
    assert_eq!((&first["variables"]["tag"], &first["output"]), (&json!("'spawned'"), &json!(null)));
    assert_eq!(client.resume("continue")["variables"]["tag"], "'forked'");
    assert_eq!(client.resume("continue")["line"], project.line("main.py", "MAIN"));
    let threads = client.call("inspect", json!({ "allThreads": true }));
    let waiter = list(&threads["threads"]).iter().find(|thread| thread["name"] == "waiter").unwrap();
    assert_eq!(
        client.call("inspect", json!({ "thread": waiter["id"], "expressions": ["mine"] }))["values"]["mine"],
        "41"
    );
}

#[test]
fn a_module_runs_and_library_code_can_be_stopped_in() {
    let main = "import json, sys\nfrom . import NAME\nprint(NAME, sys.argv[1])\njson.loads('[1]')\n";
    let project = Project::with(&[("app/__init__.py", "NAME = 'app'\n"), ("app/__main__.py", main)]);
    if !has_debugpy() {
        return;
    }
    let mut client = project.serve();
    let stop = client.call(
        "start_debugging",
        json!({ "program": "-m app", "args": ["-v"], "breakpoints": ["__main__.py:json.loads"] }),
    );
    assert_eq!(stop["output"], "app -v");
    client.call("set_breakpoints", json!({ "add": ["json/decoder.py:raw_decode"] }));
    let inside = client.resume("continue");
    assert_eq!((&inside["function"], &inside["variables"]["s"]), (&json!("raw_decode"), &json!("'[1]'")));
}

/// A `.venv` that has nothing in it, and the path of the test environment's debugpy.
pub fn bare_environment(project: &Project) -> String {
    project.run(tools("venv/bin/python").to_str().unwrap(), &["-m", "venv", "--without-pip", ".venv"]);
    let probe = project
        .command(tools("venv/bin/python"))
        .args(["-c", "import debugpy; print(debugpy.__path__[0])"])
        .output()
        .unwrap();
    String::from_utf8(probe.stdout).unwrap().trim().into()
}

#[test]
fn the_projects_interpreter_is_used_and_needs_no_debugpy_of_its_own() {
    let project = Project::with(&[("main.py", "import sys\nprefix = sys.prefix\nprint(prefix)\n")]);
    if !has_debugpy() {
        return;
    }
    let debugpy = bare_environment(&project);
    let mut client = project.serve();
    let start = json!({ "program": "main.py", "breakpoints": ["main.py:3"] });
    assert_has(
        client.error("start_debugging", start.clone()),
        &["debugpy is not installed", "haltpoint adapter install python"],
    );
    assert_has(
        column(&client.call("trace", json!({ "program": "main.py", "at": "main.py:3" })), "prefix")[0],
        &[".venv"],
    );

    // What `adapter install python` leaves, without its download.
    let ours = project.state().join("adapters/python");
    std::fs::create_dir_all(&ours).unwrap();
    project.run("cp", &["-r", &debugpy, ours.to_str().unwrap()]);
    assert_has(&client.call("start_debugging", start)["variables"]["prefix"], &[".venv"]);
}

#[test]
fn debugging_works_when_debugpys_internals_have_changed() {
    let project = Project::with_examples();
    if !has_debugpy() {
        return;
    }
    let debugpy = bare_environment(&project);
    project.run("sh", &["-c", &format!("cp -r '{debugpy}' .venv/lib/python3*/site-packages/")]);
    // Rename all that the shortcuts touch, and really use a module that they stand in for.
    let rename =
        "s/initialize_network/open_network/g; s/TIMEOUT_SLOW/LONG_NAP/g; s/describe_environment/describe_all/g";
    let script = format!(
        "cd .venv/lib/python3*/site-packages/debugpy && grep -rlE --include='*.py' 'initialize_network|TIMEOUT_SLOW|describe_environment' . \
        | xargs sed -i '{rename}' && echo 'import xmlrpc.client; xmlrpc.client.dumps((1,))' >> server/api.py"
    );
    project.run("sh", &["-c", &script]);
    let mut client = project.serve();
    let mut debug = || {
        let start = json!({ "program": "combo.py", "breakpoints": ["combo.py:log.append"] });
        assert_eq!(client.call("start_debugging", start)["variables"]["total"], "5");
        assert_eq!(client.resume("over")["variables"]["log"], "[5]");
        let is_ordinary = client.value("'xmlrpc.server' in __import__('sys').modules");
        client.stop();
        is_ordinary
    };
    assert_eq!(debug(), "False");
    // The change is seen although the module's compiled form was kept, and only the ordinary import gets past it.
    let change = "echo 'assert Any is not object' >> $(echo .venv/lib/python3*/site-packages/debugpy/server/api.py)";
    project.run("sh", &["-c", change]);
    assert_eq!(debug(), "True");
}

#[test]
fn the_quick_start_leaves_the_program_its_own_modules() {
    let text = "import builtins, importlib.machinery, json, sys, types\n\
        is_quick = not {'xmlrpc.client', 'subprocess'} & set(sys.modules)\n\
        import getpass, subprocess, textwrap, xmlrpc.client\n\
        hooks = [type(hook) is types.BuiltinFunctionType for hook in (builtins.__import__, builtins.__build_class__)]\n\
        is_plain = all(hooks) and type(json.__spec__.loader) is importlib.machinery.SourceFileLoader\n\
        ours = [it for it in (*sys.modules.values(), *sys.meta_path) if type(it).__module__ in ('haltpoint_deferred', 'haltpoint_compiled')]\n\
        facts = is_quick, is_plain, ours, getpass.OWN, hasattr(textwrap, 'OWN'), bool(xmlrpc.client.dumps((1,)))\n\
        if sys.argv[1:] == ['parent']:\n    subprocess.run([sys.executable, 'child.py'])\n\
        print(facts)  # HERE\n";
    let own = "OWN = 1\ndef dedent(text): return text\n";
    let project =
        Project::with(&[("main.py", text), ("child.py", "print()\n"), ("getpass.py", own), ("first/textwrap.py", own)]);
    if !has_debugpy() {
        return;
    }
    let debugpy = bare_environment(&project);
    let ours = project.state().join("adapters/python");
    std::fs::create_dir_all(&ours).unwrap();
    project.run("cp", &["-r", &debugpy, ours.to_str().unwrap()]);
    let mut client = project.serve();
    let mut facts = |python: &str, mut more: Value| {
        more["program"] = python.into();
        more["env"]["PYTHONDONTWRITEBYTECODE"] = "1".into();
        more["breakpoints"] = json!(["main.py:HERE", "child.py:1"]);
        let stop = client.call("start_debugging", more);
        client.stop();
        stop["variables"]["facts"].as_str().or(stop["file"].as_str()).unwrap().to_owned()
    };
    let (plain, expected) = (json!({ "args": ["main.py"] }), "(True, True, [], 1, False, True)");
    for version in ["3.9", "3.14"] {
        let python = tools("pythons").join(version).join("bin/python");
        for _first_and_kept in (0..2).filter(|_| available(python.exists(), version)) {
            assert_eq!(facts(python.to_str().unwrap(), plain.clone()), expected, "{version}");
        }
    }
    let python = ".venv/bin/python";
    assert_eq!(facts(python, plain.clone()), expected);
    assert_eq!(facts(python, json!({ "args": ["main.py", "parent"] })), "child.py");
    let shadowed = facts(python, json!({ "args": ["main.py"], "env": { "PYTHONPATH": "first" } }));
    assert_eq!(shadowed, expected.replace("False", "True"));
    let cut = format!("truncate -c -s 100000 '{}'/cache/*/python/__pycache__/debugpy-*", project.state().display());
    project.run("sh", &["-c", &cut]);
    assert_eq!(facts(python, plain), expected);
}

#[test]
fn threads_that_reach_a_breakpoint_together_each_get_their_stop() {
    let text = "import threading, time\ndef work(k):\n    time.sleep(0.3)\n    print(k)  # HERE\nfor k in range(3):\n    threading.Thread(target=work, args=(k,)).start()\n";
    let project = Project::with(&[("main.py", text)]);
    if has_debugpy() {
        let mut client = project.serve();
        let first = client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:HERE"] }));
        let mut seen = [first, client.resume("continue"), client.resume("continue")]
            .map(|stop| stop["variables"]["k"].to_string());
        seen.sort();
        assert_eq!(seen.concat(), r#""0""1""2""#);
    }
}

#[test]
fn a_statement_of_several_lines_is_one_hit_wherever_it_is_named() {
    let project = Project::with(&[(
        "main.py",
        "for i in range(3):\n    print(\n        [n for n in (1, 2)] and i,  # INSIDE\n    )\n    max(\n        i, 1  # PLAIN\n    )\n",
    )]);
    for adapter in [None].into_iter().chain(adapters(&["debugpy"]).into_iter().map(Some)) {
        let table = project.serve().call(
            "trace",
            json!({ "program": "main.py", "adapter": adapter, "at": ["main.py:2", "main.py:PLAIN"], "show": ["i"] }),
        );
        assert_eq!(column(&table, "i").concat(), "001122", "{adapter:?}");
    }
}

#[test]
fn a_change_deep_in_a_long_value_is_seen() {
    let project = Project::with(&[(
        "main.py",
        "import sys\ndef f():\n    xs = [0] * 5000\n    xs[2500] = int(sys.argv[1])\n    return 0\nf()\n",
    )]);
    let mut client = project.serve_text();
    assert_has(client.text("trace", json!({ "program": "main.py", "args": ["7"], "at": "f" })), &["xs[2500]=7"]);
    assert_has(
        client.text("trace", json!({ "program": "main.py", "args": ["7"], "watch": "xs" })),
        &["[2500]=0", "[2500]=7"],
    );
    assert_has(
        client.text("compare_runs", json!({ "program": "main.py", "args": ["7"], "other": { "args": ["8"] } })),
        &["xs[2500]: 7 vs 8"],
    );
}
