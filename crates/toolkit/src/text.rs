//! Text helpers that replies share.

/// Cuts `text` to `limit` bytes and marks the cut. A closing size, as in `… 5000 items]`, is kept.
pub fn clip(text: &mut String, limit: usize) {
    if text.len() <= limit {
        return;
    }
    let states_size =
        |tail: &&str| tail.len() <= 32 && tail.contains(|c: char| c.is_ascii_digit()) && tail.starts_with("… ");
    let tail = text.rfind('…').map(|at| &text[at..]).filter(states_size).unwrap_or("…").to_owned();
    text.truncate(text.floor_char_boundary(limit.saturating_sub(tail.len())));
    // Half an item would read as a whole, different one.
    if let Some(comma) = text.rfind(", ").filter(|comma| text.len() - comma < 24) {
        text.truncate(comma + 2);
    }
    text.push_str(&tail);
}

pub fn clipped(text: &str, limit: usize) -> String {
    let mut text = text.to_owned();
    clip(&mut text, limit);
    text
}

/// A name as it is typed, however a file spells its accents and spaces.
pub fn as_typed(name: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfkc(name.trim()).collect()
}

/// "1 hit", "7 hits".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "812 B", "4.2 KB", "2.1 GB".
pub fn size(bytes: u64) -> String {
    let unit = [(1e9, "GB"), (1e6, "MB"), (1e3, "KB")].into_iter().find(|(unit, _)| bytes as f64 >= *unit);
    unit.map_or_else(|| format!("{bytes} B"), |(unit, name)| format!("{:.1} {name}", bytes as f64 / unit))
}

/// The candidates most like `wanted`, best first.
pub fn nearest<'a>(wanted: &str, candidates: impl Iterator<Item = &'a str>, most: usize) -> Vec<&'a str> {
    let wanted = clipped(&wanted.to_lowercase(), 200);
    let likeness = |candidate: &str| strsim::jaro_winkler(&wanted, &clipped(&candidate.to_lowercase(), 200));
    let mut scored: Vec<_> = candidates.map(|candidate| (likeness(candidate), candidate)).collect();
    scored.retain(|(score, _)| *score > 0.8);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.dedup_by_key(|(_, candidate)| *candidate);
    scored.into_iter().take(most).map(|(_, candidate)| candidate).collect()
}

/// Splits at commas that are outside brackets and quotes.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut rest = Some(text);
    let items = std::iter::from_fn(|| {
        let text = rest?;
        let parts = split_outside(text, ",");
        rest = parts.map(|(_, after)| after);
        Some(parts.map_or(text, |(item, _)| item))
    });
    items.map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// Splits at the first `separator` that is outside brackets and quotes.
pub fn split_outside<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (mut depth, mut quote, mut escaped) = (0usize, None, false);
    let separates = |&(at, c): &(usize, char)| {
        match (quote, c) {
            (Some(_), _) if std::mem::take(&mut escaped) => {}
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (None, _) => return depth == 0 && text[at..].starts_with(separator),
        }
        false
    };
    let (at, _) = text.char_indices().find(separates)?;
    Some((&text[..at], &text[at + separator.len()..]))
}

/// Rows in columns two spaces apart. A row with a single cell spans the table.
pub fn table(rows: &[Vec<String>]) -> String {
    /// One long cell must not pad every other row.
    const PADDING_BYTES: usize = 400;
    let widest = (PADDING_BYTES / rows.len().max(1)).clamp(24, 60);
    let mut widths: Vec<usize> = Vec::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, length) in widths.iter_mut().zip(row.iter().map(|cell| cell.chars().count())) {
            *width = if length > widest { *width } else { length.max(*width) };
        }
    }
    let line = |row: &Vec<String>| {
        let widths = widths.iter().chain(std::iter::repeat(&0));
        let padded: Vec<String> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", padded.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_keeps_whole_items_and_the_size() {
        assert_eq!(clipped("[100, 200, 300, 400, 500, … 9000 items]", 30), "[100, 200, … 9000 items]");
        assert_eq!(clipped("ééééé", 8), "éé…");
    }

    #[test]
    fn lists_split_only_at_the_top_level() {
        assert_eq!(split_list("a, f(b, c),d['x,\\'y'], "), ["a", "f(b, c)", "d['x,\\'y']"]);
    }
}
