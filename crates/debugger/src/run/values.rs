//! Reads variables and expressions in one frame, each as one bounded line. This file has the probe that stands in the
//! frame, and what all values have in common.

mod expressions;
mod line;
mod locals;
mod named;
mod path;
mod stand_ins;

use std::sync::atomic::Ordering;

use dap::Error;

pub use named::Named;
pub use path::parts_of;

use super::{Frame, Link, Run, Stop};
use crate::pattern;

/// What a frame's return value is called.
pub const RETURNED: &str = "(returned)";
/// What stands for a value that the compiler did not keep.
pub const OPTIMISED_OUT: &str = "<optimized out>";

/// Matches the name or hint of a scope that is not read with a frame's variables, in any case.
pub const NOT_LOCAL: &str = "global|register|static|module|exception";

/// How much of a value to show: levels of nesting, and the first item.
#[derive(Debug, Clone, Copy)]
pub struct Detail {
    pub depth: u32,
    pub start: u64,
}

pub fn failed_value(why: &str) -> String {
    // lldb draws a diagram around its message.
    let line = why.lines().find(|line| line.contains("error:")).or(why.lines().next()).unwrap_or_default();
    let line = line.trim_start_matches("Unable to evaluate expression: ");
    format!("<error: {}>", pattern!(r"^.*error: (<user expression [0-9]+>[:0-9]* )?").replace(line, "").trim())
}

/// The reason in a [`failed_value`].
pub fn failure_in(value: &str) -> Option<&str> {
    value.strip_prefix("<error: ")?.strip_suffix('>')
}

/// Whether a value, as some language prints it, counts as true.
pub fn is_true(value: &str) -> bool {
    const FALSE: &str = r#"0 0.0 0x0 0n false False None nil null NULL nullptr undefined NaN '' "" [] {} ()"#;
    !FALSE.split(' ').any(|word| word == value) && !value.starts_with("<error") && !value.starts_with("0 '")
}

pub struct Probe<'a> {
    run: &'a Run,
    link: &'a Link,
    thread: i64,
    pub frame: Frame,
    /// The function whose return value is news here. Adapters also list those of earlier and of library calls.
    pub left: Option<String>,
    /// The line is about to run for the first time, so what it declares is not set.
    is_arriving: bool,
    /// How many more lists of children may be fetched for the current value or frame.
    budget: usize,
    /// Names that `locals` reads even in a frame that has too many variables to read all.
    pub needed: Vec<String>,
    /// Those that it then left out.
    pub unread: Vec<String>,
    /// Has `locals` ask again for a value that the adapter has cut, so that a change at its far end shows.
    pub wants_uncut: bool,
}

impl<'a> Probe<'a> {
    pub fn new(run: &'a Run, link: &'a Link, thread: i64, frame: Frame) -> Self {
        Self {
            run,
            link,
            thread,
            frame,
            left: None,
            is_arriving: false,
            budget: 0,
            needed: vec![],
            unread: vec![],
            wants_uncut: false,
        }
    }

    /// Where the frame is the one that stopped, the stop tells how it got there.
    pub fn at(mut self, stop: &Stop) -> Self {
        if self.thread == stop.thread && self.frame.level == 0 {
            (self.left, self.is_arriving) =
                (stop.left.clone(), !stop.has_looped && !stop.is_failure() && stop.write.is_none());
        }
        self
    }

    async fn frame_id(&mut self) -> Result<i64, Error> {
        if self.frame.epoch != self.link.epoch.load(Ordering::Relaxed) {
            let fresh = self.run.frames(self.link, self.thread, self.frame.level, 1).await?;
            self.frame = fresh.into_iter().next().ok_or(Error::Refused("the frame has gone".into()))?;
        }
        Ok(self.frame.id)
    }

    /// A debugger may stop a function that is all on one line at its brace, where its arguments still hold garbage.
    fn is_too_early(&self) -> bool {
        let (Frame { file, line, column, function, .. }, program) = (&self.frame, &self.run.program);
        let source = file.as_ref().filter(|_| *column > 0 && program.language.has_unset_locals);
        let is_early = source.and_then(|file| program.sources.read(file).ok()).is_some_and(|source| {
            source.function_at(*line).is_some_and(|own| own.line == own.end)
                && source.line(*line).find('{') == Some(column - 1)
        });
        if is_early {
            let adapter = &self.run.adapter.name;
            self.run.note(format!("{adapter} stopped {function} before its arguments were in place. Put its body on a line of its own, or use another adapter."));
        }
        is_early
    }
}
