//! What real Python projects are full of: wrappers, overloads, namesakes and generated code.

use serde_json::json;

use crate::harness::*;

const HOLDERS: &str = r#"import collections, contextvars, dataclasses, datetime, enum, functools, itertools, logging, operator
import pathlib, types, weakref
def ran(what):
    print(what, "ran")
    return what
class Loud:
    def __repr__(self):
        return ran("repr")
    def method(self):
        pass
class Dynamic:
    def __getattr__(self, name):
        return ran("getattr")
class Indirect:
    def __repr__(self):
        return f"<{self}>"
    def __str__(self):
        return ran("str")
class Chain(collections.ChainMap):
    def __getattribute__(self, name):
        ran("getattribute")
        return super().__getattribute__(name)
class Odd(Exception):
    args = property(lambda self: ran("args"))
class Proxy:
    __dict__ = property(lambda self: ran("dict"))
class Colour(enum.Enum):
    RED = 1
    def describe(self):
        pass
@dataclasses.dataclass
class Data:
    item: object
loud, dynamic = Loud(), Dynamic()
def work(value):
    return value  # HERE
for value in [
    datetime.date(2020, 1, 2), pathlib.PurePosixPath("a"), Colour.RED, logging.getLogger("x"), {1: 2}.values(),
    loud.method, {1: loud}.values(), functools.partial(print, Data(loud)), collections.deque([loud]),
    types.SimpleNamespace(a=loud), KeyError(loud), {loud: 1}.items(), types.MappingProxyType({1: loud}), slice(loud),
    itertools.repeat(loud), operator.itemgetter(loud), collections.UserList([loud]), collections.ChainMap({1: loud}),
    contextvars.ContextVar("v", default=loud), staticmethod(loud), list[loud,], functools.partialmethod(print, loud),
    weakref.ref(dynamic), Indirect(), Chain.__new__(Chain), Odd(1), Proxy(), types.MethodType(dynamic.__init__, loud),
]:
    work(value)
print("done")
"#;

#[test]
fn no_wrapper_leads_a_preview_into_the_projects_code() {
    let project = Project::with(&[("main.py", HOLDERS)]);
    let mut client = project.serve();
    for version in ["3.9", "3.11", "3.14"] {
        let environment = tools("pythons").join(version);
        if !available(environment.exists(), version) {
            continue;
        }
        let env = json!({ "VIRTUAL_ENV": environment });
        let table = client.call("trace", json!({ "program": "main.py", "at": "main.py:HERE", "env": env }));
        assert_eq!(table["output"], "done", "{version}");
        let shown = [
            "datetime.date(2020, 1, 2)",
            "PurePosixPath('a')",
            "<Colour.RED: 1>",
            "<Logger x (WARNING)>",
            "dict_values([2])",
            "<bound method Loud.method of Loud()>",
            "dict_values([Loud()])",
        ];
        assert_eq!(column(&table, "value")[..shown.len()], shown, "{version}");
    }
}

const NAMESAKES: &str = r#"import typing
class Context:
    def __init__(self):
        self.name = "c"
class Loop:
    def __init__(self):
        self.after = 1
        self.after = 2
    @property
    def size(self):
        return self.after
    @size.setter
    def size(self, value):  # SETTER
        self.after = value
@typing.overload
def twice(x: int) -> int: ...
@typing.overload
def twice(x: str) -> str:
    ...
def twice(x):
    return x * 2
class Wide:
    def __init__(self):
        vars(self).update({f"field_{n}": "some text" for n in range(40)})
def widen(wide):
    wide.shared = True
    nothing = None
    return nothing  # END
Context()
Loop().size = twice(21)
widen(Wide())
"#;

#[test]
fn a_function_is_told_from_its_namesakes_and_a_refusal_leads_to_it() {
    let typescript = "function twice(x: number): number\nfunction twice(x: string): string;\nfunction twice(x: any): any {\n  return x + x\n}\ntwice(21)\n";
    let project = Project::with(&[("main.py", NAMESAKES), ("main.ts", typescript)]);
    let mut client = project.serve_text();
    let env = json!({ "PATH": format!("{}:/usr/bin:/bin", tools("node24/bin").display()) });
    let typed =
        available(tools("node24").exists(), "node").then(|| json!({ "program": "main.ts", "at": "twice", "env": env }));
    for question in typed.into_iter().chain([json!({ "program": "main.py", "at": "twice" })]) {
        assert_has(client.text("trace", question), &["1 call", "twice(x=21)"]);
    }
    let setter = format!("main.py:{}", project.line("main.py", "SETTER"));
    let refusal = client.error("trace", json!({ "program": "main.py", "at": "size" }));
    assert_has(refusal, &[&setter, "Pick one by file:line."]);
    assert_has(client.text("trace", json!({ "program": "main.py", "at": setter })), &["1 call", "value=42"]);

    let watch = json!({ "program": "main.py", "watch": "self.after", "at": "Loop.__init__" });
    let writes = project.serve().call("trace", watch);
    assert_eq!(column(&writes, "new"), ["1", "2", "42"]);
    assert!(!writes.to_string().contains("Several"), "{writes}");
}

#[test]
fn an_object_has_no_length_and_none_is_a_value() {
    let project = Project::with(&[("main.py", NAMESAKES)]);
    let story = project.serve_text().text("trace", json!({ "program": "main.py", "at": "widen" }));
    assert!(story.contains("wide.shared=True") && !story.contains("len("), "{story}");
    if has_debugpy() {
        let mut client = project.serve();
        client.call("start_debugging", json!({ "program": "main.py", "breakpoints": ["main.py:# END"] }));
        assert_eq!(
            ["nothing", "{}.get(1)", "other = 1"].map(|text| client.value(text)),
            ["None", "None", "(no value)"]
        );
    }
}

#[test]
fn a_crash_in_generated_code_is_placed_there_and_not_at_the_line_that_passes_it_on() {
    let text = "def rewrite(error):\n    return error.with_traceback(error.__traceback__.tb_next)\n\
        def fail(error):\n    raise rewrite(error)\n\
        def render(code):\n    try:\n        exec(code)\n    except Exception as error:\n        fail(error)\n\
        render(compile('\\n1 // 0', '<template>', 'exec'))\n";
    let project = Project::with(&[("main.py", text), ("plain.py", "eval('1 // 0')\n")]);
    let mut client = project.serve_text();
    for adapter in [None].into_iter().chain(has_debugpy().then_some(Some("debugpy"))) {
        let reply = client.text("debug_this_crash", json!({ "program": "main.py", "adapter": adapter }));
        assert!(reply.contains("1. <template>:2 in <module>, seen") && !reply.contains("main.py:2"), "{reply}");
    }
    assert_has(client.text("debug_this_crash", json!({ "program": "plain.py" })), &["inside <string>:1"]);
}
