//! Decides which throws and fatal errors stop the script.
//!
//! PHP knows that an exception is uncaught only once its frames are gone. So Xdebug stops at every throw, and the
//! `try` blocks around each frame's line tell whether one will catch it. Where that is wrong, the fatal error still
//! stops the script, without frames.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::preview::short_class;
use super::session::{AGENT, Outcome, Session};
use super::wire::{Node, literal, quoted};
use crate::client::Answer;

const ROOT_CLASSES: [&str; 2] = ["Exception", "Error"];
const FATAL_ERRORS: [&str; 3] = ["Fatal error", "Recoverable fatal error", "Parse error"];
/// These throw for bad source text, and mostly clear that again themselves.
const LEXERS: [&str; 6] = [
    "token_get_all",
    "PhpToken::tokenize",
    "highlight_string",
    "highlight_file",
    "show_source",
    "php_strip_whitespace",
];
/// PHPUnit's file that calls tests and their set-up, and its functions that do.
const TEST_CASE: &str = "/Framework/TestCase.php";
const TEST_CALLERS: [&str; 4] = ["runTest", "runBare", "invokeTestMethod", "invokeHookMethods"];
const NO_FAILURES: [&str; 2] = ["phpunit\\framework\\skippedtest", "phpunit\\framework\\incompletetest"];

#[derive(Clone, PartialEq)]
struct Thrown {
    class: String,
    message: String,
    is_uncaught: bool,
}

#[derive(Default)]
pub struct Exceptions {
    stops_uncaught: bool,
    stops_thrown: bool,
    /// The last that the client was told of.
    last: Option<Thrown>,
    /// The last uncaught one, which is not reported again as it is thrown on or ends the script.
    failure: Option<Thrown>,
    /// Each class with its parents and interfaces.
    families: HashMap<String, Vec<String>>,
}

impl Exceptions {
    pub fn set_filters(&mut self, filters: &Value) {
        let has = |name: &str| filters.as_array().is_some_and(|filters| filters.iter().any(|filter| filter == name));
        (self.stops_uncaught, self.stops_thrown) = (has("uncaught"), has("thrown"));
    }

    /// The arguments of the breakpoints that the filters need. Xdebug's `*` would stop at warnings too.
    pub fn breakpoints(&self) -> impl Iterator<Item = String> {
        let names = ROOT_CLASSES.iter().chain(&FATAL_ERRORS).filter(|_| self.stops_uncaught || self.stops_thrown);
        names.map(|name| format!("-t exception -x {}", quoted(name)))
    }

    pub fn info(&self) -> Answer {
        let last = self.last.as_ref().ok_or("nothing has been thrown")?;
        let mode = if last.is_uncaught { "unhandled" } else { "always" };
        Ok(json!({ "exceptionId": last.class, "description": last.message, "breakMode": mode }))
    }

    /// Every name by which the last exception may be asked for.
    pub fn types(&self) -> String {
        let family = self.last.as_ref().and_then(|last| self.families.get(&last.class));
        let names = family.into_iter().flatten().map(|name| format!("{name} \\{name} {}", short_class(name)));
        names.collect::<Vec<_>>().join(" ")
    }
}

impl Session {
    /// The body of the `stopped` event, if this is to be a stop.
    pub async fn judge_exception(&mut self, place: &Node) -> Outcome<Option<Value>> {
        let mut thrown = Thrown { class: place.get("exception").into(), message: place.text(), is_uncaught: true };
        if FATAL_ERRORS.contains(&thrown.class.as_str()) {
            let uncaught = crate::pattern!(r"(?s)^Uncaught ([^ :]+)(?:: (.*?))? in [^\n]*:[0-9]+\nStack trace:");
            if let Some(found) = uncaught.captures(&thrown.message.clone()) {
                // Of a chain, PHP names the first cause first.
                if self.exceptions.failure.as_ref().is_some_and(|known| thrown.message.contains(&known.message)) {
                    return Ok(None);
                }
                (thrown.class, thrown.message) =
                    (found[1].into(), found.get(2).map_or("", |text| text.as_str()).into());
            }
        } else {
            let top = self.frames.first().cloned().unwrap_or_default();
            if self.exceptions.failure.as_ref() == Some(&thrown)
                && self.outline(&top.path).await?.rethrows.contains(&top.line)
            {
                return Ok(None);
            }
            let is_lexing = top.is_built_in && LEXERS.contains(&top.function.as_str());
            thrown.is_uncaught = !is_lexing && self.escapes(&thrown.class).await?;
        }
        if !(self.exceptions.stops_thrown || thrown.is_uncaught && self.exceptions.stops_uncaught) {
            return Ok(None);
        }
        let body = json!({ "text": thrown.class, "description": thrown.message });
        if thrown.is_uncaught {
            self.exceptions.failure = Some(thrown.clone());
        }
        self.exceptions.last = Some(thrown);
        Ok(Some(body))
    }

    /// Whether what is being thrown will leave the script, or fail a test.
    async fn escapes(&mut self, class: &str) -> Outcome<bool> {
        if !self.exceptions.families.contains_key(class) {
            let ancestors = self.eval(&format!("{AGENT}::ancestors({})", literal(class))).await?;
            let ancestors = if ancestors.is_empty() { "Exception Throwable" } else { &ancestors };
            let family = [class].into_iter().chain(ancestors.split(' ')).map(Into::into).collect();
            self.exceptions.families.insert(class.into(), family);
        }
        let family: Vec<String> = self.exceptions.families[class].iter().map(|name| name.to_lowercase()).collect();
        let frames = self.frames.clone();
        let mut callee: Option<&str> = None;
        for (level, frame) in frames.iter().enumerate().filter(|(_, frame)| !frame.is_built_in) {
            if let Some(phpunit) = frame.path.strip_suffix(TEST_CASE)
                && TEST_CALLERS.iter().any(|caller| frame.function.ends_with(caller))
                && callee.is_some_and(|callee| !callee.starts_with(phpunit))
            {
                let is_failure = !family.iter().any(|name| NO_FAILURES.contains(&name.as_str()));
                return Ok(is_failure && !self.is_expected(level, class).await?);
            }
            if self.outline(&frame.path).await?.catches(frame.line, &family) {
                return Ok(false);
            }
            callee = Some(&frame.path);
        }
        Ok(true)
    }

    /// Whether the test in the frame at `level` has called `expectException` or one of its kin.
    async fn is_expected(&mut self, level: usize, class: &str) -> Outcome<bool> {
        let code = format!(
            "{AGENT}::show(isset($this->expectedException) ? is_a({}, $this->expectedException, true) \
            : isset($this->expectedExceptionMessage) || isset($this->expectedExceptionMessageRegExp) \
            || isset($this->expectedExceptionCode), 0)",
            literal(class)
        );
        let reply = self.run_in(level, &code).await?;
        Ok(reply.is_some_and(|reply| reply.values.first().is_some_and(|value| value.text() == "1")))
    }
}
