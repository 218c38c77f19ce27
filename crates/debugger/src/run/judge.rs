//! Decides whether a stop is one that the caller asked for. Conditions, hit counts, messages and exception types that
//! the adapter was not given are worked out here, once for all adapters.

use std::sync::Arc;

use dap::{Error, ExceptionInfo, Stopped};
use host::lock;
use host::process::{signal_name, signal_number};
use serde_json::json;

use super::placement::Owner;
use super::{Link, Probe, Run, Stop, Write, is_true};
use crate::adapter::{Variables, rewritten};
use crate::breakpoints::{Action, Hit, Wanted, Watching};
use crate::pattern;
use crate::source::{Place, Spot};

/// Ends a note that a function ran unseen.
pub const CALLS_MISSED: &str = "so calls were missed.";
const STUCK_AFTER: u32 = 200;
const FATAL_SIGNALS: [&str; 7] = ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"];

/// How a signal's code is put into words.
const SIGNAL_CODES: [(&str, i32); 6] = [
    ("not mapped", 1),
    ("invalid permissions", 2),
    ("SI_KERNEL", 128),
    ("invalid address", 128),
    ("sent by kill", 0),
    ("sent by tkill", -6),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Report,
    /// A step has ended, which may or may not be where the caller meant.
    Stepped,
    Pass,
}

impl Run {
    pub(super) async fn read_stop(&self, link: &Arc<Link>, mut event: Stopped) -> (Stopped, Stop) {
        let thread = match event.thread_id {
            Some(thread) => thread,
            None => self.threads(link).await.ok().and_then(|threads| Some(threads.first()?.id)).unwrap_or_default(),
        };
        let stack = self.stack(link, thread).await.inspect_err(|problem| self.note(format!("No stack: {problem}")));
        let stack = stack.unwrap_or_default();
        // A step out of code without debug information can end with no reason, as a trap instruction does.
        if event.reason == "stopped" && lock(&self.intent).goal.as_ref().is_some_and(|goal| goal.has_returned(&stack)) {
            event.reason = "step".into();
        }
        let stop = Stop {
            link: link.clone(),
            thread,
            reason: event.reason.clone(),
            detail: None,
            signal: None,
            signal_code: None,
            breakpoints: Vec::new(),
            stack,
            write: None,
            left: None,
            has_looped: event.reason == "pause",
        };
        (event, stop)
    }

