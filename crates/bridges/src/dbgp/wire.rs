//! DBGp's framing: a line of text for each command, and an XML document, led by its length, for each packet.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use host::paths;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use quick_xml::events::{BytesStart, Event};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::pattern;

const MAX_PACKET_BYTES: usize = 128 << 20;
const MAX_NESTING: usize = 32;
const MAX_ELEMENTS: usize = 1_000_000;
const MAX_ATTRIBUTES: usize = 2_000_000;
const MAX_VALUES: usize = 1000;

/// An XML element.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
    content: String,
}

impl Node {
    /// Empty when it is absent.
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.iter().find(|(name, _)| name == attribute).map_or("", |(_, value)| value)
    }

    pub fn number(&self, attribute: &str) -> usize {
        self.get(attribute).parse().unwrap_or(0)
    }

    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn bytes(&self) -> Vec<u8> {
        match self.get("encoding") {
            "base64" => STANDARD.decode(&self.content).unwrap_or_default(),
            _ => self.content.clone().into_bytes(),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    /// Why Xdebug refused a command.
    pub fn refusal(&self) -> Option<String> {
        Some(self.child("error")?.child("message").map(Node::text).unwrap_or_default())
    }

    /// Its attributes are taken out of `room`.
    fn opened(tag: &BytesStart, room: &mut usize) -> Option<Self> {
        let mut attributes = tag.attributes();
        let attributes = attributes.with_checks(false).map_while(Result::ok).take(*room + 1);
        let attributes: Vec<_> = attributes.map(|pair| (pair.key.0.into(), unescape(&pair.value))).collect();
        *room = room.checked_sub(attributes.len())?;
        Some(Self { name: tag.name().0.into(), attributes, ..Self::default() })
    }

    /// Xdebug declares Latin-1, but writes PHP's own bytes, which are mostly UTF-8.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        let (mut reader, mut open) = (quick_xml::Reader::from_str(&text), Vec::<Node>::new());
        let (mut elements, mut room) = (0, MAX_ATTRIBUTES);
        while elements < MAX_ELEMENTS {
            let closed = match reader.read_event().ok()? {
                Event::Start(tag) if open.len() < MAX_NESTING => {
                    open.push(Self::opened(&tag, &mut room)?);
                    continue;
                }
                Event::CData(data) => {
                    open.last_mut()?.content += &*data;
                    continue;
                }
                Event::Empty(tag) => Self::opened(&tag, &mut room)?,
                Event::End(_) => open.pop()?,
                Event::Start(_) | Event::Eof => return None,
                _ => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.children.push(closed),
                None => return Some(closed),
            }
            elements += 1;
        }
        None
    }
}

/// Xdebug also writes `&#0;`, which XML forbids.
fn unescape(text: &str) -> String {
    if !text.contains('&') {
        return text.into();
    }
    let character = |found: &regex::Captures| match &found[1] {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        code => code[1..].parse().ok().and_then(char::from_u32).unwrap_or('?'),
    };
    let entity = pattern!("&(amp|lt|gt|quot|#[0-9]+);");
    entity.replace_all(text, |found: &regex::Captures| character(found).to_string()).into_owned()
}

/// What the agent sends.
#[derive(Debug, Default)]
pub struct Message {
    pub head: Vec<String>,
    pub values: Vec<Node>,
}

pub enum Packet {
    /// The greeting, or the response to a command.
    Response(Node),
    Message(Message),
    /// A breakpoint whose file has been compiled.
    Resolved(Node),
    /// The last one, when Xdebug has sent what is not taken.
    Excess(String),
}

pub struct Wire {
    writer: Box<dyn AsyncWrite + Send + Sync + Unpin>,
    pub packets: mpsc::Receiver<Packet>,
    transaction: u64,
}

impl Wire {
    pub fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Sync + Unpin + 'static,
    ) -> Self {
        let (sender, packets) = mpsc::channel(256);
        tokio::spawn(async move {
            let mut reader = BufReader::with_capacity(64 << 10, reader);
            let forward = async {
                let mut excess = None;
                while let Some(packet) = read_packet(&mut reader, &mut excess).await {
                    let _ = sender.send(packet).await;
                }
                if let Some(why) = excess {
                    let _ = sender.send(Packet::Excess(format!("a packet from Xdebug {why}"))).await;
                }
            };
            tokio::select! { () = forward => {}, () = sender.closed() => {} }
        });
        Self { writer: Box::new(writer), packets, transaction: 0 }
    }

    /// A failure to write shows as the end of `packets`.
    pub async fn send(&mut self, commands: &[String]) {
        let mut text = String::new();
        for command in commands {
            let (name, arguments) = command.split_at(command.find(' ').unwrap_or(command.len()));
            self.transaction += 1;
            text += &format!("{name} -i {}{arguments}\0", self.transaction);
        }
        let _ = self.writer.write_all(text.as_bytes()).await;
    }
}

/// `excess` is told what is wrong with a packet that is past a limit.
async fn read_node(reader: &mut BufReader<impl AsyncRead + Unpin>, excess: &mut Option<String>) -> Option<Node> {
    let (mut digits, mut body) = (Vec::new(), Vec::new());
    (&mut *reader).take(12).read_until(0, &mut digits).await.ok()?;
    let length: usize = str::from_utf8(digits.strip_suffix(&[0])?).ok()?.parse().ok()?;
    if length > MAX_PACKET_BYTES {
        *excess = Some(format!("is over {} MB", MAX_PACKET_BYTES >> 20));
        return None;
    }
    let whole = length + 1;
    body.reserve(whole.min(1 << 20));
    (&mut *reader).take(whole as u64).read_to_end(&mut body).await.ok()?;
    let node = Node::parse(body.get(..length)?);
    *excess = node.is_none().then(|| {
        format!("is not XML of up to {MAX_NESTING} levels, {MAX_ELEMENTS} elements and {MAX_ATTRIBUTES} attributes")
    });
    node
}

