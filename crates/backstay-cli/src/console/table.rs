//! Rows in columns, for people.

use super::Console;
use super::text::one_line;
use crate::failure::CommandResult;

/// A cell is cut to this width. It is longer than any id, since a cut id is of no use.
const WIDEST: usize = 400;

impl Console {
    /// Prints a header and its rows. Each cell is kept to one line.
    pub fn table<const N: usize>(
        &self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> CommandResult {
        let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell, WIDEST)));
        let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
        let mut widths = [0; N];
        for row in &rows {
            widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        let line = |row: &[String; N]| {
            let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            format!("{}\n", cells.trim_end())
        };
        self.line(&rows.iter().map(line).collect::<String>())
    }
}
