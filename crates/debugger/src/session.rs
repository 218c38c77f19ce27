//! Debug sessions: a run that a caller comes back to, by its id.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use host::{Context, Problem, Result, lock};
use indexmap::IndexMap;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use toolkit::Call;

use crate::adapter::Adapter;
use crate::breakpoints::{Breakpoints, Request};
use crate::run::{End, Launched, Phase, Run, Stop};
use crate::standing::Standing;
use crate::target::{Program, Target};
use crate::tools::resume::Move;
use crate::visit::Visit;

/// The `adapter` that has VS Code start a debug session.
pub const IN_WINDOW: &str = "vscode";
const MAX_OPEN: usize = 64;
/// Dumps, and sessions whose program has ended, stay until there are this many newer ones.
const MAX_ENDED: usize = 8;

/// What the caller has been shown, so that the next snapshot can give only what is new.
#[derive(Default)]
pub struct Seen {
    pub output_cursor: u64,
    stop: Weak<Stop>,
    /// How many stops have been shown, restarts included. It is the number of `stop`.
    pub stops: u64,
    /// A move that was sent, and whose result no reply has told.
    pub unanswered: Option<Move>,
    /// The values last read in each frame, by thread, depth and function.
    pub values: IndexMap<(i64, Option<usize>, String), IndexMap<String, String>>,
    /// The last stop as it was described.
    pub snapshot: Option<crate::snapshot::Snapshot>,
    /// Each breakpoint as it was last described.
    pub breakpoints: IndexMap<u32, (String, String)>,
}

impl Seen {
    /// Notes a stop as shown, and gives its number.
    pub fn show(&mut self, stop: &Arc<Stop>) -> u64 {
        let last = std::mem::replace(&mut self.stop, Arc::downgrade(stop));
        self.stops += u64::from(!last.ptr_eq(&self.stop));
        self.stops
    }
}

pub struct Session {
    pub id: String,
    pub target: Target,
    stop_on_entry: bool,
    /// The call that started it. A restart uses its folder and environment, whoever asks.
    origin: Call,
    run: Mutex<Arc<Launched>>,
    pub seen: Mutex<Seen>,
    /// Its snapshots hold only the values that were asked for.
    pub names_only: AtomicBool,
    last_used: Mutex<Instant>,
    list_changes: watch::Sender<()>,
    /// How many editors take part.
    pub(crate) editors: watch::Sender<usize>,
    is_restarting: AtomicBool,
    /// The others that the same call started, as one compound of an editor's.
    pub siblings: OnceLock<Vec<Weak<Session>>>,
}

/// The time between a restart's two runs, however it ends.
struct Restarting<'a>(&'a Session);

impl Drop for Restarting<'_> {
    fn drop(&mut self) {
        self.0.is_restarting.store(false, Ordering::Relaxed);
        self.0.list_changes.send_replace(());
    }
}

impl Program {
    pub async fn launch(
        mut self,
        breakpoints: Breakpoints,
        stop_on_entry: bool,
        call: &Call,
        timeout_ms: Option<u64>,
    ) -> Result<Launched> {
        let adapter =
            Adapter::choose(self.target.adapter.as_deref(), self.target.adapter_path.as_deref(), &self, call).await?;
        if adapter.profile.watch.is_none() && breakpoints.all.iter().any(|wanted| wanted.request.watch.is_some()) {
            return Err(adapter.lacks_watches());
        }
        self.is_elsewhere = !adapter.profile.source_map.is_empty();
        for (remote, local) in &adapter.profile.source_map {
            self.target.source_map.entry(remote.clone()).or_insert(local.clone());
        }
        Run::launch(self, adapter, breakpoints, stop_on_entry, call, crate::deadline(timeout_ms)).await
    }
}

impl Session {
    pub fn run(&self) -> Arc<Launched> {
        lock(&self.run).clone()
    }

