use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use backstay::testing::{Reply, ScriptedModel};
use backstay::web::{Access, Events, Grant};
use backstay::{Agent, CancellationToken, Decision, Error, ErrorCode, Store};
use futures_util::future::join_all;
use serde_json::json;

use crate::app::{events, find_order, refund, serve};
use crate::browser::{Browser, HTTP, answer, committed, get, types};

fn agent(model: &ScriptedModel, store: &Store) -> Agent {
    let agent = model.client().agent("m").name("shop").instructions("SECRET RULES");
    agent.tool(find_order()).tool(refund()).store(store.clone()).build().unwrap()
}

fn refund_script() -> ScriptedModel {
    ScriptedModel::new([
        Reply::rate_limited(Duration::from_millis(1)),
        Reply::tool_call("find_order", json!({"id": 7})),
        Reply::tool_call("refund", json!({"id": 7})),
        Reply::text("Done.\n\ndata: not an event"),
    ])
}

async fn approve_and_finish(agent: &Agent) {
    agent.store().unwrap().decide("r", "1.0", Decision::Approve, "ada").await.unwrap();
    agent.resume("r").await.unwrap();
}

#[tokio::test]
async fn another_process_follows_a_run_and_replays_it_from_any_event() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(folder.path().join("store.db"));
    let (model, url) = (refund_script(), serve(events(&open().await.unwrap())).await);
    let agent = agent(&model, &open().await.unwrap());
    agent.start("Refund 7").id("r").context("SECRET CONTEXT").outcome().await.unwrap();

    let mut browser = Browser::open(get(format!("{url}/runs/r/events"), "ada")).await;
    let mut live = browser.until("waiting").await;
    approve_and_finish(&agent).await;
    live.extend(browser.rest().await);
    assert_eq!(
        types(&live),
        "run_started step_started retry step_finished tool_started tool_finished step_started step_finished waiting \
         decided run_resumed tool_started tool_finished step_started step_finished succeeded"
    );
    assert_eq!(live[5].data["output"], r#"{"cents":4200}"#);
    assert_eq!(live[8].data["pending"][0]["id"], "1.0");
    assert_eq!((&live[9].data["decision"], &live[9].data["by"]), (&json!("approve"), &json!("ada")));
    assert_eq!(live[15].data["output_text"], "Done.\n\ndata: not an event");
    assert!(!format!("{live:?}").contains("SECRET"));

    let restarted = serve(events(&open().await.unwrap())).await + "/runs/r/events";
    for (seen, last) in live.iter().enumerate() {
        let request = get(restarted.clone(), "ada").header("last-event-id", last.id.as_ref().unwrap());
        match live.get(seen + 1..).filter(|rest| !rest.is_empty()) {
            Some(rest) => assert_eq!(Browser::open(request).await.rest().await, rest),
            None => assert_eq!(answer(request).await.0, 204),
        }
    }
    assert_eq!(Browser::open(get(format!("{restarted}?after=14"), "ada")).await.rest().await, live[14..]);
    for foreign in ["17", "-1", "x"] {
        assert_eq!(answer(get(restarted.clone(), "ada").header("last-event-id", foreign)).await.0, 400);
    }
}

#[tokio::test]
async fn a_late_browser_sees_the_retries_and_text_of_the_call_in_flight() {
    let store = Store::in_memory().unwrap();
    let model = ScriptedModel::new([Reply::rate_limited(Duration::from_millis(1)), Reply::deltas(["So far"]).stall()]);
    let url = serve(events(&store)).await + "/runs/r/events";
    let mut run = agent(&model, &store).start("Hi").id("r").stream();
    while !matches!(run.next().await.unwrap().unwrap(), backstay::AgentEvent::TextDelta { .. }) {}

    let mut browser = Browser::open(get(url, "ada")).await;
    let seen = browser.until("text_delta").await;
    assert_eq!(types(&seen), "run_started step_started reset retry text_delta");
    assert_eq!((&seen[3].id, &seen[4].data["text"]), (&None, &json!("So far")));

    store.cancel("r").await.unwrap();
    let rest = committed(browser.rest().await);
    assert_eq!(types(&rest), "retry step_failed failed");
    assert_eq!(rest[2].data["error"]["code"], "Cancelled");
}

#[tokio::test]
async fn errors_are_safe_unless_granted_and_never_hold_the_raw_body() {
    let mut error = Error::new(ErrorCode::QuotaExceeded, "org-4711 is out of credit");
    error.raw_body = Some("RAW BODY".into());
    let model = ScriptedModel::new([Reply::tool_call("find_order", json!({"id": 8})), Reply::error(error)]);
    let store = Store::in_memory().unwrap();
    agent(&model, &store).start("Hi").id("r").await.unwrap_err();
    let url = serve(events(&store)).await + "/runs/r/events";

    for (user, sees_details) in [("ada", false), ("operator", true)] {
        let seen = Browser::open(get(url.clone(), user)).await.rest().await;
        assert_eq!(seen.last().unwrap().data["error"]["code"], "QuotaExceeded");
        let text = format!("{seen:?}");
        assert_eq!([text.contains("org-4711"), text.contains("db.internal")], [sees_details; 2]);
        assert!(!text.contains("RAW BODY") && !text.contains("raw_body"));
    }
}

