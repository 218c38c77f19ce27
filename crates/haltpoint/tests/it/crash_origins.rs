//! Which lines `debug_this_crash` names as a value's origin. Those marked YES must be named, and none marked NO.

use serde_json::json;

use crate::harness::*;

/// Returns the reply's candidates as text.
#[track_caller]
fn check(adapter: &'static str, file: &str, text: &str) -> Option<String> {
    adapters(&[adapter]).first()?;
    let project = Project::with(&[(file, text)]);
    let reply = project.serve().call("debug_this_crash", json!({ "program": file }));
    let candidates = &reply["diagnosis"]["rootCauseBacktrack"]["producerCandidates"];
    for (number, line) in (1..).zip(text.lines()) {
        let is_named = list(candidates).iter().any(|candidate| candidate["line"] == number);
        assert!(!line.ends_with(if is_named { " NO" } else { " YES" }), "{file}:{number} {line}\n{reply}");
    }
    Some(candidates.to_string())
}

#[test]
fn an_error_that_is_thrown_later_tells_where_it_was_made() {
    let php = "<?php
function reject($error) {
    throw $error; // NO
}
function attempt() {
    $error = null; // NO
    try {
        reject(new LogicException('no stock')); // YES
    } catch (LogicException $error) {}
    return [0, $error];
}
function order() {
    list($count, $error) = attempt();
    if ($error === null) {
        return $count;
    }
    throw $error;
}
order();
";
    let node = "function complain(form, words) {
  form.errors.push(new RangeError(words)); // YES
}
function read(options) {
  const form = { errors: [], options };
  complain(form, 'too long'); // YES
  return form;
}
function submit() {
  const form = read({ level: 'warn' }); // NO
  if (form.options.level !== 'silent')
    throw form.errors[0];
}
submit();
";
    let java = "public class Main {
    static RuntimeException check() {
        return new IllegalStateException(\"closed\"); // YES
    }
    public static void main(String[] args) {
        boolean isStrict = true; // NO
        RuntimeException error = check();
        if (isStrict) {
            throw error;
        }
    }
}
";
    for (adapter, file, text) in [
        ("php", "main.php", php),
        ("node", "main.js", node),
        ("node", "a b/main.mjs", node),
        ("java", "Main.java", java),
    ] {
        check(adapter, file, text).inspect(|named| assert_has(named, &["made the error here", "\"isObserved\":true"]));
    }
}

#[test]
fn an_error_without_a_stack_is_followed_through_the_source() {
    let python = "def check(size):
    if size > 3:
        return ValueError('too big')  # YES
    return None  # NO
def store(size):
    strict = True  # NO
    error = check(size)  # YES
    if strict:
        raise error
store(5)
";
    let ruby = "def other
  errors = []
  errors << KeyError.new('other') # NO
end
def store(size)
  errors = [] # NO
  errors << ArgumentError.new('too big') if size > 3 # YES
  raise errors[0]
end
store(5)
";
    check("debugpy", "main.py", python);
    check("rdbg", "main.rb", ruby);
}

#[test]
fn an_error_made_on_the_spot_leads_to_its_condition() {
    let text = "function open() {
  const port = null; // YES
  if (!port) {
    const error = new Error('closed');
    error.code = 7;
    throw error;
  }
}
open();
";
    check("node", "main.js", text);
}

#[test]
fn a_branch_that_cannot_have_run_is_no_origin() {
    let message = "def close(tag)
  if tag.empty?
    message = 'No tag' # NO
    raise ArgumentError.new(message)
  end
  if tag != 'a'
    message = \"Missing end for #{tag}\" # YES
    raise ArgumentError.new(message)
  end
end
close('b')
";
    let case = "case ARGV.size
when 1
  shelf = { 'a' => 1 } # NO
when 2 then shelf = {} # NO
when 0
  shelf = { 'b' => 2 } # YES
  item = shelf['c']
  puts item.size
end
";
    let switch = "function size(kind, item) {
  if (kind > 5) {
    item = null; // NO
    return 0;
  }
  switch (kind) {
    case 0:
      item = null; // NO
      break;
    case 1:
      item = undefined; // YES
    case 2:
      if (kind > 3) {
        item = null; // NO
      }
      else {
        return item.size;
      }
  }
}
size(1, {});
";
    let repeated = "def total(item):
    for step in (0, 1):
        if step == 0:
            item = None  # YES
        else:
            item.size
total('')
";
    let tried = "def total():
    item = None  # NO
    item = ''
    try:
        item = None  # YES
    except KeyError:
        pass
    else:
        item.size
total()
";
    let own_lines = "int main(int argc, char **argv)
{
    int one = 1;
    int *item = &one;
    if (argc == 1)
    {
        item = 0; // YES
    }
    if (argc > 5) item = 0; // NO
    else if (argc > 3)
    {
        item = 0; // NO
    }
    else
    {
        return *item;
    }
}
";
    let go = "package main
