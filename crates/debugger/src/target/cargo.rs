//! Builds the program that a file of a cargo project belongs to.

use std::path::{Path, PathBuf};

use host::process::capture;
use host::{Context, Problem, Result, files};
use serde::Deserialize;

use super::{Draft, build, tests};
use crate::source::language::RUST;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    default_run: Option<String>,
    targets: Vec<Unit>,
}

/// What cargo calls a target.
#[derive(Deserialize)]
struct Unit {
    name: String,
    kind: Vec<String>,
    src_path: PathBuf,
}

impl Unit {
    fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

#[derive(Deserialize)]
struct Artifact {
    executable: PathBuf,
    profile: Profile,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

/// The manifest for a Rust file, a `Cargo.toml` or its folder.
pub fn manifest_of(path: &Path) -> Option<PathBuf> {
    let levels = if RUST.owns(path) {
        usize::MAX
    } else if path.ends_with("Cargo.toml") {
        2
    } else {
        1
    };
    path.ancestors().take(levels).map(|folder| folder.join("Cargo.toml")).find(|manifest| manifest.is_file())
}

async fn cargo(args: &[&str], manifest: &Path, draft: &Draft<'_>) -> Result<String> {
    let cargo = files::find_program("cargo", &draft.env)
        .ok_or_else(|| Problem::new("There is no cargo on PATH", "Install Rust with rustup."))?;
    let mut env = draft.env.clone();
    // A project may have turned debug info down for speed.
    env.entry("CARGO_PROFILE_DEV_DEBUG".into()).or_insert("true".into());
    let args = [args, &["--offline", "--quiet"]].concat();
    let result = capture(&cargo, &args, manifest.parent().unwrap_or(&draft.cwd), &env).await?;
    if result.exit.is_success() {
        return Ok(result.stdout);
    }
    let mut problem = build::compile_errors(manifest, &result.stderr, &draft.call.cwd);
    if result.stderr.contains("--offline") || result.stderr.contains("offline mode") {
        problem.next = Some("haltpoint downloads nothing: run `cargo fetch` there, then call again.".into());
    }
    Err(problem)
}

/// The executable, or `None` for a file that is no part of the package around it.
pub(super) async fn build(manifest: &Path, file: &Path, draft: &mut Draft<'_>) -> Result<Option<PathBuf>> {
    let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"], manifest, draft).await?;
    let Metadata { packages } = serde_json::from_str(&metadata).context("Cannot read cargo's metadata")?;
    let own = packages.iter().find(|package| package.manifest_path == manifest);
    let is_member = |package: &Package| {
        package.targets.iter().any(|unit| unit.src_path.parent().is_some_and(|folder| file.starts_with(folder)))
    };
    if RUST.owns(file) && !own.is_some_and(is_member) {
        return Ok(None);
    }
    let program = runnable(&packages, own, file);
    let test_file = own.and_then(|own| own.targets.iter().find(|unit| unit.is("test") && unit.src_path == file));
    let has_only_tests = program.is_err() && files::read_text(file).is_ok_and(|text| text.contains("#[test]"));
    if draft.test_name.is_none() && test_file.is_none() && !has_only_tests {
        let (package, unit) = program?;
        let kind = if unit.is("example") { "--example" } else { "--bin" };
        let built = artifacts(&["build", "--package", &package.name, kind, &unit.name], manifest, draft).await?.pop();
        return built
            .map(|built| Some(built.executable))
            .ok_or_else(|| Problem::plain(format!("cargo built no executable for {}", unit.name)));
    }
    // cargo runs tests in their package's folder.
    if draft.cwd == draft.call.cwd {
        draft.cwd = manifest.parent().unwrap_or(&draft.cwd).into();
    }
    // The tests nearest the file are built first, since a project may have hundreds of test programs.
    let has_library = own.is_some_and(|own| own.targets.iter().any(|unit| unit.is("lib")));
    let nearest = test_file.map(|unit| vec!["--test", &unit.name]).or(has_library.then(|| vec!["--lib"]));
    let mut picked = Err(Problem::plain("This cargo project has no tests"));
    for selection in nearest.into_iter().chain(test_file.is_none().then(|| vec!["--tests"])) {
        let built = artifacts(&[&["test", "--no-run"], &selection[..]].concat(), manifest, draft).await?;
        let executables: Vec<PathBuf> =
            built.into_iter().filter(|built| built.profile.test).map(|built| built.executable).collect();
        picked = tests::pick_rust_tests(&executables, file, draft).await;
        if picked.is_ok() {
            break;
        }
    }
    picked.map(Some)
}

async fn artifacts(args: &[&str], manifest: &Path, draft: &Draft<'_>) -> Result<Vec<Artifact>> {
    let messages =
        cargo(&[args, &["--message-format=json-render-diagnostics,json-diagnostic-short"]].concat(), manifest, draft)
            .await?;
    Ok(messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// The program that starts in `file`, else the package's only or default one, else the workspace's only one.
fn runnable<'a>(packages: &'a [Package], own: Option<&'a Package>, file: &Path) -> Result<(&'a Package, &'a Unit)> {
    let units = || packages.iter().flat_map(|package| package.targets.iter().map(move |unit| (package, unit)));
    if let Some(exact) = units().find(|(_, unit)| unit.src_path == file && (unit.is("bin") || unit.is("example"))) {
        return Ok(exact);
    }
    let mut binaries: Vec<_> = units().filter(|(_, unit)| unit.is("bin")).collect();
    if let Some(own) = own.filter(|own| own.targets.iter().any(|unit| unit.is("bin"))) {
        binaries.retain(|(package, unit)| {
            package.name == own.name && own.default_run.as_ref().is_none_or(|name| *name == unit.name)
        });
    }
    match binaries.as_slice() {
        [one] => Ok(*one),
        [] => Err(Problem::new(
            "This cargo project has no binary",
            "Pass an example's file as `program`, or give `testName`.",
        )),
        several => {
            let files: Vec<String> = several.iter().map(|(_, unit)| unit.src_path.display().to_string()).collect();
            Err(Problem::new(
                "This cargo project has several binaries",
                format!("Pass one as `program`: {}", files.join(", ")),
            ))
        }
    }
}
