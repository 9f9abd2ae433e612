//! Runs with a store on disk, whose every commit is flushed.

use backstay::testing::{Reply, ScriptedModel};
use backstay::{Client, Store, tool};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::inputs::text;
use crate::tools::{calling, time_run};
use crate::{Meter, Result, ensure};

pub async fn new_store() -> Result<(TempDir, Store)> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path().join("store.db")).await?;
    Ok((folder, store))
}

/// A run of this many committed results of 1 KB: model replies and tool results by turns.
pub async fn steps(meter: &Meter, steps: usize) -> Result<f64> {
    let ((_folder, store), calls) = (new_store().await?, steps / 2);
    let echo = tool("echo")
        .raw_schema(json!({"type": "object", "properties": {"text": {"type": "string"}}}))
        .execute_raw(async |arguments: Value| Ok::<_, String>(arguments));
    let agent = calling((0..calls).map(|seed| vec![("echo", json!({"text": text(seed, 1_000)}))]));
    time_run(meter, agent.tool(echo).store(store), calls).await
}

/// One turn of a conversation that has had this many. Each sample adds a turn to the next of several.
pub async fn turn(meter: &Meter, earlier: usize) -> Result<f64> {
    let (_folder, store) = new_store().await?;
    let agent = answering().agent("model").name("bench").store(store).build()?;
    let chats: Vec<_> = (0..40_000 / earlier / 10).map(|number| agent.conversation(number.to_string())).collect();
    for seed in 0..earlier {
        futures_util::future::try_join_all(chats.iter().map(|chat| chat.run(text(seed, 200)))).await?;
    }
    let mut next = chats.iter().cycle();
    let turn = async || {
        let run = next.next().ok_or("no conversation")?.run("And then?").await?;
        ensure(run.transcript.len() > 2 * earlier, "the model gets every earlier turn")
    };
    meter.time(turn).await
}

/// A batch of one-step rows, 64 at a time.
pub async fn batch(meter: &Meter, rows: usize, is_durable: bool) -> Result<f64> {
    let ((_folder, store), agent) = (new_store().await?, answering().agent("model").name("bench"));
    let (agent, mut batches) = (if is_durable { agent.store(store) } else { agent }.build()?, 0);
    let inputs: Vec<_> = (0..rows).map(|row| (row.to_string(), text(row, 200))).collect();
    let batch = async || {
        batches += 1;
        let mut done = agent.batch(batches.to_string()).concurrency(64).run(stream::iter(inputs.clone())).await?;
        let mut fresh = 0;
        while let Some(row) = done.next().await.transpose()? {
            fresh += usize::from(row.result.is_ok() && !row.replayed);
        }
        ensure(fresh == rows, "every row runs")
    };
    meter.time(batch).await
}

fn answering() -> Client {
    let reply = Reply::deltas([text(0, 1_000)]);
    ScriptedModel::from_fn(move |_| reply.clone()).without_recording().client()
}
