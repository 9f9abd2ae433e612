use backstay::testing::{Loopback, Reply};
use serde_json::{Value, json};

use crate::support::{Project, agent_on, assert_contains, results_sent, run, shell_tool};

const RUN: [&str; 4] = ["run", "a", "go", "--json"];

#[tokio::test]
async fn a_tool_runs_in_the_manifests_folder_with_few_variables() {
    let server = Loopback::start([Reply::tool_call("t", json!({})), Reply::text("ok")]).await;
    let tool = shell_tool("t", r#"cat note; echo " $PLAIN ${#GIVEN} ${OPENAI_API_KEY:-none} $BACKSTAY_RUN_ID""#);
    let project = Project::new();
    let variables = "env = { PLAIN = 'plain' }\nenv_from = { GIVEN = 'SOURCE' }";
    project.write("sub/backstay.toml", agent_on(&server) + "tools = ['t']" + &tool + variables);
    project.write("sub/note", "here");
    let mut command = project.command(&RUN);
    command.args(["-c", "sub/backstay.toml", "--run-id", "r1"]).envs([("SOURCE", "given"), ("OPENAI_API_KEY", "key")]);
    run(&mut command).await.json(0);
    assert_eq!(results_sent(&server), ["here plain 5 none r1"]);
}

#[tokio::test]
async fn a_dependant_gets_its_paired_upstream_and_a_secret_that_nobody_else_sees() {
    let calls = Reply::tool_call("find", json!({"id": 1})).and_tool_call("find", json!({"id": 2}));
    let server = Loopback::start([calls.and_tool_call("refund", json!({"number": 1})), Reply::text("ok")]).await;
    let refund = "[tools.refund]\ncommand = ['tee', 'refunded']\n\
                  parameters = { type = 'object', properties = { number = { type = 'integer' } } }\n\
                  depends_on = { order = 'find' }\npair = { find = { number = 'id' } }\n\
                  private_data = { token = 'SHOP_TOKEN' }";
    let project =
        Project::with_manifest(agent_on(&server) + "tools = ['find', 'refund']" + &shell_tool("find", "cat") + refund);

    assert_contains(&project.run(&RUN).await.refusal(), &["SHOP_TOKEN"]);
    let ran = run(project.command(&RUN).env("SHOP_TOKEN", "hunter-2027")).await;
    ran.json(0);
    let received: Value = serde_json::from_str(&project.read("refunded").unwrap()).unwrap();
    assert_eq!(received, json!({"number": 1, "order": {"id": 1}, "token": "hunter-2027"}));
    let bodies: Vec<_> = server.requests().into_iter().map(|request| request.body).collect();
    assert!(!format!("{ran:?} {bodies:?}").contains("hunter"));
}

#[tokio::test]
async fn after_with_latest_orders_calls_that_share_no_argument() {
    let calls = Reply::tool_call("second", json!({"id": 2})).and_tool_call("first", json!({"id": 1}));
    let server = Loopback::start([calls, Reply::text("ok")]).await;
    let tools = shell_tool("first", "sleep 0.1; echo done > first") + &shell_tool("second", "cat first");
    let order = "after = ['first']\npair = { first = 'latest' }";
    Project::with_manifest(agent_on(&server) + "tools = ['first', 'second']" + &tools + order).run(&RUN).await.json(0);
    assert_eq!(results_sent(&server)[0], "done");
}

#[tokio::test]
async fn without_a_terminal_a_call_that_needs_approval_does_not_run() {
    let small = "approval_unless = { required = ['id'], properties = { id = { maximum = 5 } } }";
    for (policy, arguments, runs) in [
        ("approval = true", json!({"id": 1}), false),
        (small, json!({"id": 5}), true),
        (small, json!({"id": 6}), false),
        (small, json!({}), false),
    ] {
        let server = Loopback::start([Reply::tool_call("pay", arguments), Reply::text("ok")]).await.allow_unused();
        let project =
            Project::with_manifest(agent_on(&server) + "tools = ['pay']" + &shell_tool("pay", "cat > paid") + policy);
        project.write("yes", "y\n");
        let ran = run(project.command(&RUN).stdin(std::fs::File::open(project.path("yes")).unwrap())).await;
        assert_eq!((ran.status == 0, project.read("paid").is_some()), (runs, runs), "{ran:?}");
        if !runs {
            assert_eq!(ran.json(75)["pending"][0]["call"]["name"], "pay");
        }
    }
}

#[tokio::test]
async fn an_agent_is_anothers_tool() {
    let asking = Reply::tool_call("expert", json!({"prompt": "dig"}));
    let replies = [asking, Reply::tool_call("t", json!({})), Reply::text("gold"), Reply::text("ok")];
    let server = Loopback::start(replies).await;
    let inner = agent_on(&server).replace("agents.a", "agents.inner") + "tools = ['t']" + &shell_tool("t", "cat");
    let manifest = agent_on(&server) + "tools = ['expert']\n[tools.expert]\nagent = 'inner'\n" + &inner;
    let ran = Project::with_manifest(manifest).run(&RUN).await;
    assert_eq!(ran.json(0)["usage"]["input_tokens"], 40);
    assert_eq!(results_sent(&server), ["gold"]);
    assert_contains(&ran.stderr, &["→ expert", "  inner: → t"]);
}
