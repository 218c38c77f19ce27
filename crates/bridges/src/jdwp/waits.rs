//! What each thread waits for, and who holds it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::{Value as Json, json};

use super::bytecode;
use super::classes::{Position, Variable};
use super::packet::{Id, Location, Out, Outcome, Value};
use super::scope::Scope;
use super::session::Session;
use super::vm::{Frame, Vm};
use super::wire::Command;

const MONITOR_INFO: Command = Command(9, 5);
const THREAD_STATUS: Command = Command(11, 4);
const CONTENDED_MONITOR: Command = Command(11, 9);
const RUNNING: i32 = 1;
const SLEEPING: i32 = 2;
const AT_MONITOR: i32 = 3;
const WAITING: i32 = 4;
const MAX_FRAMES: usize = 200;
const MAX_CLASSES: usize = 300;

/// The first of these that a thread is in, above the program's own code, says what it waits for.
const SIGNS: [(&str, &str); 12] = [
    ("java.lang.Thread.sleep", "sleep"),
    ("java.lang.Thread.join", "join"),
    ("java.lang.ProcessImpl.waitFor", "child"),
    ("java.lang.UNIXProcess.waitFor", "child"),
    ("java.io.Piped", "pipe"),
    ("java.lang.ProcessImpl$ProcessPipe", "pipe"),
    ("java.lang.Process$Pipe", "pipe"),
    ("java.net.Socket", "socket"),
    ("java.net.ServerSocket.accept", "socket"),
    ("java.net.DatagramSocket.receive", "socket"),
    ("sun.nio.ch.SelectorImpl", "socket"),
    ("sun.nio.ch.Net.", "socket"),
];

struct Wait {
    kind: &'static str,
    lock: Option<Id>,
    owner: Option<Id>,
}

async fn stack(vm: &Vm, thread: Id) -> Outcome<Vec<(Frame, Position)>> {
    let frames = vm.stack(thread, 0, MAX_FRAMES).await?;
    let positions = vm.positions(frames.iter().map(|frame| frame.at).collect()).await?;
    Ok(frames.into_iter().zip(positions).collect())
}

async fn wait_of(vm: &Vm, thread: Id) -> Outcome<Wait> {
    let [status, monitor] = [THREAD_STATUS, CONTENDED_MONITOR].map(|command| vm.wire.send(command, Out::of(thread)));
    let (status, monitor) = (status.await?.int()?, monitor.await?.value()?.id());
    let plain = |kind| Ok(Wait { kind, lock: None, owner: None });
    if let Some(monitor) = monitor.filter(|_| status == AT_MONITOR) {
        let owner = vm.wire.send(MONITOR_INFO, Out::of(monitor)).await?.id()?;
        return Ok(Wait { kind: "lock", lock: Some(monitor), owner: Some(owner).filter(|owner| *owner != 0) });
    }
    let frames = stack(vm, thread).await?;
    let inside: Vec<_> = frames.iter().take_while(|(_, position)| !position.class.is_project()).collect();
    let is_native = frames.first().is_some_and(|(frame, _)| frame.at.index == u64::MAX);
    for (frame, Position { class, method, .. }) in inside.iter().filter(|_| is_native) {
        let name = format!("{}.{}", class.name, method.name);
        match SIGNS.iter().find(|(sign, _)| name.starts_with(sign)) {
            Some((_, "join")) => return Ok(Wait { kind: "join", lock: None, owner: vm.this(*frame).await }),
            Some((_, kind)) => return plain(kind),
            None => {}
        }
    }
    if status == WAITING || status == SLEEPING {
        let lock = monitor.or(vm.follow(thread, "parkBlocker").await);
        let owner = match lock.filter(|_| monitor.is_none()) {
            Some(blocker) => vm.follow(blocker, "exclusiveOwnerThread").await,
            None => None,
        };
        let kind = if owner.is_some() {
            "lock"
        } else if lock.is_some() || status == WAITING {
            "condition"
        } else {
            "sleep"
        };
        let waited_on = match inside.last().filter(|_| monitor.is_none() && inside.len() < frames.len()) {
            // The object that the program called, such as a queue, says more than its inner synchronizer.
            Some((frame, _)) => vm.this(*frame).await,
            None => None,
        };
        return Ok(Wait { kind, lock: waited_on.or(lock), owner });
    }
    let reader = inside.iter().find(|(_, position)| is_native && position.class.name == "java.io.FileInputStream");
    let Some((frame, _)) = reader.and_then(|_| inside.get(1)) else { return plain("running") };
    let descriptor = async {
        let [number] = vm.get(vm.follow(vm.this(*frame).await?, "fd").await?, ["fd"]).await.ok()?;
        Some(number)
    };
    plain(if descriptor.await == Some(Value::Int(0)) { "stdin" } else { "unknown" })
}

