//! Renders a redacted result within its byte limit.
//!
//! Tools size their own replies. This is the guarantee behind them: it halves the largest part until the reply fits,
//! so JSON stays valid, and it says what went.

use host::{Context, Result};
use serde_json::Value;

use crate::{Outcome, Report, text};

/// Strings up to this size are not worth cutting.
const SMALL: usize = 120;

pub fn render<R: Report>(result: Value, json: bool, limit: usize) -> Result<Outcome> {
    let failed = "Cannot render the reply";
    let mut report: R = serde_json::from_value(result).context(failed)?;
    report.shorten();
    // The report as it was last halved. Reading it back may fill in what was left out.
    let mut halved: Option<Value> = None;
    let as_value =
        |halved: Option<Value>, report: &R| halved.map_or_else(|| serde_json::to_value(report).context(failed), Ok);
    let mut cut: Vec<String> = Vec::new();
    loop {
        let notice = (!cut.is_empty()).then(|| {
            format!("cut to fit {} KB: part of {} is left out; ask for less at a time", limit / 1000, cut.join(", "))
        });
        let outcome = if json {
            let mut value = as_value(halved.clone(), &report)?;
            if let (Some(notice), Some(fields)) = (notice, value.as_object_mut()) {
                fields.insert("cut".into(), notice.into());
            }
            Outcome { text: value.to_string(), json: Some(value), is_error: false }
        } else {
            let mut text = report.render();
            if !R::IS_VERBATIM {
                text.truncate(text.trim_end().len());
            }
            text.extend(notice.map(|notice| format!("\n{notice}")));
            Outcome { text, json: None, is_error: false }
        };
        if outcome.text.len() <= limit {
            return Ok(outcome);
        }
        if report.shrink() {
            halved = None;
            continue;
        }
        let mut value = as_value(halved, &report)?;
        let largest = value.as_object_mut().into_iter().flatten().max_by_key(|(_, part)| size(part));
        match largest.and_then(|(key, part)| halve(part, crate::secrets::holds_names(key)).then(|| key.clone())) {
            Some(key) if cut.contains(&key) => {}
            Some(key) => cut.push(key),
            None => return Ok(Outcome { text: text::clipped(&outcome.text, limit - 8), json: None, ..outcome }),
        }
        report = serde_json::from_value(value.clone()).context(failed)?;
        halved = Some(value);
    }
}

pub fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + size(field)).sum(),
        _ => 4,
    }
}

fn longest_string(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(longest_string).max().unwrap_or(0),
        Value::Object(fields) => fields.values().map(longest_string).max().unwrap_or(0),
        _ => 0,
    }
}

fn clip_strings(value: &mut Value, limit: usize) {
    match value {
        Value::String(string) => text::clip(string, limit),
        Value::Array(items) => items.iter_mut().for_each(|item| clip_strings(item, limit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| clip_strings(field, limit)),
        _ => {}
    }
}

/// Long strings go first, then the tail of a list or of a map of names. False when nothing can go.
fn halve(value: &mut Value, is_map: bool) -> bool {
    let longest = longest_string(value);
    if longest > SMALL {
        clip_strings(value, longest / 2);
        return true;
    }
    match value {
        Value::Array(items) if items.len() > 1 => items.truncate(items.len() / 2),
        Value::Array(items) => return items.first_mut().is_some_and(|item| halve(item, false)),
        Value::Object(fields) if is_map && fields.len() > 1 => {
            let keep = fields.len() / 2;
            *fields = std::mem::take(fields).into_iter().take(keep).collect();
        }
        Value::Object(fields) => {
            let largest = fields.iter_mut().max_by_key(|(_, field)| size(field));
            return largest.is_some_and(|(key, field)| halve(field, crate::secrets::holds_names(key)));
        }
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};
    use serde_json::json;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Lines {
        lines: Vec<String>,
    }

    impl Report for Lines {
        fn render(&self) -> String {
            self.lines.join("\n")
        }
    }

    #[test]
    fn an_oversized_reply_fits_stays_json_and_says_what_went() {
        let result = json!({ "lines": vec!["é".repeat(5000); 500] });
        for json in [false, true] {
            let outcome = render::<Lines>(result.clone(), json, 8000).unwrap();
            assert!(outcome.text.len() <= 8000);
            assert!(outcome.text.contains("part of lines is left out"));
            assert_eq!(serde_json::from_str::<Value>(&outcome.text).is_ok(), json);
        }
    }
}
