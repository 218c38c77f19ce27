//! One plugin's process, and the MCP connection to it.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use host::config::ConfigFiles;
use host::process::{self, Launch, Supervised};
use host::streams::Tap;
use host::{Env, Problem, Result, files, lock, paths, reach, token};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    ProtocolVersion, Tool,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::time::timeout;
use toolkit::Call;

use crate::lines::{Lines, TOO_LARGE};

const DEFAULT_START_MS: u64 = 5000;
const DEFAULT_CALL_MS: u64 = 20_000;
/// How long a plugin that has closed its output gets to exit, so that its exit code can be told.
const EXIT_TIME: Duration = Duration::from_secs(1);
const KEPT_STDERR_BYTES: usize = 16_384;
const QUOTED_STDERR_LINES: usize = 8;

pub struct Plugin {
    pub name: String,
    /// The server's own. They are read for each call, so a plugin that is taken out of them stops at once.
    files: ConfigFiles,
    running: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

/// Dropping it kills the plugin and all that it started.
struct Connection {
    client: RunningService<RoleClient, ClientConfig>,
    child: Child,
}

struct Child {
    process: Supervised,
    stderr: Arc<Stderr>,
}

struct Stderr {
    tap: Tap,
    tail: Mutex<VecDeque<u8>>,
}

impl Stderr {
    fn read(&self) -> Option<usize> {
        let mut buffer = [0; KEPT_STDERR_BYTES];
        let count = self.tap.read_now(&mut buffer)?;
        let mut tail = lock(&self.tail);
        tail.extend(&buffer[..count]);
        let surplus = tail.len().saturating_sub(KEPT_STDERR_BYTES);
        tail.drain(..surplus);
        Some(count)
    }

    fn last_lines(&self) -> String {
        // Bounded, since the plugin may still be writing.
        for _ in 0..64 {
            if self.read().is_none_or(|count| count == 0) {
                break;
            }
        }
        let mut tail = lock(&self.tail);
        // A line whose start is gone could begin with half a secret.
        let is_cut = tail.len() == KEPT_STDERR_BYTES;
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let lines: Vec<_> = text.lines().skip(is_cut.into()).collect();
        lines[lines.len().saturating_sub(QUOTED_STDERR_LINES)..].iter().map(|line| format!("\n{line}")).collect()
    }
}

impl Child {
    /// Runs `work`. If the plugin exits, its descendants go too, since they would hold its output open.
    async fn attend<T>(&self, work: impl Future<Output = T>) -> T {
        let reap = async {
            self.process.wait().await;
            self.process.kill();
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = reap => never,
        }
    }

    async fn has_exited(&self) -> bool {
        tokio::select! {
            biased;
            _ = self.process.wait() => true,
            () = std::future::ready(()) => false,
        }
    }

    /// Why its connection ended, with the last that it printed.
    async fn fate(&self) -> String {
        let exit = timeout(EXIT_TIME, self.process.wait()).await;
        format!("{}{}", exit.map_or("it closed its output".into(), |exit| exit.to_string()), self.stderr.last_lines())
    }
}

impl Plugin {
    pub fn new(name: String, files: ConfigFiles) -> Self {
        Self { name, files, running: Default::default() }
    }

    fn settings(&self) -> Result<reach::Plugin> {
        self.files.load()?.plugins.remove(&self.name).filter(|settings| !settings.disabled).ok_or_else(|| {
            let cause = format!("The plugin {} is no longer in trusted settings", self.name);
            Problem::new(cause, "A person can put it back, and run `haltpoint trust` for a project's file.")
        })
    }

    pub async fn tools(&self, call: &Call) -> Result<Vec<Tool>> {
        let settings = self.settings()?;
        let connection = self.connection(&settings, call).await?;
        let time = settings.start_timeout_ms.unwrap_or(DEFAULT_START_MS);
        let listed = timeout(Duration::from_millis(time), connection.child.attend(connection.client.list_all_tools()));
        Err(self.not_started(match listed.await {
            Ok(Ok(tools)) => return Ok(tools),
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => connection.child.fate().await,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it listed no tools within {time} ms"),
        }))
    }

