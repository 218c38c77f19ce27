//! One client's JSON-RPC. Calls run side by side, since `openDiff` takes as long as the person does.

use std::collections::HashMap;
use std::pin::pin;

use futures_util::future::{AbortHandle, Abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use serde_json::{Value, json};

use super::Workbench;
use super::tools::{self, Tools};
use crate::setup::NAME;

/// Oldest first. They do not differ in what is used here.
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;

/// Answers messages until they end, which withdraws the client's diffs.
pub async fn converse(bench: &impl Workbench, messages: impl Stream<Item = String>, send: impl Fn(Value)) {
    let (tools, mut messages, mut notices) = (Tools::new(bench), pin!(messages), bench.editor().notices());
    let (mut running, mut handles) = (FuturesUnordered::new(), HashMap::<Value, AbortHandle>::new());
    let mut is_ready = false;
    loop {
        let message = tokio::select! {
            message = messages.next() => match message {
                Some(message) => host::json::REQUEST.parse::<Value>(message.as_bytes()),
                None => return,
            },
            Some((id, response)) = running.next() => {
                handles.remove(&id);
                if let Ok(response) = response {
                    send(response);
                }
                continue;
            }
            notice = notices.recv(), if is_ready => {
                notice.into_iter().for_each(&send);
                continue;
            }
        };
        let message = match message {
            Ok(message) => message,
            Err(error) => {
                send(failure(&Value::Null, PARSE_ERROR, &format!("The message cannot be read as JSON: {error}")));
                continue;
            }
        };
        match (message["method"].as_str(), message.get("id").cloned()) {
            (Some("notifications/initialized"), None) => is_ready = true,
            (Some("notifications/cancelled"), None) => {
                handles.get(&message["params"]["requestId"]).inspect(|handle| handle.abort());
            }
            (Some(_), None) => {}
            (Some(_), Some(id)) => {
                let (handle, registration) = AbortHandle::new_pair();
                handles.insert(id.clone(), handle);
                running.push(Abortable::new(respond(&tools, message), registration).map(|response| (id, response)));
            }
            (None, id) => send(failure(&id.unwrap_or_default(), INVALID_REQUEST, "The message has no method")),
        }
    }
}

async fn respond(tools: &Tools<'_, impl Workbench>, request: Value) -> Value {
    let (id, params) = (&request["id"], &request["params"]);
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => {
            let asked = REVISIONS.iter().find(|revision| params["protocolVersion"] == **revision);
            json!({
                "protocolVersion": asked.or(REVISIONS.last()),
                "capabilities": { "tools": {} },
                "serverInfo": { "name": NAME, "version": env!("CARGO_PKG_VERSION") },
            })
        }
        "ping" => json!({}),
        "tools/list" => json!({ "tools": tools::list() }),
        "prompts/list" => json!({ "prompts": [] }),
        "resources/list" => json!({ "resources": [] }),
        "tools/call" => tools.call(params["name"].as_str().unwrap_or_default(), &params["arguments"]).await,
        _ => return failure(id, NO_SUCH_METHOD, "There is no such method"),
    };
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn failure(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}
