//! Adapters: their profiles, how they are found and installed, and which one a program gets.

pub mod channel;
pub mod doctor;
pub mod install;
pub(crate) mod locate;
mod pattern;
mod profile;
mod profiles;
pub mod register;
pub mod support;
mod template;
pub mod validate;

use std::path::PathBuf;

use host::{Problem, Result, paths};
use toolkit::Call;

pub use pattern::{Pattern, rewritten};
pub use profile::{Blocked, HowEnded, Profile, Reuse, Transport};
pub use profiles::Profiles;
pub use template::Variables;

use crate::target::{Program, Start};

/// An adapter that is on this machine, with its profile fitted to one program.
pub struct Adapter {
    pub name: String,
    pub command: PathBuf,
    pub profile: Profile,
    /// The launch arguments for a run that must stop in library code.
    pub library_launch: serde_json::Value,
}

impl Adapter {
    pub fn lacks_watches(&self) -> Problem {
        Problem::new(
            format!("{} has no watches", self.name),
            "Trace the function, or the lines that may write the value.",
        )
    }

    /// An editor's own debugger. One that we know by its type still prints values and frames in its own way.
    pub(crate) fn of_editor(kind: &str, call: &Call) -> Self {
        let known = Profiles::load(&call.config).and_then(|all| all.fitted(&all.canonical(kind, call)?, &[]));
        let Profile { mut values, frames, .. } = known.unwrap_or_default();
        values.hidden =
            serde_json::from_value(register::quirks(kind)["values"]["hidden"].take()).ok().or(values.hidden);
        let profile = Profile { request: Some("attach".into()), values, frames, ..Profile::default() };
        Self {
            name: format!("the editor's {kind}"),
            command: PathBuf::new(),
            profile,
            library_launch: Default::default(),
        }
    }

    /// The named adapter, else the first one for the program's language that is installed.
    pub async fn choose(wanted: Option<&str>, path: Option<&str>, program: &Program, call: &Call) -> Result<Self> {
        if matches!(program.start, Start::Minidump(..)) {
            let profile = Profile { request: Some("attach".into()), ..Profile::default() };
            return Ok(Self {
                name: "minidump".into(),
                command: PathBuf::new(),
                profile,
                library_launch: Default::default(),
            });
        }
        let profiles = Profiles::load(&call.config)?;
        let names = match wanted {
            Some(name) if paths::has_folder(name) => {
                return Box::pin(Self::choose(None, Some(name), program, call)).await;
            }
            Some(name) => vec![profiles.canonical(name, call)?],
            None => profiles.candidates(program, path)?,
        };
        let (mut missing, mut refusal) = (Vec::new(), None);
        for name in names {
            let base = profiles.fitted(&name, &[])?;
            if !base.suits(program) && !base.languages.is_empty() {
                let cause = format!("{name} does not debug {}", program.language.name);
                return Err(Problem::new(cause, "Leave out `adapter`."));
            }
            let fitted = profiles.fitted(&name, &program.tags)?;
            if program.start != Start::Launch && fitted.request.is_none() {
                let cause = format!("{name} cannot open {}", program.name);
                let next = fitted.attach_advice.unwrap_or("Its profile needs a `request` under `when`.".into());
                refusal.get_or_insert(Problem::new(cause, next));
                continue;
            }
            let needs_command =
                !(program.start.is_attached() && (fitted.bridge.is_some() || fitted.transport == Transport::Remote));
            let found = if needs_command {
                locate::find(&fitted, path, Some(program), call).await
            } else {
                Ok(Default::default())
            };
            match found {
                Ok(found) => {
                    let mut tags = program.tags.clone();
                    tags.extend(found.version.map(|version| format!("version-{version}")));
                    let profile = profiles.fitted(&name, &tags)?;
                    tags.push("library".into());
                    let library_launch = profiles.fitted(&name, &tags)?.launch;
                    return Ok(Self { name, command: found.path, profile, library_launch });
                }
                Err(why) => missing.push((format!("{name}: {why}"), base.install)),
            }
        }
        if let Some(refusal) = refusal.filter(|_| missing.is_empty()) {
            return Err(refusal);
        }
        let untrusted =
            call.config.untrusted.as_ref().map(|_| "The project's haltpoint.json counts only after `haltpoint trust`.");
        let causes: Vec<&str> = missing.iter().map(|(cause, _)| cause.as_str()).collect();
        let next = match missing.iter().find_map(|(_, install)| install.as_ref()) {
            Some(install) => format!("To get one: {install}"),
            None => "Register one with `haltpoint adapter add`.".into(),
        };
        let cause = match causes.is_empty() {
            true => format!("No debugger is registered for {}", program.name),
            false => format!("No debugger for {} ({})", program.language.name, causes.join("; ")),
        };
        Err(Problem::new(cause, untrusted.map_or(next.clone(), |untrusted| format!("{untrusted} {next}"))))
    }
}
