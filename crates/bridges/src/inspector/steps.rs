//! Turns V8's steps, which go from one expression to the next in generated code, into steps by source line.
//!
//! Any pause ends a step of V8's, those of the bridge's own making too, so a step is taken up again from wherever
//! that was.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::frames::{Frame, Values};
use super::scripts::{Location, is_library};
use super::session::{OWN_URL, Session, agent_call};
use super::stops::Stop;
use super::{items, text};

const NODE: &[&str] = &["^node:", "/haltpoint-support-"];
const NODE_AND_PACKAGES: &[&str] = &["^node:", "/haltpoint-support-", "/node_modules/"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Over,
    Into,
    Out,
    /// To the next code of the project's, wherever that is, with the reason to give.
    Project(&'static str),
}

pub struct Step {
    kind: Kind,
    from: Frame,
    caller: Option<Frame>,
    /// Its function, a place inside that, and the height of V8's stack there.
    function: Location,
    inside: Location,
    height: usize,
    /// Coming to one of these again means that a loop on one line has gone round.
    seen: HashSet<Location>,
    /// V8's ids of the breakpoints that catch the function as it returns or resumes.
    traps: Vec<String>,
    pub returned: Option<String>,
}

impl Step {
    fn new(kind: Kind) -> Self {
        let (from, function, inside, seen, traps) = Default::default();
        Self { kind, from, caller: None, function, inside, height: 0, seen, traps, returned: None }
    }

    /// A module returns from beyond its last line. That is a place only for a call on that line to come back to.
    fn place_module_end(&self, stop: &mut Stop) {
        let is_end = |top: &&mut Frame| top.name == "<module>" && top.values == Values::Live(0);
        let is_returning = stop.pause["callFrames"][0].get("returnValue").is_some();
        let Some(top) = stop.frames.first_mut().filter(is_end).filter(|_| is_returning) else { return };
        match self.caller.as_ref().filter(|caller| self.returned.is_some() && caller.script == top.script) {
            Some(caller) => top.at = caller.at,
            None => top.values = Values::Gone,
        }
    }
}

impl Session {
    /// Skipping also hides throws from us, so it is on only while it is needed.
    pub(super) fn skip(&mut self, patterns: &'static [&'static str]) {
        if std::mem::replace(&mut self.skipped, patterns) != patterns {
            self.wire.tell("Debugger.setBlackboxPatterns", json!({ "patterns": patterns }));
        }
    }

    fn command(&self, command: &str) {
        self.wire.tell(&format!("Debugger.{command}"), json!({}));
    }

    fn step_into(&mut self, from: &Frame) {
        self.skip(if from.path.as_deref().is_some_and(is_library) { NODE } else { NODE_AND_PACKAGES });
        self.command("stepInto");
    }

    pub(super) fn run_to_project(&mut self, reason: &'static str) {
        self.step = Some(Step::new(Kind::Project(reason)));
        self.step_into(&Frame::default());
    }

    pub(super) fn end_step(&mut self) {
        if let Some(mut step) = self.step.take() {
            self.clear_traps(&mut step);
        }
    }

    pub(super) async fn begin_move(&mut self, command: &str) -> Result<(), String> {
        let stop = self.stop.take().ok_or("the program is running")?;
        if stop.pause.is_null() {
            return Ok(());
        }
        self.wire.tell("Runtime.releaseObjectGroup", json!({ "objectGroup": super::values::GROUP }));
        let kind = match command {
            "next" => Kind::Over,
            "stepIn" => Kind::Into,
            "stepOut" => Kind::Out,
            _ => {
                self.go_on(stop, true).await;
                return Ok(());
            }
        };
        let Some((from, Values::Live(index))) =
            stop.frames.iter().find(|frame| frame.path.is_some()).map(|frame| (frame.clone(), frame.values))
        else {
            self.run_to_project("step");
            return Ok(());
        };
        let calls = items(&stop.pause["callFrames"]);
        let (function, inside) =
            (Location::of(&calls[index]["functionLocation"]), Location::of(&calls[index]["location"]));
        let caller = stop.frames.iter().filter(|frame| frame.path.is_some()).nth(1).cloned();
        self.step = Some(Step { from, caller, function, inside, height: calls.len() - index, ..Step::new(kind) });
        self.skip(&[]);
        self.go_on(stop, true).await;
        Ok(())
    }

    /// Moves on from a pause that is no stop in itself. `is_aside` when no step of V8's led to it.
    pub(super) async fn go_on(&mut self, mut stop: Stop, is_aside: bool) {
        let Some(mut step) = self.step.take() else {
            self.skip(&[]);
            return self.command("resume");
        };
        step.place_module_end(&mut stop);
        let has_arrived = self.advance(&mut step, &stop, is_aside).await;
        let reason = if let Kind::Project(reason) = step.kind { reason } else { "step" };
        stop.returned = step.returned.clone();
        self.step = Some(step);
        if has_arrived {
            self.report(stop, json!({ "reason": reason }));
        }
    }

    /// Sends the next move, unless the step has arrived.
    async fn advance(&mut self, step: &mut Step, stop: &Stop, is_aside: bool) -> bool {
        let calls = items(&stop.pause["callFrames"]);
        let top = &stop.pause["callFrames"][0];
        let (here, is_throw) = (Location::of(&top["location"]), stop.pause["data"].get("uncaught").is_some());
        let is_function = |call: &Value| Location::of(&call["functionLocation"]) == step.function;
        let is_deeper = calls.len() > step.height && calls.get(calls.len() - step.height).is_some_and(is_function);
        // After an `await` the function is back with fewer callers.
        let has_left = step.returned.is_some() || matches!(step.kind, Kind::Project(_));
        let is_home = !has_left
            && !is_deeper
            && is_function(top)
            && (calls.len() == step.height || !calls[1..].iter().any(is_function));
        let frame = stop.frames.first().filter(|frame| frame.values == Values::Live(0) && frame.path.is_some());
        let frame = frame.filter(|frame| frame.is_project() || step.from.path.as_deref().is_some_and(is_library));

        if is_home {
            step.height = calls.len();
            let has_moved = frame.is_some_and(|frame| frame.at.0 != step.from.at.0);
            let has_looped = !step.seen.insert(here) && frame.is_some();
            if step.kind != Kind::Out && !is_aside && (has_moved || has_looped) {
                return true;
            }
            if let Some(value) = top.get("returnValue") {
                let (method, params) = agent_call("show", &[value]);
                step.returned =
                    Some(self.run(method, params).await.map_or_else(|why| why, |shown| text(&shown).into()));
                self.clear_traps(step);
                self.command(if step.kind == Kind::Into { "stepInto" } else { "stepOut" });
            } else if step.kind == Kind::Into {
                self.step_into(&step.from);
            } else if step.kind == Kind::Over || is_throw {
                self.command("stepOver");
            } else {
                // V8 tells a return value only at the place of the return.
                self.set_traps(step).await;
                self.command("stepOut");
            }
        } else if self.scripts.url(&here.script).starts_with(OWN_URL) {
            self.command("stepOut");
        } else if is_deeper && !has_left && (step.kind != Kind::Into || is_aside) {
            // Every inner call of a recursion would spring them.
            self.clear_traps(step);
            self.command("stepOut");
        } else if is_aside && !has_left && self.skipped.is_empty() {
            // The function is suspended at an `await`.
            self.set_traps(step).await;
            self.command("resume");
        } else if frame.is_some() && !is_aside {
            return true;
        } else {
            self.step_into(&step.from);
        }
        false
    }

    async fn set_traps(&self, step: &mut Step) {
        if !step.traps.is_empty() {
            return;
        }
        let start = if step.function.at == (0, 0) { &step.inside } else { &step.function };
        let places =
            self.stopping_places(start).await.into_iter().filter(|(_, is_return)| *is_return || step.kind != Kind::Out);
        let set = |(place, _): (Location, bool)| {
            self.wire.call("Debugger.setBreakpoint", json!({ "location": place.json() }))
        };
        for placed in places.map(set).collect::<Vec<_>>() {
            step.traps.extend(placed.await.map(|placed| text(&placed["breakpointId"]).into()));
        }
    }

    fn clear_traps(&self, step: &mut Step) {
        step.traps.drain(..).for_each(|id| self.wire.tell("Debugger.removeBreakpoint", json!({ "breakpointId": id })));
    }
}
