//! CSV: finds the header and its separator, and picks each row's cells.

use std::hash::Hash;
use std::io;
use std::ops::RangeInclusive;

use backstay::model::JsonObject;
use serde_json::value::to_raw_value;
use xxhash_rust::xxh3::Xxh3;

use super::cells::{Cells, split};
use super::doubt::Doubter;
use super::lines::{Line, Lines, is_blank};
use super::{NOT_UTF8, Record, Wanted, no_such_column, position};
use crate::console::Console;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// The header is among this many lines that are not blank.
const HEADER_WITHIN: usize = 30;

/// One reading of one line as the header.
struct Header {
    lines: RangeInclusive<u64>,
    /// `None` if there is one column, whose rows then need no quotes around a comma.
    separator: Option<u8>,
    names: Vec<String>,
    /// It has spaces around its separators, so the rows' are no part of their cells.
    is_padded: bool,
}

/// A row whose `doubt` is still unset, as finding units or totals needs the next row too.
struct Row {
    record: Record,
    texts: Vec<String>,
}

pub fn read(
    mut lines: Lines,
    wanted: Wanted<'_>,
    console: &Console,
    mut each: impl FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    let readings = readings(&mut lines)?;
    let header = choose(&readings, wanted.prompt)?;
    if readings.first().is_some_and(|first| first.lines.start() < header.lines.start()) {
        console.tell(&format!("the header is on line {}; the lines above it are left out", header.lines.start()));
    }
    let mut table = Table {
        prompt: header.positions(wanted.prompt)?,
        kept: wanted.kept.map_or_else(|| Ok(Vec::from_iter(0..header.names.len())), |names| header.positions(names))?,
        header,
        lines,
    };
    let mut doubter = Doubter::default();
    let mut ahead = table.next()?;
    while let Some(Row { record, texts }) = ahead {
        ahead = table.next()?;
        each(Record { doubt: doubter.judge(&texts, ahead.as_ref().map(|next| &*next.texts)), ..record })?;
    }
    Ok(())
}

struct Table<'a> {
    header: &'a Header,
    lines: Lines,
    /// The positions of the wanted columns.
    prompt: Vec<usize>,
    kept: Vec<usize>,
}

impl Table<'_> {
    fn next(&mut self) -> io::Result<Option<Row>> {
        let header = self.header;
        while let Some(line) = self.lines.next_filled()? {
            if line.number <= *header.lines.end() {
                continue;
            }
            let mut digest = Xxh3::new();
            let (cells, fits) = match split(&line, &mut self.lines, header.separator, header.names.len())? {
                Some((cells, _)) if cells.iter().all(|it| is_blank(it)) || header.is_repeated_in(&cells) => continue,
                Some((cells, _)) => {
                    cells.iter().filter(|cell| !cell.is_empty()).for_each(|cell| cell.hash(&mut digest));
                    let fits = header.check(&cells);
                    (cells, fits)
                }
                None => {
                    line.text.hash(&mut digest);
                    (Cells::new(), Err("a quote that begins a cell is not closed at a cell's end".to_owned()))
                }
            };
            let texts: Vec<_> = cells.iter().map(|cell| header.unpadded(&String::from_utf8_lossy(cell))).collect();
            let kept = fits.is_ok().then(|| to_raw_value(&header.object(&texts, &self.kept))).transpose()?;
            let cells = fits.and_then(|()| header.pick(&cells, &self.prompt));
            let record = Record { line: line.number, digest: digest.digest(), cells, kept, doubt: None };
            return Ok(Some(Row { record, texts }));
        }
        Ok(None)
    }
}

/// Each of the first lines under each separator, in the order of the lines. No line is used up.
fn readings(lines: &mut Lines) -> io::Result<Vec<Header>> {
    let mut readings = Vec::new();
    let mut seen = Vec::new();
    let mut filled = 0;
    while filled < HEADER_WITHIN
        && let Some(line) = lines.next()?
    {
        filled += usize::from(!is_blank(&line.text) || seen.len() > 1000);
        for separator in SEPARATORS.into_iter().filter(|byte| line.text.contains(byte)).map(Some).chain([None]) {
            if let Some((cells, taken)) = split(&line, lines, separator, 1000)? {
                readings.extend(Header::of(&line, &taken, separator, &cells));
                lines.put_back(taken);
            }
        }
        seen.push(line);
    }
    lines.put_back(seen);
    Ok(readings)
}

