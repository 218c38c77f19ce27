//! Adds up sampled stacks.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use debugger::source::Sources;

use crate::collector::Listener;

pub struct Frame {
    pub file: Option<PathBuf>,
    pub line: usize,
    pub function: String,
}

#[derive(Default)]
pub struct Weight {
    pub own: u64,
    pub total: u64,
    pub blocks: u64,
    /// The library function that most of a line's weight was in.
    pub inside: HashMap<String, u64>,
}

/// Weights by project line and function. What a library does counts for the project line that called it.
pub struct Tally {
    pub sources: Arc<Sources>,
    is_project: HashMap<PathBuf, bool>,
    pub samples: u64,
    pub waiting: u64,
    pub total: u64,
    pub lines: HashMap<(Option<PathBuf>, usize), Weight>,
    pub functions: HashMap<(Option<PathBuf>, String), Weight>,
}

impl Tally {
    pub fn new(sources: Arc<Sources>) -> Self {
        let (is_project, lines, functions) = Default::default();
        Self { sources, is_project, samples: 0, waiting: 0, total: 0, lines, functions }
    }

    pub fn is_project(&mut self, file: &Path) -> bool {
        *self.is_project.entry(file.into()).or_insert_with(|| self.sources.is_project(file))
    }

    pub fn add(&mut self, weight: u64, blocks: u64, stack: &[Frame]) {
        let mut is_project = |file: &Path| self.is_project(file);
        let project: Vec<usize> =
            (0..stack.len()).filter(|at| stack[*at].file.as_deref().is_some_and(&mut is_project)).collect();
        let is_ours = |frame: &Frame| {
            frame.file.as_ref().is_some_and(|file| file.to_string_lossy().contains(debugger::adapter::support::MARKER))
        };
        let at = project.first().copied().unwrap_or(0);
        let Some(top) = stack.get(at).filter(|_| !is_ours(&stack[0])) else { return };
        (self.samples, self.total) = (self.samples + blocks.max(1), self.total + weight);
        let line = self.lines.entry((top.file.clone(), top.line)).or_default();
        (line.own, line.blocks) = (line.own + weight, line.blocks + blocks);
        if let Some(callee) =
            at.checked_sub(1).map(|callee| &stack[callee]).filter(|callee| !callee.function.is_empty())
        {
            *line.inside.entry(callee.function.clone()).or_default() += weight;
        }
        self.functions.entry((top.file.clone(), top.function.clone())).or_default().own += weight;
        let callers: HashSet<_> =
            project.iter().chain([&at]).map(|at| (stack[*at].file.clone(), stack[*at].function.clone())).collect();
        callers.into_iter().for_each(|caller| self.functions.entry(caller).or_default().total += weight);
    }
}

pub fn read_number(fields: &mut dyn Iterator<Item = &str>) -> u64 {
    fields.next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// A file, a line and a function for each frame, innermost first.
pub fn read_stack(fields: &mut dyn Iterator<Item = &str>) -> Vec<Frame> {
    let frame = || {
        let file = Some(fields.next()?).filter(|file| !file.is_empty()).map(Into::into);
        Some(Frame { file, line: fields.next()?.parse().ok()?, function: fields.next()?.into() })
    };
    std::iter::from_fn(frame).collect()
}

impl Listener for Tally {
    fn record(&mut self, kind: &str, fields: &mut dyn Iterator<Item = &str>) -> bool {
        let (weight, blocks) = (read_number(fields), if kind == "A" { read_number(fields) } else { 0 });
        let stack = read_stack(fields);
        if kind == "M" {
            (self.samples, self.total, self.lines) = Default::default();
        }
        self.add(weight, blocks, &stack);
        false
    }
}
