//! The control socket, by which a shell reaches a running server.
//!
//! There is no global daemon. Each server has an owner-only socket and a record of its root. It greets a connection
//! with the debug sessions that it holds, takes one call as a line of JSON, and answers with one. Closing the
//! connection cancels the call. In place of a call an editor may ask to join a debug session, and the connection then
//! carries that editor's protocol.

use std::path::{Path, PathBuf};
use std::time::Duration;

use host::socket::{self, LocalListener, LocalStream};
use host::{Context, Home, Problem, Result, files, peers};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::io::BufReader;
use tokio::task::JoinSet;
use toolkit::{Caller, Outcome};

use crate::Service;
use crate::feed::Feeds;

const FOLDER: &str = "run";
/// A server that does not greet within this time is passed over.
const GREETING_TIME: Duration = Duration::from_secs(2);
/// How long a background server that holds nothing waits for another call.
const EMPTY_LINGER: Duration = Duration::from_secs(10);
/// After a failure, such as having no descriptor to spare.
const ACCEPT_AGAIN: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    pid: u32,
    root: PathBuf,
    #[serde(default)]
    client_roots: Vec<PathBuf>,
    started: std::time::SystemTime,
    /// It lives only as long as an editor does, so nobody else's debug session is started in it.
    #[serde(default)]
    is_editor: bool,
    /// Its editor starts debug sessions when an agent asks.
    #[serde(default)]
    is_window: bool,
}

impl Record {
    /// Its root around `folder`, if that lies inside `project`.
    fn root_for(&self, folder: &Path, project: Option<&Path>) -> Option<&Path> {
        // An editor may have only a part of the project open.
        let whole = project.unwrap_or(folder);
        let is_part = self.is_editor && !is_nobodys(whole) && self.root.starts_with(whole);
        let root = root_around(folder, &self.root, &self.client_roots).or(is_part.then_some(&self.root));
        root.filter(|root| project.is_none_or(|project| root.starts_with(project)))
    }

    fn write(&self, path: &Path) -> Result<()> {
        files::write_private(path, &serde_json::to_vec(self).context("Cannot record the server")?)
    }
}

/// Whether it is a folder in which clients start servers for want of a better one.
pub fn is_nobodys(folder: &Path) -> bool {
    folder.parent().is_none() || folder == files::from_home(Path::new("~"))
}