#[tokio::test]
async fn a_resumed_failure_goes_on_under_the_same_numbers() {
    let (model, store) = (ScriptedModel::new([Reply::status(401), Reply::text("Now.")]), Store::in_memory().unwrap());
    let (agent, url) = (agent(&model, &store), serve(events(&store)).await + "/runs/r/events");
    agent.start("Hi").id("r").await.unwrap_err();
    assert_eq!(
        types(&Browser::open(get(url.clone(), "ada")).await.rest().await),
        "run_started step_started step_failed failed"
    );
    agent.resume("r").await.unwrap();
    let rest = Browser::open(get(url, "ada").header("last-event-id", "4")).await.rest().await;
    assert_eq!(types(&rest), "run_resumed step_started step_finished succeeded");
}

#[tokio::test]
async fn the_app_is_asked_first_and_a_refusal_tells_nothing() {
    let (model, store) = (ScriptedModel::new([Reply::text("Hi")]), Store::in_memory().unwrap());
    agent(&model, &store).start("Hi").id("a/b c").await.unwrap();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let url = serve(Events::new(store, move |_, access| {
        log.lock().unwrap().push(access);
        std::future::ready(Err::<Grant, _>(StatusCode::FORBIDDEN))
    }))
    .await;
    let mut answers = Vec::new();
    for path in ["runs/a%2Fb%20c", "runs/none", "jobs/none"] {
        answers.push(answer(HTTP.get(format!("{url}/{path}/events"))).await);
    }
    assert!(answers.iter().all(|it| it.0 == 403 && *it == answers[0]), "{answers:?}");
    let run = |id: &str| Access::Run { run_id: id.into() };
    assert_eq!(*asked.lock().unwrap(), [run("a/b c"), run("none"), Access::Job { name: "none".into() }]);
}

#[tokio::test]
async fn an_unknown_run_is_not_found() {
    let url = serve(events(&Store::in_memory().unwrap())).await;
    assert_eq!(answer(get(format!("{url}/runs/none/events"), "ada")).await.0, 404);
}

#[tokio::test]
async fn a_silent_stream_is_kept_alive_until_the_shutdown() {
    let (model, store) = (refund_script().allow_unused(), Store::in_memory().unwrap());
    agent(&model, &store).start("Refund 7").id("r").outcome().await.unwrap();
    let shutdown = CancellationToken::new();
    let url = serve(events(&store).keep_alive(Duration::from_millis(10)).until(shutdown.clone())).await;
    let mut browser = Browser::open(get(format!("{url}/runs/r/events"), "ada")).await;
    browser.until("waiting").await;
    assert!(browser.block().await.unwrap().starts_with(':'));
    shutdown.cancel();
    assert_eq!(browser.rest().await, []);
}

#[tokio::test]
async fn many_browsers_get_the_same_events() {
    let (model, store) = (refund_script(), Store::in_memory().unwrap());
    let (agent, url) = (agent(&model, &store), serve(events(&store)).await + "/runs/r/events");
    agent.start("Refund 7").id("r").outcome().await.unwrap();
    // Both ends of each are in this process, whose limit on open files may be 1,024.
    let browsers = join_all((0..100).map(|_| Browser::open(get(url.clone(), "ada")))).await;
    approve_and_finish(&agent).await;
    let seen: Vec<_> = join_all(browsers.into_iter().map(Browser::rest)).await.into_iter().map(committed).collect();
    assert!(seen.iter().all(|events| events.len() == 16 && *events == seen[0]));
}

#[tokio::test]
async fn a_browser_that_reads_nothing_does_not_hold_up_the_run_and_loses_nothing() {
    // Far more than the sockets between them hold.
    let piece = "x".repeat(1 << 20);
    let model = ScriptedModel::new([Reply::tool_call("refund", json!({})), Reply::deltas(vec![piece; 8])]);
    let store = Store::in_memory().unwrap();
    let (agent, url) = (agent(&model, &store), serve(events(&store)).await + "/runs/r/events");
    agent.start("Go").id("r").outcome().await.unwrap();
    let stuck = Browser::open(get(url, "ada")).await;

    store.decide("r", "1.0", Decision::Approve, "ada").await.unwrap();
    let finished = tokio::time::timeout(crate::app::PATIENCE, agent.resume("r").with_deltas().outcome());
    finished.await.unwrap().unwrap();
    let last = stuck.rest().await.pop().unwrap();
    assert_eq!(last.data["output_text"].as_str().unwrap().len(), 8 << 20);
}
