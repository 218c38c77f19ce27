//! Moves the program, and sees a step through to where the caller meant.
//!
//! A step can be cut short by a stop that is passed over, or can land in library code. Its goal says how to go on.

use std::cmp::Ordering;
use std::sync::Arc;

use dap::{Error, Stopped};
use host::{Problem, Result, lock};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::judge::Verdict;
use super::{Frame, Link, Phase, Run, Stack, Stop};
use crate::breakpoints::Action;
use crate::target::Program;

/// How many extra moves one step may take.
const MAX_DETOURS: u32 = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Over,
    Into,
    Out,
    /// Out of this frame alone, even into library code, where its return value can be read.
    Return,
}

impl Step {
    fn command(self) -> &'static str {
        match self {
            Self::Over => "next",
            Self::Into => "stepIn",
            Self::Out | Self::Return => "stepOut",
        }
    }
}

#[derive(Clone)]
pub struct Goal {
    step: Step,
    from: Arc<Stop>,
    detours: u32,
    /// The last of those moves.
    detour: &'static str,
    /// The caller's address, while the move is one out of a frame.
    returns_to: Option<u64>,
}

impl Goal {
    fn new(step: Step, from: Arc<Stop>) -> Self {
        Self { step, from, detours: 0, detour: "", returns_to: None }
    }

    fn moving(self, command: &str, now: &Stack) -> Self {
        let caller = now.frames.get(1).filter(|_| command == Step::Out.command());
        Self { returns_to: caller.and_then(|caller| caller.address), ..self }
    }

    pub(super) fn has_returned(&self, now: &Stack) -> bool {
        self.returns_to.is_some() && self.returns_to == now.frames.first().and_then(|top| top.address)
    }

    /// A pause inside a library is shown at the project's line, so the step counts from there, once it is back.
    fn from_shown(step: Step, stop: &Arc<Stop>, steps_from_source: bool) -> Self {
        match stop.stack.frames.iter().position(|frame| frame.is_project) {
            Some(unshown @ 1..) if stop.reason == "pause" => {
                let mut from = Stop::clone(stop);
                let has_source = from.stack.frames.drain(..unshown).any(|frame| frame.file.is_some());
                let goal = Self::new(step, Arc::new(from));
                match steps_from_source && !has_source {
                    true => goal,
                    false => Self { detours: 1, detour: Step::Out.command(), ..goal },
                }
            }
            _ => Self::new(step, stop.clone()),
        }
    }

    /// The function that the step began in, if the program is now in its caller.
    fn left(&self, now: &Stack) -> Option<String> {
        let has_left = match self.from.stack.depth().zip(now.depth()) {
            // The result after such a detour is that of a tail call.
            Some(_) if self.step == Step::Over && self.detour == Step::Out.command() => false,
            Some((before, after)) => after + 1 == before,
            None => matches!(self.step, Step::Out | Step::Return) && self.detours == 0,
        };
        self.from.stack.frames.first().filter(|_| has_left).map(|frame| frame.function.clone())
    }

    /// Optimised code can end a step inside an inlined or a tail call, or on an inlined line in the caller's name.
    fn past_inlined(&self, now: &Stack, program: &Program) -> Option<&'static str> {
        if !program.language.has_unset_locals || program.is_unoptimised || self.detours >= MAX_DETOURS {
            return None;
        }
        let (start, top) = (self.from.stack.frames.first()?, now.frames.first()?);
        // The frames of inlined calls have the address of the one that holds them.
        let mut holders =
            now.frames[1..].iter().take_while(|frame| top.address.is_some() && frame.address == top.address);
        let is_inside = holders.any(|holder| holder.function == start.function);
        let growth = self.from.stack.depth().zip(now.depth()).map(|(before, after)| after.cmp(&before));
        let is_stray = || {
            let own = |frame: &Frame| {
                let file = program.sources.read(frame.file.as_ref()?).ok()?;
                file.function_at(frame.line).cloned()
            };
            top.function == start.function
                && own(start).zip(own(top)).is_some_and(|(meant, found)| {
                    start.function.ends_with(&meant.name)
                        && (top.file != start.file || !(meant.line..=meant.end).contains(&found.line))
                })
        };
        match (self.step, growth) {
            (Step::Over, Some(Ordering::Greater)) => Some(Step::Out.command()),
            (Step::Over, None) if is_inside => Some(Step::Out.command()),
            (Step::Out | Step::Return, Some(Ordering::Greater | Ordering::Equal)) => Some(Step::Out.command()),
            (Step::Over, None | Some(Ordering::Equal)) if is_stray() => Some(Step::Over.command()),
            _ => None,
        }
    }

    /// The next move from here, or `None` when the step has arrived.
    fn next_move(&self, now: &Stack, was_cut_short: bool, by_column: bool) -> Option<&'static str> {
        let (start, top) = (self.from.stack.frames.first()?, now.frames.first()?);
        if self.detours >= MAX_DETOURS {
            return None;
        }
        if start.is_project && !top.is_project && self.step != Step::Return {
            return Some(if now.has_project() { Step::Out.command() } else { "continue" });
        }
        let is_same_line =
            (&top.function, top.line, now.depth()) == (&start.function, start.line, self.from.stack.depth());
        if by_column && is_same_line && matches!(self.step, Step::Over | Step::Into) {
            // Back at the same place, a loop on one line has gone round.
            return (top.column != start.column).then_some(self.step.command());
        }
        let depths = self.from.stack.depth().zip(now.depth()).filter(|_| was_cut_short || self.detours > 0);
        let (before, after) = depths?;
        match self.step {
            Step::Over if after > before => Some(Step::Out.command()),
            Step::Out | Step::Return if after >= before => Some(Step::Out.command()),
            Step::Over | Step::Into if after == before && top.line == start.line => Some(self.step.command()),
            _ => None,
        }
    }
}

