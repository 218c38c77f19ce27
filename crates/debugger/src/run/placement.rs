//! Brings each connection's breakpoints in line with the wanted ones, and decides what the adapter is trusted with.
//! Whatever it is not given (a condition, a hit count, a message) is done by the judge at each stop.

use std::collections::BTreeMap;

use dap::Error;
use host::{Result, lock, paths};
use serde_json::{Value, json};

use super::{Link, Run};
use crate::adapter::Variables;
use crate::breakpoints::{Action, Binding, Delegated, Wanted, Watching};
use crate::source::Place;

/// Opens a logpoint's message, and parts its fields: the breakpoint's id, then each value.
pub const RECORD: char = '\u{1}';
pub const FIELD: char = '\u{1f}';
/// Up to this count a stop for each hit is quick, and stays right when other breakpoints change.
const MOST_COUNTED_HITS: u64 = 200;
const PROFILE: &str = "haltpoint/profile";
const FUNCTIONS: &str = "setFunctionBreakpoints";

#[derive(Debug, Clone, PartialEq)]
pub enum Owner {
    Wanted(u32),
    /// A function that the profile stops at, and the reason.
    StopAt(String),
    Throw,
}

/// One breakpoint as the adapter gets it.
struct Placed {
    arguments: Value,
    owners: Vec<Owner>,
}

impl Run {
    /// Call after the wanted breakpoints have changed.
    pub async fn place_breakpoints(&self) -> Result<()> {
        let links = self.links.borrow().clone();
        for link in links {
            match self.place(&link).await {
                Err(Error::Closed) if !link.is_root || self.adapter.profile.bridge.is_some() => {}
                result => result.map_err(|error| self.problem(error))?,
            }
        }
        Ok(())
    }

    pub(super) async fn place(&self, link: &Link) -> Result<(), Error> {
        if self.is_frozen() {
            return Ok(());
        }
        let mut sent = link.sent.lock().await;
        let launch = self.launch_arguments(false);
        if self.adapter.profile.relaunch_applies && sent.get("launch") != Some(&launch) {
            link.dap.request::<Value>("launch", launch.clone()).await?;
            sent.insert("launch".into(), launch);
        }
        let mut sets = self.plan(link);
        for emptied in sent.keys().filter(|key| paths::is_absolute(key) || *key == FUNCTIONS) {
            sets.entry(emptied.clone()).or_default();
        }
        self.plan_parting(link, sets.keys());
        for (key, placed) in sets {
            let list: Vec<&Value> = placed.iter().map(|placed| &placed.arguments).collect();
            let fingerprint =
                json!([list, format!("{:?}", placed.iter().map(|placed| &placed.owners).collect::<Vec<_>>())]);
            if sent.get(&key) == Some(&fingerprint) {
                continue;
            }
            self.take_back_logpoints(link).await?;
            let answer = match key.as_str() {
                FUNCTIONS => link.dap.request(FUNCTIONS, json!({ "breakpoints": list })).await,
                path => {
                    let path = self.program.remote_path(path.as_ref());
                    link.dap.request("setBreakpoints", json!({ "source": { "path": path }, "breakpoints": list })).await
                }
            };
            let answers = match answer {
                Ok(dap::Breakpoints { breakpoints }) => breakpoints,
                Err(Error::Refused(why)) => {
                    vec![dap::Breakpoint { message: Some(why), ..Default::default() }; placed.len()]
                }
                Err(error) => return Err(error),
            };
            for (placed, answer) in placed.into_iter().zip(answers) {
                let newer = answer.id.and_then(|id| lock(&link.early).remove(&id)).filter(|newer| newer.verified);
                self.bind(&placed.owners, newer.as_ref().unwrap_or(&answer));
                answer.id.map(|id| lock(&link.owners).insert(id, placed.owners));
            }
            sent.insert(key, fingerprint);
        }
        if link.capabilities.supports_profiles {
            let order = lock(&self.breakpoints).all.iter_mut().find_map(|wanted| {
                let kind = wanted.request.profile?;
                wanted.binding.verified = true;
                Some(json!({ "id": wanted.id, "kind": kind }))
            });
            let order = order.unwrap_or(json!({}));
            if sent.get(PROFILE).unwrap_or(&json!({})) != &order {
                link.dap.request::<Value>(PROFILE, order.clone()).await?;
                sent.insert(PROFILE.into(), order);
            }
        }
        let filters = json!({ "filters": self.exception_filters(link) });
        if !link.capabilities.exception_breakpoint_filters.is_empty()
            && sent.get("exceptions").unwrap_or(&json!({ "filters": [] })) != &filters
        {
            link.dap.request::<Value>("setExceptionBreakpoints", filters.clone()).await?;
            sent.insert("exceptions".into(), filters);
        }
        Ok(())
    }

