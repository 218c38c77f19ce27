//! A snapshot: why the program stopped and where, the values that the nearby lines use, the stack, and new output.

mod report;

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use host::process::signal_name;
use host::{Result, lock};
use indexmap::IndexMap;

pub use report::{FrameReport, Snapshot};

use crate::output::Excerpt;
use crate::run::{End, Frame, Phase, Probe, RETURNED, Run, Stop};
use crate::session::{Seen, Session};
use crate::source::SourceFile;

const LINES_BEFORE: usize = 3;
const LINES_AFTER: usize = 2;
const MAX_VARIABLES: usize = 24;
const MAX_STACK: usize = 10;
const OUTPUT_LINES: usize = 12;
/// How many frames' values are remembered, to say what changed on coming back to one.
const REMEMBERED_FRAMES: usize = 32;

impl Session {
    /// `show` are further expressions to read.
    pub async fn snapshot(&self, phase: Phase, show: &[String]) -> Result<Snapshot> {
        let mut snapshot = self.snapshot_after(&self.seen, phase, show).await?;
        snapshot.notes.extend(self.run().take_notes());
        Ok(snapshot)
    }

    /// A snapshot for an onlooker. The caller's next one still tells all that is new to the caller.
    pub async fn peek(&self, phase: Phase) -> Result<Snapshot> {
        // A stop has no number until the caller has been shown it.
        let is_shown = matches!(&phase, Phase::Stopped(stop) if self.has_shown(stop));
        let stop = is_shown.then(|| lock(&self.seen).stops);
        Ok(Snapshot { stop, ..self.snapshot_after(&Mutex::default(), phase, &[]).await? })
    }

    async fn snapshot_after(&self, seen: &Mutex<Seen>, phase: Phase, show: &[String]) -> Result<Snapshot> {
        let run = self.run();
        let mut snapshot = Snapshot { session_id: self.id.clone(), state: "running".into(), ..Snapshot::default() };
        snapshot.names_only = self.names_only.load(Ordering::Relaxed);
        match &phase {
            Phase::Running => {}
            Phase::Ended(End::Lost(problem)) => return Err(problem.clone()),
            Phase::Ended(End::Exited(exit)) => {
                run.program.check_test_name()?;
                (snapshot.state, snapshot.reason) =
                    ("exited".into(), Some(if exit.signal.is_some() { "signal" } else { "exit" }.into()));
                (snapshot.exit_code, snapshot.signal) = (exit.code, exit.signal.map(signal_name));
            }
            Phase::Stopped(stop) => {
                let described = Self::describe_stop(seen, &run, stop, show, &mut snapshot).await;
                // Only now: a call that is cancelled on the way has shown nothing.
                let mut seen = lock(seen);
                let earlier = seen.stops;
                snapshot.stop = Some(seen.show(stop));
                described?;
                let is_next = |last: &Snapshot| last.stop == Some(earlier) && seen.stops > earlier;
                match seen.snapshot.as_ref().filter(|last| is_next(last)) {
                    Some(last) if stop.reason == "step" => snapshot.mark_repeats(last, show),
                    Some(last) if stop.reason == "breakpoint" => snapshot.mark_same_outer_frames(last),
                    _ => {}
                }
                seen.snapshot = Some(snapshot.clone());
            }
        }
        self.touch();
        let mut seen = lock(seen);
        seen.unanswered = None;
        if !run.hides_output() {
            let page = run.output.tail(seen.output_cursor, OUTPUT_LINES);
            (seen.output_cursor, snapshot.output) = (page.next_cursor, Excerpt::from(&page));
        }
        if run.is_read_only() && seen.stops <= 1 {
            snapshot.notes.push("A person's session: read-only (variables and paths) until they turn on drive.".into());
        }
        for report in lock(&run.breakpoints).reports(&run.program) {
            let description = (report.at.clone(), report.state.clone());
            let is_news = seen.breakpoints.insert(report.id, description.clone()) != Some(description);
            let is_plain_hit = snapshot.breakpoint_ids.contains(&report.id) && report.moved_from.is_none();
            let is_missed = matches!(phase, Phase::Ended(_)) && report.hits < report.hit_count.unwrap_or(1);
            if is_news && !is_plain_hit || is_missed {
                snapshot.breakpoints.push(report);
            }
        }
        Ok(snapshot)
    }

