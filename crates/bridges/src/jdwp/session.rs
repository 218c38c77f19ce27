//! One JVM's debug session: its loop, and when the program stops and goes on.
//!
//! An event holds only its own thread, and only a stop suspends the others. Events that come meanwhile wait in the
//! backlog, with their threads held, until the program goes on.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::breakpoints::Breakpoints;
use super::classes::{Class, LIBRARIES};
use super::events::{Ask, Asked, Batch, Event, Stride};
use super::exceptions::{Exceptions, Fate};
use super::packet::{Id, Location, Outcome, Value};
use super::scope::Scope;
use super::sources::Paths;
use super::vm::Vm;
use super::watches::Watches;
use super::wire::{Batches, FLOODED, Wire};
use crate::client::{Client, Requests};

/// Other threads' breakpoints wait this long for a step, which may need a lock that one of them holds.
const STEP_HEAD_START: Duration = Duration::from_millis(300);
/// Each as a rule holds a thread.
const MAX_BACKLOG: usize = 100_000;

pub struct Session {
    pub vm: Arc<Vm>,
    pub client: Client,
    pub paths: Paths,
    /// The loaded classes that are not a library's.
    pub classes: Vec<Arc<Class>>,
    pub breakpoints: Breakpoints,
    pub exceptions: Exceptions,
    pub watches: Watches,
    pub stop: Option<Stop>,
    /// Events are left alone until the first breakpoints are in.
    pub is_configured: bool,
    /// The client knows a thread by its place here, from 1.
    pub known_threads: Vec<Id>,
    /// Threads that are suspended once more than the rest.
    pub frozen: HashSet<Id>,
    steps: Vec<Step>,
    backlog: VecDeque<Batch>,
    notes: HashSet<String>,
}

#[derive(Default)]
pub struct Stop {
    pub thread: Id,
    pub is_paused: bool,
    pub exception: Option<(Id, Fate)>,
    pub returned: Option<Value>,
}

struct Step {
    thread: Id,
    stride: Stride,
    asked: Asked,
    alone_until: Instant,
    /// For a step out: the request that reports returns, and the method that is left.
    leaving: Option<(Asked, Id)>,
    returned: Option<Value>,
    /// It has gone through code that the compiler wrote, and must not end on coming back to the middle of its line.
    has_passed: bool,
}

impl Session {
    pub async fn serve(wire: Wire, mut batches: Batches, client: Client, mut requests: Requests) {
        let mut session = Self {
            vm: Arc::new(Vm::new(wire)),
            client,
            paths: Paths::default(),
            classes: Vec::new(),
            breakpoints: Breakpoints::default(),
            exceptions: Exceptions::default(),
            watches: Watches::default(),
            stop: None,
            is_configured: false,
            known_threads: Vec::new(),
            frozen: HashSet::new(),
            steps: Vec::new(),
            backlog: VecDeque::new(),
            notes: HashSet::new(),
        };
        loop {
            if session.backlog.len() > MAX_BACKLOG || session.vm.wire.is_flooded() {
                break session.client.fail(FLOODED);
            }
            session.client.room().await;
            let (due, wakes_at) = session.next_in_backlog();
            tokio::select! {
                biased;
                batch = batches.recv() => match batch {
                    Some(batch) => session.receive(batch).await,
                    None => break,
                },
                request = requests.recv() => match request {
                    Some(request) if request.command == "disconnect" => {
                        if request.arguments["terminateDebuggee"] == false {
                            session.vm.settle_events().await;
                        }
                        session.vm.dispose().await;
                        session.client.respond(&request, Ok(json!({})));
                    }
                    Some(request) => {
                        let answer = session.answer(&request.command, &request.arguments).await;
                        session.client.respond(&request, answer);
                    }
                    None => break,
                },
                () = async {}, if due.is_some() => {
                    if let Some(batch) = due.and_then(|at| session.backlog.remove(at)) {
                        session.handle(batch).await;
                    }
                }
                () = tokio::time::sleep_until(wakes_at.unwrap_or_else(Instant::now)), if wakes_at.is_some() => {}
            }
        }
        session.vm.dispose().await;
    }

    /// The batch whose turn it is, or else when one will have its turn.
    fn next_in_backlog(&self) -> (Option<usize>, Option<Instant>) {
        if self.stop.is_some() || !self.is_configured || self.backlog.is_empty() {
            return (None, None);
        }
        match self.steps.iter().find(|step| step.alone_until > Instant::now()) {
            Some(step) => (self.backlog.iter().position(|batch| batch.thread == step.thread), Some(step.alone_until)),
            None => (Some(0), None),
        }
    }