    /// The project that it was started in.
    pub fn root(&self) -> &Path {
        self.origin.roots.first().unwrap_or(&self.origin.cwd)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.run().phase(), Phase::Ended(_))
    }

    /// Its run has ended, but another is on its way.
    pub fn is_restarting(&self) -> bool {
        self.is_restarting.load(Ordering::Relaxed)
    }

    /// A dump is not paused: it never ran here.
    pub fn is_paused(&self) -> bool {
        matches!(self.run().phase(), Phase::Stopped(_)) && !self.run().is_frozen()
    }

    pub fn has_shown(&self, stop: &Arc<Stop>) -> bool {
        lock(&self.seen).stop.ptr_eq(&Arc::downgrade(stop))
    }

    /// The caller knows of the current stop, so `resume` moves on from it.
    pub fn mark_shown(&self) {
        self.touch();
        if let Phase::Stopped(stop) = self.run().phase() {
            lock(&self.seen).show(&stop);
        }
    }

    pub fn touch(&self) {
        *lock(&self.last_used) = Instant::now();
    }

    /// Builds again and runs again. A failed build leaves the old run as it is.
    pub async fn restart(
        self: &Arc<Self>,
        timeout_ms: Option<u64>,
        extra: impl FnOnce(&Program, &mut Breakpoints) -> Result<()>,
    ) -> Result<()> {
        let old = self.run();
        if old.program.start.is_attached() {
            return Err(Problem::new(
                "An attached program is not ours to restart",
                "Restart it yourself, and attach again.",
            ));
        }
        if old.is_lent() {
            return Err(Problem::new(
                "The editor runs this program, so it is not ours to restart",
                "Restart it there.",
            ));
        }
        let program = self.target.prepare(&self.origin, timeout_ms).await?;
        let mut breakpoints = lock(&old.breakpoints).renewed(&program);
        extra(&program, &mut breakpoints)?;
        let replace = self.clone().replace_run(program, breakpoints, timeout_ms);
        if !self.has_editor() {
            return replace.await;
        }
        // On a task of its own, so that a caller who dies between the two runs does not take a person's session along.
        tokio::spawn(replace).await.context("Cannot restart")?
    }

    async fn replace_run(
        self: Arc<Self>,
        program: Program,
        breakpoints: Breakpoints,
        timeout_ms: Option<u64>,
    ) -> Result<()> {
        self.is_restarting.store(true, Ordering::Relaxed);
        let (_restarting, old) = (Restarting(&self), self.run());
        old.end().await;
        let run = program.launch(breakpoints, self.stop_on_entry, &self.origin, timeout_ms).await?;
        run.set_persons(old.is_persons());
        *lock(&self.run) = Arc::new(run);
        let mut seen = lock(&self.seen);
        *seen = Seen { stops: seen.stops, ..Seen::default() };
        Ok(())
    }

    /// The id, the program and where it stands.
    pub fn summary(&self) -> String {
        let run = self.run();
        let state = match run.phase() {
            Phase::Running => "running".into(),
            Phase::Stopped(stop) => {
                match stop.shown().first().and_then(|frame| Some((frame.file.as_ref()?, frame.line))) {
                    Some((file, line)) => format!("stopped at {}:{line}", run.program.sources.display(file)),
                    None => "stopped".into(),
                }
            }
            Phase::Ended(End::Exited(exit)) => exit.to_string(),
            Phase::Ended(End::Lost(_)) => "its debugger died".into(),
        };
        let whose = if run.is_persons() { ", a person's" } else { "" };
        format!("{} ({}, {state}{whose})", self.id, run.program.name)
    }
}

/// A start that an editor's window is to make.
pub struct Order {
    pub target: Target,
    pub breakpoints: Vec<Request>,
    pub stop_on_entry: bool,
    pub call: Call,
    pub deadline: Instant,
}

pub type Started = oneshot::Sender<Result<Arc<Session>>>;

