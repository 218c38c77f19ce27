//! A program that is ready to run, and how its paths and places are found.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use host::process::{Exit, Launch, Supervised};
use host::streams::Outbox;
use host::{Context, Env, Problem, RealPath, Result, files};
use tokio::time::Instant;
use toolkit::Call;

use super::{Start, Target, binary, python, tests};
use crate::adapter::Variables;
use crate::output::OutputLog;
use crate::source::language::{Language, PYTHON};
use crate::source::{Place, Sources, Spot};

pub struct Program {
    /// With its `configurationName` filled in.
    pub target: Target,
    pub start: Start,
    /// As the caller named it.
    pub name: String,
    pub language: &'static Language,
    pub executable: PathBuf,
    pub interpreter_args: Vec<String>,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Env,
    pub sources: Arc<Sources>,
    /// Which `when` sections of a profile apply.
    pub tags: Vec<String>,
    pub variables: Variables,
    /// What the caller must know, such as that the binary is older than its source.
    pub notes: Vec<String>,
    pub(super) lacks_debug_info: bool,
    /// True only where that is known.
    pub is_unoptimised: bool,
    /// Says which source is newer than the executable, if one is.
    pub staleness: Option<String>,
    pub traps_on_assertion: bool,
    /// We build it from C or C++ source.
    pub can_sanitize: bool,
    pub has_sanitizer: bool,
    /// It only starts the process that runs the project's code.
    pub is_launcher: bool,
    /// Only its adapter knows how to run it.
    pub needs_adapter: bool,
    /// Its adapter runs on another machine, by its profile's `sourceMap`.
    pub is_elsewhere: bool,
    pub(super) test_name: Option<String>,
    pub(super) open_input: Option<Outbox>,
    pub scratch: files::Scratch,
}

fn first_name(expression: &str) -> &str {
    let mut words = expression.split(|c: char| !c.is_alphanumeric() && !"_$@".contains(c));
    words.find(|word| !word.is_empty()).unwrap_or_default()
}

impl Program {
    /// What an editor debugs. `entry` is the file that its configuration names, which tells the language.
    pub fn lent(name: String, entry: Option<&str>, env: Env, call: &Call) -> Result<Self> {
        let entry = entry.and_then(|entry| call.existing(entry)?.real_path().ok());
        let language = Language::of(entry.as_deref().unwrap_or(Path::new("")));
        let known = entry.into_iter().filter(|entry| language.owns(entry)).collect();
        let bases = call.bases().map(PathBuf::from).collect();
        call.secrets.learn_env(&env);
        call.secrets.learn_text(&files::read_text(&call.cwd.join(".env")).unwrap_or_default());
        Ok(Self {
            target: Target::default(),
            start: Start::Lent,
            name,
            language,
            executable: PathBuf::new(),
            interpreter_args: Vec::new(),
            args: Vec::new(),
            cwd: call.cwd.clone(),
            env,
            sources: Arc::new(Sources::new(language, bases, known, Vec::new(), call.secrets.clone())),
            tags: Vec::new(),
            variables: Variables::default(),
            notes: Vec::new(),
            lacks_debug_info: false,
            is_unoptimised: false,
            staleness: None,
            traps_on_assertion: false,
            can_sanitize: false,
            has_sanitizer: false,
            is_launcher: false,
            needs_adapter: true,
            is_elsewhere: false,
            test_name: None,
            open_input: None,
            scratch: files::scratch_folder()?,
        })
    }

    /// Whether it can be recorded from inside, with no debugger. Naming an adapter asks for the way through it.
    pub fn takes_collector(&self) -> bool {
        self.language == &PYTHON && self.start == Start::Launch && self.target.adapter.is_none() && !self.needs_adapter
    }

    /// A file that holds the program's input. The caller removes it once it is open, since it may hold secrets.
    pub fn stdin_file(&self) -> Result<PathBuf> {
        if let Some(open) = &self.open_input {
            return Ok(open.address.clone());
        }
        let path = self.scratch.path().join("stdin");
        files::write_private(&path, self.target.stdin.as_deref().unwrap_or_default().as_bytes())?;
        Ok(path)
    }

    /// The program's input, for a process that we start ourselves.
    pub fn open_stdin(&self) -> Result<std::process::Stdio> {
        let path = self.stdin_file()?;
        let remove = || if path.starts_with(self.scratch.path()) { std::fs::remove_file(&path) } else { Ok(()) };
        let file = std::fs::File::open(&path).and_then(|file| remove().map(|()| file));
        Ok(file.context("Cannot prepare the program's input")?.into())
    }

