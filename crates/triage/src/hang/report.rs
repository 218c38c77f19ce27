//! A hang as the caller reads it.

use debugger::output::Excerpt;
use debugger::run::{Frame, Run};
use host::process::Exit;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolkit::{Report, text};

use super::sample::{self, Thread};
use super::spin::Spin;

/// A thread's id for `inspect`, with its name where the program gave it one.
pub fn label(thread: &Thread) -> String {
    let is_given =
        !thread.name.is_empty() && !thread.name.starts_with("Thread") && !thread.name.contains(&thread.id.to_string());
    if is_given { format!("{} ({})", thread.id, text::clipped(&thread.name, 30)) } else { thread.id.to_string() }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spot {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "String::is_empty")]
    code: String,
}

impl Spot {
    pub fn of(run: &Run, frame: &Frame) -> Self {
        let file = frame.file.as_ref().map(|file| run.program.sources.display(file));
        Self {
            function: frame.function.clone(),
            line: file.as_ref().map(|_| frame.line),
            file,
            code: sample::statement(run, frame),
        }
    }

    pub fn shorten(&mut self) {
        text::clip(&mut self.function, 60);
        text::clip(&mut self.code, 100);
    }

    pub fn render(&self) -> String {
        self.file
            .as_ref()
            .zip(self.line)
            .map_or(debugger::snapshot::FrameReport::without_source(&self.function), |(file, line)| {
                format!("{file}:{line} in {}", self.function)
            })
    }

    pub fn code_line(&self) -> String {
        if self.code.is_empty() { String::new() } else { format!("  {}\n", self.code) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Edge {
    pub thread: String,
    #[serde(flatten)]
    pub at: Spot,
    pub holds: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_since_line: Option<usize>,
    pub waits_for: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ThreadReport {
    pub thread: String,
    #[serde(flatten)]
    pub at: Spot,
    pub waits_for: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// What the loop around a sleep is testing.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub values: IndexMap<String, String>,
    /// How many other threads wait in the same way.
    pub alike: usize,
}

impl ThreadReport {
    pub fn of(run: &Run, thread: &Thread) -> Self {
        let named = || thread.stack.frames.iter().find(|frame| frame.function.starts_with(char::is_alphabetic));
        let at = thread.top().or_else(named).map(|frame| Spot::of(run, frame)).unwrap_or_default();
        let values =
            thread.values.values().flatten().take(3).map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { thread: label(thread), at, waits_for: thread.wait.word().into(), values, ..Self::default() }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Classification {
    pub category: String,
    pub summary: String,
    pub is_inferred: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HangReport {
    pub classification: Classification,
    pub cycle: Vec<Edge>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<Spin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<String>,
    pub thread_count: usize,
    pub samples: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(flatten)]
    pub output: Excerpt,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl HangReport {
    pub fn ended(summary: String, exit: Option<Exit>) -> Self {
        Self {
            classification: Classification { category: "exited".into(), summary, ..Default::default() },
            exit_code: exit.and_then(|exit| exit.code),
            ..Self::default()
        }
    }
}

impl Report for HangReport {
    fn shorten(&mut self) {
        text::clip(&mut self.classification.summary, 300);
        self.cycle
            .iter_mut()
            .map(|edge| &mut edge.at)
            .chain(self.threads.iter_mut().map(|thread| &mut thread.at))
            .for_each(Spot::shorten);
        self.threads.iter_mut().flat_map(|thread| thread.values.values_mut()).for_each(|value| text::clip(value, 50));
        self.busy.iter_mut().for_each(Spin::shorten);
        self.tasks.iter_mut().for_each(|task| text::clip(task, 200));
        self.output.shorten();
    }

    fn render(&self) -> String {
        let basis = if self.samples == 0 {
            String::new()
        } else {
            format!(" [{} of {}]", text::count(self.samples, "sample"), text::count(self.thread_count, "thread"))
        };
        let mut reply = format!("{}: {}{basis}\n", self.classification.category, self.classification.summary);
        for edge in &self.cycle {
            let since = edge.held_since_line.map_or(String::new(), |line| format!(" since line {line}"));
            reply += &format!(
                "thread {} holds {}{since}, waits for {} at {}\n{}",
                edge.thread,
                edge.holds,
                edge.waits_for,
                edge.at.render(),
                edge.at.code_line()
            );
        }
        reply.extend(self.busy.iter().map(Spin::render));
        for thread in &self.threads {
            let alike = if thread.alike == 0 { String::new() } else { format!(" and {} more", thread.alike) };
            let facts = thread
                .holder
                .iter()
                .cloned()
                .chain(thread.values.iter().map(|(name, value)| format!("{name} = {value}")));
            let facts: String = facts.map(|fact| format!("; {fact}")).collect();
            reply += &format!(
                "thread {}{alike}: {} at {}{facts}\n{}",
                thread.thread,
                thread.waits_for,
                thread.at.render(),
                thread.at.code_line()
            );
        }
        reply.extend(self.tasks.iter().map(|task| format!("a task waits at {task}\n")));
        reply + &self.output.render("") + &self.notes.iter().map(|note| format!("note: {note}\n")).collect::<String>()
    }
}
