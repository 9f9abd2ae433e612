use serde_json::{Value, json};

use crate::served::{MANIFEST, Served};
use crate::support::{Project, assert_contains, eventually};

const NOTHING: Value = Value::Null;

async fn server() -> (Project, Served) {
    let project = Project::with_manifest(MANIFEST);
    let served = Served::start(&project, &[]).await;
    (project, served)
}

fn start(agent: &str, id: &str) -> Value {
    json!({ "agent": agent, "prompt": "Go", "run_id": id })
}

#[tokio::test]
async fn a_run_is_started_once_followed_and_listed() {
    let (_project, served) = server().await;
    for id in ["a", "b", "c", "a"] {
        assert_eq!(served.call("POST /api/runs", start("hello", id), 202).await["run_id"], id);
    }
    let events = served.send("GET /api/runs/a/events", &[("last-event-id", "2")], "").await;
    assert_contains(&events.body, &["id: 3\n", "id: 4\n", r#""type":"succeeded","output_text":"Hello.""#]);
    assert!(events.head.contains("text/event-stream") && !events.body.contains("id: 2\n"));
    assert_eq!(served.get("/api/runs/a").await["output_text"], "Hello.");

    let ids =
        |page: &Value| page["runs"].as_array().unwrap().iter().map(|run| run["run_id"].clone()).collect::<Value>();
    let first = served.get("/api/runs?agent=hello&limit=2").await;
    assert_eq!((ids(&first), &first["next"]), (json!(["c", "b"]), &json!("b")));
    let second = served.get("/api/runs?agent=hello&limit=2&before=b").await;
    assert_eq!((ids(&second), &second["next"]), (json!(["a"]), &NOTHING));
    assert_eq!(ids(&served.get("/api/runs?status=failed").await), json!([]));
}

#[tokio::test]
async fn a_bad_request_names_its_cause() {
    let (_project, served) = server().await;
    served.call("POST /api/runs", start("hello", "a"), 202).await;
    served.run_when("a", "succeeded").await;
    for (request, body, status, cause) in [
        ("POST /api/runs", start("nobody", "b"), 404, "no agent `nobody`"),
        ("POST /api/runs", start("hello", ""), 400, "a run's id"),
        ("POST /api/runs", json!({ "agent": "hello" }), 400, "missing field `prompt`"),
        ("POST /api/runs", json!({ "agent": "hello", "prompt": " " }), 400, "empty"),
        ("POST /api/runs", json!({ "agent": "hello", "prompt": "Go", "runid": "b" }), 400, "unknown field `runid`"),
        ("POST /api/runs", json!({ "agent": "hello", "prompt": "Other", "run_id": "a" }), 409, "another input"),
        ("POST /api/runs/a/cancel", NOTHING, 409, "over already"),
        ("POST /api/runs/a/resume", NOTHING, 409, "has its answer"),
        ("POST /api/runs/a/approve", NOTHING, 409, "no call"),
        ("POST /api/runs/b/cancel", NOTHING, 404, "no run `b`"),
        ("GET /api/runs?status=broken", NOTHING, 400, "unknown variant `broken`"),
        ("GET /api/runs?limit=0", NOTHING, 400, "limit is from 1"),
        ("POST /api/jobs/none/pause", NOTHING, 404, "no job"),
        ("GET /api/none", NOTHING, 404, "nothing at this path"),
    ] {
        assert_contains(served.call(request, body, status).await["error"]["message"].as_str().unwrap(), &[cause]);
    }
}

#[tokio::test]
async fn a_secret_in_a_decision_is_removed_before_it_is_stored() {
    let secret = "shop-0123456789";
    let with_secret = format!("approval = true\nenv = {{ SHOP_TOKEN = '{secret}' }}");
    let project = Project::with_manifest(MANIFEST.replace("approval = true", &with_secret));
    let served = Served::start(&project, &[]).await;
    served.call("POST /api/runs", start("refunder", "r"), 202).await;
    served.run_when("r", "waiting").await;

    let refusal = served.call("POST /api/runs/r/approve", json!({ "arguments": { "id": secret } }), 400).await;
    served.call("POST /api/runs/r/deny", json!({ "reason": format!("not with {secret}") }), 200).await;
    let events = served.send("GET /api/runs/r/events", &[], "").await.body;
    assert!(events.contains("not with [redacted]") && !format!("{refusal} {events}").contains(secret), "{events}");
}

#[tokio::test]
async fn a_call_runs_only_as_it_was_decided_and_the_first_decision_stands() {
    let (project, served) = server().await;
    for id in ["edited", "denied"] {
        served.call("POST /api/runs", start("refunder", id), 202).await;
        served.run_when(id, "waiting").await;
    }
    let waiting = served.get("/api/waiting").await;
    assert_eq!(waiting["runs"][1]["pending"][0]["call"]["arguments"], json!({ "id": 7 }));
    served.call("POST /api/runs/edited/approve", json!({ "argumnets": { "id": 8 } }), 400).await;
    served.call("POST /api/runs/edited/approve", json!({ "arguments": null }), 400).await;

    served.call("POST /api/runs/edited/approve", json!({ "arguments": { "id": 8 }, "by": "ada" }), 200).await;
    served.call("POST /api/runs/denied/deny", json!({ "call": "1.0", "reason": "no" }), 200).await;
    served.call("POST /api/runs/denied/approve", json!({ "call": "1.0" }), 409).await;
    for id in ["edited", "denied"] {
        served.run_when(id, "succeeded").await;
    }
    assert_eq!(project.read("refunds").unwrap().trim(), r#"{"id":8}"#);
    assert_contains(&served.send("GET /api/runs/edited/events", &[], "").await.body, &[r#""by":"ada""#]);
}

#[tokio::test]
async fn a_repeated_approval_does_not_approve_the_next_call() {
    let (project, served) = server().await;
    served.call("POST /api/runs", start("twice", "r"), 202).await;
    served.run_when("r", "waiting").await;
    served.call("POST /api/runs/r/approve", NOTHING, 200).await;
    served.run_when("r", "waiting").await;
    served.call("POST /api/runs/r/approve", NOTHING, 409).await;
    assert_eq!(project.read("refunds").unwrap().trim(), r#"{"id":7}"#);
    served.call("POST /api/runs/r/approve", json!({ "call": "2.0" }), 200).await;
    served.run_when("r", "succeeded").await;
}

#[tokio::test]
async fn a_cancelled_call_is_resolved_by_a_person_after_a_resume() {
    let (project, served) = server().await;
    served.call("POST /api/runs", start("sleeper", "r"), 202).await;
    eventually(|| project.read("asleep")).await;
    served.call("POST /api/runs/r/resume", NOTHING, 409).await;
    served.call("POST /api/runs/r/cancel", NOTHING, 200).await;
    assert_eq!(served.run_when("r", "cancelled").await["error"]["code"], "Cancelled");

    served.call("POST /api/runs/r/resume", NOTHING, 202).await;
    assert_eq!(served.run_when("r", "waiting").await["pending"][0]["reason"], "unknown_outcome");
    served.call("POST /api/runs/r/resolve", json!({ "rerun": true, "result": 1 }), 400).await;
    served.call("POST /api/runs/r/resolve", json!({ "result": null }), 200).await;
    assert_eq!(served.run_when("r", "succeeded").await["output_text"], "Awake.");
}

#[tokio::test]
async fn a_job_is_paused_triggered_and_resumed() {
    let (_project, served) = server().await;
    assert_eq!(served.call("POST /api/jobs/daily/pause", NOTHING, 200).await["paused"], true);
    let fire = served.call("POST /api/jobs/daily/trigger", NOTHING, 202).await;
    served.run_when(fire["fire_id"].as_str().unwrap(), "succeeded").await;
    assert_eq!(served.get("/api/jobs/daily/history").await["records"][0]["fire_id"], fire["fire_id"]);
    served.call("POST /api/jobs/daily/resume", NOTHING, 200).await;
    let job = &served.get("/api/jobs").await["jobs"][0];
    assert_eq!((&job["paused"], job["next_runs"].as_array().unwrap().len()), (&json!(false), 5));
}
