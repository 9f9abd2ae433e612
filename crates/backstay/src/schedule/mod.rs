//! Jobs on a schedule.

mod cron;

pub use cron::Cron;
