//! Makes one bounded line of a value, from the adapter's own text or from its children.

use std::pin::Pin;

use dap::{Error, Variable};
use serde_json::json;

use super::{Detail, Probe, failed_value};
use crate::adapter::rewritten;
use crate::pattern;
use crate::run::Run;

/// Values are cut here before redaction, far beyond what a reply shows of one.
const MAX_VALUE_BYTES: usize = 16 << 10;

/// How far an adapter's tree of children is followed to make up a line.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    depth: u32,
    start: u64,
    items: usize,
}

pub(super) const GLANCE: Reach = Reach { depth: 3, start: 0, items: 12 };

impl Probe<'_> {
    /// With `detail`, from its children even where the adapter's own text says something.
    pub(super) async fn describe(&mut self, variable: Variable, detail: Option<Detail>) -> Result<String, Error> {
        self.budget = 100;
        let reach = detail.map_or(GLANCE, |Detail { depth, start }| Reach { depth, start, items: 100 });
        self.line(variable, reach, detail.is_some()).await
    }

    pub(super) async fn children(
        &self,
        reference: i64,
        page: Option<(u64, usize)>,
        is_indexed: bool,
    ) -> Result<Vec<Variable>, Error> {
        let mut arguments = json!({ "variablesReference": reference });
        if let Some((start, count)) = page {
            (arguments["start"], arguments["count"]) = (start.into(), count.into());
        }
        if is_indexed {
            arguments["filter"] = "indexed".into();
        }
        let children = match self.link.dap.request("variables", arguments).await {
            Ok(dap::Variables { variables }) => variables,
            Err(Error::Refused(_)) if page.is_some() => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(self.without_hidden(children))
    }

    pub(super) fn without_hidden(&self, mut children: Vec<Variable>) -> Vec<Variable> {
        if let Some(hidden) = &self.run.adapter.profile.values.hidden {
            children.retain(|child| {
                !hidden.is_match(&format!("{} {}", child.name, &child.value[..child.value.floor_char_boundary(20)]))
            });
        }
        children
    }

    /// The adapter's own text where that says something, else one made up from the children.
    pub(super) fn line(
        &mut self,
        variable: Variable,
        reach: Reach,
        is_forced: bool,
    ) -> Pin<Box<dyn Future<Output = Result<String, Error>> + Send + '_>> {
        Box::pin(async move {
            let own = self.run.tidy(&variable.value);
            let opaque = self.run.adapter.profile.values.opaque.as_ref();
            let is_opaque =
                own == variable.type_name || opaque.map_or(own.is_empty(), |opaque| opaque.is_match(&variable.value));
            let is_followed = self.run.adapter.profile.values.follows_pointers;
            let is_address = own.starts_with("0x") && !is_followed;
            if variable.variables_reference <= 0 || !(is_opaque || is_forced && !own.contains('"')) || own == "0x0" {
                return Ok(if own == "size=0" { "[]".into() } else { own });
            }
            let size = stated_size(&variable);
            if reach.depth == 0 || self.budget == 0 || is_address && reach.depth < 2 {
                return Ok(if is_address {
                    own
                } else {
                    size.map_or("{…}".into(), |size| format!("[… {size} items]"))
                });
            }
            self.budget -= 1;
            // Some adapters go by `start` only with a filter, and fail past the end.
            let indexed = variable.indexed_variables.and_then(|size| u64::try_from(size).ok()).filter(|size| *size > 0);
            let indexed = indexed.filter(|_| self.run.adapter.profile.values.pages_by_filter);
            let count = indexed
                .map_or(reach.items + 1, |size| (reach.items + 1).min(size.saturating_sub(reach.start) as usize));
            let page = Some((reach.start, count));
            let mut children = if count == 0 {
                Vec::new()
            } else {
                self.children(variable.variables_reference, page, indexed.is_some()).await?
            };
            // An adapter need not page, and then sends all from the first.
            if indexed.is_none() && children.first().is_some_and(|first| matches!(first.name.as_str(), "0" | "[0]")) {
                children.drain(..children.len().min(reach.start as usize));
            }
            let is_cut = children.len() > reach.items;
            children.truncate(reach.items);
            // What a pointer to a plain value points at is not part of it.
            let is_plain_pointer = is_address && children.first().is_none_or(|child| child.name.starts_with('*'));
            let is_reference = variable.type_name.contains('&');
            if is_plain_pointer && !is_reference {
                return Ok(own);
            }
            let is_list =
                children.first().map_or(size.is_some(), |child| child.name.starts_with('[') || child.name == "0");
            let is_map = pattern!("(?i-u)map[< ]").is_match(&format!("{} {own}", variable.type_name));
            let mut parts: Vec<String> = (reach.start > 0).then(|| "…".into()).into_iter().collect();
            let inner =
                Reach { depth: reach.depth - if is_address { 2 } else { 1 }, start: 0, items: reach.items.min(20) };
            let is_single = children.len() == 1;
            for child in children {
                let name = child.name.clone();
                let value = self.line(child, inner, false).await?;
                if is_single && (name.starts_with(['*', '&']) || matches!(name.as_str(), "_M_elems" | "__elems_")) {
                    return Ok(value);
                }
                parts.push(if is_list { value } else { format!("{name}: {value}") });
            }
            parts.extend(is_cut.then(|| size.map_or("…".into(), |size| format!("… {size} items"))));
            let text = pair_up(&parts, is_list, is_map);
            Ok(if is_address && !is_reference {
                format!("{} {text}", own.split(' ').next().unwrap_or_default())
            } else {
                text
            })
        })
    }
}

pub(super) fn stated_size(variable: &Variable) -> Option<i64> {
    let stated = pattern!(r"^(?:(?:0x[0-9a-f]+ )?size=|[A-Za-z]+ \()([0-9]+)")
        .captures(&variable.value)
        .and_then(|size| size[1].parse().ok());
    stated.or(variable.indexed_variables)
}

/// A map comes as a list of `{first: k, second: v}`, `{key: k, value: v}` or `(k, v)`. It is shown as a map, so that keys name values.
fn pair_up(parts: &[String], is_list: bool, is_map: bool) -> String {
    let as_pair = |part: &String| match part.strip_prefix("{first: ").and_then(|pair| pair.strip_suffix('}')) {
        Some(pair) => Some(pair.replacen(", second: ", ": ", 1)),
        None if part.starts_with("{key: ") => Some(part[6..].strip_suffix('}')?.replacen(", value: ", ": ", 1)),
        None if part.starts_with('…') => Some(part.clone()),
        None => match toolkit::text::split_list(part.strip_prefix('(')?.strip_suffix(')')?).as_slice() {
            [key, value] => Some(format!("{key}: {value}")),
            _ => None,
        },
    };
    match parts.iter().map(as_pair).collect::<Option<Vec<_>>>() {
        Some(pairs) if is_list && is_map => format!("{{{}}}", pairs.join(", ")),
        _ if is_list => format!("[{}]", parts.join(", ")),
        _ => format!("{{{}}}", parts.join(", ")),
    }
}

impl Run {
    fn tidy(&self, value: &str) -> String {
        let line = value[..value.floor_char_boundary(MAX_VALUE_BYTES)].trim_end().replace('\n', " ");
        rewritten(&line, &self.adapter.profile.values.rewrite)
    }

    /// A logpoint gives a failure as `<message>`.
    pub(in crate::run) fn tidy_logged(&self, value: &str) -> String {
        match value.strip_prefix('<').and_then(|why| why.strip_suffix('>')) {
            Some(why) if !why.starts_with("error") && why != "optimized out" => failed_value(why),
            _ => self.tidy(value),
        }
    }
}
