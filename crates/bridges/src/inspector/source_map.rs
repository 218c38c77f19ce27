//! Source maps, read in both directions, and the paths that scripts and their sources stand for.
//! Lines and columns count from 0.

use std::path::{Component, Path, PathBuf};

use base64::Engine;
use host::{RealPath, paths};
use percent_encoding::percent_decode_str;

/// A line and a column.
pub type Position = (u32, u32);

struct Token {
    generated: Position,
    /// An index into the sources, and the place there.
    original: Option<(usize, Position)>,
}

pub struct SourceMap {
    sources: Vec<String>,
    /// In generated order.
    tokens: Vec<Token>,
}

/// The file that a script's URL names.
pub fn path_of(url: &str) -> Option<String> {
    match url.strip_prefix("file://") {
        Some(path) => {
            Some(paths::from_url_path(&percent_decode_str(path.split(['?', '#']).next()?).decode_utf8_lossy()))
        }
        None => paths::is_absolute(url).then(|| url.into()),
    }
}

/// The text in a `data:` URL.
pub fn inline(url: &str) -> Option<String> {
    let (kind, data) = url.strip_prefix("data:")?.split_once(',')?;
    if kind.ends_with(";base64") {
        String::from_utf8(base64::engine::general_purpose::STANDARD.decode(data).ok()?).ok()
    } else {
        Some(percent_decode_str(data).decode_utf8_lossy().into_owned())
    }
}

/// A path or URL as it is written in the file `beside`.
pub fn resolve(reference: &str, beside: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(beside).with_file_name(path_of(reference).as_deref().unwrap_or(reference)).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    // Tools differ in whether they escape a relative path.
    let unescaped = PathBuf::from(&*percent_decode_str(&path.to_string_lossy()).decode_utf8_lossy());
    path.real_path().or_else(|_| unescaped.real_path()).unwrap_or(path).to_string_lossy().into_owned()
}

impl SourceMap {
    /// `path` is the map's own file, or the script that holds it.
    pub fn parse(json: &str, path: &str) -> Option<Self> {
        let map = oxc_sourcemap::SourceMap::from_json_string(json).ok()?;
        let root = map.get_source_root().filter(|root| !root.is_empty());
        let source = |name: Option<&str>| {
            let name = name.unwrap_or_default();
            // webpack names a file from the project's folder, which is one of those above its output.
            if let Some((_, tail)) = name.strip_prefix("webpack://").and_then(|name| name.split_once('/')) {
                let found = Path::new(path).ancestors().find_map(|folder| folder.join(tail).real_path().ok());
                return found.map_or(name.into(), |found| found.to_string_lossy().into_owned());
            }
            match root.filter(|_| path_of(name).is_none()) {
                Some(root) => resolve(&format!("{}/{name}", root.trim_end_matches('/')), path),
                None => resolve(name, path),
            }
        };
        let mut sources: Vec<String> = map.get_sources().map(source).collect();
        // tsx calls a.mts and a.cts a.ts.
        if let [only] = &mut sources[..]
            && (path.ends_with(".mts") || path.ends_with(".cts"))
        {
            *only = path.into();
        }
        let token = |token: oxc_sourcemap::Token| {
            let source = token.get_source_id().map(|id| id as usize).filter(|id| *id < sources.len());
            Token {
                generated: (token.get_dst_line(), token.get_dst_col()),
                original: source.map(|source| (source, (token.get_src_line(), token.get_src_col()))),
            }
        };
        let mut tokens: Vec<Token> = map.get_tokens().map(token).collect();
        tokens.sort_by_key(|token| token.generated);
        Some(Self { sources, tokens })
    }

    /// Its source, unless it is a bundle of several.
    pub fn only_source(&self) -> Option<&str> {
        self.sources.first().filter(|_| self.sources.len() == 1).map(String::as_str)
    }

    pub fn has_source(&self, path: &str) -> bool {
        self.sources.iter().any(|source| source == path)
    }

    fn line(&self, line: u32) -> &[Token] {
        let rest = &self.tokens[self.tokens.partition_point(|token| token.generated.0 < line)..];
        &rest[..rest.partition_point(|token| token.generated.0 == line)]
    }

    /// `None` for code that the compiler made up.
    pub fn original(&self, at: Position) -> Option<(&str, Position)> {
        let tokens = self.line(at.0);
        let before = tokens.partition_point(|token| token.generated <= at);
        // A statement can start with a few characters of the compiler's, as in `(0, lib.f)()`.
        let token = match before.checked_sub(1) {
            Some(last) => &tokens[last],
            None => tokens.first().filter(|first| first.generated.1 - at.1 <= 8)?,
        };
        token.original.map(|(source, position)| (self.sources[source].as_str(), position))
    }

