//! Narrows the change of a long value to the parts that differ, so that `self.total=11` stands for all of `self`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use toolkit::text::{split_list, split_outside};

use crate::pattern;

/// A value this short is clearest whole.
pub const SHORT: usize = 32;
/// A struct this long has no room for the fields that a line left alone.
const LONG: usize = 100;
const MAX_PARTS: usize = 4;
/// Stands for the fields that a value has no room for.
const CUT: &str = "…";

/// A value, or a part of one, that has changed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    /// None for a part that is new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    pub new: String,
}

/// An address, then the fields that are there.
pub fn is_followed_pointer(value: &str) -> bool {
    pattern!(r"^0x[0-9a-f]+ (?:<[^<>]*> )?\{").is_match(value)
}

/// As C's debuggers show one, or as Go's does.
pub fn is_pointer(value: &str) -> bool {
    is_followed_pointer(value) || pattern!(r"(?-u)^\*[\w.]+ \{").is_match(value)
}

/// A number or an address, without what that leads to.
pub fn head(value: &str) -> &str {
    value.split(' ').next().unwrap_or_default()
}

/// `Name(a=1)`, `{a: 1}` or `[1]` as its opening, then its items.
pub fn parts(value: &str) -> Option<(&str, Vec<&str>)> {
    let open = value.find(['(', '[', '{']).filter(|open| !value[..*open].contains(['\'', '"']))?;
    let inside = value[open + 1..].strip_suffix([')', ']', '}'])?;
    Some((&value[..=open], split_list(inside)))
}

/// An item's path from its owner, and its value.
pub fn named<'a>(opening: &str, at: usize, item: &'a str, dot: &str) -> Option<(String, &'a str)> {
    if opening == "[" {
        return Some((format!("[{at}]"), item));
    }
    let (key, value) = split_outside(item, if opening.ends_with('(') { "=" } else { ": " })?;
    let key = key.trim_start_matches('@');
    let is_field = key.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    (is_field || opening == "{").then(|| (if is_field { format!("{dot}{key}") } else { format!("[{key}]") }, value))
}

fn stated_length(item: &str) -> Option<&str> {
    item.strip_prefix("… ")?.strip_suffix(" items")
}

/// Whether two readings show a difference. The same value may be cut at another place in each.
fn differ(old: &str, new: &str) -> bool {
    let entries = split_outside(old, ": ").zip(split_outside(new, ": ")).filter(|(old, new)| old.0 == new.0);
    let (old, new) = entries.map_or((old, new), |(old, new)| (old.1, new.1));
    let Some(((opening, before), (same_opening, after))) = parts(old).zip(parts(new)).filter(|_| old != new) else {
        return old != new;
    };
    let is_cut = |item: &str| item == CUT || stated_length(item).is_some();
    let mut shown = before.iter().zip(&after).take_while(|(old, new)| !is_cut(old) && !is_cut(new));
    let length = |items: &[&str]| match items.last() {
        Some(&CUT) => None,
        last => Some(last.and_then(|last| stated_length(last)).map_or(items.len().to_string(), Into::into)),
    };
    opening != same_opening
        || shown.any(|(old, new)| differ(old, new))
        || length(&before).zip(length(&after)).is_some_and(|(old, new)| old != new)
}

/// A long struct with only the fields that differ, for when those are too many to name one by one.
fn differing_fields(old: &str, new: &str) -> Option<String> {
    let ((opening, before), (same_opening, after)) = (parts(old)?, parts(new)?);
    if opening != same_opening || !opening.ends_with('{') || after.len() < before.len() && after.last() != Some(&CUT) {
        return None;
    }
    let mut fields = Vec::new();
    for (old, new) in before.iter().zip(&after).take_while(|(old, new)| **old != CUT && **new != CUT) {
        let ((name, old), (same_name, new)) = (split_outside(old, ": ")?, split_outside(new, ": ")?);
        if name != same_name {
            return None;
        } else if differ(old, new) {
            fields.push(format!("{name}: {}", differing_fields(old, new).as_deref().unwrap_or(new)));
        }
    }
    if after.len() > before.len() && before.last() != Some(&CUT) || fields.is_empty() {
        return None;
    }
    let others = if fields.len() < after.len() { "…, " } else { "" };
    Some(format!("{opening}{others}{}}}", fields.join(", ")))
}

/// Leaves out a change that is another one seen through a chain of references, as `node.tree.size` is of `size`.
pub fn drop_aliases(changes: &mut Vec<Change>, is_kept: impl Fn(&str) -> bool) {
    let steps = |path: &str| path.matches(['.', '[', '>']).count();
    let field = |path: &str| path.rsplit(['.', '>', '@']).next().unwrap_or_default().to_owned();
    let mut nearest: HashMap<_, usize> = HashMap::new();
    let key = |change: &Change| (field(&change.path), change.old.clone(), change.new.clone());
    for change in changes.iter() {
        let least = nearest.entry(key(change)).or_insert(usize::MAX);
        *least = steps(&change.path).min(*least);
    }
    changes.retain(|change| is_kept(&change.path) || steps(&change.path) < nearest[&key(change)] + 2);
}

pub fn narrow(name: &str, old: Option<&str>, new: &str) -> Vec<Change> {
    narrow_by(name, old, new, false)
}

