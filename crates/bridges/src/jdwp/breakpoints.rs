//! The client's breakpoints: bound as their classes load, and tested and recorded without a round trip to it.
//!
//! The JVM holds one request for each location, whoever needs it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::binding::Bound;
use super::classes::{Class, is_library};
use super::events::{Ask, Asked};
use super::packet::{Id, Location, Outcome};
use super::preview::{Reach, failed};
use super::scope::Scope;
use super::session::Session;
use super::sources::Source;
use crate::client::Record;

#[derive(Default, Clone, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wanted {
    line: u32,
    /// With `function`, the line is that function's header.
    function: Option<String>,
    end_line: Option<u32>,
    /// `method` or `Class.method`, in any file.
    name: Option<String>,
    condition: Option<String>,
    hit_condition: Option<String>,
    record: Option<Record>,
    uses: Vec<String>,
}

struct Breakpoint {
    id: i64,
    wanted: Wanted,
    source: Option<Arc<Source>>,
    bound: Bound,
    hits: u64,
    /// Threads that are about to jump back to the start of its function.
    looping: HashSet<Id>,
}

#[derive(Default)]
pub struct Breakpoints {
    all: Vec<Breakpoint>,
    last_id: i64,
    placed: HashMap<Location, Asked>,
    /// The breakpoints that stand for a stop on entry.
    entries: Vec<i64>,
}

impl Breakpoint {
    fn state(&self) -> Json {
        match self.bound.line {
            Some(line) => json!({ "id": self.id, "verified": true, "line": line }),
            None => json!({ "id": self.id, "verified": false, "message": "no class that has code there is loaded" }),
        }
    }

    fn locations(&self) -> impl Iterator<Item = Location> {
        let loops = self.bound.loops.iter().flat_map(|(jump, after)| after.iter().chain([jump]));
        self.bound.locations.iter().chain(loops).copied()
    }

    /// Whether a thread at this location has arrived at the breakpoint.
    fn is_reached(&mut self, thread: Id, at: Location) -> bool {
        let is_reached = self.bound.locations.contains(&at) && !self.looping.remove(&thread);
        for (jump, after) in &self.bound.loops {
            if *jump == at {
                self.looping.insert(thread);
            } else if *after == Some(at) {
                self.looping.remove(&thread);
            }
        }
        is_reached
    }
}

fn is_owner(class: &str, name: &str) -> bool {
    match name.rsplit_once('.') {
        Some((owner, _)) => format!(".{}", class.replace('$', ".")).ends_with(&format!(".{}", owner.replace('$', "."))),
        None => !is_library(class),
    }
}

impl Session {
    /// Replaces the breakpoints of one file, or those by name.
    pub async fn set_breakpoints(&mut self, arguments: &Json) -> Outcome<Json> {
        let wanted = Vec::<Wanted>::deserialize(&arguments["breakpoints"]).map_err(|error| error.to_string())?;
        let path = arguments["source"]["path"].as_str().map(Path::new);
        let source = path.map(|path| Arc::new(Source::read(path)));
        path.into_iter().for_each(|path| self.paths.learn(path.into()));
        let Breakpoints { all, entries, .. } = &mut self.breakpoints;
        let is_replaced = |own: &mut Breakpoint| {
            own.source.as_ref().map(|own| own.path.as_path()) == path && !entries.contains(&own.id)
        };
        let mut replaced: Vec<Breakpoint> = all.extract_if(.., is_replaced).collect();
        let first = all.len();
        for wanted in wanted {
            match replaced.iter().position(|old| old.wanted == wanted) {
                Some(same) => self.breakpoints.all.push(replaced.remove(same)),
                None => self.add_breakpoint(wanted, source.clone()).await?,
            }
        }
        self.place().await;
        Ok(json!({ "breakpoints": self.breakpoints.all[first..].iter().map(Breakpoint::state).collect::<Vec<_>>() }))
    }

    async fn add_breakpoint(&mut self, wanted: Wanted, source: Option<Arc<Source>>) -> Outcome<()> {
        let classes = match wanted.name.as_deref().filter(|name| name.contains('.')) {
            Some(name) => self.vm.loaded_classes(|class| is_owner(class, name)).await?,
            None => self.classes.clone(),
        };
        self.breakpoints.last_id += 1;
        let id = self.breakpoints.last_id;
        self.breakpoints.all.push(Breakpoint {
            id,
            wanted,
            source,
            bound: Bound::default(),
            hits: 0,
            looping: HashSet::new(),
        });
        for class in classes {
            self.bind(self.breakpoints.all.len() - 1, &class).await;
        }
        Ok(())
    }

    /// Stops at the first call of any of these methods.
    pub async fn stop_on_entry(&mut self, names: Vec<String>) -> Outcome<()> {
        for name in names {
            self.add_breakpoint(Wanted { name: Some(name), ..Wanted::default() }, None).await?;
            self.breakpoints.entries.push(self.breakpoints.last_id);
        }
        Ok(())
    }

