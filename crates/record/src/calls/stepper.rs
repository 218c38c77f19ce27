//! Follows calls by stepping, which any adapter can do. A step costs milliseconds, so it has a budget.
//!
//! One thread is followed at a time. Calls that other threads make meanwhile are counted.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use debugger::adapter::Variables;
use debugger::breakpoints::{Action, Hit};
use debugger::changes::{head, is_followed_pointer};
use debugger::run::{Frame, OPTIMISED_OUT, Phase, Probe, RETURNED, Run, Step, Stop};
use debugger::source::Place;
use debugger::source::language::RUBY;
use host::{Result, lock};
use indexmap::IndexMap;
use toolkit::Call;

use super::{Changes, Event, Follower, Observer, stores};
use crate::ending::Ending;
use crate::site::Site;
use crate::subject::{Point, Subject};

/// Past this many steps, calls give only their arguments and results; past this many calls, only a count.
const MAX_STEPS: usize = 1500;
const MAX_CALLS: usize = 200;

struct Active {
    call: (u64, usize),
    /// The height of the stack in its frame.
    depth: usize,
    line: usize,
    values: IndexMap<String, String>,
    is_skipped: bool,
    /// What its `return` line was about to give, for an adapter that cannot read a result.
    result: Option<String>,
    /// The move that was last made from its own frame.
    step: Option<Step>,
}

/// Shared with the breakpoints at the functions' entries.
#[derive(Default)]
struct Gate {
    thread: Option<i64>,
    entered: Option<(u64, usize)>,
    calls: usize,
}

struct Stepper<'a, O> {
    run: &'a Run,
    sites: &'a [Site],
    follower: &'a Mutex<Follower<O>>,
    active: Vec<Active>,
    steps: usize,
    /// The sites of which the debugger was asked whether they are optimised.
    asked: HashSet<usize>,
}

