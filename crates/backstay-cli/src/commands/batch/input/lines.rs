//! A file's lines, whatever ends them.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

/// In bytes. No model reads a prompt of this size.
pub const LONGEST_ROW: usize = 32 << 20;

#[derive(Clone)]
pub struct Line {
    pub number: u64,
    /// Bytes, so that a line that is not UTF-8 spoils only its own row.
    pub text: Vec<u8>,
}

pub struct Lines {
    source: BufReader<DecodeReaderBytes<Box<dyn Read>, Vec<u8>>>,
    read: u64,
    after_return: bool,
    again: VecDeque<Line>,
}

impl Lines {
    pub fn new(source: Box<dyn Read>) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self { source: BufReader::new(text), read: 0, after_return: false, again: VecDeque::new() }
    }

    pub fn next(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.again.pop_front() {
            return Ok(Some(line));
        }
        if std::mem::take(&mut self.after_return) && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        self.read += 1;
        let number = self.read;
        let mut text = Vec::new();
        loop {
            let buffer = self.source.fill_buf()?;
            let part = buffer.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
            let length = part.len();
            let end = buffer.get(length).copied();
            text.extend_from_slice(part);
            self.source.consume(length + usize::from(end.is_some()));
            if text.len() > LONGEST_ROW {
                return Err(io::Error::other(format!("line {number} is over the limit of {} MiB", LONGEST_ROW >> 20)));
            }
            if end.is_some() || length == 0 {
                self.after_return = end == Some(b'\r');
                // Files that were joined have a byte-order mark at each seam.
                text.drain(..if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
                return Ok((end.is_some() || !text.is_empty()).then_some(Line { number, text }));
            }
        }
    }

    /// The next line that is neither blank nor the fence of a block that was copied from Markdown.
    pub fn next_filled(&mut self) -> io::Result<Option<Line>> {
        while let Some(line) = self.next()? {
            let is_fence =
                line.text.trim_ascii().strip_prefix(b"```").is_some_and(|tag| tag.iter().all(u8::is_ascii_alphabetic));
            if !is_blank(&line.text) && !is_fence {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Makes these lines the next that are read.
    pub fn put_back(&mut self, lines: impl IntoIterator<Item = Line, IntoIter: DoubleEndedIterator>) {
        lines.into_iter().rev().for_each(|line| self.again.push_front(line));
    }
}

/// Whether `text` is only white space and Ctrl-Z, with which some Windows programs end a file.
pub fn is_blank(text: &[u8]) -> bool {
    text.utf8_chunks()
        .all(|chunk| chunk.invalid().is_empty() && chunk.valid().chars().all(|c| c.is_whitespace() || c == '\u{1a}'))
}
