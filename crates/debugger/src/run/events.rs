//! Turns a connection's events into the run's state.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use dap::Event;
use host::process::Exit;
use host::{Problem, lock};
use serde_json::json;

use super::placement::{FIELD, RECORD};
use super::{End, Link, Process, Run, is_true, parse_address};
use crate::adapter::{HowEnded, Pattern};
use crate::breakpoints::{Action, Hit};
use crate::pattern;

/// Of the events that are read ahead at a stop, and of the breakpoints that an adapter tells of before they are known.
const MAX_HELD: usize = 10_000;
const FORKED: &str = "The program forked, and nothing that a child ran was seen. To debug a child, attach to its pid while \
    it runs, or have the program run that code without forking.";

fn says(pattern: &Option<Pattern>, answer: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(answer))
}

impl Run {
    pub(super) async fn pump(self: Arc<Self>, link: Arc<Link>, mut events: dap::Events) {
        // Of a program that we started, the process itself tells the end.
        let tells_end = || {
            link.is_root
                && self.adapter.profile.bridge.is_none()
                && !matches!(self.process, Process::Program(_))
                && self.terminal.get().is_none()
        };
        let (mut backlog, mut has_terminated) = (VecDeque::new(), false);
        loop {
            let event = match backlog.pop_front() {
                Some(event) => event,
                None => events.recv().await.unwrap_or(Event::Disconnected(dap::Error::Closed)),
            };
            match event {
                // Whatever stops while we part is for the adapter to resume.
                Event::Stopped(_) if self.state.borrow().end.is_some() => {}
                Event::Initialized => link.initialized.notify_one(),
                Event::Process(pid) => link.pid.store(pid.unwrap_or_default(), Ordering::Relaxed),
                Event::Module(path) => self.note_loaded(path.into()),
                Event::Continued(thread) if self.is_lent() => self.on_continued(&link, thread),
                Event::Output(output) => self.on_output(&output),
                Event::Request(request) => drop(tokio::spawn(self.clone().on_request(link.clone(), request))),
                Event::Breakpoint(said) => match said.id.map(|id| (id, lock(&link.owners).get(&id).cloned())) {
                    Some((_, Some(owners))) => self.bind(&owners, &said),
                    Some((id, None)) if lock(&link.early).len() < MAX_HELD => drop(lock(&link.early).insert(id, said)),
                    _ => {}
                },
                Event::Stopped(first) if self.counts(&first) => {
                    // The program has its input open by now, and the file may hold secrets.
                    let _ = std::fs::remove_file(self.program.scratch.path().join("stdin"));
                    // Threads that stop together send an event each. One round trip later they are all here.
                    let mut stops = vec![self.read_stop(&link, first).await];
                    while !self.is_lent()
                        && stops.len() + backlog.len() < MAX_HELD
                        && let Ok(event) = events.try_recv()
                    {
                        match event {
                            Event::Stopped(other) if self.counts(&other) => {
                                stops.push(self.read_stop(&link, other).await)
                            }
                            other => backlog.push_back(other),
                        }
                    }
                    self.on_stops(&link, stops).await;
                }
                Event::Exited(Some(..0)) if tells_end() && self.has_lost_hold(&link).await => {
                    let cause =
                        format!("{} lost hold of {}, so its end was not seen", self.adapter.name, self.program.name);
                    self.finish(End::Lost(Problem::new(cause, "Start again, or use another adapter.")));
                }
                Event::Exited(code) if tells_end() => match self.true_exit(&link, code).await {
                    Exit { signal: Some(..0), .. } => self.finish(End::Lost(Problem::new(
                        format!("{} could not start {}{}", self.adapter.name, self.program.name, self.last_words()),
                        "Check that it runs by itself, and that this machine or container allows ptrace.",
                    ))),
                    exit => self.finish(End::Exited(exit)),
                },
                // The exit code comes in a message, and only as the adapter leaves.
                Event::Terminated if tells_end() && self.adapter.profile.exit_message.is_some() && !has_terminated => {
                    has_terminated = true;
                    drop(link.dap.send("disconnect", json!({})));
                }
                Event::Terminated if tells_end() => self.finish(End::Exited(Exit::default())),
                Event::Terminated if matches!(self.process, Process::Adapter(_)) => {
                    self.forget(&link);
                    // Told to leave, some adapters kill a program that is still on its way out.
                    if !link.is_root {
                        link.dap.close();
                    }
                    has_terminated = true;
                }
                Event::Disconnected(_) if has_terminated && !tells_end() => return,
                Event::Disconnected(_) if has_terminated => return self.finish(End::Exited(Exit::default())),
                Event::Disconnected(error) => return self.on_disconnect(&link, error).await,
                _ => {}
            }
        }
    }

