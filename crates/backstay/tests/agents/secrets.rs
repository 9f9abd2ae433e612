use backstay::testing::{Loopback, Reply};
use backstay::{Decision, Error, ErrorCode, Tool, tool};
use serde_json::json;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::log::Log;
use crate::support::*;

/// Each has a part that every escaping leaves alone, which is what the tests look for.
const KEY: &str = "sk-planted/KEYMARK-0123456789";
const PRIVATE: &str = "pä\"ss\\/VALUEMARK";

#[track_caller]
fn assert_clean(place: &str, text: &str) {
    assert!(text.contains("[redacted]"), "nothing was echoed into {place}: {text}");
    assert!(!text.contains("KEYMARK") && !text.contains("VALUEMARK"), "{place}: {text}");
}

fn echo() -> String {
    let plain = format!("{KEY} {PRIVATE}");
    format!("{plain} {} {}", json!(plain), json!(plain).to_string().replace('ä', "\\u00e4").replace('/', "\\/"))
}

fn echoing_tools(seen: &Seen) -> [Tool; 5] {
    [
        giving("text", |_| echo().into()),
        giving("json", |call| json!({PRIVATE: [call["token"], call.to_string(), echo()]})),
        tool("error").try_execute(|(): ()| async { Err::<(), _>(std::io::Error::other(echo())) }),
        giving("panic", |_| panic!("{}", echo())),
        seen.tool("gated", 0).depends_on_tool("own", "got").requires_approval(),
    ]
    .map(|tool| tool.depends_on_private_data("shop", "token"))
}

#[tokio::test]
#[ignore = "run by the test below: a subscriber of its own keeps the log whole"]
async fn echo_everywhere() {
    let log = Log::default();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(tracing::Level::TRACE)
        .with_span_events(FmtSpan::FULL);
    subscriber.with_writer(log.writer()).init();
    for (provider, streams) in PROTOCOLS.into_iter().flat_map(|provider| [(provider, false), (provider, true)]) {
        let refusal = |status| {
            let code = if status == 400 { ErrorCode::InvalidRequest } else { ErrorCode::ProviderServerError };
            let mut error = Error::new(code, echo());
            error.status = Some(status);
            Reply::error(error.with_retry_after(secs(0)))
        };
        let reply = Reply::deltas(echo().chars()).and_tool_call("text", json!({"said": echo()}));
        let reply = ["text", "json", "error", "panic", "own"]
            .iter()
            .fold(reply, |all, name| all.and_tool_call(*name, json!({})));
        let server = Loopback::start([refusal(503), reply, call("gated"), refusal(400)]).await;
        let (seen, events) = (Seen::default(), Seen::default());
        let heard = events.clone();
        let client = server.builder(provider).api_key(KEY).trace_content().build().unwrap();
        let agent = client.agent("m").tools(echoing_tools(&seen)).tool(giving("own", |_| PRIVATE.into()));
        let agent = agent.private_data("shop", PRIVATE).on_event(move |_, event| heard.push(json!(event)));
        let agent = agent.build().unwrap();

        let run = agent.start(format!("I pasted {}", echo()));
        let waiting = suspended(if streams { run.with_deltas() } else { run }).await;
        assert_clean("the serialised run", &serde_json::to_string(&waiting).unwrap());
        let error = agent.resume(decided(waiting, Decision::Approve)).await.unwrap_err();
        assert_eq!(seen.all(), [json!({"got": PRIVATE, "token": PRIVATE})], "{provider}: {error}");

        assert_clean(
            "the error",
            &format!("{agent:?} {client:?} {error} {error:?} {} {}", error.to_json(), json!(error)),
        );
        assert_clean("requests", &server.requests().iter().map(|sent| sent.body.to_string()).collect::<String>());
        assert_clean("events", &json!(events.all()).to_string());
        if streams {
            assert_clean("deltas", &events.all().iter().filter_map(|event| event["text"].as_str()).collect::<String>());
        }
    }
    assert_clean("the log", &log.take());
}

#[tokio::test]
async fn a_key_and_a_private_value_that_everyone_echoes_appear_nowhere() {
    in_another_process("secrets::echo_everywhere", &[]).await;
}

#[tokio::test]
async fn a_result_is_redacted_before_it_is_cut() {
    let agent = model_of([call("text")]).client().agent("m").tool(giving("text", |_| "1234 private value".into()));
    let run =
        agent.private_data("shop", "private value").max_result_bytes(12).build().unwrap().run("go").await.unwrap();
    assert!(results(&run.transcript)[0].content.starts_with("1234 [redact\n[Cut"));
}

