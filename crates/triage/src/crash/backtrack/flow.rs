//! Which lines of a function can have run before another, going by how its blocks are indented.

use debugger::pattern;
use debugger::source::SourceFile;
use debugger::source::language::Blocks;

use crate::syntax;

fn indent(file: &SourceFile, line: usize) -> usize {
    let margin = file.line(line).chars().take_while(|c| c.is_whitespace());
    margin.map(|c| if c == '\t' { 8 } else { 1 }).sum()
}

/// False for blank lines, directives, and a brace that only opens the block of the line above.
fn counts(file: &SourceFile, line: usize) -> bool {
    !matches!(file.code(line), "" | "{") && !file.code(line).starts_with('#')
}

/// The lines that head the blocks around a line, innermost first.
pub fn headers(file: &SourceFile, line: usize) -> impl Iterator<Item = usize> {
    let above = move |inner: &usize| {
        let level = indent(file, *inner);
        // A label may stand at the level of its `switch`.
        let is_its_switch = |at: usize| is_label(file, *inner) && indent(file, at) == level && is_switch(file, at);
        (1..*inner).rev().find(|at| counts(file, *at) && (indent(file, *at) < level || is_its_switch(*at)))
    };
    std::iter::successors(above(&line), above)
}

/// The line that opens the brackets which `line` closes, or else `line` itself.
pub fn opener(file: &SourceFile, line: usize) -> usize {
    let opens = |at: &usize| {
        counts(file, *at) && indent(file, *at) <= indent(file, line) && !file.code(*at).starts_with([')', ']', '}'])
    };
    (1..=line).rev().find(opens).unwrap_or(line)
}

fn is_switch(file: &SourceFile, line: usize) -> bool {
    pattern!(r"(?-u)^(?:switch|select)\b").is_match(file.code(line))
}

fn is_label(file: &SourceFile, line: usize) -> bool {
    let code = file.code(line);
    match file.language.name {
        "ruby" => pattern!(r"(?-u)^(?:when|in)\b").is_match(code),
        "rust" => code.contains(" =>") && !code.contains("match "),
        _ => pattern!(r"^(?:case(?-u:\b).*|default ?)(?::|->)").is_match(code),
    }
}

/// Whether the line starts a branch that the branch above it does not run into.
fn is_alternative(file: &SourceFile, line: usize) -> bool {
    let falls_in = match file.language.name {
        "go" => file.code(line - 1) == "fallthrough",
        "rust" | "dart" | "swift" => false,
        _ => file.language.blocks == Blocks::Braces && !file.code(line).contains(" -> "),
    };
    pattern!(r"(?-u)^(?:\} ?)?(?:else|elif|elsif|elseif)\b").is_match(file.code(line))
        || is_label(file, line) && !falls_in
}

/// A loop and a `try` may have an `else` too, which runs after them.
fn is_branch(file: &SourceFile, line: usize) -> bool {
    is_label(file, line)
        || pattern!(r"(?-u)(?:^(?:\} ?)?(?:else )?|= )(?:if|unless|elif|elsif|elseif)\b").is_match(file.code(line))
}

/// Whether what a branch's first line sets is in its body, as in `if (a) x = 1;`, and not in its condition.
fn sets_in_body(file: &SourceFile, line: usize) -> bool {
    let code = file.code(line);
    let condition = code.find('(').and_then(|open| syntax::bracketed(&code[open..]));
    is_label(file, line)
        || is_branch(file, line)
            && code.ends_with([';', '}'])
            && condition.is_some_and(|condition| !pattern!(r"[^=!<>]=[^=]|&[a-z]|\+\+|--").is_match(condition))
}

/// Whether the program can get from the statement on `from` down to `to` within one call.
pub fn reaches(file: &SourceFile, from: usize, to: usize) -> bool {
    let repeats = headers(file, from).any(|header| file.is_loop(header) && file.block_end(header) >= to);
    let is_handler =
        |at: usize| pattern!(r"(?-u)^(?:\} ?)?(?:catch|except|rescue|finally|ensure)\b").is_match(file.code(at));
    let (mut level, mut is_in_branch, mut passed) = (indent(file, from), sets_in_body(file, from), from);
    for at in (from + 1..=to).filter(|at| counts(file, *at)) {
        let (code, depth) = (file.code(at), indent(file, at));
        if depth > level || at <= passed {
            continue;
        }
        if depth < level {
            let left = headers(file, from).find(|header| indent(file, *header) <= depth);
            is_in_branch = left.is_some_and(|header| is_branch(file, opener_of_condition(file, header)));
            level = depth;
        }
        if is_in_branch && is_alternative(file, at) {
            let mut rest = (at + 1..=to).filter(|below| counts(file, *below));
            if rest.all(|below| indent(file, below) > level) {
                return repeats;
            }
            continue;
        }
        is_in_branch &= matches!(code, "}" | "},");
        let is_certain = at < to && !pattern!(r"(?-u) (?:if|unless)\b").is_match(file.code(file.statement_end(at)));
        if is_certain && pattern!(r"(?-u)^(?:return|throw|raise)\b").is_match(code) {
            return (at..=to).any(is_handler);
        }
        let jump = pattern!(r"^(?:(break)|continue|next);?$").captures(code).filter(|_| is_certain);
        let is_left = |header: &usize| {
            file.is_loop(*header) || is_switch(file, *header) && jump.as_ref().is_some_and(|jump| jump.get(1).is_some())
        };
        if let Some(left) = jump.as_ref().and_then(|_| headers(file, at).find(is_left)) {
            (level, passed) = (indent(file, left), file.block_end(left));
            if to <= passed {
                return repeats;
            }
        }
    }
    true
}

/// A long condition may end on a line of its own, as `) {`.
fn opener_of_condition(file: &SourceFile, header: usize) -> usize {
    if file.code(header).starts_with(')') { opener(file, header) } else { header }
}

/// Whether there is no way down to `to` that misses the statement on `from`.
pub fn always_precedes(file: &SourceFile, from: usize, to: usize) -> bool {
    let level = indent(file, from);
    let is_conditional = pattern!(
        r"(?-u:\b)(?:if|unless|else|elif|elsif|while|until|for|try|catch)(?-u:\b)|^[^=]*(?:&&|\|\||\?| and | or )"
    );
    let stays = |at: usize| match indent(file, at).cmp(&level) {
        std::cmp::Ordering::Equal => !is_label(file, at),
        other => other.is_gt(),
    };
    !is_conditional.is_match(file.code(from)) && (from..=to).filter(|at| !file.code(*at).is_empty()).all(stays)
}

/// Whether a line is in a function without a name that begins below `first`.
pub fn is_in_closure(file: &SourceFile, line: usize, first: usize) -> bool {
    let opens = pattern!(
        r"(?:(?-u:\b)function(?-u:\b).*|(?-u:\b)func\(.*|\) ->|[[:word:]] ->|\[[&=[:word:], ]*\] ?\(.*|(?:[(,=]|move) ?\|[^|]*\|.*) ?\{ ?$"
    );
    let has_arrows = file.language.name == "javascript";
    let is_opener = |code: &str| opens.is_match(code) || has_arrows && code.trim_end().ends_with("=> {");
    let on_the_line = file.code(line).split_once("return").filter(|_| line > first).map(|(before, _)| before);
    let around = headers(file, line).take_while(|header| *header > first).filter(|header| !is_label(file, *header));
    file.language.blocks == Blocks::Braces && around.map(|header| file.code(header)).chain(on_the_line).any(is_opener)
}
