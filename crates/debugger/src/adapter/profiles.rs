//! The built-in profiles with the user's laid over them, and which of them suit a program.

use host::config::{Config, merge, parse_jsonc};
use host::{Problem, Result, paths};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use toolkit::Call;

use super::Profile;
use crate::target::Program;

/// In order of preference: gdb reaches the first stop sooner than lldb.
const BUILT_IN: &[(&str, &str)] = &[
    ("debugpy", include_str!("../../profiles/debugpy.jsonc")),
    ("gdb", include_str!("../../profiles/gdb.jsonc")),
    ("lldb-dap", include_str!("../../profiles/lldb-dap.jsonc")),
    ("codelldb", include_str!("../../profiles/codelldb.jsonc")),
    ("node", include_str!("../../profiles/node.jsonc")),
    ("java", include_str!("../../profiles/java.jsonc")),
    ("php", include_str!("../../profiles/php.jsonc")),
    ("dlv", include_str!("../../profiles/dlv.jsonc")),
    ("rdbg", include_str!("../../profiles/rdbg.jsonc")),
    ("dart", include_str!("../../profiles/dart.jsonc")),
    ("netcoredbg", include_str!("../../profiles/netcoredbg.jsonc")),
];
const ALIASES: &[(&str, &str)] = &[
    ("python", "debugpy"),
    ("pydevd", "debugpy"),
    ("lldb", "lldb-dap"),
    ("javascript", "node"),
    ("typescript", "node"),
    ("jdwp", "java"),
    ("xdebug", "php"),
    ("go", "dlv"),
    ("delve", "dlv"),
    ("ruby", "rdbg"),
    ("csharp", "netcoredbg"),
    ("dotnet", "netcoredbg"),
];

/// Every profile, the user's first.
pub struct Profiles {
    all: IndexMap<String, Value>,
    configured: Vec<String>,
    own: Vec<String>,
}

impl Profiles {
    pub fn load(config: &Config) -> Result<Self> {
        let custom =
            json!({ "launch": { "program": "${program}", "args": "${args}", "cwd": "${cwd}", "env": "${env}" } });
        let is_whole = |name: &str, keys: &Map<String, Value>| {
            host::config::is_registration(keys) || !BUILT_IN.iter().any(|(built_in, _)| *built_in == unalias(name))
        };
        let own: Vec<String> =
            config.adapters.iter().filter(|(name, keys)| is_whole(name, keys)).map(|(name, _)| name.clone()).collect();
        let mut all: IndexMap<String, Value> = own.iter().map(|name| (name.clone(), custom.clone())).collect();
        for (name, text) in BUILT_IN.iter().filter(|(name, _)| !own.iter().any(|own| own == name)) {
            all.insert((*name).into(), parse_jsonc(text).map_err(Problem::plain)?);
        }
        let mut configured = Vec::new();
        for (name, changes) in &config.adapters {
            let name = if own.contains(name) { name } else { unalias(name) };
            merge(all.entry(name.into()).or_default(), changes.clone().into());
            configured.push(name.into());
        }
        Ok(Self { all, configured, own })
    }

    /// Whether it is a user's whole profile, and not a built-in one.
    pub fn is_own(&self, name: &str) -> bool {
        self.own.iter().any(|own| own == name)
    }

    /// The user's profile that a program goes to as it is: the one that is named, else one that claims its extension.
    pub fn own_for(&self, wanted: Option<&str>, program: &str) -> Result<Option<Profile>> {
        for name in self.own.iter().filter(|own| wanted.is_none_or(|wanted| wanted == *own)) {
            let profile = self.fitted(name, &[])?;
            let is_meant = profile.claims_extension(program) || wanted.is_some() && profile.languages.is_empty();
            if is_meant && !profile.is_in_program() {
                return Ok(Some(profile));
            }
        }
        Ok(None)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.all.keys().map(String::as_str)
    }