func main() {
\tkind, item := 1, new(int)
\tif kind == 1 {
\t\titem = nil // YES
\t}
\tswitch kind {
\tcase 0:
\t\titem = nil // NO
\tdefault:
\t\tprintln(*item)
\t}
}
";
    let arms = "fn main() {
    let mut item = Some(1);
    let count = std::env::args().count();
    if count == 1 {
        item = None; // YES
    }
    match count {
        0 => {
            item = None; // NO
        }
        _ => {
            item.unwrap();
        }
    }
}
";
    check("gdb", "main.c", own_lines);
    check("dlv", "main.go", go);
    check("gdb", "main.rs", arms);
    check("rdbg", "main.rb", message);
    check("rdbg", "main.rb", case);
    check("node", "main.js", switch);
    check("debugpy", "main.py", repeated);
    check("debugpy", "main.py", tried);
}

#[test]
fn a_local_of_another_function_is_no_origin() {
    let node = "let cache = {};
function count() {
  let cache = null; // NO
  return cache;
}
function drop() {
  cache = null; // YES
}
function size() {
  return cache.size;
}
drop();
size();
";
    let python = "cache = {}
def count():
    cache = None  # NO
def drop():
    global cache
    cache = None  # YES
def size():
    return cache.size
drop()
size()
";
    check("node", "main.js", node);
    check("debugpy", "main.py", python);
}

#[test]
fn a_callback_returns_nothing_for_the_function_around_it() {
    let text = "function find(names, wanted) {
  const visitor = {
    Name: (name) => { // NO
      return null; // NO
    }
  };
  names.forEach((name) => { // NO
    if (!name) return null; // NO
    visitor.Name(name);
  });
  const known = []; // NO
  known.push(...names);
  let found = undefined; // YES
  for (const name of known) {
    if (name === wanted) found = name;
  }
  return found;
}
function show() {
  const name = find(['a'], 'b');
  return name.length;
}
show();
";
    check("node", "main.js", text);
}

#[test]
fn heap_damage_in_a_large_file_is_not_put_down_to_lines_that_merely_come_first() {
    let others: String = (0..10).map(|n| format!("void other{n}(char *p, int i) {{ p[i] = 0; }}\n")).collect();
    let text = format!(
        "#include <stdlib.h>\n#include <string.h>\n{others}void *checked_malloc(int n) {{ return malloc(n); }}\n\
         void grow(int n) {{\n  char *out = checked_malloc(2000); // MADE\n  memset(out, 0x41, n); // WROTE\n  free(out);\n}}\n\
         int main(void) {{ grow(2100); }}\n"
    );
    let project = Project::with(&[("main.c", &text)]);
    let lines = |reply: &serde_json::Value| -> Vec<usize> {
        let candidates = list(&reply["diagnosis"]["rootCauseBacktrack"]["producerCandidates"]);
        candidates.iter().map(|candidate| candidate["line"].as_u64().unwrap() as usize).collect()
    };
    let [made, wrote] = ["MADE", "WROTE"].map(|marker| project.line("main.c", marker));
    project.run("cc", &["-g", "-o", "plain", "main.c"]);
    project.run("cc", &["-g", "-fsanitize=address", "-o", "checked", "main.c"]);
    for adapter in native_adapters() {
        let mut client = project.serve();
        let reply = client.call("debug_this_crash", json!({ "program": "./plain", "adapter": adapter }));
        assert!(lines(&reply)[0] == wrote && lines(&reply).iter().all(|line| *line > 12), "{reply}");
        assert_has(&reply["notes"], &["-fsanitize=address"]);
        let reply = client.call("debug_this_crash", json!({ "program": "./checked", "adapter": adapter }));
        assert_eq!(lines(&reply), [wrote, made], "{reply}");
        assert!(reply["notes"].is_null(), "{reply}");
    }
}

#[test]
fn a_test_that_the_compiler_dropped_is_not_said_to_have_run() {
    let text = "public class Main {\n    static int check(int n) {\n        if (n < 0) throw new IllegalStateException();\n        return n;\n    }\n\
        public static void main(String[] args) { check(-1); }\n}\n";
    if adapters(&["java"]).is_empty() {
        return;
    }
    let project = Project::with(&[("Main.java", text)]);
    let mut client = project.serve();
    let crash = client.call("debug_this_crash", json!({ "program": "Main.java" }));
    project.write("Main.java", &text.replace("n < 0", "false"));
    let workflow = json!({ "baseline": crash["diagnosis"]["verificationBaseline"] });
    let reply = client.call("debug_this_crash", json!({ "program": "Main.java", "workflow": workflow }));
    assert_has(&reply["verification"], &["check was entered"]);
}
