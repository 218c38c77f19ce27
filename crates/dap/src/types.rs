//! The parts of the protocol that haltpoint reads. Ids are signed, enums are open strings, and a missing or null
//! field takes its default.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

macro_rules! lenient {
    ($(pub struct $name:ident { $($fields:tt)* })*) => {
        $(
            #[derive(Debug, Clone, Default, Deserialize)]
            #[serde(default, rename_all = "camelCase")]
            pub struct $name { $($fields)* }
        )*
    };
}

lenient! {
    pub struct Capabilities {
        pub supports_configuration_done_request: bool,
        pub supports_function_breakpoints: bool,
        pub supports_conditional_breakpoints: bool,
        pub supports_log_points: bool,
        pub supports_exception_info_request: bool,
        pub supports_data_breakpoints: bool,
        pub supports_modules_request: bool,
        pub supports_disassemble_request: bool,
        pub supports_read_memory_request: bool,
        pub supports_set_variable: bool,
        pub supports_goto_targets_request: bool,
        /// It takes a breakpoint's `record`, and gathers those values next to the program.
        pub supports_records: bool,
        /// It answers `haltpoint/waits`.
        pub supports_waits: bool,
        /// It answers `haltpoint/profile`.
        pub supports_profiles: bool,
        pub exception_breakpoint_filters: Vec<ExceptionFilter>,
    }
    pub struct ExceptionFilter { pub filter: String, pub default: bool }
    pub struct Source { pub path: Option<String> }
    pub struct Breakpoint {
        pub id: Option<i64>,
        pub verified: bool,
        pub message: Option<String>,
        pub reason: Option<String>,
        pub line: Option<i64>,
    }
    pub struct Breakpoints { pub breakpoints: Vec<Breakpoint> }
    pub struct StackFrame {
        pub id: i64,
        pub name: String,
        pub source: Source,
        pub line: i64,
        pub column: i64,
        pub instruction_pointer_reference: Option<String>,
        pub module_id: Option<Value>,
    }
    pub struct StackTrace { pub stack_frames: Vec<StackFrame> }
    pub struct Scope {
        pub name: String,
        pub presentation_hint: String,
        pub variables_reference: i64,
        pub expensive: bool,
    }
    pub struct Scopes { pub scopes: Vec<Scope> }
    pub struct Variable {
        pub name: String,
        #[serde(alias = "result")]
        pub value: String,
        #[serde(rename = "type")]
        pub type_name: String,
        pub variables_reference: i64,
        pub indexed_variables: Option<i64>,
        pub memory_reference: Option<String>,
    }
    pub struct Variables { pub variables: Vec<Variable> }
    pub struct Thread { pub id: i64, pub name: String }
    pub struct Threads { pub threads: Vec<Thread> }
    pub struct ExceptionInfo { pub exception_id: String, pub description: String, pub break_mode: String }
    pub struct Stopped {
        pub reason: String,
        pub description: String,
        pub text: String,
        pub thread_id: Option<i64>,
        pub hit_breakpoint_ids: Vec<i64>,
    }
    pub struct ReverseRequest { pub seq: i64, pub command: String, pub arguments: Value }
    pub struct Output { pub category: String, pub output: String }
}

/// The events that haltpoint acts on.
#[derive(Debug, Clone)]
pub enum Event {
    Initialized,
    Stopped(Stopped),
    /// The thread that goes on, if not all do.
    Continued(Option<i64>),
    Output(Output),
    Breakpoint(Breakpoint),
    Process(Option<i64>),
    /// The path of a file that was loaded, changed or unloaded.
    Module(String),
    Exited(Option<i64>),
    Terminated,
    Request(ReverseRequest),
    /// Dropping it tells [`crate::Connection::catch_up`] that the queue has been read this far.
    Marker(tokio::sync::mpsc::Sender<()>),
    /// The last event of every connection.
    Disconnected(Error),
}

impl Event {
    pub(crate) fn parse(name: &str, mut body: Value) -> Option<Self> {
        Some(match name {
            "initialized" => Self::Initialized,
            "stopped" => Self::Stopped(from_body(body).unwrap_or_default()),
            "continued" => Self::Continued(body["threadId"].as_i64().filter(|_| body["allThreadsContinued"] == false)),
            "output" => Self::Output(from_body(body).ok()?),
            "breakpoint" if body["reason"] != "removed" => {
                Self::Breakpoint(from_body(body.get_mut("breakpoint")?.take()).ok()?)
            }
            "process" => Self::Process(body["systemProcessId"].as_i64()),
            "module" => Self::Module(body["module"]["path"].as_str()?.into()),
            "exited" => Self::Exited(body["exitCode"].as_i64()),
            "terminated" => Self::Terminated,
            _ => return None,
        })
    }
}

pub fn from_body<T: DeserializeOwned>(mut body: Value) -> Result<T, Error> {
    if body.is_null() {
        body = Value::Object(Default::default());
    }
    drop_nulls(&mut body);
    serde_json::from_value(body).map_err(|error| Error::Malformed(error.to_string()))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
