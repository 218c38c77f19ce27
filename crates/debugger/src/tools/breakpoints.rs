//! `set_breakpoints`.

use std::sync::Arc;

use host::{Result, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolkit::{Call, Effect, Report, Tool};

use crate::breakpoints::{BreakpointReport, Request};
use crate::session::Sessions;

pub struct SetBreakpoints(pub Arc<Sessions>);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Needed when several debug sessions are open.
    session_id: Option<String>,
    /// Each is a location, or an object: {at, condition, hitCount, log}, {exception} or {watch, at}.
    #[serde(default)]
    add: Vec<Request>,
    /// Ids, locations, or "all". Removal comes first.
    #[serde(default)]
    remove: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    breakpoints: Vec<BreakpointReport>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl Report for Listing {
    fn render(&self) -> String {
        let listed: String = self.breakpoints.iter().map(|breakpoint| breakpoint.render(false)).collect();
        let notes: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        (if listed.is_empty() { "no breakpoints\n".into() } else { listed }) + &notes
    }
}

impl Tool for SetBreakpoints {
    const NAME: &str = "set_breakpoints";
    const DESCRIPTION: &str = "Add breakpoints, or remove by id, location or \"all\"; lists them.";
    const EFFECT: Effect = Effect::RunCode;
    type Args = Args;
    type Reply = Listing;

    async fn run(&self, args: Args, _: &Call) -> Result<Listing> {
        let session = self.0.get(args.session_id.as_deref())?;
        let run = session.run();
        run.refuse_if_frozen()?;
        {
            // All of the change or none of it.
            let mut current = lock(&run.breakpoints);
            let mut changed = current.clone();
            args.remove.iter().try_for_each(|which| changed.remove(which, &run.program))?;
            args.add
                .into_iter()
                .try_for_each(|request| changed.add(request, &run.program, run.stop().is_ok()).map(drop))?;
            *current = changed;
        }
        run.start_watches_here().await?;
        run.place_breakpoints().await?;
        let breakpoints = lock(&run.breakpoints).reports(&run.program);
        lock(&session.seen).breakpoints =
            breakpoints.iter().map(|report| (report.id, (report.at.clone(), report.state.clone()))).collect();
        let ended =
            session.has_ended().then(|| "The program has ended; these apply at resume with action restart.".into());
        Ok(Listing { breakpoints, notes: run.take_notes().into_iter().chain(ended).collect() })
    }
}
