//! End-to-end tests of the binary, against real debuggers. A scripted adapter stands in only for faults.

mod collector;
mod compare;
mod corpus;
mod crashes;
mod dumps;
mod faults;
mod hangs;
mod harness;
mod lifetime;
mod limits;
mod mcp;
mod native;
mod profile;
mod python;
mod repository;
mod scenarios;
mod secrets;
mod shell;
mod test_names;
mod trace_calls;
mod trace_lines;
mod watches;
