//! Ruby targets: a script, a command such as `rake`, or minitest's tests.

use std::path::{Path, PathBuf};

use host::{Problem, RealPath, Result, files};

use super::{Draft, Prepared, script, tests};
use crate::adapter::support::embedded;
use crate::pattern;
use crate::source::language::RUBY;

pub const SUPPORT: &[(&str, &str)] = embedded![
    "ruby/haltpoint_start.rb",
    "ruby/haltpoint_rdbg.rb",
    "ruby/haltpoint_rdbg_profiler.rb",
    "ruby/haltpoint_rdbg_statements.rb"
];

/// What rdbg is sent when it is already running.
pub(super) fn additions() -> String {
    SUPPORT[1..].iter().map(|(_, text)| *text).collect()
}

fn is_test(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with("_test.rb") || name.starts_with("test_") && name.ends_with(".rb") && name != "test_helper.rb"
}

/// As minitest names them, but without the number that it gives to a spec's.
fn test_names(file: &Path) -> Vec<String> {
    let (text, mut class) = (files::read_text(file).unwrap_or_default(), "");
    let parts = pattern!(r#"(?m)^ *(?:class ([A-Za-z0-9_:]+) *<|def (test_[^\s(]+)|(?:it|test)[ (]+["']([^"'\n]+))"#);
    let mut names = Vec::new();
    for found in parts.captures_iter(&text) {
        class = found.get(1).map_or(class, |name| name.as_str());
        let name = found.get(2).or(found.get(3)).map(|name| name.as_str());
        names.extend(name.map(|name| if class.is_empty() { name.into() } else { format!("{class}#{name}") }));
    }
    names
}

pub(super) async fn prepare(name: &str, path: Option<&Path>, draft: &mut Draft<'_>) -> Result<Option<Prepared>> {
    let mut prepared = Prepared::default();
    let folder_tests = path
        .filter(|path| path.is_dir() && draft.test_name.is_some())
        .map(|folder| script::files_under(folder, is_test));
    let (runtime, entry) = match (script::runtime(&RUBY, name, path, draft), folder_tests) {
        (Some(runtime), _) => {
            (Some(runtime), draft.args.iter().map(|arg| draft.cwd.join(arg)).find(|file| RUBY.owns(file)))
        }
        (None, Some(files)) if !files.is_empty() => (None, Some(choose_tests(&files, draft)?)),
        (None, _) => {
            let Some(file) = script::find(&RUBY, name, path, draft) else { return Ok(None) };
            if draft.test_name.is_some() {
                choose_tests(std::slice::from_ref(&file), draft)?;
            }
            (None, Some(file))
        }
    };
    let entry = entry.and_then(|entry| entry.real_path().ok());
    if let Some(entry) = entry.as_ref().filter(|_| runtime.is_none()) {
        prepared.leading_args.push(entry.to_string_lossy().into_owned());
        let project =
            entry.ancestors().find(|above| above.ends_with("test")).and_then(Path::parent).filter(|_| is_test(entry));
        let load_path = project.into_iter().flat_map(|project| ["lib", "test"].map(|folder| project.join(folder)));
        prepared.interpreter_args = load_path.map(|folder| format!("-I{}", folder.display())).collect();
    }
    prepared.executable = runtime
        .or_else(|| files::find_program("ruby", &draft.env))
        .ok_or_else(|| Problem::new("There is no `ruby` on PATH", "To get it: apt-get install ruby"))?;
    prepared.sources.extend(entry);
    script::use_utf8(draft);
    Ok(Some(prepared))
}

/// Sets the arguments that pick the tests, and returns the file that holds them.
fn choose_tests(files: &[PathBuf], draft: &mut Draft<'_>) -> Result<PathBuf> {
    let wanted = draft.test_name.clone().unwrap_or_default();
    let (file, chosen) = tests::choose_among(&wanted, files, test_names, "#")?;
    let exact = |name: &String| {
        let (class, test) = name.rsplit_once('#').unwrap_or(("", name));
        let test = regex::escape(test).replace(' ', "[ _]").replace('/', r"\/");
        format!(r"{}#(test_(\d+_)?)?{test}$", regex::escape(class))
    };
    draft.run_tests_with(vec!["-n".into(), format!("/{}/", chosen.iter().map(exact).collect::<Vec<_>>().join("|"))]);
    Ok(file)
}