    /// Whether a stop at these breakpoints is the one on entry, which happens once.
    pub async fn take_entry(&mut self, hit: &[i64]) -> bool {
        let Breakpoints { all, entries, .. } = &mut self.breakpoints;
        if !hit.iter().any(|id| entries.contains(id)) {
            return false;
        }
        all.retain(|own| !entries.contains(&own.id));
        let is_alone = hit.iter().all(|id| entries.contains(id));
        self.place().await;
        is_alone
    }

    /// True when that bound the breakpoint for the first time.
    async fn bind(&mut self, index: usize, class: &Class) -> bool {
        let Breakpoint { wanted, source, bound, .. } = &mut self.breakpoints.all[index];
        let more = match (source, &wanted.function, &wanted.name) {
            (Some(source), ..) if !source.holds(class) => return false,
            (Some(_), Some(function), _) => {
                let lines = (wanted.line, wanted.end_line.unwrap_or(u32::MAX));
                self.vm.bind_function(class, function, Some(lines)).await
            }
            (Some(source), None, _) => {
                let recorded =
                    wanted.record.iter().flat_map(|record| record.condition.iter().chain(&record.expressions));
                let uses: Vec<&str> =
                    wanted.uses.iter().chain(&wanted.condition).chain(recorded).map(String::as_str).collect();
                self.vm.bind_line(class, source, wanted.line, &uses.join(" ")).await
            }
            (None, _, Some(name)) if is_owner(&class.name, name) => {
                self.vm.bind_function(class, name.rsplit('.').next().unwrap_or(name), None).await
            }
            _ => return false,
        };
        bound.locations.extend(more.locations);
        bound.loops.extend(more.loops);
        let is_first = bound.line.is_none() && more.line.is_some();
        bound.line = bound.line.or(more.line);
        is_first
    }

    pub async fn bind_in(&mut self, class: &Class) {
        for index in 0..self.breakpoints.all.len() {
            if self.bind(index, class).await {
                let state = self.breakpoints.all[index].state();
                self.client.event("breakpoint", json!({ "reason": "changed", "breakpoint": state }));
            }
        }
    }

    /// Brings the JVM's requests in line with what breakpoints and watches need.
    pub async fn place(&mut self) {
        let Breakpoints { all, placed, .. } = &mut self.breakpoints;
        let needed: HashSet<Location> =
            all.iter().flat_map(Breakpoint::locations).chain(self.watches.locations()).collect();
        placed.extract_if(|at, _| !needed.contains(at)).for_each(|(_, asked)| self.vm.withdraw(asked));
        let new: Vec<Location> = needed.into_iter().filter(|at| !placed.contains_key(at)).collect();
        let asking: Vec<_> = new.iter().map(|at| self.vm.ask(&Ask::breakpoint(*at))).collect();
        placed.extend(new.into_iter().zip(join_all(asking).await).filter_map(|(at, asked)| Some((at, asked.ok()?))));
    }

    /// Runs the breakpoints at a location, and returns those that stop the program.
    pub async fn hit(&mut self, thread: Id, at: Location) -> Vec<i64> {
        let number = self.thread_number(thread);
        let scope = Scope { vm: &self.vm, thread, level: 0, can_call: true, exception: None };
        let mut stopping = Vec::new();
        for own in &mut self.breakpoints.all {
            if !own.is_reached(thread, at) {
                continue;
            }
            if let Some(record) = &own.wanted.record {
                if let Some(values) = sample(scope, record).await {
                    let fields: String = values.iter().map(|value| format!("\u{1f}{value}")).collect();
                    let output = format!("\u{1}{}\u{1f}{number}{fields}\n", record.id);
                    self.client.event("output", json!({ "category": "console", "output": output }));
                }
                continue;
            }
            if let Some(condition) = &own.wanted.condition {
                match scope.test(condition).await {
                    Ok(false) => continue,
                    Ok(true) => {}
                    Err(why) => {
                        let output = format!("The condition {condition} failed, so it stopped: {why}");
                        self.client.note(&output);
                    }
                }
            }
            own.hits += 1;
            let least = own.wanted.hit_condition.as_ref().and_then(|count| count.parse().ok());
            stopping.extend((own.hits >= least.unwrap_or(0)).then_some(own.id));
        }
        stopping
    }
}

/// `None` when the condition does not hold.
async fn sample(scope: Scope<'_>, record: &Record) -> Option<Vec<String>> {
    let mut values = Vec::new();
    if let Some(condition) = &record.condition {
        match scope.test(condition).await {
            Ok(false) => return None,
            tested => values.push(tested.map_or_else(|why| failed(&why), |_| "true".into())),
        }
    }
    let first = values.len();
    for (at, expression) in record.expressions.iter().enumerate() {
        if at > 0 && at == record.guards && values[first..].iter().all(|value| value == "false") {
            break;
        }
        values.push(scope.preview(expression, Reach::GLANCE).await.unwrap_or_else(|why| failed(&why)));
    }
    Some(values)
}