/// Every debug session of one server.
#[derive(Default)]
pub struct Sessions {
    /// Oldest first.
    all: Mutex<Vec<Arc<Session>>>,
    pub standing: Standing,
    /// The ids of the last few that expired.
    expired: Mutex<VecDeque<String>>,
    /// Tells of a new session, and of a new run in one.
    pub(crate) list_changes: watch::Sender<()>,
    pub(crate) captures_output: AtomicBool,
    /// Set in the server of an editor's window.
    pub window: OnceLock<mpsc::UnboundedSender<(Order, Started)>>,
}

impl Sessions {
    pub async fn start(
        &self,
        target: Target,
        requests: Vec<Request>,
        stop_on_entry: bool,
        call: &Call,
        timeout_ms: Option<u64>,
    ) -> Result<Arc<Session>> {
        if self.open().len() >= MAX_OPEN {
            return Err(Problem::new(format!("{MAX_OPEN} debug sessions are open"), "End one with stop_debugging."));
        }
        if target.adapter.as_deref() == Some(IN_WINDOW) {
            let (deadline, call) = (crate::deadline(timeout_ms), call.clone());
            return self.order(Order { target, breakpoints: requests, stop_on_entry, call, deadline }).await;
        }
        let target = Target { hint: requests.iter().find_map(|request| request.at.clone()), ..target };
        let mut program = target.prepare(call, timeout_ms).await?;
        let mut breakpoints = Breakpoints::default();
        program.notes.extend(self.standing.apply(&program, &mut breakpoints));
        for request in requests {
            breakpoints.add(request, &program, false)?;
        }
        // With nothing to stop at, whoever attaches wants a look.
        let stop_on_entry =
            stop_on_entry || program.target.stop_on_entry || program.start.is_attached() && breakpoints.all.is_empty();
        let run = program.launch(breakpoints, stop_on_entry, call, timeout_ms).await?;
        Ok(self.add(target, run, stop_on_entry, call))
    }

    async fn order(&self, order: Order) -> Result<Arc<Session>> {
        let none = Problem::new(
            format!("No VS Code window with haltpoint's extension has {} open", order.call.cwd.display()),
            "Leave out `adapter` to debug without it.",
        );
        let (started, session) = oneshot::channel();
        let _ = self.window.get().ok_or(none.clone())?.send((order, started));
        session.await.unwrap_or(Err(none))
    }

    pub(crate) fn add(&self, target: Target, run: Launched, stop_on_entry: bool, call: &Call) -> Arc<Session> {
        // Random, so that an id from an earlier server names nothing here. The letter keeps it from being a number.
        let id = std::iter::once('s').chain((0..4).map(|_| fastrand::digit(36))).collect();
        let session = Arc::new(Session {
            id,
            target,
            stop_on_entry,
            origin: call.clone(),
            run: Mutex::new(Arc::new(run)),
            seen: Mutex::default(),
            names_only: false.into(),
            last_used: Instant::now().into(),
            list_changes: self.list_changes.clone(),
            editors: Default::default(),
            is_restarting: false.into(),
            siblings: OnceLock::new(),
        });
        let mut all = lock(&self.all);
        let is_over = |session: &Session| session.has_ended() || session.run().is_frozen();
        let mut surplus = all.iter().filter(|session| is_over(session)).count().saturating_sub(MAX_ENDED);
        all.retain(|session| {
            let goes = surplus > 0 && is_over(session);
            surplus -= usize::from(goes);
            !goes
        });
        all.push(session.clone());
        self.list_changes.send_replace(());
        session
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        lock(&self.all).clone()
    }

    pub fn open(&self) -> Vec<Arc<Session>> {
        self.all().into_iter().filter(|session| !session.has_ended()).collect()
    }

    /// The session to move, change or run code in. A person's is refused unless that person allows it.
    pub fn get(&self, id: Option<&str>) -> Result<Arc<Session>> {
        let session = self.get_to_read(id)?;
        session.run().refuse_if_read_only().map(|()| session)
    }

