//! Races over one run or conversation.

use std::time::Duration;

use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Agent, ChatRequest, Decision, ErrorCode, Store, Tool};
use futures_util::future::join_all;
use serde_json::json;

use super::{Processes, ROUNDS};
use crate::run_suite::kit::{AT_ONCE, Calls, call, eventually, pending};

fn agent(store: &Store, tool: Tool, respond: impl Fn(&ChatRequest) -> Reply + Send + Sync + 'static) -> Agent {
    let agent = ScriptedModel::from_fn(respond).client().agent("model").name("clerk").max_retries(0);
    agent.tool(tool).store(store.clone()).build().unwrap()
}

fn has_results(request: &ChatRequest) -> bool {
    request.messages().iter().any(|message| message.tool_results().next().is_some())
}

fn pay_once(request: &ChatRequest) -> Reply {
    if has_results(request) { Reply::text("paid") } else { call("pay") }
}

/// Gives one side of a race a head start that differs from round to round.
async fn stagger(round: usize) {
    tokio::time::sleep(Duration::from_millis(round as u64 * 2)).await;
}

pub async fn of_four_claims_one_does_the_work(stores: Processes) {
    let payments = Calls::default();
    let agents = stores.map(|store| agent(&store, payments.tool("pay", AT_ONCE), pay_once));
    let claims =
        (0..ROUNDS).flat_map(|id| agents.iter().map(move |it| it.start("Pay.").id(id.to_string()).into_future()));
    for answer in join_all(claims).await {
        assert_eq!(answer.unwrap().output_text, "paid");
    }
    assert_eq!(payments.count(), ROUNDS);
}

pub async fn of_four_decisions_on_one_call_one_wins(stores: Processes) {
    let payments = Calls::default();
    let agents =
        stores.each_ref().map(|store| agent(store, payments.tool("pay", AT_ONCE).requires_approval(), pay_once));
    for round in 0..ROUNDS {
        let id = round.to_string();
        let waiting = pending(agents[0].start("Pay.").id(&id).outcome().await).remove(0);
        let decide = async |(store, by): (&Store, &str)| store.decide(&id, &waiting.id, Decision::Approve, by).await;
        let people = ["ada", "bob", "cy", "di"];
        let verdicts = join_all(stores.iter().zip(people).map(decide)).await;
        let winner = verdicts.iter().position(Result::is_ok).unwrap();
        assert_eq!(verdicts.iter().filter(|it| it.as_ref().is_err_and(|error| error.is_conflict())).count(), 3);

        for answer in join_all(agents.iter().map(|agent| agent.resume(&id).into_future())).await {
            assert_eq!(answer.unwrap().output_text, "paid");
        }
        let decisions = stores[0].run(&id).await.unwrap().unwrap().decisions();
        assert_eq!((decisions.len(), decisions[0].by.as_str(), payments.count()), (1, people[winner], round + 1));
    }
}

pub async fn decisions_on_four_calls_are_all_kept(stores: Processes) {
    let payments = Calls::default();
    let pay_four = |request: &ChatRequest| match has_results(request) {
        true => Reply::text("paid"),
        false => (1..4).fold(call("pay"), |reply, order| reply.and_tool_call("pay", json!({ "order": order }))),
    };
    let agent = agent(&stores[0], payments.tool("pay", AT_ONCE).requires_approval(), pay_four);
    for round in 0..ROUNDS {
        let id = round.to_string();
        let waiting = pending(agent.start("Pay.").id(&id).outcome().await);
        let decisions =
            stores.iter().zip(&waiting).map(|(it, call)| it.decide(&id, &call.id, Decision::Approve, "ada"));
        join_all(decisions).await.into_iter().for_each(Result::unwrap);
        agent.resume(&id).await.unwrap();
        assert_eq!(payments.count(), 4 * (round + 1));
    }
}

