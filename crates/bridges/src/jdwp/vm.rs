//! The JVM's threads, frames and objects. Nothing here runs its code.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use host::lock;
use tokio::sync::OnceCell;

use super::classes::{Class, Field, Variable};
use super::events::{Ask, Asked};
use super::packet::{Id, In, Location, Out, Outcome, Value};
use super::wire::{Command, RESUME_THREAD, Wire};

const LEAVING_TIME: Duration = Duration::from_secs(1);
/// How long an event that is already on its way may take. The JVM gives no sign of one.
const REPORTING_TIME: Duration = Duration::from_millis(100);

const ALL_THREADS: Command = Command(1, 4);
const DISPOSE: Command = Command(1, 6);
const SUSPEND_ALL: Command = Command(1, 8);
const RESUME_ALL: Command = Command(1, 9);
const HOLD_EVENTS: Command = Command(1, 15);
const STATIC_VALUES: Command = Command(2, 6);
const OBJECT_CLASS: Command = Command(9, 1);
const FIELD_VALUES: Command = Command(9, 2);
const ENABLE_COLLECTION: Command = Command(9, 8);
const STRING_VALUE: Command = Command(10, 1);
const THREAD_NAME: Command = Command(11, 1);
const THREAD_GROUP: Command = Command(11, 5);
const FRAMES: Command = Command(11, 6);
const FRAME_COUNT: Command = Command(11, 7);
const GROUP_NAME: Command = Command(12, 1);
const ARRAY_LENGTH: Command = Command(13, 1);
const ARRAY_VALUES: Command = Command(13, 2);
const SET_REQUEST: Command = Command(15, 1);
const CLEAR_REQUEST: Command = Command(15, 2);
const SLOT_VALUES: Command = Command(16, 1);
const THIS_OBJECT: Command = Command(16, 3);

/// What never changes about an object is kept, for this many objects.
const MAX_REMEMBERED: usize = 20_000;
const MAX_REMEMBERED_STRING: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub struct Frame {
    pub thread: Id,
    pub id: Id,
    pub at: Location,
}

pub struct Vm {
    pub wire: Wire,
    pub(super) classes: Mutex<HashMap<Id, Arc<OnceCell<Arc<Class>>>>>,
    pub(super) signed: Mutex<HashMap<String, Id>>,
    /// Objects that an expression made. They are kept from the collector until the program goes on.
    pub(super) pinned: Mutex<Vec<Id>>,
    /// What is thrown into a call that takes too long.
    pub(super) interrupter: OnceCell<Id>,
    /// By thread and level. A frame's id lasts until its thread runs.
    frames: Mutex<HashMap<(Id, usize), Frame>>,
    /// By thread, frame and slot, for as long as the frames are kept.
    slots: Mutex<HashMap<(Id, Id, i32), Value>>,
    object_classes: Mutex<HashMap<Id, Id>>,
    strings: Mutex<HashMap<Id, Arc<str>>>,
}

fn remember<T>(cache: &Mutex<HashMap<Id, T>>, id: Id, value: T) {
    let mut cache = lock(cache);
    if cache.len() >= MAX_REMEMBERED {
        cache.clear();
    }
    cache.insert(id, value);
}

impl Vm {
    pub fn new(wire: Wire) -> Self {
        let (classes, signed, pinned, interrupter, frames, slots, object_classes, strings) = Default::default();
        Self { wire, classes, signed, pinned, interrupter, frames, slots, object_classes, strings }
    }

    pub fn ask(&self, ask: &Ask) -> impl Future<Output = Outcome<Asked>> + use<> {
        let (kind, answer) = (ask.kind, self.wire.send(SET_REQUEST, ask.encode()));
        async move { Ok(Asked { kind, id: answer.await?.int()? }) }
    }

    pub fn withdraw(&self, asked: Asked) {
        self.wire.post(CLEAR_REQUEST, Out::default().byte(asked.kind).int(asked.id));
    }

