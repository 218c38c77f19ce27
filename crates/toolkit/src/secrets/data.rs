//! Masks JSON that is not ours, such as a caller's input or a service's reply. Every key is a name, and a value under a
//! secret's name is masked whole, whatever it holds.

use std::sync::{LazyLock, Mutex, RwLock};

use host::config::Config;
use host::{Env, lock, token};
use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::{MASK, PROSE, Secrets, Suspicion, names};

/// A JSON string, or a number with more digits than a float is sure to keep. A string need not close, or each
/// quote inside one that does not would be read to the end.
static LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"?|(-?[0-9][0-9.]{15,}(?:[eE][+-]?[0-9]+)?)"#).expect("a fixed pattern")
});

impl Secrets {
    /// Learns a value that is known to be a credential, such as one from the settings.
    pub fn learn_secret(&self, value: &str) {
        lock(&self.known).add(value);
    }

    /// Learns the settings' credentials for APIs.
    pub fn learn_credentials(&self, config: &Config, env: &Env) {
        for api in config.api_credentials.values() {
            let values = api.bearer.iter().chain(&api.basic).chain(api.headers.values()).chain(api.query.values());
            for value in values.filter_map(|value| token::resolve(value, env).ok()) {
                self.learn_secret(&value);
                // As in `user:password`, `Token abc` and `session=abc`.
                value.split_once([':', ' ', '=']).into_iter().for_each(|(_, rest)| self.learn_secret(rest));
            }
        }
    }

    /// Text that is a JSON object or list, as a masked value. Other text is returned as it is, for dispatch to mask.
    ///
    /// No digit is lost: JSON with a number that a value cannot hold stays text, or if it needs masks has that number
    /// as a string.
    pub fn redact_document(&self, text: &str) -> Value {
        if !text.trim_start().starts_with(['{', '[']) {
            return text.into();
        }
        let is_exact =
            |number: &str| serde_json::from_str::<Value>(number).is_ok_and(|value| *value.to_string() == *number);
        let mut is_quoted = false;
        let quoted = LONG_NUMBER.replace_all(text, |found: &Captures| match found.get(1) {
            Some(number) if !is_exact(number.as_str()) => {
                is_quoted = true;
                format!("\"{}\"", number.as_str())
            }
            _ => found[0].to_owned(),
        });
        let Ok(mut value) = serde_json::from_str::<Value>(&quoted) else { return text.into() };
        let unmasked = is_quoted.then(|| value.clone());
        self.redact_data(&mut value);
        if unmasked.as_ref() == Some(&value) { text.into() } else { value }
    }

    /// A copy that learns on its own.
    pub fn fork(&self) -> Self {
        let extra_names = self.extra_names.read().map(|names| names.clone()).unwrap_or_default();
        Self { known: Mutex::new(lock(&self.known).clone()), extra_names: RwLock::new(extra_names), ..Self::default() }
    }

    pub fn redact_data(&self, value: &mut Value) {
        self.learn_data(value, Suspicion::None);
        self.mask_data(value, Suspicion::None);
    }

    /// In a command line, the flag before an item names it.
    fn of_items(&self, items: &[Value]) -> Vec<Suspicion> {
        let named = |pair: &[Value]| {
            let flag = pair[0].as_str()?.strip_prefix('-').filter(|flag| !flag.contains(['=', ' ']))?;
            (!pair[1].as_str()?.starts_with("--")).then(|| self.suspicion(flag))
        };
        [None].into_iter().chain(items.windows(2).map(named)).map(|own| own.unwrap_or(Suspicion::None)).collect()
    }

    /// A field goes by its key, and the value in `{name, value}` by that name.
    fn of_fields(&self, fields: &Map<String, Value>) -> Vec<Suspicion> {
        let name = ["name", "key"].iter().find_map(|key| fields.get(*key)?.as_str());
        fields.keys().map(|key| self.suspicion(name.filter(|_| key == "value").unwrap_or(key))).collect()
    }

    fn learn_data(&self, value: &Value, suspicion: Suspicion) {
        match value {
            Value::Array(items) => {
                items
                    .iter()
                    .zip(self.of_items(items))
                    .for_each(|(item, own)| self.learn_data(item, own.max(suspicion)));
            }
            Value::Object(fields) => {
                fields.iter().zip(self.of_fields(fields)).for_each(|((_, field), own)| self.learn_data(field, own));
            }
            Value::String(text) if is_secret(text, suspicion) => self.learn_secret(text),
            Value::String(text) => self.learn_text(text),
            _ => {}
        }
    }

    fn mask_data(&self, value: &mut Value, suspicion: Suspicion) {
        let whole = |text: &str| Value::from(format!("{MASK}{} chars>", text.chars().count()));
        match value {
            Value::Array(items) => {
                let own = self.of_items(items);
                items.iter_mut().zip(own).for_each(|(item, own)| self.mask_data(item, own.max(suspicion)));
            }
            Value::Object(fields) => {
                for (own, (mut key, mut field)) in self.of_fields(fields).into_iter().zip(std::mem::take(fields)) {
                    self.mask_data(&mut field, own.max(suspicion));
                    self.mask(&mut key, PROSE);
                    // Two keys may have the same mask.
                    if fields.contains_key(&key) {
                        key += &format!(" ({})", fields.len());
                    }
                    fields.insert(key, field);
                }
            }
            Value::String(text) if is_secret(text, suspicion) => *value = whole(text),
            Value::String(text) => self.mask(text, PROSE),
            Value::Number(number) if suspicion == Suspicion::Secret && !names::is_harmless(&number.to_string()) => {
                *value = whole(&number.to_string());
            }
            _ => {}
        }
    }
}

fn is_secret(text: &str, suspicion: Suspicion) -> bool {
    match suspicion {
        Suspicion::Secret => !(names::is_harmless(text) || text.starts_with(MASK) && text.ends_with(" chars>")),
        Suspicion::Doubtful => names::looks_like_credential(text),
        Suspicion::None => false,
    }
}
