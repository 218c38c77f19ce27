//! The client's breakpoints, and where each is set in V8.
//!
//! A file that runs as it is written takes a breakpoint by its URL, even before it loads. A script with a source map
//! takes its own once it is compiled. It often has the URL of its source, so the one by URL is then taken out.

use std::collections::{BTreeMap, HashSet};

use host::paths;
use serde_json::{Value, json};

use super::scripts::{Location, is_library};
use super::session::{AGENT, Session};
use super::source_map::Position;
use super::{items, number, syntax, text, watch};

struct Breakpoint {
    id: u32,
    /// As the client gave it.
    wanted: Value,
    from: Position,
    /// The function starts with a loop, so the agent tells its calls from the loop's rounds.
    counts_calls: bool,
    by_url: Option<String>,
    /// V8's id for it in each script that has a source map.
    by_script: BTreeMap<String, String>,
    /// The script whose code has it, which then needs no breakpoint.
    inserted_in: Option<String>,
    /// Where it is bound, counted from 1.
    line: Option<u32>,
}

#[derive(Default)]
pub struct Breakpoints {
    by_path: BTreeMap<String, Vec<Breakpoint>>,
    last_id: u32,
    /// V8's ids of those that are still to be taken out.
    dropped: Vec<String>,
    /// The functions whose returns the agent is told of.
    counted: HashSet<Location>,
    pub has_records: bool,
}

impl Breakpoints {
    pub fn has_any_in_library(&self) -> bool {
        self.by_path.iter().any(|(path, breakpoints)| is_library(path) && !breakpoints.is_empty())
    }

    /// The files that have breakpoints, if none of those ever stops.
    pub fn only_traced_paths(&self) -> Option<impl Iterator<Item = &str>> {
        let is_trace = self.by_path.values().flatten().all(|breakpoint| breakpoint.wanted["record"].is_object());
        is_trace.then(|| self.by_path.keys().map(String::as_str))
    }
}

impl Breakpoint {
    fn ids(&self) -> impl Iterator<Item = &String> {
        self.by_url.iter().chain(self.by_script.values())
    }

    fn report(&self) -> Value {
        let line = self.line.filter(|_| !self.has_left_function());
        let why = match self.line {
            Some(_) => "nothing refers to its function, so V8 has no code for it",
            None => "no loaded script has code there yet",
        };
        json!({ "id": self.id, "verified": line.is_some(), "line": line, "message": line.is_none().then_some(why) })
    }

    /// V8 drops a function that can never be called, and moves its breakpoints to the next one.
    fn has_left_function(&self) -> bool {
        let last = self.wanted["lastLine"].as_u64().or(self.wanted["endLine"].as_u64());
        self.line.zip(last).is_some_and(|(line, last)| u64::from(line) > last)
    }

    fn call_key(&self) -> Value {
        json!(format!("{}:{}", text(&self.wanted["function"]), self.from.0))
    }

    /// V8 would stop at the next line with code, which has a check of its own.
    fn is_stray_check(&self) -> bool {
        text(&self.wanted["condition"]).starts_with(watch::CHECK)
            && self.line.is_some_and(|line| line != self.from.0 + 1)
    }
}

/// Matches a file's path and its URL, however that is escaped.
fn url_pattern(path: &str) -> String {
    let part = |c: char| {
        if c.is_ascii_alphanumeric() || c == '/' {
            return c.to_string();
        }
        let plain: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
        let escaped: String = c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect();
        format!("(?:{plain}|{escaped})")
    };
    let escaped = |text: &str| text.chars().map(part).collect::<String>();
    match paths::drive(path) {
        "" => format!("^(?:file://)?{}(?:[?#].*)?$", escaped(&paths::to_url_path(path))),
        // Tools differ in the drive's case and in the slashes.
        drive => {
            let (letter, rest) = (&drive[..1], escaped(&path[2..].replace('\\', "/")).replace('/', r"[/\\]"));
            format!("^(?:file:///)?[{}{}]:{rest}(?:[?#].*)?$", letter.to_uppercase(), letter.to_lowercase())
        }
    }
}