    pub fn suspend_all(&self) {
        self.wire.post(SUSPEND_ALL, Out::default());
    }

    pub fn resume_all(&self) {
        self.release();
        self.wire.post(RESUME_ALL, Out::default());
    }

    pub fn resume(&self, thread: Id) {
        self.release();
        self.wire.post(RESUME_THREAD, Out::of(thread));
    }

    fn release(&self) {
        self.forget_frames();
        lock(&self.pinned).drain(..).for_each(|id| self.wire.post(ENABLE_COLLECTION, Out::of(id)));
    }

    pub(super) fn forget_frames(&self) {
        lock(&self.frames).clear();
        lock(&self.slots).clear();
    }

    /// An event that the JVM is reporting as we leave would suspend its thread after all have been resumed.
    pub async fn settle_events(&self) {
        let _ = tokio::time::timeout(LEAVING_TIME, self.wire.send(HOLD_EVENTS, Out::default())).await;
        tokio::time::sleep(REPORTING_TIME).await;
    }

    /// The JVM drops every request and resumes every thread, as it also does when the connection breaks.
    pub async fn dispose(&self) {
        let disposing = self.wire.send(DISPOSE, Out::default());
        let _ = tokio::time::timeout(LEAVING_TIME, disposing).await;
        self.wire.close();
    }

    /// The program's own threads, with their names.
    pub async fn threads(&self) -> Outcome<Vec<(Id, String)>> {
        let describe = async |thread: Id| {
            let group = self.wire.send(THREAD_GROUP, Out::of(thread));
            let group = Some(group.await.ok()?.id().ok()?).filter(|group| *group != 0)?;
            let group = self.wire.send(GROUP_NAME, Out::of(group)).await.ok()?.string().ok()?;
            let name = self.thread_name(thread).await.ok()?;
            let is_system = matches!(group.as_str(), "system" | "InnocuousThreadGroup") || name == "DestroyJavaVM";
            (!is_system).then_some((thread, name))
        };
        let all = self.wire.send(ALL_THREADS, Out::default()).await?.list(In::id)?;
        Ok(futures_util::future::join_all(all.into_iter().map(describe)).await.into_iter().flatten().collect())
    }

    pub async fn thread_name(&self, thread: Id) -> Outcome<String> {
        self.wire.send(THREAD_NAME, Out::of(thread)).await?.string()
    }

    pub async fn depth(&self, thread: Id) -> Outcome<usize> {
        self.wire.send(FRAME_COUNT, Out::of(thread)).await?.count()
    }

    /// At most `most` frames, from `start` down.
    pub async fn stack(&self, thread: Id, start: usize, most: usize) -> Outcome<Vec<Frame>> {
        match self.depth(thread).await?.saturating_sub(start).min(most) {
            0 => Ok(Vec::new()),
            count => self.read_frames(thread, start, count).await,
        }
    }

    async fn read_frames(&self, thread: Id, start: usize, count: usize) -> Outcome<Vec<Frame>> {
        let mut data = self.wire.send(FRAMES, Out::of(thread).count(start).count(count)).await?;
        let frames = data.list(|data| Ok(Frame { thread, id: data.id()?, at: data.location()? }))?;
        lock(&self.frames).extend(frames.iter().enumerate().map(|(at, frame)| ((thread, start + at), *frame)));
        Ok(frames)
    }

    pub async fn frame(&self, thread: Id, level: usize) -> Outcome<Frame> {
        let known = lock(&self.frames).get(&(thread, level)).copied();
        match known {
            Some(frame) => Ok(frame),
            None => self.read_frames(thread, level, 1).await?.pop().ok_or("the frame has gone".into()),
        }
    }

