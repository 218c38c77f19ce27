//! One connection of a run, and the handshake that opens it.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use dap::{Capabilities, Connection, Error};
use host::will::Will;
use host::{Problem, lock};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::parting::{Handshake, Parting};
use super::placement::Owner;
use super::{End, Run};
use crate::adapter::channel::{self, Opened};
use crate::visit::Visit;

pub(super) enum Role {
    First,
    /// Another process or worker, which connected by itself.
    Later,
    /// One that the adapter asked for, with its request and arguments.
    Child(String, Value),
}

pub struct Link {
    pub dap: Connection,
    pub capabilities: Capabilities,
    /// 0 until the adapter says.
    pub pid: AtomicI64,
    pub(super) is_root: bool,
    pub(super) parting: Mutex<Parting>,
    pub(super) has_children: AtomicBool,
    pub(super) initialized: Notify,
    /// Rises when an evaluation may have run code, which expires frame ids.
    pub(super) epoch: AtomicU64,
    /// The last arguments sent for each set of breakpoints. Locked while they are brought up to date.
    pub(super) sent: tokio::sync::Mutex<HashMap<String, Value>>,
    /// What each of the adapter's breakpoint ids stands for.
    pub(super) owners: Mutex<HashMap<i64, Vec<Owner>>>,
    /// The watches that have been started in this process.
    pub(super) watches: Mutex<BTreeSet<u32>>,
    /// The logpoints that the adapter has taken over.
    pub(super) heat: Mutex<super::hot::Heat>,
    /// The threads that stay where they are while the rest run.
    pub(super) held: Mutex<BTreeSet<i64>>,
    /// What the adapter said of an id before the response that introduces it was read.
    pub(super) early: Mutex<HashMap<i64, dap::Breakpoint>>,
}

impl Run {
    /// Adapters differ in when they send `initialized` and answer `launch`. This order suits them all.
    pub(super) async fn open_link(
        self: &Arc<Self>,
        Opened { dap, events, handles }: Opened,
        role: Role,
    ) -> Result<(), Error> {
        let (profile, is_root) = (&self.adapter.profile, matches!(role, Role::First));
        let will = handles.filter(|_| self.program.start.is_attached()).map(Will::new).transpose();
        let will = will.map_err(|problem| Error::Refused(problem.to_string()))?;
        let hello = channel::hello(&self.adapter.name, profile);
        let mut declared: Value = dap.request("initialize", hello).await?;
        host::config::merge(&mut declared, profile.capabilities.clone().into());
        let capabilities: Capabilities = dap::from_body(declared)?;
        self.has_profiler.fetch_or(capabilities.supports_profiles, Ordering::Relaxed);
        let link = Arc::new(Link {
            capabilities,
            dap,
            pid: AtomicI64::new(0),
            is_root,
            parting: Mutex::new(Parting::new(will, self.program.start.is_attached())),
            has_children: AtomicBool::new(false),
            initialized: Notify::new(),
            epoch: AtomicU64::new(0),
            sent: Default::default(),
            owners: Mutex::default(),
            watches: Mutex::default(),
            heat: Mutex::default(),
            held: Mutex::default(),
            early: Mutex::default(),
        });
        self.plan_parting(&link, [].iter());
        let handshake = Handshake::new(self, &link);
        // It works out the conditions of a person's breakpoints too.
        let pump = Visit::of_person().during(self.clone().pump(link.clone(), events));
        let (run, pump) = (self.clone(), tokio::spawn(pump));
        tokio::spawn(async move {
            // Without its pump a run would look busy for ever.
            if pump.await.is_err() {
                run.finish(End::Lost(Problem::new("The debug session failed inside haltpoint", "Please report it.")));
            }
        });
        let (request, arguments) = match &role {
            Role::Child(request, arguments) => (request.as_str(), arguments.clone()),
            _ => (profile.request.as_deref().unwrap_or("launch"), self.launch_arguments(is_root)),
        };
        if request == "evaluate" {
            link.dap.request::<Value>(request, arguments).await?;
            handshake.list()?;
            // The thread that took the signal comes first in a core.
            let event = dap::Stopped { reason: "signal".into(), thread_id: Some(1), ..Default::default() };
            self.on_stops(&link, vec![self.read_stop(&link, event).await]).await;
            return Ok(());
        }
        link.sent.lock().await.insert("launch".into(), self.launch_arguments(false));
        let configure = async {
            tokio::select! {
                biased;
                () = link.initialized.notified() => {}
                () = self.ended() => return Err(Error::Closed),
            }
            for (command, arguments) in &profile.setup {
                link.dap.request::<Value>(command, self.variables.value(arguments)).await?;
            }
            handshake.list()?;
            self.place(&link).await?;
            if link.capabilities.supports_configuration_done_request {
                link.dap.request::<Value>("configurationDone", json!({})).await?;
            }
            if profile.stale_first_threads {
                drop(link.dap.send("threads", json!({})));
            }
            Ok(())
        };
        if profile.launch_last {
            configure.await?;
            return link.dap.request::<Value>(request, arguments).await.map(drop);
        }
        let mut pending = link.dap.send(request, arguments);
        let (launched, mut configure) = (pending.response(), std::pin::pin!(configure));
        let mut launched = std::pin::pin!(launched);
        tokio::select! {
            biased;
            launched = &mut launched => drop(launched?),
            configured = &mut configure => {
                // A failed launch makes configurationDone fail too, with a message that misleads.
                let patience = std::time::Duration::from_millis(if configured.is_ok() { u32::MAX.into() } else { 500 });
                return tokio::time::timeout(patience, launched).await.map_or(Ok(()), |launched| launched.map(drop)).and(configured);
            }
        }
        configure.await
    }

    /// Only the first process of a run stops on entry.
    pub(super) fn launch_arguments(&self, is_first: bool) -> Value {
        let in_library = {
            let breakpoints = lock(&self.breakpoints);
            let places = breakpoints.all.iter().filter_map(|wanted| wanted.place.as_ref());
            // Each file is asked about once, though a watch has a breakpoint on every line.
            let mut files: Vec<_> = places.map(|place| place.spot().map(|spot| spot.file.path.as_os_str())).collect();
            files.dedup();
            files.iter().any(|file| file.is_none_or(|file| !self.program.sources.is_project(file.as_ref())))
        };
        let mut variables = self.variables.clone();
        if !is_first {
            variables.set("stopOnEntry", false);
        }
        let mut arguments =
            variables.value(if in_library { &self.adapter.library_launch } else { &self.adapter.profile.launch });
        for (key, value) in self.program.target.launch.iter().filter(|_| arguments.is_object()).collect::<Vec<_>>() {
            arguments[key] = value.clone();
        }
        arguments
    }
}
