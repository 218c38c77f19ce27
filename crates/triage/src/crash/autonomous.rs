//! A fix loop whose whole state is one string that the caller passes back. haltpoint never edits source here.

use host::{Problem, Result};
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::classify::{Category, Confidence, word};
use super::report::Diagnosis;
use super::verify::{Verdict, Verification};

const VERSION: &str = "hpa1";
const DEFAULT_ITERATIONS: u32 = 5;
const MOST_ITERATIONS: u32 = 50;
const MAX_HISTORY: usize = 8;

pub struct State {
    iteration: u32,
    most: u32,
    root: String,
    history: Vec<String>,
    pub active: Baseline,
}

impl State {
    pub fn begin(baseline: Baseline) -> Self {
        Self {
            iteration: 0,
            most: DEFAULT_ITERATIONS,
            root: baseline.crash.clone(),
            history: Vec::new(),
            active: baseline,
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let parsed = || {
            let [VERSION, iteration, most, root, history, active] = text.trim().split('/').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let history =
                history.split(',').filter(|entry| !entry.is_empty()).take(MAX_HISTORY).map(Into::into).collect();
            Some(Self {
                iteration: iteration.parse().ok()?,
                most: most.parse().ok()?,
                root: root.into(),
                history,
                active: Baseline::parse(active).ok()?,
            })
        };
        parsed().ok_or_else(|| {
            Problem::new(
                "That is not an agentState",
                "Pass the hpa1/… string from the last reply, whole, or leave it out to start again.",
            )
        })
    }

    /// `baseline` is that of the run just made.
    pub fn advance(
        mut self,
        most: Option<u32>,
        verification: Option<&Verification>,
        diagnosis: &Diagnosis,
        baseline: Baseline,
    ) -> Workflow {
        self.most = most.unwrap_or(self.most).clamp(1, MOST_ITERATIONS);
        let verdict = verification.map(|verification| verification.verdict);
        if let Some(verdict) = verdict {
            self.iteration = self.iteration.saturating_add(1);
            self.history.push(word(verdict));
            self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
        }
        let has_crashed = diagnosis.classification.category != Category::NoCrash;
        if has_crashed && verdict != Some(Verdict::Inconclusive) {
            self.active = baseline;
        }
        let producer = diagnosis.root_cause_backtrack.producer_candidates.first();
        let has_source = diagnosis.project_frame.as_ref().is_some_and(|frame| frame.code.is_some());
        let evidence_quality = match verification.filter(|_| !has_crashed) {
            Some(verification) => verification.verification_quality,
            None if !has_source || diagnosis.classification.confidence == Confidence::Low => Confidence::Low,
            None if producer.is_some() => diagnosis.classification.confidence,
            None => Confidence::Medium,
        };
        let again =
            "Call debug_this_crash again with the same target, stage autonomous and this agentState.".to_owned();
        let (status, next_actions) = match (verdict, verification) {
            (Some(Verdict::Fixed), _) => ("fixed", vec!["Report the fix, and add a test for this input.".into()]),
            (None, _) if !has_crashed => ("no-crash", vec!["Find an input that makes it crash.".into()]),
            _ if self.iteration >= self.most => ("out-of-iterations", vec!["Stop, and report what was tried.".into()]),
            (Some(Verdict::Inconclusive), Some(verification)) => ("needs-evidence", vec![format!("Leave the source as it is and settle this: {}.", verification.reason), again]),
            _ if evidence_quality == Confidence::Low => ("needs-evidence", vec!["Leave the source as it is. Get more evidence: a build with -g, its source file as `program`, or a trace.".into(), again]),
            _ => {
                let places = producer.map(|producer| format!("{}:{}", producer.file, producer.line)).into_iter().chain(diagnosis.project_frame.iter().map(|frame| frame.location()));
                ("needs-fix", vec![format!("Read {}.", places.collect::<Vec<_>>().join(" and ")), "Edit the source to remove the cause, and rebuild if need be.".into(), again])
            }
        };
        let Self { iteration, most, root, history, active } = self;
        let state = format!("{VERSION}/{iteration}/{most}/{root}/{}/{active}", history.join(","));
        let should_continue = status.starts_with("needs");
        let agent = Agent {
            state,
            status: status.into(),
            should_continue,
            next_actions,
            iteration,
            max_iterations: most,
            root_fingerprint: root,
            active_fingerprint: active.crash,
            history,
            evidence_quality,
        };
        Workflow { autonomous_agent: agent }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Agent {
    state: String,
    status: String,
    should_continue: bool,
    next_actions: Vec<String>,
    iteration: u32,
    max_iterations: u32,
    root_fingerprint: String,
    active_fingerprint: String,
    history: Vec<String>,
    evidence_quality: Confidence,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    autonomous_agent: Agent,
}

impl Workflow {
    pub fn render(&self) -> String {
        let agent = &self.autonomous_agent;
        let go_on = if agent.should_continue { "continue" } else { "stop" };
        let mut reply = format!(
            "{}, {go_on}; iteration {} of {}, evidence {}\n",
            agent.status,
            agent.iteration,
            agent.max_iterations,
            word(agent.evidence_quality)
        );
        reply.extend(agent.next_actions.iter().map(|action| format!("- {action}\n")));
        reply + &format!("agentState: {}\n", agent.state)
    }
}
