//! The `manual` toolset, against real debuggers.

use serde_json::{Value, json};

use crate::harness::*;
use crate::languages::{Case, SUBJECTS, function};

fn serve(project: &Project, toolsets: &str) -> Client {
    Client::open(project.command(BINARY).args(["serve", "--json", "--tools", toolsets]))
}

fn at(project: &Project, file: &str, text: &str) -> Value {
    json!({ "fileFullPath": project.root.join(file), "line": project.line(file, text) })
}

fn with(mut arguments: Value, more: Value) -> Value {
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    arguments
}

fn evaluate(client: &mut Client, expression: &str) -> String {
    client.call("evaluate_expression", json!({ "expression": expression }))["values"][expression]
        .as_str()
        .unwrap()
        .into()
}

fn succeeds(client: &mut Client, tool: &str, arguments: Value) -> bool {
    let result = client.request("tools/call", json!({ "name": tool, "arguments": arguments }));
    let is_error = result["isError"] == true;
    if is_error {
        assert_has(&result["content"][0]["text"], &["the debugger of", "cannot"]);
    }
    !is_error
}

const SHOP: &str = "\
RATE = 3
label = 'outer'

def price(count):
    label = 'inner'
    note = 'private ' + 'remark'
    cost = count * RATE
    return cost  # RETURN

total = 0
for count in range(4):
    # Add it up.
    total += price(count)  # ADD
print('total', total)  # PRINT
";

