//! Walks two recordings side by side.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolkit::text;

use super::noise;
use super::sequence::{Moment, Point, Sequence};
use super::values::{self, Difference};

const RUNS: [&str; 2] = ["first", "other"];
const LINES_BEFORE: usize = 4;
const MAX_LATER: usize = 3;
const MAX_VALUES: usize = 4;
/// Where they are only background.
const FEW_VALUES: usize = 2;
/// How many passes of a line are searched for the one that is most like the other run's.
const MAX_CANDIDATES: usize = 200;
const MAX_VALUE: usize = 120;

type Values = IndexMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    file: String,
    line: usize,
    code: String,
    /// What a sample held. The same in both runs.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    values: Values,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parting {
    /// value or branch.
    kind: String,
    /// The line that made the value or took the branch.
    #[serde(flatten)]
    at: Line,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    /// Which call this is; for a line, which hit.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<u64>,
    /// How often the line has run, in this call where there is one.
    hit: u64,
    /// The values that differ, in the first run and in the other.
    first: Values,
    other: Values,
    /// How many more differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<usize>,
    /// The run, first or other, that alone ever goes its way from here. `call` and `hit` are that run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<String>,
    /// Where each run goes from a branch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    then: Vec<String>,
    before: Vec<Line>,
    /// The next few values that differ, on the same path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    later: Vec<Parting>,
}

impl Parting {
    pub fn shorten(&mut self) {
        for (first, other) in self.first.values_mut().zip(self.other.values_mut()) {
            // Show the part that differs, however far in it is.
            let same = first.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
            let from = if same > MAX_VALUE / 2 { first.floor_char_boundary(same - MAX_VALUE / 4) } else { 0 };
            for value in [first, other] {
                *value = text::clipped(&format!("{}{}", if from > 0 { "…" } else { "" }, &value[from..]), MAX_VALUE);
            }
        }
        for line in self.before.iter_mut().chain([&mut self.at]) {
            line.values.values_mut().chain([&mut line.code]).for_each(|text| text::clip(text, 160));
        }
        self.later.iter_mut().for_each(Self::shorten);
        self.then.iter_mut().for_each(|then| text::clip(then, 140));
    }

    pub fn render(&self) -> String {
        let what = match &self.only {
            Some(run) => format!("the {run} run takes a path of its own"),
            None if self.kind == "value" => "values first differ".into(),
            None => "paths part".into(),
        };
        let call = self
            .function
            .as_ref()
            .zip(self.call)
            .map_or(String::new(), |(function, call)| format!(" in {function}, call {call}"));
        let hit = if self.hit > 1 || self.call.is_none() { format!(", hit {}", self.hit) } else { String::new() };
        let mut reply = format!("{what} at {}:{}{call}{hit}\n", self.at.file, self.at.line);
        for line in &self.before {
            let values: Vec<String> = line.values.iter().map(|(name, value)| format!("{name}={value}")).collect();
            reply +=
                &format!("{}  {}\n", line.line, if values.is_empty() { line.code.clone() } else { values.join(" ") });
        }
        reply += &format!("{}> {}\n", self.at.line, self.at.code);
        for (run, then) in RUNS.iter().zip(&self.then) {
            let pass = if self.only.as_ref().is_some_and(|only| only != run) { ", at its closest pass," } else { "" };
            reply += &format!("{run} run{pass} {then}\n");
        }
        reply += &self.differences();
        reply.extend(
            self.later
                .iter()
                .map(|later| format!("then {}> {}\n{}", later.at.line, later.at.code, later.differences())),
        );
        reply
    }

    fn differences(&self) -> String {
        self.first
            .iter()
            .zip(self.other.values())
            .map(|((name, first), other)| format!("{name}: {first} vs {other}\n"))
            .chain(self.more.map(|more| format!("({more} more; name them in show)\n")))
            .collect()
    }

