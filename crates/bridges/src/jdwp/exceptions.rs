//! Tells, at the throw, whether an exception will end its thread or fail a test.
//!
//! The JVM names only the first handler. To it a `finally`, a `synchronized` block or a test runner catches the
//! exception, though by the time that they pass it on, the frame with the locals has gone.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::bytecode::{self, Compiled};
use super::classes::{Class, Position};
use super::events::{Ask, Asked, Throw};
use super::packet::{Id, In, Location, Out, Outcome, Value};
use super::scope::Scope;
use super::vm::{Frame, Vm};
use super::wire::Command;

const CLASS_PATHS: Command = Command(1, 13);
/// A class that has thrown this many harmless exceptions no longer pays a round trip for each.
const MAX_HARMLESS: usize = 5000;
const MAX_FRAMES: usize = 100_000;
const MAX_CAUSES: usize = 8;

/// What takes an exception from the program's code only to report it.
const RUNNERS: [&str; 6] = [
    "org.junit.",
    "junit.framework.TestCase",
    "org.testng.internal.",
    "haltpoint.",
    "com.sun.tools.javac.launcher.",
    "java.lang.VirtualThread",
];
const ASSERTIONS: [&str; 3] = ["org.junit.jupiter.api.", "org.junit.Assert", "org.junit.rules.ErrorCollector"];
const REFLECTION: [&str; 4] = ["jdk.internal.reflect.", "sun.reflect.", "java.lang.reflect.", "java.lang.invoke."];
/// These skip a test.
const ASSUMPTIONS: [&str; 2] =
    ["org.opentest4j.TestAbortedException", "org.junit.internal.AssumptionViolatedException"];
const WRAPPED_BY_REFLECTION: [&str; 4] = [
    "java.lang.reflect.InvocationTargetException",
    "java.lang.ReflectiveOperationException",
    "java.lang.Exception",
    "java.lang.Throwable",
];
const WRAPPED_BY_INITIALIZER: [&str; 4] =
    ["java.lang.ExceptionInInitializerError", "java.lang.LinkageError", "java.lang.Error", "java.lang.Throwable"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It never reaches the program's own code, or has been reported.
    Unseen,
    Caught,
    Escapes,
}

#[derive(Default)]
pub struct Exceptions {
    stops_at_uncaught: bool,
    stops_at_throws: bool,
    asked: Vec<Asked>,
    escaping: HashSet<Id>,
    last_thrown: Id,
    /// Whether the handler at a location keeps what it catches.
    keeps: HashMap<Location, bool>,
    harmless: HashMap<String, usize>,
    class_files: HashMap<Id, Option<Arc<Vec<Compiled>>>>,
}

fn is_among(class: &Class, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| class.name.starts_with(prefix))
}

fn is_runner(class: &Class) -> bool {
    is_among(class, &RUNNERS) && !is_among(class, &ASSERTIONS)
}

impl Exceptions {
    pub async fn set_filters(&mut self, vm: &Vm, filters: &[&str]) -> Outcome<()> {
        (self.stops_at_uncaught, self.stops_at_throws) = (filters.contains(&"uncaught"), filters.contains(&"thrown"));
        self.ask(vm).await
    }

    async fn ask(&mut self, vm: &Vm) -> Outcome<()> {
        let is_left_out = |count: usize| count >= MAX_HARMLESS && !self.stops_at_throws;
        let busy: Vec<&String> =
            self.harmless.iter().filter(|(_, count)| is_left_out(**count)).map(|(name, _)| name).collect();
        let asks = [Ask::exceptions(true).except(&busy), Ask::exceptions(false)];
        // The new requests come first, so that no throw falls between the two.
        let old = std::mem::take(&mut self.asked);
        for ask in asks.iter().filter(|_| self.stops_at_uncaught || self.stops_at_throws) {
            self.asked.push(vm.ask(ask).await?);
        }
        old.into_iter().for_each(|asked| vm.withdraw(asked));
        Ok(())
    }

    /// The exception's fate, if the program should stop for it.
    pub async fn judge(&mut self, scope: Scope<'_>, throw: Throw) -> Outcome<Option<Fate>> {
        let fate = self.fate(scope, throw).await?;
        if fate == Fate::Escapes {
            self.escaping.insert(throw.exception);
            return Ok((self.stops_at_uncaught || self.stops_at_throws).then_some(fate));
        }
        if self.stops_at_throws {
            let is_new =
                fate == Fate::Caught && std::mem::replace(&mut self.last_thrown, throw.exception) != throw.exception;
            return Ok(is_new.then_some(fate));
        }
        let count = self.harmless.entry(scope.vm.class(throw.at.class).await?.name.clone()).or_default();
        *count += 1;
        if *count == MAX_HARMLESS {
            self.ask(scope.vm).await?;
        }
        Ok(None)
    }

