//! Brings Xdebug's breakpoints in line with the client's.
//!
//! Xdebug keeps one breakpoint for a line, so the client's share it: its condition runs the test of each, and the
//! agent remembers which of them fired. Changes wait for a moment at which Xdebug takes commands.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::{AGENT, Outcome, Session};
use super::watch;
use super::wire::{self, Node, literal};
use crate::client::{Answer, Record};

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Asked {
    line: usize,
    function: Option<String>,
    name: String,
    condition: Option<String>,
    record: Option<Record>,
}

#[derive(Clone)]
struct Wanted {
    id: i64,
    asked: Asked,
    /// The line to stop at and the PHP code that says whether to, once they are worked out.
    plan: Option<(usize, String)>,
}

/// One of Xdebug's breakpoints.
#[derive(Clone, Default)]
struct Placed {
    id: String,
    owners: Vec<i64>,
    path: String,
    /// The line that Xdebug chose, once it has compiled the file.
    line: Option<usize>,
    condition: String,
}

#[derive(Default)]
pub struct Breakpoints {
    by_file: BTreeMap<String, Vec<Wanted>>,
    functions: Vec<Wanted>,
    /// By the arguments of `breakpoint_set`, in the order in which Xdebug tests them.
    placed: IndexMap<String, Placed>,
    /// The lines that Xdebug chose for ids that its response had not yet introduced.
    early: HashMap<String, usize>,
    last_id: i64,
    pub is_stale: bool,
}

impl Breakpoints {
    /// The client's breakpoints on a function's name.
    pub fn on_function(&self, breakpoint: &Node) -> Vec<i64> {
        let own = self.placed.values().find(|placed| placed.id == breakpoint.get("id"));
        own.map(|placed| placed.owners.clone()).unwrap_or_default()
    }

    fn describe(&self, id: i64) -> Value {
        match self.placed.values().find(|placed| placed.owners.contains(&id)) {
            Some(placed) if placed.path.is_empty() || placed.line.is_some() => {
                json!({ "id": id, "verified": true, "line": placed.line })
            }
            Some(_) => {
                json!({ "id": id, "verified": false, "message": "PHP has not loaded its file, or the line only declares" })
            }
            None => json!({ "id": id, "verified": false, "message": "Xdebug takes it when the script next stops" }),
        }
    }
}

impl Session {
    pub async fn set_breakpoints(&mut self, command: &str, arguments: &Value) -> Answer {
        let asked = Vec::<Asked>::deserialize(&arguments["breakpoints"]).unwrap_or_default();
        let Breakpoints { by_file, functions, last_id, .. } = &mut self.breakpoints;
        let list = match command {
            "setBreakpoints" => {
                by_file.entry(arguments["source"]["path"].as_str().unwrap_or_default().into()).or_default()
            }
            "setFunctionBreakpoints" => functions,
            _ => {
                self.exceptions.set_filters(&arguments["filters"]);
                &mut Vec::new()
            }
        };
        let keep_or_make = |asked: Asked| {
            list.iter().find(|old| old.asked == asked).cloned().unwrap_or_else(|| {
                *last_id += 1;
                Wanted { id: *last_id, asked, plan: None }
            })
        };
        *list = asked.into_iter().map(keep_or_make).collect();
        let ids: Vec<i64> = list.iter().map(|wanted| wanted.id).collect();
        self.breakpoints.is_stale = true;
        if self.is_running {
            self.interrupt().await?
        } else {
            self.place().await?
        }
        Ok(json!({ "breakpoints": ids.into_iter().map(|id| self.breakpoints.describe(id)).collect::<Vec<_>>() }))
    }

    /// Sends whatever has changed.
    pub async fn place(&mut self) -> Outcome {
        if !std::mem::take(&mut self.breakpoints.is_stale) {
            return Ok(());
        }
        let mut planned = self.plan().await?;
        let mut commands = Vec::new();
        self.breakpoints.placed.retain(|arguments, placed| match planned.shift_remove(arguments) {
            Some(same) => {
                placed.owners = same.owners;
                true
            }
            None => {
                commands.push(format!("breakpoint_remove -d {}", placed.id));
                false
            }
        });
        let removals = commands.len();
        commands.extend(planned.keys().map(|arguments| format!("breakpoint_set {arguments}")));
        let responses = self.ask_all(&commands).await?;
        for ((arguments, mut placed), response) in planned.into_iter().zip(&responses[removals..]) {
            if response.refusal().is_none() {
                placed.id = response.number("id").to_string();
                placed.line = self.breakpoints.early.remove(&placed.id);
                let owners = placed.owners.clone();
                self.breakpoints.placed.insert(arguments, placed);
                self.announce(&owners);
            }
        }
        Ok(())
    }