    /// The source line of a generated line, if that has only one.
    pub fn only_line(&self, line: u32) -> Option<(&str, Position)> {
        let mut places = self.line(line).iter().filter_map(|token| token.original);
        let (source, first) = places.next()?;
        places.all(|(other, at)| (other, at.0) == (source, first.0)).then(|| (self.sources[source].as_str(), first))
    }

    /// Where the first code at or after a place in a source went.
    pub fn generated(&self, path: &str, from: Position) -> Option<Position> {
        // A bundle can list one file more than once.
        let is_wanted: Vec<bool> = self.sources.iter().map(|source| source == path).collect();
        if !is_wanted.contains(&true) {
            return None;
        }
        let candidates = self.tokens.iter().filter_map(|token| {
            token.original.filter(|(own, at)| is_wanted[*own] && *at >= from).map(|(_, at)| (at, token.generated))
        });
        let (_, at) = candidates.min()?;
        let starts_line = self.line(at.0).first().is_some_and(|first| first.generated == at);
        Some(if starts_line && at.0 > 0 { (at.0, at.1.saturating_sub(4)) } else { at })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn map(mappings: &str) -> Option<SourceMap> {
        let json = serde_json::json!({ "version": 3, "sources": ["../src/a.ts"], "names": [], "mappings": mappings });
        SourceMap::parse(&json.to_string(), "/nowhere/dist/a.js.map")
    }

    fn vlq(number: i64) -> String {
        const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        let first = (number.unsigned_abs() as usize) << 1 | usize::from(number < 0);
        let parts = std::iter::successors(Some(first), |rest| Some(rest >> 5).filter(|rest| *rest > 0));
        parts.map(|rest| char::from(DIGITS[rest & 31 | usize::from(rest > 31) << 5])).collect()
    }

    #[test]
    fn a_line_without_code_maps_to_the_next_and_made_up_code_to_none() {
        let map = map(";AAAA,UAEE").unwrap();
        assert_eq!(map.generated("/nowhere/src/a.ts", (1, 0)), Some((1, 10)));
        assert_eq!(map.original((1, 12)), Some(("/nowhere/src/a.ts", (2, 2))));
        assert_eq!((map.original((0, 0)), map.only_line(1)), (None, None));
    }

    #[test]
    fn a_source_that_is_listed_twice_is_found_under_both() {
        let json = r#"{"version":3,"sources":["a.ts","./a.ts"],"names":[],"mappings":"AAAA;ACCA"}"#;
        let map = SourceMap::parse(json, "/nowhere/a.js.map").unwrap();
        assert_eq!(map.original((1, 0)), Some(("/nowhere/a.ts", (1, 0))));
        assert_eq!(map.generated("/nowhere/a.ts", (1, 0)), Some((1, 0)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn no_map_panics(mappings in "([ACDEg/]{0,6}[,;]){0,8}", line in 0..4u32, column: u32, url in "(data:|file://)?.{0,20}") {
            let _ = (inline(&url), resolve(&url, &url));
            if let Some(map) = map(&mappings) {
                let _ = (map.original((line, column)), map.only_line(line), map.generated("/nowhere/src/a.ts", (line, column)));
            }
        }

        #[test]
        fn each_mapping_is_found_both_ways(
            places in prop::collection::btree_map((0..5u32, 0..70_000u32), (0..2000u32, 0..70_000u32), 1..12),
            edits in crate::damage::edits(),
        ) {
            let (mut mappings, mut last) = (String::new(), ((0, 0), (0, 0)));
            let step = |from: u32, to: u32| vlq(i64::from(to) - i64::from(from));
            for (at, original) in &places {
                let ((line, column), source) = last;
                mappings += &if at.0 > line { ";".repeat((at.0 - line) as usize) } else { ",".repeat(usize::from(!mappings.is_empty())) };
                let column = if at.0 > line { 0 } else { column };
                mappings.extend([step(column, at.1), vlq(0), step(source.0, original.0), step(source.1, original.1)]);
                last = (*at, *original);
            }
            let (whole, path) = (map(&mappings).unwrap(), "/nowhere/src/a.ts");
            for (at, original) in &places {
                prop_assert_eq!(whole.original(*at), Some((path, *original)));
                let first = places.iter().find(|(_, own)| *own == original).unwrap().0;
                let found = whole.generated(path, *original).unwrap();
                prop_assert!(found.0 == first.0 && (found.1..=found.1 + 4).contains(&first.1));
            }
            if let Some(map) = map(&String::from_utf8_lossy(&crate::damage::damaged(mappings.into_bytes(), edits))) {
                prop_assert!(places.keys().filter_map(|at| map.original(*at)).all(|(source, _)| source == path));
            }
        }
    }
}
