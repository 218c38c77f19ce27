//! Finds `launch.json`, and a configuration in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use host::config::parse_jsonc;
use host::{Problem, RealPath, Result, files};
use serde_json::{Map, Value};
use toolkit::Call;
use toolkit::text::as_typed;

use super::Target;

const PATH: &str = ".vscode/launch.json";
const PLATFORM: &str = if matches!(std::env::consts::OS.as_bytes(), b"macos") { "osx" } else { std::env::consts::OS };
const MAX_LISTED: usize = 30;

pub struct LaunchFile {
    /// The workspace folder.
    pub folder: PathBuf,
    content: Value,
    /// These two are read when a variable first needs them.
    settings: OnceLock<Option<Value>>,
    defaults: OnceLock<HashMap<String, Option<String>>>,
}

impl LaunchFile {
    /// The nearest file that has this configuration, and the configuration as it is on this platform.
    pub fn holding(name: &str, given: &Target, call: &Call) -> Result<(Self, Map<String, Value>)> {
        let named = given.program.iter().chain(&given.cwd).filter_map(|path| call.existing(path)?.real_path().ok());
        let starts: Vec<PathBuf> = named.chain(call.bases().map(Into::into)).collect();
        let is_inside = |folder: &&Path| call.bases().any(|base| folder.starts_with(base));
        let (mut seen, mut names) = (Vec::new(), Vec::new());
        for folder in starts.iter().flat_map(|start| start.ancestors().take_while(is_inside)) {
            if seen.contains(&folder) || !folder.join(PATH).exists() {
                continue;
            }
            seen.push(folder);
            let file = Self::read(folder)?;
            if let Some(fields) = file.configuration(name)? {
                return Ok((file, fields));
            }
            names.extend(file.list("configurations").filter_map(|each| Some(each.get("name")?.to_string())));
        }
        if seen.is_empty() {
            let cause = format!("There is no {PATH} in {}, and no adapter {name}", call.cwd.display());
            return Err(Problem::new(cause, "Leave out `configurationName` and pass `program`."));
        }
        let more =
            names.len().checked_sub(MAX_LISTED + 1).map_or(String::new(), |more| format!(" and {} more", more + 1));
        names.truncate(MAX_LISTED);
        let listed = if names.is_empty() { "none".into() } else { names.join(", ") };
        Err(Problem::new(format!("{PATH} has no configuration \"{name}\""), format!("It has {listed}{more}.")))
    }

    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(PATH);
        let text = read_utf8(&path)?;
        let content = host::bounds::check_settings(&text).and_then(|()| parse_jsonc(&text));
        let content = content.map_err(|why| faulty(&path, why))?;
        Ok(Self { folder: folder.into(), content, settings: OnceLock::new(), defaults: OnceLock::new() })
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &Map<String, Value>> {
        self.content[key].as_array().into_iter().flatten().filter_map(Value::as_object)
    }

    fn named(&self, key: &str, name: &str) -> Option<&Map<String, Value>> {
        let find = |fits: &dyn Fn(&str) -> bool| {
            self.list(key).find(|each| each.get("name").and_then(Value::as_str).is_some_and(fits))
        };
        find(&|own| own == name).or_else(|| find(&|own| as_typed(own).eq_ignore_ascii_case(&as_typed(name))))
    }

    fn configuration(&self, name: &str) -> Result<Option<Map<String, Value>>> {
        if let Some(fields) = self.named("configurations", name) {
            let mut fields = fields.clone();
            let section = fields.get(PLATFORM).and_then(Value::as_object).cloned();
            fields.extend(section.unwrap_or_default());
            fields.retain(|key, value| !value.is_null() && !["linux", "osx", "windows"].contains(&key.as_str()));
            return Ok(Some(fields));
        }
        let Some(compound) = self.named("compounds", name) else { return Ok(None) };
        let parts = compound.get("configurations").and_then(Value::as_array).into_iter().flatten();
        let parts: Vec<String> = parts.map(|part| part.get("name").unwrap_or(part).to_string()).collect();
        Err(Problem::new(
            format!("\"{name}\" is a compound, and a call starts one configuration"),
            format!("Start each in a call of its own: {}.", parts.join(", ")),
        ))
    }

    /// What an editor would offer when it asks for this input.
    pub fn default_input(&self, id: &str) -> Option<&str> {
        let index = || {
            let mut defaults = HashMap::new();
            for input in self.list("inputs") {
                let text = |key| input.get(key)?.as_str().map(String::from);
                if let Some(id) = text("id") {
                    defaults.entry(id).or_insert(text("default"));
                }
            }
            defaults
        };
        self.defaults.get_or_init(index).get(id)?.as_deref()
    }

    /// A setting of the workspace. An editor's own settings are out of reach.
    pub fn setting(&self, name: &str) -> Option<String> {
        let read = || parse_jsonc(&files::read_text(&self.folder.join(".vscode/settings.json")).ok()?).ok();
        super::keys::scalar(self.settings.get_or_init(read).as_ref()?.get(name)?)
    }
}

pub fn faulty(path: &Path, why: String) -> Problem {
    Problem::new(format!("{}: {why}", path.display()), "Correct that file.")
}

/// Read as UTF-8, a UTF-16 file would seem to be full of mistakes that its author cannot see.
pub fn read_utf8(path: &Path) -> Result<String> {
    let text = files::read_text(path)?;
    match text.contains('\0') {
        true => Err(Problem::new(format!("{} is not UTF-8", path.display()), "Save it as UTF-8.")),
        false => Ok(text),
    }
}
