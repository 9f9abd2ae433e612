//! Totals of recent runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StoredStatus;
use crate::error::Result;
use crate::store::{Micros, Sql, Store};

/// The runs that began in one hour and have one status now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// The start of the hour, in UTC.
    pub hour: Timestamp,
    /// Where they stand.
    pub status: StoredStatus,
    /// How many they are.
    pub runs: u32,
    /// Their input and output tokens, as far as those are known.
    pub tokens: u64,
    /// Their cost in US dollars, as far as it is known.
    pub cost_usd: Option<f64>,
    /// How many of them did work whose cost is not known.
    pub unpriced: u32,
}

/// Keys follow time, so only the runs that count are read. A sub-agent's run is left out,
/// because the outer run's usage has it.
const BY_HOUR: &str = "
    SELECT created_at / 3600000000 * 3600000000 AS hour, status, count(*),
        CAST(total(usage ->> 'input_tokens') + total(usage ->> 'output_tokens') AS INTEGER), sum(usage ->> 'cost_usd'),
        count(*) FILTER (WHERE usage ->> 'incomplete' OR steps > 0 AND usage ->> 'cost_usd' IS NULL)
    FROM runs AS run NOT INDEXED
    WHERE key > coalesce((SELECT key FROM runs WHERE created_at < ? ORDER BY key DESC LIMIT 1), 0)
        AND NOT nested
    GROUP BY hour, status ORDER BY hour, status";

impl Store {
    /// What the runs that began since this time came to, by hour and status. A sub-agent counts with its outer run.
    pub async fn activity(&self, since: Timestamp) -> Result<Vec<Activity>> {
        self.read(move |db| {
            db.all(BY_HOUR, [Micros(since)], |row| {
                let (Micros(hour), status, runs, tokens, cost_usd, unpriced) = row.try_into()?;
                Ok(Activity { hour, status, runs, tokens: i64::unsigned_abs(tokens), cost_usd, unpriced })
            })
        })
        .await
    }
}
