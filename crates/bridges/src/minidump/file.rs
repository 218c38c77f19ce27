//! The dump as bytes: mapping it, and refusing what rust-minidump would misread or allocate for without limit.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use host::{Context, Problem, Result};
use memmap2::{Mmap, MmapMut, MmapOptions};
use minidump::format::MINIDUMP_STREAM_TYPE as Stream;

pub const MAGIC: &[u8] = b"MDMP";
pub const MAX_DUMP_BYTES: u64 = 4 << 30;
const MAX_STREAMS: usize = 4096;
/// Of threads, and of modules.
const MAX_ENTRIES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 8 << 10;
const CHECKSUM_OFFSET: usize = 16;

pub fn damaged(path: &Path, reason: impl Display) -> Problem {
    Problem::new(
        format!("{} is a truncated or damaged minidump: {reason}", path.display()),
        "Copy it again from where it was written, or capture a new one.",
    )
}

/// Opening a named pipe would block.
fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a file")) }
}

/// A file's first bytes, or none if it cannot be read.
pub fn head(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = open_regular(path).and_then(|file| file.take(128).read_to_end(&mut bytes));
    bytes
}

pub fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: only read. As in any debugger, the file must not be cut short while it is being read.
    unsafe { Mmap::map(&open_regular(path)?) }
}

pub fn load(path: &Path) -> Result<Mmap> {
    let name = path.display();
    let bytes = map(path).context(format!("Cannot read {name}"))?;
    if bytes.is_empty() {
        return Err(Problem::new(format!("{name} is empty"), "Check that the crash handler finished writing it."));
    }
    if !bytes.starts_with(MAGIC) {
        return Err(Problem::new(format!("{name} is not a minidump"), "Name a file that starts with MDMP."));
    }
    if bytes.len() as u64 > MAX_DUMP_BYTES {
        let cause = format!("{name} is over the limit of {} GB", MAX_DUMP_BYTES >> 30);
        return Err(Problem::new(cause, "Capture a dump without the full memory."));
    }
    let streams = directory(&bytes).ok_or_else(|| damaged(path, "its directory points past its end"))?;
    if !streams.iter().all(|stream| is_modest(&bytes, stream)) {
        return Err(damaged(path, "its threads or modules are too many, or their names too long"));
    }
    Ok(bytes)
}

struct Entry {
    /// Where the entry itself is.
    at: usize,
    kind: u32,
    start: usize,
    size: usize,
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn directory(bytes: &[u8]) -> Option<Vec<Entry>> {
    let (count, first) = (word(bytes, 8).filter(|count| *count <= MAX_STREAMS)?, word(bytes, 12)?);
    bytes.get(..32)?;
    let entry = |at| {
        let (kind, size, start) = (word(bytes, at)? as u32, word(bytes, at + 4)?, word(bytes, at + 8)?);
        (size == 0 || start + size <= bytes.len()).then_some(Entry { at, kind, start, size })
    };
    (0..count).map(|index| entry(first + index * 12)).collect()
}

/// Every entry of a list can point at the same huge name, and rust-minidump 0.27 copies it for each.
fn is_modest(bytes: &[u8], stream: &Entry) -> bool {
    let (width, name, record) = match stream.kind {
        kind if kind == Stream::ThreadListStream as u32 => (48, None, None),
        kind if kind == Stream::ThreadNamesStream as u32 => (12, Some(4), None),
        kind if kind == Stream::ModuleListStream as u32 => (108, Some(20), Some(76)),
        _ => return true,
    };
    let count = stream.size / width;
    // The count and any padding come first.
    let first = stream.start + stream.size % width;
    count <= MAX_ENTRIES
        && (0..count).map(|index| first + index * width).all(|at| {
            let name = name.and_then(|field| word(bytes, word(bytes, at + field)?));
            name.max(record.and_then(|field| word(bytes, at + field))).unwrap_or(0) <= MAX_NAME_BYTES
        })
}

/// A private view with no threads, and only the streams that explain the exception. minidump-processor 0.27 walks
/// stacks to any depth, and follows a cycle in the handle stream until memory runs out.
pub fn exception_only(path: &Path) -> Option<MmapMut> {
    // SAFETY: as in `map`; the writes go to private pages, never to the file.
    let mut bytes = unsafe { MmapOptions::new().map_copy(&open_regular(path).ok()?) }.ok()?;
    let kept = [
        Stream::SystemInfoStream,
        Stream::MiscInfoStream,
        Stream::ExceptionStream,
        Stream::MemoryListStream,
        Stream::Memory64ListStream,
    ];
    let streams = directory(&bytes)?;
    let mut set = |at: usize, value: u32| bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
    // The unused checksum serves as a list of length zero.
    set(CHECKSUM_OFFSET, 0);
    for stream in streams {
        if stream.kind == Stream::ThreadListStream as u32 {
            set(stream.at + 4, 4);
            set(stream.at + 8, CHECKSUM_OFFSET as u32);
        } else if !kept.iter().any(|kind| *kind as u32 == stream.kind) {
            set(stream.at, Stream::UnusedStream as u32);
        }
    }
    Some(bytes)
}
