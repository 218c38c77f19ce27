//! End-to-end tests of the binary, against real debuggers. A scripted adapter stands in only for faults.

mod faults;
mod harness;
mod lifetime;
mod limits;
mod mcp;
mod native;
mod python;
mod repository;
mod scenarios;
mod secrets;
mod shell;
mod trace_lines;
