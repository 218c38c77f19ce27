//! What differs between adapters, as data. Built-in and user profiles have the same format.

use std::collections::BTreeMap;

use host::config::{Config, merge, parse_jsonc};
use host::{Problem, Result, paths};
use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use toolkit::Call;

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

/// docs/adapters.md describes each key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Profile {
    pub languages: Vec<String>,
    pub extensions: Vec<String>,
    pub command: Option<String>,
    pub find: Find,
    pub install: Option<String>,
    pub missing_when: Option<String>,
    /// Nobody has tried it against its debugger.
    pub not_run: bool,
    /// Why it cannot be used, under the `when` of a system.
    pub unavailable: Option<String>,
    pub transport: Transport,
    pub bridge: Option<bridges::Bridge>,
    /// The command is the program itself, with the adapter inside it.
    pub runs_program: bool,
    /// The program runs before anything connects, as a server that waits for a request does.
    pub connects_later: bool,
    pub stops_on_attach: bool,
    /// Requests without which `disconnect` would leave an attached program stopped, or end it.
    pub parting: Vec<(String, Value)>,
    /// The Unix socket, among a process's, on which its adapter listens.
    pub socket_name: Option<Pattern>,
    /// How to attach, for when the way that was tried does not work.
    pub attach_advice: Option<String>,
    /// Lines that the runtime prints about its debugger.
    pub hidden_output: Option<Pattern>,
    /// Finds the exit code in the adapter's console output.
    pub exit_message: Option<Pattern>,
    pub source_map: BTreeMap<String, String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    #[serde(rename = "type")]
    pub adapter_id: String,
    pub launch: Value,
    /// What carries `launch`, where it is not `launch` itself: `attach`, or `evaluate` for a command that opens a core.
    pub request: Option<String>,
    /// Requests to send before the breakpoints, with their arguments.
    pub setup: BTreeMap<String, Value>,
    /// How it is kept, with an executable's symbols, for the next launch.
    pub reuse: Option<Reuse>,
    pub launch_last: bool,
    pub relaunch_applies: bool,
    /// Its first list of threads is the one from `configurationDone`, however late it is asked for.
    pub stale_first_threads: bool,
    pub entry: Option<String>,
    pub functions_by_line: bool,
    /// Its steps end at each part of a line.
    pub steps_by_column: bool,
    /// Laid over those that the adapter declares.
    pub capabilities: Map<String, Value>,
    pub logpoints: Option<bool>,
    /// Expressions that only `evaluate.template` can read, and so never go into a logpoint or a condition.
    pub beyond_adapter: Option<Pattern>,
    /// Expressions for the instruction address and the frame, for a logpoint to tell a line's parts apart.
    pub log_position: Option<[String; 2]>,
    pub log_thread: Option<String>,
    /// Commands that take over a logpoint which the judge has had to serve often.
    pub hot: Option<Hot>,
    /// An expression for the system's id of a thread, where that is not the adapter's id.
    pub thread_id: Option<String>,
    /// An expression that is true when a stop only finishes a statement that has had its hit.
    pub is_finishing: Option<String>,
    /// A command that prints `True` for a breakpoint that the profile or its scripts set for themselves.
    pub is_own_breakpoint: Option<String>,
    pub hit_condition: Option<String>,
    /// Functions to stop at by default, each with the reason to give.
    pub stop_at: BTreeMap<String, String>,
    pub ignored_stops: Vec<String>,
    pub exceptions: Exceptions,
    pub signals: Signals,
    pub evaluate: Evaluate,
    pub blocked: Option<Blocked>,
    pub watch: Option<Watch>,
    pub commands: Commands,
    pub values: Values,
    pub frames: Frames,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transport {
    #[default]
    Stdio,
    /// The command is the program itself, and each of its processes connects to `${port}`.
    Callback,
    /// It listens on `${port}`, or on the loopback address that it prints.
    Tcp,
    /// It listens on the Unix socket `${socket}`.
    Socket,
    /// Nothing is started: an adapter is listening at `${address}`.
    Remote,
}

macro_rules! section {
    ($(pub struct $name:ident { $($fields:tt)* })*) => {
        $(
            #[derive(Debug, Clone, Default, Deserialize)]
            #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
            pub struct $name { $($fields)* }
        )*
    };
}