    pub(super) async fn judge(&self, event: &Stopped, stop: &mut Stop) -> Result<Verdict, Error> {
        let owners: Vec<Owner> = {
            let known = lock(&stop.link.owners);
            // Watchpoints may be numbered apart from breakpoints.
            let ids = event.hit_breakpoint_ids.iter().filter(|_| event.reason != "data breakpoint");
            ids.filter_map(|id| known.get(id)).flatten().cloned().collect()
        };
        if let Some(signal) = self.read_signal(event, stop).await {
            return Ok(self.judge_signal(signal, stop));
        }
        if let Some(Owner::StopAt(reason)) = owners.iter().find(|owner| matches!(owner, Owner::StopAt(_))) {
            stop.reason = reason.clone();
            return Ok(Verdict::Report);
        }
        if owners.contains(&Owner::Throw) || event.reason == "exception" {
            return self.judge_exception(event, stop, owners.contains(&Owner::Throw)).await;
        }
        let is_breakpoint = event.reason.ends_with("breakpoint");
        let told = self.has_told(event, stop).await?;
        let mut here: Vec<Wanted> = lock(&self.breakpoints)
            .all
            .iter()
            .filter(|wanted| {
                is_here(wanted, &owners, event, stop, self.adapter.profile.functions_by_line) && told != Some(wanted.id)
            })
            .cloned()
            .collect();
        // One of the debugger's own can lie further along the line of a caller's.
        if owners.is_empty() && !here.is_empty() && self.is_own_breakpoint(event, stop).await? {
            here.clear();
        }
        self.note_frameless_calls(stop, &owners, &here);
        self.note_heat(event, stop, &owners, &here);
        if !owners.is_empty() && self.is_repeat(stop).await? {
            return Ok(Verdict::Pass);
        }
        for wanted in &here {
            if let Some(top) = stop.stack.frames.first().filter(|_| wanted.request.watch.is_some()) {
                self.start_watch(wanted, stop, top).await?;
            } else if self.fires(wanted, stop, None).await? {
                stop.reason = if let Action::Arrive(reason) = wanted.action { reason } else { "breakpoint" }.into();
                stop.breakpoints.push(wanted.id);
            }
        }
        for (wanted, write) in self.take_writes(stop).await? {
            if self.fires(&wanted, stop, Some(write.clone())).await? {
                (stop.reason, stop.write) = ("watch".into(), Some(write));
                stop.breakpoints.push(wanted.id);
            }
        }
        // A breakpoint that has had its one hit would still stop the program at every pass.
        if is_breakpoint && stop.breakpoints.is_empty() && lock(&self.breakpoints).all.iter().any(Wanted::is_spent) {
            self.place(&stop.link).await?;
        }
        Ok(match event.reason.as_str() {
            _ if !stop.breakpoints.is_empty() => Verdict::Report,
            // A signal can end the step by which the debugger takes a thread past a watch's own breakpoint.
            "step" if self.is_unasked_step(stop) => Verdict::Pass,
            "step" => Verdict::Stepped,
            // A pause can land on one of the debugger's own breakpoints.
            _ if lock(&self.intent).wants_pause => Verdict::Pass,
            // A function of the same name elsewhere, or a write that changed nothing.
            "function breakpoint" | "data breakpoint" => Verdict::Pass,
            _ if is_breakpoint && !(here.is_empty() && owners.is_empty()) => Verdict::Pass,
            _ if is_breakpoint && self.is_own_breakpoint(event, stop).await? => Verdict::Pass,
            _ => {
                stop.detail = Some(event.description.clone()).filter(|detail| is_breakpoint && !detail.is_empty());
                Verdict::Report
            }
        })
    }

    /// Asked for a function by name, a debugger may stop where it is inlined and yet show no frame of it.
    fn note_frameless_calls(&self, stop: &Stop, owners: &[Owner], here: &[Wanted]) {
        let is_by_name = self.program.language.has_unset_locals && !self.adapter.profile.functions_by_line;
        let Some(top) = stop.stack.frames.first().filter(|_| is_by_name && here.is_empty()) else { return };
        let breakpoints = lock(&self.breakpoints);
        let named = breakpoints.all.iter().filter(|wanted| owners.contains(&Owner::Wanted(wanted.id)));
        for name in named.filter_map(|wanted| Some(&wanted.spot()?.function.as_ref()?.name)) {
            if !top.function.contains(name) {
                let adapter = &self.adapter.name;
                self.note(format!("{name} is inlined where {adapter} shows no frame for it, {CALLS_MISSED}"));
            }
        }
    }

    fn is_unasked_step(&self, stop: &Stop) -> bool {
        let has_own = self.adapter.profile.is_own_breakpoint.is_some() && !lock(&stop.link.watches).is_empty();
        has_own && lock(&self.intent).goal.is_none()
    }

    async fn is_own_breakpoint(&self, event: &Stopped, stop: &Stop) -> Result<bool, Error> {
        let asked = self.adapter.profile.is_own_breakpoint.as_ref().zip(event.hit_breakpoint_ids.first());
        let Some((command, id)) = asked else { return Ok(false) };
        Ok(self.command_in(&stop.link, None, command, Variables::default().set("id", *id)).await? == "True")
    }

