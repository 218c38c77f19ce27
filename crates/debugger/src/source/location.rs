//! Locations: `file:12`, `file:text on the line`, and a function's name, bare or as `file:name`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use host::{Problem, Result, paths};
use toolkit::text;

use super::language::PYTHON;
use super::{Function, SourceFile, Sources};
use crate::pattern;

const MAX_NESTING: usize = 8;
const MOST_LISTED: usize = 12;

/// Where a location points.
#[derive(Debug, Clone)]
pub enum Place {
    Source(Spot),
    /// A function that the project does not define. Only the debugger can find it.
    Symbol(String),
}

#[derive(Debug, Clone)]
pub struct Spot {
    pub file: Arc<SourceFile>,
    pub line: usize,
    /// The line that was asked for, when it holds no code.
    pub moved_from: Option<usize>,
    /// Set when the location names a function, whose header `line` then is.
    pub function: Option<Function>,
}

impl Place {
    pub fn spot(&self) -> Option<&Spot> {
        match self {
            Self::Source(spot) => Some(spot),
            Self::Symbol(_) => None,
        }
    }
}

fn is_name(text: &str) -> bool {
    let text = pattern!(r"(?-u)\b(operator)(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+)$").replace(text, "$1");
    !text.is_empty()
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.replace("::", ".").chars().all(|c| c.is_alphanumeric() || "_.~$#?!".contains(c))
}

fn is_typescript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["ts", "tsx", "mts", "cts"].iter().any(|own| extension == *own))
}

fn is_anonymous(printed: &str) -> bool {
    pattern!(r"\{closure|\{lambda|<(?:anonymous|lambda|module|main|genexpr)|^block (?:\(.*\) )?in ").is_match(printed)
}

/// A function's name as a stack shows it, such as `main.(*Ledger).Post`, in the form that source text gives.
fn plain_name(printed: &str) -> String {
    let rules = [
        // Whatever leads the name: an awaiting frame's mark, an import path, Ruby's owner of top-level methods.
        (pattern!(r"^async |^[^\s()\[<]*/|^Object#|^.*\{impl#[0-9]+\}::|\(anonymous namespace\)::"), ""),
        (pattern!(r"^<&?(?:mut )?(.*?) as .*>::"), "$1::"),
        (pattern!(r"\(\*?([^()]*)\)\."), "$1."),
        (pattern!(r"([A-Za-z0-9_]+)\.<init>$"), "$1.$1"),
        (pattern!(r"^.*\.<locals>\."), ""),
        // Java's nested classes.
        (pattern!(r"^[A-Za-z][A-Za-z0-9_.$]*\$(?:[0-9]+\.|([A-Za-z0-9_]+\.))"), "$1"),
    ];
    let mut name =
        rules.iter().fold(printed.to_owned(), |name, (noise, plain)| noise.replace_all(&name, *plain).into());
    // Type arguments, from the innermost out.
    for _ in 0..MAX_NESTING {
        name = pattern!(r"([^.:])(?:(?:::)?<[^<>]*>|\[[^\[\]]*\])").replace_all(&name, "$1").into();
    }
    name
}

/// Splits after a file's extension, else at the first colon that is not half of `::` or a drive's.
fn split(location: &str) -> Option<(&str, &str)> {
    let drive = paths::drive(location).len();
    let (file, what) = split_after_drive(&location[drive..])?;
    Some((&location[..drive + file.len()], what))
}

fn split_after_drive(location: &str) -> Option<(&str, &str)> {
    let is_single = |at: &usize| !location[at + 1..].starts_with(':') && !location[..*at].ends_with(':');
    let after_extension =
        pattern!(r"^[^:]*\.(?:py|rs|rb|go|php|java|dart|[cm]?[jt]sx?|[ch](?:pp|c|xx)?)::?").find(location);
    if let Some(file) = after_extension {
        return Some((file.as_str().trim_end_matches(':'), &location[file.end()..]));
    }
    let at = location.match_indices(':').map(|(at, _)| at).find(is_single)?;
    Some((&location[..at], &location[at + 1..]))
}

