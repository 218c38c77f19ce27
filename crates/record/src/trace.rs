//! `trace`: at lines, at functions, or of a watched value.

use std::sync::{Arc, Mutex};

use debugger::run::{CALLS_MISSED, JOINT_WRITES};
use debugger::session::Sessions;
use debugger::source::Place;
use debugger::target::Target;
use host::{Problem, Result, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::{Call, Effect, Report, Tool, text};

use crate::calls::{self, CallsReport, Follower, Stories};
use crate::ending::{Ending, NOT_YET};
use crate::lines::{self, Filter};
use crate::site::{Kind, Question, SiteReport};
use crate::subject::Subject;
use crate::table::{Rows, TableReport};
use crate::writes::{self, Writes};

pub struct Trace(pub Arc<Sessions>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    #[serde(flatten)]
    target: Target,
    /// A line or a function: `file:12`, `file:text on the line`, `name` or `file:name`.
    #[schemars(extend("x-many" = true))]
    at: Option<String>,
    /// More lines, or more functions, recorded in true order with the first.
    #[serde(default)]
    also_at: Vec<String>,
    /// A variable, field or element whose every change to list. `at` says where it is in scope.
    watch: Option<String>,
    /// Expressions to read before the line runs; default, the variables that it mentions. At a function, more to follow.
    #[serde(default)]
    #[schemars(extend("x-commas" = true))]
    show: Vec<String>,
    /// Keep only the hits, calls or changes where this holds.
    when: Option<String>,
    /// End at the first where this holds, and show what leads to it.
    until: Option<String>,
    /// The most rows to show, or calls to show. All are counted.
    limit: Option<usize>,
    /// Record in this open debug session, in place of a target.
    session_id: Option<String>,
    /// How long the program may run. Default 20000.
    timeout_ms: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TraceReport {
    /// What is counted: hit, call or change.
    unit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    watch: Option<String>,
    /// Where the watch began.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// For a watch, the lines that wrote.
    at: Vec<SiteReport>,
    /// How many there were before `when`.
    reached: u64,
    #[serde(flatten)]
    table: TableReport,
    #[serde(flatten)]
    calls: CallsReport,
    /// Given when `until` was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Until>,
    #[serde(flatten)]
    ending: Ending,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Until {
    held: bool,
    /// With `hit_count`, the breakpoint that stops there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hit_count: Option<u64>,
}

impl TraceReport {
    fn new<K>(unit: &str, filter: &Filter<K>, mut ending: Ending) -> Self {
        if ending.state == "running" && unit != "change" && filter.reached.iter().all(|hits| *hits == 0) {
            ending.notes.push(NOT_YET.into());
        }
        let (at, hit_count) = filter.until.map(|(site, hit)| (filter.sites[site].location(), hit)).unzip();
        Self {
            unit: unit.into(),
            at: filter.sites.iter().zip(&filter.reached).map(|(site, hits)| site.report(*hits)).collect(),
            reached: filter.reached.iter().sum(),
            until: filter.sites.iter().any(|site| site.until.is_some()).then_some(Until {
                held: at.is_some(),
                at,
                hit_count,
            }),
            ending,
            ..Self::default()
        }
    }
}

impl Report for TraceReport {
    fn shorten(&mut self) {
        self.table.shorten();
        self.calls.shorten();
        self.ending.shorten();
    }

    fn shrink(&mut self) -> bool {
        self.calls.shrink()
    }

    fn render(&self) -> String {
        let unit = self.unit.as_str();
        let count = match (self.table.hits, self.reached) {
            (0, 0) if self.ending.state == "running" => format!("no {unit} in that time"),
            (0, 0) if self.ending.notes.iter().any(|note| note.ends_with(CALLS_MISSED)) => "no call seen".into(),
            (0, 0) if unit == "hit" => "never hit".into(),
            (0, 0) if unit == "call" => "never called".into(),
            (kept, all) if kept == all => text::count(all, unit),
            (kept, all) => format!("{kept} of {}", text::count(all, unit)),
        };
        let is_least = self.table.hits == self.reached && self.ending.notes.iter().any(|note| note == JOINT_WRITES);
        let count = if is_least { format!("at least {count}") } else { count };
        let each = || {
            self.at
                .iter()
                .map(|site| format!("{}   {}\n", site.echo(), text::count(site.hits, unit)))
                .collect::<String>()
        };
        let mut reply = match (&self.watch, self.at.as_slice()) {
            (Some(watch), _) => format!(
                "{watch}, from {}: {count}, {}\n{}",
                self.from.as_deref().unwrap_or_default(),
                self.ending.outcome,
                each()
            ),
            (None, [one]) => format!("{}   {count}, {}\n", one.echo(), self.ending.outcome),
            (None, _) => format!("{}{count}, {}\n", each(), self.ending.outcome),
        };
        reply += &(self.table.render() + &self.calls.render(self.reached));
        match &self.until {
            Some(Until { at: Some(at), hit_count: Some(hit), .. }) => {
                let watch = self.watch.as_ref().map_or(String::new(), |watch| format!("watch {watch}, "));
                reply += &format!("until held at {unit} {hit}; to stop there: {watch}at {at}, hitCount {hit}\n");
            }
            Some(_) => reply += "until never held\n",
            None => {}
        }
        reply + &self.ending.footer()
    }
}

impl Tool for Trace {
    const NAME: &str = "trace";
    const DESCRIPTION: &str = "Run a program or test and get values over time in one call; use it first. at a line: a row per hit of show \
        (default: the line's variables). at a function: each call's arguments, lines run, changes and result. watch: each write, \
        with line, old and new. when filters; until ends at the first hit where it holds.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = TraceReport;

    async fn run(&self, args: Args, call: &Call) -> Result<TraceReport> {
        let Args { target, at, also_at, watch, show, when, until, limit, session_id, timeout_ms } = args;
        let locations: Vec<String> = at.iter().flat_map(|at| at.lines()).map(Into::into).chain(also_at).collect();
        match (&watch, locations.len()) {
            (None, 0) => {
                return Err(Problem::new(
                    "trace needs `at` or `watch`",
                    "Give a line (file:12 or file:text on the line) or a function.",
                ));
            }
            (Some(_), 2..) => {
                return Err(Problem::new("A watch takes one location", "Give one where the expression is in scope."));
            }
            _ => {}
        }
        let target = Target { hint: locations.first().cloned(), ..target };
        let subject = Subject::find(target, session_id.as_deref(), &self.0, call, timeout_ms).await?;
        let question = Question { locations, show, when, until };
        if let Some(watch) = watch {
            return trace_writes(subject, watch, &question, limit, call, timeout_ms).await;
        }
        let sites = question.sites(subject.program())?;
        match Kind::of(&sites)? {
            Kind::Lines => {
                let filter = Arc::new(Mutex::new(Filter::new(sites.clone(), Rows::new(&sites, limit, call), call)));
                let ending = lines::sample(subject, &filter, call, timeout_ms).await?;
                let mut filter = lock(&filter);
                let report = TraceReport::new("hit", &filter, ending);
                let has_ended = filter.until.is_some();
                Ok(TraceReport { table: filter.keeper.table.report(question.show.is_empty(), has_ended), ..report })
            }
            Kind::Calls => {
                let follower = Arc::new(Mutex::new(Follower::new(sites.clone(), Stories::new(&sites, limit), call)));
                let ending = calls::follow(subject, &follower, call, timeout_ms).await?;
                let filter = &mut lock(&follower).filter;
                let report = TraceReport::new("call", filter, ending);
                Ok(TraceReport {
                    table: TableReport { hits: filter.admitted, ..TableReport::default() },
                    calls: filter.keeper.report(),
                    ..report
                })
            }
        }
    }
}

async fn trace_writes(
    subject: Subject,
    watch: String,
    question: &Question,
    limit: Option<usize>,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<TraceReport> {
    let (program, here) = (subject.program(), subject.here().filter(|_| question.locations.is_empty()));
    let starts_here = here.is_some();
    let place = match here {
        Some(here) => Place::Source(here),
        None => program.locate_watch(&watch, question.locations.first().map(String::as_str))?,
    };
    let mut site = question.site(Question::require_source(place)?, program);
    site.columns = question.show.clone();
    let writes = Arc::new(Mutex::new(Writes::new(&watch, site, program.sources.clone(), limit, call)));
    let ending = writes::record(subject, &writes, starts_here, call, timeout_ms).await?;
    let mut writes = lock(&writes);
    let report = TraceReport {
        watch: Some(watch),
        from: Some(writes.filter.sites[0].label()),
        at: writes.writers(),
        ..TraceReport::new("change", &writes.filter, ending)
    };
    let has_ended = writes.filter.until.is_some();
    Ok(TraceReport { table: writes.filter.keeper.report(false, has_ended), ..report })
}