impl Run {
    /// The current stop, or why there is none.
    pub fn stop(&self) -> Result<Arc<Stop>> {
        match self.phase() {
            Phase::Stopped(stop) => Ok(stop),
            Phase::Running => Err(Problem::new(
                "The program is running",
                "Use resume with action pause, or wait with get_debug_status.",
            )),
            Phase::Ended(_) => Err(self.problem(Error::Closed)),
        }
    }

    /// Goes on, to the next stop, the end or the deadline. A program that is already running is only waited for.
    pub async fn proceed(&self, deadline: Instant) -> Result<Phase> {
        self.release().await?;
        Ok(self.wait(deadline).await)
    }

    /// Lets it go on, and does not wait.
    pub async fn release(&self) -> Result<()> {
        if let Phase::Stopped(stop) = self.phase() {
            self.state.send_modify(|state| drop(state.stops.pop_front()));
            // Another thread stopped at the same moment, and its turn comes first.
            if !self.state.borrow().stops.iter().any(|other| Arc::ptr_eq(&other.link, &stop.link)) {
                self.go("continue", &stop).await?;
            }
        }
        Ok(())
    }

    pub async fn step(&self, step: Step, deadline: Instant) -> Result<Phase> {
        let stop = self.stop()?;
        self.pursue(Goal::from_shown(step, &stop, self.adapter.profile.steps_from_source), &stop).await?;
        let is_back = |first: &Arc<Stop>| Arc::ptr_eq(&first.link, &stop.link);
        Ok(self.wait_for(deadline, |state| state.stops.front().is_some_and(is_back)).await)
    }

    /// The current stop, as another thread that is stopped with it stands there.
    pub async fn stop_of(&self, link: &Arc<Link>, thread: i64) -> Result<Arc<Stop>> {
        let first = self.stop()?;
        let is_on_link = |stop: &&Arc<Stop>| Arc::ptr_eq(&stop.link, link);
        let stops: Vec<_> = self.state.borrow().stops.iter().filter(is_on_link).cloned().collect();
        match stops.iter().find(|stop| stop.thread == thread) {
            Some(stop) => Ok(stop.clone()),
            None if stops.is_empty() => Err(Problem::plain(format!("Thread {thread} is running"))),
            None => {
                let event = Stopped { reason: first.reason.clone(), thread_id: Some(thread), ..Stopped::default() };
                Ok(Arc::new(self.read_stop(link, event).await.1))
            }
        }
    }

    /// Sends a step from a stop, and does not wait.
    pub async fn begin_step(&self, step: Step, stop: Arc<Stop>) -> Result<()> {
        self.pursue(Goal::new(step, stop.clone()), &stop).await
    }

    async fn pursue(&self, goal: Goal, stop: &Arc<Stop>) -> Result<()> {
        if stop.link.holds(stop.thread) {
            let cause = format!("Thread {} is frozen, so it cannot step", stop.thread);
            return Err(Problem::new(cause, "Thaw it with freeze_thread, or continue."));
        }
        let same_link = |other: &Arc<Stop>| Arc::ptr_eq(&other.link, &stop.link);
        let command = match goal.step {
            _ if goal.detours > 0 => goal.detour,
            // There is nothing to step out to from the outermost frame.
            Step::Out | Step::Return if stop.stack.depth() == Some(1) => "continue",
            step => step.command(),
        };
        lock(&self.intent).goal = Some(goal.moving(command, &stop.stack));
        self.state.send_modify(|state| state.stops.retain(|other| !same_link(other)));
        self.go(command, stop).await
    }

