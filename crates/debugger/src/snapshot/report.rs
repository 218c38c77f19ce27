//! A snapshot as the caller reads it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolkit::{Report, text};

use crate::breakpoints::BreakpointReport;
use crate::changes::{Change, narrow_write};
use crate::output::Excerpt;
use crate::run::{Frame, Run};

const MAX_VALUE: usize = 160;
const MAX_OLD_VALUE: usize = 60;
const MAX_LINE: usize = 160;
const MAX_NAMES: usize = 30;
const FEW_NAMES: usize = 8;
/// A value this short is worth repeating.
const SHORT_VALUE: usize = 40;
/// How much of a long value is kept ahead of the place where it changed.
const LEAD_IN: usize = 20;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FrameReport {
    /// The index that `inspect` takes.
    pub frame: usize,
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
}

impl FrameReport {
    pub fn of(run: &Run, frame: &Frame, index: usize) -> Self {
        let file = frame.file.as_ref().map(|file| run.program.sources.display(file));
        Self {
            frame: index,
            function: frame.function.clone(),
            line: file.as_ref().map(|_| frame.line),
            file,
            repeats: None,
        }
    }

    pub fn place(&self) -> String {
        const ROOM: usize = 100;
        let mut function = self.function.clone();
        // The end of a long name tells the most, so its type arguments go first, from the innermost out.
        let (is_long, arguments) = (function.len() > ROOM, crate::pattern!(r"([A-Za-z0-9_}])<[^<>]*>"));
        while is_long && arguments.is_match(&function) {
            function = arguments.replace_all(&function, "$1").into();
        }
        let function = text::clipped(&function, ROOM);
        match self.file.as_ref().zip(self.line) {
            Some((file, line)) => format!("{file}:{line} in {function}"),
            None => Self::without_source(&function),
        }
    }

    /// A frame that stands for a state, such as "the event loop", is no code whose source could be missing.
    pub fn without_source(function: &str) -> String {
        let is_state = function.starts_with("the ") || function.starts_with("a ");
        if is_state { function.into() } else { format!("{function} (no source)") }
    }

