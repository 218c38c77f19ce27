//! Keeps an adapter that has read a large executable's symbols, for the next launch of that same file.
//!
//! An adapter is kept only if it says that it has forgotten the run, and no process of that run is left. Any doubt ends
//! it, which costs the next launch time and nothing else.
//!
//! One kind is reset over the connection that it keeps. The other listens, and forgets a run with its connection, but
//! keeps the libraries too: it is ended when one of those has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use host::files::{Scratch, scratch_folder};
use host::lock;
use host::process::{Launch, Supervised};
use serde_json::{Value, json};
use toolkit::Call;

use super::{End, Phase, Run};
use crate::adapter::channel::{Address, Opened};
use crate::adapter::{Profile, Reuse, locate};
use crate::target::unchanged::identity;
use crate::target::{Program, Start};

/// Each may hold gigabytes.
const MOST_KEPT: usize = 2;
/// One that listens grows by about a megabyte with each run.
const MOST_RUNS: u32 = 50;
const RESET_TIME: Duration = Duration::from_secs(5);
/// The longest path of a socket that every system takes.
const MAX_SOCKET_BYTES: usize = 103;

/// Oldest first.
static POOL: Mutex<Vec<(Key, Arc<Slot>)>> = Mutex::new(Vec::new());

/// Locked while its adapter is being reset, and empty if that failed. One that listens has no connection meanwhile.
type Slot = tokio::sync::Mutex<Option<(Lease, Option<Opened>)>>;

/// All that a started adapter depends on and that a launch does not set anew.
#[derive(Clone, PartialEq)]
pub(super) struct Key {
    executable: PathBuf,
    build: String,
    adapter: String,
}

impl Key {
    /// `None` for a launch whose adapter is not to be kept.
    pub(super) fn of(program: &Program, profile: &Profile, launch: &Launch) -> Option<Self> {
        let (reuse, executable) = (profile.reuse.as_ref()?, &program.executable);
        let is_fit = program.start == Start::Launch
            && program.target.launch.is_empty()
            && !executable.starts_with(program.scratch.path())
            && std::fs::metadata(executable).ok()?.len() >= reuse.from_bytes;
        let started = (&launch.program, &launch.args, &launch.cwd, &launch.env, &profile.launch, &profile.setup);
        let adapter = format!("{started:?}{}", identity(&launch.program)?);
        is_fit.then_some(Self { executable: executable.clone(), build: identity(executable)?, adapter })
    }
}

/// The right to use an adapter's process. It passes from a run to the pool and on, and dropping it ends the process.
pub(super) struct Lease {
    pub(super) key: Key,
    pub(super) process: Arc<Supervised>,
    /// It has had a run, and so has the symbols.
    pub(super) is_loaded: bool,
    pub(super) server: Option<Server>,
}

/// What belongs to an adapter that listens.
pub(super) struct Server {
    /// Owner-only, and apart from any run's, which goes with that run.
    folder: Scratch,
    /// Each file that it has loaded, as it was then.
    loaded: HashMap<PathBuf, Option<String>>,
    runs: u32,
}

impl Server {
    /// `None` for an adapter that cannot listen: its help lacks the `sign`, or there is no private socket to be had.
    pub(super) async fn prepare(command: &Path, sign: &str, call: &Call) -> Option<Self> {
        (host::socket::IS_FOR_ADAPTERS && locate::help(command, call).await?.contains(sign)).then_some(())?;
        let server = Self { folder: scratch_folder().ok()?, loaded: HashMap::new(), runs: 0 };
        server.socket().to_str().is_some_and(|path| path.len() <= MAX_SOCKET_BYTES).then_some(server)
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join("dap")
    }