impl Session {
    pub(super) async fn set_breakpoints(&mut self, arguments: &Value) -> Value {
        let path = text(&arguments["source"]["path"]);
        let (mut old, mut new) = (self.breakpoints.by_path.remove(path).unwrap_or_default(), Vec::new());
        for wanted in items(&arguments["breakpoints"]) {
            new.push(match old.iter().position(|old| old.wanted == *wanted) {
                Some(same) => old.swap_remove(same),
                None => self.new_breakpoint(path, wanted),
            });
        }
        for inserted in old.iter().filter(|old| old.inserted_in.is_some()) {
            self.wire.tell("Runtime.evaluate", json!({ "expression": format!("{AGENT}.retire({})", inserted.id) }));
        }
        self.breakpoints.dropped.extend(old.iter().flat_map(Breakpoint::ids).cloned());
        self.breakpoints.by_path.insert(path.into(), new);
        if self.wire.is_answering().await {
            self.bind_all().await;
        }
        json!({ "breakpoints": self.breakpoints.by_path[path].iter().map(Breakpoint::report).collect::<Vec<_>>() })
    }

    fn new_breakpoint(&mut self, path: &str, wanted: &Value) -> Breakpoint {
        let line = number(&wanted["line"]).saturating_sub(1);
        let body = wanted["function"].as_str().and_then(|name| syntax::body(&self.scripts.file(path), line, name));
        let is_header = number(&wanted["endLine"]) > line + 1;
        self.breakpoints.last_id += 1;
        self.breakpoints.has_records |= wanted["record"].is_object();
        Breakpoint {
            id: self.breakpoints.last_id,
            wanted: wanted.clone(),
            from: body.as_ref().map_or((line + u32::from(is_header), 0), |body| body.start),
            counts_calls: body.is_some_and(|body| body.starts_with_loop) && wanted["record"].is_null(),
            by_url: None,
            by_script: BTreeMap::new(),
            inserted_in: None,
            line: None,
        }
    }

    /// Brings V8 up to date with what the client wants.
    pub(super) async fn bind_all(&mut self) {
        for id in std::mem::take(&mut self.breakpoints.dropped) {
            self.wire.tell("Debugger.removeBreakpoint", json!({ "breakpointId": id }));
        }
        self.catch_compiles().await;
        let scripts: Vec<String> = self.scripts.by_id.keys().cloned().collect();
        for script in scripts {
            self.bind_mapped(&script).await;
        }
        let mut all = std::mem::take(&mut self.breakpoints.by_path);
        for (path, breakpoints) in &mut all {
            let loaded = self.scripts.by_id.values().find(|script| script.path.as_ref() == Some(path));
            if loaded.is_some_and(|script| script.map.is_some()) {
                continue;
            }
            for breakpoint in
                breakpoints.iter_mut().filter(|own| own.ids().next().is_none() && own.inserted_in.is_none())
            {
                let params = json!({ "urlRegex": url_pattern(path), "lineNumber": breakpoint.from.0,
                    "columnNumber": breakpoint.from.1, "condition": self.condition(breakpoint, None).await });
                let Ok(placed) = self.wire.call("Debugger.setBreakpointByUrl", params).await else { continue };
                breakpoint.by_url = Some(text(&placed["breakpointId"]).into());
                if let Some(location) = placed["locations"].get(0) {
                    self.mark_bound(breakpoint, path, location);
                }
            }
        }
        self.breakpoints.by_path = all;
    }

    pub(super) async fn on_script(&mut self, script: &str) {
        if self
            .scripts
            .by_id
            .get(script)
            .and_then(|script| script.path.as_deref())
            .is_some_and(|path| !is_library(path))
        {
            self.on_project_script();
        }
        self.hook_package(script).await;
        self.bind_mapped(script).await;
    }