    async fn is_repeat(&self, stop: &Stop) -> Result<bool, Error> {
        let Some(command) = &self.adapter.profile.is_repeat else { return Ok(false) };
        let is_repeat =
            self.command_in(&stop.link, None, command, Variables::default().set("thread", stop.thread)).await?
                == "True";
        let mut intent = lock(&self.intent);
        intent.repeats = if is_repeat { intent.repeats.saturating_add(1) } else { 0 };
        if intent.repeats == STUCK_AFTER {
            let adapter = &self.adapter.name;
            self.note(format!(
                "Signals came faster than {adapter} passes a breakpoint, which held the program up. Try another adapter."
            ));
        }
        Ok(is_repeat)
    }

    /// Counts the hit, runs its action, and says whether it stops the program.
    async fn fires(&self, wanted: &Wanted, stop: &Stop, write: Option<Write>) -> Result<bool, Error> {
        let frame = if wanted.place.is_some() && write.is_none() {
            stop.stack.frames.first()
        } else {
            stop.stack.shown(false).first().copied()
        };
        let Some(frame) = frame else { return Ok(true) };
        if let Some(address) =
            frame.address.filter(|_| wanted.spot().is_some() && write.is_none() && !wanted.delegated.condition)
        {
            let caller = stop.stack.frames.get(1).and_then(|caller| caller.address);
            let key = format!("{:?}", (stop.thread, stop.stack.frames.len(), &frame.function, caller));
            if lock(&self.breakpoints).get(wanted.id).is_some_and(|own| own.is_further_on(key, address)) {
                if wanted.folds_addresses(&self.program) {
                    return Ok(false);
                }
                self.note(format!(
                    "Line {} has code at several addresses, so one pass through it can count as several hits.",
                    wanted.line().unwrap_or(frame.line)
                ));
            }
        }
        let mut probe = Probe::new(self, &stop.link, stop.thread, frame.clone());
        let is_revisited =
            |spot: &Spot| spot.function.is_none() && spot.file.is_revisited(spot.line) && write.is_none();
        if let Some(template) =
            self.adapter.profile.is_finishing.as_ref().filter(|_| wanted.spot().is_some_and(is_revisited))
            && probe.read(&Variables::default().set("frame", frame.id).text(template), None).await? == "True"
        {
            return Ok(false);
        }
        if wanted.hits == 0 && wanted.action.expressions().is_some() {
            self.learn_secrets(stop).await?;
        }
        if let Some(condition) = wanted.request.condition.as_ref().filter(|_| !wanted.delegated.condition) {
            let value = probe.read(condition, None).await?;
            if value.starts_with("<error") {
                self.note(format!("The condition of breakpoint {} failed, so it stopped: {value}", wanted.id));
            } else {
                if !wanted.is_condition_proven {
                    lock(&self.breakpoints).get(wanted.id).into_iter().for_each(|own| own.is_condition_proven = true);
                    self.place(&stop.link).await?;
                }
                if !is_true(&value) {
                    return Ok(false);
                }
            }
        }
        let hits = lock(&self.breakpoints).get(wanted.id).map(|own| {
            own.hits = own.request.hit_count.filter(|_| own.delegated.hit_count).unwrap_or(own.hits + 1);
            own.binding.verified = true;
            own.hits
        });
        if wanted.request.hit_count.is_some_and(|count| hits != Some(count)) {
            return Ok(false);
        }
        let mut values = Vec::new();
        for expression in wanted.action.expressions().unwrap_or_default() {
            if matches!(wanted.action, Action::Record { guards: guards @ 1.., .. } if guards == values.len())
                && !values.iter().any(|value: &String| is_true(value))
            {
                break;
            }
            values.push(probe.read(expression, None).await?);
        }
        Ok(self.deliver(&wanted.action, Hit { thread: Some(stop.thread), write, values }))
    }

