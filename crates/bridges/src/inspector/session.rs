//! Serves one thread. Requests and the inspector's events are taken one at a time, so its state needs no lock.
//!
//! A thread in a system call takes no messages. Nothing that is asked of a running thread may wait for it unless
//! [`Wire::is_answering`] has said so.

use std::io::Read;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use host::streams::Mailbox;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::breakpoints::Breakpoints;
use super::failures::Throws;
use super::hooks::Hooks;
use super::profile::Profiling;
use super::scripts::{Scripts, is_library};
use super::steps::Step;
use super::stops::{Pausing, Stop};
use super::wire::{FAILED, Thread, UNBLOCKED, Wire};
use super::{Origin, number, text};
use crate::client::{Answer, Client, Requests};

const AGENT_NAME: &str = "__haltpoint";
/// The agent, from the main context, from a test runner's, and from any other that `vm` made.
pub const AGENT: &str = "(globalThis.__haltpoint ?? globalThis.process?.__haltpoint ?? \
    globalThis.constructor.constructor('return __haltpoint')())";
/// Starts the URL of every script that the bridge brings.
pub const OWN_URL: &str = "haltpoint:";
const ASYNC_DEPTH: u32 = 16;
const MAX_RECORD_BYTES: usize = 4 << 20;
/// A reader that waits on the pipe would cost the program a wake-up for each record.
const RECORDS_INTERVAL: Duration = Duration::from_millis(5);

pub struct Session {
    pub wire: Wire,
    pub client: Client,
    pub origin: Origin,
    pub worker: Option<Value>,
    /// The process's id, which is also the system's id of its main thread, or a worker's number.
    pub thread_id: u32,
    pub has_agent: bool,
    pub stops_on_entry: bool,
    pub scripts: Scripts,
    pub breakpoints: Breakpoints,
    pub hooks: Hooks,
    pub throws: Throws,
    pub stop: Option<Stop>,
    pub step: Option<Step>,
    pub pausing: Pausing,
    /// The patterns of the scripts that V8 steps through without stopping.
    pub skipped: &'static [&'static str],
    pub profiling: Option<Profiling>,
    records: Option<Records>,
}

/// The pipe that the agent of a launched program writes its records to.
struct Records {
    path: std::path::PathBuf,
    reader: host::streams::Reader,
    unfinished: Vec<u8>,
    next_read: Instant,
}

impl Records {
    fn create(scratch: &std::path::Path) -> Option<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let path = scratch.join(format!("records-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        let Mailbox { address, reader, .. } = Mailbox::create(&path).ok()?;
        Some(Self {
            path: address,
            reader: reader.without_waiting().ok()?,
            unfinished: Vec::new(),
            next_read: Instant::now(),
        })
    }
}

pub async fn serve(
    Thread { wire, mut events, worker }: Thread,
    origin: Origin,
    client: Client,
    mut requests: Requests,
) {
    let records = if let Origin::Launched(scratch) = &origin { Records::create(scratch) } else { None };
    let mut session = Session {
        thread_id: worker.as_ref().and_then(|worker| text(&worker["workerId"]).parse().ok()).unwrap_or(1),
        wire,
        client,
        origin,
        worker,
        has_agent: false,
        stops_on_entry: false,
        scripts: Scripts::default(),
        breakpoints: Breakpoints::default(),
        hooks: Hooks::default(),
        throws: Throws::default(),
        stop: None,
        step: None,
        pausing: Pausing::No,
        skipped: &[],
        profiling: None,
        records,
    };
    let farewell = loop {
        session.client.room().await;
        let alarm = session.next_alarm();
        tokio::select! {
            biased;
            () = tokio::time::sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => session.on_alarm().await,
            event = events.recv() => match event {
                Some((name, _)) if name == "NodeRuntime.waitingForDisconnect" => {
                    session.send_samples().await;
                    break None;
                }
                Some((name, reason)) if name == FAILED => {
                    session.client.fail(text(&reason));
                    break None;
                }
                Some((name, params)) => session.on_event(&name, params).await,
                None => break None,
            },
            request = requests.recv() => match request {
                Some(request) if request.command != "disconnect" => {
                    let answer = session.answer(&request.command, &request.arguments).await;
                    session.client.respond(&request, answer);
                }
                farewell => {
                    session.leave().await;
                    break farewell;
                }
            },
        }
    };
    session.wire.close();
    session.send_records();
    farewell.iter().for_each(|request| session.client.respond(request, Ok(json!({}))));
}

impl Session {
    async fn answer(&mut self, command: &str, arguments: &Value) -> Answer {
        match command {
            "initialize" => {
                return Ok(json!({
                    "supportsConfigurationDoneRequest": true, "supportsConditionalBreakpoints": true,
                    "supportsExceptionInfoRequest": true, "supportsRecords": true, "supportsProfiles": true,
                    "exceptionBreakpointFilters": [{ "filter": "uncaught", "default": true }, { "filter": "thrown" }],
                }));
            }
            "launch" | "attach" => self.open(arguments).await?,
            "setBreakpoints" => return Ok(self.set_breakpoints(arguments).await),
            "setExceptionBreakpoints" => self.set_exception_filters(&arguments["filters"]),
            "configurationDone" => {
                self.catch_loads().await;
                self.release();
            }
            "threads" => {
                let name = if self.worker.is_some() { "worker" } else { "" };
                return Ok(json!({ "threads": [{ "id": self.thread_id, "name": name }] }));
            }
            "stackTrace" => return self.stack_trace(arguments),
            "scopes" => {
                return Ok(json!({ "scopes": [{ "name": "Locals", "variablesReference": arguments["frameId"] }] }));
            }
            "variables" => return self.locals(&arguments["variablesReference"]).await,
            "evaluate" => return self.evaluate(arguments).await.map(|value| json!({ "result": value })),
            "exceptionInfo" => return self.exception_info(),
            "continue" | "next" | "stepIn" | "stepOut" => self.begin_move(command).await?,
            "pause" => self.pause(),
            "haltpoint/profile" => self.profile(arguments),
            "haltpoint/flush" => {
                self.send_records();
                if self.wire.is_answering().await {
                    self.send_samples().await;
                }
            }
            _ => return Err(format!("Node's inspector has no {command}")),
        }
        Ok(json!({}))
    }