    async fn keeps(&mut self, vm: &Vm, handler: Location) -> Outcome<bool> {
        if let Some(known) = self.keeps.get(&handler) {
            return Ok(*known);
        }
        let Position { class, method, .. } = vm.position(handler).await?;
        let keeps = !is_runner(&class)
            && !is_among(&class, &REFLECTION)
            && !bytecode::rethrows(vm.code(&method).await, handler.index);
        self.keeps.insert(handler, keeps);
        Ok(keeps)
    }

    async fn fate(&mut self, scope: Scope<'_>, Throw { exception, handler, .. }: Throw) -> Outcome<Fate> {
        let vm = scope.vm;
        let is_kept = match handler {
            Some(handler) => self.keeps(vm, handler).await?,
            None => false,
        };
        if is_kept && !self.stops_at_throws || self.escaping.contains(&exception) {
            return Ok(Fate::Unseen);
        }
        let class = vm.class_of(exception).await?;
        let is_wrapper = [WRAPPED_BY_REFLECTION[0], WRAPPED_BY_INITIALIZER[0]].contains(&class.name.as_str());
        if is_wrapper && vm.cause(exception).await.is_some_and(|cause| self.escaping.contains(&cause)) {
            self.escaping.insert(exception);
            return Ok(Fate::Unseen);
        }
        let frames = vm.stack(scope.thread, 0, MAX_FRAMES).await?;
        let positions = vm.positions(frames.iter().map(|frame| frame.at).collect()).await?;
        let Some(own) = positions.iter().position(|position| position.class.is_project()) else {
            let is_news = handler.is_none()
                && self.escaping.is_empty()
                && !positions.iter().any(|position| position.class.name.starts_with("sun.launcher."));
            return Ok(if is_news { Fate::Escapes } else { Fate::Unseen });
        };
        // Down to this level the JVM has searched for us.
        let mut searched = frames
            .iter()
            .position(|frame| handler.is_some_and(|own| own.method == frame.at.method))
            .unwrap_or(frames.len());
        if searched < own || is_kept {
            return Ok(if searched < own { Fate::Unseen } else { Fate::Caught });
        }
        let mut types: Vec<&str> = class.lineage().map(|class| class.name.as_str()).collect();
        for (level, (frame, position)) in frames.iter().zip(&positions).enumerate().skip(own) {
            if is_runner(&position.class) {
                let is_expected = is_expected(vm, &class, &frames[level..], &positions[level..]).await;
                return Ok(if is_expected { Fate::Caught } else { Fate::Escapes });
            }
            if is_among(&position.class, &REFLECTION) {
                if position.class.name.starts_with("java.lang.reflect.") {
                    (types, searched) = (WRAPPED_BY_REFLECTION.into(), 0);
                }
                continue;
            }
            if level >= searched && self.may_catch(scope, frame.at, position, &types).await {
                return Ok(Fate::Caught);
            }
            if position.method.name == "<clinit>" && !types.contains(&"java.lang.Error") {
                (types, searched) = (WRAPPED_BY_INITIALIZER.into(), 0);
            }
        }
        Ok(Fate::Escapes)
    }

    /// In doubt it does, and the exception is judged again when it is passed on.
    async fn may_catch(&mut self, scope: Scope<'_>, at: Location, position: &Position, types: &[&str]) -> bool {
        let Position { class, method, line } = position;
        if line.is_none() && (class.file.is_none() || at.index == u64::MAX) || class.name == "java.lang.Thread" {
            return false;
        }
        if let Entry::Vacant(entry) = self.class_files.entry(class.id) {
            let bytes = class_file(scope, class).await;
            entry.insert(bytes.and_then(bytecode::read_class_file).ok().map(Arc::new));
        }
        let length = scope.vm.code(method).await.len();
        let is_same = |own: &&Compiled| {
            *own.name == method.name && *own.signature == method.signature && own.code.len() == length
        };
        let compiled = self.class_files.get(&class.id).and_then(|file| file.as_ref()?.iter().find(is_same));
        compiled.is_none_or(|Compiled { code, handlers, .. }| {
            let mut fitting = handlers.iter().filter(|own| {
                own.covers.contains(&at.index) && own.class.as_deref().is_none_or(|name| types.contains(&name))
            });
            fitting.any(|own| !bytecode::rethrows(code, own.start))
        })
    }
}

