//! The control socket, by which a shell reaches a running server.
//!
//! There is no global daemon. Each server has an owner-only socket and a record of its root. It greets a connection
//! with the debug sessions that it holds, takes one call as a line of JSON, and answers with one. Closing the
//! connection cancels the call. In place of a call an editor may ask to join a debug session, and the connection then
//! carries that editor's protocol.

mod finding;
mod listener;

use std::path::{Path, PathBuf};
use std::time::Duration;

use host::socket::{self, LocalStream};
use host::{Context, Problem, Result, files};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::io::BufReader;
use toolkit::{Caller, Outcome};

pub use finding::{Greeted, find, others, paused, start_background, wake_all};
pub use listener::Listener;

const FOLDER: &str = "run";
/// A server that does not greet within this time is passed over.
const GREETING_TIME: Duration = Duration::from_secs(2);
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

/// Who holds a debug session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Editor,
    /// An editor that also starts them when an agent asks.
    Window,
    Agent,
}