    async fn read_signal(&self, event: &Stopped, stop: &mut Stop) -> Option<String> {
        // A trap instruction comes with no reason of its own.
        if !matches!(event.reason.as_str(), "signal" | "exception" | "stopped") && !self.is_frozen() {
            return None;
        }
        let said = format!("{} {}", event.description, event.text);
        if let Some(found) = pattern!(r"^\s*(?:signal )?(SIG[A-Z0-9]+)(.*)").captures(&said) {
            stop.detail = Some(format!("{}{}", &found[1], found[2].trim_end()));
            stop.signal_code = SIGNAL_CODES.iter().find(|(words, _)| said.contains(words)).map(|(_, code)| *code);
            return Some(found[1].into());
        }
        let signals = &self.adapter.profile.signals;
        let ask = async |expression: &Option<String>| {
            let arguments = json!({ "expression": expression.as_ref()?, "context": "watch", "frameId": stop.stack.frames.first()?.id });
            Some(stop.link.dap.request::<dap::Variable>("evaluate", arguments).await.ok()?.value)
        };
        let name = signal_name(ask(&signals.number).await?.parse().ok()?);
        let is_fault = matches!(name.as_str(), "SIGSEGV" | "SIGBUS");
        let (code, address) =
            if is_fault { tokio::join!(ask(&signals.code), ask(&signals.address)) } else { (None, None) };
        stop.signal_code = code.and_then(|code| code.parse().ok());
        stop.detail = Some(address.map_or(name.clone(), |address| format!("{name} at address {address}")));
        Some(name)
    }

    fn judge_signal(&self, signal: String, stop: &mut Stop) -> Verdict {
        let mut intent = lock(&self.intent);
        if intent.wants_pause && matches!(signal.as_str(), "SIGSTOP" | "SIGINT") {
            (stop.reason, stop.detail) = ("pause".into(), None);
            return Verdict::Report;
        }
        if signal == "SIGTRAP" && self.program.traps_on_assertion {
            (stop.reason, stop.detail) = ("assertion".into(), None);
            return Verdict::Report;
        }
        intent.delivered = signal_number(&signal);
        let is_fatal = FATAL_SIGNALS.contains(&signal.as_str()) || signal == "SIGSTOP";
        (stop.reason, stop.signal) = ("signal".into(), Some(signal));
        if is_fatal { Verdict::Report } else { Verdict::Pass }
    }

    async fn judge_exception(
        &self,
        event: &Stopped,
        stop: &mut Stop,
        is_throw_function: bool,
    ) -> Result<Verdict, Error> {
        let exceptions = &self.adapter.profile.exceptions;
        let mut info = ExceptionInfo {
            exception_id: event.text.clone(),
            description: event.description.clone(),
            ..Default::default()
        };
        let mut probe = stop.stack.frames.first().map(|frame| Probe::new(self, &stop.link, stop.thread, frame.clone()));
        if is_throw_function {
            info = ExceptionInfo { exception_id: "C++ exception".into(), ..Default::default() };
            if let Some((probe, expression)) = probe.as_mut().zip(exceptions.mangled_type.get(std::env::consts::ARCH)) {
                let value = probe.read(expression, None).await?;
                let mangled = value.split('"').nth(1).unwrap_or_default().trim_start_matches('*');
                let name = cpp_demangle::Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle().ok());
                info.exception_id = name.unwrap_or(info.exception_id);
            }
        } else if info.exception_id.is_empty() && stop.link.capabilities.supports_exception_info_request {
            info = stop.link.dap.request("exceptionInfo", json!({ "threadId": stop.thread })).await.unwrap_or(info);
        }
        let parts = [info.exception_id.as_str(), info.description.as_str()];
        let detail = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        let detail = rewritten(&detail, &exceptions.rewrite);
        let kind = detail.split_whitespace().next().unwrap_or_default().trim_end_matches(':').to_owned();
        (stop.reason, stop.detail) = ("exception".into(), Some(detail.clone()));

