//! Reads OpenAPI specs and calls their operations.
//!
//! An agent can edit a spec, so a spec is never trusted: it can name no file outside the scope, no host that the
//! settings do not allow, and no credential.

mod body;
mod call;
mod describe;
mod destination;
mod documents;
mod exchange;
mod pauses;
mod reply;
mod request;
mod shapes;
mod sources;
mod spec;
mod styles;

use std::sync::Arc;

use debugger::session::Sessions;
use toolkit::Definition;

const MAX_REPLY_BYTES: usize = 48_000;

pub fn tools(sessions: &Arc<Sessions>) -> Vec<Definition> {
    vec![Definition::of(describe::ParseOpenapi), Definition::of(call::CallApi::new(sessions.clone()))]
}
