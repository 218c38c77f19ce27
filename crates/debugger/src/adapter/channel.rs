//! The ways of reaching an adapter. Each gives DAP connections: one, or one for each process.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use bridges::{Opening, Running};
use dap::{Connection, Events};
use host::ports::OwnListener;
use host::process::{Launch, Supervised, pipe_from_child, pipe_to_child};
use host::will::Ends;
use host::{Context, Env, Problem, Result, paths};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::sync::mpsc::UnboundedReceiver;
use toolkit::Call;

use super::{Profile, Transport, Variables};
use crate::output::OutputLog;
use crate::pattern;

pub struct Opened {
    pub dap: Connection,
    pub events: Events,
    /// Copies of the reading and the writing end, where the system has them.
    pub handles: Option<Ends>,
}

impl Opened {
    fn over(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        handles: Option<Ends>,
    ) -> Self {
        let (dap, events) = Connection::open(reader, writer);
        Self { dap, events, handles }
    }
}

const REDIAL: Duration = Duration::from_millis(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(15);

/// Where an adapter listens.
#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Tcp(String),
    Socket(PathBuf),
}

impl Address {
    pub async fn dial(&self) -> std::io::Result<Opened> {
        Ok(match self {
            Self::Tcp(address) => over_tcp(tokio::net::TcpStream::connect(address).await?),
            Self::Socket(path) => {
                let stream = host::socket::connect(path).await?;
                let handles = Ends::of_local(&stream);
                let (reader, writer) = host::socket::split(stream);
                Opened::over(reader, writer, handles)
            }
        })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Socket(path) => path.display().fmt(f),
        }
    }
}

fn over_tcp(stream: tokio::net::TcpStream) -> Opened {
    let handles = Ends::of_tcp(&stream);
    let (reader, writer) = host::socket::split_without_delay(stream);
    Opened::over(reader, writer, handles)
}

pub fn in_memory(stream: DuplexStream) -> Opened {
    let (reader, writer) = tokio::io::split(stream);
    Opened::over(reader, writer, None)
}

pub enum Channel {
    Ready(Option<Opened>),
    /// The adapter is starting, and will listen here or where it says.
    Dialing(Option<Address>),
    Listening(OwnListener),
    Bridge(UnboundedReceiver<DuplexStream>),
}

impl Channel {
    /// Gets ready for a command that is about to start, and sets the variables that tell it where to meet us.
    /// For an adapter on standard streams, also gives its input and output.
    pub async fn prepare(
        profile: &Profile,
        scratch: &std::path::Path,
        variables: &mut Variables,
    ) -> Result<(Self, Option<[Stdio; 2]>)> {
        let bind = async || OwnListener::bind().await.context("Cannot listen on loopback");
        let channel = match (profile.bridge, profile.transport) {
            (Some(bridge), _) => Self::of_bridge(bridge.listen(scratch).await?, variables),
            (None, Transport::Callback) => {
                let listener = bind().await?;
                variables.set("port", listener.port);
                Self::Listening(listener)
            }
            (None, Transport::Tcp)
                if profile.args.iter().chain(profile.env.values()).any(|arg| arg.contains("${port")) =>
            {
                let port = bind().await?.port;
                variables.set("port", port);
                Self::Dialing(Some(Address::Tcp(format!("127.0.0.1:{port}"))))
            }
            (None, Transport::Tcp) => Self::Dialing(None),
            (None, Transport::Socket) if !host::socket::IS_FOR_ADAPTERS => {
                let next = "Give its profile the transport `tcp` or `stdio`, under `when` and `windows`.";
                return Err(Problem::new(
                    "This adapter listens on a Unix socket, which is not reached on Windows",
                    next,
                ));
            }
            (None, Transport::Socket) => {
                variables.set_path("socket", scratch.join("dap"));
                Self::Dialing(Some(Address::Socket(scratch.join("dap"))))
            }
            (None, Transport::Remote) => {
                return Err(Problem::new("This adapter is reached at an address", "Pass `connect`."));
            }
            (None, Transport::Stdio) => {
                let ((writer, stdin), (reader, stdout)) = (pipe_to_child()?, pipe_from_child()?);
                let handles = Ends::of_pipes(&reader, &writer);
                return Ok((Self::Ready(Some(Opened::over(reader, writer, handles))), Some([stdin, stdout])));
            }
        };
        Ok((channel, None))
    }

