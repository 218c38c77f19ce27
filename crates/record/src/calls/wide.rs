//! Fits a wide struct, or a pointer to one, in the little room that a call's report has for a value.

use std::collections::HashSet;

use debugger::changes::{SHORT, is_followed_pointer, is_pointer, named, parts};
use toolkit::text::{self, split_outside};

pub const MAX_VALUE: usize = 100;
const MAX_POINTER: usize = 60;
/// No line could do justice to a Go struct that is longer than this.
const LARGE: usize = 200;

/// A pointer without the fields that it leads to.
fn bare(pointer: &str) -> String {
    pointer.split_once('{').map_or(pointer.into(), |(opening, _)| format!("{opening}{{…}}"))
}

/// A struct's own fields, and not those of what they point to.
fn own_fields(value: &str) -> String {
    let Some((opening, items)) = parts(value).filter(|(opening, _)| opening.ends_with('{')) else {
        return value.into();
    };
    let field = |item: &&str| match split_outside(item, ": ") {
        Some((name, value)) if is_pointer(value) => format!("{name}: {}", bare(value)),
        Some((name, value)) if value.contains("0x") || value.contains('*') => format!("{name}: {}", own_fields(value)),
        _ => (*item).to_owned(),
    };
    format!("{opening}{}}}", items.iter().map(field).collect::<Vec<_>>().join(", "))
}

fn drop_nils(value: &mut String) {
    let nils = debugger::pattern!(r#"("(?:[^"\\]|\\.)*"?)|@?(?-u:\b)[A-Za-z0-9_]+: nil, "#);
    let thinned = nils.replace_all(value, "$1");
    if thinned.len() < value.len() {
        *value = if thinned.contains("{…, ") { thinned.into_owned() } else { thinned.replacen('{', "{…, ", 1) };
    }
}

/// Where a struct has to be cut, what its pointers lead to goes first, then its nil fields, then its end.
pub fn fit(value: &mut String, room: usize) {
    let is_wide_pointer = is_followed_pointer(value) || is_pointer(value) && value.len() > LARGE;
    let room = if is_wide_pointer { room * MAX_POINTER / MAX_VALUE } else { room };
    if value.len() > room && debugger::pattern!(r"(?-u): (?:0x[0-9a-f]+ [<{]|\*[\w.]+ \{)").is_match(value) {
        *value = own_fields(value);
    }
    if value.len() > room.max(MAX_VALUE) {
        drop_nils(value);
    }
    text::clip(value, room);
}

/// A long argument without the text that it had in the call above: all of it, or the fields that read the same.
pub fn without_repeats(value: &str, above: &str) -> Option<String> {
    // Nothing is known of a part that was cut.
    let is_whole = !value.contains('…') && !above.contains('…');
    if value.len() <= SHORT {
        return None;
    } else if value == above && is_whole {
        return Some("(as above)".into());
    }
    let ((opening, after), (same_opening, before)) = (parts(value)?, parts(above)?);
    if opening != same_opening || opening == "[" || is_whole && after.len() < before.len() {
        return None;
    }
    let mut kept = Vec::new();
    for (at, item) in after.iter().enumerate().filter(|(_, item)| !item.starts_with('…')) {
        named(opening, at, item, "")?;
        kept.extend((!before.contains(item)).then_some(*item));
    }
    kept.push(if is_whole { "rest as above" } else { "…" });
    let closing = &value[value.len() - 1..];
    (kept.len() <= after.len()).then(|| format!("{opening}{}{closing}", kept.join(", ")))
}

/// Gives the start of what a pointer leads to only once, since most calls of a function get the same context.
#[derive(Default)]
pub struct Arguments {
    shown: HashSet<String>,
}

impl Arguments {
    pub fn fit(&mut self, value: &mut String) {
        fit(value, MAX_VALUE);
        if is_pointer(value) && value.ends_with('…') && !self.shown.insert(value.clone()) {
            *value = bare(value);
        }
    }
}
