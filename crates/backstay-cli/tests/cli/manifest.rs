use backstay::testing::{Loopback, Reply};
use serde_json::{Value, json};

use crate::support::{Project, agent_on, assert_contains, run};

const AGENT: &str = "[agents.a]\nprovider = \"ollama\"\nmodel = \"m\"\n";

async fn refusal(manifest: &str) -> String {
    Project::with_manifest(manifest).run(&["config", "--json"]).await.refusal()
}

fn bound<'a>(report: &'a Value, name: &str) -> (f64, &'a str) {
    let bounds = report["agents"][0]["bounds"].as_array().unwrap();
    let bound = bounds.iter().find(|bound| bound["name"] == name).unwrap();
    (bound["secs"].as_f64().unwrap(), bound["source"].as_str().unwrap())
}

#[tokio::test]
async fn config_gives_each_bound_and_its_source() {
    let project = Project::with_manifest(format!("{AGENT}timeout = \"90s\"\napproval_timeout = 3600"));
    let variables = [("BACKSTAY_TIMEOUT", "1"), ("BACKSTAY_STALL_TIMEOUT", "2m"), ("BACKSTAY_MAX_RETRIES", "5")];
    let report = run(project.command(&["config", "--json"]).envs(variables)).await.json(0);
    assert_eq!(bound(&report, "timeout"), (90.0, "agent"));
    assert_eq!(bound(&report, "approval_timeout"), (3600.0, "agent"));
    assert_eq!(bound(&report, "stall_timeout"), (120.0, "environment"));
    assert_eq!(bound(&report, "connect_timeout"), (10.0, "default"));

    let text = run(project.command(&["config"]).envs(variables)).await.stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&text, &["timeout 1m 30s manifest", "2m BACKSTAY_STALL_TIMEOUT", "5 BACKSTAY_MAX_RETRIES"]);
}

#[tokio::test]
async fn a_bad_variable_is_named() {
    let project = Project::with_manifest(AGENT);
    let ran = run(project.command(&["config", "--json"]).env("BACKSTAY_TIMEOUT", "soon")).await;
    assert_contains(&ran.refusal(), &["BACKSTAY_TIMEOUT"]);
}

#[tokio::test]
async fn an_unknown_key_gives_its_line_and_the_nearest_key() {
    for (addition, line, key, nearest) in [
        ("max_step = 3", 4, "`max_step` in [agents.a]", "max_steps"),
        ("Temperature = 1", 4, "`Temperature` in [agents.a]", "temperature"),
        ("total_timeout = 1", 4, "`total_timeout` in [agents.a]", "total_execution_timeout"),
        ("budget = { token = 1 }", 4, "`token` in [agents.a.budget]", "tokens"),
        ("fallbacks = [\n{ provider = 'ollama', modle = 'm' }]", 5, "`modle` in [agents.a.fallbacks]", "model"),
        ("[tools.t]\ncommand = ['x']\naproval = true", 6, "`aproval` in [tools.t]", "approval"),
        ("[mcp.s]\ncomand = ['x']", 5, "`comand` in [mcp.s]", "command"),
        ("\n[agent.b]", 5, "`agent`", "agents"),
    ] {
        let expected = format!("backstay.toml, line {line}: unknown key {key}; the nearest known key is `{nearest}`");
        assert_eq!(refusal(&format!("{AGENT}{addition}")).await, expected);
    }
}

#[tokio::test]
async fn a_bad_value_gives_its_line_and_the_cause() {
    for (addition, parts) in [
        ("timeout = \"soon\"", ["line 4: agents.a.timeout", "not a duration"]),
        ("timeout = 0", ["line 4: agents.a.timeout", "above zero"]),
        ("max_steps = -1", ["line 4: agents.a.max_steps", "above zero"]),
        ("max_steps = 99999999999", ["line 4: agents.a.max_steps", "too large"]),
        ("temperature = 3", ["line 4: agents.a.temperature", "0 to 2"]),
        ("tool_error_policy = \"stop\"", ["line 4", "\"continue\", \"fail_fast\""]),
        ("tools = [\"refnud\"]\n[tools.refund]\ncommand = [\"x\"]", ["line 4", "the nearest is `refund`"]),
        ("instructions_file = \"gone.md\"", ["line 4", "gone.md"]),
        ("price = { input = 1 }", ["line 4", "`output` is missing"]),
        ("[tools.t]\ncommand = \"ls -l\"", ["line 5", "no shell"]),
        ("[tools.t]\ncommand = [\"x\"]\nparameters = { type = \"thing\" }", ["line 6", "JSON Schema"]),
        ("[tools.t]\ncommand = [\"x\"]\napproval = \"yes\"", ["line 6", "boolean"]),
        ("[tools.t]\ndescription = \"x\"", ["line 4", "`command` is missing in [tools.t]"]),
        ("[mcp.s]\ncommand = [\"x\"]\nurl = \"u\"", ["line 6", "not both"]),
        ("model = \"again\"", ["line 4", "duplicate"]),
        ("\ninstructions = \"open", ["line 5", "string"]),
    ] {
        assert_contains(&refusal(&format!("{AGENT}{addition}")).await, &parts);
    }
}

