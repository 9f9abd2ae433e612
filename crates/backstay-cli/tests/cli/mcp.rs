use backstay::testing::{Loopback, Reply};
use rustix::process::Signal;
use serde_json::json;

use crate::signals::send;
use crate::support::{
    Project, agent_on, assert_contains, eventually, finish, has_ended, results_sent, run, shell_tool,
};

const RUN: [&str; 4] = ["run", "a", "go", "--json"];

/// Outlives its input, as a careless server does.
const SERVER: &str = concat!(
    include_str!("../../../backstay/tests/mcp/server.sh"),
    r#"
echo $$ > server
list() { answer '{"tools":[{"name":"read"},{"name":"wipe"}]}'; }
call() { say contents; }
finish() { sleep 600 & echo $! > helper; }
serve
"#
);

fn project(model: &Loopback, agent: &str, server: &str) -> Project {
    let section = "\n[mcp.files]\ncommand = ['sh', 'server.sh']\nprefix = 'files_'\n";
    let project = Project::with_manifest(agent_on(model) + "mcp = ['files']\n" + agent + section + server);
    project.write("server.sh", SERVER);
    project
}

#[tokio::test]
async fn a_servers_tools_run_under_the_manifests_policy() {
    let call = |name| Reply::tool_call(name, json!({}));
    let model = Loopback::start([call("files_read"), call("files_wipe")]).await;
    let project = project(&model, "", "approval = true\n[mcp.files.tools.files_read]\napproval = false");
    assert_eq!(project.run(&RUN).await.json(75)["pending"][0]["call"]["name"], "files_wipe");
    assert_eq!(results_sent(&model), ["contents"]);
    has_ended(&project, "server").await;
    has_ended(&project, "helper").await;
}

#[tokio::test]
async fn a_policy_for_a_tool_that_the_server_lacks_is_refused() {
    let model = Loopback::start([]).await;
    let project = project(&model, "", "[mcp.files.tools.wipe]\napproval = true");
    project.run(&["config", "--json"]).await.json(0);
    assert_eq!(project.read("server"), None);
    for arguments in [&RUN[..], &["config", "--strict", "--json"]] {
        assert_contains(&project.run(arguments).await.refusal(), &["[mcp.files]", "the nearest is `files_wipe`"]);
    }
}

#[tokio::test]
async fn a_command_may_depend_on_a_servers_tool() {
    let calls = Reply::tool_call("files_read", json!({})).and_tool_call("t", json!({}));
    let model = Loopback::start([calls, Reply::text("ok")]).await;
    let tool = format!("tools = ['t']{}depends_on = {{ file = 'files_read' }}", shell_tool("t", "cat"));
    let project = project(&model, &tool, "");
    project.run(&["config", "--json"]).await.json(0);
    project.run(&RUN).await.json(0);
    assert_eq!(results_sent(&model)[1], r#"{"file":"contents"}"#);
}

#[tokio::test]
async fn ctrl_c_ends_a_server_that_hangs_at_its_start() {
    let model = Loopback::start([]).await;
    let project = project(&model, "", "");
    project.write("server.sh", "echo $$ > new; mv new server; exec sleep 600");
    let child = project.command(&RUN).spawn().unwrap();
    eventually(|| project.read("server")).await;
    send(&child, Signal::INT);
    assert_eq!(finish(child).await.json(130)["error"]["code"], "Cancelled");
    has_ended(&project, "server").await;
}

#[tokio::test]
async fn the_agents_connect_timeout_bounds_a_server_that_never_shakes_hands() {
    let (model, silent) = (Loopback::start([]).await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    // Under the default connect_timeout, start_timeout would come first.
    let server = format!("\n[mcp.m]\nurl = 'https://{}'\nstart_timeout = '9s'", silent.local_addr().unwrap());
    for (variable, key, flags) in [
        ("50ms", "", &[][..]),
        ("1h", "connect_timeout = '50ms'", &[]),
        ("1h", "connect_timeout = '1h'", &["--connect-timeout", "50ms"]),
    ] {
        let project = Project::with_manifest(agent_on(&model) + "mcp = ['m']\n" + key + &server);
        let ran = run(project.command(&RUN).args(flags).env("BACKSTAY_CONNECT_TIMEOUT", variable)).await;
        assert_contains(&ran.stdout, &["[mcp.m]", "cannot be reached"]);
    }
}

#[tokio::test]
async fn a_read_only_tools_lost_answer_stops_no_run_unless_the_manifest_doubts_the_mark() {
    let list = r#"list() { answer '{"tools":[{"name":"read","annotations":{"readOnlyHint":true}}]}'; }"#;
    let server =
        format!("{}{list}; call() {{ exit 1; }}; serve", include_str!("../../../backstay/tests/mcp/server.sh"));
    for (setting, status) in [("", 0), ("trust_hints = false", 75), ("tools.files_read.idempotent = false", 75)] {
        let model = Loopback::from_fn(|request| match request.body["messages"].as_array().unwrap().len() {
            1 => Reply::tool_call("files_read", json!({})),
            _ => Reply::text("ok"),
        });
        let model = model.await;
        let project = project(&model, "", setting);
        project.write("server.sh", &server);
        assert_eq!(project.run(&RUN).await.status, status, "{setting}");
    }
}