#[tokio::test]
async fn a_secret_in_a_persons_decision_does_not_reach_the_model() {
    let decisions = [
        Decision::Deny { reason: PRIVATE.into() },
        Decision::Supply { result: PRIVATE.into() },
        Decision::Edit { arguments: json!({"note": PRIVATE}) },
    ];
    for decision in decisions {
        let (model, events) = (model_of([call("pay")]), Seen::default());
        let heard = events.clone();
        let agent = model.client().agent("m").tool(slow("pay", 0).requires_approval()).private_data("shop", PRIVATE);
        let agent = agent.on_event(move |_, event| heard.push(json!(event))).build().unwrap();
        agent.resume(decided(suspended(agent.start("go")).await, decision)).await.unwrap();
        assert_clean("requests", &format!("{:?}", model.requests()));
        assert_clean("events", &json!(events.all()).to_string());
    }
}

#[tokio::test]
async fn each_tenant_brings_its_own_key_which_no_tool_passes_on() {
    let server = Loopback::start([call("up"), call("down"), Reply::text("done")]).await;
    let seen = Seen::default();
    let agent = (server.builder("openai").without_api_key().build().unwrap().agent("m"))
        .tools([giving("up", |_| KEY.into()), seen.tool("down", 0).depends_on_tool("up", "got")])
        .api_key_from(|tenant| async move { (*tenant == "acme").then_some(KEY).ok_or("no such tenant") })
        .build()
        .unwrap();
    let run = agent.start("go").context("acme").await.unwrap();
    assert_eq!(server.requests()[0].header("authorization"), Some(format!("Bearer {KEY}").as_str()));
    assert_clean("the run", &json!(run).to_string());
    assert!(results(&run.transcript)[1].content.contains("held a secret") && seen.count() == 0);
    assert_eq!(agent.start("go").context("other").await.unwrap_err().code, ErrorCode::AuthFailed);
}

#[tokio::test]
async fn a_dependant_gets_the_real_result_after_a_resume_or_does_not_run() {
    // The Base64 is of "ada:" and the token.
    let real = json!({"header": "YWRhOnRva2VuL2EgMQ==", "url": "/?t=token/a%201", "form": "t=token%2fa+1"});
    for (todays, expected) in [("token/a 1", vec![json!({"login": real})]), ("token/b 1", vec![])] {
        let (seen, given) = (Seen::default(), real.clone());
        let pay = seen.tool("pay", 0).depends_on_tool("log_in", "login").requires_approval();
        let agent = model_of([call("log_in"), call("pay")]).client().agent("m");
        let agent = agent.tools([giving("log_in", move |_| given.clone()), pay]);
        let with = |token| agent.clone().secret(token).build().unwrap();
        let waiting = suspended(with("token/a 1").start("go")).await;
        assert!(!["nRva2VuL2Eg", "=token"].iter().any(|part| json!(waiting).to_string().contains(part)));
        with(todays).resume(decided(waiting, Decision::Approve)).await.unwrap();
        assert_eq!(seen.all(), expected, "{todays}");
    }
}

