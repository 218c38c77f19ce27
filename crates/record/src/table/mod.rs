//! A table of any length in bounded memory: its two ends, what each column did, and a file with all of it.

mod report;
mod rows;

use std::collections::VecDeque;

use debugger::run::OPTIMISED_OUT;
use toolkit::Call;

use report::Changes;
pub use report::{ColumnSummary, TableReport};
pub use rows::{Rows, Threads};

use crate::recording::Recording;

/// Without a `limit`, a table this long is shown whole, and a longer one by this many rows.
const WHOLE_ROWS: usize = 40;
const DEFAULT_ROWS: usize = 16;
const MAX_ROWS: usize = 1000;
/// What the rows of a reply may take, as JSON.
const ROW_BYTES: usize = 5000;
const MAX_CELL: usize = 100;
/// How cells begin that stand for a value which could not be read.
const UNREAD: [&str; 4] = ["<error", OPTIMISED_OUT, "<undefined, or optimised out>", "(not known)"];

/// A pointer's own value, without what is shown of its target.
fn own_value(cell: &str) -> &str {
    let is_pointer = cell.starts_with("0x") && debugger::pattern!(r#"^0x[0-9a-f]+ [<{"(]"#).is_match(cell);
    cell.split(' ').next().filter(|_| is_pointer).unwrap_or(cell)
}

#[derive(Default)]
struct Stats {
    /// The last that was read.
    last: Option<String>,
    changes: Changes,
    /// Of what a pointer leads to, while it stays the same.
    target_changes: Changes,
    unread: u64,
    least: Option<(f64, String)>,
    most: Option<(f64, String)>,
    /// Cells that hold a value that the caller could want: not a failure, a module or a function.
    useful: u64,
}

impl Stats {
    fn see(&mut self, number: &str, cell: &str) {
        if self.last.as_deref() == Some(cell) || cell.is_empty() {
            return;
        }
        if UNREAD.iter().any(|mark| cell.starts_with(mark)) {
            self.unread += 1;
            self.useful += u64::from(!cell.starts_with("<error"));
            return;
        }
        match &self.last {
            Some(last) if own_value(last) == own_value(cell) => self.target_changes.add(number),
            Some(_) => self.changes.add(number),
            None => {}
        }
        cell.clone_into(self.last.get_or_insert_default());
        // The last is how gdb shows a function.
        let is_noise = ["<module", "<function", "<class", "<built-in"].iter().any(|noise| cell.starts_with(noise))
            || cell.contains(")} 0x");
        self.useful += u64::from(!is_noise);
        if let Some(value) = cell.parse::<f64>().ok().filter(|value| !value.is_nan()) {
            for (bound, is_beyond) in [(&mut self.least, f64::lt as fn(&f64, &f64) -> bool), (&mut self.most, f64::gt)]
            {
                if bound.as_ref().is_none_or(|(known, _)| is_beyond(&value, known)) {
                    let (known, text) = bound.get_or_insert_default();
                    *known = value;
                    cell.clone_into(text);
                }
            }
        }
    }
}

pub struct Table {
    /// The first is the row's number. An empty cell does not apply to its row.
    columns: Vec<String>,
    /// How many columns come before the values.
    leading: usize,
    limit: Option<usize>,
    head: Vec<Vec<String>>,
    tail: VecDeque<Vec<String>>,
    count: u64,
    stats: Vec<Stats>,
    recording: Recording,
}

impl Table {
    pub fn new(columns: Vec<String>, leading: usize, limit: Option<usize>, call: &Call) -> Self {
        Self {
            stats: columns.iter().map(|_| Stats::default()).collect(),
            recording: Recording::new(columns.clone(), call.home.clone(), call.secrets.clone()),
            limit: limit.map(|limit| limit.clamp(1, MAX_ROWS)),
            head: Vec::new(),
            tail: VecDeque::new(),
            count: 0,
            columns,
            leading,
        }
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.count += 1;
        self.stats.iter_mut().zip(&row).skip(1).for_each(|(stats, cell)| stats.see(&row[0], cell));
        let room = self.limit.unwrap_or(WHOLE_ROWS);
        if self.head.len() < room {
            self.head.push(row.clone());
        }
        // The row that falls out of the tail goes on to the file, so that none is copied.
        self.tail.push_back(row);
        if self.tail.len() > room {
            self.tail.pop_front().into_iter().for_each(|row| self.recording.push(row));
        }
    }

    /// A leading column that never varies says nothing. Nor does a guessed one that never held a value.
    /// With `wants_end`, only the rows that lead up to the end matter.
    pub fn report(&mut self, are_columns_guessed: bool, wants_end: bool) -> TableReport {
        let is_kept = |at: &usize| match *at {
            0 => true,
            at if at < self.leading => {
                self.stats[at].changes.changes > 0
                    || self.columns[at] == "line"
                    || self.columns[at] == "@" && self.stats[at].last.is_some()
            }
            at => !are_columns_guessed || self.stats[at].useful > 0,
        };
        let kept: Vec<usize> = (0..self.columns.len()).filter(is_kept).collect();
        let project = |row: &Vec<String>| kept.iter().map(|at| row[*at].clone()).collect::<Vec<String>>();
        let count = usize::try_from(self.count).unwrap_or(usize::MAX);
        let mut shown =
            self.limit.unwrap_or(if count <= WHOLE_ROWS && !wants_end { WHOLE_ROWS } else { DEFAULT_ROWS }).min(count);
        let (rows, gap) = loop {
            let first = if wants_end { 0 } else { shown.div_ceil(2) };
            let rows: Vec<Vec<String>> = self
                .head
                .iter()
                .take(first)
                .chain(self.tail.range(self.tail.len() - (shown - first)..))
                .map(project)
                .collect();
            let bytes: usize = rows
                .iter()
                .flatten()
                .map(|cell| cell.len().min(MAX_CELL) + 3 + cell.matches('"').take(20).count())
                .sum();
            if bytes <= ROW_BYTES || shown <= 2 {
                break (rows, first);
            }
            shown = shown * 9 / 10;
        };
        let mut report =
            TableReport { columns: project(&self.columns), rows, hits: self.count, ..TableReport::default() };
        if shown == count {
            return report;
        }
        (report.rows_left_out, report.gap_after_row) = (self.count - shown as u64, Some(gap));
        for at in kept.into_iter().filter(|at| *at >= self.leading) {
            let Stats { changes, target_changes, unread, least, most, last, useful } =
                std::mem::take(&mut self.stats[at]);
            // Its error is told already.
            if last.is_none() && unread > 0 && useful == 0 {
                continue;
            }
            report.summary.push(ColumnSummary {
                column: self.columns[at].clone(),
                min: least.map(|(_, text)| text),
                max: most.map(|(_, text)| text),
                changes: Some(changes).filter(|_| last.is_some()),
                target: Some(target_changes).filter(|target| target.changes > 0),
                unread,
            });
        }
        std::mem::take(&mut self.tail).into_iter().for_each(|row| self.recording.push(row));
        match self.recording.finish() {
            Ok((path, rows)) => {
                (report.recording, report.recorded_rows) =
                    (Some(path.to_string_lossy().into()), Some(rows).filter(|rows| *rows < self.count))
            }
            Err(problem) => report.recording_error = Some(problem.to_string()),
        }
        report
    }
}
