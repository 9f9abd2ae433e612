//! Arbitrary runs, stopped at arbitrary points.

use std::time::Duration;

use backstay::agent::{AgentBuilder, Input, PendingCall, WaitReason};
use backstay::internal::run::{Action, Entry, Executor, Machine, Record, RunLog, RunStatus};
use backstay::model::ResultStatus;
use backstay::testing::Reply;
use backstay::{Budget, CancellationToken, Decision, FinishReason, Outcome, ToolErrorPolicy, tool};
use futures_util::stream::{FuturesUnordered, StreamExt};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

const TOOLS: [&str; 8] = ["quick", "slow", "hangs", "fails", "unsure", "down", "gated", "missing"];

#[derive(Clone, Debug)]
struct Case {
    replies: Vec<Reply>,
    fail_fast: bool,
    max_steps: u32,
    slots: usize,
    tokens: u64,
    total_ms: u64,
    cancel_at_ms: u64,
    cancel_at_event: usize,
    approves: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let asked = vec((0..TOOLS.len(), 0..2_u8), 1..5);
    let reply = prop_oneof![
        12 => asked.prop_map(|asked| calls(asked.into_iter().map(|(tool, id)| (TOOLS[tool], json!({"id": id}))))),
        1 => Just(Reply::text("so far").finish(FinishReason::Paused)),
        1 => Just(call("quick").finish(FinishReason::Failed)),
        1 => Just(call("quick").finish(FinishReason::Length)),
        1 => Just(Reply::status(503)),
    ];
    let limits = (any::<bool>(), 1..12_u32, 1..4_usize, 1..300_u64, 1..40_000_u64);
    (vec(reply, 0..6), limits, 0..40_000_u64, 0..60_usize, any::<bool>()).prop_map(
        |(replies, (fail_fast, max_steps, slots, tokens, total_ms), cancel_at_ms, cancel_at_event, approves)| Case {
            replies,
            fail_fast,
            max_steps,
            slots,
            tokens,
            total_ms,
            cancel_at_ms,
            cancel_at_event,
            approves,
        },
    )
}

fn config() -> Config {
    Config { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn paused(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test);
}

impl Case {
    /// `acted` notes each start of a tool with a side effect.
    fn agent(&self, acted: &Seen) -> AgentBuilder {
        let unsure = |_: Value| async { Err::<(), _>(backstay::ToolError::unknown_outcome("no reply")) };
        let tools = [
            acted.tool("quick", 0),
            acted.tool("slow", 3),
            acted.tool("hangs", 100).timeout(secs(5)),
            failing("fails"),
            tool("unsure").execute_raw(unsure),
            acted.tool("down", 1).depends_on_tool("slow", "got"),
            acted.tool("gated", 1).requires_approval(),
        ];
        let model = model_of(self.replies.iter().map(|reply| reply.clone().after(secs(1)))).allow_unused();
        (model.client().agent("m").tools(tools.map(|tool| tool.raw_schema(integers(&["id"])))))
            .tool_error_policy(if self.fail_fast { ToolErrorPolicy::FailFast } else { ToolErrorPolicy::default() })
            .max_steps(self.max_steps)
            .max_concurrent_tools(self.slots)
            .budget(Budget::tokens(self.tokens))
            .dependency_wait_timeout(secs(4))
            .total_execution_timeout(Duration::from_millis(self.total_ms))
    }

    fn token(&self) -> CancellationToken {
        let (token, wait) = (CancellationToken::new(), Duration::from_millis(self.cancel_at_ms));
        let later = token.clone();
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            later.cancel();
        });
        token
    }

    fn decision(&self, call: &PendingCall) -> Decision {
        match call.reason {
            WaitReason::Approval if self.approves => Decision::Approve,
            WaitReason::Approval => Decision::Deny { reason: "no".into() },
            _ => Decision::Supply { result: "it worked".into() },
        }
    }
}

