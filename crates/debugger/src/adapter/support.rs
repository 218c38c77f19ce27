//! The few scripts that run inside a debugged runtime or its debugger. They ship in the binary and are written out
//! on first use.

use std::path::PathBuf;
use std::sync::LazyLock;

use host::{Home, Result, files};

use crate::target::{java, node, php, ruby};

/// Paths under `support`, each with its text.
macro_rules! embedded {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/support/", $path)))),*] };
}
pub(crate) use embedded;

const FILES: &[(&str, &str)] = embedded![
    "native/haltpoint_gdb.py",
    "native/haltpoint_gdb_expr.py",
    "native/haltpoint_gdb_lines.py",
    "native/haltpoint_lldb.py",
    "native/haltpoint_gdb_watch.py",
    "native/haltpoint_lldb_watch.py",
    "native/haltpoint_gdb_race.py",
    "native/haltpoint_lldb_race.py",
    "native/haltpoint_gdb_steer.py",
    "native/haltpoint_lldb_steer.py",
    "native/haltpoint_lldb_hot.py",
    "native/haltpoint_lldb_repeat.py",
    "native/haltpoint_lldb_rounds.py",
    "native/haltpoint_gdb_log.py",
    "native/haltpoint_gdb_repeat.py",
    "native/haltpoint_gdb_prologue.py",
    "native/haltpoint_gdb_rounds.py",
    "native/haltpoint_captures.py",
    "native/haltpoint_lldb_captures.py",
    "native/haltpoint_gdb_captures.py",
    "native/haltpoint_gdb_hot.py",
    "native/haltpoint_gdb_memo.py",
    "native/haltpoint_gdb_result.py",
    "native/haltpoint_gdb_synthetic.py",
    "native/haltpoint_gdb_reuse.py",
    "native/startup/sitecustomize.py",
    "python/haltpoint_collect/calls.py",
    "python/haltpoint_collect/crash.py",
    "python/haltpoint_collect/profile.py",
    "python/haltpoint_collect/watch.py",
    "python/haltpoint_frames.py",
    "python/haltpoint_failures.py",
    "python/haltpoint_tests.py",
    "python/haltpoint_watch.py",
    "python/haltpoint_debug.py",
    "python/haltpoint_load.py",
    "python/haltpoint_compiled.py",
    "python/haltpoint_deferred.py",
    "python/haltpoint_attach.py",
    "python/haltpoint_collect/__init__.py",
    "python/haltpoint_collect/deep.py",
    "python/haltpoint_collect/lines.py",
    "python/haltpoint_collect/probes.py",
    "python/haltpoint_collect/bytecode.py",
    "python/haltpoint_collect/wire.py",
    "python/sitecustomize.py",
    "python/haltpoint_preview.py",
    "python/haltpoint_reprs.py",
    "python/pydevd_plugins/extensions/pydevd_plugin_haltpoint.py",
];

/// Part of every such folder's path, which is how their frames are told from the project's.
pub const MARKER: &str = "haltpoint-support-";

fn all() -> impl Iterator<Item = &'static (&'static str, &'static str)> {
    [FILES, node::SUPPORT, java::SUPPORT, php::SUPPORT, ruby::SUPPORT].into_iter().flatten()
}

/// The folder that holds them. Its name follows their content, so versions of haltpoint can run side by side.
pub fn folder(home: &Home) -> Result<PathBuf> {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| files::digest(all().map(|(_, text)| *text).collect::<String>()));
    let folder = home.path(format!("cache/{MARKER}{}", &VERSION[..12]));
    for (path, text) in all().filter(|(path, _)| !folder.join(path).exists()) {
        files::write_private(&folder.join(path), text.as_bytes())?;
    }
    Ok(folder)
}
