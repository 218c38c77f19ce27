//! Stops a running program, at a place that says something about it.

use std::sync::Arc;
use std::time::Duration;

use dap::{Error, Stopped};
use host::{Problem, Result, lock};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::{Phase, Run, Stop};

const NEXT_HIT_TIME: Duration = Duration::from_millis(500);
const BLOCKED_AFTER: Duration = Duration::from_millis(200);
/// How often a pause in a blind frame is made again, and how long the program runs in between.
const MAX_BLIND_PAUSES: u32 = 8;
const BLIND_TIME: Duration = Duration::from_millis(2);
/// How many threads are searched for one in the project's code.
const MAX_SEARCHED: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Reading,
    Stepping,
}

impl Run {
    /// Stops a running program where its stack can be read.
    pub async fn pause(&self, deadline: Instant) -> Result<Phase> {
        self.pause_for(Purpose::Reading, deadline).await
    }

    /// Stops it on a thread in the project's code, if there is one, and where a step can begin.
    pub async fn pause_in_project(&self, deadline: Instant) -> Result<Phase> {
        self.pause_for(Purpose::Stepping, deadline).await
    }

    async fn pause_for(&self, purpose: Purpose, deadline: Instant) -> Result<Phase> {
        if matches!(self.phase(), Phase::Running) {
            for retries in (0..=MAX_BLIND_PAUSES).rev() {
                let mut stop = match self.interrupt(deadline).await? {
                    Phase::Stopped(stop) if stop.reason == "pause" => stop,
                    phase => return Ok(phase),
                };
                if purpose == Purpose::Stepping && !stop.stack.has_project() {
                    stop = timeout_at(deadline, self.turn_to_project(&stop)).await.ok().flatten().unwrap_or(stop);
                }
                if retries == 0 || !self.is_blind(&stop, purpose) || Instant::now() >= deadline {
                    break;
                }
                self.proceed(Instant::now() + BLIND_TIME).await?;
            }
        }
        Ok(self.phase())
    }

    fn is_blind(&self, stop: &Stop, purpose: Purpose) -> bool {
        let Some(blind) = &self.adapter.profile.frames.blind else { return false };
        let in_library = stop.stack.frames.iter().take_while(|frame| !frame.is_project);
        let crossed = if purpose == Purpose::Stepping { usize::MAX } else { 1 };
        in_library.take(crossed).any(|frame| blind.is_match(&frame.function))
    }

    /// A pause lands on any thread, such as a garbage collector's.
    async fn turn_to_project(&self, stop: &Arc<Stop>) -> Option<Arc<Stop>> {
        let threads = self.threads(&stop.link).await.ok()?;
        for thread in threads.iter().filter(|thread| thread.id != stop.thread).take(MAX_SEARCHED) {
            let Ok(stack) = self.stack(&stop.link, thread.id).await else { continue };
            if stack.has_project() {
                let other = Arc::new(Stop { thread: thread.id, stack, ..Stop::clone(stop) });
                self.state.send_modify(|state| {
                    if let Some(first) = state.stops.front_mut().filter(|first| Arc::ptr_eq(first, stop)) {
                        *first = other.clone();
                    }
                });
                return Some(other);
            }
        }
        None
    }

    async fn interrupt(&self, deadline: Instant) -> Result<Phase> {
        if self.links.borrow().is_empty() && matches!(self.phase(), Phase::Running) {
            return Err(Problem::new(
                "No code is running under the debugger",
                "Send it a request, or wait with get_debug_status.",
            ));
        }
        if let (Phase::Running, Some(link)) = (self.phase(), self.main_link()) {
            lock(&self.intent).wants_pause = true;
            // A pause gets lost among hits, or jams on one. The next hit does as well.
            if self.take_back_logpoints(&link).await.unwrap_or(false) {
                let phase = self.wait(deadline.min(Instant::now() + NEXT_HIT_TIME)).await;
                if !matches!(phase, Phase::Running) {
                    return Ok(phase);
                }
            }
            // Some adapters list no threads while the program runs, and pause it whichever is named.
            let listed = self.threads(&link).await.ok().and_then(|threads| Some(threads.first()?.id));
            let thread = listed.unwrap_or(1);
            // One that cannot break into a system call may not answer until that returns.
            let ask = async || {
                let mut asked = link.dap.send("pause", json!({ "threadId": thread }));
                timeout_at(deadline, asked.response()).await
            };
            let mut answer = ask().await;
            // It stands at a stop that is being judged. That is reported as the pause, unless it was just passed.
            while matches!(&answer, Ok(Err(Error::Refused(why))) if why.contains("is not running")) {
                match self.wait(deadline.min(Instant::now() + BLOCKED_AFTER)).await {
                    Phase::Running if Instant::now() < deadline => answer = ask().await,
                    phase => return Ok(phase),
                }
            }
            match answer {
                // A program that is only starting cannot be paused yet.
                Ok(Err(Error::Refused(why))) if listed.is_none() || why.contains("runnable") => {
                    lock(&self.intent).wants_pause = false;
                    return Ok(self.phase());
                }
                Ok(Err(error)) if matches!(self.phase(), Phase::Running) => return Err(self.problem(error)),
                _ => {}
            }
            // An adapter that cannot suspend a thread in a system call says nothing while every thread is in one.
            if self.adapter.profile.blocked.is_some()
                && matches!(self.wait(deadline.min(Instant::now() + BLOCKED_AFTER)).await, Phase::Running)
            {
                let event = Stopped { reason: "pause".into(), thread_id: Some(thread), ..Stopped::default() };
                let stop = self.read_stop(&link, event).await;
                if matches!(self.phase(), Phase::Running) {
                    self.on_stops(&link, vec![stop]).await;
                }
            }
        }
        Ok(self.wait(deadline).await)
    }
}