    pub async fn call(&self, tool: &str, args: Map<String, Value>, call: &Call) -> Result<CallToolResult> {
        let (name, settings) = (&self.name, self.settings()?);
        let connection = self.connection(&settings, call).await?;
        let time = settings.timeout_ms.unwrap_or(DEFAULT_CALL_MS);
        // Dropping this tells the plugin that the call is cancelled.
        let request =
            connection.client.call_tool_once(CallToolRequestParams::new(tool.to_owned()).with_arguments(args));
        let cause = match timeout(Duration::from_millis(time), connection.child.attend(request)).await {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(result),
            Ok(Ok(_)) => {
                return Err(Problem::plain(format!(
                    "The plugin {name} asked for input or began a task, which haltpoint does not pass on"
                )));
            }
            Ok(Err(ServiceError::McpError(error))) if error.data.as_ref().is_some_and(|data| data == TOO_LARGE) => {
                let cause = format!("The reply of the plugin {name} is too large: {}", error.message);
                return Err(Problem::new(cause, "Ask it for less."));
            }
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(Problem::plain(format!("The plugin {name} refused: {}", error.message)));
            }
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                format!("The plugin {name} ended during the call: {}", connection.child.fate().await)
            }
            Ok(Err(error)) => {
                return Err(Problem::plain(format!("The plugin {name} sent a reply that is not MCP: {error}")));
            }
            Err(_) => format!("The plugin {name} did not answer within {time} ms, its timeoutMs"),
        };
        // It may be stuck for good. Calls that it is still working on keep it until they end.
        self.running.lock().await.take_if(|current| Arc::ptr_eq(current, &connection));
        Err(Problem::new(cause, "It may have done part of the work. It starts afresh with the next call."))
    }

    async fn connection(&self, settings: &reach::Plugin, call: &Call) -> Result<Arc<Connection>> {
        let mut running = self.running.lock().await;
        if let Some(connection) = running.as_ref()
            && !connection.child.has_exited().await
            && !connection.client.is_transport_closed()
        {
            return Ok(connection.clone());
        }
        *running = None;
        let launch = launch(settings, &self.files.project, &call.env).map_err(|why| self.not_started(why.cause))?;
        call.secrets.learn_env(&launch.env);
        let time = Duration::from_millis(settings.start_timeout_ms.unwrap_or(DEFAULT_START_MS));
        // Older servers may die of a request that they do not know, so the older handshake goes first.
        let modern = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
        let opened = match open(&launch, ClientLifecycleMode::Initialize, time).await {
            Err(Unopened::Refused(first)) => open(&launch, modern, time).await.map_err(|_| Unopened::Refused(first)),
            opened => opened,
        };
        let connection = opened.map_err(|(Unopened::Refused(why) | Unopened::Failed(why))| self.not_started(why))?;
        Ok(running.insert(Arc::new(connection)).clone())
    }

    fn not_started(&self, why: String) -> Problem {
        let cause = format!("The plugin {} did not start: {why}", self.name);
        Problem::new(cause, "A person can correct it or its entry in haltpoint.json.")
    }
}

fn launch(settings: &reach::Plugin, project: &Path, ours: &Env) -> Result<Launch> {
    let mut env = host::env_with_only(host::USER_VARIABLES.into_iter().chain(["PATH"]), ours);
    for (name, value) in &settings.env {
        env.insert(host::variable_name(name), token::resolve(value, ours)?);
    }
    let cwd = settings.cwd.as_ref().map_or(project.into(), |cwd| project.join(files::from_home(cwd)));
    let program = match settings.command.as_str() {
        "" => return Err(Problem::plain("it has no `command`")),
        path if paths::has_folder(path) => cwd.join(files::from_home(path.as_ref())),
        name => files::find_program(name, &env).ok_or_else(|| Problem::plain(format!("{name} is not on the PATH")))?,
    };
    Ok(Launch { program, args: settings.args.clone(), cwd, env, ..Launch::default() })
}

enum Unopened {
    /// It speaks MCP, and turned this handshake down.
    Refused(String),
    Failed(String),
}

impl From<Problem> for Unopened {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem.cause)
    }
}

async fn open(launch: &Launch, handshake: ClientLifecycleMode, time: Duration) -> Result<Connection, Unopened> {
    let ((input, stdin), (output, stdout)) = (process::pipe_to_child()?, process::pipe_from_child()?);
    let (tap, their_stderr) = Tap::pipe()?;
    let process = Supervised::spawn(launch, [stdin, stdout, their_stderr]).await?;
    let stderr = Arc::new(Stderr { tap, tail: Mutex::default() });
    let child = Child { process, stderr: stderr.clone() };
    tokio::spawn(async move { stderr.tap.follow(|| stderr.read()).await });

    let mut hello =
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("haltpoint", env!("CARGO_PKG_VERSION")));
    hello.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    let lines = Lines::new((output, input), host::json::REPLY);
    let greeted = timeout(time, child.attend(hello.serve_with_lifecycle(lines, handshake))).await;
    Err(match greeted {
        Ok(Ok(client)) => return Ok(Connection { client, child }),
        Ok(Err(ClientInitializeError::JsonRpcError(error))) => Unopened::Refused(error.message.into()),
        Ok(Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. })) => {
            Unopened::Failed(child.fate().await)
        }
        Ok(Err(error)) => Unopened::Failed(error.to_string()),
        Err(_) => Unopened::Failed(format!(
            "no answer within {} ms, its startTimeoutMs{}",
            time.as_millis(),
            child.stderr.last_lines()
        )),
    })
}