    async fn receive(&mut self, mut batch: Batch) {
        for event in batch.events.extract_if(.., |event| matches!(event, Event::MethodExit { .. })) {
            let step = self.steps.iter_mut().find(|step| step.thread == batch.thread);
            if let (Event::MethodExit { at, value }, Some(step)) = (event, step)
                && step.leaving.is_some_and(|(_, method)| method == at.method)
            {
                step.returned = Some(value).filter(|value| *value != Value::Void);
            }
        }
        if batch.only_loads() && self.is_configured {
            self.handle(batch).await;
        } else {
            self.backlog.push_back(batch);
        }
    }

    /// Tells the user something, once.
    pub fn note(&mut self, text: String) {
        if self.notes.insert(text.clone()) {
            self.client.note(&text);
        }
    }

    pub fn thread_number(&mut self, thread: Id) -> usize {
        let known = self.known_threads.iter().rposition(|known| *known == thread);
        known.map(|at| at + 1).unwrap_or_else(|| {
            self.known_threads.push(thread);
            self.known_threads.len()
        })
    }

    /// Starts to follow the classes that load, and learns those that have.
    pub async fn follow_classes(&mut self) -> Outcome<()> {
        let asking = self.vm.ask(&Ask::class_prepare().except(&LIBRARIES));
        self.classes = self.vm.loaded_classes(|name| !super::classes::is_library(name)).await?;
        asking.await.map(drop)
    }

    async fn on_load(&mut self, class: Id) -> Outcome<()> {
        let class = self.vm.class(class).await?;
        if class.file.is_some() && !self.classes.iter().any(|known| known.id == class.id) {
            self.classes.push(class.clone());
            self.bind_in(&class).await;
            self.watch_in(&class).await;
            self.place().await;
        }
        Ok(())
    }

    async fn handle(&mut self, batch: Batch) {
        let Batch { thread, holds_thread, holds_all, events } = batch;
        let mut stop = Stop { thread, ..Stop::default() };
        // What cannot be read, such as a thread that has just died, does not stop the program.
        match self.judge(events, &mut stop).await {
            Ok(Some(event)) if holds_thread => {
                self.vm.suspend_all();
                self.vm.resume(thread);
                self.report(stop, event);
            }
            _ if holds_all => self.vm.resume_all(),
            _ if holds_thread => self.vm.resume(thread),
            _ => {}
        }
    }

    fn report(&mut self, stop: Stop, mut event: Json) {
        // A write that another thread has begun is still to be reported.
        let is_over = |step: &mut Step| step.stride != Stride::Instruction || step.thread == stop.thread;
        self.steps.extract_if(.., is_over).for_each(|step| step.withdraw(&self.vm));
        (event["threadId"], event["allThreadsStopped"]) = (self.thread_number(stop.thread).into(), true.into());
        self.stop = Some(stop);
        self.client.event("stopped", event);
    }

    /// The body of a `stopped` event, if these events stop the program.
    async fn judge(&mut self, events: Vec<Event>, stop: &mut Stop) -> Outcome<Option<Json>> {
        let (vm, thread) = (self.vm.clone(), stop.thread);
        let (mut hit, mut has_changed, mut has_stepped) = (Vec::new(), false, false);
        for event in events {
            match event {
                Event::ClassPrepare(class) => self.on_load(class).await?,
                Event::Breakpoint(at) => {
                    has_changed |= self.check_watches(thread, at).await?;
                    hit = self.hit(thread, at).await;
                }
                Event::Step { request, at } => match self.on_step(request, at, stop).await? {
                    Some(Stride::Instruction) => has_changed = true,
                    arrived => has_stepped = arrived.is_some(),
                },
                // The stop comes one instruction later, when the field has its new value.
                Event::FieldWrite { request, at, object, new } => {
                    if self.on_field_write(request, at, object, new).await? {
                        self.begin_step(thread, Stride::Instruction).await?;
                    }
                }
                Event::Exception(throw) => {
                    self.steps.iter_mut().filter(|step| step.thread == thread).for_each(|step| step.returned = None);
                    let scope = Scope { vm: &vm, thread, level: 0, can_call: true, exception: None };
                    if let Some(fate) = self.exceptions.judge(scope, throw).await? {
                        stop.exception = Some((throw.exception, fate));
                        let text = &vm.class_of(throw.exception).await?.name;
                        let description = scope.exception_message(throw.exception).await.unwrap_or_default();
                        return Ok(Some(json!({ "reason": "exception", "text": text, "description": description })));
                    }
                }
                Event::MethodExit { .. } => {}
            }
        }
        let reason = match () {
            () if self.take_entry(&hit).await => "entry",
            () if has_stepped => "step",
            () if !hit.is_empty() => "breakpoint",
            () if has_changed => "data breakpoint",
            () => return Ok(None),
        };
        Ok(Some(json!({ "reason": reason, "hitBreakpointIds": hit })))
    }

