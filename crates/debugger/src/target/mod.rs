//! From a tool's target arguments to a program that is ready to run.

mod attach;
mod binary;
pub mod build;
mod cargo;
mod dart;
pub mod dotnet;
mod existing;
pub mod go;
pub mod java;
mod kind;
mod launch_json;
pub mod node;
pub mod php;
mod program;
pub mod python;
pub mod ruby;
mod script;
pub mod swift;
mod tests;
pub(crate) mod unchanged;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host::streams::Outbox;
use host::{Env, Problem, RealPath, Result, files};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;
use toolkit::Call;

pub use existing::{Dump, Start};
pub use program::Program;

use crate::adapter::{Profiles, Variables};
use crate::source::Sources;
use crate::source::language;

/// A build may take this long even when the call's timeout is shorter.
const MIN_BUILD_TIME: std::time::Duration = std::time::Duration::from_secs(45);

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    /// A script, `-m module`, an executable, an interpreter with `args`, or a source file that haltpoint can build.
    #[schemars(extend("x-alias" = "fileFullPath"))]
    pub program: Option<String>,
    /// A Python module to run, as `python -m` does.
    #[schemars(extend("x-hidden" = true))]
    pub module: Option<String>,
    /// The program's arguments.
    pub args: Vec<String>,
    /// The program's working folder. Default: the root, or the shell's folder.
    #[schemars(extend("x-alias" = "workingDirectory"))]
    pub cwd: Option<String>,
    /// Variables added to the program's environment.
    pub env: BTreeMap<String, String>,
    /// Text for the program's standard input, which is otherwise empty.
    pub stdin: Option<String>,
    /// Run this test, or class or module of tests. `program` is its file, folder
    /// or test executable, and may be left out. A test file with no name runs to its first failure.
    pub test_name: Option<String>,
    /// The debugger to use: one of `haltpoint adapter list`. With `vscode`, start_debugging runs in VS Code.
    pub adapter: Option<String>,
    /// The debugger's executable.
    #[schemars(extend("x-hidden" = true))]
    pub adapter_path: Option<String>,
    /// A configuration of `.vscode/launch.json`. The other arguments take precedence over it.
    pub configuration_name: Option<String>,
    #[serde(skip)]
    pub dump: Dump,
    /// Attach to this process, whose executable or working folder must be in the project. It is never killed.
    pub pid: Option<u32>,
    /// Attach to the debugger that listens at this `host:port`, on loopback unless `allowedHosts` has the host.
    pub connect: Option<String>,
    /// From folders where the program runs or was built, to folders here.
    pub source_map: BTreeMap<String, String>,
    /// A location in it, whose file tells the language when nothing else does.
    #[serde(skip)]
    pub hint: Option<String>,
    /// Laid over the profile's `launch`.
    #[serde(skip)]
    pub launch: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    pub stop_on_entry: bool,
    /// For the first reply.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// With no `stdin`, a read waits, as it would at a terminal.
    #[serde(skip)]
    pub keeps_stdin_open: bool,
    /// Build with AddressSanitizer.
    #[serde(skip)]
    pub sanitize: bool,
}

/// What a language's own code works out about a target.
#[derive(Default)]
struct Prepared {
    /// The interpreter, or the program's own binary.
    executable: PathBuf,
    interpreter_args: Vec<String>,
    /// What goes between the executable and the user's arguments.
    leading_args: Vec<String>,
    /// The source file that it starts in, then others that it is made of.
    sources: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    tags: Vec<String>,
    variables: Variables,
    notes: Vec<String>,
    lacks_debug_info: bool,
    is_unoptimised: bool,
    staleness: Option<String>,
    traps_on_assertion: bool,
    can_sanitize: bool,
    has_sanitizer: bool,
    is_launcher: bool,
    needs_adapter: bool,
}

/// What the languages' code is given, and may add to.
struct Draft<'a> {
    call: &'a Call,
    args: Vec<String>,
    cwd: PathBuf,
    env: Env,
    test_name: Option<String>,
    scratch: &'a Path,
    sanitize: bool,
}

impl Draft<'_> {
    /// Puts a test runner's arguments before the user's.
    fn run_tests_with(&mut self, args: Vec<String>) {
        self.args.splice(..0, args);
        self.test_name = None;
    }
}

