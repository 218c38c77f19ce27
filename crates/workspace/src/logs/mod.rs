//! `read_logs`: the last lines of a log that pass a filter. It reads back only as far as it must.

mod backwards;

use host::scope::Place;
use host::{Problem, Result};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolkit::text::{clipped, count, size};
use toolkit::{Call, Effect, Report, Tool};

use crate::job::Job;
use crate::{MAX_REPLY_BYTES, text};
use backwards::Backwards;

const DEFAULT_TAIL: usize = 100;
const MAX_LINE_BYTES: usize = 4000;

pub struct ReadLogs;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The log, absolute or from the root.
    path: String,
    /// How many of the last lines to give, counted after the filter. Default 100.
    #[schemars(title = "last lines that pass; default 100")]
    tail: Option<usize>,
    /// Keep the lines that hold this text, in any case.
    #[schemars(title = "text, in any case")]
    filter: Option<String>,
    /// A field of JSON lines, such as `level` or `http.status`. `filter` then tests that field alone. Without a filter,
    /// its values are given in place of the lines. `level=error` keeps the lines where it has just that value.
    #[schemars(title = "the field that filter tests, or a.b=value; alone, gives its values")]
    json_field: Option<String>,
    /// Read `filter` as a regular expression.
    regex: Option<bool>,
    /// How long to look back for matches. Default 20000.
    #[schemars(extend("x-hidden" = true))]
    timeout_ms: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tail {
    path: String,
    /// Oldest first.
    lines: Vec<String>,
    /// Whether lines that were asked for did not fit.
    truncated: bool,
    notes: Vec<String>,
}

impl Tool for ReadLogs {
    const NAME: &'static str = "read_logs";
    const DESCRIPTION: &'static str = "The last lines of a log of any size, filtered by text or by a JSON field.";
    const EFFECT: Effect = Effect::Read;
    const MAX_REPLY_BYTES: usize = MAX_REPLY_BYTES;
    type Args = Args;
    type Reply = Tail;

    async fn run(&self, args: Args, call: &Call) -> Result<Tail> {
        Job::run(call, args.timeout_ms, move |job| tail(job, &job.scope.place(&args.path)?, &args)).await
    }
}

struct Filter<'a> {
    text: Option<Regex>,
    field: Option<&'a str>,
    value: Option<&'a str>,
    /// What a block must hold to have a line that passes. Blocks without it are not split or parsed.
    needle: Option<Regex>,
}

impl<'a> Filter<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let compile = |pattern: &str| {
            let regex = RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).crlf(true).build();
            regex.map_err(|error| Problem::new(format!("Bad filter: {error}"), "Correct it, or leave out regex."))
        };
        let literal = |text: &str| compile(&regex::escape(text));
        let is_regex = args.regex == Some(true);
        let text =
            args.filter.as_deref().map(|text| if is_regex { compile(text) } else { literal(text) }).transpose()?;
        let given = args.json_field.as_deref();
        let (field, value) = given.and_then(|given| given.split_once('=')).unzip();
        // JSON may escape any other character.
        let is_verbatim = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || " _-".contains(c));
        let needle = match given {
            None => text.clone(),
            Some(_) => value.or(args.filter.as_deref()).filter(is_verbatim).map(literal).transpose()?,
        };
        Ok(Self { text, field: field.or(given), value, needle })
    }

    fn passes(&self, line: &str) -> bool {
        let holds_text = |text: &str| self.text.as_ref().is_none_or(|wanted| wanted.is_match(text));
        let is_value = |value: &str| self.value.is_none_or(|wanted| wanted.eq_ignore_ascii_case(value));
        match self.field {
            None => holds_text(line),
            Some(field) => field_of(line, field).is_some_and(|value| holds_text(&value) && is_value(&value)),
        }
    }

    fn shown(&self, masked: &str) -> String {
        let only = self.field.filter(|_| self.text.is_none() && self.value.is_none());
        clipped(only.and_then(|field| field_of(masked, field)).as_deref().unwrap_or(masked), MAX_LINE_BYTES)
    }
}