pub async fn follow<O: Observer>(
    subject: Subject,
    follower: &Arc<Mutex<Follower<O>>>,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<Ending> {
    let (sites, gate) = (lock(follower).filter.sites.clone(), Arc::new(Mutex::new(Gate::default())));
    let limit = lock(follower).filter.keeper.limit();
    let most_calls = limit.unwrap_or(MAX_CALLS);
    let entry = |(index, site): (usize, &Site)| {
        let (follower, gate) = (follower.clone(), gate.clone());
        let sink = Arc::new(move |hit: Hit| {
            let (mut follower, mut gate) = (lock(&follower), lock(&gate));
            let Some(sample) = follower.filter.admit(index, "", hit.values.into_iter()) else { return false };
            let is_free = gate.thread.is_none_or(|thread| Some(thread) == hit.thread)
                && gate.calls < most_calls
                && gate.entered.is_none();
            if is_free || follower.filter.until.is_some() {
                (gate.thread, gate.entered, gate.calls) = (hit.thread, Some((sample.number, index)), gate.calls + 1);
            }
            gate.entered == Some((sample.number, index))
        });
        let expressions = site.expressions()[..site.tests()].to_vec();
        Point::at(Place::Source(site.spot.clone()), Action::Record { expressions, guards: 0, sink, may_stop: true })
    };
    let instrumented = subject.instrument(sites.iter().enumerate().map(entry).collect(), call, timeout_ms).await?;
    let (run, deadline) = (instrumented.run.clone(), debugger::deadline(timeout_ms));
    let mut stepper =
        Stepper { run: &run, sites: &sites, follower, active: Vec::new(), steps: 0, asked: HashSet::new() };
    // A native debugger holds every thread at a stop, so no call slips by while its breakpoints change.
    let mut may_cease_stopping = run.program.language.has_unset_locals && sites.iter().all(|site| site.until.is_none());
    let mut phase = instrumented.begin(deadline).await?;
    while let Phase::Stopped(stop) = &phase {
        if instrumented.passes_failure(&phase) {
            // A signal may be handled where it struck, but these unwind.
            for active in
                stepper.active.drain(..).rev().collect::<Vec<_>>().into_iter().filter(|_| stop.signal.is_none())
            {
                stepper.tell(active.call, Event::Raise(stop.detail.clone().unwrap_or(stop.reason.clone())), Vec::new());
            }
            lock(&gate).thread = None;
            phase = run.proceed(deadline).await?;
            continue;
        }
        let entered = lock(&gate).entered.take();
        if entered.is_none() && stop.reason != "step" {
            break;
        }
        let next = stepper.arrive(stop, entered).await?;
        let is_done = |follower: &Follower<O>| follower.filter.until.is_some() || follower.filter.keeper.is_satisfied();
        if is_done(&lock(follower)) {
            break;
        }
        if may_cease_stopping && lock(&gate).calls >= most_calls {
            may_cease_stopping = false;
            instrumented.cease_stopping().await?;
        }
        lock(&gate).thread.take_if(|_| next.is_none());
        phase = match next {
            _ if tokio::time::Instant::now() >= deadline => run.proceed(deadline).await?,
            Some(step) => run.step(step, deadline).await?,
            None => run.proceed(deadline).await?,
        };
    }
    // A step out of a call may run on to the program's end, with no word on how the call ended.
    if let Some(last) =
        stepper.active.pop_if(|last| last.step == Some(Step::Return) && matches!(phase, Phase::Ended(_)))
    {
        stepper.tell(last.call, Event::Return(None), Vec::new());
    }
    if stepper.steps >= MAX_STEPS {
        run.note(format!("Stepping ended after {MAX_STEPS} lines. Pick calls with `when`, or trace one line."));
    }
    if limit.is_none() && lock(&gate).calls >= MAX_CALLS {
        run.note(format!("Calls after the first {MAX_CALLS} were only counted. Pick them with `when`."));
    }
    instrumented.finish(&phase).await
}

impl<O: Observer> Stepper<'_, O> {
    fn tell(&self, call: (u64, usize), event: Event, changes: Changes) {
        lock(self.follower).pass_on(call, event, changes);
    }

    /// Reports what this stop shows, and gives the next move. `None` is to run on to the next call.
    async fn arrive(&mut self, stop: &Stop, entered: Option<(u64, usize)>) -> Result<Option<Step>> {
        let mut stack = stop.stack.clone();
        self.run.deepen(&stop.link, stop.thread, &mut stack, |_| false).await?;
        let (Some(top), depth) = (stack.frames.first(), stack.frames.len()) else { return Ok(None) };
        let mut probe = Probe::new(self.run, &stop.link, stop.thread, top.clone()).at(stop);
        (probe.left, probe.wants_uncut) = (None, true);
        let mut has_returned = false;
        if entered.is_none() {
            self.follow_await(top, depth);
        }
        self.note_optimised(&mut probe).await?;
        while let Some(done) =
            self.active.pop_if(|active| active.depth > depth || active.depth == depth && entered.is_some())
        {
            // Deep in a recursion the run cannot tell which function a step has left, but here it is known.
            let name = self.sites[done.call.1].spot.function.as_ref().map(|function| function.name.clone());
            probe.left = name.filter(|_| {
                done.depth == depth + 1
                    && (done.is_skipped || self.is_exit(&done) || !self.run.program.language.has_unset_locals)
            });
            let value = if probe.left.is_some() { probe.locals().await?.shift_remove(RETURNED) } else { None };
            let spot = &self.sites[done.call.1].spot;
            let header = spot.file.statement(spot.line);
            let is_void = if header.contains("fn ") {
                !header.contains("->")
            } else if header.starts_with("func ") {
                debugger::pattern!(r"^func (?:\([^()]*\) )?[^(]+\([^()]*\) \{").is_match(&header)
            } else {
                header.contains("void ") && !header.contains("void *")
            };
            let caught = if value.is_none() && !has_returned { self.caught(&mut probe, &done).await? } else { None };
            // In Rust's spelling, `void` is `()`.
            let caught = caught.filter(|value| is_void || value != "()");
            let has_no_result = is_void && (probe.left.is_some() || caught.is_some());
            let changes = if has_returned { Changes::new() } else { self.last_changes(&mut probe, &done).await? };
            let value = value.or(done.result).or(has_no_result.then(|| "nothing".into())).or(caught);
            self.tell(done.call, Event::Return(value), changes);
            (probe.left, has_returned) = (None, true);
        }
        if let Some(call) = entered {
            if let Some(function) = &self.sites[call.1].spot.function
                && self.run.program.language.has_unset_locals
                && stack.is_in_inlined(&function.name)
            {
                let name = &function.name;
                self.run
                    .note(format!("{name} is inlined, so calls that the compiler merged or dropped are not counted."));
            }
            let mut active =
                Active { call, depth, line: 0, values: IndexMap::new(), is_skipped: false, result: None, step: None };
            let changes = self.read(&mut probe, &mut active).await?;
            self.tell(
                call,
                Event::Begin {
                    site: call.1,
                    number: call.0,
                    thread: stop.thread.to_string(),
                    depth: self.active.len(),
                },
                changes,
            );
            self.active.push(active);
        }
        let Some(mut active) = self.active.pop() else { return Ok(None) };
        let function = self.sites[active.call.1].spot.function.as_ref();
        // An inlined call can begin on a line of its caller.
        let is_header = entered.is_some()
            && function.is_some_and(|function| {
                top.line <= function.line && function.end > function.line || top.line > function.end
            });
        let is_mid_line = has_returned && top.line == active.line;
        if active.depth == depth && !active.is_skipped && !is_header && !is_mid_line {
            let changes = if entered.is_some() { Vec::new() } else { self.read(&mut probe, &mut active).await? };
            (active.line, active.is_skipped, self.steps) = (top.line, self.steps >= MAX_STEPS, self.steps + 1);
            self.tell(active.call, if active.is_skipped { Event::Skip } else { Event::Line(top.line) }, changes);
        }
        let leaves = active.depth < depth || active.is_skipped || self.is_exit(&active);
        let returned = self.sites[active.call.1].spot.file.line(active.line).trim_start();
        let returned =
            debugger::pattern!(r#"^return ([^();{}/]+?(?: / [^();{}/]+?)?) *;? *(?://.*)?$"#).captures(returned);
        if let Some(returned) =
            returned.filter(|_| active.depth == depth && self.run.adapter.profile.values.lacks_results)
        {
            let mut parts = Vec::new();
            for expression in toolkit::text::split_list(&returned[1])
                .into_iter()
                .filter(|part| !part.contains("++") && !part.contains("--") && !part.contains("<-"))
            {
                parts.push(probe.evaluate(expression, None).await?);
            }
            active.result = Some(parts.join(", ")).filter(|result| !result.is_empty() && !result.contains("<error"));
        }
        let step = if leaves { Step::Return } else { Step::Over };
        active.step = (active.depth == depth).then_some(step);
        self.active.push(active);
        Ok(Some(step))
    }

    /// The result of a call that ended during a step over one of its lines, where the adapter saw it.
    async fn caught(&self, probe: &mut Probe<'_>, done: &Active) -> Result<Option<String>> {
        let expression = self.run.adapter.profile.values.caught.as_ref().filter(|_| done.step == Some(Step::Over));
        let Some(expression) = expression else { return Ok(None) };
        Ok(Some(probe.evaluate(expression, None).await?).filter(|value| value != "void" && !value.starts_with('<')))
    }

    /// What the last line of a call did, where the adapter saw it at the return. In native code, that is through pointers.
    async fn last_changes(&self, probe: &mut Probe<'_>, done: &Active) -> Result<Changes> {
        let code = self.sites[done.call.1].spot.file.code(done.line);
        let has_run_line = done.step.is_some() && !done.is_skipped && !code.starts_with('}');
        let Some(template) = self.run.adapter.profile.values.left.as_ref().filter(|_| has_run_line) else {
            return Ok(Changes::new());
        };
        let mut left = async |expression: &str| {
            probe.evaluate(&Variables::default().set("expression", expression).text(template), None).await
        };
        let mut changes = Changes::new();
        if !self.run.program.language.has_unset_locals {
            for (name, old) in &done.values {
                let value = left(name).await?;
                changes.extend((value != *old && !value.starts_with("<error")).then(|| (name.clone(), value)));
            }
            return Ok(changes);
        }
        for (name, old) in done.values.iter().filter(|(_, value)| value.starts_with("0x") && value.contains(' ')) {
            let value = left(name).await?;
            changes.extend((value != *old && head(&value) == head(old)).then(|| (name.clone(), value)));
        }
        if let Some((target, _)) = stores::target(code, &done.values, &done.values).filter(|_| code.starts_with('*')) {
            let value = left(target).await?;
            changes.extend((!value.starts_with('<')).then(|| (target.into(), value)));
        }
        Ok(changes)
    }

    /// Says so once a step has been taken in optimised code.
    async fn note_optimised(&mut self, probe: &mut Probe<'_>) -> Result<()> {
        let Some(active) = self.active.last().filter(|active| active.step.is_some()) else { return Ok(()) };
        if self.run.program.is_unoptimised || !self.asked.insert(active.call.1) {
            return Ok(());
        }
        if let Some(expression) = &self.run.adapter.profile.values.optimised
            && probe.evaluate(expression, None).await? == "1"
        {
            self.run.note("Optimised code mixes its lines: one may be missing, or be given another's change.".into());
        }
        Ok(())
    }

    /// A call comes back from an `await` with other callers below it, so the height of its frame is taken anew.
    fn follow_await(&mut self, top: &Frame, depth: usize) {
        let Some(active) = self.active.last() else { return };
        let spot = &self.sites[active.call.1].spot;
        let Some(function) = &spot.function else { return };
        let awaits = |line| debugger::pattern!(r"(?-u)\bawait\b").is_match(spot.file.code(line));
        let is_inside =
            top.file.as_ref() == Some(&spot.file.path) && (function.line..=function.end).contains(&top.line);
        let now = match active.step {
            Some(Step::Over) if is_inside && (function.line..=spot.file.statement_end(active.line)).any(awaits) => {
                depth
            }
            // It has returned, to whoever awaited it.
            Some(_) if !is_inside && (function.line..=function.end).any(awaits) => depth + 1,
            _ => return,
        };
        let before = active.depth;
        self.active.iter_mut().for_each(|active| active.depth = (active.depth + now).saturating_sub(before));
    }

    /// Only a step out gives the return value, so the last line is left by one.
    fn is_exit(&self, active: &Active) -> bool {
        let spot = &self.sites[active.call.1].spot;
        // Ruby's `return` may have a condition after it, and there a step over gives the value too.
        let code = if spot.file.language == &RUBY { "" } else { spot.file.code(active.line) };
        spot.function.as_ref().is_some_and(|function| function.line == function.end)
            || code == "return"
            || code.starts_with("return ")
            || code.starts_with("return;")
            || code.starts_with('}') && spot.function.as_ref().is_some_and(|function| function.end == active.line)
    }

    async fn read(&self, probe: &mut Probe<'_>, active: &mut Active) -> Result<Changes> {
        let site = &self.sites[active.call.1];
        let mut now = probe.locals().await?;
        if let Some(first) = probe.unread.first() {
            self.run
                .note(format!("There are too many variables: from {first} on, only those in `show` were followed."));
        }
        let secrets = site.secrets.iter().filter(|_| active.values.is_empty());
        for expression in site.columns.iter().chain(secrets) {
            if !now.contains_key(expression) {
                now.insert(expression.clone(), probe.evaluate(expression, None).await?);
            }
        }
        let (file, program) = (&site.spot.file, &self.run.program);
        let (ran, next) = (file.code(active.line), file.code(probe.frame.line));
        let has_stores = file.language.has_unset_locals || file.language.name == "go";
        let stored = stores::target(ran, &active.values, &now).filter(|_| has_stores);
        let may_run_ahead = file.language.has_unset_locals && !program.is_unoptimised && active.line > 0;
        let mut changes = Changes::new();
        for (name, value) in now.iter_mut().filter(|(name, value)| active.values.get(*name) != Some(&**value)) {
            let old = active.values.get(name);
            let is_early = may_run_ahead && stores::is_early(name, old, value, [ran, next]);
            if is_early || value == OPTIMISED_OUT && active.line > 0 {
                *value = old.map_or(OPTIMISED_OUT, String::as_str).into();
            } else {
                changes.push((name.clone(), value.clone()));
            }
        }
        if let Some((target, expression)) = stored {
            let value = probe.evaluate(&expression, None).await?;
            // What a stored pointer leads to was not written.
            let value = if is_followed_pointer(&value) { head(&value).into() } else { value };
            changes.extend((!value.starts_with('<')).then(|| (target.into(), value)));
        }
        // One that has gone out of scope is new when it comes back.
        for gone in active.values.keys().filter(|name| !now.contains_key(*name)) {
            lock(self.follower).filter.keeper.forget(active.call.0, gone);
        }
        active.values = now;
        Ok(changes)
    }
}
