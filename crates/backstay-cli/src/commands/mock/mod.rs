//! `backstay mock`: a provider on a loopback port that fails as it is told to.

mod request;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backstay::policy::parse_duration;
use backstay::testing::{HttpRequest, Loopback, Reply};
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::console::{Console, text};
use crate::failure::{CommandResult, configuration};
use crate::model::{Fault, Script};
use crate::settings::Set;
use crate::{manifest, signal};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The answer to every request [default: its last prompt]
    #[arg(long, value_name = "TEXT", conflicts_with = "script")]
    text: Option<String>,
    /// A TOML file with a `script`, as the manifest's scripted provider takes
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    #[arg(long = "fault", value_name = "FAULT=RATE", value_parser = rated_fault)]
    #[arg(help = format!("A fault and its share of the requests, like 429=5%; may be repeated [faults: {}]", Fault::choices()))]
    faults: Vec<(Fault, f64)>,
    /// Decides which requests meet the faults
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Answer 429 with a hint above this rate
    #[arg(long, value_name = "N")]
    requests_per_minute: Option<NonZeroU32>,
    /// The wait before each answer, in place of a script's own
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// The wait before each word of a stream
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pace: Option<Duration>,
}

struct Mock {
    args: Args,
    script: Option<Script>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    requests: u64,
    faults: BTreeMap<Fault, u64>,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    // Rates such as 70%, 20% and 10% add up to a little more than one.
    if args.faults.iter().map(|(_, rate)| rate).sum::<f64>() > 1.0 + 1e-9 {
        return Err(configuration("the rates of --fault add up to more than 100%").into());
    }
    let script = args.script.as_deref().map(manifest::load_script).transpose()?.map(Script::new);
    let stop = signal::cancellation_token()?;
    let (port, rate) = (args.port.unwrap_or(0), args.requests_per_minute.map(NonZeroU32::get));
    let mock = Arc::new(Mock { args, script, counts: Mutex::default() });
    let answering = Arc::clone(&mock);
    let server = (Loopback::on_port(port, move |request| answering.answer(request)).await)
        .map_err(|error| configuration(format!("cannot listen on 127.0.0.1:{port}: {error}")))?
        .without_recording()
        .set(rate, Loopback::enforcing_rate);
    if console.wants_json() {
        console.json(&json!({ "url": server.url(), "pid": std::process::id() }))?;
    } else {
        console.line(&server.url())?;
        console.note("This is the base URL for any provider, with any key. Ctrl-C stops it and prints its counts.");
    }
    stop.cancelled().await;
    mock.report(server.refused_count() as u64, console);
    Ok(())
}

impl Mock {
    fn answer(&self, request: &HttpRequest) -> Reply {
        let Args { text, delay, pace, .. } = &self.args;
        let (reply, scripted) = match (request::texts_to_embed(request), &self.script) {
            (Some(texts), _) => (Reply::embeddings(texts.iter().map(|text| vector(text))), None),
            (None, Some(script)) => script.play(request::earlier_replies(request)),
            (None, None) => (Reply::text(text.clone().unwrap_or_else(|| request::prompt(request))), None),
        };
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        counts.requests += 1;
        let fault = scripted.or_else(|| self.draw(counts.requests));
        fault.into_iter().for_each(|fault| *counts.faults.entry(fault).or_default() += 1);
        reply.set(fault, |reply, fault| fault.spoil(reply)).set(*delay, Reply::after).set(*pace, Reply::paced)
    }

    /// The fault that the request of this number meets.
    fn draw(&self, number: u64) -> Option<Fault> {
        let bits = xxh3_64_with_seed(&number.to_le_bytes(), self.args.seed);
        let mut point = (bits >> 11) as f64 / (1u64 << 53) as f64;
        self.args.faults.iter().find_map(|&(fault, rate)| {
            point -= rate;
            (point < 0.0).then_some(fault)
        })
    }

    /// On standard error, as standard output has had its one object.
    fn report(&self, over_rate: u64, console: &Console) {
        let counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let (requests, answered) = (counts.requests + over_rate, counts.requests - counts.faults.values().sum::<u64>());
        let faults = counts.faults.iter().map(|(fault, count)| (fault.to_string(), count));
        console.tell(&if console.wants_json() {
            let faults = BTreeMap::from_iter(faults);
            json!({ "requests": requests, "answered": answered, "over_rate": over_rate, "faults": faults }).to_string()
        } else {
            let faults: String = faults.map(|(fault, count)| format!(", {count} × {fault}")).collect();
            format!("{}: {answered} answered, {over_rate} over the rate{faults}", text::count(requests, "request"))
        });
    }
}

/// The same for the same text, and with no other meaning.
fn vector(text: &str) -> Vec<f32> {
    xxh3_64(text.as_bytes()).to_le_bytes().map(|byte| f32::from(byte.cast_signed()) / 128.0).into()
}

fn rated_fault(text: &str) -> Result<(Fault, f64), String> {
    let (fault, rate) = text.split_once('=').unwrap_or((text, "1"));
    let (number, whole) = rate.strip_suffix('%').map_or((rate, 1.0), |percent| (percent, 100.0));
    let rate = number.trim().parse().ok().map(|number: f64| number / whole).filter(|rate| (0.0..=1.0).contains(rate));
    Ok((fault.parse()?, rate.ok_or("a rate is from 0 to 1, or from 0% to 100%")?))
}
