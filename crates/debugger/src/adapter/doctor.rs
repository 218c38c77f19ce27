//! `doctor` and `adapter list`: what is on this machine, and the command that mends what is not.

use host::process::capture;
use host::{Result, files};
use serde::Serialize;
use toolkit::Call;

use super::{Profiles, Transport, install, locate};
use crate::source::language::{C, CPP, RUST};
use crate::target::{build, python};

#[derive(Serialize)]
pub struct Finding {
    pub language: String,
    pub name: String,
    pub found: bool,
    /// The version and path, or why it was not found.
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mend: Option<String>,
}

fn finding(language: &str, name: &str, result: Result<String, String>, mend: Option<&str>) -> Finding {
    let mend = mend.filter(|_| result.is_err()).map(Into::into);
    Finding {
        language: language.into(),
        name: name.into(),
        found: result.is_ok(),
        detail: result.unwrap_or_else(|why| why),
        mend,
    }
}

async fn describe(path: &std::path::Path, call: &Call) -> String {
    format!("{} {}", locate::version(path, call).await.unwrap_or_default(), path.display()).trim().into()
}

pub async fn adapters(call: &Call) -> Result<Vec<Finding>> {
    let profiles = Profiles::load(&call.config)?;
    let mut findings = Vec::new();
    for name in profiles.names() {
        let profile = profiles.fitted(name, &[])?;
        let result = if profile.transport == Transport::Callback && profile.languages == ["python"] {
            debugpy(call).await
        } else {
            match locate::find(&profile, None, None, call).await {
                Ok(found) => Ok(describe(&found.path, call).await),
                Err(why) => Err(why),
            }
        };
        let serves = [profile.languages, profile.extensions].concat().join(", ");
        findings.push(finding(&serves, name, result, profile.install.as_deref()));
    }
    Ok(findings)
}

async fn debugpy(call: &Call) -> Result<String, String> {
    let interpreter = python::interpreter(&call.cwd, &call.env, call).map_err(|problem| problem.cause)?;
    let probe = "import sys; sys.path[0:1] = []; sys.path.append(sys.argv[1]); import debugpy; print(debugpy.__version__, debugpy.__path__[0])";
    let ours = call.home.path(install::FOLDER).join("python");
    let answer = capture(&interpreter, &["-c", probe, &ours.to_string_lossy()], &call.cwd, &call.env).await;
    let found = answer.ok().filter(|answer| answer.exit.is_success());
    found.map(|answer| answer.stdout.trim().into()).ok_or("not found (trace works without it)".into())
}

/// Interpreters and compilers.
pub async fn toolchains(call: &Call) -> Vec<Finding> {
    let tools = [
        ("python", "interpreter", python::interpreter(&call.cwd, &call.env, call).ok(), "install Python 3.9 or later"),
        ("c", "compiler", build::compiler(&C, &call.env), "apt-get install gcc"),
        ("c++", "compiler", build::compiler(&CPP, &call.env), "apt-get install g++"),
        ("rust", "compiler", build::compiler(&RUST, &call.env), "install Rust with rustup"),
        ("rust", "cargo", files::find_program("cargo", &call.env), "install Rust with rustup"),
    ];
    let mut findings = Vec::new();
    for (language, name, path, mend) in tools {
        // Shims such as rustup's and pyenv's change version without changing, so these are asked each time.
        let result = match path {
            Some(path) => match locate::ask_version(&path, call).await {
                Some(version) => Ok(format!("{version} {}", path.display())),
                None => Err(format!("{} does not tell its version", path.display())),
            },
            None => Err("not found".into()),
        };
        findings.push(finding(language, name, result, Some(mend)));
    }
    findings
}