    /// Keeps a few of the differences. At a branch, those that the line reads leave no need for the others.
    fn with_values(mut self, mut found: Vec<Difference>, show: &[String], most: usize) -> Self {
        let is_asked = |own: &Difference| show.iter().any(|asked| own.path.starts_with(asked));
        let is_wanted = |own: &Difference| is_asked(own) || own.is_read_by(&self.at.code);
        found.sort_by_cached_key(|own| (!is_asked(own), !is_wanted(own)));
        let mut fields = HashSet::new();
        found.retain(|own| own.as_field().is_none_or(|field| fields.insert(field)));
        let most = match found.iter().filter(|own| is_wanted(own)).count() {
            _ if self.kind == "value" => most,
            0 => FEW_VALUES,
            read => {
                found.truncate(read);
                most
            }
        };
        let most = most.max(show.len());
        self.more = found.len().checked_sub(most).filter(|more| *more > 0);
        for Difference { path, first, other } in found.into_iter().take(most) {
            self.first.insert(path.clone(), first);
            self.other.insert(path, other);
        }
        self
    }
}

fn line_of(sequence: &Sequence, point: &Point) -> Line {
    let site = &sequence.sites[point.site];
    let is_sample = site.spot.function.is_none();
    let values = point.changes.iter().filter(|(_, value)| is_sample && !value.starts_with("<error")).cloned().collect();
    Line { file: site.file.clone(), line: point.line, code: site.spot.file.statement(point.line), values }
}

/// Two versions of a program have the same line at different numbers.
fn is_same_step(runs: [&Sequence; 2], [a, b]: [&Point; 2]) -> bool {
    let [own, other] = [&runs[0].sites[a.site].spot, &runs[1].sites[b.site].spot];
    let offset = |line: usize, first: usize| line as i64 - first as i64;
    let is_same_line = match own.file.path == other.file.path {
        true => a.line == b.line,
        false => {
            offset(a.line, own.line) == offset(b.line, other.line) || own.file.code(a.line) == other.file.code(b.line)
        }
    };
    a.moment == b.moment
        && own.function.as_ref().map(|function| &function.name)
            == other.function.as_ref().map(|function| &function.name)
        && is_same_line
}

fn next_move(sequence: &Sequence, point: Option<&Point>) -> String {
    let Some(point) = point else { return "comes here no more".into() };
    let (line, result) = (line_of(sequence, point), point.changes.last().filter(|(name, _)| name.starts_with('(')));
    let result = result.map_or("", |(_, value)| value);
    match point.moment {
        Moment::Line => format!("goes to {}  {}", line.line, line.code),
        Moment::Begin => format!("calls {}:{}  {}", line.file, line.line, line.code),
        Moment::Yield => format!("yields {result}"),
        Moment::Return => format!("returns {result}"),
        Moment::Raise => format!("raises {result}"),
    }
}

/// Where the runs part, and how many points they have in common. The end of a partial recording is no parting.
pub fn find(runs: [&Sequence; 2], is_partial: [bool; 2], show: &[String]) -> (Vec<Parting>, usize) {
    let noisy: HashSet<String> = runs[0]
        .sites
        .iter()
        .flat_map(|site| noise::variables(&site.spot.file))
        .filter(|name| !show.contains(name))
        .collect();
    let (mut partings, compared) = in_step(runs, is_partial, show, &noisy);
    let has_branch = partings.last().is_some_and(|last| last.kind == "branch");
    if has_branch
        && is_partial == [false; 2]
        && let Some(own) = own_path(runs, compared, show, &noisy)
    {
        // The runs are only loosely alike, so what leads to their first partings says little.
        partings.iter_mut().for_each(|early| (early.before, early.later) = Default::default());
        partings.push(own);
    }
    (partings, compared)
}

fn differing([first, other]: [&Values; 2], is_wanted: impl Fn(&String) -> bool) -> Vec<Difference> {
    let pairs = first.iter().filter(|(name, _)| is_wanted(name));
    pairs.filter_map(|(name, value)| Some(values::differences(name, value, other.get(name)?))).flatten().collect()
}

