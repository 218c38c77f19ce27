//! What a native executable says about itself: its language, its sources, and whether it can be debugged.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use host::files::{self, Stamp};
use host::process::capture;
use host::{Context, Problem, RealPath, Result};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol};

use super::unchanged::Remembered;
use super::{Draft, Prepared, tests};
use crate::source::language::{self, C, CPP, Language, RUST};

pub const REBUILD: &str =
    "Rebuild it with -g (cargo: without --release) and unstripped, or pass its source file as `program`.";
const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

#[derive(Clone, Default)]
struct Facts {
    language: Option<&'static Language>,
    sources: Vec<PathBuf>,
    has_debug_info: bool,
    has_googletest: bool,
    has_sanitizer: bool,
    has_separate_debug_info: bool,
    /// Where its debug info may have been put.
    debug_files: Vec<PathBuf>,
}

/// `None` when the file is no native executable. `source` is the file that it was just built from.
pub(super) async fn prepare(
    path: &Path,
    source: Option<&Path>,
    is_fresh: bool,
    draft: &mut Draft<'_>,
) -> Result<Option<(&'static Language, Prepared)>> {
    let Some(facts) = read(path)? else { return Ok(None) };
    if !files::is_executable(path) {
        return Err(Problem::new(format!("{} may not be executed", path.display()), "Run chmod +x on it."));
    }
    let language = facts.language.unwrap_or(&C);
    let mut prepared = Prepared { executable: path.into(), ..Prepared::default() };
    prepared.sources = source.map(Into::into).into_iter().chain(facts.sources).collect();
    prepared.sources.dedup();
    prepared.lacks_debug_info = !facts.has_debug_info && !facts.has_separate_debug_info;
    let has_flags = ["CFLAGS", "CXXFLAGS", "RUSTFLAGS"].iter().any(|flags| draft.env.contains_key(*flags));
    prepared.is_unoptimised = is_fresh && !has_flags || language == &RUST && path.iter().any(|part| part == "debug");
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let built = Stamp::of(path).map(|stamp| stamp.modified);
    let is_newer = |source: &&PathBuf| Stamp::of(source).map(|stamp| stamp.modified) > built;
    if prepared.lacks_debug_info {
        prepared.notes.push(format!("{name} has no debug info, so no lines or variables. {REBUILD}"));
    } else if let Some(newer) = prepared.sources.iter().find(is_newer).filter(|_| !is_fresh) {
        let newer = newer.file_name().unwrap_or_default().to_string_lossy();
        let staleness = format!("{name} is older than its source {newer}");
        prepared.notes.push(format!("{staleness}, so lines and values may not match. Rebuild it."));
        prepared.staleness = Some(staleness);
    }

    // Reading the C library's debug files doubles the time to the first stop, so they are looked for only when the
    // program's own are kept apart.
    let debug_folder =
        if facts.has_separate_debug_info { SYSTEM_DEBUG_FOLDER.into() } else { draft.call.home.path("none") };
    prepared.variables.set_path("debugFolder", debug_folder).set("separateSymbols", facts.has_separate_debug_info);
    if language == &RUST {
        // The stack is in our reply, and printed it would push the panic's message out of sight.
        draft.env.insert("RUST_BACKTRACE".into(), "0".into());
        let printers = rust_sysroot(draft).await.join("lib/rustlib/etc");
        let variables = prepared.variables.set_path("rustLookup", printers.join("lldb_lookup.py"));
        variables.set_path("rustCommands", printers.join("lldb_commands")).set_path("rustPrinters", printers);
    }
    if facts.has_googletest {
        draft.run_tests_with(tests::googletest_arguments(path, draft).await?);
        prepared.traps_on_assertion = true;
    } else if draft.test_name.is_some() && language == &RUST && !is_fresh {
        tests::pick_rust_tests(&[path.into()], path, draft).await?;
    } else if draft.test_name.is_some() {
        return Err(Problem::new(
            format!("{name} holds no tests that haltpoint can find"),
            "Pass a GoogleTest or Rust test file or executable.",
        ));
    }
    // LeakSanitizer fails under a debugger, and would make a correct program exit with 1.
    draft.env.entry("ASAN_OPTIONS".into()).or_insert("detect_leaks=0:abort_on_error=1".into());
    draft.env.entry("UBSAN_OPTIONS".into()).or_insert("halt_on_error=1:abort_on_error=1:print_stacktrace=1".into());
    prepared.has_sanitizer = facts.has_sanitizer;
    prepared.can_sanitize = is_fresh && language != &RUST;
    Ok(Some((language, prepared)))
}

async fn rust_sysroot(draft: &Draft<'_>) -> PathBuf {
    let Some(rustc) = super::build::compiler(&RUST, &draft.env) else { return PathBuf::new() };
    capture(&rustc, &["--print", "sysroot"], &draft.cwd, &draft.env)
        .await
        .map(|answer| answer.stdout.trim().into())
        .unwrap_or_default()
}

pub(super) fn map(path: &Path) -> Result<memmap2::Mmap> {
    // SAFETY: the map is read briefly and parsed as untrusted bytes. Linkers replace a file instead of truncating it.
    let mapped = std::fs::File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
    mapped.context(format!("Cannot open {}", path.display()))
}