pub async fn turns_of_a_conversation_see_all_before_them(stores: Processes) {
    let count_messages = |request: &ChatRequest| Reply::text(request.messages().len().to_string());
    let chats = stores.map(|it| agent(&it, Calls::default().tool("pay", AT_ONCE), count_messages).conversation("chat"));
    let turns = chats.iter().cycle().take(ROUNDS).map(|chat| chat.prompt("How many?"));
    let mut seen: Vec<usize> = join_all(turns).await.into_iter().map(|it| it.unwrap().parse().unwrap()).collect();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((0..ROUNDS).map(|turn| 2 * turn + 1)));
    assert_eq!(chats[0].history().await.unwrap().len(), 2 * ROUNDS);
}

pub async fn a_resume_finds_its_run_whole_or_pruned(stores: Processes) {
    let payments = Calls::default();
    let fail_after_paying = |request: &ChatRequest| if has_results(request) { Reply::status(401) } else { call("pay") };
    let failing = agent(&stores[0], payments.tool("pay", AT_ONCE), fail_after_paying);
    let mended = agent(&stores[1], payments.tool("pay", AT_ONCE), pay_once);
    for round in 0..ROUNDS {
        let id = round.to_string();
        failing.start("Pay.").id(&id).await.unwrap_err();
        let prune = async |store: &Store| {
            stagger(round / 2).await;
            store.prune_runs(Duration::ZERO).await.unwrap()
        };
        let resume = async {
            stagger(2).await;
            mended.resume(&id).await
        };
        match tokio::join!(resume, prune(&stores[2]), prune(&stores[3])).0 {
            Ok(answer) => assert_eq!(answer.output_text, "paid"),
            Err(error) => assert!(error.is_not_found(), "{error}"),
        }
        assert_eq!(payments.count(), round + 1, "a resume never starts the run afresh");
    }
}

pub async fn a_cancel_and_a_finish_agree_on_who_won(stores: Processes) {
    let payments = Calls::default();
    let agent = agent(&stores[0], payments.tool("pay", Duration::from_millis(200)).idempotent(), pay_once);
    for round in 0..ROUNDS {
        let id = round.to_string();
        let cancel = async {
            while payments.count() <= round {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            tokio::time::sleep(Duration::from_millis(190)).await;
            stagger(2 * round).await;
            stores[1].cancel(&id).await
        };
        let (answer, cancelled) = tokio::join!(agent.start("Pay.").id(&id).into_future(), cancel);
        let stored = stores[2].run_summary(&id).await.unwrap().unwrap();
        match answer {
            // A request that comes while the last step is being committed is too late to change the outcome.
            Ok(_) => assert_eq!(stored.status, StoredStatus::Succeeded),
            Err(error) => assert_eq!(
                (error.code, stored.status, cancelled.is_ok()),
                (ErrorCode::Cancelled, StoredStatus::Cancelled, true)
            ),
        }
        assert!(cancelled.err().is_none_or(|error| error.is_conflict()));
    }
}

pub async fn a_cancel_and_a_decision_leave_the_run_cancelled(stores: Processes) {
    let payments = Calls::default();
    let agent = agent(&stores[0], payments.tool("pay", AT_ONCE).requires_approval(), pay_once);
    for round in 0..ROUNDS {
        let id = round.to_string();
        let waiting = pending(agent.start("Pay.").id(&id).outcome().await).remove(0);
        let decide = stores[1].decide(&id, &waiting.id, Decision::Approve, "ada");
        let (decided, cancelled) = tokio::join!(decide, stores[2].cancel(&id));
        cancelled.unwrap();
        let is_over = || async { stores[3].run(&id).await.unwrap().filter(|run| run.summary.status.is_finished()) };
        let run = eventually("the run is over", is_over).await;
        assert_eq!((run.summary.status, run.decisions().len()), (StoredStatus::Cancelled, decided.is_ok().into()));
    }
    assert_eq!(payments.count(), 0);
}
