//! What a tool's panic leaves on the real standard error and in the log of a process.

use backstay::testing::{Reply, ScriptedModel};
use backstay::{Tool, tool};
use serde_json::json;

use crate::support::{assert_has, is_child, own_process, results_in};

/// `Debug` spells the quotation mark and the combining accent in its own way.
const TOKEN: &str = "hush\"e\u{301}-4711";

fn log_in() -> Result<u32, String> {
    Err(format!("bad token {TOKEN}"))
}

async fn call(tool: Tool) {
    let model = ScriptedModel::new([Reply::tool_call("t", json!({})), Reply::text("done")]);
    let agent = model.client().agent("m").tool(tool).private_data("shop", TOKEN).build().unwrap();
    println!("the model read {}", results_in(&agent.run("go").await.unwrap().transcript)[0].content);
}

/// Standard output and standard error.
async fn output_of_child(backtrace: &str) -> [String; 2] {
    // An abort may leave a core file.
    let folder = tempfile::tempdir().unwrap();
    let output = own_process().current_dir(&folder).env("RUST_BACKTRACE", backtrace).output().await.unwrap();
    let both = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!both.concat().contains("hush"), "{both:#?}");
    both
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_secret_is_removed_and_the_rest_is_reported() {
    if is_child() {
        tracing_subscriber::fmt().init();
        call(tool("t").execute(|(): ()| async {
            tokio::task::yield_now().await;
            log_in().unwrap()
        }))
        .await;
        call(tool("t").execute(|(): ()| std::future::ready(log_in().unwrap()))).await;
        return call(tool("t").execute_blocking(|(): ()| Ok::<_, String>(log_in().unwrap()))).await;
    }
    let [log, stderr] = output_of_child("1").await;
    let lines_with =
        |text: &str, parts: &[&str]| text.lines().filter(|line| parts.iter().all(|it| line.contains(it))).count();
    for (text, parts) in [
        (&stderr, &["panicked at", file!()][..]),
        (&stderr, &["bad token [redacted]"]),
        (&stderr, &["stack backtrace"]),
        (&log, &["ERROR", "bad token [redacted]"]),
        (&log, &["the model read Error: it panicked", "bad token [redacted]"]),
    ] {
        assert_eq!(lines_with(text, parts), 3, "{parts:?} in {text}");
    }
}

#[tokio::test]
async fn the_applications_hook_gets_every_other_panic() {
    if is_child() {
        std::panic::set_hook(Box::new(|panic| eprintln!("own hook: {}", panic.payload_as_str().unwrap())));
        call(tool("t").execute(|(): ()| async { log_in().unwrap() })).await;
        call(tool("t").execute(|(): ()| async { assert!(TOKEN.is_empty(), "in a tool") })).await;
        return drop(std::panic::catch_unwind(|| panic!("elsewhere")));
    }
    let [_, stderr] = output_of_child("0").await;
    let hooked: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix("own hook: ")).collect();
    assert_eq!(hooked, ["in a tool", "elsewhere"]);
}

/// As under `panic = "abort"`, nothing runs after the hook.
#[tokio::test]
async fn a_panic_that_aborts_is_reported_without_the_secret() {
    extern "C" fn cannot_unwind() {
        log_in().unwrap();
    }
    if is_child() {
        return call(tool("t").execute(|(): ()| async { cannot_unwind() })).await;
    }
    let [stdout, stderr] = output_of_child("0").await;
    assert!(!stdout.contains("the model read"));
    assert_has(&stderr, "bad token [redacted]");
}

#[tokio::test]
async fn with_backstays_hook_off_the_applications_gets_a_secret_too() {
    if is_child() {
        backstay::tool::disable_panic_hook();
        let own = |panic: &std::panic::PanicHookInfo<'_>| {
            eprintln!("own hook: {}", panic.payload_as_str().unwrap().replace("hush", "****"));
        };
        std::panic::set_hook(Box::new(own));
        return call(tool("t").execute(|(): ()| async { log_in().unwrap() })).await;
    }
    let [stdout, stderr] = output_of_child("0").await;
    assert_has(&stdout, "bad token [redacted]");
    assert_has(&stderr, "bad token ****");
}