fn read(path: &Path) -> Result<Option<Facts>> {
    if !path.is_file() {
        return Err(Problem::new(format!("{} is not a file", path.display()), "Name the file to run."));
    }
    static FACTS: Remembered<Option<Facts>> = Remembered::new();
    let Some(mut facts) = FACTS.of(path, read_contents)? else { return Ok(None) };
    // Other files come and go while it stays the same.
    facts.has_separate_debug_info |= facts.debug_files.iter().any(|file| file.is_file());
    facts.has_separate_debug_info &= !facts.has_debug_info;
    facts.sources = facts.sources.iter().filter_map(|file| file.real_path().ok()).collect();
    drop_repeats(&mut facts.sources);
    Ok(Some(facts))
}

fn drop_repeats(files: &mut Vec<PathBuf>) {
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
}

/// Changes when the executable's content does.
pub(super) fn digest(path: &Path) -> Result<String> {
    static DIGESTS: Remembered<String> = Remembered::new();
    DIGESTS.of(path, |path| Ok(files::digest(&*map(path)?)))
}

fn read_contents(path: &Path) -> Result<Option<Facts>> {
    let bytes = map(path)?;
    let Ok(object) = object::File::parse(&*bytes) else { return Ok(None) };
    if !matches!(object.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
        return Err(Problem::new(format!("{} is not an executable", path.display()), "Pass the linked program."));
    }
    let linked = object.gnu_debuglink().ok().flatten().map(|(name, _)| String::from_utf8_lossy(name).into_owned());
    let beside =
        linked.into_iter().flat_map(|name| [path.with_file_name(&name), path.with_file_name(".debug").join(&name)]);
    let build_id: String =
        object.build_id().ok().flatten().unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
    let by_id = build_id
        .split_at_checked(2)
        .map(|(folder, rest)| format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{folder}/{rest}.debug").into());
    let mut facts = Facts {
        // Mach-O keeps debug info in the object files or a bundle.
        has_separate_debug_info: object.format() == object::BinaryFormat::MachO
            || object.pdb_info().is_ok_and(|pdb| pdb.is_some()),
        debug_files: beside.chain(by_id).collect(),
        has_sanitizer: object.symbols().chain(object.dynamic_symbols()).any(|symbol| {
            symbol.name().is_ok_and(|name| name.contains("__asan_init") || name.contains("__ubsan_handle"))
        }),
        has_googletest: object.symbols().chain(object.dynamic_symbols()).any(|symbol| {
            symbol.name().is_ok_and(|name| {
                name.contains("ZN7testing8internal23MakeAndRegisterTestInfo")
                    || name.contains("ZN7testing8UnitTest11GetInstance")
            })
        }),
        ..Facts::default()
    };
    let _damaged_info_gives_fewer_facts = read_units(&object, false, &mut facts);
    drop_repeats(&mut facts.sources);
    Ok(Some(facts))
}

/// The project's files that its debug info names, headers too. A large binary lists each header many times, so this is
/// slow.
pub(super) fn compiled_files(path: &Path) -> Vec<PathBuf> {
    let mut facts = Facts::default();
    if let Ok(bytes) = map(path)
        && let Ok(object) = object::File::parse(&*bytes)
    {
        let _damaged_info_gives_fewer_files = read_units(&object, true, &mut facts);
    }
    drop_repeats(&mut facts.sources);
    facts.sources
}

/// Reads only the first entry of each compilation unit, so a large binary stays quick.
fn read_units(object: &object::File<'_>, with_headers: bool, facts: &mut Facts) -> gimli::Result<()> {
    use gimli::SectionId::{DebugAbbrev, DebugInfo, DebugLineStr, DebugStr, DebugStrOffsets};
    let load = |id: gimli::SectionId| -> gimli::Result<Cow<'_, [u8]>> {
        let is_needed = matches!(
            id,
            DebugAbbrev
                | DebugInfo
                | DebugLineStr
                | DebugStr
                | DebugStrOffsets
                | gimli::SectionId::DebugLine
                | gimli::SectionId::DebugAddr
        );
        let section = object.section_by_name(id.name()).filter(|_| is_needed);
        Ok(section.and_then(|section| section.uncompressed_data().ok()).unwrap_or_default())
    };
    let sections = gimli::DwarfSections::load(load)?;
    let endian = if object.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
    let dwarf = sections.borrow(|section| gimli::EndianSlice::new(section, endian));
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (Some(name), folder) = (unit.name, unit.comp_dir) else { continue };
        let folder = PathBuf::from(&*folder.map(|folder| folder.to_string_lossy()).unwrap_or_default());
        let name = name.to_string_lossy();
        // rustc appends the name of its code generation unit.
        let source = folder.join(name.split("/@/").next().unwrap_or_default());
        let language = Language::of(&source);
        if language == &RUST || language == &CPP && facts.language != Some(&RUST) {
            facts.language = Some(language);
        }
        if language::is_library(&source.to_string_lossy()) {
            continue;
        }
        facts.has_debug_info = true;
        // Rust has one unit for many files, which its line table lists.
        let table =
            unit.line_program.as_ref().map(|program| program.header()).filter(|_| with_headers || language == &RUST);
        let modules = table
            .into_iter()
            .flat_map(|table| table.file_names().iter().map(move |file| (file.directory(table), file.path_name())));
        let text =
            |value| dwarf.attr_string(&unit, value).map(|text| text.to_string_lossy().into_owned()).unwrap_or_default();
        let modules =
            modules.map(|(directory, name)| folder.join(directory.map(text).unwrap_or_default()).join(text(name)));
        for file in std::iter::once(source).chain(modules).filter(|file| !language::is_library(&file.to_string_lossy()))
        {
            facts.sources.push(file);
        }
    }
    Ok(())
}
