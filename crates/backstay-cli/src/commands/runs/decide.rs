//! `runs approve`, `deny` and `resolve`: which calls a person means, and what they say of them.

use backstay::admin::Admin;
use backstay::agent::PendingCall;
use backstay::model::JsonObject;
use backstay::store::StoredRun;
use backstay::{Agent, Decision, Error, ErrorCode, Result};
use serde_json::Value;

use crate::commands::run::approval::person;
use crate::console::Console;
use crate::flags::ManifestFlags;
use crate::manifest::Assembly;
use crate::variables::Variables;

#[derive(Debug, clap::Args)]
struct Target {
    /// The run's id
    id: String,
    /// The call, as `runs show` names it; needed when several wait
    #[arg(long, value_name = "CALL")]
    call: Option<String>,
    /// Who decides, for the record [default: your user name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
    /// Every call that waits
    #[arg(long, conflicts_with_all = ["call", "arguments"])]
    all: bool,
    /// Run it with this JSON object in place of the model's arguments
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<JsonObject>(text))]
    arguments: Option<JsonObject>,
}

#[derive(Debug, clap::Args)]
pub struct Deny {
    #[command(flatten)]
    target: Target,
    /// Every call that waits
    #[arg(long, conflicts_with = "call")]
    all: bool,
    /// What the model is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true))]
pub struct Resolve {
    #[command(flatten)]
    target: Target,
    /// Run the call again, with the same idempotency key
    #[arg(long, group = "how")]
    rerun: bool,
    /// Do not run it, and give the model this JSON or text as its result
    #[arg(long, group = "how", value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
}

/// A decision, with who made it and on what.
pub struct Ruling {
    target: Target,
    all: bool,
    decision: Decision,
}

impl From<Approve> for Ruling {
    fn from(Approve { target, all, arguments }: Approve) -> Self {
        let decision = arguments.map_or(Decision::Approve, |edited| Decision::Edit { arguments: edited.into() });
        Self { target, all, decision }
    }
}

impl From<Deny> for Ruling {
    fn from(Deny { target, all, reason }: Deny) -> Self {
        Self { target, all, decision: Decision::Deny { reason: reason.unwrap_or_default() } }
    }
}

impl From<Resolve> for Ruling {
    fn from(Resolve { target, result, .. }: Resolve) -> Self {
        let supply =
            |text: String| Decision::Supply { result: serde_json::from_str(&text).unwrap_or(Value::String(text)) };
        Self { target, all: false, decision: result.map_or(Decision::Rerun, supply) }
    }
}

impl Ruling {
    pub fn run_id(&self) -> &str {
        &self.target.id
    }

    pub fn by(&self) -> String {
        self.target.by.clone().unwrap_or_else(person)
    }

    /// Gives the calls that it decided.
    pub async fn record(
        &self,
        admin: &dyn Admin,
        run: &StoredRun,
        manifest: &ManifestFlags,
    ) -> Result<Vec<PendingCall>> {
        let calls = self.calls_of(run)?;
        let agent = if self.decision.has_text() { agent_for_secrets(&run.summary.agent, manifest).await } else { None };
        if let Some(agent) = &agent {
            admin.add_secrets_of(agent);
        }
        for call in &calls {
            admin.decide(self.run_id(), &call.id, self.decision.clone(), &self.by()).await?;
        }
        Ok(calls)
    }

    /// The calls that are meant, if the decision suits every one of them.
    fn calls_of(&self, run: &StoredRun) -> Result<Vec<PendingCall>> {
        let refuse = |problem: String| Err(Error::new(ErrorCode::InvalidRequest, problem));
        let (mut calls, id) = (run.pending(), self.run_id());
        let waiting = calls.iter().map(|it| format!("{} ({})", it.id, it.call.name)).collect::<Vec<_>>().join(", ");
        if calls.is_empty() {
            return refuse(format!(
                "the run `{id}` waits for no decision; its status is {}",
                run.summary.status.name()
            ));
        }
        calls.retain(|call| self.target.call.as_ref().is_none_or(|meant| *meant == call.id));
        if calls.is_empty() {
            return refuse(format!("that call of the run `{id}` is not waiting; these are: {waiting}"));
        }
        if calls.len() > 1 && !self.all {
            return refuse(format!("several calls wait, so name one with --call: {waiting}"));
        }
        // One call is left to `decide`, which redacts what its refusal quotes of an edit.
        if calls.len() > 1 {
            calls.iter().try_for_each(|call| run.check_decision(&call.id, &self.decision))?;
        }
        Ok(calls)
    }
}

/// The manifest's agent, built only to know its secrets: it starts no server, and a missing variable is no error. Deciding
/// needs no manifest, so without one there is no agent.
async fn agent_for_secrets(name: &str, manifest: &ManifestFlags) -> Option<Agent> {
    let manifest = manifest.load().ok()?;
    Assembly::new(&manifest, &Console::new(true, true), &Variables::for_checking()).agent(name).await.ok()
}
