//! Processes under a [keeper](super::keeper), and signals.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use command_fds::{CommandFdExt, FdMapping};
use signal_hook::consts::{SIGTERM, SIGXFSZ};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio::sync::watch;

use super::keeper::{self, Report};
use crate::process::{Launch, Status, is_started_as};
use crate::will;

pub type Handle = OwnedFd;
pub type PipeReader = tokio::net::unix::pipe::Receiver;
pub type PipeWriter = tokio::net::unix::pipe::Sender;

pub fn run_main(main: fn() -> ExitCode) -> ExitCode {
    // Past a limit on the size of files, a write then fails as it does on a full disk.
    survive(SIGXFSZ);
    // These end when their owner does. Ended before it, they would take an attached program with them.
    if is_started_as(keeper::ARGUMENT) || is_started_as(will::ARGUMENT) {
        survive(SIGTERM);
    }
    if is_started_as(keeper::ARGUMENT) { keeper::run() } else { main() }
}

/// By a handler, since a child would inherit an ignored signal.
fn survive(signal: i32) {
    let _ = signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false)));
}

/// Our end of the keeper's socket, and its process id.
pub struct Leash(UnixStream, u32);

impl Leash {
    pub fn kill(&self) {
        let _ = (&self.0).write_all(keeper::FAREWELL);
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }

    pub fn holds_only(&self, pid: u32) -> bool {
        keeper::children_of(pid).is_some_and(|children| children.is_empty()) && self.has_no_orphans(pid)
    }

    pub fn has_no_orphans(&self, pid: u32) -> bool {
        keeper::wards_of(self.1) == Some(vec![pid])
    }

    pub fn set_scratch(&self, folder: &Path) {
        let line = format!("{}\n", serde_json::Value::from(folder.to_string_lossy()));
        let _ = (&self.0).write_all(line.as_bytes());
    }
}

pub async fn start(launch: &Launch, stdio: [Stdio; 3], publish: watch::Sender<Status>) -> io::Result<(u32, Leash)> {
    let (control, keepers_end) = UnixStream::pair()?;
    let mut keeper = spawn_keeper(keepers_end, stdio)?;
    let keeper_pid = keeper.id().unwrap_or_default();
    // At once, so that a start that fails or is cancelled leaves no zombie.
    let reaped = tokio::spawn(async move { keeper.wait().await });
    control.set_nonblocking(true)?;
    let mut stream = control.try_clone().and_then(tokio::net::UnixStream::from_std)?;
    stream.write_all(format!("{}\n", serde_json::to_string(launch)?).as_bytes()).await?;

    let mut reports = BufReader::new(stream).lines();
    let pid = match serde_json::from_str(&reports.next_line().await?.unwrap_or_default()) {
        Ok(Report::Started(pid)) => pid,
        Ok(Report::Failed(why)) => return Err(io::Error::other(why)),
        _ => return Err(io::Error::other("its keeper process ended early")),
    };
    tokio::spawn(async move {
        while let Ok(Some(line)) = reports.next_line().await {
            if let Ok(Report::Exited(exit)) = serde_json::from_str(&line) {
                publish.send_modify(|status| status.exit = Some(exit));
            }
        }
        let _ = reaped.await;
        publish.send_modify(|status| status.gone = true);
    });
    Ok((pid, Leash(control, keeper_pid)))
}

fn spawn_keeper(control: UnixStream, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Child> {
    let mut command = own_command()?;
    command.arg(keeper::ARGUMENT).env_clear().stdin(stdin).stdout(stdout).stderr(stderr);
    let mapping = FdMapping { parent_fd: control.into(), child_fd: keeper::CONTROL_FD };
    command.fd_mappings(vec![mapping]).map_err(io::Error::other)?;
    tokio::process::Command::from(command).spawn()
}

pub fn signal(pid: u32, signal: i32) -> io::Result<()> {
    let process = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    let signal = rustix::process::Signal::from_named_raw(signal);
    let (process, signal) = process.zip(signal).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::kill_process(process, signal)?)
}

/// This very binary, even after an upgrade has replaced its file.
pub fn own_command() -> io::Result<Command> {
    let path = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0("haltpoint");
    Ok(command)
}

/// Out of reach of signals sent to our process group or terminal.
pub fn spawn_apart(mut command: Command) -> io::Result<Child> {
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
    tokio::process::Command::from(command).spawn()
}

pub fn browser_command() -> Option<(PathBuf, &'static [&'static str])> {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    match cfg!(target_os = "macos") {
        true if !is_set("SSH_CONNECTION") => Some(("open".into(), &[])),
        false if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => Some(("xdg-open".into(), &[])),
        _ => None,
    }
}

pub fn replace_stdout(null: std::fs::File) {
    let _ = rustix::stdio::dup2_stdout(null);
}

/// Resolves when the user or the system asks this process to end.
pub async fn asked_to_end() {
    use tokio::signal::unix::{SignalKind, signal};
    let (Ok(mut terminate), Ok(mut interrupt)) = (signal(SignalKind::terminate()), signal(SignalKind::interrupt()))
    else {
        return std::future::pending().await;
    };
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
}

pub fn reader_of(pipe: io::PipeReader) -> io::Result<PipeReader> {
    PipeReader::from_owned_fd(pipe.into())
}

pub fn writer_of(pipe: io::PipeWriter) -> io::Result<PipeWriter> {
    PipeWriter::from_owned_fd(pipe.into())
}

pub fn copy_of(stream: &impl AsFd) -> io::Result<Handle> {
    stream.as_fd().try_clone_to_owned()
}
