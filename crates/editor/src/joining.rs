//! Carries an editor's messages to the server that holds an agent's debug session, and that server's back.

use dap::codec;
use host::socket::LocalStream;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::opening::Opening;
use crate::wire;

const SERVER_DIED: &str = "The agent's server was killed or has crashed, and the debug session that it ran has ended. \
    One that you start yourself outlasts it.\n";

/// Returns when the server has closed the connection. If it did so without a word, the editor is told why.
pub async fn pass_through(
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    server: BufReader<LocalStream>,
    opening: &Opening,
) -> std::io::Result<()> {
    let mut sent = opening.sent;
    let (theirs, mut ours) = tokio::io::split(server);
    let forward = async {
        let _ = tokio::io::copy(&mut input, &mut ours).await;
        let _ = ours.shutdown().await;
        if host::socket::CAN_HALF_CLOSE { std::future::pending().await } else { Ok(()) }
    };
    let back = async {
        let (mut theirs, mut has_ended) = (BufReader::new(theirs), false);
        while let Ok(message) = codec::read(&mut theirs).await {
            has_ended |= message["event"] == "terminated" || message["command"] == "disconnect";
            wire::write(&mut output, message, &mut sent).await?;
        }
        if !has_ended {
            let why = wire::event("output", json!({ "category": "important", "output": SERVER_DIED }));
            wire::write(&mut output, why, &mut sent).await?;
            wire::write(&mut output, wire::event("terminated", json!({})), &mut sent).await?;
        }
        Ok(())
    };
    tokio::select! {
        result = forward => result,
        result = back => result,
    }
}
