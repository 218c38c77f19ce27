//! The breakpoints that are wanted. They live above a run, so they hold across its processes and across restarts.

mod report;

use std::sync::Arc;

use host::{Problem, Result};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::run::Write;
use crate::sharing::Editor;
use crate::source::language::RUST;
use crate::source::{Place, Spot};
use crate::target::Program;
pub use report::BreakpointReport;

pub const MAX_BREAKPOINTS: usize = 500;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-shorthand" = "at"))]
pub struct Request {
    /// Where: `file:12`, `file:text on the line`, or a function.
    pub at: Option<String>,
    /// Stop only when this expression holds.
    pub condition: Option<String>,
    /// Stop at this hit only, counting from 1.
    pub hit_count: Option<u64>,
    /// Write this message to the output and go on. `{expression}` is filled in.
    pub log: Option<String>,
    /// Stop where an exception of this type, or `all`, is thrown.
    pub exception: Option<String>,
    /// Stop when the value of this variable, field or element changes. `at` says where it is in scope.
    pub watch: Option<String>,
    /// Has the adapter sample `cpu` or `memory`, and hand the samples over as hits.
    #[serde(skip)]
    pub profile: Option<&'static str>,
}

impl Request {
    fn locate(&self, program: &Program) -> Result<Option<Place>> {
        match &self.watch {
            Some(watch) => program.locate_watch(watch, self.at.as_deref()).map(Some),
            None => self.at.as_deref().map(|location| program.locate(location)).transpose(),
        }
    }
}

pub struct Hit {
    /// Not known for every adapter's logpoints.
    pub thread: Option<i64>,
    pub write: Option<Write>,
    pub values: Vec<String>,
}

/// Takes a hit, and says whether to stop there.
pub type Sink = Arc<dyn Fn(Hit) -> bool + Send + Sync>;

#[derive(Clone)]
pub enum Action {
    Stop,
    /// Stop once for this reason, and go. These are haltpoint's own and are not listed.
    Arrive(&'static str),
    /// Look whether a watched value has changed.
    CheckWatches,
    /// Fill in a message: its literal parts, and the expressions between them.
    Log {
        parts: Vec<String>,
        expressions: Vec<String>,
    },
    /// Hand values to a sink. When the first `guards` of them are all false, the rest need not be read.
    Record {
        expressions: Vec<String>,
        guards: usize,
        sink: Sink,
        may_stop: bool,
    },
}

impl Action {
    /// What a hit must read, when it is not simply a stop.
    pub fn expressions(&self) -> Option<&[String]> {
        match self {
            Self::Log { expressions, .. } | Self::Record { expressions, .. } => Some(expressions),
            _ => None,
        }
    }
}

/// The parts of a breakpoint that the adapter takes care of. The rest is done at each stop.
#[derive(Debug, Clone, Copy, Default)]
pub struct Delegated {
    pub condition: bool,
    pub hit_count: bool,
    pub log: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watching {
    No,
    /// Until its frame ends. The next call starts it again.
    Local,
    Lasting,
    Failed,
}

/// What the adapter last said.
#[derive(Debug, Clone, Default)]
pub struct Binding {
    pub verified: bool,
    pub line: Option<usize>,
    pub message: Option<String>,
}

#[derive(Clone)]
pub struct Wanted {
    pub id: u32,
    pub request: Request,
    /// `None` for an exception, and for text that an edit has removed.
    pub place: Option<Place>,
    pub action: Action,
    pub hits: u64,
    pub binding: Binding,
    pub delegated: Delegated,
    /// Its condition has been evaluated once. Until then no adapter gets it: some drop a bad one without a word.
    pub is_condition_proven: bool,
    pub watching: Watching,
    /// What it watches goes by a bare name, as a member of `this` can, and is no variable of the function.
    pub watches_member: bool,
    /// The editor whose it is, and which of that editor's lists it is on. An agent neither sees nor changes it.
    pub editor: Option<(Editor, String)>,
    /// The address of the last hit in each of a few frames.
    last_hits: IndexMap<String, u64>,
}

impl Wanted {
    pub fn spot(&self) -> Option<&Spot> {
        self.place.as_ref()?.spot()
    }

    /// The line at which it really is.
    pub fn line(&self) -> Option<usize> {
        self.binding.line.or(self.spot().map(|spot| spot.line))
    }

    /// A line can bind to several addresses. A hit further on in the same frame than the last one may be the same pass
    /// through the line; one at the same address or before it never is.
    pub fn is_further_on(&mut self, frame: String, address: u64) -> bool {
        let last = self.last_hits.shift_remove(&frame);
        self.last_hits.insert(frame, address);
        self.last_hits.drain(..self.last_hits.len().saturating_sub(64));
        last.is_some_and(|last| address > last)
    }

