//! Debug sessions over DAP: what to run, under which adapter, where to stop, and what to say about a stop.
//!
//! Code under `run` names no adapter and no language. What differs between them is data in `profiles/`.

pub mod adapter;
pub mod breakpoints;
pub mod changes;
pub mod onlooker;
pub mod output;
pub mod run;
pub mod session;
pub mod sharing;
pub mod snapshot;
pub mod source;
pub mod standing;
pub mod target;
pub mod tools;
pub mod visit;

pub use bridges::pattern;
use tokio::time::Instant;

/// When a call stops waiting and reports what it has.
pub fn deadline(timeout_ms: Option<u64>) -> Instant {
    Instant::now() + toolkit::timeout(timeout_ms)
}
