//! The adapters that ship in haltpoint, each a DAP server over an in-memory pipe.

pub mod minidump;
