use backstay::testing::{Loopback, Reply};
use rustix::process::Signal;
use serde_json::json;

use crate::signals::send;
use crate::support::{Project, agent_on, assert_contains, eventually, finish, has_ended, results_sent, shell_tool};

const RUN: [&str; 4] = ["run", "a", "go", "--json"];

/// Outlives its input, as a careless server does.
const SERVER: &str = r#"
echo $$ > server
while IFS= read -r line; do
  id=${line#*\"id\":}; id=${id%%,*}
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *tools/list*) reply='"result":{"tools":[{"name":"read","inputSchema":{"type":"object"}},{"name":"wipe","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) reply='"result":{"content":[{"type":"text","text":"contents"}]}' ;;
    *'"id"'*) reply='"error":{"code":-32601,"message":"no such method"}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$reply}"
done
sleep 600 &
echo $! > helper
"#;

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
