//! Reads the evidence from a run. A request that fails leaves its part out.

use std::collections::HashMap;

use debugger::output::OutputLog;
use debugger::pattern;
use debugger::run::{self, End, Phase, Probe, Run, Stop};
use debugger::source::language::PYTHON;
use debugger::target::Program;
use host::Result;
use host::paths::portable_file_name;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::classify::SI_KERNEL;
use super::evidence::{Evidence, Failure, Frame};
use super::instruction::Instruction;
use super::sanitizer::SanitizerReport;
use super::thrown;
use super::verify::Tripwires;
use crate::syntax;

const DEFAULT_CALLERS: usize = 8;
const MAX_PATHS: usize = 16;
/// Enough for a sanitizer's report.
const LAST_LINES: usize = 200;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Scope {
    /// Only source under these folders is the project's.
    pub project_roots: Vec<String>,
    /// Frames in these executables or libraries are the project's, with or without source.
    pub project_modules: Vec<String>,
    /// How many project frames to read. Default 8.
    pub caller_depth: Option<usize>,
}

/// Lets a program run to its failure, and reads that.
pub async fn at_failure(run: &Run, scope: &Scope, wires: Option<&Tripwires>, deadline: Instant) -> Result<Evidence> {
    let mut phase = run.wait(deadline).await;
    let mut caught: Option<Evidence> = None;
    while let Phase::Stopped(stop) = &phase {
        if stop.is_failure() {
            let evidence = from_phase(run, &phase, scope).await?;
            // A panic of the first thread may be caught. One of another thread is the root of whatever follows.
            let is_first_thread = run.threads(&stop.link).await?.first().is_some_and(|first| first.id == stop.thread);
            if stop.reason != "panic" || !is_first_thread {
                return Ok(evidence);
            }
            caught = Some(evidence);
        } else if let Some(wires) = wires {
            wires.pass(run, stop).await?;
        }
        phase = run.proceed(deadline).await?;
    }
    let mut evidence = from_phase(run, &phase, scope).await?;
    match (caught, &evidence.failure) {
        (Some(_), Failure::Exited(exit)) if exit.is_success() => {
            evidence.notes.push("A panic was caught, and the program went on.".into())
        }
        (Some(panic), _) => return Ok(panic),
        (None, Failure::Exited(_)) if run.program.has_sanitizer => {
            evidence.notes.push("Leaks are not checked under a debugger.".into())
        }
        (None, _) => {}
    }
    Ok(evidence)
}

pub async fn from_phase(run: &Run, phase: &Phase, scope: &Scope) -> Result<Evidence> {
    let mut evidence = match phase {
        Phase::Running => Evidence::of(Failure::StillRunning),
        Phase::Ended(End::Lost(problem)) => return Err(problem.clone()),
        Phase::Ended(End::Exited(exit)) => {
            run.program.check_test_name()?;
            Evidence::of(Failure::Exited(*exit))
        }
        Phase::Stopped(stop) => from_stop(run, stop, scope).await,
    };
    read_output(&mut evidence, &run.output, &run.program);
    evidence.notes.extend(run.take_notes());
    Ok(evidence)
}

pub fn read_output(evidence: &mut Evidence, output: &OutputLog, program: &Program) {
    let mut page = output.tail(0, LAST_LINES);
    // A test framework reports on standard output.
    page.entries.retain(|entry| entry.category == "stderr" || matches!(evidence.failure, Failure::Assertion));
    evidence.last_words = page.text();
    evidence.sanitizer = SanitizerReport::find(&evidence.last_words, &program.sources, &program.cwd);
}

fn failure_of(stop: &Stop) -> Failure {
    let detail = stop.detail.clone().unwrap_or_default();
    let (kind, message) = detail.split_once(": ").unwrap_or((&detail, ""));
    let address = detail.split_once("address").and_then(|(_, rest)| run::parse_address(rest));
    match (stop.reason.as_str(), &stop.signal) {
        ("panic", _) => Failure::Panic,
        ("assertion", _) => Failure::Assertion,
        (_, Some(name)) if name != "SIGSTOP" => Failure::Fault { name: name.clone(), code: stop.signal_code, address },
        // A system's name for a fault, as a minidump gives it.
        ("exception", _) if pattern!("^(?:SIG|EXC|STATUS_|ERROR_|0x)").is_match(kind) => {
            Failure::Fault { name: kind.into(), code: None, address }
        }
        ("exception", _) => Failure::Exception { kind: kind.into(), message: message.into() },
        (reason, _) => Failure::Paused(reason.into()),
    }
}