    async fn plan(&mut self) -> Outcome<IndexMap<String, Placed>> {
        let own = self.exceptions.breakpoints().chain(self.pausing.breakpoints());
        let mut planned: IndexMap<String, Placed> = own.map(|arguments| (arguments, Placed::default())).collect();
        for wanted in &self.breakpoints.functions {
            let name = wanted.asked.name.trim_start_matches('\\').replace("->", "::");
            let arguments = match name.split_once("::") {
                Some((class, method)) => format!("-t call -a {} -m {}", wire::quoted(class), wire::quoted(method)),
                None => format!("-t call -m {}", wire::quoted(&name)),
            };
            planned.entry(arguments).or_default().owners.push(wanted.id);
        }
        for (path, mut list) in self.breakpoints.by_file.clone() {
            let mut lines: BTreeMap<usize, Vec<(i64, String)>> = BTreeMap::new();
            for wanted in &mut list {
                let (line, test) = match wanted.plan.take() {
                    Some(plan) => plan,
                    None => self.plan_one(&path, wanted).await?,
                };
                lines.entry(line).or_default().push((wanted.id, test.clone()));
                wanted.plan = Some((line, test));
            }
            for (line, tests) in lines {
                let entries: String = tests.iter().map(|(id, test)| format!("{id} => {test}, ")).collect();
                let condition = format!("{AGENT}::any([{entries}])");
                let arguments =
                    format!("-t conditional -f {} -n {line} {}", wire::uri_of(&path), wire::data(&condition));
                let owners = tests.iter().map(|(id, _)| *id).collect();
                planned.insert(arguments, Placed { owners, path: path.clone(), condition, ..Placed::default() });
            }
            self.breakpoints.by_file.insert(path, list);
        }
        Ok(planned)
    }

    async fn plan_one(&mut self, path: &str, Wanted { id, asked, .. }: &Wanted) -> Outcome<(usize, String)> {
        let test = match (&asked.record, asked.condition.as_deref()) {
            (Some(Record { id, condition, expressions, guards }), _) => {
                let condition = match condition {
                    Some(condition) => self.closure(condition).await?,
                    None => "null".into(),
                };
                let mut readers = Vec::new();
                for expression in expressions {
                    readers.push(self.closure(expression).await?);
                }
                format!("{AGENT}::record({id}, {condition}, {guards}, [{}])", readers.join(", "))
            }
            (None, Some(watch::LINE_CONDITION)) => watch::check(path, asked.line),
            (None, Some(condition)) => format!("{AGENT}::holds({})", self.closure(condition).await?),
            (None, None) => "true".into(),
        };
        let outline = self.outline(path).await?;
        let line = match &asked.function {
            Some(function) => outline.first_statement(function, asked.line).unwrap_or(asked.line),
            None if outline.early_returns.contains(&asked.line) && outline.runs_once(asked.line) => asked.line,
            None => return Ok((asked.line, test)),
        };
        // A variable in the call's own frame keeps the line's further statements from counting.
        let mark = format!("${{'haltpoint {id}'}}");
        Ok((line, format!("!isset({mark}) && ({mark} = true) && {test}")))
    }

    /// Code for a function that reads an expression. A syntax error is its own failure, and spoils no other's.
    pub async fn closure(&mut self, expression: &str) -> Outcome<String> {
        Ok(match self.syntax_error(expression).await? {
            Some(why) => format!("fn() => {AGENT}::fail({})", literal(&why)),
            None => format!("fn() => ({}\n)", super::values::with_sigil(expression)),
        })
    }

    pub async fn syntax_error(&mut self, expression: &str) -> Outcome<Option<String>> {
        let why = self.eval(&format!("{AGENT}::syntaxError({}) ?: '-'", literal(expression))).await?;
        Ok(Some(if why.is_empty() { "PHP cannot compile it".into() } else { why }).filter(|why| why != "-"))
    }

    pub fn on_resolved(&mut self, breakpoint: &Node) {
        let (id, line) = (breakpoint.get("id"), breakpoint.number("lineno"));
        match self.breakpoints.placed.values_mut().find(|placed| placed.id == id) {
            Some(placed) => {
                placed.line = Some(line);
                let owners = placed.owners.clone();
                self.announce(&owners);
            }
            None => drop(self.breakpoints.early.insert(id.into(), line)),
        }
    }

    fn announce(&self, ids: &[i64]) {
        for id in ids {
            self.client
                .event("breakpoint", json!({ "reason": "changed", "breakpoint": self.breakpoints.describe(*id) }));
        }
    }

    /// The client's breakpoints that fire at the statement about to run. Xdebug tests none at the end of a step, and
    /// none after the one that `stopped` it, so those are tested here.
    pub async fn hits_here(&mut self, stopped: Option<&str>) -> Outcome<Vec<i64>> {
        let Some(top) = self.frames.first() else { return Ok(Vec::new()) };
        let placed = self.breakpoints.placed.values().skip_while(|placed| stopped.is_some_and(|id| placed.id != id));
        let code = |placed: &Placed| match stopped {
            Some(id) if id == placed.id => Some(format!("{AGENT}::hits()")),
            _ => (placed.line == Some(top.line) && placed.path == top.path)
                .then(|| format!("{} ? {AGENT}::hits() : ''", placed.condition)),
        };
        let mut hits = Vec::new();
        for code in placed.filter_map(code).collect::<Vec<_>>() {
            hits.extend(self.eval(&code).await?.split(' ').filter_map(|id| id.parse::<i64>().ok()));
        }
        Ok(hits)
    }
}
