//! A server's side of the control socket.

use std::path::{Path, PathBuf};
use std::time::Duration;

use host::socket::{self, LocalListener};
use host::{Context, Home, Problem, Result, files, peers};
use tokio::task::JoinSet;
use toolkit::{Caller, Outcome};

use super::{Channel, FOLDER, Greeting, Holder, Record, Request, root_around};
use crate::Service;
use crate::feed::Feeds;

/// How long a background server that holds nothing waits for another call.
const EMPTY_LINGER: Duration = Duration::from_secs(10);
/// After a failure, such as having no descriptor to spare.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

/// A server's socket and record, which go when it is dropped.
pub struct Listener {
    listener: LocalListener,
    record: Record,
    path: PathBuf,
}

impl Drop for Listener {
    fn drop(&mut self) {
        peers::forget(&self.path);
    }
}

impl Listener {
    pub fn open(home: &Home, root: &Path) -> Result<Self> {
        Self::open_as(home, root, Holder::Agent)
    }

    pub fn open_as(home: &Home, root: &Path, holder: Holder) -> Result<Self> {
        let (is_editor, is_window) = (holder != Holder::Agent, holder == Holder::Window);
        let (pid, started) = (std::process::id(), std::time::SystemTime::now());
        // Containers that share a home folder can share pids too.
        let name = format!("{pid}-{}", &files::digest(format!("{started:?}"))[..6]);
        let path = home.folder(FOLDER)?.join(name).with_extension("json");
        let listener = peers::listen(&path).context("Cannot open the control socket")?;
        let record = Record { pid, root: root.into(), client_roots: Vec::new(), started, is_editor, is_window };
        let listener = Self { listener, record, path };
        listener.record.write(&listener.path)?;
        Ok(listener)
    }

    /// Answers calls. With `idle`, returns once none has come for that long, or sooner when nothing is held.
    pub async fn serve(&self, service: &Service, idle: Option<Duration>) {
        let (mut calls, mut client_roots) = (JoinSet::new(), service.client_roots.subscribe());
        let mut feeds = Feeds::default();
        loop {
            // A new desk makes a connection, which brings us here.
            feeds.look_for_desks(service);
            let patience = idle.map(|idle| if (service.sessions)().is_empty() { idle.min(EMPTY_LINGER) } else { idle });
            tokio::select! {
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, _)) => drop(calls.spawn(answer(Channel(socket::Channel::new(stream)), service.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_AGAIN).await,
                },
                Some(_) = calls.join_next() => {}
                Ok(()) = client_roots.changed() => {
                    let record = Record { client_roots: client_roots.borrow().clone(), ..self.record.clone() };
                    // The earlier record stays, and a `sessionId` still leads here.
                    let _ = record.write(&self.path);
                }
                () = tokio::time::sleep(patience.unwrap_or_default()), if patience.is_some() && calls.is_empty() => return,
            }
        }
    }
}

/// The roots of a shell's call, or none for the server's own. Which server happens to run must not change its project.
fn roots_for_shell(shell: &Caller, service: &Service) -> Vec<PathBuf> {
    let (own, of_clients) = (service.registry.files().project.as_path(), service.client_roots.borrow());
    let roots = match shell.cwd.as_deref().filter(|_| shell.roots.is_empty()) {
        None => shell.roots.clone(),
        Some(folder) => match root_around(folder, own, &of_clients) {
            // Clients start servers there for want of a better folder.
            Some(root) if root == files::from_home(Path::new("~")) => vec![folder.into()],
            root => root.map(PathBuf::from).into_iter().collect(),
        },
    };
    if roots == [own] { Vec::new() } else { roots }
}

async fn answer(mut channel: Channel, service: Service) -> std::io::Result<()> {
    channel.0.send(&Greeting { version: env!("CARGO_PKG_VERSION").into(), sessions: (service.sessions)() }).await?;
    let request = match channel.0.receive().await {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            let problem = Problem::plain(format!("The server cannot read the call: {error}"));
            return channel.0.send(&Outcome::failure(&problem, &Default::default(), false)).await;
        }
        request => request?,
    };
    let (tool, args, mut caller) = match request {
        Request::Call { tool, args, caller } => (tool, args, caller),
        Request::Join { session, opening } => {
            (service.join)(session, opening, channel.0.into_stream()).await;
            return Ok(());
        }
    };
    caller.roots = roots_for_shell(&caller, &service);
    let outcome = tokio::select! {
        outcome = service.registry.dispatch(&tool, args, caller) => outcome,
        () = channel.0.closed() => return Ok(()),
    };
    channel.0.send(&outcome).await
}
