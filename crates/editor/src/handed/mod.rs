//! A debug session of the editor's own, of any debugger type, as one more connection of a run.
//!
//! The editor tells us every message between itself and its adapter, and makes the requests that we ask for. To the run
//! this looks like an adapter that it has attached to.

mod ahead;
mod gutter;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridges::client::{self, Client, Request};
use debugger::breakpoints::{Breakpoints, Wanted};
use debugger::session::{Session, Sessions};
use debugger::source::Place;
use debugger::target::Program;
use host::{Result, lock};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use toolkit::Call;

pub use ahead::Ahead;
use gutter::Gutter;
use traffic::Traffic;

/// An editor sends no breakpoints that are switched off, or that it thinks are not for this debugger.
const GUTTER_TIME: Duration = Duration::from_secs(3);
/// The first stop only asks a program, or a test run, to end. As with the editor's button, a second one forces it.
const GRACE_TIME: Duration = Duration::from_secs(3);
/// Those that a run may use. Breakpoints of every kind are the editor's, so it is offered only plain ones on lines.
const CAPABILITIES: [&str; 6] = [
    "supportsExceptionInfoRequest",
    "supportsModulesRequest",
    "supportsDisassembleRequest",
    "supportsReadMemoryRequest",
    "supportsSetVariable",
    "supportsGotoTargetsRequest",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct About {
    pub name: String,
    /// Its debug type.
    pub kind: String,
    pub configuration: Value,
    /// The agent had the editor start it, so it is not read-only.
    pub is_agents: bool,
    /// The agent's, for a start. They are asked for at once, so that the editor can hold the program back for them.
    #[serde(skip)]
    pub breakpoints: Vec<debugger::breakpoints::Request>,
    /// It is one of a compound, so it takes only the breakpoints that are in its own code.
    pub is_one_of_several: bool,
}

/// What the editor is to do.
#[derive(Debug, Serialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
pub enum Ask {
    /// Send this to the adapter. Its response is heard like any other.
    Request {
        id: u64,
        command: String,
        arguments: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        ahead: Option<Ahead>,
    },
    /// Make the agent's breakpoints in this file exactly these.
    Breakpoints {
        path: String,
        lines: Vec<usize>,
    },
    Stop,
}

/// Dropping it says that the editor's session has ended.
pub struct Handed {
    session: Arc<Session>,
    relay: Arc<Mutex<Relay>>,
    serving: JoinHandle<()>,
}

struct Relay {
    client: Client,
    asks: mpsc::UnboundedSender<Ask>,
    is_root: bool,
    capabilities: Option<Value>,
    greeting: Option<Request>,
    traffic: Traffic,
    gutter: Gutter,
    /// To tell again if a move of the person's is refused.
    last_stop: Value,
}

impl Handed {
    /// A child, such as a worker or a subprocess, joins the debug session of its `parent`.
    pub fn open(
        sessions: &Sessions,
        call: &Call,
        about: About,
        parent: Option<&Self>,
    ) -> Result<(Self, mpsc::UnboundedReceiver<Ask>)> {
        let parent = parent.filter(|parent| !parent.session.has_ended());
        let session = match parent {
            Some(parent) => parent.session.clone(),
            None => {
                let env = about.configuration["env"].as_object().into_iter().flatten();
                let env = env.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
                let program = Program::lent(about.name, about.configuration["program"].as_str(), env, call)?;
                let mut breakpoints = Breakpoints::default();
                for request in about.breakpoints {
                    let is_own = |place: Place| place.spot().is_none_or(|spot| spot.suits(&program));
                    let is_others = |at: &String| !program.locate(at).is_ok_and(is_own);
                    if !(about.is_one_of_several && request.at.as_ref().is_some_and(is_others)) {
                        breakpoints.add(request, &program, false)?;
                    }
                }
                sessions.borrow(program, breakpoints, &about.kind, !about.is_agents, call)
            }
        };
        let ((stream, client, mut requests), (asks, asked)) = (client::pair(), mpsc::unbounded_channel());
        let gutter = parent.map_or_else(Gutter::default, |parent| lock(&parent.relay).gutter.for_child());
        let (traffic, is_root) = (Traffic::new(Ahead::under(&about.kind)), parent.is_none());
        let mut relay = Relay {
            client,
            asks,
            is_root,
            capabilities: None,
            greeting: None,
            traffic,
            gutter,
            last_stop: Value::Null,
        };
        let mut first: BTreeMap<PathBuf, BTreeSet<usize>> = BTreeMap::new();
        for spot in lock(&session.run().breakpoints).all.iter().filter(|_| is_root).filter_map(Wanted::spot) {
            first.entry(spot.file.path.clone()).or_default().insert(spot.line);
        }
        for (file, lines) in first {
            let ask = relay.gutter.add(file, lines);
            relay.ask(ask);
        }
        let relay = Arc::new(Mutex::new(relay));
        let own = relay.clone();
        let serving = tokio::spawn(async move {
            loop {
                let is_waiting = lock(&own).gutter.is_waiting();
                tokio::select! {
                    request = requests.recv() => match request {
                        Some(request) => lock(&own).on_request(request),
                        None => return,
                    },
                    () = tokio::time::sleep(GUTTER_TIME), if is_waiting => lock(&own).settle(true),
                }
            }
        });
        session.run().take_connection(stream, is_root);
        Ok((Self { session, relay, serving }, asked))
    }

    pub fn session(&self) -> Arc<Session> {
        self.session.clone()
    }

    pub fn session_id(&self) -> &str {
        &self.session.id
    }

    /// Takes each message between the editor and its adapter, in both directions and in order.
    pub fn hear(&self, message: Value) {
        let relay = &mut *lock(&self.relay);
        match message["type"].as_str() {
            Some("request") => relay.hear_request(message, &self.session),
            Some("response") => relay.hear_response(&message, &self.session),
            Some("event") => relay.hear_event(&message),
            _ => {}
        }
    }

    /// Says that the editor could not make a request. One whose refusal has been heard is left alone.
    pub fn fail(&self, id: u64, why: &str) {
        let relay = &mut *lock(&self.relay);
        relay.traffic.withdraw(id).iter().for_each(|request| relay.client.respond(request, Err(why.into())));
    }
}

impl Drop for Handed {
    fn drop(&mut self) {
        lock(&self.relay).client.event("terminated", json!({}));
        self.serving.abort();
    }
}

impl Relay {
    fn ask(&self, ask: Option<Ask>) {
        ask.into_iter().for_each(|ask| drop(self.asks.send(ask)));
    }

    /// A child goes with its parent as a rule. Whichever is still there after a while is stopped by itself.
    fn stop(&self) {
        self.ask(self.is_root.then_some(Ask::Stop));
        let asks = self.asks.downgrade();
        tokio::spawn(async move {
            tokio::time::sleep(GRACE_TIME).await;
            asks.upgrade().inspect(|asks| drop(asks.send(Ask::Stop)));
        });
    }

    /// A request of the run's.
    fn on_request(&mut self, request: Request) {
        match request.command.as_str() {
            "initialize" => self.greeting = Some(request),
            "attach" => self.client.respond(&request, Ok(json!({}))),
            "disconnect" => self.stop(),
            "setBreakpoints" => {
                let ask = self.gutter.want(request);
                self.ask(ask);
            }
            _ => match self.traffic.known(&request) {
                Some(body) => self.client.respond(&request, Ok(body)),
                None => {
                    let ask = self.traffic.want(request);
                    self.ask(ask);
                }
            },
        }
        self.settle(false);
    }

    /// Answers what waited for word from the editor.
    fn settle(&mut self, is_late: bool) {
        if let Some(capabilities) = &self.capabilities
            && let Some(greeting) = self.greeting.take()
        {
            self.client.respond(&greeting, Ok(capabilities.clone()));
            self.client.event("initialized", json!({}));
        }
        for (request, answer) in self.gutter.settled(is_late) {
            self.client.respond(&request, Ok(answer));
        }
    }

    fn hear_request(&mut self, message: Value, session: &Session) {
        if self.traffic.hear_request(message) {
            session.note_persons_move();
            self.client.event("continued", json!({}));
        }
    }

    fn hear_response(&mut self, message: &Value, session: &Session) {
        let Some(flight) = self.traffic.hear_response(message) else { return };
        let answer = dap::answer_in(message, message["body"].clone()).map_err(|error| error.to_string());
        flight.waiting.iter().for_each(|request| self.client.respond(request, answer.clone()));
        match (flight.command.as_str(), &answer) {
            ("initialize", Ok(body)) => {
                let allowed = CAPABILITIES.map(|name| (name.to_owned(), Value::from(body[name] == true)));
                self.capabilities = Some(Value::Object(allowed.into_iter().collect()));
            }
            ("setBreakpoints", Ok(body)) => {
                if let Some((file, lines)) = self.gutter.hear(&flight.arguments, body) {
                    session.run().set_persons_lines(file, lines);
                }
            }
            ("launch" | "attach", Err(why)) => {
                session.run().note(format!("The editor's debugger did not start it: {why}"))
            }
            (_, Err(_)) if flight.is_persons_move() && !self.last_stop.is_null() => {
                self.client.event("stopped", self.last_stop.clone());
            }
            _ => {}
        }
        self.settle(false);
    }

    fn hear_event(&mut self, message: &Value) {
        let (name, mut body) = (message["event"].as_str().unwrap_or_default(), message["body"].clone());
        match name {
            // It is for the editor to answer with its breakpoints.
            "initialized" => return,
            "stopped" => {
                // Ids change whenever the editor sends a list, so a stop is judged by its place.
                body.as_object_mut().map(|fields| fields.remove("hitBreakpointIds"));
                self.last_stop = body.clone();
                self.traffic.forget();
            }
            "continued" | "invalidated" | "thread" => self.traffic.forget(),
            _ => {}
        }
        self.client.event(name, body);
    }
}
