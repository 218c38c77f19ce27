//! Evaluates expressions, by the profile's templates and around an adapter's refusals.

use std::sync::atomic::Ordering;

use dap::{Error, Variable};
use host::{Problem, Result};
use serde_json::json;

use super::line::stated_size;
use super::stand_ins::MISREAD;
use super::{Detail, Probe, failed_value, failure_in, path};
use crate::adapter::{Blocked, Variables, rewritten};
use crate::breakpoints::refuse_assignment;
use crate::run::parse_address;

impl<'a> Probe<'a> {
    /// Whether it could run code in a session that is read-only.
    pub fn refuses(&self, expression: &str) -> bool {
        self.run.is_read_only() && path::Path::parse(expression).is_none()
    }

    /// A failing expression is a value too: `<error: …>`.
    pub async fn evaluate(&mut self, expression: &str, detail: Option<Detail>) -> Result<String> {
        if self.refuses(expression) {
            return Err(crate::visit::no_path(expression));
        }
        self.read(expression, detail).await.map_err(|error| self.run.problem(error))
    }

    pub(in crate::run) async fn read(&mut self, expression: &str, detail: Option<Detail>) -> Result<String, Error> {
        if self.is_too_early() {
            return Ok(failed_value("not in place yet"));
        }
        if !self.run.is_read_only() {
            let value = self.read_freely(expression, detail).await?;
            // JavaScript lets only a class's own code name its private fields.
            let is_private = expression.contains(".#") && value.starts_with("<error: SyntaxError");
            if !is_private || path::Path::parse(expression).is_none() {
                return Ok(value);
            }
        }
        Box::pin(self.follow(expression, detail)).await
    }

    /// Evaluates whatever it is given, even in a read-only run.
    pub(super) async fn read_freely(&mut self, expression: &str, detail: Option<Detail>) -> Result<String, Error> {
        let how = &self.run.adapter.profile.evaluate;
        let Some(expression) = self.with_stand_ins(&rewritten(expression, &how.rewrite)).await? else {
            return Ok(failed_value(MISREAD));
        };
        let expression = expression.as_str();
        let template = detail.and(how.detail.as_ref()).or(how.template.as_ref());
        let Detail { depth, start } = detail.unwrap_or(Detail { depth: 0, start: 0 });
        let fill = |template: &String| {
            Variables::default().set("expression", expression).set("depth", depth).set("start", start).text(template)
        };
        let text = template.map_or_else(|| expression.into(), fill);
        let answer = self.ask_freely(expression, &text).await;
        let variable = match answer {
            Ok(variable) if variable.value.is_empty() && refuse_assignment(expression).is_ok() => {
                Variable { value: how.blank.clone().unwrap_or_default(), ..variable }
            }
            Ok(variable) => variable,
            // A traceback ends with its point.
            Err(Error::Refused(why)) if why.starts_with("Traceback") => {
                return Ok(failed_value(why.lines().last().unwrap_or_default()));
            }
            Err(Error::Refused(why)) => {
                return Ok(self.size_of(expression).await.unwrap_or_else(|| failed_value(&why)));
            }
            Err(error) => return Err(error),
        };
        self.describe(variable, detail.filter(|_| how.detail.is_none())).await
    }

    /// An expression's value as the adapter has it, with its children, for an editor to unfold.
    pub async fn variable(&mut self, expression: &str) -> Result<Variable> {
        self.run.refuse_if_read_only()?;
        let how = &self.run.adapter.profile.evaluate;
        let text = rewritten(expression, &how.rewrite);
        let answer = match how.template {
            None => self.ask(expression, &text).await,
            // The template gives text alone.
            Some(_) => {
                let frame = self.frame_id().await.map_err(|error| self.run.problem(error))?;
                let arguments = json!({ "expression": text, "frameId": frame, "context": "watch" });
                let answer = self.link.dap.request("evaluate", arguments).await;
                self.note_evaluation(expression);
                answer
            }
        };
        match answer {
            Ok(variable) => match failure_in(&variable.value) {
                Some(why) => Err(Problem::plain(why)),
                None => Ok(variable),
            },
            Err(Error::Refused(why)) => Err(Problem::plain(why)),
            Err(error) => Err(self.run.problem(error)),
        }
    }

    /// `text` is what the adapter gets for `expression`.
    pub(super) async fn ask(&mut self, expression: &str, text: &str) -> Result<Variable, Error> {
        match self.run.is_read_only() {
            true => Err(Error::Refused("the debug session is read-only".into())),
            false => self.ask_freely(expression, text).await,
        }
    }

    pub(super) async fn ask_freely(&mut self, expression: &str, text: &str) -> Result<Variable, Error> {
        let context = self.run.adapter.profile.evaluate.context.as_deref().unwrap_or("watch");
        let arguments = json!({ "expression": text, "frameId": self.frame_id().await?, "context": context });
        let mut answer = self.link.dap.request::<Variable>("evaluate", arguments).await;
        if let Some(blocked) = self.blocked(&answer) {
            answer = self.read_from_outside(&blocked.evaluate, text).await;
        }
        if let Some((_, template)) = self
            .run
            .adapter
            .profile
            .evaluate
            .retry
            .as_ref()
            .filter(|(when, _)| matches!(&answer, Err(Error::Refused(why)) if why.contains(when)))
        {
            let text = Variables::default().set("expression", text).text(template);
            let arguments = json!({ "expression": text, "frameId": self.frame.id, "context": context });
            answer = self.link.dap.request("evaluate", arguments).await;
        }
        self.note_evaluation(expression);
        answer
    }

    fn note_evaluation(&self, expression: &str) {
        let is_path = expression.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        if !is_path && !self.run.adapter.profile.frames.outlast_evaluation {
            self.link.epoch.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// An integer, a pointer or a register, as a number.
    pub async fn number(&mut self, expression: &str) -> Option<u64> {
        let template = self.run.adapter.profile.evaluate.number.as_deref().unwrap_or("${expression}");
        let text = Variables::default().set("expression", expression).text(template);
        let value = self.ask(expression, &text).await.ok()?.value;
        let first = value.split_whitespace().next().filter(|first| !first.starts_with('"'))?;
        first.parse::<i128>().ok().map(|number| number as u64).or_else(|| parse_address(first))
    }

    /// How to read this frame, when the answer says that its thread cannot be suspended.
    pub(super) fn blocked<T>(&self, answer: &Result<T, Error>) -> Option<&'a Blocked> {
        let blocked = self.run.adapter.profile.blocked.as_ref()?;
        matches!(answer, Err(Error::Refused(why)) if why.contains(&blocked.when)).then_some(blocked)
    }

    pub(super) async fn read_from_outside(&self, template: &str, expression: &str) -> Result<Variable, Error> {
        let text = Variables::default().set("frame", self.frame.id).set("expression", expression).text(template);
        self.link.dap.request("evaluate", json!({ "expression": text, "context": "watch" })).await
    }

    /// `v.size()` and `v.len()` are often inlined away, but the adapter knows the size of `v`.
    async fn size_of(&mut self, call: &str) -> Option<String> {
        let container = call
            .strip_suffix(".size()")
            .or(call.strip_suffix(".len()"))
            .filter(|_| self.run.adapter.profile.evaluate.template.is_none())?;
        let arguments = json!({ "expression": container, "frameId": self.frame_id().await.ok()?, "context": "watch" });
        stated_size(&self.link.dap.request::<Variable>("evaluate", arguments).await.ok()?).map(|size| size.to_string())
    }
}
