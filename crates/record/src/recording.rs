//! The whole of a long table, as an owner-only JSON Lines file.
//!
//! Nothing reaches the disk before it is redacted. A secret that is learnt late is masked in the earlier rows by
//! writing them again.

use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;

use host::{Context, Home, Result, files};
use indexmap::IndexMap;
use tempfile::NamedTempFile;
use toolkit::secrets::Secrets;

const FOLDER: &str = "traces";
const MAX_FILES: usize = 20;
const MAX_FILE_BYTES: usize = 256 << 20;
const BATCH_ROWS: usize = 2048;

pub struct Recording {
    home: Home,
    secrets: Arc<Secrets>,
    columns: Vec<String>,
    batch: Vec<Vec<String>>,
    file: Option<Result<BufWriter<NamedTempFile>>>,
    /// What the redactor knew when the first rows were written.
    generation: usize,
    bytes: usize,
    rows: u64,
}

impl Recording {
    pub fn new(columns: Vec<String>, home: Home, secrets: Arc<Secrets>) -> Self {
        Self { home, secrets, columns, batch: Vec::new(), file: None, generation: 0, bytes: 0, rows: 0 }
    }

    pub fn push(&mut self, row: Vec<String>) {
        if self.bytes < MAX_FILE_BYTES {
            self.batch.push(row);
        }
        if self.batch.len() == BATCH_ROWS {
            self.flush();
        }
    }

    fn create(&self) -> Result<BufWriter<NamedTempFile>> {
        let folder = self.home.folder(FOLDER)?;
        files::keep_newest(&folder, MAX_FILES - 1);
        let file = tempfile::Builder::new().prefix("trace-").suffix(".jsonl").tempfile_in(folder);
        file.map(BufWriter::new).context("Cannot create the recording")
    }

    fn flush(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        self.secrets.redact_rows(&self.columns, batch.iter_mut().map(Vec::as_mut_slice));
        let file = self.file.take().unwrap_or_else(|| {
            self.generation = self.secrets.generation();
            self.create()
        });
        let mut names = serde_json::json!({ "columns": self.columns });
        self.secrets.redact(&mut names);
        let keys: Vec<String> =
            names["columns"].as_array().into_iter().flatten().map(|name| format!("{name}:")).collect();
        let mut text = Vec::new();
        for row in &batch {
            for (at, (key, cell)) in keys.iter().zip(row).enumerate().filter(|(_, (_, cell))| !cell.is_empty()) {
                text.push(if at == 0 { b'{' } else { b',' });
                text.extend(key.as_bytes());
                let _cannot_fail_into_memory = serde_json::to_writer(&mut text, cell);
            }
            text.extend(b"}\n");
        }
        (self.bytes, self.rows) = (self.bytes + text.len(), self.rows + batch.len() as u64);
        self.file =
            Some(file.and_then(|mut file| file.write_all(&text).map(|()| file).context("Cannot write the recording")));
    }

    /// The file, and how many rows it holds.
    pub fn finish(&mut self) -> Result<(PathBuf, u64)> {
        let failed = "Cannot write the recording";
        self.flush();
        let mut file = self.file.take().unwrap_or_else(|| self.create())?.into_inner().context(failed)?;
        if self.generation == self.secrets.generation() {
            return Ok((file.keep().context(failed)?.1, self.rows));
        }
        file.rewind().context(failed)?;
        (self.bytes, self.rows) = (0, 0);
        for line in BufReader::new(&file).lines() {
            let row: IndexMap<String, String> = serde_json::from_str(&line.context(failed)?).context(failed)?;
            self.push(self.columns.iter().map(|column| row.get(column).cloned().unwrap_or_default()).collect());
        }
        self.finish()
    }
}