    pub fn canonical(&self, name: &str, call: &Call) -> Result<String> {
        if let Some(known) = [name, unalias(name)].into_iter().find(|name| self.all.contains_key(*name)) {
            return Ok(known.into());
        }
        let next = match &call.config.untrusted {
            Some(file) => format!("Adapters in {} count only after a person runs `haltpoint trust`.", file.display()),
            None => format!("The adapters: {}.", self.names().collect::<Vec<_>>().join(", ")),
        };
        Err(Problem::new(format!("There is no adapter {name}"), next))
    }

    /// The adapters for a program, best first. An explicit path leaves those whose name it carries.
    pub fn candidates(&self, program: &Program, path: Option<&str>) -> Result<Vec<String>> {
        let file = path.map(paths::program_name);
        let file = file.as_deref();
        let mut names = Vec::new();
        for name in self.names() {
            let profile = self.fitted(name, &[])?;
            let is_named =
                |file: &str| profile.find.names.is_empty() || profile.find.names.iter().any(|name| file.contains(name));
            if profile.suits(program) && file.is_none_or(is_named) {
                names.push(name.to_owned());
            }
        }
        match path {
            Some(path) if names.is_empty() => Err(Problem::new(
                format!("Cannot tell which adapter {path} is"),
                "Give its name as `adapter` and the path as `adapterPath`.",
            )),
            _ => Ok(names),
        }
    }

    /// The profile with each `when` section whose tag applies laid over it.
    pub fn fitted(&self, name: &str, tags: &[String]) -> Result<Profile> {
        let mut value = self.all.get(name).cloned().unwrap_or_default();
        let mut sections = value.as_object_mut().and_then(|fields| fields.shift_remove("when")).unwrap_or_default();
        for tag in [std::env::consts::OS].into_iter().chain(tags.iter().map(String::as_str)) {
            if let Some(section) = sections.get_mut(tag) {
                merge(&mut value, section.take());
            }
        }
        let invalid = |why: String| {
            Problem::new(format!("The profile of adapter {name} is not valid: {why}"), "Correct it in haltpoint.json.")
        };
        let mut profile: Profile =
            serde_path_to_error::deserialize(value).map_err(|error| invalid(error.to_string()))?;
        let is_attaching = self.is_own(name) && profile.request.is_none() && tags.iter().any(|tag| tag == "attach");
        if let Some(launch) = profile
            .launch
            .as_object_mut()
            .filter(|launch| is_attaching && launch.get("request") != Some(&"attach".into()))
        {
            launch.retain(|key, _| !matches!(key.as_str(), "program" | "args" | "env" | "request"));
            let keys: &[_] = match tags.iter().any(|tag| tag == "pid") {
                true => &[("processId", "${pid}"), ("pid", "${pid}")],
                false => &[("address", "${host}"), ("host", "${host}"), ("port", "${remotePort}")],
            };
            for (key, value) in keys {
                launch.entry(*key).or_insert((*value).into());
            }
            profile.request = Some("attach".into());
        }
        // Editors send these with the rest, and some adapters go by them.
        if let Some(launch) = profile.launch.as_object_mut().filter(|_| self.is_own(name)) {
            profile.request = profile.request.or(launch.get("request").and_then(Value::as_str).map(Into::into));
            launch.insert("request".into(), profile.request.as_deref().unwrap_or("launch").into());
            launch
                .entry("type")
                .or_insert(if profile.adapter_id.is_empty() { name } else { &profile.adapter_id }.into());
        }
        match self.configured.iter().any(|configured| configured == name).then(|| profile.bad_pattern()).flatten() {
            Some(pattern) => Err(invalid(format!("{pattern} is not a regular expression"))),
            None => Ok(profile),
        }
    }
}

fn unalias(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, real)| real)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_is_valid_under_every_tag() {
        let profiles = Profiles::load(&Config::default()).unwrap();
        for (name, value) in &profiles.all {
            let tags: Vec<String> = value["when"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
            assert_eq!(profiles.fitted(name, &tags).unwrap().bad_pattern(), None, "{name}");
        }
    }
}
