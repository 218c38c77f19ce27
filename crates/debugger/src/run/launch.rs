//! Starts the adapter and the program, and brings the first connection up.

use std::process::Stdio;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bridges::Running;
use host::process::{Launch, Supervised};
use host::streams::Tap;
use host::{Context, Problem, Result, lock};
use serde_json::json;
use tokio::time::Instant;
use toolkit::Call;

use super::link::Role;
use super::reuse::{self, Key, Lease, Server, Tenancy};
use super::{End, Intent, Launched, Phase, Process, Run};
use crate::adapter::channel::{self, Address, Channel};
use crate::adapter::{Adapter, Transport, Variables};
use crate::breakpoints::{Action, Breakpoints};
use crate::output::OutputLog;
use crate::target::{Program, Start};

/// A launch gets this long even when the call's timeout is shorter.
const MIN_LAUNCH_TIME: Duration = Duration::from_secs(10);

impl Run {
    /// Returns once the program has been let go, with its breakpoints in place. With `stop_on_entry`, one that was
    /// already running is paused.
    pub async fn launch(
        program: Program,
        mut adapter: Adapter,
        mut breakpoints: Breakpoints,
        stop_on_entry: bool,
        call: &Call,
        deadline: Instant,
    ) -> Result<Launched> {
        let (profile, is_launched) = (&adapter.profile, program.start == Start::Launch);
        if let Some(entry) = profile.entry.as_ref().filter(|_| stop_on_entry && is_launched) {
            breakpoints.add_own(
                Some(program.locate(entry).unwrap_or(crate::source::Place::Symbol(entry.clone()))),
                Default::default(),
                Action::Arrive("entry"),
            );
        }
        let mut variables = variables(&program, call)?;
        variables.set("stopOnEntry", stop_on_entry && is_launched && profile.entry.is_none());
        let (output, chatter) = (OutputLog::hiding(profile.hidden_output.clone()), OutputLog::default());
        let takes_paths = format!("{:?}{:?}{}", profile.args, profile.setup, profile.launch).contains("${stdout");
        if takes_paths {
            variables.set_path("stdin", program.stdin_file()?);
            for stream in ["stdout", "stderr"] {
                let (tap, path) = Tap::terminal()?;
                output.follow(stream, tap);
                variables.set_path(stream, path);
            }
        }
        let (channel, process, address, lease) =
            open(&program, &adapter, &mut variables, [&output, &chatter], call).await?;
        if let Some(how) =
            adapter.profile.reuse.as_ref().filter(|_| lease.as_ref().is_some_and(|lease| lease.is_loaded))
        {
            for launch in [&mut adapter.profile.launch, &mut adapter.library_launch] {
                host::config::merge(launch, how.launch.clone().into());
            }
        }

        let run = Launched(Arc::new(Run {
            owns_streams: (matches!(process, Process::Program(_)) || takes_paths).into(),
            intent: Mutex::new(Intent {
                wants_pause: program.start.is_frozen() || !is_launched && adapter.profile.stops_on_attach,
                ..Intent::default()
            }),
            address: Mutex::new(address),
            output,
            chatter,
            variables,
            process,
            tenancy: Mutex::new(lease.map_or(Tenancy::Owned, Tenancy::Leased)),
            ..Run::bare(program, adapter, breakpoints)
        }));
        let started = Instant::now();
        let deadline = deadline.max(started + MIN_LAUNCH_TIME);
        let failure = match tokio::time::timeout_at(deadline, run.0.connect(channel)).await {
            Ok(Ok(())) => return run.settle(stop_on_entry, deadline).await.map(|()| run),
            Ok(Err(dap::Error::Refused(why))) => {
                let verb = if is_launched { "start" } else { "open" };
                format!("{} cannot {verb} {}: {why}", run.adapter.name, run.program.name)
            }
            Ok(Err(dap::Error::Closed)) => return Err(run.failed_start().await),
            Ok(Err(error)) => format!("{}: {error}", run.adapter.name),
            Err(_) => {
                let what = if is_launched { "start the program" } else { "attach" };
                format!("{} did not {what} within {} s", run.adapter.name, started.elapsed().as_secs())
            }
        };
        run.forgo_reuse();
        run.end().await;
        Err(Problem::new(failure + &run.last_words(), "Mend that, or check the debugger with `haltpoint doctor`."))
    }

    /// Leaves an attached program paused or running as was asked, whichever way its adapter leaves it.
    async fn settle(&self, is_to_pause: bool, deadline: Instant) -> Result<()> {
        if !self.program.start.is_attached() {
            if self.program.target.stdin.is_some()
                && !self.owns_streams.load(Ordering::Relaxed)
                && !self.asks_for_terminal()
            {
                self.note(format!("{} gives the program no input, so `stdin` was not used.", self.adapter.name));
            }
            return Ok(());
        }
        let phase = if self.adapter.profile.stops_on_attach { self.wait(deadline).await } else { self.phase() };
        match phase {
            Phase::Stopped(stop) if !is_to_pause && stop.reason == "pause" => drop(self.proceed(Instant::now()).await?),
            Phase::Running if is_to_pause && !self.links.borrow().is_empty() => {
                drop(self.pause_in_project(deadline).await?)
            }
            _ => {}
        }
        Ok(())
    }

