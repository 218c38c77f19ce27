//! Just enough of a statement's syntax to follow a value, in any of the languages.

use debugger::pattern;
use debugger::source::language::{Blocks, is_keyword};
use debugger::source::{Function, SourceFile};
use toolkit::text::split_list;

const MAX_LINES: usize = 12;

pub fn statement_start(file: &SourceFile, line: usize) -> usize {
    let mut first = file.statement_holding(line);
    // A closure's body is inside the brackets of a call, and is statements of its own.
    if (first..line).any(|above| file.code(above).ends_with('{')) {
        first = line;
    }
    while first > 1 && file.code(first).starts_with('.') {
        first -= 1;
    }
    first
}

/// The statement around a line, on one line and without comments.
pub fn statement(file: &SourceFile, line: usize) -> String {
    let comments = match file.language.blocks {
        Blocks::Indented | Blocks::Ended => pattern!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(#.*)"#),
        Blocks::Braces => pattern!(r#""(?:\\.|[^"\\])*"|(//.*|/\*.*?\*/)"#),
    };
    let bare = |line: usize| {
        let kept = comments.replace_all(file.line(line), |found: &regex::Captures| {
            if found.get(1).is_some() { String::new() } else { found[0].to_owned() }
        });
        kept.trim().to_owned()
    };
    let first = statement_start(file, line);
    let mut last = if file.code(line).ends_with('{') { line } else { file.statement_end(first).max(line) };
    while last < first + MAX_LINES && file.code(last + 1).starts_with('.') {
        last = file.statement_end(last + 1);
    }
    (first..=last)
        .take(MAX_LINES)
        .map(bare)
        .collect::<Vec<_>>()
        .join(" ")
        .replace(" .", ".")
        .replace("( ", "(")
        .replace(" )", ")")
}

/// A variable with its fields and indexes, and what stands around it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Path<'a> {
    pub text: &'a str,
    pub before: &'a str,
    pub after: &'a str,
}

/// Every path in a statement and every start of one, shortest first: `a`, `a->b`, `a->b[i]`, and `i`.
pub fn paths(code: &str) -> Vec<Path<'_>> {
    let mut found = Vec::new();
    let strings: Vec<_> =
        pattern!(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#).find_iter(code).map(|string| string.range()).collect();
    for root in pattern!(r"(?-u)(?:[$@]|\b)[A-Za-z_]\w*").find_iter(code).take(60) {
        let before = &code[..root.start()];
        let in_string = strings.iter().any(|string| string.contains(&root.start())) && !before.ends_with('{');
        let is_part =
            before.ends_with("->") || before.ends_with("::") || before.ends_with('.') && !before.ends_with("..");
        if in_string
            || is_part
            || is_keyword(root.as_str())
            || code[root.end()..].starts_with(['!', '"', '\'']) && !pattern!(r"^![=.]").is_match(&code[root.end()..])
        {
            continue;
        }
        let mut end = root.end();
        loop {
            found.push(Path { text: &code[root.start()..end], before, after: &code[end..] });
            match pattern!(r"^(?:(?:\.|->)[A-Za-z_0-9]+|\[[^\[\]()]+\])").find(&code[end..]) {
                Some(part) if !part.as_str().contains("++") && !part.as_str().contains("--") => end += part.end(),
                _ => break,
            }
        }
    }
    found
}

pub fn is_path(text: &str) -> bool {
    paths(text).iter().any(|path| path.text == text)
}

pub fn root(path: &str) -> &str {
    path.split(['.', '-', '[']).next().unwrap_or(path)
}

/// The last field or constant key of a path.
pub fn field(path: &str) -> Option<&str> {
    let last = pattern!(r#"(?-u)(?:(?:\.|->)(\w+)|\[["'](\w+)["']\])$"#).captures(path)?;
    Some(last.get(1).or(last.get(2))?.as_str())
}

/// An expression without what does not change where its value came from: casts, borrows, clones.
pub fn core(mut expression: &str) -> &str {
    let wrapper = pattern!(
        r"(?-u)^(?:&mut |[&*]|await |\((?:const |struct |unsigned )*\w+ ?\*+\) ?|\((?:unsigned|int|long|size_t|double)\) ?)"
    );
    let suffix = pattern!(
        r"(?-u)(?:\.(?:clone|get|c_str|data|as_ref|as_str|copied|cloned|iter|to_string)\(\)| as \w+|[;,?:{ ])$"
    );
    loop {
        let bare = wrapper.find(expression).map_or(expression, |found| &expression[found.end()..]);
        let bare = suffix.find(bare).map_or(bare, |found| &bare[..found.start()]).trim();
        if bare == expression {
            return bare;
        }
        expression = bare;
    }
}

/// The text inside the brackets that open at the start of `text`.
pub fn bracketed(text: &str) -> Option<&str> {
    let mut depth = 0;
    let closes = |c: char| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth == 0
    };
    text.find(closes).filter(|end| *end > 0).map(|end| &text[1..end])
}

#[derive(Debug, PartialEq, Eq)]
pub struct Call<'a> {
    pub name: &'a str,
    /// What it is a method of.
    pub receiver: Option<&'a str>,
    pub arguments: Vec<&'a str>,
}

