//! What the bridge must know of a PHP file and Xdebug does not tell: where each function's body starts, and what each
//! `try` catches.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::pattern;

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    line: usize,
}

struct Body {
    name: String,
    header: usize,
    first_statement: usize,
    /// The lines of its two braces, and the position of the first among the tokens.
    lines: RangeInclusive<usize>,
    opens_at: usize,
}

struct Guard {
    lines: RangeInclusive<usize>,
    tokens: RangeInclusive<usize>,
    /// For each `catch`, its classes in lower case, and whether it always throws the exception on.
    clauses: Vec<(Vec<String>, bool)>,
}

#[derive(Default)]
pub struct Outline {
    bodies: Vec<Body>,
    guards: Vec<Guard>,
    /// The lines of the keywords that can make a line run again.
    loops: Vec<usize>,
    /// The lines that throw on what their `catch` caught.
    pub rethrows: Vec<usize>,
    /// The lines that start with `return`.
    pub returns: Vec<usize>,
    /// The lines that hold `if (…) return …;`, which is two statements.
    pub early_returns: Vec<usize>,
}

impl Outline {
    pub fn of(source: &str) -> Self {
        let tokens = tokens(source);
        let mut file = File { ends: ends(&tokens), tokens, namespace: String::new(), imports: HashMap::new() };
        let (mut outline, mut class_end) = (Self::default(), 0);
        for at in 0..file.tokens.len() {
            match file.text(at).to_ascii_lowercase().as_str() {
                _ if at > 0 && matches!(file.text(at - 1), "->" | "::") => {}
                "namespace" => {
                    file.namespace = file.text(at + 1).trim_matches('{').to_lowercase();
                    file.imports.clear();
                }
                "class" | "trait" | "enum" => {
                    class_end = class_end.max(file.block_after(at).map_or(0, |open| file.ends[open]));
                }
                "use" if at > class_end && file.text(at + 1) != "(" => file.import(at + 1),
                "function" => outline.bodies.extend(file.body(at)),
                "try" if file.text(at + 1) == "{" => outline.guards.push(file.guard(at + 1, &mut outline.rethrows)),
                "return" if at == 0 || file.line(at - 1) < file.line(at) => outline.returns.push(file.line(at)),
                "for" | "foreach" | "while" | "do" | "goto" => outline.loops.push(file.line(at)),
                "if" if file.is_early_return(at) => outline.early_returns.push(file.line(at)),
                _ => {}
            }
        }
        outline
    }

    /// The line of the first statement of the function whose header is on, or soon after, `line`.
    pub fn first_statement(&self, name: &str, line: usize) -> Option<usize> {
        let later = || self.bodies.iter().filter(|body| *body.lines.start() >= line);
        let named = later().find(|body| body.name.eq_ignore_ascii_case(name));
        later().find(|body| body.header == line && body.name.is_empty()).or(named).map(|body| body.first_statement)
    }

    /// Whether the line is in a function, and no call of that can reach it twice.
    pub fn runs_once(&self, line: usize) -> bool {
        let innermost = self.bodies.iter().rfind(|body| body.lines.contains(&line));
        innermost.is_some_and(|body| !self.loops.iter().any(|start| (*body.lines.start()..=line).contains(start)))
    }

    pub fn is_in_try(&self, line: usize) -> bool {
        self.guards.iter().any(|guard| guard.lines.contains(&line))
    }

    /// Whether an exception of these classes, in lower case, ends in the function that is running `line`.
    pub fn catches(&self, line: usize, classes: &[String]) -> bool {
        let is_in_closure = |guard: &Guard| {
            let is_around = |body: &&Body| *body.lines.start() < line && line < *body.lines.end();
            self.bodies.iter().filter(is_around).any(|body| guard.tokens.contains(&body.opens_at))
        };
        self.guards.iter().filter(|guard| guard.lines.contains(&line) && !is_in_closure(guard)).any(|guard| {
            let taker = guard.clauses.iter().find(|(caught, _)| caught.iter().any(|class| classes.contains(class)));
            taker.is_some_and(|(_, throws_on)| !throws_on)
        })
    }
}

