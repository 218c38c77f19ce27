//! The source files of one program: finding them, reading them once, and telling the project's from the rest.

mod blank;
mod branches;
mod file;
pub mod language;
mod location;
mod outline;
mod survey;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use host::files::Stamp;
use host::{Problem, RealPath, Result, lock, paths};
use toolkit::secrets::{Secrets, Suspicion};
use toolkit::text;

pub use file::SourceFile;
use language::Language;
pub use location::{Place, Spot};
pub use outline::Function;

/// A search for a file gives up after this many entries.
const MAX_WALK: usize = 200_000;

/// A file, and its stamp when it was read.
type Read = (Option<Stamp>, Arc<SourceFile>);

/// Lists the files that a program was compiled from.
type Compiled = Box<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

pub struct Sources {
    language: &'static Language,
    /// Where relative paths start, nearest first.
    bases: Vec<PathBuf>,
    /// The file that the program starts in, then others that it is known to be made of.
    known: Vec<PathBuf>,
    /// Installed packages, searched last.
    libraries: Vec<PathBuf>,
    /// Asked only to choose among files of one name.
    pub(crate) compiled: Option<Compiled>,
    pub secrets: Arc<Secrets>,
    cache: Mutex<HashMap<PathBuf, Read>>,
    /// The project's files in its language, by name.
    index: OnceLock<HashMap<OsString, Vec<PathBuf>>>,
    /// The repository around the nearest base.
    project: OnceLock<Option<PathBuf>>,
}

impl Sources {
    pub fn new(
        language: &'static Language,
        bases: Vec<PathBuf>,
        known: Vec<PathBuf>,
        libraries: Vec<PathBuf>,
        secrets: Arc<Secrets>,
    ) -> Self {
        let (cache, index, project) = Default::default();
        Self { language, bases, known, libraries, compiled: None, secrets, cache, index, project }
    }

    /// The file as it is now. Its secrets are learnt, so that their copies are masked too.
    pub fn read(&self, path: &Path) -> Result<Arc<SourceFile>> {
        let stamp = Stamp::of(path);
        if let Some((_, file)) = lock(&self.cache).get(path).filter(|(cached, _)| *cached == stamp) {
            return Ok(file.clone());
        }
        let file = Arc::new(SourceFile::read(&path.real_path().unwrap_or_else(|_| path.into()), self.language)?);
        self.secrets.learn_source(&file.text);
        lock(&self.cache).insert(path.into(), (stamp, file.clone()));
        Ok(file)
    }

    /// The file that the program starts in, where that is known.
    pub fn entry(&self) -> Option<Arc<SourceFile>> {
        let has_main = |file: &Arc<SourceFile>| !file.functions_named("main").is_empty();
        let mut files = self.known.iter().take(200).filter_map(|path| self.read(path).ok());
        files.next().map(|first| if has_main(&first) { first } else { files.find(has_main).unwrap_or(first) })
    }

    /// Learns the secrets in one side of a watched change: a value, or `path=value` for each part that changed.
    pub fn learn_change(&self, expression: &str, side: &str) {
        self.secrets.learn_value(expression, side);
        let parts = text::split_list(side).into_iter().filter(|part| part.starts_with(['.', '[']));
        for (path, value) in parts.filter_map(|part| text::split_outside(part, "=")) {
            self.secrets.learn_value(&format!("{expression}{path}"), value);
        }
    }

    /// A path as a reply gives it: from the nearest base, where it lies under that or in the same project.
    pub fn display(&self, path: &Path) -> String {
        let base = self.bases.first().filter(|base| base.parent().is_some());
        let relative = base.and_then(|base| {
            let (ups, tail) =
                base.ancestors().enumerate().find_map(|(ups, above)| Some((ups, path.strip_prefix(above).ok()?)))?;
            let project = || self.project.get_or_init(|| host::config::project_of(base).map(Into::into));
            let is_near = ups == 0 || project().as_ref().is_some_and(|project| path.starts_with(project));
            is_near.then(|| std::iter::repeat_n("..", ups).map(Path::new).chain([tail]).collect::<PathBuf>())
        });
        relative.as_deref().unwrap_or(path).to_string_lossy().into_owned()
    }

    pub fn is_project(&self, path: &Path) -> bool {
        // A project may itself live in a folder that looks like a library's.
        let inside =
            self.bases.iter().filter(|base| base.parent().is_some()).find_map(|base| path.strip_prefix(base).ok());
        let shown = format!("/{}", inside.unwrap_or(path).display());
        let is_runtimes = inside.is_none() && self.libraries.iter().any(|library| path.starts_with(library));
        !language::is_library(&shown) && !is_runtimes && path.is_absolute() && path.is_file()
    }

    /// Variables near a line whose names suggest a secret. Reading them, though they are not shown, is how a copy
    /// under another name gets masked.
    pub fn secret_names(&self, file: &SourceFile, line: usize) -> Vec<String> {
        let lines = file.function_at(line).map_or(line..=line, |function| function.line..=function.end);
        let names = lines.flat_map(|line| file.names(line)).chain(file.globals().iter().map(String::as_str));
        let mut names: Vec<String> =
            names.filter(|name| self.secrets.suspicion(name) == Suspicion::Secret).map(Into::into).collect();
        names.sort();
        names.dedup();
        names.truncate(8);
        names
    }