    async fn bind_mapped(&mut self, id: &str) {
        let Some(own_path) = self.scripts.by_id.get(id).and_then(|script| script.path.clone()) else { return };
        let mut wanted = self.breakpoints.by_path.iter().filter(|(_, breakpoints)| !breakpoints.is_empty());
        if !wanted.any(|(path, _)| is_library(path) || !is_library(&own_path)) {
            return;
        }
        self.load_map(id).await;
        let mut all = std::mem::take(&mut self.breakpoints.by_path);
        for (path, breakpoints) in &mut all {
            let is_missing =
                |own: &&mut Breakpoint| !own.by_script.contains_key(id) && own.inserted_in.as_ref() != Some(&own_path);
            for breakpoint in breakpoints.iter_mut().filter(is_missing) {
                let map = self.scripts.by_id.get(id).and_then(|script| script.map.as_ref());
                let Some(map) = map.filter(|map| map.has_source(path)) else { break };
                if let Some(by_url) = breakpoint.by_url.take_if(|_| *path == own_path) {
                    self.wire.tell("Debugger.removeBreakpoint", json!({ "breakpointId": by_url }));
                }
                let Some(at) = map.generated(path, breakpoint.from) else { continue };
                let location = Location { script: id.into(), at }.json();
                let params = json!({ "location": location, "condition": self.condition(breakpoint, Some(id)).await });
                let Ok(placed) = self.wire.call("Debugger.setBreakpoint", params).await else { continue };
                breakpoint.by_script.insert(id.into(), text(&placed["breakpointId"]).into());
                self.mark_bound(breakpoint, path, &placed["actualLocation"]);
            }
        }
        self.breakpoints.by_path = all;
    }

    /// The id, the place and the code of each record that belongs on a line of a script.
    pub(super) async fn records_in(&mut self, id: &str) -> Vec<(u32, Position, String)> {
        let (all, mut records) = (std::mem::take(&mut self.breakpoints.by_path), Vec::new());
        let pairs: Vec<_> =
            all.iter().flat_map(|(path, breakpoints)| breakpoints.iter().map(move |own| (path, own))).collect();
        for (path, breakpoint) in pairs {
            let place = self.scripts.by_id.get(id).and_then(|script| match &script.map {
                Some(map) => {
                    let is_on_line =
                        |at: &Position| map.only_line(at.0).is_some_and(|(_, own)| own.0 == breakpoint.from.0);
                    map.generated(path, breakpoint.from).filter(is_on_line)
                }
                None => (script.path.as_ref() == Some(path)).then_some(breakpoint.from),
            });
            if let Some(at) =
                place.filter(|_| breakpoint.wanted["record"].is_object() && breakpoint.wanted["function"].is_null())
            {
                records.push((breakpoint.id, at, self.condition(breakpoint, Some(id)).await));
            }
        }
        self.breakpoints.by_path = all;
        records
    }

    pub(super) fn mark_inserted(&mut self, id: u32, script: &str) {
        for breakpoint in self.breakpoints.by_path.values_mut().flatten().filter(|breakpoint| breakpoint.id == id) {
            if let Some(by_url) = breakpoint.by_url.take() {
                self.wire.tell("Debugger.removeBreakpoint", json!({ "breakpointId": by_url }));
            }
            (breakpoint.inserted_in, breakpoint.line) = (Some(script.into()), Some(breakpoint.from.0 + 1));
            self.client.event("breakpoint", json!({ "reason": "changed", "breakpoint": breakpoint.report() }));
        }
    }

    pub(super) fn on_resolved(&mut self, params: &Value) {
        let mut all = std::mem::take(&mut self.breakpoints.by_path);
        for (path, breakpoints) in &mut all {
            for breakpoint in
                breakpoints.iter_mut().filter(|own| own.by_url.as_deref() == params["breakpointId"].as_str())
            {
                self.mark_bound(breakpoint, path, &params["location"]);
            }
        }
        self.breakpoints.by_path = all;
    }

