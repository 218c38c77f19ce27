//! One launch of a program under an adapter.
//!
//! A run is a set of connections, one for each process, under one state: the stops that wait to be resumed, and
//! the end. A step takes its stop off the queue before it is sent, so a stop that comes before the step's response is
//! never missed. Everything that waits, waits on that state.

mod control;
mod events;
mod frames;
mod hot;
mod intervene;
mod judge;
mod launch;
mod lent;
mod link;
mod parting;
mod pause;
mod placement;
mod reuse;
mod reverse;
mod values;
mod watch;

use std::collections::{HashMap, VecDeque};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use host::process::{Exit, Supervised};
use host::{Problem, Result, lock};
use tokio::time::Instant;

pub use control::Step;
pub use frames::{FIRST_PAGE, Frame, Stack, id_text, parse_address};
pub use judge::CALLS_MISSED;
pub use lent::PersonsLines;
pub use link::Link;
pub(crate) use parting::all_parted;
pub use reuse::end_kept_adapters;
pub use values::{
    Detail, NOT_LOCAL, Named, OPTIMISED_OUT, Probe, RETURNED, failed_value, failure_in, is_true, parts_of,
};
pub use watch::{JOINT_WRITES, Write};

use crate::adapter::channel::Address;
use crate::adapter::{Adapter, Variables};
use crate::breakpoints::Breakpoints;
use crate::onlooker::Changes;
use crate::output::OutputLog;
use crate::target::{Program, Start};

/// How long an adapter gets to hand over what it has recorded.
const RECORDS_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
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
    /// How often the agent has given a variable a value.
    assignments: u64,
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
    /// The connection that a pause goes to, in place of the main one.
    focus: Weak<Link>,
    /// The signal that the program was last allowed to take.
    delivered: Option<i32>,
    /// The last thrown exception and its stack, to know it again as it unwinds.
    thrown: Option<(String, Vec<(String, usize)>)>,
    /// How many stops in a row only repeated a hit.
    repeats: u32,
}

/// The command that a run started.
enum Process {
    None,
    Adapter(Arc<Supervised>),
    /// The adapter is inside it, or is a bridge to it.
    Program(Supervised),
    /// It puts an adapter into a program that is already running.
    Helper(Supervised),
}

impl Process {
    fn get(&self) -> Option<&Supervised> {
        match self {
            Self::None => None,
            Self::Adapter(process) => Some(process),
            Self::Program(process) | Self::Helper(process) => Some(process),
        }
    }

    async fn exit(&self) -> Exit {
        match self.get() {
            Some(process) => process.wait().await,
            None => std::future::pending().await,
        }
    }
}

pub struct Run {
    pub program: Program,
    pub adapter: Adapter,
    pub output: OutputLog,
    pub breakpoints: Mutex<Breakpoints>,
    /// What the adapter prints about itself.
    chatter: OutputLog,
    /// Whether the program writes to streams of ours, and not through the adapter.
    owns_streams: AtomicBool,
    has_profiler: AtomicBool,
    variables: Variables,
    process: Process,
    tenancy: Mutex<reuse::Tenancy>,
    /// The program, where the adapter had us start it.
    terminal: OnceLock<Supervised>,
    /// Where the adapter takes more connections.
    address: Mutex<Option<Address>>,
    links: tokio::sync::watch::Sender<Vec<Arc<Link>>>,
    state: tokio::sync::watch::Sender<State>,
    intent: Mutex<Intent>,
    /// Things to tell the caller in the next reply.
    notes: Mutex<Vec<String>>,
    is_persons: AtomicBool,
    /// Where the editor that lends it has breakpoints of its own.
    persons_lines: Mutex<HashMap<PathBuf, PersonsLines>>,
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
    /// One with no process, connection or stream of its own.
    fn bare(program: Program, adapter: Adapter, breakpoints: Breakpoints) -> Self {
        Self {
            notes: Mutex::new(program.notes.clone()),
            breakpoints: Mutex::new(breakpoints),
            program,
            adapter,
            output: OutputLog::default(),
            chatter: OutputLog::default(),
            owns_streams: false.into(),
            has_profiler: false.into(),
            variables: Variables::default(),
            process: Process::None,
            tenancy: Mutex::default(),
            terminal: OnceLock::new(),
            address: Mutex::default(),
            links: Default::default(),
            state: Default::default(),
            intent: Mutex::default(),
            is_persons: false.into(),
            persons_lines: Mutex::default(),
        }
    }

    /// Whether it belongs to a person, and so is read-only for an agent until that person allows more.
    pub fn is_persons(&self) -> bool {
        self.is_persons.load(Ordering::Relaxed)
    }

    pub(crate) fn set_persons(&self, is_persons: bool) {
        self.is_persons.store(is_persons, Ordering::Relaxed);
    }

    /// Every connection that has code of the program's behind it, the main one first.
    pub fn code_links(&self) -> Vec<Arc<Link>> {
        self.main_link().into_iter().chain(self.other_links()).collect()
    }

    pub fn phase(&self) -> Phase {
        self.state.borrow().phase()
    }

    pub fn changes(&self) -> Changes {
        Changes::of(&self.state)
    }

    /// Has editors read their variables again.
    pub fn note_assignment(&self) {
        self.state.send_modify(|state| state.assignments += 1);
    }

