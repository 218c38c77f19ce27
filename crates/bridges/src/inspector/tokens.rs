//! JavaScript and TypeScript as tokens, for two questions that V8 does not answer: which `let` and `const` have no value
//! yet, and what an expression is without its types.

use std::ops::Range;

use crate::pattern;

#[derive(Clone, Copy)]
struct Token<'a> {
    at: usize,
    text: &'a str,
    starts_line: bool,
}

impl Token<'_> {
    fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphanumeric() || "_$#".contains(c))
    }

    fn ends_operand(&self) -> bool {
        let is_keyword = pattern!("^(?:typeof|void|await|yield|return|new|delete|case|else|in|of|instanceof)$");
        let is_literal = self.text.len() > 1 && self.text.starts_with(['"', '\'', '`', '/']);
        is_literal
            || matches!(self.text, ")" | "]" | "}" | "++" | "--")
            || self.is_word() && !is_keyword.is_match(self.text)
    }

    fn nesting(&self) -> i32 {
        i32::from(matches!(self.text, "(" | "[" | "{")) - i32::from(matches!(self.text, ")" | "]" | "}"))
    }
}

/// The length of the template that `code` starts with.
fn template_length(code: &str) -> usize {
    // For each template or brace that is open, whether it is a template.
    let (mut open, mut chars) = (vec![true], code.char_indices().skip(1).peekable());
    while let Some((at, c)) = chars.next() {
        match (open.last() == Some(&true), c) {
            (true, '\\') => drop(chars.next()),
            (true, '$') => open.extend(chars.next_if(|(_, next)| *next == '{').map(|_| false)),
            (true, '`') | (false, '}') => drop(open.pop()),
            (false, '`' | '{') => open.push(c == '`'),
            (false, '\'' | '"') => {
                // A quote that no other closes on its line is in a regular expression.
                let end = at
                    + pattern!(r#"^(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"#)
                        .find(&code[at..])
                        .map_or(0, |text| text.end());
                while chars.next_if(|(next, _)| *next < end).is_some() {}
            }
            _ => {}
        }
        if open.is_empty() {
            return at + 1;
        }
    }
    code.len()
}

fn tokens(code: &str) -> Vec<Token<'_>> {
    let gap = pattern!(r"^(?:[ \t\r\n]|//[^\n]*|/\*(?s:.*?)\*/)*");
    let plain = pattern!(
        r#"^(?:[A-Za-z0-9_$#[^\x00-\x7f]]+|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[=!]==?|=>|\+\+|--|&&|\|\||\.\.\.|(?s:.))"#
    );
    let expression = pattern!(r"^/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])+/");
    let (mut found, mut end) = (Vec::<Token>::new(), 0);
    loop {
        let at = end + gap.find(&code[end..]).map_or(0, |gap| gap.end());
        let (rest, starts_line) = (&code[at..], code[end..at].contains('\n'));
        let may_be_expression = rest.starts_with('/') && !found.last().is_some_and(Token::ends_operand);
        let token = may_be_expression.then(|| expression.find(rest)).flatten().or_else(|| plain.find(rest));
        let Some(token) = token else { return found };
        end = at + if rest.starts_with('`') { template_length(rest) } else { token.end() };
        found.push(Token { at, text: &code[at..end], starts_line });
    }
}

/// For each token, the index of the bracket that closes those around it. For an opening one, that of its own.
fn closers(tokens: &[Token]) -> Vec<usize> {
    let (mut closers, mut open) = (vec![0; tokens.len()], Vec::new());
    for (at, token) in tokens.iter().enumerate().rev() {
        open.extend((token.nesting() < 0).then_some(at));
        closers[at] = if token.nesting() > 0 { open.pop() } else { open.last().copied() }.unwrap_or(tokens.len());
    }
    closers
}

/// The names that the declaration after a `let` or `const` binds, each with the index of the token that ends its part.
fn bound<'a>(tokens: &[Token<'a>], closers: &[usize], mut at: usize) -> Vec<(&'a str, usize)> {
    let mut found = Vec::new();
    let after = |at: usize| if tokens[at].nesting() > 0 { closers[at] + 1 } else { at + 1 };
    while at < tokens.len() {
        let target = at..after(at).min(tokens.len());
        at = target.end;
        let ends = |at: usize| {
            let is_new_statement = tokens[at].starts_line && tokens[at].is_word() && tokens[at - 1].ends_operand();
            matches!(tokens[at].text, "," | ";") || tokens[at].nesting() < 0 || is_new_statement
        };
        while at < tokens.len() && !ends(at) {
            at = after(at);
        }
        // In a pattern, a word may also be a key or a default value.
        let is_name = |at: &usize| {
            let is_key = tokens.get(at + 1).is_some_and(|next| next.text == ":");
            let starts_item = matches!(tokens[at - 1].text, "{" | "[" | "," | ":" | "...");
            tokens[*at].is_word() && (target.len() == 1 || starts_item && !is_key)
        };
        found.extend(target.clone().filter(is_name).map(|name| (tokens[name].text, at)));
        if tokens.get(at).is_none_or(|token| token.text != ",") {
            break;
        }
        at += 1;
    }
    found
}

