use backstay::model::Role;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{Decision, ErrorCode, FinishReason};
use serde_json::json;

use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    late: bool,
}

#[tokio::test]
async fn a_typed_answer_follows_tools_and_is_repaired_once() {
    let model =
        ScriptedModel::new([call("find"), Reply::text("It is late."), Reply::text("```json\n{\"late\":true}\n```")]);
    let agent = model.client().agent("m").tool(slow("find", 0)).build().unwrap();
    assert_eq!(agent.prompt_object::<Verdict>("go").await.unwrap(), Verdict { late: true });
    let enforced: Vec<_> = model.requests().iter().map(|sent| sent.settings().output_schema.is_some()).collect();
    assert_eq!(enforced, [false, false, true]);
}

#[tokio::test]
async fn an_answer_that_never_fits_is_an_error() {
    let model = ScriptedModel::new([Reply::text("{}"), Reply::text(r#"{"late": "yes"}"#)]);
    let error = model.client().agent("m").output::<Verdict>().build().unwrap().run("go").await.unwrap_err();
    assert!(error.code == ErrorCode::InvalidResponse && error.message.contains("/late"), "{error}");
    assert_eq!(error.context.partial_text.as_deref(), Some(r#"{"late": "yes"}"#));
}

#[tokio::test]
async fn a_resumed_run_keeps_its_schema() {
    let model = ScriptedModel::new([call("find"), Reply::text("[]"), Reply::text(r#"{"late":false}"#)]);
    let agent = model.client().agent("m").tool(slow("find", 0).requires_approval()).build().unwrap();
    let waiting = suspended(agent.start("go").output::<Verdict>()).await;
    let run = agent.resume(decided(waiting, Decision::Approve)).await.unwrap();
    assert_eq!(run.object, Some(json!({"late": false})));
}

#[tokio::test]
async fn a_cut_or_filtered_answer_is_an_error_with_its_reason_and_text() {
    for (reason, word) in [(FinishReason::Length, "length"), (FinishReason::ContentFilter, "content_filter")] {
        let agent = ScriptedModel::new([Reply::text("The first").finish(reason)]).client().agent("m").build().unwrap();
        let error = agent.run("go").await.unwrap_err();
        assert_eq!((error.code, error.context.finish_reason.as_deref()), (ErrorCode::InvalidResponse, Some(word)));
        assert_eq!(error.context.partial_text.as_deref(), Some("The first"));
        assert_eq!(error.partial_run().unwrap().usage_total.total_tokens(), Some(15));
    }
}

#[tokio::test]
async fn a_paused_turn_is_continued_and_its_text_joined() {
    let model = model_of([Reply::text("Searching: ").finish(FinishReason::Paused)]);
    assert_eq!(model.client().agent("m").build().unwrap().prompt("go").await.unwrap(), "Searching: done");
    assert_eq!(model.requests()[1].messages().last().unwrap().role(), Role::Assistant);

    let endless = ScriptedModel::from_fn(|_| Reply::text(".").finish(FinishReason::Paused));
    let error = endless.client().agent("m").build().unwrap().run("go").await.unwrap_err();
    assert_eq!(error.code, ErrorCode::MaxStepsExceeded);
}

#[tokio::test]
async fn a_failed_turn_is_asked_again_and_leaves_no_trace_but_its_usage() {
    let agent = model_of([call("find").finish(FinishReason::Failed)]).client().agent("m").build().unwrap();
    let run = agent.run("go").await.unwrap();
    assert_eq!((run.steps, run.transcript.len(), run.usage_total.total_tokens()), (1, 2, Some(30)));
}
