//! MCP as lines on a pair of streams, for a client on stdio and for a plugin.
//!
//! rmcp parses and writes. The reading is done here, so that a line that is too long or has too many values is refused
//! by its id and with the reason, and so that a peer that reads no answers is not heard until it does.

use std::io;

use bytes::BytesMut;
use host::backlog::Backlog;
use host::bounds::MAX_INPUT_BYTES;
use host::json::{Limit, Scan};
use rmcp::ErrorData;
use rmcp::model::RequestId;
use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, JsonRpcMessageCodec, JsonRpcMessageCodecError};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, Empty};
use tokio_util::codec::Decoder;

const MAX_UNSENT_MESSAGES: usize = 4096;
/// The `data` of the error that stands for a response that was too large.
pub const TOO_LARGE: &str = "haltpoint/tooLarge";

pub struct Lines<Role: ServiceRole, R, W: AsyncWrite> {
    input: BufReader<R>,
    limit: Limit,
    /// As much of the next line as has come, since a read may be dropped at any await.
    line: BytesMut,
    /// In place of `line`, once that is too long to keep.
    overflow: Option<Scan>,
    output: AsyncRwTransport<Role, Empty, W>,
    unsent: Backlog,
}

struct Excess {
    why: String,
    envelope: Value,
}

/// What a peer is told of a request that is too large.
pub fn refusal(why: &str) -> ErrorData {
    ErrorData::invalid_request(format!("The request is too large: {why}. Send less in one call."), None)
}

impl<Role: ServiceRole, R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Lines<Role, R, W> {
    pub fn new((input, output): (R, W), limit: Limit) -> Self {
        let (input, output) = (BufReader::new(input), AsyncRwTransport::new(tokio::io::empty(), output));
        Self { input, limit, line: BytesMut::new(), overflow: None, output, unsent: Backlog::default() }
    }

    /// `None` at the end of the input.
    async fn next_line(&mut self) -> Option<Result<BytesMut, Excess>> {
        loop {
            let bytes = self.input.fill_buf().await.ok().filter(|bytes| !bytes.is_empty())?;
            let end = memchr::memchr(b'\n', bytes);
            let length = end.map_or(bytes.len(), |at| at + 1);
            if self.overflow.is_some() || self.line.len() + length > MAX_INPUT_BYTES {
                let scan = self.overflow.get_or_insert_default();
                scan.feed(&std::mem::take(&mut self.line));
                scan.feed(&bytes[..length]);
            } else {
                self.line.extend_from_slice(&bytes[..length]);
            }
            self.input.consume(length);
            if end.is_some() {
                break;
            }
        }
        let line = std::mem::take(&mut self.line);
        Some(match (self.overflow.take(), self.limit.check(&line)) {
            (Some(scan), _) => {
                Err(Excess { why: format!("it is over {} MB", MAX_INPUT_BYTES >> 20), envelope: scan.envelope() })
            }
            (None, Err(why)) => Err(Excess { why, envelope: Scan::default().feed(&line).envelope() }),
            (None, Ok(())) => Ok(line),
        })
    }

    fn refuse(&mut self, error: ErrorData, id: Option<RequestId>) {
        tokio::spawn(self.send(TxJsonRpcMessage::<Role>::error(error, id)));
    }
}

impl<Role: ServiceRole, R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<Role>
    for Lines<Role, R, W>
{
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<Role>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (share, sending) = (self.unsent.add(1), self.output.send(message));
        async move {
            let _until_it_is_written = share;
            sending.await
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<Role>> {
        loop {
            // Otherwise a burst of requests is read faster than it is answered, and piles up uncounted.
            if !self.input.buffer().is_empty() {
                tokio::task::yield_now().await;
            }
            self.unsent.down_to(MAX_UNSENT_MESSAGES).await;
            match self.next_line().await? {
                Ok(mut line) => match JsonRpcMessageCodec::<RxJsonRpcMessage<Role>>::new().decode(&mut line) {
                    Ok(Some(message)) => return Some(message),
                    Err(JsonRpcMessageCodecError::Serde(error)) if error.is_data() => {
                        self.refuse(ErrorData::invalid_request("Invalid request", None), None);
                    }
                    // What is not JSON gets no answer, since a peer that echoes would never stop.
                    _ => {}
                },
                Err(Excess { why, envelope }) => {
                    let Ok(id) = RequestId::deserialize(&envelope["id"]) else { continue };
                    if envelope.get("method").is_none() {
                        let error = ErrorData::invalid_request(why, Some(TOO_LARGE.into()));
                        return Some(RxJsonRpcMessage::<Role>::error(error, Some(id)));
                    }
                    self.refuse(refusal(&why), Some(id));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        // A refusal that was only just spawned then has its turn to write first.
        tokio::task::yield_now().await;
        self.output.close().await
    }
}
