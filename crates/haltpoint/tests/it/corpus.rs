//! The programs in `tests/corpus`. The first line of each says what to expect, and comments mark the lines.

use serde_json::{Value, json};

use crate::harness::*;

struct Case {
    name: String,
    text: String,
}

impl Case {
    fn all() -> Vec<Self> {
        let entries = std::fs::read_dir(repository().join("crates/haltpoint/tests/corpus")).unwrap().flatten();
        let case = |entry: std::fs::DirEntry| Self {
            name: entry.file_name().into_string().unwrap(),
            text: std::fs::read_to_string(entry.path()).unwrap(),
        };
        entries.map(case).collect()
    }

    fn expected(&self) -> Vec<&str> {
        self.text.lines().next().unwrap().split_whitespace().skip(2).collect()
    }

    fn marked(&self, marker: &str) -> Vec<u64> {
        (1..).zip(self.text.lines()).filter(|(_, line)| line.contains(marker)).map(|(number, _)| number).collect()
    }

    fn is_hang(&self) -> bool {
        matches!(self.expected()[0], "deadlock" | "busy-loop" | "waiting")
    }

    fn compiler(&self) -> Option<&str> {
        self.name
            .rsplit('.')
            .next()
            .and_then(|kind| [("c", "cc"), ("cpp", "c++")].iter().find(|(own, _)| *own == kind))
            .map(|(_, compiler)| *compiler)
    }

    /// With no `build` flags, haltpoint is given the source.
    fn run(&self, project: &Project, client: &mut Client, adapter: Option<&str>, build: &[&str]) -> Value {
        project.write(&self.name, &self.text);
        let flags: Vec<&str> = self.expected().into_iter().filter(|word| word.starts_with('-')).collect();
        let mut arguments = json!({ "program": self.name, "adapter": adapter, "env": { "CFLAGS": flags.join(" ") } });
        if !build.is_empty() {
            project.run(
                self.compiler().unwrap(),
                &[build, &flags, &["-w", "-pthread", &self.name, "-o", "built", "-lm"]].concat(),
            );
            arguments["program"] = "built".into();
        }
        if self.is_hang() {
            arguments["observeMs"] = 1000.into();
        }
        client.call(if self.is_hang() { "debug_this_hang" } else { "debug_this_crash" }, arguments)
    }

    fn check_hang(&self, reply: &Value) {
        let (expected, said) = (self.expected(), format!("{}: {reply}", self.name));
        assert_eq!(reply["classification"]["category"], expected[0], "{said}");
        match expected[0] {
            "waiting" => assert_eq!(reply["classification"]["waitsFor"], expected[1], "{said}"),
            "busy-loop" => assert_eq!(reply["busy"]["line"], self.marked("SPINS")[0], "{said}"),
            _ => {
                let mut lines: Vec<u64> =
                    list(&reply["cycle"]).iter().map(|edge| edge["line"].as_u64().unwrap()).collect();
                lines.sort();
                lines.dedup();
                assert_eq!(lines, self.marked("WAITS"), "{said}");
            }
        }
    }

    /// Returns whether the category and the line are right, and whether a producing line is among the first two.
    fn score_crash(&self, reply: &Value) -> [bool; 2] {
        let diagnosis = &reply["diagnosis"];
        let is_kind = diagnosis["classification"]["category"] == self.expected()[0];
        assert!(is_kind || diagnosis["classification"]["confidence"] != "high", "{}: {reply}", self.name);
        let is_marked = |place: &Value, marker| self.marked(marker).iter().any(|line| place["line"] == *line);
        let candidates = list(&diagnosis["rootCauseBacktrack"]["producerCandidates"]);
        let is_calm = self.expected()[0] == "no-crash";
        [
            is_kind && (is_calm || is_marked(&diagnosis["projectFrame"], "CRASH")),
            is_calm || candidates.iter().take(2).any(|candidate| is_marked(candidate, "PRODUCER")),
        ]
    }
}

/// Returns the crashes whose category or line is wrong, and the share with a right producer.
fn survey(adapter: Option<&str>, build: &[&str], is_chosen: impl Fn(&Case) -> bool) -> (Vec<String>, f64) {
    let project = Project::new();
    let mut client = project.serve();
    let (mut wrong, mut producers) = (Vec::new(), Vec::new());
    for case in Case::all().into_iter().filter(is_chosen) {
        let reply = case.run(&project, &mut client, adapter, build);
        if case.is_hang() {
            case.check_hang(&reply);
        } else {
            let [is_right, has_producer] = case.score_crash(&reply);
            wrong.extend((!is_right).then(|| format!("{}: {reply}", case.name)));
            producers.push(has_producer);
        }
    }
    (wrong, producers.iter().filter(|found| **found).count() as f64 / producers.len() as f64)
}

#[test]
fn every_python_case_is_named_and_placed() {
    if has_debugpy() {
        let (wrong, producers) = survey(None, &[], |case| case.name.ends_with(".py"));
        assert!(wrong.is_empty() && producers >= 0.66, "{producers} {wrong:#?}");
    }
}

#[test]
fn every_native_case_is_named_and_placed_from_its_source() {
    for adapter in native_adapters() {
        let (wrong, producers) = survey(Some(adapter), &[], |case| !case.name.ends_with(".py"));
        assert!(wrong.is_empty() && producers >= 0.66, "{adapter} {producers} {wrong:#?}");
    }
}

#[test]
fn optimised_binaries_lose_few() {
    for adapter in native_adapters() {
        let (wrong, producers) = survey(Some(adapter), &["-g", "-O2"], |case| case.compiler().is_some());
        assert!(wrong.len() <= 2 && producers >= 0.5, "{adapter} {producers} {wrong:#?}");
    }
}

#[test]
fn stripped_binaries_get_a_category_and_no_made_up_line() {
    let project = Project::new();
    let mut client = project.serve();
    let telling =
        ["null-dereference", "divide-by-zero", "assertion", "double-free", "stack-overflow", "read-only-write"];
    for adapter in native_adapters() {
        for case in Case::all().iter().filter(|case| case.name.ends_with(".c") && telling.contains(&case.expected()[0]))
        {
            let diagnosis = &case.run(&project, &mut client, Some(adapter), &["-s", "-O2"])["diagnosis"];
            assert_eq!(
                diagnosis["classification"]["category"],
                case.expected()[0],
                "{adapter} {}: {diagnosis}",
                case.name
            );
            assert!(diagnosis["projectFrame"]["line"].is_null(), "{diagnosis}");
        }
    }
}
