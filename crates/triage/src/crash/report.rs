//! A diagnosis as the caller reads it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolkit::{Report, text};

use super::autonomous::Workflow;
use super::candidate::Candidate;
use super::classify::{Category, Classification, Confidence, word};
use super::dumps::Group;
use super::evidence::Frame;
use super::suspects::Suspect;
use super::verify::Verification;

const MAX_CODE: usize = 110;
const MAX_VALUE: usize = 70;
const MAX_NAME: usize = 70;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Place {
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
    /// It repeats further down than the stack was read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_deeper: bool,
}

impl Place {
    pub fn of(frame: &Frame) -> Self {
        Self {
            function: frame.function.clone(),
            file: frame.path.clone(),
            line: frame.path.as_ref().map(|_| frame.line),
            code: frame.source.as_ref().map(|_| frame.statement()),
            module: frame.module.clone().filter(|_| frame.path.is_none()),
            address: frame.address.filter(|_| frame.path.is_none()).map(|address| format!("{address:#x}")),
            ..Self::default()
        }
    }

    pub fn location(&self) -> String {
        self.file.as_ref().zip(self.line).map_or(self.function.clone(), |(file, line)| format!("{file}:{line}"))
    }

    pub fn render(&self) -> String {
        let repeats = self
            .repeats
            .map_or(String::new(), |count| format!(" ({count}{} times)", if self.is_deeper { "+" } else { "" }));
        match (&self.file, &self.module) {
            (Some(_), _) => format!("{} in {}{repeats}", self.location(), self.function),
            (None, Some(module)) if !self.function.contains(module) => {
                format!("{} {} in {module}{repeats}", self.function, self.address.as_deref().unwrap_or_default())
            }
            (None, _) => format!("{}{repeats}", self.function),
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FrameSelection {
    pub reason: String,
    pub skipped_count: usize,
    /// The last few of the frames that were passed over, each with why.
    pub skipped: Vec<String>,
    /// The library function that the project's line called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Operands {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub registers: IndexMap<String, String>,
    /// The expression that holds the bad value, and the operand register that holds the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect_register: Option<String>,
    pub values: IndexMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hypothesis {
    pub statement: String,
    pub evidence: Vec<String>,
    pub confidence: Confidence,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub producer_candidates: Vec<Candidate>,
    /// What a second run was made with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub classification: Classification,
    pub fault_location: Option<Place>,
    pub project_frame: Option<Place>,
    pub frame_selection: FrameSelection,
    pub operand_analysis: Operands,
    pub call_chain: Vec<Place>,
    pub hypotheses: Vec<Hypothesis>,
    pub fix_workflow: Vec<String>,
    pub root_cause_backtrack: Origin,
    pub verification_baseline: String,
    #[serde(skip)]
    pub suspect: Option<Suspect>,
}

impl Diagnosis {
    fn shorten(&mut self) {
        text::clip(&mut self.classification.summary, 300);
        self.hypotheses
            .iter_mut()
            .flat_map(|hypothesis| &mut hypothesis.evidence)
            .for_each(|evidence| text::clip(evidence, 120));
        self.hypotheses.iter_mut().for_each(|hypothesis| text::clip(&mut hypothesis.statement, 200));
        self.frame_selection
            .skipped
            .iter_mut()
            .chain(&mut self.frame_selection.inside)
            .for_each(|name| text::clip(name, MAX_NAME + 30));
        for place in self.call_chain.iter_mut().chain(&mut self.project_frame).chain(&mut self.fault_location) {
            text::clip(&mut place.function, MAX_NAME);
            place.code.iter_mut().for_each(|code| text::clip(code, MAX_CODE));
        }
        self.operand_analysis.values.values_mut().for_each(|value| text::clip(value, MAX_VALUE));
        for candidate in &mut self.root_cause_backtrack.producer_candidates {
            text::clip(&mut candidate.code, MAX_CODE);
            text::clip(&mut candidate.why, MAX_CODE);
            candidate.values.values_mut().for_each(|value| text::clip(value, MAX_VALUE / 2));
        }
    }

    pub fn headline(&self) -> String {
        let Classification { category, confidence, summary } = &self.classification;
        let doubt =
            if *confidence == Confidence::High { String::new() } else { format!(" ({} confidence)", word(confidence)) };
        format!("{}{doubt}: {summary}\n", word(category))
    }

    fn render(&self) -> String {
        let mut reply = self.headline();
        let operands = &self.operand_analysis;
        match (&self.project_frame, &self.fault_location) {
            (Some(place), _) => {
                let inside = self
                    .frame_selection
                    .inside
                    .as_ref()
                    .map_or(String::new(), |function| format!(", inside {function}"));
                reply += &format!("at {}{inside}\n", place.render());
                reply.extend(place.code.iter().map(|code| format!("  {code}\n")));
            }
            (None, Some(place)) => reply += &format!("at {}; {}\n", place.render(), self.frame_selection.reason),
            (None, None) => {}
        }
        reply.extend(operands.values.iter().map(|(name, value)| format!("  {name} = {value}\n")));
        if let Some(instruction) = &operands.instruction {
            let tie = |name: &String| {
                operands
                    .suspect
                    .as_ref()
                    .filter(|_| operands.suspect_register.as_ref() == Some(name))
                    .map_or(String::new(), |suspect| format!(", as {suspect}"))
            };
            let registers: String =
                operands.registers.iter().map(|(name, value)| format!("; {name} is {value}{}", tie(name))).collect();
            reply += &format!("  instruction: {instruction}{registers}\n");
        }
        let callers = self.call_chain.iter().enumerate().filter(|(at, place)| *at > 0 || place.repeats.is_some());
        let callers: Vec<String> = callers.map(|(_, place)| place.render()).collect();
        if !callers.is_empty() {
            reply += &format!("called from {}\n", callers.join(" < "));
        }
        let origin = &self.root_cause_backtrack;
        let has_shown = origin.producer_candidates.iter().any(|candidate| candidate.is_observed);
        let outcome = if has_shown { "" } else { ", which showed no source" };
        reply.extend(origin.rerun.iter().map(|with| format!("ran it again with {with}{outcome}\n")));
        reply += match (origin.producer_candidates.is_empty(), &operands.suspect) {
            (true, Some(_)) => "where it came from: unknown\n",
            (true, None) => "",
            (false, _) => "where it came from, and where to fix, best first:\n",
        };
        for (rank, candidate) in (1..).zip(&origin.producer_candidates) {
            let Candidate { function, file, line, code, why, .. } = candidate;
            let inputs: Vec<String> =
                candidate.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            let inputs = if inputs.is_empty() { String::new() } else { format!("  with {}", inputs.join(", ")) };
            let basis = if candidate.is_observed { "seen" } else { "inferred" };
            reply += &format!("{rank}. {file}:{line} in {function}, {basis}: {why}\n");
            reply.extend((!code.is_empty()).then(|| format!("  {code}{inputs}\n")));
        }
        reply
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CrashReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<Workflow>,
    /// For a folder of dumps.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Group>,
    /// A dump stays open under this id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Report for CrashReport {
    fn shorten(&mut self) {
        self.diagnosis.iter_mut().for_each(Diagnosis::shorten);
        self.notes.iter_mut().for_each(|note| text::clip(note, 300));
    }

    fn render(&self) -> String {
        let mut reply: String = self.verification.iter().map(Verification::render).collect();
        let crash = self.diagnosis.as_ref().filter(|diagnosis| diagnosis.classification.category != Category::NoCrash);
        reply.extend(crash.or(self.diagnosis.as_ref().filter(|_| self.verification.is_none())).map(Diagnosis::render));
        reply.extend(self.groups.iter().map(Group::render));
        match (&self.workflow, crash) {
            (Some(workflow), _) => reply += &workflow.render(),
            (None, Some(crash)) => {
                reply += &format!(
                    "to verify a fix, call again with workflow {{\"stage\":\"verify\",\"baseline\":\"{}\"}}\n",
                    crash.verification_baseline
                )
            }
            (None, None) => {}
        }
        reply.extend(self.session_id.iter().map(|id| format!("the dump is open for inspect [session {id}]\n")));
        reply + &self.notes.iter().map(|note| format!("note: {note}\n")).collect::<String>()
    }
}
