//! Has the linker put the code of a server's start side by side, in a release build.
//!
//! The system maps a program in stretches of 64 KB or more, so a start that is scattered over the binary maps half of it.

use std::env;

const LIST: &str = "start-up.ld";

fn main() {
    println!("cargo::rerun-if-changed={LIST}");
    let setting = |name| env::var(name).unwrap_or_default();
    // lld and GNU ld read such a script. A linker that the user chose, such as mold, may not.
    let is_usual_linker = setting("RUSTC_LINKER").is_empty() && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") == "release" && setting("TARGET") == "x86_64-unknown-linux-gnu" && is_usual_linker {
        println!("cargo::rustc-link-arg-bins=-T");
        println!("cargo::rustc-link-arg-bins={}/{LIST}", setting("CARGO_MANIFEST_DIR"));
    }
}
