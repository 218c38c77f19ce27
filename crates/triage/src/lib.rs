//! Crashes and hangs.
//!
//! Evidence is gathered from the process first. The analysis then works on that evidence and the source text alone,
//! and says which of its statements were read and which were inferred. Missing evidence weakens a report; it does
//! not fail it.

mod crash;
mod hang;
mod syntax;

use std::sync::Arc;

use debugger::session::Sessions;
use toolkit::Definition;

pub fn tools(sessions: &Arc<Sessions>) -> Vec<Definition> {
    vec![Definition::of(crash::DebugThisCrash(sessions.clone())), Definition::of(hang::DebugThisHang(sessions.clone()))]
}
