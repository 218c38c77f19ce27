//! `Content-Length` framing.

use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::Error;

pub const MAX_MESSAGE_BYTES: u64 = 64 << 20;
/// Headers, and any banner that an adapter prints before them.
const MAX_HEADER_BYTES: u64 = 64 << 10;

pub fn encode(message: &Value) -> Vec<u8> {
    let body = message.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> Result<Value, Error> {
    let length = read_length(stream).await?;
    if length > MAX_MESSAGE_BYTES {
        return Err(Error::Malformed(format!("a message of {length} bytes is over the limit of 64 MB")));
    }
    // Grown as bytes come: the header is only a claim.
    let mut body = Vec::new();
    let count = stream.take(length).read_to_end(&mut body).await.map_err(|_| Error::Closed)?;
    if (count as u64) < length {
        return Err(Error::Closed);
    }
    host::json::DEBUGGER.check(&body).map_err(|why| Error::Malformed(format!("a message is too large: {why}")))?;
    parse(&String::from_utf8_lossy(&body)).map_err(|error| Error::Malformed(format!("a message is not JSON ({error})")))
}

/// Python writes a lone surrogate as `\udc80`, which is no Unicode. It is shown as that text.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&with_lone_surrogates_as_text(text)))
}

fn with_lone_surrogates_as_text(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok();
    let mut mended = String::new();
    while let Some(at) = json.find('\\') {
        let (before, escape) = json.split_at(at);
        let (mark, length) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => ("", 12),
            (Some(0xd800..0xe000), _) => (r"\", 6),
            _ => ("", escape.ceil_char_boundary(2)),
        };
        mended.extend([before, mark, &escape[..length]]);
        json = &escape[length..];
    }
    mended + json
}

async fn read_length(stream: &mut (impl AsyncBufRead + Unpin)) -> Result<u64, Error> {
    let mut headers = stream.take(MAX_HEADER_BYTES);
    let mut length = None;
    let mut line = Vec::new();
    loop {
        line.clear();
        if headers.read_until(b'\n', &mut line).await.map_err(|_| Error::Closed)? == 0 {
            let flooded = headers.limit() == 0;
            return Err(if flooded { Error::Malformed("no Content-Length header".into()) } else { Error::Closed });
        }
        let text = String::from_utf8_lossy(&line).to_ascii_lowercase();
        if let Some((_, value)) = text.split_once("content-length:") {
            length = Some(value.trim().parse().map_err(|_| Error::Malformed("a bad Content-Length header".into()))?);
        } else if let Some(length) = length.filter(|_| text.trim().is_empty()) {
            return Ok(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::damage::{damaged, edits, in_chunks};

    fn messages() -> impl Strategy<Value = Vec<Value>> {
        let text = "(Content-Length: 2|\r\n|[\"\\\\aé😀]){0,6}";
        let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.prop_map(Value::from)];
        let value = leaf.prop_recursive(4, 16, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..3).prop_map(Value::from_iter),
            ]
        });
        prop::collection::vec(value, 1..4)
    }

    /// The messages of a stream, and why there are no more.
    fn decode_all(bytes: &[u8], chunk: usize) -> (Vec<Value>, String) {
        in_chunks(bytes, chunk, async |stream| {
            let (mut stream, mut messages) = (tokio::io::BufReader::new(stream), Vec::new());
            loop {
                match read(&mut stream).await {
                    Ok(message) => messages.push(message),
                    Err(error) => return (messages, error.to_string()),
                }
            }
        })
    }

    fn decode(mut bytes: &[u8]) -> Result<Value, Error> {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(read(&mut bytes))
    }

    #[test]
    fn refuses_a_huge_length_without_allocating_it() {
        assert!(matches!(decode(b"Content-Length: 99999999999\r\n\r\n{}"), Err(Error::Malformed(_))));
    }

    #[test]
    fn skips_a_banner_and_keeps_a_lone_surrogate_as_text() {
        let message = decode(b"Welcome\n\ncontent-length: 8\r\n\r\n\"\\udc80\"").unwrap();
        assert_eq!(message, json!("\\udc80"));
    }

    #[test]
    fn refuses_deep_nesting_and_endless_headers() {
        for bytes in [format!("Content-Length: 500000\r\n\r\n{}", "[".repeat(500_000)), "x: y\r\n".repeat(20_000)] {
            assert!(matches!(decode(bytes.as_bytes()), Err(Error::Malformed(_))));
        }
    }

    #[test]
    fn a_refusal_does_not_fill_in_its_own_values() {
        let body = json!({ "error": { "format": "{a} in {b} {c}", "variables": { "a": "{b}{b}", "b": "f" } } });
        assert_eq!(crate::answer_in(&json!({}), body).unwrap_err().to_string(), "{b}{b} in f {c}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn round_trips_and_notices_any_truncation(text in ".*", cut in any::<prop::sample::Index>()) {
            let message = json!({ "output": text });
            let bytes = encode(&message);
            prop_assert_eq!(decode(&bytes).unwrap(), message);
            prop_assert!(decode(&bytes[..cut.index(bytes.len())]).is_err());
        }

        #[test]
        fn noise_is_an_error(noise in prop::collection::vec(any::<u8>(), 0..200)) {
            prop_assert!(decode(&noise).is_err());
        }

        #[test]
        fn chunks_do_not_matter_to_good_or_damaged_streams(messages in messages(), edits in edits(), chunk in 1..40usize) {
            let bytes: Vec<u8> = messages.iter().flat_map(encode).collect();
            prop_assert_eq!(decode_all(&bytes, chunk), (messages, Error::Closed.to_string()));
            let bytes = damaged(bytes, edits);
            prop_assert_eq!(decode_all(&bytes, chunk), decode_all(&bytes, 1 << 16));
        }

        #[test]
        fn only_a_lone_surrogate_becomes_text(
            units in prop::collection::vec(prop_oneof![0xd7feu16..0xd802, 0xdbfeu16..0xdc02, Just(0x5cu16), any::<u16>()], 0..8),
        ) {
            let escape = |unit: u16| if unit == 0x5c { r"\\".into() } else { format!("\\u{unit:04x}") };
            let written: String = units.iter().copied().map(escape).collect();
            let shown = char::decode_utf16(units).map(|c| c.map_or_else(|lone| escape(lone.unpaired_surrogate()), String::from));
            prop_assert_eq!(parse(&format!("\"{written}\"")).unwrap(), json!(shown.collect::<String>()));
        }
    }
}
