//! Masks secrets by name, by shape, and by value once that value was seen as a secret.
//!
//! A result is redacted as JSON, in two passes, so that a copy is masked even when it comes before the original.
//! A few keys tell how to read what is under them: see [`holds_names`] and [`Secrets::redact`].

mod data;
mod files;
mod known;
mod names;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, RwLock};

use host::{Env, lock};
use serde_json::Value;

pub use files::{Style, added_mask, find_mask};
use known::Known;
pub use names::Suspicion;
use scan::Syntax;

/// How every mask begins.
pub const MASK: &str = "<masked ";

/// Keys of objects whose own keys are variables or expressions.
pub fn holds_names(key: &str) -> bool {
    matches!(key, "variables" | "values" | "was" | "arguments" | "changed" | "first" | "other")
}

#[derive(Default)]
pub struct Secrets {
    known: Mutex<Known>,
    extra_names: RwLock<BTreeSet<String>>,
    /// The environment that was last learnt from, and how many extra names there were. Most calls bring it again.
    last_env: Mutex<(Env, usize)>,
}

/// How one string is read.
#[derive(Clone, Copy)]
struct Reading {
    syntax: Syntax,
    suspicion: Suspicion,
}

const PROSE: Reading = Reading { syntax: Syntax::Prose, suspicion: Suspicion::None };
const CODE: Reading = Reading { syntax: Syntax::Code, suspicion: Suspicion::None };

impl Secrets {
    pub fn add_names(&self, names: &[String]) {
        if let Ok(mut extra) = self.extra_names.write() {
            let spellings = names.iter().flat_map(|name| [name.trim().into(), crate::text::as_typed(name)]);
            extra.extend(spellings.filter(|name| !name.is_empty()).map(|name| name.to_lowercase()));
        }
    }

    /// The worst that any identifier in a name or an expression suggests.
    pub fn suspicion(&self, expression: &str) -> Suspicion {
        let identifiers = || expression.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        let listed = |extra: &BTreeSet<String>| {
            !extra.is_empty() && identifiers().any(|name| extra.contains(&name.to_lowercase()))
        };
        if self.extra_names.read().is_ok_and(|extra| listed(&extra)) {
            return Suspicion::Secret;
        }
        identifiers().map(names::of_identifier).max().unwrap_or(Suspicion::None)
    }

    /// Grows whenever a new value is learnt, so that a writer can tell whether its earlier output still holds.
    pub fn generation(&self) -> usize {
        lock(&self.known).len()
    }

    pub fn learn_env(&self, env: &Env) {
        let (mut last, names) = (lock(&self.last_env), self.extra_names.read().map_or(0, |extra| extra.len()));
        if last.0 == *env && last.1 == names {
            return;
        }
        *last = (env.clone(), names);
        for (name, value) in env {
            // Nobody keeps a lexer's token in the environment.
            let is_secret = match self.suspicion(name) {
                Suspicion::Secret => true,
                Suspicion::Doubtful => value.len() >= 8 && !value.starts_with('/') && !value.contains(' '),
                Suspicion::None => false,
            };
            if is_secret {
                lock(&self.known).add(value);
            } else if value.contains("://") {
                self.learn(value, PROSE);
            }
        }
    }

    /// Learns from a value that is read but may never be shown.
    pub fn learn_value(&self, name: &str, value: &str) {
        self.learn(value, Reading { suspicion: self.suspicion(name), ..PROSE });
    }

    /// Learns from output or a `.env` file.
    pub fn learn_text(&self, text: &str) {
        self.learn(text, PROSE);
    }

    /// Learns the literals of a source file, and says whether it holds any secret.
    pub fn learn_source(&self, code: &str) -> bool {
        self.learn(code, CODE)
    }

