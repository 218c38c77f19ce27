//! The child process of the VS Code extension, one for each folder of a window.
//!
//! It reads lines of JSON, each with a `kind`. Those about debugging are handled here, in order. All others are the
//! desk's, whose topics and replies go back to the extension.

mod desk;
mod starts;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use debugger::session::Sessions;
use editor::{About, Ask, Handed};
use host::json::{DEBUGGER, REPLY, Scan};
use host::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use toolkit::{Caller, Registry};

use starts::Starts;
use window::Window;

/// The command that the extension starts.
pub const COMMAND: &str = "__vscode";

/// `session` is VS Code's id of a debug session.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
enum News {
    #[serde(rename = "debug.open")]
    Open {
        id: u64,
        #[serde(flatten)]
        opening: Opening,
    },
    /// One between VS Code and the adapter, in either direction.
    #[serde(rename = "debug.message")]
    Message { session: String, message: Value },
    #[serde(rename = "debug.fail")]
    Fail { session: String, order: u64, why: String },
    #[serde(rename = "debug.close")]
    Close { session: String },
    #[serde(rename = "debug.answer")]
    Answer {
        order: u64,
        #[serde(default)]
        ok: Value,
        error: Option<String>,
    },
    #[serde(rename = "debug.captureOutput")]
    CaptureOutput { is_on: bool },
}

#[derive(Deserialize)]
struct Opening {
    session: String,
    parent: Option<String>,
    name: String,
    r#type: String,
    configuration: Value,
}

struct Debugging<'a> {
    sessions: &'a Arc<Sessions>,
    registry: &'a Registry,
    window: Window,
    starts: Starts,
    handed: HashMap<String, Handed>,
}

/// Serves until the extension closes standard input.
pub async fn run(sessions: &Arc<Sessions>, registry: &Registry) -> Result<()> {
    let (window, (to_desk, for_desk)) = (Window::open(), mpsc::unbounded_channel());
    let starts = Starts::take_orders(sessions, &window, &registry.files().project);
    let mut debugging = Debugging { sessions, registry, window: window.clone(), starts, handed: HashMap::new() };
    let listen = async {
        let (mut input, mut has_ended_line) = (BufReader::new(tokio::io::stdin()), true);
        loop {
            let (mut limited, mut line) = ((&mut input).take(dap::codec::MAX_MESSAGE_BYTES), Vec::new());
            if limited.read_until(b'\n', &mut line).await.context("Cannot hear VS Code")? == 0 {
                return Ok(());
            }
            // One message that is too long must not end the window's other debug sessions.
            let is_start = std::mem::replace(&mut has_ended_line, line.ends_with(b"\n"));
            if !(is_start && has_ended_line) {
                continue;
            }
            if let Err(why) = check_values(&line) {
                let id = Scan::default().feed(&line).envelope().get("id").cloned();
                id.into_iter().for_each(|id| window.tell(json!({ "id": id, "error": format!("Too large: {why}") })));
                continue;
            }
            let message =
                dap::codec::parse(&String::from_utf8_lossy(&line)).context("Cannot read VS Code's message")?;
            match is_about_debugging(&message) {
                true => debugging.hear(serde_json::from_value(message).context("Cannot read VS Code's message")?),
                false => drop(to_desk.send(message)),
            }
        }
    };
    tokio::select! {
        result = listen => result,
        result = desk::attend(registry.files(), &window, for_desk) => result,
    }
}

fn is_about_debugging(message: &Value) -> bool {
    message["kind"].as_str().is_some_and(|kind| kind.starts_with("debug."))
}

/// What a debugger said may have more values than the desk takes.
fn check_values(line: &[u8]) -> Result<(), String> {
    REPLY.check(line).or_else(|why| match is_about_debugging(&Scan::default().feed(line).envelope()) {
        true => DEBUGGER.check(line),
        false => Err(why),
    })
}

impl Debugging<'_> {
    fn hear(&mut self, news: News) {
        match news {
            News::Open { id, opening } => {
                let mut reply = host::desk::reply(self.open(opening).map(|()| Value::Null));
                reply["id"] = id.into();
                self.window.tell(reply);
            }
            News::Message { session, message } => {
                if let Some(handed) = self.handed.get(&session) {
                    handed.hear(message);
                }
            }
            News::Fail { session, order, why } => {
                if let Some(handed) = self.handed.get(&session) {
                    handed.fail(order, &why);
                }
            }
            News::Close { session } => drop(self.handed.remove(&session)),
            News::Answer { order, ok, error } => self.window.answer(order, ok, error),
            News::CaptureOutput { is_on } => self.sessions.capture_output(is_on),
        }
    }

    fn open(&mut self, Opening { session, parent, name, r#type, configuration }: Opening) -> Result<()> {
        let parent = parent.and_then(|parent| self.handed.get(&parent));
        let order = parent.is_none().then(|| self.starts.claim(&name)).flatten();
        let call = match &order {
            Some(order) => order.call.clone(),
            None => self.registry.context(Caller::default())?,
        };
        let breakpoints = order.as_ref().map(|order| order.breakpoints.clone()).unwrap_or_default();
        let (is_agents, is_one_of_several) =
            (order.is_some(), order.as_ref().is_some_and(|order| order.is_one_of_several));
        let about = About { name, kind: r#type, configuration, is_agents, breakpoints, is_one_of_several };
        let opened = Handed::open(self.sessions, &call, about, parent);
        if let Some(order) = order {
            let _ = order.started.send(opened.as_ref().map(|(handed, _)| handed.session()).map_err(Clone::clone));
        }
        let (handed, mut asks) = opened?;
        self.handed.insert(session.clone(), handed);

        let window = self.window.clone();
        let pass = move |ask: Ask| {
            let mut order = json!(ask);
            order["session"] = session.as_str().into();
            window.tell(order);
        };
        // The first breakpoints go ahead of the reply, on which VS Code lets the program start.
        std::iter::from_fn(|| asks.try_recv().ok()).for_each(&pass);
        tokio::spawn(async move {
            while let Some(ask) = asks.recv().await {
                pass(ask);
            }
        });
        Ok(())
    }
}
