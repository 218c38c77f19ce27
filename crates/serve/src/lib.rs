//! The front ends. This crate knows no tool and holds no data: all that it sends has come out of dispatch.

pub mod cli;
pub mod control;
pub mod mcp;

use std::sync::Arc;

use toolkit::Registry;

/// What a server serves.
#[derive(Clone)]
pub struct Service {
    pub registry: Arc<Registry>,
    /// The debug sessions that it holds, so that a shell can find the right server.
    pub sessions: Arc<dyn Fn() -> Vec<control::Held> + Send + Sync>,
}