    /// Whether such a hit is surely the same pass: not so where a loop may have been unrolled.
    pub fn folds_addresses(&self, program: &Program) -> bool {
        let is_macro = |spot: &Spot| spot.file.code(spot.line).contains("!(") && spot.file.language == &RUST;
        self.spot()
            .is_some_and(|spot| spot.file.language.has_unset_locals && (program.is_unoptimised || is_macro(spot)))
    }

    /// It has had its one hit.
    pub fn is_spent(&self) -> bool {
        self.request.hit_count.is_some_and(|count| self.hits >= count)
    }

    pub fn is_listed(&self) -> bool {
        self.editor.is_none() && matches!(self.action, Action::Stop | Action::Log { .. })
    }
}

#[derive(Clone, Default)]
pub struct Breakpoints {
    pub all: Vec<Wanted>,
    last_id: u32,
    last_own_id: u32,
}

/// haltpoint's own breakpoints are numbered from here, so that the user's count from 1 without gaps.
const OWN_IDS: u32 = 1 << 30;

impl Breakpoints {
    /// Adds a user's breakpoint, in place of one that is the same.
    pub fn add(&mut self, request: Request, program: &Program, is_stopped: bool) -> Result<u32> {
        if request.hit_count == Some(0) {
            return Err(Problem::new("hitCount is 0", "Hits count from 1."));
        }
        request.condition.iter().try_for_each(|condition| refuse_assignment(condition))?;
        let place = match (&request.at, &request.exception) {
            (Some(_), None) => request.locate(program)?,
            (None, Some(_)) => None,
            // In a stopped program it starts where that stands.
            (None, None) if request.watch.is_some() && is_stopped => None,
            (None, None) if request.watch.is_some() => request.locate(program)?,
            _ => {
                return Err(Problem::new(
                    "A breakpoint needs one of `at`, `exception` and `watch`",
                    r#"For example {"at": "main.py:12"}."#,
                ));
            }
        };
        if let Some(same) =
            self.all.iter().find(|wanted| wanted.is_listed() && wanted.request == request && !wanted.is_spent())
        {
            return Ok(same.id);
        }
        if self.all.iter().filter(|wanted| wanted.is_listed()).count() >= MAX_BREAKPOINTS {
            return Err(Problem::new(
                format!("A debug session holds at most {MAX_BREAKPOINTS} breakpoints"),
                "Remove some.",
            ));
        }
        let action = request.log.as_deref().map_or(Action::Stop, parse_message);
        self.last_id += 1;
        Ok(self.push(self.last_id, request, place, action))
    }

    pub fn add_own(&mut self, place: Option<Place>, request: Request, action: Action) -> u32 {
        self.last_own_id += 1;
        self.push(OWN_IDS + self.last_own_id, request, place, action)
    }

    /// Replaces one list of an editor's, and gives each request's id. One that stays as it was keeps its hits.
    pub fn set_list(
        &mut self,
        list: (Editor, String),
        requests: Vec<Result<Request>>,
        program: &Program,
    ) -> Vec<Result<u32>> {
        let mut old: Vec<_> = self.all.extract_if(.., |wanted| wanted.editor.as_ref() == Some(&list)).collect();
        let set = |(at, request): (usize, Result<Request>)| {
            let request = request?;
            if at >= MAX_BREAKPOINTS {
                return Err(Problem::plain(format!("A file takes at most {MAX_BREAKPOINTS} breakpoints")));
            }
            if let Some(same) = old.iter().position(|wanted| wanted.request == request) {
                self.all.push(old.swap_remove(same));
                return Ok(self.all[self.all.len() - 1].id);
            }
            request.condition.iter().try_for_each(|condition| refuse_assignment(condition))?;
            let place = request.at.as_deref().map(|location| program.locate(location)).transpose()?;
            // An editor sends all that it has, whatever is being debugged.
            if place.as_ref().and_then(Place::spot).is_some_and(|spot| !spot.suits(program)) {
                return Err(Problem::plain(format!("This file is not part of {}", program.name)));
            }
            let action = request.log.as_deref().map_or(Action::Stop, parse_message);
            let id = self.add_own(place, request, action);
            self.all.last_mut().into_iter().for_each(|added| added.editor = Some(list.clone()));
            Ok(id)
        };
        requests.into_iter().enumerate().map(set).collect()
    }

