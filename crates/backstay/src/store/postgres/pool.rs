//! A queue of jobs, and the threads that work it off. Each thread has one connection, and is started when it is needed.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::worker::{Context, Worker};
use crate::store::sync::lock;

/// Does a group of jobs, the first of which was queued at that instant.
pub(super) type Serve<J> = fn(&mut Worker, Instant, Vec<J>);

/// Where in the queue a job goes.
#[derive(Clone, Copy)]
pub(super) enum Place {
    First,
    Last,
}

pub(super) struct Pool<J> {
    context: Arc<Context>,
    most_threads: usize,
    /// The most jobs that a thread takes at once.
    largest_group: usize,
    serve: Serve<J>,
    state: Mutex<State<J>>,
    has_work: Condvar,
    last_progress: Arc<Mutex<Instant>>,
}

struct State<J> {
    queue: VecDeque<(Instant, J)>,
    threads: Vec<JoinHandle<()>>,
    idle_threads: usize,
    is_closing: bool,
}

impl<J: Send + 'static> Pool<J> {
    pub(super) fn new(context: &Arc<Context>, most_threads: usize, largest_group: usize, serve: Serve<J>) -> Arc<Self> {
        Arc::new(Self {
            context: Arc::clone(context),
            most_threads,
            largest_group,
            serve,
            state: Mutex::new(State {
                queue: VecDeque::new(),
                threads: Vec::new(),
                idle_threads: 0,
                is_closing: false,
            }),
            has_work: Condvar::new(),
            last_progress: Arc::new(Mutex::new(Instant::now())),
        })
    }

    /// If no thread can be started, the job is dropped, and its closed channel tells the caller.
    pub(super) fn push(self: &Arc<Self>, job: J, place: Place) {
        let mut state = lock(&self.state);
        if state.queue.len() >= state.idle_threads && state.threads.len() < self.most_threads {
            let pool = Arc::clone(self);
            match thread::Builder::new().name("backstay-store".into()).spawn(move || pool.work()) {
                Ok(thread) => state.threads.push(thread),
                Err(error) if state.threads.is_empty() => return tracing::error!(%error, "the store has no thread"),
                Err(_) => {}
            }
        }
        match place {
            Place::First => state.queue.push_front((Instant::now(), job)),
            Place::Last => state.queue.push_back((Instant::now(), job)),
        }
        self.has_work.notify_one();
    }

    /// Has the threads end once the queue is empty, and gives them.
    pub(super) fn close(&self) -> Vec<JoinHandle<()>> {
        let mut state = lock(&self.state);
        state.is_closing = true;
        self.has_work.notify_all();
        std::mem::take(&mut state.threads)
    }

    fn work(&self) {
        let mut worker = Worker::new(Arc::clone(&self.context), Arc::clone(&self.last_progress));
        while let Some((queued_at, group)) = self.next_group() {
            (self.serve)(&mut worker, queued_at, group);
        }
    }

    fn next_group(&self) -> Option<(Instant, Vec<J>)> {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        let has_to_wait = |state: &mut State<J>| state.queue.is_empty() && !state.is_closing;
        let mut state = self.has_work.wait_while(state, has_to_wait).unwrap_or_else(PoisonError::into_inner);
        state.idle_threads -= 1;
        let queued_at = state.queue.front()?.0;
        let count = state.queue.len().min(self.largest_group);
        Some((queued_at, state.queue.drain(..count).map(|(_, job)| job).collect()))
    }
}
