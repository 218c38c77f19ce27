//! The Chrome DevTools protocol to one thread of a Node process: calls matched to answers, and events in order.
//!
//! A worker's messages travel inside those of its process. They are routed here, so that a worker is served while
//! the code that serves its process is waiting.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use host::json::{self, DEBUGGER, Scan};
use host::will::{Ends, Will};
use host::{Context, Result, backlog, lock};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::client::Answer;

/// Also of the events that wait to be handled. A script's source map can be inside one.
const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// A heap profile nests twice for each of up to 128 frames, which is more than serde_json takes by default.
const MAX_NESTING: usize = 300;
/// A thread that takes longer to answer is in a system call, where it takes no messages.
const BLOCKED_AFTER: Duration = Duration::from_millis(400);
/// The event that follows when a thread that was blocked answers again.
pub const UNBLOCKED: &str = "unblocked";
/// The last event of a thread that sent too much, with the reason.
pub const FAILED: &str = "failed";
const GONE: &str = "the program has ended";

pub type Events = backlog::Receiver<(String, Value)>;

/// A process's main thread, or a worker.
pub struct Thread {
    pub wire: Wire,
    pub events: Events,
    /// What the process says of a worker.
    pub worker: Option<Value>,
}

#[derive(Default)]
struct Ledger {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    /// Taken when the thread has gone.
    events: Option<backlog::Sender<(String, Value)>>,
}

#[derive(Clone)]
pub struct Wire {
    ledger: Arc<Mutex<Ledger>>,
    socket: mpsc::UnboundedSender<Option<String>>,
    worker_id: Option<String>,
}

impl Wire {
    fn new(socket: mpsc::UnboundedSender<Option<String>>, worker_id: Option<String>) -> (Self, Events) {
        let (sender, events) = backlog::queue();
        let ledger = Arc::new(Mutex::new(Ledger { events: Some(sender), ..Ledger::default() }));
        (Self { ledger, socket, worker_id }, events)
    }

    fn write(&self, id: u64, method: &str, params: Value) {
        let mut message = json!({ "id": id, "method": method, "params": params });
        if let Some(worker) = &self.worker_id {
            let params = json!({ "sessionId": worker, "message": message.to_string() });
            message = json!({ "id": -1, "method": "NodeWorker.sendMessageToWorker", "params": params });
        }
        let _ = self.socket.send(Some(message.to_string()));
    }

    /// Sends at once. Calls are served in order, so several can be sent before the first is awaited.
    pub fn call(&self, method: &str, params: Value) -> impl Future<Output = Answer> + use<> {
        let (sender, answer) = oneshot::channel();
        let mut ledger = lock(&self.ledger);
        if ledger.events.is_some() {
            ledger.last_id += 1;
            let id = ledger.last_id;
            ledger.waiting.insert(id, sender);
            self.write(id, method, params);
        }
        async { answer.await.unwrap_or(Err(GONE.into())) }
    }

    pub fn tell(&self, method: &str, params: Value) {
        drop(self.call(method, params));
    }

    /// When it is not, [`UNBLOCKED`] will come.
    pub async fn is_answering(&self) -> bool {
        let is_answering =
            tokio::time::timeout(BLOCKED_AFTER, self.call("Runtime.getIsolateId", json!({}))).await.is_ok();
        if !is_answering {
            self.write(0, "Runtime.getIsolateId", json!({}));
        }
        is_answering
    }

    /// V8 then drops our breakpoints and goes on.
    pub fn close(&self) {
        let detach = |worker| json!({ "id": -1, "method": "NodeWorker.detach", "params": { "sessionId": worker } });
        let _ = self.socket.send(self.worker_id.as_ref().map(|worker| detach(worker).to_string()));
    }

    fn receive(&self, mut message: Value) {
        let mut ledger = lock(&self.ledger);
        let event = match (message["id"].as_u64(), message["method"].as_str()) {
            (Some(0), _) => UNBLOCKED.to_owned(),
            (Some(id), _) => {
                let refusal = message["error"]["message"].as_str().map(String::from);
                let answer = refusal.map_or_else(|| Ok(message["result"].take()), Err);
                return drop(ledger.waiting.remove(&id).map(|sender| sender.send(answer)));
            }
            (None, Some(method)) => method.to_owned(),
            (None, None) => return,
        };
        let Some(events) = &ledger.events else { return };
        if events.bytes() > MAX_MESSAGE_BYTES {
            drop(ledger);
            return self.fail(&format!("Node sent over {} MB of events ahead of an answer", MAX_MESSAGE_BYTES >> 20));
        }
        let bytes = json::weight(&message["params"]);
        events.send((event, message["params"].take()), bytes);
    }

