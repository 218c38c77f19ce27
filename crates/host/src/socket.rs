//! Local sockets: owner-only ones between haltpoint processes, and loopback ones for adapters.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

pub use crate::os::socket::{CAN_HALF_CLOSE, IS_FOR_ADAPTERS, LocalListener, LocalStream, connect, listen, split};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Messages between haltpoint processes, each a line of JSON.
pub struct Channel {
    stream: BufReader<LocalStream>,
    /// As much of the next message as has come.
    line: Vec<u8>,
}

impl Channel {
    pub fn new(stream: LocalStream) -> Self {
        Self { stream: BufReader::new(stream), line: Vec::new() }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes()).await
    }

    /// Loses nothing when it is dropped.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let room = MAX_MESSAGE_BYTES.saturating_sub(self.line.len());
        (&mut self.stream).take(room as u64).read_until(b'\n', &mut self.line).await?;
        Ok(crate::json::REPLY.parse(&std::mem::take(&mut self.line))?)
    }

    /// The bytes that follow the last message.
    pub fn into_stream(self) -> BufReader<LocalStream> {
        self.stream
    }

    /// Resolves when a peer that has no more to say has gone.
    pub async fn closed(&mut self) {
        let _ = self.stream.read_u8().await;
    }
}

/// Acknowledges at once. A peer that writes header and body apart otherwise stalls 44 ms on each message.
pub struct QuickReader(OwnedReadHalf);

pub fn split_without_delay(stream: TcpStream) -> (QuickReader, OwnedWriteHalf) {
    let _ = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    (QuickReader(reader), writer)
}

impl AsyncRead for QuickReader {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        crate::os::socket::acknowledge_at_once(self.0.as_ref());
        Pin::new(&mut self.0).poll_read(cx, buf)
    }
}
