//! The bridge's own breakpoints, in Node and in test runners. They go when the bridge does.

use std::collections::HashMap;

use serde_json::json;

use super::session::{AGENT, Session};
use super::{items, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A script is about to be compiled.
    Loading,
    /// A module with a source map is compiled and has not run. V8 tells this itself only of other kinds of script.
    Compiled,
    /// A test has failed.
    Failure,
    /// A test's time limit is taken away, since it would pass during a stop. This one never pauses.
    Timeout,
    /// The tests have run, in a process that its runner will kill.
    Finished,
}

pub struct Site {
    /// One of Node's modules, or part of a package's path.
    script: &'static str,
    line: &'static str,
    /// `@` stands for the agent.
    condition: &'static str,
    pub purpose: Purpose,
    /// The expression for a loading script's name, and the variable that holds its text.
    pub loads: Option<(&'static str, &'static str)>,
}

const fn site(script: &'static str, line: &'static str, condition: &'static str, purpose: Purpose) -> Site {
    Site { script, line, condition, purpose, loads: None }
}

const fn loader(script: &'static str, line: &'static str, name: &'static str, source: &'static str) -> Site {
    Site { loads: Some((name, source)), ..site(script, line, "", Purpose::Loading) }
}

static SITES: [Site; 13] = [
    loader("node:internal/modules/cjs/loader", "function wrapSafe(filename, content", "filename", "content"),
    loader("node:internal/modules/esm/utils", "function compileSourceTextModule(url, source", "url", "source"),
    loader("node:vm", "constructor(code, options", "options?.filename", "code"),
    site(
        "node:internal/modules/cjs/loader",
        "const thisValue = exports",
        "!filename.includes('/node_modules/') && content.includes('sourceMappingURL=')",
        Purpose::Compiled,
    ),
    site(
        "node:internal/modules/esm/translators",
        "const __dirname = dirname(filename)",
        "!filename.includes('/node_modules/') && source.includes('sourceMappingURL=')",
        Purpose::Compiled,
    ),
    site(
        "node:internal/vm",
        "return result;",
        "!filename.includes('/node_modules/') && code.includes('sourceMappingURL=')",
        Purpose::Compiled,
    ),
    site(
        "node:internal/test_runner/test",
        "  fail(err) {",
        "!this.isTodo && !this.expectFailure && /^(testCodeFailure|hookFailed)$/.test(err.failureType) && @.fail(err.cause)",
        Purpose::Failure,
    ),
    site("node:internal/test_runner/test", "function stopTest(timeout", "void (timeout = null)", Purpose::Timeout),
    site(
        "/jest-circus/build/",
        "const eventHandler = (event, state) => {\n",
        "/^(test_fn|hook)_failure$/.test(event.name) && @.fail(event.error)",
        Purpose::Failure,
    ),
    site("/jest-circus/build/", "timeoutID = setTimeout(", "void (timeout = 2 ** 31 - 1)", Purpose::Timeout),
    site(
        "/@vitest/runner/dist/",
        "function failTask(result, err",
        "err?.code !== 'VITEST_PENDING' && !globalThis.__vitest_worker__?.current?.fails && @.fail(err)",
        Purpose::Failure,
    ),
    site("/@vitest/runner/dist/", "function withTimeout(fn, timeout", "void (timeout = 0)", Purpose::Timeout),
    site("/@vitest/runner/dist/", "runner.onAfterRunFiles", "true", Purpose::Finished),
];

#[derive(Default)]
pub struct Hooks {
    pub by_id: HashMap<String, &'static Site>,
    catches_compiles: bool,
    /// Parts of the names of the files that may take records as they load.
    traced: Vec<String>,
}

impl Session {
    /// Time limits are left alone in a program that goes on without us.
    fn wants(&self, site: &Site) -> bool {
        site.purpose != Purpose::Timeout || matches!(self.origin, super::Origin::Launched(_))
    }

    pub(super) async fn place_hooks(&mut self) {
        self.hook_node(|purpose| matches!(purpose, Purpose::Failure | Purpose::Timeout)).await;
        if self.hooks.catches_compiles {
            self.hook_node(|purpose| purpose == Purpose::Compiled).await;
        }
    }

    /// From now on, a script with a source map is held until its breakpoints are bound.
    pub(super) async fn catch_compiles(&mut self) {
        if !std::mem::replace(&mut self.hooks.catches_compiles, true) {
            let params = json!({ "instrumentation": "beforeScriptWithSourceMapExecution" });
            self.wire.tell("Debugger.setInstrumentationBreakpoint", params);
            self.hook_node(|purpose| purpose == Purpose::Compiled).await;
        }
    }

    /// Only a program that is being traced has its code changed: a step would stop in what is put in.
    pub(super) async fn catch_loads(&mut self) {
        let paths = self.breakpoints.only_traced_paths().filter(|_| matches!(self.origin, super::Origin::Launched(_)));
        self.hooks.traced = paths.into_iter().flatten().map(|path| super::insertion::name_part(path).into()).collect();
        if !self.hooks.traced.is_empty() {
            self.hook_node(|purpose| purpose == Purpose::Loading).await;
        }
    }

    async fn hook_node(&mut self, is_wanted: fn(Purpose) -> bool) {
        let is_due = |site: &&Site| site.script.starts_with("node:") && is_wanted(site.purpose) && self.wants(site);
        let sites: Vec<_> = SITES.iter().filter(is_due).collect();
        let sought = sites.iter().map(|site| json!([&site.script["node:".len()..], site.line])).collect();
        let lines = self.ask("linesOf", sought).await.unwrap_or_default();
        let found = sites.into_iter().zip(items(&lines));
        self.hook(found.filter_map(|(site, line)| Some((site, site.script, line.as_u64()?))).collect()).await;
    }

    pub(super) async fn hook_package(&mut self, script: &str) {
        let url = self.scripts.url(script).to_owned();
        for site in SITES.iter().filter(|site| site.script.starts_with('/') && url.contains(site.script)) {
            let params = json!({ "scriptId": script, "query": site.line.trim_end(), "caseSensitive": true });
            let found = self.wire.call("Debugger.searchInContent", params).await.unwrap_or_default();
            let lines = items(&found["result"]).iter().filter_map(|found| found["lineNumber"].as_u64());
            let places = lines.map(|line| (site, url.as_str(), line + u64::from(site.line.ends_with('\n'))));
            if self.wants(site) {
                self.hook(places.collect()).await;
            }
        }
    }

    /// Each place is a script's URL and a line.
    async fn hook(&mut self, places: Vec<(&'static Site, &str, u64)>) {
        let send = |(site, url, line): (&'static Site, &str, u64)| {
            let params = json!({ "url": url, "lineNumber": line, "condition": self.hook_condition(site) });
            (site, self.wire.call("Debugger.setBreakpointByUrl", params))
        };
        for (site, placing) in places.into_iter().map(send).collect::<Vec<_>>() {
            if let Ok(placed) = placing.await {
                self.hooks.by_id.insert(text(&placed["breakpointId"]).into(), site);
            }
        }
    }

    fn hook_condition(&self, site: &Site) -> String {
        match site.loads {
            Some((name, _)) => {
                format!("!{name}.includes('/node_modules/') && /({})[^/]*$/.test({name})", self.hooks.traced.join("|"))
            }
            None => site.condition.replace('@', AGENT),
        }
    }
}