impl Sources {
    pub fn locate(&self, location: &str) -> Result<Place> {
        let location = location.trim();
        let forms = "Write file:12, file:text on the line, or a function's name.";
        let Some((file, what)) = split(location) else {
            let name = if location.ends_with("operator()") { location } else { location.trim_end_matches("()") };
            return match self.known.first() {
                Some(entry) if location.parse::<usize>().is_ok() => {
                    self.in_file(self.read(entry)?, location).map(Place::Source)
                }
                _ if is_name(name) && !self.language.owns(name.as_ref()) => self.function(name),
                _ if !self.language.owns(name.as_ref()) && is_name(&plain_name(name)) => self.function(name),
                _ if is_anonymous(name) => Err(Problem::new(
                    format!("`{location}` has no name in the source"),
                    "Give the file:line that is shown beside it.",
                )),
                _ => Err(Problem::new(format!("`{location}` is not a location"), forms)),
            };
        };
        if what.trim().is_empty() {
            return Err(Problem::new(format!("`{location}` names no line"), forms));
        }
        let what = what.trim();
        // Nearly any file has a line of a given number.
        let has_it = |path: &PathBuf| {
            let holds = |file: Arc<SourceFile>| file.text.contains(what) || self.in_file(file, what).is_ok();
            !pattern!("^[0-9:]+$").is_match(what) && self.read(path).is_ok_and(holds)
        };
        self.in_file(self.read(&self.find_where(file, has_it)?)?, what).map(Place::Source)
    }

    fn function(&self, printed: &str) -> Result<Place> {
        let is_plain = is_name(printed) && !printed.contains(['$', '#']);
        let plain = (!is_plain).then(|| plain_name(printed)).filter(|plain| plain != printed);
        let defined = |name: &str| self.defined(name).transpose();
        let spot = defined(printed).or_else(|| defined(&plain?)).transpose()?;
        Ok(spot.map_or_else(|| Place::Symbol(printed.into()), Place::Source))
    }

    /// The project's one function of this name, if it has any.
    fn defined(&self, name: &str) -> Result<Option<Spot>> {
        let word = name.rsplit([':', '.', '#']).next().unwrap_or(name);
        // A binary's first file is just one of its files.
        let own = [true, false].into_iter().skip(usize::from(self.language.lists_its_files() && self.known.len() > 1));
        // Other debuggers find a library's function by its qualified name themselves.
        let installed = std::iter::once(()).filter(|_| self.language == &PYTHON && word != name);
        for paths in own.map(|entry_only| self.own_files(entry_only)).chain(installed.map(|_| self.library_files())) {
            let files = self.files_defining(word, &paths);
            let mut found: Vec<Spot> = files.iter().flat_map(|file| function_spots(file, name)).collect();
            // A TypeScript program does not run what a build has made of the same sources.
            if self.known.first().is_some_and(|entry| is_typescript(entry)) {
                let paths = found.iter().map(|spot| &spot.file.path).filter(|path| is_typescript(path));
                let stems: Vec<_> = paths.map(|path| path.file_stem().map(ToOwned::to_owned)).collect();
                let is_built = |path: &Path| !is_typescript(path) && stems.contains(&path.file_stem().map(Into::into));
                found.retain(|spot| !is_built(&spot.file.path));
            }
            self.keep_compiled(&mut found, |spot| &spot.file.path);
            self.keep_own_copy(&mut found);
            if !found.is_empty() {
                // Whatever a reply may quote has its secrets learnt.
                found.iter().take(MOST_LISTED).for_each(|spot| drop(self.read(&spot.file.path)));
                return self.only(found, &format!("{name} names"), "functions").map(Some);
            }
        }
        Ok(None)
    }

    /// Where two versions of a program lie side by side, each has its own copy of a file.
    fn keep_own_copy(&self, found: &mut Vec<Spot>) {
        let Some(folder) = self.known.first().and_then(|entry| entry.parent()) else { return };
        let tails: Vec<PathBuf> =
            found.iter().filter_map(|spot| Some(spot.file.path.strip_prefix(folder).ok()?.into())).collect();
        let has_program = |path: &Path, tail: &Path| {
            let root = path.ancestors().nth(tail.components().count());
            root.zip(self.known[0].file_name()).is_some_and(|(root, name)| root.join(name).is_file())
        };
        let is_copy = |path: &Path| tails.iter().any(|tail| path.ends_with(tail) && has_program(path, tail));
        found.retain(|spot| spot.file.path.starts_with(folder) || !is_copy(&spot.file.path));
    }