    /// The kind of step that has arrived, if one has.
    async fn on_step(&mut self, request: i32, at: Location, stop: &mut Stop) -> Outcome<Option<Stride>> {
        let Some(index) = self.steps.iter().position(|step| step.asked.id == request) else { return Ok(None) };
        let (stride, position) = (self.steps[index].stride, self.vm.position(at).await?);
        let lines = self.vm.lines(&position.method).await;
        // The compiler writes an anonymous class's constructor, all on the line of its `new`.
        let is_implicit = position.method.name == "<init>"
            && position.class.is_anonymous()
            && lines.iter().all(|(_, line)| Some(*line) == position.line);
        let is_passage = position.method.is_glue() || is_implicit || position.line.is_none();
        let is_back = self.steps[index].has_passed && lines.iter().all(|(start, _)| *start != at.index);
        if stride == Stride::Into && (is_passage || is_back) {
            self.steps[index].has_passed = true;
            return Ok(None);
        }
        if stride != Stride::Instruction && position.method.is_glue() {
            return self.begin_step(stop.thread, Stride::Out).await.map(|()| None);
        }
        stop.returned = self.steps[index].returned.take();
        Ok(Some(stride))
    }

    async fn begin_step(&mut self, thread: Id, stride: Stride) -> Outcome<()> {
        let vm = &self.vm;
        // The JVM takes one step for each thread.
        self.steps.extract_if(.., |step| step.thread == thread).for_each(|step| step.withdraw(vm));
        let at = vm.frame(thread, 0).await?.at;
        let is_in_library = vm.class(at.class).await?.is_library();
        // A step out of the program's own method may end in a library, where its return value is read.
        let skips = stride == Stride::Into || is_in_library && stride != Stride::Instruction;
        let skipped: &[&str] = if skips { &LIBRARIES } else { &[] };
        let asked = vm.ask(&Ask::step(thread, stride).except(skipped)).await?;
        let mut leaving = None;
        if stride == Stride::Out && !is_in_library {
            leaving = vm.ask(&Ask::method_exit(thread, at.class)).await.ok().map(|asked| (asked, at.method));
        }
        let alone_until = Instant::now() + STEP_HEAD_START;
        self.steps.push(Step { thread, stride, asked, alone_until, leaving, returned: None, has_passed: false });
        Ok(())
    }

    pub async fn go(&mut self, step: Option<(Id, Stride)>) -> Outcome<Json> {
        if self.stop.is_none() {
            return Err("the program is running".into());
        }
        if let Some((thread, stride)) = step {
            self.begin_step(thread, stride).await?;
        }
        self.stop = None;
        self.vm.resume_all();
        Ok(json!({ "allThreadsContinued": true }))
    }

    /// The stop is in the first thread that runs the program's own code, else in the one that was named.
    pub async fn pause(&mut self, named: Id) -> Outcome<Json> {
        if self.stop.is_none() {
            self.vm.suspend_all();
            let mut thread = named;
            for (other, _) in self.vm.threads().await.unwrap_or_default() {
                let frames = self.vm.stack(other, 0, 100).await.unwrap_or_default();
                if frames.iter().any(|frame| self.classes.iter().any(|class| class.id == frame.at.class)) {
                    thread = other;
                    break;
                }
            }
            self.report(Stop { thread, is_paused: true, ..Stop::default() }, json!({ "reason": "pause" }));
        }
        Ok(json!({}))
    }
}

impl Step {
    fn withdraw(self, vm: &Vm) {
        vm.withdraw(self.asked);
        self.leaving.into_iter().for_each(|(asked, _)| vm.withdraw(asked));
    }
}
