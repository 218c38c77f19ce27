//! Both ends of a stream of any length, in fixed memory.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use toolkit::secrets::{Secrets, Style};
use toolkit::text::size;

use crate::text::without_colours;

/// How long a killed program's output may take to arrive.
pub const LAST_WORDS: Duration = Duration::from_secs(2);
/// Of each end of each stream.
const SHOWN_BYTES: usize = 10_000;
/// More is masked than is shown, so that a cut leaves no half of a secret.
const KEPT_BYTES: usize = 4 * SHOWN_BYTES;

#[derive(Default)]
pub struct Ends {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Ends {
    pub async fn read(&mut self, mut stream: impl AsyncRead + Unpin, patience: Duration) {
        let mut buffer = vec![0; 64 << 10];
        let to_the_end = async {
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                let (head, tail) = buffer[..length].split_at(length.min(KEPT_BYTES - self.head.len()));
                self.head.extend(head);
                self.tail.extend(tail);
                self.dropped += self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES)).len();
            }
        };
        let _ = tokio::time::timeout(patience, to_the_end).await;
    }

    /// The masked text, and whether its middle is left out.
    pub fn text(mut self, secrets: &Secrets) -> (String, bool) {
        let masked = |bytes: &[u8]| secrets.mask_file(&without_colours(&String::from_utf8_lossy(bytes)), Style::Plain);
        if self.dropped == 0 {
            self.head.extend(self.tail.drain(..));
        }
        let (start, end) = (masked(&self.head), masked(self.tail.make_contiguous()));
        if self.dropped == 0 && start.len() <= 2 * SHOWN_BYTES {
            return (start, false);
        }
        let (head, tail) = both_ends(&start, if self.dropped == 0 { &start } else { &end }, SHOWN_BYTES);
        let left_out = self.dropped + start.len() + end.len() - head.len() - tail.len();
        (format!("{head}\n[… {} left out …]\n{tail}", size(left_out as u64)), true)
    }
}

/// Up to `each` bytes from the start of one text and the end of another, in whole lines where they are short.
pub fn both_ends<'a>(start: &'a str, end: &'a str, each: usize) -> (&'a str, &'a str) {
    let head = &start[..start.floor_char_boundary(each)];
    let tail = &end[end.ceil_char_boundary(end.len().saturating_sub(each))..];
    let head = head.rsplit_once('\n').filter(|(_, part)| part.len() < each / 2).map_or(head, |(lines, _)| lines);
    (head, tail.split_once('\n').filter(|(part, _)| part.len() < each / 2).map_or(tail, |(_, lines)| lines))
}
