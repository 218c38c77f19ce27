//! The settings `scope` and `allowedCommands`, and how a project's file narrows them before it is trusted.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{VIOLATION, resolve};
use crate::config::Config;
use crate::{Problem, Result, files};

/// One folder or several.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a folder or a list of folders")]
pub enum Folders {
    One(PathBuf),
    Several(Vec<PathBuf>),
}

impl Folders {
    fn list(&self) -> &[PathBuf] {
        match self {
            Self::One(folder) => std::slice::from_ref(folder),
            Self::Several(folders) => folders,
        }
    }
}

/// What an untrusted file asks for. Each key counts only if all of it is allowed already.
#[derive(Debug, Clone, Default)]
pub struct Narrowing {
    scope: Option<Folders>,
    allowed_commands: Option<Vec<String>>,
}

impl Narrowing {
    pub(crate) fn of(settings: &Map<String, Value>) -> Self {
        Self {
            scope: settings.get("scope").and_then(|value| Deserialize::deserialize(value).ok()),
            allowed_commands: settings.get("allowedCommands").and_then(|value| Deserialize::deserialize(value).ok()),
        }
    }
}

impl Config {
    /// The entries of `allowedCommands` that are in force.
    pub fn commands(&self) -> &[String] {
        let is_allowed = |entry: &String| {
            let mut allowed = self.allowed_commands.iter().filter_map(|allowed| command_words(allowed));
            command_words(entry).is_some_and(|words| allowed.any(|allowed| words.starts_with(&allowed)))
        };
        let narrower = self.narrowing.allowed_commands.as_ref().filter(|entries| entries.iter().all(is_allowed));
        narrower.unwrap_or(&self.allowed_commands)
    }
}

/// A program and its arguments, split as a shell would. None for no words or an open quote.
pub fn command_words(line: &str) -> Option<Vec<String>> {
    let is_one_path = Path::new(line).is_absolute() && Path::new(line).is_file();
    if is_one_path { Some(vec![line.into()]) } else { shlex::split(line).filter(|words| !words.is_empty()) }
}

/// The folders of the scope, resolved.
pub(super) fn folders(config: &Config, roots: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let project = roots.first().map_or(Path::new("/"), PathBuf::as_path);
    let real = |entry: &PathBuf| resolve(&project.join(files::from_home(entry)));
    let mut folders = Vec::new();
    for entry in config.scope.as_ref().map_or(roots, Folders::list) {
        // Clients start servers in `/` and in the home folder, so only a path that is spelled out means them.
        let is_meant = config.scope.is_some() && files::from_home(entry).is_absolute();
        folders.extend(Some(real(entry)?).filter(|folder| is_meant || !is_too_wide(folder)));
    }
    let is_inside = |asked: &PathBuf| folders.iter().any(|folder| asked.starts_with(folder));
    let asked = config.narrowing.scope.as_ref().map(|asked| asked.list().iter().map(real).collect::<Result<Vec<_>>>());
    let folders = asked.and_then(Result::ok).filter(|asked| asked.iter().all(is_inside)).unwrap_or(folders);
    if folders.is_empty() {
        let why = match is_too_wide(project) {
            true => format!("{} is too wide to be the scope by default", project.display()),
            false => "`scope` names no folder that may be used".into(),
        };
        let next = "Start haltpoint in a project or with --root, or set `scope` to an absolute path in haltpoint.json.";
        return Err(Problem::new(format!("{VIOLATION}: {why}"), next));
    }
    Ok(folders)
}

/// `/`, the home folder, or the top-level folder that holds it.
fn is_too_wide(folder: &Path) -> bool {
    static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| dirs::home_dir().and_then(|home| resolve(&home).ok()));
    let is_top = folder.ancestors().count() <= 2;
    folder.parent().is_none() || HOME.as_ref().is_some_and(|home| home == folder || is_top && home.starts_with(folder))
}