    /// `what` is a line's number, a function's name, or text on a line.
    pub fn in_file(&self, file: Arc<SourceFile>, what: &str) -> Result<Spot> {
        let shown = self.display(&file.path);
        let at_line = |line: usize| {
            let moved = (line..=file.line_count()).find(|line| file.has_code(*line)).unwrap_or(line);
            let moved = file.stopping_line(moved);
            Spot { file: file.clone(), line: moved, moved_from: (moved != line).then_some(line), function: None }
        };
        // Compilers print file:line:column.
        if let Some(number) = pattern!(r"^([0-9]+)(?::[0-9]+)?$").captures(what) {
            return match number[1].parse() {
                Ok(line) if (1..=file.line_count()).contains(&line) => {
                    Ok(file.defined_by(line).map_or_else(|| at_line(line), |function| function_spot(&file, function)))
                }
                _ => Err(Problem::new(
                    format!(
                        "{shown} has {}, so there is no line {}",
                        text::count(file.line_count(), "line"),
                        &number[1]
                    ),
                    format!("Give a line of it, or {shown}:text on the line."),
                )),
            };
        }
        let functions = if is_name(what) { function_spots(&file, what) } else { Vec::new() };
        if !functions.is_empty() {
            return self.only(functions, &format!("{what} names"), "functions");
        }
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let all = || 1..=file.line_count();
        let mut lines: Vec<usize> = all().filter(|line| file.line(*line).contains(what)).collect();
        if lines.is_empty() {
            let squeezed = squeeze(what);
            lines = all().filter(|line| squeeze(file.line(*line)).contains(&squeezed)).collect();
        }
        // A comment that repeats the code is not a second match.
        if lines.iter().any(|line| file.has_code(*line)) {
            lines.retain(|line| file.has_code(*line));
        }
        if lines.is_empty() {
            let near = text::nearest(what, all().take(20_000).map(|line| file.line(line).trim()), 1);
            let next = near.first().and_then(|near| Some((all().find(|line| file.line(*line).trim() == *near)?, near)));
            let next = next.map_or("Give text from the line, or its number.".into(), |(line, near)| {
                format!("The nearest is line {line}: {near}")
            });
            return Err(Problem::new(format!("No line of {shown} holds `{what}`"), next));
        }
        let mut spots: Vec<Spot> = lines.into_iter().take(1000).map(at_line).collect();
        spots.dedup_by_key(|spot| spot.line);
        self.only(spots, &format!("`{what}` is on"), "lines")
    }

    fn only(&self, mut spots: Vec<Spot>, subject: &str, things: &str) -> Result<Spot> {
        if spots.len() == 1 {
            return Ok(spots.remove(0));
        }
        // A function goes by its name where the number of its header would mean only that line.
        let needed_name = |spot: &Spot| {
            spot.file.sole_name(spot.function.as_ref().filter(|_| spot.file.defined_by(spot.line).is_none())?)
        };
        let describe = |spot: &Spot| {
            let line = spot.moved_from.unwrap_or(spot.line);
            let what = needed_name(spot).unwrap_or(line.to_string());
            format!("{}:{what}  {}", self.display(&spot.file.path), spot.file.line(line).trim())
        };
        let listed: Vec<String> = spots.iter().take(MOST_LISTED).map(describe).collect();
        let cause = format!("{subject} {} {things}, so nothing was set:\n{}", spots.len(), listed.join("\n"));
        if spots.iter().take(MOST_LISTED).any(|spot| needed_name(spot).is_some()) {
            return Err(Problem::new(cause, "Pick one as it is listed."));
        }
        let named = |spot: &Spot| {
            Some(format!(
                ", or by name, as in {}:{}",
                self.display(&spot.file.path),
                spot.file.sole_name(spot.function.as_ref()?)?
            ))
        };
        let how = if things == "lines" { Some(", or by longer text".into()) } else { spots.iter().find_map(named) };
        Err(Problem::new(cause, format!("Pick one by file:line{}.", how.unwrap_or_default())))
    }
}

fn function_spot(file: &Arc<SourceFile>, function: &Function) -> Spot {
    Spot { file: file.clone(), line: function.line, moved_from: None, function: Some(function.clone()) }
}

