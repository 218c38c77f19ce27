//! Finds an adapter's executable: an explicit path, its variable, PATH, an installation's home, xcrun, our own copy.

use std::path::{Path, PathBuf};

use host::files::{self, Stamp};
use host::process::capture;
use host::{RealPath, paths};
use toolkit::Call;

use super::Profile;
use crate::target::Program;

const HELP_TIME: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Default)]
pub struct Found {
    pub path: PathBuf,
    /// The major version, where the profile depends on it.
    pub version: Option<u32>,
}

/// The error says why it was not found.
pub async fn find(
    profile: &Profile,
    explicit: Option<&str>,
    program: Option<&Program>,
    call: &Call,
) -> Result<Found, String> {
    if let Some(why) = &profile.unavailable {
        return Err(why.clone());
    }
    let variable = profile.find.variable.as_ref().and_then(|name| call.env.get(name)).filter(|path| !path.is_empty());
    let explicit = explicit.or(profile.command.as_deref()).or(variable.map(String::as_str));
    let candidates = match (explicit, program) {
        (Some(command), _) => {
            let path = if paths::has_folder(command) {
                call.bases().find_map(|base| files::program_at(base.join(command)))
            } else {
                files::find_program(command, &call.env)
            };
            vec![path.ok_or(format!("{command} is not an executable"))?]
        }
        (None, Some(program)) if profile.is_in_program() => vec![program.executable.clone()],
        (None, _) => search(profile, call).await,
    };
    let mut why = "not found".to_owned();
    for path in candidates {
        let Some(needed) = profile.find.min_version else { return Ok(Found { path, version: None }) };
        match major_version(&path, call).await {
            Some(version) if version >= needed => return Ok(Found { path, version: Some(version) }),
            Some(version) => why = format!("{} is version {version}, and {needed} or later is needed", path.display()),
            None => why = format!("{} does not tell its version", path.display()),
        }
    }
    Err(why)
}

async fn search(profile: &Profile, call: &Call) -> Vec<PathBuf> {
    let find = &profile.find;
    let mut found = Vec::new();
    for name in &find.names {
        found.extend(files::programs_named(name, &call.env));
        if found.is_empty() {
            found.extend(files::versioned_programs(name, &call.env));
        }
        let homes = find.homes.iter().filter_map(|variable| call.env.get(variable));
        found.extend(homes.filter_map(|home| files::program_at(Path::new(home).join("bin").join(name))));
        if let Some(xcrun) = files::find_program("xcrun", &call.env).filter(|_| find.xcrun && found.is_empty()) {
            let answer = capture(&xcrun, &["--find", name], &call.cwd, &call.env).await;
            found.extend(answer.map(|answer| PathBuf::from(answer.stdout.trim())));
        }
        found.retain(|path| files::is_executable(path));
        if !found.is_empty() {
            break;
        }
    }
    let installed = find.installed.iter().map(|path| call.home.path(super::install::FOLDER).join(path));
    found.extend(installed.filter_map(files::program_at));
    found
}

async fn major_version(path: &Path, call: &Call) -> Option<u32> {
    version(path, call).await?.split('.').next()?.parse().ok()
}

pub async fn version(path: &Path, call: &Call) -> Option<String> {
    remembered(path, "cache/versions", super::doctor::ask_version(path, &[], call), call).await
}

/// What it prints for `--help`.
pub async fn help(path: &Path, call: &Call) -> Option<String> {
    let ask = async {
        let asking = tokio::time::timeout(HELP_TIME, capture(path, &["--help"], &call.cwd, &call.env));
        Some(asking.await.ok()?.ok()?.stdout)
    };
    remembered(path, "cache/help", ask, call).await
}

/// Asking takes as long as a launch, so the answer is kept until the file changes.
async fn remembered(
    path: &Path,
    folder: &str,
    ask: impl Future<Output = Option<String>>,
    call: &Call,
) -> Option<String> {
    let key = files::digest(format!("{:?}", (path.real_path().ok()?, Stamp::of(path)?)));
    let record = call.home.path(folder).join(key);
    if let Ok(answer) = std::fs::read_to_string(&record) {
        return Some(answer);
    }
    let answer = ask.await?;
    let _ = files::write_private(&record, answer.as_bytes());
    Some(answer)
}
