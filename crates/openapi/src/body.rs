//! A request's body, in the media type that the operation takes.

use host::{Problem, Result, files};
use serde_json::{Map, Value};

use crate::documents::{Documents, plain};
use crate::spec::Body;
use crate::styles::Style;

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data";

pub struct Encoded {
    pub media_type: String,
    pub text: String,
}

/// The media type that is used unless the caller names one, and its schema.
pub fn preferred(body: &Body) -> Option<(&str, &Value)> {
    let rank = |kind: &str| [JSON, "json", FORM, MULTIPART, ""].iter().position(|liked| kind.contains(liked));
    body.content.iter().min_by_key(|(kind, _)| rank(kind)).map(|(kind, schema)| (kind.as_str(), schema))
}

/// `given` is a value, or text. Text is sent as it is, unless it is a JSON object for a form.
pub fn encode(given: &Value, asked_type: Option<&str>, takes: &Body, documents: &Documents) -> Result<Encoded> {
    if let Some(text) = given.as_str().filter(|text| text.trim_start().starts_with(['{', '['])) {
        toolkit::arguments::check_size(text, "body")?;
    }
    let parsed = given.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let value = parsed.as_ref().unwrap_or(given);
    let (listed, schema) = preferred(takes).unwrap_or(("*/*", &Value::Null));
    let assumed = if value.is_string() && !listed.contains("json") { "text/plain" } else { JSON };
    let media_type = asked_type.unwrap_or(if listed.contains('*') { assumed } else { listed }).to_owned();
    let (kind, schema) = (media_type.to_lowercase(), documents.resolve(schema).unwrap_or(schema));
    let text = match (value, given) {
        (Value::Object(fields), _) if kind.starts_with(MULTIPART) => return Ok(multipart(fields, schema, documents)),
        (Value::Object(fields), _) if kind.starts_with(FORM) => {
            let pairs = fields.iter().flat_map(|(name, field)| match field {
                Value::Object(_) => Style::default().pairs(name, &field.to_string().into()),
                _ => field_style(&schema["properties"][name]).pairs(name, field),
            });
            pairs.collect::<Vec<_>>().join("&")
        }
        _ if kind.starts_with(MULTIPART) && !kind.contains("boundary=") => {
            return Err(Problem::new(format!("A {MULTIPART} body is made of fields"), "Pass body as a JSON object."));
        }
        (_, Value::String(_)) if kind.contains("json") && schema["type"] == "string" => {
            if value.is_string() { value } else { given }.to_string()
        }
        (_, Value::String(text)) => text.clone(),
        _ if kind.contains("json") => given.to_string(),
        _ => {
            return Err(Problem::new(format!("The body is JSON, but the request is {media_type}"), "Pass it as text."));
        }
    };
    Ok(Encoded { media_type, text })
}

/// A Swagger 2.0 form field is a parameter, and says how its list is written.
fn field_style(property: &Value) -> Style {
    match property["in"] == "formData" {
        true => Style::of_collection(property["collectionFormat"].as_str()),
        false => Style::default(),
    }
}

fn multipart(fields: &Map<String, Value>, schema: &Value, documents: &Documents) -> Encoded {
    // No content can hold its own hash.
    let boundary = files::digest(Value::Object(fields.clone()).to_string());
    let mut text = String::new();
    for (name, field) in fields {
        let property = documents.resolve(&schema["properties"][name]).unwrap_or(&Value::Null);
        let item = property.get("items").unwrap_or(property);
        let is_file = item["type"] == "file" || item["format"] == "binary" || item.get("contentMediaType").is_some();
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        for part in field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice) {
            let more = match part {
                _ if is_file => format!("; filename=\"{name}\"\r\nContent-Type: application/octet-stream"),
                Value::Object(_) => format!("\r\nContent-Type: {JSON}"),
                _ => String::new(),
            };
            let disposition = format!("Content-Disposition: form-data; name=\"{name}\"{more}");
            text += &format!("--{boundary}\r\n{disposition}\r\n\r\n{}\r\n", plain(part));
        }
    }
    Encoded { media_type: format!("{MULTIPART}; boundary={boundary}"), text: format!("{text}--{boundary}--\r\n") }
}