#[test]
fn a_prompt_for_debugmcp_works_and_sees_no_value_that_it_did_not_ask_for() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("shop.py", SHOP), ("other.c", "int main() {\n  return 0;\n}\n")]);
    let mut client = serve(&project, "manual");
    let tools = client.request("tools/list", json!({}));
    assert_eq!(list(&tools["tools"]).len(), 25);
    assert_has(
        &tools["tools"][0]["inputSchema"],
        &["fileFullPath", "workingDirectory", "testName", "configurationName"],
    );
    assert_eq!(client.call("stop_debugging", json!({}))["state"], "none");

    let place = |text| at(&project, "shop.py", text);
    let added = client.call("add_breakpoint", place("Add it up"));
    assert_eq!(added["breakpoints"][0]["line"], project.line("shop.py", "ADD"));
    assert_has(client.text("add_breakpoint", with(place("ADD"), json!({ "condition": "count == 2" }))), &["replaces"]);
    client
        .call("add_logpoint", with(place("RETURN"), json!({ "logMessage": "cost={cost}", "condition": "count > 0" })));
    client.call("add_breakpoint", at(&project, "other.c", "return"));
    assert_eq!(list(&client.call("list_breakpoints", json!({}))["breakpoints"]).len(), 3);

    let start = json!({ "fileFullPath": project.root.join("shop.py"), "workingDirectory": project.root, "testName": "",
        "configurationName": "Default Configuration" });
    let stop = client.call("start_debugging", start.clone());
    assert_eq!((&stop["line"], &stop["variables"]), (&place("ADD")["line"], &json!({})));
    assert!(!stop.to_string().contains("other.c"));
    assert_eq!(client.call("step_into", json!({}))["function"], "price");
    client.call("step_over", json!({}));
    client.call("step_over", json!({}));
    client.call("get_debug_status", json!({ "waitForPauseSeconds": 1 }));

    let names = client.call("list_variable_names", json!({}));
    assert_has(
        &names,
        &[r#"{"name":"note","type":"str","scope":"local"}"#, r#"{"name":"RATE","type":"int","scope":"global"}"#],
    );
    assert!(!client.text("list_variable_names", json!({ "scope": "local" })).contains("RATE"));
    let read = |client: &mut Client, names: Value, scope: &str| {
        client.call("get_variables_values", json!({ "variableNames": names, "scope": scope }))
    };
    assert_eq!(
        read(&mut client, json!(["count", "label", "RATE"]), "all")["values"],
        json!({ "count": "2", "label": "'inner'", "RATE": "3" })
    );
    assert_eq!(read(&mut client, json!(["label"]), "global")["values"], json!({ "label": "'outer'" }));
    assert_has(
        read(&mut client, json!(["RATE", "print('r' + 'an')"]), "local"),
        &["Not found", "RATE", r#""values":{}"#],
    );
    let many: Vec<String> = (0..51).map(|n| format!("v{n}")).collect();
    for (names, why) in
        [(json!(["*"]), "wildcards"), (json!(["all"]), "wildcards"), (json!([]), "empty"), (json!(many), "50")]
    {
        assert_has(client.error("get_variables_values", json!({ "variableNames": names })), &[why]);
    }
    assert!(!client.transcript.contains("private remark"));
    assert_eq!(evaluate(&mut client, "count * RATE"), "6");
    assert_has(client.error("evaluate_expression", json!({ "expression": "cuont" })), &["NameError"]);
    assert_has(client.error("set_variable", json!({ "name": "cuont", "value": "1" })), &["NameError"]);
    assert_has(client.error("set_variable", json!({ "name": "count", "value": "nope" })), &["NameError"]);
    client.call("set_variable", json!({ "name": "RATE", "value": "RATE + 7" }));

    assert_eq!(client.call("step_out", json!({}))["function"], "<module>");
    let end = client.call("continue_execution", json!({}));
    assert_has(&end, &["exited", "total 53"]);
    let logged = client.call(
        "get_debug_output",
        json!({ "sessionId": end["sessionId"], "prefix": "cost=", "category": "console", "limit": 100 }),
    );
    assert_has(&logged, &["cost=3", "cost=30"]);
    assert!(!logged.to_string().contains("cost=0"));
    assert_has(client.error("list_variable_names", json!({})), &["restart_debugging"]);

    // They last through a restart and through a new start.
    assert_eq!(client.call("restart_debugging", json!({}))["line"], place("ADD")["line"]);
    client.call("add_breakpoint", place("PRINT"));
    client.call("remove_breakpoint", place("ADD"));
    assert_has(client.text("remove_breakpoint", place("ADD")), &["nothing was changed"]);
    client.stop();
    assert_eq!(client.call("start_debugging", start.clone())["line"], place("PRINT")["line"]);
    assert_eq!(client.call("clear_all_breakpoints", json!({}))["breakpoints"], json!([]));
    client.stop();
    assert_eq!(client.call("start_debugging", start)["state"], "exited");
}

#[test]
fn bad_and_outdated_breakpoints_are_explained() {
    if !has_debugpy() {
        return;
    }
    let project =
        Project::with(&[("shop.py", &format!("\u{feff}{}", SHOP.replace('\n', "\r\n"))), ("gone.py", "x = 1\n")]);
    let mut client = serve(&project, "debug,manual");
    let add = |file: &str, line: i32| json!({ "fileFullPath": file, "line": line });
    assert_has(client.error("add_breakpoint", add("shop.py", 99)), &["14 lines"]);
    assert_has(client.error("add_breakpoint", add("shop.py", 0)), &["no line 0"]);
    assert_has(client.error("add_breakpoint", add("shpo.py", 1)), &["no file shpo.py"]);
    assert_has(
        client.error("add_breakpoint", with(add("shop.py", 1), json!({ "condition": "total = 1" }))),
        &["assigns"],
    );
    assert_has(client.error("add_logpoint", add("shop.py", 1)), &["logMessage"]);
    client.call("add_breakpoint", add("gone.py", 1));
    client.call("add_breakpoint", add("shop.py", 13));
    std::fs::remove_file(project.root.join("gone.py")).unwrap();

    let stop = client.call("start_debugging", json!({ "fileFullPath": "shop.py", "workingDirectory": "." }));
    assert_has(&stop, &["left out", "gone.py", r#""total":"0""#]);
    client.call("remove_breakpoint", add("gone.py", 1));
    client.call("set_breakpoints", json!({ "remove": ["all"] }));
    assert_eq!(client.call("list_breakpoints", json!({}))["breakpoints"], json!([]));

    // With two sessions, a change touches only the one that is named.
    let second = client.call("start_debugging", json!({ "program": "shop.py", "stopOnEntry": true }));
    assert_has(client.error("add_breakpoint", add("shop.py", 14)), &["sessionId"]);
    client.call("add_breakpoint", with(add("shop.py", 14), json!({ "sessionId": second["sessionId"] })));
    assert_eq!(client.call("continue_execution", json!({ "sessionId": second["sessionId"] }))["line"], 14);
    assert_eq!(client.call("continue_execution", json!({ "sessionId": stop["sessionId"] }))["state"], "exited");
}

#[test]
fn a_shell_keeps_breakpoints_until_the_start() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("shop.py", SHOP)]);
    let run = |words: &[&str]| {
        let (code, text) = project.shell(words);
        assert_eq!(code, 0, "{text}");
        text
    };
    run(&["add_breakpoint", "--file-full-path", "shop.py", "--line", "8"]);
    // Longer than a server that holds nothing stays.
    std::thread::sleep(std::time::Duration::from_secs(11));
    assert_has(
        run(&["start_debugging", "--file-full-path", "shop.py", "--working-directory", "."]),
        &["shop.py:8 in price"],
    );
    assert_has(run(&["get-variables-values", "--variable-names", "count,RATE"]), &["count = 0", "RATE = 3"]);
    run(&["stop_debugging"]);
    assert_has(run(&["start_debugging", "--program", "shop.py"]), &["shop.py:8 in price"]);
}

