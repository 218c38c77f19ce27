//! What is to be said to a debugger if haltpoint is killed, so that a program that it attached to runs on.
//!
//! A copy of this binary holds the connection open. It is told each new will on its input, and when that ends it
//! carries out the last one.

use std::fs::File;
use std::io::{BufRead, ErrorKind, Read, Write};
use std::process::{ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::os::process::{Handle, copy_of, own_command, spawn_apart};
use crate::process::{PipeReader, PipeWriter};
use crate::socket::LocalStream;
use crate::{Context, Result, os};

/// The first argument that makes the binary an executor.
pub(crate) const ARGUMENT: &str = "__will";
/// Each message is given this long to take effect.
const BETWEEN_MESSAGES: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// The connection does not block, and its mode is not the executor's alone to change.
const BETWEEN_READS: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
pub enum Step {
    Say(Vec<u8>),
    /// Waits a while for the debugger to say this or to hang up. Then the rest of the will is left out.
    EndOn(String),
}

/// Copies of the reading and the writing end of a connection.
pub struct Ends([Handle; 2]);

impl Ends {
    pub fn of_pipes(reader: &PipeReader, writer: &PipeWriter) -> Option<Self> {
        Some(Self([copy_of(reader).ok()?, copy_of(writer).ok()?]))
    }

    pub fn of_local(stream: &LocalStream) -> Option<Self> {
        Some(Self([copy_of(stream).ok()?, copy_of(stream).ok()?]))
    }

    pub fn of_tcp(stream: &tokio::net::TcpStream) -> Option<Self> {
        Some(Self([os::socket::copy_of_tcp(stream).ok()?, os::socket::copy_of_tcp(stream).ok()?]))
    }
}

/// Dropping it carries it out.
pub struct Will(std::io::PipeWriter);

impl Will {
    /// `from` is held, so that the debugger's answers have somewhere to go.
    pub fn new(Ends([from, to]): Ends) -> Result<Self> {
        let start = || -> std::io::Result<_> {
            let (theirs, ours) = std::io::pipe()?;
            let mut command = own_command()?;
            command.arg(ARGUMENT).env_clear().stdin(theirs).stdout(Stdio::from(to)).stderr(Stdio::from(from));
            let mut executor = spawn_apart(command)?;
            tokio::spawn(async move { executor.wait().await });
            Ok(Self(ours))
        };
        start().context("Cannot prepare to detach")
    }

    pub fn rewrite(&self, messages: &[Vec<u8>]) {
        self.rewrite_steps(messages.iter().cloned().map(Step::Say));
    }

    pub fn rewrite_steps(&self, steps: impl IntoIterator<Item = Step>) {
        let _ = writeln!(&self.0, "{}", serde_json::json!(Vec::from_iter(steps)));
    }
}

pub(crate) fn run() -> ExitCode {
    let wills = std::io::stdin().lock().lines().map_while(std::io::Result::ok);
    let last: Vec<Step> = wills.filter_map(|line| serde_json::from_str(&line).ok()).last().unwrap_or_default();
    let (tell, told) = mpsc::channel();
    for step in last {
        match step {
            Step::Say(message) => {
                let mut debugger = std::io::stdout();
                if debugger.write_all(&message).and_then(|()| debugger.flush()).is_err() {
                    return ExitCode::FAILURE;
                }
                std::thread::sleep(BETWEEN_MESSAGES);
            }
            Step::EndOn(words) => {
                let tell = tell.clone();
                std::thread::spawn(move || read_until(words.as_bytes()).map(|()| tell.send(())));
                if told.recv_timeout(LONGEST_WAIT).is_ok() {
                    break;
                }
            }
        }
    }
    ExitCode::SUCCESS
}

/// Returns when the debugger has said this or hung up.
fn read_until(words: &[u8]) -> std::io::Result<()> {
    let (mut debugger, mut heard, mut piece) = (File::from(copy_of(&std::io::stderr())?), Vec::new(), [0; 8192]);
    while !heard.windows(words.len()).any(|part| part == words) {
        heard.drain(..heard.len().saturating_sub(words.len()));
        match debugger.read(&mut piece) {
            Ok(0) => break,
            Ok(size) => heard.extend_from_slice(&piece[..size]),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => break,
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(BETWEEN_READS),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