/// JDWP does not give a method's handlers. The file is read here if it can be, else by the JVM.
async fn class_file(scope: Scope<'_>, class: &Class) -> Outcome<Vec<u8>> {
    let (vm, resource) = (scope.vm, format!("{}.class", class.name.replace('.', "/")));
    let mut paths = vm.wire.send(CLASS_PATHS, Out::default()).await?;
    let base = paths.string()?;
    let read = |folder: &String| std::fs::read(Path::new(&base).join(folder).join(&resource)).ok();
    if let Some(bytes) = paths.list(In::string)?.iter().find_map(read) {
        return Ok(bytes);
    }
    let (object, name) = (Value::Object(vm.class_object(class).await?), Value::Text(format!("/{resource}").into()));
    let stream = scope.call_on(object, "getResourceAsStream", vec![name]).await?;
    let array = scope.call_on(stream.clone(), "readAllBytes", Vec::new()).await;
    scope.call_on(stream, "close", Vec::new()).await?;
    let array = array?.id().unwrap_or(0);
    vm.bytes(array, vm.length(array).await?).await
}

/// Whether the test is skipped by the exception, or says that it must throw it.
async fn is_expected(vm: &Vm, class: &Class, frames: &[Frame], positions: &[Position]) -> bool {
    let expects = async |frame: Frame, statement: &str| {
        Some(match statement {
            "org.junit.internal.runners.statements.ExpectException" => {
                class.extends(&vm.reflected(vm.follow(vm.this(frame).await?, "expected").await?).await.ok()?)
            }
            "org.junit.rules.ExpectedException$ExpectedExceptionStatement" => {
                let builder = vm.follow(vm.follow(vm.this(frame).await?, "this$0").await?, "matcherBuilder").await?;
                vm.items(vm.follow(builder, "matchers").await?, 0, 0).await.ok()??.size > 0
            }
            _ => false,
        })
    };
    for (frame, position) in frames.iter().zip(positions) {
        if expects(*frame, &position.class.name).await == Some(true) {
            return true;
        }
    }
    ASSUMPTIONS.iter().any(|name| class.extends(name))
}

impl Vm {
    async fn cause(&self, exception: Id) -> Option<Id> {
        let causes = self.get(exception, ["target", "exception", "cause"]).await.ok()?;
        causes
            .iter()
            .find_map(|cause| Some(cause).filter(|cause| !cause.is_string())?.id())
            .filter(|cause| *cause != exception)
    }

    async fn message(&self, exception: Id) -> Option<String> {
        Some(self.text(&self.get(exception, ["detailMessage"]).await.ok()?[0]).await.ok()?.to_string())
    }

    pub async fn describe_exception(&self, exception: Id) -> String {
        let name = self.class_of(exception).await.map(|class| class.simple_name().to_owned()).unwrap_or_default();
        self.message(exception).await.map_or(name.clone(), |message| one_line(&format!("{name}: {message}")))
    }
}

fn one_line(text: &str) -> String {
    text.split(char::is_control).map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

impl Scope<'_> {
    /// With the first cause of all. Only the JDK's and JUnit's code is run, for the messages that they make on demand.
    pub async fn exception_message(&self, exception: Id) -> Outcome<String> {
        let vm = self.vm;
        let mut message = vm.message(exception).await;
        let name = &vm.class_of(exception).await?.name;
        if (name == "java.lang.NullPointerException" && message.is_none()
            || name.contains("junit.")
            || name.starts_with("org.opentest4j."))
            && let Ok(made) = self.call_on(Value::Object(exception), "getMessage", Vec::new()).await
        {
            message = vm.text(&made).await.ok().map(|made| made.to_string());
        }
        let (mut message, mut root) = (one_line(&message.unwrap_or_default()), exception);
        for _ in 0..MAX_CAUSES {
            root = vm.cause(root).await.unwrap_or(root);
        }
        if root != exception {
            let cause = vm.describe_exception(root).await;
            if !message.contains(&cause) {
                message += &format!(" (caused by {cause})");
            }
        }
        Ok(message.trim().into())
    }
}
