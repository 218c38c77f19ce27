//! Questions to all of a project's files at once. A file is read only if its name and stamp do not settle the question,
//! and parsed only if its text does not.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use host::files::{digest, read_text};
use host::{RealPath, lock};

use super::language::Blocks;
use super::{SourceFile, Sources};
use crate::pattern;
use crate::target::unchanged::identity;

/// Fewer files than this are not worth a thread.
const FILES_FOR_A_THREAD: usize = 200;
const MOST_TRIED_MENTIONS: usize = 200;
/// How many files of a walk the fingerprint in a stored baseline may cover.
const ONCE_HASHED: usize = 20_000;

/// From the last fingerprint: the digest of each file, by a digest of its path and stamps.
static DIGESTS: Mutex<Option<HashMap<String, String>>> = Mutex::new(None);

/// The answers, in the order of the paths.
fn ask_each<T: Send>(paths: &[PathBuf], ask: impl Fn(&PathBuf) -> Option<T> + Sync) -> Vec<T> {
    let answers = |share: &[PathBuf]| share.iter().filter_map(&ask).collect::<Vec<T>>();
    if paths.len() <= FILES_FOR_A_THREAD {
        return answers(paths);
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let shares = paths.chunks(paths.len().div_ceil(threads).max(FILES_FOR_A_THREAD));
    std::thread::scope(|scope| {
        let asked: Vec<_> = shares.map(|share| scope.spawn(move || answers(share))).collect();
        asked
            .into_iter()
            .flat_map(|share| share.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// The offsets at which `word` is not part of a longer one.
fn mentions<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let found = memchr::memmem::find_iter(text.as_bytes(), word.as_bytes()).filter(|_| !word.is_empty());
    found.filter(move |at| !text[..*at].ends_with(is_word) && !text[at + word.len()..].starts_with(is_word))
}

fn has_word(text: &str, word: &str) -> bool {
    mentions(text, word).next().is_some()
}

impl Sources {
    /// Of the project's source text; a compiled program's files are those that it lists. For a very large project,
    /// there follows the one that covers only its first files.
    pub fn fingerprints(&self) -> Vec<String> {
        let mut paths = self.known.clone();
        if !self.language.has_unset_locals {
            paths.extend(self.walk(&self.bases, true).filter(|path| self.language.owns(path)));
        }
        let last = lock(&DIGESTS).take().unwrap_or_default();
        let read = ask_each(&paths, |path| {
            let key = identity(path).map(digest);
            let known = key.as_ref().and_then(|key| last.get(key).cloned());
            Some((key, known.or_else(|| std::fs::read(path).ok().map(digest))))
        });
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|at| &paths[*at]);
        let of_first = |count: usize| -> String {
            order.iter().filter(|at| **at < count).filter_map(|at| read[*at].1.as_deref()).collect()
        };
        let part = Some(self.known.len() + ONCE_HASHED).filter(|count| *count < paths.len());
        let fingerprints = std::iter::once(paths.len()).chain(part).map(of_first).collect();
        *lock(&DIGESTS) = Some(read.into_iter().filter_map(|(key, content)| key.zip(content)).collect());
        fingerprints
    }

    /// The project's files in the program's language, or the entry file alone.
    pub(super) fn own_files(&self, entry_only: bool) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> =
            self.known.iter().take(if entry_only { 1 } else { usize::MAX }).cloned().collect();
        paths.retain(|path| entry_only || self.is_project(path));
        // A C or C++ binary lists all its files, so the sources of other programs nearby do not count.
        if !entry_only && (paths.len() < 2 || !self.language.lists_its_files()) {
            paths.extend(self.walk(&self.bases, true).filter(|path| self.language.owns(path)));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// Each is parsed only when it is reached.
    fn files_where(&self, fits: impl Fn(&Path, &str) -> bool + Sync) -> impl Iterator<Item = Arc<SourceFile>> {
        let fitting = ask_each(&self.own_files(false), |path| fits(path, &read_text(path).ok()?).then(|| path.clone()));
        fitting.into_iter().filter_map(|path| self.read(&path).ok())
    }

    pub fn files_mentioning(&self, word: &str) -> impl Iterator<Item = Arc<SourceFile>> {
        self.files_where(move |_, text| has_word(text, word))
    }

    /// Those that belong to the same program as `other`, and not to another one in the project.
    pub fn relatives_mentioning(&self, word: &str, other: &SourceFile) -> impl Iterator<Item = Arc<SourceFile>> {
        let names =
            |text: &str, named: &Path| named.file_stem().is_some_and(|stem| has_word(text, &stem.to_string_lossy()));
        let is_part = move |path: &Path, text: &str| {
            self.known.iter().any(|known| known == path)
                || !self.language.has_unset_locals && names(text, &other.path)
                || names(&other.text, path)
        };
        self.files_where(move |path, text| has_word(text, word) && is_part(path, text))
            .filter(move |file| file.path != other.path)
    }

    pub(super) fn library_files(&self) -> Vec<PathBuf> {
        self.walk(&self.libraries, false).filter(|path| self.language.owns(path)).collect()
    }

    /// The files with a function that is called `word`. Their secrets have not been learnt.
    pub(super) fn files_defining(&self, word: &str, paths: &[PathBuf]) -> Vec<Arc<SourceFile>> {
        let language = self.language;
        // Where a header opens its line, that line tells.
        let header = language.header.filter(|_| language.blocks != Blocks::Braces);
        let may_define = |text: &str, at: usize| {
            let line = &text[text[..at].rfind('\n').map_or(0, |end| end + 1)..];
            header.is_none_or(|header| header().is_match(line.lines().next().unwrap_or_default().trim()))
        };
        // An operator may be written with a space before its sign.
        let opening = if pattern!(r"^operator[^A-Za-z0-9_]").is_match(word) { "operator" } else { word };
        ask_each(paths, |path| {
            let text = read_text(path).ok()?;
            // A line of any length is not searched again for each mention.
            let mut found = mentions(&text, opening).enumerate();
            found.any(|(count, at)| count >= MOST_TRIED_MENTIONS || may_define(&text, at)).then_some(())?;
            let file = SourceFile::read(&path.real_path().unwrap_or_else(|_| path.clone()), language).ok()?;
            file.functions.iter().any(|function| function.name == word).then(|| Arc::new(file))
        })
    }
}