/// The deepest of the roots that holds `folder`. The top of the file system is nobody's project.
fn root_around<'a>(folder: &Path, own: &'a Path, of_clients: &'a [PathBuf]) -> Option<&'a Path> {
    let roots = of_clients.iter().map(PathBuf::as_path).chain([own]);
    let around = roots.filter(|root| folder.starts_with(root) && root.parent().is_some());
    around.max_by_key(|root| root.components().count())
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Held {
    pub id: String,
    pub is_open: bool,
    pub is_paused: bool,
    pub is_persons: bool,
    pub summary: String,
    pub pid: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    sessions: Vec<Held>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Request {
    Call { tool: String, args: Map<String, Value>, caller: Caller },
    Join { session: String, opening: Value },
}

pub struct Channel(socket::Channel);

impl Channel {
    async fn greeting(&mut self) -> Option<Vec<Held>> {
        Some(tokio::time::timeout(GREETING_TIME, self.0.receive::<Greeting>()).await.ok()?.ok()?.sessions)
    }

    pub async fn call(mut self, tool: &str, args: Map<String, Value>, caller: Caller) -> Result<Outcome> {
        let lost = |_| {
            Problem::new("The haltpoint server ended during the call, and its debug sessions with it", "Start again.")
        };
        self.0.send(&Request::Call { tool: tool.into(), args, caller }).await.map_err(lost)?;
        self.0.receive().await.map_err(lost)
    }

    /// `opening` is what the editor has said so far.
    pub async fn join(mut self, session: String, opening: Value) -> Result<BufReader<LocalStream>> {
        self.0.send(&Request::Join { session, opening }).await.context("Cannot reach the agent's server")?;
        Ok(self.0.into_stream())
    }
}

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

/// The servers' records, each with its path.
fn records(home: &Home) -> impl Iterator<Item = (PathBuf, Record)> {
    peers::records(home.path(FOLDER))
}

async fn connect(record: &Path) -> Option<Channel> {
    peers::connect(record).await.map(Channel)
}

/// Has every server look for new desks.
pub async fn wake_all(home: &Home) {
    let wake = async |path: PathBuf| connect(&path).await?.greeting().await;
    futures_util::future::join_all(records(home).map(|(path, _)| wake(path))).await;
}

/// The paused debug sessions of every server around `folder`, each with a connection to its server.
pub async fn paused(home: &Home, folder: &Path, project: Option<&Path>) -> Vec<(String, Channel)> {
    let greeted = async |path: &Path| {
        let mut channel = connect(path).await?;
        Some((channel.greeting().await?, channel))
    };
    let mut paused = Vec::new();
    for (path, _) in records(home).filter(|(_, record)| record.root_for(folder, project).is_some()) {
        let Some((sessions, _)) = greeted(&path).await else { continue };
        for held in sessions.into_iter().rev().filter(|held| held.is_paused) {
            paused.extend(greeted(&path).await.map(|(_, channel)| (held.id, channel)));
        }
    }
    paused
}

/// Another server, which has greeted and waits for a request.
pub struct Greeted {
    pub sessions: Vec<Held>,
    pub channel: Channel,
}

impl Greeted {
    pub fn holds(&self, session: &str) -> bool {
        self.sessions.iter().any(|held| held.id == session)
    }
}

/// Who holds a debug session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Editor,
    /// An editor that also starts them when an agent asks.
    Window,
    Agent,
}

/// The other servers of one kind around `folder`, the nearest and then the newest first.
pub async fn others(home: &Home, folder: &Path, project: Option<&Path>, holder: Holder) -> Vec<Greeted> {
    let is_meant = |(_, record): &(PathBuf, Record)| {
        record.is_editor == (holder != Holder::Agent)
            && (record.is_window || holder != Holder::Window)
            && record.pid != std::process::id()
            && record.root_for(folder, project).is_some()
    };
    let greet = |(path, _): (PathBuf, Record)| async move {
        let mut channel = connect(&path).await?;
        Some(Greeted { sessions: channel.greeting().await?, channel })
    };
    let mut meant: Vec<_> = records(home).filter(is_meant).collect();
    meant.sort_by_key(|(_, Record { root, started, .. })| {
        std::cmp::Reverse((folder.starts_with(root).then(|| root.components().count()), *started))
    });
    let greetings: Vec<_> = meant.into_iter().map(greet).collect();
    futures_util::future::join_all(greetings).await.into_iter().flatten().collect()
}

/// The server for a shell in `folder`: the one that holds the named session, else the deepest root around the folder
/// that lies inside `project`, and among equals one with an open session.
pub async fn find(home: &Home, folder: &Path, project: Option<&Path>, session: Option<&str>) -> Option<Channel> {
    let mut best = None;
    for (path, record) in records(home) {
        let root = record.root_for(folder, project);
        let is_around = root.is_some() && !record.is_editor;
        let Some(mut channel) = connect(&path).await.filter(|_| is_around || session.is_some()) else { continue };
        let Some(sessions) = channel.greeting().await else { continue };
        let holds_it = sessions.iter().any(|held| Some(held.id.as_str()) == session);
        let rank = (
            holds_it,
            root.map(|root| root.components().count()),
            sessions.iter().any(|held| held.is_open),
            !sessions.is_empty(),
            record.started,
        );
        if (holds_it || is_around) && best.as_ref().is_none_or(|(best, _)| rank > *best) {
            best = Some((rank, channel));
        }
    }
    best.map(|(_, channel)| channel)
}

/// Starts a background server for `root` with these arguments, and connects to it.
pub async fn start_background(home: &Home, root: &Path, args: &[&std::ffi::OsStr]) -> Result<Channel> {
    let _turn = peers::turn_to_start(&home.folder(FOLDER)?).await.context("Cannot start the background server")?;
    if let Some(channel) = find(home, root, Some(root), None).await {
        return Ok(channel);
    }
    let said = peers::start(args).await?;
    find(home, root, Some(root), None).await.ok_or_else(|| {
        let why = if said.is_empty() { "Run this from a project's folder." } else { said.trim_end() };
        Problem::new(format!("The background server for {} did not start", root.display()), why)
    })
}
