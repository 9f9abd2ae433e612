//! The dashboard in Chromium. `scripts/live/dashboard.sh` runs this, and the tests are in `scripts/live/dashboard/`.
#![cfg(unix)]
#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used)]

#[test]
#[ignore = "needs Chromium, Node.js and playwright-core"]
fn the_dashboard_works_in_chromium() {
    let tests = std::env::var("DASHBOARD_TESTS").expect("run scripts/live/dashboard.sh");
    let mut node = std::process::Command::new("node");
    node.args(["--test-reporter=spec", &tests]).env("BACKSTAY", env!("CARGO_BIN_EXE_backstay"));
    assert!(node.status().unwrap().success());
}
