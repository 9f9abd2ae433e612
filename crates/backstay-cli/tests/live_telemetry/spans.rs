use backstay::Usage;
use backstay::testing::{Loopback, Reply};
use serde_json::json;

use crate::collector::{Collector, attributes};
use crate::served::{JOB, Served};
use crate::support::{Project, agent_on, ask, assert_contains, run, shell_tool};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const KEY: (&str, &str) = ("OPENAI_COMPATIBLE_API_KEY", Loopback::KEY);

#[tokio::test]
async fn a_durable_run_is_one_tree_with_no_key_or_content() {
    let server = Loopback::start([
        Reply::status(503),
        Reply::tool_call("look", json!({"id": 1})).usage(Usage::new(7, 3)),
        Reply::tool_call("helper", json!({"prompt": "confidential"})),
        Reply::text("confidential"),
        Reply::text("confidential"),
    ]);
    let (server, collector) = (server.await, Collector::start().await);
    let helper = agent_on(&server).replace("agents.a", "agents.b") + "[tools.helper]\ndescription = 'B'\nagent = 'b'\n";
    let look = shell_tool("look", "echo confidential; exit 1");
    let settings = "tools = ['look', 'helper']\ntool_error_policy = 'continue'\n";
    let project = Project::with_manifest([&agent_on(&server), settings, &look, &helper].concat());
    let mut command = project.command(&["run", "a", "confidential", "--run-id", "r1", "--json"]);
    run(command.envs([KEY, (ENDPOINT, &collector.url), ("OTEL_EXPORTER_OTLP_HEADERS", "tenant=7")])).await.json(0);

    let expected = [
        "invoke_agent a",
        "invoke_agent a > chat m",
        "invoke_agent a > chat m",
        "invoke_agent a > chat m",
        "invoke_agent a > execute_tool helper",
        "invoke_agent a > execute_tool helper > invoke_agent b",
        "invoke_agent a > execute_tool helper > invoke_agent b > chat m",
        "invoke_agent a > execute_tool look",
    ];
    assert_eq!(collector.tree(), expected);
    let (chat, look) = (collector.span("chat m"), collector.span("execute_tool look"));
    let expected = json!({
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai-compatible",
        "gen_ai.request.model": "m",
        "gen_ai.response.finish_reasons": ["tool_calls"],
        "gen_ai.usage.input_tokens": 7,
        "gen_ai.usage.output_tokens": 3,
        "backstay.attempts": 2,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&attributes(&chat.attributes)[name], value, "{name}");
    }
    assert_eq!((chat.kind().as_str_name(), chat.events[0].name.as_str()), ("SPAN_KIND_CLIENT", "retrying"));
    assert_eq!(attributes(&look.attributes)["error.type"], "ToolExecutionFailed");
    assert_eq!(look.status.unwrap().code().as_str_name(), "STATUS_CODE_ERROR");
    assert_eq!(attributes(&collector.span("invoke_agent a").attributes)["backstay.run.id"], "r1");
    assert_eq!(attributes(&collector.resources()[0].resource.as_ref().unwrap().attributes)["service.name"], "backstay");
    assert_eq!(collector.received.lock().unwrap()[0].0["tenant"], "7");
    assert!(!collector.holds("confidential") && !collector.holds(Loopback::KEY));
}

#[tokio::test]
async fn a_stream_has_its_content_when_asked_but_never_the_key() {
    let (server, collector) = (Loopback::start([Reply::text("the answer")]).await, Collector::start().await);
    let project = Project::new();
    let mut command = ask(&project, &server, &["--stream", "--json", &format!("the question {}", Loopback::KEY)]);
    let content = ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    run(command.envs([KEY, content, (ENDPOINT, &collector.url), ("OTEL_SERVICE_NAME", "shop")])).await.json(0);
    assert_eq!(collector.tree(), ["chat m"]);
    assert!(collector.holds("the question") && collector.holds("the answer") && !collector.holds(Loopback::KEY));
    assert_eq!(attributes(&collector.resources()[0].resource.as_ref().unwrap().attributes)["service.name"], "shop");
}

#[tokio::test]
async fn embeddings_rows_and_fires_are_exported_too() {
    let replies = [Reply::embeddings([vec![1.0]]), Reply::text("1"), Reply::text("2"), Reply::status(400)];
    let (server, collector) = (Loopback::start(replies).await, Collector::start().await);
    let (project, url) = (Project::with_manifest(agent_on(&server) + JOB), server.url());
    project.write("in.csv", "text\n1\n2\n");
    let embed = ["embed", "--provider", "openai-compatible", "--model", "e", "--base-url", &url, "x", "--json"];
    for arguments in [&embed[..], &["batch", "a", "in.csv", "--prompt", "{text}", "--out", "out", "--json"]] {
        run(project.command(arguments).env(ENDPOINT, &collector.url)).await.json(0);
    }
    let served = Served::start(&project, &[(ENDPOINT, &collector.url)]).await;
    project.run(&["jobs", "trigger", "j"]).await;
    served.scrape_with(r#"event="failed""#).await;
    assert_eq!(served.stop().await.status, 0);
    let (row, call) = ("invoke_agent a", "invoke_agent a > chat m");
    let fire = ["fire", "fire > invoke_agent a", "fire > invoke_agent a > chat m"];
    assert_eq!(collector.tree(), [&["embeddings e"][..], &fire, &[row, row, call, call]].concat());
    assert!(!collector.holds("confidential"));
}

#[tokio::test]
async fn trouble_with_the_collector_is_told_and_fails_no_work() {
    let (server, collector) = (Loopback::from_fn(|_| Reply::text("a")).await, Collector::start().await);
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (project, silent_url) = (Project::new(), format!("http://{}", silent.local_addr().unwrap()));
    let cases = [
        ((ENDPOINT, silent_url.as_str()), "spans may be lost"),
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), "must be http/protobuf"),
        (("OTEL_SDK_DISABLED", "TRUE"), ""),
        (("OTEL_TRACES_EXPORTER", "none"), ""),
        (("OTEL_TRACES_SAMPLER", "always_off"), ""),
    ];
    for (variable, warning) in cases {
        // Without its own bound, the exit would wait for this one.
        let variables = [(ENDPOINT, collector.url.as_str()), ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"), variable];
        let ran = run(ask(&project, &server, &["--json", "q"]).envs(variables)).await;
        assert_eq!(ran.json(0)["output_text"], "a");
        assert_contains(&ran.stderr, &[warning]);
        assert_eq!(collector.tree(), [""; 0]);
    }
}
