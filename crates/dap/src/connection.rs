//! One connection: requests matched to responses, and events queued in order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Event, codec, from_body};

/// How long a request may go unanswered before the adapter counts as stuck.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Ledger {
    last_seq: i64,
    waiting: HashMap<i64, oneshot::Sender<Result<Value, Error>>>,
    closed: Option<Error>,
}

pub struct Connection {
    ledger: Arc<Mutex<Ledger>>,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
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

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connection {
    pub fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        mut writer: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, mpsc::UnboundedReceiver<Event>) {
        let ledger = Arc::new(Mutex::new(Ledger::default()));
        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
        let (publish, events) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(bytes) = outgoing.recv().await {
                if writer.write_all(&bytes).await.is_err() {
                    break;
                }
            }
        });
        tokio::spawn(receive(reader, ledger.clone(), outbox.downgrade(), publish));
        (Self { ledger, outbox, turn: Default::default() }, events)
    }

    /// Sends at once, out of turn, for a response that is held back until later requests.
    pub fn send(&self, command: &str, arguments: Value) -> Pending {
        let (answer, response) = oneshot::channel();
        let mut ledger = lock(&self.ledger);
        if let Some(error) = &ledger.closed {
            let _ = answer.send(Err(error.clone()));
        } else {
            ledger.last_seq += 1;
            let seq = ledger.last_seq;
            ledger.waiting.insert(seq, answer);
            let request = json!({ "seq": seq, "type": "request", "command": command, "arguments": arguments });
            let _ = self.outbox.send(codec::encode(&request));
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

async fn receive(
    reader: impl AsyncRead + Unpin,
    ledger: Arc<Mutex<Ledger>>,
    outbox: mpsc::WeakUnboundedSender<Vec<u8>>,
    publish: mpsc::UnboundedSender<Event>,
) {
    let mut reader = BufReader::new(reader);
    let error = loop {
        let mut message = match codec::read(&mut reader).await {
            Ok(message) => message,
            Err(error) => break error,
        };
        let body = message.get_mut("body").map(Value::take).unwrap_or_default();
        match message["type"].as_str() {
            Some("response") => {
                let waiter = message["request_seq"].as_i64().and_then(|seq| lock(&ledger).waiting.remove(&seq));
                if let Some(waiter) = waiter {
                    let _ =
                        waiter.send(if message["success"] == true { Ok(body) } else { Err(refusal(&message, &body)) });
                }
            }
            Some("event") => {
                if let Some(event) = Event::parse(message["event"].as_str().unwrap_or_default(), body) {
                    let _ = publish.send(event);
                }
            }
            // We declare no reverse request, but an adapter that sends one must not wait for ever.
            Some("request") => {
                let mut ledger = lock(&ledger);
                ledger.last_seq += 1;
                let response = json!({ "seq": ledger.last_seq, "type": "response", "request_seq": message["seq"],
                    "command": message["command"], "success": false, "message": "not supported" });
                let _ = outbox.upgrade().map(|outbox| outbox.send(codec::encode(&response)));
            }
            _ => {}
        }
    };
    let mut ledger = lock(&ledger);
    for (_, waiter) in ledger.waiting.drain() {
        let _ = waiter.send(Err(error.clone()));
    }
    ledger.closed = Some(error.clone());
    let _ = publish.send(Event::Disconnected(error));
}

fn refusal(response: &Value, body: &Value) -> Error {
    let texts = [&body["error"]["format"], &response["message"], &body["result"]];
    let text = texts.into_iter().filter_map(Value::as_str).find(|text| !text.trim().is_empty());
    Error::Refused(text.unwrap_or("the debugger refused and gave no reason").trim().into())
}
