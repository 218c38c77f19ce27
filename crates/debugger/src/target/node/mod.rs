//! JavaScript and TypeScript targets: a script, Node with its own arguments, a package's command, or tests.

mod runners;
mod typescript;

use std::path::{Path, PathBuf};

use host::process::capture;
use host::{Problem, RealPath, Result, files, paths};

use super::{Draft, Prepared, script};
use crate::adapter::locate;
use crate::adapter::support::{self, embedded};
use crate::pattern;
use crate::source::language::{JAVASCRIPT, is_library};

pub const SUPPORT: &[(&str, &str)] = embedded!["node/preload.cjs"];

/// `None` when the target is not for Node.
pub(super) async fn prepare(name: &str, path: Option<&Path>, draft: &mut Draft<'_>) -> Result<Option<Prepared>> {
    let mut prepared = Prepared::default();
    if let Some(node) = script::runtime(&JAVASCRIPT, name, path, draft) {
        prepared.executable = node;
        // The preload opens the inspector, and these would wait for a debugger before it.
        let options = draft.args.iter().take_while(|arg| arg.starts_with('-')).count();
        let is_kept = |arg: &String| !pattern!("^--inspect(-brk|-wait)?(=|$)").is_match(arg);
        prepared.leading_args = draft.args.drain(..options).filter(is_kept).collect();
        prepared.is_launcher =
            prepared.leading_args.iter().any(|arg| matches!(arg.as_str(), "--test" | "--watch" | "--run"));
        prepared.sources.extend(named_source(draft));
    } else if let Some(tests) = path.filter(|path| runners::holds_tests(path, draft.test_name.is_some())) {
        prepared.executable = node(draft)?;
        runners::prepare(tests, &mut prepared, draft).await?;
    } else if let Some(file) = command(name, path, draft) {
        prepared.executable = node(draft)?;
        let real = file.real_path().unwrap_or(file.clone());
        prepared.is_launcher = is_library(&real.to_string_lossy()) || pattern!("^(np[mx]|yarn|pnpm)$").is_match(name);
        if prepared.is_launcher {
            prepared.leading_args.push(file.to_string_lossy().into_owned());
            prepared.sources.extend(named_source(draft));
        } else {
            run_file(&real, &mut prepared, draft).await?;
        }
    } else if path.is_none() && pattern!("^(node|np[mx])$").is_match(name) {
        return Err(missing_node());
    } else if path.is_none() && pattern!("^(tsx|ts-node|jest|vitest)$").is_match(name) {
        return Err(missing_package(name));
    } else {
        return Ok(None);
    }
    if draft.test_name.is_some() {
        return Err(Problem::new(
            format!("`testName` does not go with {name}"),
            "Pass the test's file or folder as `program`, or leave `program` out.",
        ));
    }
    prepared.variables.set_path("preload", support::folder(&draft.call.home)?.join(SUPPORT[0].0));
    // Before Node 22, V8 can neither stop in nor skip the modules that come from Node's start-up snapshot.
    let own = if version(&prepared.executable, draft).await? < vec![22] { "--no-node-snapshot " } else { "" };
    prepared.variables.set("nodeOptions", format!("{own}{}", draft.env.get("NODE_OPTIONS").map_or("", String::as_str)));
    Ok(Some(prepared))
}

/// A script, or a command of the project's packages or on PATH that is one.
fn command(name: &str, path: Option<&Path>, draft: &Draft<'_>) -> Option<PathBuf> {
    let own = || installed(&draft.cwd, &format!(".bin/{name}")).filter(|_| !paths::has_folder(name));
    let path = path.filter(|path| path.is_file()).map(PathBuf::from).or_else(own);
    // In place of a link, pnpm, and npm on Windows, write a shell script that names the file.
    let shimmed =
        path.as_ref().filter(|path| path.parent().is_some_and(|bin| bin.ends_with(".bin"))).and_then(|shim| {
            let text = files::read_text(shim).ok().filter(|text| text.starts_with("#!/bin/sh"))?;
            Some(shim.with_file_name(&pattern!(r#"exec node +"\$basedir/([^"]+)""#).captures(&text)?[1]))
        });
    script::find(&JAVASCRIPT, name, shimmed.or(path).as_deref(), draft)
}

async fn run_file(file: &Path, prepared: &mut Prepared, draft: &Draft<'_>) -> Result<()> {
    let script = typescript::runnable(file, prepared, draft).await?;
    prepared.leading_args.push(script.to_string_lossy().into_owned());
    prepared.sources.push(file.into());
    Ok(())
}

/// The first of the arguments that is a source file.
fn named_source(draft: &Draft<'_>) -> Option<PathBuf> {
    draft
        .args
        .iter()
        .map(|arg| draft.cwd.join(arg))
        .filter(|file| JAVASCRIPT.owns(file))
        .find_map(|file| file.real_path().ok())
}

/// A path in the nearest `node_modules` that has it.
fn installed(from: &Path, path: &str) -> Option<PathBuf> {
    from.ancestors().map(|folder| folder.join("node_modules").join(path)).find(|path| path.exists())
}

fn node(draft: &Draft<'_>) -> Result<PathBuf> {
    ["node", "nodejs"].iter().find_map(|name| files::find_program(name, &draft.env)).ok_or_else(missing_node)
}

async fn version(node: &Path, draft: &Draft<'_>) -> Result<Vec<u32>> {
    let kept = if may_be_shim(node) { None } else { locate::version(node, draft.call).await };
    let printed = match kept {
        Some(kept) => kept,
        None => capture(node, &["--version"], &draft.cwd, &draft.call.env).await?.stdout,
    };
    Ok(printed.trim().split(['v', '.']).filter_map(|part| part.parse().ok()).collect())
}

/// A version manager's shim runs another Node in each folder. Node itself is installed with its headers.
fn may_be_shim(node: &Path) -> bool {
    let has_headers = |real: &Path| real.with_file_name("../include/node/node_version.h").is_file();
    !node.real_path().is_ok_and(|real| real.ends_with("bin/node") && has_headers(&real))
}

fn missing_node() -> Problem {
    Problem::new(
        "There is no Node on PATH",
        "Install Node 20 or later: `apt install nodejs npm` or `brew install node`.",
    )
}

fn missing_package(name: &str) -> Problem {
    Problem::new(format!("{name} is not installed in this project"), format!("Run `npm install --save-dev {name}`."))
}