async fn stop_anywhere(case: Case) {
    let (acted, events, token) = (Seen::default(), Seen::default(), case.token());
    let agent = case.agent(&acted).cancellation_token(token.clone()).on_event(move |_, _| {
        events.push(());
        if events.count() == case.cancel_at_event {
            token.cancel();
        }
    });
    let (agent, began) = (agent.build().unwrap(), tokio::time::Instant::now());
    let mut outcome = agent.start("go").outcome().await;
    let transcript = loop {
        match outcome {
            Ok(Outcome::Suspended(run)) => {
                let decision = case.decision(&run.pending()[0]);
                outcome = agent.resume(decided(run, decision)).outcome().await;
            }
            Ok(Outcome::Finished(run)) => break run.transcript,
            Err(error) => break left_by(&serde_json::from_value(json!(error)).unwrap()),
        }
    };
    assert_paired(&transcript);
    assert!(began.elapsed() <= Duration::from_millis(case.total_ms + 10));
    // No side effect is hidden behind "did not run", and none is made up.
    let may_have_acted = |result: &&_| {
        let backstay::model::ToolResult { status, name, duplicate, .. } = result;
        *status != ResultStatus::Failed && name != "unsure" && !duplicate
    };
    assert_eq!(results(&transcript).into_iter().filter(may_have_acted).count(), acted.count(), "{transcript:#?}");

    let next = model_of([]);
    let run = next.client().agent("m").build().unwrap().run_messages(transcript.clone()).await.unwrap();
    assert_eq!((next.requests()[0].messages(), run.output_text.as_str()), (&transcript[..], "done"));
}

/// Drives a run through the public parts, and gives its log with the action that followed each record.
async fn drive(case: &Case) -> (RunLog, Vec<Action>) {
    let agent = case.agent(&Seen::default()).cancellation_token(case.token()).build().unwrap();
    let (mut log, mut actions, mut running) = (RunLog::default(), Vec::new(), FuturesUnordered::new());
    let (executor, looked_up) = Executor::of(agent.start("go"), &log).await.unwrap();
    let stop_tools = CancellationToken::new();
    log.push(executor.opening(&log, Some(&Input::from("go")), looked_up).remove(0));
    loop {
        let action = log.machine().next();
        actions.push(action);
        let record = match action {
            Action::Rest(RunStatus::Waiting) => match log.pending().first() {
                Some(call) => log.decision(&call.id, case.decision(call), "tester", jiff::Timestamp::now()).unwrap(),
                None => executor.opening(&log, None, Ok(())).remove(0),
            },
            Action::Rest(_) => return (log, actions),
            Action::CancelTools => {
                stop_tools.cancel();
                running.next().await.unwrap()
            }
            _ if let Some(failure) = executor.interrupted(&log) => failure,
            Action::CallModel => executor.call_model(&log).await,
            Action::StartTool(call) => match executor.start_tool(&log, call, &stop_tools) {
                Ok(tool) => {
                    running.push(tool(tokio::time::Instant::now()));
                    executor.record(Entry::ToolStarted(call))
                }
                Err(refusal) => *refusal,
            },
            Action::AwaitTools => running.next().await.unwrap(),
            Action::Answer(call, why) => executor.answer(&log, call, why),
            Action::Suspend => executor.suspend(&log),
            Action::CheckApproval(call) => executor.check_approval(&log, call),
            Action::Fail(failure) => executor.fail(&log, failure),
        };
        log.push(record);
    }
}

async fn replay_every_prefix(case: Case) {
    let (live, actions) = drive(&case).await;
    let read_back: Vec<Record> = serde_json::from_str(&serde_json::to_string(live.records()).unwrap()).unwrap();
    let mut carried = Machine::default();
    for (last, &action) in actions.iter().enumerate() {
        for records in [live.records(), &read_back] {
            let replayed = RunLog::replay(Vec::new(), records[..=last].to_vec());
            assert_eq!(replayed.machine().next(), action);
            assert_paired(&replayed.partial_run().transcript);
        }
        carried.apply(&read_back[last].entry);
        carried = serde_json::from_str(&serde_json::to_string(&carried).unwrap()).unwrap();
        assert_eq!(carried.next(), action);
    }
    assert_eq!(RunLog::replay(Vec::new(), read_back).partial_run(), live.partial_run());
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_run_stopped_anywhere_leaves_a_true_transcript_that_can_be_continued(case in cases()) {
        paused(stop_anywhere(case));
    }

    #[test]
    fn any_prefix_of_a_log_gives_the_action_that_the_live_run_took(case in cases()) {
        paused(replay_every_prefix(case));
    }
}
