//! A model repeats and varies its calls, through sub-agents, while tools time out and processes die. After an unknown
//! outcome, no tool that is not idempotent runs again unless a person said so.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backstay::agent::{Input, PendingCall};
use backstay::testing::{Reply, ScriptedModel};
use backstay::{
    Agent, CancellationToken, Decision, OnUnknownOutcome, Outcome, Store, Tool, ToolContext, ToolError, tool,
};
use fastrand::Rng;
use serde_json::{Value, json};

const EFFECTS: [&str; 2] = ["refund", "ship"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setting {
    NoStore,
    Store,
    StoreThatTellsModel,
}

/// What really happened outside the run, and what the person knows of it.
struct World {
    rng: Rng,
    replies_left: u32,
    /// The tools whose call had an unknown outcome, on which nobody has decided.
    undecided: Vec<&'static str>,
    /// The tools whose call of unknown outcome a person refused to run again.
    denied: Vec<&'static str>,
    wrong_starts: Vec<&'static str>,
    /// Each start and decision, to read when a case fails.
    story: Vec<String>,
    /// Fires when a tool kills the process.
    crash: CancellationToken,
    tally: Tally,
}

/// Shows that the cases reach what they are meant to test.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    crashes: u32,
    reruns: u32,
    calls_after_unknown: u32,
}

