//! Decides what each of V8's pauses is: a stop for the client, or the bridge's own business.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::frames::Frame;
use super::hooks::Purpose;
use super::scripts::Location;
use super::session::{OWN_URL, Session};
use super::{items, text};

/// V8 pauses only in JavaScript. A thread that has run none for this long is given some.
const IDLE_AFTER: Duration = Duration::from_millis(15);
const BLOCKED_AFTER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Stop {
    /// V8's event. It is null for a thread that is blocked, and so not truly paused.
    pub pause: Value,
    pub frames: Vec<Frame>,
    /// What the function that a step has left gave back.
    pub returned: Option<String>,
    /// The exception's kind, message, base classes and break mode.
    pub thrown: Value,
    /// V8 copies variables at a pause, and an evaluation may have changed them since.
    pub is_touched: bool,
    /// It may be in optimised code, which forgets the variables that it will not read again.
    pub is_interrupted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pausing {
    No,
    Asked(Instant),
    Nudged(Instant),
    /// V8 will pause when the thread comes out of its system call, and the client has been told of a stop already.
    Overdue,
}

impl Pausing {
    pub fn alarm(self) -> Option<Instant> {
        match self {
            Self::Asked(alarm) | Self::Nudged(alarm) => Some(alarm),
            Self::No | Self::Overdue => None,
        }
    }
}

impl Session {
    pub(super) fn stopped(&self) -> Result<&Stop, String> {
        self.stop.as_ref().ok_or_else(|| "the program is running".into())
    }

    pub(super) fn report(&mut self, stop: Stop, mut event: Value) {
        self.end_step();
        self.send_records();
        (event["threadId"], event["allThreadsStopped"]) = (self.thread_id.into(), true.into());
        self.pausing = if stop.pause.is_null() { Pausing::Overdue } else { Pausing::No };
        self.stop = Some(stop);
        self.client.event("stopped", event);
    }

    pub(super) fn pause(&mut self) {
        if self.stop.is_none() {
            self.skip(&[]);
            self.wire.tell("Debugger.pause", json!({}));
            self.pausing = Pausing::Asked(Instant::now() + IDLE_AFTER);
        }
    }

    pub(super) fn press_pause(&mut self) {
        if matches!(self.pausing, Pausing::Asked(_)) {
            let expression = format!("debugger\n//# sourceURL={OWN_URL}idle");
            self.wire.tell("Runtime.evaluate", json!({ "expression": expression }));
            self.pausing = Pausing::Nudged(Instant::now() + BLOCKED_AFTER);
        } else {
            let frames = vec![Frame::named("a blocking call, which hides the stack".into())];
            self.report(Stop { frames, ..Stop::default() }, json!({ "reason": "pause" }));
        }
    }

    pub(super) async fn on_paused(&mut self, pause: Value) {
        if let Some(stop) = &mut self.stop {
            // It was blocked when the client was told. It is held here until the client moves it.
            (stop.pause, self.pausing) = (pause, Pausing::No);
            return;
        }
        if !self.has_agent {
            self.install_agent().await;
        }
        let reasons = items(&pause["data"]["reasons"]).iter().map(|reason| &reason["reason"]).chain([&pause["reason"]]);
        let reasons: Vec<String> = reasons.map(|reason| text(reason).into()).collect();
        let is_for = |reason: &str| reasons.iter().any(|own| own == reason);
        if pause["reason"] == "instrumentation" {
            // A step or a pause that is under way outlasts this.
            return self.wire.tell("Debugger.resume", json!({}));
        }
        let frames = self.frames(&pause).await;
        let mut stop = Stop { pause, frames, ..Stop::default() };
        let (top, ids) = (&stop.pause["callFrames"][0], items(&stop.pause["hitBreakpoints"]));
        let url = self.scripts.url(text(&top["location"]["scriptId"]));
        let (is_own, is_preload) = (url.starts_with(OWN_URL), url.contains("/haltpoint-support-"));
        let hook = ids.iter().find_map(|id| self.hooks.by_id.get(text(id))).copied();
        if let Some(site) = hook {
            self.insert_records(site, top).await;
        }
        let hook = hook.map(|site| site.purpose);
        let hit = self.breakpoints_hit(ids, &Location::of(&top["location"])).await;
        let is_throw = is_for("exception") || is_for("promiseRejection");
        let is_overdue = self.pausing == Pausing::Overdue;
        if is_overdue {
            self.pausing = Pausing::No;
        }

        if hook == Some(Purpose::Failure) || is_own && top["functionName"] == "haltAtFailure" {
            match self.failure(&mut stop).await {
                Some(event) => self.report(stop, event),
                None => self.go_on(stop, true).await,
            }
        } else if is_own && top["functionName"] == "haltAtWrite" {
            self.report(stop, json!({ "reason": "data breakpoint" }));
        } else if is_own && top["functionName"] == "haltAtExit" {
            self.send_samples().await;
            self.go_on(stop, true).await;
        } else if hook == Some(Purpose::Finished) && self.profiling.is_some() {
            self.send_samples_so_far().await;
            self.go_on(stop, true).await;
        } else if is_throw && let Some(event) = self.on_throw(&mut stop).await {
            self.report(stop, event);
        } else if !hit.is_empty() {
            stop.returned = self.step.as_mut().and_then(|step| step.returned.take());
            self.report(stop, json!({ "reason": "breakpoint", "hitBreakpointIds": hit }));
        } else if self.pausing != Pausing::No {
            if stop.frames.iter().all(|frame| frame.path.is_none()) {
                stop.frames = vec![self.idle_frame().await];
            }
            self.report(Stop { is_interrupted: true, ..stop }, json!({ "reason": "pause" }));
        } else if is_preload && std::mem::take(&mut self.stops_on_entry) {
            self.run_to_project("entry");
        } else if is_throw || hook.is_some() || is_overdue || is_for("Break on start") {
            self.go_on(stop, true).await;
        } else if self.is_debugger_statement(&stop) {
            self.report(stop, json!({ "reason": "breakpoint", "description": "debugger statement" }));
        } else {
            self.go_on(stop, false).await;
        }
    }

    fn is_debugger_statement(&mut self, stop: &Stop) -> bool {
        let Some((top, path)) = stop.frames.first().and_then(|top| Some((top, top.path.as_ref()?))) else {
            return false;
        };
        let source = self.scripts.file(path);
        let line = source.lines().nth(top.at.0 as usize);
        top.is_project()
            && line.map_or(self.step.is_none(), |line| super::syntax::words(line).any(|word| word == "debugger"))
    }
}
