//! Hands a logpoint that the judge has served often to the profile's `hot` commands, which read it without a stop.
//!
//! They get only those that can neither stop the program nor depend on a count, and only if they read the same values as
//! the judge does. They may still leave any hit to the judge. A pause, a reported stop or a change of breakpoints
//! takes all of them back.

use std::collections::HashMap;

use dap::{Error, Stopped};
use host::lock;

use super::placement::Owner;
use super::{Link, Probe, Run, Stop};
use crate::adapter::{Pattern, Variables, rewritten};
use crate::breakpoints::{Action, Wanted};

/// Loading the commands costs about as much as this many stops.
const HOT_AFTER: u64 = 16;

#[derive(Default)]
pub(super) struct Heat {
    is_prepared: bool,
    /// Whether any logpoint is handed over now.
    is_handed: bool,
    /// The stops at each of the adapter's breakpoints since they were last taken back.
    stops: HashMap<i64, u64>,
    /// For a thread, the breakpoint that it stands at and that is due to be handed over.
    due: HashMap<i64, (i64, u32)>,
    /// The logpoint behind each breakpoint that the commands made.
    stand_ins: HashMap<i64, u32>,
}

fn never_stops(wanted: &Wanted) -> bool {
    let request = &wanted.request;
    matches!(wanted.action, Action::Log { .. } | Action::Record { may_stop: false, .. })
        && request.condition.is_none()
        && request.hit_count.is_none()
        && request.watch.is_none()
}

impl Run {
    pub(super) fn note_heat(&self, event: &Stopped, stop: &Stop, owners: &[Owner], here: &[Wanted]) {
        let (Some(_), [breakpoint], [_], [wanted]) =
            (&self.adapter.profile.hot, &event.hit_breakpoint_ids[..], owners, here)
        else {
            return;
        };
        let heat = &mut *lock(&stop.link.heat);
        // To be let go, an attached program must be halted, which hits that make no stop can defeat.
        let is_ours = !self.program.start.is_attached() && !self.is_read_only();
        if is_ours && never_stops(wanted) && !heat.stand_ins.contains_key(breakpoint) {
            let stops = heat.stops.entry(*breakpoint).or_default();
            *stops += 1;
            // One that is refused is offered less and less often.
            if *stops >= HOT_AFTER && stops.is_power_of_two() {
                heat.due.insert(stop.thread, (*breakpoint, wanted.id));
            }
        }
    }

    /// Call at a stop that is about to be passed.
    pub(super) async fn hand_over_logpoint(&self, stop: &Stop) -> Result<(), Error> {
        let (link, profile) = (&stop.link, &self.adapter.profile);
        let (Some(how), Some(top)) = (&profile.hot, stop.stack.frames.first()) else { return Ok(()) };
        // The breakpoints stay as they are meanwhile. A change before this has emptied `due`.
        let _sent = link.sent.lock().await;
        let Some((breakpoint, id)) = lock(&link.heat).due.remove(&stop.thread) else { return Ok(()) };
        let Some(action) = lock(&self.breakpoints).get(id).map(|wanted| wanted.action.clone()) else { return Ok(()) };
        let expressions = action.expressions().unwrap_or_default();
        let texts: Vec<String> = expressions.iter().map(|text| rewritten(text, &profile.evaluate.rewrite)).collect();
        let mut variables: Variables = self.variables.clone();
        variables.set("thread", stop.thread).set("breakpoint", breakpoint).set("id", id).set("expressions", texts);
        variables.set("guards", if let Action::Record { guards, .. } = action { guards } else { 0 });
        variables.set("opaque", profile.values.opaque.as_ref().map_or("^$", Pattern::text));
        if !std::mem::replace(&mut lock(&link.heat).is_prepared, true) {
            self.command(link, top, &how.prepare, &variables).await?;
        }
        let answer = self.command(link, top, &how.start, &variables).await?;
        let Ok((stand_in, values)) = serde_json::from_str::<(i64, Vec<String>)>(&answer) else { return Ok(()) };
        lock(&link.owners).insert(stand_in, vec![Owner::Wanted(id)]);
        {
            let mut heat = lock(&link.heat);
            heat.stand_ins.insert(stand_in, id);
            heat.is_handed = true;
        }
        let mut probe = Probe::new(self, link, stop.thread, top.clone());
        for (expression, value) in expressions.iter().zip(values) {
            if probe.read(expression, None).await? != self.tidy_logged(&value) {
                let stops = std::mem::take(&mut lock(&link.heat).stops);
                self.take_back_logpoints(link).await?;
                lock(&link.heat).stops.extend(stops.into_iter().filter(|(own, _)| *own == breakpoint));
                break;
            }
        }
        Ok(())
    }

    /// The logpoint whose hit has been told, if the thread only stopped because another did.
    pub(super) async fn has_told(&self, event: &Stopped, stop: &Stop) -> Result<Option<u32>, Error> {
        let id = event.hit_breakpoint_ids.iter().find_map(|id| lock(&stop.link.heat).stand_ins.get(id).copied());
        let (Some(id), Some(how)) = (id, &self.adapter.profile.hot) else { return Ok(None) };
        let owes =
            self.command_in(&stop.link, None, &how.owes, Variables::default().set("thread", stop.thread)).await?;
        Ok((owes != "true").then_some(id))
    }

    /// Whether there were any.
    pub(super) async fn take_back_logpoints(&self, link: &Link) -> Result<bool, Error> {
        let was_handed = {
            let mut heat = lock(&link.heat);
            heat.stops.clear();
            heat.due.clear();
            std::mem::take(&mut heat.is_handed)
        };
        if let Some(how) = self.adapter.profile.hot.as_ref().filter(|_| was_handed) {
            self.command_in(link, None, &how.stop, &self.variables).await?;
        }
        Ok(was_handed)
    }
}
