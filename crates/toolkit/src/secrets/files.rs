//! Masks the text of files and of commands, which must otherwise come back exactly and fast.
//!
//! Unlike a debugged value, a file is edited and written back, so a label or a placeholder under a secret's name stays.
//! Only the neighbourhood of a suspicious word is parsed, and every line keeps its number.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use host::lock;
use regex::Regex;

use super::scan::{self, regex};
use super::{MASK, Secrets, Suspicion, names, with_masks};

/// A log full of tokens must not use up what can be remembered.
const MAX_LEARNT: usize = 64;
const MAX_NAME_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 8000;
/// A bare value is judged by its text up to this many more names, so no byte is read for more names than that.
const MAX_INNER_NAMES: usize = 16;
/// How far a line is read backwards from a name.
const MAX_LEAD_BYTES: usize = 400;

const SOURCE: &str = "astro c cc cjs clj cpp cs css cts cxx dart erl ex exs fs go gradle graphql groovy h hh hpp hs \
    html java jl js jsx kt kts lua m mjs ml mm mts nim php pl proto py pyi r rb rs scala scss svelte swift tf ts tsx vue zig";
const SETTINGS: &str =
    "cfg cnf conf credentials env envrc ini npmrc properties pypirc secrets tfvars toml vars yaml yarnrc yml";
/// What programs and schemas say about a secret.
const KEYWORDS: &str = "include omit same-origin inherit required optional string str text hidden bearer basic read \
    write yes no on off";

/// Part of every name that [`names`] suspects. Text is put in lower case first, which makes the search much quicker.
static HINT: LazyLock<Regex> =
    LazyLock::new(|| regex("pass|secret|cred|key|token|auth|pw|cookie|bearer|jwt|salt|pepper"));
/// From the end of a name to its value: a sign after an optional type, a `value` beside it, or the end of a tag.
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?-u)^\\?["']?(?:\[\w{0,20}\]|\])?(?:(?:: ?| )[&\w][\w&'\[\]<>| ]{0,30} = |[ \t]*(?:=>|:=|[=!]==?|=|:)[ \t]*|\s{1,40}value[:=] ?|>|,? +)"#,
    )
});
static A_MASK: LazyLock<Regex> = LazyLock::new(|| regex(&format!("{MASK}[0-9]+ chars>")));

/// How values are written in a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A value is a quoted literal.
    Source,
    /// A bare value runs to the end of its line.
    Settings,
    /// Logs, output and documents: a bare value is one word.
    Plain,
    /// A name, a space and a value, as in `.netrc`.
    Words,
    /// The file's name says that it holds a secret, as `db_password.txt` does.
    Secret(Suspicion),
}

/// The first of our masks in a text.
pub fn find_mask(text: &str) -> Option<&str> {
    A_MASK.find(text).map(|mask| mask.as_str())
}

/// The first mask that `new` would put in place of a secret, and its line. A line that `old` already has, mask and all,
/// stands for no secret: documents quote masks.
pub fn added_mask<'a>(old: &str, new: &'a str) -> Option<(usize, &'a str)> {
    find_mask(new)?;
    let mut quoted = std::collections::HashMap::<&str, usize>::new();
    old.lines().filter(|line| find_mask(line).is_some()).for_each(|line| *quoted.entry(line).or_default() += 1);
    (1..).zip(new.lines()).find_map(|(number, line)| match quoted.get_mut(line) {
        Some(left @ 1..) => {
            *left -= 1;
            None
        }
        _ => Some((number, find_mask(line)?)),
    })
}

impl Secrets {
    pub fn style_of(&self, path: &Path) -> Style {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let extension = name.rsplit('.').next().unwrap_or_default();
        let is_plain = !name.contains('.') || matches!(extension, "txt" | "key" | "token" | "secret");
        match self.suspicion(&name) {
            _ if is_listed(SOURCE, extension) && name.contains('.') => Style::Source,
            _ if name.split('.').any(|part| is_listed(SETTINGS, part)) && extension != "json" => Style::Settings,
            _ if name.ends_with("netrc") => Style::Words,
            suspicion if suspicion != Suspicion::None && is_plain => Style::Secret(suspicion),
            _ => Style::Plain,
        }
    }

