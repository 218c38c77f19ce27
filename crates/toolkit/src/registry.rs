//! The registry and dispatch. Every call takes the same way: parse, run, redact, cap, render.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::FutureExt;
use host::config::ConfigFiles;
use host::{Context, Env, Problem, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::secrets::Secrets;
use crate::{Call, Effect, Tool, arguments, fit, schema, text};

const MAX_ERROR_BYTES: usize = 4000;

/// What a front end knows about a call.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Caller {
    /// A shell's folder and environment. An MCP client has neither, and gets the server's.
    pub cwd: Option<PathBuf>,
    pub env: Option<Env>,
    /// A shell's `--config`.
    pub config: Option<PathBuf>,
    pub json: bool,
}

/// A finished call, ready to leave.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub text: String,
    /// The same result as `text`, when JSON was asked for.
    pub json: Option<Value>,
    pub is_error: bool,
}

type Running<'a> = Pin<Box<dyn Future<Output = Result<Outcome>> + Send + 'a>>;

trait Erased: Send + Sync {
    fn call<'a>(&'a self, args: Value, call: &'a Call, json: bool) -> Running<'a>;
}

impl<T: Tool> Erased for T {
    fn call<'a>(&'a self, args: Value, call: &'a Call, json: bool) -> Running<'a> {
        Box::pin(async move {
            let args = serde_path_to_error::deserialize(args).map_err(|error| {
                Problem::new(format!("Bad argument {error}"), format!("Correct it and call {} again.", T::NAME))
            })?;
            let mut result = serde_json::to_value(self.run(args, call).await?).context("Cannot encode the reply")?;
            call.secrets.redact(&mut result);
            fit::render::<T::Reply>(result, json, T::MAX_REPLY_BYTES)
        })
    }
}

pub struct Definition {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub opens_session: fn(&Map<String, Value>) -> bool,
    /// With help texts and our own keywords; [`schema::portable`] gives what clients get.
    pub schema: Value,
    tool: Box<dyn Erased>,
}

impl Definition {
    pub fn of<T: Tool>(tool: T) -> Self {
        Self {
            name: T::NAME,
            description: T::DESCRIPTION,
            effect: T::EFFECT,
            opens_session: T::opens_session,
            schema: schema::of::<T::Args>(),
            tool: Box::new(tool),
        }
    }
}

pub struct Registry {
    tools: Vec<Definition>,
    roots: Vec<PathBuf>,
    files: ConfigFiles,
    secrets: Arc<Secrets>,
}

impl Registry {
    pub fn new(tools: Vec<Definition>, roots: Vec<PathBuf>, files: ConfigFiles) -> Self {
        Self { tools, roots, files, secrets: Arc::default() }
    }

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

    /// The context of a call, with the settings as they are now.
    pub fn context(&self, caller: Caller) -> Result<Call> {
        let env = caller.env.unwrap_or_else(host::own_env);
        let config =
            ConfigFiles { explicit: caller.config.or(self.files.explicit.clone()), ..self.files.clone() }.load()?;
        self.secrets.add_names(&config.secret_names);
        self.secrets.learn_env(&env);
        Ok(Call {
            cwd: caller.cwd.unwrap_or_else(|| self.files.project.clone()),
            roots: self.roots.clone(),
            env,
            home: self.files.home.clone(),
            config,
            secrets: self.secrets.clone(),
        })
    }

    pub async fn dispatch(&self, name: &str, args: Map<String, Value>, caller: Caller) -> Outcome {
        let json = caller.json;
        let attempt = async {
            let definition = self.tool(name)?;
            let call = self.context(caller)?;
            let args = arguments::normalise(args, &definition.schema, name)?;
            definition.tool.call(args, &call, json).await
        };
        // A fault in one call must not take the server's debug sessions with it.
        let fault = |_| {
            Err(Problem::new(format!("{name} failed inside haltpoint"), "Please report it; other calls still work."))
        };
        AssertUnwindSafe(attempt)
            .catch_unwind()
            .await
            .unwrap_or_else(fault)
            .unwrap_or_else(|problem| Outcome::failure(&problem, &self.secrets, json))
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
