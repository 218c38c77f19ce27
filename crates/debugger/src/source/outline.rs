//! Where a file's functions are, from its text alone. It errs towards finding none: a caller can always give a line.

use super::branches::Branches;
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
    /// Where its code begins for a debugger: in C and C++ at the brace, and optimised code has none before that.
    pub entry: usize,
}

/// A header is matched by its end, and no more of it than this.
const MAX_HEADER_BYTES: usize = 2000;
/// Each function keeps a copy of its owners' names.
const MAX_OWNER_BYTES: usize = 200;
const MAX_NESTING: usize = 10_000;

pub fn functions(code: &str, language: &Language) -> Vec<Function> {
    match language.blocks {
        Blocks::Indented | Blocks::Ended => indented(code, language),
        Blocks::Braces => braced(code, language),
    }
}

/// A block that has not closed yet.
#[derive(Default)]
struct Open {
    name: Option<String>,
    function: Option<usize>,
    indent: usize,
    /// The header that goes on after this block, which is inside its brackets.
    outer: Option<Header>,
}

/// The text since the last statement or block ended.
#[derive(Default)]
struct Header {
    text: String,
    brackets: usize,
}

fn owners(open: &[Open]) -> Vec<String> {
    let names = open.iter().rev().take(16).rev().filter_map(|block| block.name.as_ref());
    let names = names.filter(|name| name.len() <= MAX_OWNER_BYTES).flat_map(|name| name.split("::"));
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

fn first_group<'a>(found: &regex::Captures<'a>) -> Option<regex::Match<'a>> {
    found.iter().skip(1).flatten().next()
}

fn indented(code: &str, language: &Language) -> Vec<Function> {
    let (mut found, mut open): (Vec<Function>, Vec<Open>) = Default::default();
    let (mut brackets, mut last_code) = (0i64, 0);
    let is_ended = language.blocks == Blocks::Ended;
    for (index, line) in code.lines().chain(["."]).enumerate() {
        let text = line.trim();
        if text.is_empty() {
            continue;
        }
        // These stand at the level of the block that they belong to.
        let is_inner = is_ended && pattern!(r"^(?:end$|rescue|ensure$|else$)").is_match(text);
        // What follows the end of a long string may stand anywhere.
        let goes_on =
            text.starts_with(['%', ',', ')', '+']) || text.starts_with('.') && text.len() > 1 && text != "...";
        let indent = if goes_on { usize::MAX } else { line.len() - line.trim_start().len() + usize::from(is_inner) };
        while let Some(closed) = open.pop_if(|block| (is_ended || brackets <= 0) && block.indent >= indent) {
            closed.function.into_iter().for_each(|function| found[function].end = last_code);
        }
        if let Some(header) = language.header.and_then(|header| header().captures(text)) {
            let (line, mut owners) = (index + 1, owners(&open));
            let name = header.name("name").map_or_else(|| &header[1], |name| name.as_str());
            // Ruby's `def Shop.total` may stand inside `Shop` or outside it.
            if let Some(owner) = header.name("owner").filter(|owner| owner.len() <= MAX_OWNER_BYTES) {
                let path: Vec<String> = owner.as_str().split("::").map(Into::into).collect();
                owners.truncate(owners.iter().rposition(|outer| *outer == path[0]).unwrap_or(owners.len()));
                owners.extend(path);
            }
            found.push(Function { name: name.into(), owners, line, end: line, entry: line });
            open.push(Open { name: Some(name.into()), function: Some(found.len() - 1), indent, outer: None });
        } else if let Some(header) = pattern!(r"^(?:class|module) +((?:[^ (:\[<;]|::)+)").captures(text) {
            open.push(Open { name: Some(header[1].into()), indent, ..Open::default() });
        }
        brackets += text.matches(['(', '[', '{']).count() as i64 - text.matches([')', ']', '}']).count() as i64;
        last_code = index + 1;
    }
    found
}

