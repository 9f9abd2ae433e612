//! Rows that a spreadsheet has beside its data: units below the header, and totals.
//!
//! A real row can look the same, so nothing here drops a row. The batch names it, and runs nothing until the user decides.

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

const UNITS: &str = "mg g kg t lb lbs oz mm cm m km in ft mi ml l ms s sec min h hr d days years hz v w kw kwh kb mb gb \
                     c f k usd eur gbp jpy cny chf pcs";

const LONGEST_UNIT: usize = 16;

/// Looks at the rows of one table, in order.
#[derive(Default)]
pub struct Doubter {
    /// How many rows came before.
    above: u64,
    /// A row above had nothing in its first cell.
    has_gaps: bool,
    /// For each column, the nearest cell above that is not empty.
    latest: Vec<String>,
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
        self.latest.resize(self.latest.len().max(row.len()), String::new());
        for (latest, cell) in self.latest.iter_mut().zip(row).filter(|(_, cell)| !cell.trim().is_empty()) {
            cell.trim().clone_into(latest);
        }
        doubt
    }

    /// As in `East Total`, which is how Excel names the total of the rows above that have `East`. It leaves their other
    /// text out, where a product named `Colgate Total` has all that its neighbours have.
    fn ends_group(&self, label: &str, row: &[String]) -> bool {
        label.strip_suffix(" Total").is_some_and(|group| self.latest.iter().any(|above| above == group))
            && row.iter().zip(&self.latest).any(|(cell, above)| cell.trim().is_empty() && !above.is_empty())
    }

    /// Figures under a label, or in a last row that alone has no first cell.
    fn is_totals(&self, row: &[String], is_last: bool) -> bool {
        let filled: Vec<_> = row.iter().map(|cell| cell.trim()).filter(|cell| !matches!(*cell, "" | "-")).collect();
        let are_figures = |cells: &[&str]| !cells.is_empty() && cells.iter().all(|cell| is_figure(cell));
        match filled.split_first() {
            Some((label, rest)) if is_total(label) => are_figures(rest) && (is_last || filled.len() < row.len()),
            Some((label, rest)) if self.ends_group(label, row) => are_figures(rest),
            _ => {
                let lacks_first = row.first().is_some_and(|cell| cell.trim().is_empty());
                is_last && lacks_first && !self.has_gaps && self.above > 1 && are_figures(&filled)
            }
        }
    }
}

/// Short words above the next row's figures, and nothing that could be data above its other cells. Any text may stand
/// above a figure, so the words must be known as units unless the row lacks its first cell.
fn is_units(row: &[String], next: &[String]) -> bool {
    let cells = || row.iter().map(|cell| cell.trim()).zip(next);
    let is_unit = |(cell, below): (&str, &String)| {
        (1..=LONGEST_UNIT).contains(&cell.chars().count()) && !is_figure(cell) && is_figure(below)
    };
    let is_filler = |cell: &str| {
        matches!(cell.to_lowercase().as_str(), "" | "-" | "unit" | "units")
            || cell.starts_with(['(', '[']) && cell.ends_with([')', ']'])
    };
    let lacks_first = row.first().is_some_and(|cell| is_filler(cell.trim()));
    let fits = |pair: (&str, &String)| is_filler(pair.0) || is_unit(pair) && (lacks_first || is_known_unit(pair.0));
    row.len() > 1 && cells().any(is_unit) && cells().all(fits)
}

/// As in `kg`, `km/h`, `°C` and `%`.
fn is_known_unit(cell: &str) -> bool {
    let mut words = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    !cell.contains(|c: char| c.is_ascii_digit())
        && words.all(|word| UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(word)))
}

/// As in `Total:` and `Grand total (EUR)`.
fn is_total(label: &str) -> bool {
    let letters: String = label.chars().take_while(|&c| c != '(').filter(|c| c.is_alphabetic()).collect();
    TOTALS.contains(&letters.to_lowercase().as_str())
}

/// A number, an amount or a date, in any notation without letters.
fn is_figure(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}
