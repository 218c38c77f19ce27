//! What differs between adapters, as data. Built-in and user profiles have the same format.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Pattern;
use crate::target::Program;

/// docs/adapters.md describes each key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Profile {
    pub languages: Vec<String>,
    pub extensions: Vec<String>,
    pub command: Option<String>,
    pub find: Find,
    pub install: Option<String>,
    pub missing_when: Option<String>,
    /// Nobody has tried it against its debugger.
    pub not_run: bool,
    /// Why it cannot be used, under the `when` of a system.
    pub unavailable: Option<String>,
    pub transport: Transport,
    pub bridge: Option<bridges::Bridge>,
    /// The command is the program itself, with the adapter inside it.
    pub runs_program: bool,
    /// The program runs before anything connects, as a server that waits for a request does.
    pub connects_later: bool,
    pub stops_on_attach: bool,
    /// Requests without which `disconnect` would leave an attached program stopped, or end it.
    pub parting: Vec<(String, Value)>,
    /// The Unix socket, among a process's, on which its adapter listens.
    pub socket_name: Option<Pattern>,
    /// How to attach, for when the way that was tried does not work.
    pub attach_advice: Option<String>,
    /// Lines that the runtime prints about its debugger.
    pub hidden_output: Option<Pattern>,
    /// Finds the exit code in the adapter's console output.
    pub exit_message: Option<Pattern>,
    pub source_map: BTreeMap<String, String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    #[serde(rename = "type")]
    pub adapter_id: String,
    pub launch: Value,
    /// What carries `launch`, where it is not `launch` itself: `attach`, or `evaluate` for a command that opens a core.
    pub request: Option<String>,
    /// Requests to send before the breakpoints, with their arguments.
    pub setup: BTreeMap<String, Value>,
    /// How it is kept, with an executable's symbols, for the next launch.
    pub reuse: Option<Reuse>,
    pub launch_last: bool,
    pub relaunch_applies: bool,
    /// Its first list of threads is the one from `configurationDone`, however late it is asked for.
    pub stale_first_threads: bool,
    pub entry: Option<String>,
    pub functions_by_line: bool,
    /// Its steps end at each part of a line.
    pub steps_by_column: bool,
    /// Its steps begin in the first frame that has a source.
    pub steps_from_source: bool,
    /// Laid over those that the adapter declares.
    pub capabilities: Map<String, Value>,
    pub logpoints: Option<bool>,
    /// Expressions that only `evaluate.template` can read, and so never go into a logpoint or a condition.
    pub beyond_adapter: Option<Pattern>,
    /// Expressions for the instruction address and the frame, for a logpoint to tell a line's parts apart.
    pub log_position: Option<[String; 2]>,
    pub log_thread: Option<String>,
    /// Commands that take over a logpoint which the judge has had to serve often.
    pub hot: Option<Hot>,
    /// An expression for the system's id of a thread, where that is not the adapter's id.
    pub thread_id: Option<String>,
    /// An expression that is true when a stop only finishes a statement that has had its hit.
    pub is_finishing: Option<String>,
    /// A command that prints `True` for a breakpoint that the profile or its scripts set for themselves.
    pub is_own_breakpoint: Option<String>,
    /// A command that prints `True` when a thread is back at a breakpoint that it has not yet passed.
    pub is_repeat: Option<String>,
    pub hit_condition: Option<String>,
    /// Functions to stop at by default, each with the reason to give.
    pub stop_at: BTreeMap<String, String>,
    pub ignored_stops: Vec<String>,
    pub exceptions: Exceptions,
    pub signals: Signals,
    pub evaluate: Evaluate,
    pub blocked: Option<Blocked>,
    pub watch: Option<Watch>,
    pub commands: Commands,
    pub values: Values,
    pub frames: Frames,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transport {
    #[default]
    Stdio,
    /// The command is the program itself, and each of its processes connects to `${port}`.
    Callback,
    /// It listens on `${port}`, or on the loopback address that it prints.
    Tcp,
    /// It listens on the Unix socket `${socket}`.
    Socket,
    /// Nothing is started: an adapter is listening at `${address}`.
    Remote,
}

