//! Judges a run against a baseline. `fixed` has to be earned: the same inputs, a changed program, the crash's code
//! reached, and several clean runs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use debugger::breakpoints::{Action, Breakpoints, Request};
use debugger::pattern;
use debugger::run::{Run, Stop};
use debugger::source::{Place, SourceFile, Spot};
use debugger::target::{Program, Target};
use host::{Result, lock};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use toolkit::Call;

use super::baseline::{Baseline, Inputs, statement_hash};
use super::classify::{Category, Confidence, word};
use super::evidence::{Evidence, Failure};
use super::report::Diagnosis;
use super::rerun;
use crate::syntax;

const CLEAN_RUNS: usize = 5;
const FEWEST_CLEAN_RUNS: usize = 3;
/// A quick program is run more often, which costs little and catches a rarer failure.
const MOST_CLEAN_RUNS: usize = 20;
/// Each throw costs a stop.
const MAX_THROWS: usize = 200;
const QUICK: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fixed,
    NotFixed,
    ChangedFailure,
    Inconclusive,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub verdict: Verdict,
    pub verification_quality: Confidence,
    pub reason: String,
}

impl Verification {
    fn new(verdict: Verdict, quality: Confidence, reason: impl Into<String>) -> Self {
        Self { verdict, verification_quality: quality, reason: reason.into() }
    }

    pub fn inconclusive(reason: impl Into<String>) -> Self {
        Self::new(Verdict::Inconclusive, Confidence::Low, reason)
    }

    pub fn render(&self) -> String {
        format!("{}: {}\n", word(self.verdict), self.reason)
    }
}

const UNCHANGED: &str =
    "the project has not changed: the crash is flaky, the binary is stale or the fix is in a library";

/// What a reached place shows, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wire {
    CallersTest,
    /// With the old line still there and nothing better reached, the function was left early for no tested reason.
    Entry,
    OwnTest,
    FailingCode,
}

/// Places whose being reached shows that the run went down the crash's path.
#[derive(Default)]
pub struct Tripwires {
    reached: Arc<Mutex<Vec<(Wire, String)>>>,
    /// For each wire on a test, its breakpoint's id and what it says.
    tests: Vec<(u32, String)>,
    /// Whether the statement that failed is still in its function.
    has_old_statement: bool,
    /// The failing statement's hash, and the breakpoint that tells whether it still throws.
    throws: Option<(String, u32)>,
    still_throws: AtomicBool,
    throws_seen: AtomicUsize,
}

fn function_lines(file: &SourceFile, name: &str) -> Vec<usize> {
    let owner = |line: &usize| file.function_at(*line).map_or("module", |function| &function.name) == name;
    file.statements().into_iter().filter(owner).collect()
}

