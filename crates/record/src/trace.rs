//! `trace`.

use std::sync::{Arc, Mutex};

use debugger::session::Sessions;
use debugger::target::Target;
use host::{Problem, Result, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::{Call, Effect, Report, Tool, text};

use crate::ending::Ending;
use crate::lines::{self, Filter, Keeper, Sample};
use crate::site::{Question, Site, SiteReport};
use crate::subject::Subject;
use crate::table::{Table, TableReport};

pub struct Trace(pub Arc<Sessions>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    #[serde(flatten)]
    target: Target,
    /// A line or a function: `file:12`, `file:text on the line`, `name` or `file:name`.
    #[schemars(extend("x-many" = true))]
    at: Option<String>,
    /// More locations, recorded in true order with the first.
    #[serde(default)]
    also_at: Vec<String>,
    /// Expressions to read before the line runs. Default: the variables that it mentions.
    #[serde(default)]
    #[schemars(extend("x-commas" = true))]
    show: Vec<String>,
    /// Keep only the hits, or calls, where this holds.
    when: Option<String>,
    /// End at the first hit where this holds, and show the rows that lead to it.
    until: Option<String>,
    /// The most rows or calls to show. All are counted.
    limit: Option<usize>,
    /// Record in this open debug session, in place of a target.
    session_id: Option<String>,
    /// How long the program may run. Default 20000.
    timeout_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceReport {
    at: Vec<SiteReport>,
    #[serde(flatten)]
    table: TableReport,
    /// Given when `until` was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<Until>,
    #[serde(flatten)]
    ending: Ending,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Until {
    held: bool,
    /// With `hit_count`, the breakpoint that stops at that hit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hit_count: Option<u64>,
}

impl Report for TraceReport {
    fn shorten(&mut self) {
        self.table.shorten();
        self.ending.shorten();
    }

    fn render(&self) -> String {
        let reached: u64 = self.at.iter().map(|site| site.hits).sum();
        let hits = match self.table.hits {
            0 if reached == 0 => "never hit".into(),
            hits if hits == reached => text::count(hits, "hit"),
            hits => format!("{hits} of {}", text::count(reached, "hit")),
        };
        let mut reply = match self.at.as_slice() {
            [one] => format!("{}   ", one.echo()),
            several => {
                several.iter().map(|site| format!("{}   {}\n", site.echo(), text::count(site.hits, "hit"))).collect()
            }
        };
        reply += &format!("{hits}, {}\n{}", self.ending.outcome, self.table.render());
        match &self.until {
            Some(Until { at: Some(at), hit_count: Some(hit), .. }) => {
                reply += &format!("until held at hit {hit}; to stop there: at {at}, hitCount {hit}\n")
            }
            Some(_) => reply += "until never held\n",
            None => {}
        }
        reply + &self.ending.footer()
    }
}

/// Lays the samples of all sites into one table.
struct Rows {
    table: Option<Table>,
    /// For each site, its label and the table column of each of its values.
    layout: Vec<(String, Vec<usize>)>,
    width: usize,
    main_process: Option<String>,
}

const LEADING: [&str; 3] = ["#", "@", "@thread"];

impl Rows {
    fn new(sites: &[Site], limit: Option<usize>, call: &Call) -> Self {
        let mut columns: Vec<String> = LEADING.map(String::from).into();
        let mut place = |name: &String| {
            columns.iter().position(|known| known == name).unwrap_or_else(|| {
                columns.push(name.clone());
                columns.len() - 1
            })
        };
        let label = |site: &Site| if sites.len() > 1 { site.label() } else { String::new() };
        let layout = sites.iter().map(|site| (label(site), site.columns.iter().map(&mut place).collect())).collect();
        Self {
            layout,
            width: columns.len(),
            table: Some(Table::new(columns, LEADING.len(), limit, call)),
            main_process: None,
        }
    }
}

impl Keeper for Rows {
    fn keep(&mut self, sample: Sample) {
        let (label, places) = &self.layout[sample.site];
        let mut row = vec![String::new(); self.width];
        // A collector gives "PID NAME". The first process needs no pid.
        let thread = match sample.thread.split_once(' ') {
            Some((pid, name)) if pid == self.main_process.get_or_insert_with(|| pid.into()) => name.into(),
            _ => sample.thread,
        };
        (row[0], row[1], row[2]) = (sample.number.to_string(), label.clone(), thread);
        places.iter().zip(sample.values).for_each(|(place, value)| row[*place] = value);
        self.table.iter_mut().zip([row]).for_each(|(table, row)| table.push(row));
    }
}

impl Tool for Trace {
    const NAME: &str = "trace";
    const DESCRIPTION: &str = "Run a program and get values over time in one call; use it first. at a line: a row per hit of show \
        (default: the line's variables). when filters; until ends at the first hit where it holds.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = TraceReport;

    async fn run(&self, args: Args, call: &Call) -> Result<TraceReport> {
        let locations: Vec<String> =
            args.at.iter().flat_map(|at| at.lines()).map(Into::into).chain(args.also_at).collect();
        if locations.is_empty() {
            return Err(Problem::new(
                "trace needs `at`",
                "Give a line (file:12 or file:text on the line) or a function.",
            ));
        }
        let subject = Subject::find(args.target, args.session_id.as_deref(), &self.0, call, args.timeout_ms).await?;
        let question = Question { locations, show: args.show, when: args.when, until: args.until };
        let sites = question.sites(subject.program())?;
        let rows = Rows::new(&sites, args.limit, call);
        let filter = Arc::new(Mutex::new(Filter::new(sites, rows, call)));
        let ending = lines::sample(subject, &filter, call, args.timeout_ms).await?;

        let mut filter = lock(&filter);
        let mut table = filter.keeper.table.take().ok_or_else(|| Problem::plain("The table has gone"))?;
        if filter.until.is_some() {
            table.lead_up_to_end();
        }
        let held = filter.until.map(|(site, hit)| (filter.sites[site].label(), hit)).unzip();
        Ok(TraceReport {
            at: filter.sites.iter().zip(&filter.reached).map(|(site, hits)| site.report(*hits)).collect(),
            table: table.report(question.show.is_empty()),
            until: question.until.map(|_| Until { held: held.0.is_some(), at: held.0, hit_count: held.1 }),
            ending,
        })
    }
}
