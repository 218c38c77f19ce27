//! One script's connection: its state, the loop that serves it, and the commands that the other modules are made of.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use host::files::MAX_TEXT_BYTES;
use host::paths;
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;

use super::breakpoints::Breakpoints;
use super::exceptions::Exceptions;
use super::moves::Motion;
use super::pause::{self, Pausing};
use super::preview::{Room, preview};
use super::syntax::Outline;
use super::values::{Frame, GLANCE};
use super::watch::Watches;
use super::wire::{self, Message, Node, Packet, Wire};
use crate::client::{self, Answer, Client, Request, Requests};

pub const AGENT: &str = "\\Haltpoint_Agent";
const GREETING_TIME: Duration = Duration::from_secs(5);
const DETACH_TIME: Duration = Duration::from_millis(200);
const FEATURES: [&str; 4] =
    ["notify_ok", "resolved_breakpoints", "breakpoint_details", "breakpoint_include_return_value"];

pub type Outcome<T = ()> = Result<T, String>;

pub struct Session {
    pub wire: Wire,
    pub client: Client,
    /// Also the id of its one thread.
    pub pid: u32,
    /// Xdebug is running the script, and takes no command.
    pub is_running: bool,
    /// The stack at the last stop, top first.
    pub frames: Vec<Frame>,
    pub breakpoints: Breakpoints,
    pub exceptions: Exceptions,
    pub motion: Motion,
    pub pausing: Pausing,
    pub watches: Watches,
    pub built_in: HashMap<String, bool>,
    outlines: HashMap<String, Arc<Outline>>,
    /// What the agent sent for the command in progress.
    pub reply: Option<Message>,
    is_launched: bool,
    stops_on_entry: bool,
}

/// A connection that does not greet as Xdebug does is dropped before the client hears of it.
pub async fn serve(mut wire: Wire, is_launched: bool, connections: mpsc::UnboundedSender<DuplexStream>) {
    let Ok(Some(Packet::Response(greeting))) = tokio::time::timeout(GREETING_TIME, wire.packets.recv()).await else {
        return;
    };
    let (stream, client, requests) = client::pair();
    if connections.send(stream).is_err() {
        return;
    }
    let mut session = Session {
        wire,
        client,
        pid: greeting.get("appid").parse().unwrap_or(1),
        is_running: false,
        frames: Vec::new(),
        breakpoints: Breakpoints::default(),
        exceptions: Exceptions::default(),
        motion: Motion::default(),
        pausing: Pausing::default(),
        watches: Watches::default(),
        built_in: HashMap::new(),
        outlines: HashMap::new(),
        reply: None,
        is_launched,
        stops_on_entry: false,
    };
    if session.run(requests).await.is_ok() {
        session.detach().await;
    }
}

impl Session {
    /// Ends well when the client leaves, and with an error when the script does.
    async fn run(&mut self, mut requests: Requests) -> Outcome {
        loop {
            self.client.room().await;
            let nudge = self.pausing.next_nudge.filter(|_| self.is_running);
            tokio::select! {
                request = requests.recv() => match request {
                    Some(request) if request.command == "disconnect" => {
                        self.client.respond(&request, Ok(json!({})));
                        return Ok(());
                    }
                    Some(request) => self.on_request(request).await?,
                    None => return Ok(()),
                },
                packet = self.wire.packets.recv() => {
                    if let Some(status) = self.absorb(packet)? {
                        self.on_status(status).await?;
                    }
                }
                () = tokio::time::sleep_until(nudge.unwrap_or_else(tokio::time::Instant::now)), if nudge.is_some() => {
                    self.nudge().await;
                }
            }
        }
    }

    /// Xdebug reads `detach` at its next stop. Closing the socket before that may make it log an error, so that is
    /// kept for a script that sends records and never stops.
    async fn detach(self) {
        let Self { mut wire, client, .. } = self;
        drop(client);
        wire.send(&["detach".into()]).await;
        let asked = std::time::Instant::now();
        while wire.packets.recv().await.is_some() && asked.elapsed() < DETACH_TIME {}
    }

    async fn on_request(&mut self, request: Request) -> Outcome {
        let arguments = &request.arguments;
        let answer = match request.command.as_str() {
            "initialize" => Ok(capabilities()),
            "launch" | "attach" => self.begin(arguments).await,
            "setBreakpoints" | "setFunctionBreakpoints" | "setExceptionBreakpoints" => {
                self.set_breakpoints(&request.command, arguments).await
            }
            "configurationDone" | "continue" | "next" | "stepIn" | "stepOut" => {
                self.client.respond(&request, Ok(json!({})));
                let is_entry = std::mem::take(&mut self.stops_on_entry);
                return self.resume(if is_entry { "entry" } else { &request.command }).await;
            }
            "pause" => {
                self.pause(request);
                return Ok(());
            }
            "threads" => Ok(json!({ "threads": [{ "id": self.pid, "name": "main" }] })),
            "stackTrace" => Ok(self.stack_trace(arguments)),
            "scopes" => Ok(json!({ "scopes": [{ "name": "Locals", "variablesReference": arguments["frameId"] }] })),
            "variables" => self.variables(arguments).await,
            "evaluate" => self.evaluate(arguments).await,
            "exceptionInfo" => self.exceptions.info(),
            "haltpoint/flush" => Ok(json!({})),
            other => Err(format!("PHP has no {other}")),
        };
        self.client.respond(&request, answer);
        Ok(())
    }

