//! `compare_runs`: records two runs the same way, and finds where they part.

mod noise;
mod parting;
mod sequence;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use debugger::target::Target;
use host::{Result, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::{Call, Effect, Report, Tool, text};

use crate::calls::{self, Follower};
use crate::ending::Ending;
use crate::lines::{self, Filter};
use crate::site::{Kind, Question};
use crate::subject::Subject;
use parting::Parting;
use sequence::Sequence;

pub struct CompareRuns;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Other {
    /// In place of the first run's.
    program: Option<String>,
    /// In place of the first run's.
    args: Option<Vec<String>>,
    /// Added to the first run's.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// In place of the first run's.
    stdin: Option<String>,
    /// In place of the first run's.
    test_name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    #[serde(flatten)]
    target: Target,
    /// A function, to compare its path and variables, or a line. Default: every function of the program's file.
    #[schemars(extend("x-many" = true))]
    at: Option<String>,
    /// Compare only these expressions.
    #[serde(default)]
    #[schemars(extend("x-commas" = true))]
    show: Vec<String>,
    /// What is different in the other run.
    other: Other,
    /// How long each run may take. Default 20000.
    timeout_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    differs: bool,
    /// The first value that differs and the first branch, in order. A value after the branch is not looked for.
    /// If both runs take both ways of that branch at some time, the first way that only one takes follows.
    partings: Vec<Parting>,
    /// How many hits or steps both runs have in common.
    compared: usize,
    first_run: Ending,
    other_run: Ending,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl Report for Comparison {
    fn shorten(&mut self) {
        self.partings.iter_mut().for_each(Parting::shorten);
        [&mut self.first_run, &mut self.other_run].into_iter().for_each(Ending::shorten);
    }

    fn render(&self) -> String {
        let late = match [&self.first_run, &self.other_run].map(|ending| ending.state == "running") {
            [true, true] => Some("both runs"),
            [true, false] => Some("the first run"),
            [false, true] => Some("the other run"),
            [false, false] => None,
        };
        let mut reply = match (self.differs, self.compared) {
            (false, 0) if late.is_some() => {
                format!("nothing to compare: {} ran out of time\n", late.unwrap_or_default())
            }
            (true, _) => {
                format!("first run vs other run\n{}", self.partings.iter().map(Parting::render).collect::<String>())
            }
            (false, 0) => "never reached in either run\n".into(),
            (false, count) => format!("no difference in {}\n", text::count(count, "step")),
        };
        for (name, ending) in [("first", &self.first_run), ("other", &self.other_run)] {
            let last_line =
                ending.output.output.lines().last().map_or(String::new(), |line| format!(", last output: {line}"));
            reply += &format!("{name} run: {}{last_line}\n", ending.outcome);
        }
        let mut notes: Vec<&String> =
            self.notes.iter().chain(&self.first_run.notes).chain(&self.other_run.notes).collect();
        notes.dedup();
        reply + &notes.iter().map(|note| format!("note: {note}\n")).collect::<String>()
    }
}

/// A file in the folder of one version stands for its copy in that of the other.
fn move_locations(locations: &mut [String], from: &str, to: &str, call: &Call) {
    let (from, to) = (Path::new(from), Path::new(to));
    let moved = |location: &str| {
        let (file, place) = location.split_once(':').filter(|_| from.file_name() == to.file_name())?;
        let copy = to.parent()?.join(Path::new(file).strip_prefix(from.parent()?).ok()?);
        call.existing(&copy.to_string_lossy()).map(|_| format!("{}:{place}", copy.display()))
    };
    for location in locations {
        *location = moved(location).unwrap_or(std::mem::take(location));
    }
}

impl Tool for CompareRuns {
    const NAME: &str = "compare_runs";
    const DESCRIPTION: &str = "Run a good and a bad input (other) and get the first value and branch where they part, in the function or at the line `at`.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = Comparison;

    async fn run(&self, args: Args, call: &Call) -> Result<Comparison> {
        let Args { mut target, at, show, other, timeout_ms } = args;
        if target.pid.is_some() || target.connect.is_some() {
            return Err(host::Problem::new("compare_runs starts its two runs, so it cannot attach", "Pass `program`."));
        }
        // Otherwise Python's sets come in another order in each run.
        target
            .env
            .entry("PYTHONHASHSEED".into())
            .or_insert_with(|| call.env.get("PYTHONHASHSEED").cloned().unwrap_or("0".into()));
        let mut second = target.clone();
        second.env.extend(other.env);
        (second.program, second.args) = (other.program.or(second.program), other.args.unwrap_or(second.args));
        (second.stdin, second.test_name) = (other.stdin.or(second.stdin), other.test_name.or(second.test_name));

        let mut question = Question {
            locations: at.iter().flat_map(|at| at.lines()).map(Into::into).collect(),
            show,
            ..Question::default()
        };
        let mut other_question = question.clone();
        // With two versions of a program, a location in the one means the same place in the other.
        if let Some((first, second)) =
            target.program.as_ref().zip(second.program.as_ref()).filter(|(first, second)| first != second)
        {
            for location in &mut other_question.locations {
                if let Some((_, place)) = location.split_once(':').filter(|(file, _)| Path::new(first).ends_with(file))
                {
                    *location = format!("{second}:{place}");
                }
            }
            move_locations(&mut question.locations, second, first, call);
            move_locations(&mut other_question.locations, first, second, call);
        }
        let (first, first_run) = record(target, &question, call, timeout_ms).await?;
        let (other, other_run) = record(second, &other_question, call, timeout_ms).await?;
        let is_partial = |sequence: &Sequence, ending: &Ending| sequence.is_cut || ending.state == "running";
        let (partings, compared) = parting::find(
            [&first, &other],
            [is_partial(&first, &first_run), is_partial(&other, &other_run)],
            &question.show,
        );
        let is_open_ended = partings.is_empty() && (is_partial(&first, &first_run) || is_partial(&other, &other_run));
        let is_long = |sequence: &Sequence| {
            sequence.points.iter().flat_map(|point| &point.changes).any(|(_, value)| value.contains('…'))
        };
        let in_part = (partings.is_empty() && is_long(&first))
            .then(|| "Long values were compared only in part. To compare one whole, `show` its hash or sum.".into());
        let notes = is_open_ended
            .then(|| "A recording ended early, so the runs may part later. Narrow `at`, or raise timeoutMs.".into());
        Ok(Comparison {
            differs: !partings.is_empty(),
            partings,
            compared,
            first_run,
            other_run,
            notes: notes.into_iter().chain(in_part).collect(),
        })
    }
}

async fn record(
    target: Target,
    question: &Question,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<(Sequence, Ending)> {
    let subject = Subject::fresh(target, call, timeout_ms).await?;
    let sites = if question.locations.is_empty() {
        question.every_function(subject.program())?
    } else {
        question.sites(subject.program())?
    };
    let sequence = Sequence::new(sites.clone());
    let take = |sequence: &mut Sequence| std::mem::replace(sequence, Sequence::new(Vec::new())).by_thread();
    match Kind::of(&sites)? {
        Kind::Lines => {
            let filter = Arc::new(Mutex::new(Filter::new(sites, sequence, call)));
            let ending = lines::sample(subject, &filter, call, timeout_ms).await?;
            Ok((take(&mut lock(&filter).keeper), ending))
        }
        Kind::Calls => {
            let follower = Arc::new(Mutex::new(Follower::new(sites, sequence, call)));
            let ending = calls::follow(subject, &follower, call, timeout_ms).await?;
            let mut follower = lock(&follower);
            let mut sequence = take(&mut follower.filter.keeper);
            sequence.is_cut |= sequence.calls < follower.filter.reached.iter().sum();
            Ok((sequence, ending))
        }
    }
}
