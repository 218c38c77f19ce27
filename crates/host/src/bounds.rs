//! Limits on text that is parsed into a tree, which can take a hundred times its size.

use std::io::{self, Read};

use crate::json::{self, Scan};

/// Of a line of MCP, a call's arguments and a hook's input.
pub const MAX_INPUT_BYTES: usize = 16 << 20;
/// Of files that people write by hand, and that each call or launch reads again.
pub const MAX_SETTINGS_BYTES: usize = 1 << 20;
pub const MAX_PARTS: usize = 2_000_000;

pub fn check_settings(text: &str) -> Result<(), String> {
    if text.len() > MAX_SETTINGS_BYTES { Err(format!("it is over {} MB", MAX_SETTINGS_BYTES >> 20)) } else { Ok(()) }
}

/// A ceiling on the values in JSON, TOML or YAML, found without parsing it.
pub fn parts(text: &str) -> usize {
    text.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{' | b'\n')).count()
}

pub fn check_parts(text: &str) -> Result<(), String> {
    if parts(text) > MAX_PARTS { Err(format!("it has over {MAX_PARTS} lines and items")) } else { Ok(()) }
}

/// A stream of JSON, which fails where one with more bytes or values would go on.
pub fn input(stream: impl Read) -> impl Read {
    Input(stream.take(MAX_INPUT_BYTES as u64 + 1), Scan::default())
}

struct Input<R>(io::Take<R>, Scan);

impl<R: Read> Read for Input<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        json::REQUEST.allows(self.1.feed(&buffer[..count])).map_err(io::Error::other)?;
        match self.0.limit() {
            0 => Err(io::Error::other(format!("it is over {} MB", MAX_INPUT_BYTES >> 20))),
            _ => Ok(count),
        }
    }
}
