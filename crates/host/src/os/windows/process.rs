//! Processes in job objects. A job holds every descendant, and the system kills them all when its last handle closes,
//! so they end with us however we end.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use signal_hook::consts::{SIGFPE, SIGILL, SIGSEGV};
use tokio::process::Child;
use tokio::sync::{Notify, watch};
use windows_sys::Win32::Foundation::{
    CloseHandle, HANDLE, HANDLE_FLAG_INHERIT, STATUS_ACCESS_VIOLATION, STATUS_ILLEGAL_INSTRUCTION,
    STATUS_INTEGER_DIVIDE_BY_ZERO, STATUS_STACK_OVERFLOW, SetHandleInformation,
};
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, CREATE_SUSPENDED};

use super::{check, opened};
use crate::process::{DETACH_TIME, Exit, Launch, Status};

pub type Handle = OwnedHandle;
pub type PipeReader = tokio::process::ChildStdout;
pub type PipeWriter = tokio::process::ChildStdin;

/// As much as a main thread has on Linux. Here it has 1 MB.
const STACK_BYTES: usize = 8 << 20;
const JOB_INTERVAL: Duration = Duration::from_millis(2);

// The standard library keeps the handle of a child's first thread to itself.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub fn run_main(main: fn() -> ExitCode) -> ExitCode {
    // A child inherits every handle that allows it. A background server would hold our caller's pipes open.
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: this changes one flag, and fails on a handle that is not open.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
    let thread = std::thread::Builder::new().name("main".into()).stack_size(STACK_BYTES).spawn(main);
    thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(ExitCode::FAILURE)
}

struct Job(OwnedHandle);

impl Job {
    fn new(ends_with_us: bool) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // A crash must end the program, and not wait in a dialog.
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
            | if ends_with_us { JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE } else { 0 };
        let (kind, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the limits are of the kind and size that are named.
        unsafe {
            let job = opened(CreateJobObjectW(null(), null()))?;
            check(SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), size))?;
            Ok(Self(job))
        }
    }

    /// It starts suspended, so that it has no child before it is in the job.
    fn spawn(&self, mut command: Command) -> io::Result<Child> {
        command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW);
        let mut child = tokio::process::Command::from(command).spawn()?;
        let process = child.raw_handle().ok_or(io::ErrorKind::NotFound)?;
        // SAFETY: both handles are open.
        let started = unsafe {
            check(AssignProcessToJobObject(self.0.as_raw_handle(), process)).and_then(|()| {
                match NtResumeProcess(process) {
                    0.. => Ok(()),
                    status => Err(io::Error::other(format!("it was not resumed (status {status:#x})"))),
                }
            })
        };
        started.inspect_err(|_| drop(child.start_kill())).map(|()| child)
    }

    fn has_processes(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (job, kind, size) =
            (self.0.as_raw_handle(), JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: the buffer is of the kind and size that are named.
        unsafe { QueryInformationJobObject(job, kind, (&raw mut counts).cast(), size, null_mut()) };
        counts.ActiveProcesses > 0
    }

    /// The system does not promise to deliver its message that a job is empty.
    async fn emptied(&self) {
        while self.has_processes() {
            tokio::time::sleep(JOB_INTERVAL).await;
        }
    }

    async fn end(&self) {
        // SAFETY: the handle is open.
        if unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) } != 0 {
            self.emptied().await;
        }
    }
}

/// A fault's status is also given as the signal that the C library raises for it.
fn exit_of(code: Option<i32>) -> Exit {
    let signal = code.and_then(|code| match code {
        STATUS_ACCESS_VIOLATION | STATUS_STACK_OVERFLOW => Some(SIGSEGV),
        STATUS_INTEGER_DIVIDE_BY_ZERO => Some(SIGFPE),
        STATUS_ILLEGAL_INSTRUCTION => Some(SIGILL),
        _ => None,
    });
    Exit { code, signal }
}

pub struct Leash(Arc<Notify>);

impl Leash {
    pub fn kill(&self) {
        self.0.notify_one();
    }

    pub fn holds_only(&self, _: u32) -> bool {
        false
    }

    pub fn has_no_orphans(&self, _: u32) -> bool {
        false
    }

    pub fn set_scratch(&self, _: &std::path::Path) {}
}

pub async fn start(
    launch: &Launch,
    [stdin, stdout, stderr]: [Stdio; 3],
    publish: watch::Sender<Status>,
) -> io::Result<(u32, Leash)> {
    // Killing a debugger kills what it is attached to. It is left to the will, and to the end of its input.
    let (job, must_detach) = (Job::new(!launch.must_detach)?, launch.must_detach);
    let mut command = Command::new(&launch.program);
    command.args(&launch.args).current_dir(&launch.cwd).env_clear().envs(&launch.env);
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let mut child = job.spawn(command)?;
    let (pid, asked) = (child.id().unwrap_or_default(), Arc::new(Notify::new()));
    let leash = Leash(asked.clone());
    tokio::spawn(async move {
        let report = async {
            let exit = exit_of(child.wait().await.ok().and_then(|status| status.code()));
            publish.send_modify(|status| status.exit = Some(exit));
        };
        let end = async {
            asked.notified().await;
            if must_detach {
                let _ = tokio::time::timeout(DETACH_TIME, job.emptied()).await;
            }
            job.end().await;
        };
        tokio::join!(report, end);
        publish.send_modify(|status| status.gone = true);
    });
    Ok((pid, leash))
}

pub fn signal(_: u32, _: i32) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows has no signals"))
}

pub fn own_command() -> io::Result<Command> {
    std::env::current_exe().map(Command::new)
}

/// Out of reach of our console's Ctrl+C, and of the job that we are in if that lets go.
pub fn spawn_apart(command: Command) -> io::Result<Child> {
    let mut command = tokio::process::Command::from(command);
    let apart = command.creation_flags(CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB).spawn();
    apart.or_else(|_| command.creation_flags(CREATE_NO_WINDOW).spawn())
}

pub fn browser_command() -> Option<(PathBuf, &'static [&'static str])> {
    let opener = PathBuf::from(super::system_path()).join("rundll32.exe");
    std::env::var_os("SSH_CONNECTION").is_none().then_some((opener, &["url.dll,FileProtocolHandler"]))
}

pub fn replace_stdout(null: std::fs::File) {
    // SAFETY: the standard library asks for the handle at each write, so nothing uses the old one again.
    unsafe {
        let old = GetStdHandle(STD_OUTPUT_HANDLE);
        if SetStdHandle(STD_OUTPUT_HANDLE, std::os::windows::io::IntoRawHandle::into_raw_handle(null)) != 0 {
            CloseHandle(old);
        }
    }
}

/// Resolves when the user or the system asks this process to end.
pub async fn asked_to_end() {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    let (Ok(mut interrupt), Ok(mut broken), Ok(mut closed)) = (ctrl_c(), ctrl_break(), ctrl_close()) else {
        return std::future::pending().await;
    };
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = broken.recv() => {}
        _ = closed.recv() => {}
    }
}

pub fn reader_of(pipe: io::PipeReader) -> io::Result<PipeReader> {
    PipeReader::from_std(OwnedHandle::from(pipe).into())
}

pub fn writer_of(pipe: io::PipeWriter) -> io::Result<PipeWriter> {
    PipeWriter::from_std(OwnedHandle::from(pipe).into())
}

pub fn copy_of(stream: &impl AsHandle) -> io::Result<Handle> {
    stream.as_handle().try_clone_to_owned()
}
