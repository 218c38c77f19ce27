//! Questions to all of a project's files: a function's bare name, where a field was set, and whether the code changed.

use serde_json::json;

use crate::harness::*;

const MAIN: &str = "import part\npart.shout(part.Box())\n";
const PART: &str =
    "class Box:\n    def __init__(self):\n        self.name = None\n\n\ndef shout(box):\n    return box.name.upper()\n";

#[test]
fn a_baseline_that_was_stored_still_knows_its_program() {
    let project = Project::with(&[("main.py", MAIN), ("part.py", PART)]);
    let verify = json!({ "program": "main.py", "workflow": { "baseline": "hp1~710888~278112~455c06~69b420~4000~shout@part.py,module@main.py~name,box" } });
    if has_debugpy() {
        assert_has(
            project.serve().text("debug_this_crash", verify),
            &["the project has not changed", "self.name = None"],
        );
    }
}

#[test]
fn every_file_of_a_large_tree_counts_and_strangers_are_not_blamed() {
    if !has_debugpy() {
        return;
    }
    let project = Project::with(&[("main.py", MAIN), ("part.py", PART)]);
    let stranger = "from department import shout\nclass Other:\n    def reset(self):\n        self.name = None\n";
    project.write("many/stranger.py", stranger);
    (0..20_100).for_each(|number| drop(std::fs::File::create(project.root.join(format!("many/m{number}.py")))));
    let mut client = project.serve();
    let crash = client.call("debug_this_crash", json!({ "program": "main.py" }))["diagnosis"].take();
    let candidates = crash["rootCauseBacktrack"]["producerCandidates"].to_string();
    assert!(candidates.contains("part.py") && !candidates.contains("stranger"), "{candidates}");
    assert_has(client.text("trace", json!({ "program": "main.py", "at": "shout" })), &["part.py"]);

    let verify = json!({ "program": "main.py", "workflow": { "baseline": crash["verificationBaseline"] } });
    assert_has(client.text("debug_this_crash", verify.clone()), &["has not changed"]);
    let last = std::fs::read_dir(project.root.join("many")).unwrap().last().unwrap().unwrap();
    std::fs::write(last.path(), "edited = True\n").unwrap();
    let reply = client.text("debug_this_crash", verify);
    assert!(reply.contains("verdict") && !reply.contains("has not changed"), "{reply}");
}
