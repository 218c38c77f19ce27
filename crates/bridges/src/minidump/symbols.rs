//! Answers the stack walker from the files that were found, loading a module's when a stack first reaches it.
//! minidump-unwind's own providers are not used: they open paths that the dump names.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use async_trait::async_trait;
use minidump::Module;
use minidump_unwind::{FileError, FileKind, FillSymbolError, FrameSymbolizer, FrameWalker, SymbolProvider};

use super::cfi::Unwinder;
use super::native::Reader;
use super::search::{self, Found, Kind, SymbolFile};

/// A Breakpad file is parsed whole, into memory.
const MAX_BREAKPAD_BYTES: u64 = 1 << 30;
const MAX_INLINED: usize = 64;

#[derive(Clone)]
pub struct Place {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

enum Loaded {
    Breakpad(Box<minidump_unwind::SymbolFile>),
    /// Often two files: a debug file has the names, and the stripped program the unwind tables.
    Native(Option<Reader>, Option<Unwinder>),
}

impl Loaded {
    fn new(files: &[SymbolFile]) -> Self {
        let fits = |file: &&SymbolFile| file.path.metadata().is_ok_and(|about| about.len() <= MAX_BREAKPAD_BYTES);
        let (breakpad, native) = files.split_at(files.partition_point(|file| file.kind == Kind::Breakpad));
        match breakpad.iter().filter(fits).find_map(|file| minidump_unwind::SymbolFile::from_file(&file.path).ok()) {
            Some(symbols) => Self::Breakpad(Box::new(symbols)),
            None => Self::Native(native.iter().find_map(Reader::start), native.iter().find_map(Unwinder::load)),
        }
    }
}

pub struct Symbols {
    found: Found,
    loaded: Mutex<HashMap<String, Loaded>>,
}

impl Symbols {
    pub fn new(found: Found) -> Self {
        Self { found, loaded: Mutex::default() }
    }

    fn with<T>(&self, module: &dyn Module, work: impl FnOnce(&Loaded) -> Option<T>) -> Option<T> {
        let id = search::debug_id(module)?;
        let files = self.found.get(&id)?;
        work(host::lock(&self.loaded).entry(id).or_insert_with(|| Loaded::new(files)))
    }
}

#[async_trait]
impl SymbolProvider for Symbols {
    async fn fill_symbol(
        &self,
        module: &(dyn Module + Sync),
        frame: &mut (dyn FrameSymbolizer + Send),
    ) -> Result<(), FillSymbolError> {
        let filled = self.with(module, |loaded| {
            match loaded {
                Loaded::Breakpad(symbols) => symbols.fill_symbol(module, frame),
                Loaded::Native(reader, _) => {
                    let offset = frame.get_instruction().checked_sub(module.base_address())?;
                    fill(frame, &reader.as_ref()?.places(offset)?);
                }
            }
            Some(())
        });
        filled.ok_or(FillSymbolError {})
    }

    async fn walk_frame(&self, module: &(dyn Module + Sync), walker: &mut (dyn FrameWalker + Send)) -> Option<()> {
        self.with(module, |loaded| match loaded {
            Loaded::Breakpad(symbols) => symbols.walk_frame(module, walker),
            Loaded::Native(_, unwinder) => {
                unwinder.as_ref()?.step(walker.get_instruction().checked_sub(module.base_address())?, walker)
            }
        })
    }

    async fn get_file_path(&self, _: &(dyn Module + Sync), _: FileKind) -> Result<PathBuf, FileError> {
        Err(FileError::NotFound)
    }
}

fn fill(frame: &mut dyn FrameSymbolizer, innermost_first: &[Place]) {
    let Some((outer, inlined)) = innermost_first.split_last() else { return };
    let address = frame.get_instruction();
    frame.set_function(&outer.function, address, 0);
    if let Some(file) = &outer.file {
        frame.set_source_file(file, outer.line.unwrap_or(0), address);
    }
    for place in inlined.iter().take(MAX_INLINED).rev() {
        frame.add_inline_frame(&place.function, place.file.as_deref(), place.line);
    }
}
