//! What the run will ask after a step: a stack, the top frame's scopes, and their variables.
//!
//! Every request passes through VS Code's window, which starts to draw once it has the stack, and until it is done
//! passes nothing on. So the editor makes each as soon as its arguments are known. An answer is used only if the run
//! then asks the very same at that stop, so a wrong guess shows nothing.

use debugger::run::{FIRST_PAGE, NOT_LOCAL};
use serde::Serialize;
use serde_json::Value;

/// The debug types of js-debug. It numbers frames from one counter, top first, and refuses an unknown one silently.
/// Another debugger may show its refusal to the person.
const JS_DEBUG: &str = "pwa-";

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Ahead {
    levels: usize,
    /// A pattern for the scopes that are not read.
    skips: &'static str,
    /// The id that the top frame is likely to have. With it the scopes need not wait for the stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<i64>,
    #[serde(skip)]
    counts_frames: bool,
}

impl Ahead {
    pub(super) fn under(debug_type: &str) -> Self {
        Self { levels: FIRST_PAGE, skips: NOT_LOCAL, frame: None, counts_frames: debug_type.starts_with(JS_DEBUG) }
    }

    /// Takes a `stackTrace` and its answer. The run reads a first page at every stop, whoever made it.
    pub(super) fn hear_stack(&mut self, arguments: &Value, body: &Value) {
        if self.counts_frames && arguments["startFrame"] == 0 && arguments["levels"] == self.levels {
            self.frame = id_after(body);
        }
    }
}

fn id_after(stack: &Value) -> Option<i64> {
    let frames = stack["stackFrames"].as_array()?;
    let unread = stack["totalFrames"].as_u64()?.saturating_sub(frames.len() as u64);
    frames.last()?["id"].as_i64()?.checked_add_unsigned(unread)?.checked_add(1)
}
