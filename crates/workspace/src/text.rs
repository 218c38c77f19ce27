//! Text helpers of the workspace tools.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

/// How many lines before a wanted one are masked with it: a private key is known by its first line alone.
pub const LEAD_LINES: usize = 120;
/// How far past a cut the text is masked, so that the cut leaves no half of a secret.
pub const SLACK_BYTES: usize = 8 << 10;

/// Without a terminal's colour and cursor codes, which cost bytes and would part a secret from its name.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    // A control sequence, a title or link, or a character set. Tabs and other controls are the text's own.
    const PATTERN: &str = r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~])";
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("a fixed pattern"));
    CODE.replace_all(text, "")
}

/// Lines, then each note in brackets.
pub fn with_notes(lines: impl IntoIterator<Item = impl AsRef<str>>, notes: impl IntoIterator<Item = String>) -> String {
    let mut text = String::new();
    lines.into_iter().for_each(|line| text.extend([line.as_ref(), "\n"]));
    text.extend(notes.into_iter().map(|note| format!("[{note}]\n")));
    text
}

/// Drops the last eighth of a list that makes a reply too long. False when one item is left.
pub fn drop_some<T>(items: &mut Vec<T>) -> bool {
    let can = items.len() > 1;
    items.truncate((items.len() * 7 / 8).max(1));
    can
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_terminal_code_parts_a_secret_from_its_name() {
        let coloured = "\x1b[38:5:1mpassword\x1b(B\x1b[m=\x1b]8;;file:///a\x1b\\hunter2\x1b]8;;\x07\tend";
        assert_eq!(super::without_colours(coloured), "password=hunter2\tend");
    }
}
