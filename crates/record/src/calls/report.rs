//! Calls as the caller reads them.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolkit::text;

use super::folding::Step;
use super::wide::{self, MAX_VALUE};

const MAX_CODE: usize = 160;
const MAX_INDENT: usize = 6;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallReport {
    /// Which call this is, counting all.
    pub call: u64,
    pub function: String,
    #[serde(skip_serializing_if = "toolkit::is_zero")]
    pub site: usize,
    /// How many traced calls it is inside of.
    #[serde(skip_serializing_if = "toolkit::is_zero")]
    pub depth: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    pub arguments: IndexMap<String, String>,
    /// The arguments as they were read, to compare with another call's.
    #[serde(skip)]
    pub unshortened: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returned: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raised: Option<String>,
    /// Lines ran after the last of `steps`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unfinished: bool,
}

fn visit(steps: &mut [Step], act: &mut impl FnMut(&mut Step)) {
    for step in steps {
        act(step);
        step.rounds.iter_mut().for_each(|round| visit(&mut round.steps, act));
    }
}

/// Takes a third from the middle of a long run of steps.
fn thin_out(steps: &mut Vec<Step>) -> bool {
    let third = steps.len() / 3;
    if third < 3 {
        return false;
    }
    let gone: u64 = steps.drain(third..2 * third).map(|step| 1 + step.lines_left_out.unwrap_or(0)).sum();
    *steps[third - 1].lines_left_out.get_or_insert(0) += gone;
    true
}

fn assignments(values: &IndexMap<String, String>, separator: &str) -> String {
    values.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(separator)
}

/// A line with its source stands alone. Lines that were seen before share one, by number.
fn render_steps(steps: &[Step], indent: &str, reply: &mut String) {
    let mut is_mid_line = false;
    for step in steps {
        let yielded = step.yielded.iter().map(|value| format!("yields {value}"));
        let skipped = step.lines_left_out.map(|count| format!("(then {} not shown)", text::count(count, "line")));
        let effects = [assignments(&step.changed, " ")].into_iter().chain(yielded).chain(skipped);
        let effects = effects.filter(|effect| !effect.is_empty()).collect::<Vec<_>>().join(" ");
        let shares_line = step.code.is_none() && step.round_count.is_none();
        *reply += if is_mid_line && shares_line {
            " | "
        } else if is_mid_line {
            "\n"
        } else {
            ""
        };
        *reply += if is_mid_line && shares_line || step.round_count.is_some() { "" } else { indent };
        is_mid_line = shares_line;
        match (&step.code, step.round_count) {
            (_, Some(count)) => render_rounds(step, count, indent, reply),
            (Some(code), _) if effects.is_empty() => *reply += &format!("{} {code}\n", step.line),
            (Some(code), _) => *reply += &format!("{} {code}  → {effects}\n", step.line),
            (None, _) => *reply += format!("{} {effects}", step.line).trim_end(),
        }
    }
    *reply += if is_mid_line { "\n" } else { "" };
}

fn render_rounds(step: &Step, count: u64, indent: &str, reply: &mut String) {
    let mut last = 0;
    for round in &step.rounds {
        if round.round > last + 1 {
            *reply += &format!("{indent}… {} of {count}\n", text::count(round.round - last - 1, "round"));
        }
        last = round.round;
        let (inner, mut body) = (format!("{indent} "), String::new());
        render_steps(&round.steps, &inner, &mut body);
        let is_one_line = body.matches('\n').count() == 1;
        *reply += &format!(
            "{indent}round {last}:{}",
            if is_one_line { format!(" {}", body.trim_start()) } else { format!("\n{body}") }
        );
    }
}

impl CallReport {
    pub fn visit_steps(&mut self, act: &mut impl FnMut(&mut Step)) {
        visit(&mut self.steps, act);
    }

    /// Whether this comes right after the other, and reads the same.
    fn repeats(&self, other: &Self) -> bool {
        let is_plain = |call: &Self| call.steps.is_empty() && call.returned.is_some();
        is_plain(self)
            && is_plain(other)
            && self.call == other.call + 1
            && (&self.function, self.depth, &self.thread, &self.arguments, &self.returned)
                == (&other.function, other.depth, &other.thread, &other.arguments, &other.returned)
    }

