//! Records each change of a watched value, by either way of gathering.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use debugger::breakpoints::{Action, Hit, Request, Watching};
use debugger::changes::{Change, narrow};
use debugger::source::language::{LIBRARY_MARKERS, PHP, RUBY};
use debugger::source::{Place, Sources};
use host::{Result, lock};
use indexmap::IndexMap;
use serde_json::json;
use toolkit::Call;

use crate::collector::{self, Listener};
use crate::ending::{Ending, NOT_YET};
use crate::lines::Filter;
use crate::site::{Site, SiteReport};
use crate::stepped_writes;
use crate::subject::{Point, Subject};
use crate::table::{Table, Threads};

const MAX_WRITERS: usize = 12;
const MAX_WHOLE: usize = 80;
pub const UNSET: &str = "(unset)";

pub struct Writes {
    pub filter: Filter<Table>,
    expression: String,
    sources: Arc<Sources>,
    threads: Threads,
    /// How many changes each line made.
    writers: IndexMap<(PathBuf, usize), u64>,
    pub has_started: bool,
    first_value: Option<String>,
    /// A later call began with another value.
    has_other_values: bool,
    /// It stayed with what the expression named at first, though a later call may have meant something else.
    is_first_only: bool,
    /// The collector saw an object come by that it did not follow to the end.
    has_missed_object: bool,
}

/// A change of a long value as the parts that differ, since a cut cell would hide them.
fn narrowed([old, new]: &[String; 2]) -> Option<[String; 2]> {
    let changes = narrow("", Some(old), new);
    let is_narrow = new.starts_with(['.', '[']) && toolkit::text::split_outside(new, "=").is_some();
    if new.len() <= MAX_WHOLE || is_narrow || changes.iter().any(|change| !change.path.starts_with(['.', '['])) {
        return None;
    }
    let side = |value: fn(&Change) -> &str| {
        changes.iter().map(|change| format!("{}={}", change.path, value(change))).collect::<Vec<_>>().join(", ")
    };
    Some([side(|change| change.old.as_deref().unwrap_or(UNSET)), side(|change| &change.new)])
}

