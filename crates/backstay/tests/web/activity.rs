use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel, TestClock};
use backstay::{Store, Usage};
use jiff::SignedDuration;
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn recent_runs_are_totalled_by_hour_and_a_sub_agent_counts_once() {
    let clock = TestClock::starting_at("2027-06-01T08:30:00Z".parse().unwrap());
    let store = Store::builder().clock(clock.clock()).in_memory().unwrap();
    let million = |reply: Reply| reply.usage(Usage::new(1_000_000, 0));
    let replies =
        [Reply::text("old"), Reply::tool_call("ask", json!({"prompt": "?"})), Reply::text("in"), Reply::text("out")];
    let model = ScriptedModel::new(replies.map(million).into_iter().chain([Reply::status(401)])).priced(2.0, 0.0);
    let builder = |name: &str| model.client().agent("m").name(name).store(store.clone());
    let inner = builder("inner").build().unwrap().as_tool("ask").unwrap();
    let agent = builder("outer").tool(inner.description("Asks")).build().unwrap();

    agent.run("too old").await.unwrap();
    clock.step(SignedDuration::from_hours(1));
    let since = clock.now();
    agent.start("counts").id("job@09:30:00").await.unwrap();
    clock.step(SignedDuration::from_hours(1));
    agent.run("fails").await.unwrap_err();

    let hours = store.activity(since).await.unwrap();
    let hours: Vec<_> =
        hours.iter().map(|it| (it.hour.to_string(), it.status, it.runs, it.tokens, it.cost_usd)).collect();
    assert_eq!(
        hours,
        [
            ("2027-06-01T09:00:00Z".into(), StoredStatus::Succeeded, 1, 3_000_000, Some(6.0)),
            ("2027-06-01T10:00:00Z".into(), StoredStatus::Failed, 1, 0, None),
        ]
    );
}