macro_rules! section {
    ($(pub struct $name:ident { $($fields:tt)* })*) => {
        $(
            #[derive(Debug, Clone, Default, Deserialize)]
            #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
            pub struct $name { $($fields)* }
        )*
    };
}

section! {
    pub struct Find {
        pub variable: Option<String>,
        pub names: Vec<String>,
        pub homes: Vec<String>,
        pub xcrun: bool,
        pub installed: Option<String>,
        pub min_version: Option<u32>,
        pub version_args: Vec<String>,
    }
    pub struct Exceptions {
        pub default: Option<Vec<String>>,
        pub thrown: Vec<String>,
        pub thrown_at: Option<String>,
        pub ignored: Vec<String>,
        pub rewrite: Vec<(Pattern, String)>,
        pub types: Option<String>,
        pub mangled_type: BTreeMap<String, String>,
    }
    pub struct Signals { pub number: Option<String>, pub code: Option<String>, pub address: Option<String>, pub at_exit: Option<String>, pub how_ended: Option<HowEnded> }
    pub struct HowEnded { pub command: String, pub signal: Option<Pattern>, pub exit: Option<Pattern>, pub lost: Option<Pattern> }
    pub struct Hot { pub prepare: String, pub start: String, pub owes: String, pub stop: String }
    pub struct Evaluate { pub context: Option<String>, pub template: Option<String>, pub detail: Option<String>, pub path: Option<String>, pub number: Option<String>, pub type_of: Option<String>, pub assign: Option<String>, pub blank: Option<String>, pub retry: Option<(String, String)>, pub rewrite: Vec<(Pattern, String)> }
    pub struct Values { pub opaque: Option<Pattern>, pub hidden: Option<Pattern>, pub follows_pointers: bool, pub lacks_results: bool, pub pages_by_filter: bool, pub returned: Option<Pattern>, pub caught: Option<String>, pub left: Option<String>, pub optimised: Option<String>, pub uncut: Option<(String, String)>, pub stand_ins: Option<(String, String)>, pub rewrite: Vec<(Pattern, String)> }
    pub struct Reuse {
        pub from_bytes: u64,
        pub idle_seconds: u64,
        pub args: Vec<String>,
        pub reset: String,
        pub listens_if: Option<String>,
        pub launch: Map<String, Value>,
    }
    pub struct Blocked { pub when: String, pub names: String, pub evaluate: String }
    pub struct Watch {
        pub prepare: Option<String>,
        pub start: String,
        pub take: String,
        pub remove: String,
        pub line_condition: Option<String>,
        pub most: Option<usize>,
    }
    pub struct Commands {
        pub prepare: Option<String>,
        pub jump: Option<String>,
        pub freeze: Option<String>,
        pub registers: Option<String>,
    }
    pub struct Frames { pub hidden: Option<Pattern>, pub blind: Option<Pattern>, pub outlast_evaluation: bool }
}

impl Profile {
    /// Whether the adapter is part of the program's own runtime, so that there is no command to find.
    pub fn is_in_program(&self) -> bool {
        self.runs_program || self.transport == Transport::Callback || self.bridge.is_some()
    }

    pub fn suits(&self, program: &Program) -> bool {
        self.claims_extension(&program.name) || self.languages.iter().any(|language| language == program.language.name)
    }

    pub fn claims_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| name.ends_with(&format!(".{}", extension.trim_start_matches('.'))))
    }

    pub(super) fn bad_pattern(&self) -> Option<&str> {
        let optional = [
            &self.beyond_adapter,
            &self.hidden_output,
            &self.exit_message,
            &self.socket_name,
            &self.values.opaque,
            &self.values.hidden,
            &self.values.returned,
            &self.frames.hidden,
        ];
        let endings = self.signals.how_ended.iter().flat_map(|how| [&how.signal, &how.exit, &how.lost]);
        let mut patterns = optional.into_iter().chain(endings).flatten().chain(
            self.values
                .rewrite
                .iter()
                .chain(&self.evaluate.rewrite)
                .chain(&self.exceptions.rewrite)
                .map(|(pattern, _)| pattern),
        );
        patterns.find(|pattern| pattern.regex().is_none()).map(Pattern::text)
    }
}
