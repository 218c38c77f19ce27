//! `debug_this_crash`.

mod autonomous;
mod backtrack;
mod baseline;
mod candidate;
mod classify;
mod collected;
mod diagnosis;
mod dumps;
mod evidence;
mod gather;
mod instruction;
mod report;
mod rerun;
mod sanitizer;
mod suspects;
mod thrown;
mod verify;

use std::sync::Arc;

use debugger::breakpoints::Breakpoints;
use debugger::deadline;
use debugger::session::{Session, Sessions};
use debugger::source::language::{C, CPP, PHP};
use debugger::target::{Dump, Program, Target};
use host::{Problem, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use toolkit::{Call, Effect, Tool};

use autonomous::State;
use baseline::{Baseline, Inputs};
use classify::Category;
use evidence::{Evidence, Failure};
use gather::Scope;
use report::{CrashReport, Diagnosis};
use verify::{CleanRun, Tripwires, Verdict, Verification};

const BUILD_WITH_SANITIZER: &str =
    "To see the line that does the damage, build with -fsanitize=address and call again.";

pub struct DebugThisCrash(pub Arc<Sessions>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Stage {
    Diagnose,
    Verify,
    Autonomous,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Workflow {
    /// Default diagnose; verify when a baseline is given; autonomous when an agentState is.
    stage: Option<Stage>,
    /// From an earlier diagnosis.
    baseline: Option<String>,
    /// From the last autonomous reply.
    agent_state: Option<String>,
    /// How many fixes may be tried. Default 5.
    max_iterations: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    #[serde(flatten)]
    target: Target,
    #[serde(flatten)]
    dump: Dump,
    /// Diagnose this open debug session, in place of a target. It is neither moved nor run again.
    session_id: Option<String>,
    /// What counts as the project.
    #[serde(default)]
    analysis: Scope,
    /// What to do.
    #[serde(default)]
    workflow: Workflow,
    /// False forbids running the program a second time, which repeats its side effects. `fixed` needs several runs.
    rerun: Option<bool>,
    /// An adapter's name, or `dump`.
    #[schemars(extend("x-hidden" = true))]
    mode: Option<String>,
    /// The adapter that opens a core.
    #[schemars(extend("x-hidden" = true))]
    dump_adapter: Option<String>,
    /// How long each run may take. Default 20000.
    timeout_ms: Option<u64>,
}

/// One look at the program.
struct Finding {
    diagnosis: Diagnosis,
    baseline: Baseline,
    verification: Option<Verification>,
    notes: Vec<String>,
}

impl Finding {
    fn of(
        evidence: &Evidence,
        program: &Program,
        inputs: &Inputs,
        old: Option<&Baseline>,
        wires: Option<&Tripwires>,
    ) -> Self {
        let mut diagnosis = diagnosis::diagnose(evidence, &program.sources);
        let baseline = Baseline::of(evidence, &diagnosis, inputs);
        if diagnosis.classification.category != Category::NoCrash {
            diagnosis.verification_baseline = baseline.to_string();
        }
        let verification =
            old.and_then(|old| verify::judge_failure(old, &baseline, inputs, evidence, &diagnosis, wires));
        let is_damage = matches!(
            diagnosis.classification.category,
            Category::HeapCorruption | Category::UseAfterFree | Category::DoubleFree
        );
        let is_unseen = evidence.sanitizer.is_none()
            && evidence.last_write.is_none()
            && !program.can_sanitize
            && [&C, &CPP].contains(&program.language);
        let advice = (is_damage && is_unseen).then(|| BUILD_WITH_SANITIZER.into());
        Self { diagnosis, baseline, verification, notes: evidence.notes.iter().cloned().chain(advice).collect() }
    }
}

impl Tool for DebugThisCrash {
    const NAME: &str = "debug_this_crash";
    const DESCRIPTION: &str = "Run a program, or open a core, minidump or folder of them, and get what failed, where, and the line that made the bad \
        value. After a fix, stage verify with the baseline. May run the program again, repeating side effects, unless rerun is false.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = CrashReport;

    fn opens_session(args: &Map<String, Value>) -> bool {
        args.contains_key("dumpPath")
    }

    async fn run(&self, args: Args, call: &Call) -> Result<CrashReport> {
        let Args { mut target, dump, session_id, analysis, workflow, rerun, mode, dump_adapter, timeout_ms } = args;
        if mode.as_deref() == Some("dump") && dump.dump_path.is_none() {
            return Err(Problem::new("mode is dump, but there is no dumpPath", "Pass the dump's path."));
        }
        target.adapter =
            target.adapter.or(dump_adapter).or(mode.filter(|mode| !matches!(mode.as_str(), "dump" | "current")));
        target.dump = dump;
        if let Some(folder) =
            target.dump.dump_path.as_deref().and_then(|path| call.existing(path)).filter(|path| path.is_dir())
        {
            return dumps::group(&folder, &target, &analysis, call, timeout_ms).await;
        }
        let state = workflow.agent_state.as_deref().map(State::parse).transpose()?;
        let given = workflow.baseline.as_deref().map(Baseline::parse).transpose()?;
        let stage = workflow.stage.unwrap_or(if state.is_some() { Stage::Autonomous } else { Stage::Verify });
        let old = state.as_ref().map(|state| state.active.clone()).or(given).filter(|_| stage != Stage::Diagnose);
        if workflow.stage == Some(Stage::Verify) && old.is_none() {
            return Err(Problem::new(
                "stage verify needs a baseline",
                "Diagnose the crash first, before changing the code; that reply has one.",
            ));
        }

        let is_dump = target.dump.dump_path.is_some();
        let session = match self.0.in_place_of(&target, session_id.as_deref())? {
            None if is_dump => Some(self.0.start(target.clone(), Vec::new(), false, call, timeout_ms).await?),
            session => session,
        };
        let finding = match &session {
            Some(session) => look_at(session, &analysis, old.as_ref(), timeout_ms).await?,
            None => launch(&target, &analysis, old.as_ref(), rerun != Some(false), call, timeout_ms).await?,
        };
        let Finding { diagnosis, baseline, verification, notes } = finding;
        let state = (stage == Stage::Autonomous)
            .then(|| state.unwrap_or_else(|| State::begin(old.unwrap_or(baseline.clone()))));
        let workflow =
            state.map(|state| state.advance(workflow.max_iterations, verification.as_ref(), &diagnosis, baseline));
        let session_id = session.filter(|_| is_dump).map(|session| session.id.clone());
        Ok(CrashReport { verification, diagnosis: Some(diagnosis), workflow, session_id, notes, groups: Vec::new() })
    }
}

async fn look_at(session: &Session, scope: &Scope, old: Option<&Baseline>, timeout_ms: Option<u64>) -> Result<Finding> {
    let run = session.run();
    let evidence = gather::from_phase(&run, &run.wait(deadline(timeout_ms)).await, scope).await?;
    let mut finding = Finding::of(&evidence, &run.program, &Inputs::of(&run.program.target, &run.program), old, None);
    if old.is_some() && finding.verification.is_none() {
        finding.verification =
            Some(Verification::inconclusive("it exited 0 once, in a debug session; pass the target for a verdict"));
    }
    Ok(finding)
}

async fn launch(
    target: &Target,
    scope: &Scope,
    old: Option<&Baseline>,
    may_rerun: bool,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<Finding> {
    let program = target.prepare(call, timeout_ms).await?;
    let (inputs, mut breakpoints) = (Inputs::of(&program.target, &program), Breakpoints::default());
    let may_rerun = may_rerun && !program.start.is_attached();
    let is_collected = collected::is_possible(&program);
    if is_collected && old.is_none() {
        return Ok(Finding::of(&collected::gather(&program, scope, timeout_ms).await?, &program, &inputs, None, None));
    }
    let wires = old.map(|old| Tripwires::set(old, &program, &mut breakpoints));
    let run = program.launch(breakpoints, false, call, timeout_ms).await?;
    let mut evidence = gather::at_failure(&run, scope, wires.as_ref(), deadline(timeout_ms)).await?;
    // A Python debugger loses hold of a program whose stack overflows.
    let is_missed = matches!(evidence.failure, Failure::Exited(exit) if exit.signal.is_some() || evidence.last_words.contains("RecursionError"));
    if is_collected && is_missed && may_rerun {
        evidence = Evidence { rerun: Some("no debugger"), ..collected::gather(&run.program, scope, timeout_ms).await? };
    }
    // Xdebug ends a runaway recursion only in a mode that also changes what the program prints.
    if run.program.language == &PHP && is_missed && may_rerun {
        let mut again = target.clone();
        again.env.insert("XDEBUG_MODE".into(), "develop".into());
        let second =
            again.prepare(call, timeout_ms).await?.launch(Breakpoints::default(), false, call, timeout_ms).await?;
        evidence = Evidence {
            rerun: Some("a limit on nesting"),
            ..gather::at_failure(&second, scope, None, deadline(timeout_ms)).await?
        };
    }
    let mut finding = Finding::of(&evidence, &run.program, &inputs, old, wires.as_ref());
    // A clean run that is being verified has its own further runs.
    let wants_more = may_rerun && (old.is_none() || finding.diagnosis.classification.category != Category::NoCrash);
    let plan = if wants_more { rerun::plan(&run, &evidence, &finding.diagnosis).await } else { None };
    run.end().await;
    if let Some(plan) = plan {
        rerun::rerun(plan, target, &mut evidence, call, timeout_ms).await;
        finding = Finding::of(&evidence, &run.program, &inputs, old, wires.as_ref());
    }
    if let Some((old, wires)) = old.zip(wires.as_ref()).filter(|_| finding.verification.is_none()) {
        wires.forget_dropped_tests(&run);
        let clean = CleanRun {
            target,
            program: &run.program,
            inputs: &inputs,
            wires,
            may_rerun,
            output: &run.output.tail(0, 200).text(),
        };
        finding.verification = Some(clean.judge(old, call, timeout_ms).await?);
    }
    let unfixed = finding.verification.as_mut().filter(|verification| verification.verdict != Verdict::Fixed);
    if let Some((verification, staleness)) = unfixed.zip(run.program.staleness.as_ref()) {
        *verification = Verification::inconclusive(format!(
            "{staleness}; rebuild it and verify again. As built: {}",
            verification.reason
        ));
        finding.notes.retain(|note| !note.starts_with(staleness));
    }
    Ok(finding)
}