    pub fn assignments(&self) -> u64 {
        self.state.borrow().assignments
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
        self.return_adapter();
        for link in self.links.send_replace(Vec::new()).into_iter().filter(|_| self.program.start != Start::Launch) {
            tokio::spawn(async move { link.part().await });
        }
        self.processes().for_each(Supervised::kill);
    }

    fn processes(&self) -> impl Iterator<Item = &Supervised> {
        self.terminal.get().into_iter().chain(self.process.get().filter(|_| !self.has_returned_adapter()))
    }

    /// Ends what was launched or lets go of what was attached to, and returns when that is done.
    pub async fn end(&self) {
        let links = if self.program.start.is_attached() { self.links.send_replace(Vec::new()) } else { Vec::new() };
        self.state.send_modify(|state| {
            state.end.get_or_insert(End::Exited(Exit::default()));
        });
        // On a task of its own, so that a cancelled call does not leave a program half let go.
        let part = async move {
            for link in links {
                link.part().await;
            }
        };
        let _ = tokio::spawn(part).await;
        self.finish(End::Exited(Exit::default()));
        for process in self.processes() {
            process.end().await;
        }
        self.adapter_is_reset().await;
    }

    async fn ended(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.end.is_some()).await;
    }

    /// The end of a program of ours, once what was recorded inside it has come out.
    async fn exited(&self, exit: Exit) -> End {
        let mut links = self.links.subscribe();
        let has_come = links.wait_for(|links| !links.iter().any(|link| link.capabilities.supports_records));
        let _ = tokio::time::timeout(RECORDS_TIME, has_come).await;
        End::Exited(exit)
    }

    /// Takes in what adapters have recorded and not yet sent.
    pub async fn flush_records(&self) {
        let links = self.links.borrow().clone();
        for link in links.iter().filter(|link| link.capabilities.supports_records) {
            let flush = async {
                let _ = link.dap.request::<serde_json::Value>("haltpoint/flush", serde_json::json!({})).await;
                link.dap.catch_up().await;
            };
            let _ = tokio::time::timeout(RECORDS_TIME, flush).await;
        }
    }

    /// The process that a pause looks at, once that is known.
    pub fn pid(&self) -> Option<u32> {
        let said = self.main_link().and_then(|link| u32::try_from(link.pid.load(Ordering::Relaxed)).ok());
        let own = match (&self.process, &self.program.start) {
            (Process::Program(process), _) => Some(process.pid),
            (_, Start::Attach(pid)) => Some(*pid),
            (_, Start::Connect(_)) => return None,
            _ => self.terminal.get().map(|process| process.pid),
        };
        said.filter(|pid| *pid != 0).or(own)
    }

    /// The connections of other processes and workers than the one that a pause goes to.
    pub fn other_links(&self) -> Vec<Arc<Link>> {
        let main = self.main_link();
        let is_other = |link: &&Arc<Link>| {
            !main.as_ref().is_some_and(|main| Arc::ptr_eq(main, link)) && !link.has_children.load(Ordering::Relaxed)
        };
        self.links.borrow().iter().filter(is_other).cloned().collect()
    }

    pub fn focus(&self, link: Option<&Arc<Link>>) {
        lock(&self.intent).focus = link.map(Arc::downgrade).unwrap_or_default();
    }

    /// The connection to the program's own code. An adapter's first may only start others, as may a launcher's.
    fn main_link(&self) -> Option<Arc<Link>> {
        let links = self.links.borrow();
        if let Some(chosen) =
            lock(&self.intent).focus.upgrade().filter(|chosen| links.iter().any(|link| Arc::ptr_eq(link, chosen)))
        {
            return Some(chosen);
        }
        let pid = |link: &Arc<Link>| link.pid.load(Ordering::Relaxed);
        let newest = links.last().filter(|_| self.program.is_launcher).map(pid);
        let of_process = links.iter().find(|link| Some(pid(link)) == newest);
        let is_parent = |link: &&Arc<Link>| link.is_root && link.has_children.load(Ordering::Relaxed) && pid(link) == 0;
        of_process.or(links.iter().find(|link| !is_parent(link))).or(links.first()).cloned()
    }

    /// Whether the adapter samples the program by itself.
    pub fn has_profiler(&self) -> bool {
        self.has_profiler.load(Ordering::Relaxed)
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
        self.links.borrow().len() > 1
    }

    /// A failed request, as the user should hear of it.
    pub fn problem(&self, error: dap::Error) -> Problem {
        match (self.phase(), error) {
            (Phase::Ended(End::Lost(problem)), _) => problem,
            (Phase::Ended(_), _) if self.program.start.is_attached() => {
                Problem::new("The program has ended, or has closed the connection", "Attach again.")
            }
            (Phase::Ended(End::Exited(exit)), _) => {
                Problem::new(format!("The program has ended ({exit})"), "Use resume with action restart.")
            }
            (_, dap::Error::Refused(why)) => Problem::plain(format!("{} refused: {why}", self.adapter.name)),
            (_, error) if self.program.start.is_attached() => {
                Problem::new(format!("{}: {error}", self.adapter.name), "Call stop_debugging, and attach again.")
            }
            (_, error) => Problem::new(format!("{}: {error}", self.adapter.name), "Use resume with action restart."),
        }
    }
}