#[derive(Clone)]
struct Case {
    setting: Setting,
    depth: usize,
    /// A hanging tool is ended by the time-out of the outermost sub-agent, and not by its own.
    times_out_outside: bool,
    world: Arc<Mutex<World>>,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setting = rng.choice([Setting::NoStore, Setting::Store, Setting::Store, Setting::StoreThatTellsModel]);
        let depth = rng.usize(0..4);
        let times_out_outside = depth > 0 && rng.u8(0..5) == 0;
        let world = World {
            rng,
            replies_left: 14,
            undecided: Vec::new(),
            denied: Vec::new(),
            wrong_starts: Vec::new(),
            story: Vec::new(),
            crash: CancellationToken::new(),
            tally: Tally::default(),
        };
        Self { setting: setting.unwrap(), depth, times_out_outside, world: Arc::new(Mutex::new(world)) }
    }

    fn reply(&self, may_delegate: bool) -> Reply {
        let world = &mut *self.world.lock().unwrap();
        world.replies_left = world.replies_left.saturating_sub(1);
        if world.replies_left == 0 || world.rng.u8(0..8) == 0 {
            return Reply::text("done");
        }
        world.tally.calls_after_unknown += u32::from(!world.undecided.is_empty() || !world.denied.is_empty());
        (0..world.rng.u8(1..4)).fold(Reply::empty(), |reply, _| {
            match world.rng.usize(0..if may_delegate { 5 } else { 2 }) {
                effect @ 0..2 => reply.and_tool_call(EFFECTS[effect], json!({"id": 7, "note": world.rng.u8(0..3)})),
                _ => reply.and_tool_call("helper", json!({"prompt": format!("try {}", world.rng.u8(0..2))})),
            }
        })
    }

    fn effect(&self, name: &'static str) -> Tool {
        let case = self.clone();
        let effect = tool(name).execute_raw(move |_: Value, context: ToolContext| {
            let world = &mut *case.world.lock().unwrap();
            let must_wait = case.setting == Setting::Store && !world.undecided.is_empty();
            if must_wait || world.undecided.contains(&name) || world.denied.contains(&name) {
                world.wrong_starts.push(name);
            }
            let fate = world.rng.u8(0..8);
            world.story.push(format!("{name} {} has fate {fate}", context.idempotency_key()));
            if fate < 3 {
                world.undecided.push(name);
            }
            if fate == 0 {
                world.tally.crashes += 1;
                world.crash.cancel();
            }
            async move {
                match fate {
                    0 | 1 => std::future::pending().await,
                    2 => Err(ToolError::unknown_outcome("the answer was lost")),
                    3 | 4 => Err(ToolError::failed("no such order")),
                    _ => Ok("done"),
                }
            }
        });
        if self.times_out_outside { effect } else { effect.timeout(Duration::from_millis(5)) }
    }

    fn agent(&self, store: Option<&Store>, level: usize) -> Agent {
        let (case, may_delegate) = (self.clone(), level < self.depth);
        let model = ScriptedModel::from_fn(move |_| case.reply(may_delegate));
        // One call at a time, so that "after" has one meaning.
        let mut agent = model.client().agent("m").name(format!("level {level}")).max_concurrent_tools(1);
        agent = agent.tools(EFFECTS.map(|name| self.effect(name)));
        if may_delegate {
            agent = agent.tool(self.agent(store, level + 1).as_tool("helper").unwrap());
        }
        if level == 0 && self.times_out_outside {
            agent = agent.tool_execution_timeout(Duration::from_millis(150));
        }
        if level == 0 && self.setting == Setting::StoreThatTellsModel {
            agent = agent.on_unknown_outcome(OnUnknownOutcome::TellModel);
        }
        store.into_iter().fold(agent, |agent, store| agent.store(store.clone())).build().unwrap()
    }

    fn decide(&self, pending: &PendingCall) -> Decision {
        let world = &mut *self.world.lock().unwrap();
        let decision = match world.rng.u8(0..6) {
            0 => {
                world.denied.append(&mut world.undecided);
                Decision::Deny { reason: String::new() }
            }
            1 => {
                world.undecided.clear();
                Decision::Supply { result: "it worked".into() }
            }
            _ => {
                // A person's word covers only the calls that they were shown.
                let cause = pending.cause.clone().unwrap_or_default();
                world.undecided.retain(|name| pending.call.name != *name && !cause.contains(&format!("`{name}`")));
                world.tally.reruns += 1;
                Decision::Rerun
            }
        };
        world.story.push(format!("{decision:?} for {} ({:?})", pending.call.name, pending.cause));
        decision
    }

    fn next_crash(&self) -> CancellationToken {
        let mut world = self.world.lock().unwrap();
        world.crash = CancellationToken::new();
        world.crash.clone()
    }

    /// With no store, a crash is a cancellation, and the next run continues its transcript.
    async fn run_in_memory(&self) {
        let mut input = Input::from("go");
        while let Err(error) = self.agent(None, 0).start(input).cancellation_token(self.next_crash()).await {
            input = error.partial_run().unwrap().transcript.clone().into();
        }
    }

    async fn run_in_store(&self) {
        let folder = tempfile::tempdir().unwrap();
        loop {
            let store = Store::open(folder.path().join("store.db")).await.unwrap();
            let run = tokio::spawn(self.agent(Some(&store), 0).start("go").id("r").outcome());
            let outcome = self.next_crash().run_until_cancelled_owned(run).await;
            if let Some(Ok(Ok(Outcome::Suspended(waiting)))) = &outcome {
                for pending in waiting.pending() {
                    store.decide("r", &pending.id, self.decide(&pending), "ann").await.unwrap();
                }
            }
            store.shutdown(Duration::ZERO).await.unwrap();
            if let Some(Ok(Ok(Outcome::Finished(_)) | Err(_))) = outcome {
                return;
            }
        }
    }
}

#[tokio::test]
async fn after_an_unknown_outcome_no_side_effect_runs_again_unless_a_person_said_so() {
    let cases: Vec<Case> = (0..120).map(Case::new).collect();
    for some in cases.chunks(8) {
        let run = async |case: &Case| match case.setting {
            Setting::NoStore => case.run_in_memory().await,
            _ => case.run_in_store().await,
        };
        futures_util::future::join_all(some.iter().map(run)).await;
    }
    let mut total = Tally::default();
    for (seed, case) in cases.iter().enumerate() {
        let world = case.world.lock().unwrap();
        assert!(
            world.wrong_starts.is_empty(),
            "seed {seed}, {:?}: {:?} in {:#?}",
            case.setting,
            world.wrong_starts,
            world.story
        );
        total.crashes += world.tally.crashes;
        total.reruns += world.tally.reruns;
        total.calls_after_unknown += world.tally.calls_after_unknown;
    }
    assert!(total.crashes > 30 && total.reruns > 30 && total.calls_after_unknown > 100, "{total:?}");
}