/// The first reading that has the wanted columns, or failing that the one that looks most like a header.
fn choose<'a>(readings: &'a [Header], wanted: &[String]) -> io::Result<&'a Header> {
    let found = |header: &Header| wanted.iter().filter(|name| header.position(name) != Ok(None)).count();
    // Below a line that is as wide, a cell that happens to be a column's name is data. Two cells may be a caption.
    let is_below_table = |header: &Header| {
        let as_wide = |above: &Header| above.separator == header.separator && above.width() >= header.width().max(3);
        readings.iter().any(|above| above.lines.start() < header.lines.start() && as_wide(above))
    };
    let rank = |header: &&Header| match found(header) {
        0 => (0, header.width() > 1, u64::MAX - header.lines.start(), header.width()),
        found => (found, header.separator.is_some(), u64::MAX - header.lines.start(), header.width()),
    };
    let candidates = || readings.iter().filter(|header| !is_below_table(header));
    let best =
        candidates().max_by_key(rank).ok_or_else(|| io::Error::other("it has no header that names its columns"))?;
    // One name alone is the header of one column, or a title above the real header. A wrong guess would lose rows.
    let mut rivals = candidates().filter(|header| found(header) == found(best).max(1));
    if let Some(alone) = rivals.next().filter(|first| first.width() == 1)
        && let Some(wide) = rivals.find(|header| header.width() > 1)
    {
        let alone = *alone.lines.start();
        let wide = *wide.lines.start();
        return Err(io::Error::other(format!(
            "line {alone} and line {wide} could each be the header\n\
             if line {alone} is a title, delete it; if line {wide} is a row, put it in double quotes"
        )));
    }
    Ok(best)
}

impl Header {
    fn of(line: &Line, further: &[Line], separator: Option<u8>, cells: &Cells) -> Option<Self> {
        if separator.is_some() && cells.len() < 2 || cells.iter().all(|cell| is_blank(cell)) {
            return None;
        }
        let name = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().replace('\n', " ");
        let is_padded = cells.iter().any(|cell| cell.starts_with(b" ") || cell.ends_with(b" "));
        let lines = line.number..=further.last().unwrap_or(line).number;
        Some(Self { lines, separator, names: cells.iter().map(name).collect(), is_padded })
    }

    fn position(&self, name: &str) -> Result<Option<usize>, String> {
        position(name, self.names.iter().map(String::as_str))
    }

    fn positions(&self, names: &[String]) -> io::Result<Vec<usize>> {
        let find =
            |name| self.position(name).map_err(io::Error::other)?.ok_or_else(|| no_such_column(name, &self.names));
        names.iter().map(String::as_str).map(find).collect()
    }

    /// How many columns have a name.
    fn width(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    /// Whether a row is the header again, as it is where files were joined.
    fn is_repeated_in(&self, cells: &Cells) -> bool {
        self.width() > 1 && cells.iter().map(|cell| cell.trim_ascii()).eq(self.names.iter().map(String::as_bytes))
    }

    /// Refuses a row with a cell too many or too few, as any of its cells may then be in the wrong column.
    fn check(&self, cells: &Cells) -> Result<(), String> {
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if cells.len() < named || cells.iter().skip(self.names.len()).any(|cell| !is_blank(cell)) {
            let advice = "a cell that holds the separator or a line break needs quotes";
            return Err(format!("its cells number {} and the header's {named}; {advice}", cells.len()));
        }
        Ok(())
    }

    fn pick(&self, cells: &Cells, positions: &[usize]) -> Result<Vec<String>, String> {
        let text = |cell: &Vec<u8>| Ok(self.unpadded(str::from_utf8(cell).map_err(|_| NOT_UTF8)?));
        positions.iter().filter_map(|&position| cells.get(position)).map(text).collect()
    }

    /// A column that has no name, or that of an earlier one, goes by its number.
    fn object(&self, texts: &[String], positions: &[usize]) -> JsonObject {
        let mut object = JsonObject::new();
        for (at, name, text) in positions.iter().filter_map(|&at| Some((at, self.names.get(at)?, texts.get(at)?))) {
            if !name.is_empty() && !object.contains_key(name) {
                object.insert(name.clone(), text.as_str().into());
            } else if !text.is_empty() {
                object.insert(format!("column {}", at + 1), text.as_str().into());
            }
        }
        object
    }

    fn unpadded(&self, text: &str) -> String {
        if self.is_padded { text.trim_matches(' ') } else { text }.to_owned()
    }
}
