//! Every value from a variable stays out of the output, the store and the model's requests.

use backstay::testing::{Loopback, Reply};
use backstay::{Error, ErrorCode};
use serde_json::json;

use crate::support::{Project, Ran, agent_on, assert_contains, results_sent, run, shell_tool};

const RUN: [&str; 6] = ["run", "a", "go", "--json", "--run-id", "r"];

/// Each secret here holds this, which no encoding changes.
const MARK: &str = "SECRETMARK";

fn call(tool: &str) -> Reply {
    Reply::tool_call(tool, json!({}))
}

#[track_caller]
fn assert_nowhere(project: &Project, server: &Loopback, ran: &[Ran]) {
    let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
    assert!(!format!("{ran:?} {bodies:?}").contains(MARK), "{ran:#?} {bodies:#?}");
    for file in project.path(".backstay").read_dir().unwrap() {
        let path = file.unwrap().path();
        assert!(!String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(MARK), "{path:?}");
    }
}

#[tokio::test]
async fn one_tool_shows_no_variable_of_another_tool_a_hook_a_header_or_a_proxy() {
    let server = Loopback::start([call("read_log"), Reply::text("ok")]).await;
    let manifest = agent_on(&server)
        + "tools = ['read_log', 'pay']\nheaders_from = { X-Gateway = 'HEADER' }"
        + &shell_tool("read_log", "cat app.log")
        + &shell_tool("pay", "true")
        + "env_from = { A = 'PEM', B = 'DATABASE' }\n"
        + "[jobs.j]\nagent = 'a'\nprompt = 'go'\nevery = '1h'\non_error = ['true']\nenv_from = { A = 'HOOK' }";
    let project = Project::with_manifest(manifest);
    project.write("app.log", "gw-SECRETMARK pem+SECRETMARK db@SECRETMARK hook/a%20SECRETMARK px-SECRETMARK");
    let variables = [
        ("HEADER", "gw-SECRETMARK"),
        ("PEM", "BEGIN\npem+SECRETMARK\nEND\n"),
        ("DATABASE", "postgres://ada:db%40SECRETMARK@db/shop"),
        ("HOOK", " hook/a SECRETMARK\n"),
        ("HTTPS_PROXY", "http://ada:px-SECRETMARK@127.0.0.1:1"),
    ];
    let ran = run(project.command(&RUN).envs(variables)).await;
    ran.json(0);
    assert_eq!(results_sent(&server), [["[redacted]"; 5].join(" ")]);
    assert_nowhere(&project, &server, &[ran]);
}

#[tokio::test]
async fn a_providers_error_shows_no_header_from_a_variable_however_short() {
    let mut refusal = Error::new(ErrorCode::InvalidRequest, "no gw-SECRETMARK for tenant 42 of 14200");
    refusal.status = Some(400);
    let server = Loopback::start([Reply::error(refusal)]).await;
    let project = Project::with_manifest(agent_on(&server) + "headers_from = { X-Gateway = 'G', X-Tenant = 'T' }");
    let ran = run(project.command(&RUN).envs([("G", "gw-SECRETMARK"), ("T", "42")])).await;
    assert_contains(&ran.json(1).to_string(), &["no [redacted] for tenant [redacted] of 14200"]);
    assert_nowhere(&project, &server, &[ran]);
}

#[tokio::test]
async fn a_dependant_in_another_process_gets_the_real_data_or_fails() {
    let real = r#"{"order":{"account":"acct-SECRETMARK","tenant":42,"cents":14200}}"#;
    for (tenant, paid) in [("42", Some(format!("{real}\n"))), ("43", None)] {
        let server = Loopback::start([call("find"), call("pay"), Reply::text("ok")]).await;
        let manifest = agent_on(&server)
            + "tools = ['find', 'pay']"
            + &shell_tool("find", r#"printf '{"account":"%s","tenant":%s,"cents":14200}' "$A" "$T""#)
            + "env_from = { A = 'ACCOUNT', T = 'TENANT' }"
            + &shell_tool("pay", "cat > paid")
            + "depends_on = { order = 'find' }\napproval = true";
        let project = Project::with_manifest(manifest);
        let variables = |tenant| {
            [
                ("ACCOUNT", "acct-SECRETMARK"),
                ("TENANT", tenant),
                ("OPENAI_COMPATIBLE_API_KEY", "sk-0123456789abcdefghij"),
            ]
        };
        let waited = run(project.command(&RUN).envs(variables("42"))).await;
        assert_eq!(results_sent(&server), [r#"{"account":"[redacted]","tenant":"[redacted]","cents":14200}"#]);
        let approved = project.run(&["runs", "approve", "r"]).await;
        let resumed = run(project.command(&["runs", "resume", "r", "--json"]).envs(variables(tenant))).await;
        resumed.json(0);
        assert_eq!(project.read("paid"), paid);
        assert_nowhere(&project, &server, &[waited, approved, resumed]);
    }
}

#[tokio::test]
async fn a_secret_typed_into_a_decision_is_neither_stored_nor_echoed() {
    let edit = r#"{"note":"use t-SECRETMARK"}"#;
    for (decision, paid) in [
        (["deny", "--reason", "not with t-SECRETMARK"], None),
        (["approve", "--arguments", edit], Some(format!("{edit}\n"))),
    ] {
        let server = Loopback::start([call("pay"), Reply::text("ok")]).await;
        let pay = shell_tool("pay", "cat > paid") + "approval = true\nenv_from = { T = 'TOKEN' }";
        let project = Project::with_manifest(agent_on(&server) + "tools = ['pay']" + &pay);
        let with_token = async |words: &[&str]| run(project.command(words).env("TOKEN", "t-SECRETMARK")).await;
        with_token(&RUN).await.json(75);

        let refused = with_token(&["runs", "approve", "r", "--arguments", r#"{"id":"t-SECRETMARK"}"#]).await;
        assert_contains(&refused.stderr, &["does not fit"]);
        let decided = with_token(&["runs", decision[0], "r", decision[1], decision[2]]).await;
        assert_contains(&decided.stdout, &["[redacted]"]);
        assert_nowhere(&project, &server, &[refused, decided]);

        let resumed = with_token(&["runs", "resume", "r"]).await;
        assert_eq!(project.read("paid"), paid);
        assert_nowhere(&project, &server, &[resumed]);
    }
}

#[test]
fn a_usage_error_shows_a_misplaced_url_without_its_password() {
    let urls = [
        ("postgres://shop:hunter22@127.0.0.1/orders", "'postgres://shop@127.0.0.1/orders'"),
        ("postgres://127.0.0.1/orders?password=hunter22", "'postgres://127.0.0.1/orders'"),
        ("postgres://shop:hunter22/x@127.0.0.1/orders", "'URL'"),
    ];
    for (url, shown) in urls {
        let as_value = format!("--limit={url}");
        for words in [vec![url], vec![url, "--json"], vec![&as_value]] {
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_backstay"));
            let output = command.args(["runs", "list"]).args(&words).output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert_eq!(output.status.code(), Some(2), "{text}");
            assert!(text.contains(shown) && !text.contains("hunter22"), "{text}");
        }
    }
}