    async fn begin(&mut self, arguments: &Value) -> Answer {
        self.stops_on_entry = arguments["stopOnEntry"] == true;
        let features = FEATURES.iter().map(|feature| format!("feature_set -n {feature} -v 1"));
        self.ask_all(&features.chain(GLANCE.commands()).collect::<Vec<_>>()).await?;
        let agent = include_str!("agent.php").trim_start_matches("<?php");
        // A forked process has the agent already.
        let load = format!("function_exists('xdebug_notify') && (class_exists('{AGENT}', false) || {agent})");
        if self.eval(&load).await? != "1" {
            return Err("PHP 7.4 and Xdebug 3.1, or later ones, are needed".into());
        }
        // An attached script may be in a container or on another machine, where its pid means something else.
        if self.is_launched {
            self.pausing.takes_signal = self.eval(&format!("{AGENT}::allowPause('{}')", pause::HANDLER)).await? == "1";
            self.client.event("process", json!({ "name": "php", "systemProcessId": self.pid }));
        }
        self.client.event("initialized", json!({}));
        Ok(json!({}))
    }

    /// Acts on a packet, unless it is a response.
    pub fn absorb(&mut self, packet: Option<Packet>) -> Outcome<Option<Node>> {
        match packet.ok_or("the script has ended")? {
            Packet::Response(response) => return Ok(Some(response)),
            Packet::Excess(why) => {
                self.client.fail(&why);
                return Err(why);
            }
            Packet::Resolved(breakpoint) => self.on_resolved(&breakpoint),
            Packet::Message(message) => match &message.head[..] {
                [kind, id] if kind == "record" => {
                    let values = message.values.iter().map(|value| format!("\u{1f}{}", preview(value, Room::GLANCE)));
                    let output = format!("\u{1}{id}{}\n", values.collect::<String>());
                    self.client.event("output", json!({ "category": "console", "output": output }));
                }
                [kind, ..] if kind == "reply" => self.reply = Some(message),
                _ => self.watches.note(&message),
            },
        }
        Ok(None)
    }

    /// The responses, refusals among them.
    pub async fn ask_all(&mut self, commands: &[String]) -> Outcome<Vec<Node>> {
        if self.is_running {
            return Err(self.pausing.why_busy());
        }
        let mut responses = Vec::new();
        // Few enough at once that neither side's socket fills while it writes.
        for batch in commands.chunks(32) {
            self.wire.send(batch).await;
            let wanted = responses.len() + batch.len();
            while responses.len() < wanted {
                self.client.room().await;
                let packet = self.wire.packets.recv().await;
                responses.extend(self.absorb(packet)?);
            }
        }
        Ok(responses)
    }

    pub async fn ask(&mut self, command: String) -> Outcome<Node> {
        Ok(self.ask_all(&[command]).await?.pop().unwrap_or_default())
    }

    /// The text of a scalar, which is empty when the code fails.
    pub async fn eval(&mut self, code: &str) -> Outcome<String> {
        let response = self.ask(format!("eval {}", wire::data(code))).await?;
        Ok(response.child("property").map(Node::text).unwrap_or_default())
    }

    /// PHP reads the file, which may not be on this machine. Xdebug's `source` fails while an exception is thrown.
    pub async fn outline(&mut self, path: &str) -> Outcome<Arc<Outline>> {
        if let Some(known) = self.outlines.get(path) {
            return Ok(known.clone());
        }
        let mut source = String::new();
        if paths::is_absolute(path) || path.starts_with("phar://") {
            self.ask(format!("feature_set -n max_data -v {MAX_TEXT_BYTES}")).await?;
            source = self.eval(&format!("file_get_contents({})", wire::literal(path))).await?;
            self.ask_all(&GLANCE.commands()).await?;
        }
        Ok(self.outlines.entry(path.into()).or_insert(Arc::new(Outline::of(&source))).clone())
    }
}

fn capabilities() -> Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsFunctionBreakpoints": true,
        "supportsConditionalBreakpoints": true,
        "supportsExceptionInfoRequest": true,
        "supportsRecords": true,
        "exceptionBreakpointFilters": [
            { "filter": "uncaught", "label": "Uncaught exceptions and fatal errors", "default": true },
            { "filter": "thrown", "label": "Every throw" },
        ],
    })
}
