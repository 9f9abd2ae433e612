use backstay::model::ResultStatus;
use backstay::tool;
use backstay::tool::Command;
use serde_json::json;

use crate::run;
use crate::support::{assert_has, result, shell};

#[tokio::test]
async fn arguments_arrive_as_json_on_standard_input_and_stay_text() {
    let arguments = json!({"note": "$(exit 1); `é` \"\n"});
    let echoed = run("cat", arguments.clone()).await;
    assert_eq!((echoed.status, echoed.content), (ResultStatus::Ok, arguments.to_string()));
}

#[tokio::test]
async fn a_failure_quotes_the_status_and_standard_error_or_else_the_output() {
    let failed = run("echo half; echo no such order >&2; exit 3", json!({})).await;
    assert_eq!(failed.status, ResultStatus::Failed);
    assert_has(&failed.content, "exit status: 3: no such order");
    assert_has(&run("echo sold out; exit 1", json!({})).await.content, "exit status: 1: sold out");
}

#[tokio::test]
async fn arguments_and_variables_of_any_form_arrive_as_given() {
    let arguments = ["", "two words", "$HOME", "*", "a'b\"c\n;"];
    let printed = Command::new("printf").args(["[%s]"]).args(arguments).run(&json!({})).await.unwrap();
    assert_eq!(printed, arguments.map(|argument| format!("[{argument}]")).concat());
    for name in ["MODE", "app.mode", "PWD"] {
        let variables = Command::new("env").env(name, "/").current_dir("/").run(&json!({})).await.unwrap();
        assert!(variables.lines().any(|line| line == format!("{name}=/")), "{variables}");
        assert_eq!(variables.lines().any(|line| line.starts_with("PWD=")), name == "PWD");
    }
}

#[tokio::test]
async fn a_missing_program_or_folder_is_named() {
    let call = |command| result(vec![tool("t").execute_command(command)], "t", json!({}));
    let missing = call(Command::new("no-such-program-here")).await;
    assert_eq!(missing.status, ResultStatus::Failed);
    assert_has(&missing.content, "cannot start \"no-such-program-here\"");
    assert_has(&call(Command::new("sh").current_dir("/no/such/folder")).await.content, "/no/such/folder");
}

#[tokio::test]
async fn a_relative_program_is_found_in_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("sh")).unwrap();
    let command = Command::new("./sh").args(["-c", "ls"]).current_dir(folder.path());
    assert_eq!(result(vec![tool("t").execute_command(command)], "t", json!({})).await.content, "sh");
}

#[tokio::test]
async fn only_allowed_and_configured_variables_are_passed() {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some(), "the test needs a variable to withhold");
    let command = Command::new("env").env("REGION", "eu");
    let seen = result(vec![tool("t").execute_command(command)], "t", json!({})).await.content;
    assert!(!seen.contains("CARGO_MANIFEST_DIR") && !seen.contains("redacted"), "{seen}");
    for expected in ["PATH=", "REGION=eu", "BACKSTAY_RUN_ID=", "BACKSTAY_IDEMPOTENCY_KEY="] {
        assert_has(&seen, expected);
    }
}

#[tokio::test]
async fn a_credential_in_a_variable_is_not_echoed() {
    for (ending, stream) in [("", ""), ("; exit 1", ""), ("; exit 1", ">&2")] {
        let command = shell(&format!("echo $SHOP_TOKEN $PIN $ROOT {stream}{ending}"), ".".as_ref())
            .env("SHOP_TOKEN", "shop-0123456789abcdef")
            .secret_env("PIN", "4711")
            .env("ROOT", "/srv/shop/orders");
        assert!(!format!("{command:?}").contains("4711"));
        let said = result(vec![tool("t").execute_command(command)], "t", json!({})).await.content;
        assert_has(&said, "[redacted] [redacted] /srv/shop/orders");
    }
}

#[tokio::test]
async fn input_larger_than_a_pipe_may_be_ignored_or_read_late() {
    let large = json!({"text": "x".repeat(1 << 20)});
    assert_eq!(run("echo fine", large.clone()).await.content, "fine");
    let late = run("head -c 200000 /dev/zero >&2; head -c 200000 /dev/zero; wc -c", large.clone()).await;
    assert!(late.content.ends_with(&(large.to_string().len() + 1).to_string()));
}

#[tokio::test]
async fn a_short_password_is_not_echoed_but_a_placeholder_key_is() {
    let command =
        shell("echo $DB_PASSWORD $API_KEY", ".".as_ref()).env("DB_PASSWORD", "s3cr3t").env("API_KEY", "ollama");
    assert_eq!(command.run(&json!({})).await.unwrap(), "[redacted] ollama");
}

#[tokio::test]
async fn a_credential_is_not_echoed_in_base64() {
    let wrapped = shell(r#"printf %s "$LONG" | base64"#, ".".as_ref()).secret_env("LONG", "0123456789".repeat(15));
    assert_eq!(wrapped.run(&json!({})).await.unwrap(), "[redacted]");

    let script = r#"for user in ada: adam: adela:; do printf %s "$user$SHOP_TOKEN" | base64; done"#;
    let command = shell(script, ".".as_ref()).env("SHOP_TOKEN", "shop-0123456789abcdef");
    let said = command.run(&json!({})).await.unwrap();
    assert_eq!(said, "YWRhOn[redacted]g==\nYWRhbTp[redacted]Y=\nYWRlbGE6[redacted]");
}
