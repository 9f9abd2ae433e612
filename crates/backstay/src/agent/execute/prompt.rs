//! The messages of a run's latest request, kept so that the next one adds only what is new.

use std::sync::{Arc, Mutex, PoisonError};

use crate::model::Message;

#[derive(Default)]
pub(super) struct Prompt(Mutex<Arc<Vec<Message>>>);

impl Prompt {
    /// The pieces, joined. Comparing addresses costs a fraction of cloning and dropping each message at each step.
    pub(super) fn of(&self, pieces: &[&[Message]]) -> Arc<Vec<Message>> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (messages, mut end) = (Arc::make_mut(&mut latest), 0);
        for piece in pieces {
            let kept = messages.iter().skip(end).zip(*piece).take_while(|(old, new)| old.is_clone_of(new)).count();
            if kept < piece.len() {
                messages.truncate(end + kept);
                messages.extend(piece.iter().skip(kept).cloned());
            }
            end += piece.len();
        }
        messages.truncate(end);
        Arc::clone(&latest)
    }
}

#[cfg(test)]
mod tests {
    use std::slice;

    use super::*;

    #[test]
    fn it_follows_growth_edits_and_cuts_and_leaves_earlier_requests_alone() {
        let (prompt, system) = (Prompt::default(), Message::system("s"));
        let [a, b, c] = ["a", "b", "c"].map(Message::user);
        let mut held = Vec::new();
        for transcript in [vec![&a], vec![&a, &b, &c], vec![&a, &c, &c], vec![&a], vec![], vec![&b, &a]] {
            let transcript: Vec<Message> = transcript.into_iter().cloned().collect();
            let pieces = [slice::from_ref(&system), &[], &transcript];
            held.push((prompt.of(&pieces), pieces.concat()));
        }
        assert!(held.iter().all(|(given, wanted)| **given == *wanted), "{held:?}");
    }
}