    async fn describe_stop(
        seen: &Mutex<Seen>,
        run: &Run,
        stop: &Stop,
        show: &[String],
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        let shown = stop.shown();
        (snapshot.state, snapshot.reason) = ("stopped".into(), Some(stop.reason.clone()));
        (snapshot.detail, snapshot.signal) = (stop.detail.clone(), stop.signal.clone());
        if let Some(condition) = run.persons_breakpoint(stop) {
            let condition = condition.map_or(String::new(), |condition| format!(", if {condition}"));
            snapshot.detail = Some(format!("The person's breakpoint{condition}"));
        }
        let listed: Vec<u32> =
            lock(&run.breakpoints).all.iter().filter(|wanted| wanted.is_listed()).map(|wanted| wanted.id).collect();
        snapshot.breakpoint_ids = stop.breakpoints.iter().copied().filter(|id| listed.contains(id)).collect();
        snapshot.pid =
            run.has_several_processes().then(|| stop.link.pid.load(Ordering::Relaxed)).filter(|pid| *pid != 0);
        snapshot.thread = (run.threads(&stop.link).await?.len() > 1).then_some(stop.thread);
        (snapshot.stack, snapshot.stack_is_cut) = stack_report(run, &shown, stop.stack.is_whole);
        let Some(frame) = shown.first() else { return Ok(()) };
        snapshot.inside = stop
            .stack
            .frames
            .iter()
            .take_while(|inner| inner.level < frame.level)
            .last()
            .map(|inner| inner.function.clone());
        snapshot.inside.take_if(|_| {
            matches!(stop.reason.as_str(), "panic" | "assertion")
                || !stop.breakpoints.is_empty() && stop.reason == "exception"
        });
        let place = FrameReport::of(run, frame, 0);
        (snapshot.file, snapshot.line, snapshot.function) = (place.file, place.line, Some(place.function));

        let mut probe = Probe::new(run, &stop.link, stop.thread, (*frame).clone()).at(stop);
        let source = frame.file.as_ref().and_then(|file| run.program.sources.read(file).ok());
        let mut wanted: Vec<String> = Vec::new();
        if let Some(source) = &source {
            let lines = window(source, frame.line);
            snapshot.code_starts_at = Some(*lines.start());
            snapshot.code = lines
                .clone()
                .map(|line| toolkit::text::clipped(source.line(line), 4000))
                .collect::<Vec<_>>()
                .join("\n");
            let nearest_first = std::iter::once(frame.line).chain(lines);
            wanted = nearest_first.flat_map(|line| source.names(line)).chain(["this"]).map(Into::into).collect();
        }
        probe.needed.clone_from(&wanted);
        probe.wants_uncut = !snapshot.names_only;
        let mut values = match probe.locals().await {
            // An adapter may refuse where it knows no function, and the stop is still worth telling.
            Err(problem) if source.is_none() && matches!(run.phase(), Phase::Stopped(_)) => {
                run.note(format!("No variables: {problem}"));
                Default::default()
            }
            values => values?,
        };
        let _a_lost_adapter_shows_below = run.learn_secrets(stop).await;
        if let Some(source) = &source {
            read_globals(&mut probe, source, &wanted, &mut values).await?;
        }
        for expression in show {
            values.insert(expression.clone(), probe.evaluate(expression, None).await?);
        }

        let key = (stop.thread, stop.stack.depth(), frame.function.clone());
        let before = {
            let remembered = &mut lock(seen).values;
            let before = remembered.shift_remove(&key);
            remembered.insert(key, values.clone());
            remembered.drain(..remembered.len().saturating_sub(REMEMBERED_FRAMES));
            before
        };
        let has_news = |(name, value): &(&String, &String)| match &before {
            _ if *name == RETURNED => true,
            Some(before) => before
                .get(*name)
                .is_none_or(|old| report::is_plain_change(name, old, value) || old != *value && wanted.contains(name)),
            None => false,
        };
        let changed = values.iter().filter(has_news).map(|(name, _)| name);
        let unasked = changed.chain(&wanted).take(if snapshot.names_only { 0 } else { usize::MAX });
        for name in show.iter().chain(unasked) {
            if let Some(value) = values.get(name).filter(|_| snapshot.variables.len() < MAX_VARIABLES + show.len()) {
                snapshot.variables.insert(name.clone(), value.clone());
                let old =
                    before.as_ref().and_then(|before| before.get(name)).filter(|old| *old != value && name != RETURNED);
                snapshot.was.extend(old.map(|old| (name.clone(), old.clone())));
            }
        }
        if let Some(write) = &stop.write {
            let source = write.file.as_ref().and_then(|file| run.program.sources.read(file).ok());
            let place = source.map(|source| {
                format!(
                    "{}:{}  {}",
                    run.program.sources.display(&source.path),
                    write.line,
                    source.line(write.line).trim()
                )
            });
            snapshot.detail = Some(format!(
                "{} was written by {}",
                write.expression,
                place.as_deref().unwrap_or("code without source")
            ));
            snapshot.written_at = Some(write.line);
            snapshot.variables.insert_before(0, write.expression.clone(), write.new.clone());
            snapshot.was.insert(write.expression.clone(), write.old.clone());
        }
        let names = values.into_keys().chain(probe.unread);
        snapshot.other_variables =
            names.filter(|name| !snapshot.variables.contains_key(name) && name != RETURNED).collect();
        Ok(())
    }
}

