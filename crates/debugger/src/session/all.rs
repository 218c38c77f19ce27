//! The debug sessions of one server: starting one, which one a call means, and when each ends.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use host::{Problem, Result, lock};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use toolkit::Call;

use super::Session;
use crate::breakpoints::{Breakpoints, Request};
use crate::run::Launched;
use crate::standing::Standing;
use crate::target::Target;
use crate::visit::Visit;

/// The `adapter` that has VS Code start a debug session.
pub const IN_WINDOW: &str = "vscode";
const MAX_OPEN: usize = 64;
/// Dumps, and sessions whose program has ended, stay until there are this many newer ones.
const MAX_ENDED: usize = 8;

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