    pub(super) fn bind(&self, owners: &[Owner], said: &dap::Breakpoint) {
        let mut breakpoints = lock(&self.breakpoints);
        for wanted in breakpoints.all.iter_mut().filter(|wanted| owners.contains(&Owner::Wanted(wanted.id))) {
            // Bound in one process is bound, and an adapter unbinds everything as the program exits.
            if said.verified || !wanted.binding.verified {
                let line =
                    said.line.and_then(|line| usize::try_from(line).ok()).filter(|line| said.verified && *line > 0);
                wanted.binding = Binding { verified: said.verified, line, message: said.message.clone() };
            }
        }
    }

    /// The breakpoints for each file's path, and for functions.
    fn plan(&self, link: &Link) -> BTreeMap<String, Vec<Placed>> {
        let profile = &self.adapter.profile;
        let by_name = link.capabilities.supports_function_breakpoints;
        let mut breakpoints = lock(&self.breakpoints);
        let mut groups: BTreeMap<(String, String), (Value, Vec<&mut Wanted>)> = BTreeMap::new();
        let mut wants_throws = false;
        if !breakpoints.all.iter().any(|wanted| wanted.request.watch.is_some() && !wanted.is_spent()) {
            breakpoints.all.retain(|wanted| !matches!(wanted.action, Action::CheckWatches));
        }
        let is_needed =
            |wanted: &&mut Wanted| !wanted.is_spent() && matches!(wanted.watching, Watching::No | Watching::Local);
        for wanted in breakpoints.all.iter_mut().filter(is_needed) {
            let (set, arguments) = match &wanted.place {
                Some(Place::Source(spot)) => {
                    let path = spot.file.path.to_string_lossy().into_owned();
                    match &spot.function {
                        // A debugger reads the brackets of `operator()` as a list of parameters.
                        Some(function) if by_name && !profile.functions_by_line && !function.name.ends_with(')') => {
                            (FUNCTIONS.into(), json!({ "name": function.name }))
                        }
                        Some(function) if profile.bridge.is_some() => {
                            (path, json!({ "line": spot.line, "function": function.name, "endLine": function.end }))
                        }
                        // A bridge must not move it into the next function.
                        None if profile.bridge.is_some() => {
                            let own = spot.file.function_at(spot.line);
                            let own = own.filter(|function| function.line < spot.line && spot.line < function.end);
                            (path, json!({ "line": spot.line, "lastLine": own.map(|function| function.end) }))
                        }
                        Some(function) => (path, json!({ "line": function.entry })),
                        None => (path, json!({ "line": spot.line })),
                    }
                }
                Some(Place::Symbol(name)) if by_name => (FUNCTIONS.into(), json!({ "name": name })),
                Some(Place::Symbol(_)) => {
                    wanted.binding.message = Some(format!(
                        "the project defines no such function, and {} cannot look for one",
                        self.adapter.name
                    ));
                    continue;
                }
                None if wanted.request.exception.is_some() => {
                    wants_throws = true;
                    wanted.binding.verified =
                        profile.exceptions.thrown_at.is_some() || !profile.exceptions.thrown.is_empty();
                    wanted.binding.message =
                        Some(format!("the profile of {} has no way to stop at a throw", self.adapter.name));
                    continue;
                }
                None => continue,
            };
            groups.entry((set, arguments.to_string())).or_insert((arguments, Vec::new())).1.push(wanted);
        }
        let mut sets: BTreeMap<String, Vec<Placed>> = BTreeMap::new();
        for ((set, _), (mut arguments, mut members)) in groups {
            if link.capabilities.supports_records {
                let uses = members.iter().flat_map(|wanted| {
                    wanted.request.condition.iter().chain(wanted.action.expressions().unwrap_or_default())
                });
                arguments["uses"] = uses.cloned().collect();
            }
            // Adapters keep one breakpoint for each place, so those that share one get a plain stop.
            let is_alone = members.len() == 1;
            for wanted in &mut members {
                wanted.delegated =
                    if is_alone { self.delegate(link, wanted, &mut arguments) } else { Delegated::default() };
            }
            sets.entry(set)
                .or_default()
                .push(Placed { arguments, owners: members.iter().map(|wanted| Owner::Wanted(wanted.id)).collect() });
        }
        let defaults = profile.stop_at.iter().map(|(name, reason)| (name, Owner::StopAt(reason.clone())));
        let throws = profile.exceptions.thrown_at.iter().filter(|_| wants_throws).map(|name| (name, Owner::Throw));
        for (name, owner) in defaults.chain(throws).filter(|_| by_name) {
            sets.entry(FUNCTIONS.into())
                .or_default()
                .push(Placed { arguments: json!({ "name": name }), owners: vec![owner] });
        }
        sets
    }

