use backstay::testing::{Loopback, Reply, ScriptedModel};
use backstay::{Budget, Decision, ErrorCode, Usage};

use crate::support::*;

#[tokio::test]
async fn a_budget_stops_the_run_before_its_next_call() {
    // A call is 15 tokens, and costs $0.02.
    for budget in [Budget::tokens(40), Budget::usd(0.05)] {
        let model = ScriptedModel::from_fn(|_| call("more")).priced(1000.0, 2000.0);
        let agent = model.client().agent("m").tool(slow("more", 0)).budget(budget).build().unwrap();
        let error = agent.run("go").await.unwrap_err();
        assert_eq!((error.code, model.request_count(), left_by(&error).len()), (ErrorCode::BudgetExceeded, 3, 7));
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_usage_is_charged_by_estimate() {
    for budget in [Budget::tokens(500), Budget::usd(0.5)] {
        for replies in [vec![call("more").usage(Usage::default())], vec![Reply::hang(), call("more")]] {
            let agent = ScriptedModel::new(replies).priced(1000.0, 1000.0).client().agent("m").tool(slow("more", 0));
            let error = agent.budget(budget).build().unwrap().run("word ".repeat(600)).await.unwrap_err();
            assert_eq!(error.code, ErrorCode::BudgetExceeded, "{error}");
            assert!(error.partial_run().unwrap().usage_total.total_tokens() <= Some(15), "an estimate is not usage");
        }
    }
}

#[tokio::test]
async fn a_runs_own_budget_and_spending_outlive_a_resume() {
    let agent = ScriptedModel::new([call("pay"), call("more")]).client().agent("m");
    let agent = agent.tools([slow("pay", 0).requires_approval(), slow("more", 0)]).build().unwrap();
    let waiting = suspended(agent.start("go").budget(Budget::tokens(30))).await;
    assert_eq!(agent.resume(decided(waiting, Decision::Approve)).await.unwrap_err().code, ErrorCode::BudgetExceeded);
}

#[tokio::test]
async fn a_money_budget_needs_every_price() {
    let unpriced = ScriptedModel::new([]).named("spare").client();
    let priced = ScriptedModel::new([]).priced(1.0, 1.0).builder().fallback(unpriced.clone(), "other").build().unwrap();
    for client in [unpriced, priced] {
        let at_build = client.agent("m").budget(Budget::usd(1.0)).build().unwrap_err();
        let at_run = client.agent("m").build().unwrap().start("go").budget(Budget::usd(1.0)).await.unwrap_err();
        for error in [at_build, at_run] {
            assert!(error.code == ErrorCode::Configuration && error.message.contains("spare"), "{error}");
        }
    }
}

#[tokio::test]
async fn what_a_cut_stream_wrote_is_charged_though_it_reported_little() {
    // Claude reports one token of output as its stream begins, and the rest only as it ends.
    let server = Loopback::start([Reply::text("word ".repeat(600)).cut(), call("more")]).await;
    let agent = server.builder("anthropic").build().unwrap().agent("m").tool(slow("more", 0));
    let run = agent.budget(Budget::tokens(500)).build().unwrap().start("go").with_deltas().allow_restarts();
    assert_eq!(run.await.unwrap_err().code, ErrorCode::BudgetExceeded);
}
