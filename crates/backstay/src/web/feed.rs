//! One reader of the store for each run or job, however many browsers follow it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, watch};

use crate::error::Result;
use crate::store::Subscription;

/// Something in the store that changes.
pub(super) trait Source: Send + 'static {
    /// All that has been read. Followers share it, and keep only their place in it.
    type View: Default + Send + Sync;

    /// Adds what is new to `view`. Dropping the future must lose nothing.
    fn read(&mut self, view: &watch::Sender<Self::View>) -> impl Future<Output = Result<()>> + Send;
}

pub(super) struct Feed<S: Source> {
    view: watch::Sender<S::View>,
    /// With the number of requests that its last read answered.
    source: Mutex<(S, u64)>,
    requests: AtomicU64,
}

impl<S: Source> Feed<S> {
    /// Keeps reading `source` at each of its `changes`, for as long as the feed is held.
    pub(super) fn start(source: S, changes: Subscription) -> Arc<Self> {
        let feed = Arc::new(Self { view: Default::default(), source: Mutex::new((source, 0)), requests: 0.into() });
        tokio::spawn(Self::follow(Arc::downgrade(&feed), changes));
        feed
    }

    pub(super) fn view(&self) -> watch::Receiver<S::View> {
        self.view.subscribe()
    }

    /// Resolves once the view has all that was committed before this call. Callers that wait together share a read.
    pub(super) async fn refresh(&self) -> Result<()> {
        let request = self.requests.fetch_add(1, Ordering::SeqCst);
        let (source, answered) = &mut *self.source.lock().await;
        if *answered <= request {
            let requests = self.requests.load(Ordering::SeqCst);
            source.read(&self.view).await?;
            *answered = requests;
        }
        Ok(())
    }

    async fn follow(feed: Weak<Self>, mut changes: Subscription) {
        let mut is_failing = false;
        loop {
            changes.changed().await;
            let Some(feed) = feed.upgrade() else { return };
            let fault = feed.refresh().await.err();
            if let Some(error) = fault.as_ref().filter(|_| !is_failing) {
                tracing::warn!(%error, "browsers get no events until the store can be read again");
            }
            is_failing = fault.is_some();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::future::try_join_all;

    use super::*;
    use crate::store::{POLL, Store, Topic, WeakMap};

    struct Counted(Arc<AtomicU64>);

    impl Source for Counted {
        type View = ();

        async fn read(&mut self, _: &watch::Sender<()>) -> Result<()> {
            self.0.fetch_add(1, Ordering::SeqCst);
            tokio::time::sleep(Duration::from_millis(1)).await;
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_thousand_followers_read_the_store_as_often_as_one() {
        let (reads, feeds) = (Arc::new(AtomicU64::new(0)), WeakMap::<_>::default());
        let store = Store::in_memory().unwrap();
        let join = |_| feeds.get_or("run", || Feed::start(Counted(Arc::clone(&reads)), store.subscribe(Topic::Jobs)));
        let followers: Vec<_> = (0..1000).map(join).collect();
        try_join_all(followers.iter().map(|feed| feed.refresh())).await.unwrap();
        assert_eq!(reads.swap(0, Ordering::SeqCst), 2);

        tokio::time::sleep(POLL * 4 + POLL / 2).await;
        assert_eq!(reads.swap(0, Ordering::SeqCst), 4);

        drop(followers);
        tokio::time::sleep(POLL * 4).await;
        assert_eq!(reads.load(Ordering::SeqCst), 0);
    }
}