    fn is_current(&self) -> bool {
        self.loaded.iter().all(|(path, then)| then.as_ref().map_or(!path.exists(), |_| *then == identity(path)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// Where a run stands with its adapter.
#[derive(Default)]
pub(super) enum Tenancy {
    /// The adapter ends with the run.
    #[default]
    Owned,
    Leased(Lease),
    Returned(Weak<Slot>),
}

/// A kept adapter that fits. Those that read another build of the executable end here.
pub(super) async fn take(key: &Key, how: &Reuse) -> Option<(Lease, Opened)> {
    let slot = {
        let mut pool = lock(&POOL);
        pool.retain(|(kept, _)| kept.executable != key.executable || kept.build == key.build);
        let at = pool.iter().rposition(|(kept, _)| kept == key)?;
        pool.remove(at).1
    };
    let (mut lease, opened) = slot.lock().await.take()?;
    lease.is_loaded = true;
    if let Some(server) = &mut lease.server {
        server.runs += 1;
        (server.runs < MOST_RUNS && server.is_current()).then_some(())?;
        let opened = Address::Socket(server.socket()).dial().await.ok()?;
        // The socket of one that is dying still accepts.
        return is_done(&opened.dap, "cancel", json!({})).await.then_some((lease, opened));
    }
    let mut opened = opened?;
    // It may have died since.
    is_done(&opened.dap, &how.reset, json!({})).await.then_some(())?;
    // What it said of the last run's end is not news for this one.
    while opened.events.try_recv().is_ok() {}
    Some((lease, opened))
}

async fn is_done(dap: &dap::Connection, request: &str, arguments: Value) -> bool {
    matches!(tokio::time::timeout(RESET_TIME, dap.request::<Value>(request, arguments)).await, Ok(Ok(_)))
}

/// Whether the run has been forgotten, and its processes have gone.
async fn reset(lease: &Lease, dap: &dap::Connection, how: &Reuse) -> bool {
    let Some(server) = &lease.server else {
        return is_done(dap, &how.reset, json!({})).await && lease.process.is_alone();
    };
    // The program is dead by the answer, though the adapter's own helper may take a moment more.
    let is_over = is_done(dap, "disconnect", json!({ "terminateDebuggee": true })).await;
    dap.close();
    lease.process.set_scratch(server.folder.path());
    is_over && lease.process.has_no_orphans()
}

/// Ends every kept adapter, and returns when they have gone.
pub async fn end_kept_adapters() {
    let pool = std::mem::take(&mut *lock(&POOL));
    for (_, slot) in pool {
        if let Some((lease, _)) = slot.lock().await.take() {
            lease.process.end().await;
        }
    }
}

impl Run {
    /// Hands the adapter of an ended run to the pool, if it may be kept.
    pub(super) fn return_adapter(&self) {
        let mut tenancy = lock(&self.tenancy);
        let lease = match std::mem::take(&mut *tenancy) {
            Tenancy::Leased(lease) => lease,
            other => return *tenancy = other,
        };
        let links = self.links.borrow().clone();
        let (Phase::Ended(End::Exited(_)), [link], Some(reuse), Ok(runtime)) =
            (self.phase(), &links[..], self.adapter.profile.reuse.clone(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let Some((dap, events)) = link.dap.hand_over() else { return };
        let slot = Arc::<Slot>::default();
        let Ok(mut place) = slot.clone().try_lock_owned() else { return };
        let mut pool = lock(&POOL);
        if pool.len() >= MOST_KEPT {
            pool.remove(0);
        }
        pool.push((lease.key.clone(), slot.clone()));
        let own = Arc::downgrade(&slot);
        *tenancy = Tenancy::Returned(own.clone());
        runtime.spawn(async move {
            if reset(&lease, &dap, &reuse).await {
                let opened = lease.server.is_none().then_some(Opened { dap, events, handles: None });
                *place = Some((lease, opened));
                drop(place);
                tokio::time::sleep(Duration::from_secs(reuse.idle_seconds)).await;
            } else {
                lease.process.end().await;
            }
            lock(&POOL).retain(|(_, slot)| Arc::as_ptr(slot) != own.as_ptr());
        });
    }

    pub(super) fn note_loaded(&self, path: PathBuf) {
        if let Tenancy::Leased(Lease { server: Some(server), .. }) = &mut *lock(&self.tenancy) {
            server.loaded.entry(path).or_insert_with_key(|path| identity(path));
        }
    }

    pub(super) fn forgo_reuse(&self) {
        let mut tenancy = lock(&self.tenancy);
        if matches!(*tenancy, Tenancy::Leased(_)) {
            *tenancy = Tenancy::Owned;
        }
    }

    pub(super) fn has_returned_adapter(&self) -> bool {
        matches!(*lock(&self.tenancy), Tenancy::Returned(_))
    }

    /// Returns when the program of a returned adapter has gone.
    pub(super) async fn adapter_is_reset(&self) {
        let slot = match &*lock(&self.tenancy) {
            Tenancy::Returned(slot) => slot.upgrade(),
            _ => None,
        };
        if let Some(slot) = slot {
            drop(slot.lock().await);
        }
    }
}
