//! Changes how a stopped program goes on: from which line, and with which threads.
//!
//! DAP has a request only for the first, and few adapters answer it. The rest are commands in a profile, which get
//! nothing but numbers and answer `done` or why not.

use std::sync::Arc;

use dap::Stopped;
use host::{Problem, Result, lock};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Link, Phase, Run, Stop};
use crate::adapter::Variables;

const GOTO: &str = "goto";

impl Link {
    pub fn holds(&self, thread: i64) -> bool {
        lock(&self.held).contains(&thread)
    }
}

impl Run {
    /// That this language's debugger cannot do something, and what to do in its place.
    pub fn lacks(&self, what: &str, instead: &str) -> Problem {
        let debugger = format!("{}, the debugger of {},", self.adapter.name, self.program.name);
        Problem::new(format!("{debugger} cannot {what}"), instead)
    }

    /// Runs one of the profile's `commands` in the frame that stopped, and gives its answer.
    pub async fn steer(&self, stop: &Stop, template: &str, numbers: &Variables) -> Result<String> {
        let mut variables = self.variables.clone();
        variables.set("thread", stop.thread).extend(numbers);
        let steer = async {
            let frames = self.frames(&stop.link, stop.thread, 0, 1).await?;
            let top = frames.first().ok_or(dap::Error::Refused("the thread has no stack".into()))?;
            if let Some(prepare) = &self.adapter.profile.commands.prepare {
                self.command(&stop.link, top, prepare, &variables).await?;
            }
            self.command(&stop.link, top, template, &variables).await
        };
        steer.await.map_err(|error| self.problem(error))
    }

    /// Makes a line of the function that stopped the next to run. Nothing runs on the way.
    pub async fn jump(&self, line: usize, deadline: Instant) -> Result<Phase> {
        let stop = self.stop()?;
        let Some(template) = &self.adapter.profile.commands.jump else {
            return self.go_to(&stop, line, deadline).await;
        };
        let answer = self.steer(&stop, template, Variables::default().set("line", line)).await?;
        if answer != "done" {
            return Err(cannot_jump(line, &answer));
        }
        let event = Stopped { reason: GOTO.into(), thread_id: Some(stop.thread), ..Stopped::default() };
        let moved = Arc::new(self.read_stop(&stop.link, event).await.1);
        self.state.send_modify(|state| state.stops.front_mut().into_iter().for_each(|first| *first = moved.clone()));
        Ok(self.phase())
    }

    async fn go_to(&self, stop: &Arc<Stop>, line: usize, deadline: Instant) -> Result<Phase> {
        let file = stop.stack.frames.first().and_then(|top| top.file.as_ref());
        let Some(file) = file.filter(|_| stop.link.capabilities.supports_goto_targets_request) else {
            return Err(self.lacks("jump to a line", "Run to it, or change what decides the way with set_variable."));
        };
        let arguments = json!({ "source": { "path": self.program.remote_path(file) }, "line": line });
        let targets: Value =
            stop.link.dap.request("gotoTargets", arguments).await.map_err(|error| self.problem(error))?;
        let target = targets["targets"][0].get("id").ok_or_else(|| cannot_jump(line, "it has no code"))?;
        self.state.send_modify(|state| drop(state.stops.pop_front()));
        match stop.link.dap.request::<Value>(GOTO, json!({ "threadId": stop.thread, "targetId": target })).await {
            Ok(_) => Ok(self.wait(deadline).await),
            Err(error) => {
                self.state.send_modify(|state| state.stops.push_front(stop.clone()));
                Err(cannot_jump(line, &error.to_string()))
            }
        }
    }

    /// Keeps a thread where it is while the others run, or lets it run again.
    pub async fn hold(&self, thread: i64, is_held: bool) -> Result<()> {
        let stop = self.stop()?;
        let Some(template) = &self.adapter.profile.commands.freeze else {
            return Err(self.lacks("freeze a thread", "Its threads stop and go on together."));
        };
        let threads = self.threads_with(&stop.link, thread).await?;
        let failed = |why: &str| format!("Cannot {} thread {thread}: {why}", if is_held { "freeze" } else { "thaw" });
        if is_held && threads.iter().all(|other| *other == thread || stop.link.holds(*other)) {
            return Err(Problem::new(failed("no other is left to run"), "A stopped program stays stopped as it is."));
        }
        let answer =
            self.steer(&stop, template, Variables::default().set("thread", thread).set("frozen", is_held)).await?;
        if answer != "done" {
            return Err(Problem::plain(failed(&answer)));
        }
        let mut held = lock(&stop.link.held);
        held.retain(|other| *other != thread);
        held.extend(is_held.then_some(thread));
        Ok(())
    }
}

fn cannot_jump(line: usize, why: &str) -> Problem {
    Problem::new(format!("Cannot jump to line {line}: {why}"), "Pick another line of the function that stopped.")
}
