//! Follows the calls of functions line by line, by either way of gathering.

mod folding;
mod report;
mod stepper;
pub mod stores;
mod story;
mod wide;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use host::{Result, lock};
use serde_json::json;
use toolkit::Call;
use toolkit::secrets::Secrets;

pub use report::CallsReport;
pub use story::Stories;

use crate::collector::{self, Listener};
use crate::ending::Ending;
use crate::lines::Filter;
use crate::site::Site;
use crate::subject::Subject;

/// Calls that are under way beyond this many, as in a runaway recursion, are only counted.
const MAX_ACTIVE: usize = 2000;
/// The part of the timeout that the collector may spend on reading lines.
const SHARE_FOR_LINES: f64 = 0.25;

pub enum Event {
    Begin {
        site: usize,
        number: u64,
        thread: String,
        depth: usize,
    },
    /// This line is about to run.
    Line(usize),
    Yield(String),
    /// With the value, where it could be read.
    Return(Option<String>),
    Raise(String),
    /// The rest of the call is not followed line by line.
    Skip,
}

/// Names and their new values.
pub type Changes = Vec<(String, String)>;

pub trait Observer: Send + 'static {
    /// `changes` are what has happened since the call's last event. A call goes by its number.
    fn see(&mut self, call: u64, event: Event, changes: Changes);

    /// A variable of the call has gone out of scope.
    fn forget(&mut self, _call: u64, _name: &str) {}

    /// How many calls it wants. The rest are only counted, but for one at which `until` holds.
    fn limit(&self) -> Option<usize> {
        None
    }

    /// Whether it would rather lose the lines of late calls than have the run time out.
    fn can_skip_lines(&self) -> bool {
        false
    }

    /// Whether stepping need not go on.
    fn is_satisfied(&self) -> bool {
        false
    }
}

/// Applies `when` and `until` to calls, and keeps what is read only to be masked from the observer.
pub struct Follower<O> {
    pub filter: Filter<O>,
    secrets: Arc<Secrets>,
    /// For each thread, the number of the call that was just admitted.
    admitted: HashMap<String, u64>,
    /// The number and site of each call that is under way, by the collector's name for it.
    active: HashMap<String, (u64, usize)>,
}

impl<O: Observer> Follower<O> {
    pub fn new(sites: Vec<Site>, observer: O, call: &Call) -> Self {
        Self {
            filter: Filter::new(sites, observer, call),
            secrets: call.secrets.clone(),
            admitted: HashMap::new(),
            active: HashMap::new(),
        }
    }

    fn pass_on(&mut self, (call, site): (u64, usize), event: Event, mut changes: Changes) {
        changes.iter().for_each(|(name, value)| self.secrets.learn_value(name, value));
        let Some(site) = self.filter.sites.get(site) else { return };
        changes.retain(|(name, _)| !site.secrets.contains(name) || !site.spot.file.globals().contains(name));
        if let (Event::Return(Some(value)), Some(function)) = (&event, &site.spot.function) {
            self.secrets.learn_value(&function.name, value);
        }
        self.filter.keeper.see(call, event, changes);
    }
}

impl<O: Observer> Listener for Follower<O> {
    fn record(&mut self, kind: &str, fields: &mut dyn Iterator<Item = &str>) -> bool {
        let mut next = || fields.next().unwrap_or_default().to_owned();
        if kind == "C" {
            let (site, thread) = (next().parse().unwrap_or(usize::MAX), next());
            let sample = self.filter.admit(site, &thread, fields.map(String::from));
            let is_past_limit = self.filter.keeper.limit().is_some_and(|limit| self.filter.admitted > limit as u64);
            let sample = sample.filter(|_| !is_past_limit || self.filter.until.is_some());
            self.admitted.extend(sample.map(|sample| (thread, sample.number)));
            return false;
        }
        let name = next();
        let event = match kind {
            "B" => {
                let (site, thread, depth) = (next().parse().unwrap_or(usize::MAX), next(), next().parse().unwrap_or(0));
                let Some(number) = self.admitted.remove(&thread).filter(|_| self.active.len() < MAX_ACTIVE) else {
                    return self.filter.until.is_some();
                };
                self.active.insert(name.clone(), (number, site));
                Event::Begin { site, number, thread, depth }
            }
            "L" => Event::Line(next().parse().unwrap_or(0)),
            "P" => Event::Skip,
            "Y" => Event::Yield(next()),
            "R" => Event::Return(Some(next())),
            _ => Event::Raise(next()),
        };
        let call = if matches!(kind, "R" | "X") { self.active.remove(&name) } else { self.active.get(&name).copied() };
        if let Some(call) = call {
            let changes = std::iter::from_fn(|| Some((fields.next()?.into(), fields.next()?.into()))).collect();
            self.pass_on(call, event, changes);
        }
        self.filter.until.is_some()
    }
}

pub async fn follow<O: Observer>(
    subject: Subject,
    follower: &Arc<Mutex<Follower<O>>>,
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<Ending> {
    let mut ending = if subject.has_collector() {
        let order = {
            let Filter { sites, keeper, .. } = &lock(follower).filter;
            let seconds = keeper.can_skip_lines().then(|| toolkit::timeout(timeout_ms).as_secs_f64() * SHARE_FOR_LINES);
            let sites: Vec<_> = sites.iter().map(Site::order).collect();
            json!({ "mode": "calls", "sites": sites, "limit": keeper.limit(), "secondsForLines": seconds })
        };
        collector::collect(subject.program(), order, follower.clone(), timeout_ms).await?
    } else {
        stepper::follow(subject, follower, call, timeout_ms).await?
    };
    ending.notes.extend(lock(follower).filter.notes());
    Ok(ending)
}
