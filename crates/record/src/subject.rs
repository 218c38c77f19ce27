//! What a tool records: a program that it starts and ends itself, or one that is open in a debug session.

use std::sync::{Arc, Mutex};

use debugger::adapter::Adapter;
use debugger::breakpoints::{Action, Breakpoints, Request, Watching};
use debugger::run::{Launched, Phase};
use debugger::session::{Session, Sessions};
use debugger::source::language::{DART, JAVA, JAVASCRIPT, PYTHON, RUST};
use debugger::source::{Place, Spot};
use debugger::target::{Program, Target};
use host::{Result, lock};
use toolkit::Call;

use crate::ending::Ending;

/// A breakpoint of a tool's own.
pub struct Point {
    pub place: Option<Place>,
    pub request: Request,
    pub action: Action,
}

impl Point {
    pub fn at(place: Place, action: Action) -> Self {
        Self { place: Some(place), request: Request::default(), action }
    }
}

pub enum Subject {
    Fresh(Box<Program>),
    Open(Arc<Session>, Arc<Launched>),
}

impl Subject {
    pub async fn find(
        target: Target,
        session_id: Option<&str>,
        sessions: &Sessions,
        call: &Call,
        timeout_ms: Option<u64>,
    ) -> Result<Self> {
        if let Some(session) = sessions.in_place_of(&target, session_id)? {
            let run = session.run();
            run.refuse_if_frozen()?;
            if session.has_ended() {
                run.stop()?;
            }
            return Ok(Self::Open(session, run));
        }
        Self::fresh(target, call, timeout_ms).await
    }

    pub async fn fresh(target: Target, call: &Call, timeout_ms: Option<u64>) -> Result<Self> {
        let program = target.prepare(call, timeout_ms).await?;
        Ok(Self::Fresh(Box::new(program)))
    }

    pub fn program(&self) -> &Program {
        match self {
            Self::Fresh(program) => program,
            Self::Open(_, run) => &run.program,
        }
    }

    /// The line at which an open debug session is stopped.
    pub fn here(&self) -> Option<Spot> {
        let Self::Open(_, run) = self else { return None };
        let stop = run.stop().ok()?;
        let frame = *stop.shown().first()?;
        Some(Spot {
            file: run.program.sources.read(frame.file.as_ref()?).ok()?,
            line: frame.line,
            moved_from: None,
            function: None,
        })
    }

    pub fn has_collector(&self) -> bool {
        matches!(self, Self::Fresh(program) if program.takes_collector())
    }

    pub async fn has_watches(&self, call: &Call) -> Result<bool> {
        let target = &self.program().target;
        let (name, path) = (target.adapter.as_deref(), target.adapter_path.as_deref());
        Ok(match self {
            Self::Fresh(program) => Adapter::choose(name, path, program, call).await?.profile.watch.is_some(),
            Self::Open(_, run) => run.adapter.profile.watch.is_some(),
        })
    }

    /// Puts breakpoints of the tool's own into the program, starting it if need be.
    pub async fn instrument(self, points: Vec<Point>, call: &Call, timeout_ms: Option<u64>) -> Result<Instrumented> {
        let add = |breakpoints: &mut Breakpoints| {
            points.into_iter().map(|point| breakpoints.add_own(point.place, point.request, point.action)).collect()
        };
        match self {
            Self::Fresh(program) => {
                let mut breakpoints = Breakpoints::default();
                let ids = add(&mut breakpoints);
                let run = Arc::new(program.launch(breakpoints, false, call, timeout_ms).await?);
                Ok(Instrumented { run, session: None, ids, failure: Mutex::default() })
            }
            Self::Open(session, run) => {
                let ids = add(&mut lock(&run.breakpoints));
                let instrumented = Instrumented { run, session: Some(session), ids, failure: Mutex::default() };
                instrumented.run.start_watches_here().await?;
                instrumented.run.place_breakpoints().await?;
                Ok(instrumented)
            }
        }
    }
}

pub struct Instrumented {
    pub run: Arc<Launched>,
    session: Option<Arc<Session>>,
    ids: Vec<u32>,
    /// The last failure that was passed, with its description.
    failure: Mutex<Option<(Option<String>, Ending)>>,
}

impl Drop for Instrumented {
    /// A cancelled call must not leave its breakpoints in a debug session.
    fn drop(&mut self) {
        lock(&self.run.breakpoints).all.retain(|wanted| !self.ids.contains(&wanted.id));
        if self.session.is_some() {
            let run = self.run.clone();
            tokio::spawn(async move { run.place_breakpoints().await });
        }
    }
}

