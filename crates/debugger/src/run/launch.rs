//! Starts the adapter and the program, and brings the first connection up.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dap::Connection;
use host::process::{Launch, Supervised, pipe_from_child, pipe_to_child};
use host::streams::Tap;
use host::{Context, Problem, Result};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::Instant;
use toolkit::Call;

use super::{End, Intent, Launched, Run};
use crate::adapter::{Adapter, Transport, Variables, install, support};
use crate::breakpoints::{Action, Breakpoints};
use crate::output::OutputLog;
use crate::target::{Program, Start};

/// A launch gets this long even when the call's timeout is shorter.
const MIN_LAUNCH_TIME: Duration = Duration::from_secs(10);

enum Channel {
    Pipes(tokio::net::unix::pipe::Receiver, tokio::net::unix::pipe::Sender),
    Listener(TcpListener),
    BuiltIn(tokio::io::DuplexStream),
}

impl Run {
    /// Returns once the program has been let go, with its breakpoints in place.
    pub async fn launch(
        program: Program,
        adapter: Adapter,
        mut breakpoints: Breakpoints,
        stop_on_entry: bool,
        call: &Call,
        deadline: Instant,
    ) -> Result<Launched> {
        let profile = &adapter.profile;
        if let Some(entry) = profile.entry.as_ref().filter(|_| stop_on_entry) {
            breakpoints.add_own(
                Some(program.locate(entry).unwrap_or(crate::source::Place::Symbol(entry.clone()))),
                Default::default(),
                Action::Arrive("entry"),
            );
        }
        let mut variables = variables(&program, call)?;
        variables.set("stopOnEntry", stop_on_entry && profile.entry.is_none());
        let (output, chatter) = (OutputLog::default(), OutputLog::default());
        let is_callback = profile.transport == Transport::Callback;
        let takes_paths = format!("{:?}{}", profile.args, profile.launch).contains("${stdout");
        if takes_paths {
            variables.set_path("stdin", program.stdin_file()?);
            for stream in ["stdout", "stderr"] {
                let (tap, path) = Tap::terminal()?;
                output.follow(stream, tap);
                variables.set_path(stream, path);
            }
        }
        let (channel, process) = match &program.start {
            Start::Minidump(dump, symbols) => {
                let executable = Some(program.executable.as_path()).filter(|path| path.is_file());
                (Channel::BuiltIn(bridges::minidump::open(dump, symbols, executable).await?), None)
            }
            _ => {
                let (channel, process) = spawn(&program, &adapter, &mut variables, [&output, &chatter], call).await?;
                (channel, Some(process))
            }
        };

        let run = Launched(Arc::new(Run {
            notes: Mutex::new(program.notes.clone()),
            breakpoints: Mutex::new(breakpoints),
            owns_streams: is_callback || takes_paths,
            links: Mutex::default(),
            state: Default::default(),
            // What was not launched stops as it is opened.
            intent: Mutex::new(Intent { wants_pause: program.start != Start::Launch, ..Intent::default() }),
            program,
            adapter,
            output,
            chatter,
            variables,
            process,
        }));
        let started = Instant::now();
        let connected = tokio::time::timeout_at(deadline.max(started + MIN_LAUNCH_TIME), run.0.connect(channel)).await;
        let failure = match connected {
            Ok(Ok(())) => return Ok(run),
            Ok(Err(dap::Error::Refused(why))) => {
                format!("{} cannot start {}: {why}", run.adapter.name, run.program.name)
            }
            Ok(Err(dap::Error::Closed)) => return Err(run.failed_start().await),
            Ok(Err(error)) => format!("{}: {error}", run.adapter.name),
            Err(_) => {
                format!("{} did not start the program within {} s", run.adapter.name, started.elapsed().as_secs())
            }
        };
        run.end().await;
        Err(Problem::new(failure + &run.last_words(), "Mend that, or check the debugger with `haltpoint doctor`."))
    }

