//! Counts what has been taken in and is not yet done with, so that its source can be slowed down or refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, mpsc};

/// The bytes in a queue past which its sender gives way to its receiver.
const CROWDED: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Backlog(Arc<Tally>);

#[derive(Default)]
struct Tally {
    total: AtomicUsize,
    shrunk: Notify,
}

/// A part of a backlog, until it is dropped.
pub struct Share(Arc<Tally>, usize);

impl Drop for Share {
    fn drop(&mut self) {
        self.0.total.fetch_sub(self.1, Ordering::AcqRel);
        self.0.shrunk.notify_waiters();
    }
}

impl Backlog {
    pub fn add(&self, amount: usize) -> Share {
        self.0.total.fetch_add(amount, Ordering::AcqRel);
        Share(self.0.clone(), amount)
    }

    pub fn total(&self) -> usize {
        self.0.total.load(Ordering::Acquire)
    }

    pub async fn down_to(&self, amount: usize) {
        loop {
            let shrunk = self.0.shrunk.notified();
            if self.total() <= amount {
                return;
            }
            shrunk.await;
        }
    }
}

/// A channel that knows the bytes in it. Sending never waits, so each sender keeps its own limit.
pub fn queue<T>() -> (Sender<T>, Receiver<T>) {
    let (items, receiver) = mpsc::unbounded_channel();
    (Sender { items, backlog: Backlog::default() }, Receiver(receiver))
}

pub struct Sender<T> {
    items: mpsc::UnboundedSender<(T, Share)>,
    backlog: Backlog,
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { items: self.items.clone(), backlog: self.backlog.clone() }
    }
}

impl<T> Sender<T> {
    /// `bytes` are those that the item holds outside itself. Without a receiver it is dropped.
    pub fn send(&self, item: T, bytes: usize) {
        let _ = self.items.send((item, self.backlog.add(size_of::<(T, Share)>() + bytes)));
    }

    pub fn bytes(&self) -> usize {
        self.backlog.total()
    }

    /// Waits until the queue is not crowded.
    pub async fn room(&self) {
        self.backlog.down_to(CROWDED).await;
    }

    /// Lets the receiver empty a crowded queue, for as long as it gets on with that. This is for the reader of a stream
    /// that also carries answers: it cannot wait for room, since the receiver may be waiting for one of those.
    pub async fn give_way(&self) {
        let mut left = self.bytes();
        if left <= CROWDED {
            return;
        }
        loop {
            tokio::task::yield_now().await;
            let before = std::mem::replace(&mut left, self.bytes());
            if left == 0 || left >= before {
                return;
            }
        }
    }
}

pub struct Receiver<T>(mpsc::UnboundedReceiver<(T, Share)>);

impl<T> Receiver<T> {
    /// Loses nothing when it is dropped.
    pub async fn recv(&mut self) -> Option<T> {
        Some(self.0.recv().await?.0)
    }

    pub fn try_recv(&mut self) -> Result<T, mpsc::error::TryRecvError> {
        Ok(self.0.try_recv()?.0)
    }
}