    fn spot(&self, text: &str, reading: Reading) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        scan::whole_value(text, reading.suspicion, &mut found);
        scan::by_name(text, reading.syntax, &|name| self.suspicion(name), &mut found);
        scan::by_shape(text, &mut found);
        found
    }

    fn learn(&self, text: &str, reading: Reading) -> bool {
        let found = self.spot(text, reading);
        for range in &found {
            let value = &text[range.clone()];
            // In "password: required" or `secrets = ["user"]`, a short plain word may be only a word.
            let is_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
            let before = || text[..range.start].trim_end_matches(['"', '\'', ' ']);
            let is_quoted = text[..range.start].ends_with(['"', '\'']);
            if !is_word || before().is_empty() || is_quoted && !before().ends_with(['[', ',']) {
                lock(&self.known).add(value);
            }
        }
        !found.is_empty()
    }

    /// Where the secrets in a text are, for a reply that shows it in another form. The ranges may overlap.
    pub fn ranges(&self, text: &str) -> Vec<Range<usize>> {
        self.find(text, PROSE)
    }

    fn find(&self, text: &str, reading: Reading) -> Vec<Range<usize>> {
        let mut found = self.spot(text, reading);
        lock(&self.known).find(text, &mut found);
        found
    }

    fn mask(&self, text: &mut String, reading: Reading) {
        let found = self.find(text, reading);
        if !found.is_empty() {
            *text = with_masks(text, found);
        }
    }

    /// Masks the cells of rows under the names of their columns.
    pub fn redact_rows<'a>(&self, columns: &[String], rows: impl Iterator<Item = &'a mut [String]>) {
        let readings: Vec<_> =
            columns.iter().map(|name| Reading { suspicion: self.suspicion(name), ..PROSE }).collect();
        let cells = rows.flat_map(|row| row.iter_mut().zip(readings.iter().copied().chain(std::iter::repeat(PROSE))));
        let mut cells: Vec<_> =
            cells.filter(|(cell, reading)| cell.len() > 3 || reading.suspicion == Suspicion::Secret).collect();
        for (cell, reading) in &cells {
            self.learn(cell, *reading);
        }
        for (cell, reading) in &mut cells {
            self.mask(cell, *reading);
        }
    }

    /// Masks a whole result. Under `code` is source text; `rows` take the names in `columns`; and the strings of an
    /// object with a `column` are values of that name.
    pub fn redact(&self, value: &mut Value) {
        self.visit(value, PROSE, &mut |text, reading| {
            self.learn(text, reading);
        });
        self.visit(value, PROSE, &mut |text, reading| self.mask(text, reading));
    }

    fn visit(&self, value: &mut Value, reading: Reading, act: &mut impl FnMut(&mut String, Reading)) {
        let named = |name: &str| Reading { suspicion: self.suspicion(name), ..PROSE };
        let fields = match value {
            Value::String(text) => return act(text, reading),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.visit(item, reading, act)),
            Value::Object(fields) => fields,
            _ => return,
        };
        let columns = fields.get("columns").and_then(Value::as_array).into_iter().flatten();
        let columns: Vec<Reading> = columns.map(|name| named(name.as_str().unwrap_or_default())).collect();
        let reading = fields.get("column").and_then(Value::as_str).map_or(PROSE, named);
        for (key, field) in fields {
            match (key.as_str(), field) {
                // Ours alone, and a caller must be able to rely on them.
                ("sessionId" | "state" | "category", Value::String(_)) => {}
                ("code" | "columns" | "column", field) => self.visit(field, CODE, act),
                ("rows", Value::Array(rows)) if !columns.is_empty() => {
                    for row in rows.iter_mut().filter_map(Value::as_array_mut) {
                        let readings = columns.iter().copied().chain(std::iter::repeat(PROSE));
                        row.iter_mut().zip(readings).for_each(|(cell, reading)| self.visit(cell, reading, act));
                    }
                }
                (key, Value::Object(values)) if holds_names(key) => {
                    for (mut name, mut value) in std::mem::take(values) {
                        self.visit(&mut value, named(&name), act);
                        act(&mut name, CODE);
                        values.insert(name, value);
                    }
                }
                (_, field) => self.visit(field, reading, act),
            }
        }
    }
}

fn with_masks(text: &str, mut found: Vec<Range<usize>>) -> String {
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    let (mut masked, mut done) = (String::new(), 0);
    for range in found {
        masked += &format!("{}{MASK}{} chars>", &text[done..range.start], text[range.clone()].chars().count());
        done = range.end;
    }
    masked + &text[done..]
}