    pub fn render(&self) -> String {
        let repeats = self.repeats.map_or(String::new(), |count| format!(" ({count} frames)"));
        format!("#{} {}{repeats}\n", self.frame, self.place())
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub session_id: String,
    pub state: String,
    /// Counts the session's stops, for `fromStop`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<u64>,
    /// The session shows a value only when asked. Its caller has the tools that each make one move, and no others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub names_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breakpoint_ids: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The library function that this line is in the middle of calling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// The line that a watch caught writing. The program stands just after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_at: Option<usize>,
    /// Given when there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<i64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code_starts_at: Option<usize>,
    pub variables: IndexMap<String, String>,
    /// The earlier values of those that changed.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub was: IndexMap<String, String>,
    /// Where an earlier value is too long to give whole, the parts that differ.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub changed_parts: IndexMap<String, Vec<Change>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_variables: Vec<String>,
    pub stack: Vec<FrameReport>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stack_is_cut: bool,
    /// A step stayed in its frame, so the text leaves out the callers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_same_callers: bool,
    /// The frames past this one's caller are those of the last stop.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_same_outer_frames: bool,
    /// The last stop named all of a long list of other variables, so the text leaves it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_same_names: bool,
    /// Long values that the last stop showed just so. The text only names them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchanged: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// Those that are new, have moved or bound, or were never hit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breakpoints: Vec<BreakpointReport>,
    #[serde(flatten)]
    pub output: Excerpt,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Snapshot {
    /// Marks what the stop before this one has told already. `show` was asked for, and is told again.
    pub(super) fn mark_repeats(&mut self, last: &Self, show: &[String]) {
        let frame = |stop: &Self| (stop.pid, stop.thread, stop.function.clone(), stop.callers());
        if frame(self) == frame(last) {
            let is_repeat = |(name, value): &(&String, &String)| {
                value.len() > SHORT_VALUE && last.variables.get(*name) == Some(value) && !show.contains(name)
            };
            self.unchanged = self.variables.iter().filter(is_repeat).map(|(name, _)| name.clone()).collect();
            self.has_same_callers = true;
            let is_known = |name: &String| last.other_variables.contains(name) || last.variables.contains_key(name);
            self.has_same_names =
                !self.names_only && self.other_variables.len() > FEW_NAMES && self.other_variables.iter().all(is_known);
        } else {
            self.mark_same_outer_frames(last);
        }
    }

    pub(super) fn mark_same_outer_frames(&mut self, last: &Self) {
        if (self.pid, self.thread) == (last.pid, last.thread) {
            let places = |frames: &[FrameReport]| frames.iter().map(|frame| (frame.place(), frame.repeats)).collect();
            let (outer, known): (Vec<_>, Vec<_>) =
                (places(self.stack.get(2..).unwrap_or_default()), places(&last.stack));
            let is_tail = |tail: &[_]| {
                tail == outer
                    || self.stack_is_cut && tail.starts_with(&outer)
                    || last.stack_is_cut && outer.starts_with(tail)
            };
            self.has_same_outer_frames =
                outer.len() >= 2 && (0..known.len().saturating_sub(1)).any(|at| is_tail(&known[at..]));
        }
    }

    fn callers(&self) -> String {
        let callers = self.stack.iter().filter(|frame| frame.frame > 0 || frame.repeats.is_some());
        let tool = if self.names_only { "list_variable_names" } else { "inspect" };
        let cut = self.stack_is_cut.then(|| format!("… deeper frames: {tool} with frame\n"));
        callers.map(FrameReport::render).chain(cut).collect()
    }

    fn headline(&self) -> String {
        let mut about = vec![format!("session {}", self.session_id)];
        about.extend(self.stop.map(|stop| format!("stop {stop}")));
        about.extend(self.pid.map(|pid| format!("pid {pid}")));
        about.extend(self.thread.map(|thread| format!("thread {thread}")));
        let what = match (self.state.as_str(), &self.signal, self.exit_code) {
            ("running", ..) if self.names_only => "still running; get_debug_status waits, pause_execution looks".into(),
            ("running", ..) => "still running; get_debug_status waits, resume with action pause looks".into(),
            ("exited", Some(signal), _) => format!("killed by {signal}"),
            ("exited", None, Some(code)) => format!("exited {code}"),
            ("exited", None, None) => "ended with no exit code".into(),
            _ => {
                let ids: String = self.breakpoint_ids.iter().map(|id| format!(" {id}")).collect();
                let reason = self.reason.as_deref().unwrap_or_default();
                let why =
                    if matches!(reason, "breakpoint" | "watch") { format!("{reason}{ids}") } else { reason.into() };
                let place = self.stack.first().map_or("an unknown place".into(), FrameReport::place);
                let inside = self
                    .inside
                    .as_ref()
                    .map_or(String::new(), |function| format!(", inside {}", text::clipped(function, 80)));
                format!("stopped ({why}) at {place}{inside}")
            }
        };
        format!("{what} [{}]\n", about.join(", "))
    }

    fn listing(&self) -> String {
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let margin = self.code.lines().filter(|line| !line.is_empty()).map(indent).min().unwrap_or(0);
        let numbered = (self.code_starts_at.unwrap_or(1)..).zip(self.code.lines()).filter(|(_, line)| !line.is_empty());
        let width = (self.code_starts_at.unwrap_or(1) + self.code.lines().count()).saturating_sub(1).to_string().len();
        numbered
            .map(|(number, line)| {
                format!("{number:width$}{} {}\n", if Some(number) == self.line { '>' } else { ' ' }, &line[margin..])
            })
            .collect()
    }
}

/// Whether a change shows in the start of a value or can be named, and so is worth telling though no line asks for it.
pub(super) fn is_plain_change(name: &str, old: &str, new: &str) -> bool {
    old != new
        && (old.bytes().take(MAX_VALUE).ne(new.bytes().take(MAX_VALUE))
            || narrow_write(name, Some(old), new).iter().all(|change| change.path != name))
}

/// The parts of a long value that changed: its fields or items, or else the text from where it differs.
fn changed_parts(name: &str, old: &str, new: &str) -> Option<Vec<Change>> {
    let mut changes = narrow_write(name, Some(old), new);
    if changes.iter().any(|change| change.path == name) {
        changes = vec![Change { path: name.into(), old: Some(old.into()), new: new.into() }];
    }
    for Change { old, new, .. } in &mut changes {
        if let Some(old) = old {
            let same = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
            if same > SHORT_VALUE && old.len() > MAX_OLD_VALUE {
                let near = old.floor_char_boundary(same - LEAD_IN);
                let from = old[near..old.floor_char_boundary(same)].find(' ').map_or(near, |space| near + space + 1);
                old.replace_range(..from, "…");
                if same > MAX_VALUE - LEAD_IN && new.len() > MAX_VALUE {
                    new.replace_range(..from, "…");
                }
            }
            text::clip(old, MAX_OLD_VALUE);
        }
        text::clip(new, MAX_VALUE);
    }
    changes
        .iter()
        .any(|change| change.path != name || change.old.as_ref().is_some_and(|old| old.starts_with('…')))
        .then_some(changes)
}

impl Report for Snapshot {
    fn shorten(&mut self) {
        for (name, old) in self.was.iter().filter(|(_, old)| old.len() > MAX_OLD_VALUE) {
            let new = self.variables.get(name).filter(|new| *new != old);
            self.changed_parts.extend(new.and_then(|new| Some((name.clone(), changed_parts(name, old, new)?))));
        }
        self.variables.values_mut().for_each(|value| text::clip(value, MAX_VALUE));
        self.was.values_mut().for_each(|value| text::clip(value, MAX_OLD_VALUE));
        self.detail.iter_mut().chain(&mut self.notes).for_each(|detail| text::clip(detail, 500));
        self.code = self.code.lines().map(|line| text::clipped(line, MAX_LINE)).collect::<Vec<_>>().join("\n");
        if self.other_variables.len() > MAX_NAMES {
            let more = self.other_variables.drain(MAX_NAMES..).count();
            self.other_variables.push(format!("… {more} more"));
        }
        self.output.shorten();
    }

    fn render(&self) -> String {
        let mut reply = self.headline();
        reply.extend(self.detail.iter().map(|detail| format!("{detail}\n")));
        reply += &self.listing();
        let line = |name: &str, value: &str, old: Option<&String>| {
            format!("{name} = {value}{}\n", old.map_or(String::new(), |old| format!(" (was {old})")))
        };
        for (name, value) in self.variables.iter().filter(|(name, _)| !self.unchanged.contains(name)) {
            let Some(parts) = self.changed_parts.get(name) else {
                reply += &line(name, value, self.was.get(name));
                continue;
            };
            if !self.has_same_callers && parts.iter().all(|part| part.path != *name) {
                reply += &line(name, value, None);
            }
            reply.extend(parts.iter().map(|part| line(&part.path, &part.new, part.old.as_ref())));
        }
        if !self.unchanged.is_empty() {
            reply += &format!("shown before: {}\n", self.unchanged.join(", "));
        }
        if self.has_same_names {
            reply += "also: as before\n";
        } else if !self.other_variables.is_empty() {
            reply += &format!(
                "{}: {}\n",
                if self.names_only { "in scope" } else { "also" },
                self.other_variables.join(", ")
            );
        }
        if self.has_same_outer_frames {
            let near = self.stack.iter().take(2).filter(|frame| frame.frame > 0 || frame.repeats.is_some());
            reply.extend(near.map(FrameReport::render).chain(["… outer frames as before\n".into()]));
        } else if !self.has_same_callers {
            reply += &self.callers();
        }
        reply.extend(self.breakpoints.iter().map(|breakpoint| breakpoint.render(self.state == "exited")));
        reply += &self.output.render(" (get_debug_output)");
        reply.extend(self.notes.iter().map(|note| format!("note: {note}\n")));
        reply
    }
}