    /// Learns the secrets of a text, and gives the places of all that are in it.
    pub fn learn_file(&self, text: &str, style: Style) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        scan::by_shape(text, &mut found);
        // Code that only mentions a key's header is followed by no key.
        found.retain(|range| !text[..range.start].ends_with("KEY-----") || has_long_word(&text[range.clone()]));
        let names = self.suspicious_names(text, style);
        // A name in a value's type has a value of its own, which may end sooner.
        let mut furthest = 0..0;
        for (at, name) in names.iter().enumerate() {
            if !furthest.contains(&name.start) && found.last().is_none_or(|last| !last.contains(&name.start)) {
                let horizon = names.get(at + MAX_INNER_NAMES).map_or(text.len(), |later| later.start);
                let value = value_after(text, name.clone(), horizon, self.suspicion(&text[name.clone()]), style);
                furthest = value.clone().filter(|value| value.end > furthest.end).unwrap_or(furthest);
                found.extend(value);
            }
        }
        if let Style::Secret(suspicion) = style {
            let value = text.trim();
            if !value.contains(char::is_whitespace) && is_secret_setting("", value, suspicion) {
                found.push(0..text.len());
            }
        }
        let found: Vec<_> = found.into_iter().flat_map(|range| by_line(text, range)).collect();
        let distinct =
            found.iter().map(|range| &text[range.clone()]).filter(|value| !is_word(value) && value.len() > 5);
        let mut known = lock(&self.known);
        distinct.take(MAX_LEARNT).for_each(|value| known.add(value));
        found
    }

    pub fn mask_file(&self, text: &str, style: Style) -> String {
        let (mut found, mut copies) = (self.learn_file(text, style), Vec::new());
        lock(&self.known).find(text, &mut copies);
        // A development password such as `postgres` is also a word of the project.
        copies.retain(|copy| {
            let is_literal = text[..copy.start].ends_with(['"', '\'']) && text[copy.end..].starts_with(['"', '\'']);
            is_literal || !matches!(style, Style::Source | Style::Settings) || !is_word(&text[copy.clone()])
        });
        found.extend(copies.into_iter().flat_map(|copy| by_line(text, copy)));
        with_masks(text, found)
    }

    /// Masks the value of an environment variable or of a command's option.
    pub fn mask_variable(&self, name: &str, value: &str) -> String {
        match is_secret_setting(name, value, self.suspicion(name)) {
            true => with_masks(value, std::iter::once(0..value.len()).collect()),
            false => self.mask_file(value, Style::Plain),
        }
    }

    fn suspicious_names(&self, text: &str, style: Style) -> Vec<Range<usize>> {
        let lower = text.to_ascii_lowercase();
        let mut hints: Vec<usize> = HINT.find_iter(&lower).map(|hint| hint.start()).collect();
        if let Some(extra) = self.extra_names.read().ok().filter(|extra| !extra.is_empty()) {
            hints.extend(extra.iter().flat_map(|name| lower.match_indices(name.as_str()).map(|(at, _)| at)));
            hints.sort_unstable();
        }
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let around = |at: usize| {
            let (before, after) = text.as_bytes().split_at(at);
            let start = at - before.iter().rev().take(MAX_NAME_BYTES).take_while(in_name).count();
            start..at + after.iter().take(MAX_NAME_BYTES).take_while(in_name).count()
        };
        let mut names: Vec<_> = hints.into_iter().map(around).collect();
        names.dedup();
        if style == Style::Source {
            keep_those_with_literals(text.as_bytes(), &mut names);
        }
        // Most are plain mentions, and this test is far cheaper than judging a name.
        let may_be_set = |next: &u8| b"\\\"'[]:=!> \t,\r\n".contains(next);
        names.retain(|name| text.as_bytes().get(name.end).is_some_and(may_be_set) && SIGN.is_match(&text[name.end..]));
        names
    }
}

/// In source code a secret is quoted further on in its name's line, or is part of an address.
fn keep_those_with_literals(text: &[u8], names: &mut Vec<Range<usize>>) {
    let mut stop = 0;
    names.retain(|name| {
        if stop <= name.end {
            let length = text[name.end..].iter().position(|byte| matches!(byte, b'"' | b'\'' | b'`' | b'\n'));
            stop = length.map_or(text.len(), |length| name.end + length);
        }
        text.get(stop).is_some_and(|byte| *byte != b'\n') || matches!(text[..name.start], [.., b';' | b'?' | b'&'])
    });
}