fn function_spots(file: &Arc<SourceFile>, name: &str) -> Vec<Spot> {
    file.functions_named(name).into_iter().map(|function| function_spot(file, function)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn project() -> (tempfile::TempDir, Sources) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("mön pkg")).unwrap();
        let text = "\u{feff}class A:\r\n    def run(self):\r\n        # x = d[1:2]\r\n        x = d[1:2]\r\n        y = 1\r\n        y = 1\r\n";
        std::fs::write(folder.path().join("mön pkg/a.py"), text).unwrap();
        let sources = Sources::new(&PYTHON, vec![folder.path().into()], vec![], vec![], Default::default());
        (folder, sources)
    }

    #[test]
    fn every_form_finds_its_line() {
        let (_folder, sources) = project();
        let forms = [
            ("a.py:4", 4),
            ("a.py:3", 4),
            ("mön pkg/a.py:d[1:2]", 4),
            ("a.py:x=d[", 4),
            ("run", 2),
            ("a.py:A.run", 2),
            ("a.py::A::run", 2),
            ("a.py:class A", 1),
        ];
        for (location, line) in forms {
            assert_eq!(sources.locate(location).unwrap().spot().unwrap().line, line, "{location}");
        }
        assert!(matches!(sources.locate("std::abort"), Ok(Place::Symbol(_))));
    }

    #[test]
    fn a_drive_letter_belongs_to_the_file() {
        assert_eq!(split(r"C:\my app\a.py:12"), Some((r"C:\my app\a.py", "12")));
        assert_eq!(split("d:/app/Main.cs:x ? a : b"), Some(("d:/app/Main.cs", "x ? a : b")));
        assert_eq!(split(r"C:\app\a.rs::A::run"), Some((r"C:\app\a.rs", "A::run")));
        assert_eq!(split(r"\\nas\app\a.go:3"), Some((r"\\nas\app\a.go", "3")));
        assert_eq!(split(r"C:\app\a.py"), None);
        assert_eq!(split("a.c:/ 2"), Some(("a.c", "/ 2")));
    }

    #[test]
    fn a_printed_name_loses_what_the_source_does_not_say() {
        for (printed, plain) in [
            ("example.com/a/books.(*Stack[go.shape.int]).Pop", "books.Stack.Pop"),
            ("<shop::Cart<T> as core::fmt::Display>::fmt", "shop::Cart::fmt"),
            ("shop::{impl#2}::add<alloc::vec::Vec<u8>>", "add"),
            ("(anonymous namespace)::Box<int>::get", "Box::get"),
            ("Stock$Key.<init>", "Key.Key"),
            ("async load", "load"),
            ("Object#work", "work"),
        ] {
            assert_eq!(plain_name(printed), plain);
        }
    }

    #[test]
    fn ambiguous_text_lists_its_lines() {
        let (_folder, sources) = project();
        let problem = sources.locate("a.py:y = 1").unwrap_err().to_string();
        assert!(problem.contains("a.py:5") && problem.contains("a.py:6"), "{problem}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_location_is_a_line_of_the_file_or_an_error(parts in prop::collection::vec(r"a\.py|:|[0-9]{1,25}|run|[é./ (]", 0..6)) {
            let (_folder, sources) = project();
            if let Ok(Place::Source(spot)) = sources.locate(&parts.concat()) {
                prop_assert!((1..=6).contains(&spot.line));
            }
        }

        #[test]
        fn text_on_a_line_finds_that_line_however_the_file_is_named(
            stem in "[a-zé😀][a-zé. -]{0,5}",
            texts in prop::collection::vec("([:.(<é😀 0-9]|::|a\\.py:){0,6}", 1..4),
        ) {
            let (folder, sources) = project();
            let lines: Vec<String> = texts.iter().enumerate().map(|(at, text)| format!("v{at} = '{text}'")).collect();
            std::fs::write(folder.path().join(format!("{stem}_.py")), lines.join("\r\n")).unwrap();
            for (number, line) in (1usize..).zip(&lines) {
                for what in [line, &number.to_string()] {
                    prop_assert_eq!(sources.locate(&format!("{stem}_.py:{what}")).unwrap().spot().unwrap().line, number);
                }
            }
        }
    }
}
