//! Server-sent events. An event that lies whole in one read is handed out in place.

use super::json::{Decoded, Malformed};
use super::limits;

const BOM: &[u8] = b"\xEF\xBB\xBF";
/// A buffer that one large event grew past this is given back.
const IDLE_CAPACITY: usize = 4096;

/// Cuts a stream's bytes into events.
#[derive(Default)]
pub(super) struct Framer {
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    /// The `data` lines of the open event, each with its line feed.
    data: Vec<u8>,
    /// Lines that are no part of the format, such as a JSON body or a web page.
    stray: Vec<u8>,
    named_error: bool,
    handed_out: bool,
    after_cr: bool,
    past_first_line: bool,
}

pub(super) struct Event<'a> {
    pub(super) data: &'a [u8],
    /// The event's name is `error`. No protocol needs any other name, as the data repeats it.
    pub(super) named_error: bool,
}

impl Framer {
    /// Consumes `input` up to the end of its next event, or all of it.
    #[inline]
    pub(super) fn next<'a, 'i: 'a>(&'a mut self, input: &mut &'i [u8]) -> Decoded<Option<Event<'a>>> {
        if std::mem::take(&mut self.handed_out) {
            empty(&mut self.data);
        }
        while !input.is_empty() {
            if std::mem::take(&mut self.after_cr) {
                *input = input.strip_prefix(b"\n").unwrap_or(input);
            }
            let end = memchr::memchr2(b'\n', b'\r', input).unwrap_or(input.len());
            let (line, rest) = input.split_at(end);
            if self.line.len() + self.data.len() + self.stray.len() + line.len() > limits::EVENT {
                return Err(Malformed::new(limits::exceeded("an event", limits::EVENT)));
            }
            let Some((ending, after)) = rest.split_first() else {
                self.line.extend_from_slice(line);
                *input = rest;
                break;
            };
            if self.line.is_empty()
                && self.data.is_empty()
                && let Some(data) = line.strip_prefix(b"data:")
                && let Some(after) = rest.strip_prefix(b"\n\n").or_else(|| rest.strip_prefix(b"\r\n\r\n"))
            {
                *input = after;
                self.past_first_line = true;
                return Ok(Some(Event { data: data.trim_ascii(), named_error: std::mem::take(&mut self.named_error) }));
            }
            (*input, self.after_cr) = (after, *ending == b'\r');
            if self.end_line(line) {
                let named_error = std::mem::take(&mut self.named_error);
                if !self.data.is_empty() {
                    self.handed_out = true;
                    return Ok(Some(Event { data: self.data.trim_ascii(), named_error }));
                }
            }
        }
        Ok(None)
    }

    /// At the end of the stream, the event that no blank line closed. It may be cut short.
    pub(super) fn unclosed(&mut self) -> Option<Event<'_>> {
        if std::mem::replace(&mut self.handed_out, true) {
            self.data.clear();
        }
        self.end_line(b"");
        (!self.data.is_empty()).then(|| Event { data: self.data.trim_ascii(), named_error: self.named_error })
    }

    pub(super) fn stray(&self) -> &[u8] {
        self.stray.trim_ascii()
    }

    /// Takes in the line that ends with `tail`, and says whether it is blank.
    fn end_line(&mut self, tail: &[u8]) -> bool {
        if self.line.is_empty() {
            return self.whole_line(tail);
        }
        let mut line = std::mem::take(&mut self.line);
        line.extend_from_slice(tail);
        let blank = self.whole_line(&line);
        empty(&mut line);
        self.line = line;
        blank
    }

    fn whole_line(&mut self, mut line: &[u8]) -> bool {
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix(BOM).unwrap_or(line);
        }
        let keep = |buffer: &mut Vec<u8>, text: &[u8]| {
            buffer.reserve(text.len() + 1);
            buffer.extend_from_slice(text);
            buffer.push(b'\n');
        };
        if let Some(name) = line.strip_prefix(b"event:") {
            self.named_error = name.trim_ascii() == b"error";
        } else if let Some(data) = line.strip_prefix(b"data:") {
            keep(&mut self.data, data);
        } else if let Some(data) = line.strip_prefix(b"error:") {
            // Older builds of llama.cpp.
            self.named_error = true;
            keep(&mut self.data, data);
        } else if !(line.is_empty() || [&b":"[..], b"id:", b"retry:"].iter().any(|field| line.starts_with(field))) {
            keep(&mut self.stray, line);
        }
        line.is_empty()
    }
}

fn empty(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(IDLE_CAPACITY);
}
