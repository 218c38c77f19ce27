//! Keeps the calls that are worth showing: the first few and the last line by line, the deepest of a recursion, the
//! last that raised, and the next few by their arguments and result alone. With a limit, just that many from the start.

use std::collections::{BTreeMap, HashMap};

use super::folding::{Folder, Shape, Step};
use super::report::{CallReport, CallsReport};
use super::{Changes, Event, Observer};
use crate::site::Site;
use debugger::changes::{self, Change};
use debugger::source::language::JAVASCRIPT;

const DEFAULT_DETAILED: usize = 3;
const MAX_DETAILED: usize = 100;
const BRIEF: usize = 16;

struct Story {
    report: CallReport,
    site: usize,
    /// Its place among the calls that were followed.
    rank: usize,
    values: HashMap<String, String>,
    /// The line that is running.
    step: Option<Step>,
    folder: Folder,
    /// The expressions in `show` that have failed at every line so far.
    unread: Changes,
}

pub struct Stories {
    sites: Vec<(Site, Shape)>,
    limit: Option<usize>,
    followed: usize,
    active: HashMap<u64, Story>,
    kept: BTreeMap<u64, CallReport>,
    /// The last, the deepest and the last that raised.
    notable: [Option<CallReport>; 3],
}

impl Stories {
    pub fn new(sites: &[Site], limit: Option<usize>) -> Self {
        let shaped = |site: &Site| Some((site.clone(), Shape::of(&site.spot.file, site.spot.function.as_ref()?)));
        Self {
            sites: sites.iter().filter_map(shaped).collect(),
            limit: limit.map(|limit| limit.clamp(1, MAX_DETAILED)),
            followed: 0,
            active: HashMap::new(),
            kept: BTreeMap::new(),
            notable: Default::default(),
        }
    }

    fn begin(&mut self, index: usize, mut report: CallReport, changes: Changes) {
        let Some((site, _)) = self.sites.get(index) else { return };
        report.function = site.spot.function.as_ref().map(|function| function.name.clone()).unwrap_or_default();
        let (file, first) = (&site.spot.file, site.spot.line);
        let header = first..=site.spot.function.as_ref().map_or(first, |function| file.body_start(function));
        // A compiled function first stops past the locals that it declares with no value.
        let is_local = |name: &str| {
            file.language.has_unset_locals
                && !matches!(name, "this" | "self")
                && !header.clone().any(|line| file.mentions(line, name))
        };
        // A closure has all that its neighbours captured, which in a bundle is the whole library.
        let lines = first..=site.spot.function.as_ref().map_or(first, |function| function.end);
        let is_unused = |name: &str| {
            file.language == &JAVASCRIPT
                && name != "this"
                && !lines.clone().any(|line| name.split('$').all(|part| part.is_empty() || file.mentions(line, part)))
        };
        let is_argument = |(name, value): &&(String, String)| match site.columns.contains(name) {
            true => !site.unasked.contains(name) && !value.starts_with("<error"),
            false => !is_local(name) && !is_unused(name),
        };
        report.arguments = changes.iter().filter(is_argument).cloned().collect();
        // A plain name that fails is a local of a branch that this call did not take.
        let is_unread = |(name, value): &&(String, String)| {
            value.starts_with("<error") && name.contains(['(', '[']) && !site.unasked.contains(name)
        };
        let story = Story {
            unread: changes.iter().filter(is_unread).cloned().collect(),
            report,
            site: index,
            rank: self.followed,
            values: changes.into_iter().collect(),
            step: None,
            folder: Folder::default(),
        };
        self.followed += 1;
        self.active.insert(story.report.call, story);
    }

