//! Splits a row of CSV into cells.
//!
//! The `csv` crate cannot do this, as it reports no fault in quoting. It silently joins the rows after a stray quote into
//! one cell, drops the quotes of `"Hi" she said`, and splits a quoted cell that follows a space. Here a stray quote fails
//! only its own row.

use std::io;

use super::lines::{LONGEST_ROW, Line, Lines};

pub type Cells = Vec<Vec<u8>>;

/// The cells of the row that begins with `first`, and the further lines that it takes from `lines`. If a quote is not
/// closed within the first `width` cells, the result is `None` and no line is taken.
pub fn split(
    first: &Line,
    lines: &mut Lines,
    separator: Option<u8>,
    width: usize,
) -> io::Result<Option<(Cells, Vec<Line>)>> {
    let mut row = Row { separator, cells: Vec::new(), open: None };
    let mut taken = Vec::new();
    let mut size = 0;
    let mut is_sound = row.read(&first.text);
    while is_sound && row.open.is_some() {
        let next = if row.cells.len() < width && size <= LONGEST_ROW { lines.next()? } else { None };
        size += next.as_ref().map_or(0, |line| line.text.len() + size_of::<Line>());
        is_sound = next.as_ref().is_some_and(|line| row.read(&line.text));
        taken.extend(next);
    }
    if is_sound {
        return Ok(Some((row.cells, taken)));
    }
    lines.put_back(taken);
    Ok(None)
}

struct Row {
    separator: Option<u8>,
    cells: Cells,
    /// A quoted cell that goes on in the next line.
    open: Option<Vec<u8>>,
}

impl Row {
    /// Adds a line's cells. False if the line closes an earlier line's quote in the middle of a cell.
    fn read(&mut self, mut rest: &[u8]) -> bool {
        loop {
            let is_continued = self.open.is_some();
            let inside = if is_continued { Some(rest) } else { unpadded(rest).strip_prefix(b"\"") };
            let mut cell = self.open.take().unwrap_or_default();
            match inside.map(|inside| unquote(inside, &mut cell).map(unpadded)) {
                Some(None) => {
                    cell.push(b'\n');
                    self.open = Some(cell);
                    return true;
                }
                Some(Some(after)) if after.is_empty() || after.first() == self.separator.as_ref() => rest = after,
                Some(Some(_)) if is_continued => return false,
                // Not quoted, though it may begin with a quotation.
                _ => {
                    cell = rest.iter().copied().take_while(|&byte| Some(byte) != self.separator).collect();
                    rest = rest.get(cell.len()..).unwrap_or_default();
                }
            }
            self.cells.push(cell);
            let Some((_separator, after)) = rest.split_first() else { return true };
            rest = after;
        }
    }
}

/// Adds the text up to the closing quote to `cell`, and gives what follows that quote.
fn unquote<'a>(mut text: &'a [u8], cell: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        text = match text {
            [] => return None,
            [b'"', b'"', rest @ ..] => {
                cell.push(b'"');
                rest
            }
            [b'"', rest @ ..] => return Some(rest),
            [byte, rest @ ..] => {
                cell.push(*byte);
                rest
            }
        };
    }
}

fn unpadded(mut text: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] = text {
        text = rest;
    }
    text
}
