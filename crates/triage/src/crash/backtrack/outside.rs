//! Follows a bad value that its function did not set: a field, a global, a parameter, or a part of another value.

use debugger::pattern;

use super::{Backtrack, Scope, flow, is_literal, names};
use crate::crash::candidate::{COMPUTES_IT, MAKES_ITS_OWNER, PASSES_IT_ON, SETS_THE_FIELD_BAD};
use crate::crash::evidence::Frame;
use crate::syntax::{self, Assignment};

const MAX_FILES: usize = 30;

impl Backtrack<'_> {
    /// A field or a global may have been set by a function that has long returned.
    pub(super) fn follow_shared(&mut self, scope: Scope, name: &str, is_global: bool, doubt: u32) {
        let mut files = vec![scope.file.clone()];
        files.extend(self.sources.relatives_mentioning(name, scope.file).take(MAX_FILES));
        let may_be_bare = is_global || matches!(scope.file.language.name, "c++" | "java" | "dart");
        for file in &files {
            for line in (1..=file.line_count()).filter(|line| file.line(*line).contains(name) && file.has_code(*line)) {
                let (code, function) = (syntax::statement(file, line), file.function_at(line));
                let on_stack = self.frames.iter().position(|frame| {
                    frame
                        .source
                        .as_ref()
                        .is_some_and(|own| own.path == file.path && own.function_at(frame.line) == function)
                });
                if on_stack.is_some_and(|index| {
                    self.frames[index].line <= line
                        && !(1..=self.frames[index].line)
                            .any(|above| file.is_loop(above) && file.block_end(above) >= line)
                }) {
                    continue;
                }
                // Unlike a function, the top level has had no earlier call in which to take another branch.
                let top = on_stack.filter(|_| function.is_none()).map(|index| self.frames[index].line);
                if top.is_some_and(|top| !flow::reaches(file, line, top)) {
                    continue;
                }
                let there = Scope { file, function, frame: on_stack };
                // The reader of a field may well have a local of the same name.
                let reader = if is_global { scope } else { Scope { function: None, ..scope } };
                let is_target = |path: &str| {
                    syntax::field(path) == Some(name)
                        || path == name && may_be_bare && names::is_shared(name, reader, there)
                };
                // A first value is less suspect than one that replaces it.
                let is_initial = function
                    .is_none_or(|function| pattern!("(?i)init|new|create|make|construct").is_match(&function.name));
                let literal = pattern!(
                    r#"(?-u)(?:\.(\w+) = |["']?\b(\w+)["']?(?:: |=))(NULL|nullptr|None|null|nil|undefined|0)\b"#
                )
                .captures_iter(&code)
                .any(|found| found.get(1).or(found.get(2)).is_some_and(|own| own.as_str() == name));
                match syntax::assignment(&code, &is_target) {
                    Some(Assignment::Unset) if !is_global => {}
                    None if literal && self.is_empty && !is_global => self.add(
                        there,
                        line,
                        name,
                        format!("gives {name} this value"),
                        SETS_THE_FIELD_BAD.saturating_sub(doubt + 5),
                    ),
                    assignment => self.weigh(there, line, name, assignment, doubt + if is_initial { 28 } else { 12 }),
                }
            }
        }
    }

    /// The value is an item of a list, so the lines that add to that list. It `is_variable` unless it is a field.
    pub(super) fn follow_additions(&mut self, scope: Scope, list: &str, is_variable: bool) {
        let mut files = vec![scope.file.clone()];
        files.extend(self.sources.relatives_mentioning(list, scope.file).take(MAX_FILES));
        let adds = pattern!(r"^(?:\.(?:append|push|push_back|add|unshift|insert)\(| << |\[\] = )");
        for file in &files {
            for line in (1..=file.line_count()).filter(|line| file.code(*line).contains(list)) {
                let there = Scope { file, function: file.function_at(line), frame: None };
                let is_here = file.path == scope.file.path && there.function == scope.function;
                let is_list = |path: &str| match is_variable {
                    true => path == list && (is_here || names::is_shared(list, scope, there)),
                    false => syntax::field(path) == Some(list) || path.strip_prefix('@') == Some(list),
                };
                if syntax::paths(file.code(line)).iter().any(|path| is_list(path.text) && adds.is_match(path.after)) {
                    self.add(there, line, list, format!("adds to {list}"), COMPUTES_IT);
                }
            }
        }
    }

    /// The value came in as a parameter, or in one. With no `position`, in the receiver.
    pub(super) fn follow_argument(&mut self, scope: Scope, position: Option<usize>, expression: &str, doubt: u32) {
        let Some((index, function)) = scope.frame.zip(scope.function) else { return };
        let Some(caller) = self.scope(index + 1) else { return };
        let (line, code, root) =
            (self.frames[index + 1].line, self.frames[index + 1].statement(), syntax::root(expression));
        let calls = syntax::calls(&code);
        let is_callee = |call: &&syntax::Call| {
            call.name == function.name
                || matches!(function.name.as_str(), "__init__" | "constructor" | "__construct")
                    && function.owners.last().is_some_and(|owner| owner == call.name)
        };
        let Some(call) = calls.iter().find(is_callee).or(calls.first().filter(|_| calls.len() == 1)) else { return };
        let by_name = call.arguments.iter().find_map(|argument| argument.strip_prefix(root)?.strip_prefix('='));
        let Some(argument) =
            position.map_or(call.receiver, |position| by_name.or(call.arguments.get(position).copied()))
        else {
            return;
        };
        let rest = &expression[root.len()..];
        if rest.is_empty() && syntax::root(syntax::core(argument)) == root {
            self.add(caller, line, root, format!("passes {root} on"), PASSES_IT_ON.saturating_sub(doubt));
            self.follow_from(caller, line, syntax::core(argument), doubt);
        } else if rest.is_empty() {
            self.weigh_value(caller, line, root, argument, doubt);
        } else if syntax::is_path(syntax::core(argument)) {
            self.follow_from(caller, line, &format!("{}{rest}", syntax::core(argument)), doubt);
        } else {
            self.weigh_owner(caller, line, expression, argument, doubt);
        }
    }

    /// Nothing here sets the field, so it is where its owner came from that counts.
    pub(super) fn follow_owner(&mut self, scope: Scope, before: usize, expression: &str, doubt: u32) {
        let root = syntax::root(expression);
        let is_root = |path: &str| path == root;
        let outermost = Scope { function: None, frame: None, ..scope };
        let own = Self::assignments(scope, before, &is_root).into_iter().map(|found| (scope, found));
        let is_top = |frame: &&&Frame| {
            frame
                .source
                .as_ref()
                .is_some_and(|file| file.path == scope.file.path && file.function_at(frame.line).is_none())
        };
        let reached = self.frames.iter().rfind(is_top).map_or(scope.file.line_count() + 1, |frame| frame.line);
        let is_global = scope.function.is_some() && names::is_shared(root, scope, outermost);
        let global = if is_global { Self::assignments(outermost, reached, &is_root) } else { Vec::new() };
        let global = global.into_iter().map(|found| (outermost, found));
        for (scope, (line, code)) in own.chain(global).take(2) {
            match syntax::assignment(&code, &is_root) {
                Some(Assignment::Is(value) | Assignment::FilledBy(value) | Assignment::ItemOf(value)) => {
                    self.weigh_owner(scope, line, expression, value, doubt)
                }
                _ => self.add(
                    scope,
                    line,
                    root,
                    format!("makes {root} without setting {expression}"),
                    MAKES_ITS_OWNER.saturating_sub(doubt),
                ),
            }
        }
    }

    fn weigh_owner(&mut self, scope: Scope, line: usize, expression: &str, value: &str, doubt: u32) {
        let (root, value) = (syntax::root(expression), syntax::core(value));
        if syntax::is_path(value) && syntax::root(value) != root {
            return self.follow_from(scope, line, &format!("{value}{}", &expression[root.len()..]), doubt);
        }
        let calls = syntax::calls(value);
        let field = syntax::field(expression);
        let is_own = calls
            .first()
            .is_some_and(|call| self.look_into(call.name, field, doubt + if field.is_none() { 10 } else { 0 }));
        let score = if is_own || is_literal(value) { COMPUTES_IT + 3 } else { MAKES_ITS_OWNER + 10 };
        self.add(scope, line, root, format!("makes {root}, which holds {expression}"), score.saturating_sub(doubt));
    }
}