    fn delegate(&self, link: &Link, wanted: &Wanted, arguments: &mut Value) -> Delegated {
        let (profile, request) = (&self.adapter.profile, &wanted.request);
        let mut delegated = Delegated::default();
        // Its place is only where it starts.
        if request.watch.is_some() {
            return delegated;
        }
        let may_stop = matches!(wanted.action, Action::Record { may_stop: true, .. });
        let can_record = link.capabilities.supports_records;
        let can_log = (can_record || link.capabilities.supports_log_points && profile.logpoints != Some(false))
            && arguments.get("line").is_some();
        if let Some(expressions) =
            wanted.action.expressions().filter(|_| can_log && !may_stop && request.hit_count.is_none())
        {
            if can_record {
                let guards = if let Action::Record { guards, .. } = wanted.action { guards } else { 0 };
                arguments["record"] = json!({ "id": wanted.id, "expressions": expressions, "guards": guards });
                request
                    .condition
                    .iter()
                    .for_each(|condition| arguments["record"]["condition"] = condition.as_str().into());
                return Delegated { log: true, ..delegated };
            }
            // The condition goes as a value, since gdb logs before it tests one.
            let fields: Vec<&String> = request.condition.iter().chain(expressions).collect();
            let is_unfit = |field: &&String| {
                field.contains(['{', '}', '('])
                    || profile.beyond_adapter.as_ref().is_some_and(|beyond| beyond.is_match(field))
            };
            if !fields.iter().any(is_unfit) {
                let position = profile.log_position.iter().flatten().filter(|_| wanted.folds_addresses(&self.program));
                let fields: String = profile
                    .log_thread
                    .iter()
                    .chain(position)
                    .chain(fields)
                    .map(|field| format!("{FIELD}{{{field}}}"))
                    .collect();
                arguments["logMessage"] = format!("{RECORD}{}{fields}", wanted.id).into();
                return Delegated { log: true, ..delegated };
            }
        }
        let can_test = |condition: &str| {
            wanted.is_condition_proven
                && !profile.beyond_adapter.as_ref().is_some_and(|beyond| beyond.is_match(condition))
        };
        match (&request.condition, request.hit_count, &profile.hit_condition) {
            (Some(condition), ..) if link.capabilities.supports_conditional_breakpoints && can_test(condition) => {
                arguments["condition"] = condition.as_str().into();
                delegated.condition = true;
            }
            (None, Some(count), Some(template)) if count > MOST_COUNTED_HITS => {
                arguments["hitCondition"] =
                    Variables::default().set("count", count).set("skipped", count - 1).text(template).into();
                delegated.hit_count = true;
            }
            _ => {}
        }
        delegated
    }

    fn exception_filters(&self, link: &Link) -> Vec<String> {
        let (exceptions, offered) = (&self.adapter.profile.exceptions, &link.capabilities.exception_breakpoint_filters);
        let own_defaults =
            || offered.iter().filter(|filter| filter.default).map(|filter| filter.filter.clone()).collect();
        let mut filters: Vec<String> = exceptions.default.clone().unwrap_or_else(own_defaults);
        let is_throw = |wanted: &Wanted| wanted.request.exception.as_deref().is_some_and(|kind| kind != "uncaught");
        if lock(&self.breakpoints).all.iter().any(is_throw) {
            filters.extend(exceptions.thrown.iter().cloned());
        }
        filters.retain(|filter| offered.iter().any(|offer| offer.filter == *filter));
        filters
    }
}
