use backstay::model::Part;
use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{Client, ErrorCode, Message};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

fn spare() -> Client {
    ScriptedModel::from_fn(|_| Reply::text("spare")).named("second").client()
}

#[tokio::test(start_paused = true)]
async fn each_fault_gets_its_own_number_of_tries_before_the_fallback() {
    let faults =
        [(Reply::status(500), 3), (Reply::hang(), 1), (Reply::status(402), 1), (Reply::rate_limited(secs(99)), 1)];
    for (fault, tries) in faults {
        let client = ScriptedModel::new(vec![fault; tries]).builder().fallback(spare(), "small").build().unwrap();
        let origin = client.generate(hello()).await.unwrap().answered_by;
        assert_eq!((origin.provider.as_str(), origin.model.as_str()), ("second", "small"));
    }
}

#[tokio::test]
async fn a_bad_request_or_key_does_not_fall_back() {
    for (status, code) in [(400, ErrorCode::InvalidRequest), (401, ErrorCode::AuthFailed)] {
        let client = ScriptedModel::new([Reply::status(status)]).builder().fallback(spare(), "small").build().unwrap();
        assert_eq!(client.generate(hello()).await.unwrap_err().code, code);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_falls_back_midway_only_if_the_caller_allows_restarts() {
    let model = ScriptedModel::from_fn(|_| Reply::text("half").stall());
    let client = model.builder().fallback(spare(), "small").build().unwrap();
    assert_eq!(streamed(&client, request().allow_restarts().build().unwrap()).await.0, "half|spare");
    let (shown, end) = streamed(&client, hello()).await;
    assert_eq!((shown.as_str(), end.unwrap_err().code), ("half", ErrorCode::Timeout));
}

#[tokio::test]
async fn a_fallbacks_own_fallbacks_follow_it_and_get_no_foreign_options() {
    let (broke, last) = (ScriptedModel::from_fn(|_| Reply::status(402)), ScriptedModel::new([Reply::text("fine")]));
    let second = broke.builder().fallback(last.clone().named("other").client(), "third").build().unwrap();
    let client = broke.builder().fallback(second, "second").build().unwrap();
    let options = json!({"only_here": true}).as_object().unwrap().clone();
    let message = Message::new(backstay::model::Role::User, [Part::text("Hi").with_provider_options(options.clone())]);
    let request = request().message(message.with_provider_options(options.clone())).provider_options(options);
    client.generate(request.build().unwrap()).await.unwrap();
    assert_eq!(broke.requests()[1].settings().provider_options.len(), 1);
    let sent = &last.requests()[0];
    assert_eq!((sent.model(), &sent.messages()[1]), ("third", &Message::user("Hi")));
    assert!(sent.settings().provider_options.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_breaker_skips_a_dead_model_and_probes_it_with_one_request() {
    let (events, model) = (Events::default(), ScriptedModel::new(vec![Reply::status(500); 2]));
    let builder = model.builder().fallback(spare(), "small").breaker(2, secs(30)).on_event(events.observer());
    let client = builder.build().unwrap();
    client.generate(hello()).await.unwrap();
    assert_eq!(events.take_names(), ["retry", "open", "failover", "finished"]);
    client.generate(hello()).await.unwrap();
    assert_eq!(events.take_names(), ["failover", "finished"]);

    for (probe, verdict) in [(Reply::status(500), "open"), (Reply::text("back"), "closed")] {
        sleep(secs(30)).await;
        model.push(probe.after(secs(1)));
        assert!(at_once(&client, 20).await.iter().all(Result::is_ok));
        let changes = events.take_names().into_iter().filter(|name| name != "failover" && name != "finished");
        assert_eq!(changes.collect::<Vec<_>>(), ["half_open", verdict]);
    }
    model.push(Reply::text("first again"));
    assert_eq!(client.generate(hello()).await.unwrap().output_text, "first again");
}

#[tokio::test(start_paused = true)]
async fn when_every_breaker_is_open_the_first_choice_is_still_asked() {
    let model = ScriptedModel::new([Reply::status(500), Reply::status(500), Reply::text("back")]);
    let builder = || model.builder().breaker(1, secs(30)).max_retries(0);
    let client = builder().fallback(builder().build().unwrap(), "small").build().unwrap();
    assert_eq!(client.generate(hello()).await.unwrap_err().context.attempts.len(), 2);
    assert_eq!(client.generate(hello()).await.unwrap().answered_by.model, "model");
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_every_caller_reaches_a_healthy_fallback() {
    let down = ScriptedModel::from_fn(|_| Reply::status(503).after(millis(10)));
    let client = down.builder().fallback(spare(), "small").build().unwrap();
    assert!(at_once(&client, 1000).await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_fallback_gets_the_options_under_its_name() {
    let (first, second) = (ScriptedModel::new([Reply::status(402)]), Loopback::start([Reply::text("fine")]).await);
    let client = first.builder().fallback(second.builder("openrouter").build().unwrap(), "m").build().unwrap();
    let options = json!({"seed": 7, "openrouter": {"provider": {"data_collection": "deny"}}});
    client.generate(request().provider_options(options.as_object().unwrap().clone()).build().unwrap()).await.unwrap();
    let sent = &second.requests()[0].body;
    assert_eq!((&sent["provider"]["data_collection"], sent.get("seed")), (&json!("deny"), None));
}

#[tokio::test(start_paused = true)]
async fn in_a_run_a_fallback_keeps_its_own_bounds_under_the_agents() {
    let slow = ScriptedModel::from_fn(|_| Reply::text("spare").after(secs(100))).builder().timeout(secs(600));
    let first = ScriptedModel::from_fn(|_| Reply::hang()).builder().timeout(secs(45));
    let client = first.fallback(slow.build().unwrap(), "small").build().unwrap();
    assert_eq!(client.agent("m").build().unwrap().prompt("go").await.unwrap(), "spare");
    let hurried = client.agent("m").timeout(secs(50)).build().unwrap();
    assert_eq!(hurried.prompt("go").await.unwrap_err().context.bound.unwrap().value, secs(50));
}
