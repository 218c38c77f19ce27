//! One JDWP connection. A command is written when it is sent, not when it is awaited, so several can be in flight.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use host::{backlog, lock};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};

use super::events::{Batch, Event};
use super::packet::{Id, In, Out, Outcome};

const HANDSHAKE: &[u8; 14] = b"JDWP-Handshake";
const HEADER: usize = 11;
/// A longer packet is dropped, so that one huge string fails alone.
const MAX_PACKET: u64 = 32 << 20;
/// Of events that wait to be handled. Most hold their thread, so a sound JVM never comes near it.
const MAX_QUEUED_BYTES: usize = 64 << 20;
pub const FLOODED: &str = "the JVM sent more events than can be kept waiting";
const GONE: &str = "the JVM has gone";

/// A command set, and a command in it.
#[derive(Debug, Clone, Copy)]
pub struct Command(pub u8, pub u8);

pub const SUSPEND_THREAD: Command = Command(11, 2);
pub const RESUME_THREAD: Command = Command(11, 3);
const ID_SIZES: Command = Command(1, 7);

pub type Batches = backlog::Receiver<Batch>;

#[derive(Default)]
struct State {
    last_id: u32,
    waiting: HashMap<u32, oneshot::Sender<Outcome<In>>>,
    /// Threads that run a method for us. Nothing may hold them up.
    calling: HashSet<Id>,
    /// Both go when the connection does.
    outbox: Option<mpsc::UnboundedSender<Vec<u8>>>,
    batches: Option<backlog::Sender<Batch>>,
    is_flooded: bool,
}

#[derive(Clone)]
pub struct Wire(Arc<Mutex<State>>);

impl Wire {
    pub async fn open(stream: TcpStream) -> Outcome<(Self, Batches)> {
        let (reader, mut writer) = host::socket::split_without_delay(stream);
        let (mut reader, mut greeting) = (BufReader::new(reader), [0; HANDSHAKE.len()]);
        let greeted = writer.write_all(HANDSHAKE).await.and(reader.read_exact(&mut greeting).await);
        if greeted.is_err() || greeting != *HANDSHAKE {
            return Err("it does not answer as a JVM's debug agent does".into());
        }
        let ((outbox, mut outgoing), (batches, incoming)) = (mpsc::unbounded_channel(), backlog::queue());
        let wire =
            Self(Arc::new(Mutex::new(State { outbox: Some(outbox), batches: Some(batches), ..State::default() })));
        let own = wire.clone();
        let reading = tokio::spawn(async move {
            while own.receive(&mut reader).await.is_some() {}
            own.close();
        });
        tokio::spawn(async move {
            let mut packets: Vec<Vec<u8>> = Vec::new();
            while outgoing.recv_many(&mut packets, 256).await > 0 && writer.write_all(&packets.concat()).await.is_ok() {
                packets.clear();
            }
            // What the JVM sent last may still be unread when a write fails.
            if packets.is_empty() {
                reading.abort();
            }
        });
        let sizes = wire.send(ID_SIZES, Out::default()).await;
        if !sizes.is_ok_and(|mut sizes| (0..5).all(|_| sizes.int() == Ok(8))) {
            wire.close();
            return Err("it is not a 64-bit JVM".into());
        }
        Ok((wire, incoming))
    }

    pub fn close(&self) {
        let mut state = lock(&self.0);
        *state = State { is_flooded: state.is_flooded, ..State::default() };
    }

    /// Whether the connection was closed for too many events.
    pub fn is_flooded(&self) -> bool {
        lock(&self.0).is_flooded
    }

    pub fn send(&self, Command(set, command): Command, data: Out) -> impl Future<Output = Outcome<In>> + use<> {
        let (reply, replied) = oneshot::channel();
        let mut state = lock(&self.0);
        state.last_id = state.last_id.wrapping_add(1);
        let id = state.last_id;
        let packet =
            [&Out::default().count(HEADER + data.0.len()).0[..], &id.to_be_bytes(), &[0, set, command], &data.0];
        if state.outbox.as_ref().is_some_and(|outbox| outbox.send(packet.concat()).is_ok()) {
            state.waiting.insert(id, reply);
        }
        async { replied.await.unwrap_or_else(|_| Err(GONE.into())) }
    }

    /// For a command whose answer says nothing.
    pub fn post(&self, command: Command, data: Out) {
        drop(self.send(command, data));
    }

    /// False when that was so already.
    pub fn set_calling(&self, thread: Id, is_calling: bool) -> bool {
        let calling = &mut lock(&self.0).calling;
        if is_calling { calling.insert(thread) } else { calling.remove(&thread) }
    }

