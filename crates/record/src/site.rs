//! A place to record at, and the expressions to read there.

use debugger::breakpoints::refuse_assignment;
use debugger::source::language::{DART, JAVA};
use debugger::source::{Function, Place, Spot};
use debugger::target::Program;
use host::{Problem, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_SITES: usize = 32;
const MAX_FUNCTIONS: usize = 200;
const MAX_GLOBALS: usize = 6;
const MAX_EXPRESSIONS: usize = 32;

/// What the caller asked to record.
#[derive(Clone, Default)]
pub struct Question {
    pub locations: Vec<String>,
    pub show: Vec<String>,
    pub when: Option<String>,
    pub until: Option<String>,
}

/// The values at a hit come in this order: `until`, `when`, the columns, then secrets that are read only to be masked.
#[derive(Clone)]
pub struct Site {
    pub spot: Spot,
    pub file: String,
    pub until: Option<String>,
    pub when: Option<String>,
    pub columns: Vec<String>,
    pub secrets: Vec<String>,
    /// Columns that nobody asked for: the globals that a function uses, shown only when they change.
    pub unasked: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Lines,
    Calls,
}

impl Kind {
    pub fn of(sites: &[Site]) -> Result<Self> {
        match sites.iter().filter(|site| site.spot.function.is_some()).count() {
            0 => Ok(Self::Lines),
            functions if functions == sites.len() => Ok(Self::Calls),
            _ => Err(Problem::new("The locations mix lines and functions", "Give only lines, or only functions.")),
        }
    }
}

impl Question {
    pub fn sites(&self, program: &Program) -> Result<Vec<Site>> {
        if self.locations.len() > MAX_SITES || self.show.len() > MAX_EXPRESSIONS {
            return Err(Problem::new(
                format!("A trace takes at most {MAX_SITES} locations and {MAX_EXPRESSIONS} expressions"),
                "Ask for fewer.",
            ));
        }
        self.when
            .iter()
            .chain(&self.until)
            .chain(&self.show)
            .try_for_each(|expression| refuse_assignment(expression))?;
        let mut sites: Vec<Site> = Vec::new();
        for location in &self.locations {
            let spot = Self::require_source(program.locate(location)?)?;
            if !sites.iter().any(|site| site.spot.file.path == spot.file.path && site.spot.line == spot.line) {
                sites.push(self.site(spot, program));
            }
        }
        Ok(sites)
    }

    pub fn require_source(place: Place) -> Result<Spot> {
        match place {
            Place::Source(spot) => Ok(spot),
            Place::Symbol(name) => Err(Problem::new(
                format!("No source of the project defines a function {name} that can be traced"),
                "Give a function or method, as name or Type.name, or give file:line. For a library's, give file:name.",
            )),
        }
    }

    /// The functions of the file that the program starts in.
    pub fn every_function(&self, program: &Program) -> Result<Vec<Site>> {
        let file = program.sources.entry().filter(|file| !file.functions.is_empty());
        let file = file.ok_or_else(|| {
            Problem::new(
                "There is no `at`, and the program's own file defines no function",
                "Give a function or a line as `at`.",
            )
        })?;
        let spot = |function: &Function| Spot {
            file: file.clone(),
            line: function.line,
            moved_from: None,
            function: Some(function.clone()),
        };
        Ok(file.functions.iter().take(MAX_FUNCTIONS).map(|function| self.site(spot(function), program)).collect())
    }

    pub fn site(&self, spot: Spot, program: &Program) -> Site {
        let (source, line) = (&spot.file, spot.line);
        let mut columns = self.show.clone();
        if columns.is_empty() && spot.function.is_none() {
            let last = if source.code(line).ends_with('{') { line } else { source.statement_end(line) };
            for name in (line..=last).flat_map(|line| source.names(line)) {
                if !source.language.is_keyword(name)
                    && !source.is_declared_later(name, line)
                    && !columns.iter().any(|own| own == name)
                    && columns.len() < 12
                {
                    columns.push(name.into());
                }
            }
            // Elsewhere, reading a field may call a function.
            let paths = match source.language.name {
                "c" => Some(debugger::pattern!(r"(?-u)(?:\.|->)?(\w+)->\w+(?:(?:\.|->)\w+)*\(?")),
                "go" => Some(debugger::pattern!(r"(?-u)\.?(\w+)(?:\.\w+)+\(?")),
                _ => None,
            };
            for path in
                paths.iter().flat_map(|paths| (line..=last).flat_map(|line| paths.captures_iter(source.code(line))))
            {
                let has = |name: &str| columns.iter().any(|own| own == name);
                if path[0].starts_with(&path[1])
                    && !path[0].ends_with('(')
                    && has(&path[1])
                    && !has(&path[0])
                    && columns.len() < 12
                {
                    columns.push(path[0].into());
                }
            }
        }
        let mut unasked: Vec<String> = Vec::new();
        // There the fields that a method uses change as parts of `this`.
        let is_method = spot.function.as_ref().is_some_and(|function| !function.owners.is_empty());
        let has_this = is_method && [&JAVA, &DART].contains(&source.language) && !source.code(line).contains("static ");
        for name in
            spot.function.iter().flat_map(|function| function.line..=function.end).flat_map(|line| source.names(line))
        {
            if source.globals().contains(name)
                && !has_this
                && !columns.iter().chain(&unasked).any(|own| own == name)
                && unasked.len() < MAX_GLOBALS
            {
                unasked.push(name.into());
            }
        }
        columns.extend(unasked.clone());
        let mut secrets = program.sources.secret_names(source, line);
        secrets.retain(|name| !columns.contains(name) && !source.is_declared_later(name, line));
        Site {
            file: program.sources.display(&source.path),
            until: self.until.clone(),
            when: self.when.clone(),
            columns,
            secrets,
            unasked,
            spot,
        }
    }
}

impl Site {
    pub fn expressions(&self) -> Vec<String> {
        self.until.iter().chain(&self.when).chain(&self.columns).chain(&self.secrets).cloned().collect()
    }

    /// How many of the expressions are conditions.
    pub fn tests(&self) -> usize {
        usize::from(self.until.is_some()) + usize::from(self.when.is_some())
    }

    /// How many must all be false for the rest to go unread.
    pub fn guards(&self) -> usize {
        if self.when.is_some() { self.tests() } else { 0 }
    }

    pub fn label(&self) -> String {
        format!("{}:{}", self.file, self.spot.line)
    }

    /// The location of a breakpoint that has the same hits.
    pub fn location(&self) -> String {
        let name = self.spot.function.as_ref().and_then(|function| self.spot.file.sole_name(function));
        name.map_or_else(|| self.label(), |name| format!("{}:{name}", self.file))
    }

    /// As a collector takes it.
    pub fn order(&self) -> Value {
        let (source, line) = (&self.spot.file, self.spot.line);
        let code = source.code(line);
        // A `with` comes back to its line when its block ends, however long that is.
        let statement_end = match code.strip_prefix("async ").unwrap_or(code).starts_with("with ") {
            true => None,
            false => Some(if source.is_loop(line) { line } else { source.statement_end(line) }),
        };
        // Before Python 3.12, what the collector's probes cannot cover: a module's own lines, and the calls of a generator.
        let is_resumable = |function: &Function| {
            let pauses = debugger::pattern!(r"(?-u)\b(?:yield|async)\b");
            (function.line..=function.end).any(|line| pauses.is_match(source.code(line)))
        };
        let needs_tracer = source.function_at(line).is_none() || self.spot.function.as_ref().is_some_and(is_resumable);
        json!({
            "needsTracer": needs_tracer,
            "file": source.path, "line": line, "statementEnd": statement_end, "isLoop": source.is_loop(line),
            // Python counts a function's decorators as its first lines.
            "firstLine": source.statements().into_iter().rev().skip_while(|start| *start >= line).take_while(|start| source.code(*start).starts_with('@')).last().unwrap_or(line),
            "function": self.spot.function.as_ref().map(|function| &function.name),
            "expressions": self.expressions(), "tests": self.tests(), "guards": self.guards(), "halts": self.until.is_some(),
        })
    }

    pub fn report(&self, hits: u64) -> SiteReport {
        let spot = &self.spot;
        SiteReport {
            file: self.file.clone(),
            line: spot.line,
            code: spot.file.line(spot.line).trim().into(),
            moved_from: spot.moved_from,
            hits,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SiteReport {
    pub file: String,
    pub line: usize,
    pub code: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<usize>,
    /// How often it was reached, whatever `when` said.
    pub hits: u64,
}

impl SiteReport {
    pub fn echo(&self) -> String {
        let moved = self.moved_from.map_or(String::new(), |line| format!(" (moved from line {line})"));
        format!("{}:{}{moved}  {}", self.file, self.line, toolkit::text::clipped(&self.code, 100))
    }
}
