//! Samples a program through its debugger: by the adapter's profiler, or by pausing it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use debugger::breakpoints::{Action, Hit, Request};
use debugger::pattern;
use debugger::run::{Phase, Run, Stop};
use debugger::source::language::RUBY;
use host::{Problem, Result, lock};
use tokio::time::Instant;
use toolkit::{Call, text};

use super::tally::{Frame, Tally, read_number, read_stack};
use super::{Kind, NEVER_BEGAN, is_under_runner};
use crate::ending::Ending;
use crate::subject::{Instrumented, Point, Subject};

/// How long the program runs between two pauses, on average. The spread keeps a periodic program from hiding.
const RUN_MICROSECONDS: std::ops::Range<u64> = 1000..5000;

/// An adapter's profiler sends a record for each stack: its weight, then its frames. One with no frames is waiting.
pub async fn sample_by_adapter(
    subject: Subject,
    kind: Kind,
    tally: &Arc<Mutex<Tally>>,
    call: &Call,
    duration_ms: Option<u64>,
) -> Result<Ending> {
    let hits = Arc::new(Mutex::new(Vec::new()));
    let gathered = hits.clone();
    let sink = Arc::new(move |hit: Hit| {
        lock(&gathered).push(hit.values);
        false
    });
    let request = Request { profile: Some(if kind == Kind::Cpu { "cpu" } else { "memory" }), ..Request::default() };
    let action = Action::Record { expressions: Vec::new(), guards: 0, sink, may_stop: false };
    let (is_open, is_test) = (matches!(subject, Subject::Open(..)), is_under_runner(subject.program()));
    let instrumented = subject.instrument(vec![Point { place: None, request, action }], call, None).await?;
    let run = instrumented.run.clone();
    if kind == Kind::Memory && (!run.has_profiler() || run.program.language == &RUBY) {
        let what = if is_open { "this debug session" } else { run.program.language.name };
        return Err(Problem::new(
            format!("A memory profile is not available for {what}"),
            "Python and Node have one; kind cpu works here.",
        ));
    }
    if !run.has_profiler() {
        lock(&run.breakpoints).all.retain(|wanted| wanted.request.profile.is_none());
        return sample_by_pausing(instrumented, tally, duration_ms).await;
    }
    let phase = instrumented.run_through(debugger::deadline(duration_ms)).await?;
    let mut ending = instrumented.finish(&phase).await?;
    let mut tally = lock(tally);
    let mut tools = 0;
    for values in lock(&hits).iter() {
        let fields = &mut values.iter().map(String::as_str);
        let (weight, mut stack) = (read_number(fields), read_stack(fields));
        stack
            .iter_mut()
            .for_each(|frame| frame.file = frame.file.take().and_then(|file| run.program.local_file(file.to_str()?)));
        // A test runner's own work, such as compiling, would crowd out the project's.
        if is_test && !stack.iter().filter_map(|frame| frame.file.as_deref()).any(|file| tally.is_project(file)) {
            tools += if stack.is_empty() { 0 } else { weight };
            continue;
        }
        tally.waiting += if stack.is_empty() { weight } else { 0 };
        tally.add(weight, 0, &stack);
    }
    tally.samples = if kind == Kind::Cpu { tally.total } else { 0 };
    if tools > 0 {
        let amount = if kind == Kind::Cpu { text::count(tools, "sample") } else { text::size(tools) };
        ending.notes.push(format!("Left out: {amount} of the test runner's own, outside the project's code."));
    }
    if is_test && tally.total == 0 && ending.state == "running" {
        ending.notes.push(NEVER_BEGAN.into());
    }
    if kind == Kind::Memory {
        ending.notes.push("Sizes are estimated from samples, and count for the function that allocated.".into());
    }
    Ok(ending)
}

async fn sample_by_pausing(
    instrumented: Instrumented,
    tally: &Mutex<Tally>,
    duration_ms: Option<u64>,
) -> Result<Ending> {
    let (run, deadline) = (instrumented.run.clone(), debugger::deadline(duration_ms));
    // It runs at least as long as a sample holds it up.
    let soon = |cost: Duration| Instant::now() + cost + Duration::from_micros(fastrand::u64(RUN_MICROSECONDS));
    let mut phase = instrumented.begin(soon(Duration::ZERO)).await?;
    while matches!(phase, Phase::Running) && Instant::now() < deadline {
        let started = Instant::now();
        phase = run.pause(deadline.max(Instant::now() + Duration::from_secs(1))).await?;
        if let Phase::Stopped(stop) = phase.clone()
            && stop.reason == "pause"
        {
            sample_threads(&run, &stop, tally).await?;
            phase = run.proceed(soon(started.elapsed())).await?;
        }
    }
    instrumented.finish(&phase).await
}

async fn sample_threads(run: &Run, stop: &Stop, tally: &Mutex<Tally>) -> Result<()> {
    let waits =
        pattern!(r"(?-u)sleep|futex|poll|select|wait|pause|accept|recv|syscall|join|park|lll_lock|(?:^|_)read$");
    let mut is_idle = true;
    let (threads, note) = run.threads_to_read(&stop.link).await?;
    note.into_iter().for_each(|note| run.note(note));
    for thread in threads {
        let stack = if thread.id == stop.thread {
            stop.stack.clone()
        } else {
            run.stack(&stop.link, thread.id).await.unwrap_or_default()
        };
        let in_library = stack.frames.iter().take_while(|frame| !frame.is_project);
        if !in_library.take(3).any(|frame| waits.is_match(&frame.function)) {
            let frames = stack.frames.into_iter().map(|frame| Frame {
                file: frame.file,
                line: frame.line,
                function: frame.function,
            });
            lock(tally).add(1, 0, &frames.collect::<Vec<_>>());
            is_idle = false;
        }
    }
    lock(tally).waiting += u64::from(is_idle);
    Ok(())
}