fn braced(code: &str, language: &Language) -> Vec<Function> {
    let (mut found, mut open): (Vec<Function>, Vec<Open>) = Default::default();
    let (mut header, mut in_functions) = (Header::default(), 0usize);
    let (is_c, mut branches) = (language.header.is_none(), Branches::default());
    for (line, text) in (1..).zip(code.lines()) {
        let counts = !is_c || branches.counts(text, open.len());
        if let Some(short) = language.short_function.and_then(|short| short().captures(text.trim_start())) {
            found.push(Function { name: short[1].into(), owners: owners(&open), line, end: line, entry: line });
        }
        for c in text.chars().filter(|_| counts).chain(['\n']) {
            match c {
                '{' if open.len() == MAX_NESTING => return found,
                '{' => {
                    let before = std::mem::take(&mut header);
                    let text = &before.text
                        [before.text.ceil_char_boundary(before.text.len().saturating_sub(MAX_HEADER_BYTES))..];
                    // Parameters and a result's type may have braces of their own.
                    let is_type = !is_c && pattern!(r"(?:interface|struct|\): |[<|&] ?)$").is_match(text);
                    let is_inside = is_type || !is_c && before.brackets > 0;
                    let is_parameter = is_inside && (is_type || text.trim_end().ends_with(['(', ',', ':', '=']));
                    let may_be_function = !is_parameter && (in_functions == 0 || !is_c);
                    let named = may_be_function.then(|| function_name(text, language)).flatten();
                    let function = named.map(|(at, path)| {
                        let mut names: Vec<String> =
                            receiver(text, at).into_iter().chain(path.split("::")).map(Into::into).collect();
                        let (name, named_at) =
                            (names.pop().unwrap_or_default().replace(' ', ""), line - text[at..].matches('\n').count());
                        let (owners, entry) = ([owners(&open), names].concat(), if is_c { line } else { named_at });
                        found.push(Function { name, owners, line: named_at, end: named_at, entry });
                        in_functions += 1;
                        found.len() - 1
                    });
                    let name = function.map_or_else(|| owner_name(text), |_| None);
                    open.push(Open { name, function, indent: line, outer: is_inside.then_some(before) });
                }
                '}' => {
                    let block = open.pop().unwrap_or_default();
                    if let Some(function) = block.function {
                        found[function].end = line;
                        in_functions -= 1;
                    }
                    let resume = |outer: Header| Header {
                        text: outer.text + "_" + &"\n".repeat((line - block.indent).min(MAX_HEADER_BYTES)),
                        ..outer
                    };
                    header = block.outer.map(resume).unwrap_or_default();
                }
                ';' if header.brackets == 0 => header.text.clear(),
                _ => {
                    header.brackets = match c {
                        '[' | '(' => header.brackets + 1,
                        ']' | ')' => header.brackets.saturating_sub(1),
                        _ => header.brackets,
                    };
                    header.text.push(c);
                }
            }
        }
    }
    found
}

/// The type that a Go method, whose name is at this offset, belongs to.
fn receiver(header: &str, at: usize) -> Option<&str> {
    let before = header[..at].strip_suffix(") ")?.rsplit_once("func (")?.1;
    before.split('[').next()?.rsplit([' ', '*']).next()
}

/// The offset and the name, perhaps qualified, of the function that this header begins.
fn function_name<'a>(header: &'a str, language: &Language) -> Option<(usize, &'a str)> {
    const NOT_NAMES: &str = "if for foreach while switch catch try using lock synchronized function async return await \
        __attribute__ alignas decltype __declspec";
    let is_name = |name: &regex::Match| !NOT_NAMES.split_whitespace().any(|word| word == name.as_str());
    if let Some(pattern) = language.header {
        let name = first_group(&pattern().captures_iter(header).last()?)?;
        let is_other = ["new ", "record ", "extends ", "."].iter().any(|word| header[..name.start()].ends_with(word));
        let is_property = header[name.end()..].starts_with(" =");
        // Rust's `try` and PHP's `lock` come after a keyword of their own.
        let is_declared = ["fn ", "func ", "function ", "void ", "int ", "boolean "]
            .iter()
            .any(|word| header[..name.start()].ends_with(word));
        return (is_declared || is_name(&name) && (!is_other || is_property)).then_some((name.start(), name.as_str()));
    }
    let calls = pattern!(
        r"(?-u)\b__attribute__\s*\(\((?u:[^()]|\([^()]*\))*\)\)|\w+\s*\(\*|((?:\w+::)*(?:operator *(?:\(\)|\[\]|[-+*/%^&|~!=<>,]+)|~?\w+))\s*\("
    );
    let calls = calls.captures_iter(header).filter_map(|call| call.get(1));
    // An attribute's brackets are no lambda's and no array's.
    let is_value = |before: &str| before.rsplit("]]").next().is_some_and(|rest| rest.contains(['=', '[']));
    let is_keyword = |name: &str| {
        NOT_NAMES.split_whitespace().any(|word| word == name)
            && !matches!(name, "lock" | "function" | "async" | "await" | "foreach")
    };
    let mut names = calls.filter(|name| !is_keyword(name.as_str()) && !is_value(&header[..name.start()]));
    let is_type = pattern!(r"(?-u)\b(?:struct|class|enum|union)\s+\w*\s*(?:$|(?:final\s*)?:\s)").is_match(header);
    names.next().filter(|_| !is_type).map(|name| (name.start(), name.as_str()))
}

