//! Variables one at a time, by name: listing them, reading one, and assigning to one.

use dap::{Error, Variable};
use host::{Problem, Result};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::line::GLANCE;
use super::{Probe, RETURNED, failure_in};
use crate::adapter::Variables;
use crate::pattern;

/// How many of a file's globals are looked for, where that takes a request each.
const MAX_SOUGHT: usize = 200;

pub struct Named {
    pub(super) variable: Variable,
    /// The reference of the scope that lists it. None for a global that only the source names.
    pub(super) scope: Option<i64>,
    pub is_global: bool,
}

impl Probe<'_> {
    pub async fn scopes(&mut self) -> Result<Vec<dap::Scope>> {
        self.list_scopes().await.map_err(|error| self.run.problem(error))
    }

    /// The frame's own variables, then the globals that they do not hide.
    pub async fn names(&mut self, with_locals: bool, with_globals: bool) -> Result<IndexMap<String, Named>> {
        self.list_names(with_locals, with_globals).await.map_err(|error| self.run.problem(error))
    }

    async fn list_names(&mut self, with_locals: bool, with_globals: bool) -> Result<IndexMap<String, Named>, Error> {
        let mut locals = self.list_locals(usize::MAX).await?;
        locals.shift_remove(RETURNED);
        let globals = if with_globals { self.list_globals(&locals).await? } else { Vec::new() };
        let mut names = if with_locals { locals } else { IndexMap::new() };
        for (name, global) in globals {
            names.entry(name).or_insert(global);
        }
        Ok(names)
    }

    /// From the adapter's scopes where it has one for them, else those that the frame's file defines.
    async fn list_globals(&mut self, locals: &IndexMap<String, Named>) -> Result<Vec<(String, Named)>, Error> {
        let mut globals = Vec::new();
        for scope in
            self.list_scopes().await?.iter().filter(|scope| pattern!("(?i-u)global|static").is_match(&scope.name))
        {
            for variable in self.scope(scope.variables_reference).await? {
                let name = pattern!("^::|::h[0-9a-f]{16}$").replace_all(&variable.name, "").into_owned();
                // A compiler's own, such as `{vtable}`.
                if !name.ends_with('}') {
                    globals.push((name, Named { variable, scope: Some(scope.variables_reference), is_global: true }));
                }
            }
        }
        let source = self.frame.file.as_ref().and_then(|file| self.run.program.sources.read(file).ok());
        let defined = source.iter().flat_map(|source| source.globals()).take(MAX_SOUGHT);
        // Evaluating a name that a local hides would give the local.
        let is_new = |name: &&String| {
            !locals.contains_key(*name) && globals.iter().all(|(own, _)| own.rsplit("::").next() != Some(name.as_str()))
        };
        for name in defined.filter(is_new).collect::<Vec<_>>() {
            let template = self.run.adapter.profile.evaluate.template.as_deref().unwrap_or("${expression}");
            let text =
                Variables::default().set("expression", name.as_str()).set("depth", 0).set("start", 0).text(template);
            match self.ask(name, &text).await {
                Ok(variable) if variable.value.starts_with("<error") => {}
                Ok(variable) => globals.push((name.clone(), Named { variable, scope: None, is_global: true })),
                Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(globals)
    }

    pub async fn value_of(&mut self, named: &Named) -> Result<String> {
        self.budget = 100;
        self.line(named.variable.clone(), GLANCE, false).await.map_err(|error| self.run.problem(error))
    }

    /// None when the adapter does not tell.
    pub async fn type_of(&mut self, name: &str, named: &Named) -> Option<String> {
        let kind = match &self.run.adapter.profile.evaluate.type_of {
            Some(template) => self.ask(name, &Variables::default().set("name", name).text(template)).await.ok()?.value,
            None => named.variable.type_name.clone(),
        };
        Some(kind.trim_matches(['\'', '"']).to_owned()).filter(|kind| !kind.is_empty() && !kind.starts_with("<error"))
    }

    /// Gives a variable, field or element the value of an expression, and returns what it held and what it holds.
    pub async fn assign(&mut self, name: &str, value: &str) -> Result<(String, String)> {
        let refused = |why: &str| {
            Problem::new(
                format!("Cannot set {name}: {why}"),
                "Correct `name` or `value`; both are in the program's language.",
            )
        };
        // In some languages a mistyped name would make a new variable.
        let old = self.evaluate(name, None).await?;
        if let Some(why) = failure_in(&old) {
            return Err(refused(why));
        }
        let scope = match self.link.capabilities.supports_set_variable {
            true => self.names(true, true).await?.get(name).and_then(|named| named.scope),
            false => None,
        };
        let mut is_set = false;
        if let Some(scope) = scope {
            let arguments = json!({ "variablesReference": scope, "name": name, "value": value });
            is_set = self.link.dap.request::<Value>("setVariable", arguments).await.is_ok();
        }
        // Some adapters take only literals that way, and an assignment gives the better error.
        let mut result = String::new();
        if !is_set {
            let template = self.run.adapter.profile.evaluate.assign.as_deref().unwrap_or("${name} = (${value})");
            result =
                self.evaluate(&Variables::default().set("name", name).set("value", value).text(template), None).await?;
            if let Some(why) = failure_in(&result) {
                return Err(refused(why));
            }
        }
        let new = self.evaluate(name, None).await?;
        // And some answer a bad value with the old one, as if all were well.
        if is_set
            && new == old
            && let Some(why) = failure_in(&self.evaluate(value, None).await?)
        {
            return Err(refused(why));
        }
        if new == old && !result.is_empty() && result != new {
            let cause = format!("{} took the assignment, but {name} is as it was", self.run.adapter.name);
            return Err(Problem::new(cause, "It cannot change this kind of variable. A field or an element may work."));
        }
        Ok((old, new))
    }
}
