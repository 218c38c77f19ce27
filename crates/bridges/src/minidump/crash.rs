//! Turns a dump into plain data: the exception, the modules, and each thread's stack, walked to a bounded depth.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use host::Result;
use host::paths::portable_file_name;
use memmap2::Mmap;
use minidump::{
    Minidump, MinidumpAssertion, MinidumpBreakpadInfo, MinidumpContext, MinidumpException, MinidumpMemory64List,
    MinidumpMiscInfo, MinidumpModuleList, MinidumpSystemInfo, MinidumpThreadList, MinidumpThreadNames, Module,
    UnifiedMemory,
};
use minidump_unwind::{CallStack, FrameTrust, StackFrame, SystemInfo, walk_stack};

use super::file::{self, damaged};
use super::search;
use super::symbols::{Place, Symbols};

/// A stack overflow leaves hundreds of thousands of frames.
pub const MAX_THREAD_FRAMES: usize = 1024;
/// Past this, threads other than the stopped one get their top frame only.
const MAX_DUMP_FRAMES: usize = 64 << 10;
/// No file has a longer name, and each frame keeps a copy of its module's.
const MAX_MODULE_NAME_CHARS: usize = 255;

pub struct Crash {
    pub exception: Option<Exception>,
    pub stopped_thread: u32,
    pub threads: Vec<Thread>,
    /// Of all threads; a frame's id is its place here, from 1.
    pub frames: Vec<Frame>,
    /// Paths as the dump has them, the main executable first.
    pub modules: Vec<String>,
}

pub struct Exception {
    pub reason: String,
    pub description: String,
    /// The address and the text.
    pub instruction: Option<(u64, String)>,
}

pub struct Thread {
    pub id: u32,
    pub name: String,
    pub frames: std::ops::Range<usize>,
}

pub struct Frame {
    pub place: Place,
    pub module: Option<String>,
    /// Shared with the frames inlined into this one.
    pub registers: Arc<Registers>,
}

pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    pub valid: Vec<(&'static str, u64)>,
}

pub fn read(path: &Path, folders: &[PathBuf], program: Option<&Path>) -> Result<Crash> {
    let dump = Minidump::read(file::load(path)?).map_err(|error| damaged(path, error))?;
    let system: MinidumpSystemInfo = dump.get_stream().map_err(|_| damaged(path, "it names no system"))?;
    let list: MinidumpThreadList = dump.get_stream().map_err(|_| damaged(path, "it lists no threads"))?;
    let first = list.threads.first().ok_or_else(|| damaged(path, "it lists no threads"))?;
    let modules: MinidumpModuleList = optional(dump.get_stream(), path)?.unwrap_or_default();
    let exception: Option<MinidumpException> = optional(dump.get_stream(), path)?;
    // Full memory lies outside every stream, at the end, where a cut falls first.
    optional(dump.get_stream::<MinidumpMemory64List>(), path)?;
    let memory = dump.get_memory().unwrap_or_default();
    let misc = dump.get_stream::<MinidumpMiscInfo>().ok();
    let names: MinidumpThreadNames = dump.get_stream().unwrap_or_default();
    let writer = dump.get_stream::<MinidumpBreakpadInfo>().ok().and_then(|info| info.dump_thread_id);

    let crashed = exception.as_ref().map(MinidumpException::get_crashing_thread_id);
    let crash_context = exception.as_ref().and_then(|exception| exception.context(&system, misc.as_ref()));
    let stopped_thread = crashed.unwrap_or(first.raw.thread_id);
    if list.get_thread(stopped_thread).is_none() {
        return Err(damaged(path, "the crashing thread is missing"));
    }

    let walker = Walker {
        symbols: Symbols::new(search::find(path, folders, program, &modules)?),
        modules: &modules,
        system: SystemInfo {
            os: system.os,
            cpu: system.cpu,
            os_version: None,
            os_build: None,
            cpu_info: None,
            cpu_microcode_version: None,
            cpu_count: 1,
        },
    };
    let (mut threads, mut frames, mut walked) = (Vec::<Thread>::new(), Vec::new(), 0);
    for thread in &list.threads {
        let id = thread.raw.thread_id;
        if threads.iter().any(|known| known.id == id) {
            continue;
        }
        // The crashing thread's own context is that of the crash handler.
        let context = crash_context.clone().filter(|_| crashed == Some(id));
        let start = frames.len();
        if let Some(context) = context.or_else(|| thread.context(&system, misc.as_ref())) {
            // A handler may run on a stack of its own.
            let sp = context.get_stack_pointer();
            let own = thread.stack_memory(&memory);
            let holds_sp = |stack: &UnifiedMemory| stack.get_memory_at_address::<u32>(sp).is_some();
            let stack = own.filter(holds_sp).or_else(|| memory.memory_at_address(sp)).or(own);
            let wanted = id == stopped_thread || (walked < MAX_DUMP_FRAMES && writer != Some(id));
            let stack = walker.walk(context.into_owned(), stack.filter(|_| wanted));
            walked += stack.len();
            frames.extend(stack.into_iter().flat_map(expand));
        } else if id == stopped_thread {
            return Err(damaged(path, "the stopped thread's registers cannot be read"));
        }
        let name = names.get_name(id).map_or_else(|| format!("Thread {id}"), Into::into);
        threads.push(Thread { id, name, frames: start..frames.len() });
    }

    let exception = exception.as_ref().map(|exception| Exception {
        reason: exception.get_crash_reason(system.os, system.cpu).to_string(),
        description: describe(&dump, exception.get_crash_address(system.os, system.cpu)),
        instruction: crash_context.as_ref().map(|context| context.get_instruction_pointer()).zip(instruction(path)),
    });
    let modules = modules.iter().map(|module| module.name.clone()).collect();
    Ok(Crash { exception, stopped_thread, threads, frames, modules })
}

