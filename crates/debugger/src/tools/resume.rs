//! `resume`.

use std::sync::Arc;

use host::{Problem, Result, lock};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;
use toolkit::{Call, Effect, Tool};

use crate::breakpoints::{Action, Breakpoints};
use crate::deadline;
use crate::run::{Phase, Run, Step};
use crate::session::{Session, Sessions};
use crate::snapshot::Snapshot;
use crate::target::Program;

pub struct Resume(pub Arc<Sessions>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Move {
    #[default]
    Continue,
    Over,
    Into,
    Out,
    Pause,
    Restart,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Needed when several debug sessions are open.
    pub session_id: Option<String>,
    /// Default continue. into skips libraries. restart builds again and keeps the breakpoints.
    #[serde(default)]
    pub action: Move,
    /// Run to this location.
    pub to: Option<String>,
    /// Do it this many times. A crash ends it early, and a breakpoint ends a series of steps.
    pub count: Option<u32>,
    /// More expressions to read at the stop.
    #[serde(default)]
    #[schemars(extend("x-commas" = true))]
    pub show: Vec<String>,
    /// The number of the stop to move from. If the program has left it, nothing moves, so a call is safe to repeat.
    pub from_stop: Option<u64>,
    /// How long to wait for a stop. Default 20000.
    pub timeout_ms: Option<u64>,
}

impl Tool for Resume {
    const NAME: &str = "resume";
    const DESCRIPTION: &str =
        "Continue, step (count times), run to a location, pause or restart; returns the next stop with what changed.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = Snapshot;

    async fn run(&self, args: Args, _: &Call) -> Result<Snapshot> {
        let session = self.0.get(args.session_id.as_deref())?;
        session.run().refuse_if_frozen()?;
        if args.to.is_some() && !matches!(args.action, Move::Continue | Move::Restart) {
            return Err(Problem::new("`to` goes with action continue or restart", "Leave out one of them."));
        }
        if args.action == Move::Restart {
            let mut notes = Vec::new();
            let extra = |program: &Program, breakpoints: &mut Breakpoints| {
                notes = self.0.standing.apply(program, breakpoints);
                args.aim(program, breakpoints)
            };
            session.restart(args.timeout_ms, extra).await?;
            notes.into_iter().for_each(|note| session.run().note(note));
            let phase = session.run().wait(deadline(args.timeout_ms)).await;
            return session.snapshot(phase, &args.show).await;
        }
        let (run, deadline) = (session.run(), deadline(args.timeout_ms));
        let phase = run.phase();
        if args.is_resent(&session, &phase)? {
            run.note("The program has already left that stop, so this call moved nothing.".into());
            return session.snapshot(run.wait(deadline).await, &args.show).await;
        }
        // A stop that came while nobody was waiting has not been seen, and moving on would lose it.
        let is_news =
            matches!(&phase, Phase::Stopped(stop) if !session.has_shown(stop) && !session.is_persons_stop(stop));
        let stays = is_news && args.action == Move::Continue;
        if stays {
            run.note("Nothing moved: this stop came while no call waited. Call resume again to go on.".into());
        }
        if stays || matches!(phase, Phase::Ended(_)) {
            return session.snapshot(phase, &args.show).await;
        }
        // It stays set if this call is cancelled. A continue needs none: sent again, it waits for the same stop.
        lock(&session.seen).unanswered = args.action.step().map(|_| args.action);
        let phase = args.make_moves(&run, deadline).await.inspect_err(|_| lock(&session.seen).unanswered = None)?;
        session.snapshot(phase, &args.show).await
    }
}

impl Move {
    fn step(self) -> Option<Step> {
        match self {
            Self::Over => Some(Step::Over),
            Self::Into => Some(Step::Into),
            Self::Out => Some(Step::Out),
            Self::Continue | Self::Pause | Self::Restart => None,
        }
    }
}

impl Args {
    fn aim(&self, program: &Program, breakpoints: &mut Breakpoints) -> Result<()> {
        let place = self.to.as_deref().map(|location| program.locate(location)).transpose()?;
        place.map(|place| breakpoints.add_own(Some(place), Default::default(), Action::Arrive("arrived")));
        Ok(())
    }

    /// A client sends a call again when its reply was lost.
    fn is_resent(&self, session: &Session, phase: &Phase) -> Result<bool> {
        let is_at_last = matches!(phase, Phase::Stopped(stop) if session.has_shown(stop));
        let seen = lock(&session.seen);
        match self.from_stop.filter(|_| self.action != Move::Pause) {
            Some(from) if !(1..=seen.stops).contains(&from) => Err(Problem::new(
                format!("There has been no stop {from}, so nothing moved"),
                "Pass the number that the last reply gave, or leave out fromStop.",
            )),
            Some(from) => Ok(from < seen.stops || !is_at_last),
            None => Ok(seen.unanswered == Some(self.action)),
        }
    }

    async fn make_moves(&self, run: &Run, deadline: Instant) -> Result<Phase> {
        let (mut phase, count) = (run.phase(), self.count.unwrap_or(1).max(1));
        for done in 1..=count {
            self.aim(&run.program, &mut lock(&run.breakpoints))?;
            if self.to.is_some() {
                run.place_breakpoints().await?;
            }
            phase = match self.action.step() {
                Some(step) => run.step(step, deadline).await?,
                None if self.action == Move::Pause => run.pause_in_project(deadline).await?,
                None => run.proceed(deadline).await?,
            };
            if self.action == Move::Pause && matches!(phase, Phase::Running) {
                run.note(
                    "It did not pause, and may be inside a system call. It stops when its own code next runs.".into(),
                );
            }
            let expected = match self.action {
                Move::Continue if self.to.is_some() => "arrived",
                Move::Continue => "breakpoint",
                _ => "step",
            };
            if !matches!(&phase, Phase::Stopped(stop) if stop.reason == expected || expected == "breakpoint" && !stop.breakpoints.is_empty())
            {
                if done < count && self.action != Move::Pause {
                    run.note(format!("That was move {done} of {count}."));
                }
                if let (Some(to), Phase::Ended(_)) = (&self.to, &phase) {
                    run.note(format!("{to} was never reached."));
                }
                break;
            }
        }
        Ok(phase)
    }
}
