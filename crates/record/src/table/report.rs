//! A table as the caller reads it.

use debugger::changes::{is_followed_pointer, is_pointer};
use serde::{Deserialize, Serialize};
use toolkit::text;

/// What the pointers of one row share, so that what they lead to does not bury the other values.
const POINTER_BYTES: usize = 160;
const MIN_POINTER: usize = 40;
/// For a Go pointer, which shows no address, when other columns hold the fields that matter.
const MAX_OWNER: usize = 60;
const LISTED_CHANGES: usize = 6;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub changes: u64,
    /// The first few rows that differ from the last that was read, by number.
    changed_at: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_change_at: Option<u64>,
}

impl Changes {
    pub fn add(&mut self, number: &str) {
        self.changes += 1;
        self.last_change_at = number.parse().ok();
        self.changed_at.extend(self.last_change_at.filter(|_| self.changed_at.len() < LISTED_CHANGES));
    }

    fn render(&self, rows: u64) -> String {
        let numbers = self.changed_at.iter().map(|number| format!("#{number}")).collect::<Vec<_>>().join(" ");
        match self.changes {
            0 => "never changed".into(),
            all if all + 1 == rows => "changed in every row".into(),
            few if few == self.changed_at.len() as u64 => format!("changed at {numbers}"),
            many => format!("changed {many} times: {numbers} … #{}", self.last_change_at.unwrap_or_default()),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnSummary {
    pub column: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<String>,
    /// Absent where no value was read.
    #[serde(flatten)]
    pub changes: Option<Changes>,
    /// Of what a pointer leads to, while it stays the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Changes>,
    /// In how many rows it could not be read.
    #[serde(default, skip_serializing_if = "toolkit::is_zero")]
    pub unread: u64,
}

impl ColumnSummary {
    fn render(&self, rows: u64) -> String {
        let Some(own) = &self.changes else { return format!("{}: never readable\n", self.column) };
        let unread = match self.unread {
            0 => String::new(),
            unread => format!("unreadable in {}; in the others, ", text::count(unread, "row")),
        };
        let bounds = self.min.as_ref().zip(self.max.as_ref()).filter(|(min, max)| min != max);
        let range = bounds.map_or(String::new(), |(min, max)| format!("min {min}, max {max}, "));
        let target = self.target.as_ref().map(|target| format!("; what it points to {}", target.render(rows)));
        format!("{}: {unread}{range}{}{}\n", self.column, own.render(rows), target.unwrap_or_default())
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TableReport {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub hits: u64,
    #[serde(skip_serializing_if = "toolkit::is_zero")]
    pub rows_left_out: u64,
    /// How many of `rows` come before those that are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_after_row: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub summary: Vec<ColumnSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
    /// Given when the file reached its size limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording_error: Option<String>,
}

impl TableReport {
    pub fn shorten(&mut self) {
        // A few cells can afford to be long.
        let room = (4000 / (self.rows.len() * self.columns.len().saturating_sub(1)).max(1)).clamp(super::MAX_CELL, 400);
        let is_field = |rest: &str| rest.starts_with("->") || rest.starts_with('.');
        let has_fields =
            |name: &String| self.columns.iter().any(|other| other.strip_prefix(name).is_some_and(is_field));
        let have_fields: Vec<bool> = self.columns.iter().map(has_fields).collect();
        for row in &mut self.rows {
            let pointers = row.iter().filter(|cell| is_followed_pointer(cell)).count();
            for (cell, has_fields) in row.iter_mut().zip(&have_fields) {
                match (is_followed_pointer(cell), has_fields) {
                    (true, true) => cell.truncate(cell.find(' ').unwrap_or(cell.len())),
                    (true, false) => text::clip(cell, (POINTER_BYTES / pointers).max(MIN_POINTER).min(room)),
                    (false, true) if is_pointer(cell) => text::clip(cell, MAX_OWNER),
                    (false, _) => text::clip(cell, room),
                }
            }
        }
    }

    pub fn render(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        // Each failure is spelt out once, under the table.
        let mut failures: Vec<String> = Vec::new();
        let mut brief = |(cell, column): (&String, &String)| match cell.strip_prefix("<error: ") {
            Some(why) => {
                let line = format!("error in {column}: {}\n", why.strip_suffix('>').unwrap_or(why));
                failures.extend((!failures.contains(&line) && failures.len() < 6).then_some(line));
                "error".to_owned()
            }
            None if cell.is_empty() => "-".into(),
            None => cell.clone(),
        };
        let mut lines = vec![self.columns.clone()];
        lines.extend(self.rows.iter().map(|row| row.iter().zip(&self.columns).map(&mut brief).collect::<Vec<_>>()));
        if let Some(gap) = self.gap_after_row {
            lines.insert((gap + 1).min(lines.len()), vec![format!("… {}", text::count(self.rows_left_out, "row"))]);
        }
        let mut reply = text::table(&lines) + &failures.concat();
        reply.extend(self.summary.iter().map(|summary| summary.render(self.hits)));
        let which = self.recorded_rows.map_or("all".into(), |rows| format!("the first {rows}"));
        reply.extend(self.recording.iter().map(|path| format!("{which} rows: {path}\n")));
        reply.extend(self.recording_error.iter().map(|why| format!("{why}\n")));
        reply
    }
}
