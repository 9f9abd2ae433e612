//! The CPU time of what a user can call, at a usual size and at ten times that. It prints one JSON object a workload,
//! whose `growth` is about 10 if the cost is linear in the size, and about 1 if the size does not matter.
//!
//! `cargo bench -p backstay --all-features --bench wide [-- PREFIX...]`; `TMPDIR` says where the stores go.

mod calls;
mod durable;
mod history;
mod inputs;
mod mcp;
mod meter;
mod sse;
mod tools;

use backstay::error::BoxError;
use meter::Meter;
use serde_json::json;

type Result<T> = std::result::Result<T, BoxError>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if chosen == [mcp::SERVE] {
        return mcp::serve();
    }
    let bench = Bench { chosen, meter: Meter::new()? };
    for provider in ["openai", "openai-compatible", "anthropic", "google"] {
        bench.run(&format!("call/{provider}"), "words", 500, async |m, n| calls::whole(m, provider, n).await).await?;
        bench
            .run(&format!("stream/{provider}"), "words", 500, async |m, n| calls::stream(m, provider, n).await)
            .await?;
        bench.run(&format!("attachment/{provider}"), "MB", 2, async |m, n| calls::file(m, provider, n).await).await?;
    }
    bench.run("tools/steps", "steps", 100, tools::steps).await?;
    bench.run("tools/arguments", "items", 100, tools::arguments).await?;
    bench.run("tools/parallel", "calls", 50, tools::parallel).await?;
    bench.run("tools/dependent_parallel", "calls", 50, tools::dependent_parallel).await?;
    bench.run("tools/dependent_waves", "calls", 50, tools::dependent_waves).await?;
    bench.run("tools/dependent_steps", "steps", 100, tools::dependent_steps).await?;
    bench.run("toolbox/build", "tools", 200, tools::build).await?;
    bench.run("toolbox/step", "tools", 200, calls::offering).await?;
    bench.run("mcp/call", "KB", 2, mcp::call).await?;
    bench.run("durable/steps", "steps", 100, durable::steps).await?;
    bench.run("durable/turn", "earlier turns", 20, durable::turn).await?;
    bench.run("batch/memory", "rows", 1_000, async |m, n| durable::batch(m, n, false).await).await?;
    bench.run("batch/durable", "rows", 1_000, async |m, n| durable::batch(m, n, true).await).await?;
    bench.run("sse", "browsers", 100, sse::browsers).await?;
    bench.run("history/open", "runs", 100_000, history::open).await?;
    bench.run("history/list", "runs", 100_000, history::list).await?;
    bench.run("history/status", "runs", 100_000, history::status).await?;
    bench.run("history/activity", "runs", 100_000, history::activity).await
}

struct Bench {
    chosen: Vec<String>,
    meter: Meter,
}

impl Bench {
    /// `workload` gives the microseconds that one operation of a size takes.
    async fn run(
        &self,
        name: &str,
        unit: &str,
        usual: usize,
        workload: impl AsyncFn(&Meter, usize) -> Result<f64>,
    ) -> Result<()> {
        if self.chosen.is_empty() || self.chosen.iter().any(|prefix| name.starts_with(prefix)) {
            let (small, large) = (workload(&self.meter, usual).await?, workload(&self.meter, usual * 10).await?);
            let (sizes, cpu, growth) = ([usual, usual * 10], [small.round(), large.round()], large / small);
            let growth = (growth * 10.0).round() / 10.0;
            println!("{}", json!({"workload": name, "unit": unit, "sizes": sizes, "cpu_us": cpu, "growth": growth}));
        }
        Ok(())
    }
}

/// A workload that did less than it claims must not give a figure.
fn ensure(holds: bool, what: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(format!("expected that {what}").into()) }
}
