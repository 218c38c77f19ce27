//! The keys of one configuration. Reading a key takes it, so what is left at the end is what was not honoured.
//!
//! Variables are filled in as a key is read: one that only an editor can fill matters only in a key that is used.

use host::bounds::MAX_SETTINGS_BYTES;
use host::{Problem, Result};
use serde_json::{Map, Value};

use super::Scope;
use super::variables::Unfilled;
use crate::pattern;

pub struct Keys<'a> {
    pub name: &'a str,
    pub fields: Map<String, Value>,
    pub scope: Scope<'a>,
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl<'a> Keys<'a> {
    pub fn new(name: &'a str, fields: Map<String, Value>, scope: Scope<'a>) -> Self {
        Self { name, fields, scope }
    }

    pub fn problem(&self, what: impl std::fmt::Display, next: impl Into<String>) -> Problem {
        Problem::new(format!("Configuration \"{}\" {what}", self.name), next)
    }

    pub fn invalid(&self, key: &str, expected: &str) -> Problem {
        self.problem(format!("has a `{key}` that is not {expected}"), "Correct it in launch.json.")
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| value != "")
    }

    /// For keys, apart by spaces, that change nothing about a run here.
    pub fn pass(&mut self, keys: &str) {
        self.fields.retain(|key, _| !keys.split_whitespace().any(|passed| passed == key));
    }

    /// For a key that only asks, with this value, for what haltpoint does anyway.
    pub fn pass_if(&mut self, key: &str, is_usual: impl Fn(&Value) -> bool) {
        self.fields.retain(|own, value| own != key || !is_usual(value));
    }

    pub fn rename(&mut self, key: &str, usual: &str) {
        if let Some(value) = self.fields.shift_remove(key) {
            self.fields.insert(usual.into(), value);
        }
    }

    /// Puts the fields of an object among the keys.
    pub fn flatten(&mut self, key: &str) {
        if let Some(Value::Object(fields)) = self.fields.get(key).cloned() {
            self.pass(key);
            self.fields.extend(fields);
        }
    }

    fn fill(&mut self, key: &str, text: &str) -> Result<String> {
        self.scope.fill(text).map_err(|unfilled| {
            let Unfilled::Missing(variable) = unfilled else {
                let what = format!("has variables that stand for over {} MB, at `{key}`", MAX_SETTINGS_BYTES >> 20);
                return self.problem(what, "Use fewer or shorter ones in launch.json.");
            };
            let argument = match key {
                _ if pattern!(r"^\$\{(file|relativeFile)").is_match(&variable) => "that file as `program`",
                "processId" | "pid" => "`pid`",
                "port" | "debugPort" | "vmServiceUri" => "`connect`",
                "program" | "script" | "mainClass" => "`program`",
                "args" => "`args`",
                "cwd" => "`cwd`",
                "env" | "environment" => "that variable in `env`",
                _ => "the program and its arguments without `configurationName`",
            };
            self.problem(
                format!("has {variable} in `{key}`, which only an editor fills in"),
                format!("Pass {argument}."),
            )
        })
    }

    pub fn filled(&mut self, key: &str, value: Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => self.fill(key, &text)?.into(),
            Value::Array(items) => items.into_iter().map(|item| self.filled(key, item)).collect::<Result<_>>()?,
            Value::Object(fields) => {
                let fill = |(name, field): (String, _)| Ok((self.fill(key, &name)?, self.filled(key, field)?));
                Value::Object(fields.into_iter().map(fill).collect::<Result<_>>()?)
            }
            other => other,
        })
    }

    pub fn value(&mut self, key: &str) -> Result<Value> {
        let value = self.fields.shift_remove(key).unwrap_or_default();
        self.filled(key, value)
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.value(key)? {
            Value::Null => Ok(None),
            value => Ok(Some(scalar(&value).ok_or_else(|| self.invalid(key, "text"))?).filter(|text| !text.is_empty())),
        }
    }

    /// The first of several spellings.
    pub fn any(&mut self, keys: &[&str]) -> Result<Option<String>> {
        keys.iter().try_fold(None, |found, key| Ok(found.or(self.text(key)?)))
    }

    pub fn flag(&mut self, key: &str) -> Result<bool> {
        Ok(self.text(key)?.is_some_and(|text| !text.eq_ignore_ascii_case("false") && text != "0"))
    }

    /// A path, which may have been written on Windows.
    pub fn path(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.text(key)?.map(|path| path.replace('\\', "/")))
    }

    /// A list, or a command line. That is split before it is filled in, so a folder's spaces do not split it.
    pub fn words(&mut self, key: &str) -> Result<Vec<String>> {
        let Some(line) = self.fields.get(key).and_then(scalar) else { return self.list(key) };
        self.pass(key);
        let mut words = Vec::new();
        for word in shlex::split(&line).ok_or_else(|| self.invalid(key, "a command line with its quotes closed"))? {
            let filled = self.fill(key, &word)?;
            let is_line = pattern!(r"^\$\{(env|input|config):[^}]*\}$").is_match(&word) && !line.contains(['"', '\'']);
            words.extend(shlex::split(&filled).filter(|_| is_line).unwrap_or(vec![filled]));
        }
        Ok(words)
    }

    /// A list, or its one item.
    pub fn list(&mut self, key: &str) -> Result<Vec<String>> {
        let items = match self.value(key)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            one => vec![one],
        };
        items.iter().map(|item| scalar(item).ok_or_else(|| self.invalid(key, "a list of text"))).collect()
    }

    /// Pairs written as an object, as lists of two, or as objects with the fields `first` and `second`.
    pub fn pairs(&mut self, key: &str, [first, second]: [&str; 2]) -> Result<Vec<(String, String)>> {
        let pair = |item: &Value| match item.as_array() {
            Some(two) => Some((scalar(two.first()?)?, scalar(two.get(1)?)?)),
            None => Some((scalar(item.get(first)?)?, scalar(item.get(second)?)?)),
        };
        let pairs: Option<_> = match self.value(key)? {
            Value::Null => Some(Vec::new()),
            Value::Array(items) => items.iter().map(pair).collect(),
            Value::Object(fields) => {
                let field = |(name, value): (&String, &Value)| match value.get(second) {
                    // cppdbg's long form of `sourceFileMap`, or its short one.
                    Some(inner) => Some((name.clone(), scalar(inner)?)),
                    None => Some((name.clone(), scalar(value)?)),
                };
                fields.iter().map(field).collect()
            }
            _ => None,
        };
        pairs.ok_or_else(|| self.invalid(key, "a list of pairs"))
    }

    /// All that is left, filled in.
    pub fn rest(&mut self) -> Result<Map<String, Value>> {
        let fields = std::mem::take(&mut self.fields);
        fields.into_iter().map(|(key, value)| self.filled(&key, value).map(|value| (key, value))).collect()
    }
}
