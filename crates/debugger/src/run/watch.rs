//! Watches. The profile's commands keep the watched place and its last value inside the debugger; this module starts
//! them where their expression is in scope, and reads what they caught.

use std::collections::BTreeSet;
use std::path::PathBuf;

use dap::Error;
use host::{RealPath, Result, lock};
use serde_json::json;

use super::{Frame, Link, Probe, Run, Stop};
use crate::adapter::Variables;
use crate::breakpoints::{Action, Request, Wanted, Watching};
use crate::source::{Place, Spot};

/// How much source is checked line by line, where the debugger has no watchpoints.
const MAX_CHECKED_LINES: usize = 5000;
/// For a local variable, a longer file has only that function checked.
const MAX_CHECKED_FOR_LOCAL: usize = 300;
/// The note on writes that could not be told apart.
pub const JOINT_WRITES: &str = "Some threads wrote at the same moment. Such a change is the joint effect of the threads that \
    a trace lists for it, as in 2|3, and its line and other values are those of one of them.";

#[derive(Debug, Clone)]
pub struct Write {
    pub expression: String,
    pub file: Option<PathBuf>,
    pub line: usize,
    pub old: String,
    pub new: String,
    /// Where it is not the stopped thread's alone, all that may have had a part in it.
    pub threads: BTreeSet<i64>,
}

/// The name that a path of fields and indexes starts at.
fn owner(expression: &str) -> &str {
    expression.split(['.', '[']).next().unwrap_or_default()
}

impl Run {
    /// Runs one of the profile's commands. A refusal is an answer too.
    pub(super) async fn command(
        &self,
        link: &Link,
        frame: &Frame,
        template: &str,
        variables: &Variables,
    ) -> Result<String, Error> {
        self.command_in(link, Some(frame), template, variables).await
    }

    /// Without a frame, the program may be running.
    pub(super) async fn command_in(
        &self,
        link: &Link,
        frame: Option<&Frame>,
        template: &str,
        variables: &Variables,
    ) -> Result<String, Error> {
        let mut arguments = json!({ "expression": variables.text(template), "context": "repl" });
        frame.into_iter().for_each(|frame| arguments["frameId"] = frame.id.into());
        let answer = match link.dap.request::<dap::Variable>("evaluate", arguments).await {
            Ok(answer) => answer.value,
            Err(Error::Refused(why)) => why,
            Err(error) => return Err(error),
        };
        // An echo of the command may come before this mark.
        Ok(answer.rsplit('\u{1d}').next().unwrap_or_default().trim().into())
    }

    /// Starts, in the frame that the caller sees, the watches that were given no location, or this one.
    pub async fn start_watches_here(&self) -> Result<()> {
        let Ok(stop) = self.stop() else { return Ok(()) };
        let Some(current) = stop.shown().first().copied() else { return Ok(()) };
        let is_inside = |spot: &Spot| {
            // One that was moved to its variable's scope has the rest of the function.
            let function = spot.function.as_ref().or_else(|| spot.file.function_at(spot.moved_from?));
            current.file.as_ref() == Some(&spot.file.path)
                && function.is_some_and(|function| (spot.line..=function.end).contains(&current.line))
        };
        let is_new = |wanted: &&Wanted| {
            wanted.request.watch.is_some()
                && wanted.watching == Watching::No
                && wanted.spot().is_none_or(|spot| {
                    is_inside(spot) || spot.line == current.line && current.file.as_ref() == Some(&spot.file.path)
                })
        };
        let (waiting, level): (Vec<Wanted>, _) =
            (lock(&self.breakpoints).all.iter().filter(is_new).cloned().collect(), current.level);
        for wanted in waiting {
            let frames = self.frames(&stop.link, stop.thread, level, 1).await.map_err(|error| self.problem(error))?;
            let Some(frame) = frames.first() else { continue };
            let source = frame.file.as_ref().and_then(|file| self.program.sources.read(file).ok());
            let here =
                source.map(|file| Place::Source(Spot { file, line: frame.line, moved_from: None, function: None }));
            lock(&self.breakpoints)
                .get(wanted.id)
                .into_iter()
                .for_each(|own| own.place = own.place.take().or(here.clone()));
            self.start_watch(&wanted, &stop, frame).await.map_err(|error| self.problem(error))?;
        }
        Ok(())
    }