    async fn connect(self: &Arc<Self>, channel: Channel) -> Result<(), dap::Error> {
        let listener = match channel {
            Channel::Pipes(reader, writer) => return self.open_link(Connection::open(reader, writer), true).await,
            Channel::BuiltIn(stream) => {
                let (reader, writer) = tokio::io::split(stream);
                return self.open_link(Connection::open(reader, writer), true).await;
            }
            Channel::Listener(listener) => listener,
        };
        let accept = async |listener: &TcpListener| {
            let (stream, _) = listener.accept().await.map_err(|_| dap::Error::Closed)?;
            let (reader, writer) = host::socket::split_without_delay(stream);
            Ok(Connection::open(reader, writer))
        };
        let first = tokio::select! {
            first = accept(&listener) => first?,
            _ = self.adapter_exit() => return Err(dap::Error::Closed),
        };
        let run = self.clone();
        tokio::spawn(async move {
            let subprocesses = async {
                while let Ok(connection) = accept(&listener).await {
                    let run = run.clone();
                    tokio::spawn(async move { run.open_link(connection, false).await });
                }
                std::future::pending().await
            };
            tokio::select! {
                exit = run.adapter_exit() => run.finish(End::Exited(exit)),
                () = subprocesses => {}
            }
        });
        self.open_link(first, true).await
    }

    async fn failed_start(&self) -> Problem {
        let (name, profile) = (&self.adapter.name, &self.adapter.profile);
        let exit = self.exit_soon().await;
        let words = self.last_words();
        match (&profile.missing_when, &profile.install) {
            (Some(sign), Some(install)) if words.contains(sign) => Problem::new(
                format!("{name} is not installed for {}", self.adapter.command.display()),
                format!("Run `{install}`; trace works without it."),
            ),
            _ => Problem::new(
                format!("{name} {exit} before the program started{words}"),
                "Mend that, or check the debugger with `haltpoint doctor`.",
            ),
        }
    }

    /// How the adapter ended. A connection closes a moment before its process does.
    pub(super) async fn exit_soon(&self) -> String {
        match tokio::time::timeout(Duration::from_millis(500), self.adapter_exit()).await {
            Ok(exit) if exit.signal.is_some() => format!("was {exit}"),
            Ok(exit) => exit.to_string(),
            Err(_) => "closed the connection".into(),
        }
    }

    /// The end of what the adapter printed, ready to follow a sentence.
    pub(super) fn last_words(&self) -> String {
        let log = if self.adapter.profile.transport == Transport::Callback { &self.output } else { &self.chatter };
        Some(log.tail(0, 8).text())
            .filter(|words| !words.is_empty())
            .map_or(String::new(), |words| format!(". It printed:\n{words}"))
    }
}

async fn spawn(
    program: &Program,
    adapter: &Adapter,
    variables: &mut Variables,
    [output, chatter]: [&OutputLog; 2],
    call: &Call,
) -> Result<(Channel, Supervised)> {
    let (profile, is_callback) = (&adapter.profile, adapter.profile.transport == Transport::Callback);
    let (channel, stdio) = if is_callback {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("Cannot listen on loopback")?;
        variables.set("port", listener.local_addr().context("Cannot listen on loopback")?.port());
        (Channel::Listener(listener), [program.open_stdin()?, output.pipe("stdout")?, output.pipe("stderr")?])
    } else {
        let ((writer, stdin), (reader, stdout)) = (pipe_to_child()?, pipe_from_child()?);
        (Channel::Pipes(reader, writer), [stdin, stdout, chatter.pipe("stderr")?])
    };
    // The program's own variables, such as LD_PRELOAD, must not act on a debugger that is a separate process.
    let mut env = if is_callback { program.env.clone() } else { call.env.clone() };
    env.extend(profile.env.iter().map(|(name, value)| (name.clone(), variables.text(value))));
    let launch = Launch {
        program: adapter.command.clone(),
        args: variables.arguments(&profile.args),
        cwd: program.cwd.clone(),
        env,
        scratch: Some(program.scratch.path().into()),
        must_detach: matches!(program.start, Start::Attach(_)),
    };
    Ok((channel, Supervised::spawn(&launch, stdio).await?))
}

fn variables(program: &Program, call: &Call) -> Result<Variables> {
    let mut variables = program.variables.clone();
    let pairs: Vec<String> = program.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    variables.set_path("program", &program.executable).set_path("cwd", &program.cwd);
    variables.set("args", program.args.clone()).set("interpreterArgs", program.interpreter_args.clone());
    variables.set("env", json!(program.env)).set("envList", pairs);
    variables.set_path("support", support::folder(&call.home)?).set_path("installed", call.home.path(install::FOLDER));
    variables.set_path("nativeSupport", support::folder(&call.home)?.join("native"));
    Ok(variables)
}
