//! Runs a Python program with the collector inside it, and reads the collector's records.

use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use debugger::output::OutputLog;
use debugger::target::Program;
use host::process::{Launch, Supervised};
use host::streams::Mailbox;
use host::{Context, Problem, Result, lock};
use serde_json::Value;
use tokio::sync::Notify;
use toolkit::secrets::Secrets;

use crate::ending::Ending;

const FIELD: char = '\u{1f}';
const READ_BYTES: usize = 256 << 10;
/// After a small read. A reader that waits on the pipe costs the program a wake-up for each record.
const BATCHING: Duration = Duration::from_micros(500);

/// Takes a collector's records.
pub trait Listener: Send + 'static {
    /// `fields` follow the record's kind. Returns true when the program need not go on.
    fn record(&mut self, kind: &str, fields: &mut dyn Iterator<Item = &str>) -> bool;
}

/// `order` names the collector's mode and holds what that needs.
pub async fn collect(
    program: &Program,
    mut order: Value,
    listener: Arc<Mutex<impl Listener>>,
    timeout_ms: Option<u64>,
) -> Result<Ending> {
    let Mailbox { address, reader, holder } = Mailbox::create(&program.scratch.path().join("mailbox"))?;
    order["mailbox"] = address.to_string_lossy().into();
    let mut env = program.env.clone();
    env.insert("HALTPOINT_COLLECT".into(), order.to_string());
    let args = [program.interpreter_args.clone(), program.args.clone()].concat();
    let launch = Launch {
        program: program.executable.clone(),
        args,
        cwd: program.cwd.clone(),
        env,
        scratch: Some(program.scratch.path().into()),
        must_detach: false,
    };
    let output = OutputLog::default();
    let process =
        Supervised::spawn(&launch, [program.open_stdin()?, output.pipe("stdout")?, output.pipe("stderr")?]).await?;

    let satisfied = Arc::new(Notify::new());
    let (notify, secrets) = (satisfied.clone(), program.sources.secrets.clone());
    let reading = tokio::task::spawn_blocking(move || read_records(reader, &listener, &notify, &secrets));
    let mut ending = tokio::select! {
        exit = process.wait() => Ending::exited(exit),
        () = satisfied.notified() => Ending::satisfied(),
        () = tokio::time::sleep_until(debugger::deadline(timeout_ms)) => Ending::timed_out(false),
    };
    process.end().await;
    drop(holder);
    let (has_started, notes) = reading.await.context("Cannot read the recording")?;
    program.check_test_name()?;
    ending.add_output(&output, 0);
    if !has_started && ending.state == "exited" {
        let cause = format!(
            "The collector did not start in {}, which {}\n{}",
            program.executable.display(),
            ending.outcome,
            ending.output.output
        );
        return Err(Problem::new(cause, "It needs Python 3.9 or later, run without -I, -E or -S."));
    }
    ending.notes.extend(program.notes.iter().cloned().chain(notes));
    Ok(ending)
}

/// Returns whether any collector said that it had started, and their notes.
fn read_records(
    mut mailbox: impl Read,
    listener: &Mutex<impl Listener>,
    satisfied: &Notify,
    secrets: &Secrets,
) -> (bool, Option<String>) {
    let mut note = None;
    let (mut buffer, mut unfinished, mut has_started) = (vec![0; READ_BYTES], Vec::new(), false);
    while let Ok(count @ 1..) = mailbox.read(&mut buffer) {
        unfinished.extend_from_slice(&buffer[..count]);
        let last_end = buffer[..count].iter().rposition(|byte| *byte == b'\n');
        let whole = last_end.map_or(0, |at| unfinished.len() - count + at + 1);
        let mut listener = lock(listener);
        for record in String::from_utf8_lossy(&unfinished[..whole]).split_terminator('\n') {
            let mut fields = record.split(FIELD);
            match fields.next().unwrap_or_default() {
                "S" => has_started = true,
                "N" => note = fields.next().map(Into::into),
                "K" => secrets.learn_value(fields.next().unwrap_or_default(), fields.next().unwrap_or_default()),
                kind if listener.record(kind, &mut fields) => satisfied.notify_one(),
                _ => {}
            }
        }
        drop(listener);
        unfinished.drain(..if unfinished.len() > 16 * READ_BYTES { unfinished.len() } else { whole });
        if count < READ_BYTES / 8 {
            std::thread::sleep(BATCHING);
        }
    }
    (has_started, note)
}
