//! The front ends. This crate knows no tool and holds no data: all that it sends has come out of dispatch.

mod catalog;
pub mod cli;
pub mod control;
pub mod feed;
mod lines;
pub mod mcp;
pub mod plugins;
pub mod web;

use std::path::PathBuf;
use std::sync::Arc;

use host::socket::LocalStream;
use serde_json::Value;
use tokio::io::BufReader;
use tokio::sync::watch;
use toolkit::{Definition, Pending, Registry};

/// What a server serves.
#[derive(Clone)]
pub struct Service {
    pub registry: Arc<Registry>,
    /// The debug sessions that it holds, so that a shell can find the right server.
    pub sessions: Arc<dyn Fn() -> Vec<control::Held> + Send + Sync>,
    /// Reads those sessions for a desk.
    pub look: Arc<Definition>,
    /// Resolves at their next change.
    pub changed: Arc<dyn Fn() -> Pending<'static, ()> + Send + Sync>,
    /// Serves an editor that joins one of them. This is the person's view, and the one that is not redacted.
    pub join: Arc<dyn Fn(String, Value, BufReader<LocalStream>) -> Pending<'static, ()> + Send + Sync>,
    /// The folders that clients have named as their roots, newest last. A shell in one of them finds this server too.
    pub client_roots: watch::Sender<Vec<PathBuf>>,
}

impl Service {
    fn note_client_roots(&self, roots: &[PathBuf]) {
        const KEPT: usize = 64;
        self.client_roots.send_if_modified(|known| {
            let new: Vec<PathBuf> = roots.iter().take(KEPT).filter(|root| !known.contains(root)).cloned().collect();
            known.extend_from_slice(&new);
            known.drain(..known.len().saturating_sub(KEPT));
            !new.is_empty()
        });
    }
}
