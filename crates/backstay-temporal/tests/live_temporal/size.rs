//! Runs that are too large for a Temporal payload or history.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use backstay::model::{Content, File, JsonObject, Part, Role};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Message, tool};
use backstay_temporal::{Fleet, Objects, RunRequest};
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::json;

use crate::server::{Process, Server, eventually, free_port, program};
use crate::stage::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn five_hundred_steps_with_large_results() {
    const STEPS: usize = 500;
    let page = |number: usize| format!("{number:05}").repeat(4096);
    let model = ScriptedModel::from_fn(|request| match request.messages().len() / 2 {
        STEPS => Reply::text("read"),
        page => Reply::tool_call("page", json!({"number": page})),
    });
    let pages =
        tool("page").execute(move |it: JsonObject| async move { page(it["number"].as_u64().unwrap() as usize) });
    let agent = model.without_recording().client().agent("model").name("reader").tool(pages).max_steps(501);
    let server = Server::start().await;
    let fleet = server.fleet("long").await;
    let _working = Working::start(fleet.worker().agent(agent.build().unwrap()));

    let began = Instant::now();
    let run = answer(fleet.run(RunRequest::new("reader", "read it all")).await);
    println!("{:?} for each step of a model call and a tool", began.elapsed() / run.steps);

    assert_eq!((&*run.output_text, run.steps), ("read", 501));
    assert!(results(&run.transcript).iter().map(|result| result.content.clone()).eq((0..STEPS).map(page)));
    let executions = server.cli(&["workflow", "list", "--output", "jsonl"]).await.unwrap();
    assert!(executions.lines().count() > 2, "it continued as new");
    let folder = std::fs::read_dir(server.folder.path().join("objects/runs")).unwrap().next().unwrap().unwrap();
    let bytes: u64 = std::fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum();
    println!("{bytes} bytes of objects in {} executions", executions.lines().count());
    assert!(bytes < 12_500_000, "each result is stored once");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and SeaweedFS"]
async fn a_five_megabyte_attachment_through_s3() {
    let server = Server::start().await;
    let (_seaweed, s3) = eventually("S3 is up", || start_s3(&server)).await;
    let bytes: Vec<u8> = (0..5_000_000_u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let prompt = Message::new(
        Role::User,
        [Part::text("sum it up"), Content::File(File::bytes("application/pdf", bytes)).into()],
    );
    let model = ScriptedModel::new([call("look"), Reply::text("a long report")]);
    let agent = model.client().agent("model").name("reader").tool(Calls::default().tool("look", AT_ONCE));
    let fleet = Fleet::builder(Objects::new(s3.clone())).address(server.address());
    let fleet = fleet.takeover_after(TAKEOVER).connect().await.unwrap();
    // With no cache, each step reads it from S3.
    let _working = Working::start(fleet.worker().cached_runs(0).agent(agent.build().unwrap()));

    let run = answer(fleet.run(RunRequest::new("reader", prompt.clone())).await);
    assert_eq!(run.output_text, "a long report");
    assert!(run.transcript[0] == prompt && model.requests().iter().all(|request| request.messages()[0] == prompt));
    let objects: Vec<_> = s3.list(None).try_collect().await.unwrap();
    assert!(objects.iter().any(|object| object.size > 5_000_000));
}

/// `None` if it does not come up, as when one of its eight ports has been taken meanwhile.
async fn start_s3(server: &Server) -> Option<(Process, AmazonS3)> {
    let folder = tempfile::tempdir_in(server.folder.path()).unwrap().keep();
    let mut command = Command::new(program("weed"));
    command.args(["-logtostderr", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
    command.args(["-dir=.", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
    command.args(["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]);
    let ports = ["master", "volume", "filer", "s3"].map(|part| {
        let port = free_port();
        command.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", free_port())]);
        port
    });
    command.env("AWS_ACCESS_KEY_ID", "tester").env("AWS_SECRET_ACCESS_KEY", "tester-secret");
    let log = std::fs::File::create(folder.join("log")).unwrap();
    let mut process = Process(command.current_dir(&folder).stdout(Stdio::null()).stderr(log).spawn().unwrap());

    let s3 = AmazonS3Builder::new().with_endpoint(format!("http://127.0.0.1:{}", ports[3])).with_allow_http(true);
    let s3 = s3.with_access_key_id("tester").with_secret_access_key("tester-secret").with_bucket_name("fleet");
    let s3 = s3.build().unwrap();
    // SeaweedFS makes a bucket at an administrator's first write.
    let (began, probe) = (Instant::now(), "probe".into());
    while process.0.try_wait().unwrap().is_none() && began.elapsed() < Duration::from_secs(75) {
        if let Ok(Ok(_)) = tokio::time::timeout(Duration::from_secs(10), s3.put(&probe, vec![0; 100_000].into())).await
        {
            return Some((process, s3));
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let log = std::fs::read_to_string(folder.join("log")).unwrap();
    eprintln!("SeaweedFS did not come up: {:#?}", log.lines().rev().take(10).collect::<Vec<_>>());
    None
}
