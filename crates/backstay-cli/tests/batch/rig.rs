use backstay::testing::{HttpRequest, Loopback, Reply};
use serde_json::Value;
use tokio::process::Command;

use crate::support::{Project, Ran, agent_on, run};

/// A project whose agent `a` answers with its prompt, unless `fault` has a reply for that.
pub struct Rig {
    pub project: Project,
    pub server: Loopback,
}

pub fn prompt_of(request: &HttpRequest) -> String {
    request.body["messages"][0]["content"].as_str().unwrap().to_owned()
}

/// CSV whose column `text` counts from 1.
pub fn numbered(rows: usize) -> String {
    (1..=rows).fold("id,text\n".to_owned(), |csv, row| csv + &format!("t{row},{row}\n"))
}

impl Rig {
    pub async fn new(input: impl AsRef<[u8]>, fault: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static) -> Self {
        let server = Loopback::from_fn(move |request| {
            let prompt = prompt_of(request);
            fault(&prompt).unwrap_or_else(|| Reply::deltas([prompt]))
        });
        let server = server.await;
        let project = Project::with_manifest(agent_on(&server));
        project.write("in.csv", input);
        Self { project, server }
    }

    /// `flags` replace the usual `--prompt` and `--out`, if they have one.
    pub fn command_on(&self, file: &str, flags: &[&str]) -> Command {
        let mut command = self.project.command(&["batch", "a", file, "--json"]);
        let usual = [["--prompt", "{text}"], ["--out", "out.jsonl"]];
        command.args(usual.iter().filter(|[flag, _]| !flags.contains(flag)).flatten()).args(flags);
        command
    }

    pub async fn batch(&self, flags: &[&str]) -> Ran {
        run(&mut self.command_on("in.csv", flags)).await
    }

    pub fn lines(&self) -> Vec<Value> {
        self.project.read("out.jsonl").unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each row's answer, or else its status. The rows must count from 1.
    pub fn answers(&self) -> Vec<String> {
        let answer = |(row, line): (usize, Value)| {
            assert_eq!(line["row"], row);
            line.get("output_text").unwrap_or(&line["status"]).as_str().unwrap().to_owned()
        };
        (1..).zip(self.lines()).map(answer).collect()
    }
}
