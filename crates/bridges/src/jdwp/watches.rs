//! Watches. The JVM reports the writes to a field. Anything else is read again before each line that could change it.

use std::collections::HashMap;

use futures_util::future::{OptionFuture, join_all};

use super::bytecode;
use super::classes::{Class, Field, Method};
use super::evaluate::Meaning;
use super::events::{Ask, Asked};
use super::packet::{Id, Location, Outcome, Value};
use super::preview::Reach;
use super::scope::{Place, Scope};
use super::session::Session;
use super::syntax::{self, Expression};
use super::vm::Vm;

const UNSET: &str = "(unset)";
const MAX_CHECKED_LINES: usize = 5000;
const MAX_COMPARED_ITEMS: usize = 1000;
const MAX_WATCHED_OBJECTS: usize = 50;

struct Watch {
    id: u32,
    how: How,
    last: Option<Seen>,
    /// Where a local's path last led. Other threads can change that, and have no frame to follow the path from.
    shared: Option<Meaning>,
}

#[derive(Clone)]
struct Seen {
    text: String,
    /// A container's items, where its text is cut.
    items: Vec<Value>,
}

enum How {
    /// With no object, a static field, or the field of every object.
    Reported { asked: Asked, object: Option<Id>, field: Field },
    /// A place that outlives any frame.
    Lasting(Place),
    /// An expression of one call of a method. `is_plain` says that only that method's own lines can change it.
    Local { expression: Expression, call: Call, is_plain: bool },
}

#[derive(Clone, Copy, PartialEq)]
struct Call {
    thread: Id,
    /// The height of the stack in that call.
    depth: usize,
    method: Id,
}

#[derive(Default)]
pub struct Watches {
    all: Vec<Watch>,
    /// The start of each line, and each return, of the methods that are checked.
    checks: HashMap<Id, Vec<Location>>,
    /// For each thread, the last check that each of its open calls has passed, with that call's depth.
    passed: HashMap<Id, Vec<(usize, Location)>>,
    /// What the client has not taken yet.
    writes: Vec<String>,
}

impl How {
    fn needs_every_line(&self) -> bool {
        matches!(self, Self::Lasting(_) | Self::Local { is_plain: false, .. })
    }

    fn call(&self) -> Option<Call> {
        if let Self::Local { call, .. } = self { Some(*call) } else { None }
    }

    /// What tells apart the parts of one watch.
    fn subject(&self) -> (Option<Call>, Option<Id>) {
        match self {
            Self::Lasting(Place::Field(object, _)) | Self::Reported { object, .. } => (None, *object),
            _ => (self.call(), None),
        }
    }
}

impl Watches {
    fn needs_every_line(&self) -> bool {
        self.all.iter().any(|watch| watch.how.needs_every_line())
    }

    pub fn locations(&self) -> impl Iterator<Item = Location> {
        let is_everywhere = self.needs_every_line();
        let is_needed = move |method: Id| {
            is_everywhere || self.all.iter().filter_map(|watch| watch.how.call()).any(|call| call.method == method)
        };
        self.checks.iter().filter(move |(method, _)| is_needed(**method)).flat_map(|(_, checks)| checks).copied()
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.writes).join("\u{1e}")
    }

    async fn add_checks(&mut self, vm: &Vm, method: &Method) {
        let starts = vm.lines(method).await.iter().map(|(index, _)| *index);
        let all = starts.chain(bytecode::returns(vm.code(method).await));
        self.checks.insert(method.id, all.map(|index| method.at(index)).collect());
    }

    /// Notes that a call has come to a check, and returns the line that ran before it.
    fn pass(&mut self, call: Call, at: Location, is_return: bool) -> Location {
        let open = self.passed.entry(call.thread).or_default();
        let before = open.last().map_or(at, |(_, before)| *before);
        open.retain(|(depth, _)| *depth < call.depth);
        open.extend((!is_return).then_some((call.depth, at)));
        before
    }
}

impl Seen {
    async fn read(vm: &Vm, value: &Value) -> Self {
        let text = vm.preview(value, Reach::GLANCE).await;
        let items = match value.id().filter(|_| text.contains('…')) {
            Some(object) => vm.items(object, 0, MAX_COMPARED_ITEMS).await.ok().flatten(),
            None => None,
        };
        Self { text, items: items.map(|items| items.values).unwrap_or_default() }
    }

    /// The old and the new value, if they differ. A change past the cut is given as the item that changed.
    async fn change_to(&self, new: &Self, vm: &Vm) -> Option<(String, String)> {
        if self.text != new.text {
            return Some((self.text.clone(), new.text.clone()));
        }
        // NaN differs from itself.
        let differs = |(old, new): (&Value, &Value)| old != new && format!("{old:?}") != format!("{new:?}");
        let index = self.items.iter().zip(&new.items).position(differs)?;
        let item =
            async |seen: &Self| format!("[… {index}: {} …]", vm.preview(&seen.items[index], Reach::GLANCE).await);
        Some((item(self).await, item(new).await))
    }
}

