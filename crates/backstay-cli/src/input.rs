//! Reads the files and the standard input that a command is given.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use backstay::Result;
use serde_json::Value;

use crate::failure::configuration;

const MIB: u64 = 1 << 20;
const LARGEST: u64 = 32 * MIB;

/// A file's text.
pub fn file(path: &Path) -> Result<String> {
    File::open(path).and_then(text).map_err(|error| configuration(format!("cannot read {}: {error}", path.display())))
}

/// A file's JSON.
pub fn json_file(path: &Path) -> Result<Value> {
    serde_json::from_str(&file(path)?)
        .map_err(|error| configuration(format!("{} is not valid JSON: {error}", path.display())))
}

/// The argument itself, or standard input if it is `-`.
pub fn prompt(argument: &str) -> Result<String> {
    let prompt = match argument {
        "-" => text(io::stdin()).map_err(|error| configuration(format!("cannot read standard input: {error}")))?,
        _ => argument.to_owned(),
    };
    if prompt.trim().is_empty() { Err(configuration("the prompt is empty")) } else { Ok(prompt) }
}

fn text(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if source.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", LARGEST / MIB)));
    }
    let text = str::from_utf8(&bytes).map_err(|error| io::Error::other(format!("save it as UTF-8 ({error})")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
