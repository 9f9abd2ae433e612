//! The schedulers that a client's agents use unless they are given one.
//!
//! They are kept here, by client, because a client is in a lower layer and knows nothing of jobs.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use super::engine::Engine;
use super::scheduler::Scheduler;
use crate::agent::Agent;
use crate::client::{Client, ClientId};
use crate::error::Result;
use crate::store::lock;

static BY_CLIENT: LazyLock<Mutex<HashMap<ClientId, Schedulers>>> = LazyLock::new(Mutex::default);

/// One client's schedulers.
#[derive(Default)]
struct Schedulers {
    #[cfg(feature = "sqlite")]
    in_memory: Option<Scheduler>,
    /// Each lasts only while it has jobs or handles, so that a client keeps no file open.
    on_stores: Vec<Weak<Engine>>,
}

impl Agent {
    /// The scheduler that gets this agent's jobs: its client's one for the agent's store, or for memory.
    pub fn scheduler(&self) -> Result<Scheduler> {
        let Some(store) = self.store() else { return self.0.client.scheduler() };
        Ok(with_schedulers(&self.0.client, |Schedulers { on_stores, .. }| {
            on_stores.retain(|engine| engine.strong_count() > 0);
            if let Some(engine) = on_stores.iter().filter_map(Weak::upgrade).find(|engine| engine.store.is(store)) {
                return Scheduler { engine };
            }
            let scheduler = Scheduler::new(store.clone());
            on_stores.push(Arc::downgrade(&scheduler.engine));
            scheduler
        }))
    }
}

impl Client {
    /// The scheduler for the jobs of this client's agents that have no store. It is made when first needed.
    #[cfg(feature = "sqlite")]
    pub fn scheduler(&self) -> Result<Scheduler> {
        with_schedulers(self, |Schedulers { in_memory, .. }| {
            let scheduler = in_memory.take().map_or_else(Scheduler::in_memory, Ok)?;
            Ok(in_memory.insert(scheduler).clone())
        })
    }

    #[cfg(not(feature = "sqlite"))]
    fn scheduler(&self) -> Result<Scheduler> {
        let message = "a job with no store is kept in memory, which needs backstay's `sqlite` feature";
        Err(crate::error::Error::configuration(message))
    }
}

fn with_schedulers<T>(client: &Client, work: impl FnOnce(&mut Schedulers) -> T) -> T {
    let mut by_client = lock(&BY_CLIENT);
    // Clients that are gone are swept only when the map would grow, so that a call costs a constant on average.
    let mut unused = Vec::new();
    if by_client.len() == by_client.capacity() {
        unused.extend(by_client.extract_if(|client, _| client.is_dropped()));
        let living = by_client.len();
        by_client.reserve(living);
    }
    let value = work(by_client.entry(client.id()).or_default());
    // Closing the unused schedulers' stores must not hold up other clients.
    drop(by_client);
    drop(unused);
    value
}