impl Tripwires {
    pub fn set(baseline: &Baseline, program: &Program, breakpoints: &mut Breakpoints) -> Self {
        let mut wires = Self::default();
        if baseline.was_thrown() {
            let request = Request { exception: Some("all".into()), ..Request::default() };
            wires.throws = Some((baseline.statement.clone(), breakpoints.add_own(None, request, Action::Stop)));
        }
        let mut lay = |place: Place, wire: Wire, what: String| {
            let reached = wires.reached.clone();
            let sink = Arc::new(move |_| {
                lock(&reached).push((wire, what.clone()));
                false
            });
            breakpoints.add_own(
                Some(place),
                Request { hit_count: Some(1), ..Request::default() },
                Action::Record { expressions: Vec::new(), guards: 0, sink, may_stop: false },
            )
        };
        let (mut has_old_statement, mut tests) = (false, Vec::new());
        for (depth, (name, file_name)) in baseline.chain.iter().enumerate() {
            let named = program
                .sources
                .find(file_name)
                .and_then(|path| program.sources.read(&path))
                .ok()
                .filter(|file| !function_lines(file, name).is_empty());
            let Some(file) = named
                .or_else(|| Some(program.sources.locate(name).ok()?.spot()?.file.clone()))
                .or(program.sources.entry())
            else {
                if depth == 0 && name != "main" {
                    lay(Place::Symbol(name.clone()), Wire::FailingCode, format!("{name} was entered"));
                }
                continue;
            };
            let at = |line: usize| Place::Source(Spot { file: file.clone(), line, moved_from: None, function: None });
            let lines = function_lines(&file, name);
            let calls_on =
                depth == 0 || lines.iter().any(|line| file.code(*line).contains(&baseline.chain[depth - 1].0));
            // A fix often keeps the bad value from ever reaching the old place, by a test of it.
            let tests_it = |line: &&usize| {
                let is_test = pattern!(r"(?-u)\b(?:if|match|while|or|assert)\b| \? ").is_match(file.code(**line));
                is_test
                    && calls_on
                    && (depth == 0 && !matches!(name.as_str(), "main" | "module")
                        || file
                            .code(**line)
                            .split(|c: char| !c.is_alphanumeric() && c != '_')
                            .any(|word| baseline.variables.iter().any(|own| own == word)))
            };
            for line in lines.iter().filter(tests_it).take(8) {
                let what = format!("the test at {}:{line} ran", program.sources.display(&file.path));
                tests.push((
                    lay(at(*line), if depth == 0 { Wire::OwnTest } else { Wire::CallersTest }, what.clone()),
                    what,
                ));
            }
            if depth > 0 {
                continue;
            }
            let old = lines.iter().find(|line| statement_hash(&syntax::statement(&file, **line)) == baseline.statement);
            has_old_statement = old.is_some();
            if let Some(line) = old {
                lay(at(*line), Wire::FailingCode, format!("the line that failed in {name} ran"));
            }
            // Every run enters the program's first function, so that shows nothing.
            let is_start = matches!(name.as_str(), "main" | "module");
            match (file.functions_named(name).first(), lines.last().filter(|_| old.is_none())) {
                (Some(function), _) if !is_start => {
                    let spot = Spot {
                        file: file.clone(),
                        line: function.line,
                        moved_from: None,
                        function: Some((*function).clone()),
                    };
                    lay(
                        Place::Source(spot),
                        if old.is_some() { Wire::Entry } else { Wire::FailingCode },
                        format!("{name} was entered"),
                    );
                }
                (_, Some(_)) => {
                    let uses_it = |line: &&usize| {
                        file.names(**line).iter().any(|word| baseline.variables.iter().any(|own| own == word))
                    };
                    let last_use =
                        lines.iter().rfind(uses_it).or(lines.iter().rfind(|line| !file.code(**line).starts_with('}')));
                    if let Some(line) = last_use {
                        lay(at(*line), Wire::OwnTest, format!("the changed code in {name} ran"));
                    }
                }
                _ => {}
            }
        }
        Self { has_old_statement, tests, ..wires }
    }

    /// A test that the compiler dropped has its breakpoint moved to a later statement. An optimiser moves any line.
    pub fn forget_dropped_tests(&self, run: &Run) {
        if run.program.language.has_unset_locals && !run.program.is_unoptimised {
            return;
        }
        let mut breakpoints = lock(&run.breakpoints);
        for (id, what) in &self.tests {
            let Some(wanted) = breakpoints.get(*id) else { continue };
            if wanted.spot().is_some_and(|spot| wanted.line() > Some(spot.file.statement_end(spot.line))) {
                lock(&self.reached).retain(|(_, own)| own != what);
            }
        }
    }

    /// Call at each stop that is no failure.
    pub async fn pass(&self, run: &Run, stop: &Stop) -> Result<()> {
        let Some((statement, id)) = &self.throws else { return Ok(()) };
        let frame = stop.stack.frames.iter().find(|frame| frame.is_project);
        let code = frame.and_then(|frame| {
            Some(syntax::statement(&*run.program.sources.read(frame.file.as_ref()?).ok()?, frame.line))
        });
        let is_old = code.is_some_and(|code| statement_hash(&code) == *statement);
        self.still_throws.fetch_or(is_old, Ordering::Relaxed);
        if is_old || self.throws_seen.fetch_add(1, Ordering::Relaxed) >= MAX_THROWS {
            lock(&run.breakpoints).all.retain(|wanted| wanted.id != *id);
            run.place_breakpoints().await?;
        }
        Ok(())
    }
}

/// For a run that failed, or that nobody can repeat. `None` for one that exited with 0.
pub fn judge_failure(
    old: &Baseline,
    new: &Baseline,
    inputs: &Inputs,
    evidence: &Evidence,
    diagnosis: &Diagnosis,
    wires: Option<&Tripwires>,
) -> Option<Verification> {
    let unchanged = if inputs.has_program_of(old) { "; the project has not changed" } else { "" };
    let is_elsewhere = old.statement != new.statement && wires.is_some_and(|wires| wires.has_old_statement);
    Some(match (&evidence.failure, diagnosis.classification.category) {
        (Failure::Exited(exit), Category::NoCrash) if exit.is_success() => return None,
        (Failure::Exited(exit), Category::NoCrash) => {
            Verification::inconclusive(format!("it did not crash, but {exit}, not 0"))
        }
        (Failure::Exited(exit), Category::Unknown) if exit.signal.is_some() => {
            Verification::inconclusive(format!("it was {exit}"))
        }
        (Failure::StillRunning, _) => Verification::inconclusive("it was still running at the timeout"),
        (Failure::Paused(reason), _) => {
            Verification::inconclusive(format!("it is stopped ({reason}), and has neither failed nor ended"))
        }
        _ if old.crash == new.crash && !is_elsewhere => {
            Verification::new(Verdict::NotFixed, Confidence::High, format!("the same crash{unchanged}"))
        }
        _ if old.needs_sanitizer() && new.needs_sanitizer() && old.chain.first() == new.chain.first() => {
            Verification::new(
                Verdict::NotFixed,
                Confidence::Medium,
                format!("a sanitizer still finds an error there{unchanged}"),
            )
        }
        _ => Verification::new(Verdict::ChangedFailure, Confidence::High, "it now fails in another way or place"),
    })
}

