//! Worker processes and the server are killed under load.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backstay::agent::WaitReason;
use backstay::model::JsonObject;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{AgentRun, CancellationToken, Decision, ErrorCode, Outcome, tool};
use backstay_temporal::{Fleet, Objects, RunRequest};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::server::{Process, Server, eventually};
use crate::stage::{NEVER, results};

const RUNS: usize = 200;
/// The first call of each of these hangs after its effect, and its worker is killed there.
const TRAPS: [(&str, usize); 4] = [("refund", 20), ("find", 60), ("refund", 110), ("refund", 160)];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn runs_survive_kills_and_no_refund_is_made_twice() {
    if let (Ok(address), Ok(folder)) = (std::env::var("WORKER_OF"), std::env::var("WORKER_FOLDER")) {
        return work(&address, folder.into()).await;
    }
    let server = Server::start().await;
    let (address, folder) = (server.address(), server.folder.path().to_owned());
    let fleet = connect(&address, &folder).await;
    let mut workers: Vec<_> = (0..3).map(|_| spawn_worker(&address, &folder)).collect();
    let asked = AtomicUsize::new(0);

    let runs = stream::iter(0..RUNS).map(|order| see_through(&fleet, order, &folder, &asked)).buffer_unordered(40);
    let havoc = async {
        for (number, (tool, order)) in TRAPS.into_iter().enumerate() {
            let caught = || async { calls(&folder, tool, order).first().copied() };
            let victim = eventually("a worker is in the trap", caught).await;

            workers.retain(|worker| worker.0.id() != victim);
            if number == 1 {
                server.restart().await;
            }
            workers.resize_with(3, || spawn_worker(&address, &folder));
        }
    };
    let (runs, ()) = tokio::join!(runs.collect::<Vec<_>>(), havoc);

    assert_eq!(runs.len(), RUNS);
    for (order, run) in runs {
        assert_eq!((run.output_text, run.steps), (format!("find {order}, refund {order}"), 2));
        assert_eq!(calls(&folder, "refund", order).len(), 1, "order {order}");
    }
    assert!(calls(&folder, "find", 60).len() > 1, "an idempotent call runs again");
    assert!(asked.load(Ordering::SeqCst) >= 3, "each trapped refund waits for a person");
    println!("{RUNS} runs, {} workers killed, {asked:?} calls left to a person", TRAPS.len());
}

/// Is the run's caller, and the person who looks in the books when a refund's outcome is unknown.
async fn see_through(fleet: &Fleet, order: usize, folder: &Path, asked: &AtomicUsize) -> (usize, AgentRun) {
    let id = format!("order-{order}");
    loop {
        let waiting = match fleet.run(RunRequest::new("clerk", order.to_string()).id(&id)).await {
            Ok(Outcome::Finished(run)) => return (order, run),
            Ok(Outcome::Suspended(run)) => run.pending(),
            // The server is away, which is not the run's failure.
            Err(error) if error.code == ErrorCode::Storage && error.partial_run().is_none() => continue,
            Err(error) => panic!("{id}: {error:?}"),
        };
        for pending in waiting {
            assert_eq!((&*pending.call.name, pending.reason), ("refund", WaitReason::UnknownOutcome));
            let decision = match calls(folder, "refund", order).is_empty() {
                true => Decision::Rerun,
                false => Decision::Supply { result: json!(format!("refund {order}")) },
            };
            asked.fetch_add(1, Ordering::SeqCst);
            drop(fleet.decide(&id, &pending.id, decision, "auditor").await);
        }
    }
}

/// The process that made each call of `tool` for this order.
fn calls(folder: &Path, tool: &str, order: usize) -> Vec<u32> {
    let book = fs::read_to_string(folder.join(format!("{tool}-{order}"))).unwrap_or_default();
    book.lines().map(|line| line.parse().unwrap()).collect()
}

/// A worker may be started just as the server is killed.
async fn connect(address: &str, folder: &Path) -> Fleet {
    let fleet = || Fleet::builder(Objects::folder(folder.join("objects")).unwrap()).address(address);
    eventually("it connects", || async { fleet().takeover_after(Duration::from_secs(6)).connect().await.ok() }).await
}

fn spawn_worker(address: &str, folder: &Path) -> Process {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "chaos::"]).env("WORKER_OF", address).env("WORKER_FOLDER", folder);
    Process(command.stdout(Stdio::null()).spawn().unwrap())
}

async fn work(address: &str, folder: PathBuf) {
    let model = ScriptedModel::from_fn(|request| {
        let order = json!({"order": request.messages()[0].text().parse::<usize>().unwrap()});
        let results: Vec<_> = results(request.messages()).iter().map(|result| result.content.clone()).collect();
        let reply = match results.is_empty() {
            true => Reply::tool_call("find", order.clone()).and_tool_call("refund", order),
            false => Reply::text(results.join(", ")),
        };
        reply.after(Duration::from_millis(100))
    });
    let booked = |name: &'static str| {
        let folder = folder.clone();
        tool(name).execute(move |arguments: JsonObject| {
            let order = usize::try_from(arguments["order"].as_u64().unwrap()).unwrap();
            let is_trapped = TRAPS.contains(&(name, order)) && calls(&folder, name, order).is_empty();
            let book = OpenOptions::new().create(true).append(true).open(folder.join(format!("{name}-{order}")));
            book.unwrap().write_all(format!("{}\n", std::process::id()).as_bytes()).unwrap();
            async move {
                tokio::time::sleep(if is_trapped { NEVER } else { Duration::from_millis(100) }).await;
                format!("{name} {order}")
            }
        })
    };
    let agent = model.without_recording().client().agent("model").name("clerk");
    let agent = agent.tools([booked("find").idempotent(), booked("refund")]).build().unwrap();
    connect(address, &folder).await.worker().agent(agent).run(CancellationToken::new()).await.unwrap();
}
