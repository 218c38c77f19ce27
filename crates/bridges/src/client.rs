//! A bridge's end of one DAP connection: requests in, responses and events out.

use dap::codec;
use host::backlog;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;

/// A response's body, or why the request is refused.
pub type Answer = Result<Value, String>;
/// Ends when the client has gone.
pub type Requests = mpsc::UnboundedReceiver<Request>;

pub struct Request {
    seq: Value,
    pub command: String,
    pub arguments: Value,
}

/// What a breakpoint is to gather without a stop, under `supportsRecords`.
#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(default)]
pub struct Record {
    pub id: u64,
    pub condition: Option<String>,
    pub expressions: Vec<String>,
    /// When this many first values are all false, the rest are not read.
    pub guards: usize,
}

/// The connection closes when the last copy is dropped.
#[derive(Clone)]
pub struct Client(backlog::Sender<Value>);

impl Client {
    pub fn respond(&self, request: &Request, answer: Answer) {
        let mut response = json!({ "type": "response", "request_seq": request.seq, "command": request.command,
            "success": answer.is_ok() });
        match answer {
            Ok(body) => response["body"] = body,
            Err(message) => (response["message"], response["body"]) = (message.into(), json!({})),
        }
        self.send(response);
    }

    pub fn event(&self, name: &str, body: Value) {
        self.send(json!({ "type": "event", "event": name, "body": body }));
    }

    /// Tells the user something in the next reply.
    pub fn note(&self, text: &str) {
        self.event("output", json!({ "category": "important", "output": text }));
    }

    /// Ends the debug session with an error. Merely closing would read as the end of the program.
    pub fn fail(&self, reason: &str) {
        self.event(dap::FAILED, json!({ "reason": reason }));
    }

    /// A bridge awaits this before it takes more from its runtime, so that a flood slows the program down.
    pub async fn room(&self) {
        self.0.room().await;
    }

    fn send(&self, message: Value) {
        let bytes = host::json::weight(&message);
        self.0.send(message, bytes);
    }
}

/// The stream for the DAP client, and the bridge's side of it.
pub fn pair() -> (DuplexStream, Client, Requests) {
    let (theirs, ours) = tokio::io::duplex(256 << 10);
    let (reader, mut writer) = tokio::io::split(ours);
    let ((outbox, mut outgoing), (inbox, requests)) = (backlog::queue::<Value>(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        let mut reader = BufReader::new(reader);
        while let Ok(mut message) = codec::read(&mut reader).await {
            if message["type"] == "request" {
                let command = message["command"].as_str().unwrap_or_default().into();
                let _ =
                    inbox.send(Request { seq: message["seq"].take(), command, arguments: message["arguments"].take() });
            }
        }
    });
    tokio::spawn(async move {
        let mut seq = 0;
        while let Some(mut message) = outgoing.recv().await {
            seq += 1;
            message["seq"] = json!(seq);
            if writer.write_all(&codec::encode(&message)).await.is_err() {
                break;
            }
        }
        let _ = writer.shutdown().await;
    });
    (theirs, Client(outbox), requests)
}
