//! Where a file's functions are, from its text alone. It errs towards finding none: a caller can always give a line.

use super::language::{Blocks, Language};
use crate::pattern;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    /// The classes, types and namespaces around it, outermost first.
    pub owners: Vec<String>,
    /// The line of its name, and its last line.
    pub line: usize,
    pub end: usize,
}

/// The text with comments and the insides of strings blanked, byte for byte.
pub fn blank(text: &str, language: &Language) -> String {
    let noise = match (language.blocks, language.function_keyword) {
        (Blocks::Indented, _) => pattern!(
            r#"(?s)#[^\n]*|"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#
        ),
        // A string may span lines, and a lone quote is a lifetime.
        (Blocks::Braces, Some(_)) => {
            pattern!(r##"(?s)//[^\n]*|/\*.*?\*/|r#+".*?"#+|"(?:\\.|[^"\\])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'"##)
        }
        (Blocks::Braces, None) => {
            pattern!(r#"(?s)//[^\n]*|/\*.*?\*/|R"\(.*?\)"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])'"#)
        }
    };
    let blanked = noise.replace_all(text, |found: &regex::Captures| {
        found[0].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect::<String>()
    });
    blanked.into_owned()
}

pub fn functions(code: &str, language: &Language) -> Vec<Function> {
    match language.blocks {
        Blocks::Indented => indented(code),
        Blocks::Braces => braced(code, language),
    }
}

/// A block that has not closed yet.
struct Open {
    name: Option<String>,
    function: Option<usize>,
    indent: usize,
}

fn owners(open: &[Open]) -> Vec<String> {
    open.iter().rev().take(16).rev().filter_map(|block| block.name.clone()).collect()
}

fn indented(code: &str) -> Vec<Function> {
    let (mut found, mut open): (Vec<Function>, Vec<Open>) = Default::default();
    let (mut brackets, mut last_code) = (0i64, 0);
    for (index, line) in code.lines().chain(["."]).enumerate() {
        let text = line.trim_start();
        if text.is_empty() {
            continue;
        }
        let indent = line.len() - text.len();
        while let Some(closed) = open.pop_if(|block| brackets <= 0 && block.indent >= indent) {
            closed.function.into_iter().for_each(|function| found[function].end = last_code);
        }
        if let Some(header) = pattern!(r"^(?:async +)?(def|class) +([^ (:\[]+)").captures(text) {
            let function = (&header[1] == "def").then(|| {
                found.push(Function { name: header[2].into(), owners: owners(&open), line: index + 1, end: index + 1 });
                found.len() - 1
            });
            open.push(Open { name: Some(header[2].into()), function, indent });
        }
        brackets += text.matches(['(', '[', '{']).count() as i64 - text.matches([')', ']', '}']).count() as i64;
        last_code = index + 1;
    }
    found
}

fn braced(code: &str, language: &Language) -> Vec<Function> {
    let (mut found, mut open): (Vec<Function>, Vec<Open>) = Default::default();
    // The header is the text since the last statement or block ended.
    let (mut header, mut header_line, mut brackets, mut in_functions) = (String::new(), 1, 0usize, 0usize);
    for (index, line) in code.lines().enumerate() {
        let is_directive = language.function_keyword.is_none() && line.trim_start().starts_with('#');
        for c in line.chars().filter(|_| !is_directive).chain(['\n']) {
            match c {
                '{' => {
                    let may_define = in_functions == 0 || language.function_keyword.is_some();
                    let named = function_name(&header, language).filter(|_| may_define);
                    let function = named.map(|(at, path)| {
                        let mut names: Vec<String> = path.split("::").map(Into::into).collect();
                        let (name, line) =
                            (names.pop().unwrap_or_default(), header_line + header[..at].matches('\n').count());
                        found.push(Function { name, owners: [owners(&open), names].concat(), line, end: line });
                        in_functions += 1;
                        found.len() - 1
                    });
                    open.push(Open {
                        name: function.map_or_else(|| owner_name(&header), |_| None),
                        function,
                        indent: 0,
                    });
                }
                '}' => {
                    if let Some(function) = open.pop().and_then(|block| block.function) {
                        found[function].end = index + 1;
                        in_functions -= 1;
                    }
                }
                ';' if brackets == 0 => {}
                _ => {
                    brackets = match c {
                        '[' => brackets + 1,
                        ']' => brackets.saturating_sub(1),
                        _ => brackets,
                    };
                    header.push(c);
                    continue;
                }
            }
            (header_line, brackets) = (index + 1, 0);
            header.clear();
        }
    }
    found
}

/// The offset and the name, perhaps qualified, of the function that this header begins.
fn function_name<'a>(header: &'a str, language: &Language) -> Option<(usize, &'a str)> {
    if language.function_keyword.is_some() {
        return pattern!(r"(?-u:\b)fn\s+([^\s(<]+)").captures(header)?.get(1).map(|name| (name.start(), name.as_str()));
    }
    const NOT_NAMES: [&str; 9] =
        ["if", "for", "while", "switch", "catch", "__attribute__", "alignas", "decltype", "__declspec"];
    let calls = pattern!(r"(?-u)((?:\w+::)*~?\w+)\s*\(").captures_iter(header).filter_map(|call| call.get(1));
    // An attribute's brackets are no lambda's and no array's.
    let is_value = |before: &str| before.rsplit("]]").next().is_some_and(|rest| rest.contains(['=', '[']));
    let mut names = calls.filter(|name| !NOT_NAMES.contains(&name.as_str()) && !is_value(&header[..name.start()]));
    let is_type = pattern!(r"(?-u)\b(struct|class|enum|union)\s+\w*\s*$").is_match(header);
    names.next().filter(|_| !is_type).map(|name| (name.start(), name.as_str()))
}

fn owner_name(header: &str) -> Option<String> {
    let owner =
        pattern!(r"(?-u)\b(?:impl\b(?u:[^{])*\bfor|impl(?:<(?u:[^>])*>)?|class|struct|namespace|mod|trait)\s+(\w+)");
    Some(owner.captures_iter(header).last()?[1].to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::language::{CPP, PYTHON, RUST};
    use super::*;

    fn outline(text: &str, language: &Language) -> Vec<String> {
        let describe = |f: Function| format!("{} {}-{}", [f.owners, vec![f.name]].concat().join("."), f.line, f.end);
        functions(&blank(text, language), language).into_iter().map(describe).collect()
    }

    #[test]
    fn python_blocks_end_by_indentation() {
        let text = "class A:\n    async def f(self,\nx):\n        '''\ndef no(): é'''\n        return 1\n\n# c\ndef g(): pass\n";
        assert_eq!(outline(text, &PYTHON), ["A.f 2-6", "g 9-9"]);
    }

    #[test]
    fn cpp_definitions_are_told_from_calls_and_declarations() {
        let text = "#define M(x) {\nint d(int);\nnamespace n {\nstruct S { int m() const { if (x) { d(1); } } };\nint\nS::k(int a)\n{ // }\n}\n}\nint t[] = { f(1) };";
        assert_eq!(outline(text, &CPP), ["n.S.m 4-4", "n.S.k 6-8"]);
    }

    #[test]
    fn rust_lifetimes_and_array_types_do_not_confuse() {
        let text = "impl<'a> Tr for T<'a> {\n  fn f(&'a self, x: [u8; 2]) {\n    let c = '{';\n  }\n}\nfn main() {}";
        assert_eq!(outline(text, &RUST), ["T.f 2-4", "main 6-6"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_ranges_inside_the_file(parts in prop::collection::vec(r##"def |fn |f|[(){}\[\];:"'#é\\ ]|\n|/\*|\*/"##, 0..60)) {
            let text = parts.concat();
            for language in [&PYTHON, &CPP, &RUST] {
                let code = blank(&text, language);
                prop_assert_eq!(code.len(), text.len());
                for function in functions(&code, language) {
                    prop_assert!(1 <= function.line && function.line <= function.end && function.end <= text.lines().count());
                }
            }
        }
    }
}
