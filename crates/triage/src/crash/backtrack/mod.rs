//! Follows a bad value back through assignments, parameters and fields to the line that made it.
//!
//! This reads source text. It can rule out a branch but cannot see which ran, so what it finds is reported as inference.

mod flow;
mod names;
mod outside;
mod results;

use std::sync::Arc;

use debugger::pattern;
use debugger::source::{Function, SourceFile, Sources};

pub use self::flow::always_precedes;
use super::candidate::{
    COMPUTES_IT, Candidate, GETS_IT_FROM_A_CALL, MAKES_ITS_OWNER, PASSES_IT_ON, SETS_IT_BAD, SETS_THE_FIELD_BAD,
};
use super::evidence::Frame;
use crate::syntax::{self, Assignment};

const MAX_HOPS: usize = 12;
const MAX_CANDIDATES: usize = 3;

pub struct Backtrack<'a> {
    /// The project's frames, innermost first.
    frames: Vec<&'a Frame>,
    sources: &'a Sources,
    /// Whether the bad value is null, empty or zero, so that a literal like that is its likely source.
    is_empty: bool,
    /// Whether it is an error that was thrown, which no literal can be.
    is_error: bool,
    /// Whether what is followed now is a list that gave the value, and so was not empty.
    is_list: bool,
    pub found: Vec<Candidate>,
    hops: usize,
}

/// A function's text, with the live frame if it is on the stack.
#[derive(Clone, Copy)]
struct Scope<'a> {
    file: &'a Arc<SourceFile>,
    function: Option<&'a Function>,
    frame: Option<usize>,
}