    fn push(&mut self, id: u32, request: Request, place: Option<Place>, action: Action) -> u32 {
        self.all.push(Wanted {
            id,
            request,
            place,
            action,
            hits: 0,
            binding: Binding::default(),
            delegated: Delegated::default(),
            is_condition_proven: false,
            watching: Watching::No,
            watches_member: false,
            editor: None,
            last_hits: IndexMap::new(),
        });
        id
    }

    pub fn get(&mut self, id: u32) -> Option<&mut Wanted> {
        self.all.iter_mut().find(|wanted| wanted.id == id)
    }

    /// Removes by id, by location, by exception type, or "all".
    pub fn remove(&mut self, which: &str, program: &Program) -> Result<()> {
        // Looking for a function reads the whole project.
        let same = self.all.iter().find(|wanted| wanted.request.at.as_deref() == Some(which));
        let place = match same {
            Some(wanted) => wanted.place.clone(),
            None if which == "all" => None,
            None => program.sources.locate(which).ok(),
        };
        let spot = place.as_ref().and_then(Place::spot);
        let is_named = |wanted: &Wanted| match which.parse::<u32>() {
            Ok(id) => wanted.id == id,
            Err(_) => {
                let is_there = |(own, spot): (&Spot, &Spot)| {
                    own.file.path == spot.file.path && (own.line == spot.line || wanted.line() == Some(spot.line))
                };
                which == "all"
                    || [&wanted.request.at, &wanted.request.exception, &wanted.request.watch]
                        .iter()
                        .any(|own| own.as_deref() == Some(which))
                    || wanted.spot().zip(spot).is_some_and(is_there)
            }
        };
        let before = self.all.len();
        self.all.retain(|wanted| !(wanted.is_listed() && is_named(wanted)));
        if self.all.len() == before && which != "all" {
            let listed: Vec<String> =
                self.reports(program).iter().map(|report| format!("{} ({})", report.id, report.at)).collect();
            let next = if listed.is_empty() {
                "You have set none.".into()
            } else {
                format!("Set now: {}.", listed.join(", "))
            };
            return Err(Problem::new(format!("There is no breakpoint {which}, so nothing was changed"), next));
        }
        Ok(())
    }

    /// The user's breakpoints for a new run. One placed by text or by name follows it through an edit.
    pub fn renewed(&self, program: &Program) -> Self {
        let renew = |old: &Wanted| {
            let found = old.request.locate(program);
            let binding = Binding { message: found.as_ref().err().map(Problem::to_string), ..Binding::default() };
            Wanted {
                place: found.ok().flatten(),
                hits: 0,
                binding,
                is_condition_proven: false,
                watching: Watching::No,
                last_hits: IndexMap::new(),
                ..old.clone()
            }
        };
        let lasts = |wanted: &&Wanted| wanted.is_listed() || wanted.editor.is_some();
        Self { all: self.all.iter().filter(lasts).map(renew).collect(), ..*self }
    }

    pub fn reports(&self, program: &Program) -> Vec<BreakpointReport> {
        self.all.iter().filter(|wanted| wanted.is_listed()).map(|wanted| wanted.report(program)).collect()
    }
}

/// `n = 3` for `n == 3` would change the program at every hit.
pub fn refuse_assignment(expression: &str) -> Result<()> {
    let mut outermost =
        crate::pattern!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#).replace_all(expression, "").into_owned();
    // A keyword argument is no assignment.
    outermost = crate::pattern!(r"[(,] *[A-Za-z_0-9]+=").replace_all(&outermost, "(").into_owned();
    match crate::pattern!(r"[^=!<>.]=[^=>~]").is_match(&outermost) {
        true => Err(Problem::new(
            format!("`{expression}` assigns, which would change the program"),
            "To compare, write ==.",
        )),
        false => Ok(()),
    }
}

/// Splits `a={a} b={d[{1}]}` at its outermost braces.
fn parse_message(message: &str) -> Action {
    let (mut parts, mut expressions) = (Vec::new(), Vec::new());
    let (mut depth, mut part_start, mut open) = (0usize, 0, 0);
    for (at, c) in message.char_indices() {
        match (c, depth) {
            ('{', 0) => (depth, open) = (1, at),
            ('{', _) => depth += 1,
            ('}', 1) => {
                parts.push(message[part_start..open].to_owned());
                expressions.push(message[open + 1..at].to_owned());
                (depth, part_start) = (0, at + 1);
            }
            ('}', 2..) => depth -= 1,
            _ => {}
        }
    }
    parts.push(message[part_start..].to_owned());
    Action::Log { parts, expressions }
}
