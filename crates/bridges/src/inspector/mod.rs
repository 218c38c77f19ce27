//! A bridge to Node's inspector. Each process, and each worker in it, is one connection.
//!
//! A launched process opens its inspector on a loopback port and writes the address into an owner-only pipe. The
//! address holds a random id that is published nowhere else, so no other user can connect.

mod attach;
mod breakpoints;
mod failures;
mod frames;
mod hooks;
mod idle;
mod imports;
mod insertion;
mod profile;
mod scripts;
mod session;
mod source_map;
mod steps;
mod stops;
mod syntax;
mod tokens;
mod values;
mod watch;
mod wire;

use std::path::{Path, PathBuf};

pub use attach::attach;
use host::streams::Mailbox;
use host::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream};
use tokio::sync::mpsc;

use crate::{Opening, client, pattern};

/// How a process came to be debugged.
#[derive(Clone)]
enum Origin {
    /// With its scratch folder.
    Launched(PathBuf),
    /// `is_opened` when its inspector was closed until we came.
    Local {
        is_opened: bool,
    },
    Remote,
}

pub async fn listen(scratch: &Path) -> Result<Opening> {
    let Mailbox { address, reader, holder } = Mailbox::create(&scratch.join("inspector"))?;
    let mut announcements = BufReader::new(reader.into_async().context("Cannot read a pipe")?);
    let ((sender, connections), origin) = (mpsc::unbounded_channel(), Origin::Launched(scratch.into()));
    tokio::spawn(async move {
        let _keeps_the_pipe_open = holder;
        loop {
            let (mut line, mut limited) = (String::new(), (&mut announcements).take(1024));
            tokio::select! {
                read = limited.read_line(&mut line) => if matches!(read, Ok(0)) { return },
                () = sender.closed() => return,
            }
            if let Some(url) = pattern!(r"^ws://((?:127\.0\.0\.1|localhost|0\.0\.0\.0|\[::1?\]):[0-9]+)/([0-9a-f-]+)\n")
                .captures(&line)
                && let Ok(threads) = wire::connect(&url[1], &url[2], false).await
            {
                tokio::spawn(serve(threads, origin.clone(), sender.clone()));
            }
        }
    });
    Ok(Opening { variables: vec![("socket", address.to_string_lossy().into_owned())], connections })
}

async fn serve(
    mut threads: mpsc::UnboundedReceiver<wire::Thread>,
    origin: Origin,
    connections: mpsc::UnboundedSender<DuplexStream>,
) {
    while let Some(thread) = threads.recv().await {
        // Node's module loader and esbuild have workers of their own.
        let url = thread.worker.as_ref().map_or("", |worker| text(&worker["url"]));
        if url.starts_with("node:") || url.contains("/node_modules/esbuild/") {
            thread.wire.tell("Runtime.runIfWaitingForDebugger", json!({}));
            thread.wire.close();
            continue;
        }
        let (stream, client, requests) = client::pair();
        let _ = connections.send(stream);
        tokio::spawn(session::serve(thread, origin.clone(), client, requests));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> u32 {
    value.as_u64().and_then(|number| number.try_into().ok()).unwrap_or_default()
}