#[tokio::test]
async fn all_problems_come_at_once() {
    let message = refusal("[agents.a]\nprovider = 'opnai'\ntimeout = 'x'\ncolour = 1\n").await;
    let lines: Vec<_> = message.lines().map(|problem| problem.split(':').next().unwrap()).collect();
    assert_eq!(lines, [1, 2, 3, 4].map(|line| format!("backstay.toml, line {line}")), "{message}");
}

#[tokio::test]
async fn what_only_building_shows_is_found_too() {
    let tools = "[tools.x]\ncommand = ['x']\nafter = ['y']\n[tools.y]\ncommand = ['y']\nafter = ['x']";
    assert_contains(&refusal(&format!("{AGENT}tools = ['x', 'y']\n{tools}")).await, &["[agents.a]", "x", "y"]);
    assert_contains(&refusal(&format!("{AGENT}budget = {{ usd = 1 }}")).await, &["[agents.a]", "price"]);
    assert_contains(&refusal(&format!("{AGENT}tools = ['me']\n[tools.me]\nagent = 'a'")).await, &["circle: a → a"]);
}

#[tokio::test]
async fn a_bom_and_crlf_change_nothing() {
    let clean = format!("{AGENT}timeout = '5s'\n");
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let report = async |text: &str| Project::with_manifest(text).run(&["config", "--json"]).await.json(0);
    assert_eq!(report(&saved(&clean)).await, report(&clean).await);
    assert_contains(&refusal(&saved(&format!("{clean}top = 1"))).await, &["line 5: unknown key `top`"]);
}

#[tokio::test]
async fn a_file_that_is_no_manifest_is_refused() {
    assert_contains(&Project::new().run(&["config", "--json"]).await.refusal(), &["backstay init"]);
    assert_contains(&refusal("\n").await, &["is empty"]);
    let utf16 = Project::with_manifest(b"\xff\xfe[\0");
    assert_contains(&utf16.run(&["config", "--json"]).await.refusal(), &["UTF-8"]);
    assert_contains(&refusal(&format!("a = {}", "[".repeat(100_000))).await, &["line 1"]);
    assert_contains(&refusal(&" ".repeat(33 << 20)).await, &["32 MiB"]);
}

#[tokio::test]
async fn missing_secrets_and_programs_fail_only_a_strict_check() {
    let project = Project::with_manifest(
        "[agents.a]\nprovider = 'openai'\nmodel = 'm'\ntools = ['t']\n\
         [tools.t]\ncommand = ['./gone']\nprivate_data = { token = 'SHOP_TOKEN' }",
    );
    let warnings = project.run(&["config", "--json"]).await.json(0)["warnings"].to_string();
    assert_contains(&warnings, &["OPENAI_API_KEY", "SHOP_TOKEN", "./gone"]);
    assert_eq!(project.run(&["config", "--json", "--strict"]).await.json(1)["error"]["code"], json!("AuthFailed"));
}

#[tokio::test]
async fn the_examples_of_the_manual_are_valid() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/manifest.md")).unwrap();
    let blocks = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let report = Project::with_manifest(blocks.collect::<String>()).run(&["config", "--json"]).await.json(0);
    assert!(report["agents"].as_array().unwrap().len() > 3, "{report}");
}

#[tokio::test]
async fn compatibility_changes_what_is_sent_and_keeps_the_rest_of_the_preset() {
    let server = Loopback::from_fn(|_| Reply::text("ok")).await;
    let agent =
        agent_on(&server).replace("openai-compatible", "azure") + "max_output_tokens = 9\napi_key_env = 'PATH'\n";
    let project = Project::new();
    let cases = [
        ("tool_choice = 'unnamed'", "{}", "max_completion_tokens"),
        ("max_completion_tokens = false", "{}", "max_tokens"),
        ("max_completion_tokens = false", r#"{"max_completion_tokens": true}"#, "max_completion_tokens"),
    ];
    for (change, flag, field) in cases {
        project.write("backstay.toml", format!("{agent}compatibility = {{ {change} }}"));
        project.run(&["run", "a", "hi", "--json", "--compatibility", flag]).await.json(0);
        assert_eq!(server.requests().pop().unwrap().body[field], 9, "{change}");
    }
    project.write("backstay.toml", agent + "[agents.a.compatibility]\nstream_option = false\nschemas = 'some'");
    let problems = ["line 8: unknown key `stream_option`", "key is `stream_options`", "line 9", "`json_mode`"];
    assert_contains(&project.run(&["config", "--json"]).await.refusal(), &problems);
}