#[test]
fn a_step_that_is_sent_again_is_made_once() {
    if !has_debugpy() {
        return;
    }
    let program = "import os, time\nopen('began', 'w'); exec('while not os.path.exists(\"go\"): time.sleep(0.01)')\na = 1\nb = 2\nc = 3\n";
    let project = Project::with(&[("slow.py", program)]);
    let mut client = serve(&project, "debug,manual");
    client.call("start_debugging", json!({ "program": "slow.py", "breakpoints": ["slow.py:2"] }));
    let id = client.begin("tools/call", json!({ "name": "step_over", "arguments": {} }));
    eventually("the step began", || project.root.join("began").exists());
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    client.call("list_breakpoints", json!({}));
    project.write("go", "");
    let stop = client.call("step_over", json!({}));
    assert_eq!((&stop["line"], &stop["stop"]), (&json!(3), &json!(2)));

    for tool in ["step_over", "step_over", "continue_execution", "resume"] {
        assert_eq!(client.call(tool, json!({ "fromStop": 2 }))["line"], 4);
    }
    assert_has(client.error("step_over", json!({ "fromStop": 9 })), &["no stop 9"]);
    assert_eq!(client.call("step_over", json!({}))["line"], 5);
}

/// What comes out must be the table in docs/languages.md.
#[test]
fn each_language_does_what_the_docs_say() {
    let docs = std::fs::read_to_string(repository().join("docs/languages.md")).unwrap();
    let mut wrong = Vec::new();
    for case in SUBJECTS.iter().filter(|subject| !subject.is_variant).filter_map(Case::of) {
        let (client, project) = (&mut serve(&case.project, "manual"), &case.project);
        let total = case.code("$total");
        client.call("add_breakpoint", at(project, case.file, "DONE"));
        let start = json!({ "program": case.file, "adapter": case.adapter, "args": ["4"], "stdin": "hi\n" });
        assert_eq!(function(&client.call("start_debugging", start)), "work");
        let names = client.call("list_variable_names", json!({}));
        assert!(list(&names["names"]).iter().any(|own| own["name"] == total && own["type"].is_string()), "{names}");
        assert_eq!(client.call("get_variables_values", json!({ "variableNames": ["total"] }))["values"]["total"], "12");

        let mut can = Vec::new();
        for (tool, arguments) in [
            ("get_registers", json!({})),
            ("disassemble", json!({})),
            ("read_memory", json!({ "address": "&total" })),
            ("list_modules", json!({})),
            ("jump_to_line", at(project, case.file, "DONE")),
        ] {
            can.push(succeeds(client, tool, arguments));
        }
        let set = client.request(
            "tools/call",
            json!({ "name": "set_variable", "arguments": { "name": total, "value": "400 + 21" } }),
        );
        client.call("clear_all_breakpoints", json!({}));
        let end = client.text("continue_execution", json!({}));
        assert_eq!(end.contains("out hi 421"), set["isError"] != true, "{set}\n{end}");
        can.push(set["isError"] != true);
        let cells: String = can.iter().map(|can| if *can { " yes |" } else { " no |" }).collect();
        let row = format!("(`{}`) |{cells}", case.adapter);
        wrong.extend((!docs.contains(&row)).then_some(row));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const MACHINE: &str = r#"#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
struct { int count; } order = { 5 };
int rate = 2;
static long scale(long amount) {
    int items[3] = { 0x11223344, 2, 3 };
    struct { char before[8], text[24]; } box = { "plain", "" };
    char password[24] = "";
    snprintf(password, 24, "%s-%d", "tr0ub4dor", 31337);
    strcpy(box.text, password);
    char *edge = mmap((void *)0x20000000, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long piece = *(long *)(password + 2);
    amount += 1; /* FIRST */
    amount *= 1000; /* SKIPPED */
    return amount * rate + items[1] + order.count; /* LAST */
}
int main(void) {
    printf("got %ld\n", scale(7)); /* CALL */
}
"#;

#[test]
fn native_code_can_be_read_and_steered() {
    for adapter in native_adapters() {
        eprintln!("under {adapter}");
        let project = Project::with(&[("m.c", MACHINE)]);
        let (mut client, place) = (serve(&project, "manual"), |text| at(&project, "m.c", text));
        client.call("add_breakpoint", place("FIRST"));
        client.call("start_debugging", json!({ "fileFullPath": "m.c", "adapter": adapter }));

        let code = client.call("disassemble", json!({ "count": 3 }));
        assert_eq!((list(&code["instructions"]).len(), &code["instructions"][0]["address"]), (3, &code["pc"]));
        assert_has(&code["instructions"][0], &["amount += 1", "m.c:14"]);
        assert_has(client.call("disassemble", json!({ "address": "main" })), &["m.c:19"]);
        assert_eq!(client.call("get_registers", json!({ "names": ["$pc"] }))["registers"]["pc"], code["pc"]);
        let general = client.call("get_registers", json!({}))["registers"].take();
        assert!(general.as_object().unwrap().values().any(|value| *value == code["pc"]), "{general}");
        assert!(general.as_object().unwrap().len() < 40, "{general}");
        assert_has(client.error("get_registers", json!({ "names": ["nope"] })), &["no register nope"]);
        assert_has(client.call("list_modules", json!({ "filter": "LIBC" })), &["libc.so"]);

        let mut memory =
            |address: &str, count: u32| client.call("read_memory", json!({ "address": address, "count": count }));
        let items = memory("items", 5);
        assert_eq!(items["hex"], "44 33 22 11 02");
        assert_eq!(memory(items["address"].as_str().unwrap(), 5), items);
        assert_eq!(memory("&amount", 2)["hex"], "07 00");
        assert_eq!(memory("edge + 4094", 8)["unreadableBytes"], 6);
        assert_eq!(memory("box", 10)["hex"], "70 6c 61 69 6e 00 00 00 ?? ??");
        assert_eq!(memory("&box.text[3]", 2)["hex"], "?? ??");
        assert_eq!(memory("&piece", 2)["hex"], "?? ??");
        if cfg!(target_arch = "x86_64") {
            assert_eq!(general["rax"], "<masked 8 chars>");
        }
        assert_has(client.error("read_memory", json!({ "address": "0x10" })), &["cannot be read"]);
        for address in ["scale(1)", "amount = 1", "amount++", "`version", "1\nshell touch ran"] {
            assert_has(client.error("read_memory", json!({ "address": address })), &["more than an address"]);
        }

        let names = json!({ "variableNames": ["amount", "rate"] });
        assert_eq!(client.call("get_variables_values", names.clone())["values"], json!({ "amount": "7", "rate": "2" }));
        for (name, value, old) in
            [("amount", "amount + 2", "7"), ("rate", "10", "2"), ("items[1]", "3", "2"), ("order.count", "4", "5")]
        {
            assert_eq!(client.call("set_variable", json!({ "name": name, "value": value }))["was"][name], old);
        }
        assert_eq!(client.call("get_variables_values", names)["values"], json!({ "amount": "9", "rate": "10" }));
        for (name, value) in [("*(int*)0x10", "1"), ("$pc", "0"), ("amount", "1\nshell touch ran"), ("amount", "nope")]
        {
            client.error("set_variable", json!({ "name": name, "value": value }));
        }
        assert!(!project.root.join("ran").exists());

        assert_has(client.error("jump_to_line", place("CALL")), &["not in scale"]);
        assert_has(client.error("jump_to_line", place("static long")), &["second time"]);
        assert_eq!(client.call("step_over", json!({}))["line"], place("SKIPPED")["line"]);
        assert_eq!(client.call("jump_to_line", place("LAST"))["line"], place("LAST")["line"]);
        assert_eq!(evaluate(&mut client, "amount"), "10");
        assert_has(client.text("continue_execution", json!({})), &["got 107"]);
    }
}

#[test]
fn a_jump_and_globals_work_in_rust() {
    let program = "static LIMIT: i32 = 9;\nfn main() {\n    let mut n = LIMIT;\n    n *= 100;\n    n += 1;\n    println!(\"got {n}\");\n}\n";
    for adapter in native_adapters() {
        let project = Project::with(&[("r.rs", program)]);
        let mut client = serve(&project, "manual");
        client.call("start_debugging", json!({ "program": "r.rs", "adapter": adapter, "breakpoints": ["r.rs:4"] }));
        assert_eq!(client.call("get_variables_values", json!({ "variableNames": ["LIMIT"] }))["values"]["LIMIT"], "9");
        assert_eq!(client.call("jump_to_line", json!({ "line": 5 }))["line"], 5);
        assert_has(client.text("continue_execution", json!({})), &["got 10"]);
    }
}

#[test]
fn python_skips_and_repeats_lines() {
    if !has_debugpy() {
        return;
    }
    let program =
        "def main():\n    n = 1\n    n += 1\n    n *= 100\n    for i in range(1):\n        print('got', n)\nmain()\n";
    let project = Project::with(&[("j.py", program)]);
    let mut client = serve(&project, "debug,manual");
    client.call("start_debugging", json!({ "program": "j.py", "breakpoints": [{ "at": "j.py:4", "hitCount": 1 }] }));
    assert_eq!(client.call("jump_to_line", json!({ "line": 3 }))["line"], 3);
    assert_eq!(client.call("step_over", json!({}))["variables"]["n"], "3");
    assert_has(client.error("jump_to_line", json!({ "line": 6 })), &["Cannot jump to line 6"]);
    assert_eq!(client.call("jump_to_line", json!({ "line": 5 }))["line"], 5);
    assert_has(client.text("continue_execution", json!({})), &["got 3"]);
}

const THREADS_C: &str = r#"#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
volatile long ticks, done;
static void *tick(void *unused) {
    while (!done) { ticks++; usleep(500); }
    return unused;
}
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, tick, 0);
    while (ticks < 3) usleep(500);
    for (int round = 0; round < 4; round++) {
        usleep(100000); /* ROUND */
    }
    done = 1;
    pthread_join(thread, 0);
    puts("joined");
}
"#;

const THREADS_JAVA: &str = r#"public class T {
    static volatile long ticks, done;
    static void tick() {
        while (done == 0) { ticks++; Thread.yield(); }
    }
    public static void main(String[] args) throws Exception {
        Thread thread = new Thread(T::tick);
        thread.start();
        while (ticks < 3) Thread.sleep(1);
        for (int round = 0; round < 4; round++) {
            Thread.sleep(100); // ROUND
        }
        done = 1;
        thread.join();
        System.out.println("joined");
    }
}
"#;