fn is_empty_literal(value: &str) -> bool {
    pattern!(r#"^(?:NULL|nullptr|None|null|nil|undefined|0|0\.0|\[\]|\{0?\}|""|''|std::nullopt|Vec::new\(\)|Err\(.*)$"#)
        .is_match(value)
}

fn is_literal(value: &str) -> bool {
    let starts_as_one = pattern!(r#"^(?:["'\[{0-9-]|vec!)"#).is_match(value);
    let unquoted = pattern!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#).replace_all(value, "''");
    is_empty_literal(value) || starts_as_one && !pattern!(r" for |'\.[a-z]+\(").is_match(&unquoted)
}

impl<'a> Backtrack<'a> {
    pub fn new(frames: Vec<&'a Frame>, sources: &'a Sources, is_empty: bool) -> Self {
        Self { frames, sources, is_empty, is_error: false, is_list: false, found: Vec::new(), hops: 0 }
    }

    /// The likeliest lines, best first.
    pub fn best(mut self) -> Vec<Candidate> {
        self.found.sort_by_key(|candidate| std::cmp::Reverse(candidate.score));
        let mut best: Vec<Candidate> = Vec::new();
        for candidate in self.found {
            let is_new = !best.iter().any(|kept| (&kept.file, kept.line) == (&candidate.file, candidate.line));
            if is_new && best.len() < MAX_CANDIDATES && (best.len() < 2 || candidate.score > MAKES_ITS_OWNER) {
                best.push(candidate);
            }
        }
        best
    }

    fn scope(&self, index: usize) -> Option<Scope<'a>> {
        let frame = *self.frames.get(index)?;
        let file = frame.source.as_ref()?;
        Some(Scope { file, function: file.function_at(frame.line), frame: Some(index) })
    }

    fn add(&mut self, scope: Scope, line: usize, variable: &str, why: String, score: u32) {
        let code = syntax::statement(scope.file, line);
        let live = scope.frame.map(|index| &self.frames[index].values);
        let inputs = syntax::paths(code.split_once(" = ").map_or(&code, |(_, value)| value));
        let known =
            inputs.iter().filter(|path| path.text != variable).filter_map(|path| live?.get_key_value(path.text));
        let telling =
            known.filter(|(_, value)| !value.starts_with('<') && (!value.starts_with("0x") || value.ends_with('"')));
        let mut values: Vec<(String, String)> =
            telling.map(|(name, value)| (name.clone(), pattern!("^0x[0-9a-f]+ ").replace(value, "").into())).collect();
        values.sort_by_key(|(_, value)| value.len());
        let outside = scope.frame.map_or("<module>", |index| &self.frames[index].function);
        let outside = if scope.function.is_none() { outside } else { "<module>" };
        let function = scope.file.function_at(line).map_or(outside.into(), |function| function.name.clone());
        let file = self.sources.display(&scope.file.path);
        self.found.push(Candidate {
            function,
            file,
            line,
            code,
            why,
            values: values.into_iter().take(3).collect(),
            is_observed: false,
            score,
            variable: variable.into(),
        });
    }

    /// Follows `expression` as frame `index` has it. `doubt` lowers every score along a less sure way.
    pub fn follow(&mut self, index: usize, expression: &str, doubt: u32) {
        if let Some(scope) = self.scope(index) {
            self.follow_from(scope, self.frames[index].line, expression, doubt);
        }
    }

    /// Follows the error that the failing line throws.
    pub fn follow_error(&mut self, error: &str) {
        (self.is_empty, self.is_error) = (false, true);
        let list = pattern!(r"(?-u)([$@]?\w+)(?:\[-?\w+\]|\.first|\.last)$").captures(error);
        match list.zip(self.scope(0)) {
            Some((list, scope)) => self.follow_additions(scope, &list[1], syntax::root(error) == &list[1]),
            None => self.follow(0, error, 0),
        }
    }

    /// For a line that uses a call's result at once, so that no variable holds it.
    pub fn follow_calls(&mut self, index: usize) {
        let Some(scope) = self.scope(index) else { return };
        let (line, code) = (self.frames[index].line, self.frames[index].statement());
        let is_check = pattern!(r"(?i-u)^[\w.:$>-]*?(?:assert|expect|require|check)\w*!? ?[( ]").is_match(&code);
        for call in syntax::calls(&code) {
            if self.look_into(call.name, None, 0) && !is_check {
                self.add(scope, line, "", format!("uses the result of {} unchecked", call.name), COMPUTES_IT);
            }
            for argument in call
                .arguments
                .iter()
                .map(|argument| syntax::core(argument))
                .filter(|argument| syntax::is_path(argument))
                .take(1)
            {
                self.follow_from(scope, line, argument, 25);
            }
        }
    }

    /// The lines of a scope whose value can last until `before`, nearest first. In a loop, later lines have run too.
    /// From past the scope's end, all that set it.
    fn assignments(scope: Scope, before: usize, is_target: &impl Fn(&str) -> bool) -> Vec<(usize, String)> {
        let (file, owner) = (scope.file, scope.function.map(|function| function.line));
        let first = scope.function.map_or(1, |function| file.body_start(function) + 1);
        let among = |lines: &mut dyn Iterator<Item = usize>| {
            let mut found: Vec<_> = lines
                .filter(|line| file.has_code(*line) && file.function_at(*line).map(|function| function.line) == owner)
                .take(2000)
                .map(|line| (syntax::statement_start(file, line), syntax::statement(file, line)))
                .filter(|(_, code)| syntax::assignment(code, is_target).is_some())
                .collect();
            found.dedup();
            found
        };
        let mut found = among(&mut (first..before).rev());
        if before > scope.function.map_or(file.line_count(), |function| function.end) {
            return found;
        }
        found.retain(|(line, _)| flow::reaches(file, *line, before));
        let hides_earlier = |(line, code): &(usize, String)| {
            let is_fresh = |value| !syntax::paths(value).iter().any(|path| is_target(path.text));
            matches!(syntax::assignment(code, is_target), Some(Assignment::Is(value)) if is_fresh(value))
                && file.statement_end(*line) < before
                && flow::always_precedes(file, *line, before)
        };
        let last = found.iter().position(hides_earlier);
        let since = last.map_or(first, |last| found[last].0);
        found.truncate(last.map_or(usize::MAX, |last| last + 1));
        let in_loop = (since..=before).find(|line| file.is_loop(*line) && file.block_end(*line) >= before);
        found.extend(among(&mut in_loop.into_iter().flat_map(|header| before + 1..=file.block_end(header))));
        found.dedup();
        found
    }

    fn follow_from(&mut self, scope: Scope, before: usize, expression: &str, doubt: u32) {
        self.hops += 1;
        if self.hops > MAX_HOPS {
            return;
        }
        let is_target = |path: &str| path.replace("->", ".") == expression.replace("->", ".");
        let assignments = Self::assignments(scope, before, &is_target);
        for (rank, (line, code)) in assignments.iter().enumerate().take(3) {
            self.weigh(scope, *line, expression, syntax::assignment(code, &is_target), doubt + 12 * rank as u32);
        }
        let is_replaced =
            |(_, code): &(usize, String)| !matches!(syntax::assignment(code, &is_target), Some(Assignment::Changed));
        if assignments.iter().any(is_replaced) {
            return;
        }
        let root = syntax::root(expression);
        let parameters = scope.function.map(|function| syntax::parameters(scope.file, function)).unwrap_or_default();
        let position = parameters.iter().position(|parameter| parameter == root);
        if let Some(field) = syntax::field(expression)
            .or(Some(root).filter(|_| position.is_none() && root == expression && scope.function.is_some()))
        {
            self.follow_shared(scope, field, root == expression, doubt);
        }
        if position.is_some() || matches!(root, "self" | "this" | "$this") {
            self.follow_argument(scope, position, expression, doubt);
        } else if root != expression {
            self.follow_owner(scope, before, expression, doubt);
        }
    }

    fn weigh(&mut self, scope: Scope, line: usize, variable: &str, assignment: Option<Assignment>, doubt: u32) {
        let less = |score: u32| score.saturating_sub(doubt);
        match assignment {
            Some(Assignment::Is(value) | Assignment::FilledBy(value)) => {
                self.weigh_value(scope, line, variable, value, doubt)
            }
            Some(Assignment::ItemOf(items)) if syntax::is_path(syntax::core(items)) => {
                self.add(
                    scope,
                    line,
                    variable,
                    format!("takes {variable} from {}", syntax::core(items)),
                    less(PASSES_IT_ON),
                );
                let was_list = std::mem::replace(&mut self.is_list, true);
                self.follow_from(scope, line, syntax::core(items), doubt + 10);
                self.is_list = was_list;
            }
            Some(Assignment::ItemOf(items)) => self.weigh_value(scope, line, variable, items, doubt + 10),
            Some(Assignment::Changed) => {
                self.add(scope, line, variable, format!("changes {variable}"), less(SETS_THE_FIELD_BAD))
            }
            Some(Assignment::Unset) if self.is_error => {}
            Some(Assignment::Unset) => {
                self.add(scope, line, variable, format!("leaves {variable} unset"), less(COMPUTES_IT))
            }
            None => {}
        }
    }

    /// A line gives `variable` this value.
    fn weigh_value(&mut self, scope: Scope, line: usize, variable: &str, value: &str, doubt: u32) {
        let (less, is_address, value) =
            (|score: u32| score.saturating_sub(doubt), value.starts_with('&'), syntax::core(value));
        if is_literal(value) && self.is_error || is_empty_literal(value) && self.is_list {
            return;
        }
        if is_literal(value) {
            let fits = is_empty_literal(value) == self.is_empty;
            self.add(
                scope,
                line,
                variable,
                format!("gives {variable} this value"),
                less(if fits { SETS_IT_BAD } else { PASSES_IT_ON }),
            );
        } else if syntax::is_path(value) {
            // An element that is out of range, or the end of a list, goes bad just where it is read.
            let is_read_here =
                value != syntax::root(value) && (value.ends_with(']') || syntax::root(value) == variable);
            self.add(
                scope,
                line,
                variable,
                format!("gives {variable} the value of {value}"),
                less(if is_read_here { COMPUTES_IT } else { PASSES_IT_ON + 10 }),
            );
            if syntax::root(value) != variable
                && !(is_address && self.is_empty && scope.file.language.lists_its_files())
            {
                self.follow_from(scope, line, value, doubt);
            }
        } else {
            let calls = syntax::calls(value);
            let own = calls.iter().find(|call| self.look_into(call.name, None, doubt));
            let (why, score) = match own.or(calls.first()) {
                Some(call) => (
                    format!("gets {variable} from {}", call.name),
                    if own.is_some() || self.is_empty { GETS_IT_FROM_A_CALL } else { COMPUTES_IT + 5 },
                ),
                None => (format!("computes {variable}"), COMPUTES_IT + 5),
            };
            self.add(scope, line, variable, why, less(score));
            let inputs = syntax::paths(value);
            let input = inputs.iter().find(|path| {
                !path.after.starts_with(['(', ':'])
                    && path.text != variable
                    && (path.after.contains('(') || !path.after.starts_with(['.', '-', '[']))
                    && path.text.chars().any(char::is_lowercase)
            });
            if let Some(input) = input.filter(|_| own.is_none() && !self.is_error) {
                self.follow_from(scope, line, input.text, doubt + 30);
            }
        }
    }
}
