//! Which lines of a C file count towards its braces, though the preprocessor's conditions are not known.

use crate::pattern;

#[derive(Default)]
pub struct Branches {
    /// For each `#if` that has not ended, how many blocks were open at it.
    depths: Vec<usize>,
    skipping: Option<Skip>,
    /// The last line was a directive's, and ended in a backslash.
    is_continued: bool,
}

#[derive(Clone, Copy)]
struct Skip {
    /// The place of its `#if` in `depths`.
    level: usize,
    /// The branch is `#if 0`, and the next one counts.
    is_dead: bool,
}

impl Branches {
    /// Takes each line in turn, with the number of blocks that are open before it. Every branch counts, until one
    /// opens or closes a block: the others are then its stand-ins, and would do so again.
    pub fn counts(&mut self, line: &str, depth: usize) -> bool {
        let line = line.trim();
        let was_continued = self.is_continued;
        if !was_continued && !line.starts_with('#') {
            return self.skipping.is_none();
        }
        self.is_continued = line.ends_with('\\');
        let directive = if was_continued { "" } else { line[1..].trim_start() };
        let level = self.depths.len().saturating_sub(1);
        if directive.starts_with("if") {
            let dead = pattern!(r"^if +0$").is_match(directive);
            self.skipping = self.skipping.or(dead.then_some(Skip { level: self.depths.len(), is_dead: true }));
            self.depths.push(depth);
        } else if directive.starts_with("el") {
            self.skipping.take_if(|skip| skip.is_dead && skip.level == level);
            let has_moved = self.depths.last().is_some_and(|at_start| *at_start != depth);
            self.skipping = self.skipping.or(has_moved.then_some(Skip { level, is_dead: false }));
        } else if directive.starts_with("endif") {
            self.skipping.take_if(|skip| skip.level == level);
            self.depths.pop();
        }
        false
    }
}