fn in_step(
    runs: [&Sequence; 2],
    is_partial: [bool; 2],
    show: &[String],
    noisy: &HashSet<String>,
) -> (Vec<Parting>, usize) {
    let mut states: [HashMap<u64, Values>; 2] = Default::default();
    let differences = |states: &[HashMap<u64, Values>; 2], numbers: [u64; 2], is_wanted: &dyn Fn(&String) -> bool| {
        let none = Values::new();
        let both = [0, 1].map(|run| states[run].get(&numbers[run]).unwrap_or(&none));
        differing(both, |name| is_wanted(name) && !noisy.contains(name))
    };
    // Fields that came in different, or have been told. A change to their owner does not make them news.
    let mut known = HashSet::new();
    let mut is_fresh = |own: &Difference| own.as_field().is_none_or(|field| known.insert(field));
    let mut partings = Vec::new();
    for at in 0.. {
        let points = runs.map(|run| run.points.get(at));
        let [Some(a), Some(b)] = points else {
            let ended = usize::from(points[0].is_some());
            if points.iter().any(Option::is_some) && !is_partial[ended] {
                partings.push(branch(runs, at));
            }
            return (partings, at);
        };
        let is_sample = runs[0].sites[a.site].spot.function.is_none();
        let is_same = is_same_step(runs, [a, b]);
        for (state, point) in states.iter_mut().zip([a, b]).filter(|_| is_same || !is_sample) {
            state.entry(point.number).or_default().extend(point.changes.iter().cloned());
        }
        if !is_same {
            let last = at.checked_sub(1).map(|last| runs.map(|run| run.points[last].number)).unwrap_or_default();
            let found = differences(&states, last, &|name| !name.starts_with('('));
            partings.push(branch(runs, at).with_values(found, show, MAX_VALUES));
            return (partings, at);
        }
        let is_news = |name: &String| match show.is_empty() {
            true => [a, b].iter().any(|point| point.changes.iter().any(|(own, _)| own == name)),
            false => show.contains(name),
        };
        if partings.first().is_none_or(|first: &Parting| first.later.len() < MAX_LATER && !is_sample)
            && a.changes != b.changes
        {
            let mut found = differences(&states, [a.number, b.number], &is_news);
            found.retain(&mut is_fresh);
            // Arguments differ because the inputs do. What matters is what is made of them.
            if !found.is_empty() && (a.moment != Moment::Begin || !show.is_empty()) {
                let made_at = if is_sample || a.moment == Moment::Begin { Some(at) } else { last_of_call(runs[0], at) };
                let parting = Parting { kind: "value".into(), ..place(runs[0], made_at.unwrap_or(at)) };
                let parting =
                    parting.with_values(found, show, if partings.is_empty() { MAX_VALUES } else { FEW_VALUES });
                match partings.first_mut() {
                    Some(first) => first.later.push(Parting { before: Vec::new(), ..parting }),
                    None => partings.push(parting),
                }
            }
        }
        if is_sample || matches!(a.moment, Moment::Return | Moment::Raise) {
            states.iter_mut().zip([a, b]).for_each(|(state, point)| drop(state.remove(&point.number)));
        }
    }
    (partings, 0)
}

