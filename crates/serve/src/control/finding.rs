//! Finds the servers around a folder, or starts one.

use std::path::{Path, PathBuf};

use host::{Context, Home, Problem, Result, peers};

use super::{Channel, FOLDER, Held, Holder, Record};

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
