//! The regular expressions of a profile.

use regex::Regex;
use serde::{Deserialize, Deserializer};

/// A regular expression, compiled when it is first used.
#[derive(Debug, Clone)]
pub struct Pattern(String, std::sync::OnceLock<Option<Regex>>);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(String::deserialize(deserializer)?, Default::default()))
    }
}

impl Pattern {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn regex(&self) -> Option<&Regex> {
        self.1.get_or_init(|| Regex::new(&self.0).ok()).as_ref()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }
}

pub fn rewritten(text: &str, rules: &[(Pattern, String)]) -> String {
    let apply = |text: String, (pattern, replacement): &(Pattern, String)| match pattern.regex() {
        Some(regex) => regex.replace_all(&text, replacement).into_owned(),
        None => text,
    };
    rules.iter().fold(text.into(), apply)
}