section! {
    pub struct Find {
        pub variable: Option<String>,
        pub names: Vec<String>,
        pub homes: Vec<String>,
        pub xcrun: bool,
        pub installed: Option<String>,
        pub min_version: Option<u32>,
        pub version_args: Vec<String>,
    }
    pub struct Exceptions {
        pub default: Option<Vec<String>>,
        pub thrown: Vec<String>,
        pub thrown_at: Option<String>,
        pub ignored: Vec<String>,
        pub rewrite: Vec<(Pattern, String)>,
        pub types: Option<String>,
        pub mangled_type: BTreeMap<String, String>,
    }
    pub struct Signals { pub number: Option<String>, pub code: Option<String>, pub address: Option<String>, pub at_exit: Option<String>, pub how_ended: Option<HowEnded> }
    pub struct HowEnded { pub command: String, pub signal: Option<Pattern>, pub exit: Option<Pattern>, pub lost: Option<Pattern> }
    pub struct Hot { pub prepare: String, pub start: String, pub owes: String, pub stop: String }
    pub struct Evaluate { pub context: Option<String>, pub template: Option<String>, pub detail: Option<String>, pub path: Option<String>, pub number: Option<String>, pub type_of: Option<String>, pub assign: Option<String>, pub blank: Option<String>, pub retry: Option<(String, String)>, pub rewrite: Vec<(Pattern, String)> }
    pub struct Values { pub opaque: Option<Pattern>, pub hidden: Option<Pattern>, pub follows_pointers: bool, pub lacks_results: bool, pub pages_by_filter: bool, pub returned: Option<Pattern>, pub caught: Option<String>, pub left: Option<String>, pub optimised: Option<String>, pub uncut: Option<(String, String)>, pub rewrite: Vec<(Pattern, String)> }
    pub struct Reuse {
        pub from_bytes: u64,
        pub idle_seconds: u64,
        pub args: Vec<String>,
        pub reset: String,
        pub listens_if: Option<String>,
        pub launch: Map<String, Value>,
    }
    pub struct Blocked { pub when: String, pub names: String, pub evaluate: String }
    pub struct Watch {
        pub prepare: Option<String>,
        pub start: String,
        pub take: String,
        pub remove: String,
        pub line_condition: Option<String>,
        pub most: Option<usize>,
    }
    pub struct Commands {
        pub prepare: Option<String>,
        pub jump: Option<String>,
        pub freeze: Option<String>,
        pub registers: Option<String>,
    }
    pub struct Frames { pub hidden: Option<Pattern>, pub outlast_evaluation: bool }
}

/// A regular expression, compiled when it is first used.
#[derive(Debug, Clone)]
pub struct Pattern(String, std::sync::OnceLock<Option<Regex>>);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(String::deserialize(deserializer)?, Default::default()))
    }
}

impl Pattern {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn regex(&self) -> Option<&Regex> {
        self.1.get_or_init(|| Regex::new(&self.0).ok()).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }
}

pub fn rewritten(text: &str, rules: &[(Pattern, String)]) -> String {
    let apply = |text: String, (pattern, replacement): &(Pattern, String)| match pattern.regex() {
        Some(regex) => regex.replace_all(&text, replacement).into_owned(),
        None => text,
    };
    rules.iter().fold(text.into(), apply)
}

impl Profile {
    /// Whether the adapter is part of the program's own runtime, so that there is no command to find.
    pub fn is_in_program(&self) -> bool {
        self.runs_program || self.transport == Transport::Callback || self.bridge.is_some()
    }

    pub fn suits(&self, program: &Program) -> bool {
        self.claims_extension(&program.name) || self.languages.iter().any(|language| language == program.language.name)
    }

    pub fn claims_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| name.ends_with(&format!(".{}", extension.trim_start_matches('.'))))
    }

    fn bad_pattern(&self) -> Option<&str> {
        let optional = [
            &self.beyond_adapter,
            &self.hidden_output,
            &self.exit_message,
            &self.socket_name,
            &self.values.opaque,
            &self.values.hidden,
            &self.values.returned,
            &self.frames.hidden,
        ];
        let endings = self.signals.how_ended.iter().flat_map(|how| [&how.signal, &how.exit, &how.lost]);
        let mut patterns = optional.into_iter().chain(endings).flatten().chain(
            self.values
                .rewrite
                .iter()
                .chain(&self.evaluate.rewrite)
                .chain(&self.exceptions.rewrite)
                .map(|(pattern, _)| pattern),
        );
        patterns.find(|pattern| pattern.regex().is_none()).map(|pattern| pattern.0.as_str())
    }
}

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
