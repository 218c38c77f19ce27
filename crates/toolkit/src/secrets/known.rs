//! Values that were once seen to be secret, and are masked wherever they turn up again.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use regex::Regex;

use super::names;

const MAX_VALUES: usize = 4096;
const MAX_VALUE_BYTES: usize = 4096;
/// Shorter values would match ordinary text.
const MIN_BYTES: usize = 4;
/// From this length a value counts inside a longer word too, and so does a start of it that was cut short.
const DISTINCT_BYTES: usize = 8;
/// A longer hit is not searched again, which keeps the time linear.
const MAX_OVERLAPPED_BYTES: usize = 256;
/// Text that parts from this many values, each at another place, is masked as far as it goes along with any.
const MAX_NEAR_MISSES: usize = 16;
/// A start of a value with more quotes after it is masked, whatever follows them.
const MAX_CLOSING_QUOTES: usize = 8;

#[derive(Clone, Default)]
pub struct Known {
    values: BTreeSet<String>,
    /// Of the values' first bytes only: an automaton takes many times the room of its patterns.
    finder: Option<AhoCorasick>,
}

impl Known {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Keeps the value as it was seen, and as it reads with escapes added or removed.
    pub fn add(&mut self, value: &str) {
        let value = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
        if value.len() < MIN_BYTES || self.values.len() >= MAX_VALUES || self.values.contains(value) {
            return;
        }
        if names::is_vocabulary(value) || names::is_harmless(value) {
            return;
        }
        let plain = unescape(value);
        let escaped = plain.replace('\\', r"\\").replace('\n', r"\n").replace('\t', r"\t");
        let lines = plain.lines().map(str::trim).filter(|line| line.len() >= DISTINCT_BYTES).map(String::from);
        self.values.extend(lines);
        self.values.extend([value.into(), escaped.replace('"', "\\\""), escaped.replace('\'', r"\'"), escaped, plain]);
        self.finder = None;
    }

    pub fn find(&mut self, text: &str, found: &mut Vec<Range<usize>>) {
        if self.values.is_empty() || text.len() < MIN_BYTES {
            return;
        }
        if self.finder.is_none() {
            let heads = self.values.iter().map(|value| &value[..value.ceil_char_boundary(DISTINCT_BYTES)]);
            let patterns: BTreeSet<&str> = heads.collect();
            self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns).ok();
        }
        found.extend(
            whole_string(text).into_iter().chain(pointed_strings(text)).filter(|at| self.has_part(&text[at.clone()])),
        );
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut from = 0;
        while let Some(hit) = self.finder.as_ref().and_then(|finder| finder.find(Input::new(text).range(from..))) {
            let start = hit.start();
            let length = self.longest_at(&text[start..]).filter(|length| *length >= hit.len());
            let whole = length.map(|length| start..start + length);
            let is_alone =
                |at: &Range<usize>| !(text[..at.start].ends_with(in_word) || text[at.end..].starts_with(in_word));
            let secret = match whole {
                Some(whole) => Some(whole).filter(|whole| whole.len() >= DISTINCT_BYTES || is_alone(whole)),
                None => self.cut_short(text, start),
            };
            // Another value may start within this one, and run on past its end.
            from = secret.as_ref().filter(|at| at.len() > MAX_OVERLAPPED_BYTES).map_or(start + 1, |at| at.end);
            found.extend(secret);
        }
    }

    /// The length of the longest value that a text starts with.
    fn longest_at(&self, mut text: &str) -> Option<usize> {
        let mut longest = 0;
        for _ in 0..MAX_NEAR_MISSES {
            // Any value that the text starts with is also a start of this one.
            let below = self.values.range::<str, _>((Unbounded, Included(text))).next_back()?;
            let length = shared(below, text);
            if length == below.len() {
                return Some(length);
            }
            (text, longest) = (&text[..length], longest.max(length));
        }
        Some(longest)
    }

    fn has_part(&self, part: &str) -> bool {
        // A word that a long passphrase happens to hold is still a word.
        let is_word = part.bytes().all(|byte| byte.is_ascii_alphabetic());
        part.len() >= DISTINCT_BYTES - 2 && !is_word && self.values.iter().take(256).any(|value| value.contains(part))
    }

    /// The start of a value that a debugger cut, or that a program has not finished printing.
    fn cut_short(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let rest = &text[start..text.floor_char_boundary(start + MAX_VALUE_BYTES)];
        let below = self.values.range::<str, _>((Unbounded, Included(rest))).next_back();
        let above = self.values.range::<str, _>((Included(rest), Unbounded)).next();
        let length = below.into_iter().chain(above).map(|value| shared(value, rest)).max()?;
        let quotes = rest[length..].bytes().take(MAX_CLOSING_QUOTES).take_while(|byte| b"\"'".contains(byte)).count();
        let after = &rest[length + quotes..];
        let is_cut = rest.len() == length || after.starts_with(['…', '"', '\'']) || after.starts_with("...");
        is_cut.then_some(start..start + length)
    }
}

/// The length of the start that two texts have in common.
fn shared(one: &str, other: &str) -> usize {
    const BLOCK: usize = 64;
    let blocks = one.as_bytes().chunks_exact(BLOCK).zip(other.as_bytes().chunks_exact(BLOCK));
    let most = blocks.take_while(|(a, b)| a == b).count() * BLOCK;
    let rest = one.as_bytes()[most..].iter().zip(&other.as_bytes()[most..]).take_while(|(a, b)| a == b).count();
    one.floor_char_boundary(most + rest)
}

/// The inside of a text that is one quoted string.
fn whole_string(text: &str) -> Option<Range<usize>> {
    let rest = text.trim_start_matches('…').strip_prefix(['\'', '"'])?;
    let start = text.len() - rest.len();
    Some(start..start + rest.strip_suffix(['\'', '"'])?.len())
}

/// The inside of each string that a native debugger prints after its address, as in `0x4052a8 <key+8> "tail"`.
fn pointed_strings(text: &str) -> impl Iterator<Item = Range<usize>> {
    static POINTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"0x[0-9a-f]{1,16} (?:<[^<>\n]+> )?"((?:[^"\\\n]|\\.)*)""#).expect("a fixed pattern")
    });
    // Most texts have no address, and compiling the pattern costs more than a whole step.
    let all = text.contains("0x").then(|| POINTED.captures_iter(text));
    all.into_iter().flatten().filter_map(|found| Some(found.get(1)?.range()))
}

fn unescape(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, c == '\\') {
            (c, false) => plain.push(c),
            _ => match chars.next() {
                Some('n') => plain.push('\n'),
                Some('t') => plain.push('\t'),
                Some(c @ ('\\' | '"' | '\'')) => plain.push(c),
                other => plain.extend(std::iter::once('\\').chain(other)),
            },
        }
    }
    plain
}
