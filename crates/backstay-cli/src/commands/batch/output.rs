//! The output: a line is added as each row ends, and the lines are put in row order when the batch stops.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use backstay::model::ToolResult;
use backstay::{AgentRun, ErrorCode, Result, Usage};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::claim::{Claim, not_ours};
use super::plan::Plan;
use crate::console::text::printable_json;

const LINE_START: &[u8] = br#"{"row":"#;
const NO_LINE: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Waiting,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Line {
    pub row: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Box<RawValue>>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", default, deserialize_with = "even_if_null")]
    object: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    error: Option<Value>,
    /// The results that told the model of a call whose outcome is unknown.
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    pub unknown_outcomes: Vec<ToolResult>,
    /// A malformed row has no run.
    pub run_id: Option<String>,
    pub usage: Option<Usage>,
}

impl Line {
    pub fn new(row: usize, input: Option<Box<RawValue>>, run_id: Option<String>, result: Result<AgentRun>) -> Self {
        let line = |status, usage| Self {
            row,
            input,
            status,
            output_text: None,
            object: None,
            error: None,
            unknown_outcomes: Vec::new(),
            run_id,
            usage,
        };
        match result {
            Ok(AgentRun { output_text, object, usage_total, .. }) => {
                let object = object.and_then(|object| to_raw_value(&object).ok());
                Self { output_text: Some(output_text), object, ..line(Status::Succeeded, Some(usage_total)) }
            }
            Err(error) => {
                let usage = error.partial_run().map(|run| run.usage_total);
                match error.code {
                    ErrorCode::Waiting => line(Status::Waiting, usage),
                    _ => Self { error: Some(error.to_json()), ..line(Status::Failed, usage) },
                }
            }
        }
    }

    fn text(&self) -> io::Result<Vec<u8>> {
        Ok((printable_json(&serde_json::to_string(self)?).into_owned() + "\n").into_bytes())
    }
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(deserializer).map(Some)
}

/// The output file. It never has two lines for one row.
pub struct Output {
    path: PathBuf,
    file: File,
    length: u64,
    /// Where each row's line starts.
    starts: Vec<u64>,
    claim: Claim,
}

impl Output {
    /// Goes on from the answers that are there, each under the row that now has its prompt. `own` begins the ids of this
    /// batch's runs. If a line is not of a run whose id begins with `earlier`, the file is someone else's and is left as it
    /// is.
    pub fn open(
        path: &Path,
        claim: Claim,
        plan: &Plan,
        (own, earlier): (&str, Option<&str>),
        mut each_kept: impl FnMut(&Line),
    ) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut starts = vec![NO_LINE; plan.rows()];
        let mut length = 0;
        let row_of = plan.rows_by_key();
        let mut reader = BufReader::new(&file);
        let mut text = Vec::new();
        while let read @ 1.. = reader.read_until(b'\n', &mut text)? {
            // Only an answer is final. The store says what has become of the other rows.
            if let Some(line) = own_line(&text, earlier.ok_or_else(not_ours)?)?
                && line.status == Status::Succeeded
                && let Some(row) = line.run_id.as_ref().and_then(|run_id| row_of(run_id.strip_prefix(own)?))
                && let Some(start @ &mut NO_LINE) = starts.get_mut(row - 1)
            {
                *start = length;
                each_kept(&line);
            }
            length += read as u64;
            text.clear();
        }
        let mut output = Self { path: path.to_owned(), file, length, starts, claim };
        let mut tasks = plan.tasks()?;
        if length > 0 {
            output.rewrite(|row, text| {
                let task = tasks.find(|task| !task.as_ref().is_ok_and(|task| task.row < row));
                let input = task.transpose()?.and_then(|task| task.input);
                Line { row, input, ..serde_json::from_slice(&text)? }.text()
            })?;
        }
        Ok(output)
    }

    pub fn claim(&mut self) -> &mut Claim {
        &mut self.claim
    }

    /// For each row, whether it has its line.
    pub fn written(&self) -> Vec<bool> {
        self.starts.iter().map(|&start| start != NO_LINE).collect()
    }

    /// Not synced: the store has the outcome, and gives it again if the line is lost.
    pub fn add(&mut self, line: &Line) -> io::Result<()> {
        let text = line.text()?;
        self.file.write_all(&text)?;
        if let Some(start) = line.row.checked_sub(1).and_then(|at| self.starts.get_mut(at)) {
            *start = self.length;
        }
        self.length += text.len() as u64;
        Ok(())
    }

    pub fn close(mut self) -> io::Result<()> {
        let is_ordered = self.starts.iter().filter(|&&start| start != NO_LINE).is_sorted();
        if is_ordered { self.file.sync_all() } else { self.rewrite(|_, text| Ok(text)) }
    }

    /// Replaces the file at one stroke by one with the lines in order, each as `restate` gives it for its row.
    fn rewrite(&mut self, restate: impl FnMut(usize, Vec<u8>) -> io::Result<Vec<u8>>) -> io::Result<()> {
        let draft = self.claim.draft();
        drop(fs::remove_file(&draft));
        let file = OpenOptions::new().read(true).append(true).create_new(true).open(&draft)?;
        let replaced = self.copy_to(&file, restate).and_then(|()| fs::rename(&draft, &self.path));
        replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        self.file = file;
        Ok(())
    }

    fn copy_to(
        &mut self,
        file: &File,
        mut restate: impl FnMut(usize, Vec<u8>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        file.set_permissions(self.file.metadata()?.permissions())?;
        let (mut from, mut to) = (BufReader::new(&self.file), BufWriter::new(file));
        let mut position = from.seek(SeekFrom::Start(0))?;
        self.length = 0;
        for (row, start) in (1..).zip(&mut self.starts).filter(|(_, start)| **start != NO_LINE) {
            // A relative seek keeps the buffer, which is of use because rows end nearly in order.
            from.seek_relative(start.wrapping_sub(position).cast_signed())?;
            let mut text = Vec::new();
            position = *start + from.read_until(b'\n', &mut text)? as u64;
            let text = restate(row, text)?;
            to.write_all(&text)?;
            *start = self.length;
            self.length += text.len() as u64;
        }
        to.flush()?;
        file.sync_all()
    }
}

/// `None` for what a crash leaves: the start of a line, or zeros where one was never written.
fn own_line(text: &[u8], prefix: &str) -> io::Result<Option<Line>> {
    let written = text.split(|&byte| byte == 0).next().unwrap_or_default();
    if !written.ends_with(b"\n") && (written.starts_with(LINE_START) || LINE_START.starts_with(written)) {
        return Ok(None);
    }
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let is_own = |line: &Line| match &line.run_id {
        Some(run_id) => run_id.starts_with(prefix),
        None => line.status == Status::Failed,
    };
    let line = serde_json::from_slice(text).ok().filter(is_own).ok_or_else(not_ours)?;
    Ok(text.ends_with(b"\n").then_some(line))
}