impl Target {
    pub fn is_empty(&self) -> bool {
        self.program.is_none()
            && self.module.is_none()
            && self.test_name.is_none()
            && self.pid.is_none()
            && self.connect.is_none()
            && self.configuration_name.is_none()
            && self.dump.dump_path.is_none()
    }

    /// Where `sourceMap` puts a path that a debugger or a binary gives.
    fn mapped(&self, recorded: &str) -> Option<PathBuf> {
        let slashed = |path: &str| path.replace('\\', "/");
        let path = slashed(recorded);
        // Of two keys that fit, the longer sorts later.
        self.source_map.iter().rev().find_map(|(from, to)| {
            let (head, tail) = path.split_at_checked(from.len())?;
            let is_folder = tail.is_empty() || tail.starts_with('/') || head.ends_with('/');
            (is_folder && head.eq_ignore_ascii_case(&slashed(from)))
                .then(|| Path::new(to).join(tail.trim_start_matches('/')))
        })
    }

    /// With its `configurationName` filled in.
    pub fn resolved(&self, call: &Call) -> Result<Self> {
        match &self.configuration_name {
            Some(name) => Ok(Self { configuration_name: None, ..launch_json::resolve(name, self, call)? }),
            None => Ok(self.clone()),
        }
    }

    /// Finds the program and builds it if need be.
    pub async fn prepare(&self, call: &Call, timeout_ms: Option<u64>) -> Result<Program> {
        self.resolved(call)?.prepare_resolved(call, timeout_ms).await
    }