/// Like [`narrow`], for what a line did. A field that was given another pointer is just that address.
pub fn narrow_write(name: &str, old: Option<&str>, new: &str) -> Vec<Change> {
    narrow_by(name, old, new, true)
}

fn narrow_by(name: &str, old: Option<&str>, new: &str, is_write: bool) -> Vec<Change> {
    let differences = || {
        let ((opening, before), (same_opening, after)) = (parts(old?)?, parts(new)?);
        let cut =
            [&before, &after].iter().filter(|items| items.last() == Some(&CUT)).map(|items| items.len() - 1).min();
        if new.len() <= SHORT || opening != same_opening || after.len() < before.len() && cut.is_none() {
            return None;
        }
        let mut found = Vec::new();
        let shown = after.iter().enumerate().take(cut.unwrap_or(usize::MAX));
        let differing: Vec<_> =
            shown.filter(|(at, item)| before.get(*at).is_none_or(|old| differ(old, item))).collect();
        // Naming all the items in view would suggest that those past the cut are as they were.
        let in_view = after.iter().filter(|item| !item.starts_with(CUT)).count();
        if opening == "["
            && in_view < after.len()
            && differing.iter().filter(|(at, _)| *at < in_view).count() == in_view.max(1)
        {
            return None;
        }
        for (at, item) in differing {
            if let Some(size) = stated_length(item) {
                let old =
                    before.last().and_then(|last| stated_length(last)).map_or(before.len().to_string(), Into::into);
                found.push(Change { path: format!("len({name})"), old: Some(old), new: size.into() });
                continue;
            }
            // A variable with this sign is PHP's.
            let dot = if name.starts_with('$') || opening.starts_with("0x") || opening.starts_with("pointer to ") {
                "->"
            } else {
                "."
            };
            let (path, value) = named(opening, at, item, dot)?;
            let earlier = before.get(at).and_then(|item| named(opening, at, item, dot));
            // Items that have shifted are not changes of those items.
            if earlier.as_ref().is_some_and(|(own, _)| *own != path) {
                return None;
            }
            let earlier = earlier.map(|(_, value)| value);
            let has_moved = is_write && is_followed_pointer(value) && earlier.map(head) != Some(head(value));
            let (earlier, value) = if has_moved { (earlier.map(head), head(value)) } else { (earlier, value) };
            found.extend(narrow_by(&format!("{name}{path}"), earlier, value, is_write));
        }
        (1..=MAX_PARTS).contains(&found.len()).then_some(found)
    };
    differences().unwrap_or_else(|| {
        let fields = old.filter(|_| is_write && new.len() > LONG).and_then(|old| differing_fields(old, new));
        vec![Change { path: name.into(), old: old.map(Into::into), new: fields.unwrap_or_else(|| new.into()) }]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(old: &str, new: &str) -> Vec<String> {
        narrow("x", Some(old), new).into_iter().map(|part| format!("{}={}", part.path, part.new)).collect()
    }

    #[test]
    fn only_the_parts_that_differ_are_given() {
        assert_eq!(
            narrowed(
                "Cart(owner='someone, else', items=[1], total=1)",
                "Cart(owner='someone, else', items=[1, 2], total=3)"
            ),
            ["x.items=[1, 2]", "x.total=3"]
        );
        assert_eq!(
            narrowed("{'first key': 1, 'second key': 2}", "{'first key': 1, 'second key': 2, 'third': 3}"),
            ["x['third']=3"]
        );
        assert_eq!(
            narrowed("[10, 20, 30, 40, 50, 60, … 900 items]", "[10, 20, 30, 40, 50, 60, … 901 items]"),
            ["len(x)=901"]
        );
    }

    #[test]
    fn a_cut_that_has_moved_is_no_change() {
        assert_eq!(
            narrowed("0x10 {n: 1, far: 0x20 {a: 1, b: 2, …}, last: 3}", "0x10 {n: 1000000, far: 0x20 {a: 1, …}, …}"),
            ["x->n=1000000"]
        );
        assert_eq!(
            narrowed("Cache(size=1000, links=Map({… 3 items}))", "Cache(size=2, links=Map({'d': 1, … 3 items}))"),
            ["x.size=2"]
        );
        assert_eq!(
            narrowed("Cache(size=1000, links={'d': Link(a=1, b=2, …)})", "Cache(size=2, links={'d': Link(a=1, …)})"),
            ["x.size=2"]
        );
    }

    #[test]
    fn a_write_to_many_fields_of_a_long_struct_leaves_the_others_out() {
        let record = |n: u8| format!("{{name: \"{}\", a: {n}, b: {n}, c: {n}, d: {n}, e: {n}}}", "long ".repeat(20));
        let written = narrow_write("x", Some(&record(0)), &record(1));
        assert_eq!((written.len(), &*written[0].new), (1, "{…, a: 1, b: 1, c: 1, d: 1, e: 1}"));
    }

    #[test]
    fn what_cannot_be_told_apart_is_given_whole() {
        for (old, new) in [
            ("[1]", "[1, 2]"),
            ("['the only item in view', … 385 items]", "['and now there is another', … 385 items]"),
            ("'a long string (with brackets) in it'", "'a long string (with brackets) in it (2)'"),
            ("{11111111, 22222222, 33333333, 4444}", "{11111111, 22222222, 33333333, 5555}"),
        ] {
            assert_eq!(narrowed(old, new), [format!("x={new}")]);
        }
    }
}
