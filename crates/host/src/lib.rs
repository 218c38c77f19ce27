//! What haltpoint needs from the machine: its own folders, configuration and trust, supervised processes and
//! sockets. All per-OS code lives here, in `os`.

pub mod audit;
pub mod backlog;
pub mod bounds;
pub mod config;
pub mod config_edit;
pub mod databases;
pub mod desk;
pub mod dotenv;
pub mod files;
mod home;
pub mod json;
mod os;
pub mod paths;
pub mod peers;
pub mod ports;
mod problem;
pub mod process;
pub mod reach;
pub mod scope;
mod scratch;
pub mod socket;
pub mod streams;
pub mod threads;
pub mod token;
pub mod wheel;
pub mod will;

pub use home::Home;
pub use os::{HOME_VARIABLE, system_path, variable_name};
pub use paths::RealPath;
pub use problem::{Context, Problem, Result};

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A whole process environment.
pub type Env = BTreeMap<String, String>;

/// This process's environment.
pub fn own_env() -> Env {
    std::env::vars_os().map(|(k, v)| (variable_name(&k.to_string_lossy()), v.to_string_lossy().into_owned())).collect()
}

/// Who and where the user is. None of them holds a secret or names code to load.
pub const USER_VARIABLES: [&str; 7] = ["HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

/// For a child that must not see all of `env`: the named variables, and those that the system needs to run anything.
pub fn env_with_only<'a>(names: impl IntoIterator<Item = &'a str>, env: &Env) -> Env {
    let kept = |name: &str| Some((name.to_owned(), env.get(name)?.clone()));
    let of_system = os::SYSTEM_VARIABLES.iter().copied().filter_map(kept);
    names.into_iter().filter_map(kept).chain(of_system).collect()
}

/// Runs work that blocks on another thread, so that the server goes on answering. It runs on if the call is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("The call failed inside haltpoint")?
}

/// Locks without passing on another task's panic: one failed call must not end the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