/// Says so where the hits of a line could be taken for the rounds of its loop.
fn loop_note(spot: &Spot) -> Option<String> {
    let (file, line) = (&spot.file, spot.line);
    if spot.function.is_some() || file.language == &PYTHON {
        None
    } else if file.holds_whole_loop(line) {
        Some(format!(
            "The loop on line {line} has its body on that line, so its hits do not count its rounds. To trace each round, give the body a line of its own."
        ))
    } else {
        let is_hit_each_round =
            file.code(line).starts_with("while") && [&RUST, &JAVASCRIPT, &JAVA, &DART].contains(&file.language);
        (file.is_loop(line) && !is_hit_each_round).then(|| {
            "A loop's first line may be hit only as the loop begins. For each round, trace a line of its body.".into()
        })
    }
}

impl Instrumented {
    /// Lets the program go, to its first stop.
    pub async fn begin(&self, deadline: tokio::time::Instant) -> Result<Phase> {
        if self.session.is_some() { self.run.proceed(deadline).await } else { Ok(self.run.wait(deadline).await) }
    }

    /// Lets the program go to its end, or to a stop that was asked for.
    pub async fn run_through(&self, deadline: tokio::time::Instant) -> Result<Phase> {
        let mut phase = self.begin(deadline).await?;
        while self.passes_failure(&phase) {
            phase = self.run.proceed(deadline).await?;
        }
        Ok(phase)
    }

    /// A program of the tool's own goes on from a panic or a signal, since it may well handle it. The place is kept.
    pub fn passes_failure(&self, phase: &Phase) -> bool {
        let Phase::Stopped(stop) = phase else { return false };
        let is_passed = self.session.is_none() && stop.is_failure();
        // A runtime may throw the same error again from its own code, as an event loop does.
        let is_rethrown = !stop.stack.has_project()
            && lock(&self.failure).as_ref().is_some_and(|(detail, _)| detail.is_some() && *detail == stop.detail);
        if is_passed && !is_rethrown {
            // What was printed just before says more than the clean-up that follows.
            let mut failure = Ending::of(&self.run, phase, false);
            failure.add_output(&self.run.output, 0);
            *lock(&self.failure) = Some((stop.detail.clone(), failure));
        }
        is_passed
    }

    /// Lets the debugger pass the breakpoints without a stop. One that has had no hit may prove to be misplaced.
    pub async fn cease_stopping(&self) -> Result<()> {
        for wanted in lock(&self.run.breakpoints).all.iter_mut().filter(|wanted| self.ids.contains(&wanted.id)) {
            if let Action::Record { may_stop, .. } = &mut wanted.action {
                *may_stop &= wanted.hits == 0;
            }
        }
        self.run.place_breakpoints().await
    }

    pub fn watching(&self) -> Watching {
        let breakpoints = lock(&self.run.breakpoints);
        let own = breakpoints.all.iter().find(|wanted| self.ids.contains(&wanted.id));
        own.map_or(Watching::No, |wanted| wanted.watching)
    }

    /// Ends a program that the tool started, and leaves a debug session as it stands.
    pub async fn finish(self, phase: &Phase) -> Result<Ending> {
        let run = &self.run;
        run.program.check_test_name()?;
        run.flush_records().await;
        let mut ending = Ending::of(run, phase, self.session.is_some());
        if self.session.is_none() && run.program.start.is_attached() && ending.state != "exited" {
            (ending.state, ending.outcome) = ("running".into(), "detached, and left running".into());
        }
        ending.notes.extend(run.take_notes());
        for wanted in lock(&run.breakpoints)
            .all
            .iter()
            .filter(|wanted| self.ids.contains(&wanted.id) && wanted.watching == Watching::No)
        {
            let report = wanted.report(&run.program);
            ending.notes.extend(report.pending().map(|pending| format!("{} stayed {pending}", report.at)));
            let is_compiled = run.program.language.has_unset_locals;
            if is_compiled && wanted.hits == 0 && !run.program.is_unoptimised {
                ending
                    .notes
                    .push(format!("If the binary is optimised, {} may have been inlined or removed.", report.at));
            }
            ending.notes.extend(wanted.spot().filter(|_| wanted.hits > 0).and_then(loop_note));
            if wanted.spot().is_some_and(|spot| Some(spot.line) != report.line) {
                ending
                    .notes
                    .push(format!("The debugger cannot stop as that line starts, so it used {}", report.echo()));
            }
        }
        match &self.session {
            Some(session) => {
                let mut seen = lock(&session.seen);
                seen.output_cursor = ending.add_output(&run.output, seen.output_cursor);
                if let Phase::Stopped(stop) = phase {
                    seen.show(stop);
                }
            }
            None => {
                ending.add_output(&run.output, 0);
                if let Some((_, failure)) =
                    lock(&self.failure).take().filter(|_| ending.state == "exited" && ending.exit_code != Some(0))
                {
                    (ending.outcome, ending.output) =
                        (format!("{}, {}", failure.outcome, ending.outcome), failure.output);
                }
                run.end().await;
            }
        }
        Ok(ending)
    }
}
