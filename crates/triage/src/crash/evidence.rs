//! What was read from a failed program. Nothing here is a guess.

use std::sync::Arc;

use debugger::source::SourceFile;
use host::process::Exit;
use indexmap::IndexMap;

use super::instruction::Instruction;
use super::sanitizer::SanitizerReport;
use crate::syntax;

#[derive(Debug, Clone)]
pub enum Failure {
    /// `name` is a signal, or a system's own name for a fault. `code` is the signal's si_code.
    Fault {
        name: String,
        code: Option<i32>,
        address: Option<u64>,
    },
    Exception {
        kind: String,
        message: String,
    },
    Panic,
    /// Of a test framework.
    Assertion,
    /// It ended with no stop.
    Exited(Exit),
    StillRunning,
    /// It is stopped, or was dumped, for no failure.
    Paused(String),
}

#[derive(Debug, Clone, Default)]
pub struct Frame {
    pub function: String,
    /// As a reply gives it. The file need not be on this machine.
    pub path: Option<String>,
    pub line: usize,
    pub source: Option<Arc<SourceFile>>,
    pub module: Option<String>,
    pub address: Option<u64>,
    pub is_project: bool,
    /// Locals, and the paths that the line uses.
    pub values: IndexMap<String, String>,
}

impl Frame {
    pub fn statement(&self) -> String {
        self.source.as_ref().map(|source| syntax::statement(source, self.line)).unwrap_or_default()
    }

    /// Whether it runs code that the program compiled from text, such as a template.
    pub fn is_generated(&self) -> bool {
        let name = self.path.as_deref().map(host::paths::portable_file_name).unwrap_or_default();
        name.starts_with('<') && name.ends_with('>') && !name.starts_with("<frozen")
    }

    /// The name as its source writes it: without owners, template arguments or a compiler's suffix.
    pub fn short_name(&self) -> String {
        let written =
            self.source.as_ref().and_then(|source| source.function_at(self.line)).map(|function| function.name.clone());
        written.unwrap_or_else(|| {
            self.function
                .split(['<', '.'])
                .find(|part| !part.is_empty())
                .unwrap_or_default()
                .rsplit("::")
                .next()
                .unwrap_or_default()
                .into()
        })
    }
}

/// The last write to the memory that held the bad value, as a second run with a watchpoint saw it.
#[derive(Debug, Clone)]
pub struct LastWrite {
    pub of: String,
    pub by: Frame,
}

#[derive(Debug, Clone)]
pub struct Evidence {
    pub failure: Failure,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub is_stack_whole: bool,
    pub instruction: Option<Instruction>,
    pub registers: IndexMap<String, u64>,
    /// The end of the error stream.
    pub last_words: String,
    pub sanitizer: Option<SanitizerReport>,
    pub last_write: Option<LastWrite>,
    /// The exception that this one was raised from, and its last project frame.
    pub cause: Option<(String, Frame)>,
    /// Where the failing line throws an error that it was given, the stack that the error took when it was made.
    pub made_at: Vec<Frame>,
    /// What a second run was made with.
    pub rerun: Option<&'static str>,
    pub notes: Vec<String>,
}

impl Evidence {
    pub fn of(failure: Failure) -> Self {
        Self {
            failure,
            frames: Vec::new(),
            is_stack_whole: true,
            instruction: None,
            registers: IndexMap::new(),
            last_words: String::new(),
            sanitizer: None,
            last_write: None,
            cause: None,
            made_at: Vec::new(),
            rerun: None,
            notes: Vec::new(),
        }
    }

    pub fn project_frames(&self) -> Vec<&Frame> {
        self.frames.iter().filter(|frame| frame.is_project).collect()
    }

    pub fn address(&self) -> Option<u64> {
        match self.failure {
            Failure::Fault { address, .. } => address,
            _ => None,
        }
    }

    /// The innermost frame of generated code above the first of the project's.
    pub fn generated_frame(&self) -> Option<&Frame> {
        self.frames.iter().take_while(|frame| !frame.is_project).find(|frame| frame.is_generated())
    }

    /// The names of the frames above the first of the project's.
    pub fn runtime_frames(&self) -> impl Iterator<Item = &str> {
        self.frames.iter().take_while(|frame| !frame.is_project).map(|frame| frame.function.as_str())
    }
}