/// One clean run, and what more is needed to believe it.
pub struct CleanRun<'a> {
    pub target: &'a Target,
    pub program: &'a Program,
    pub inputs: &'a Inputs,
    pub wires: &'a Tripwires,
    pub may_rerun: bool,
    /// The end of what it printed.
    pub output: &'a str,
}

impl CleanRun<'_> {
    pub async fn judge(&self, old: &Baseline, call: &Call, timeout_ms: Option<u64>) -> Result<Verification> {
        let reached = lock(&self.wires.reached).iter().max().cloned().filter(|(wire, _)| *wire != Wire::Entry);
        let still_throws = self.wires.still_throws.load(Ordering::Relaxed);
        let names_it = |(function, _): &(String, String)| self.output.contains(&format!(", in {function}\n"));
        let is_unchanged = self.inputs.has_program_of(old);
        let doubt = match &reached {
            _ if self.inputs.hash_as(old) != old.inputs => {
                "it exited 0, but with other inputs than the crash had".into()
            }
            _ if is_unchanged && (reached.is_none() || !self.may_rerun) => format!("it exited 0, but {UNCHANGED}"),
            _ if old.had_sanitized_binary() && !self.program.has_sanitizer => {
                "it exited 0, but this build lacks the sanitizer that saw the error".into()
            }
            _ if old.chain.first().is_some_and(names_it) => {
                "it exited 0, but still prints a traceback through the code that failed".into()
            }
            _ if still_throws && self.output.contains(" xfailed") => {
                "it exited 0, but the test still fails and is marked as expected to".into()
            }
            None if old.chain.is_empty() => "it exited 0, but the crash had no project frame to check for".into(),
            None => format!(
                "it exited 0, but the path was skipped: the code that failed in {} was never reached",
                old.chain[0].0
            ),
            _ if !self.may_rerun => "it exited 0 once, and rerun is off".into(),
            _ => String::new(),
        };
        let Some((wire, what)) = reached.filter(|_| doubt.is_empty()) else {
            return Ok(Verification::inconclusive(doubt));
        };
        let (quality, what) = match still_throws {
            true => (
                Confidence::Low,
                "the same line still throws, but that is now caught: check that catching it is right".into(),
            ),
            false => (if wire == Wire::FailingCode { Confidence::High } else { Confidence::Medium }, what),
        };
        let (started, deadline, mut clean) = (Instant::now(), debugger::deadline(timeout_ms), 1);
        while clean < CLEAN_RUNS || clean < MOST_CLEAN_RUNS && started.elapsed() < QUICK {
            match self.program.run_plain(deadline).await?.0 {
                Some(exit) if exit.is_success() => clean += 1,
                Some(exit) => {
                    return Ok(Verification::inconclusive(format!(
                        "a flaky pass: after {clean} clean, run {} {}{exit}",
                        clean + 1,
                        if exit.signal.is_some() { "was " } else { "" }
                    )));
                }
                None if clean >= FEWEST_CLEAN_RUNS => break,
                None => {
                    return Ok(Verification::inconclusive(format!(
                        "only {clean} clean before the timeout; raise timeoutMs"
                    )));
                }
            }
        }
        if is_unchanged {
            return Ok(Verification::inconclusive(format!("{clean} clean runs, and {what}, but {UNCHANGED}")));
        }
        let mut checked = "";
        if old.needs_sanitizer() && self.program.can_sanitize {
            if let Some(report) = rerun::sanitized(self.target, call, timeout_ms).await?.sanitizer {
                return Ok(Verification::new(
                    Verdict::NotFixed,
                    Confidence::Medium,
                    format!("it exits 0, but the sanitizer still reports {}", report.summary()),
                ));
            }
            checked = ", and one with AddressSanitizer";
        }
        Ok(Verification::new(
            Verdict::Fixed,
            quality,
            format!("{clean} clean runs{checked}; same inputs, changed program, and {what}"),
        ))
    }
}
