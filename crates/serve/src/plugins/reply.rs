//! A plugin's result, as text and data that can be masked. What cannot be read for secrets is named and left out.

use host::{Problem, Result};
use rmcp::model::CallToolResult;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolkit::Report;
use toolkit::secrets::Secrets;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    text: String,
    /// Its structured content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    /// Whether that was too large to go with the text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    data_left_out: bool,
}

impl Reply {
    pub fn of(result: CallToolResult, secrets: &Secrets) -> Result<Self> {
        let mut data = result.structured_content;
        data.iter_mut().for_each(|data| secrets.redact_data(data));
        let blocks = result.content.iter().filter_map(|block| serde_json::to_value(block).ok());
        let mut parts: Vec<String> = blocks.map(|block| text_of(&block, secrets)).collect();
        parts.extend(data.as_ref().filter(|_| parts.is_empty()).map(Value::to_string));
        match (result.is_error, parts.join("\n")) {
            (Some(true), text) if text.is_empty() => {
                Err(Problem::plain("The plugin's tool failed, and gave no reason"))
            }
            (Some(true), text) => Err(Problem::plain(text)),
            (_, text) => Ok(Self { text, data, data_left_out: false }),
        }
    }
}

fn text_of(block: &Value, secrets: &Secrets) -> String {
    let content = block.get("resource").unwrap_or(block);
    let field = |key: &str| content[key].as_str();
    // Masking it would take parsing it.
    let document = field("text").filter(|text| text.trim_start().starts_with(['{', '[']));
    if let Some(Err(why)) = document.map(|text| host::json::REPLY.check(text.as_bytes())) {
        return format!("[JSON left out: {why}. Ask for less]");
    }
    match (field("text"), field("type")) {
        (Some(text), _) => match secrets.redact_document(text) {
            // Only JSON that needed a mask is written anew.
            masked if masked.is_string() || serde_json::from_str::<Value>(text).is_ok_and(|own| own == masked) => {
                text.into()
            }
            masked => masked.to_string(),
        },
        (None, Some("resource_link")) => format!("[link to {}]", field("uri").unwrap_or_default()),
        (None, _) => format!("[{} left out: only text is passed on]", field("mimeType").unwrap_or("binary data")),
    }
}

impl Report for Reply {
    /// The text is meant to say the same.
    fn shrink(&mut self) -> bool {
        let had_data = self.data.take().is_some();
        self.data_left_out |= had_data;
        had_data
    }

    fn render(&self) -> String {
        if self.text.is_empty() { "(the tool returned nothing)".into() } else { self.text.clone() }
    }
}