/// A field of the JSON object on a line, which may have a container's name before it or a comma after.
fn field_of(line: &str, field: &str) -> Option<String> {
    let object: Value = serde_json::Deserializer::from_str(&line[line.find('{')?..]).into_iter().next()?.ok()?;
    let value = object.get(field).or_else(|| object.pointer(&format!("/{}", field.replace('.', "/"))))?;
    Some(value.as_str().map_or_else(|| value.to_string(), Into::into))
}

fn tail(job: &Job, place: &Place, args: &Args) -> Result<Tail> {
    let (filter, wanted) = (Filter::new(args)?, args.tail.unwrap_or(DEFAULT_TAIL));
    let is_filtered = filter.text.is_some() || filter.field.is_some();
    let unreadable = |error| place.unreadable(&error);
    let mut log = Backwards::new(place.open()?).map_err(unreadable)?;
    let (mut tail, mut room) = (Tail { path: place.shown(), ..Tail::default() }, MAX_REPLY_BYTES);
    while tail.lines.len() < wanted && !log.is_at_start() && !tail.truncated {
        if job.is_over() {
            let (read, size) = (size(log.bytes_read()), size(log.size));
            tail.notes.push(format!("time ran out after the last {read} of {size} (timeoutMs)"));
            break;
        }
        let block = log.next_block().map_err(unreadable)?;
        // A log that was truncated under its writer starts with NULs.
        let plain = text::without_colours(block.text.trim_start_matches('\0'));
        let may_pass = filter.needle.as_ref().is_none_or(|needle| needle.is_match(&plain));
        let passing = plain.lines().rev().enumerate().take_while(|_| may_pass).filter(|(_, line)| filter.passes(line));
        let passing: Vec<_> = passing.take(wanted - tail.lines.len()).collect();
        if passing.iter().any(|(_, line)| line.contains('\0')) && tail.lines.is_empty() {
            return Err(Problem::new(format!("{} is a binary file", tail.path), "Name a text log, not compressed."));
        }
        if !passing.is_empty() {
            let lead = log.lead().map_err(unreadable)?;
            let masked = job.secrets.mask_file(&(text::without_colours(&lead) + &*plain), job.style_of(place));
            let masked: Vec<&str> = masked.lines().rev().collect();
            for line in passing.iter().filter_map(|(from_end, _)| masked.get(*from_end)) {
                let line = filter.shown(line.trim_start_matches('\0'));
                room = room.saturating_sub(line.len() + 1);
                tail.truncated = room == 0;
                tail.lines.extend((!tail.truncated).then_some(line));
            }
        }
        if block.is_piece && !is_filtered {
            tail.notes.push("it was not read further back than a line of over 2 MB".into());
            break;
        }
    }
    tail.lines.reverse();
    if is_filtered && log.is_at_start() && tail.lines.len() < wanted && !tail.truncated {
        let is_regex_like = args.regex.is_none() && args.filter.iter().any(|text| text.contains(['|', '\\', '*', '^']));
        let hint = match tail.lines.is_empty() {
            true if is_regex_like => "; the filter was taken literally (regex)",
            true if filter.field.is_some() => {
                "; check the field's name: no line is a whole JSON object with it at that value"
            }
            _ => "",
        };
        tail.notes.push(format!("{} in the whole log{hint}", count(tail.lines.len(), "matching line")));
    }
    Ok(tail)
}

impl Report for Tail {
    const MASKED: &'static [&'static str] = &["lines"];

    fn shrink(&mut self) -> bool {
        self.lines.reverse();
        let did = text::drop_some(&mut self.lines);
        self.lines.reverse();
        self.truncated |= did;
        did
    }

    fn render(&self) -> String {
        let cut = self.truncated.then(|| format!("only the last {} fit; narrow it by filter", self.lines.len()));
        let none = (self.lines.is_empty() && self.notes.is_empty()).then(|| "no lines".into());
        text::with_notes(&self.lines, self.notes.iter().cloned().chain(cut).chain(none))
    }
}