    pub(super) async fn start_watch(&self, wanted: &Wanted, stop: &Stop, frame: &Frame) -> Result<(), Error> {
        let (link, expression) = (&stop.link, wanted.request.watch.as_deref().unwrap_or_default());
        let mut variables = self.variables.clone();
        variables.set("id", wanted.id).set("frame", frame.id).set("expression", expression).set("line", frame.line);
        variables.set("thread", stop.thread).set("level", frame.level);
        variables.set_path("file", frame.file.as_deref().unwrap_or("".as_ref()));
        self.drop_unwanted_watches(link, frame).await?;
        let others = lock(&link.watches).iter().filter(|id| **id != wanted.id).count();
        let answer = match &self.adapter.profile.watch {
            None => self.adapter.lacks_watches().to_string(),
            Some(how) if how.most.is_some_and(|most| others >= most) => {
                format!("the processor holds only {others} watches")
            }
            Some(how) => {
                if let Some(prepare) = how.prepare.as_ref().filter(|_| lock(&link.watches).is_empty()) {
                    self.command(link, frame, prepare, &variables).await?;
                }
                self.command(link, frame, &how.start, &variables).await?
            }
        };
        let watching = match answer.as_str() {
            "local" => Watching::Local,
            "lasting" => Watching::Lasting,
            why => {
                let (why, name) = (why.lines().last().unwrap_or_default(), owner(expression));
                let is_name = name.chars().all(|c| c.is_alphanumeric() || c == '_');
                let mut probe = Probe::new(self, link, stop.thread, frame.clone());
                self.note(match is_name && probe.read(name, None).await?.starts_with("<error") {
                    true => format!(
                        "Cannot watch {expression}: {}. Give as `at` a line where {name} is in scope.",
                        why.trim_end_matches('.')
                    ),
                    false => format!("Cannot watch {expression}: {why}"),
                });
                Watching::Failed
            }
        };
        lock(&link.watches).extend((watching != Watching::Failed).then_some(wanted.id));
        lock(&self.breakpoints).get(wanted.id).into_iter().for_each(|own| own.watching = watching);
        if wanted.watching == Watching::No && watching == Watching::Local && self.program.language.has_unset_locals {
            let is_local = Probe::new(self, link, stop.thread, frame.clone()).has_local(owner(expression)).await?;
            lock(&self.breakpoints).get(wanted.id).into_iter().for_each(|own| own.watches_member = !is_local);
        }
        if wanted.watching == Watching::No && watching != Watching::Failed {
            self.check_lines(expression, watching, stop, frame);
        }
        if wanted.watching == watching { Ok(()) } else { self.place(link).await }
    }

    /// Makes the watches' test the condition of each statement that could make the change: whole files while there is
    /// room, and else the functions that have the name.
    fn check_lines(&self, expression: &str, watching: Watching, stop: &Stop, frame: &Frame) {
        let Some(template) = self.adapter.profile.watch.as_ref().and_then(|how| how.line_condition.as_ref()) else {
            return;
        };
        let sources = &self.program.sources;
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let words = expression.split(|c| !is_word(c));
        let name = words.rev().find(|word| word.starts_with(|c: char| !c.is_ascii_digit())).unwrap_or_default();
        // Elsewhere that name is another variable, and what a callee changes shows when it returns.
        let is_local = watching == Watching::Local && expression.trim_start_matches('$').chars().all(is_word);
        let frames = std::iter::once(frame).chain(stop.shown());
        let on_stack = frames.filter_map(|frame| sources.read(frame.file.as_ref()?).ok());
        let named = if is_local { Vec::new() } else { sources.files_mentioning(name).collect() };
        let mut breakpoints = lock(&self.breakpoints);
        let is_check = |wanted: &&Wanted| matches!(wanted.action, Action::CheckWatches);
        let spots = breakpoints.all.iter().filter(is_check).filter_map(Wanted::spot);
        let checked: BTreeSet<(PathBuf, usize)> = spots.map(|spot| (spot.file.path.clone(), spot.line)).collect();
        let (mut done, mut skipped) = (BTreeSet::new(), Vec::new());
        for file in on_stack.chain(named).filter(|file| done.insert(file.path.clone())) {
            let mut lines = file.statements();
            lines.retain(|line| !checked.contains(&(file.path.clone(), *line)));
            let room = MAX_CHECKED_LINES.saturating_sub(breakpoints.all.len());
            if lines.len() > if is_local { room.min(MAX_CHECKED_FOR_LOCAL) } else { room } {
                let is_own = |line: &usize| frame.file.as_ref() == Some(&file.path) && *line == frame.line;
                let uses =
                    (1..=file.line_count()).filter(|line| is_own(line) || !is_local && file.code(*line).contains(name));
                let around = |line| file.function_at(line).map_or(line..=line + 1, |own| own.line..=own.end);
                let near: BTreeSet<usize> = uses.flat_map(around).collect();
                lines.retain(|line| near.contains(line));
            }
            if lines.len() > room {
                skipped.push(sources.display(&file.path));
                continue;
            }
            for line in lines {
                let condition =
                    Some(Variables::default().set_path("file", &file.path).set("line", line).text(template));
                let place = Place::Source(Spot { file: file.clone(), line, moved_from: None, function: None });
                let id =
                    breakpoints.add_own(Some(place), Request { condition, ..Request::default() }, Action::CheckWatches);
                breakpoints.get(id).into_iter().for_each(|own| own.is_condition_proven = true);
            }
        }
        if let Some((first, rest)) = skipped.split_first() {
            let others = if rest.is_empty() { String::new() } else { format!(" or {} more", rest.len()) };
            self.note(format!(
                "Too much source to check: a write in {first}{others} is put down to the last checked line before it."
            ));
        }
    }