fn owner_name(header: &str) -> Option<String> {
    let owner = pattern!(
        r"(?-u)\b(?:impl\b(?u:[^{])*\bfor|impl(?:<(?u:[^>])*>)?|class|struct|namespace|mod|trait|interface|enum|record|extension|mixin)\s+(\w+)"
    );
    Some(owner.captures_iter(header).last()?[1].to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::blank::blank;
    use super::super::language::*;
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
    fn operators_and_odd_declarators_have_their_names() {
        let text = "struct A : B<int(int)> {\n bool operator == (A a) { if (f(a)) {} }\n int operator()(int n) {}\n};\n\
            int A::operator[](int i) {}\nvoid (*find(int key))(void) {}\n__attribute__((weak, alias(\"b\"))) int c() {}";
        assert_eq!(
            outline(text, &CPP),
            ["A.operator== 2-2", "A.operator() 3-3", "A.operator[] 5-5", "find 6-6", "c 7-7"]
        );
        let java = "class A {\n  int await() throws\n    E {\n  }\n}";
        assert_eq!(outline(java, &JAVA), ["A.await 2-4"]);
    }

    #[test]
    fn long_strings_end_no_function() {
        let ruby = "class C\n  def a\n    f(<<-ONE, <<~'TWO', '#') # <<NO\ndef no\nONE more\n    ONE\nit's\r\n    TWO\r\n    x <<BITS\n  end\n  def b = 1\nend";
        assert_eq!(outline(ruby, &RUBY), ["C.a 2-10", "C.b 11-11"]);
        let ruby = "class C\n  class_eval <<-CODE, __FILE__, __LINE__ + 1\n    def a\n    end\n  CODE\nend";
        assert_eq!(outline(ruby, &RUBY), ["C.a 3-4"]);
        let php = "<?php\nfunction a() {\n  f(<<<'END'\nit's {\nENDING\n  END);\n}\nfunction b() { return ''; }";
        assert_eq!(outline(php, &PHP), ["a 2-7", "b 8-8"]);
        let python = "class C:\n    def a(self):\n        x = '''\n''' % 1\n        return x\n    def b(self): ...\n";
        assert_eq!(outline(python, &PYTHON), ["C.a 2-5", "C.b 6-6"]);
    }

    #[test]
    fn a_block_that_each_branch_of_the_preprocessor_opens_is_opened_once() {
        let text = "int a() {\n#if A\n while (x) {\n#elif B\n#ifdef C\n#endif\n while (y) {\n#else\n while (z) {\n#endif\n }\n}\n\
            #if 0\nint dead() {\n#else\nint b() {}\n#endif\n\
            #define OPEN(x) \\\n  int x() {\n\
            #ifdef D\nint c() {}\n#else\nint d() {}\n#endif\n";
        assert_eq!(outline(text, &C), ["a 1-12", "b 16-16", "c 21-21", "d 23-23"]);
    }

    #[test]
    fn rust_lifetimes_and_array_types_do_not_confuse() {
        let text = "impl<'a> Tr for T<'a> {\n  fn f(&'a self, x: [u8; 2]) {\n    let c = '{';\n  }\n}\nfn main() {}";
        assert_eq!(outline(text, &RUST), ["T.f 2-4", "main 6-6"]);
    }

    #[test]
    fn javascript_has_many_ways_to_write_a_function() {
        let text = "const re = /['{]/\nexport function a({ x, y }: { x: number }): { z: number } {\n  if (x) { run(() => {\n  }) }\n}\n\
            class K {\n  async m<T>(v: T): Promise<T> {\n    for (let i = 0; i < f(1); i++) { s = `}` }\n  }\n}\n\
            const b = async (n) => {\n}\nconst c = n => n * 2\nexports.d = function (q) {\n}\ntest('t', async () => {\n})";
        assert_eq!(outline(text, &JAVASCRIPT), ["a 2-5", "K.m 7-9", "b 11-12", "c 13-13", "d 14-15"]);
    }

    #[test]
    fn the_other_languages_name_their_methods() {
        let java = "class A {\n  @Test(timeout = 1)\n  void f(int[] x) throws E {\n    new B() { int g() { return 1; } };\n    synchronized (x) { }\n  }\n}";
        assert_eq!(outline(java, &JAVA), ["A.f 3-6", "A.g 4-4"]);
        let go = "package p\nfunc (s *Stack[T]) Pop(x interface{}) (map[string]struct{}, error) {\n\tif f(1) { go func() {}() }\n}\nfunc main() {\n}";
        assert_eq!(outline(go, &GO), ["Stack.Pop 2-4", "main 5-6"]);
        let ruby = "module M\n  class C < D\n    def self.ok?(a)\n      1\n    rescue E\n      2\n    end\n\n    def b = 3\n  end\nend";
        assert_eq!(outline(ruby, &RUBY), ["M.C.ok? 3-7", "M.C.b 9-9"]);
        let ruby = "module M::N\n  def N::a(x) = 1\n  def N.b = 2\n  def self::c = 3\nend\ndef M::N.d = 4\ndef e(x=A::B) = x.y";
        assert_eq!(outline(ruby, &RUBY), ["M.N.a 2-2", "M.N.b 3-3", "M.N.c 4-4", "M.N.d 6-6", "e 7-7"]);
        let php = "<?php\nclass C {\n  # it's\n  public function &f(array $a = []): int\n  {\n    foreach ($a as $b) { }\n  }\n}";
        assert_eq!(outline(php, &PHP), ["C.f 4-7"]);
        let dart = "int twice(int n) => n * 2;\nFuture<void> main({int a = 1}) async {\n  for (var i in x) { }\n}";
        assert_eq!(outline(dart, &DART), ["twice 1-1", "main 2-4"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_gives_ranges_inside_the_file(parts in prop::collection::vec(r##"def |fn |func |function |=>|end|f|[(){}\[\];:"'#é\\ ]|\n|/\*|\*/|<<<?A|\nA\n|operator|\n#if 0\n|\n#if|\n#else|\n#endif"##, 0..60)) {
            let text = parts.concat();
            for language in ALL {
                let code = blank(&text, language);
                prop_assert_eq!(code.len(), text.len());
                for function in functions(&code, language) {
                    prop_assert!(1 <= function.line && function.line <= function.end && function.end <= text.lines().count());
                }
            }
        }

        #[test]
        fn no_string_or_comment_hides_or_invents_a_function(
            noises in prop::collection::vec(r"(def g\(\):|fn g\(\) \{|int g\(\) \{|[(){}\[;'`#é😀]|//|/\* |\\\\|\\\x22){0,6}", 1..5),
            line_end in "\r?\n",
        ) {
            let forms = [
                (&PYTHON, "def NAME():\n  s = \"NOISE\" # NOISE\n  return s\n"),
                (&C, "int NAME(void) {\n  s = \"NOISE\"; /* NOISE */\n}\n"),
                (&RUST, "fn NAME() {\n  s = \"NOISE\"; // NOISE\n}\n"),
                (&JAVASCRIPT, "function NAME() {\n  s = \"NOISE\"; /* NOISE */\n}\n"),
                (&JAVA, "void NAME() {\n  s = \"NOISE\"; // NOISE\n}\n"),
                (&GO, "func NAME() {\n  s = \"NOISE\" // NOISE\n}\n"),
                (&PHP, "function NAME() {\n  $s = \"NOISE\"; // NOISE\n}\n"),
                (&RUBY, "def NAME\n  s = \"NOISE\" # NOISE\nend\n"),
            ];
            let wanted: Vec<String> = (0..noises.len()).map(|at| format!("f{at} {}-{}", at * 3 + 1, at * 3 + 3)).collect();
            for (language, form) in forms {
                let written = noises.iter().enumerate().map(|(at, noise)| form.replace("NAME", &format!("f{at}")).replace("NOISE", noise));
                let text = written.collect::<String>().replace('\n', &line_end);
                prop_assert_eq!(&outline(&text, language), &wanted, "{}", text);
            }
        }
    }
}