    /// A refused move leaves the program where it was.
    async fn go(&self, command: &str, stop: &Arc<Stop>) -> Result<()> {
        match stop.link.dap.request::<Value>(command, json!({ "threadId": stop.thread })).await {
            Ok(_) | Err(Error::Closed) => Ok(()),
            Err(error) => {
                lock(&self.intent).goal = None;
                self.state.send_modify(|state| state.stops.push_front(stop.clone()));
                Err(self.problem(error))
            }
        }
    }

    /// Reports the stops that were asked for, or moves on when there is none.
    pub(super) async fn on_stops(&self, link: &Arc<Link>, stops: Vec<(Stopped, Stop)>) {
        let (mut reported, mut passed) = (Vec::new(), Vec::new());
        for (event, mut stop) in stops {
            match self.judge(&event, &mut stop).await {
                Err(Error::Closed) => return,
                Ok(Verdict::Pass) if self.is_editors_stop(&stop) => reported.push(stop),
                Ok(verdict @ (Verdict::Pass | Verdict::Stepped)) => passed.push((verdict, stop)),
                _ => reported.push(stop),
            }
        }
        let goal = lock(&self.intent).goal.take_if(|goal| Arc::ptr_eq(&goal.from.link, link));
        if reported.is_empty() && goal.is_none() && !lock(&self.intent).wants_pause {
            for (_, stop) in &passed {
                let _the_judge_goes_on_serving_it = self.hand_over_logpoint(stop).await;
            }
        }
        if reported.is_empty() {
            reported.extend(self.move_on(goal.clone(), passed).await);
        }
        if reported.is_empty() {
            return;
        }
        lock(&self.intent).wants_pause = false;
        // A step or a call from here must meet the usual breakpoints.
        let _a_lost_adapter_is_reported_by_its_pump = self.take_back_logpoints(link).await;
        // Any stop ends a run to a place, and a hit count is good for one stop.
        lock(&self.breakpoints).all.retain(|wanted| !matches!(wanted.action, Action::Arrive(_)));
        let _a_lost_adapter_is_reported_by_its_pump = self.place_breakpoints().await;
        self.state.send_modify(|state| {
            let at = if goal.is_some() { 0 } else { state.stops.len() };
            for stop in reported.into_iter().rev().filter(|_| state.end.is_none()).collect::<Vec<_>>() {
                state.stops.insert(at, Arc::new(stop));
            }
        });
    }

    /// Sends the next move, or returns the stop at which a step has arrived.
    async fn move_on(&self, goal: Option<Goal>, mut passed: Vec<(Verdict, Stop)>) -> Option<Stop> {
        let stepping = goal.as_ref().map(|goal| goal.from.thread);
        let at = passed.iter().position(|(_, stop)| Some(stop.thread) == stepping).unwrap_or(0);
        let (verdict, mut stop) = (at < passed.len()).then(|| passed.swap_remove(at))?;
        if let Some(thread) = stepping.filter(|thread| *thread != stop.thread) {
            (stop.thread, stop.stack) = (thread, self.stack(&stop.link, thread).await.unwrap_or_default());
        }
        let command = match &goal {
            // A pause that came while this stop was being judged found nothing to pause.
            _ if lock(&self.intent).wants_pause => None,
            Some(goal) => goal
                .next_move(&stop.stack, verdict == Verdict::Pass, self.adapter.profile.steps_by_column)
                .or_else(|| goal.past_inlined(&stop.stack, &self.program)),
            None => (verdict == Verdict::Pass).then_some("continue"),
        };
        if let Some(command) = command {
            if let Some(goal) = goal.clone().filter(|_| command != "continue") {
                let goal = Goal { detours: goal.detours + 1, detour: command, ..goal };
                lock(&self.intent).goal = Some(goal.moving(command, &stop.stack));
            }
            if !matches!(
                stop.link.dap.request::<Value>(command, json!({ "threadId": stop.thread })).await,
                Err(Error::Refused(_))
            ) {
                return None;
            }
            lock(&self.intent).goal = None;
        }
        let reason = if goal.is_some() || verdict == Verdict::Stepped && !lock(&self.intent).wants_pause {
            "step"
        } else {
            "pause"
        };
        let line = |stack: &Stack| stack.frames.first().map(|frame| frame.line);
        let has_looped = goal.as_ref().is_none_or(|goal| line(&goal.from.stack) >= line(&stop.stack));
        let left = goal.and_then(|goal| goal.left(&stop.stack));
        Some(Stop { reason: reason.into(), detail: None, signal: None, left, has_looped, ..stop })
    }
}