/// The `let` and `const` of a function whose declarations have yet to finish at an offset in its text. V8 gives such a
/// variable as undefined, or with its value from a loop's last round.
pub fn undeclared(function: &str, offset: usize) -> Vec<&str> {
    let tokens = tokens(function);
    let (closers, here) = (closers(&tokens), tokens.partition_point(|token| token.at < offset));
    // Each name in scope, with where its scope starts and whether its declaration is still to finish.
    let (mut open, mut names) = (Vec::new(), Vec::<(&str, usize, bool)>::new());
    for (at, token) in tokens.iter().enumerate() {
        match token.nesting() {
            1 => open.push(at),
            -1 => drop(open.pop()),
            _ => {}
        }
        let has_target = || tokens.get(at + 1).is_some_and(|next| next.is_word() || matches!(next.text, "{" | "["));
        if !matches!(token.text, "let" | "const") || !has_target() || at > 0 && tokens[at - 1].text == "." {
            continue;
        }
        let mut scope: Range<usize> = open.last().map_or(0, |open| open + 1)..closers[at];
        if open.last().is_some_and(|open| tokens[*open].text == "(") {
            // What a `for` declares is in scope in its body.
            let body = (scope.end + 1..tokens.len()).find(|at| matches!(tokens[*at].text, "{" | ";"));
            scope.end = body.map_or(tokens.len(), |at| if tokens[at].text == "{" { closers[at] } else { at });
        }
        if scope.contains(&here) || scope.end == here {
            names.extend(
                bound(&tokens, &closers, at + 1).into_iter().map(|(name, end)| (name, scope.start, here < end)),
            );
        }
    }
    names.sort_by_key(|(name, start, _)| (*name, std::cmp::Reverse(*start)));
    names.dedup_by_key(|(name, ..)| *name);
    names.into_iter().filter(|(.., is_ahead)| *is_ahead).map(|(name, ..)| name).collect()
}

/// Without TypeScript's `as T`, `satisfies T` and `value!`, none of which is JavaScript.
pub fn without_types(expression: &str) -> String {
    let (tokens, mut plain, mut copied) = (tokens(expression), String::new(), 0);
    let mut at = 1;
    while let Some(token) = tokens.get(at) {
        let follows_operand = tokens[at - 1].ends_operand()
            || tokens[at - 1].text == "!" && copied == token.at.min(tokens[at - 1].at + 1);
        at += 1;
        if !follows_operand || !matches!(token.text, "!" | "as" | "satisfies") || token.starts_line {
            continue;
        }
        let mut depth = 0;
        while let Some(next) = tokens.get(at).filter(|_| token.text != "!") {
            let is_type = next.is_word() || next.text.starts_with(['"', '\'']) || matches!(next.text, "." | "|" | "&");
            let step = next.nesting() + i32::from(next.text == "<") - i32::from(next.text == ">");
            if depth == 0 && !is_type && step <= 0 {
                break;
            }
            (depth, at) = (depth + step, at + 1);
        }
        plain += &expression[copied..token.at];
        copied = tokens[at - 1].at + tokens[at - 1].text.len();
    }
    plain + &expression[copied..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_declaration_counts_from_its_end_and_in_its_own_block() {
        let ahead = |code: &str| undeclared(&code.replace('@', ""), code.find('@').unwrap()).join(" ");
        assert_eq!(ahead("(a) { const x = 1, y = @f(x, `}${'{'}`); let { p: q, r = x } = a }"), "q r y");
        assert_eq!(ahead("() { { const x = /[{]/\n @f(x) } const x = 2; { let z } }"), "");
        assert_eq!(ahead("() { for (const x of xs) { @f(x); const y = 1 } const x = 2 }"), "y");
        assert_eq!(ahead("() { for (let i = 0; i < 2; @i++) { const y = 1 } }"), "");
    }

    #[test]
    fn a_key_called_const_declares_nothing() {
        let code = "(x) { return { const: f(x), x } }";
        assert_eq!(undeclared(code, code.find('f').unwrap()), [""; 0]);
    }

    #[test]
    fn types_go_and_javascript_stays() {
        for (typed, plain) in [
            ("(b as any)[0]", "(b )[0]"),
            ("(a as unknown as Map<string, number[]>).size > n!", "(a ).size > n"),
            ("keys[i]! as string", "keys[i] "),
            ("f(x as T[], !y, 'a as b', o.as, typeof !z, a != b)", "f(x , !y, 'a as b', o.as, typeof !z, a != b)"),
        ] {
            assert_eq!(without_types(typed), plain);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn no_code_panics(code in r"(const |let | as |\$\{|[(){}\[\]`'/\\é\n x,;!<>=]){0,24}", offset in 0..40usize) {
            let _ = (undeclared(&code, offset), without_types(&code));
        }
    }
}
