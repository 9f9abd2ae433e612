//! Reads a batch's rows from CSV or JSON Lines, as people save them.

mod cells;
mod csv;
mod doubt;
mod json_lines;
mod lines;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::value::RawValue;

use crate::console::Console;
use crate::console::text::one_line;
use crate::manifest::nearest;
use lines::Lines;

/// The comments that are passed over to see what the format is.
const MOST_COMMENTS: usize = 30;

/// One row of the input.
pub struct Record {
    /// The line that it begins on.
    pub line: u64,
    /// Of all that it holds, however the file was saved.
    pub digest: u64,
    /// The cells of the prompt's columns, or what is wrong with the row.
    pub cells: Result<Vec<String>, String>,
    /// The kept cells as an object, if the row's cells can be told apart.
    pub kept: Option<Box<RawValue>>,
    /// What it seems to be, if not data: "totals" or "units".
    pub doubt: Option<&'static str>,
}

/// The columns to read.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// Those of the prompt.
    pub prompt: &'a [String],
    /// Those that the output repeats. `None` is all.
    pub kept: Option<&'a [String]>,
}

/// Gives each row of the file to `each`. A `path` of `-` is standard input.
pub fn read(
    path: &Path,
    wanted: Wanted<'_>,
    console: &Console,
    each: impl FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut lines = Lines::new(source);
    let Some(first) = lines.next_filled()? else { return Err(io::Error::other("it is empty")) };
    let mut seen = vec![first];
    while seen.len() < MOST_COMMENTS
        && seen.last().is_some_and(json_lines::is_comment)
        && let Some(line) = lines.next_filled()?
    {
        seen.push(line);
    }
    let start = seen.last().map(|line| line.text.trim_ascii().to_vec()).unwrap_or_default();
    lines.put_back(seen);
    if start.contains(&0) || start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(io::Error::other("it is not text; save it as CSV or JSON Lines, in UTF-8"));
    }
    let is_named = |extensions: &[&str]| {
        path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
    };
    if start.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii().first(), None | Some(b'{'))) {
        Err(io::Error::other("it is a JSON array; put one object on each line, as `jq -c '.[]'` does"))
    } else if start.starts_with(b"{\"")
        || is_named(&["jsonl", "ndjson"])
        || start.starts_with(b"{") && !is_named(&["csv", "tsv"])
    {
        json_lines::read(lines, wanted, each)
    } else {
        csv::read(lines, wanted, console, each)
    }
}

/// Which of `names` is `wanted`, in any letter case. Of several, only one that is spelled exactly so will do.
fn position<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<Option<usize>, String> {
    let folded = wanted.to_lowercase();
    let alike: Vec<_> = names.map(str::trim).enumerate().filter(|(_, name)| name.to_lowercase() == folded).collect();
    let exact: Vec<_> = alike.iter().filter(|(_, name)| *name == wanted).collect();
    match (alike.as_slice(), exact.as_slice()) {
        ([], _) => Ok(None),
        ([(position, _)], _) | (_, [(position, _)]) => Ok(Some(*position)),
        _ => Err(format!("{} columns are named `{wanted}`; rename all but one", alike.len())),
    }
}

fn no_such_column(wanted: &str, names: &[String]) -> io::Error {
    let names: Vec<_> = names.iter().map(|name| one_line(name, 60)).filter(|name| !name.is_empty()).collect();
    let folded: Vec<_> = names.iter().map(|name| name.to_lowercase()).collect();
    let nearest = nearest(wanted, folded.iter().map(String::as_str));
    let nearest = names.iter().zip(&folded).find(|(_, folded)| Some(folded.as_str()) == nearest);
    let hint = nearest.map(|(name, _)| format!("; the nearest is `{name}`")).unwrap_or_default();
    let all = one_line(&names.join(", "), 300);
    io::Error::other(format!(
        "it has no column `{wanted}`{hint}\nits columns: {all}\nfor braces that name no column, write {{{{ and }}}}"
    ))
}

const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")";
