use backstay::agent::ContextOverflow;
use backstay::testing::{Reply, ScriptedModel};
use backstay::{ChatRequest, Error, ErrorCode, Tool};
use serde_json::json;

use crate::support::*;

/// Reads `pages` pages, within a context of `window` bytes of results, and then calls `sum_up`.
fn reader(pages: usize, window: usize) -> ScriptedModel {
    ScriptedModel::from_fn(move |request: &ChatRequest| {
        assert_paired(request.messages());
        let read = results(request.messages());
        match read.len() {
            _ if read.iter().map(|result| result.content.len()).sum::<usize>() > window => {
                Reply::error(Error::new(ErrorCode::ContextLengthExceeded, "too long"))
            }
            page if page < pages => Reply::tool_call("read", json!({"page": page})),
            page if page == pages => Reply::tool_call("sum_up", json!({"page": 0})),
            _ => Reply::text("done"),
        }
    })
}

fn tools(seen: &Seen) -> [Tool; 2] {
    let sum_up = seen.tool("sum_up", 0).depends_on_tool("read", "text");
    [giving("read", |_| "x".repeat(1000).into()), sum_up].map(|tool| tool.raw_schema(integers(&["page"])))
}

#[tokio::test]
async fn the_oldest_results_leave_the_prompt_and_stay_in_the_transcript() {
    let (model, seen) = (reader(10, 4500), Seen::default());
    let agent = model.client().agent("m").tools(tools(&seen)).context_overflow(ContextOverflow::DropOldestToolResults);
    let run = agent.build().unwrap().run("go").await.unwrap();
    assert_eq!(run.steps, 12);
    assert!(results(&run.transcript)[..10].iter().all(|result| result.content.len() == 1000));
    assert_eq!(seen.all()[0]["text"], "x".repeat(1000));

    let last = model.requests().pop().unwrap();
    let sent = results(last.messages());
    assert!(sent[0].content.contains("dropped") && sent[9].content.len() == 1000);
    // A signature covers what came before it, so only those before the first edit and after the last may go back.
    let replies = last.messages().iter().filter(|message| message.tool_calls().next().is_some());
    let signed: Vec<_> = replies.map(|reply| reply.origin().is_some()).collect();
    assert_eq!((signed[0], signed[1], signed[10]), (true, false, true));
}

#[tokio::test]
async fn it_fails_by_default_and_when_nothing_is_left_to_drop() {
    for (policy, window) in [(ContextOverflow::default(), 4500), (ContextOverflow::DropOldestToolResults, 1100)] {
        let agent = reader(10, window).client().agent("m").tools(tools(&Seen::default())).context_overflow(policy);
        let error = agent.build().unwrap().run("go").await.unwrap_err();
        assert_eq!(error.code, ErrorCode::ContextLengthExceeded);
        left_by(&error);
    }
}