/// The line of the `synchronized` block in which a thread holds a monitor.
async fn held_since(vm: &Vm, owner: Id, monitor: Id) -> Option<u32> {
    for (frame, position) in
        stack(vm, owner).await.ok()?.iter().rev().filter(|(_, position)| position.class.is_project())
    {
        let entries = bytecode::monitor_entries(vm.code(&position.method).await);
        for (index, slot) in entries.into_iter().rev().filter(|(index, _)| *index < frame.at.index) {
            let kept = Variable { name: String::new(), signature: "L".into(), slot: slot.into(), range: 0..0 };
            if vm.slots(*frame, &[kept]).await.is_ok_and(|values| values.first().and_then(Value::id) == Some(monitor)) {
                return vm.position(position.method.at(index)).await.ok()?.line;
            }
        }
    }
    None
}

impl Vm {
    /// One that is held at an event counts as running.
    pub async fn is_running(&self, thread: Id) -> bool {
        let status = self.wire.send(THREAD_STATUS, Out::of(thread)).await;
        status.and_then(|mut status| status.int()) == Ok(RUNNING)
    }

    /// The JVM puts a thread that waits for a monitor just inside the block, which may be on the next line.
    pub async fn waiting_place(&self, thread: Id, at: Location) -> Location {
        let is_waiting = async {
            let method = self.position(at).await?.method;
            let entries = bytecode::monitor_entries(self.code(&method).await);
            let is_just_inside = entries.iter().any(|(index, _)| index + 1 == at.index);
            Outcome::Ok(is_just_inside && self.wire.send(THREAD_STATUS, Out::of(thread)).await?.int()? == AT_MONITOR)
        };
        Location { index: at.index - u64::from(is_waiting.await == Ok(true)), ..at }
    }
}

impl Session {
    pub async fn waits(&mut self) -> Outcome<Json> {
        let (vm, mut names, mut threads) = (self.vm.clone(), HashMap::new(), Vec::new());
        for (thread, _) in self.threads().await? {
            let wait = wait_of(&vm, thread).await.unwrap_or(Wait { kind: "unknown", lock: None, owner: None });
            let mut entry = json!({ "id": self.thread_number(thread), "wait": wait.kind });
            if let Some(lock) = wait.lock {
                if let Entry::Vacant(entry) = names.entry(lock) {
                    entry.insert(self.name_of(lock, thread).await?);
                }
                entry["lock"] = json!(names.get(&lock));
            }
            if let Some(owner) = wait.owner {
                entry["owner"] = self.thread_number(owner).into();
                entry["heldSinceLine"] = held_since(&vm, owner, wait.lock.unwrap_or(0)).await.into();
            }
            threads.push(entry);
        }
        Ok(json!({ "threads": threads }))
    }

    /// A static field names an object for every thread. A local or a field does not, so the object's id goes with it.
    async fn name_of(&self, object: Id, thread: Id) -> Outcome<String> {
        let vm = &*self.vm;
        let class = vm.class_of(object).await?;
        if class.name == "java.lang.Class" {
            return Ok(format!("{}.class", vm.reflected(object).await?));
        }
        let statics = self.classes.iter().take(MAX_CLASSES).flat_map(|class| &class.fields);
        for field in statics.filter(|field| field.is_static && field.signature.starts_with('L')) {
            if vm.value(None, field).await.is_ok_and(|value| value.id() == Some(object)) {
                return Ok(field.name.clone());
            }
        }
        let identity = format!("{}@{object}", class.simple_name());
        let level = stack(vm, thread).await?.iter().position(|(_, position)| position.class.is_project());
        let scope = Scope { vm, thread, level: level.unwrap_or(0), can_call: false, exception: None };
        let mut near = scope.locals().await.unwrap_or_default();
        for (local, owner) in near.clone() {
            let Value::Object(owner) = owner else { continue };
            let class = vm.class_of(owner).await?;
            let fields = if class.is_project() { class.instance_fields() } else { continue };
            let paths = fields.iter().map(|field| format!("{local}.{}", field.name).replace("this.", ""));
            near.extend(paths.zip(vm.values(owner, &fields).await?));
        }
        let named = near.into_iter().find(|(name, value)| value.id() == Some(object) && name != "this");
        Ok(named.map_or(identity.clone(), |(name, _)| format!("{name} ({identity})")))
    }
}
