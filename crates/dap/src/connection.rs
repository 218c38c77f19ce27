//! One connection: requests matched to responses, and events queued in order.
//!
//! Responses come behind events, so reading never waits for the queue. It gives way to whoever empties that, and ends
//! the connection if the queue fills all the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use host::{backlog, lock};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Event, ReverseRequest, codec, from_body};

/// How long a request may go unanswered before the adapter counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);
/// Past this, the variables in a refusal are not filled in.
const MAX_REFUSAL_BYTES: usize = 64 << 10;
/// Of events that wait to be handled, and of messages that wait for the adapter to read them.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// The event by which a bridge ends its connection with a `reason`.
pub const FAILED: &str = "haltpoint/failed";

pub type Events = backlog::Receiver<Event>;

#[derive(Default)]
struct Ledger {
    last_seq: i64,
    waiting: HashMap<i64, oneshot::Sender<Result<Value, Error>>>,
    closed: Option<Error>,
    /// How many times the stream has been handed over. Only the newest holder may use it.
    holder: u64,
    publish: Option<backlog::Sender<Event>>,
}

impl Ledger {
    fn tell(&self, event: Event) {
        let _ = self.publish.as_ref().map(|publish| publish.send(event, 0));
    }
}

pub struct Connection {
    ledger: Arc<Mutex<Ledger>>,
    holder: u64,
    outbox: backlog::Sender<Vec<u8>>,
    /// One request at a time: pydevd serves a queued request only after a 200 ms nap.
    turn: tokio::sync::Mutex<()>,
}

/// A request that has been sent.
pub struct Pending(oneshot::Receiver<Result<Value, Error>>);

impl Pending {
    pub async fn response(&mut self) -> Result<Value, Error> {
        (&mut self.0).await.unwrap_or(Err(Error::Closed))
    }
}

impl Connection {
    pub fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, Events) {
        let ledger = Arc::new(Mutex::new(Ledger::default()));
        let (outbox, mut outgoing) = backlog::queue::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(bytes) = outgoing.recv().await {
                if bytes.is_empty() || writer.write_all(&bytes).await.is_err() {
                    break;
                }
            }
            let _ = writer.shutdown().await;
        });
        let opened = Self::hold(&ledger, &mut lock(&ledger), outbox);
        tokio::spawn(receive(reader, ledger));
        opened
    }

    fn hold(shared: &Arc<Mutex<Ledger>>, ledger: &mut Ledger, outbox: backlog::Sender<Vec<u8>>) -> (Self, Events) {
        let (publish, events) = backlog::queue();
        ledger.tell(Event::Disconnected(Error::Closed));
        ledger.holder += 1;
        ledger.publish = Some(publish);
        (Self { ledger: shared.clone(), holder: ledger.holder, outbox, turn: Default::default() }, events)
    }

    /// A new connection over the same stream, after which this one acts as closed. `None` while a request is open.
    pub fn hand_over(&self) -> Option<(Self, Events)> {
        let mut ledger = lock(&self.ledger);
        let is_idle = self.why_closed(&ledger).is_none() && ledger.waiting.is_empty();
        is_idle.then(|| Self::hold(&self.ledger, &mut ledger, self.outbox.clone()))
    }

    fn why_closed(&self, ledger: &Ledger) -> Option<Error> {
        if ledger.holder == self.holder { ledger.closed.clone() } else { Some(Error::Closed) }
    }

    /// Closes our side, after all that has been sent.
    pub fn close(&self) {
        if lock(&self.ledger).holder == self.holder {
            self.outbox.send(Vec::new(), 0);
        }
    }

    /// Returns when every event that has come so far has been taken off the queue.
    pub async fn catch_up(&self) {
        let (marker, mut taken) = mpsc::channel(1);
        self.tell_if_held(Event::Marker(marker));
        taken.recv().await;
    }

    fn tell_if_held(&self, event: Event) {
        let ledger = lock(&self.ledger);
        if ledger.holder == self.holder {
            ledger.tell(event);
        }
    }

    /// An adapter that reads nothing is sent no more, and so stays silent.
    fn write(&self, message: &Value) {
        if self.outbox.bytes() <= MAX_QUEUED_BYTES {
            let bytes = codec::encode(message);
            let length = bytes.capacity();
            self.outbox.send(bytes, length);
        }
    }

    pub fn respond(&self, request: &ReverseRequest, answer: Result<Value, String>) {
        let mut ledger = lock(&self.ledger);
        if self.why_closed(&ledger).is_some() {
            return;
        }
        ledger.last_seq += 1;
        let mut response = json!({ "seq": ledger.last_seq, "type": "response", "request_seq": request.seq,
            "command": request.command, "success": answer.is_ok() });
        match answer {
            Ok(body) => response["body"] = body,
            Err(message) => response["message"] = message.into(),
        }
        self.write(&response);
    }

    /// Sends at once, out of turn, for a response that is held back until later requests.
    pub fn send(&self, command: &str, arguments: Value) -> Pending {
        let (answer, response) = oneshot::channel();
        let mut ledger = lock(&self.ledger);
        if let Some(error) = self.why_closed(&ledger) {
            let _ = answer.send(Err(error));
        } else {
            ledger.last_seq += 1;
            let seq = ledger.last_seq;
            ledger.waiting.insert(seq, answer);
            let request = json!({ "seq": seq, "type": "request", "command": command, "arguments": arguments });
            self.write(&request);
        }
        Pending(response)
    }

    pub async fn request<T: DeserializeOwned>(&self, command: &str, arguments: Value) -> Result<T, Error> {
        let exchange = async {
            let _turn = self.turn.lock().await;
            self.send(command, arguments).response().await
        };
        from_body(tokio::time::timeout(PATIENCE, exchange).await.map_err(|_| Error::Silent(command.into()))??)
    }
}

