//! Every row's prompt, made before the first call.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::input::{self, Record, Wanted};
use super::template::Template;
use crate::console::{Console, text};

/// The prompts wait in a temporary file, so that the input may be a pipe, larger than memory, or edited meanwhile.
pub struct Plan {
    spool: File,
    /// The digest of each row's prompt.
    prompts: Vec<u64>,
    /// For each row, how many before it have the same prompt.
    repeats: Vec<u32>,
    /// Of all the cells and prompts.
    pub digest: u64,
    pub malformed: u64,
    /// The lines that were left out as totals or units.
    pub skipped: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    /// Counted from 1.
    pub row: usize,
    /// Or what is wrong with the row.
    pub prompt: Result<String, String>,
    /// The cells that its line in the output repeats.
    pub input: Option<Box<RawValue>>,
}

/// How the input is read.
#[derive(Debug, clap::Args)]
pub struct InputFlags {
    /// The columns that each line of the output repeats as `input`, or '' for none [default: all]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    keep: Option<Vec<String>>,
    /// What to do with rows that look like totals or units [default: name them, and run nothing]
    #[arg(long, value_name = "WHAT")]
    doubtful_rows: Option<Doubtful>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Doubtful {
    /// Leave them out
    Skip,
    /// They are data
    Send,
}

/// The rows that look like totals or units.
#[derive(Default)]
struct Doubts {
    lines: Vec<u64>,
    named: Vec<String>,
}

impl Doubts {
    const MOST_NAMED: usize = 10;

    fn add(&mut self, line: u64, what: &str) {
        self.lines.push(line);
        if self.named.len() < Self::MOST_NAMED {
            self.named.push(format!("line {line} looks like a row of {what}"));
        }
    }

    /// Gives the lines that are left out.
    fn settle(self, choice: Option<Doubtful>, console: &Console) -> io::Result<Vec<u64>> {
        if self.lines.is_empty() {
            return Ok(self.lines);
        }
        let more = if self.lines.len() > self.named.len() { ", and so do more" } else { "" };
        let (rows, named) = (text::count(self.lines.len() as u64, "row"), self.named.join(", ") + more);
        if choice.is_none() {
            let advice = format!("--doubtful-rows skip leaves {rows} out, and --doubtful-rows send takes all as data");
            return Err(io::Error::other(format!("{named}\n{advice}")));
        }
        console.tell(&format!("! {rows} left out: {named}"));
        Ok(self.lines)
    }
}

impl Plan {
    /// The temporary file goes in `folder`, as the system's may be in memory.
    pub fn make(
        path: &Path,
        template: &Template,
        flags: &InputFlags,
        folder: &Path,
        console: &Console,
    ) -> io::Result<Self> {
        let unwritable = |error| io::Error::other(format!("its rows cannot be kept in {}: {error}", folder.display()));
        let mut spool = BufWriter::new(tempfile::tempfile_in(folder).map_err(unwritable)?);
        let (mut prompts, mut all, mut malformed) = (Vec::new(), Xxh3::new(), 0);
        let (mut blank, mut first_blank) = (0, None);
        let names = |names: &Vec<String>| {
            names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let (keep, mut doubts): (Option<Vec<_>>, _) = (flags.keep.as_ref().map(names), Doubts::default());
        let wanted = Wanted { prompt: template.columns(), kept: keep.as_deref() };
        input::read(path, wanted, console, |Record { line, digest, cells, kept, doubt }| {
            if let Some(what) = doubt.filter(|_| flags.doubtful_rows != Some(Doubtful::Send)) {
                doubts.add(line, what);
                return Ok(());
            }
            all.update(&digest.to_le_bytes());
            for cell in cells.iter().flatten() {
                all.update(&xxh3_64(cell.as_bytes()).to_le_bytes());
            }
            if cells.as_ref().is_ok_and(|cells| cells.iter().all(|cell| cell.trim().is_empty())) {
                (blank, first_blank) = (blank + 1, first_blank.or(Some(line)));
            }
            let prompt = cells.map(|cells| template.render(&cells)).and_then(not_empty);
            let prompt = prompt.map_err(|why| format!("line {line}: {why}"));
            let task = Task { row: prompts.len() + 1, prompt, input: kept.filter(|_| wanted.kept != Some(&[])) };
            prompts.push(task.prompt.as_ref().map_or(0, |prompt| xxh3_64(prompt.as_bytes())));
            malformed += u64::from(task.prompt.is_err());
            let written = serde_json::to_writer(&mut spool, &task).map_err(io::Error::from);
            written.and_then(|()| spool.write_all(b"\n")).map_err(unwritable)
        })?;
        let skipped = doubts.settle(flags.doubtful_rows, console)?;
        if let Some(line) = first_blank {
            let rows = text::count(blank, "row");
            console.warn(&format!("! the prompt's columns are all empty in {rows}, the first on line {line}"));
        }
        let spool = spool.into_inner().map_err(|error| unwritable(error.into_error()))?;
        Ok(Self { spool, repeats: repeats(&prompts), prompts, digest: all.digest(), malformed, skipped })
    }

    pub fn rows(&self) -> usize {
        self.prompts.len()
    }

    /// The row's key in the batch. It goes by the prompt, so a row keeps its run when others are added, removed or moved.
    pub fn key(&self, row: usize) -> Option<String> {
        let at = row.checked_sub(1)?;
        Some(format!("{:016x}-{}", self.prompts.get(at)?, self.repeats.get(at)?))
    }

    /// The inverse of [`key`](Self::key).
    pub fn rows_by_key(&self) -> impl Fn(&str) -> Option<usize> {
        let order = by_prompt(&self.prompts);
        move |key| {
            let (prompt, repeat) = key.split_once('-')?;
            let prompt = u64::from_str_radix(prompt, 16).ok()?;
            let first = order.partition_point(|&at| self.prompts.get(at) < Some(&prompt));
            let at = *order.get(first.checked_add(repeat.parse().ok()?)?)?;
            (self.prompts.get(at) == Some(&prompt)).then_some(at + 1)
        }
    }

    /// All rows, in order. One reading ends the one before it.
    pub fn tasks(&self) -> io::Result<impl Iterator<Item = io::Result<Task>> + Send + use<>> {
        let mut spool = self.spool.try_clone()?;
        spool.rewind()?;
        Ok(BufReader::new(spool).lines().map(|line| Ok(serde_json::from_str(&line?)?)))
    }
}

fn not_empty(prompt: String) -> Result<String, String> {
    if prompt.trim().is_empty() { Err("its prompt is empty".to_owned()) } else { Ok(prompt) }
}

/// The rows' indexes, sorted by prompt. This takes less memory than a map of the prompts would.
fn by_prompt(prompts: &[u64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..prompts.len());
    order.sort_unstable_by_key(|&at| (prompts.get(at), at));
    order
}

fn repeats(prompts: &[u64]) -> Vec<u32> {
    let mut repeats = vec![0; prompts.len()];
    for alike in by_prompt(prompts).chunk_by(|&a, &b| prompts.get(a) == prompts.get(b)) {
        for (count, &at) in (0..).zip(alike) {
            if let Some(repeat) = repeats.get_mut(at) {
                *repeat = count;
            }
        }
    }
    repeats
}
