//! The registry and dispatch. Every call takes the same way: parse, run, redact, cap, render, record.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use host::backlog::Backlog;
use host::config::ConfigFiles;
use host::{Env, Problem, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::sync::{OnceCell, RwLock, broadcast};

use crate::definition::{Definition, Form};
use crate::journal::Journal;
use crate::secrets::Secrets;
use crate::{Call, Record, admission, text};

const MAX_ERROR_BYTES: usize = 4000;
/// The longest that a look may keep calls waiting.
const LOOK_TIME: Duration = Duration::from_secs(2);

/// What a front end knows about a call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Caller {
    /// A shell's folder and environment. An MCP client has neither, and gets the server's.
    pub cwd: Option<PathBuf>,
    pub env: Option<Env>,
    /// A shell's `--config`.
    pub config: Option<PathBuf>,
    pub json: bool,
    /// The folders that a client works in, in place of the server's roots. The first is the project.
    #[serde(default)]
    pub roots: Vec<PathBuf>,
    /// A shell has every tool, whichever toolsets the server offers.
    #[serde(default)]
    pub has_every_tool: bool,
    /// The call comes through a server that was started with `--capture-output`.
    #[serde(default)]
    pub captures_output: bool,
}

/// A finished call, ready to leave.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub text: String,
    /// The same result as `text`, when JSON was asked for.
    pub json: Option<Value>,
    pub is_error: bool,
}

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A source of [`crate::Foreign`] tools. It is asked once, when they are first needed, so the list never changes.
pub trait Provider: Send + Sync {
    fn provide<'a>(&'a self, registry: &'a Registry) -> Pending<'a, Result<Provided>>;
}

/// Sees each call first, and either has another server dispatch it or passes it to [`Registry::dispatch_here`].
pub trait Gate: Send + Sync {
    fn pass<'a>(
        &'a self,
        registry: &'a Registry,
        name: &'a str,
        args: Map<String, Value>,
        caller: Caller,
    ) -> Pending<'a, Outcome>;
}

#[derive(Default)]
pub struct Provided {
    pub tools: Vec<Definition>,
    /// Why other tools are missing, a sentence each.
    pub failures: Vec<String>,
}

pub struct Registry {
    tools: Vec<Definition>,
    unoffered: Vec<Definition>,
    roots: Vec<PathBuf>,
    files: ConfigFiles,
    secrets: Arc<Secrets>,
    gate: Option<Box<dyn Gate>>,
    provider: Option<Box<dyn Provider>>,
    provided: OnceCell<Provided>,
    journal: Journal,
    in_progress: Backlog,
    /// Held during a look, so that no call moves a program while it is being read.
    looking: RwLock<()>,
}

impl Registry {
    pub fn new(tools: Vec<Definition>, roots: Vec<PathBuf>, files: ConfigFiles) -> Self {
        let secrets = Arc::<Secrets>::default();
        let journal = Journal::new(secrets.clone());
        Self {
            tools,
            unoffered: Vec::new(),
            roots,
            files,
            secrets,
            gate: None,
            provider: None,
            provided: OnceCell::new(),
            journal,
            in_progress: Backlog::default(),
            looking: RwLock::default(),
        }
    }

    /// Adds tools that only a caller with every tool reaches. For that caller they go before others of their name.
    pub fn with_unoffered(self, unoffered: Vec<Definition>) -> Self {
        Self { unoffered, ..self }
    }

    pub fn offers(&self, toolset: &str) -> bool {
        self.tools.iter().any(|tool| tool.toolset == toolset)
    }

    pub fn with_gate(self, gate: impl Gate + 'static) -> Self {
        Self { gate: Some(Box::new(gate)), ..self }
    }

    /// The built-in tool that this caller reaches by a name.
    pub fn built_in(&self, name: &str, caller: &Caller) -> Option<&Definition> {
        self.unoffered.iter().filter(|_| caller.has_every_tool).chain(&self.tools).find(|tool| tool.name == name)
    }

    pub fn with_provider(self, provider: impl Provider + 'static) -> Self {
        Self { provider: Some(Box::new(provider)), ..self }
    }

    /// The provider's tools, as the server's own settings name them. After a failure it is asked again.
    pub async fn provided(&self) -> Result<&Provided> {
        let provide = || match &self.provider {
            Some(provider) => provider.provide(self),
            None => Box::pin(async { Ok(Provided::default()) }),
        };
        self.provided.get_or_try_init(provide).await
    }

    /// Whether any toolset has this name, offered or not.
    pub fn is_built_in(&self, name: &str) -> bool {
        self.tools.iter().chain(&self.unoffered).any(|tool| tool.name == name)
    }

