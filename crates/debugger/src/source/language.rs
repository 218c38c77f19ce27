//! What haltpoint knows of each language's source text.

use std::path::Path;

use host::paths;
use regex::Regex;

use crate::pattern;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blocks {
    Indented,
    Braces,
    /// Closed by `end`.
    Ended,
}

type Pattern = fn() -> &'static Regex;

#[derive(Debug)]
pub struct Language {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// How the file names of its runtimes start.
    pub runtimes: &'static [&'static str],
    pub blocks: Blocks,
    /// Comments and strings. A group `before` is code that tells one apart, and `until` the word that ends a heredoc.
    pub noise: Pattern,
    /// The header of a function, whose first group, or the one called `name`, is its name.
    /// Without one, it is known as C's are.
    pub header: Option<Pattern>,
    /// A function that is one expression and has no block.
    pub short_function: Option<Pattern>,
    /// The definition of a name that a frame's own variables do not include.
    pub global: Pattern,
    /// Words that look like variables and are none, beside those that the languages share.
    pub keywords: &'static str,
    /// Whether it runs as machine code, where a local holds garbage until its declaration has run.
    pub has_unset_locals: bool,
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Brackets and what is in them, three deep.
macro_rules! parameters {
    () => {
        r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    };
}

pub static PYTHON: Language = Language {
    name: "python",
    extensions: &["py", "pyw"],
    runtimes: &["python"],
    blocks: Blocks::Indented,
    noise: || {
        pattern!(r#"(?s)#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#)
    },
    header: Some(|| pattern!(r"^(?:async +)?def +([^ (:\[]+)")),
    global: || pattern!(r"(?m-u)^(\w+) *(?::[\w\[\], .|]+)?=(?:[ -<>-~]|$)"),
    ..OTHER
};
pub static C: Language = Language { name: "c", extensions: &["c", "h"], has_unset_locals: true, ..OTHER };
pub static CPP: Language =
    Language { name: "c++", extensions: &["cpp", "cc", "cxx", "c++", "C", "hpp", "hh", "hxx", "h", "c"], ..C };
pub static RUST: Language = Language {
    name: "rust",
    extensions: &["rs"],
    // A string may span lines, and a lone quote is a lifetime.
    noise: || pattern!(r##"(?s)//[^\n]*|/\*.*?\*/|r#+".*?"#+|"(?:\\.|[^"\\])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'"##),
    header: Some(|| pattern!(r"(?-u:\b)fn\s+([^\s(<]+)")),
    global: || pattern!(r"(?m-u)^(?:pub )?static (?:mut )?(\w+):"),
    ..C
};
pub static JAVASCRIPT: Language = Language {
    name: "javascript",
    extensions: &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"],
    runtimes: &["node"],
    // A slash that follows no value starts a regular expression.
    noise: || {
        pattern!(
            r#"(?s)//[^\n]*|/\*.*?\*/|`(?:\\.|[^`\\])*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?P<before>[(=,:!&|] ?|return )/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/*\\\n\[])(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n\[])*/"#
        )
    },
    header: Some(|| {
        pattern!(concat!(
            r"([^\s!-\x22%-/:-@\[-^`{-~]+)(?:(?:: [^=\n]+)? *[=:] *(?:async *)?(?:function *\*? *)?)?\s*(?:<[^()]*>)?",
            parameters!(),
            r"(?: *: *\S[^\n]*?)?(?: *=>)?\s*$|([A-Za-z0-9_$]+) *= *(?:async +)?[A-Za-z0-9_$]+ *=>\s*$"
        ))
    }),
    short_function: Some(|| {
        pattern!(
            r"^(?:export )?(?:const|let|var) ([A-Za-z0-9_$]+) *= *(?:async *)?(?:\([^()]*\)(?:: [^=]+)?|[A-Za-z0-9_$]+) *=> *[^{ ]"
        )
    }),
    global: || {
        pattern!(
            r"(?m)^(?:export )?(?:let|var|const) ([A-Za-z0-9_$]+)(?:: [^=\n]+)? *(?:;|= *(?:[-0-9\[{ ]|new |null|true|false))"
        )
    },
    keywords: "console Math JSON Object Array Number String Boolean Promise Date process module exports function var of \
        typeof instanceof undefined throw catch finally default delete export number string boolean any",
    ..OTHER
};
pub static JAVA: Language = Language {
    name: "java",
    extensions: &["java"],
    runtimes: &["java"],
    noise: || pattern!(r#"(?s)//[^\n]*|/\*.*?\*/|""".*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#),
    header: Some(|| {
        pattern!(concat!(
            r"([^\s!-#%-/:-@\[-^`{-~]+)\s*(?:<[^()]*>)?",
            parameters!(),
            r"\s*(?:(?:throws|where)\s[^()]+|async\*?|sync\*|:[^;]+)?\s*$"
        ))
    }),
    global: || {
        pattern!(
            r"(?m-u)^[ \t]+(?:(?:private|protected|public|static|final|volatile|readonly) )+[\w.<>\[\], ?]+ (\w+) *[=;]"
        )
    },
    keywords: "System Math String Integer Long Double List Map Arrays Objects Console boolean byte var final throw catch \
        finally instanceof synchronized",
    ..OTHER
};
pub static CSHARP: Language = Language { name: "c#", extensions: &["cs"], runtimes: &["dotnet"], ..JAVA };
pub static DART: Language = Language {
    name: "dart",
    extensions: &["dart"],
    runtimes: &["dart"],
    noise: || pattern!(r#"(?s)//[^\n]*|/\*.*?\*/|""".*?"""|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#),
    short_function: Some(|| pattern!(r"^[A-Za-z][A-Za-z0-9_<>?, ]* ([A-Za-z0-9_]+)\([^()]*\) (?:async )?=>")),
    global: || pattern!(r"(?m-u)^(?:  )?(?:static )?(?:final|var|const|late|[\w<>?, ]+) (\w+) *(?:;|= )"),
    ..JAVA
};
pub static GO: Language = Language {
    name: "go",
    extensions: &["go"],
    runtimes: &["dlv"],
    noise: || pattern!(r#"(?s)//[^\n]*|/\*.*?\*/|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#),
    header: Some(|| pattern!(r"(?m)^func *(?:\([^()]*\) *)?([^\s(\[]+)|([A-Za-z0-9_]+) :?= func\([^\n]*\z")),
    global: || pattern!(r"(?m-u)^var (\w+)"),
    keywords: "func var range defer go chan map nil select string byte rune error int64 float64 fmt _",
    ..OTHER
};
pub static PHP: Language = Language {
    name: "php",
    extensions: &["php", "phtml"],
    runtimes: &["php"],
    noise: || {
        pattern!(
            r#"(?s)<<<[ \t]*["']?(?P<until>[A-Za-z0-9_]+)["']?|//[^\n]*|#[^\[\n][^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#
        )
    },
    header: Some(|| pattern!(r"(?-u:\b)function\s+&?([^\s(]+)\s*\(")),
    global: || pattern!(r"(?m-u)^const (\w+)"),
    ..OTHER
};
pub static RUBY: Language = Language {
    name: "ruby",
    extensions: &["rb", "rake", "ru"],
    runtimes: &["ruby"],
    blocks: Blocks::Ended,
    noise: || {
        pattern!(
            r#"(?sm)<<[-~]?["'`]?(?P<until>[A-Z_][A-Za-z0-9_]*|eo[a-z]+)["'`]?|^=begin.*?^=end|#[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#
        )
    },
    header: Some(|| {
        pattern!(r"^(?:[a-z_]+ )?def +(?:self(?:\.|::)|(?P<owner>[A-Za-z_][A-Za-z0-9_:]*)(?:\.|::))?(?P<name>[^\s(;]+)")
    }),
    global: || pattern!(r"(?m-u)([@$]@?[A-Za-z_]\w*|^ *[A-Z][A-Z_0-9]+) *[-+|]*=[ -<>-~]"),
    ..OTHER
};
pub static SWIFT: Language = Language {
    name: "swift",
    extensions: &["swift"],
    noise: JAVA.noise,
    header: Some(|| pattern!(r"(?-u:\b)(?:func\s+([^\s(<]+)|(init)\??\()")),
    keywords: "var func guard nil self",
    ..OTHER
};
pub static OTHER: Language = Language {
    name: "this kind of file",
    extensions: &[],
    runtimes: &[],
    blocks: Blocks::Braces,
    noise: || pattern!(r#"(?s)//[^\n]*|/\*.*?\*/|R"\(.*?\)"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'"#),
    header: None,
    short_function: None,
    global: || pattern!(r"(?m-u)^[A-Za-z_][\w:<>, ]*[ *&]+(\w+)(?:\[\w*\])* *[=;]"),
    keywords: "",
    has_unset_locals: false,
};

pub static ALL: [&Language; 12] =
    [&PYTHON, &C, &CPP, &RUST, &JAVASCRIPT, &JAVA, &CSHARP, &DART, &GO, &PHP, &RUBY, &SWIFT];

impl Language {
    pub fn of(path: &Path) -> &'static Self {
        ALL.into_iter().find(|language| language.owns(path)).unwrap_or(&OTHER)
    }

    /// The language that an interpreter or a virtual machine runs.
    pub fn of_runtime(executable: &Path) -> Option<&'static Self> {
        let name = paths::program_name(executable.file_name()?.to_str()?);
        let is_named = |runtime: &&str| {
            name.strip_prefix(runtime).is_some_and(|rest| pattern!("^(?:js|vm|-fpm|-cgi)?[0-9.]*t?$").is_match(rest))
        };
        ALL.into_iter().find(|language| language.runtimes.iter().any(is_named))
    }

    pub fn owns(&self, path: &Path) -> bool {
        path.extension().is_some_and(|extension| self.extensions.iter().any(|own| extension == *own))
    }

    /// Whether a program lists every file that it is made of, so that no other file in the project counts.
    pub fn lists_its_files(&self) -> bool {
        self.has_unset_locals && self.header.is_none()
    }

    /// Whether reading a variable's field or element runs none of the program's code, as far as its text shows.
    pub fn is_plain_read(&self, path: &str) -> bool {
        self != &RUBY || !path.contains('.')
    }

    pub fn is_keyword(&self, word: &str) -> bool {
        is_keyword(word) || self.keywords.split_whitespace().any(|keyword| keyword == word)
    }
}

/// Words that look like variables and are none, in any of the languages.
pub fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "and as assert async auto await bool break case char const continue def del do double elif else \
        except False false float fn for from global if import in int is lambda let long loop match mut new None not NULL \
        null nullptr or pass raise ref return short size_t static std struct switch True true try unsigned void while with \
        yield i8 i16 i32 i64 u8 u16 u32 u64 usize isize f32 f64";
    KEYWORDS.split_whitespace().any(|keyword| keyword == word)
}

/// Parts of the paths of runtimes, system folders and installed packages.
pub const LIBRARY_MARKERS: [&str; 22] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/usr/include/",
    "/usr/local/include/",
    "/usr/lib/",
    "/usr/share/php/",
    "/usr/bin/",
    "/include/c++/",
    "/rustc/",
    "/lib/rustlib/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/pkg/mod/",
    "/vendor/",
    "/lib/ruby/",
    "/gems/",
    "/.pub-cache/",
    "/.dart_tool/",
    crate::adapter::support::MARKER,
];

pub fn is_library(path: &str) -> bool {
    let path = paths::slashed(path);
    LIBRARY_MARKERS.iter().any(|marker| path.contains(marker))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles() {
        for language in ALL {
            let patterns = [Some(language.noise), Some(language.global), language.header, language.short_function];
            assert!(patterns.into_iter().flatten().all(|pattern| !pattern().as_str().is_empty()));
        }
    }
}
