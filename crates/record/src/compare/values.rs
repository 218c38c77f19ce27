//! The parts in which two values differ, and which of them a line reads.

use debugger::changes::{SHORT, named, parts};
use debugger::pattern;
use indexmap::IndexMap;

use super::noise;

const UNSET: &str = "(unset)";

/// A variable or a part of one, as each run has it.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub path: String,
    pub first: String,
    pub other: String,
}

impl Difference {
    /// The same for a field whichever way leads to it. A plain variable has none.
    pub fn as_field(&self) -> Option<(String, String, String)> {
        let at = self.path.rfind(['.', '>'])?;
        Some((self.path[at + 1..].into(), self.first.clone(), self.other.clone()))
    }

    /// Whether the code names it, a part of it, or its owner as a whole.
    pub fn is_read_by(&self, code: &str) -> bool {
        let path = self.path.trim_start_matches("len(");
        let leads = |from: &str, to: &str| {
            to.strip_prefix(from).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '[', ')']))
        };
        pattern!(r"[$@]?\w+(?:(?:\.|->)\w+)*\(?").find_iter(code).any(|chain| {
            // A method may read any part of its object.
            let owner = chain.as_str().strip_suffix('(').and_then(|call| call.rsplit_once(['.', '-']));
            let chain = owner.map_or(chain.as_str(), |(owner, _)| owner);
            [path, path.trim_start_matches("this.")].iter().any(|path| leads(chain, path) || leads(path, chain))
        })
    }
}

/// The items that a value shows, by their paths.
struct Items<'a> {
    opening: &'a str,
    shown: IndexMap<String, &'a str>,
    is_cut: bool,
    /// Of a list.
    length: Option<String>,
}

impl<'a> Items<'a> {
    fn of(name: &str, value: &'a str) -> Option<Self> {
        let (opening, mut items) = parts(value)?;
        let cut = items.pop_if(|last| last.starts_with('…'));
        let is_list = matches!(opening, "[" | "(");
        let dot = if name.starts_with('$') || opening.starts_with("0x") { "->" } else { "." };
        let path = |(at, item): (usize, &&'a str)| named(if is_list { "[" } else { opening }, at, item, dot);
        let length = match cut {
            Some(cut) => cut.strip_prefix("… ").and_then(|size| size.strip_suffix(" items")).map(Into::into),
            None => Some(items.len().to_string()),
        };
        let shown = items.iter().enumerate().map(path).collect::<Option<_>>()?;
        Some(Self { opening, shown, is_cut: cut.is_some(), length: length.filter(|_| is_list || opening == "{") })
    }

    /// None where the cut may hide it.
    fn get(&self, path: &str) -> Option<&'a str> {
        self.shown.get(path).copied().or((!self.is_cut).then_some(UNSET))
    }
}

pub fn differences(name: &str, first: &str, other: &str) -> Vec<Difference> {
    if first == other || noise::blanked(first) == noise::blanked(other) {
        return Vec::new();
    }
    let whole = |path: String, first: &str, other: &str| Difference { path, first: first.into(), other: other.into() };
    let both = Items::of(name, first).zip(Items::of(name, other));
    let is_long = first.len().max(other.len()) > SHORT;
    let Some((a, b)) = both.filter(|(a, b)| is_long && noise::blanked(a.opening) == noise::blanked(b.opening)) else {
        return vec![whole(name.into(), first, other)];
    };
    let paths = a.shown.keys().chain(b.shown.keys().filter(|path| !a.shown.contains_key(*path)));
    let items = paths.filter_map(|path| Some(differences(&format!("{name}{path}"), a.get(path)?, b.get(path)?)));
    let mut items = items.filter(|found| !found.is_empty());
    let is_list = matches!(a.opening, "[" | "(");
    match a.length.as_ref().zip(b.length.as_ref()).filter(|(own, other)| own != other) {
        // After the first that differs, the items of a list have probably shifted.
        Some((own, other)) if is_list => {
            [vec![whole(format!("len({name})"), own, other)], items.next().unwrap_or_default()].concat()
        }
        Some((own, other)) if a.is_cut || b.is_cut => {
            items.flatten().chain([whole(format!("len({name})"), own, other)]).collect()
        }
        _ => {
            let found: Vec<Difference> = items.flatten().collect();
            // The same items in another order. If there is a cut, it may only have moved.
            let is_reordered = found.is_empty() && !first.contains('…') && !other.contains('…');
            if is_reordered { vec![whole(name.into(), first, other)] } else { found }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(first: &str, other: &str) -> Vec<String> {
        differences("x", first, other).iter().map(|own| format!("{} {} {}", own.path, own.first, own.other)).collect()
    }

    #[test]
    fn records_come_apart_however_many_fields_differ_and_wherever_they_are_cut() {
        assert_eq!(
            told("Row(a=1, b=1, c=1, d=1, same=0, e=1, f=1, …)", "Row(a=2, b=2, c=2, d=2, same=0, e=2, …)"),
            ["x.a 1 2", "x.b 1 2", "x.c 1 2", "x.d 1 2", "x.e 1 2"]
        );
        assert_eq!(
            told("0x7f0000001 {next: 0x7f0000010, n: 1}", "0x7f0000002 {next: 0x7f0000020, n: 2}"),
            ["x->n 1 2"]
        );
        assert_eq!(
            told("{'a long key': 1, 'another long key': 2}", "{'a long key': 1}"),
            ["x['another long key'] 2 (unset)"]
        );
    }

    #[test]
    fn lists_of_two_lengths_give_those_and_where_they_part() {
        assert_eq!(told("[10, 20, 30, 40, 50, 60, … 900 items]", "[10, 30, 40]"), ["len(x) 900 3", "x[1] 20 30"]);
    }

    #[test]
    fn a_line_reads_the_fields_that_it_names_and_all_of_what_it_passes_on() {
        let field = Difference { path: "order.city".into(), first: String::new(), other: String::new() };
        let codes = ["if order.city.strip():", "if ok(order):", "if order.ok():", "if order.cents:", "if orders:"];
        assert_eq!(codes.map(|code| field.is_read_by(code)), [true, true, true, false, false]);
    }
}
