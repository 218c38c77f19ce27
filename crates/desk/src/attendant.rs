//! One of the person's front ends: a tab over a WebSocket, or an editor over the desk's socket.
//!
//! It sends `{id, kind, ...}` and gets `{id, ok}` or `{id, error}`. It also gets `{topics}`: all of them at first, then
//! those that changed. A slow one misses values in between, never the newest.

use std::io;
use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use host::socket::Channel;
use serde_json::{Map, Value, json};

use crate::requests::{self, Asker};
use crate::{Counted, Desk, Topics};

pub trait Wire {
    async fn tell(&mut self, message: Value) -> io::Result<()>;
    /// Loses nothing when it is dropped.
    async fn hear(&mut self) -> io::Result<Value>;
}

impl Wire for Channel {
    async fn tell(&mut self, message: Value) -> io::Result<()> {
        self.send(&message).await
    }

    async fn hear(&mut self) -> io::Result<Value> {
        self.receive().await
    }
}

impl Wire for WebSocket {
    async fn tell(&mut self, message: Value) -> io::Result<()> {
        self.send(Message::text(message.to_string())).await.map_err(io::Error::other)
    }

    async fn hear(&mut self) -> io::Result<Value> {
        loop {
            let message = self.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
            if let Message::Text(text) = message.map_err(io::Error::other)? {
                return Ok(host::json::REQUEST.parse(text.as_bytes())?);
            }
        }
    }
}

pub async fn serve(desk: Arc<Desk>, mut wire: impl Wire) -> io::Result<()> {
    let _present = (desk.hold(), Counted::among(&desk.attendants));
    let (mut topics, mut told, mut answers) = (desk.topics.subscribe(), Topics::new(), FuturesUnordered::new());
    topics.mark_changed();
    loop {
        tokio::select! {
            biased;
            Some(reply) = answers.next() => wire.tell(reply).await?,
            request = wire.hear() => match request {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return wire.tell(json!({ "error": format!("The panel cannot read this request: {error}") })).await;
                }
                request => answers.push(answer(desk.clone(), request?)),
            },
            Ok(()) = topics.changed() => {
                let now = topics.borrow_and_update().clone();
                wire.tell(json!({ "topics": news(&told, &now) })).await?;
                told = now;
            }
        }
    }
}

async fn answer(desk: Arc<Desk>, request: Value) -> Value {
    let (id, kind) = (request["id"].clone(), requests::kind_of(&request));
    let mut reply = host::desk::reply(requests::answer(&desk, &kind, request, Asker::Person).await);
    reply["id"] = id;
    reply
}

fn news(told: &Topics, now: &Topics) -> Map<String, Value> {
    let gone = told.keys().filter(|topic| !now.contains_key(*topic)).map(|topic| (topic.clone(), Value::Null));
    let changed = now.iter().filter(|(topic, value)| told.get(*topic).is_none_or(|old| !Arc::ptr_eq(old, value)));
    gone.chain(changed.map(|(topic, value)| (topic.clone(), Value::clone(value)))).collect()
}