/// Passes over what is of no use here, such as warnings and the program's own notifications.
async fn read_packet(reader: &mut BufReader<impl AsyncRead + Unpin>, excess: &mut Option<String>) -> Option<Packet> {
    loop {
        let mut node = read_node(reader, excess).await?;
        match (node.name.as_str(), node.get("name")) {
            ("init" | "response", _) => return Some(Packet::Response(node)),
            ("notify", "breakpoint_resolved") => return node.children.pop().map(Packet::Resolved),
            ("notify", "user") => {
                let text = node.child("property").map(Node::text).unwrap_or_default();
                let Some(fields) = text.strip_prefix("\u{1}haltpoint\u{1f}") else { continue };
                let mut fields = fields.split('\u{1f}');
                let count: usize = fields.next()?.parse().ok().filter(|count| *count <= MAX_VALUES)?;
                let mut message = Message { head: fields.map(Into::into).collect(), values: Vec::new() };
                while message.values.len() < count {
                    let mut next = read_node(reader, excess).await?;
                    let is_value = next.get("name") == "user";
                    message.values.extend(next.children.pop().filter(|_| is_value));
                }
                return Some(Packet::Message(message));
            }
            _ => {}
        }
    }
}

/// One argument of a command.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\0', ""))
}

/// The last argument of a command.
pub fn data(text: &str) -> String {
    format!("-- {}", STANDARD.encode(text))
}

/// A PHP string.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

pub fn uri_of(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b':');
    match path.starts_with("phar://") {
        true => utf8_percent_encode(path, ESCAPED).to_string(),
        false => format!("file://{}", utf8_percent_encode(&paths::to_url_path(path), ESCAPED)),
    }
}

pub fn path_of(uri: &str) -> String {
    let decoded = percent_decode_str(uri).decode_utf8_lossy();
    decoded.strip_prefix("file://").map_or_else(|| decoded.to_string(), paths::from_url_path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::preview::{Room, preview};
    use super::*;
    use crate::damage::{damaged, edits, in_chunks};

    fn nodes() -> impl Strategy<Value = Node> {
        let node = |children: BoxedStrategy<Vec<Node>>| {
            ("[<>&\"'\\x00aé😀]{0,5}", any::<Vec<u8>>(), children).prop_map(|(name, bytes, children)| Node {
                name: "property".into(),
                attributes: vec![("name".into(), name)],
                content: STANDARD.encode(&bytes[..bytes.len() % 7]),
                children,
            })
        };
        node(Just(Vec::new()).boxed())
            .prop_recursive(4, 8, 2, move |inner| node(prop::collection::vec(inner, 0..3).boxed()))
    }

    fn xml(node: &Node) -> String {
        let entities = [('&', "&amp;"), ('<', "&lt;"), ('"', "&quot;"), ('\0', "&#0;")];
        let name = entities.iter().fold(node.get("name").to_owned(), |name, (c, entity)| name.replace(*c, entity));
        let children: String = node.children.iter().map(xml).collect();
        format!(r#"<property name="{name}">{children}<![CDATA[{}]]></property>"#, node.content)
    }

    fn read_all(bytes: &[u8], chunk: usize) -> Vec<Node> {
        in_chunks(bytes, chunk, async |stream| {
            let (mut reader, mut nodes) = (BufReader::new(stream), Vec::new());
            while let Some(node) = read_node(&mut reader, &mut None).await {
                nodes.push(node);
            }
            nodes
        })
    }

    #[test]
    fn a_packet_too_deep_too_wide_or_too_long_is_refused() {
        let nested = |depth: usize| "<a>".repeat(depth) + &"</a>".repeat(depth);
        assert!(Node::parse(nested(MAX_NESTING).as_bytes()).is_some());
        for text in [nested(100_000), format!("<a>{}</a>", "<a/>".repeat(MAX_ELEMENTS))] {
            assert!(Node::parse(text.as_bytes()).is_none());
        }
        assert!(read_all(b"99999999999\0<a/>\0", 64).is_empty());
    }

    const PIECES: &str = r#"(<property( (type="(array|object|string|float|bool)"|name="(&#0;|&#99999999999;|\*é\*|0|&)"|numchildren="[0-9]{1,25}"|encoding="base64"|facet="enum")){0,4}/?>|</property>|<!\[CDATA\[(/w==|.{0,3})\]\]>|.){0,12}"#;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_packet_gives_one_line_or_nothing(inner in PIECES) {
            if let Some(node) = Node::parse(format!("<property type=\"array\">{inner}</property>").as_bytes()) {
                prop_assert!(!preview(&node, Room::GLANCE).contains(|c: char| c.is_ascii_control()));
            }
        }

        #[test]
        fn a_path_survives_its_uri(path in "/.{0,20}") {
            prop_assert!(!uri_of(&path).contains([' ', '"']));
            prop_assert_eq!(path_of(&uri_of(&path)), path);
        }

        #[test]
        fn chunks_do_not_matter_to_good_or_damaged_streams(
            nodes in prop::collection::vec(nodes(), 1..3),
            edits in edits(),
            chunk in 1..40usize,
        ) {
            let framed = nodes.iter().map(xml).map(|xml| format!("{}\0{xml}\0", xml.len()));
            let bytes = framed.collect::<String>().into_bytes();
            prop_assert_eq!(read_all(&bytes, chunk), nodes);
            let bytes = damaged(bytes, edits);
            prop_assert_eq!(read_all(&bytes, chunk), read_all(&bytes, 1 << 16));
        }
    }
}
