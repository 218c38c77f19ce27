//! Source text with comments and the insides of strings blanked, byte for byte.

use std::ops::Range;

use super::language::{Language, PHP};

/// Each opening that is never closed is read to the end of the file. Past this many, the text is not code.
pub const MAX_UNCLOSED: usize = 64;
/// Ends a comment or a long string of any language.
const CLOSERS: &str = "\n*/)\"#\n=end";

pub fn blank(text: &str, language: &Language) -> String {
    let (closed, mut blanked) = ([text, CLOSERS].concat(), String::with_capacity(text.len()));
    let mut erase = |range: Range<usize>| {
        blanked += &text[blanked.len()..range.start];
        blanked.extend(text[range].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
    };
    let (mut at, mut unclosed) = (0, 0);
    // The bodies of the heredocs that the line at hand has opened.
    let mut bodies: Option<Range<usize>> = None;
    loop {
        let searched = &closed[..bodies.as_ref().map_or(closed.len(), |bodies| bodies.start)];
        let Some(found) = (language.noise)().captures_at(searched, at) else {
            let Some(bodies) = bodies.take() else { break };
            at = bodies.end;
            erase(bodies);
            continue;
        };
        let Range { start, end } = found.get_match().range();
        if start >= text.len() {
            break;
        }
        if let Some(word) = found.name("until") {
            let from = bodies.as_ref().map_or(end, |bodies| bodies.end);
            match (unclosed < MAX_UNCLOSED).then(|| heredoc(text, from, word.as_str(), language)).flatten() {
                Some(body) => bodies = Some(bodies.map_or(body.start, |bodies| bodies.start)..body.end),
                None => unclosed += 1,
            }
            at = end;
        } else if end > text.len() && unclosed < MAX_UNCLOSED {
            (at, unclosed) = (text.ceil_char_boundary(start + 1), unclosed + 1);
        } else {
            at = end.min(text.len());
            erase(found.name("before").map_or(start, |before| before.end())..at);
        }
    }
    erase(text.len()..text.len());
    blanked
}

/// From the line after the one that holds `from`, to the end of the closing word. In PHP, code may follow that.
fn heredoc(text: &str, from: usize, word: &str, language: &Language) -> Option<Range<usize>> {
    let start = from + text.get(from..)?.find('\n')? + 1;
    // Ruby code that is evaluated with the numbers of its lines runs at them.
    if text[from..start].contains("__LINE__") {
        return Some(start..start);
    }
    let mut end = start;
    text[start..].split_inclusive('\n').find_map(|line| {
        end += line.len();
        let rest = line.trim_start().strip_prefix(word)?;
        let is_whole = !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        (rest.trim().is_empty() || is_whole && language == &PHP).then_some(start..end - rest.len())
    })
}