/// For runs that fell out of step at `parted` by chance, as two tests do that loop a different number of times: the
/// first step that only one of them ever takes, beside the other's most similar pass of the line that leads there.
fn own_path(runs: [&Sequence; 2], parted: usize, show: &[String], noisy: &HashSet<String>) -> Option<Parting> {
    let [own, other] = runs.map(|run| run.sites.iter().map(|site| (&site.spot.file.path, site.spot.line)));
    if !own.eq(other) || runs[0].sites.first()?.spot.function.is_none() {
        return None;
    }
    let step = |point: &Point| (point.site, point.line, point.moment);
    let taken: [HashSet<_>; 2] = runs.map(|run| run.points.iter().map(step).collect());
    let is_own =
        |run: usize, at: usize| runs[run].points.get(at).is_some_and(|point| !taken[1 - run].contains(&step(point)));
    if is_own(0, parted) || is_own(1, parted) {
        return None;
    }
    // The other run is the suspect. A function that only one run calls has no line to compare.
    let (run, at) = [1, 0].into_iter().find_map(|run| {
        let is_comparable = |point: &Point| {
            taken[1 - run].contains(&(point.site, runs[run].sites[point.site].spot.line, Moment::Begin))
        };
        let at = (parted..runs[run].points.len()).find(|at| is_own(run, *at) && is_comparable(&runs[run].points[*at]));
        Some((run, at?))
    })?;
    let (sequence, opposite) = (runs[run], runs[1 - run]);
    let deciding = last_of_call(sequence, at)?;
    let point = &sequence.points[deciding];
    let earlier = sequence.points[..=deciding].iter().filter(|earlier| earlier.number == point.number);
    let state: Values = earlier.flat_map(|earlier| earlier.changes.iter().cloned()).collect();
    let parting = Parting { kind: "branch".into(), only: Some(RUNS[run].into()), ..place(sequence, deciding) };

    let mut states: HashMap<u64, Values> = HashMap::new();
    let passes = opposite.points.iter().enumerate().filter_map(|(index, pass)| {
        let values = states.entry(pass.number).or_default();
        values.extend(pass.changes.iter().cloned());
        let both = if run == 0 { [&state, &*values] } else { [&*values, &state] };
        let is_wanted = |name: &String| !name.starts_with('(') && !noisy.contains(name);
        (step(pass) == step(point)).then(|| (index, differing(both, is_wanted)))
    });
    let distance = |(_, found): &(usize, Vec<Difference>)| {
        (found.iter().filter(|own| own.is_read_by(&parting.at.code)).count(), found.len())
    };
    let (closest, found) = passes.take(MAX_CANDIDATES).min_by_key(distance)?;
    let next = opposite.points[closest + 1..].iter().find(|next| next.number == opposite.points[closest].number);
    let mut then = vec![next_move(opposite, next)];
    then.insert(run, next_move(sequence, sequence.points.get(at)));
    Some(Parting { then, ..parting }.with_values(found, show, MAX_VALUES))
}

/// The point of the same call before this one.
fn last_of_call(sequence: &Sequence, at: usize) -> Option<usize> {
    sequence.points[..at].iter().rposition(|point| point.number == sequence.points[at].number)
}

fn branch(runs: [&Sequence; 2], at: usize) -> Parting {
    let then = runs.map(|run| next_move(run, run.points.get(at))).into();
    let reached = if runs[0].points.is_empty() { runs[1] } else { runs[0] };
    // Just after a nested call has returned, it is the caller's line that decides.
    let is_in_call = reached.points.get(at).is_some_and(|point| point.moment != Moment::Begin);
    let deciding = is_in_call.then(|| last_of_call(reached, at)).flatten().unwrap_or(at.saturating_sub(1));
    let parting = Parting { kind: "branch".into(), then, ..place(reached, deciding) };
    match reached.points[deciding].moment {
        // It was decided outside the call, so its lines say nothing.
        Moment::Return | Moment::Raise => Parting { before: Vec::new(), hit: 1, ..parting },
        _ => parting,
    }
}

fn place(sequence: &Sequence, at: usize) -> Parting {
    let point = &sequence.points[at];
    let function = sequence.sites[point.site].spot.function.as_ref().map(|function| function.name.clone());
    let is_near = |other: &&Point| other.moment == Moment::Line && (function.is_none() || other.number == point.number);
    let earlier = || sequence.points[..at].iter().filter(is_near);
    let mut before: Vec<Line> = earlier().rev().take(LINES_BEFORE).map(|point| line_of(sequence, point)).collect();
    before.reverse();
    let hit = 1 + earlier().filter(|other| (other.site, other.line) == (point.site, point.line)).count() as u64;
    Parting {
        at: Line { values: Values::new(), ..line_of(sequence, point) },
        call: function.as_ref().map(|_| point.number),
        function,
        hit,
        before,
        ..Parting::default()
    }
}