    fn counts(&self, stop: &dap::Stopped) -> bool {
        !self.adapter.profile.ignored_stops.contains(&stop.reason)
    }

    fn forget(&self, link: &Arc<Link>) {
        std::mem::take(&mut *lock(&link.parting)).cancel();
        self.links.send_modify(|links| links.retain(|other| !Arc::ptr_eq(other, link)));
        self.state.send_modify(|state| state.stops.retain(|stop| !Arc::ptr_eq(&stop.link, link)));
    }

    async fn on_disconnect(&self, link: &Arc<Link>, error: dap::Error) {
        self.forget(link);
        let is_last_word = link.is_root && self.adapter.profile.bridge.is_none();
        let what = match error {
            _ if self.state.borrow().end.is_some() => return,
            dap::Error::Closed if is_last_word && matches!(self.process, Process::Adapter(_)) => self.exit_soon().await,
            dap::Error::Closed if is_last_word && self.program.start.is_attached() => {
                return self.finish(End::Exited(Exit::default()));
            }
            // The program is exiting, and its own status will tell how.
            dap::Error::Closed => return,
            error => format!("failed ({error})"),
        };
        let fate = match (self.program.start.is_attached(), &self.process) {
            (true, Process::Adapter(_)) => ". If it left a breakpoint in the program, that may end the program",
            (true, _) => "",
            (false, _) => ", and the program was ended",
        };
        let cause = format!("The debugger {} {what}{fate}{}", self.adapter.name, self.last_words());
        self.finish(End::Lost(Problem::new(cause, "Start again.")));
    }

    /// Adapters report death by a signal as exit code 0, or as the signal's number. A negative one means no start.
    async fn true_exit(&self, link: &Link, code: Option<i64>) -> Exit {
        let code = code.and_then(|code| i32::try_from(code).ok());
        let signal = match &self.adapter.profile.signals.at_exit {
            Some(expression) => {
                let answer = link
                    .dap
                    .request::<dap::Variable>("evaluate", json!({ "expression": expression, "context": "watch" }))
                    .await;
                answer.ok().and_then(|answer| answer.value.parse().ok())
            }
            None => match self.was_signal(link, code).await {
                Some(was_signal) => code.filter(|_| was_signal),
                None => lock(&self.intent).delivered.filter(|signal| Some(*signal) == code),
            },
        };
        Exit { code: code.filter(|_| signal.is_none()), signal }
    }

    /// Whether an exit code is really a signal's number, where the adapter can tell.
    async fn was_signal(&self, link: &Link, code: Option<i32>) -> Option<bool> {
        code.filter(|code| *code > 0)?;
        let (how, answer) = self.ask_how_ended(link).await?;
        let is_signal = says(&how.signal, &answer);
        (is_signal || says(&how.exit, &answer)).then_some(is_signal)
    }

    /// Whether the adapter has made up an exit code.
    async fn has_lost_hold(&self, link: &Link) -> bool {
        self.ask_how_ended(link).await.is_some_and(|(how, answer)| says(&how.lost, &answer))
    }

    async fn ask_how_ended(&self, link: &Link) -> Option<(&HowEnded, String)> {
        let how = self.adapter.profile.signals.how_ended.as_ref()?;
        Some((how, self.command_in(link, None, &how.command, &self.variables).await.ok()?))
    }