async fn receive(reader: impl AsyncRead + Unpin, ledger: Arc<Mutex<Ledger>>) {
    let mut reader = BufReader::new(reader);
    let error = loop {
        let mut message = match codec::read(&mut reader).await {
            Ok(message) => message,
            Err(error) => break error,
        };
        let body = message.get_mut("body").map(Value::take).unwrap_or_default();
        let bytes = || host::json::weight(message.get("arguments").unwrap_or(&body));
        let (bytes, event) = match message["type"].as_str() {
            Some("response") => {
                let waiter = message["request_seq"].as_i64().and_then(|seq| lock(&ledger).waiting.remove(&seq));
                if let Some(waiter) = waiter {
                    let _ = waiter.send(answer_in(&message, body));
                }
                continue;
            }
            Some("event") if message["event"] == FAILED => {
                break Error::Excess(body["reason"].as_str().unwrap_or_default().into());
            }
            Some("event") => (bytes(), Event::parse(message["event"].as_str().unwrap_or_default(), body)),
            Some("request") => (bytes(), from_body(message).ok().map(Event::Request)),
            _ => continue,
        };
        let Some((event, publish)) = event.zip(lock(&ledger).publish.clone()) else { continue };
        if publish.bytes() > MAX_QUEUED_BYTES {
            break Error::Excess(format!("it sent over {} MB of events ahead of an answer", MAX_QUEUED_BYTES >> 20));
        }
        publish.send(event, bytes);
        publish.give_way().await;
    };
    let mut ledger = lock(&ledger);
    for (_, waiter) in ledger.waiting.drain() {
        let _ = waiter.send(Err(error.clone()));
    }
    ledger.closed = Some(error.clone());
    ledger.tell(Event::Disconnected(error));
    ledger.publish = None;
}

/// A response's body, or why the request was refused.
pub fn answer_in(response: &Value, body: Value) -> Result<Value, Error> {
    if response["success"] == true { Ok(body) } else { Err(refusal(response, &body)) }
}

fn refusal(response: &Value, body: &Value) -> Error {
    let texts = [&body["error"]["format"], &response["message"], &body["result"]];
    let text = texts.into_iter().filter_map(Value::as_str).find(|text| !text.trim().is_empty());
    let text = text.unwrap_or("the debugger refused and gave no reason").trim();
    // In one pass, so that a value's own braces stay as they are.
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known =
            piece.split_once('}').and_then(|(name, tail)| Some((body["error"]["variables"][name].as_str()?, tail)));
        let known = known.filter(|_| filled.len() < MAX_REFUSAL_BYTES);
        filled.extend(known.map_or(["{", piece], |(value, tail)| [value, tail]));
    }
    Error::Refused(filled)
}
