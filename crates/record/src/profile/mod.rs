//! `profile`: where CPU time goes, or memory is held. A collector or the adapter's own profiler samples from inside;
//! anything else is sampled by pausing it.

mod report;
mod sampling;
mod tally;

use std::sync::{Arc, Mutex};

use debugger::session::Sessions;
use debugger::target::{Program, Target};
use host::{Result, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolkit::{Call, Effect, Tool};

use crate::collector;
use crate::ending::Ending;
use crate::subject::Subject;
use report::ProfileReport;
use sampling::sample_by_adapter;
use tally::Tally;

const DEFAULT_DURATION_MS: u64 = 10_000;
/// Added to that under jest and vitest, which compile the project first.
const RUNNER_START_MS: u64 = 10_000;
const FEW_SAMPLES: u64 = 30;
const OUT_OF_TIME: &str = "still running, so ended (raise durationMs for more)";
const NEVER_BEGAN: &str = "Time ran out before any of the project's code was sampled. Raise durationMs.";

pub struct Profile(pub Arc<Sessions>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    #[default]
    Cpu,
    Memory,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    #[serde(flatten)]
    target: Target,
    /// Default cpu. memory is for Python and Node.
    #[serde(default)]
    kind: Kind,
    /// The longest that the program is sampled for. Default 10000; under jest or vitest 20000.
    #[schemars(extend("x-alias" = "timeoutMs"))]
    duration_ms: Option<u64>,
    /// Sample this open debug session, in place of a target.
    session_id: Option<String>,
}

impl Tool for Profile {
    const NAME: &str = "profile";
    const DESCRIPTION: &str = "Hot functions and lines (cpu), or heaviest allocation sites (memory).";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = ProfileReport;

    async fn run(&self, args: Args, call: &Call) -> Result<ProfileReport> {
        let subject = Subject::find(args.target, args.session_id.as_deref(), &self.0, call, None).await?;
        let start_up = if is_under_runner(subject.program()) { RUNNER_START_MS } else { 0 };
        let (sources, duration) =
            (subject.program().sources.clone(), Some(args.duration_ms.unwrap_or(DEFAULT_DURATION_MS + start_up)));
        let tally = Arc::new(Mutex::new(Tally::new(sources)));
        let is_collected = subject.has_collector();
        let mut ending = if is_collected {
            let order = json!({ "mode": "profile", "kind": args.kind });
            collector::collect(subject.program(), order, tally.clone(), duration).await?
        } else {
            sample_by_adapter(subject, args.kind, &tally, call, duration).await?
        };
        if ending.outcome == Ending::timed_out(false).outcome {
            ending.outcome = OUT_OF_TIME.into();
        }
        let tally = lock(&tally);
        let never_began = ending.notes.iter().any(|note| note == NEVER_BEGAN);
        if args.kind == Kind::Cpu && tally.samples < FEW_SAMPLES && !never_began {
            ending.notes.push("That is too few samples to rely on: the program was brief, or mostly waited.".into());
        } else if args.kind == Kind::Cpu && is_collected {
            ending.notes.push("Python can charge a line's time to the lines that run just after it.".into());
        }
        Ok(ProfileReport::of(&tally, args.kind, ending))
    }
}

fn is_under_runner(program: &Program) -> bool {
    program.tags.iter().any(|tag| tag == "runner")
}
