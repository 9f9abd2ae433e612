use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use backstay::testing::Loopback;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// Far more than anything needs, also on an overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A folder to run the real binary in.
pub struct Project(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with_manifest(text: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write("backstay.toml", text);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.path(name)).ok()
    }

    /// `backstay` with these arguments, and none of the developer's keys or settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_backstay"));
        command.args(arguments).current_dir(self.0.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments)).await
    }
}

pub async fn run(command: &mut Command) -> Ran {
    finish(command.spawn().unwrap()).await
}

pub async fn finish(child: tokio::process::Child) -> Ran {
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.expect("it hangs").unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().expect("killed"), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Waits until `probe` gives something.
pub async fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match probe() {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, found).await.expect("it never happened")
}

impl Ran {
    /// Standard output, which must be exactly one object, after this exit status.
    #[track_caller]
    pub fn json(&self, status: i32) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        let value: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"));
        assert!(value.is_object(), "{self:#?}");
        value
    }

    /// The message of a `Configuration` error.
    #[track_caller]
    pub fn refusal(&self) -> String {
        let error = &self.json(2)["error"];
        assert_eq!(error["code"], "Configuration", "{self:#?}");
        error["message"].as_str().unwrap().to_owned()
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// The start of a manifest whose agent `a` asks `server`. More of the agent's keys may follow.
pub fn agent_on(server: &Loopback) -> String {
    format!("[agents.a]\nprovider = 'openai-compatible'\nbase_url = '{}'\nmodel = 'm'\n", server.url())
}

/// A `[tools.NAME]` that runs a line of shell. More of the tool's keys may follow.
pub fn shell_tool(name: &str, script: &str) -> String {
    let parameters = "{ type = 'object', properties = { id = { type = 'integer' } } }";
    format!(
        "\n[tools.{name}]\ndescription = 'A tool'\ncommand = ['sh', '-c', '''{script} ''']\nparameters = {parameters}\n"
    )
}

/// `ask` with the flags that reach `server`, and then `more`.
pub fn ask(project: &Project, server: &Loopback, more: &[&str]) -> Command {
    let mut command = project.command(&["ask", "--provider", "openai-compatible", "--model", "m", "--base-url"]);
    command.arg(server.url()).args(more);
    command
}

/// The tool results in the last request.
pub fn results_sent(server: &Loopback) -> Vec<String> {
    let request = server.requests().pop().unwrap();
    let results = request.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

/// Waits until the process whose id is in this file has ended.
pub async fn has_ended(project: &Project, pid_file: &str) {
    let pid = project.read(pid_file).unwrap();
    let state = || std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    // A zombie has ended, and only waits for whoever adopted it.
    eventually(|| matches!(state().trim_ascii().first(), None | Some(b'Z')).then_some(())).await;
}
