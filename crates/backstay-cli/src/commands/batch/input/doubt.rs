//! Rows that a spreadsheet has beside its data: units below the header, and totals.
//!
//! A real row can look the same, so these are only ever doubts, for the user to settle.

const TOTALS: [&str; 14] = [
    "total",
    "totals",
    "subtotal",
    "grandtotal",
    "sum",
    "average",
    "mean",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "totale",
    "totaal",
    "合計",
    "合计",
];

const LONGEST_UNIT: usize = 16;

/// Looks at the rows of one table, in order.
#[derive(Default)]
pub struct Doubter {
    above: u64,
    /// A row above had nothing in its first cell.
    has_gaps: bool,
}

impl Doubter {
    /// What `row` seems to be, if not data.
    pub fn judge(&mut self, row: &[String], next: Option<&[String]>) -> Option<&'static str> {
        let doubt = match self.above {
            0 => next.filter(|next| is_units(row, next)).map(|_| "units"),
            _ => self.is_totals(row, next.is_none()).then_some("totals"),
        };
        self.above += 1;
        self.has_gaps |= doubt.is_none() && row.first().is_none_or(|cell| cell.trim().is_empty());
        doubt
    }

    /// Figures under a label, or in a last row that alone has no first cell.
    fn is_totals(&self, row: &[String], is_last: bool) -> bool {
        let filled: Vec<_> = row.iter().map(|cell| cell.trim()).filter(|cell| !matches!(*cell, "" | "-")).collect();
        let are_figures = |cells: &[&str]| !cells.is_empty() && cells.iter().all(|cell| is_figure(cell));
        match filled.split_first() {
            Some((label, rest)) if is_total(label) => are_figures(rest) && (is_last || filled.len() < row.len()),
            _ => {
                let lacks_first = row.first().is_some_and(|cell| cell.trim().is_empty());
                is_last && lacks_first && !self.has_gaps && self.above > 1 && are_figures(&filled)
            }
        }
    }
}

/// Short words above the next row's figures, and nothing that could be data above its other cells.
fn is_units(row: &[String], next: &[String]) -> bool {
    let cells = || row.iter().map(|cell| cell.trim()).zip(next);
    let is_unit = |(cell, below): (&str, &String)| {
        (1..=LONGEST_UNIT).contains(&cell.chars().count()) && !is_figure(cell) && is_figure(below)
    };
    let is_filler = |cell: &str| {
        matches!(cell.to_lowercase().as_str(), "" | "-" | "unit" | "units")
            || cell.starts_with(['(', '[']) && cell.ends_with([')', ']'])
    };
    row.len() > 1 && cells().any(is_unit) && cells().all(|pair| is_unit(pair) || is_filler(pair.0))
}

/// As in `Total:`, `Grand total (EUR)`, and `East Total`, which is how Excel names a group's.
fn is_total(label: &str) -> bool {
    let letters: String = label.chars().take_while(|&c| c != '(').filter(|c| c.is_alphabetic()).collect();
    TOTALS.contains(&letters.to_lowercase().as_str()) || label.ends_with(" Total")
}

/// A number, an amount or a date, in any notation without letters.
fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}
