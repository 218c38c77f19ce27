//! Which expression on the failing line holds the bad value.

use debugger::pattern;
use debugger::run::{OPTIMISED_OUT, parse_address};
use debugger::source::SourceFile;

use super::classify::{Category, NULL_PAGE};
use super::evidence::{Evidence, Frame};
use super::thrown;
use crate::syntax::{self, Path};

#[derive(Debug, Clone)]
pub struct Suspect {
    pub expression: String,
    pub value: Option<String>,
    /// Its value, as read, is the kind that causes this failure. Otherwise only its place on the line points to it.
    pub is_confirmed: bool,
    /// The source can tell where it came from. Not so for a macro's variable, or for one of several that cannot be read.
    pub is_traceable: bool,
}

/// The condition that a `throw`, `raise` or `abort` depends on.
pub fn guard_of(source: &SourceFile, line: usize) -> Option<String> {
    let is_deliberate =
        pattern!(r"(?-u)\b(?:throw|raise|abort|panic|unreachable|__builtin_trap)\b").is_match(source.code(line));
    let start = source.function_at(line).map_or(1, |function| function.line).max(line.saturating_sub(8));
    let tests =
        |above: &usize| pattern!(r"^(?:\} )?(?:else )?(?:if|elif|switch|match)[ (]").is_match(source.code(*above));
    (start..=line).rev().find(tests).filter(|_| is_deliberate).map(|above| syntax::statement(source, above))
}

fn is_nothing(value: &str) -> bool {
    matches!(value, "0x0" | "None" | "nullptr" | "NULL" | "null" | "nullopt" | "nil" | "undefined")
        || value.ends_with("(0x0)")
        || value.starts_with("Err(")
        || value.contains("no contained value")
}

pub fn is_empty(value: &str) -> bool {
    is_nothing(value) || matches!(value, "0" | "0.0" | "[]" | "{}" | "()" | "''" | "\"\"" | "set()")
}