    /// Puts a batch among the JVM's own.
    pub fn deliver(&self, batch: Batch) {
        let bytes = batch.events.capacity() * size_of::<Event>();
        let _ = lock(&self.0).batches.as_ref().map(|batches| batches.send(batch, bytes));
    }

    async fn receive(&self, reader: &mut (impl AsyncRead + Unpin)) -> Option<()> {
        let length = u64::from(reader.read_u32().await.ok()?).checked_sub(HEADER as u64)?;
        let (id, flags, code) =
            (reader.read_u32().await.ok()?, reader.read_u8().await.ok()?, reader.read_u16().await.ok()?);
        let mut bytes = Vec::new();
        if length > MAX_PACKET {
            tokio::io::copy(&mut reader.take(length), &mut tokio::io::sink()).await.ok()?;
        } else {
            bytes.resize(usize::try_from(length).ok()?, 0);
            reader.read_exact(&mut bytes).await.ok()?;
        }
        if flags & 0x80 != 0 {
            let answer = match code {
                0 if length > MAX_PACKET => Err(format!("the JVM's answer is too large: over {} MB", MAX_PACKET >> 20)),
                0 => Ok(In::new(bytes)),
                _ => Err(refusal(code)),
            };
            let _ = lock(&self.0).waiting.remove(&id).map(|reply| reply.send(answer));
            return Some(());
        }
        let mut batch = Batch::parse(In::new(bytes)).ok()?;
        if lock(&self.0).calling.contains(&batch.thread) {
            if std::mem::take(&mut batch.holds_thread) {
                self.post(RESUME_THREAD, Out::of(batch.thread));
            }
            if !batch.only_loads() {
                return Some(());
            }
        }
        self.deliver(batch);
        let Some(batches) = lock(&self.0).batches.clone() else { return Some(()) };
        batches.give_way().await;
        if batches.bytes() <= MAX_QUEUED_BYTES {
            return Some(());
        }
        let mut state = lock(&self.0);
        state.is_flooded = true;
        state.waiting.drain().for_each(|(_, reply)| drop(reply.send(Err(FLOODED.into()))));
        None
    }
}

fn refusal(code: u16) -> String {
    match code {
        10 => "the thread has ended",
        13 => "the thread is running",
        20 => "the object has been collected",
        22 => "the class is not ready yet",
        30 | 31 => "the frame has gone",
        32 => "the frame is native",
        34 => "the types do not match",
        35 => "the variable is not set here",
        99 => "this JVM cannot do that",
        112 => GONE,
        502 => "the thread is still in an earlier call",
        _ => return format!("the JVM refused (JDWP error {code})"),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::packet::Value;
    use super::*;
    use crate::damage::{damaged, edits, in_chunks};

    fn values() -> impl Strategy<Value = Vec<Value>> {
        let value = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::Boolean),
            any::<i8>().prop_map(Value::Byte),
            any::<u16>().prop_map(Value::Char),
            any::<i64>().prop_map(Value::Long),
            (-1e9..1e9f64).prop_map(Value::Double),
            (1..u64::MAX).prop_map(Value::Object),
        ];
        prop::collection::vec(value, 0..5)
    }

    /// What each of `count` commands is told, written out so that a NaN equals itself.
    fn answers(bytes: &[u8], chunk: usize, count: usize) -> Vec<String> {
        in_chunks(bytes, chunk, async |mut stream| {
            let (outbox, _sent) = mpsc::unbounded_channel();
            let wire = Wire(Arc::new(Mutex::new(State { outbox: Some(outbox), ..State::default() })));
            let waiting: Vec<_> = (0..count).map(|_| wire.send(ID_SIZES, Out::default())).collect();
            while wire.receive(&mut stream).await.is_some() {}
            wire.close();
            let mut answers = Vec::new();
            for answer in waiting {
                answers.push(format!("{:?}", answer.await.and_then(|mut data| data.list(In::value))));
            }
            answers
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_command_gets_its_own_answer_or_an_error_in_any_chunks(
            replies in prop::collection::vec(values(), 1..4),
            edits in edits(),
            chunk in 1..40usize,
        ) {
            let packet = |(at, values): (usize, &Vec<Value>)| {
                let data = Out::default().list(values, Out::value).0;
                [Out::default().count(HEADER + data.len()).count(at + 1).0, vec![0x80, 0, 0], data].concat()
            };
            let bytes: Vec<u8> = replies.iter().enumerate().rev().flat_map(packet).collect();
            let wanted: Vec<String> = replies.iter().map(|values| format!("Ok({values:?})")).collect();
            prop_assert_eq!(answers(&bytes, chunk, replies.len()), wanted);
            let bytes = damaged(bytes, edits);
            prop_assert_eq!(answers(&bytes, chunk, replies.len()), answers(&bytes, 1 << 16, replies.len()));
        }
    }
}