    /// A running program takes no commands, so a removed watch goes at the next stop.
    async fn drop_unwanted_watches(&self, link: &Link, frame: &Frame) -> Result<(), Error> {
        let Some(how) = &self.adapter.profile.watch else { return Ok(()) };
        let started = lock(&link.watches).clone();
        for id in
            started.into_iter().filter(|id| lock(&self.breakpoints).get(*id).is_none_or(|wanted| wanted.is_spent()))
        {
            self.command(link, frame, &how.remove, Variables::default().set("id", id)).await?;
            lock(&link.watches).remove(&id);
        }
        Ok(())
    }

    /// The changes since the last stop, each with its watch.
    pub(super) async fn take_writes(&self, stop: &Stop) -> Result<Vec<(Wanted, Write)>, Error> {
        let is_watching = !lock(&stop.link.watches).is_empty();
        let Some((how, top)) =
            self.adapter.profile.watch.as_ref().zip(stop.stack.frames.first()).filter(|_| is_watching)
        else {
            return Ok(Vec::new());
        };
        self.drop_unwanted_watches(&stop.link, top).await?;
        let answer = self.command(&stop.link, top, &how.take, Variables::default().set("thread", stop.thread)).await?;
        let parse = |record: &str| {
            let fields: Vec<&str> = record.split('\u{1f}').collect();
            let (&[id, file, line, old, new], writers) = fields.split_first_chunk()?;
            let writers = writers.iter().flat_map(|list| list.split(' ')).filter_map(|thread| thread.parse().ok());
            let mut threads: BTreeSet<i64> = writers.chain([stop.thread]).collect();
            if threads.len() == 1 {
                threads.clear();
            } else {
                self.note(JOINT_WRITES.into());
                if old == new {
                    return None;
                }
            }
            let mut breakpoints = lock(&self.breakpoints);
            let wanted = breakpoints.get(id.parse().ok()?)?;
            let expression = wanted.request.watch.clone()?;
            let mut write = Write {
                expression,
                file: PathBuf::from(file).real_path().ok(),
                line: line.parse().unwrap_or(0),
                old: old.into(),
                new: new.into(),
                threads,
            };
            // A write inside memcpy belongs to the line that called it. A library's file counts if the watch is set there.
            let home = wanted.spot().map(|spot| spot.file.path.clone());
            let caller =
                stop.stack.frames.iter().find(|frame| frame.is_project || home.is_some() && frame.file == home);
            let is_own = |file: &PathBuf| home.as_ref() == Some(file) || self.program.sources.is_project(file);
            if let Some(caller) = caller.filter(|_| !write.file.as_ref().is_some_and(is_own)) {
                (write.file, write.line) = (caller.file.clone(), caller.line);
            }
            // What a local held before its declaration is garbage.
            let source = write.file.as_ref().and_then(|file| self.program.sources.read(file).ok());
            let local = owner(&write.expression);
            if source.is_some_and(|source| {
                source.is_unset(local, write.line, wanted.hits == 0) && !source.globals().contains(local)
            }) && wanted.watching == Watching::Local
                && !wanted.watches_member
            {
                write.old = "(unset)".into();
            }
            [&write.old, &write.new].iter().for_each(|side| self.program.sources.learn_change(&write.expression, side));
            Some((wanted.clone(), write))
        };
        Ok(answer.split('\u{1e}').filter_map(parse).collect())
    }
}