struct File<'a> {
    tokens: Vec<Token<'a>>,
    ends: Vec<usize>,
    namespace: String,
    imports: HashMap<String, String>,
}

impl File<'_> {
    fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    fn line(&self, at: usize) -> usize {
        self.tokens.get(at).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    /// The brace that opens the body of the header at `at`.
    fn block_after(&self, mut at: usize) -> Option<usize> {
        for _ in 0..200 {
            match self.text(at) {
                "{" => return Some(at),
                ";" | "" | ")" | "}" => return None,
                _ => at = self.ends[at] + 1,
            }
        }
        None
    }

    fn is_early_return(&self, at: usize) -> bool {
        let after = self.ends.get(at + 1).map_or(at, |close| close + 1);
        let first = after + usize::from(self.text(after) == "{");
        let on_line = (at..self.tokens.len()).take_while(|later| self.line(*later) == self.line(at));
        self.text(first) == "return"
            && self.line(first) == self.line(at)
            && (at == 0 || self.line(at - 1) < self.line(at))
            && on_line.filter(|later| self.text(*later) == ";").count() == 1
    }

    fn body(&self, at: usize) -> Option<Body> {
        let open = self.block_after(at)?;
        Some(Body {
            name: self.text(at + 1).trim_matches('(').into(),
            header: self.line(at),
            first_statement: self.line(open + 1),
            lines: self.line(open)..=self.line(self.ends[open]),
            opens_at: open,
        })
    }

    /// Reads `A\B, C as D` or `A\{B, C as D}`.
    fn import(&mut self, mut at: usize) {
        let mut prefix = String::new();
        loop {
            let word = self.text(at).trim_start_matches('\\').to_lowercase();
            match word.as_str() {
                "" | ";" | "}" | "function" | "const" | "use" => return,
                "," | "{" => {}
                _ if self.text(at + 1) == "{" => prefix = word,
                _ => {
                    // The next `use` is no alias: it must end this one, or each would be read to the end of the file.
                    let is = |at: usize, word: &str| self.text(at).eq_ignore_ascii_case(word);
                    at += if is(at + 1, "as") && !is(at + 2, "use") { 2 } else { 0 };
                    let alias = self.text(at).rsplit('\\').next().unwrap_or_default().to_lowercase();
                    self.imports.insert(alias, format!("{prefix}{word}"));
                }
            }
            at += 1;
        }
    }

    fn resolve(&self, name: &str) -> String {
        let name = name.to_lowercase();
        let (head, tail) = name.split_at(name.find('\\').unwrap_or(name.len()));
        let whole = match self.imports.get(head) {
            _ if head.is_empty() => tail.into(),
            Some(imported) => format!("{imported}{tail}"),
            None => format!("{}\\{name}", self.namespace),
        };
        whole.trim_start_matches('\\').into()
    }

    fn guard(&self, open: usize, rethrows: &mut Vec<usize>) -> Guard {
        let (close, mut clauses) = (self.ends[open], Vec::new());
        let mut at = close + 1;
        while self.text(at).eq_ignore_ascii_case("catch")
            && self.text(at + 1) == "("
            && let Some(block) = Some(self.ends[at + 1] + 1).filter(|block| self.text(*block) == "{")
        {
            let (end, variable) = (self.ends[block], self.text(block.saturating_sub(2)));
            let classes = (at + 2..block - 1).map(|at| self.text(at)).filter(|word| !word.starts_with('$'));
            let last: Vec<&str> = (end.saturating_sub(4)..end).map(|at| self.text(at)).collect();
            let throws_on = matches!(last[..], [";" | "{" | "}", "throw", thrown, ";"] if thrown == variable)
                && !(block..end).any(|at| matches!(self.text(at), "return" | "continue" | "break"));
            rethrows.extend(throws_on.then(|| self.line(end - 2)));
            clauses.push((classes.map(|class| self.resolve(class)).collect(), throws_on));
            at = end + 1;
        }
        Guard { lines: self.line(open + 1)..=self.line(close.saturating_sub(1)), tokens: open..=close, clauses }
    }
}