    /// Runs it with no debugger. There is no exit when time ran out.
    pub async fn run_plain(&self, deadline: Instant) -> Result<(Option<Exit>, OutputLog)> {
        if self.needs_adapter || self.start != Start::Launch {
            return Err(Problem::plain(format!("{} cannot be run without its debugger", self.name)));
        }
        let output = OutputLog::default();
        let args = [self.interpreter_args.as_slice(), &self.args].concat();
        let launch = Launch {
            program: self.executable.clone(),
            args,
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            ..Launch::default()
        };
        let process =
            Supervised::spawn(&launch, [self.open_stdin()?, output.pipe("stdout")?, output.pipe("stderr")?]).await?;
        let exit = tokio::time::timeout_at(deadline, process.wait()).await.ok();
        process.end().await;
        output.close();
        Ok((exit, output))
    }

    /// The first changes when the program's code does. Any other is one that a stored baseline may hold.
    pub fn fingerprints(&self) -> Vec<String> {
        let binary = self.language.has_unset_locals.then(|| binary::digest(&self.executable).ok());
        let binary = binary.flatten().unwrap_or_default();
        self.sources.fingerprints().into_iter().map(|sources| format!("{binary}{sources}")).collect()
    }

    /// The file here for a path in the debug info.
    pub fn local_file(&self, recorded: &str) -> Option<PathBuf> {
        let mapped = self.target.mapped(recorded);
        let file = self.cwd.join(mapped.unwrap_or(recorded.into())).real_path().ok().filter(|file| file.is_file());
        // A class file records only its package's folders.
        file.or_else(|| self.sources.with_tail(recorded.as_ref()).filter(|_| !self.language.has_unset_locals))
    }

    /// The path by which the adapter knows a file here.
    pub fn remote_path(&self, local: &Path) -> String {
        let mapped = self.target.source_map.iter().filter_map(|(remote, here)| {
            let tail = local.strip_prefix(self.cwd.join(here).real_path().ok()?).ok()?.to_string_lossy();
            let path = [remote.trim_end_matches(['/', '\\']), &tail].join("/").trim_end_matches('/').to_owned();
            Some((tail.len(), if remote.contains('\\') { path.replace('/', "\\") } else { path }))
        });
        // What we start ourselves is here, whatever folder its debug info names.
        let is_here = local == self.executable || local == self.cwd;
        let mapped = mapped.min().filter(|_| !is_here || self.needs_adapter || self.is_elsewhere);
        mapped.map_or_else(|| local.to_string_lossy().into_owned(), |(_, path)| path)
    }

    /// Call when it has exited. Python's tests are known only once they are collected, so a wrong name shows then.
    pub fn check_test_name(&self) -> Result<()> {
        match (&self.test_name, files::read_text(&self.scratch.path().join(python::TEST_NAMES))) {
            (Some(wanted), Ok(names)) => {
                Err(tests::unknown(wanted, &names.lines().map(Into::into).collect::<Vec<_>>()))
            }
            _ => Ok(()),
        }
    }

    /// Where to start a watch: at its location, or further down where its variable comes into scope.
    pub fn locate_watch(&self, expression: &str, location: Option<&str>) -> Result<Place> {
        let root = first_name(expression);
        let Some(location) = location else { return self.first_use(root) };
        let place = self.locate(location)?;
        let moved = place.spot().and_then(|spot| {
            let line = spot.file.later_scope(root, spot.line)?;
            Some(Spot { file: spot.file.clone(), line, moved_from: Some(spot.line), function: None })
        });
        Ok(moved.map_or(place, Place::Source))
    }

    /// Where the program's first file first uses a variable: as a global if it can, else in `main`, else anywhere.
    fn first_use(&self, root: &str) -> Result<Place> {
        let unknown = || {
            Problem::new(format!("Cannot tell where {root} is in scope"), "Give `at`: a line or function where it is.")
        };
        let file = self.sources.entry().ok_or_else(unknown)?;
        let scope = |line: &usize| match file.function_at(*line) {
            None if file.globals().contains(root) => 0,
            Some(function) if function.name == "main" => 1,
            Some(_) => 2,
            None => 3,
        };
        let first = (1..=file.line_count())
            .filter(|line| file.names(*line).contains(&root))
            .min_by_key(scope)
            .ok_or_else(unknown)?;
        let line = match file.function_at(first) {
            None if self.language.has_unset_locals => return self.locate("main"),
            // A Rust variable comes into scope after its `let`.
            Some(function) if first == function.line || file.code(first).starts_with("let ") => {
                file.statement_end(first).min(file.body_start(function).max(first)) + 1
            }
            _ => first,
        };
        self.locate(&format!("{}:{line}", file.path.display()))
    }

    /// Finds a location, and refuses a line of a binary that has none.
    pub fn locate(&self, location: &str) -> Result<Place> {
        let place = self.sources.locate(location)?;
        match place.spot().filter(|_| self.lacks_debug_info).map(|spot| &spot.function) {
            None => Ok(place),
            Some(Some(function)) => Ok(Place::Symbol(function.name.clone())),
            Some(None) => Err(Problem::new(
                format!("{} has no debug info, so it has no lines to stop at", self.name),
                binary::REBUILD,
            )),
        }
    }
}