    fn asks_for_terminal(&self) -> bool {
        self.launch_arguments(false)["console"]
            .as_str()
            .is_some_and(|console| console.to_lowercase().contains("terminal"))
    }

    async fn connect(self: &Arc<Self>, mut channel: Channel) -> Result<(), dap::Error> {
        if matches!(channel, Channel::Listening(_)) {
            self.prepare_first_stop();
        }
        let first = tokio::select! {
            biased;
            () = async {}, if self.adapter.profile.connects_later => None,
            first = channel.next(&self.chatter) => Some(first.ok_or(dap::Error::Closed)?),
            () = self.gives_up() => return Err(dap::Error::Closed),
        };
        let run = self.clone();
        tokio::spawn(async move {
            tokio::select! {
                end = run.follow(channel) => run.finish(end),
                () = run.ended() => {}
            }
        });
        let Some((opened, address)) = first else { return Ok(()) };
        address.into_iter().for_each(|address| *lock(&self.address) = Some(address));
        self.open_link(opened, Role::First).await
    }

    /// Uses the time in which the program starts to read what its first stop will need, and to compile the patterns.
    fn prepare_first_stop(&self) {
        let spot = lock(&self.breakpoints).all.iter().find_map(|wanted| wanted.spot().cloned());
        if let Some(spot) = spot {
            self.program.sources.secret_names(&spot.file, spot.line);
        }
        let profile = &self.adapter.profile;
        for pattern in [&profile.values.hidden, &profile.frames.hidden].into_iter().flatten() {
            pattern.regex();
        }
    }

    /// Resolves when no first connection can come any more.
    async fn gives_up(&self) {
        let exit = self.process.exit().await;
        // One that only puts the adapter into a running program leaves when that is done.
        if exit.is_success() && matches!(self.process, Process::Helper(_)) {
            std::future::pending().await
        }
    }

    /// Takes further connections, and returns when the program has ended in a way that no adapter will tell.
    async fn follow(self: &Arc<Self>, mut channel: Channel) -> End {
        let is_bridge = matches!(channel, Channel::Bridge(_));
        let accept = async {
            while let Some((opened, _)) = channel.next(&self.chatter).await {
                // Some programs connect to us, and are known only now.
                if self.adapter.profile.connects_later {
                    self.program.start.learn_environment(&self.program.sources.secrets);
                }
                let run = self.clone();
                tokio::spawn(async move { run.open_link(opened, Role::Later).await });
            }
            if !(is_bridge && matches!(self.process, Process::None)) {
                std::future::pending::<()>().await;
            }
            // Until the handshake has listed the first connection, an empty list means nothing.
            let mut links = self.links.subscribe();
            let _ = links.wait_for(|links| !links.is_empty()).await.map(drop);
            let _ = links.wait_for(Vec::is_empty).await.map(drop);
            End::Exited(Default::default())
        };
        tokio::select! {
            end = accept => end,
            exit = self.process.exit(), if matches!(self.process, Process::Program(_)) => self.exited(exit).await,
        }
    }

    async fn failed_start(&self) -> Problem {
        let (name, profile) = (&self.adapter.name, &self.adapter.profile);
        let exit = self.exit_soon().await;
        let words = self.last_words();
        match (&profile.missing_when, &profile.install, &self.process) {
            (Some(sign), Some(install), _) if words.contains(sign) => Problem::new(
                format!("{name} is not installed for {}", self.adapter.command.display()),
                format!("To get it: {install}"),
            ),
            (.., Process::None) => Problem::new(
                format!("{} closed the connection before {name} could attach", self.program.name),
                "Check that it is a debugger's port, that no other client holds it, and that `adapter` fits it.",
            ),
            _ => Problem::new(
                format!("{name} {exit} before the program started{words}"),
                "Mend that, or check the debugger with `haltpoint doctor`.",
            ),
        }
    }

    /// How the adapter ended. A connection closes a moment before its process does.
    pub(super) async fn exit_soon(&self) -> String {
        match tokio::time::timeout(Duration::from_millis(500), self.process.exit()).await {
            Ok(exit) if exit.signal.is_some() => format!("was {exit}"),
            Ok(exit) => exit.to_string(),
            Err(_) => "closed the connection".into(),
        }
    }

    pub(super) fn last_words(&self) -> String {
        // They go into an error that an agent reads too.
        if self.is_persons() {
            return String::new();
        }
        let is_in_output = matches!(self.process, Process::Program(_)) || self.chatter.last_words().is_empty();
        if is_in_output { self.output.last_words() } else { self.chatter.last_words() }
    }
}

