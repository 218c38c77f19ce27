//! Whether a name in one function is the same variable as in another.

use debugger::pattern;
use debugger::source::{Function, SourceFile};

use super::Scope;
use crate::syntax;

/// Whether the name is one of the function's own variables.
fn is_local(file: &SourceFile, function: &Function, name: &str) -> bool {
    let word = name.trim_start_matches('$');
    let mut lines = (function.line..=function.end)
        .filter(|line| file.mentions(*line, word) && file.function_at(*line) == Some(function));
    let is_imported = |line: usize| pattern!(r"^(?:global|nonlocal) |\) use ?\(").is_match(file.code(line));
    let is_set = |line: usize| syntax::assignment(&syntax::statement(file, line), &|path| path == name).is_some();
    syntax::parameters(file, function).iter().any(|parameter| parameter == name)
        || match file.language.name {
            "ruby" => name.starts_with(|c: char| c.is_lowercase() || c == '_'),
            "php" => name.starts_with('$') && name != "$this" && !lines.any(is_imported),
            "python" => lines.clone().any(is_set) && !lines.any(is_imported),
            _ => lines.any(|line| syntax::declares(file.code(line), name)),
        }
}

/// Whether `name` means the same variable in both scopes, and one that outlives a call of `reader`.
pub(super) fn is_shared(name: &str, reader: Scope, writer: Scope) -> bool {
    let is_own = |scope: Scope| scope.function.is_some_and(|function| is_local(scope.file, function, name));
    let encloses = reader.file.path == writer.file.path
        && reader
            .function
            .zip(writer.function)
            .is_some_and(|(inner, outer)| outer.line < inner.line && inner.end <= outer.end);
    !is_own(reader) && (encloses || !is_own(writer))
}