/// A few lines around one, within its function.
fn window(source: &SourceFile, line: usize) -> std::ops::RangeInclusive<usize> {
    let owner = |line| source.function_at(line).map(|function| function.line);
    let belongs = |other: &usize| owner(*other) == owner(line) && (1..=source.line_count()).contains(other);
    let has_text = |other: &usize| !source.line(*other).is_empty();
    let first = (line.saturating_sub(LINES_BEFORE)..line).rev().take_while(belongs).filter(has_text).last();
    let last = (line + 1..=line + LINES_AFTER).take_while(belongs).filter(has_text).last();
    first.unwrap_or(line)..=last.unwrap_or(line)
}

/// Adds the file's globals that are mentioned.
async fn read_globals(
    probe: &mut Probe<'_>,
    source: &SourceFile,
    mentioned: &[String],
    values: &mut IndexMap<String, String>,
) -> Result<()> {
    for name in source.globals().iter().filter(|name| mentioned.contains(name)).take(MAX_VARIABLES) {
        if !values.contains_key(name) {
            let value = probe.evaluate(name, None).await?;
            values.extend((!value.starts_with("<error")).then(|| (name.clone(), value)));
        }
    }
    Ok(())
}

/// The frames with runs of the same one folded, and whether there are more.
pub fn stack_report(run: &Run, frames: &[&Frame], is_whole: bool) -> (Vec<FrameReport>, bool) {
    let mut reports: Vec<FrameReport> = Vec::new();
    for same in frames.chunk_by(|a, b| a.function == b.function && a.line == b.line) {
        let index = reports.last().map_or(0, |last| last.frame + last.repeats.unwrap_or(1));
        match same {
            [first, _, _, _, ..] => {
                reports.push(FrameReport { repeats: Some(same.len()), ..FrameReport::of(run, first, index) })
            }
            few => reports.extend(few.iter().enumerate().map(|(at, frame)| FrameReport::of(run, frame, index + at))),
        }
    }
    let is_cut = !is_whole || reports.len() > MAX_STACK;
    reports.truncate(MAX_STACK);
    (reports, is_cut)
}
