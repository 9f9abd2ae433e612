use backstay::model::ResultStatus;
use backstay::tool;
use serde_json::{Value, json};

use crate::support::{assert_has, results};
use crate::{run, script};

const FOR_THE_MODEL: usize = 256 * 1024;

fn letters(count: usize) -> String {
    format!("head -c {count} /dev/zero | tr '\\0' a")
}

/// The results of `text` and of a tool that depends on it and gives the length of what it got.
async fn with_dependant(text: &str) -> Vec<backstay::model::ToolResult> {
    let measure = tool("measure")
        .depends_on_tool("script", "text")
        .execute_raw(|arguments: Value| async move { arguments["text"].as_str().map(str::len).ok_or("no text") });
    results(vec![script(text, ".".as_ref()), measure], &[("script", json!({})), ("measure", json!({}))]).await
}

#[tokio::test]
async fn a_long_result_is_cut_for_the_model_and_whole_for_a_dependant() {
    assert!(!run(&letters(FOR_THE_MODEL), json!({})).await.cut);
    let both = with_dependant(&letters(300_000)).await;
    assert!(both[0].cut && both[0].content.len() < FOR_THE_MODEL + 100);
    assert_has(&both[0].content, "only the start of a result of 300000 bytes");
    assert_eq!(both[1].content, "300000");
}

#[tokio::test]
async fn huge_output_is_dropped_as_it_is_read_and_fails_a_dependant() {
    let both = with_dependant("head -c 500000000 /dev/zero").await;
    assert_eq!((both[0].status, both[0].cut), (ResultStatus::Ok, true));
    assert_has(&both[0].content, "only the start of a result of over");
    assert_eq!(both[1].status, ResultStatus::Failed);
    #[cfg(target_os = "linux")]
    {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(kib < 250_000, "the peak was {kib} KiB");
    }
}

#[tokio::test]
async fn a_flood_on_standard_error_leaves_its_end() {
    let failed = run(&format!("{} >&2; echo the cause >&2; exit 1", letters(5_000_000)), json!({})).await;
    assert!(failed.content.ends_with("the cause") && failed.content.len() < 5000);
}

#[tokio::test]
async fn a_direct_run_never_gives_part_of_an_output_as_the_whole() {
    let command = crate::support::shell("head -c 17000000 /dev/zero", ".".as_ref());
    let outcome = command.run(&json!({})).await.map(|text| text.len());
    assert_has(&outcome.unwrap_err().to_string(), "over 16 MiB");
}

#[tokio::test]
async fn bytes_that_are_not_text_are_replaced() {
    assert_eq!(run(r"printf 'a\377b\r\n'", json!({})).await.content, "a\u{fffd}b");
}

#[tokio::test]
async fn echoed_private_data_is_hidden_from_the_model_and_whole_for_a_dependant() {
    let passed = crate::support::passed_on(script("cat", ".".as_ref()), "x4711").await;
    assert_eq!(passed, (r#"{"pin":"[redacted]"}"#.to_owned(), 5));
}

#[tokio::test]
async fn a_filter_that_outlives_the_program_gets_to_forward_its_output() {
    let late_filter = r#"mkfifo pipe; (read line < pipe; sleep 0.05; echo "$line") & exec > pipe; echo whole"#;
    assert_eq!(run(late_filter, json!({})).await.content, "whole");
}

#[tokio::test]
async fn a_slow_filter_is_waited_for() {
    let slow_filter = r#"mkfifo pipe; (echo half; sleep 2.5; cat) < pipe & exec > pipe; echo whole"#;
    let filtered = run(slow_filter, json!({})).await;
    assert_eq!((filtered.status, filtered.content.as_str()), (ResultStatus::Ok, "half\nwhole"));
}