async fn open(
    program: &Program,
    adapter: &Adapter,
    variables: &mut Variables,
    [output, chatter]: [&OutputLog; 2],
    call: &Call,
) -> Result<(Channel, Process, Option<Address>, Option<Lease>)> {
    let profile = &adapter.profile;
    let without_process = |channel| Ok((channel, Process::None, None, None));
    match (&program.start, profile.bridge) {
        (Start::Minidump(dump, symbols), _) => {
            let executable = Some(program.executable.as_path()).filter(|path| path.is_file());
            let stream = bridges::minidump::open(dump, symbols, executable).await?;
            return without_process(Channel::Ready(Some(channel::in_memory(stream))));
        }
        (Start::Attach(pid), Some(bridge)) => {
            return without_process(Channel::attach(bridge, Running::Pid(*pid), variables).await?);
        }
        (Start::Connect(address), Some(bridge)) => {
            return without_process(Channel::attach(bridge, Running::Address(&address.to_string()), variables).await?);
        }
        (start, _) if start.is_attached() && profile.transport == Transport::Remote => {
            let address = start.address(profile)?;
            let opened = address.dial().await.context(format!("Cannot connect to {address}"));
            let opened = opened.map_err(|problem| {
                Problem::new(problem.cause, "Start the program with its debugger listening there.")
            })?;
            return Ok((Channel::Ready(Some(opened)), Process::None, Some(address), None));
        }
        _ => {}
    }
    let is_program = profile.is_in_program() && program.start == Start::Launch;
    let (mut channel, pipes) = Channel::prepare(profile, program.scratch.path(), variables).await?;
    let mut launch = Launch {
        program: adapter.command.clone(),
        args: variables.arguments(&profile.args),
        cwd: program.cwd.clone(),
        // The program's own variables, such as LD_PRELOAD, must not act on a debugger that is a separate process.
        env: channel::environment(profile, if is_program { &program.env } else { &call.env }, variables),
        scratch: Some(program.scratch.path().into()),
        must_detach: program.start.is_attached(),
    };
    let (mut key, mut server) = (Key::of(program, profile, &launch).filter(|_| pipes.is_some()), None);
    if let Some((own, how)) = key.as_ref().zip(profile.reuse.as_ref()) {
        if let Some((lease, opened)) = reuse::take(own, how).await {
            lease.process.set_scratch(program.scratch.path());
            let process = Process::Adapter(lease.process.clone());
            return Ok((Channel::Ready(Some(opened)), process, None, Some(lease)));
        }
        if let Some(sign) = &how.listens_if {
            server = Server::prepare(&launch.program, sign, call).await;
            key = key.filter(|_| server.is_some());
        }
        if let Some(socket) = server.as_ref().map(Server::socket) {
            variables.set_path("socket", &socket);
            channel = Channel::Dialing(Some(Address::Socket(socket)));
        }
        launch.args.extend(key.iter().flat_map(|_| variables.arguments(&how.args)));
    }
    let stdio = match pipes {
        // It outlives the pipes of this run, and a write to a closed one would kill it.
        _ if server.is_some() => [Stdio::null(), Stdio::null(), Stdio::null()],
        Some([stdin, stdout]) => [stdin, stdout, chatter.pipe("stderr")?],
        None if is_program => [program.open_stdin()?, output.pipe("stdout")?, output.pipe("stderr")?],
        None => [Stdio::null(), chatter.pipe("stdout")?, chatter.pipe("stderr")?],
    };
    let process = Supervised::spawn(&launch, stdio).await?;
    Ok(match profile.is_in_program() {
        true if is_program => (channel, Process::Program(process), None, None),
        true => (channel, Process::Helper(process), None, None),
        false => {
            let process = Arc::new(process);
            let lease = key.map(|key| Lease { key, process: process.clone(), is_loaded: false, server });
            (channel, Process::Adapter(process), None, lease)
        }
    })
}

fn variables(program: &Program, call: &Call) -> Result<Variables> {
    let mut variables = Variables::of(call)?;
    variables.extend(&program.variables);
    // Our own variables mean nothing on another machine, and may hold secrets.
    let env = if program.is_elsewhere { &program.target.env } else { &program.env };
    let pairs: Vec<String> = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    variables.set("program", program.remote_path(&program.executable)).set("cwd", program.remote_path(&program.cwd));
    variables.set("args", program.args.clone()).set("interpreterArgs", program.interpreter_args.clone());
    variables.set("env", json!(env)).set("envList", pairs).set("givenEnv", json!(program.target.env));
    variables.set_path("scratch", program.scratch.path());
    let file = program.sources.entry().map_or(program.executable.clone(), |entry| entry.path.clone());
    variables.set("file", program.remote_path(&file));
    variables.set("fileDirname", program.remote_path(file.parent().unwrap_or(&file)));
    variables.set_path("fileBasename", file.file_name().unwrap_or_default());
    variables.set_path("fileBasenameNoExtension", file.file_stem().unwrap_or_default());
    Ok(variables)
}