    pub async fn slots(&self, frame: Frame, variables: &[Variable]) -> Outcome<Vec<Value>> {
        let key = |variable: &Variable| (frame.thread, frame.id, variable.slot);
        let known = variables.iter().map(|variable| lock(&self.slots).get(&key(variable)).cloned()).collect();
        if let Some(known) = known {
            return Ok(known);
        }
        let slot = |out: Out, variable: &Variable| {
            out.int(variable.slot).byte(variable.signature.bytes().next().unwrap_or(b'L'))
        };
        let out = Out::of(frame.thread).id(frame.id).list(variables, slot);
        let values = self.wire.send(SLOT_VALUES, out).await?.list(In::value)?;
        lock(&self.slots).extend(variables.iter().map(key).zip(values.iter().cloned()));
        Ok(values)
    }

    pub async fn this(&self, frame: Frame) -> Option<Id> {
        self.wire.send(THIS_OBJECT, Out::of(frame.thread).id(frame.id)).await.ok()?.value().ok()?.id()
    }

    pub async fn class_of(&self, object: Id) -> Outcome<Arc<Class>> {
        let known = lock(&self.object_classes).get(&object).copied();
        let class = match known {
            Some(class) => class,
            None => {
                let mut data = self.wire.send(OBJECT_CLASS, Out::of(object)).await?;
                let (_kind, class) = (data.byte()?, data.id()?);
                remember(&self.object_classes, object, class);
                class
            }
        };
        self.class(class).await
    }

    pub async fn values(&self, object: Id, fields: &[&Field]) -> Outcome<Vec<Value>> {
        let out = Out::of(object).list(fields, |out, field| out.id(field.id));
        self.wire.send(FIELD_VALUES, out).await?.list(In::value)
    }

    /// `object` is `None` for a static field.
    pub async fn value(&self, object: Option<Id>, field: &Field) -> Outcome<Value> {
        let (command, owner) = object.map_or((STATIC_VALUES, field.class), |object| (FIELD_VALUES, object));
        let mut data = self.wire.send(command, Out::of(owner).count(1).id(field.id)).await?;
        data.count()?;
        data.value()
    }

    /// Fields by name. One that the class lacks, as in another version of the JDK, is `Void`.
    pub async fn get<const N: usize>(&self, object: Id, names: [&str; N]) -> Outcome<[Value; N]> {
        let class = self.class_of(object).await?;
        // A subclass of the user's may have a field of the same name as the JDK's class.
        let base = class.lineage().find(|class| class.is_library()).unwrap_or(&class);
        let fields = names.map(|name| base.field(name).filter(|field| !field.is_static));
        let present: Vec<&Field> = fields.iter().flatten().copied().collect();
        let mut values = self.values(object, &present).await?.into_iter();
        Ok(fields.map(|field| field.and_then(|_| values.next()).unwrap_or(Value::Void)))
    }

    /// The object that a field refers to.
    pub async fn follow(&self, object: Id, name: &str) -> Option<Id> {
        self.get(object, [name]).await.ok()?[0].id()
    }

    pub async fn text(&self, value: &Value) -> Outcome<Arc<str>> {
        let id = match value {
            Value::Text(text) => return Ok(text.clone()),
            Value::String(id) => *id,
            _ => return Err("it is not a string".into()),
        };
        if let Some(text) = lock(&self.strings).get(&id) {
            return Ok(text.clone());
        }
        let text: Arc<str> = self.wire.send(STRING_VALUE, Out::of(id)).await?.string()?.into();
        if text.len() <= MAX_REMEMBERED_STRING {
            remember(&self.strings, id, text.clone());
        }
        Ok(text)
    }

    pub async fn length(&self, array: Id) -> Outcome<usize> {
        self.wire.send(ARRAY_LENGTH, Out::of(array)).await?.count()
    }

    /// The range must lie inside the array.
    pub async fn elements(&self, array: Id, start: usize, count: usize) -> Outcome<Vec<Value>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        self.wire.send(ARRAY_VALUES, Out::of(array).count(start).count(count)).await?.region()
    }

    pub async fn bytes(&self, array: Id, count: usize) -> Outcome<Vec<u8>> {
        let mut data = self.wire.send(ARRAY_VALUES, Out::of(array).count(0).count(count)).await?;
        data.byte()?;
        Ok(data.blob()?.to_vec())
    }
}