async fn from_stop(run: &Run, stop: &Stop, scope: &Scope) -> Evidence {
    let mut evidence = Evidence { is_stack_whole: stop.stack.is_whole, ..Evidence::of(failure_of(stop)) };
    evidence.frames = describe_frames(run, stop, scope).await;
    let _only_masks_less = run.learn_secrets(stop).await;
    if let Some(top) = stop
        .stack
        .frames
        .first()
        .filter(|_| matches!(&evidence.failure, Failure::Fault { name, .. } if name != "SIGABRT"))
    {
        read_machine(run, stop, top, &mut evidence).await;
    }
    if let Failure::Fault { code: Some(SI_KERNEL), address, .. } = &mut evidence.failure {
        let base = evidence.instruction.as_ref().and_then(|instruction| instruction.registers.first());
        *address = base.and_then(|name| evidence.registers.get(name)).copied();
    }
    for at in worth_reading(&evidence.frames, scope) {
        read_values(&mut evidence.frames[at], Probe::new(run, &stop.link, stop.thread, stop.stack.frames[at].clone()))
            .await;
    }
    if let Some((error, top)) = thrown::given_error(&evidence).zip(stop.stack.frames.first()) {
        let probe = Probe::new(run, &stop.link, stop.thread, top.clone());
        evidence.made_at = thrown::stack_when_made(&error, probe, &run.program).await;
    }
    if run.program.language == &PYTHON && matches!(evidence.failure, Failure::Exception { .. }) {
        evidence.frames.splice(..0, generated_frame(run, stop).await);
    }
    evidence
}

/// debugpy leaves code that was compiled from text, such as a template, out of the stack.
async fn generated_frame(run: &Run, stop: &Stop) -> Option<Frame> {
    let top = stop.stack.frames.first()?;
    let question = format!("__import__('haltpoint_frames').generated_above({}, __exception__[1])", top.id);
    let place = Probe::new(run, &stop.link, stop.thread, top.clone()).evaluate(&question, None).await.ok()?;
    let found = pattern!("^(<[^:]*>):([0-9]+) (.+)").captures(&place)?;
    Some(Frame {
        function: found[3].into(),
        path: Some(found[1].into()),
        line: found[2].parse().ok()?,
        ..Frame::default()
    })
}

/// The positions of the nearest project frames. Two rounds of a recursion show what it does.
pub fn worth_reading(frames: &[Frame], scope: &Scope) -> Vec<usize> {
    let mut seen: HashMap<(&str, usize), usize> = HashMap::new();
    let is_fresh = |at: &usize| {
        let frame = &frames[*at];
        let count = seen.entry((&frame.function, frame.line)).or_default();
        *count += 1;
        frame.is_project && frame.source.is_some() && *count <= 2
    };
    (0..frames.len()).filter(is_fresh).take(scope.caller_depth.unwrap_or(DEFAULT_CALLERS).clamp(1, 32)).collect()
}

/// A frame's statement. What a `throw` or an `abort` answers to is on the lines just above it, and comes too.
pub fn code_of(frame: &Frame) -> String {
    let guard = frame.source.as_ref().and_then(|source| super::suspects::guard_of(source, frame.line));
    format!("{} {}", frame.statement(), guard.unwrap_or_default())
}

pub fn paths_in(code: &str) -> impl Iterator<Item = syntax::Path<'_>> {
    syntax::paths(code)
        .into_iter()
        .filter(|path| !path.after.starts_with("::") && path.text.len() < 200)
        .take(3 * MAX_PATHS)
}

async fn describe_frames(run: &Run, stop: &Stop, scope: &Scope) -> Vec<Frame> {
    let sources = &run.program.sources;
    let needs_modules = !scope.project_modules.is_empty() || !stop.stack.has_project();
    let listed = if needs_modules && stop.link.capabilities.supports_modules_request {
        stop.link.dap.request("modules", json!({})).await.ok()
    } else {
        None
    };
    let listed: Value = listed.unwrap_or_default();
    let modules: Vec<(String, String)> = listed["modules"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|module| {
            (run::id_text(&module["id"]), portable_file_name(module["name"].as_str().unwrap_or_default()).to_owned())
        })
        .collect();
    let own_name = run.program.executable.file_name().map(|name| name.to_string_lossy().into_owned());
    let main_module = own_name.or(modules.first().map(|(_, name)| name.clone()));
    let normal = |path: &str| path.replace('\\', "/").to_lowercase();
    let roots: Vec<String> = scope
        .project_roots
        .iter()
        .flat_map(|root| [normal(root), normal(&run.program.cwd.join(root).to_string_lossy())])
        .collect();
    let describe = |frame: &run::Frame| {
        let module = modules.iter().find(|(id, _)| Some(id) == frame.module.as_ref()).map(|(_, name)| name.clone());
        let (path, line) = match (&frame.file, &frame.recorded) {
            (Some(file), _) => (Some(file.to_string_lossy().into_owned()), frame.line),
            (None, recorded) => {
                (recorded.as_ref().map(|(path, _)| path.clone()), recorded.as_ref().map_or(0, |(_, line)| *line))
            }
        };
        let in_roots = path
            .as_ref()
            .is_some_and(|path| roots.iter().any(|root| normal(path).starts_with(root.trim_end_matches('.'))));
        let in_modules = module.as_ref().is_some_and(|module| {
            scope.project_modules.iter().any(|own| normal(module).starts_with(&normal(portable_file_name(own))))
        });
        let is_runtime = is_runtime(&frame.function, &normal(path.as_deref().unwrap_or_default()));
        let is_project = match (roots.is_empty() && scope.project_modules.is_empty(), needs_modules) {
            (true, false) => frame.is_project,
            (true, true) => module.is_some() && module == main_module && !is_runtime,
            (false, _) => in_roots || in_modules && !is_runtime,
        };
        let source = frame.file.as_ref().filter(|_| is_project).and_then(|file| sources.read(file).ok());
        let path = frame.file.as_ref().map(|file| sources.display(file)).or(path);
        Frame {
            function: frame.function.clone(),
            path,
            line,
            source,
            module,
            address: frame.address,
            is_project,
            ..Frame::default()
        }
    };
    stop.stack.frames.iter().map(describe).collect()
}

