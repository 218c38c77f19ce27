//! Debuggers other than the one that VS Code brings, in a compound and in a window with two folders.

use super::*;

const TWICE: &str = "\
struct Pair { int x, ys[2]; };
int main(void) {
  struct Pair pair = {1, {2, 3}};
  int sum = pair.x * 2;
  return sum + pair.ys[1];
}
";
const CART: &str = "\
import os
class Cart:
    def __init__(self):
        self.items = [5, 7]
cart = Cart()
print('printed', 'early', flush=True)
count = len(cart.items)
print(count, os.sep)
";

pub fn a_compound_has_a_debugger_of_an_unknown_type(project: &Project, person: &mut Person, agent: &mut Client) {
    project.write("twice.c", TWICE);
    project.run("cc", &["-g", "-o", "twice", "twice.c"]);
    let mut start = json!({ "adapter": "vscode", "configurationName": "Joint", "timeoutMs": 120_000 });
    assert_has(agent.error("start_debugging", start.clone()), &["attaches", "drive switch"]);

    (start["configurationName"], start["breakpoints"]) = ("Both".into(), json!(["twice.c:4", "nowhere.c:1"]));
    let mut first = agent.call("start_debugging", start);
    assert_eq!(first["variables"]["pair"], "{x: 1, ys: [2, 3]}", "{first}");
    assert_has(&first["notes"], &["Started with it", "(Score, ", "No breakpoint is set at nowhere.c:1"]);
    let id = first["sessionId"].take();
    assert_eq!(agent.call("resume", json!({ "sessionId": id, "action": "over" }))["variables"]["sum"], "2");
    person.act(json!(["see", STATUS, "Ln 5,"]));
    assert_eq!(agent.call("resume", json!({ "sessionId": id }))["exitCode"], 5);
    person.sees_no_session();
}

/// One with the folders `other` and `shop`, and configurations of its own.
pub fn workspace(project: &Project) -> PathBuf {
    project.write("../shop/cart.py", CART);
    let program = project.root.with_file_name("shop").join("cart.py");
    let cart = json!({ "name": "Cart", "type": "debugpy", "request": "launch", "program": program,
        "console": "internalConsole" });
    let workspace =
        json!({ "folders": [{ "path": "other" }, { "path": "shop" }], "launch": { "configurations": [cart] } });
    project.write("../two.code-workspace", &workspace.to_string());
    project.root.with_file_name("two.code-workspace")
}

pub fn each_folder_has_its_own_sessions_and_switch(project: &Project, person: &mut Person, others_agent: &mut Client) {
    let shop = project.root.with_file_name("shop");
    let agent = &mut agent_in(project, &shop);
    person.act(json!(["probe", "show", "../shop/cart.py", 7]));
    person.act(json!(["press", "F9"]));
    person.act(json!(["probe", "launch", "Cart"]));
    person.sees_stop_at(7);
    let status = stop(agent);
    assert_eq!((&status["line"], &status["output"]), (&json!(7), &Value::Null), "{status}");
    assert!(!status.to_string().contains(" variables"), "{status}");
    assert_eq!(agent.value("cart.items[1]"), "7");
    assert_eq!(others_agent.call("get_debug_status", json!({}))["sessions"], json!([]));

    // It is not `true`, and must not end the session either.
    person.act(json!(["probe", "set", "haltpoint.captureOutput", "yes"]));
    assert_has(agent.error("get_debug_output", json!({})), &["read-only"]);
    person.act(json!(["probe", "set", "haltpoint.captureOutput", true]));
    eventually("output is shown", || stop(agent)["output"] == "printed early");
    assert_has(agent.error("resume", json!({})), &["read-only"]);

    person.act(json!(["click", STATUS, "Drive off"]));
    person.act(json!(["see", STATUS, "Drive on"]));
    assert_eq!(agent.resume("over")["variables"]["count"], "2");
    person.sees_stop_at(8);
    agent.stop();
    person.sees_no_session();
    person.act(json!(["probe", "show", "score.js", 1]));
    person.act(json!(["see", STATUS, "Drive off"]));
}