    fn end(&mut self, mut story: Story) {
        story.close_step(&self.sites[story.site]);
        let Story { mut report, rank, folder, site, unread, .. } = story;
        report.arguments.extend(unread.into_iter().filter(|_| !report.is_cut));
        (report.steps, report.site) = (folder.finish(), site);
        let key = |kind: usize, report: &CallReport| match kind {
            0 => Some(report.call),
            1 => Some(report.depth as u64).filter(|depth| *depth > 0),
            // An exception is raised in the innermost call that it passes through.
            _ => report.raised.as_ref().map(|_| report.call),
        };
        for (kind, slot) in self.notable.iter_mut().enumerate() {
            if key(kind, &report) > slot.as_ref().and_then(|kept| key(kind, kept)) {
                *slot = Some(report.clone());
            }
        }
        let detailed = self.limit.unwrap_or(DEFAULT_DETAILED);
        if rank < detailed + BRIEF {
            report.steps.truncate(if rank < detailed { usize::MAX } else { 0 });
            self.kept.insert(report.call, report);
        }
    }

    pub fn report(&mut self) -> CallsReport {
        for (_, mut story) in std::mem::take(&mut self.active) {
            story.report.is_unfinished = true;
            self.end(story);
        }
        let mut kept = std::mem::take(&mut self.kept);
        kept.extend(std::mem::take(&mut self.notable).into_iter().flatten().map(|report| (report.call, report)));
        let mut calls: Vec<CallReport> = kept.into_values().collect();
        let has_threads = calls.iter().any(|call| call.thread != calls[0].thread);
        for call in &mut calls {
            call.thread.take_if(|_| !has_threads);
            let file = &self.sites[call.site].0.spot.file;
            call.visit_steps(&mut |step| step.code = step.round_count.is_none().then(|| file.statement(step.line)));
        }
        let mut report = CallsReport { calls, are_lines_left_out: false };
        report.give_code_once();
        report
    }
}

/// The variables that a statement starts by assigning to.
fn assigned(code: &str) -> Vec<&str> {
    let assignment = debugger::pattern!(
        r"(?-u)^(?:[\w:<>\[\]]+[ *&]+)*(\$?\w+(?:, *\$?\w+)*)(?:: [\w |&<>\[\],.]+)? *(?:[-+*/%|&^:]|<<|>>)?=(?: |[\w(]|$)"
    );
    let is_conditional =
        debugger::pattern!(r"(?-u)^(?:if|elif|else|while|for|case|return|assert|switch)\b").is_match(code);
    let names = assignment.captures(code).and_then(|found| found.get(1)).filter(|_| !is_conditional);
    names.map_or(Vec::new(), |names| names.as_str().split(',').map(str::trim).collect())
}

/// Whether a local that comes into view after this line was declared with no value, and still has none.
fn is_unwritten(site: &Site, name: &str, line: usize) -> bool {
    let (file, Some(function)) = (&site.spot.file, &site.spot.function) else { return false };
    let is_bare = |code: &str| code.contains(';') && !code.contains(['=', '(', '{']) && !code.starts_with("static");
    file.language.has_unset_locals
        && !(line..=file.statement_end(line)).any(|at| file.mentions(at, name))
        && !site.columns.iter().any(|column| column == name)
        && (function.line..=function.end)
            .find(|at| file.mentions(*at, name))
            .is_some_and(|at| at > line && is_bare(file.code(at)))
}

impl Story {
    /// What a line assigns is news even if the variable held it already. A line that leads to a handler assigned nothing.
    fn add_unchanged(&mut self, site: &Site, next_line: usize) {
        let (Some(step), file) = (&mut self.step, &site.spot.file) else { return };
        let handler = debugger::pattern!(r"(?-u)^(?:\} *)?(?:catch|except|rescue|ensure|finally|with)\b");
        let has_raised = next_line != file.statement_end(step.line) + 1
            && [next_line, next_line.saturating_sub(1)].iter().any(|line| handler.is_match(file.code(*line)));
        for name in assigned(file.code(step.line)).into_iter().filter(|_| !has_raised) {
            let is_told = step.changed.keys().any(|own| own.split(['.', '[', '-', '(', ')']).any(|part| part == name));
            if let Some(value) = self.values.get(name).filter(|value| !is_told && !value.starts_with("<opt")) {
                step.changed.insert(name.into(), value.clone());
            }
        }
    }

