use std::process::Stdio;

use backstay::Usage;
use backstay::testing::{Loopback, Reply};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::served::{JOB, Served};
use crate::support::{Project, agent_on, assert_contains, finish, shell_tool};

/// One fire meets every kind of trouble, and ends waiting. Another fails.
async fn scrape_after_trouble() -> String {
    let down = Loopback::from_fn(|_| Reply::status(503)).await;
    let asks_for = |tool| Reply::tool_call(tool, json!({})).usage(Usage::new(1000, 500));
    let up = Loopback::start([asks_for("made_up"), asks_for("slow"), asks_for("refund"), Reply::status(400)]).await;
    let fallback = format!("provider = 'openai-compatible', base_url = '{}', model = 'b\"2'", up.url());
    let manifest = [
        agent_on(&down),
        "tools = ['slow', 'refund']\ntool_error_policy = 'continue'\nmax_retries = 1\n".into(),
        "breaker = { failures = 2, cooldown = '1h' }\n".into(),
        format!("fallbacks = [{{ {fallback}, price = {{ input = 125, output = 250 }} }}]\n"),
        shell_tool("slow", "sleep 600") + "timeout = '100ms'\nidempotent = true\n",
        shell_tool("refund", "true") + "approval = true\n",
        JOB.into(),
        JOB.replace("jobs.j", "jobs.k"),
    ];
    let project = Project::with_manifest(manifest.concat());
    let served = Served::start(&project, &[]).await;
    project.run(&["jobs", "trigger", "j"]).await;
    served.scrape_with(r#"event="waiting""#).await;
    project.run(&["jobs", "trigger", "k"]).await;
    let scrape = served.scrape_with(r#"event="failed""#).await;
    // The library's own warning.
    assert_contains(&served.stop().await.stderr, &["circuit breaker changed"]);
    scrape
}

#[tokio::test]
async fn a_scrape_counts_what_happened() {
    let scrape = scrape_after_trouble().await;
    let (down, up) = (r#"provider="openai-compatible",model="m""#, r#"provider="openai-compatible",model="b\"2""#);
    for sample in [
        format!("calls_total{{{up}}} 4"),
        format!("call_duration_seconds_count{{{up}}} 4"),
        format!(r#"call_errors_total{{{up},code="InvalidRequest"}} 1"#),
        format!(r#"retries_total{{{down},code="ProviderServerError"}} 1"#),
        format!(r#"failovers_total{{{down},code="ProviderServerError"}} 4"#),
        format!("breaker_state{{{down}}} 2"),
        format!("breaker_state{{{up}}} 0"),
        format!(r#"tokens_total{{{up},kind="input"}} 3000"#),
        format!(r#"tokens_total{{{up},kind="output"}} 1500"#),
        format!("cost_usd_total{{{up}}} 0.75"),
        r#"timeouts_total{bound="tool_execution_timeout",scope="tool"} 1"#.into(),
        r#"tool_calls_total{tool="other",status="failed"} 1"#.into(),
        r#"tool_calls_total{tool="slow",status="unknown"} 1"#.into(),
        r#"runs_total{agent="a",status="waiting"} 1"#.into(),
        r#"run_errors_total{agent="a",code="InvalidRequest"} 1"#.into(),
        r#"unfinished_runs{status="waiting"} 1"#.into(),
        r#"job_lateness_seconds_count{job_name="j"} 1"#.into(),
        "store_up 1".into(),
    ] {
        assert_contains(&scrape, &[&format!("\nbackstay_{sample}\n")]);
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_a_scrape() {
    let lint = async |text: &str| {
        let mut promtool = tokio::process::Command::new("promtool");
        promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = promtool.spawn().unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
        finish(child).await
    };
    let scrape = scrape_after_trouble().await;
    let ran = lint(&scrape).await;
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""), "{scrape}");
    assert_ne!(lint(&scrape.replace("calls_total", "calls")).await.status, 0, "it would accept anything");
}