#[test]
fn a_frozen_thread_stands_still_until_it_is_thawed() {
    for adapter in adapters(&["gdb", "lldb-dap", "java"]) {
        eprintln!("under {adapter}");
        let (file, text) = if adapter == "java" { ("T.java", THREADS_JAVA) } else { ("t.c", THREADS_C) };
        let project = Project::with(&[(file, text)]);
        let mut client = serve(&project, "manual");
        client.call("add_breakpoint", at(&project, file, "ROUND"));
        let main = client.call("start_debugging", json!({ "program": file, "adapter": adapter }))["thread"].take();
        let ticker = |threads: Value| {
            let is_ticker = |thread: &&Value| list(&thread["stack"]).iter().any(|frame| function(frame) == "tick");
            list(&threads["threads"]).iter().find(is_ticker).unwrap_or_else(|| panic!("{threads}")).clone()
        };
        let id = ticker(client.call("freeze_thread", json!({})))["id"].take();
        assert_has(client.error("freeze_thread", json!({ "thread": 987654321 })), &["no thread"]);
        client.call("freeze_thread", json!({ "thread": main }));
        assert_has(client.error("step_over", json!({})), &["frozen"]);
        client.call("freeze_thread", json!({ "thread": main, "frozen": false }));

        client.call("freeze_thread", json!({ "thread": id }));
        let before = evaluate(&mut client, "ticks");
        for tool in ["step_over", "continue_execution", "continue_execution"] {
            assert_eq!(client.call(tool, json!({}))["state"], "stopped");
        }
        assert_eq!(evaluate(&mut client, "ticks"), before);
        assert_eq!(ticker(client.call("freeze_thread", json!({})))["frozen"], true);

        client.call("freeze_thread", json!({ "thread": id, "frozen": false }));
        client.call("continue_execution", json!({}));
        assert_ne!(evaluate(&mut client, "ticks"), before);
        assert_has(client.text("continue_execution", json!({})), &["joined", r#""exitCode":0"#]);
    }
}

#[test]
fn a_running_program_can_be_paused() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("spin.py", "open('began', 'w')\nwhile True:\n    pass\n")]);
    let mut client = serve(&project, "manual");
    client.call("start_debugging", json!({ "fileFullPath": "spin.py", "timeoutMs": 1 }));
    eventually("it began", || project.root.join("began").exists());
    assert_has(client.error("step_over", json!({})), &["pause_execution"]);
    assert_eq!(client.call("pause_execution", json!({}))["reason"], "pause");
    assert_has(client.error("freeze_thread", json!({ "thread": 1 })), &["debugpy", "cannot freeze a thread"]);
}
