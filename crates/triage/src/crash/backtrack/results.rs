//! Follows a bad value into the function that returned it.

use debugger::pattern;

use super::{Backtrack, Scope, flow, is_empty_literal};
use crate::crash::candidate::{MAKES_ITS_OWNER, RETURNS_IT_BAD};
use crate::syntax;

impl Backtrack<'_> {
    /// Adds the lines of a project function that make its result, or one field of it. False when there is no such function.
    pub(super) fn look_into(&mut self, name: &str, field: Option<&str>, doubt: u32) -> bool {
        let place = self.sources.locate(name).ok().or_else(|| {
            self.frames.iter().find_map(|frame| {
                self.sources.locate(&format!("{}:{name}", frame.source.as_ref()?.path.display())).ok()
            })
        });
        let Some((spot, function)) =
            place.as_ref().and_then(|place| Some((place.spot()?, place.spot()?.function.as_ref()?)))
        else {
            return false;
        };
        let scope = Scope { file: &spot.file, function: Some(function), frame: None };
        if let Some(field) = field {
            let is_field = |path: &str| syntax::field(path) == Some(field);
            for (line, code) in Self::assignments(scope, function.end + 1, &is_field).iter().take(2) {
                self.weigh(scope, *line, field, syntax::assignment(code, &is_field), doubt + 10);
            }
            return true;
        }
        let last = (function.line + 1..=function.end)
            .rfind(|line| spot.file.has_code(*line) && !matches!(spot.file.code(*line), "}" | "end"))
            .unwrap_or(function.line);
        // Elsewhere an arrow belongs to a callback or a key, unless it is the function's own.
        let is_arm =
            |line: usize, arm: &str| arm != "{" && (spot.file.language.name == "rust" || line == function.line);
        let is_own = |line: &usize| {
            spot.file.has_code(*line)
                && spot.file.function_at(*line) == Some(function)
                && !flow::is_in_closure(&spot.file, *line, spot.file.body_start(function))
        };
        let result = |line: usize| {
            let code = syntax::statement(&spot.file, line);
            let mut returned =
                pattern!(r"(?-u)\breturn\b *").find(&code).map(|keyword| code[keyword.end()..].to_owned());
            // Go returns an error beside the value, and Ruby may put a condition after it.
            for value in returned.iter_mut().filter(|_| matches!(spot.file.language.name, "go" | "ruby")) {
                *value =
                    pattern!(r"(?:^| )(?:if|unless) .*|, [^()]*$|, (?:errors|fmt)\..*").replace(value, "").into_owned();
            }
            let tail = (line == last && matches!(spot.file.language.name, "rust" | "ruby"))
                .then(|| code.clone())
                .or(code.split_once("=> ").filter(|(_, arm)| is_arm(line, arm)).map(|(_, arm)| arm.into()));
            Some((line, syntax::core(&returned.or(tail)?).to_owned()))
        };
        let mut results: Vec<(usize, String)> =
            (function.line..=function.end).filter(is_own).filter_map(result).collect();
        results.retain(|(_, value)| !self.is_error || !value.is_empty() && !is_empty_literal(value));
        let is_bad = |value: &str| {
            if self.is_empty {
                value.is_empty() || is_empty_literal(value) || value.ends_with(": NULL")
            } else {
                value == "-1"
            }
        };
        let bad: Vec<usize> = results.iter().filter(|(_, value)| is_bad(value)).map(|(line, _)| *line).collect();
        let less = |score: u32| score.saturating_sub(doubt);
        for line in bad.iter().rev().take(2) {
            self.add(scope, *line, "", format!("{name} returns it here"), less(RETURNS_IT_BAD));
        }
        let ending = syntax::statement(&spot.file, flow::opener(&spot.file, last));
        let falls_off = self.is_empty
            && matches!(spot.file.language.name, "python" | "javascript" | "php")
            && !pattern!(r"(?-u)^(?:return|throw|raise)\b").is_match(&ending)
            || results.is_empty() && self.is_empty;
        match results.last().filter(|_| bad.is_empty()) {
            _ if bad.is_empty() && falls_off => {
                self.add(scope, last, "", format!("{name} ends here without returning a value"), less(RETURNS_IT_BAD))
            }
            Some((line, value)) if syntax::is_path(value) && value == syntax::root(value) => {
                self.add(scope, *line, "", format!("{name} returns it here"), less(MAKES_ITS_OWNER));
                self.follow_from(Scope { frame: None, ..scope }, *line, value, doubt + 15);
            }
            Some((line, _)) => self.add(scope, *line, "", format!("{name} computes it here"), less(RETURNS_IT_BAD)),
            None => {}
        }
        true
    }
}