    fn close_step(&mut self, (site, shape): &(Site, Shape)) {
        // A lone brace runs nothing that a reader knows of.
        let says_something =
            |step: &Step| !step.changed.is_empty() || !matches!(site.spot.file.code(step.line), "{" | "}" | "};");
        if let Some(step) = self.step.take().filter(says_something) {
            self.folder.push(step, shape);
        }
    }
}

impl Observer for Stories {
    fn limit(&self) -> Option<usize> {
        self.limit
    }

    fn can_skip_lines(&self) -> bool {
        self.limit.is_none()
    }

    fn forget(&mut self, call: u64, name: &str) {
        self.active.get_mut(&call).and_then(|story| story.values.remove(name));
    }

    fn see(&mut self, call: u64, event: Event, changes: Changes) {
        if let Event::Begin { site, number, thread, depth } = event {
            let thread =
                Some(thread.split_once(' ').map_or(thread.clone(), |(pid, name)| format!("{name}, pid {pid}")));
            return self.begin(site, CallReport { call: number, thread, depth, ..CallReport::default() }, changes);
        }
        let Some(story) = self.active.get_mut(&call) else { return };
        let site @ (_, shape) = &self.sites[story.site];
        story.unread.retain(|(own, _)| changes.iter().all(|(name, value)| name != own || value.starts_with("<error")));
        let mut parts = Vec::new();
        for (name, value) in changes.into_iter().filter(|(_, value)| !value.starts_with("<error: Name")) {
            let is_garbage = |step: &Step| !story.values.contains_key(&name) && is_unwritten(&site.0, &name, step.line);
            if let Some(step) = story.step.as_ref().filter(|step| !is_garbage(step)) {
                // While a line waits, other tasks and threads run.
                let (code, root) =
                    (site.0.spot.file.code(step.line), name.split(['.', '[']).next().unwrap_or_default());
                let is_elsewhere = !code.contains(root)
                    && debugger::pattern!(r"(?-u)\b(await|yield|sleep|join|wait|acquire|lock)\b").is_match(code);
                let narrowed = changes::narrow_write(&name, story.values.get(&name).map(String::as_str), &value);
                let mark = if is_elsewhere { "(meanwhile) " } else { "" };
                parts.extend(narrowed.into_iter().map(|part| Change { path: format!("{mark}{}", part.path), ..part }));
            }
            story.values.insert(name, value);
        }
        if let Some(step) = &mut story.step {
            // What the line itself names may be a second variable.
            let code = site.0.spot.file.code(step.line);
            changes::drop_aliases(&mut parts, |path| code.contains(path));
            step.changed.extend(parts.into_iter().map(|part| (part.path, part.new)));
        }
        match event {
            Event::Begin { .. } => {}
            Event::Line(line) => {
                // A statement of several lines is one step.
                let start = shape.statement(line);
                if !story
                    .step
                    .as_ref()
                    .is_some_and(|step| step.line == start && (start != line || !shape.holds_whole_loop(start)))
                {
                    story.add_unchanged(&site.0, line);
                    story.close_step(site);
                    story.step = Some(Step { line: start, ..Step::default() });
                }
            }
            Event::Yield(value) => story.step.iter_mut().for_each(|step| step.yielded = Some(value.clone())),
            Event::Skip => story.report.is_cut = true,
            Event::Return(_) | Event::Raise(_) => {
                (story.report.returned, story.report.raised) = match event {
                    Event::Raise(error) => (None, Some(error)),
                    Event::Return(value) => (value, None),
                    _ => (None, None),
                };
                if let Some(story) = self.active.remove(&call) {
                    self.end(story);
                }
            }
        }
    }
}
