use std::time::Duration;

use backstay::store::StoredStatus;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{CancellationToken, Decision, ErrorCode, Message, Store};

use crate::shop::{Shop, status, suspended};

fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

#[tokio::test]
async fn a_turn_sees_those_before_it_in_any_process() {
    let shop = Shop::with(ScriptedModel::new([Reply::text("one"), Reply::text("two"), Reply::text("other")]));
    let chat = async |id| shop.agent(&shop.open().await, shop.refund()).build().unwrap().conversation(id);
    chat("c").await.prompt("first").await.unwrap();
    let second = chat("c").await.run("second").await.unwrap();
    assert_eq!((second.output_text.as_str(), second.steps), ("two", 1));
    chat("d").await.prompt("elsewhere").await.unwrap();

    assert_eq!(texts(shop.model.requests()[1].messages()), ["first", "one", "second"]);
    assert_eq!(texts(shop.model.requests()[2].messages()), ["elsewhere"]);
    assert_eq!(chat("c").await.history().await.unwrap(), second.transcript);
}

#[tokio::test]
async fn turns_run_one_at_a_time_and_a_cancelled_one_is_kept() {
    let shop = Shop::new();
    let (here, there) = (shop.open().await, shop.open().await);
    let chat = |store, refund| shop.agent(store, refund).build().unwrap().conversation("c");
    let token = CancellationToken::new();
    let first = chat(&here, shop.slow_refund()).start("first").id("1").cancellation_token(token.clone());
    let first = tokio::spawn(first.into_future());
    shop.refunds_started(1).await;
    let second = tokio::spawn(chat(&there, shop.refund()).start("second").into_future());
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    assert_eq!(shop.model.request_count(), 1);

    token.cancel();
    assert_eq!(first.await.unwrap().unwrap_err().code, ErrorCode::Cancelled);
    let transcript = second.await.unwrap().unwrap().transcript;
    assert_eq!(texts(&transcript[..6]), ["first", "", "", "second", "", ""]);
    assert!(transcript[6].text().contains("an earlier call has an unknown outcome"));
    assert_eq!(shop.refunds().len(), 1);
    assert_eq!(transcript[2].tool_results().next().unwrap().status, backstay::model::ResultStatus::Unknown);
    assert_eq!(here.run_summary("1").await.unwrap().unwrap().usage.total_tokens(), Some(15));

    let stale = shop.agent(&here, shop.refund()).build().unwrap().resume("1").await.unwrap_err();
    assert!(stale.message.contains("has gone on"), "{stale}");
}

#[tokio::test]
async fn a_message_that_the_provider_rejects_does_not_break_later_turns() {
    let shop = Shop::with(ScriptedModel::new([Reply::status(400), Reply::text("fine")]));
    let chat = shop.agent(&shop.open().await, shop.refund()).build().unwrap().conversation("c");
    chat.prompt("poison").await.unwrap_err();
    assert_eq!(texts(&chat.run("hello").await.unwrap().transcript), ["hello", "fine"]);
}

#[tokio::test]
async fn a_waiting_turn_holds_up_the_next_until_it_is_settled() {
    let shop = Shop::new();
    let store = shop.open().await;
    let chat = shop.agent(&store, shop.refund().requires_approval()).build().unwrap().conversation("c");
    suspended(chat.start("first").id("1").outcome().await);
    assert_eq!(chat.start("second").outcome().await.unwrap_err().code, ErrorCode::Waiting);
    store.cancel("1").await.unwrap();
    suspended(chat.start("second").outcome().await);
    assert_eq!((status(&store, "1").await, shop.refunds().len()), (StoredStatus::Cancelled, 0));
}

#[tokio::test]
async fn an_approved_turn_is_finished_before_the_next() {
    let shop = Shop::new();
    let store = shop.open().await;
    let chat = shop.agent(&store, shop.refund().requires_approval()).build().unwrap().conversation("c");
    let pending = suspended(chat.start("first").id("1").outcome().await).pending().remove(0);
    store.decide("1", &pending.id, backstay::Decision::Approve, "me").await.unwrap();
    suspended(chat.start("second").outcome().await);
    assert_eq!((status(&store, "1").await, shop.refunds().len()), (StoredStatus::Succeeded, 1));
}

#[tokio::test(start_paused = true)]
async fn a_new_turn_that_times_out_or_is_cancelled_leaves_the_last_one_running() {
    for code in [ErrorCode::Timeout, ErrorCode::Cancelled] {
        let shop = Shop::new();
        let store = Store::in_memory().unwrap();
        let chat = shop.agent(&store, shop.slow_refund().requires_approval()).build().unwrap().conversation("c");
        let pending = suspended(chat.start("Refund.").id("last").outcome().await).pending();
        store.decide("last", &pending[0].id, Decision::Approve, "ada").await.unwrap();

        let token = CancellationToken::new();
        let began = tokio::time::Instant::now();
        let next =
            chat.start("Well?").total_execution_timeout(Duration::from_secs(5)).cancellation_token(token.clone());
        let next = tokio::spawn(next.into_future());
        shop.refunds_started(1).await;
        if code == ErrorCode::Cancelled {
            token.cancel();
        }
        assert_eq!(next.await.unwrap().unwrap_err().code, code);
        assert!(began.elapsed() <= Duration::from_secs(5));

        shop.gate.add_permits(1);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(status(&store, "last").await, StoredStatus::Succeeded);
    }
}

#[tokio::test]
async fn a_waiting_run_that_is_read_from_the_store_gives_no_transcript_to_go_on_with() {
    let shop = Shop::new();
    let store = shop.open().await;
    let agent = shop.agent(&store, shop.refund().requires_approval()).build().unwrap();
    let live = agent.start("Refund.").id("r").await.unwrap_err();
    let stored = store.run("r").await.unwrap().unwrap().outcome().unwrap().unwrap().finished().unwrap_err();
    for error in [live, stored] {
        assert_eq!((error.code, error.partial_run().is_some()), (ErrorCode::Waiting, false));
    }
}
