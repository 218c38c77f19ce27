//! One source file as it was when read: its lines, its functions and the names on each line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use host::Result;

use super::blank::{MAX_UNCLOSED, blank};
use super::language::{Blocks, Language, PHP, RUBY, RUST};
use super::outline::{self, Function};
use crate::pattern;

/// Each word of a line may be looked for in the lines above. Past these, a line is data.
const MAX_WORDS: usize = 1000;
const MAX_BINDING_BYTES: usize = 2000;

#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub language: &'static Language,
    pub text: String,
    /// `text` without comments and string contents.
    code: String,
    starts: Vec<usize>,
    pub functions: Vec<Function>,
    globals: OnceLock<BTreeSet<String>>,
}

fn has_word(code: &str, name: &str) -> bool {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
}

impl SourceFile {
    pub fn read(path: &Path, fallback: &'static Language) -> Result<Self> {
        let text = host::files::read_text(path)?;
        let language = if path.extension().is_some() { Language::of(path) } else { fallback };
        let code = blank(&text, language);
        let starts = std::iter::once(0)
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .filter(|at| *at < text.len())
            .collect();
        let functions = outline::functions(&code, language);
        Ok(Self { path: path.into(), language, text, code, starts, functions, globals: OnceLock::new() })
    }

    pub fn line_count(&self) -> usize {
        self.starts.len()
    }

