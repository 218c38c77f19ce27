//! The keeper: a copy of this binary that stands between haltpoint and each process that it launches.
//!
//! It holds one end of a socket. When the other end closes, for whatever reason including SIGKILL, it kills the
//! process and every descendant. On Linux it is a subreaper, so a daemon that left its parent is still found.
//! What to run travels over the socket, so that the program's environment does not act on the keeper.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::process::{DETACH_TIME, Exit, Launch};

/// The first argument that makes the binary a keeper.
pub const ARGUMENT: &str = "__keeper";
pub(crate) const CONTROL_FD: i32 = 3;

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Started(u32),
    Failed(String),
    Exited(Exit),
}

/// Sent by a living owner before it closes the socket.
pub(crate) const FAREWELL: &[u8] = b"end\n";

pub fn run() -> ExitCode {
    // SAFETY: the parent maps its socket to this descriptor, and nothing else in this process owns it.
    let control = unsafe { UnixStream::from_raw_fd(CONTROL_FD) };
    if keep(&control).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn keep(control: &UnixStream) -> std::io::Result<()> {
    rustix::io::fcntl_setfd(control, rustix::io::FdFlags::CLOEXEC)?;
    // Out of reach of signals sent to the owner's process group or terminal.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let mut orders = BufReader::new(control);
    let mut line = String::new();
    orders.read_line(&mut line)?;
    let mut launch: Launch = serde_json::from_str(&line)?;
    let child = match spawn(&launch) {
        Ok(child) => child,
        Err(error) => return report(control, &Report::Failed(error.to_string())),
    };
    // A failed report means that the owner has gone, which the read below notices.
    let _ = report(control, &Report::Started(child.as_raw_pid().unsigned_abs()));
    let _ = release_stdio();

    let ending = AtomicBool::new(false);
    let mut farewell = String::new();
    std::thread::scope(|scope| {
        let reaper = scope.spawn(|| {
            while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::empty()) {
                if pid == child {
                    let exit = Exit { code: status.exit_status(), signal: status.terminating_signal() };
                    let _ = report(control, &Report::Exited(exit));
                }
                // Whoever just died has left its children to us.
                if ending.load(Ordering::SeqCst) {
                    kill_children();
                }
            }
        });
        // Any other line names the scratch folder from now on.
        while orders.read_line(&mut farewell).is_ok()
            && let Ok(scratch) = serde_json::from_str(&farewell)
        {
            launch.scratch = Some(scratch);
            farewell.clear();
        }
        let asked = Instant::now();
        while launch.must_detach && !reaper.is_finished() && asked.elapsed() < DETACH_TIME {
            std::thread::sleep(Duration::from_millis(5));
        }
        ending.store(true, Ordering::SeqCst);
        if !reaper.is_finished() {
            let _ = rustix::process::kill_process_group(child, Signal::KILL);
            kill_children();
        } else if cfg!(not(target_os = "linux")) {
            // Only a subreaper that has no children knows that it has no descendants.
            kill_children();
        }
    });
    match launch.scratch {
        Some(scratch) if farewell.is_empty() => std::fs::remove_dir_all(scratch),
        _ => Ok(()),
    }
}

fn spawn(launch: &Launch) -> std::io::Result<Pid> {
    let mut command = Command::new(&launch.program);
    command.args(&launch.args).current_dir(&launch.cwd).env_clear().envs(&launch.env).process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    command.spawn().map(|child| Pid::from_child(&child))
}

/// Our copies of the child's pipes would hide their end from the owner.
fn release_stdio() -> std::io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

fn report(mut control: &UnixStream, report: &Report) -> std::io::Result<()> {
    control.write_all(format!("{}\n", serde_json::to_string(report)?).as_bytes())
}

fn kill_children() {
    let wards = wards_of(std::process::id()).unwrap_or_default();
    for pid in wards.into_iter().filter_map(|pid| Pid::from_raw(pid.try_into().ok()?)) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
}

/// The processes that a keeper kills at its end. Orphans do not come to it here, but they stay in its session.
#[cfg(not(target_os = "linux"))]
pub(super) fn wards_of(keeper: u32) -> Option<Vec<u32>> {
    let (mut system, keeper) = (sysinfo::System::new().ok()?, sysinfo::Pid::from_u32(keeper));
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, sysinfo::ProcessRefreshKind::nothing());
    let others = system.processes().values().filter(|process| process.pid() != keeper);
    Some(others.filter(|process| process.session_id() == Some(keeper)).map(|process| process.pid().as_u32()).collect())
}

#[cfg(target_os = "linux")]
pub(super) use children_of as wards_of;

/// `None` where a keeper's children would not include the orphans below it.
#[cfg(not(target_os = "linux"))]
pub(super) fn children_of(_: u32) -> Option<Vec<u32>> {
    None
}

#[cfg(target_os = "linux")]
pub(super) fn children_of(parent: u32) -> Option<Vec<u32>> {
    if std::path::Path::new("/proc/thread-self/children").exists() {
        let threads = std::fs::read_dir(format!("/proc/{parent}/task")).ok()?.flatten();
        let lists: String =
            threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("children"))).collect();
        return Some(lists.split_whitespace().flat_map(str::parse).collect());
    }
    // A kernel may be built without those lists.
    let child = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // "pid (name) state parent ...", where the name may hold anything.
        let after_name = String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?).into_owned();
        (after_name.split_whitespace().nth(1)?.parse() == Ok(parent)).then_some(pid)
    };
    Some(std::fs::read_dir("/proc").ok()?.flatten().filter_map(child).collect())
}
