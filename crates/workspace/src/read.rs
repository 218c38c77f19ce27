//! `read_file`: a file's text exactly, but for its secrets, in memory that does not grow with the file.

use std::io::{self, BufRead, BufReader, Read};

use host::scope::{self, Place};
use host::{Problem, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::text::{count, size};
use toolkit::{Call, Effect, Report, Tool};

use crate::job::Job;
use crate::text::{LEAD_LINES, SLACK_BYTES};
use crate::{MAX_REPLY_BYTES, info};

/// Leaves room for the note.
const MAX_CONTENT_BYTES: usize = MAX_REPLY_BYTES - 500;
/// A larger file is not read on only to count its lines.
const MAX_COUNTED_BYTES: u64 = 16 << 20;

pub struct ReadFile;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The file, absolute or from the root.
    path: String,
    /// The first line to read, from 1.
    #[schemars(title = "from 1")]
    start_line: Option<u64>,
    /// The last line to read.
    #[schemars(title = "inclusive")]
    end_line: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Excerpt {
    path: String,
    content: String,
    start_line: u64,
    end_line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_lines: Option<u64>,
    bytes: u64,
    /// Whether less is here than was asked for.
    truncated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    line_is_cut: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_invalid_bytes: bool,
    /// What a file that is not text is.
    #[serde(skip_serializing_if = "Option::is_none")]
    binary: Option<String>,
}

impl Tool for ReadFile {
    const NAME: &'static str = "read_file";
    const DESCRIPTION: &'static str = "Read a text file, or a range of its lines. Secrets are masked.";
    const EFFECT: Effect = Effect::Read;
    const MAX_REPLY_BYTES: usize = MAX_REPLY_BYTES;
    type Args = Args;
    type Reply = Excerpt;

    async fn run(&self, args: Args, call: &Call) -> Result<Excerpt> {
        let (first, last) = line_range(args.start_line, args.end_line)?;
        Job::read(call, move |job| read(job, &job.scope.place(&args.path)?, first, last)).await
    }
}

pub fn line_range(first: Option<u64>, last: Option<u64>) -> Result<(u64, u64)> {
    match (first.unwrap_or(1), last.unwrap_or(u64::MAX)) {
        (0, _) => Err(Problem::new("There is no line 0", "Lines count from 1.")),
        (first, last) if last < first => {
            Err(Problem::new(format!("endLine {last} is before startLine {first}"), "Correct the range."))
        }
        range => Ok(range),
    }
}

/// The decoded text of a file, or None if it is binary.
pub fn open_text(place: &Place) -> Result<Option<impl BufRead + use<>>> {
    let (mut text, mut start) = (scope::decoded(place.open()?), Vec::with_capacity(SLACK_BYTES));
    text.by_ref().take(SLACK_BYTES as u64).read_to_end(&mut start).map_err(|error| place.unreadable(&error))?;
    Ok((!scope::is_binary(&start)).then(|| BufReader::with_capacity(64 << 10, io::Cursor::new(start).chain(text))))
}

/// Passes up to `most` lines, and says how many there were.
pub fn skip_lines(job: &Job, text: &mut impl BufRead, most: u64) -> io::Result<u64> {
    let (mut skipped, mut is_in_line) = (0, false);
    while skipped < most {
        if job.is_over() {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it is too large to read that far in time"));
        }
        let block = text.fill_buf()?;
        let Some(last) = block.last() else { return Ok(skipped + u64::from(is_in_line)) };
        is_in_line = *last != b'\n';
        let ends = || memchr::memchr_iter(b'\n', block);
        let taken = (ends().count() as u64).min(most - skipped);
        skipped += taken;
        let wanted_end = if skipped == most { ends().nth(taken as usize - 1) } else { None };
        let length = wanted_end.map_or(block.len(), |end| end + 1);
        text.consume(length);
    }
    Ok(skipped)
}

/// Appends a line of at most `room` bytes. None at the end of the text, else whether the line was whole.
fn take_line(text: &mut impl BufRead, room: usize, into: &mut Vec<u8>) -> io::Result<Option<bool>> {
    let length = text.by_ref().take(room as u64).read_until(b'\n', into)?;
    Ok((length > 0).then(|| length < room || into.ends_with(b"\n")))
}

/// The lines that were asked for, after those that are masked with them.
#[derive(Default)]
struct Window {
    bytes: Vec<u8>,
    lead_lines: usize,
    /// The number of its last line.
    last: u64,
    is_full: bool,
    total: Option<u64>,
}

fn window(job: &Job, mut text: impl BufRead, first: u64, last: u64, counts: bool) -> io::Result<Window> {
    let mut at = skip_lines(job, &mut text, (first - 1).saturating_sub(LEAD_LINES as u64))?;
    let mut window = Window::default();
    while at < first - 1 {
        let Some(is_whole) = take_line(&mut text, SLACK_BYTES, &mut window.bytes)? else { break };
        if !is_whole {
            skip_lines(job, &mut text, 1)?;
            window.bytes.push(b'\n');
        }
        (at, window.lead_lines) = (at + 1, window.lead_lines + 1);
    }
    let (limit, mut is_whole) = (window.bytes.len() + MAX_CONTENT_BYTES + SLACK_BYTES, true);
    while at < last && window.bytes.len() < limit {
        let Some(whole) = take_line(&mut text, limit - window.bytes.len(), &mut window.bytes)? else { break };
        (at, is_whole) = (at + 1, whole);
    }
    let is_at_end = text.fill_buf()?.is_empty();
    window.is_full = !is_at_end && (at < last || !is_whole);
    if counts || is_at_end {
        window.total = Some(at + skip_lines(job, &mut text, u64::MAX)?.saturating_sub(u64::from(!is_whole)));
    }
    Ok(Window { last: at, ..window })
}

fn read(job: &Job, place: &Place, first: u64, last: u64) -> Result<Excerpt> {
    let (text, bytes) = (open_text(place)?, place.facts()?.bytes);
    let mut excerpt = Excerpt { path: place.shown(), bytes, ..Excerpt::default() };
    let Some(text) = text else { return Ok(Excerpt { binary: Some(info::mime_type(place, true)), ..excerpt }) };
    let window =
        window(job, text, first, last, bytes <= MAX_COUNTED_BYTES).map_err(|error| place.unreadable(&error))?;
    if window.last < first && first > 1 {
        let cause = format!("{} has {}, so there is no line {first}", excerpt.path, count(window.last, "line"));
        return Err(Problem::new(cause, "Give a smaller startLine."));
    }
    let (text, has_invalid_bytes) = encoding_rs::UTF_8.decode_without_bom_handling(&window.bytes);
    let mut masked = job.secrets.mask_file(&text, job.style_of(place));
    excerpt.content = masked.split_off(masked.split_inclusive('\n').take(window.lead_lines).map(str::len).sum());
    (excerpt.start_line, excerpt.end_line, excerpt.total_lines) = (first, window.last, window.total);
    if window.is_full || excerpt.content.len() > MAX_CONTENT_BYTES {
        excerpt.cut_to(MAX_CONTENT_BYTES);
    }
    excerpt.has_invalid_bytes = has_invalid_bytes && excerpt.content.contains('\u{fffd}');
    Ok(excerpt)
}

impl Excerpt {
    /// Keeps whole lines, unless the first alone is too long.
    fn cut_to(&mut self, limit: usize) {
        let end = self.content.floor_char_boundary(limit);
        let line_end = self.content[..end].rfind('\n');
        self.content.truncate(line_end.map_or(end, |end| end + 1));
        (self.truncated, self.line_is_cut) = (true, line_end.is_none());
        self.end_line = self.start_line + self.content.lines().count().saturating_sub(1) as u64;
    }
}

impl Report for Excerpt {
    const MASKED: &'static [&'static str] = &["content"];
    const IS_VERBATIM: bool = true;

    fn shrink(&mut self) -> bool {
        let can = self.content.len() > 1000;
        if can {
            self.cut_to(self.content.len() * 15 / 16);
        }
        can
    }

    fn render(&self) -> String {
        if let Some(kind) = &self.binary {
            return format!("[{} is a binary file: {kind}, {}]", self.path, size(self.bytes));
        }
        let (first, last) = (self.start_line, self.end_line);
        let whole = self.total_lines.map_or_else(|| size(self.bytes), |total| total.to_string());
        let range = match () {
            () if self.content.is_empty() => Some("the file is empty".into()),
            () if self.line_is_cut => Some(format!("line {first} of {whole} is cut; search_files finds text in it")),
            () if self.truncated => Some(format!("lines {first}-{last} of {whole}; go on at startLine {}", last + 1)),
            () if first > 1 || Some(last) != self.total_lines => Some(format!("lines {first}-{last} of {whole}")),
            () => None,
        };
        let invalid = self.has_invalid_bytes.then(|| "\u{fffd} stands for bytes that are not UTF-8".to_owned());
        let notes: Vec<String> = range.into_iter().chain(invalid).collect();
        if notes.is_empty() {
            return self.content.clone();
        }
        let gap = if self.content.is_empty() || self.content.ends_with('\n') { "" } else { "\n" };
        format!("{}{gap}[{}]", self.content, notes.join("; "))
    }
}
