//! What a line of compiled code writes, going by its text, where the locals alone would mislead.

use debugger::changes::head;
use debugger::pattern;
use indexmap::IndexMap;

type Values = IndexMap<String, String>;

/// What a line stores through a pointer or in a part that is cut, which may show in no local: as written, and as it can
/// be read afterwards.
pub fn target<'a>(code: &'a str, before: &Values, after: &Values) -> Option<(&'a str, String)> {
    let store =
        pattern!(r"(?-u)^(\*+\w+|\w+(?:(?:->|\.)\w+|\[[\w +*-]+\])+) *(?:(?:[-+*/%|&^]|<<|>>)?= |(\+\+|--)(?:;|$))");
    // `*p++` moves the pointer.
    let store = store.captures(code).filter(|store| store.get(2).is_none() || !code.starts_with('*'))?;
    let target = store.get(1)?.as_str();
    let root = pattern!(r"(?-u)\w+").find(target)?;
    let owner = before.get(root.as_str())?;
    // The second is how Go's debugger shows a map or a slice that lies too deep.
    let is_cut = owner.starts_with('{') && owner.contains('…') || owner.contains("[...]") && target.ends_with(']');
    let address = head(owner);
    let has_moved = |name: &str| before.get(name).map(|value| head(value)) != after.get(name).map(|value| head(value));
    let mut indexes = pattern!(r"(?-u)[\[ +*-](\w+)").captures_iter(&target[root.end()..]);
    if !(address.starts_with("0x") || is_cut)
        || target.contains("++")
        || target.contains("--")
        || indexes.any(|name| has_moved(&name[1]))
    {
        return None;
    }
    // Optimised code may have moved the pointer on by the next stop.
    let (name, stars, rest) = (root.as_str(), &target[..root.start()], &target[root.end()..]);
    Some((
        target,
        if has_moved(name) && !is_cut {
            format!("{stars}((__typeof__({name})){address}){rest}")
        } else {
            target.into()
        },
    ))
}

/// Whether a variable's new value is the work of the next line, which optimised code has begun ahead of its stop.
pub fn is_early(name: &str, old: Option<&String>, new: &str, [ran, next]: [&str; 2]) -> bool {
    let is_scalar = new.starts_with(|c: char| c.is_ascii_digit() || c == '-');
    is_scalar
        && old.is_none_or(|old| head(old) != head(new))
        && is_assigned(name, next)
        && !uses(ran, name).any(|around| assigns(around) || is_handed_over(around))
}

/// Whether a line gives a variable another value.
pub fn is_assigned(name: &str, code: &str) -> bool {
    uses(code, name).any(|(before, after)| assigns((before, after)) || after.starts_with(":="))
}

/// The text before and after each use of a variable.
fn uses<'a>(code: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let words = pattern!(r"(?-u)(?:\.|->)?\w+").find_iter(code).filter(move |word| word.as_str() == name);
    words.map(|word| (code[..word.start()].trim_end(), code[word.end()..].trim_start()))
}

fn assigns((before, after): (&str, &str)) -> bool {
    pattern!(r"^(?:(?:[-+*/%|&^]|<<|>>)?=(?:[^=]|$)|\+\+|--)").is_match(after)
        || before.ends_with("++")
        || before.ends_with("--")
}

/// A function or a macro may set what it is given.
fn is_handed_over((before, after): (&str, &str)) -> bool {
    before.ends_with('&') || before.ends_with("mut") || before.ends_with(['(', ',']) && after.starts_with([',', ')'])
}