/// For each token, where the bracket that it opens is closed, or else its own position.
fn ends(tokens: &[Token]) -> Vec<usize> {
    let (mut ends, mut open): (Vec<usize>, _) = ((0..tokens.len()).collect(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        match token.text {
            "{" | "(" => open.push(at),
            "}" | ")" => open.pop().into_iter().for_each(|start| ends[start] = at),
            _ => {}
        }
    }
    ends
}

/// Words, variables and the punctuation that gives structure. Comments, strings and HTML are left out.
fn tokens(source: &str) -> Vec<Token<'_>> {
    let piece = pattern!(
        r#"(?sx) /\*.*?\*/ | \#\[ | (?://|\#) (?:[^\n?]|\?+[^\n?>])* | \?> | <<<[\ \t]*['"]?[A-Za-z0-9_]+['"]?
        | '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | -> | :: | [{}();,] | [$\\A-Za-z0-9_[^\x00-\x7f]]+"#
    );
    let after_html = |from: usize| source[from..].find("<?").map_or(source.len(), |found| from + found + 2);
    let (mut tokens, mut at, mut line, mut counted) = (Vec::new(), after_html(0), 1, 0);
    while let Some(found) = piece.find_at(source, at) {
        let text = found.as_str();
        (line, counted) = (line + source[counted..found.start()].matches('\n').count(), found.start());
        at = found.end();
        if text == "?>" {
            at = after_html(at);
        } else if let Some(label) = text.strip_prefix("<<<") {
            at += heredoc_length(&source[at..], label.trim_matches([' ', '\t', '\'', '"']));
        } else if !text.starts_with(['/', '#', '\'', '"']) {
            tokens.push(Token { text, line });
        }
    }
    tokens
}

fn heredoc_length(rest: &str, label: &str) -> usize {
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        match line.trim_start().strip_prefix(label) {
            Some(after) if length > 0 && !after.starts_with(|c: char| c.is_alphanumeric() || c == '_') => {
                return length + line.len() - after.len();
            }
            _ => length += line.len(),
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SOURCE: &str = r#"<p>it's {</p><?php
namespace App;
use Lib\{Gone, Late as Slow};
function work(
    $a = "}", // don't }
) {
    try { /* first */
        guarded(<<<TEXT
            } catch (\Error $e) { '
            TEXT);
        $later = function () {
            deferred();
        };
    } catch (Slow | Exception $e) {
        handling();
    } catch (\Throwable $e) {
        throw $e;
    }
}"#;

    #[test]
    fn a_catch_is_found_by_phps_rules_for_names_and_scopes() {
        let line = |text: &str| SOURCE.lines().position(|line| line.contains(text)).unwrap() + 1;
        let outline = Outline::of(SOURCE);
        let catches = |text: &str, class: &str| outline.catches(line(text), &[class.into(), "throwable".into()]);
        assert!(catches("guarded", "lib\\late") && catches("guarded", "app\\exception"));
        assert!(!catches("guarded", "exception") && !catches("guarded", "error"));
        assert!(!catches("deferred", "lib\\late") && !catches("handling", "lib\\late"));
        assert_eq!(outline.rethrows, [line("throw $e")]);
        assert_eq!(outline.first_statement("work", line("function work")), Some(line("first")));
    }

    #[test]
    fn an_unfinished_import_ends_at_the_next() {
        let tokens = tokens("<?php use A as use B as C;");
        let mut file = File { ends: ends(&tokens), tokens, namespace: String::new(), imports: HashMap::new() };
        file.import(2);
        assert!(file.imports.contains_key("a") && !file.imports.contains_key("c"));
    }

    #[test]
    fn an_unfinished_catch_takes_no_later_block() {
        let outline = Outline::of(&format!("<?php {}", "try {} catch ".repeat(3)));
        assert_eq!(outline.guards.iter().map(|guard| guard.clauses.len()).collect::<Vec<_>>(), [0; 3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_has_an_outline(text in r#"(try ?\{|catch |\}catch\(|function |use |class |throw \$e;|<<<é?A\n|A|\?>|<\?|[{}();'"\\\né ]){0,30}"#) {
            let lines = text.matches('\n').count() + 1;
            let outline = Outline::of(&format!("<?php {text}"));
            prop_assert!(outline.bodies.iter().all(|body| body.first_statement <= lines));
        }
    }
}