pub fn calls(code: &str) -> Vec<Call<'_>> {
    let all_paths = paths(code);
    let call = |found: regex::Captures<'_>| {
        let (name, open) = (found.get(1)?, found.get_match().end() - 1);
        let method = all_paths
            .iter()
            .find(|path| path.before.len() + path.text.len() == name.end() && path.text.len() > name.len());
        let receiver = method.map(|path| path.text[..path.text.len() - name.len()].trim_end_matches(['.', '>', '-']));
        Some(Call { name: &code[name.range()], receiver, arguments: split_list(bracketed(&code[open..])?) })
    };
    let found = pattern!(r"(?-u)\b([A-Za-z_]\w*)(?:(?:::)?<[\w:, *]+>)?\(").captures_iter(code).take(20);
    found.filter_map(call).filter(|call| !is_keyword(call.name) && call.name != "sizeof").collect()
}

/// The names of a function's parameters, without `self`.
pub fn parameters(file: &SourceFile, function: &Function) -> Vec<String> {
    let header = statement(file, function.line);
    let after_name = header.find(&function.name).and_then(|at| header[at..].find('(').map(|open| &header[at + open..]));
    let name = |parameter: &str| {
        let declared = parameter.split('=').next().unwrap_or_default();
        let declared =
            if file.language.name == "go" { declared.split(' ').next().unwrap_or_default() } else { declared };
        let declared =
            if !file.language.lists_its_files() { declared.split(':').next().unwrap_or_default() } else { declared };
        let declared =
            declared.split_once("(*").map_or(declared, |(_, pointer)| pointer.split(')').next().unwrap_or_default());
        let mut words = declared
            .split('[')
            .rfind(|part| part.contains(' '))
            .or(declared.split('[').next())
            .unwrap_or_default()
            .rsplit(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
        words.find(|word| !word.is_empty()).map(String::from)
    };
    // `map<string, int>` is one type.
    let list = pattern!(r"<[^<>()]*(?:<[^<>]*>[^<>()]*)*>")
        .replace_all(after_name.and_then(bracketed).unwrap_or_default(), " ");
    split_list(&list)
        .into_iter()
        .filter_map(name)
        .filter(|name| !matches!(name.as_str(), "self" | "cls" | "void"))
        .collect()
}

#[derive(Debug, PartialEq, Eq)]
pub enum Assignment<'a> {
    /// `x = value`, or a declaration with a value.
    Is(&'a str),
    /// `x -= 1`, `x++`, `x.clear()`.
    Changed,
    /// `for x in items`.
    ItemOf(&'a str),
    /// `read(&x)`, or `a, x = pair`.
    FilledBy(&'a str),
    /// `int *x;`
    Unset,
}

/// Whether a type, or a word such as `let`, is all that comes before a path.
fn follows_a_type(path: &Path) -> bool {
    let is_verb = pattern!(
        "^(?:return|co_return|else|delete|del|assert|if|while|raise|throw|with|yield|await|echo|print|global|goto|case) "
    );
    pattern!(r"(?-u)^(?:for \()?(?:[\w:<>,]+[ *&]+)+$").is_match(path.before) && !is_verb.is_match(path.before)
}

/// Whether a statement makes a new variable of this name.
pub fn declares(code: &str, name: &str) -> bool {
    let keyword =
        pattern!(r"(?-u:\b)(?:let|const|var) [^=]*$|(?-u:\b)catch ?\([^)]*$|^[[:word:].]+(?:<.*>|\[\])+[ *&]+$");
    paths(code).iter().filter(|path| path.text == name).any(|path| {
        follows_a_type(path)
            || keyword.is_match(path.before) && !path.before.contains(" of ") && !path.before.contains(" in ")
            || pattern!(r"(?-u)^[\w, ]* := ").is_match(path.after)
    })
}

/// What a statement does to the path that `is_target` accepts.
pub fn assignment<'a>(code: &'a str, is_target: &impl Fn(&str) -> bool) -> Option<Assignment<'a>> {
    let value_at =
        |rest: &'a str| split_list(rest.split(';').next().unwrap_or_default()).into_iter().next().unwrap_or_default();
    let of_path = |path: &Path<'a>| {
        let is_declared = follows_a_type(path);
        let is_through_pointer = path.before.ends_with('*') && !is_declared;
        let in_call = path.before.matches('(').count() > path.before.matches(')').count()
            && !pattern!(r"^(if|while|for) ").is_match(code);
        if let Some(sign) = pattern!(r"^(?:\[[^\]]*\])?(?:: ?[^=(),]+(?:<.*>|\[.*\])?| [*\[][^ =]+ )? ?:?= ?")
            .find(path.after)
            .filter(|sign| !path.after[sign.end()..].starts_with(['=', '>']))
        {
            let is_element = sign.as_str().starts_with('[') && !is_declared;
            return (!is_through_pointer && !in_call && !is_element)
                .then(|| Assignment::Is(value_at(&path.after[sign.end()..])));
        }
        if code.starts_with("for ") && !code.contains(';') {
            let (names, items) = [" in ", " : ", " of ", " := range "].iter().find_map(|word| code.split_once(word))?;
            return (path.before.len() < names.len()).then(|| {
                Assignment::ItemOf(
                    items
                        .trim_end_matches([':', '{', ' '])
                        .strip_suffix(')')
                        .filter(|_| code.starts_with("for ("))
                        .unwrap_or(items),
                )
            });
        }
        let empties =
            pattern!(r"^(?:\.|->)(?:clear|reset|release|take|pop|pop_back|remove|erase|swap|drain|retain|truncate)\(");
        if pattern!(r"^(?: ?(?:[-+*/%|&^]|<<|>>|//)= |\+\+|--)").is_match(path.after)
            || path.before.ends_with("++")
            || path.before.ends_with("--")
            || empties.is_match(path.after)
            || path.before.ends_with("move(")
        {
            return Some(Assignment::Changed);
        }
        let unpacked = pattern!(r"(?-u)^(?:let |const )?[\w$@(),\[\]{} ]+ :?= ")
            .find(code)
            .filter(|names| path.before.len() < names.end() && names.as_str().contains([',', '(', '{']));
        match unpacked {
            Some(names) => Some(Assignment::FilledBy(&code[names.end()..])),
            None if in_call
                && (path.before.ends_with('&') || path.before.ends_with("&mut "))
                && path.after.starts_with([',', ')']) =>
            {
                Some(Assignment::FilledBy(code))
            }
            None if is_declared && path.after.starts_with(['(', '{']) => {
                Some(Assignment::Is(bracketed(path.after).unwrap_or_default()))
            }
            None => (is_declared && pattern!(r"^(?:\[[^\]]*\])?;").is_match(path.after)).then_some(Assignment::Unset),
        }
    };
    paths(code).iter().filter(|path| is_target(path.text)).find_map(of_path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Assignment::*;
    use super::*;

    #[test]
    fn assignments_are_told_from_uses() {
        let cases = [
            ("struct user *x = find(a, b), *y = 0;", Some(Is("find(a, b)"))),
            ("let x: Option<u8> = None;", Some(Is("None"))),
            ("for x in rows:", Some(ItemOf("rows:"))),
            ("x, a = split(line)", Some(FilledBy("split(line)"))),
            ("parse(text, &x);", Some(FilledBy("parse(text, &x);"))),
            ("x -= 1;", Some(Changed)),
            ("char *x;", Some(Unset)),
            ("if (x == 0) return x;", None),
            ("*x = 3;", None),
            ("f(x=3)", None),
            ("x[0] = 3", None),
            ("return x;", None),
            ("throw x;", None),
            ("list($a, x) = pair();", Some(FilledBy("pair();"))),
        ];
        for (code, expected) in cases {
            assert_eq!(assignment(code, &|path| path == "x"), expected, "{code}");
        }
    }

    #[test]
    fn paths_and_calls_come_with_their_parts() {
        let code = r#"log("a.b", u->tags[i], self.db.find(key, g(1, 2)))"#;
        let texts: Vec<&str> = paths(code).iter().map(|path| path.text).collect();
        assert_eq!(texts, ["log", "u", "u->tags", "u->tags[i]", "i", "self", "self.db", "self.db.find", "key", "g"]);
        assert_eq!(calls(code)[1], Call { name: "find", receiver: Some("self.db"), arguments: vec!["key", "g(1, 2)"] });
    }

    #[test]
    fn a_chain_of_calls_is_followed_only_as_far_as_it_is_shown() {
        let file = tempfile::Builder::new().suffix(".rs").tempfile().unwrap();
        std::fs::write(&file, format!("x\n{}", ".f(\n".repeat(20_000))).unwrap();
        let file = SourceFile::read(file.path(), &debugger::source::language::RUST).unwrap();
        let start = std::time::Instant::now();
        assert_eq!(statement(&file, 1), format!("x{}", ".f(".repeat(MAX_LINES - 1)));
        assert!(start.elapsed().as_secs() < 10);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_parts_of_itself(parts in prop::collection::vec(r#"x|for |in |let |->| = |[()\[\]{}.,;:&*"'é ]"#, 0..24)) {
            let code = parts.concat();
            prop_assert!(paths(&code).iter().all(|path| [path.before, path.text, path.after].concat() == code));
            prop_assert!(calls(&code).iter().all(|call| code.contains(call.name)) && code.contains(core(&code)));
            if let Some(Is(value)) = assignment(&code, &|path| path == "x") {
                prop_assert!(code.contains(value));
            }
        }
    }
}
