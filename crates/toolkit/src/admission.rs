//! How many calls a server has in progress. One more is refused, since in a queue it could wait behind the very calls
//! that it would end.

use host::backlog::{Backlog, Share};
use host::{Problem, Result, json};
use serde_json::{Map, Value};

use crate::Effect;

const MAX_CALLS: usize = 1024;
/// A call counts once more for each time that its arguments hold this much.
const BYTES_PER_CALL: usize = 64 << 10;

/// The call's place. One that only stops something needs none, and so is never refused.
pub(crate) fn admit(calls: &Backlog, effect: Effect, args: &Map<String, Value>) -> Result<Option<Share>> {
    if effect == Effect::Stop {
        return Ok(None);
    }
    if calls.total() >= MAX_CALLS {
        let cause = format!(
            "The server is full: its calls in progress number {MAX_CALLS}, or their arguments take {} MB",
            (MAX_CALLS * BYTES_PER_CALL) >> 20
        );
        return Err(Problem::new(cause, "Wait for some, cancel them, or call stop_debugging. Nothing was run."));
    }
    Ok(Some(calls.add(1 + json::weight_of_fields(args) / BYTES_PER_CALL)))
}