    pub async fn attach(bridge: bridges::Bridge, running: Running<'_>, variables: &mut Variables) -> Result<Self> {
        Ok(Self::of_bridge(bridge.attach(running).await?, variables))
    }

    fn of_bridge(opening: Opening, variables: &mut Variables) -> Self {
        for (name, value) in opening.variables {
            variables.set(name, value);
        }
        Self::Bridge(opening.connections)
    }

    /// The next connection that comes unasked, or `None` when no more can. `chatter` is what the command prints.
    pub async fn next(&mut self, chatter: &OutputLog) -> Option<(Opened, Option<Address>)> {
        match self {
            Self::Ready(opened) => Some((opened.take()?, None)),
            Self::Listening(listener) => Some((over_tcp(listener.accept().await.ok()?), None)),
            Self::Bridge(connections) => Some((in_memory(connections.recv().await?), None)),
            // Nothing tells when another process has begun to listen.
            Self::Dialing(known) => loop {
                if let Some(address) = known.clone().or_else(|| announced(&chatter.whole_lines()))
                    && let Ok(opened) = address.dial().await
                {
                    *self = Self::Ready(None);
                    return Some((opened, Some(address)));
                }
                tokio::time::sleep(REDIAL).await;
            },
        }
    }
}

/// Only a port is taken from what an adapter prints, so it cannot send us off this machine.
fn announced(output: &str) -> Option<Address> {
    let found = pattern!(r"(?i-u)(?:(\[?::1\]?)|127\.0\.0\.1|localhost|0\.0\.0\.0|\[::\]):([0-9]+)|port:? ([0-9]+)")
        .captures(output)?;
    let host = if found.get(1).is_some() { "[::1]" } else { "127.0.0.1" };
    Some(Address::Tcp(format!("{host}:{}", found.get(2).or(found.get(3))?.as_str())))
}

/// The arguments of `initialize`.
pub fn hello(name: &str, profile: &Profile) -> Value {
    json!({
        "clientID": "haltpoint", "adapterID": if profile.adapter_id.is_empty() { name } else { &profile.adapter_id },
        "linesStartAt1": true, "columnsStartAt1": true, "pathFormat": "path",
        "supportsVariableType": true, "supportsVariablePaging": true,
        "supportsRunInTerminalRequest": true, "supportsStartDebuggingRequest": true,
    })
}

/// `base` with the profile's own variables.
pub fn environment(profile: &Profile, base: &Env, variables: &Variables) -> Env {
    base.clone()
        .into_iter()
        .chain(profile.env.iter().map(|(name, value)| (name.clone(), variables.text(value))))
        .collect()
}

/// Starts an adapter that is a command of its own, with no program, and returns the capabilities that it declares.
pub async fn handshake(name: &str, profile: &Profile, command: PathBuf, call: &Call) -> Result<Value> {
    let (scratch, chatter, mut variables) =
        (host::files::scratch_folder()?, OutputLog::default(), Variables::of(call)?);
    for stream in ["stdin", "stdout", "stderr"] {
        variables.set(stream, paths::NULL_DEVICE);
    }
    let (mut channel, pipes) = Channel::prepare(profile, scratch.path(), &mut variables).await?;
    let [stdin, stdout] = pipes.map_or_else(|| Ok::<_, Problem>([Stdio::null(), chatter.pipe("stdout")?]), Ok)?;
    let (args, env) = (variables.arguments(&profile.args), environment(profile, &call.env, &variables));
    let launch = Launch { program: command, args, cwd: call.cwd.clone(), env, ..Launch::default() };
    let process = Supervised::spawn(&launch, [stdin, stdout, chatter.pipe("stderr")?]).await?;
    let greet = async {
        let (Opened { dap, .. }, _) = channel.next(&chatter).await.ok_or(dap::Error::Closed)?;
        dap.request::<Value>("initialize", hello(name, profile)).await
    };
    let why = tokio::select! {
        biased;
        answer = tokio::time::timeout(HANDSHAKE_TIME, greet) => match answer {
            Ok(Ok(capabilities)) => return Ok(capabilities),
            Ok(Err(error)) => format!("{name}: {error}"),
            Err(_) => format!("{name} did not answer `initialize` within {} s", HANDSHAKE_TIME.as_secs()),
        },
        exit = process.wait() => format!("{name} {exit} before it answered `initialize`"),
    };
    process.end().await;
    Err(Problem::new(why + &chatter.last_words(), "Check its command, arguments and transport."))
}
