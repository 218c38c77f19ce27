//! The client side of the Debug Adapter Protocol: framing, the types that haltpoint reads, and one connection over
//! any byte stream. Nothing that a peer sends can cause a panic or an unbounded allocation.

pub mod codec;
mod connection;
#[cfg(test)]
mod damage;
mod types;

pub use connection::{Connection, Events, FAILED, Pending, answer_in};
pub use types::*;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The adapter answered with an error of its own.
    #[error("{0}")]
    Refused(String),
    #[error("the debugger closed the connection")]
    Closed,
    #[error("the debugger did not answer `{0}` in time")]
    Silent(String),
    #[error("the debugger broke the protocol: {0}")]
    Malformed(String),
    /// The debugger or its runtime sent more than is taken.
    #[error("{0}")]
    Excess(String),
}
