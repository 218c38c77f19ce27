//! Variables that an adapter misreads in some frames, and the expressions that its profile has in their place.

use std::collections::BTreeMap;

use dap::{Error, Variable};
use indexmap::IndexMap;

use super::{Named, Probe, failed_value};
use crate::adapter::Variables;
use crate::pattern;

pub(super) const MISREAD: &str = "the debugger misreads this variable here";

impl Probe<'_> {
    async fn stand_ins(&self) -> Result<BTreeMap<String, Option<String>>, Error> {
        let how = self.run.adapter.profile.values.stand_ins.as_ref();
        let Some((_, command)) = how.filter(|(mark, _)| self.frame.function.contains(mark)) else {
            return Ok(BTreeMap::new());
        };
        let mut variables = Variables::default();
        variables.set("thread", self.thread).set("level", self.frame.level);
        let answer = self.run.command_in(self.link, None, command, &variables).await?;
        Ok(serde_json::from_str(&answer).unwrap_or_default())
    }

    /// `None` if it has a misread variable for which nothing stands in.
    pub(super) async fn with_stand_ins(&self, expression: &str) -> Result<Option<String>, Error> {
        let (stand_ins, mut is_lost) = (self.stand_ins().await?, false);
        // Strings, fields and paths match whole, and so are no variable's name.
        let words = pattern!(r#""(?:\\.|[^"\\])*"|\.\.|(?:\.|::|\$)?[A-Za-z0-9_]+"#);
        let text = words.replace_all(expression, |word: &regex::Captures| {
            let stand_in = stand_ins.get(&word[0]);
            is_lost |= stand_in.is_some_and(Option::is_none);
            stand_in.cloned().flatten().unwrap_or_else(|| word[0].into())
        });
        Ok((!is_lost).then(|| text.into()))
    }

    pub(super) async fn mend(&mut self, locals: &mut IndexMap<String, Named>) -> Result<(), Error> {
        let stand_ins = self.stand_ins().await?;
        for (name, Named { variable, .. }) in locals {
            let Some(stand_in) = stand_ins.get(name) else { continue };
            let whole = match stand_in {
                Some(expression) => self.ask_freely(name, expression).await.ok(),
                None => None,
            };
            let whole = whole.unwrap_or_else(|| Variable { value: failed_value(MISREAD), ..Variable::default() });
            *variable = Variable { name: name.clone(), ..whole };
        }
        Ok(())
    }
}