    fn on_output(&self, output: &dap::Output) {
        // An adapter may put a word of its own before a logpoint's message.
        let is_ours = self.owns_streams.load(Ordering::Relaxed) || self.program.start.is_attached();
        if output.output.starts_with(RECORD) || is_ours && output.output.contains(RECORD) {
            return output
                .output
                .split(RECORD)
                .skip(1)
                .for_each(|record| self.on_record(record.trim_end_matches(['\r', '\n'])));
        }
        let exit =
            self.adapter.profile.exit_message.as_ref().and_then(|message| message.regex()?.captures(&output.output));
        if let Some(code) =
            exit.filter(|_| output.category == "console").and_then(|found| found.get(1)?.as_str().parse::<i32>().ok())
        {
            let exit = if code < 0 {
                Exit { code: None, signal: Some(-code) }
            } else {
                Exit { code: Some(code), signal: None }
            };
            return self.finish(End::Exited(exit));
        }
        let category =
            ["stdout", "stderr", "important"].into_iter().find(|known| *known == output.category).unwrap_or("console");
        if output.category == "telemetry" {
        } else if category == "important" && self.adapter.profile.bridge.is_some() {
            self.note(output.output.trim().into());
        } else if !(self.owns_streams.load(Ordering::Relaxed)
            || category == "console" && self.program.start.is_attached())
        {
            self.output.write(category, &output.output);
        } else {
            self.chatter.write(category, &output.output);
            if output.output.contains("after fork from child") {
                self.note(FORKED.into());
            } else if pattern!("(?i-u)(error|fail)[a-z -]* (condition|breakpoint)").is_match(&output.output) {
                self.note(format!(
                    "{} says: {}",
                    self.adapter.name,
                    output.output.split_whitespace().collect::<Vec<_>>().join(" ")
                ));
            }
        }
    }

    fn on_record(&self, record: &str) {
        let mut fields = record.split(FIELD);
        let id = fields.next().and_then(|id| id.parse().ok());
        let mut breakpoints = lock(&self.breakpoints);
        let Some(wanted) = id.and_then(|id| breakpoints.get(id)) else { return };
        let has_thread = self.adapter.profile.log_thread.is_some() || self.adapter.profile.hot.is_some();
        let thread = has_thread.then(|| fields.next()?.parse().ok()).flatten();
        if self.adapter.profile.log_position.is_some() && wanted.folds_addresses(&self.program) {
            let position = fields.next().and_then(parse_address).zip(fields.next());
            if position.is_some_and(|(address, frame)| wanted.is_further_on(frame.into(), address)) {
                return;
            }
        }
        if wanted.request.condition.is_some() && !fields.next().is_some_and(is_true) {
            return;
        }
        wanted.hits += 1;
        let action = wanted.action.clone();
        drop(breakpoints);
        self.deliver(
            &action,
            Hit { thread, write: None, values: fields.map(|value| self.tidy_logged(value)).collect() },
        );
    }

    /// Hands the values at a hit to whoever wanted them. True when the program should stop there.
    pub(super) fn deliver(&self, action: &Action, hit: Hit) -> bool {
        match action {
            Action::Record { sink, .. } => sink(hit),
            Action::Log { parts, expressions } => {
                let mut message = String::new();
                for (at, part) in parts.iter().enumerate() {
                    message += part;
                    if let Some((expression, value)) = expressions.get(at).zip(hit.values.get(at)) {
                        // The name is lost in the message, so it is judged here.
                        self.program.sources.secrets.learn_value(expression, value);
                        message += value.strip_prefix('\'').and_then(|value| value.strip_suffix('\'')).unwrap_or(value);
                    }
                }
                self.output.write("console", &format!("{message}\n"));
                false
            }
            Action::Stop | Action::Arrive(_) => true,
            Action::CheckWatches => false,
        }
    }
}
