//! The requests between an editor and its adapter, ours among them.
//!
//! A request by way of the editor is slow, so none is made that the editor has made at this stop or is making, and a
//! response is taken as it passes, before the editor has it.

use std::collections::HashMap;

use bridges::client::Request;
use serde_json::{Value, json};

use super::{Ahead, Ask};
use crate::wire::without_nulls;

/// Their answers hold until the program moves, or something is asked that may change it.
const READS: [&str; 4] = ["threads", "stackTrace", "scopes", "variables"];
/// These change no value. VS Code asks for `breakpointLocations` several times at each stop.
const HARMLESS: [&str; 6] = ["breakpointLocations", "cancel", "exceptionInfo", "loadedSources", "modules", "source"];
const STEPS: [&str; 3] = ["next", "stepIn", "stepOut"];
const MOVES: [&str; 9] =
    ["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue", "restartFrame", "goto", "restart"];
/// The adapter makes these, under numbers of its own.
const REVERSE: [&str; 2] = ["runInTerminal", "startDebugging"];
const MAX_KNOWN: usize = 256;

pub struct Flight {
    pub command: String,
    pub arguments: Value,
    /// Those of the run's that its response answers.
    pub waiting: Vec<Request>,
    /// Whether its answer still describes the program.
    is_current: bool,
}

impl Flight {
    fn new(command: &str, arguments: &Value) -> Self {
        Self { command: command.into(), arguments: plain(arguments), waiting: Vec::new(), is_current: true }
    }

    fn is_same(&self, other: &Self) -> bool {
        self.command == other.command && self.arguments == other.arguments
    }

    fn is_read(&self) -> bool {
        READS.contains(&self.command.as_str())
    }

    pub fn is_persons_move(&self) -> bool {
        self.waiting.is_empty() && MOVES.contains(&self.command.as_str())
    }
}

fn plain(arguments: &Value) -> Value {
    if arguments.is_null() { json!({}) } else { without_nulls(arguments.clone()) }
}

pub struct Traffic {
    ahead: Ahead,
    last_id: u64,
    /// Asked of the editor, and not yet heard on their way to the adapter.
    asked: Vec<(u64, Flight)>,
    /// By the editor's number for each.
    flying: HashMap<i64, Flight>,
    known: Vec<(Flight, Value)>,
}

impl Traffic {
    pub fn new(ahead: Ahead) -> Self {
        Self { ahead, last_id: 0, asked: Vec::new(), flying: HashMap::new(), known: Vec::new() }
    }

    pub fn known(&self, request: &Request) -> Option<Value> {
        let wanted = Flight::new(&request.command, &request.arguments);
        self.known.iter().find(|(flight, _)| flight.is_same(&wanted)).map(|(_, body)| body.clone())
    }

    /// None when the same is already on its way.
    pub fn want(&mut self, request: Request) -> Option<Ask> {
        let mut wanted = Flight::new(&request.command, &request.arguments);
        let serves = |flight: &&mut Flight| flight.is_read() && flight.is_current && flight.is_same(&wanted);
        if let Some(flight) = self.flying.values_mut().find(serves) {
            flight.waiting.push(request);
            return None;
        }
        self.last_id += 1;
        let ahead = STEPS.contains(&wanted.command.as_str()).then_some(self.ahead);
        let (command, arguments) = (wanted.command.clone(), wanted.arguments.clone());
        let ask = Ask::Request { id: self.last_id, command, arguments, ahead };
        wanted.waiting.push(request);
        self.asked.push((self.last_id, wanted));
        Some(ask)
    }

    pub fn withdraw(&mut self, id: u64) -> Vec<Request> {
        self.asked.extract_if(.., |(own, _)| *own == id).flat_map(|(_, flight)| flight.waiting).collect()
    }

    /// True for a move that the person made.
    pub fn hear_request(&mut self, message: Value) -> bool {
        let (Some(seq), Some(command)) = (message["seq"].as_i64(), message["command"].as_str()) else { return false };
        if REVERSE.contains(&command) {
            return false;
        }
        let mut flight = Flight::new(command, &message["arguments"]);
        if let Some(at) = self.asked.iter().position(|(_, asked)| asked.is_same(&flight)) {
            flight = self.asked.remove(at).1;
        }
        if !flight.is_read() && !HARMLESS.contains(&command) {
            self.forget();
        }
        let is_persons_move = flight.is_persons_move();
        self.flying.insert(seq, flight);
        is_persons_move
    }

    pub fn hear_response(&mut self, message: &Value) -> Option<Flight> {
        let seq = message["request_seq"].as_i64().filter(|_| REVERSE.iter().all(|name| message["command"] != *name))?;
        let flight = self.flying.remove(&seq)?;
        if flight.command == "stackTrace" {
            self.ahead.hear_stack(&flight.arguments, &message["body"]);
        }
        if flight.is_read() && flight.is_current && message["success"] == true && self.known.len() < MAX_KNOWN {
            self.known.push((Flight::new(&flight.command, &flight.arguments), message["body"].clone()));
        } else if matches!(flight.command.as_str(), "evaluate" | "setVariable" | "setExpression") {
            self.forget();
        }
        Some(flight)
    }

    pub fn forget(&mut self) {
        self.known.clear();
        self.flying.values_mut().for_each(|flight| flight.is_current = false);
    }
}
