//! `query_db`.

use std::sync::Arc;

use host::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolkit::secrets::{Secrets, Suspicion};
use toolkit::{Call, Effect, Report, Tool, text};

use crate::MAX_REPLY_BYTES;
use crate::database::Database;
use crate::guard;
use crate::lineage;
use crate::pool::Pools;
use crate::sheet::Sheet;
use crate::views::Views;

const MAX_ROWS: usize = 10_000;
/// Values up to this size are not worth cutting.
const SMALL_BYTES: usize = 40;

pub struct QueryDb(pub Arc<Pools>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// One statement.
    sql: String,
    /// A name in `databases`, or the path of a SQLite file. Default: the only one, or the one named default.
    #[schemars(title = "A configured name, or a SQLite file's path")]
    connection: Option<String>,
    /// Values for ? (SQLite, MySQL) or $1, $2 (PostgreSQL), as a JSON list.
    #[serde(default)]
    #[schemars(title = "For ? or, in PostgreSQL, $1", extend("items" = {}))]
    params: Vec<Value>,
    /// The most rows to return. Default 200, at most 10000.
    max_rows: Option<usize>,
    /// When to cancel the statement. Default 20000, at most 600000.
    timeout_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    row_count: usize,
    /// Rows or parts of values are left out.
    truncated: bool,
    has_more: bool,
    values_cut: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    committed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_affected: Option<u64>,
}

impl Tool for QueryDb {
    const NAME: &str = "query_db";
    const DESCRIPTION: &str = "Run one SQL statement on SQLite, PostgreSQL or MySQL. Read-only unless the user has \
        configured otherwise. Returns up to 200 rows of exact values.";
    const EFFECT: Effect = Effect::Write;
    const MAX_REPLY_BYTES: usize = MAX_REPLY_BYTES;
    type Args = Args;
    type Reply = Rows;

    async fn run(&self, args: Args, call: &Call) -> Result<Rows> {
        let database = Database::find(args.connection.as_deref(), args.timeout_ms, call)?;
        let (tokens, _) = guard::split(args.sql.trim_start_matches('\u{feff}'), database.engine())?;
        let mut sheet = Sheet::new(args.max_rows.unwrap_or(database.max_rows).min(MAX_ROWS), MAX_REPLY_BYTES);
        sheet.views = Views::named_in(&tokens);
        let mut sheet = database.run(&self.0, &args.sql, args.params, sheet).await?;
        let sources = lineage::secret_sources(&tokens, &sheet.views.definitions, &sheet.columns, &call.secrets);
        for (at, (name, source)) in sheet.columns.iter().zip(sources).enumerate() {
            if let Some(source) = source.filter(|source| call.secrets.suspicion(source) > call.secrets.suspicion(name))
            {
                // A count or a length of secrets is no secret.
                let texts = sheet.rows.iter_mut().filter_map(|row| row.get_mut(at)).filter(|cell| cell.is_string());
                mask_column(source, texts, &call.secrets);
                continue;
            }
            mask_column(name, sheet.rows.iter_mut().filter_map(|row| row.get_mut(at)), &call.secrets);
        }
        Ok(Rows {
            row_count: sheet.rows.len(),
            truncated: sheet.is_full || sheet.has_cut_values,
            has_more: sheet.is_full,
            values_cut: sheet.has_cut_values,
            committed: sheet.is_committed,
            rows_affected: sheet.rows_affected,
            columns: sheet.columns,
            rows: sheet.rows,
        })
    }
}

/// Dispatch reads a cell as a debugger prints it. These are bare data, so a secret is the whole cell.
pub fn mask_column<'a>(name: &str, cells: impl Iterator<Item = &'a mut Value>, secrets: &Secrets) {
    if secrets.suspicion(name) == Suspicion::None {
        return;
    }
    let mut cells: Vec<_> = cells.collect();
    let mut column = json!({ name: cells.iter_mut().map(|cell| cell.take()).collect::<Value>() });
    secrets.redact_data(&mut column);
    let masked = column.as_object_mut().into_iter().flatten().filter_map(|(_, cells)| cells.as_array_mut()).flatten();
    cells.into_iter().zip(masked).for_each(|(cell, masked)| *cell = masked.take());
}

/// Whether text cannot be taken for NULL, or for several cells or rows.
fn is_plain(text: &str) -> bool {
    !matches!(text, "" | "NULL")
        && text.trim() == text
        && !text.starts_with('"')
        && !text.contains("  ")
        && !text.contains(char::is_control)
}

pub fn shown(text: &str) -> String {
    if is_plain(text) { text.into() } else { Value::from(text).to_string() }
}

impl Report for Rows {
    /// Rows go first, so that values stay exact for as long as there is a choice.
    fn shrink(&mut self) -> bool {
        if self.rows.len() > 1 {
            self.row_count -= self.row_count.div_ceil(12);
            self.rows.truncate(self.row_count);
            (self.truncated, self.has_more) = (true, true);
            return true;
        }
        let longest = self.rows.iter().flatten().filter_map(Value::as_str).map(str::len).max().unwrap_or(0);
        if longest <= SMALL_BYTES {
            return false;
        }
        let limit = longest * 4 / 5;
        for cell in self.rows.iter_mut().flatten() {
            if let Some(text) = cell.as_str().filter(|text| text.len() > limit) {
                *cell = format!("{}…", &text[..text.floor_char_boundary(limit - '…'.len_utf8())]).into();
            }
        }
        (self.truncated, self.values_cut) = (true, true);
        true
    }

    fn render(&self) -> String {
        let cell = |value: &Value| match value {
            Value::Null => "NULL".into(),
            // With one column, as in a plan, spaces are only indentation.
            Value::String(text)
                if self.columns.len() == 1 && !text.ends_with(' ') && is_plain(&text.replace(' ', "")) =>
            {
                text.clone()
            }
            Value::String(text) => shown(text),
            other => other.to_string(),
        };
        let mut lines = vec![self.columns.iter().map(|name| shown(name)).collect::<Vec<_>>()];
        lines.extend(self.rows.iter().map(|row| row.iter().map(cell).collect()));
        let mut notes = Vec::from_iter(self.committed.then(|| "committed".to_owned()));
        notes.extend(self.rows_affected.map(|count| format!("{} affected", text::count(count, "row"))));
        let rows = text::count(self.row_count, "row");
        match (self.has_more, self.committed) {
            (true, false) => {
                notes.push(format!("truncated to {rows}, there are more: filter, aggregate, or use OFFSET"))
            }
            (true, true) => notes.push(format!("truncated to {rows}")),
            (false, false) => notes.push(rows),
            (false, true) => {}
        }
        if self.values_cut {
            notes.push("values that end in … are truncated: read on with substr".into());
        }
        let table = if self.columns.is_empty() { String::new() } else { text::table(&lines) };
        format!("{table}[{}]", notes.join("; "))
    }
}
