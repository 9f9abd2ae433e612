//! Removes secrets that a model echoes, from whole replies and across the deltas of a stream.

use crate::call::ChatResponse;
use crate::model::Content;
use crate::secret::{REDACTED, Redactor};

pub(super) fn redact_response(response: &mut ChatResponse, redactor: &Redactor) {
    if redactor.is_empty() {
        return;
    }
    let ChatResponse { output_text, reasoning_text, tool_calls, message, request_id, raw_finish_reason, .. } = response;
    for text in [request_id, raw_finish_reason].into_iter().flatten() {
        redactor.redact_string(text);
    }
    let mut found = redactor.redact_string(output_text) | redactor.redact_string(reasoning_text);
    for call in tool_calls {
        found |= redactor.redact_json(&mut call.arguments) | redactor.redact_string(&mut call.name);
    }
    if !found {
        return;
    }
    for part in message.parts_mut() {
        match &mut part.content {
            Content::Text(text) | Content::Reasoning(text) => redactor.redact_string(text),
            Content::ToolCall(call) => {
                redactor.redact_json(&mut call.arguments) | redactor.redact_string(&mut call.name)
            }
            _ => false,
        };
    }
    if message.text() != *output_text || message.reasoning() != *reasoning_text {
        // The echo spans parts, so the first of each kind takes the whole clean text.
        let (mut text, mut reasoning) = (output_text.clone(), reasoning_text.clone());
        for part in message.parts_mut() {
            match &mut part.content {
                Content::Text(own) => *own = std::mem::take(&mut text),
                Content::Reasoning(own) => *own = std::mem::take(&mut reasoning),
                _ => {}
            }
        }
    }
    // A provider's own copy of the reply would bring the secret back, and no longer matches what it signed.
    if message.parts().iter().any(|part| part.opaque.clone().is_some_and(|mut raw| redactor.redact_json(&mut raw))) {
        message.parts_mut().iter_mut().for_each(|part| part.opaque = None);
        message.parts_mut().retain(|part| !matches!(part.content, Content::ProviderItem(_)));
    }
}

/// The secrets that a stream is searched for.
pub(super) struct Secrets {
    pub(super) redactor: Redactor,
    /// The bytes that begin a secret, and those that come second, so that most text costs one look-up a byte.
    firsts: ByteSet,
    seconds: ByteSet,
}

#[derive(Default)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        self.0.get_mut(usize::from(byte / 64)).into_iter().for_each(|word| *word |= 1 << (byte % 64));
    }

    fn contains(&self, byte: u8) -> bool {
        self.0.get(usize::from(byte / 64)).is_some_and(|word| word >> (byte % 64) & 1 == 1)
    }
}

/// The end of one run of deltas that may be the start of a secret. It is held back once it could give one away.
#[derive(Default)]
pub(super) struct Tail {
    text: String,
    /// How much of it has been shown.
    shown: usize,
}

enum Found {
    Whole(usize),
    Start,
}

impl Secrets {
    pub(super) fn new(redactor: Redactor) -> Self {
        let (mut firsts, mut seconds) = (ByteSet::default(), ByteSet::default());
        for spelling in redactor.spellings().map(str::as_bytes) {
            spelling.first().into_iter().for_each(|&first| firsts.insert(first));
            match spelling.get(1) {
                Some(&second) => seconds.insert(second),
                None => seconds = ByteSet([u64::MAX; 4]),
            }
        }
        Self { redactor, firsts, seconds }
    }

    /// Turns `delta` into what may be shown now, which can be nothing.
    pub(super) fn filter(&self, tail: &mut Tail, delta: &mut String) {
        if self.redactor.is_empty() {
            return;
        }
        if !tail.text.is_empty() {
            delta.insert_str(0, &tail.text);
            tail.text.clear();
        }
        let (mut clean, mut copied) = (String::new(), std::mem::take(&mut tail.shown));
        let mut from = 0;
        while let Some((at, found)) = self.find(delta.as_bytes(), from) {
            let Found::Whole(length) = found else {
                tail.text.push_str(delta.get(at..).unwrap_or_default());
                // Any answer may pause after an `s`, and must not lag for the sake of `sk-`.
                if self.is_harmless(&tail.text) {
                    tail.shown = tail.text.len();
                } else {
                    tail.shown = copied.saturating_sub(at);
                    delta.truncate(at);
                }
                break;
            };
            clean.extend([delta.get(copied..at).unwrap_or_default(), REDACTED]);
            from = at + length;
            copied = copied.max(from);
        }
        if copied > 0 {
            clean.push_str(delta.get(copied..).unwrap_or_default());
            *delta = clean;
        }
    }

    /// Whether `start` is only the first letter of long secrets, which gives none of them away.
    fn is_harmless(&self, start: &str) -> bool {
        start.len() == 1
            && self.redactor.spellings().all(|spelling| spelling.len() >= 8 || !spelling.starts_with(start))
    }

    /// Releases the tail of a run that is over.
    pub(super) fn release(&self, tail: &mut Tail) -> Option<String> {
        let Tail { text, shown } = std::mem::take(tail);
        text.get(shown..).filter(|unshown| !unshown.is_empty()).map(|rest| self.redactor.redact(rest).into_owned())
    }

    fn find(&self, text: &[u8], from: usize) -> Option<(usize, Found)> {
        let may_begin = |&(at, &byte): &(usize, &u8)| {
            self.firsts.contains(byte) && text.get(at + 1).is_none_or(|&next| self.seconds.contains(next))
        };
        text.iter().enumerate().skip(from).filter(may_begin).find_map(|(at, _)| {
            let rest = text.get(at..)?;
            let found = self.redactor.spellings().map(str::as_bytes).find_map(|secret| {
                if rest.starts_with(secret) {
                    Some(Found::Whole(secret.len()))
                } else {
                    secret.starts_with(rest).then_some(Found::Start)
                }
            });
            Some((at, found?))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_split_gives_the_text_that_redacting_it_whole_does(
            pieces in prop::collection::vec("s|sk|k|-|é|1|sk-é1| ", 0..40),
        ) {
            let secrets = Secrets::new(Redactor::default().with_value("sk-é1").with_value("sk-"));
            let (mut tail, mut shown) = (Tail::default(), String::new());
            for mut delta in pieces.iter().cloned() {
                secrets.filter(&mut tail, &mut delta);
                shown += &delta;
            }
            shown.extend(secrets.release(&mut tail));
            let whole = pieces.concat();
            prop_assert_eq!(shown, secrets.redactor.redact(&whole));
        }
    }

    #[test]
    fn a_released_first_letter_does_not_let_the_rest_through() {
        let secrets = Secrets::new(Redactor::default().with_key("sk-0123456789abcdef"));
        let mut tail = Tail::default();
        let mut deltas = ["key: s", "k-01234", "56789abcdef."].map(String::from);
        deltas.iter_mut().for_each(|delta| secrets.filter(&mut tail, delta));
        assert_eq!(deltas, ["key: s", "", "[redacted]."]);
    }
}
