//! The parts of the backend's contract that no run reaches on a healthy disk.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::run::{Entry, Record, RunLog};
use crate::store::{Append, Appended, Commit, NewRun, Store};

#[tokio::test]
async fn an_append_is_harmless_to_send_again_and_is_fenced() {
    let store = Store::in_memory().unwrap();
    let claim = store.write(|tx| {
        let (owner, _) = tx.add_owner(Duration::from_secs(60))?;
        let new = NewRun {
            id: "r",
            agent: "a",
            conversation: None,
            job: None,
            batch: None,
            nested: false,
            outer_run: None,
            managed: false,
            owner,
        };
        Ok((owner, tx.insert_run(&new)?))
    });
    let (owner, run) = claim.await.unwrap();
    let append = async |entries: &[Entry]| {
        let records = entries.iter().map(|entry| Record::new(entry.clone(), Timestamp::UNIX_EPOCH, 0));
        let commit = Commit::step(&RunLog::replay(Vec::new(), records), entries.len() - 1).unwrap();
        store.append(Arc::new(Append { run, owner, commit, reopens: false })).await.unwrap()
    };
    let written = Appended::Written { cancel_requested: false };
    for _ in 0..2 {
        assert_eq!(append(&[Entry::Trimmed(1)]).await, written);
    }
    assert_eq!(append(&[Entry::Trimmed(2)]).await, Appended::NotOwner);
    // This commit ends the run, and so releases it.
    for _ in 0..2 {
        assert_eq!(append(&[Entry::Trimmed(1), Entry::Stopped]).await, written);
    }
    let late = [Entry::Trimmed(1), Entry::Stopped, Entry::Failed];
    assert_eq!(append(&late).await, Appended::NotOwner);
    store.write(move |tx| tx.remove_owner(owner)).await.unwrap();
    assert_eq!(append(&late).await, Appended::LeaseLost);
    assert_eq!(store.read(move |db| db.journal(run, 0)?.records()).await.unwrap().len(), 2);
}
