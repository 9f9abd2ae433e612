//! `backstay import`: moves a SQLite store into PostgreSQL.

use std::path::PathBuf;

use crate::console::Console;
use crate::console::text::count;
use crate::failure::{CommandResult, configuration};
use crate::storage::{Location, StoreFlags};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The SQLite store to copy into the one that --store names [default: .backstay/store.db beside the manifest]
    file: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let file = args.file.unwrap_or_else(|| args.store.default_path());
    // The URL is not quoted, as it may hold a password.
    let Location::File(file) = Location::of(file) else {
        return Err(configuration("import takes the SQLite file; give the URL to copy into with --store").into());
    };
    if args.store.named().is_none() {
        return Err(configuration("name the store to copy into, with --store URL or BACKSTAY_STORE").into());
    }
    if !file.exists() {
        return Err(configuration(format!("there is no store at {}", file.display())).into());
    }
    let store = args.store.open().await?;
    console.status("copying the store");
    let imported = store.import(&file).await?;
    if console.wants_json() {
        return console.json(&imported);
    }
    console.line(&format!(
        "Copied {} ({} unfinished) and {}. The file is kept as {}.imported.\nTo continue the work: {}",
        count(imported.runs, "run"),
        imported.unfinished_runs,
        count(imported.jobs, "job"),
        file.display(),
        args.store.command(&["serve"]),
    ))
}