/// Start-up and library code that is linked into the program's own file.
fn is_runtime(function: &str, path: &str) -> bool {
    let names = pattern!(
        r"^(?:_start$|__libc_|__scrt_|_?_?tmainCRT|w?mainCRT|invoke_main|_invalid_parameter|_invoke_watson|<?(?:std|core|alloc|__rustc)::|rust_|abort$|raise$)"
    );
    names.is_match(function)
        || debugger::source::language::is_library(path)
        || ["/crt/", "/vctools/", "/microsoft visual studio/"].iter().any(|part| path.contains(part))
}

async fn read_machine(run: &Run, stop: &Stop, top: &run::Frame, evidence: &mut Evidence) {
    let Some(address) = top.address else { return };
    evidence.registers.insert("pc".into(), address);
    if stop.link.capabilities.supports_disassemble_request {
        let answer = stop
            .link
            .dap
            .request::<Value>(
                "disassemble",
                json!({ "memoryReference": format!("{address:#x}"), "instructionCount": 1 }),
            )
            .await;
        let text = answer.ok().and_then(|answer| answer["instructions"][0]["instruction"].as_str().map(String::from));
        evidence.instruction = text
            .filter(|text| text.starts_with(|c: char| c.is_ascii_alphabetic()))
            .map(|text| Instruction::parse(&text));
    }
    // Each register costs a request, and a fault near 0 is no stack overflow.
    let needs_stack = evidence.address().is_none_or(|address| address >= 1 << 16)
        || evidence.instruction.as_ref().is_none_or(|instruction| instruction.writes.is_none());
    let named = evidence.instruction.iter().flat_map(|instruction| instruction.registers.clone());
    let mut probe = Probe::new(run, &stop.link, stop.thread, top.clone());
    for name in named.chain(needs_stack.then(|| "sp".into())).collect::<Vec<_>>() {
        evidence.registers.extend(probe.number(&format!("${name}")).await.map(|value| (name, value)));
    }
}

async fn read_values(frame: &mut Frame, mut probe: Probe<'_>) {
    frame.values = probe.locals().await.unwrap_or_default();
    let Some(source) = frame.source.clone() else { return };
    let (code, has_this) = (code_of(frame), frame.values.contains_key("this"));
    for path in paths_in(&code) {
        let root = syntax::root(path.text);
        let is_member = has_this && frame.values["this"].contains(&format!("{root}: "));
        let is_known = frame.values.contains_key(root) || source.globals().contains(root) || is_member;
        // In C, what is called may be a pointer. Elsewhere it is a method.
        let is_method =
            path.after.starts_with('(') && source.language.name != "c" || !source.language.is_plain_read(path.text);
        // A debugger reads past the end of a container where the program refused to.
        let is_unchecked = source.language.name == "rust" && path.text.contains('[');
        let is_through_nothing = frame.values.iter().any(|(known, value)| {
            path.text.starts_with(&format!("{known}->")) && (value == "0x0" || value.starts_with('<'))
        });
        if is_known
            && !is_method
            && !is_unchecked
            && !is_through_nothing
            && !frame.values.contains_key(path.text)
            && frame.values.len() < 200 + MAX_PATHS
        {
            let value = probe.evaluate(path.text, None).await.ok().filter(|value| !value.starts_with("<error"));
            frame.values.extend(value.map(|value| (path.text.into(), value)));
        }
    }
}