/// The secret that a name is given, if it is given one.
fn value_after(
    text: &str,
    name: Range<usize>,
    horizon: usize,
    suspicion: Suspicion,
    style: Style,
) -> Option<Range<usize>> {
    if suspicion == Suspicion::None {
        return None;
    }
    let sign = SIGN.find(&text[name.end..])?.as_str();
    let (before, start, name) = (&text[..name.start], name.end + sign.len(), &text[name]);
    let rest = &text[start..];
    let is_only_space = !sign.contains(['=', ':', '>']);
    let is_flag = name.starts_with("--") && sign == " " && style != Style::Source && !rest.starts_with('-');
    let is_pair = sign.contains(',') && (before.ends_with("define('") || before.ends_with("define(\""));
    let is_set = match sign {
        ">" => before.ends_with('<') && style != Style::Source,
        _ if is_only_space => style == Style::Words || is_flag || is_pair || before.ends_with("define "),
        _ => !(sign.contains("value") && style == Style::Source || sign.ends_with(':') && rest.starts_with([':', '/'])),
    };
    if !is_set || sign.ends_with([' ', '\t']) && rest.starts_with('#') {
        return None;
    }
    let is_setting = style == Style::Words
        || style == Style::Settings && !sign.contains(':')
        || style != Style::Source && sign == "=" && is_constant(name);
    let is_secret = |value: &str| match is_setting {
        true => is_secret_setting(name, value, suspicion) && !is_reference(value),
        false => is_secret_literal(name, value, suspicion),
    };
    if let Some(quote) = scan::opening_quote(rest) {
        // A quote that the sign is inside of, as in `input("password: ")`, opens nothing.
        let quotes = lead(before).filter(|byte| *byte == rest.as_bytes()[quote]).count();
        let closes = quote == 0 && quotes % 2 == 1 && !sign.contains(['"', '\'']);
        let mut literal = scan::literal_at(text, start + quote);
        // In a .env file it may go on over several lines.
        if is_setting && text[literal.end..].starts_with('\n') {
            let more = text.as_bytes()[literal.end..].iter().take(MAX_VALUE_BYTES);
            literal.end += more.copied().position(|byte| byte == rest.as_bytes()[quote]).unwrap_or(0);
        }
        return (!closes && is_secret(&text[literal.clone()])).then_some(literal);
    }
    if let Some(template) = rest.strip_prefix('`').filter(|_| style == Style::Source) {
        let value = template.split(['`', '\n']).next()?;
        let is_word = !value.contains(' ') && !value.contains("${") && value.contains(|c: char| c.is_ascii_digit());
        return (is_word && is_secret(value)).then_some(start + 1..start + 1 + value.len());
    }
    let in_address = sign == "=" && before.ends_with([';', '?', '&']);
    let starts_line = before.trim_end_matches([' ', '\t', '-', '#']).trim_end_matches("export").chars().next_back();
    let is_line = style == Style::Settings && matches!(starts_line, None | Some('\n' | '\r' | '.' | ':'));
    if style == Style::Source && !in_address {
        return None;
    }
    let ends_value = |c: char, after: &str| match sign {
        ">" => c == '<' || c == '\n',
        _ if is_line => c == '\n' || after.starts_with(" #"),
        _ if is_setting && !in_address => c.is_whitespace() || "\"'`".contains(c),
        _ => c.is_whitespace() || ",;)]}\"'`".contains(c) || in_address && c == '&',
    };
    let length = |text: &str| {
        let end = text.char_indices().find(|(at, c)| ends_value(*c, &text[*at..])).map_or(text.len(), |(at, _)| at);
        if is_line && sign != ">" { text[..end].trim_end().len() } else { end }
    };
    let near = &text[start..horizon.max(start)];
    let value = &near[..length(near)];
    if is_line && matches!(value, "|" | "|-" | "|+" | ">" | ">-" | ">+") {
        return (suspicion == Suspicion::Secret).then(|| indented_block(text, before.len()))?;
    }
    // In a sentence or in quoted code, a word after a secret's name is a word, and `a.b` or `f(x)` is an expression.
    let is_loose = !is_line && !is_setting;
    let is_name = !value.contains(|c: char| !c.is_alphabetic() && !"_.*`:".contains(c));
    let is_code = value.contains(['(', '[']) || is_name && (!matches!(sign, "=" | ">") || value.contains('.'));
    let is_collection = value.starts_with(['[', '{'])
        && !(is_setting && sign == "=" || is_line && value.split(['"', '\'']).any(names::looks_like_credential));
    let is_placeholder = value.starts_with('<') && near.lines().next()?.contains('>');
    (!(is_loose && is_code || is_collection || is_placeholder) && is_secret(value)).then(|| start..start + length(rest))
}