        let is_throw = |wanted: &&Wanted| {
            wanted.request.exception.as_deref().is_some_and(|kind| kind != "uncaught") && !wanted.is_spent()
        };
        let asked: Vec<Wanted> = lock(&self.breakpoints).all.iter().filter(is_throw).cloned().collect();
        let is_uncaught = !is_throw_function && (asked.is_empty() || self.is_uncaught(stop).await);
        if is_uncaught {
            return Ok(if exceptions.ignored.contains(&kind) { Verdict::Pass } else { Verdict::Report });
        }
        // Some adapters stop again in each frame that the exception passes through.
        let places: Vec<_> = stop.stack.frames.iter().map(|frame| (frame.function.clone(), frame.line)).collect();
        let last = lock(&self.intent).thrown.replace((detail.clone(), places.clone()));
        let is_unwinding = |last: &[_]| match (stop.stack.is_whole, last) {
            (true, _) => last.len() > places.len() && last.ends_with(&places),
            (false, [_, callers @ ..]) => places.starts_with(callers),
            (false, []) => false,
        };
        if last.is_some_and(|(text, last)| text == detail && is_unwinding(&last)) {
            return Ok(Verdict::Pass);
        }
        let mut kinds = kind.clone();
        if let Some((probe, expression)) = probe.as_mut().zip(exceptions.types.as_ref()) {
            kinds += &format!(" {}", probe.read(expression, None).await?.trim_matches(['\'', '"']));
        }
        for wanted in &asked {
            let name = wanted.request.exception.as_deref().unwrap_or_default();
            let bare = |name: &'_ str| name.rsplit(['.', ':', '\\', '$']).next().unwrap_or_default().to_owned();
            let is_any =
                matches!(name, "all" | "*" | "any" | "raised" | "thrown" | "throw" | "true" | "std::exception");
            let fits =
                is_any && !exceptions.ignored.contains(&kind) || kinds.split(' ').any(|kind| bare(kind) == bare(name));
            if fits && self.fires(wanted, stop, None).await? {
                stop.breakpoints.push(wanted.id);
            }
        }
        Ok(if stop.breakpoints.is_empty() { Verdict::Pass } else { Verdict::Report })
    }

    /// With a filter for throws on, a stop for an exception may be either kind.
    async fn is_uncaught(&self, stop: &Stop) -> bool {
        let can_ask = stop.link.capabilities.supports_exception_info_request;
        let asking = stop.link.dap.request::<ExceptionInfo>("exceptionInfo", json!({ "threadId": stop.thread }));
        !can_ask || asking.await.is_ok_and(|info| info.break_mode != "always")
    }
}

fn is_here(wanted: &Wanted, owners: &[Owner], event: &Stopped, stop: &Stop, by_line: bool) -> bool {
    let Some((place, top)) =
        wanted.place.as_ref().zip(stop.stack.frames.first()).filter(|_| !wanted.is_spent() && !wanted.delegated.log)
    else {
        return false;
    };
    if matches!(wanted.watching, Watching::Lasting | Watching::Failed) {
        return false;
    }
    let is_named = owners.contains(&Owner::Wanted(wanted.id));
    let is_unnamed = owners.is_empty() && matches!(event.reason.as_str(), "breakpoint" | "function breakpoint");
    let spot = match place {
        Place::Source(spot) => spot,
        Place::Symbol(name) => return is_named || is_unnamed && top.function.ends_with(name),
    };
    let in_file = top.file.as_ref().is_some_and(|file| *file == spot.file.path);
    match &spot.function {
        // By name, the adapter stops in every function that is called so.
        Some(function) => {
            // An inlined call that has no instruction of its own stands on a line of the code around it.
            let is_inlined_here = is_named
                && event.reason == "breakpoint"
                && stop.stack.is_in_inlined(&function.name)
                && (by_line || in_file && spot.file.function_at(top.line).is_some_and(|own| own.name != function.name));
            let is_inside =
                is_inlined_here || in_file && (function.line.saturating_sub(8)..=function.end).contains(&top.line);
            is_inside
                && (is_named
                    || is_unnamed
                        && (wanted.line() == Some(top.line)
                            || event.reason == "function breakpoint" && top.function.ends_with(&function.name)))
        }
        _ => is_named || is_unnamed && in_file && wanted.line() == Some(top.line),
    }
}
