//! JSON Lines: one object a line, whose keys are the columns.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::io;

use serde_json::value::RawValue;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::lines::{Line, Lines};
use super::{NOT_UTF8, Record, Wanted, no_such_column, position};

/// How many keys are remembered, to name the nearest to one that no row has.
const MOST_KEYS: usize = 1000;

/// Values stay as they were written, so that a long number loses no digit.
type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn read(mut lines: Lines, wanted: Wanted<'_>, mut each: impl FnMut(Record) -> io::Result<()>) -> io::Result<()> {
    let mut unseen = [wanted.prompt, wanted.kept.unwrap_or_default()].concat();
    let mut keys = BTreeSet::new();
    let mut first_fault = None;
    while let Some(line) = lines.next_filled()? {
        if is_comment(&line) {
            continue;
        }
        let text = without_special_floats(&line.text);
        let record = match parse(&text) {
            Ok(object) => {
                if !unseen.is_empty() {
                    unseen.retain(|name| position(name, object.keys().map(String::as_str)) == Ok(None));
                    keys.extend(object.keys().take(MOST_KEYS.saturating_sub(keys.len())).cloned());
                }
                let cells = wanted.prompt.iter().map(|name| cell(&object, name)).collect();
                let kept = kept(&text, &object, wanted.kept);
                Record { line: line.number, digest: digest(&object), cells, kept, doubt: None }
            }
            Err(fault) => {
                first_fault.get_or_insert_with(|| format!("no line is a whole object; line {}: {fault}", line.number));
                Record { line: line.number, digest: xxh3_64(&line.text), cells: Err(fault), kept: None, doubt: None }
            }
        };
        each(record)?;
    }
    match (unseen.first(), first_fault) {
        (None, _) => Ok(()),
        (Some(_), Some(fault)) if keys.is_empty() => Err(io::Error::other(fault)),
        (Some(name), _) => Err(no_such_column(name, &Vec::from_iter(keys))),
    }
}

pub fn is_comment(line: &Line) -> bool {
    matches!(line.text.trim_ascii_start(), [b'#', ..] | [b'/', b'/', ..])
}

/// Python writes a missing number as `NaN`, which JSON lacks, as it does `Infinity`.
fn without_special_floats(mut rest: &[u8]) -> Vec<u8> {
    const SPECIAL: [(&str, &str); 3] = [("NaN", "null"), ("Infinity", "\"Infinity\""), ("-Infinity", "\"-Infinity\"")];
    let mut json = Vec::with_capacity(rest.len());
    let mut in_string = false;
    let mut is_escaped = false;
    while let Some((&byte, after)) = rest.split_first() {
        let replaced = |(word, by): &(&str, &'static str)| Some((*by, rest.strip_prefix(word.as_bytes())?));
        if !in_string && let Some((by, after)) = SPECIAL.iter().find_map(replaced) {
            json.extend_from_slice(by.as_bytes());
            rest = after;
            continue;
        }
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        json.push(byte);
        rest = after;
    }
    json
}

fn parse(line: &[u8]) -> Result<Object<'_>, String> {
    let text = str::from_utf8(line).map_err(|_| NOT_UTF8)?;
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(invalid)
}

fn cell(object: &Object<'_>, name: &str) -> Result<String, String> {
    let value = position(name, object.keys().map(String::as_str))?.and_then(|at| object.values().nth(at));
    text(value.ok_or_else(|| format!("it has no `{name}`"))?)
}

fn kept(line: &[u8], object: &Object<'_>, names: Option<&[String]>) -> Option<Box<RawValue>> {
    let entry = |name: &String| object.iter().nth(position(name, object.keys().map(String::as_str)).ok()??);
    let json = match names {
        Some(names) => serde_json::to_string(&names.iter().filter_map(entry).collect::<BTreeMap<_, _>>()).ok()?,
        None => str::from_utf8(line).ok()?.to_owned(),
    };
    // JSON has tabs only between its values, and the output spells out every control character.
    RawValue::from_string(json.replace('\t', " ")).ok()
}

/// A string is its text, `null` is an empty cell, and anything else is its JSON.
fn text(value: &RawValue) -> Result<String, String> {
    match value.get() {
        "null" => Ok(String::new()),
        json if json.starts_with('"') => serde_json::from_str(json).map_err(invalid),
        json => Ok(json.to_owned()),
    }
}

fn digest(object: &Object<'_>) -> u64 {
    let mut digest = Xxh3::new();
    object.iter().for_each(|(key, value)| (key, text(value)).hash(&mut digest));
    digest.digest()
}

/// The parser sees one line, so its line number would mislead.
fn invalid(error: serde_json::Error) -> String {
    format!("it is not valid JSON: {}", error.to_string().replace("at line 1 column", "at column"))
}
