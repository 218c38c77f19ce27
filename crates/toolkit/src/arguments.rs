//! Takes arguments as clients and shells really send them, and brings them to the form that the schema states.
//!
//! Null and the empty string mean "not given". A number, list or object may come as text. An unknown name is an error:
//! dropping it would answer a different question from the one asked.

use host::{Problem, Result};
use serde_json::{Map, Value, json};

use crate::text;

pub fn normalise(args: Map<String, Value>, schema: &Value, owner: &str) -> Result<Value> {
    let Some(properties) = schema["properties"].as_object() else {
        let values = args.into_iter().filter(|(_, value)| !value.is_null());
        let values = values.map(|(name, value)| Ok((name, coerce(value, &schema["additionalProperties"], owner)?)));
        return values.collect::<Result<Map<_, _>>>().map(Value::Object);
    };
    let mut clean = Map::new();
    for (given, value) in args {
        if value.is_null() || value == "" && properties.get(&given).is_none_or(|property| property["x-empty"] != true) {
            continue;
        }
        let Some((name, property)) =
            properties.iter().find(|(name, property)| **name == given || property["x-alias"] == given)
        else {
            let names = || properties.keys().map(String::as_str);
            let next = match text::nearest(&given, names(), 1).first() {
                Some(near) => format!("Did you mean {near}?"),
                None => format!("It takes: {}.", names().collect::<Vec<_>>().join(", ")),
            };
            return Err(Problem::new(format!("{owner} has no argument {given}"), next));
        };
        clean.insert(name.clone(), coerce(value, property, name)?);
    }
    Ok(Value::Object(clean))
}

fn coerce(value: Value, schema: &Value, name: &str) -> Result<Value> {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
    let kind = schema["type"].as_str().unwrap_or_default();
    if let ("integer" | "boolean" | "array" | "object", Value::String(text)) = (kind, &value) {
        check_size(text, name)?;
    }
    Ok(match (kind, value) {
        ("string", value @ (Value::Number(_) | Value::Bool(_))) => value.to_string().into(),
        ("string", Value::Array(items)) if schema["x-many"] == true && items.iter().all(Value::is_string) => {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n").into()
        }
        ("integer" | "boolean", Value::String(text)) => parsed(&text).unwrap_or(Value::String(text)),
        ("integer", Value::Number(number)) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 => json!(float as i64),
            _ => Value::Number(number),
        },
        ("array", Value::Array(items)) => {
            items.into_iter().map(|item| coerce(item, &schema["items"], name)).collect::<Result<_>>()?
        }
        ("array", Value::String(text)) => coerce(Value::Array(list_from_text(&text, schema)), schema, name)?,
        ("array", single) => coerce(json!([single]), schema, name)?,
        ("object", Value::Object(fields)) => normalise(fields, schema, name)?,
        ("object", Value::String(text)) => match (parsed(&text), schema["x-shorthand"].as_str()) {
            (Some(Value::Object(fields)), _) => normalise(fields, schema, name)?,
            (_, Some(property)) if !text.starts_with('{') => json!({ property: text }),
            _ => return Err(Problem::new(format!("{name} is not a JSON object"), r#"Write it as {"key": "value"}."#)),
        },
        (_, value) => value,
    })
}

/// For an argument that came as text and is about to be parsed.
pub fn check_size(json: &str, name: &str) -> Result<()> {
    let refusal = |why| Problem::new(format!("{name} is too large: {why}"), "Send less in one call.");
    host::json::REQUEST.check(json.as_bytes()).map_err(refusal)
}

/// The items that one string stands for: a JSON list, a list with commas where the schema allows it, or itself.
pub fn list_from_text(text: &str, schema: &Value) -> Vec<Value> {
    match serde_json::from_str::<Vec<Value>>(text) {
        Ok(items) if schema["items"] == json!({}) => items,
        Ok(items) if !items.is_empty() && items.iter().all(|item| item.is_string() || item.is_object()) => items,
        _ if schema["x-commas"] == true => text::split_list(text).into_iter().map(Value::from).collect(),
        _ => vec![text.into()],
    }
}
