//! Debug sessions: a run that a caller comes back to, by its id.

mod all;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use host::{Context, Problem, Result, lock};
use indexmap::IndexMap;
use tokio::sync::watch;
use tokio::time::Instant;
use toolkit::Call;

use crate::adapter::Adapter;
use crate::breakpoints::Breakpoints;
use crate::run::{End, Launched, Phase, Run, Stop};
use crate::target::{Program, Target};
use crate::tools::resume::Move;
pub use all::{IN_WINDOW, Order, Sessions, Started};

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
