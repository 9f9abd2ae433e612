use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::render::Answer;
use super::*;
use crate::model::FinishReason;

fn answers() -> impl Strategy<Value = Answer> {
    let piece = "[a-c \n\r\"\\\\{}:é世🌍\u{2028}]{1,6}";
    let arguments = (piece, any::<i32>()).prop_map(|(text, number)| json!({"text": text, "list": [number]}));
    let pieces = |count| prop::collection::vec(piece, count);
    (pieces(0..3), pieces(1..4), prop::collection::vec(arguments, 0..3), prop::bool::weighted(0.2))
        .prop_map(|(reasoning, text, calls, cut)| Answer { reasoning, text, calls, cut })
}

/// The same events in one of the spellings that the standard allows: line ending, comments, BOM, several `data` lines.
fn spelled(events: &[Value], (newline, decorated): (&str, bool)) -> String {
    let text = sse(events);
    let text = match decorated {
        true => format!("\u{feff}{}", text.replace("data: {", ": ping\nevent: x\nid: 1\ndata:{\ndata: ")),
        false => text,
    };
    text.replace('\n', newline)
}

fn spellings() -> impl Strategy<Value = (&'static str, bool)> {
    (select(&["\n", "\r\n", "\r"][..]), any::<bool>())
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn any_split_gives_the_same_events(answer in answers(), spelling in spellings(), cuts in any::<Vec<Index>>()) {
        for protocol in PROTOCOLS {
            let events = answer.render(protocol).events;
            let (expected_events, expected) = read(protocol, [sse(&events).as_bytes()]);
            let bytes = spelled(&events, spelling).into_bytes();
            let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len())).chain([0, bytes.len()]).collect();
            cuts.sort_unstable();
            let uneven: Vec<_> = cuts.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect();
            for reads in [uneven, bytes.chunks(1).collect()] {
                let (events, response) = read(protocol, reads);
                prop_assert_eq!(json!(events), json!(expected_events));
                prop_assert_eq!(&response.unwrap(), expected.as_ref().unwrap());
            }
        }
    }

    #[test]
    fn whole_and_streamed_replies_agree_with_the_answer(answer in answers()) {
        for protocol in PROTOCOLS {
            let rendered = answer.render(protocol);
            let (events, response) = read(protocol, [sse(&rendered.events).as_bytes()]);
            let response = response.unwrap();
            prop_assert_eq!(&response, &whole(protocol, rendered.whole.clone()).unwrap());
            prop_assert_eq!(&response, &read(protocol, [format!("{:#}", rendered.whole).as_bytes()]).1.unwrap());

            let shown = events.iter().filter_map(|event| match event {
                StreamEvent::TextDelta { text } => Some(text.as_str()),
                _ => None,
            });
            prop_assert_eq!(shown.collect::<String>(), answer.text.concat());
            prop_assert_eq!(&response.output_text, &answer.text.concat());
            prop_assert_eq!(&response.reasoning_text, &answer.reasoning.concat());
            prop_assert_eq!((response.usage.input_tokens, response.usage.output_tokens), (Some(5), Some(9)));
            let arguments: Vec<_> = response.tool_calls.iter().map(|call| call.arguments.clone()).collect();
            prop_assert_eq!(arguments, if answer.cut { Vec::new() } else { answer.calls.clone() });
            prop_assert_eq!(response.finish_reason == FinishReason::Length, answer.cut);
        }
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn a_stream_cut_at_any_byte_is_never_a_success(answer in answers(), spelling in spellings()) {
        for protocol in PROTOCOLS {
            let rendered = answer.render(protocol);
            let complete = spelled(&rendered.events[..=rendered.completes_at], spelling);
            let complete = complete.trim_end().as_bytes();
            prop_assert!(read(protocol, [complete]).1.is_ok());
            for length in 0..complete.len() {
                let (events, outcome) = read(protocol, [&complete[..length]]);
                let has_output = events.iter().any(|event| !matches!(event, StreamEvent::Usage { .. }));
                let expected = if has_output { crate::ErrorCode::StreamProtocol } else { crate::ErrorCode::Transport };
                prop_assert_eq!(outcome.err().map(|error| error.code), Some(expected), "{:?} at {}", protocol, length);
            }
        }
    }
}
