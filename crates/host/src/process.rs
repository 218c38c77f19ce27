//! Processes that cannot outlive us. Each runs under a keeper, or on Windows in a job object.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;

use crate::os::process as os;
pub use crate::os::process::{PipeReader, PipeWriter, asked_to_end};
use crate::{Context, Env, Problem, Result, paths, will};

/// The most that is kept of each stream of a helper command.
const MAX_CAPTURE: u64 = 64 << 20;
pub(crate) const DETACH_TIME: Duration = Duration::from_secs(5);

/// Runs the binary's `main`, unless this process is one of the helpers that this crate starts.
pub fn run_main(main: fn() -> ExitCode) -> ExitCode {
    os::run_main(if is_started_as(will::ARGUMENT) { will::run } else { main })
}

pub(crate) fn is_started_as(argument: &str) -> bool {
    std::env::args_os().nth(1).is_some_and(|first| first == argument)
}

/// What to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
    /// Removed once everything has ended, unless its owner is still there to do so.
    pub scratch: Option<PathBuf>,
    /// It gets time to end by itself: a killed debugger would leave its breakpoints in a process that it attached to.
    pub must_detach: bool,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    pub fn is_success(self) -> bool {
        self.code == Some(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.signal, self.code) {
            (Some(signal), _) => write!(f, "killed by {}", signal_name(signal)),
            (None, Some(code)) => write!(f, "exited {code}"),
            (None, None) => f.write_str("ended with no exit code"),
        }
    }
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}

pub fn signal_number(name: &str) -> Option<i32> {
    (1..32).find(|signal| signal_hook::low_level::signal_name(*signal) == Some(name))
}

pub fn signal(pid: u32, name: &str) -> std::io::Result<()> {
    os::signal(pid, signal_number(name).unwrap_or_default())
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Status {
    pub exit: Option<Exit>,
    /// Nothing that it started is left.
    pub gone: bool,
}

/// A running process and all that it starts. Dropping it kills them.
pub struct Supervised {
    pub pid: u32,
    leash: os::Leash,
    status: watch::Receiver<Status>,
}

impl Supervised {
    /// `stdio` is the process's input, output and error stream.
    pub async fn spawn(launch: &Launch, stdio: [Stdio; 3]) -> Result<Self> {
        let (publish, status) = watch::channel(Status::default());
        let started = os::start(launch, stdio, publish).await;
        let (pid, leash) = started.context(format!("Cannot start {}", launch.program.display()))?;
        Ok(Self { pid, leash, status })
    }

    /// Waits for the process itself. Its descendants may live on.
    pub async fn wait(&self) -> Exit {
        let mut status = self.status.clone();
        let ended = status.wait_for(|status| status.exit.is_some() || status.gone).await;
        ended.ok().and_then(|status| status.exit).unwrap_or_default()
    }

    /// Whether the process lives and all that it started has gone. False where the system cannot tell.
    pub fn is_alone(&self) -> bool {
        self.leash.holds_only(self.pid)
    }

    /// Whether the process lives, and ending it would end no orphan. False where the system cannot tell.
    pub fn has_no_orphans(&self) -> bool {
        self.leash.has_no_orphans(self.pid)
    }

    /// Takes the place of [`Launch::scratch`].
    pub fn set_scratch(&self, folder: &Path) {
        self.leash.set_scratch(folder);
    }

    /// Starts to kill the process and its descendants.
    pub fn kill(&self) {
        self.leash.kill();
    }

    /// Kills the process and its descendants, and returns when none is left.
    pub async fn end(&self) {
        self.kill();
        let _ = self.status.clone().wait_for(|status| status.gone).await;
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts a copy of this binary that outlives the caller, and returns its output, which it closes when ready.
pub fn spawn_detached(args: &[&std::ffi::OsStr]) -> Result<tokio::process::ChildStdout> {
    let failed = "Cannot start the background server";
    let mut command = Command::new(std::env::current_exe().context(failed)?);
    command.args(args).current_dir("/").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = os::spawn_apart(command).context(failed)?;
    child.stdout.take().ok_or_else(|| Problem::plain(failed))
}

/// Opens an address in the user's browser, which outlives us. Where there is no display it does nothing.
pub fn open_in_browser(url: &str) -> Result<()> {
    let Some((opener, args)) = os::browser_command() else { return Ok(()) };
    let mut command = Command::new(&opener);
    command.args(args).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let failed =
        |error| Problem::new(format!("Cannot run {}: {error}", opener.display()), "Open the address yourself.");
    os::spawn_apart(command).map(drop).map_err(failed)
}

/// Tells whoever started us with [`spawn_detached`] that we are ready.
pub fn close_stdout() {
    if let Ok(null) = std::fs::File::options().write(true).open(paths::NULL_DEVICE) {
        os::replace_stdout(null);
    }
}

/// A pipe from a child: our end, and the child's.
pub fn pipe_from_child() -> Result<(PipeReader, Stdio)> {
    let open = || -> std::io::Result<_> {
        let (ours, theirs) = std::io::pipe()?;
        Ok((os::reader_of(ours)?, theirs.into()))
    };
    open().context("Cannot open a pipe")
}

/// A pipe to a child: our end, and the child's.
pub fn pipe_to_child() -> Result<(PipeWriter, Stdio)> {
    let open = || -> std::io::Result<_> {
        let (theirs, ours) = std::io::pipe()?;
        Ok((os::writer_of(ours)?, theirs.into()))
    };
    open().context("Cannot open a pipe")
}

/// What a helper command left behind.
pub struct Captured {
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a helper, such as a compiler, to its end.
pub async fn capture(program: &Path, args: &[impl AsRef<str>], cwd: &Path, env: &Env) -> Result<Captured> {
    let args = args.iter().map(|arg| arg.as_ref().to_owned()).collect();
    let launch = Launch { program: program.into(), args, cwd: cwd.into(), env: env.clone(), ..Launch::default() };
    let ((stdout, their_stdout), (stderr, their_stderr)) = (pipe_from_child()?, pipe_from_child()?);
    let process = Supervised::spawn(&launch, [Stdio::null(), their_stdout, their_stderr]).await?;
    let finish = async {
        let exit = process.wait().await;
        // A daemon that it left behind would hold the pipes open.
        process.kill();
        exit
    };
    let (exit, stdout, stderr) = tokio::join!(finish, read_text(stdout), read_text(stderr));
    // As when memory runs out. What it printed so far must not pass for its answer.
    if exit.signal.is_some_and(|signal| signal_name(signal) == "SIGKILL") {
        return Err(Problem::new(
            format!("{} was {exit}", program.display()),
            "Check the free memory, and call again.",
        ));
    }
    Ok(Captured { exit, stdout, stderr })
}

async fn read_text(stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let _ = stream.take(MAX_CAPTURE).read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}
