//! `backstay cron`: the next fires of an expression.

use backstay::schedule::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::console::Console;
use crate::failure::CommandResult;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Five fields, six with seconds first, or a name such as @daily. Put it in quotes
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// The time zone, such as Europe/Paris
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    tz: String,
    /// List the fires strictly after this instant [default: now]
    #[arg(long, value_name = "RFC3339")]
    after: Option<Timestamp>,
    /// How many fires to list
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(..=100_000))]
    count: u32,
}

pub fn run(args: &Args, console: &Console) -> CommandResult {
    let cron = Cron::new(&args.expression, &args.tz)?;
    let mut fires = cron.fires_after(args.after.unwrap_or_else(Timestamp::now)).take(args.count as usize);
    if console.wants_json() {
        return console.json(&json!({ "fires": fires.collect::<Vec<_>>() }));
    }
    let zone = TimeZone::get(cron.tz()).unwrap_or(TimeZone::UTC);
    fires.try_for_each(|fire| console.line(&fire.to_zoned_datetime(zone.clone()).strftime("%a %F %T %:z").to_string()))
}
