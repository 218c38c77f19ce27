//! A line that throws an error which was made elsewhere, and the error's own record of where.

use debugger::pattern;
use debugger::run::Probe;
use debugger::source::SourceFile;
use debugger::target::Program;
use percent_encoding::percent_decode_str;

use super::backtrack::always_precedes;
use super::candidate::{Candidate, OBSERVED};
use super::evidence::{Evidence, Failure, Frame};
use super::sanitizer;
use crate::syntax::{self, Assignment};

/// The expression that the failing line throws, as in `throw errors[0]`, unless its own function made the error.
pub fn given_error(evidence: &Evidence) -> Option<String> {
    let Failure::Exception { kind, .. } = &evidence.failure else { return None };
    let frame = evidence.frames.first().filter(|frame| frame.is_project)?;
    let (source, code) = (frame.source.as_ref()?, frame.statement());
    let found =
        pattern!(r"(?-u:\b)(?:throw|raise) ([$@a-z_][^ ;]*)(?:;? ?\}?$| from | (if|unless) )").captures(&code)?;
    let thrown = found.get(1).map(|thrown| thrown.as_str()).filter(|thrown| syntax::is_path(thrown))?;
    // It may be the line's condition that failed.
    let has_condition = found.get_match().start() > 0 || found.get(2).is_some();
    let is_the_error = match frame.values.get(thrown) {
        Some(value) if has_condition => kind.rsplit(['.', ':', '\\']).next().is_some_and(|kind| value.contains(kind)),
        Some(value) => !value.starts_with(['"', '\'']),
        None => !has_condition && frame.values.contains_key(syntax::root(thrown)),
    };
    (is_the_error && !is_made_above(source, frame.line, thrown)).then(|| thrown.into())
}

fn is_made_above(source: &SourceFile, line: usize, thrown: &str) -> bool {
    let first = source.function_at(line).map_or(1, |function| function.line);
    let makes = |code: String| {
        syntax::assignment(&code, &|path| path == thrown).map(|assignment| {
            matches!(assignment, Assignment::Is(value) if pattern!(r"(?-u)^(?:new |(?:\w+\.)*[A-Z][\w:]*(?:\(|\.new))").is_match(value))
        })
    };
    let nearest =
        (first..line).rev().take(20).find_map(|above| Some((above, makes(syntax::statement(source, above))?)));
    // If it was made under another condition, the `throw`'s own only asks whether there is an error.
    nearest.is_some_and(|(above, is_made)| is_made && always_precedes(source, above, line))
}

/// The stack that an error took when it was made, innermost first. Python and Ruby take none until it is raised.
pub async fn stack_when_made(error: &str, mut probe: Probe<'_>, program: &Program) -> Vec<Frame> {
    let (question, place) = match program.language.name {
        "javascript" => {
            (format!("{error}.stack"), pattern!(r"(?m)^    at (?:async )?(?:.*? \()?(.+?)(?::([0-9]+):[0-9]+)?\)?$"))
        }
        "php" => (
            format!(r##""# " . {error}->getFile() . "(" . {error}->getLine() . "):\n" . {error}->getTraceAsString()"##),
            pattern!(r"(?m)^#[0-9]* (.+?)\(([0-9]+)\):"),
        ),
        "java" => (format!("{error}.getStackTrace()[0].toString()"), pattern!(r"\((.+):([0-9]+)\)")),
        _ => return Vec::new(),
    };
    let shown = probe.evaluate(&question, None).await.unwrap_or_default();
    let stack: String = serde_json::from_str(&shown).unwrap_or_default();
    let path_of = |url: &str| host::paths::from_url_path(&percent_decode_str(url).decode_utf8_lossy());
    let frame = |found: regex::Captures| {
        let line = found.get(2).and_then(|line| line.as_str().parse().ok()).unwrap_or(0);
        let path = found[1].strip_prefix("file://").map_or_else(|| found[1].into(), path_of);
        sanitizer::frame("", &path, line, &program.sources, &program.cwd)
    };
    place.captures_iter(&stack).take(20).map(frame).collect()
}

/// The project's line that made the error. If that only words what it was passed, its caller too.
pub fn makers(stack: &[Frame]) -> Vec<Candidate> {
    let mut own = stack.iter().enumerate().filter(|(_, frame)| frame.is_project && frame.statement().contains('('));
    let Some((depth, maker)) = own.next() else { return Vec::new() };
    let parameters =
        maker.source.as_ref().and_then(|file| Some(syntax::parameters(file, file.function_at(maker.line)?)));
    let code = maker.statement();
    let is_relay = syntax::paths(&code).iter().any(|path| parameters.iter().flatten().any(|name| name == path.text));
    let why = if depth == 0 { "made the error here" } else { "called what made the error" };
    let caller = own.next().filter(|(at, _)| is_relay && *at == depth + 1);
    let named = |candidate: Candidate| match candidate.function.is_empty() {
        true => Candidate { function: "<module>".into(), ..candidate },
        false => candidate,
    };
    std::iter::once(Candidate::at(maker, why, OBSERVED + 1))
        .chain(caller.map(|(_, frame)| Candidate::at(frame, "called that", OBSERVED)))
        .map(named)
        .collect()
}
