//! Cron expressions.

use std::fmt;
use std::sync::Arc;

use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Listing every value of every field takes under 600 bytes.
const LONGEST_EXPRESSION: usize = 1024;

/// Each field's name and number of values.
const FIELDS: [(&str, u32); 6] =
    [("second", 60), ("minute", 60), ("hour", 24), ("day of month", 31), ("month", 12), ("day of week", 7)];

/// A cron expression in a time zone, with Vixie cron's rules for days and for daylight saving.
///
/// ```
/// let cron = backstay::schedule::Cron::new("30 2 * * *", "America/New_York")?;
/// // The clock skips 02:30 on this day, so the job fires at 03:00.
/// let next = cron.next_after("2027-03-14T00:00:00Z".parse()?);
/// assert_eq!(next, Some("2027-03-14T07:00:00Z".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Cron(Arc<Parsed>);

struct Parsed {
    written: Written,
    pattern: croner::Cron,
    zone: TimeZone,
}

/// The zone is kept by name, so that each fire gets the offset of its own date.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Written {
    expression: String,
    tz: String,
}

impl Cron {
    /// Parses five fields, six with seconds first, or a name such as `@daily`, in an IANA zone such as `Europe/Paris`
    /// or `UTC`. A malformed expression, one that never fires and an unknown zone are `Configuration` errors.
    pub fn new(expression: &str, tz: &str) -> Result<Self> {
        if expression.len() > LONGEST_EXPRESSION {
            return Err(Error::configuration(format!("a cron expression has at most {LONGEST_EXPRESSION} bytes")));
        }
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let invalid = |why| Error::configuration(format!("cron expression {expression:?}: {why}"));
        let pattern = parse(&expression).map_err(invalid)?;
        // The calendar repeats, so a pattern that fires after one date fires after any.
        if pattern.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true).is_err() {
            return Err(invalid("it never fires, as no date fits its days and months".into()));
        }
        let zone = TimeZone::get(tz.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
            Error::configuration(format!("unknown time zone {tz:?}: use an IANA name such as Europe/Paris, or UTC"))
        })?;
        let tz = zone.iana_name().unwrap_or(tz).to_owned();
        Ok(Self(Arc::new(Parsed { written: Written { expression, tz }, pattern, zone })))
    }

    /// The first fire strictly after `instant`. There is none after the year 4999.
    pub fn next_after(&self, instant: Timestamp) -> Option<Timestamp> {
        let next = self.0.pattern.find_next_occurrence(&instant.to_zoned_datetime(self.0.zone.clone()), false);
        next.ok().map(|zoned| zoned.timestamp())
    }

    /// The fires strictly after `instant`, in order.
    pub fn fires_after(&self, instant: Timestamp) -> impl Iterator<Item = Timestamp> + '_ {
        std::iter::successors(self.next_after(instant), |&fire| self.next_after(fire))
    }

    /// The expression, with single spaces.
    pub fn expression(&self) -> &str {
        &self.0.written.expression
    }

    /// The zone's name.
    pub fn tz(&self) -> &str {
        &self.0.written.tz
    }
}

fn parse(expression: &str) -> Result<croner::Cron, String> {
    let expanded = match expression.to_ascii_lowercase().as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        name if name.starts_with('@') => {
            return Err("the names are @hourly, @daily, @weekly, @monthly and @yearly".into());
        }
        _ => expression,
    };
    let fields = match *expanded.split_whitespace().collect::<Vec<_>>() {
        [minute, hour, day, month, weekday] => ["0", minute, hour, day, month, weekday],
        [second, minute, hour, day, month, weekday] => [second, minute, hour, day, month, weekday],
        ref other => return Err(format!("expected 5 fields, or 6 with seconds first, and found {}", other.len())),
    };
    for (field, (name, values)) in fields.iter().zip(FIELDS) {
        check_terms(field, values).map_err(|why| format!("in the {name} field, {why}"))?;
    }
    let [_, minute, hour, day, _, weekday] = fields.map(|field| field.starts_with('*'));
    // Vixie cron treats a job as one of fixed time, for daylight saving, unless its minute or hour starts with a star.
    // `SingleValue` never counts such a field as fixed, and `All` counts every job as fixed.
    let rule = if minute || hour { FixedTimeRule::SingleValue } else { FixedTimeRule::All };
    let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(rule).dom_and_dow(day || weekday).build();
    parser.parse(&fields.join(" ")).map_err(|error| blame(&parser, fields, &error))
}

/// Refuses a step that is longer than its field: `*/90` reads as "every 90 minutes", and would fire every 60.
fn check_terms(field: &str, values: u32) -> Result<(), String> {
    for term in field.split(',') {
        let step = term.split_once('/').and_then(|(_, step)| step.parse::<u32>().ok());
        if term.is_empty() {
            return Err("a list has an empty entry".into());
        } else if let Some(step) = step.filter(|&step| step == 0 || step > values) {
            return Err(format!("a step is from 1 to {values}, not {step}; for other intervals use `every`"));
        }
    }
    Ok(())
}

/// The parser does not say where it failed, so each field is tried among stars.
fn blame(parser: &CronParser, fields: [&str; 6], error: &croner::CronError) -> String {
    let fails_alone = |at: usize, field: &str| {
        let alone: [&str; 6] = std::array::from_fn(|index| if index == at { field } else { "*" });
        parser.parse(&alone.join(" ")).is_err()
    };
    match fields.iter().zip(FIELDS).enumerate().find(|(at, (field, _))| fails_alone(*at, field)) {
        Some((_, (field, (name, _)))) => format!("{field:?} does not fit the {name} field ({error})"),
        None => error.to_string(),
    }
}

impl TryFrom<Written> for Cron {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        Self::new(&written.expression, &written.tz)
    }
}

impl From<Cron> for Written {
    fn from(cron: Cron) -> Self {
        cron.0.written.clone()
    }
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.0.written == other.0.written
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.expression(), self.tz())
    }
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cron({self})")
    }
}
