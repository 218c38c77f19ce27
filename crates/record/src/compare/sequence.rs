//! All that one run did at the compared places, up to a limit.

use std::collections::HashMap;

use crate::calls::{Changes, Event, Observer};
use crate::lines::{Keeper, Sample};
use crate::site::Site;

const MAX_BYTES: usize = 24 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Moment {
    /// A line trace's sample, or a line of a call, about to run.
    Line,
    Begin,
    Yield,
    Return,
    Raise,
}

pub struct Point {
    pub moment: Moment,
    pub site: usize,
    pub line: usize,
    /// The call's number, or the hit's.
    pub number: u64,
    thread: usize,
    /// What has changed since the call's last point. For a sample, every column.
    pub changes: Changes,
}

pub struct Sequence {
    pub sites: Vec<Site>,
    pub points: Vec<Point>,
    /// The run went on past the last point.
    pub is_cut: bool,
    pub calls: u64,
    threads: Vec<String>,
    /// The site, thread and latest line of each call that is under way.
    active: HashMap<u64, (usize, usize, usize)>,
    bytes: usize,
}

impl Sequence {
    pub fn new(sites: Vec<Site>) -> Self {
        Self {
            sites,
            points: Vec::new(),
            is_cut: false,
            calls: 0,
            threads: Vec::new(),
            active: HashMap::new(),
            bytes: 0,
        }
    }

    fn thread(&mut self, label: &str) -> usize {
        self.threads.iter().position(|known| known == label).unwrap_or_else(|| {
            self.threads.push(label.into());
            self.threads.len() - 1
        })
    }

    fn push(&mut self, point: Point) {
        self.bytes +=
            size_of::<Point>() + point.changes.iter().map(|(name, value)| name.len() + value.len() + 80).sum::<usize>();
        self.is_cut |= self.bytes > MAX_BYTES;
        self.points.extend((!self.is_cut).then_some(point));
    }

    /// One thread after another, by name: how they interleave is noise.
    pub fn by_thread(mut self) -> Self {
        let names: Vec<&str> =
            self.threads.iter().map(|label| label.split_once(' ').map_or("", |(_, name)| name)).collect();
        self.points.sort_by_key(|point| (names[point.thread], point.thread));
        self
    }
}

impl Keeper for Sequence {
    fn keep(&mut self, sample: Sample) {
        let (thread, site) = (self.thread(&sample.thread), &self.sites[sample.site]);
        let changes = site.columns.iter().cloned().zip(sample.values).collect();
        self.push(Point {
            moment: Moment::Line,
            site: sample.site,
            line: site.spot.line,
            number: sample.number,
            thread,
            changes,
        });
    }
}

impl Observer for Sequence {
    fn see(&mut self, call: u64, event: Event, mut changes: Changes) {
        if let Event::Begin { site, thread, .. } = &event {
            let begun = (*site, self.thread(thread), self.sites[*site].spot.line);
            self.active.insert(call, begun);
            self.calls += 1;
        }
        let Some((site, thread, line)) = self.active.get_mut(&call) else { return };
        let (moment, result) = match event {
            Event::Begin { .. } => (Moment::Begin, None),
            Event::Line(next) => {
                *line = next;
                (Moment::Line, None)
            }
            Event::Yield(value) => (Moment::Yield, Some(("(yielded)", value))),
            Event::Return(value) => (Moment::Return, value.map(|value| ("(returned)", value))),
            Event::Raise(error) => (Moment::Raise, Some(("(raised)", error))),
            Event::Skip => return self.is_cut = true,
        };
        changes.extend(result.map(|(name, value)| (name.into(), value)));
        let point = Point { moment, site: *site, line: *line, number: call, thread: *thread, changes };
        if matches!(moment, Moment::Return | Moment::Raise) {
            self.active.remove(&call);
        }
        self.push(point);
    }
}
