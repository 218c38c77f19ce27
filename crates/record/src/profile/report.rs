//! What a profile says: its heaviest functions and lines.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use toolkit::Report;
use toolkit::text::{self, size};

use super::Kind;
use super::tally::{Tally, Weight};
use crate::ending::Ending;

const MAX_ENTRIES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    percent: u64,
    /// With what it calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    total_percent: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inside: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProfileReport {
    kind: Kind,
    /// For memory, the blocks counted, if any are.
    samples: u64,
    /// Pauses at which no thread was running.
    waiting_samples: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    functions: Vec<Entry>,
    lines: Vec<Entry>,
    #[serde(flatten)]
    ending: Ending,
}

impl ProfileReport {
    pub fn of(tally: &Tally, kind: Kind, ending: Ending) -> Self {
        let percent = |weight: u64| (weight * 100 + tally.total / 2) / tally.total.max(1);
        let shown = |file: &Option<PathBuf>| file.as_ref().map(|file| tally.sources.display(file));
        let line = |((file, line), weight): (&(Option<PathBuf>, usize), &Weight)| {
            let source = file.as_ref().and_then(|file| tally.sources.read(file).ok())?;
            let inside = weight.inside.iter().max_by_key(|(_, own)| **own).filter(|(_, own)| **own * 2 > weight.own);
            let (bytes, blocks) = (kind == Kind::Memory).then_some((weight.own, weight.blocks)).unzip();
            let function = source.function_at(*line).map(|function| function.name.clone());
            let code = Some(source.line(*line).trim().into());
            Some((
                weight.own,
                Entry {
                    percent: percent(weight.own),
                    function,
                    file: shown(file),
                    line: Some(*line),
                    code,
                    inside: inside.map(|(name, _)| name.clone()),
                    bytes,
                    blocks,
                    ..Entry::default()
                },
            ))
        };
        let function = |((file, name), weight): (&(Option<PathBuf>, String), &Weight)| {
            let entry = Entry {
                percent: percent(weight.own),
                total_percent: Some(percent(weight.total)),
                function: Some(name.clone()),
                file: shown(file),
                ..Entry::default()
            };
            // A function that only calls others ranks after those that do the work.
            (kind == Kind::Cpu).then_some((weight.own + weight.total / 100, entry))
        };
        let top = |mut entries: Vec<(u64, Entry)>| {
            entries.retain(|(_, entry)| entry.percent >= 1 || entry.total_percent >= Some(10));
            entries.sort_by_key(|(weight, entry)| (std::cmp::Reverse(*weight), entry.function.clone(), entry.line));
            entries.into_iter().take(MAX_ENTRIES).map(|(_, entry)| entry).collect()
        };
        let (functions, lines) = (
            top(tally.functions.iter().filter_map(function).collect()),
            top(tally.lines.iter().filter_map(line).collect()),
        );
        Self {
            kind,
            samples: tally.samples,
            waiting_samples: tally.waiting,
            bytes: (kind == Kind::Memory).then_some(tally.total),
            functions,
            lines,
            ending,
        }
    }
}

impl Report for ProfileReport {
    fn shorten(&mut self) {
        let texts = self
            .functions
            .iter_mut()
            .chain(&mut self.lines)
            .flat_map(|entry| [&mut entry.code, &mut entry.function, &mut entry.inside]);
        texts.flatten().for_each(|text| text::clip(text, 100));
        self.ending.shorten();
    }

    fn render(&self) -> String {
        let mut reply = match self.bytes {
            Some(bytes) if self.samples == 0 => format!("{} live at the largest heap seen", size(bytes)),
            Some(bytes) => {
                format!("{} live in {} at the largest heap seen", size(bytes), text::count(self.samples, "block"))
            }
            None if self.waiting_samples > 0 => {
                format!("{} on the CPU and {} waiting", text::count(self.samples, "sample"), self.waiting_samples)
            }
            None => format!("{} on the CPU", text::count(self.samples, "sample")),
        };
        reply += &format!(", {}\n", self.ending.outcome);
        let word = |text: &Option<String>| text.clone().unwrap_or_default();
        let function = |entry: &Entry| {
            vec![
                format!("{}%", entry.percent),
                format!("{}%", entry.total_percent.unwrap_or_default()),
                format!("{} {}", word(&entry.function), word(&entry.file)),
            ]
        };
        if !self.functions.is_empty() {
            let header = ["self", "total", "function"].map(String::from).into();
            reply +=
                &text::table(&std::iter::once(header).chain(self.functions.iter().map(function)).collect::<Vec<_>>());
        }
        for entry in &self.lines {
            let held = entry.bytes.zip(entry.blocks).map_or(String::new(), |(bytes, blocks)| match blocks {
                0 => format!("{}  ", size(bytes)),
                _ => format!("{} in {}  ", size(bytes), text::count(blocks, "block")),
            });
            let inside = entry.inside.as_ref().map_or(String::new(), |function| format!("  (inside {function})"));
            reply += &format!(
                "{}%  {held}{}:{}  {}{inside}\n",
                entry.percent,
                word(&entry.file),
                entry.line.unwrap_or_default(),
                word(&entry.code)
            );
        }
        reply + &self.ending.footer()
    }
}