    /// `last` is the number of the last call that this one stands for. `above` is the function's call before it in the reply.
    fn render(&self, last: u64, above: Option<&Self>, reply: &mut String) {
        let indent = " ".repeat(self.depth.min(MAX_INDENT));
        let result = match (&self.returned, &self.raised) {
            (Some(value), _) => format!("returned {value}"),
            (_, Some(error)) => format!("raised {error}"),
            _ if self.is_unfinished => "had not returned".into(),
            _ => "ended (the debugger could not read how)".into(),
        };
        let mut about: Vec<String> = self.thread.iter().map(|thread| format!("thread {thread}")).collect();
        about.extend((self.depth > MAX_INDENT).then(|| format!("depth {}", self.depth)));
        let about = if about.is_empty() { String::new() } else { format!(" [{}]", about.join(", ")) };
        let which = if last > self.call { format!("calls {}-{last}", self.call) } else { format!("call {last}") };
        let mut arguments = self.arguments.clone();
        for (name, value) in &mut arguments {
            let texts = self.unshortened.get(name).zip(above.and_then(|above| above.unshortened.get(name)));
            let news = texts.and_then(|(own, old)| wide::without_repeats(own, old));
            if let Some(news) = news.filter(|news| news.len() < value.len()) {
                *value = news;
            }
        }
        *reply += &format!("{indent}{which} {}({}) {result}{about}\n", self.function, assignments(&arguments, ", "));
        render_steps(&self.steps, &format!("{indent} "), reply);
        if self.is_cut && !self.steps.is_empty() {
            *reply += &format!("{indent} … the rest was not followed\n");
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallsReport {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallReport>,
    /// Rounds or calls lost their lines to make the reply fit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub are_lines_left_out: bool,
}

impl CallsReport {
    /// Leaves each line's source only where the line first appears.
    pub fn give_code_once(&mut self) {
        let (mut known, mut seen) = (HashMap::new(), HashSet::new());
        for call in &mut self.calls {
            let site = call.site;
            call.visit_steps(&mut |step| known.extend(step.code.take().map(|code| ((site, step.line), code))));
        }
        for call in &mut self.calls {
            let site = call.site;
            call.visit_steps(&mut |step| {
                if step.round_count.is_none() && seen.insert((site, step.line)) {
                    step.code = known.remove(&(site, step.line));
                }
            });
        }
    }

    pub fn shorten(&mut self) {
        let mut arguments = wide::Arguments::default();
        for call in &mut self.calls {
            call.unshortened = call.arguments.clone();
            call.arguments.values_mut().for_each(|value| arguments.fit(value));
            call.returned.iter_mut().for_each(|value| wide::fit(value, 2 * MAX_VALUE));
            call.raised.iter_mut().for_each(|value| text::clip(value, 2 * MAX_VALUE));
            call.visit_steps(&mut |step| {
                step.changed.values_mut().chain(&mut step.yielded).for_each(|value| wide::fit(value, MAX_VALUE));
                step.code.iter_mut().for_each(|code| text::clip(code, MAX_CODE));
            });
        }
    }

    /// Middle rounds go first, then the lines of middle calls, then middle lines, then calls that have no lines.
    pub fn shrink(&mut self) -> bool {
        let mut has_shrunk = false;
        let mut code = self.calls.clone();
        for call in &mut self.calls {
            call.visit_steps(&mut |step| {
                if step.rounds.len() > 2 {
                    step.rounds.remove(step.rounds.len() / 2);
                    has_shrunk = true;
                }
            });
        }
        let detailed: Vec<usize> = (0..self.calls.len()).filter(|at| !self.calls[*at].steps.is_empty()).collect();
        if !has_shrunk && detailed.len() > 2 {
            self.calls[detailed[detailed.len() / 2]].steps.clear();
        } else if !has_shrunk {
            for call in &mut self.calls {
                has_shrunk |= thin_out(&mut call.steps);
                call.visit_steps(&mut |step| {
                    step.rounds.iter_mut().for_each(|round| has_shrunk |= thin_out(&mut round.steps))
                });
            }
            match (0..self.calls.len()).rfind(|at| !detailed.contains(at)) {
                _ if has_shrunk => {}
                Some(brief) => drop(self.calls.remove(brief)),
                None if detailed.len() == 2 => self.calls[detailed[0]].steps.clear(),
                None => return false,
            }
        }
        // A line whose first appearance has gone needs its source at the next.
        let count = self.calls.len();
        self.calls.append(&mut code);
        self.give_code_once();
        self.calls.truncate(count);
        self.are_lines_left_out = true;
        true
    }

    pub fn render(&self, total: u64) -> String {
        let (mut reply, mut last) = (String::new(), 0);
        let gap = |reply: &mut String, count: u64| {
            reply.extend((count > 0).then(|| format!("… {}\n", text::count(count, "call"))))
        };
        let mut above = HashMap::new();
        for alike in self.calls.chunk_by(|call, next| next.repeats(call)) {
            gap(&mut reply, alike[0].call.saturating_sub(last + 1));
            last = alike[alike.len() - 1].call;
            alike[0].render(last, above.insert(alike[0].site, &alike[0]), &mut reply);
        }
        gap(&mut reply, if self.calls.is_empty() { 0 } else { total.saturating_sub(last) });
        reply
            + if self.are_lines_left_out { "Some lines are left out to fit; pick one call with `when`.\n" } else { "" }
    }
}
