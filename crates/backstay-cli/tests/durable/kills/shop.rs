//! An agent, two jobs, and a model and tools that keep logs of their own, which no kill touches.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::testing::{HttpRequest, Loopback, Reply};
use serde_json::json;

use crate::serve::{job, lines, step_of};
use crate::support::{Project, agent_on, shell_tool};

pub const JOBS: [(&str, Duration); 2] = [("often", Duration::from_millis(500)), ("cron", Duration::from_secs(1))];
pub const STEPS: usize = 4;

pub fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// One request to the model.
#[derive(Clone, Debug)]
pub struct Asked {
    /// Nothing in a fire's first request says which fire it is.
    pub run: Option<String>,
    pub step: usize,
}

/// One start of a tool.
#[derive(Debug)]
pub struct Started {
    pub tool: String,
    pub key: String,
    /// They hold the number of the model's reply. A tool whose parent died at once got none.
    pub arguments: String,
}

pub struct Shop {
    pub project: Project,
    pub model: Loopback,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Shop {
    pub async fn open() -> Self {
        Self::with_charge_timeout(Duration::from_secs(900)).await
    }

    pub async fn with_charge_timeout(timeout: Duration) -> Self {
        let asked = Arc::<Mutex<Vec<Asked>>>::default();
        let log = Arc::clone(&asked);
        let model =
            Loopback::from_fn(move |request| reply(request, &mut log.lock().unwrap())).await.without_recording();
        let tool = |name| {
            let note = format!(r#"read -r given; echo "{name} $BACKSTAY_IDEMPOTENCY_KEY $given" >> tools.log"#);
            shell_tool(name, &format!(r#"{note}; sleep 0.03; echo "$BACKSTAY_RUN_ID""#))
        };
        let kept = "history_limit = 1000000\nmisfire_grace = '1s'";
        let manifest = [
            agent_on(&model) + "tools = ['look', 'charge']\nmax_retries = 0\n",
            tool("look") + "idempotent = true",
            tool("charge") + &format!("timeout = '{}ms'", timeout.as_millis()),
            job("often", "every = '500ms'\noverlap = 'allow'\noverlap_limit = 4") + kept,
            job("cron", "cron = '* * * * * *'\noverlap = 'queue'\noverlap_limit = 1") + kept,
        ];
        Self { project: Project::with_manifest(manifest.concat()), model, asked }
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn started(&self) -> Vec<Started> {
        let parse = |line: String| {
            let [tool, key, arguments] = line.splitn(3, ' ').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
            Started { tool, key, arguments }
        };
        lines(&self.project, "tools.log").into_iter().map(parse).collect()
    }
}

/// No two replies are alike, so a step that was asked for again cannot pass for the committed one.
fn reply(request: &HttpRequest, log: &mut Vec<Asked>) -> Reply {
    let (messages, step) = (request.body["messages"].as_array().unwrap(), step_of(request));
    let said = |role: &str| messages.iter().find(|it| it["role"] == role).map(|it| it["content"].as_str().unwrap());
    log.push(Asked { run: said("tool").or(said("user").filter(|&it| it != "go")).map(str::to_owned), step });
    let number = json!({ "id": log.len() });
    let reply = match step {
        1 => Reply::tool_call("look", number),
        2 => Reply::tool_call("charge", number.clone()).and_tool_call("look", number),
        3 => Reply::tool_call("charge", number),
        _ => Reply::text(format!("Done: {number}")),
    };
    reply.after(Duration::from_millis(40))
}