    fn slice<'a>(&self, text: &'a str, line: usize) -> &'a str {
        let Some(start) = line.checked_sub(1).and_then(|index| self.starts.get(index)) else { return "" };
        text[*start..self.starts.get(line).copied().unwrap_or(text.len())].trim_end()
    }

    /// Lines count from 1. One outside the file is empty.
    pub fn line(&self, line: usize) -> &str {
        self.slice(&self.text, line)
    }

    pub fn code(&self, line: usize) -> &str {
        self.slice(&self.code, line).trim_start()
    }

    /// False for a line that can never run: blank, a comment, a lone `else`.
    pub fn has_code(&self, line: usize) -> bool {
        let code = self.code(line);
        let is_indented = self.language.blocks == Blocks::Indented;
        !(matches!(code, "" | "else:" | "finally:" | "else" | "else {" | "} else {" | "<?php")
            || is_indented && code.starts_with(['g', 'n']) && pattern!("^(global|nonlocal) ").is_match(code))
    }

    /// The innermost function around a line.
    pub fn function_at(&self, line: usize) -> Option<&Function> {
        self.functions.iter().rfind(|function| (function.line..=function.end).contains(&line))
    }

    /// Functions called `name`, which may be qualified as `Type.name` or `Type::name`.
    pub fn functions_named(&self, name: &str) -> Vec<&Function> {
        let mut path: Vec<String> = name
            .split([':', '.'])
            .flat_map(|part| part.split_once('#').filter(|(owner, _)| !owner.is_empty()).map_or([part, ""], Into::into))
            .filter(|part| !part.is_empty())
            .map(Into::into)
            .collect();
        let Some(name) = path.pop() else { return Vec::new() };
        let is_module = |path: &[String]| path.last().is_some_and(|last| self.is_in_module(last));
        let fits = |function: &&Function| {
            let module = path.strip_suffix(function.owners.as_slice());
            function.name == name && (function.owners.ends_with(&path) || module.is_some_and(is_module))
        };
        self.functions.iter().filter(fits).filter(|function| !self.is_signature(function)).collect()
    }

    /// Whether it only declares one of a function's typings, and never runs.
    fn is_signature(&self, function: &Function) -> bool {
        let above = (1..function.line).rev().map(|line| self.code(line)).filter(|code| !code.is_empty());
        let mut decorators = above.take_while(|code| code.starts_with('@'));
        self.language.blocks == Blocks::Indented
            && decorators.any(|code| pattern!(r"^@(?:[A-Za-z0-9_]+\.)*overload$").is_match(code))
    }

    /// A function's qualified name, unless another of the file answers to it too.
    pub fn sole_name(&self, function: &Function) -> Option<String> {
        let name = [function.owners.as_slice(), std::slice::from_ref(&function.name)].concat().join(".");
        (self.functions_named(&name) == [function]).then_some(name)
    }

    /// The function that the number of its header stands for: where that line runs once and not at each call, or
    /// where others of the file have the function's name.
    pub fn defined_by(&self, line: usize) -> Option<&Function> {
        let function = self.function_at(line).filter(|function| function.line == line)?;
        let is_meant = match self.language.blocks {
            Blocks::Braces => {
                self.sole_name(function).is_none()
                    || function.end > line && self.functions_named(&function.name).len() > 1
            }
            _ => function.end > self.statement_end(line),
        };
        is_meant.then_some(function)
    }

    /// Whether a debugger could put this word in front of the file's functions: its own name, its folder's or its
    /// package's.
    fn is_in_module(&self, word: &str) -> bool {
        let folder = self.path.ancestors().skip(1).filter_map(Path::file_name).find(|name| *name != "src");
        let is_word = |name: &std::ffi::OsStr| name.to_string_lossy().replace('-', "_") == word || name == word;
        let package = || pattern!(r"(?m)^package +(?:[A-Za-z0-9_]+\.)*([A-Za-z0-9_]+)").captures(&self.code);
        self.path.file_stem().into_iter().chain(folder).any(is_word) || package().is_some_and(|found| &found[1] == word)
    }

    /// The names that a line uses, in order: not fields, and not what it calls. Names inside `{}` in a string count,
    /// since format strings read them.
    pub fn names(&self, line: usize) -> Vec<&str> {
        let (text, code) = (self.line(line), self.slice(&self.code, line));
        let mut names = Vec::new();
        let word = pattern!(r"@{0,2}[$A-Za-z_\x{80}-\x{10FFFF}][$0-9A-Za-z_\x{80}-\x{10FFFF}]*");
        for name in word.find_iter(text).take(MAX_WORDS) {
            let (before, after) = (&text[..name.start()], &text[name.end()..]);
            let is_code = code.get(name.range()) == Some(name.as_str());
            let is_field =
                before.ends_with('.') && !before.ends_with("..") || before.ends_with("->") || before.ends_with("::");
            let is_called =
                after.starts_with('(') || after.starts_with("!(") || after.starts_with("![") || after.starts_with("::");
            let in_number = before.ends_with(|c: char| c.is_ascii_digit());
            if self.can_be_variable(name.as_str(), line, is_code || before.ends_with('{'))
                && !is_field
                && !in_number
                && !is_called
                && !names.contains(&name.as_str())
            {
                names.push(name.as_str());
            }
            if names.len() == 64 {
                break;
            }
        }
        names
    }

    fn can_be_variable(&self, name: &str, line: usize, is_code: bool) -> bool {
        match self.language {
            language if language == &PHP => {
                name.starts_with('$') && name.len() > 1 || is_code && self.globals().contains(name)
            }
            // Reading any other word would call the method of that name.
            language if language == &RUBY => {
                is_code && (name.starts_with(['@', '$']) || self.globals().contains(name) || self.is_bound(name, line))
            }
            _ => is_code && name != "$",
        }
    }

    /// Whether a name is a parameter, or is assigned to, in the function around a line and not below it.
    fn is_bound(&self, name: &str, line: usize) -> bool {
        let first = self.function_at(line).map_or(1, |function| function.line);
        let binders = pattern!(
            r"^def [^ (]+(.*)|(?:do|\{) *\|([^|]*)\||^for (.*) in |=> ([a-z_]+)$|(?:^|[ (])([a-z_][A-Za-z0-9_, ]*) [-+*/|&]*= "
        );
        let lines = (first.max(line.saturating_sub(300))..=line).map(|at| self.code(at));
        let starts = lines.map(|code| &code[..code.floor_char_boundary(MAX_BINDING_BYTES)]);
        let mut bindings = starts.filter(|code| code.contains(name)).flat_map(|code| binders.captures_iter(code));
        bindings.any(|found| found.iter().skip(1).flatten().any(|names| has_word(names.as_str(), name)))
    }

    /// Names that are given a value outside any function or type.
    pub fn globals(&self) -> &BTreeSet<String> {
        self.globals.get_or_init(|| {
            let definitions = (self.language.global)().captures_iter(&self.code).filter(|found| {
                !found[0].starts_with(['u', 't']) || !pattern!("^(use|using|type|typedef) ").is_match(&found[0])
            });
            let line = |at: usize| self.starts.partition_point(|start| *start <= at);
            // Both come in the order of the file, so each function is passed once.
            let (mut functions, mut covered) = (self.functions.iter().peekable(), 0);
            let mut is_in_function = |line: usize| {
                while let Some(function) = functions.next_if(|function| function.line <= line) {
                    covered = covered.max(function.end);
                }
                line <= covered
            };
            // Ruby's are set in methods.
            let definitions =
                definitions.filter(|found| self.language == &RUBY || !is_in_function(line(found.get_match().start())));
            definitions.filter_map(|found| Some(found.get(1)?.as_str().trim().to_owned())).collect()
        })
    }

    /// Whether a local has yet to get its first value when `line` is about to run. It holds garbage until then.
    /// A loop's own variable is unset only when the program `is_arriving` from above.
    pub fn is_unset(&self, name: &str, line: usize, is_arriving: bool) -> bool {
        let Some(function) =
            self.function_at(line).filter(|_| self.language.has_unset_locals || self.language == &RUBY)
        else {
            return false;
        };
        match (function.line..=function.end).find(|at| self.mentions(*at, name)) {
            Some(first) if first == line => {
                // The type around a function may open on its line too.
                let code = self.code(line);
                let own = code.find(&function.name).filter(|_| line == function.line).map_or(code, |at| &code[at..]);
                let in_body = own.split_once('{').is_some_and(|(header, _)| !has_word(header, name));
                (first > self.body_start(function) || in_body)
                    && (is_arriving || !self.is_loop(line))
                    && !self.code(line).starts_with("static")
            }
            Some(first) => first > line && first > self.body_start(function) && !self.code(first).starts_with("static"),
            None => false,
        }
    }

    /// Like [`Self::is_unset`], for a name that may be a global or a member and not a local at all.
    pub fn is_declared_later(&self, name: &str, line: usize) -> bool {
        let first = self
            .function_at(line)
            .and_then(|function| (function.line..=function.end).find(|at| self.mentions(*at, name)));
        let declares = pattern!(r"(?-u)^(?:for *\(?)? *(?:let |[A-Za-z_][\w:<>, ]*[\w>][ *&]+\w+ *[=;,\[({:]|\w+ in )");
        let is_declaration =
            |code: &str| declares.is_match(code) && !code.starts_with("return") && !code.starts_with("else");
        let is_left_of_value = |code: &str| {
            code.split([';']).next().is_some_and(|code| {
                code.split(',').any(|part| part.split('=').next().is_some_and(|left| left.contains(name)))
            })
        };
        self.is_unset(name, line, true)
            && first.is_some_and(|first| is_declaration(self.code(first)) && is_left_of_value(self.code(first)))
    }

    /// The first line at which a native debugger knows a local that is declared at or below `line`, if it does not there.
    pub fn later_scope(&self, name: &str, line: usize) -> Option<usize> {
        let function = self.function_at(line).filter(|_| self.language.has_unset_locals)?;
        let first = (line..=function.end).find(|at| self.mentions(*at, name))?;
        let is_bound = self.language == &RUST && pattern!(r"^(?:let|for|if let|while let) ").is_match(self.code(first));
        if !self.is_unset(name, line, true) || !is_bound && !self.is_declared_later(name, line) {
            return None;
        }
        if self.language != &RUST {
            // C's are known throughout their block.
            let braces = |at| self.code(at).matches('{').count() as i64 - self.code(at).matches('}').count() as i64;
            let is_nested = (line.max(function.entry + 1)..first).map(braces).sum::<i64>() > 0 || self.is_loop(first);
            return (is_nested && first > line).then_some(first);
        }
        let end = match self.code(first).starts_with("let ") {
            true => {
                let close = |line| self.closing_line(line, &['(', '[', '{'], &[')', ']', '}']);
                std::iter::successors(close(first), |end| close(end + 1)).find(|end| self.code(*end).ends_with(';'))
            }
            false => (first..function.end).find(|at| self.code(*at).ends_with('{')),
        };
        (end? + 1..=function.end).find(|at| self.has_code(*at))
    }

    /// A statement's text on one line, however many it takes.
    pub fn statement(&self, line: usize) -> String {
        let lines = (line..=self.statement_end(line)).take(12).map(|line| self.line(line).trim());
        lines.collect::<Vec<_>>().join(" ").replace("( ", "(").replace(" )", ")")
    }

    /// Whether Python comes back to this line before its statement is done.
    pub fn is_revisited(&self, line: usize) -> bool {
        let code = self.code(line);
        !self.is_loop(line) && (self.statement_end(line) > line || code.contains("with ") || code.contains(" for "))
    }

    /// Whether a local was made by the compiler or a macro, as `iter` is for a Rust `for`.
    pub fn is_generated(&self, name: &str, line: usize) -> bool {
        let is_suspect = self.language.has_unset_locals && (self.language == &RUST || name.starts_with("__"));
        let function = self.function_at(line).filter(|_| is_suspect && !name.starts_with('('));
        function.is_some_and(|function| !(function.line..=function.end).any(|line| self.mentions(line, name)))
    }

    pub fn mentions(&self, line: usize, name: &str) -> bool {
        has_word(self.code(line), name)
    }

    /// The line on which the statement that starts on `line` closes its brackets. A block is no part of it.
    pub fn statement_end(&self, line: usize) -> usize {
        self.statement_close(line).unwrap_or(line)
    }

    fn statement_close(&self, line: usize) -> Option<usize> {
        let pairs = if self.language.blocks == Blocks::Indented { 3 } else { 2 };
        let close = |line| self.closing_line(line, &['(', '[', '{'][..pairs], &[')', ']', '}'][..pairs]);
        // A loop's header needs no brackets in Rust, Go or Swift, and goes on at an operator.
        let goes_on = |end: &usize| {
            let (code, next) = (self.code(*end), self.code(end + 1));
            ["&&", "||", "."].iter().any(|operator| code.ends_with(operator) || next.starts_with(operator))
                && self.language.blocks == Blocks::Braces
                && !code.ends_with(['{', '}', ';'])
                && self.is_loop(line)
        };
        std::iter::successors(close(line), |end| goes_on(end).then(|| close(end + 1).unwrap_or(end + 1))).last()
    }

    fn closing_line(&self, line: usize, openers: &[char], closers: &[char]) -> Option<usize> {
        let mut open = 0;
        let closes = |at: &usize| {
            let code = self.code(*at);
            open += code.matches(openers).count() as i64 - code.matches(closers).count() as i64;
            open <= 0 && !code.ends_with('\\')
        };
        (line..=self.line_count()).find(closes)
    }

    /// The line at which a debugger can stop for this one. Python and PHP stop only where a statement starts.
    pub fn stopping_line(&self, line: usize) -> usize {
        match self.language {
            language if language.blocks == Blocks::Indented => self.statement_holding(line),
            language if language == &PHP => self.continued_from(line),
            _ => line,
        }
    }

    /// Goes up while an operator or a bracket joins a line to the one above. A closure's line runs on its own.
    fn continued_from(&self, line: usize) -> usize {
        let above = |line: &usize| {
            let above = (1..*line).rfind(|above| !self.code(*above).is_empty())?;
            let is_joined = pattern!(r"[,(\[=.?&|+*]$|=>$|(?-u:\b)match *\(.*\{$").is_match(self.code(above))
                || pattern!(r"^(?:[.:)\]&|*]|->|\?[^>]|[-+] )").is_match(self.code(*line));
            (is_joined && !self.mentions(*line, "fn") && !self.mentions(*line, "function")).then_some(above)
        };
        let start = std::iter::successors(Some(line), above).last();
        start.filter(|start| !self.code(*start).starts_with('}')).unwrap_or(line)
    }

    /// The start of the statement that a line is part of. A line of a comprehension or lambda runs on its own.
    pub fn statement_holding(&self, line: usize) -> usize {
        let from = self.function_at(line).map_or(1, |function| function.line);
        let (mut start, mut unclosed) = (from, 0);
        loop {
            let close = self.statement_close(start);
            unclosed += usize::from(close.is_none());
            match close.unwrap_or(start) {
                end if end >= line => break,
                _ if unclosed > MAX_UNCLOSED => return line,
                end => start = end + 1,
            }
        }
        let has_inner_code =
            (start + 1..=self.statement_end(start)).any(|at| self.mentions(at, "for") || self.mentions(at, "lambda"));
        if has_inner_code { line } else { start }
    }

    /// The lines on which a statement starts.
    pub fn statements(&self) -> Vec<usize> {
        let next = |from: usize| (from..=self.line_count()).find(|line| self.has_code(*line));
        let mut unclosed = 0;
        // A callback's body is inside the brackets of a call, and is statements of its own.
        let mut end = |line: usize| {
            let close = if unclosed > MAX_UNCLOSED { None } else { self.statement_close(line) };
            unclosed += usize::from(close.is_none());
            let last = close.unwrap_or(line);
            (line..last)
                .find(|at| self.language.blocks != Blocks::Indented && self.code(*at).ends_with('{'))
                .unwrap_or(last)
        };
        std::iter::successors(next(1), |line| next(end(*line) + 1)).collect()
    }

    /// The last line of the block that the statement on `line` heads.
    pub fn block_end(&self, line: usize) -> usize {
        let header = self.statement_end(line);
        let below = || (header + 1..=self.line_count()).filter(|line| !self.code(*line).is_empty());
        let indent = |line: usize| self.line(line).len() - self.line(line).trim_start().len();
        let opener = std::iter::once(header)
            .chain(below().take(1))
            .find(|at| self.code(*at).ends_with('{') && (*at == header || self.code(*at) == "{"));
        match opener.filter(|_| self.language.blocks == Blocks::Braces) {
            Some(opener) => self.closing_line(opener, &['{'], &['}']).unwrap_or(opener),
            // A body without braces is known by its indentation, as Python's is.
            None => below().take_while(|at| indent(*at) > indent(line)).last().unwrap_or(header),
        }
    }

    pub fn is_loop(&self, line: usize) -> bool {
        pattern!(
            r"(?-u)^(?:async |'\w+: )?(?:for|foreach|while|until|loop|do)\b|\.(?:each\w*|times|upto)\b[\w(). ]* do\b"
        )
        .is_match(self.code(line))
    }

    /// Whether a loop both begins and ends on a line.
    pub fn holds_whole_loop(&self, line: usize) -> bool {
        let code = self.code(line);
        let has_inner_loop = match self.language.blocks {
            Blocks::Ended => {
                pattern!(r"[^= ] +(?:while|until) |\.(?:each[a-z_]*|times|upto)[^{]*\{.*\}$").is_match(code)
            }
            _ => pattern!(r"[{;)] *(?:for|foreach|while)[ (].*[;}]$").is_match(code),
        };
        (self.is_loop(line) || has_inner_loop) && self.block_end(line) == line
    }

    /// The last line of a function's header.
    pub fn body_start(&self, function: &Function) -> usize {
        let opens = |line: &usize| match self.language.blocks {
            Blocks::Braces => self.code(*line).contains('{'),
            Blocks::Indented => self.code(*line).ends_with(':'),
            Blocks::Ended => self.statement_end(function.line) == *line,
        };
        (function.line..=function.end).find(opens).unwrap_or(function.line)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    fn ruby(text: &str) -> SourceFile {
        let file = tempfile::Builder::new().suffix(".rb").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        SourceFile::read(file.path(), &RUBY).unwrap()
    }

    #[test]
    fn a_long_line_of_words_is_not_read_again_for_each() {
        let file = ruby(&format!("words = %w[{}]\nputs words\n", "ab ".repeat(20_000)));
        let start = Instant::now();
        assert_eq!([file.names(1), file.names(2)], [["words"]; 2]);
        assert!(start.elapsed() < Duration::from_secs(10));
    }

    #[test]
    fn many_brackets_that_never_close_are_not_each_read_to_the_end() {
        let file = ruby(&format!("f(1,\n2)\n__END__\n{}", ":(\n".repeat(20_000)));
        let start = Instant::now();
        assert_eq!(file.statements()[..3], [1, 3, 4]);
        assert!(start.elapsed() < Duration::from_secs(10));
    }
}