/// A stream may be absent, but one that is there must be readable.
fn optional<T>(stream: Result<T, minidump::Error>, path: &Path) -> Result<Option<T>> {
    match stream {
        Ok(stream) => Ok(Some(stream)),
        Err(minidump::Error::StreamNotFound) => Ok(None),
        Err(error) => Err(damaged(path, error)),
    }
}

fn describe(dump: &Minidump<Mmap>, address: u64) -> String {
    let mut text = format!("at address {address:#x}");
    if let Ok(assertion) = dump.get_stream::<MinidumpAssertion>() {
        let place = assertion.file().filter(|file| !file.is_empty());
        let place = place.map(|file| format!("{file}:{}", assertion.raw.line));
        for (lead, part) in [("; assertion ", assertion.expression()), (" in ", assertion.function()), (" at ", place)]
        {
            text.extend(part.filter(|part| !part.is_empty()).map(|part| format!("{lead}{part}")));
        }
    }
    text
}

fn instruction(path: &Path) -> Option<String> {
    let dump = Minidump::read(file::exception_only(path)?).ok()?;
    let state = attempt(minidump_processor::process_minidump(&dump, &Symbols::new(Default::default())))?;
    state.ok()?.exception_info?.instruction_str
}

/// Runs library code that is async only for the sake of symbol servers, so never waits. None if it unwound.
fn attempt<T>(work: impl Future<Output = T>) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(|| pin!(work).poll(&mut Context::from_waker(Waker::noop())))) {
        Ok(Poll::Ready(result)) => Some(result),
        _ => None,
    }
}

struct Walker<'a> {
    symbols: Symbols,
    modules: &'a MinidumpModuleList,
    system: SystemInfo,
}

impl Walker<'_> {
    fn walk(&self, context: MinidumpContext, memory: Option<UnifiedMemory>) -> Vec<StackFrame> {
        let mut stack = CallStack::with_context(context);
        // minidump-unwind 0.27 has no limit and no other way to be stopped. This prints nothing, and the frames stay.
        let limit = |index: usize, _: &StackFrame| {
            if index + 1 >= MAX_THREAD_FRAMES {
                resume_unwind(Box::new(()));
            }
        };
        attempt(walk_stack(0, limit, &mut stack, memory, self.modules, &self.system, &self.symbols));
        stack.frames
    }
}

/// What is shown for one machine frame: the functions inlined at its address, innermost first, then its own.
fn expand(frame: StackFrame) -> Vec<Frame> {
    let scanned = matches!(frame.trust, FrameTrust::Scan | FrameTrust::CfiScan);
    let module = frame.module.as_ref().map(|module| module_name(&module.name).to_owned());
    let function = match (&frame.function_name, frame.module.as_ref().zip(module.as_ref())) {
        (Some(name), _) => without_parameters(name).to_owned(),
        (None, _) if scanned => return Vec::new(),
        (None, Some((module, name))) => format!("{name}+{:#x}", frame.instruction.wrapping_sub(module.base_address())),
        (None, None) => format!("{:#x}", frame.instruction),
    };
    let registers = Arc::new(Registers {
        pc: frame.context.get_instruction_pointer(),
        sp: frame.context.get_stack_pointer(),
        valid: frame.context.valid_registers().collect(),
    });
    let inlined = frame.inlines.into_iter().map(|inline| Place {
        function: without_parameters(&inline.function_name).to_owned(),
        file: inline.source_file_name,
        line: inline.source_line,
    });
    inlined
        .chain([Place { function, file: frame.source_file_name, line: frame.source_line }])
        .map(|mut place| {
            place.function += if scanned { " [scanned]" } else { "" };
            Frame { place, module: module.clone(), registers: registers.clone() }
        })
        .collect()
}

pub fn module_name(path: &str) -> &str {
    let name = portable_file_name(path);
    name.char_indices().nth(MAX_MODULE_NAME_CHARS).map_or(name, |(end, _)| &name[..end])
}

pub fn without_parameters(name: &str) -> &str {
    let bare = name.split(" [clone ").next().unwrap_or(name);
    let Some((inside, after)) = bare.rsplit_once(')') else { return name };
    if !after.split([' ', '&']).all(|word| matches!(word, "" | "const" | "volatile")) {
        return name;
    }
    let mut depth = 1;
    let opening = inside.rfind(|letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    });
    opening.map(|at| &inside[..at]).filter(|head| !head.is_empty() && !head.ends_with("operator")).unwrap_or(name)
}