/// What any thread can read of a watched value.
fn shared(found: Meaning, value: Value) -> Option<Meaning> {
    match found {
        Meaning::Place(Place::Field(..) | Place::Element { .. }) => Some(found),
        _ => value.id().is_some().then_some(Meaning::Value(value)),
    }
}

/// Whether what a field refers to can change with no write to the field.
fn holds_items(field: &Field) -> bool {
    crate::pattern!(r"^(\[|Ljava/util/|Ljava/lang/StringBu)").is_match(&field.signature)
}

impl Session {
    /// Answers `local` for a watch that must be started again in each call, else `lasting`.
    ///
    /// In a constructor, a field of the new object stands for that field of every object.
    pub async fn start_watch(&mut self, id: u32, scope: Scope<'_>, text: &str) -> Outcome<String> {
        let (vm, expression) = (scope.vm, syntax::parse(text)?);
        let (frame, position) = scope.frame().await?;
        let depth = vm.depth(scope.thread).await?.saturating_sub(scope.level);
        let call = Call { thread: scope.thread, depth, method: frame.at.method };
        let variables = vm.variables(&position.method).await.unwrap_or_default();
        let root = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let local = variables.iter().find(|variable| variable.name == root && root != "this");
        let meaning = scope.meaning(&expression, false).await;
        let found = meaning.clone().ok();
        let (place, value) = match meaning {
            Ok(Meaning::Place(place)) => (Some(place.clone()), scope.read(&place).await),
            Ok(other) => (None, scope.settle(other).await),
            Err(why) => (None, Err(why)),
        };
        // A local may come into scope later.
        let value = if local.is_some() { value.ok() } else { Some(value?) };
        let new_object = if position.method.name == "<init>" { vm.this(frame).await } else { None };
        let how = match place {
            Some(Place::Field(object, field)) if !holds_items(&field) => {
                let object = object.filter(|_| object != new_object);
                How::Reported { asked: vm.ask(&Ask::field_write(field.class, field.id, object)).await?, object, field }
            }
            Some(place @ (Place::Field(..) | Place::Element { .. })) if local.is_none() => How::Lasting(place),
            _ => {
                let is_fixed = |signature: &str| signature.len() == 1 || signature == "Ljava/lang/String;";
                self.watches.add_checks(vm, &position.method).await;
                How::Local { expression, call, is_plain: local.is_some_and(|local| is_fixed(&local.signature)) }
            }
        };
        let own: Vec<_> =
            self.watches.all.iter().filter(|watch| watch.id == id).map(|watch| watch.how.subject()).collect();
        let is_of_new_object = new_object.is_some() && how.subject().1 == new_object;
        // A path that starts at a local can lead to another object in each call.
        let is_repeated =
            local.is_some() || how.call().is_some() || is_of_new_object && own.len() < MAX_WATCHED_OBJECTS;
        if is_of_new_object && !is_repeated {
            self.note(format!("{text} is watched only in the first {} objects.", own.len() + 1));
        }
        if own.contains(&how.subject()) {
            self.withdraw(&how);
        } else {
            let is_object = |watch: &Watch| watch.id == id && watch.how.call().is_none();
            if local.is_some()
                && self.watches.all.iter().filter(|watch| is_object(watch)).count() >= MAX_WATCHED_OBJECTS
                && let Some(oldest) = self.watches.all.iter().position(is_object)
            {
                let oldest = self.watches.all.remove(oldest);
                self.withdraw(&oldest.how);
            }
            let last = OptionFuture::from(value.as_ref().map(|value| Seen::read(vm, value))).await;
            let shared = found.zip(value).and_then(|(found, value)| shared(found, value));
            self.watches.all.push(Watch { id, how, last, shared });
            self.watches.pass(call, frame.at, false);
            for class in self.classes.clone() {
                self.watch_in(&class).await;
            }
            self.place().await;
        }
        Ok(if is_repeated { "local" } else { "lasting" }.into())
    }

    /// Checks the lines of a class of the project, if a watch needs that.
    pub async fn watch_in(&mut self, class: &Class) {
        if !self.watches.needs_every_line() || !self.paths.of(class).is_some_and(|path| path.is_absolute()) {
            return;
        }
        if self.watches.checks.values().map(Vec::len).sum::<usize>() > MAX_CHECKED_LINES {
            return self.note("Too much code to check: some writes are seen only when their caller goes on.".into());
        }
        for method in self.vm.methods(class).await.unwrap_or_default().iter().filter(|method| !method.is_glue()) {
            self.watches.add_checks(&self.vm, method).await;
        }
    }