pub fn find(category: Category, summary: &str, frame: &Frame, evidence: &Evidence) -> Option<Suspect> {
    if let Some(expression) = thrown::given_error(evidence) {
        let value = frame.values.get(&expression).cloned();
        return Some(Suspect { expression, is_confirmed: value.is_some(), value, is_traceable: true });
    }
    let guard = frame.source.as_ref().and_then(|source| guard_of(source, frame.line));
    let code = guard.unwrap_or_else(|| frame.statement());
    let mut paths = syntax::paths(&code);
    // What is only being assigned did no harm.
    paths.retain(|path| {
        !(path.after.starts_with(" = ") || path.after.starts_with(": ") && code.starts_with("let "))
            && (frame.values.contains_key(path.text) || !path.after.starts_with('('))
    });
    let value = |path: &Path| frame.values.get(path.text).map(String::as_str).filter(|value| !value.starts_with('<'));
    let pointer = |path: &Path| value(path).filter(|value| value.starts_with("0x")).and_then(parse_address);
    let is_followed = |path: &Path| {
        path.after.starts_with(['.', '['])
            || path.after.starts_with("->")
            || path.after.starts_with("!.")
            || path.before.ends_with('*') && !path.before.ends_with(" * ")
    };
    let is_argument = |path: &Path| path.before.trim_end().ends_with(['(', ',']) && path.after.starts_with([',', ')']);
    let is_divisor = |path: &Path| {
        pattern!(r"(?-u)[/%]=? *\(*(?:len\(|\(\w+\) ?)?$").is_match(path.before)
            && (!is_followed(path) || pattern!(r"^\.(?:len|size)\(\)").is_match(path.after))
    };
    let is_index = |path: &Path| path.before.ends_with('[') || path.before.ends_with(".at(");
    let in_library = evidence.runtime_frames().next().is_some();
    let target = evidence
        .instruction
        .as_ref()
        .and_then(|instruction| evidence.registers.get(instruction.registers.first()?))
        .copied();
    let near = |path: &Path| {
        pointer(path).is_some_and(|pointer| {
            Some(pointer) == target || evidence.address().is_some_and(|address| address.wrapping_sub(pointer) < 4096)
        })
    };
    let divides = category == Category::DivideByZero
        || summary.contains("by zero")
        || summary.contains("divisor of zero")
        || summary.contains("ZeroDivision")
        || summary.contains("ByZero");
    let lacks = category == Category::NullDereference
        || pattern!("NoneType|`(?:None|Err)` value|NullPointer|nil pointer|nil map|for nil|nil can|of (?:undefined|null)|on null|null value").is_match(summary)
        || code.contains(".expect(");
    let indexes = ["KeyError", "IndexError", "RangeError (", "out of bounds", "out_of_range", "out of range"]
        .iter()
        .any(|part| summary.contains(part));

    // Tests in order of strength. The first kind confirms; the second only points.
    type Test<'a> = Box<dyn Fn(&Path) -> bool + 'a>;
    let is_null =
        |path: &Path| value(path).is_some_and(is_nothing) || pointer(path).is_some_and(|pointer| pointer < NULL_PAGE);
    let (confirming, pointing): (Vec<Test>, Vec<Test>) = match category {
        _ if divides => {
            (vec![Box::new(|path| is_divisor(path) && value(path).is_some_and(is_empty))], vec![Box::new(is_divisor)])
        }
        _ if lacks => (
            vec![
                Box::new(|path| is_null(path) && is_followed(path)),
                Box::new(|path| is_null(path) && (in_library || category != Category::NullDereference)),
            ],
            vec![Box::new(|path| {
                value(path).is_none()
                    && category == Category::NullDereference
                    && if in_library { is_argument(path) } else { is_followed(path) }
            })],
        ),
        Category::BadCall => (
            vec![Box::new(|path| path.after.starts_with('(') && (near(path) || is_null(path)))],
            vec![Box::new(|path| path.after.starts_with("->") || path.after.starts_with('('))],
        ),
        Category::DoubleFree | Category::HeapCorruption => (
            vec![],
            vec![Box::new(|path| {
                (path.before.ends_with("free(") || path.before.contains("delete")) && !is_followed(path)
            })],
        ),
        Category::InvalidMemoryAccess | Category::ReadOnlyWrite | Category::UseAfterFree => (
            vec![Box::new(|path| {
                near(path)
                    && (is_followed(path) || is_argument(path))
                    && !(category == Category::InvalidMemoryAccess
                        && path.after.starts_with('[')
                        && pointer(path).is_some_and(|pointer| Some(pointer) != evidence.address()))
            })],
            vec![
                Box::new(|path| is_index(path) && category == Category::InvalidMemoryAccess),
                Box::new(|path| if in_library { is_argument(path) } else { is_followed(path) }),
            ],
        ),
        Category::StackOverflow | Category::StackSmashing | Category::NoCrash | Category::Unknown => return None,
        _ => {
            let is_quoted = |path: &Path| {
                value(path)
                    .map(|value| {
                        value
                            .rsplit(' ')
                            .next()
                            .filter(|_| value.starts_with("0x"))
                            .unwrap_or(value)
                            .trim_matches(['\'', '"'])
                    })
                    .is_some_and(|value| value.len() > 1 && summary.contains(value))
            };
            let is_data =
                |path: &Path| value(path).is_some() && !is_followed(path) && path.text.chars().any(char::is_lowercase);
            let confirming: Vec<Test> = vec![
                Box::new(|path| indexes && path.after.starts_with('[') && value(path).is_some_and(is_empty)),
                Box::new(|path| indexes && is_index(path) && !is_followed(path) && value(path).is_some()),
                Box::new(move |path| !indexes && is_quoted(path)),
            ];
            let is_indexed = |path: &Path| indexes && (path.after.starts_with('[') || path.after.starts_with(".at("));
            (
                confirming,
                vec![
                    Box::new(is_indexed),
                    // A running total was fine until this round's value came.
                    Box::new(move |path| is_data(path) && !path.after.starts_with(" += ")),
                    Box::new(|path| {
                        !is_followed(path) && path.text.chars().any(char::is_lowercase) && !path.after.starts_with("::")
                    }),
                    Box::new(|path| value(path).is_some()),
                ],
            )
        }
    };
    let first = |tests: &[Test]| tests.iter().find_map(|test| paths.iter().find(|path| test(path)));
    let confirmed = first(&confirming);
    let is_access = matches!(category, Category::NullDereference | Category::InvalidMemoryAccess);
    // A readable base with a wild index is no bad pointer.
    let is_explained = confirmed.is_some() || paths.iter().any(|path| near(path) && is_followed(path));
    if let Some(holder) = holder_of_address(frame, evidence).filter(|_| is_access && !is_explained && !in_library) {
        return Some(holder);
    }
    let path = confirmed.or(first(&pointing))?;
    let unread = paths.iter().filter(|path| path.after.starts_with("->") && value(path).is_none()).count();
    let is_guess = is_access && unread > 1 && frame.values.get(path.text).is_some_and(|value| value == OPTIMISED_OUT);
    Some(Suspect {
        expression: path.text.into(),
        value: frame.values.get(path.text).cloned(),
        is_confirmed: confirmed.is_some(),
        is_traceable: !is_guess,
    })
}

/// The local that points at the faulting address or just below it, though the line does not name it. A macro or an
/// optimiser can bring that about.
fn holder_of_address(frame: &Frame, evidence: &Evidence) -> Option<Suspect> {
    let (address, source) = (evidence.address()?, frame.source.as_ref()?);
    let function = source.function_at(frame.line)?;
    let holders = frame.values.iter().filter(|(name, value)| syntax::root(name) == *name && value.starts_with("0x"));
    let holders = holders.filter_map(|(name, value)| {
        let pointer = parse_address(value)?;
        let is_written = (function.line..=function.end).any(|line| source.mentions(line, name));
        // Any of a function's pointers may be null for a good reason.
        let distance =
            address.checked_sub(pointer).filter(|distance| *distance < 4096 && (pointer != 0 || !is_written))?;
        Some((distance, name, value, is_written))
    });
    let (_, name, value, is_traceable) = holders.min_by_key(|(distance, ..)| *distance)?;
    Some(Suspect { expression: name.clone(), value: Some(value.clone()), is_confirmed: true, is_traceable })
}