    async fn on_event(&mut self, name: &str, params: Value) {
        match name {
            "Debugger.scriptParsed" => {
                self.scripts.add(&params);
                self.on_script(text(&params["scriptId"])).await;
            }
            "Debugger.breakpointResolved" => self.on_resolved(&params),
            "Debugger.paused" => self.on_paused(params).await,
            "Runtime.bindingCalled" => self.client.event("output", json!({ "output": params["payload"] })),
            UNBLOCKED => self.bind_all().await,
            _ => {}
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        let is_recording = self.stop.is_none() && self.breakpoints.has_records;
        let records = self.records.as_ref().filter(|_| is_recording).map(|records| records.next_read);
        let heap = self.profiling.as_ref().and_then(|profiling| profiling.next_look);
        [records, heap, self.pausing.alarm(), self.throws.rest_ends].into_iter().flatten().min()
    }

    async fn on_alarm(&mut self) {
        let is_due = |alarm: Option<Instant>| alarm.is_some_and(|alarm| alarm <= Instant::now());
        self.send_records();
        if is_due(self.pausing.alarm()) {
            self.press_pause();
        }
        if is_due(self.throws.rest_ends) {
            self.end_rest();
        }
        if is_due(self.profiling.as_ref().and_then(|profiling| profiling.next_look)) {
            self.look_at_heap().await;
        }
    }

    async fn open(&mut self, arguments: &Value) -> Result<(), String> {
        self.stops_on_entry = arguments["stopOnEntry"] == true;
        if !matches!(self.origin, Origin::Launched(_)) && self.worker.is_none() {
            let answer =
                tokio::time::timeout(Duration::from_secs(3), self.wire.call("Runtime.getIsolateId", json!({})));
            answer.await.map_err(|_| "it is in a blocking call, where Node takes no debugger")??;
        }
        self.wire.tell("Debugger.enable", json!({ "maxScriptsCacheSize": 0 }));
        // A worker that waited for us would hang a main thread that is ending it, since that carries its messages.
        self.wire.tell("NodeRuntime.notifyWhenWaitingForDisconnect", json!({ "enabled": self.worker.is_none() }));
        self.install_agent().await;
        self.choose_async_depth();
        self.client.event("initialized", json!({}));
        Ok(())
    }

    /// Under `--inspect-brk` Node 24 waits before it has modules. This is then tried again at the first pause.
    pub(super) async fn install_agent(&mut self) {
        let mailbox = json!(self.records.as_ref().map(|records| &records.path));
        if mailbox.is_null() {
            self.wire.tell("Runtime.addBinding", json!({ "name": format!("{AGENT_NAME}Send") }));
        }
        let agent = concat!(
            include_str!("preview.js"),
            include_str!("insert.js"),
            include_str!("watch.js"),
            include_str!("agent.js")
        );
        let expression = format!(
            "(() => {{ {agent} return install(process.getBuiltinModule ?? require, '{AGENT_NAME}', {mailbox}) }})()\n\
            //# sourceURL={OWN_URL}agent"
        );
        let params = json!({ "expression": expression, "includeCommandLineAPI": true });
        let Ok(process) = self.run("Runtime.evaluate", params).await else { return };
        self.has_agent = true;
        self.throws.awaits_project = is_library(text(&process["main"]));
        if self.worker.is_none() && number(&process["pid"]) > 0 {
            self.thread_id = number(&process["pid"]);
        }
        if !matches!(self.origin, Origin::Remote) {
            self.client.event("process", json!({ "systemProcessId": process["pid"] }));
        }
        if self.has_opened_inspector() {
            let _ = self.ask("outlive", json!([std::process::id()])).await;
        }
        self.place_hooks().await;
    }

    /// Noting who awaits whom slows a tool's start-up by a third, and would be most of some profiles.
    pub(super) fn choose_async_depth(&self) {
        let depth = if self.profiling.is_some() || self.throws.awaits_project { 0 } else { ASYNC_DEPTH };
        self.wire.tell("Debugger.setAsyncCallStackDepth", json!({ "maxDepth": depth }));
    }

    fn has_opened_inspector(&self) -> bool {
        matches!(self.origin, Origin::Local { is_opened: true }) && self.worker.is_none()
    }

    fn release(&mut self) {
        if self.worker.is_none() {
            self.wire.tell("NodeWorker.enable", json!({ "waitForDebuggerOnStart": true }));
        }
        if self.worker.is_none() && matches!(self.origin, Origin::Launched(_)) {
            let expression = format!("__haltpointRelease({})", 1 + u8::from(self.stops_on_entry));
            self.wire.tell("Runtime.evaluate", json!({ "expression": expression, "silent": true }));
        }
        self.wire.tell("Runtime.runIfWaitingForDebugger", json!({}));
    }

    /// Takes out all that was put in, and lets the thread go on.
    async fn leave(&mut self) {
        // Disabling runs some of Node's JavaScript. If a step pauses there, V8 can abort at the next attach.
        self.wire.tell("Debugger.setSkipAllPauses", json!({ "skip": true }));
        self.wire.tell("Debugger.disable", json!({}));
        self.wire.tell("Runtime.runIfWaitingForDebugger", json!({}));
        let expression = format!("{AGENT}.remove({})", self.has_opened_inspector());
        self.wire.tell("Runtime.evaluate", json!({ "expression": expression, "silent": true }));
        self.wire.is_answering().await;
    }

    pub(super) fn send_records(&mut self) {
        let Some(records) = &mut self.records else { return };
        // It ends with an error when the pipe is empty, and keeps what it has read.
        let _ = (&mut records.reader).take(MAX_RECORD_BYTES as u64).read_to_end(&mut records.unfinished);
        records.next_read = Instant::now() + RECORDS_INTERVAL;
        if let Some(last) = records.unfinished.iter().rposition(|byte| *byte == b'\n') {
            self.client.event("output", json!({ "output": String::from_utf8_lossy(&records.unfinished[..=last]) }));
            records.unfinished.drain(..=last);
        } else if records.unfinished.len() > MAX_RECORD_BYTES {
            records.unfinished.clear();
        }
    }

    /// Runs code, and gives its value or the first line of what it threw.
    pub(super) async fn run(&self, method: &str, mut params: Value) -> Answer {
        (params["returnByValue"], params["silent"]) = (true.into(), true.into());
        let answer = self.wire.call(method, params).await?;
        match answer.get("exceptionDetails") {
            Some(thrown) => Err(text(&thrown["exception"]["description"]).lines().next().unwrap_or_default().into()),
            None => Ok(answer["result"]["value"].clone()),
        }
    }

    /// Calls the agent with plain values.
    pub(super) async fn ask(&self, function: &str, arguments: Value) -> Answer {
        self.run("Runtime.evaluate", json!({ "expression": format!("{AGENT}.{function}(...{arguments})") })).await
    }
}

/// A call of the agent with values of the program's, each as V8 described it, and all from one context.
pub fn agent_call(function: &str, values: &[&Value]) -> (&'static str, Value) {
    let Some(object) = values.iter().find_map(|value| value.get("objectId")) else {
        let literal = |value: &&Value| match (value.get("value"), value["unserializableValue"].as_str()) {
            (Some(value), _) => value.to_string(),
            (None, literal) => literal.unwrap_or("undefined").into(),
        };
        let arguments: Vec<String> = values.iter().map(literal).collect();
        return ("Runtime.evaluate", json!({ "expression": format!("{AGENT}.{function}({})", arguments.join(", ")) }));
    };
    let declaration = format!("(...values) => {AGENT}.{function}(...values)");
    ("Runtime.callFunctionOn", json!({ "objectId": object, "functionDeclaration": declaration, "arguments": values }))
}