    pub async fn remove_watch(&mut self, id: u32) {
        for watch in self.watches.all.extract_if(.., |watch| watch.id == id).collect::<Vec<_>>() {
            self.withdraw(&watch.how);
        }
        self.place().await;
    }

    fn withdraw(&self, how: &How) {
        if let How::Reported { asked, .. } = how {
            self.vm.withdraw(*asked);
        }
    }

    async fn record_write(&mut self, id: u32, at: Location, (old, new): (String, String)) -> Outcome<()> {
        let position = self.vm.position(at).await?;
        let file = self.paths.of(&position.class).map(|path| path.display().to_string()).unwrap_or_default();
        self.watches.writes.push(format!("{id}\u{1f}{file}\u{1f}{}\u{1f}{old}\u{1f}{new}", position.line.unwrap_or(0)));
        Ok(())
    }

    /// The JVM tells of a write just before it happens. True when it changes a watched field.
    pub async fn on_field_write(&mut self, request: i32, at: Location, owner: Option<Id>, new: Value) -> Outcome<bool> {
        let watched = self.watches.all.iter().find_map(|watch| match &watch.how {
            How::Reported { asked, object, field } if asked.id == request && (object.is_none() || *object == owner) => {
                Some((watch.id, field.clone()))
            }
            _ => None,
        });
        let Some((id, field)) = watched else { return Ok(false) };
        let old = self.vm.value(owner, &field).await?;
        let texts = tokio::join!(self.vm.preview(&old, Reach::GLANCE), self.vm.preview(&new, Reach::GLANCE));
        let is_change = texts.0 != texts.1 || matches!(new, Value::Object(_)) && old != new;
        if is_change {
            self.record_write(id, at, texts).await?;
        }
        Ok(is_change)
    }

    /// Whether another thread is between two checks too.
    async fn has_rival(&self, thread: Id) -> bool {
        let others = self.watches.passed.iter().filter(|(other, open)| **other != thread && !open.is_empty());
        join_all(others.map(|(other, _)| self.vm.is_running(*other))).await.contains(&true)
    }

    /// Reads the watches again at the start of a line. True when one has changed.
    pub async fn check_watches(&mut self, thread: Id, at: Location) -> Outcome<bool> {
        let is_check = self.watches.checks.get(&at.method).is_some_and(|checks| checks.contains(&at));
        if self.watches.all.is_empty() || !is_check {
            return Ok(false);
        }
        let vm = self.vm.clone();
        let now = Call { thread, depth: vm.depth(thread).await?, method: at.method };
        let is_return = bytecode::returns(vm.code(&vm.position(at).await?.method).await).contains(&at.index);
        let before = self.watches.pass(now, at, is_return);
        let was_unwound = |call: Call| call.thread == thread && call.depth >= now.depth && call != now;
        self.watches.all.retain(|watch| !watch.how.call().is_some_and(was_unwound));
        let (mut changes, mut is_cut) = (Vec::new(), false);
        for watch in &mut self.watches.all {
            let scope = Scope { vm: &vm, thread, level: 0, can_call: true, exception: None };
            let value = match &watch.how {
                How::Lasting(place) => scope.read(place).await,
                How::Local { expression, call, .. } if call.thread == thread => {
                    let scope = Scope { level: now.depth - call.depth, ..scope };
                    let read = async {
                        let found = scope.meaning(expression, false).await?;
                        let value = scope.settle(found.clone()).await?;
                        Outcome::Ok((shared(found, value.clone()), value))
                    };
                    let read = read.await;
                    watch.shared = read.as_ref().ok().and_then(|(shared, _)| shared.clone());
                    read.map(|(_, value)| value)
                }
                How::Local { is_plain: false, .. } if let Some(shared) = &watch.shared => {
                    scope.settle(shared.clone()).await
                }
                _ => continue,
            };
            let old = watch.last.take().unwrap_or(Seen { text: UNSET.into(), items: Vec::new() });
            // A variable that goes out of scope has not changed.
            if let Ok(value) = value {
                let new = watch.last.insert(Seen::read(&vm, &value).await);
                is_cut |= new.items.len() == MAX_COMPARED_ITEMS;
                changes.extend(old.change_to(new, &vm).await.map(|change| (watch.id, change)));
            }
        }
        self.watches.all.retain(|watch| !is_return || watch.how.call() != Some(now));
        if is_cut {
            self.note(format!("A watch compares a container's size and its first {MAX_COMPARED_ITEMS} items."));
        }
        let has_changed = !changes.is_empty();
        if has_changed && self.watches.needs_every_line() && self.has_rival(thread).await {
            self.note("Several threads were running, so a change may be laid to another thread's line.".into());
        }
        for (id, change) in changes {
            self.record_write(id, before, change).await?;
        }
        Ok(has_changed)
    }
}