/// The last line of a text, backwards.
fn lead(before: &str) -> impl Iterator<Item = u8> {
    before.bytes().rev().take(MAX_LEAD_BYTES).take_while(|byte| *byte != b'\n')
}

/// The lines after the one at `at` that are indented further.
fn indented_block(text: &str, at: usize) -> Option<Range<usize>> {
    let depth = Some(lead(&text[..at]).count()).filter(|depth| *depth < MAX_LEAD_BYTES)?;
    let start = text[at..].find('\n').map_or(text.len(), |end| at + end + 1);
    let is_inside = |line: &&str| line.trim().is_empty() || line.len() - line.trim_start().len() > depth;
    Some(start..start + text[start..].split_inclusive('\n').take_while(is_inside).map(str::len).sum::<usize>())
}

/// Nobody keeps a label or a lexer's token in the environment.
fn is_secret_setting(name: &str, value: &str, suspicion: Suspicion) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or_default().to_lowercase();
    let is_path = value.starts_with(['/', '~']) || value.starts_with("./");
    let is_suspect = match suspicion {
        Suspicion::Secret => true,
        Suspicion::Doubtful if is_listed("pass pwd pw", &last) => !is_path,
        Suspicion::Doubtful if is_constant(name) || name.starts_with('-') => {
            value.len() >= 8 && !is_path && !value.contains(' ')
        }
        Suspicion::Doubtful => names::looks_like_credential(value),
        Suspicion::None => false,
    };
    is_suspect && !is_version(value) && !names::is_harmless(value) && !value.starts_with(MASK)
}

fn is_secret_literal(name: &str, value: &str, suspicion: Suspicion) -> bool {
    if suspicion == Suspicion::Doubtful {
        return names::looks_like_credential(value);
    }
    let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let has_digit = value.contains(|c: char| c.is_ascii_digit());
    let is_sentence = value.contains(' ') && (value.starts_with(char::is_uppercase) || value.ends_with(['.', ' ']));
    let is_label = names::is_vocabulary(value)
        || is_listed(KEYWORDS, &value.to_lowercase())
        || letters(name).contains(&letters(value))
        || !has_digit && (value.starts_with(['/', '#', '.', '^', '-']) || is_constant(value) && value.contains('_'))
        || is_sentence && (!has_digit || HINT.is_match(&value.to_ascii_lowercase()));
    !(is_label || is_version(value) || is_reference(value) || names::is_harmless(value))
}

/// A placeholder, or the name of where the value is kept.
fn is_reference(value: &str) -> bool {
    let is_wrapped = |open, close| value.starts_with(open) && value.ends_with(close);
    ["${", "$(", "{{", "#{", "%(", "env:"].iter().any(|open| value.starts_with(open))
        || value.strip_prefix('$').is_some_and(|name| is_constant(name) || names::is_vocabulary(name))
        || is_wrapped('<', '>')
        || is_wrapped('{', '}') && !value.contains('"')
        || value.starts_with(MASK.trim_end())
        || value == "%s"
}

/// What a manifest gives a package with a name such as `rpassword`.
fn is_version(value: &str) -> bool {
    let mut parts = value.trim_start_matches(['^', '~', '>', '=']).split('.');
    value.contains('.') && parts.all(|part| (1..=3).contains(&part.len()) && part.parse::<u16>().is_ok())
}

fn is_constant(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

fn is_word(value: &str) -> bool {
    value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(&byte))
}

fn has_long_word(text: &str) -> bool {
    text.split_whitespace().any(|word| word.len() >= 16)
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// A range as one piece for each of its lines, without the space around them.
fn by_line(text: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let pieces = text[range.clone()].split_inclusive('\n').scan(range.start, |at, line| {
        let start = *at + line.len() - line.trim_start().len();
        *at += line.len();
        Some(start..start + line.trim().len())
    });
    pieces.filter(|piece| !piece.is_empty())
}