    fn mark_bound(&self, breakpoint: &mut Breakpoint, path: &str, location: &Value) {
        let location = Location::of(location);
        let place = self.scripts.original(&location).filter(|(own, _)| *own == path);
        breakpoint.line = Some(place.map_or(location.at.0, |(_, at)| at.0) + 1);
        if breakpoint.is_stray_check() || breakpoint.has_left_function() {
            breakpoint.ids().for_each(|id| self.wire.tell("Debugger.removeBreakpoint", json!({ "breakpointId": id })));
        }
        self.client.event("breakpoint", json!({ "reason": "changed", "breakpoint": breakpoint.report() }));
    }

    /// The code that V8 runs at each hit, which pauses when it is true.
    async fn condition(&mut self, breakpoint: &Breakpoint, script: Option<&str>) -> String {
        let (wanted, record) = (&breakpoint.wanted, &breakpoint.wanted["record"]);
        if record.is_object() {
            let mut reads = Vec::new();
            for expression in items(&record["expressions"]) {
                reads.push(self.reader(text(expression), script).await);
            }
            let condition = match record["condition"].as_str() {
                Some(condition) => self.reader(condition, script).await,
                None => "null".into(),
            };
            let (id, guards) = (number(&record["id"]), number(&record["guards"]));
            return format!("{AGENT}.record({id}, {condition}, {guards}, {})", reads.join(", "));
        }
        let mut tests = Vec::new();
        tests.extend(breakpoint.counts_calls.then(|| format!("{AGENT}.enter({})", breakpoint.call_key())));
        if let Some(condition) = wanted["condition"].as_str() {
            tests.push(format!("({}\n)", self.fitted(condition, script).await));
        }
        let count = text(&wanted["hitCondition"]).parse::<u64>();
        tests.extend(count.map(|count| format!("{AGENT}.count({}) >= {count}", breakpoint.id)));
        tests.join(" && ")
    }

    /// A function that gives an expression's value. One that does not parse would silence the whole condition.
    async fn reader(&mut self, expression: &str, script: Option<&str>) -> String {
        let reader = format!("() => ({}\n)", self.fitted(expression, script).await);
        match self.run("Runtime.evaluate", json!({ "expression": format!("void ({reader})") })).await {
            // A private name parses only inside its class.
            Err(why) if !why.contains("Private field") => {
                format!("() => {{ throw new SyntaxError({}) }}", json!(why.trim_start_matches("SyntaxError: ")))
            }
            _ => reader,
        }
    }

    /// The client's ids for those of V8's that a pause names.
    pub(super) async fn breakpoints_hit(&mut self, ids: &[Value], function: &Location) -> Vec<u32> {
        let is_hit = |breakpoint: &&Breakpoint| breakpoint.ids().any(|own| ids.iter().any(|id| id == own));
        // The program may reach one that has left its function before that is taken out.
        let live = self.breakpoints.by_path.values().flatten().filter(|breakpoint| !breakpoint.has_left_function());
        let hit: Vec<&Breakpoint> = live.filter(is_hit).collect();
        let key = hit.iter().find(|breakpoint| breakpoint.counts_calls).map(|breakpoint| breakpoint.call_key());
        let hit = hit.iter().map(|breakpoint| breakpoint.id).collect();
        if let Some(key) = key.filter(|_| self.breakpoints.counted.insert(function.clone())) {
            for (place, _) in self.stopping_places(function).await.into_iter().filter(|(_, is_return)| *is_return) {
                // By URL, since V8 refuses the same place twice and a step out sets its own there.
                let params = json!({ "url": self.scripts.url(&place.script), "lineNumber": place.at.0,
                    "columnNumber": place.at.1, "condition": format!("{AGENT}.leave({key})") });
                self.wire.tell("Debugger.setBreakpointByUrl", params);
            }
        }
        hit
    }
}