    /// The one file whose path ends in `tail`.
    pub fn find(&self, tail: &str) -> Result<PathBuf> {
        self.find_where(tail, |_| false)
    }

    /// Of several such files, the only one that `is_meant`.
    fn find_where(&self, tail: &str, is_meant: impl Fn(&PathBuf) -> bool) -> Result<PathBuf> {
        let wanted = Path::new(tail);
        // The program's own files come before others of the same name.
        let fits = |path: &PathBuf| path.ends_with(wanted);
        let mut found: Vec<PathBuf> = self.known.iter().filter(|path| fits(path) && path.is_file()).cloned().collect();
        let exact = self.bases.iter().filter_map(|base| base.join(wanted).real_path().ok()).find(|path| path.is_file());
        if let Some(exact) = exact.filter(|exact| found.is_empty() || found.contains(exact)) {
            return Ok(exact);
        }
        if found.is_empty() && wanted.is_relative() {
            found = self.walk(&self.bases, true).filter(fits).collect();
        }
        if found.is_empty() && wanted.is_relative() {
            found = self
                .libraries
                .iter()
                .map(|library| library.join(wanted))
                .filter(|path| path.is_file())
                .take(1)
                .collect();
        }
        if found.is_empty() && wanted.is_relative() {
            found = self.walk(&self.libraries, false).filter(fits).collect();
        }
        found.sort();
        found.dedup();
        self.keep_compiled(&mut found, |path| path);
        if found.len() > 1 && found.iter().any(&is_meant) {
            found.retain(is_meant);
        }
        match found.as_slice() {
            [one] => Ok(one.clone()),
            [] => Err(self.missing(tail)),
            several => {
                let listed: Vec<String> = several.iter().take(8).map(|path| self.display(path)).collect();
                Err(Problem::new(
                    format!("{tail} fits {} files: {}", several.len(), listed.join(", ")),
                    "Give more of the path.",
                ))
            }
        }
    }

    /// Of several candidates, keeps those in the files that the program was compiled from, if there are any.
    fn keep_compiled<T>(&self, found: &mut Vec<T>, file: impl Fn(&T) -> &PathBuf) {
        let is_spread = found.iter().any(|one| file(one) != file(&found[0]));
        let compiled = self.compiled.as_ref().filter(|_| is_spread).map(|list| list()).unwrap_or_default();
        let is_compiled = |one: &T| file(one).real_path().is_ok_and(|path| compiled.contains(&path));
        if found.iter().any(is_compiled) {
            found.retain(is_compiled);
        }
    }

    /// The project's only file whose path ends so, for a path that a debugger gives without its start.
    pub fn with_tail(&self, tail: &Path) -> Option<PathBuf> {
        let name = tail
            .file_name()
            .filter(|_| tail.is_relative() && self.language.owns(tail) && !tail.to_string_lossy().contains(':'))?;
        if let Some(known) = self.known.iter().find(|path| path.ends_with(tail)) {
            return Some(known.clone());
        }
        let index = self.index.get_or_init(|| {
            let mut index: HashMap<OsString, Vec<PathBuf>> = HashMap::new();
            for path in self.walk(&self.bases, true).filter(|path| self.language.owns(path)) {
                index.entry(path.file_name().unwrap_or_default().into()).or_default().push(path);
            }
            index
        });
        let mut fitting = index.get(name)?.iter().filter(|path| path.ends_with(tail));
        fitting.next().filter(|_| fitting.next().is_none()).cloned()
    }

    fn missing(&self, tail: &str) -> Problem {
        let files: Vec<PathBuf> =
            self.walk(&self.bases[..1], true).take(5000).filter(|path| self.language.owns(path)).collect();
        let names = files.iter().filter_map(|path| path.file_name()?.to_str());
        let next = match text::nearest(paths::file_name(tail), names, 1).first() {
            Some(near) => format!("Did you mean {near}?"),
            None => "Give a path from there, or an absolute one.".into(),
        };
        Problem::new(format!("There is no file {tail} under {}", self.bases[0].display()), next)
    }

    fn walk(&self, folders: &[PathBuf], skip_ignored: bool) -> impl Iterator<Item = PathBuf> {
        // A folder inside another would be listed twice, and the file system's root is nobody's project.
        let is_inner = |folder: &PathBuf| {
            folders.iter().any(|other| other != folder && other.parent().is_some() && folder.starts_with(other))
        };
        let outermost: Vec<PathBuf> =
            folders.iter().filter(|folder| folder.parent().is_some() && !is_inner(folder)).cloned().collect();
        let walks = outermost.into_iter().flat_map(move |folder| {
            let is_own = move |entry: &ignore::DirEntry| {
                !skip_ignored
                    || !matches!(entry.file_name().to_str(), Some("site-packages" | "node_modules" | "__pycache__"))
            };
            ignore::WalkBuilder::new(folder)
                .standard_filters(skip_ignored)
                .parents(false)
                .require_git(false)
                .filter_entry(is_own)
                .build()
        });
        walks
            .take(MAX_WALK)
            .flatten()
            .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
            .map(ignore::DirEntry::into_path)
    }
}