    /// The named session, else the only open one, else the newest that has ended. Only for a tool that does no more
    /// than read stacks, and values through a probe.
    pub fn get_to_read(&self, id: Option<&str>) -> Result<Arc<Session>> {
        let (all, open, elsewhere) = (self.all(), self.open(), Visit::elsewhere());
        // A dump stays open only to be looked into, so it yields to a live program and to a newer dump.
        let live: Vec<_> = open.iter().filter(|session| !session.run().is_frozen()).collect();
        let found = match id {
            Some(id) => all.iter().find(|session| session.id == id),
            None if live.len() + elsewhere.len() > 1 => None,
            None => live.first().copied().or(all.last()),
        };
        let open: Vec<_> = open
            .iter()
            .map(|session| session.summary())
            .chain(elsewhere.into_iter().map(|other| other.summary))
            .collect();
        let listed = open.join(", ");
        found.inspect(|session| session.touch()).cloned().ok_or_else(|| match id {
            Some(id) if lock(&self.expired).iter().any(|expired| expired == id) => {
                Problem::new(format!("Debug session {id} expired, since no call used it"), "Call start_debugging.")
            }
            None if open.is_empty() => Problem::new("No debug session is open", "Call start_debugging."),
            None => Problem::new(format!("{} debug sessions are open: {listed}", open.len()), "Pass one as sessionId."),
            Some(id) if open.is_empty() => {
                Problem::new(format!("There is no debug session {id}, and none is open"), "Call start_debugging.")
            }
            Some(id) => Problem::new(format!("There is no debug session {id}"), format!("Open: {listed}.")),
        })
    }

    /// As [`Self::get`], for a tool that has an answer when there is no session at all.
    pub fn get_if_any(&self, id: Option<&str>) -> Result<Option<Arc<Session>>> {
        self.is_any(id).then(|| self.get(id)).transpose()
    }

    /// Whether a call has a session to mean.
    pub fn is_any(&self, id: Option<&str>) -> bool {
        id.is_some() || !self.all().is_empty() || !Visit::elsewhere().is_empty()
    }

    /// The debug session that a tool is to use, when it was given no target of its own.
    pub fn in_place_of(&self, target: &Target, id: Option<&str>) -> Result<Option<Arc<Session>>> {
        match (target.is_empty(), id) {
            (false, Some(_)) => Err(Problem::new(
                "Both `program` and `sessionId` are given",
                "Pass `program` for a new run, or `sessionId` for an open one.",
            )),
            (true, _) if id.is_some() || !self.open().is_empty() || !Visit::elsewhere().is_empty() => {
                self.get(id).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// False when an editor runs it, and was not seen to end it.
    pub async fn stop(&self, session: &Session) -> bool {
        lock(&self.all).retain(|other| other.id != session.id);
        let has_gone = session.run().have_editor_stop().await;
        session.run().end().await;
        has_gone
    }

    /// Ends each session once no call has used it for `idle`, as [`Self::stop`] does. It never returns.
    pub async fn expire(&self, idle: Duration) {
        loop {
            let oldest = lock(&self.all).iter().map(|session| *lock(&session.last_used)).min();
            tokio::time::sleep_until(oldest.unwrap_or_else(Instant::now) + idle).await;
            let is_due = |session: &mut Arc<Session>| {
                // A call that is still at work holds the session or its run.
                if Arc::strong_count(session) > 1 || Arc::strong_count(&lock(&session.run)) > 1 {
                    session.touch();
                }
                lock(&session.last_used).elapsed() >= idle
            };
            let due: Vec<_> = lock(&self.all).extract_if(.., is_due).collect();
            for session in due {
                {
                    let mut expired = lock(&self.expired);
                    expired.push_front(session.id.clone());
                    expired.truncate(MAX_OPEN);
                }
                session.run().end().await;
            }
        }
    }

    pub async fn stop_all(&self) {
        let all = std::mem::take(&mut *lock(&self.all));
        for session in all {
            session.run().end().await;
        }
        crate::run::all_parted().await;
        crate::run::end_kept_adapters().await;
    }
}
