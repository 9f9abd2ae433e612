use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Reply;
use super::reply::Piece;
use crate::error::Error;

/// Gives each request of type `R` its reply, and fails the test if it is dropped with any missing or left over.
pub(super) struct Script<R> {
    respond: Option<Box<Responder<R>>>,
    state: Mutex<State<R>>,
}

type Responder<R> = dyn Fn(&R) -> Reply + Send + Sync;

struct State<R> {
    replies: VecDeque<Reply>,
    requests: Vec<R>,
    count: usize,
    tool_calls: usize,
    missing: usize,
    checked_on_drop: bool,
    recording: bool,
}

impl<R> Script<R> {
    pub(super) fn of(replies: impl IntoIterator<Item = Reply>) -> Self {
        let state = State {
            replies: replies.into_iter().collect(),
            requests: Vec::new(),
            count: 0,
            tool_calls: 0,
            missing: 0,
            checked_on_drop: true,
            recording: true,
        };
        Self { respond: None, state: Mutex::new(state) }
    }

    pub(super) fn from_fn(respond: impl Fn(&R) -> Reply + Send + Sync + 'static) -> Self {
        let mut script = Self::of([]);
        script.respond = Some(Box::new(respond));
        script
    }

    pub(super) fn answer(&self, request: R) -> Reply {
        let computed = self.respond.as_ref().map(|respond| respond(&request));
        let mut state = self.state();
        state.count += 1;
        if state.recording {
            state.requests.push(request);
        }
        let Some(mut reply) = computed.or_else(|| state.replies.pop_front()) else {
            state.missing += 1;
            return Reply::error(Error::invalid_request(format!(
                "the script has no reply for request {}",
                state.count
            )));
        };
        for piece in &mut reply.pieces {
            if let Piece::ToolCall { id: id @ None, .. } = piece {
                state.tool_calls += 1;
                *id = Some(format!("call_{}", state.tool_calls));
            }
        }
        reply
    }

    pub(super) fn push(&self, reply: Reply) {
        self.state().replies.push_back(reply);
    }

    pub(super) fn requests(&self) -> Vec<R>
    where
        R: Clone,
    {
        self.state().requests.clone()
    }

    pub(super) fn count(&self) -> usize {
        self.state().count
    }

    pub(super) fn stop_recording(&self) {
        self.state().recording = false;
    }

    pub(super) fn skip_check(&self) {
        self.state().checked_on_drop = false;
    }

    pub(super) fn check_once(&self) {
        let checked = std::mem::take(&mut self.state().checked_on_drop);
        if checked && !std::thread::panicking() {
            self.assert_done();
        }
    }

    #[track_caller]
    pub(super) fn assert_done(&self) {
        let state = self.state();
        assert!(state.missing == 0, "{} of {} requests had no reply in the script", state.missing, state.count);
        assert!(state.replies.is_empty(), "the script has unused replies: {:#?}", state.replies);
    }

    fn state(&self) -> MutexGuard<'_, State<R>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<R> Drop for Script<R> {
    fn drop(&mut self) {
        self.check_once();
    }
}
