//! The scripts that a thread has loaded, and the place in the sources that a place in one stands for.

use std::collections::HashMap;
use std::sync::Arc;

use host::files::MAX_TEXT_BYTES;
use host::paths;
use serde_json::{Value, json};

use super::session::Session;
use super::source_map::{self, Position, SourceMap};
use super::{Origin, number, text};

pub struct Script {
    pub url: String,
    pub path: Option<String>,
    /// Emptied once the map has been looked for.
    map_url: String,
    pub map: Option<SourceMap>,
}

#[derive(Default)]
pub struct Scripts {
    pub by_id: HashMap<String, Script>,
    files: HashMap<String, Arc<str>>,
    pub generated: HashMap<String, Arc<str>>,
}

/// A place as V8 names it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub script: String,
    pub at: Position,
}

impl Location {
    pub fn of(value: &Value) -> Self {
        Self {
            script: text(&value["scriptId"]).into(),
            at: (number(&value["lineNumber"]), number(&value["columnNumber"])),
        }
    }

    pub fn json(&self) -> Value {
        json!({ "scriptId": self.script, "lineNumber": self.at.0, "columnNumber": self.at.1 })
    }
}

pub fn is_library(path: &str) -> bool {
    let path = paths::slashed(path);
    path.contains("/node_modules/") || path.contains("/haltpoint-support-")
}

impl Scripts {
    pub fn add(&mut self, parsed: &Value) {
        let url = text(&parsed["url"]);
        let script = Script {
            url: url.into(),
            path: source_map::path_of(url),
            map_url: text(&parsed["sourceMapURL"]).into(),
            map: None,
        };
        self.by_id.insert(text(&parsed["scriptId"]).into(), script);
    }

    pub fn url(&self, id: &str) -> &str {
        self.by_id.get(id).map_or("", |script| &script.url)
    }

    /// Call [`Session::load_map`] first. `None` for code that has no source file.
    pub fn original(&self, location: &Location) -> Option<(&str, Position)> {
        let script = self.by_id.get(&location.script)?;
        match &script.map {
            Some(map) => map.original(location.at),
            None => Some((script.path.as_deref()?, location.at)),
        }
    }

    /// A source file's text, which is empty when the file is not on this machine.
    pub fn file(&mut self, path: &str) -> Arc<str> {
        let read = || host::files::read_text(path.as_ref()).unwrap_or_default().into();
        self.files.entry(path.into()).or_insert_with(read).clone()
    }
}

impl Session {
    pub(super) async fn load_map(&mut self, id: &str) {
        let Some(script) = self.scripts.by_id.get_mut(id).filter(|script| !script.map_url.is_empty()) else { return };
        let (url, Some(mut path)) = (std::mem::take(&mut script.map_url), script.path.clone()) else { return };
        let json = if url.starts_with("data:") {
            source_map::inline(&url)
        } else {
            path = source_map::resolve(&url, &path);
            match (host::files::read_text(path.as_ref()), &self.origin) {
                _ if std::fs::metadata(&path).is_ok_and(|file| file.len() > MAX_TEXT_BYTES) => {
                    return self.tell_of_unused_map(&path);
                }
                (Err(_), Origin::Remote) => self.ask("read", json!([path])).await.ok().map(|json| text(&json).into()),
                (read, _) => read.ok(),
            }
        };
        if let Some(script) = self.scripts.by_id.get_mut(id) {
            script.map = json.and_then(|json| SourceMap::parse(&json, &path));
        }
    }

    fn tell_of_unused_map(&self, path: &str) {
        // Nobody misses a library's map unless they break in a library.
        if !is_library(path) || self.breakpoints.has_any_in_library() {
            self.client.note(&format!(
                "The source map {} is over {} MB and was not used, so places in its script are those of the generated \
                code. Build it without the sources' text (esbuild: --sources-content=false), or in smaller bundles.",
                paths::file_name(path),
                MAX_TEXT_BYTES >> 20
            ));
        }
    }

    /// The code that V8 runs, if that is not the source.
    pub(super) async fn generated_code(&mut self, id: &str) -> Option<Arc<str>> {
        self.scripts.by_id.get(id)?.map.as_ref()?;
        self.running_code(id).await
    }

    pub(super) async fn running_code(&mut self, id: &str) -> Option<Arc<str>> {
        if !self.scripts.generated.contains_key(id) {
            let answer = self.wire.call("Debugger.getScriptSource", json!({ "scriptId": id })).await.ok()?;
            self.scripts.generated.insert(id.into(), text(&answer["scriptSource"]).into());
        }
        self.scripts.generated.get(id).cloned()
    }

    /// The places where V8 can stop in the function around a place, each with whether the function returns there.
    pub(super) async fn stopping_places(&self, function: &Location) -> Vec<(Location, bool)> {
        let params = json!({ "start": function.json(), "restrictToFunction": true });
        let answer = self.wire.call("Debugger.getPossibleBreakpoints", params).await.unwrap_or_default();
        super::items(&answer["locations"])
            .iter()
            .map(|place| (Location::of(place), place["type"] == "return"))
            .collect()
    }
}