    /// An answer with too many values fails its call, and such an event the thread.
    fn read(&self, bytes: &[u8]) -> Option<Value> {
        let Err(why) = DEBUGGER.check(bytes) else { return parse(bytes) };
        let why = format!("a message from Node is too large: {why}");
        match Scan::default().feed(bytes).envelope().get("id") {
            Some(id) => return Some(json!({ "id": id, "error": { "message": why } })),
            // It may have told of a pause, which would then last for ever.
            None => self.fail(&why),
        }
        None
    }

    async fn give_way(&self) {
        let events = lock(&self.ledger).events.clone();
        if let Some(events) = events {
            events.give_way().await;
        }
    }

    fn fail(&self, why: &str) {
        let Ledger { waiting, events, .. } = std::mem::take(&mut *lock(&self.ledger));
        waiting.into_values().for_each(|sender| drop(sender.send(Err(why.into()))));
        events.into_iter().for_each(|events| events.send((FAILED.into(), why.into()), 0));
    }

    fn end(&self) {
        *lock(&self.ledger) = Ledger::default();
    }
}

/// The threads of a process, its main one first. `address` is `host:port`.
pub async fn connect(address: &str, path: &str, is_attached: bool) -> Result<mpsc::UnboundedReceiver<Thread>> {
    let failed = format!("Cannot connect to the inspector at {address}");
    let stream = TcpStream::connect(address).await.context(&failed)?;
    let will = is_attached.then(|| Ends::of_tcp(&stream)).flatten().map(Will::new).transpose()?;
    let (reader, writer) = host::socket::split_without_delay(stream);
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    // Node refuses any other name in the Host header.
    let url = format!("ws://localhost/{path}");
    let opening = tokio_tungstenite::client_async_with_config(url, tokio::io::join(reader, writer), Some(config));
    let (mut sink, mut stream) = opening.await.context(&failed)?.0.split();
    will.iter().for_each(|will| will.rewrite(&[silencing()]));

    let ((socket, mut outgoing), (found, threads)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (wire, events) = Wire::new(socket, None);
    let _ = found.send(Thread { wire: wire.clone(), events, worker: None });
    tokio::spawn(async move {
        let mut workers = HashMap::new();
        let writing = async {
            while let Some(Some(text)) = outgoing.recv().await {
                if sink.send(Message::text(text)).await.is_err() {
                    return std::future::pending().await;
                }
            }
        };
        let reading = async {
            loop {
                match stream.next().await {
                    Some(Ok(message)) => route(&message.into_data(), &wire, &mut workers, &found).give_way().await,
                    Some(Err(Error::Capacity(_))) => {
                        return wire.fail(&format!("a message from Node is over {} MB", MAX_MESSAGE_BYTES >> 20));
                    }
                    _ => return,
                }
            }
        };
        tokio::select! { () = writing => {}, () = reading => {} }
        will.iter().for_each(|will| will.rewrite(&[]));
        workers.values().chain([&wire]).for_each(Wire::end);
    });
    Ok(threads)
}

/// Frames after which the inspector has nothing more to say. Node 20 and 22 crash on a message for a connection that
/// has just closed, as ours does when haltpoint is killed.
fn silencing() -> Vec<u8> {
    let mut bytes = Vec::new();
    for method in ["NodeWorker.disable", "Debugger.disable"] {
        let mut frame =
            Frame::message(json!({ "id": -1, "method": method }).to_string(), OpCode::Data(Data::Text), true);
        frame.header_mut().mask = Some([0; 4]);
        let _cannot_fail_into_memory = frame.format(&mut bytes);
    }
    bytes
}

fn parse(bytes: &[u8]) -> Option<Value> {
    // V8 announces each run of a condition as a script with no URL.
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(90)]);
    if start.starts_with(r#"{"method":"Debugger.scriptParsed""#) && start.contains(r#""url":"","#) {
        return None;
    }
    // V8 writes half of a surrogate pair as it is, and serde refuses that.
    let mend = || {
        let text = String::from_utf8_lossy(bytes);
        let escapes = crate::pattern!(r"(?i-u)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})");
        let mended = escapes.replace_all(&text, |found: &regex::Captures| {
            if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() }
        });
        let mut reader = serde_json::Deserializer::from_str(&mended);
        reader.disable_recursion_limit();
        (Scan::default().feed(mended.as_bytes()).deepest <= MAX_NESTING)
            .then(|| Value::deserialize(&mut reader).ok())?
    };
    // Whoever waits for an answer must hear that it was lost.
    let lost = || {
        let id: u64 = start.strip_prefix(r#"{"id":"#)?.split(',').next()?.parse().ok()?;
        Some(json!({ "id": id, "error": { "message": "the inspector's answer is malformed or nested too deeply" } }))
    };
    serde_json::from_slice(bytes).ok().or_else(mend).or_else(lost).filter(Value::is_object)
}

