//! What a tool is, and the one way that a call goes in and its result comes out.

mod admission;
pub mod arguments;
mod definition;
mod fit;
mod journal;
mod reference;
mod registry;
pub mod schema;
pub mod secrets;
pub mod text;
mod tool;
mod toolset;

pub use definition::{Definition, Foreign};
pub use journal::{Ending, Record};
pub use reference::reference;
pub use registry::{Caller, Gate, Outcome, Pending, Provided, Provider, Registry};
pub use tool::{Call, Effect, Report, Tool, is_zero, timeout};
pub use toolset::Toolset;
