use backstay::{ChatRequest, providers};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::{Project, Ran, assert_contains, finish, run, shell_tool};

const PROVIDERS: [&str; 4] = ["openai", "openai-compatible", "anthropic", "google"];

struct Mock {
    child: Child,
    url: String,
}

impl Mock {
    async fn start(project: &Project, flags: &[&str]) -> Self {
        let (mut child, mut line) = (project.command(&["mock", "--json"]).args(flags).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        Self { child, url: serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned() }
    }

    async fn call(&self, project: &Project, provider: &str, words: &[&str]) -> Ran {
        let flags = ["--provider", provider, "--model", "m", "--base-url", &self.url, "--api-key-env", "KEY", "--json"];
        run(project.command(words).args(flags).env("KEY", "made-up-key")).await
    }

    /// Says of each of `count` requests whether it was answered.
    async fn load(&self, count: usize, at_once: usize) -> Vec<bool> {
        let builder = providers::by_name("openai-compatible").unwrap().base_url(&self.url);
        let client = &builder.max_retries(0).without_breaker().build().unwrap();
        let ask = async |_| client.generate(ChatRequest::from_prompt("m", "x".repeat(1000))).await.is_ok();
        stream::iter(0..count).map(ask).buffered(at_once).collect().await
    }

    async fn counts(self) -> Value {
        kill_process(Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
        let ran = finish(self.child).await;
        assert_eq!((ran.status, &*ran.stdout), (0, ""));
        serde_json::from_str(&ran.stderr).unwrap()
    }
}

#[tokio::test]
async fn it_echoes_and_embeds_in_every_protocol() {
    let project = Project::new();
    let mock = Mock::start(&project, &[]).await;
    for provider in PROVIDERS {
        for words in [&["ask", "a b é"][..], &["ask", "--stream", "a b é"]] {
            assert_eq!(mock.call(&project, provider, words).await.json(0)["output_text"], "a b é", "{provider}");
        }
    }
    for provider in ["openai", "google"] {
        let vectors = &mock.call(&project, provider, &["embed", "a", "b", "a"]).await.json(0)["embeddings"];
        assert!(vectors[0] == vectors[2] && vectors[0] != vectors[1], "{vectors}");
    }
    assert_eq!(mock.counts().await, json!({"requests": 10, "answered": 10, "over_rate": 0, "faults": {}}));
}

#[tokio::test]
async fn one_script_plays_the_same_in_a_manifest_and_on_the_wire() {
    let script = "script = [{ tool = 't', faults = [503] }, { tool = 't' }, { text = 'Done.', faults = ['reset'] }]\n";
    let agent = "[agents.a]\nprovider = 'scripted'\nmodel = 'm'\ntools = ['t']\n";
    let project = Project::with_manifest(format!("{agent}{script}{}", shell_tool("t", "echo ok")));
    let ran = project.run(&["run", "a", "go"]).await;
    assert_eq!((&*ran.stdout, ran.stderr.matches('↻').count()), ("Done.\n", 2), "{ran:#?}");

    project.write("script.toml", script);
    let mock = Mock::start(&project, &["--script", "script.toml"]).await;
    for provider in PROVIDERS {
        let report = mock.call(&project, provider, &["run", "a", "go"]).await.json(0);
        assert_eq!((&report["output_text"], &report["steps"]), (&json!("Done."), &json!(3)), "{provider}");
    }
    assert_eq!(mock.counts().await["faults"], json!({"503": 4, "reset": 4}));
}

#[tokio::test]
async fn each_fault_gives_its_code() {
    let project = Project::new();
    let cases = [
        ("429", "RateLimited"),
        ("401", "AuthFailed"),
        ("hang", "Timeout"),
        ("stall", "Timeout"),
        ("keep-alives", "Timeout"),
        ("cut", "StreamProtocol"),
        ("garbled", "StreamProtocol"),
        ("reset", "Transport"),
    ];
    for (fault, code) in cases {
        let mock = Mock::start(&project, &["--fault", fault]).await;
        let bound = if code == "Timeout" { "200ms" } else { "1m" };
        let words = ["ask", "--stream", "hi", "--max-retries", "0", "--stall-timeout", bound, "--timeout", bound];
        assert_eq!(mock.call(&project, "anthropic", &words).await.json(1)["error"]["code"], code, "{fault}");
    }
}

#[tokio::test]
async fn faults_come_at_their_rates_and_a_seed_repeats_them() {
    let (project, mut outcomes) = (Project::new(), Vec::new());
    for seed in ["1", "1", "2"] {
        let mock = Mock::start(&project, &["--fault", "500=30%", "--fault", "garbled=0.1", "--seed", seed]).await;
        let answered = mock.load(400, 1).await;
        let counts = mock.counts().await;
        let count = |fault: &str| counts["faults"][fault].as_u64().unwrap();
        assert!((90..150).contains(&count("500")) && (20..60).contains(&count("garbled")), "{counts}");
        assert_eq!(counts["answered"], answered.iter().filter(|&&it| it).count());
        outcomes.push(answered);
    }
    assert!(outcomes[0] == outcomes[1] && outcomes[0] != outcomes[2]);
}

#[tokio::test]
async fn the_rate_is_enforced_on_a_chosen_port() {
    let project = Project::new();
    let mock = Mock::start(&project, &["--requests-per-minute", "1", "--text", "Yes."]).await;
    let words = ["ask", "hi", "--max-retries", "0"];
    assert_eq!(mock.call(&project, "openai", &words).await.json(0)["output_text"], "Yes.");
    assert!(mock.call(&project, "openai", &words).await.json(1)["error"]["retry_after_secs"].is_number());
    let taken = project.run(&["mock", "--json", "--port", mock.url.rsplit(':').next().unwrap()]).await;
    assert_contains(&taken.refusal(), &["cannot listen on 127.0.0.1"]);
    assert_eq!(mock.counts().await["over_rate"], 1);
}

#[tokio::test]
async fn bad_flags_and_scripts_are_named() {
    let project = Project::new();
    project.write("s.toml", "[[script]]\ntext = 'a'\nfaults = [200]\n");
    let cases: [(&[&str], &str); 4] = [
        (&["--fault", "slow=1%"], "the faults are a status"),
        (&["--fault", "cut=5"], "a rate is from 0 to 1"),
        (&["--fault", "cut=60%", "--fault", "429=0.5"], "more than 100%"),
        (&["--script", "s.toml"], "line 3: script.faults: \"200\" is no fault"),
    ];
    for (flags, expected) in cases {
        assert_contains(&run(project.command(&["mock", "--json"]).args(flags)).await.refusal(), &[expected]);
    }
}

#[tokio::test]
#[ignore = "takes a minute, and needs Linux"]
async fn memory_does_not_grow_with_the_requests() {
    let project = Project::new();
    let mock = Mock::start(&project, &["--fault", "503=5%", "--fault", "cut=2%", "--fault", "reset=1%"]).await;
    let peak_after = async |requests| {
        mock.load(requests, 32).await;
        let status = std::fs::read_to_string(format!("/proc/{}/status", mock.child.id().unwrap())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    let (small, large) = (peak_after(5_000).await, peak_after(45_000).await);
    println!("peak {small} KiB after 5,000 requests, and {large} KiB after 50,000");
    assert!(large < small + 1024);
    assert_eq!(mock.counts().await["requests"], 50_000);
}