    async fn prepare_resolved(mut self, call: &Call, timeout_ms: Option<u64>) -> Result<Program> {
        if let Some(name) = self.adapter.as_ref().filter(|name| call.config.adapters.contains_key(*name)) {
            let profiles = Profiles::load(&call.config)?;
            let own = profiles.fitted(&profiles.canonical(name, call)?, &[])?.source_map;
            self.source_map = own.into_iter().chain(self.source_map).collect();
        }
        // pytest writes a test as `file::name`, and so may either argument.
        let split =
            |text: &String| text.split_once(".py::").map(|(file, test)| (format!("{file}.py"), test.to_owned()));
        let (program, test_name) = match self.program.iter().chain(&self.test_name).find_map(split) {
            Some((file, test)) => (Some(file), Some(test)),
            None => (
                self.program.clone().or(self.test_name.as_ref().map(|_| self.cwd.clone().unwrap_or(".".into()))),
                self.test_name.clone(),
            ),
        };
        let (start, named) = self.start(call)?;
        let (executable, named) = (named.clone(), named.map(|path| path.to_string_lossy().into_owned()));
        let program = match &start {
            Start::Attach(pid) => Some(format!("pid {pid}")),
            Start::Connect(address) => Some(address.to_string()),
            Start::Minidump(..) => program.or(self.dump.dump_path.clone()),
            _ => program.or(named),
        };
        let name = match (&program, &self.module) {
            (_, Some(module)) => format!("-m {module}"),
            (Some(program), None) => program.clone(),
            (None, None) => {
                return Err(Problem::new(
                    "No program is given",
                    "Pass `program`: a script, an executable or a source file.",
                ));
            }
        };
        let cwd = match &self.cwd {
            Some(cwd) => {
                call.existing(cwd).filter(|cwd| cwd.is_dir()).and_then(|cwd| cwd.real_path().ok()).ok_or_else(|| {
                    Problem::new(format!("There is no folder {cwd} under {}", call.cwd.display()), "Correct `cwd`.")
                })?
            }
            None => call.cwd.clone(),
        };
        call.secrets.learn_env(&self.env);
        start.learn_environment(&call.secrets);
        call.secrets.learn_text(&self.args.join(" "));
        for pair in self
            .args
            .windows(2)
            .filter(|pair| pair[0].starts_with("--") && !pair[0].contains('=') && !pair[1].starts_with('-'))
        {
            call.secrets.learn_value(&pair[0], &pair[1]);
        }
        call.secrets.learn_text(&files::read_text(&cwd.join(".env")).unwrap_or_default());
        let scratch = files::scratch_folder()?;
        let added = self.env.iter().map(|(name, value)| (host::variable_name(name), value.clone()));
        let env = call.env.clone().into_iter().chain(added).collect();
        let mut draft = Draft {
            call,
            args: self.args.clone(),
            cwd,
            env,
            test_name: test_name.clone(),
            scratch: scratch.path(),
            sanitize: self.sanitize,
        };

        let started = Instant::now();
        let preparing = tokio::time::timeout_at(crate::deadline(timeout_ms).max(started + MIN_BUILD_TIME), async {
            match start {
                Start::Minidump(..) => {
                    let executable =
                        self.program.as_ref().map(|name| call.existing(name).ok_or_else(|| kind::missing(name, call)));
                    Ok((
                        &language::C,
                        Prepared { executable: executable.transpose()?.unwrap_or_default(), ..Prepared::default() },
                    ))
                }
                Start::Launch => kind::launched(&self, &name, &mut draft).await,
                Start::Core(_) => kind::native(&name, &mut draft).await,
                _ => attach::prepare(&self, &start, executable, &mut draft).await,
            }
        });
        let (language, mut prepared) = preparing.await.map_err(|_| {
            let cause = format!("Building {name} did not finish in {} s", started.elapsed().as_secs());
            Problem::new(cause, "Call again, since finished parts are kept, or raise timeoutMs.")
        })??;

        if let Start::Core(core) = &start {
            prepared.notes.extend(existing::check_build_id(core, &prepared.executable)?);
            prepared.tags.push("core".into());
            prepared.variables.set_path("core", core);
            if language::Language::of_runtime(&prepared.executable).is_some() {
                prepared.notes =
                    vec!["These are the runtime's own frames. For the program's, run it as `program`.".into()];
            }
        }
        let is_open = self.keeps_stdin_open && self.stdin.is_none();
        let open_input = is_open.then(|| Outbox::create(&scratch.path().join("stdin"))).transpose()?;
        let Draft { args, cwd, env, .. } = draft;
        for source in &mut prepared.sources {
            let here = self.mapped(&source.to_string_lossy()).and_then(|here| cwd.join(here).real_path().ok());
            *source = here.unwrap_or(source.clone());
        }
        let folder = prepared
            .sources
            .first()
            .and_then(|entry| entry.parent())
            .filter(|folder| !language::is_library(&format!("{}/", folder.display())));
        let mut bases: Vec<PathBuf> = Vec::new();
        for base in call.bases().chain([cwd.as_path()]).chain(folder) {
            if !bases.iter().any(|known| known == base) {
                bases.push(base.into());
            }
        }
        let entry = prepared.sources.first().cloned();
        let mut sources = Sources::new(language, bases, prepared.sources, prepared.libraries, call.secrets.clone());
        if language.has_unset_locals {
            let (target, cwd, executable) = (self.clone(), cwd.clone(), prepared.executable.clone());
            let here =
                move |file: PathBuf| cwd.join(target.mapped(&file.to_string_lossy()).unwrap_or(file)).real_path().ok();
            sources.compiled =
                Some(Box::new(move || binary::compiled_files(&executable).into_iter().filter_map(&here).collect()));
        }
        let sources = Arc::new(sources);
        let _learnt_its_secrets = entry.map(|entry| sources.read(&entry));
        Ok(Program {
            start,
            open_input,
            has_sanitizer: prepared.has_sanitizer,
            can_sanitize: prepared.can_sanitize,
            is_launcher: prepared.is_launcher,
            needs_adapter: prepared.needs_adapter,
            is_elsewhere: false,
            name,
            language,
            executable: prepared.executable,
            interpreter_args: prepared.interpreter_args,
            args: [prepared.leading_args, args].concat(),
            cwd,
            env,
            sources,
            tags: [vec![language.name.into()], prepared.tags].concat(),
            variables: prepared.variables,
            notes: [self.notes.clone(), prepared.notes].concat(),
            lacks_debug_info: prepared.lacks_debug_info,
            is_unoptimised: prepared.is_unoptimised,
            staleness: prepared.staleness,
            traps_on_assertion: prepared.traps_on_assertion,
            test_name,
            scratch,
            target: self,
        })
    }
}