/// What a watch of a local leaves out in a function that calls itself, under debuggers that follow one call at a time.
fn recursion_note(site: &Site) -> Option<String> {
    let (file, function) = (&site.spot.file, site.spot.file.function_at(site.spot.line)?);
    let own_call = format!("{}(", function.name);
    let calls_itself = (file.body_start(function) + 1..=function.end).any(|line| {
        let code = file.code(line);
        code.match_indices(&own_call).any(|(at, _)| !code[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    });
    let followed = match file.language {
        language if language.has_unset_locals => "its inner calls are not watched",
        language if [&PHP, &RUBY].contains(&language) => "a call is watched only until an inner one takes over",
        _ => return None,
    };
    calls_itself.then(|| format!("If {} calls itself, {followed}. Trace the function to see each call.", function.name))
}

/// Whether an expression leads through something that may be another object in each call.
fn is_of_object(expression: &str) -> bool {
    debugger::pattern!(r"(?-u)\b(?:self|this)\b|^@\w|->").is_match(expression)
}

impl Writes {
    pub fn new(expression: &str, site: Site, sources: Arc<Sources>, limit: Option<usize>, call: &Call) -> Self {
        let columns =
            ["#", "line", "@thread", "old", "new"].map(String::from).into_iter().chain(site.columns.clone()).collect();
        let filter = Filter::new(vec![site], Table::new(columns, 3, limit, call), call);
        Self {
            filter,
            expression: expression.into(),
            sources,
            threads: Threads::default(),
            writers: IndexMap::new(),
            has_started: false,
            first_value: None,
            has_other_values: false,
            is_first_only: false,
            has_missed_object: false,
        }
    }

    /// Returns true once `until` has held.
    pub fn write(
        &mut self,
        thread: &str,
        (file, line): (&Path, usize),
        change: [String; 2],
        values: impl Iterator<Item = String>,
    ) -> bool {
        change.iter().for_each(|side| self.sources.learn_change(&self.expression, side));
        let change = narrowed(&change).unwrap_or(change);
        change.iter().for_each(|side| self.sources.learn_change(&self.expression, side));
        if let Some(sample) = self.filter.admit(0, thread, values) {
            *self.writers.entry((file.into(), line)).or_default() += 1;
            let leading = [
                sample.number.to_string(),
                format!("{}:{line}", self.sources.display(file)),
                self.threads.label(sample.thread),
            ];
            self.filter.keeper.push(leading.into_iter().chain(change).chain(sample.values).collect());
        }
        self.filter.until.is_some()
    }

    /// Which objects went unwatched, and how to get at them.
    fn objects_note(&self, starts_here: bool) -> Option<String> {
        let (site, expression) = (&self.filter.sites[0], &self.expression);
        let place = site.label();
        if self.has_missed_object && site.when.is_some() {
            Some(format!(
                "Too many objects reached {place} to watch all of them throughout, so changes may be missing. \
                Those for which `when` held were kept first."
            ))
        } else if self.has_missed_object {
            Some(format!(
                "Several objects reached {place}, and only the first one's {expression} was watched. \
                Pick another with `when`, such as a test of its name or id."
            ))
        } else if self.is_first_only && !starts_here && is_of_object(expression) {
            Some(format!(
                "Only the first object to reach {place} was watched. For another, stop there with start_debugging \
                and a condition, then trace `watch` with no `at`."
            ))
        } else {
            None
        }
    }

    /// The lines that wrote, with their source.
    pub fn writers(&self) -> Vec<SiteReport> {
        let report = |((file, line), hits): (&(PathBuf, usize), &u64)| {
            let code = self.sources.read(file).map(|source| source.line(*line).trim().into()).unwrap_or_default();
            SiteReport { file: self.sources.display(file), line: *line, code, moved_from: None, hits: *hits }
        };
        self.writers.iter().take(MAX_WRITERS).map(report).collect()
    }
}

impl Listener for Writes {
    fn record(&mut self, kind: &str, fields: &mut dyn Iterator<Item = &str>) -> bool {
        self.has_started = true;
        self.has_missed_object |= kind == "M";
        if kind == "A" {
            let value = fields.next().unwrap_or_default();
            self.sources.secrets.learn_value(&self.expression, value);
            self.has_other_values |= self.first_value.get_or_insert_with(|| value.into()) != value;
        }
        let [Some(thread), Some(file), Some(line), Some(old), Some(new)] = std::array::from_fn(|_| fields.next())
        else {
            return false;
        };
        kind == "W"
            && self.write(
                thread,
                (file.as_ref(), line.parse().unwrap_or(0)),
                [old.into(), new.into()],
                fields.map(String::from),
            )
    }
}

/// With `starts_here`, the watch begins where an open debug session stands.
pub async fn record(
    subject: Subject,
    writes: &Arc<Mutex<Writes>>,
    starts_here: bool,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<Ending> {
    let (site, expression) = {
        let writes = lock(writes);
        (writes.filter.sites[0].clone(), writes.expression.clone())
    };
    let mut caveat = None;
    let mut ending = if subject.has_collector() {
        let order =
            json!({ "mode": "watch", "watch": expression, "sites": [site.order()], "libraries": LIBRARY_MARKERS });
        collector::collect(subject.program(), order, writes.clone(), timeout_ms).await?
    } else if !starts_here && !subject.has_watches(call).await? {
        stepped_writes::record(subject, writes, (&site, &expression), call, timeout_ms).await?
    } else {
        let shared = writes.clone();
        let sink = Arc::new(move |hit: Hit| {
            let Some(write) = hit.write else { return false };
            let threads = write.threads.iter().chain(hit.thread.iter().filter(|_| write.threads.is_empty()));
            let thread = threads.map(i64::to_string).collect::<Vec<_>>().join("|");
            let file = write.file.unwrap_or("?".into());
            lock(&shared).write(&thread, (&file, write.line), [write.old, write.new], hit.values.into_iter())
        });
        let point = Point {
            place: (!starts_here).then(|| Place::Source(site.spot.clone())),
            request: Request {
                at: (!starts_here).then(|| site.label()),
                watch: Some(expression.clone()),
                ..Request::default()
            },
            action: Action::Record { expressions: site.expressions(), guards: site.guards(), sink, may_stop: true },
        };
        let instrumented = subject.instrument(vec![point], call, timeout_ms).await?;
        let phase = instrumented.run_through(debugger::deadline(timeout_ms)).await?;
        {
            let (mut writes, watching) = (lock(writes), instrumented.watching());
            // The processor watches an address, wherever a pointer leads later.
            let is_native_path =
                instrumented.run.program.language.has_unset_locals && expression.contains(['.', '>', '[', '*']);
            caveat = recursion_note(&site).filter(|_| watching == Watching::Local);
            writes.has_started = watching != Watching::No;
            writes.is_first_only = watching == Watching::Lasting || is_native_path;
        }
        let was_refused = instrumented.watching() == Watching::Failed && lock(writes).filter.reached[0] == 0;
        let ending = instrumented.finish(&phase).await?;
        if was_refused {
            return Err(host::Problem::plain(ending.notes.join(" ")));
        }
        ending
    };
    let writes = lock(writes);
    ending.notes.extend(writes.filter.notes());
    let objects_note = writes.objects_note(starts_here).filter(|_| writes.has_started);
    if !writes.has_started {
        ending.notes.push(format!("The watch never began: {} was not reached.", site.label()));
        ending.notes.extend((ending.state == "running").then(|| NOT_YET.into()));
    } else if writes.filter.reached[0] == 0 && ending.notes.is_empty() {
        ending.notes.push(match writes.first_value.as_ref().filter(|_| !writes.has_other_values) {
            Some(value) if value.starts_with("<error") => format!("{expression} never had a value: {value}"),
            _ if writes.is_first_only && objects_note.is_none() => format!(
                "Only what {expression} named when {} was first reached was watched, and no change to that was seen.",
                site.label()
            ),
            Some(value) => format!("{expression} stayed {value}"),
            None => format!("No line was seen to change {expression} from {} on, if it had a value.", site.label()),
        });
    }
    ending.notes.extend(objects_note.into_iter().chain(caveat));
    Ok(ending)
}
