//! One launch of a program under an adapter.
//!
//! A run is a set of connections, one for each process, under one state: the stops that wait to be resumed, and
//! the end. A step takes its stop off the queue before it is sent, so a stop that comes before the step's response is
//! never missed. Everything that waits, waits on that state.

mod control;
mod events;
mod frames;
mod judge;
mod launch;
mod link;
mod placement;
mod values;
mod watch;

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use host::process::{Exit, Supervised};
use host::{Problem, Result, lock};
use tokio::time::Instant;

pub use control::Step;
pub use frames::{Frame, Stack, id_text, parse_address};
pub use link::Link;
pub use values::{Detail, Probe, RETURNED, failed_value, is_true};
pub use watch::Write;

use crate::adapter::{Adapter, Transport, Variables};
use crate::breakpoints::Breakpoints;
use crate::output::OutputLog;
use crate::target::{Program, Start};

pub struct Stop {
    pub link: Arc<Link>,
    pub thread: i64,
    pub reason: String,
    /// The exception or the signal.
    pub detail: Option<String>,
    pub signal: Option<String>,
    /// The signal's `si_code`.
    pub signal_code: Option<i32>,
    pub breakpoints: Vec<u32>,
    pub stack: Stack,
    /// What a watch caught.
    pub write: Option<Write>,
    /// The function that a step has just returned from.
    pub left: Option<String>,
    /// It may have come here from further down, so a loop's own variable may be set.
    pub has_looped: bool,
}

impl Stop {
    /// Whether the program has failed, and would die or unwind from here.
    pub fn is_failure(&self) -> bool {
        self.breakpoints.is_empty() && matches!(self.reason.as_str(), "exception" | "signal" | "panic" | "assertion")
    }
}

#[derive(Debug, Clone)]
pub enum End {
    Exited(Exit),
    /// The adapter died or broke the protocol.
    Lost(Problem),
}

#[derive(Clone)]
pub enum Phase {
    Running,
    Stopped(Arc<Stop>),
    Ended(End),
}

#[derive(Default)]
struct State {
    stops: VecDeque<Arc<Stop>>,
    end: Option<End>,
}

impl State {
    fn phase(&self) -> Phase {
        match (&self.end, self.stops.front()) {
            (Some(end), _) => Phase::Ended(end.clone()),
            (None, Some(stop)) => Phase::Stopped(stop.clone()),
            (None, None) => Phase::Running,
        }
    }
}

/// What the next stop is judged against.
#[derive(Default)]
struct Intent {
    goal: Option<control::Goal>,
    wants_pause: bool,
    /// The signal that the program was last allowed to take.
    delivered: Option<i32>,
    /// The last thrown exception and its stack, to know it again as it unwinds.
    thrown: Option<(String, Vec<(String, usize)>)>,
}

pub struct Run {
    pub program: Program,
    pub adapter: Adapter,
    pub output: OutputLog,
    pub breakpoints: Mutex<Breakpoints>,
    /// What the adapter prints about itself.
    chatter: OutputLog,
    /// Whether the program writes to streams of ours, and not through the adapter.
    owns_streams: bool,
    variables: Variables,
    /// None when the adapter is built in.
    process: Option<Supervised>,
    links: Mutex<Vec<Arc<Link>>>,
    state: tokio::sync::watch::Sender<State>,
    intent: Mutex<Intent>,
    /// Things to tell the caller in the next reply.
    notes: Mutex<Vec<String>>,
}

/// The owner's handle. A run's own tasks keep it alive, so it is dropping this that ends it.
pub struct Launched(Arc<Run>);

impl Deref for Launched {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.0
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.finish(End::Exited(Exit::default()));
    }
}

impl Run {
    pub fn phase(&self) -> Phase {
        self.state.borrow().phase()
    }

    /// Waits for a stop or the end. At the deadline it is still running.
    pub async fn wait(&self, deadline: Instant) -> Phase {
        self.wait_for(deadline, |state| !state.stops.is_empty()).await
    }

    async fn wait_for(&self, deadline: Instant, ready: impl Fn(&State) -> bool) -> Phase {
        let mut state = self.state.subscribe();
        let _ = tokio::time::timeout_at(deadline, state.wait_for(|state| state.end.is_some() || ready(state))).await;
        self.phase()
    }

    /// Records the first end that is seen, and kills what is left.
    fn finish(&self, end: End) {
        self.output.close();
        self.state.send_if_modified(|state| {
            state.stops.clear();
            let is_first = state.end.is_none();
            state.end.get_or_insert(end);
            is_first
        });
        for link in lock(&self.links).drain(..).filter(|_| matches!(self.program.start, Start::Attach(_))) {
            drop(link.dap.send("disconnect", serde_json::json!({ "terminateDebuggee": false })));
        }
        self.process.iter().for_each(Supervised::kill);
    }

    /// Ends the program and the adapter, and returns when they have gone.
    pub async fn end(&self) {
        self.finish(End::Exited(Exit::default()));
        if let Some(process) = &self.process {
            process.end().await;
        }
    }

    async fn adapter_exit(&self) -> Exit {
        match &self.process {
            Some(process) => process.wait().await,
            None => std::future::pending().await,
        }
    }

    /// The program's first process, once that is known.
    pub fn pid(&self) -> Option<u32> {
        match self.adapter.profile.transport {
            Transport::Callback => self.process.as_ref().map(|process| process.pid),
            Transport::Stdio => {
                let said = lock(&self.links).first()?.pid.load(std::sync::atomic::Ordering::Relaxed);
                u32::try_from(said).ok().filter(|pid| *pid != 0)
            }
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.program.start.is_frozen()
    }

    pub fn refuse_if_frozen(&self) -> Result<()> {
        match self.is_frozen() {
            true => Err(Problem::new("A dump is frozen and cannot run", "Read it with inspect, or run the program.")),
            false => Ok(()),
        }
    }

    pub fn note(&self, note: String) {
        let mut notes = lock(&self.notes);
        if !notes.contains(&note) && notes.len() < 5 {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes))
    }

    pub fn has_several_processes(&self) -> bool {
        lock(&self.links).len() > 1
    }

    /// A failed request, as the user should hear of it.
    fn problem(&self, error: dap::Error) -> Problem {
        match (self.phase(), error) {
            (Phase::Ended(End::Lost(problem)), _) => problem,
            (Phase::Ended(End::Exited(exit)), _) => {
                Problem::new(format!("The program has ended ({exit})"), "Use resume with action restart.")
            }
            (_, dap::Error::Refused(why)) => Problem::plain(format!("{} refused: {why}", self.adapter.name)),
            (_, error) => Problem::new(format!("{}: {error}", self.adapter.name), "Use resume with action restart."),
        }
    }
}
