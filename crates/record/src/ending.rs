//! How a recorded run ended.

use debugger::output::{Excerpt, OutputLog};
use debugger::run::{End, Phase, Run};
use debugger::snapshot::FrameReport;
use host::process::{Exit, signal_name};
use serde::{Deserialize, Serialize};

/// For a place that had not been reached when time ran out.
pub const NOT_YET: &str =
    "It may not have come that far. Raise timeoutMs if it is slow to start, or else give it its input meanwhile.";
const OUTPUT_LINES: usize = 4;
/// Enough for the end of a traceback.
const FAILURE_OUTPUT_LINES: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    /// exited, stopped, or running when time ran out.
    pub state: String,
    /// The same, for a reader.
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    #[serde(flatten)]
    pub output: Excerpt,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Ending {
    fn new(state: &str, outcome: String) -> Self {
        Self { state: state.into(), outcome, ..Self::default() }
    }

    pub fn exited(exit: Exit) -> Self {
        Self { exit_code: exit.code, signal: exit.signal.map(signal_name), ..Self::new("exited", exit.to_string()) }
    }

    /// The recording had what it wanted, and the program was ended there.
    pub fn satisfied() -> Self {
        Self::new("stopped", "ended there".into())
    }

    pub fn timed_out(is_kept: bool) -> Self {
        let ended = "still running at the timeout, so ended (raise timeoutMs for more)";
        Self::new("running", if is_kept { "still running" } else { ended }.into())
    }

    pub fn of(run: &Run, phase: &Phase, is_kept: bool) -> Self {
        match phase {
            Phase::Running => Self::timed_out(is_kept),
            Phase::Ended(End::Exited(exit)) => Self::exited(*exit),
            // What was recorded until then still stands.
            Phase::Ended(End::Lost(problem)) => {
                Self { notes: vec![problem.to_string()], ..Self::new("exited", "cut short".into()) }
            }
            Phase::Stopped(stop) if !is_kept && !stop.is_failure() && !stop.breakpoints.is_empty() => Self::satisfied(),
            Phase::Stopped(stop) => {
                let place = stop
                    .shown()
                    .first()
                    .map_or(String::new(), |frame| format!(" at {}", FrameReport::of(run, frame, 0).place()));
                let why = toolkit::text::clipped(stop.detail.as_ref().unwrap_or(&stop.reason), 4000);
                let why = why.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
                let verb = if stop.is_failure() { "failed" } else { "stopped" };
                Self { signal: stop.signal.clone(), ..Self::new("stopped", format!("{verb} ({why}){place}")) }
            }
        }
    }

    /// Adds the end of the output after `cursor`, and returns the next cursor.
    pub fn add_output(&mut self, log: &OutputLog, cursor: u64) -> u64 {
        let is_failure =
            self.exit_code.is_some_and(|code| code != 0) || self.signal.is_some() || self.outcome.starts_with("failed");
        let page = log.tail(cursor, if is_failure { FAILURE_OUTPUT_LINES } else { OUTPUT_LINES });
        self.output = Excerpt::from(&page);
        page.next_cursor
    }

    pub fn shorten(&mut self) {
        toolkit::text::clip(&mut self.outcome, 400);
        self.notes.iter_mut().for_each(|note| toolkit::text::clip(note, 400));
        self.output.shorten();
    }

    /// The lines that close a reply.
    pub fn footer(&self) -> String {
        self.output.render("") + &self.notes.iter().map(|note| format!("note: {note}\n")).collect::<String>()
    }
}