    /// A record of each call that begins from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Record>> {
        self.journal.subscribe()
    }

    /// The built-in tools that are offered.
    pub fn tools(&self) -> &[Definition] {
        &self.tools
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub fn files(&self) -> &ConfigFiles {
        &self.files
    }

    pub fn tool(&self, name: &str) -> Result<&Definition> {
        let names = || self.tools.iter().map(|tool| tool.name);
        self.tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            Problem::new(
                format!("There is no tool {name}"),
                format!("The tools: {}.", names().collect::<Vec<_>>().join(", ")),
            )
        })
    }

    async fn any_tool(&self, name: &str, has_every_tool: bool) -> Result<&Definition> {
        let missing = match (self.unoffered.iter().find(|tool| tool.name == name), self.tool(name)) {
            (Some(tool), _) if has_every_tool => return Ok(tool),
            (_, Ok(tool)) => return Ok(tool),
            (Some(Definition { toolset, .. }), _) => {
                return Err(Problem::new(
                    format!("{name} is in the toolset {toolset}, which this server does not offer"),
                    format!("A person can add {toolset} to `haltpoint serve --tools`."),
                ));
            }
            (None, Err(missing)) => missing,
        };
        let Ok(Provided { tools, failures }) = self.provided().await else { return Err(missing) };
        tools.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let names: Vec<_> = tools.iter().map(|tool| tool.name).collect();
            let more = (!names.is_empty()).then(|| format!("From plugins: {}.", names.join(", ")));
            let next: Vec<_> = missing.next.into_iter().chain(more).collect();
            let cause: Vec<_> = std::iter::once(missing.cause).chain(failures.iter().cloned()).collect();
            Problem::new(cause.join(". "), next.join(" "))
        })
    }

    /// The context of a call, with the settings as they are now.
    pub fn context(&self, caller: Caller) -> Result<Call> {
        let env = caller.env.unwrap_or_else(host::own_env);
        let project = caller.roots.first().unwrap_or(&self.files.project).clone();
        let explicit = caller.config.or(self.files.explicit.clone());
        let config = ConfigFiles { home: self.files.home.clone(), project: project.clone(), explicit }.load()?;
        self.secrets.add_names(&config.secret_names);
        self.secrets.learn_env(&env);
        self.secrets.learn_credentials(&config, &env);
        config.databases.values().for_each(|database| self.secrets.learn_text(&database.url));
        Ok(Call {
            cwd: caller.cwd.unwrap_or(project),
            roots: if caller.roots.is_empty() { self.roots.clone() } else { caller.roots },
            env,
            home: self.files.home.clone(),
            config,
            secrets: self.secrets.clone(),
        })
    }

    pub async fn dispatch(&self, name: &str, args: Map<String, Value>, caller: Caller) -> Outcome {
        match &self.gate {
            Some(gate) => gate.pass(self, name, args, caller).await,
            None => self.dispatch_here(name, args, caller).await,
        }
    }

    pub async fn dispatch_here(&self, name: &str, args: Map<String, Value>, caller: Caller) -> Outcome {
        let Caller { json, has_every_tool, .. } = caller;
        let project = caller.roots.first().unwrap_or(&self.files.project).clone();
        let call = self.context(caller);
        if let Ok(call) = &call {
            self.journal.log_to(call.config.audit.file(&call.home, &project));
        }
        let (mut entry, may_run) = self.journal.begin(name, &args, &project);
        let mut form = Form { json, is_watched: self.journal.has_feed(), result: None };
        let attempt = async {
            let definition = self.any_tool(name, has_every_tool).await;
            if let Some(entry) = &mut entry {
                entry.effect = definition.as_ref().ok().map(|definition| definition.effect);
            }
            let (call, definition, ()) = (call?, definition?, may_run?);
            let _place = admission::admit(&self.in_progress, definition.effect, &args)?;
            drop(self.looking.read().await);
            definition.call(args, &call, &mut form).await
        };
        // A fault in one call must not take the server's debug sessions with it.
        let fault = |_| {
            Err(Problem::new(format!("{name} failed inside haltpoint"), "Please report it; other calls still work."))
        };
        let outcome = AssertUnwindSafe(attempt)
            .catch_unwind()
            .await
            .unwrap_or_else(fault)
            .unwrap_or_else(|problem| Outcome::failure(&problem, &self.secrets, json));
        if let Some(mut entry) = entry {
            entry.result = form.result;
            entry.finish(&outcome);
        }
        outcome
    }

    /// Reads for the person, as JSON. It leaves as a call does, but is nobody's call and is in no record.
    pub async fn look(&self, definition: &Definition, args: Map<String, Value>, caller: Caller) -> Outcome {
        let attempt = async {
            let (call, mut form) = (self.context(caller)?, Form { json: true, ..Form::default() });
            let _alone = self.looking.write().await;
            let read = definition.call(args, &call, &mut form);
            let late = |_| Problem::plain("The debugger did not answer in time");
            tokio::time::timeout(LOOK_TIME, read).await.map_err(late)?
        };
        attempt.await.unwrap_or_else(|problem| Outcome::failure(&problem, &self.secrets, true))
    }
}

impl Outcome {
    pub fn failure(problem: &Problem, secrets: &Secrets, json: bool) -> Self {
        let mut parts = json!({ "cause": problem.cause, "next": problem.next });
        secrets.redact(&mut parts);
        // Cut apart, so that a long cause cannot push out the next step.
        let part = |key: &str, limit| parts[key].as_str().map(|part| text::clipped(part, limit));
        let cause = part("cause", MAX_ERROR_BYTES * 3 / 4).unwrap_or_default();
        let message = Problem { cause, next: part("next", MAX_ERROR_BYTES / 4) }.to_string();
        let json = json.then(|| json!({ "error": message }));
        Self { text: json.as_ref().map_or(message, Value::to_string), json, is_error: true }
    }
}
