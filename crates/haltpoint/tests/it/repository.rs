//! Rules of the repository.

use std::path::{Path, PathBuf};

use crate::harness::*;

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn sources(folder: &str) -> impl Iterator<Item = (PathBuf, String)> {
    let files = files_under(&repository().join(folder))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    files.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

#[test]
fn generated_docs_are_current() {
    for (command, file) in [("reference", "docs/tools.md"), ("schema", "docs/haltpoint.schema.json")] {
        let kept = std::fs::read_to_string(repository().join(file)).unwrap();
        assert!(kept == Project::new().shell(&[command]).1, "run: haltpoint {command} > {file}");
    }
}

#[test]
fn the_front_ends_depend_on_no_crate_that_holds_data() {
    let manifest = std::fs::read_to_string(repository().join("crates/serve/Cargo.toml")).unwrap();
    assert!(["debugger", "record", "dap"].iter().all(|name| !manifest.contains(&format!("\n{name}."))), "{manifest}");
}

#[test]
fn a_crate_uses_only_crates_above_it_in_the_architecture() {
    let map = std::fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let crates = std::fs::read_dir(repository().join("crates")).unwrap().map(|entry| entry.unwrap().file_name());
    let crates: Vec<String> = crates.map(|name| name.into_string().unwrap()).collect();
    let row = |name: &str| map.find(&format!("\n| `{name}` |")).unwrap_or_else(|| panic!("{name} has no row"));
    for name in &crates {
        let manifest = std::fs::read_to_string(repository().join(format!("crates/{name}/Cargo.toml"))).unwrap();
        for used in crates.iter().filter(|other| manifest.contains(&format!("\n{other}.workspace"))) {
            assert!(row(used) < row(name), "{name} uses {used}");
        }
    }
}

#[test]
fn links_between_pages_lead_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let top = ["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(|name| repository().join(name));
    let pages = files_under(&repository().join("docs")).into_iter().chain(top);
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn session_code_names_no_adapter_or_language_outside_comments() {
    let names = regex::Regex::new(
        r"(?i)gdb|lldb|debugpy|pydevd|dlv|rdbg|jdwp|dbgp|python|java|ruby|php|dart|\bnode\b|\brust\b",
    )
    .unwrap();
    for (path, text) in sources("crates/debugger/src/run") {
        let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        assert!(!names.is_match(&code), "{}", path.display());
    }
}

#[test]
fn only_host_os_knows_which_system_it_is_on() {
    let per_os = regex::Regex::new(
        r#"\bos::(unix|windows|fd|linux)\b|\b(net|io|signal)::(unix|windows)\b|\b(rustix|libc|windows_sys)::|Unix(Stream|Listener)|cfg!?\(.*\b(unix|windows|target_os|target_family)\b|"/proc\b|"/dev/null|canonicalize\("#,
    )
    .unwrap();
    let mut found = Vec::new();
    for (path, text) in sources("crates") {
        let path = path.strip_prefix(repository()).unwrap();
        let is_test = path.iter().any(|part| part == "tests" || part == "tests.rs");
        if !is_test && !path.starts_with("crates/host/src/os") && !path.ends_with("host/src/paths.rs") {
            let lines = text.lines().take_while(|line| *line != "mod tests {").filter(|line| per_os.is_match(line));
            found.extend(lines.map(|line| format!("{}: {}", path.display(), line.trim())));
        }
    }
    assert!(found.is_empty(), "move these to host::os, and for canonicalize use host::RealPath:\n{}", found.join("\n"));
}

/// They compile on first use, which may be on a path that no other test takes.
#[test]
fn every_fixed_pattern_compiles() {
    let literal = regex::Regex::new(r####"(?s)pattern!\(\s*(?:r##"(.*?)"##|r#"(.*?)"#|r?"(.*?)")\s*\)"####).unwrap();
    let mut count = 0;
    for (path, text) in sources("crates").filter(|(path, _)| !path.ends_with("repository.rs")) {
        for found in literal.captures_iter(&text) {
            let pattern = found.iter().skip(1).flatten().next().unwrap().as_str();
            assert!(regex::Regex::new(pattern).is_ok(), "{}: {pattern}", path.display());
            count += 1;
        }
    }
    assert!(count > 20);
}
