//! Lets go of an attached program: in good order, or by a will if haltpoint is killed first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use host::will::{Step, Will};
use host::{lock, paths};
use serde_json::{Value, json};
use tokio::sync::{RwLock, RwLockReadGuard};

use super::{Link, Run};
use crate::adapter::Transport;

const PARTING_TIME: Duration = Duration::from_secs(3);
/// A pause or a continue is answered before it takes effect, and may bring no event.
const SETTLING_TIME: Duration = Duration::from_millis(200);
/// Beyond any number that the connection itself reaches.
const WILL_SEQ: usize = 1 << 30;
const LEAVE: &str = "disconnect";

/// Every connection to an attached program shares it until it has let go.
static ATTACHED: RwLock<()> = RwLock::const_new(());

/// Gives the runs of cancelled calls the time to let go, before this process ends and shuts their connections.
pub async fn all_parted() {
    let _ = tokio::time::timeout(PARTING_TIME, ATTACHED.write()).await;
}

#[derive(Default)]
pub(super) struct Parting {
    requests: Vec<(String, Value)>,
    /// A bridge has none here, since its runtime lets go when we do.
    will: Option<Will>,
    /// The will's last message, for a debugger that is to go on listening. Some end if they are told twice to leave,
    /// or cannot answer.
    last_to_listener: Option<Vec<u8>>,
    _attached: Option<RwLockReadGuard<'static, ()>>,
}

impl Parting {
    pub(super) fn new(will: Option<Will>, is_attached: bool) -> Self {
        Self { will, _attached: ATTACHED.try_read().ok().filter(|_| is_attached), ..Self::default() }
    }

    /// From here on the will cannot know whether the debugger was told to leave, so it first waits for the answer.
    fn begin_to_leave(&self) {
        if let Some((will, message)) = self.will.as_ref().zip(self.last_to_listener.clone()) {
            will.rewrite_steps([end_on_answer(), Step::Say(message), end_on_answer()]);
        }
    }

    pub(super) fn cancel(self) {
        self.will.inspect(|will| will.rewrite(&[]));
    }
}

fn end_on_answer() -> Step {
    Step::EndOn(json!(LEAVE).to_string())
}

impl Run {
    /// `files` are those that have breakpoints.
    pub(super) fn plan_parting<'a>(&self, link: &Link, files: impl Iterator<Item = &'a String>) {
        if !self.program.start.is_attached() {
            return;
        }
        let own = &self.adapter.profile.parting;
        let clear = |file: &String| {
            let source = json!({ "path": self.program.remote_path(file.as_ref()) });
            ("setBreakpoints".to_owned(), json!({ "source": source, "breakpoints": [] }))
        };
        let cleared = files.filter(|file| paths::is_absolute(file) && !own.is_empty()).map(clear);
        let leave = (LEAVE.into(), json!({ "terminateDebuggee": false }));
        let encode = |(seq, (command, arguments)): (usize, &(String, Value))| {
            let request = json!({ "seq": seq, "type": "request", "command": command, "arguments": arguments });
            dap::codec::encode(&request)
        };
        let Parting { requests, will, last_to_listener, .. } = &mut *lock(&link.parting);
        *requests = cleared.chain(own.clone()).chain([leave]).collect();
        let mut messages: Vec<_> = (WILL_SEQ..).zip(&*requests).map(encode).collect();
        // A will waits after each message, and a debugger has only so long to leave, however many files there are.
        let files = messages.drain(..requests.len() - own.len() - 1).reduce(|all, next| [all, next].concat());
        *last_to_listener = messages.last().filter(|_| self.adapter.profile.transport == Transport::Remote).cloned();
        if let Some(will) = will {
            let wait = last_to_listener.is_some().then(end_on_answer);
            will.rewrite_steps(files.into_iter().chain(messages).map(Step::Say).chain(wait));
        }
    }
}

/// A connection that is not yet among its run's, so that the run's end would miss it. If the handshake fails or its
/// call is cancelled, this lets go of the program.
pub(super) struct Handshake<'a> {
    run: &'a Run,
    link: &'a Arc<Link>,
    is_listed: AtomicBool,
}

impl<'a> Handshake<'a> {
    pub(super) fn new(run: &'a Run, link: &'a Arc<Link>) -> Self {
        Self { run, link, is_listed: false.into() }
    }

    /// Hands the connection to the run.
    pub(super) fn list(&self) -> Result<(), dap::Error> {
        if self.run.program.start.is_attached() && self.run.state.borrow().end.is_some() {
            return Err(dap::Error::Closed);
        }
        self.is_listed.store(true, Ordering::Relaxed);
        self.run.links.send_modify(|links| links.push(self.link.clone()));
        Ok(())
    }
}

impl Drop for Handshake<'_> {
    fn drop(&mut self) {
        if self.run.program.start.is_attached() && !*self.is_listed.get_mut() {
            let link = self.link.clone();
            tokio::spawn(async move { link.part().await });
        }
    }
}

impl Link {
    pub(super) async fn part(&self) {
        let parting = std::mem::take(&mut *lock(&self.parting));
        let orderly = async {
            for (command, arguments) in &parting.requests {
                if command == LEAVE {
                    parting.begin_to_leave();
                }
                let _may_not_apply = self.dap.send(command, arguments.clone()).response().await;
                if matches!(command.as_str(), "pause" | "continue") {
                    tokio::time::sleep(SETTLING_TIME).await;
                }
            }
        };
        let _ = tokio::time::timeout(PARTING_TIME, orderly).await;
        parting.cancel();
        self.dap.close();
    }
}
