//! The tool reference, from the tools' own definitions.

use serde_json::Value;

use crate::Definition;

pub fn reference(tools: &[Definition]) -> String {
    let is_target = |tool: &&Definition| tool.schema["properties"].get("program").is_some();
    let properties = |tool: &Definition| tool.schema["properties"].as_object().cloned().unwrap_or_default();
    let mut target = tools.iter().find(is_target).map(properties).unwrap_or_default();
    target.retain(|name, property| {
        name != "timeoutMs"
            && tools.iter().filter(is_target).all(|tool| tool.schema["properties"].get(name) == Some(property))
    });

    let mut page = String::from(
        "# Tool reference\n\nWritten by `haltpoint reference`. In a shell, `timeoutMs` is `--timeout-ms`.\n",
    );
    page += &format!("\n## Target\n\nThe arguments of every tool that runs a program.\n\n{}", table(target.iter()));
    for tool in tools {
        let takes_target = if is_target(&tool) { " Takes a [target](#target)." } else { "" };
        let own = properties(tool);
        let own = own.iter().filter(|(name, _)| !is_target(&tool) || !target.contains_key(*name));
        page += &format!("\n## {}\n\n{}{takes_target}\n\n{}", tool.name, tool.description, table(own));
    }
    page
}

fn table<'a>(properties: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let mut rows = String::from("| Argument | Type | Meaning |\n|---|---|---|\n");
    for (name, property) in properties {
        let (inner, path) = if property["type"] == "array" {
            (&property["items"], format!("{name}[]"))
        } else {
            (property, name.clone())
        };
        let fields = inner["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(field, property)| (format!("{path}.{field}"), property));
        for (name, property) in std::iter::once((name.clone(), property)).chain(fields) {
            let choices = property["enum"]
                .as_array()
                .map(|choices| choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "));
            let kind = choices.unwrap_or_else(|| property["type"].as_str().unwrap_or_default().into());
            rows += &format!(
                "| `{name}` | {kind} | {} |\n",
                property["description"].as_str().unwrap_or_default().replace('\n', " ")
            );
        }
    }
    rows
}
