//! Threads and their stacks, read a page at a time: a whole runaway stack takes minutes.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use dap::Error;
use host::{Problem, Result};
use serde_json::json;

use super::{Link, Probe, Run};
use crate::adapter::Variables;
use crate::pattern;

/// How many frames are read at each stop.
pub const FIRST_PAGE: usize = 48;
/// How far down to look for a project frame, or for a frame that was asked for.
const MAX_FRAMES: usize = 10_000;
/// How many threads have their stacks read.
const MAX_THREADS: usize = 2000;

#[derive(Debug, Clone)]
pub struct Frame {
    pub id: i64,
    /// Its position in the adapter's stack.
    pub level: usize,
    pub function: String,
    /// Set when the file is on this machine.
    pub file: Option<PathBuf>,
    pub line: usize,
    pub is_project: bool,
    pub address: Option<u64>,
    pub module: Option<String>,
    /// The path and line in the debug info, when the file is not on this machine.
    pub recorded: Option<(String, usize)>,
    /// 0 when the adapter gives none.
    pub column: usize,
    pub(super) epoch: u64,
}

impl Frame {
    pub fn on_line(&self, line: usize) -> Self {
        Self { line, ..self.clone() }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Stack {
    pub frames: Vec<Frame>,
    /// False when there are deeper frames that were not read.
    pub is_whole: bool,
}

impl Stack {
    pub fn depth(&self) -> Option<usize> {
        self.is_whole.then_some(self.frames.len())
    }

    pub fn has_project(&self) -> bool {
        self.frames.iter().any(|frame| frame.is_project)
    }

    /// Whether the top frame is an inlined call of this function. Such a frame has the address of the one that holds it.
    pub fn is_in_inlined(&self, name: &str) -> bool {
        let [top, holder, ..] = &self.frames[..] else { return false };
        let own_name = top.function.rsplit("::").next().and_then(|last| last.split('<').next());
        top.address.is_some() && top.address == holder.address && own_name == Some(name)
    }

    /// The frames that replies show and number: the project's, after the top one if the caller went there on purpose.
    /// With no project frame, all of them.
    pub fn shown(&self, with_top: bool) -> Vec<&Frame> {
        let has_project = self.has_project();
        let is_shown = |(at, frame): &(usize, &Frame)| {
            frame.is_project || !has_project || with_top && *at == 0 && frame.file.is_some()
        };
        self.frames.iter().enumerate().filter(is_shown).map(|(_, frame)| frame).collect()
    }
}

impl super::Stop {
    pub fn is_deliberate(&self) -> bool {
        matches!(self.reason.as_str(), "breakpoint" | "step" | "arrived" | "entry" | "goto")
    }

    pub fn shown(&self) -> Vec<&Frame> {
        self.stack.shown(self.is_deliberate())
    }
}

impl Run {
    pub async fn threads(&self, link: &Link) -> Result<Vec<dap::Thread>> {
        let answer: Result<dap::Threads, Error> = link.dap.request("threads", json!({})).await;
        answer.map(|answer| answer.threads).map_err(|error| self.problem(error))
    }

    /// The threads whose stacks are to be read, and a note if that is not all of them.
    pub async fn threads_to_read(&self, link: &Link) -> Result<(Vec<dap::Thread>, Option<String>)> {
        let mut threads = self.threads(link).await?;
        let count = threads.len();
        threads.truncate(MAX_THREADS);
        Ok((
            threads,
            (count > MAX_THREADS).then(|| format!("Only the first {MAX_THREADS} of {count} threads were read.")),
        ))
    }

    /// The ids of all threads, among which this one must be.
    pub async fn threads_with(&self, link: &Link, thread: i64) -> Result<Vec<i64>> {
        let ids: Vec<i64> = self.threads(link).await?.iter().map(|thread| thread.id).collect();
        match ids.contains(&thread) {
            true => Ok(ids),
            false => Err(Problem::new(format!("There is no thread {thread}"), format!("The threads: {ids:?}."))),
        }
    }

    pub async fn system_thread_id(&self, link: &Link, thread: i64, stack: &Stack) -> Option<u64> {
        let Some(template) = &self.adapter.profile.thread_id else { return u64::try_from(thread).ok() };
        let top = stack.frames.first()?;
        Probe::new(self, link, thread, top.clone())
            .number(&Variables::default().set("frame", top.id).text(template))
            .await
    }

    /// The top of a thread's stack, down to its first project frame at least.
    pub async fn stack(&self, link: &Link, thread: i64) -> Result<Stack> {
        let mut stack = Stack::default();
        self.deepen(link, thread, &mut stack, |stack| stack.has_project() || stack.frames.len() > 1000).await?;
        Ok(stack)
    }

    /// Reads on until there is `enough`.
    pub async fn deepen(
        &self,
        link: &Link,
        thread: i64,
        stack: &mut Stack,
        enough: impl Fn(&Stack) -> bool,
    ) -> Result<()> {
        while !stack.is_whole && !enough(stack) && stack.frames.len() < MAX_FRAMES {
            let start = stack.frames.last().map_or(0, |last| last.level + 1);
            let count = FIRST_PAGE.max(start * 15).min(MAX_FRAMES);
            let page = self.frames(link, thread, start, count).await.map_err(|error| self.problem(error))?;
            stack.is_whole = page.len() != count;
            let hidden = self.adapter.profile.frames.hidden.as_ref();
            let shown =
                page.iter().take_while(|frame| !hidden.is_some_and(|hidden| hidden.is_match(&frame.function))).count();
            stack.is_whole |= shown < page.len();
            stack.frames.extend(page.into_iter().take(shown));
        }
        Ok(())
    }

    pub(super) async fn frames(
        &self,
        link: &Link,
        thread: i64,
        start: usize,
        count: usize,
    ) -> Result<Vec<Frame>, Error> {
        let epoch = link.epoch.load(Ordering::Relaxed);
        let page: dap::StackTrace =
            link.dap.request("stackTrace", json!({ "threadId": thread, "startFrame": start, "levels": count })).await?;
        let mut last: Option<(Option<String>, Option<PathBuf>, bool)> = None;
        let convert = |(at, frame): (usize, dap::StackFrame)| {
            let path = frame.source.path;
            let (path, file, is_project) = match last.take().filter(|(last, ..)| *last == path) {
                Some(same) => last.insert(same).clone(),
                None => {
                    let file = path.as_ref().and_then(|path| self.program.local_file(path));
                    let is_project = file.as_ref().is_some_and(|file| self.program.sources.is_project(file));
                    last.insert((path, file, is_project)).clone()
                }
            };
            // A frame without source may carry a made-up line number.
            let line = usize::try_from(frame.line).ok().filter(|_| file.is_some()).unwrap_or(0);
            Frame {
                id: frame.id,
                level: start + at,
                function: tidy_name(&frame.name),
                module: frame.module_id.as_ref().map(id_text),
                recorded: path
                    .zip(usize::try_from(frame.line).ok())
                    .filter(|(path, line)| file.is_none() && *line > 0 && !path.contains('`')),
                file,
                line,
                is_project: is_project && line > 0,
                address: frame.instruction_pointer_reference.as_deref().and_then(parse_address),
                column: usize::try_from(frame.column).unwrap_or(0),
                epoch,
            }
        };
        Ok(page.stack_frames.into_iter().enumerate().map(convert).collect())
    }
}

/// An id that may be a number or a string.
pub fn id_text(id: &serde_json::Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), Into::into)
}

/// The first `0x…` in some text.
pub fn parse_address(text: &str) -> Option<u64> {
    let digits = text.split_once("0x")?.1;
    u64::from_str_radix(digits.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()
}

/// A function's name without its parameters, and without the hash and escapes of a Rust symbol.
fn tidy_name(name: &str) -> String {
    if !name.contains(['(', ':', '$', '[']) {
        return name.into();
    }
    let noise = pattern!(
        r"::h[0-9a-f]{16}$|\([^()]*(\([^()]*\)[^()]*)*\)( const)?( ?&+)?$| \[(opt|inlined)\]|\[abi:[a-z0-9]+\]|^::"
    );
    let escapes = [
        ("$LT$", "<"),
        ("$GT$", ">"),
        ("$u20$", " "),
        ("$RF$", "&"),
        ("$u7b$", "{"),
        ("$u7d$", "}"),
        ("$C$", ","),
        ("..", "::"),
    ];
    let mut plain = noise.replace_all(&noise.replace_all(name, ""), "").into_owned();
    if plain.ends_with("operator") && name.contains("operator()") {
        plain += "()";
    }
    if plain.contains('$') {
        escapes.iter().fold(plain, |name, (escape, text)| name.replace(escape, text))
    } else {
        plain
    }
}
