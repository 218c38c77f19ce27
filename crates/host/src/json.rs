//! What parsing a message of JSON may cost. A value takes about a hundred bytes in a tree, however few it has as text,
//! so values are counted before the tree is built.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

/// A list or an object has room for several items from the start.
const PER_OPENING: usize = 3;
const MAX_ENVELOPE_BYTES: usize = 8 << 10;
/// How far a check reads past the limit.
const STRIDE: usize = 64 << 10;

/// The most values in one message. A field's name counts as one, and a list or an object as three.
#[derive(Clone, Copy)]
pub struct Limit(usize);

/// From an MCP client, a shell, a hook or the panel.
pub const REQUEST: Limit = Limit(500_000);
/// From a plugin, or from another haltpoint process.
pub const REPLY: Limit = Limit(1_000_000);
/// From a debugger or a runtime: enough for 100,000 variables with all their fields.
pub const DEBUGGER: Limit = Limit(4_000_000);

impl Limit {
    /// Text that is too short to be over the limit is not read.
    pub fn check(self, json: &[u8]) -> Result<(), String> {
        if json.len() <= self.0 / PER_OPENING {
            return Ok(());
        }
        let mut scan = Scan::default();
        json.chunks(STRIDE).try_for_each(|piece| self.allows(scan.feed(piece)))
    }

    pub fn allows(self, scan: &Scan) -> Result<(), String> {
        if scan.values > self.0 { Err(format!("it has over {} values", self.0)) } else { Ok(()) }
    }

    pub fn parse<T: DeserializeOwned>(self, json: &[u8]) -> serde_json::Result<T> {
        self.check(json).map_err(serde_json::Error::custom)?;
        serde_json::from_slice(json)
    }
}

/// Measures JSON that comes in pieces, in constant memory.
#[derive(Default)]
pub struct Scan {
    values: usize,
    depth: usize,
    pub deepest: usize,
    is_in_string: bool,
    is_escaped: bool,
    envelope: Vec<u8>,
}

impl Scan {
    pub fn feed(&mut self, mut bytes: &[u8]) -> &Self {
        while let Some(&byte) = bytes.first() {
            let (mut length, outer) = (1, self.depth);
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.is_in_string,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => length = memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len()),
                b',' | b':' => self.values += 1,
                b'[' | b'{' => {
                    (self.values, self.depth) = (self.values + PER_OPENING, outer + 1);
                    self.deepest = self.deepest.max(self.depth);
                }
                b']' | b'}' => self.depth = outer.saturating_sub(1),
                _ => {}
            }
            if (outer <= 1 || self.depth <= 1) && self.envelope.len() + length <= MAX_ENVELOPE_BYTES {
                self.envelope.extend_from_slice(&bytes[..length]);
            }
            bytes = &bytes[length..];
        }
        self
    }

    /// The message with the lists and objects in it emptied, which tells whom to refuse. Null if even that is long.
    pub fn envelope(&self) -> Value {
        serde_json::from_slice(&self.envelope).unwrap_or_default()
    }
}

/// About how many bytes a tree takes.
pub fn weight(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => weight_of_fields(fields),
            _ => 0,
        }
}

pub fn weight_of_fields(fields: &serde_json::Map<String, Value>) -> usize {
    fields.iter().map(|(name, field)| size_of::<Value>() + name.len() + weight(field)).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn trees() -> impl Strategy<Value = Value> {
        let text = r#"[\[\]{}:,"\\é]{0,5}"#;
        let leaf = prop_oneof![Just(Value::Null), any::<i8>().prop_map(Value::from), text.prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn count(value: &Value) -> usize {
        let within = |length: usize, inner: usize| PER_OPENING + length.saturating_sub(1) + inner;
        match value {
            Value::Array(items) => within(items.len(), items.iter().map(count).sum()),
            Value::Object(fields) => within(fields.len(), fields.values().map(|field| 1 + count(field)).sum()),
            _ => 0,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_count_and_the_envelope_are_those_of_the_tree_in_any_pieces(tree in trees(), piece in 1..20usize) {
            let message = json!({ "params": [tree], "id": "]\"" });
            let (text, values, mut scan) = (message.to_string(), count(&message), Scan::default());
            text.as_bytes().chunks(piece).for_each(|piece| _ = scan.feed(piece));
            prop_assert_eq!((scan.values, scan.envelope()), (values, json!({ "params": [], "id": "]\"" })));
            prop_assert_eq!(Limit(values).parse::<Value>(text.as_bytes()).unwrap(), message);
            prop_assert!(Limit(values - 1).check(text.as_bytes()).is_err());
        }
    }
}