/// Gives the thread that the message was for.
fn route(
    bytes: &[u8],
    main: &Wire,
    workers: &mut HashMap<String, Wire>,
    found: &mpsc::UnboundedSender<Thread>,
) -> Wire {
    let Some(message) = main.read(bytes) else { return main.clone() };
    let params = &message["params"];
    let id = params["sessionId"].as_str().unwrap_or_default();
    match message["method"].as_str().unwrap_or_default() {
        "NodeWorker.attachedToWorker" => {
            let (wire, events) = Wire::new(main.socket.clone(), Some(id.into()));
            workers.insert(id.into(), wire.clone());
            let _ = found.send(Thread { wire, events, worker: Some(params["workerInfo"].clone()) });
        }
        "NodeWorker.receivedMessageFromWorker" => {
            if let Some((worker, text)) = workers.get(id).zip(params["message"].as_str()) {
                worker.read(text.as_bytes()).into_iter().for_each(|inner| worker.receive(inner));
                return worker.clone();
            }
        }
        "NodeWorker.detachedFromWorker" => workers.remove(id).iter().for_each(Wire::end),
        _ => main.receive(message),
    }
    main.clone()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_message() {
        assert_eq!(parse(br#"{"a":"\ud83d \ud83d\ude00 \\ud83d"}"#).unwrap()["a"], "\u{fffd} 😀 \\ud83d");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn no_message_panics(
            method in "NodeWorker\\.(attachedToWorker|receivedMessageFromWorker|detachedFromWorker)|x",
            value in r#"[01]|null|\[\]|"1"|\{"sessionId":"1","message":"(1|\{\}|\[)"\}|.{0,9}"#,
        ) {
            let (wire, _events) = Wire::new(mpsc::unbounded_channel().0, None);
            let mut workers = HashMap::from([("1".to_owned(), wire.clone())]);
            let text = format!(r#"{{"method":"{method}","params":{value},"id":{value},"error":{value}}}"#);
            for text in [text, value] {
                route(text.as_bytes(), &wire, &mut workers, &mpsc::unbounded_channel().0);
            }
        }

        #[test]
        fn an_answer_of_any_depth_reaches_its_call_or_fails_it(
            depth in prop_oneof![0..MAX_NESTING + 9, Just(20_000usize)],
            text in r#"[\[\]{"\\é😀]{0,6}"#,
            edits in crate::damage::edits(),
        ) {
            let result = format!("{}{}{}", "[".repeat(depth), json!(text), "]".repeat(depth));
            let answer_to = |rest: &[u8]| {
                let (wire, _events) = Wire::new(mpsc::unbounded_channel().0, None);
                let call = wire.call("any", json!({}));
                route(&[&br#"{"id":1,"#[..], rest].concat(), &wire, &mut HashMap::new(), &mpsc::unbounded_channel().0);
                futures_util::FutureExt::now_or_never(call)
            };
            let rest = format!(r#""result":{result}}}"#).into_bytes();
            let answer = answer_to(&rest).unwrap().ok().map(|answer| answer.to_string());
            prop_assert_eq!(answer, (depth < MAX_NESTING).then_some(result));
            prop_assert!(answer_to(&crate::damage::damaged(rest, edits)).is_some());
        }
    }
}
