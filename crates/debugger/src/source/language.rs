//! What haltpoint knows of each language's source text.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blocks {
    Indented,
    Braces,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Language {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    pub blocks: Blocks,
    /// The word before a function's name. Without one, a function is known by its shape.
    pub function_keyword: Option<&'static str>,
    /// Whether a local holds garbage until its declaration has run.
    pub has_unset_locals: bool,
}

pub static PYTHON: Language = Language {
    name: "python",
    extensions: &["py", "pyw"],
    blocks: Blocks::Indented,
    function_keyword: Some("def"),
    has_unset_locals: false,
};
pub static C: Language = Language {
    name: "c",
    extensions: &["c", "h"],
    blocks: Blocks::Braces,
    function_keyword: None,
    has_unset_locals: true,
};
pub static CPP: Language =
    Language { name: "c++", extensions: &["cpp", "cc", "cxx", "c++", "C", "hpp", "hh", "hxx", "h", "c"], ..C };
pub static RUST: Language = Language { name: "rust", extensions: &["rs"], function_keyword: Some("fn"), ..C };
pub static OTHER: Language = Language { name: "this kind of file", extensions: &[], has_unset_locals: false, ..C };

impl Language {
    pub fn of(path: &Path) -> &'static Self {
        [&PYTHON, &C, &CPP, &RUST].into_iter().find(|language| language.owns(path)).unwrap_or(&OTHER)
    }

    pub fn owns(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| self.extensions.iter().any(|own| extension == *own))
    }
}

/// Words that look like variables and are none, in any of the languages.
pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "and as assert async auto await bool break case char const continue def del do double elif else \
        except False false float fn for from global if import in int is lambda let long loop match mut new None not NULL \
        nullptr or pass raise ref return short size_t static std struct switch True true try unsigned void while with yield \
        i8 i16 i32 i64 u8 u16 u32 u64 usize isize f32 f64";
    KEYWORDS.split(' ').any(|keyword| keyword == word)
}

/// Parts of the paths of runtimes, system folders and installed packages.
pub const LIBRARY_MARKERS: [&str; 14] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "/include/c++/",
    "/rustc/",
    "/lib/rustlib/",
    "/.cargo/registry/",
    "/.cargo/git/",
    crate::adapter::support::MARKER,
];

pub fn is_library(path: &str) -> bool {
    LIBRARY_MARKERS.iter().any(|marker| path.contains(marker))
}