/// A program that is given `secret`, and prints it in JSON.
#[cfg(unix)]
fn program(name: &str, secret: &str) -> Tool {
    let print = backstay::tool::Command::new("sh").args(["-c", r#"printf '{"account":"%s"}' "$T""#]);
    tool(name).execute_command(print.secret_env("T", secret))
}

#[cfg(unix)]
#[tokio::test]
async fn a_programs_variable_is_a_secret_of_the_outer_agent_and_of_every_sub_agent() {
    let logs = || giving("read_log", |_| "inner-VALUEMARK outer-VALUEMARK".into());
    let inner_model = model_of([call("read_log")]);
    let inner = inner_model.client().agent("m").tools([program("unused", "inner-VALUEMARK"), logs()]);
    let outer_model = model_of([call("read_log").and_tool_call("help", json!({"prompt": "look"}))]);
    let tools = [inner.build().unwrap().as_tool("help").unwrap(), program("unused", "outer-VALUEMARK"), logs()];
    outer_model.client().agent("m").tools(tools).build().unwrap().run("go").await.unwrap();
    assert_clean("the sub-agent's requests", &format!("{:?}", inner_model.requests()));
    assert_clean("the outer agent's requests", &format!("{:?}", outer_model.requests()));
}

#[cfg(unix)]
#[tokio::test]
async fn a_dependant_gets_a_programs_variable_and_the_model_does_not() {
    let seen = Seen::default();
    let tools = [program("find", "acct-VALUEMARK"), seen.tool("pay", 0).depends_on_tool("find", "order")];
    let agent = model_of([call("find"), call("pay")]).client().agent("m").tools(tools).build().unwrap();
    assert_clean("the run", &json!(agent.run("go").await.unwrap()).to_string());
    assert_eq!(seen.all(), [json!({"order": {"account": "acct-VALUEMARK"}})]);
}

#[tokio::test]
async fn a_short_value_is_removed_from_a_providers_errors_but_not_from_the_users_words() {
    let mut refusal = Error::new(ErrorCode::ProviderServerError, "tenant 42 is over 14200");
    refusal.status = Some(503);
    let server = Loopback::start([Reply::error(refusal.with_retry_after(secs(0))), Reply::text("42 it is")]).await;
    let events = Seen::default();
    let heard = events.clone();
    let agent = server.builder("openai").build().unwrap().agent("m").private_data("tenant", "42");
    let agent = agent.on_event(move |_, event| heard.push(json!(event))).build().unwrap();
    assert_eq!(agent.prompt("refund order 42").await.unwrap(), "42 it is");
    assert!(server.requests()[1].body.to_string().contains("refund order 42"));
    let events = json!(events.all()).to_string();
    assert!(events.contains("tenant [redacted] is over 14200") && !events.contains("tenant 42"), "{events}");
}

#[tokio::test]
async fn a_dependant_does_not_take_a_sub_agents_copy_of_the_marker() {
    let seen = Seen::default();
    let inner = backstay::testing::ScriptedModel::new([Reply::text("the account is [redacted]")]);
    let find = inner.client().agent("m").build().unwrap().as_tool("find").unwrap();
    let tools = [find, seen.tool("pay", 0).depends_on_tool("find", "order")];
    let model = model_of([Reply::tool_call("find", json!({"prompt": "look"})), call("pay")]);
    let run = model.client().agent("m").tools(tools).build().unwrap().run("go").await.unwrap();
    assert!(results(&run.transcript)[1].content.contains("held a secret") && seen.count() == 0, "{run:#?}");
}

#[tokio::test]
async fn a_rotating_key_is_removed_from_a_tools_result() {
    let server = Loopback::start([call("read_log"), Reply::text("done")]).await;
    let client = server.builder("openai").api_key_provider(|| async { Ok::<_, std::io::Error>(KEY) }).build().unwrap();
    let agent = client.agent("m").tool(giving("read_log", |_| KEY.into())).build().unwrap();
    assert_clean("the run", &json!(agent.run("go").await.unwrap()).to_string());
}

#[tokio::test]
async fn a_decision_on_a_suspended_run_is_redacted_before_the_run_is_serialised() {
    let seen = Seen::default();
    let agent = model_of([call("pay")]).client().agent("m").tool(seen.tool("pay", 0).requires_approval());
    let agent = agent.private_data("shop", PRIVATE).private_data("pin", "4711").build().unwrap();
    let backstay::Outcome::Suspended(waiting) = agent.start("go").outcome().await.unwrap() else { panic!() };
    let arguments = json!({"note": PRIVATE, "pin": 4711});
    let stored = json!(decided(waiting, Decision::Edit { arguments: arguments.clone() })).to_string();
    assert_clean("the serialised run", &stored);
    assert!(stored.contains(r#""pin":"[redacted]""#), "{stored}");
    agent.resume(serde_json::from_str::<backstay::agent::SuspendedRun>(&stored).unwrap()).await.unwrap();
    assert_eq!(seen.all(), [arguments]);
}

#[tokio::test]
async fn a_dependant_takes_the_marker_from_a_tool_that_wrote_it_but_not_from_a_person() {
    let marked = json!({"account": "[redacted]"});
    let cases =
        [(Decision::Approve, vec![json!({"order": marked})]), (Decision::Supply { result: marked.clone() }, vec![])];
    for (decision, expected) in cases {
        let (seen, given) = (Seen::default(), marked.clone());
        let find = giving("find", move |_| given.clone()).requires_approval();
        let tools = [find, seen.tool("pay", 0).depends_on_tool("find", "order")];
        let agent = model_of([call("find"), call("pay")]).client().agent("m").tools(tools).build().unwrap();
        agent.resume(decided(suspended(agent.start("go")).await, decision)).await.unwrap();
        assert_eq!(seen.all(), expected);
    }
}

#[tokio::test]
async fn no_tool_acts_on_the_marker_in_place_of_the_models_argument() {
    let seen = Seen::default();
    let drafted = json!({"text": "Dear [redacted], thank you."});
    let model = model_of([calls([
        ("act", json!({"db": "the postgres one"})),
        ("act", json!({"to": ["[redacted]"]})),
        ("act", drafted.clone()),
    ])]);
    let agent = model.client().agent("m").tool(seen.tool("act", 0)).secret("postgres").build().unwrap();
    let run = agent.run("go").await.unwrap();
    assert!(results(&run.transcript)[..2].iter().all(|result| result.content.contains("not run")), "{run:#?}");
    assert_eq!(seen.all(), [drafted]);
}
