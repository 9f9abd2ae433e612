//! A connection during one read or one transaction.

use std::cell::RefCell;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::Connection;

use super::file::OpenFiles;
use super::liveness::Liveness;
use crate::error::Result;
use crate::store::handle::StoreBuilder;
use crate::store::hints::{Hints, Topic};

/// What all the connections of one store share.
pub(super) struct Context {
    pub(super) settings: StoreBuilder,
    pub(super) liveness: Liveness,
    /// `None` for a store in memory.
    pub(super) files: Option<OpenFiles>,
    pub(super) hints: Arc<Hints>,
}

impl Context {
    /// Fails if the store's file has been deleted or replaced.
    pub(super) fn check_files(&self) -> Result<()> {
        self.files.as_ref().map_or(Ok(()), OpenFiles::check)
    }
}

type Cleanup = Box<dyn FnOnce(&Connection)>;

pub(super) struct Session<'a> {
    connection: &'a Connection,
    pub(super) context: &'a Context,
    pub(super) began_at: Timestamp,
    pub(super) hints: RefCell<Vec<Topic>>,
    cleanups: RefCell<Vec<Cleanup>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(connection: &'a Connection, context: &'a Context) -> Self {
        let began_at = context.settings.clock.now();
        Self { connection, context, began_at, hints: RefCell::default(), cleanups: RefCell::default() }
    }

    /// Has `cleanup` done once the transaction has ended, committed or not, and before its callers hear.
    pub(super) fn afterwards(&self, cleanup: impl FnOnce(&Connection) + 'static) {
        self.cleanups.borrow_mut().push(Box::new(cleanup));
    }

    /// Does what was left for the end of the transaction.
    pub(super) fn finish(self, is_committed: bool) {
        self.cleanups.take().into_iter().for_each(|cleanup| cleanup(self.connection));
        if is_committed {
            self.hints.take().iter().for_each(|topic| self.context.hints.publish(topic));
        }
    }
}

impl Deref for Session<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}
