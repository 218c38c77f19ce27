//! A planted secret is in no reply and no file of ours.

use serde_json::json;

use crate::harness::*;

#[track_caller]
fn assert_clean(project: &Project, client: &Client) {
    assert!(client.transcript.contains("<masked "), "{}", client.transcript);
    assert!(!client.transcript.contains("pl4nt"), "{}", client.transcript);
    for (path, content) in project.files_of_ours() {
        assert!(!content.contains("pl4nt"), "{}", path.display());
    }
}

#[test]
fn python_secrets_stay_hidden_nested_copied_printed_and_raised() {
    let text = r#"import os, sys
API_KEY = "pl4nt-in-source"
def login():
    password = "pl4" + "nt-at-runtime"
    config = {"db": {"user": "ann", "secret": "pl4" + "nt-nested"}}
    copies = [password, API_KEY, config["db"]["secret"], os.environ["SERVICE_TOKEN"], "ghp_" + "pl4" + "nt" * 16]
    empty_password, token = "", "IDENTIFIER"
    print("using", *copies)
    for i in range(100):
        copy = password  # LOOP
    raise ValueError(f"rejected {copies}")
login()
"#;
    let project = Project::with(&[("main.py", text)]);
    let target = json!({ "program": "main.py", "env": { "SERVICE_TOKEN": "pl4nt-in-env" }, "stdin": "pl4nt-on-stdin" });
    let with = |more: serde_json::Value| {
        serde_json::Value::Object(
            target.as_object().unwrap().clone().into_iter().chain(more.as_object().unwrap().clone()).collect(),
        )
    };
    for mut client in [project.serve(), project.serve_text()] {
        client.text("trace", with(json!({ "at": "main.py:LOOP", "show": ["copy", "config", "copies"] })));
        if has_debugpy() {
            client.text(
                "start_debugging",
                with(json!({ "breakpoints": [{ "at": "main.py:LOOP", "log": "{password}", "hitCount": 1 }] })),
            );
            assert_has(client.text("inspect", json!({})), &["'IDENTIFIER'", "''", "ann"]);
            client.text("inspect", json!({ "expressions": ["copy", "config", "int(copy)", "API_KEY"], "depth": 5 }));
            client.text("resume", json!({}));
            client.text("get_debug_output", json!({}));
            client.error("set_breakpoints", json!({ "add": ["main.py:API_KEY"] }));
        }
        assert_clean(&project, &client);
    }
}

#[test]
fn a_secret_that_is_seen_late_is_masked_in_the_earlier_rows_of_a_recording() {
    let text = "value = 'pl4' + 'nt-late'\nfor i in range(9000):\n    row = {'password': value} if i == 8999 else value\n    pass  # HERE\n";
    let project = Project::with(&[("main.py", text)]);
    let mut client = project.serve();
    client.call("trace", json!({ "program": "main.py", "at": "main.py:HERE", "show": ["row"] }));
    assert_clean(&project, &client);
}

#[test]
fn native_secrets_stay_hidden_and_their_binary_is_not_kept() {
    let text = r#"#include <stdio.h>
#include <string.h>
struct account { int id; const char *password; };
int main(void) {
    struct account account = {1, "pl4nt-in-struct"};
    const char *api_key = "pl4nt-in-source";
    char copy[32];
    strcpy(copy, api_key);
    printf("%s %s\n", copy, account.password);
    return 0; /* END */
}
"#;
    let project = Project::with(&[("main.c", text)]);
    for adapter in native_adapters() {
        let mut client = project.serve_text();
        client
            .text("start_debugging", json!({ "program": "main.c", "adapter": adapter, "breakpoints": ["main.c:END"] }));
        client.text("inspect", json!({}));
        client.stop();
        client.text(
            "trace",
            json!({ "program": "main.c", "adapter": adapter, "at": "main.c:END", "show": ["copy", "account"] }),
        );
        assert_clean(&project, &client);
    }
}
