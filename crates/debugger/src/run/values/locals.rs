//! Lists a frame's arguments and locals, without those that hold nothing yet.

use dap::{Error, Variable};
use host::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::line::GLANCE;
use super::{NOT_LOCAL, Named, Probe, RETURNED};
use crate::pattern;
use crate::run::{Run, Stop};

const MAX_LOCALS: usize = 200;

fn is_local(scope: &&dap::Scope) -> bool {
    !scope.expensive
        && !pattern!(&format!("(?i-u){NOT_LOCAL}")).is_match(&format!("{} {}", scope.name, scope.presentation_hint))
}

impl Probe<'_> {
    /// Arguments and locals, innermost first where names clash, without those that are not set yet.
    pub async fn locals(&mut self) -> Result<IndexMap<String, String>> {
        self.read_locals().await.map_err(|error| self.run.problem(error))
    }

    async fn read_locals(&mut self) -> Result<IndexMap<String, String>, Error> {
        let mut locals = IndexMap::new();
        self.budget = 60;
        for (name, Named { variable, .. }) in self.list_locals(MAX_LOCALS).await? {
            let variable = self.uncut(&name, &variable).await.unwrap_or(variable);
            let value = self.line(variable, GLANCE, false).await?;
            self.run.program.sources.secrets.learn_value(&name, &value);
            locals.insert(name, value);
        }
        Ok(locals)
    }

    async fn uncut(&mut self, name: &str, variable: &Variable) -> Option<Variable> {
        let (mark, context) = self.run.adapter.profile.values.uncut.as_ref().filter(|_| self.wants_uncut)?;
        if !variable.value.ends_with(mark) || name == RETURNED || self.run.is_read_only() {
            return None;
        }
        let arguments = json!({ "expression": name, "frameId": self.frame_id().await.ok()?, "context": context });
        self.link.dap.request("evaluate", arguments).await.ok()
    }

    pub(super) async fn list_scopes(&mut self) -> Result<Vec<dap::Scope>, Error> {
        let arguments = json!({ "frameId": self.frame_id().await? });
        Ok(self.link.dap.request::<dap::Scopes>("scopes", arguments).await?.scopes)
    }

    pub(super) async fn scope(&self, reference: i64) -> Result<Vec<Variable>, Error> {
        let answer = self.children(reference, None, false).await;
        let Some(blocked) = self.blocked(&answer) else { return answer };
        let mut variables = Vec::new();
        for name in self
            .read_from_outside(&blocked.names, "")
            .await?
            .value
            .split(['\'', ' '])
            .filter(|name| !name.is_empty())
            .take(MAX_LOCALS)
        {
            let variable = self.read_from_outside(&blocked.evaluate, name).await;
            variables.extend(variable.map(|variable| Variable {
                name: name.into(),
                variables_reference: 0,
                ..variable
            }));
        }
        Ok(self.without_hidden(variables))
    }

    /// Whether the frame has an argument or local of this name, set or not.
    pub(in crate::run) async fn has_local(&mut self, name: &str) -> Result<bool, Error> {
        for scope in self.list_scopes().await?.iter().filter(is_local) {
            let variables = self.scope(scope.variables_reference).await?;
            if variables.iter().any(|variable| variable.name.split(' ').next() == Some(name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The first `most` of each scope, and those that are needed.
    pub(super) async fn list_locals(&mut self, most: usize) -> Result<IndexMap<String, Named>, Error> {
        if self.is_too_early() {
            return Ok(IndexMap::new());
        }
        let scopes = self.list_scopes().await?;
        let sources = &self.run.program.sources;
        let source = self.frame.file.as_ref().and_then(|file| sources.read(file).ok());
        let (mut locals, mut unread) = (IndexMap::new(), Vec::new());
        for scope in scopes.iter().filter(is_local) {
            for (at, variable) in self.scope(scope.variables_reference).await?.into_iter().enumerate() {
                // For a shadowed name gdb lists `x`, then the outer `x #2`; lldb lists `x @ file:line`, outer first.
                let name = match variable.name.split_once(" @ ") {
                    _ if variable.name.starts_with('(') && self.is_return_value(&variable) => RETURNED.to_owned(),
                    _ if variable.name.starts_with('(') => continue,
                    _ if variable.name.contains(" #") => continue,
                    shadowed => shadowed.map_or(variable.name.as_str(), |(name, _)| name).to_owned(),
                };
                if at >= most && name != RETURNED && !self.needed.contains(&name) {
                    unread.push(name);
                } else if !source.as_ref().is_some_and(|source| {
                    source.is_unset(&name, self.frame.line, self.is_arriving)
                        || source.is_generated(&name, self.frame.line)
                }) {
                    locals.insert(name, Named { variable, scope: Some(scope.variables_reference), is_global: false });
                }
            }
        }
        self.unread = unread;
        self.mend(&mut locals).await?;
        Ok(locals)
    }

    fn is_return_value(&self, variable: &Variable) -> bool {
        let of = variable.name.split_once(") ").map_or("", |(_, function)| function);
        let is_sure =
            self.run.adapter.profile.values.returned.as_ref().is_none_or(|sure| sure.is_match(&variable.value));
        is_sure
            && self.left.as_ref().is_some_and(|left| of.is_empty() || of.rsplit('.').next() == left.rsplit('.').next())
    }
}

impl Run {
    /// Reads the suspect variables of the nearest frames, shown or not, so that their copies get masked too.
    pub async fn learn_secrets(&self, stop: &Stop) -> Result<(), Error> {
        let sources = &self.program.sources;
        let mut seen = std::collections::HashSet::new();
        for frame in stop.shown().into_iter().filter(|frame| seen.insert(&frame.function)).take(8).collect::<Vec<_>>() {
            let Some(source) = frame.file.as_ref().and_then(|file| sources.read(file).ok()) else { continue };
            let mut probe = Probe::new(self, &stop.link, stop.thread, frame.clone());
            for name in sources
                .secret_names(&source, frame.line)
                .iter()
                .filter(|name| !source.is_declared_later(name, frame.line))
            {
                sources.secrets.learn_value(name, &probe.read(name, None).await?);
            }
        }
        Ok(())
    }
}
