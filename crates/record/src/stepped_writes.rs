//! A watch where the debugger has none: a function is stepped, and the value is read after each of its lines.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use debugger::source::Spot;
use host::{Result, lock};
use toolkit::Call;

use crate::calls::{self, Changes, Event, Follower, Observer, stores};
use crate::ending::Ending;
use crate::site::Site;
use crate::subject::Subject;
use crate::writes::{UNSET, Writes};

struct Followed {
    number: u64,
    thread: String,
    /// The line that is running, once the watch's own has been reached.
    line: Option<usize>,
    values: HashMap<String, String>,
    /// What inner calls have since been seen to make of the value.
    reported: Option<String>,
}

struct Watcher {
    writes: Arc<Mutex<Writes>>,
    expression: String,
    site: Site,
    /// Outermost first.
    calls: Vec<Followed>,
    is_satisfied: bool,
    /// The lines that changed a path's value by assigning to the variable that it starts from.
    retargeting: BTreeSet<usize>,
}

fn root(expression: &str) -> &str {
    debugger::pattern!(r"\w+").find(expression).map_or(expression, |root| root.as_str())
}

impl Followed {
    fn value(&self, expression: &str) -> String {
        self.values.get(expression).filter(|value| !value.starts_with("<error")).map_or(UNSET.into(), Clone::clone)
    }
}

impl Observer for Watcher {
    fn see(&mut self, number: u64, event: Event, changes: Changes) {
        if let Event::Begin { thread, .. } = &event {
            self.calls.push(Followed {
                number,
                thread: thread.clone(),
                line: None,
                values: HashMap::new(),
                reported: None,
            });
        }
        let Some((call, outer)) = self.calls.split_last_mut().filter(|(call, _)| call.number == number) else { return };
        let before = call.value(&self.expression);
        call.values.extend(changes);
        let new = call.value(&self.expression);
        let is_read = matches!(event, Event::Line(_) | Event::Skip);
        let old = call.reported.take().filter(|_| new != before).unwrap_or(before);
        if let Some(line) = call.line.filter(|_| is_read && new != old && new != UNSET) {
            // A path mostly leads to the same place in the calls around this one, which must not report it again.
            let is_path = self.expression.contains(['.', '[', '*']);
            let has_seen =
                |caller: &Followed| caller.reported.clone().unwrap_or_else(|| caller.value(&self.expression));
            for caller in outer.iter_mut().filter(|caller| is_path && has_seen(caller) == old) {
                caller.reported = Some(new.clone());
            }
            if is_path && stores::is_assigned(root(&self.expression), self.site.spot.file.code(line)) {
                self.retargeting.insert(line);
            }
            let values =
                self.site.expressions().into_iter().map(|own| call.values.get(&own).cloned().unwrap_or_default());
            let place = (self.site.spot.file.path.as_path(), line);
            self.is_satisfied |= lock(&self.writes).write(&call.thread, place, [old, new], values);
        }
        match event {
            Event::Line(line)
                if call.line.is_some() || line == self.site.spot.line || self.site.spot.function.is_some() =>
            {
                call.line = Some(line);
                lock(&self.writes).has_started = true;
            }
            Event::Skip => call.line = None,
            Event::Return(_) | Event::Raise(_) => drop(self.calls.pop()),
            _ => {}
        }
    }

    fn is_satisfied(&self) -> bool {
        self.is_satisfied
    }
}

pub async fn record(
    subject: Subject,
    writes: &Arc<Mutex<Writes>>,
    (site, expression): (&Site, &str),
    call: &Call,
    timeout_ms: Option<u64>,
) -> Result<Ending> {
    let function = site.spot.file.function_at(site.spot.line).cloned().ok_or_else(|| {
        host::Problem::new(
            "This debugger can watch only inside a function",
            "Give a function, or a line of one, as `at`.",
        )
    })?;
    let note = format!(
        "This debugger has no watches, so {} was stepped. Changes outside its calls are not seen, and a callee's show at the line that called it.",
        function.name
    );
    let columns = std::iter::once(expression.into()).chain(site.expressions()).collect();
    let spot = Spot { line: function.line, function: Some(function), ..site.spot.clone() };
    let stepped = Site { spot, columns, until: None, when: None, secrets: Vec::new(), ..site.clone() };
    let (expression, site) = (expression.into(), site.clone());
    let watcher = Watcher {
        writes: writes.clone(),
        expression,
        site,
        calls: Vec::new(),
        is_satisfied: false,
        retargeting: BTreeSet::new(),
    };
    let follower = Arc::new(Mutex::new(Follower::new(vec![stepped], watcher, call)));
    let mut ending = calls::follow(subject, &follower, call, timeout_ms).await?;
    if lock(&follower).filter.keeper.is_satisfied && ending.state == "stopped" {
        ending.outcome = Ending::satisfied().outcome;
    }
    ending.notes.push(note);
    let watcher = &lock(&follower).filter.keeper;
    ending.notes.extend(watcher.retargeting.iter().take(3).map(|line| {
        format!(
            "Line {line} assigns to {} itself, so there old and new may be of different objects.",
            root(&watcher.expression)
        )
    }));
    Ok(ending)
}
