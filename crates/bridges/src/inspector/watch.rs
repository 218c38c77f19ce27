//! Watches. V8 has none, so the client makes a check the condition of many lines, and the agent compares values.

use serde_json::{Value, json};

use super::frames::Values;
use super::scripts::Location;
use super::session::{AGENT, Session};
use super::{items, number, syntax, text};
use crate::pattern;

/// Starts a line's condition. The line's number and its file follow.
pub const CHECK: &str = "haltpoint:watch check ";

const EVALUATE: &str = "(__code) => eval(__code)";

/// The code for a line's check, if that is what the expression is.
pub fn check(expression: &str) -> Option<String> {
    let (line, file) = expression.strip_prefix(CHECK)?.split_once(' ')?;
    Some(look(file, line.parse().ok()?))
}

fn look(file: &str, line: u32) -> String {
    format!("{AGENT}.look({}, {line}, {EVALUATE})", json!(file))
}

impl Session {
    /// Answers `local` for a variable that each call has anew or a path from one, and `lasting` for anything else.
    pub(super) async fn start_watch(&mut self, frame: &Value, id: &str, expression: &str) -> Result<String, String> {
        let (frame, call) = self.frame_at(frame)?;
        if call.is_null() {
            return Err("this frame is not running".into());
        }
        let root = syntax::words(expression).next().unwrap_or_default();
        let mut lines = Vec::new();
        if self.is_declared_in(&call, root).await {
            let start = Some(Location::of(&call["functionLocation"])).filter(|_| frame.name != "<module>");
            for (place, _) in self.stopping_places(&start.unwrap_or(Location::of(&call["location"]))).await {
                lines.extend(self.scripts.original(&place).map(|(_, at)| at.0 + 1));
            }
        }
        let code = self.fitted(expression, Some(&frame.script)).await;
        let is_local = !lines.is_empty() && frame.name != "<module>";
        let source = self.scripts.file(frame.path.as_deref().unwrap_or_default());
        let opening = source.lines().take(lines.iter().min().map_or(0, |first| *first as usize));
        let opens_with_loop = opening
            .skip(frame.first_line as usize)
            .flat_map(syntax::words)
            .any(|word| matches!(word, "for" | "while" | "do"));
        let all: Vec<&str> = source.lines().collect();
        let words = |line: &u32| syntax::words(all.get(*line as usize - 1).copied().unwrap_or_default());
        let may_leave = |line: &&u32| {
            Some(*line) == lines.iter().max() || words(line).any(|word| matches!(word, "return" | "throw"))
        };
        let yields = |line: &u32| words(line).any(|word| word == "yield");
        let watch = json!({
            "exits": lines.iter().filter(may_leave).collect::<Vec<_>>(),
            "code": format!("() => ({code}\n)"), "file": frame.path, "lines": lines, "isLocal": is_local,
            "opensWithLoop": opens_with_loop, "waits": syntax::waiting_lines(&source, &lines), "yields": lines.iter().any(yields),
            "expression": expression, "isTop": frame.values == Values::Live(0), "line": frame.at.0 + 1,
        });
        // A change that the last line made is taken first, since this may be the same call come round again.
        let look = look(frame.path.as_deref().unwrap_or_default(), frame.at.0 + 1);
        let start = format!("{look}; {AGENT}.watch({}, {watch}, {EVALUATE})", json!(id));
        let params = json!({ "callFrameId": call["callFrameId"], "expression": start });
        match self.run("Debugger.evaluateOnCallFrame", params).await? {
            Value::String(failure) => Err(failure),
            _ if is_local => Ok("local".into()),
            _ => Ok("lasting".into()),
        }
    }

    pub(super) async fn is_declared_in(&self, call: &Value, name: &str) -> bool {
        for scope in
            items(&call["scopeChain"]).iter().take_while(|scope| !matches!(text(&scope["type"]), "closure" | "global"))
        {
            let params = json!({ "objectId": scope["object"]["objectId"], "arguments": [{ "value": name }],
                "functionDeclaration": "function (name) { return name in this }" });
            if self.run("Runtime.callFunctionOn", params).await.is_ok_and(|is_there| is_there == true) {
                return true;
            }
            if scope["type"] == "local" {
                break;
            }
        }
        false
    }

    pub(super) async fn take_writes(&mut self) -> Result<String, String> {
        if self.stopped()?.pause.is_null() {
            return Ok(String::new());
        }
        let mut records = Vec::new();
        for write in items(&self.ask("takeWrites", json!([])).await?) {
            // After a return, the write may be the last line of the call, or the rest of the line that made it.
            let (suspects, name) =
                (items(&write["suspects"]), syntax::words(text(&write["expression"])).last().unwrap_or_default());
            let mut code = |place: &Value| {
                let (source, line) = (self.scripts.file(text(&place[0])), number(&place[1]) as usize);
                source.lines().nth(line.saturating_sub(1)).unwrap_or_default().to_owned()
            };
            let suspects: Vec<(&Value, String)> = suspects.iter().map(|place| (place, code(place))).collect();
            let is_inert = |code: &str| pattern!(r"^\s*(?:return\b[^(=+-]*|[});\s]*)$").is_match(code);
            let found = suspects.iter().find(|(_, code)| syntax::writes(code, name));
            let place = match found.or_else(|| suspects.iter().find(|(_, code)| !is_inert(code))) {
                Some((place, _)) => *place,
                // Code that is not checked has changed what a call left behind.
                None if write["isLeftOver"] == true && name == text(&write["expression"]) => continue,
                None => suspects.first().map_or(&Value::Null, |(place, _)| *place),
            };
            let line = number(&place[1]).to_string();
            records.push(
                [text(&write["id"]), text(&place[0]), &line, text(&write["old"]), text(&write["new"])].join("\u{1f}"),
            );
        }
        Ok(records.join("\u{1e}"))
    }
}
