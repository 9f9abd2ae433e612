//! How waiting tasks hear that the store has changed.
//!
//! A hint only says that a read is worth while. Hints can be missed, and nothing announces a process's death, so every
//! subscription also wakes at one slow poll. Correctness rests on that poll, and hints only cut the delay.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::sync::WeakMap;

/// The longest that a change goes unnoticed.
pub(crate) const POLL: Duration = Duration::from_millis(500);

/// What a hint is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    /// The run of this id was decided on, ended or released.
    Run(String),
    /// The run of this id has new records.
    Journal(String),
    /// A turn of the conversation of this id was ended or released.
    Conversation(String),
    /// Some run has become ready for recovery to continue.
    Recoverable,
    /// Some run's owner is asked to cancel it.
    CancelRequests,
    /// Some job was registered, paused, resumed or triggered, or a fire was released.
    #[cfg(feature = "jobs")]
    Jobs,
    /// The records of the job of this name have changed.
    #[cfg(feature = "jobs")]
    Fires(String),
}

/// One store's stream of hints. The backend publishes those of each transaction that commits.
#[derive(Default)]
pub(crate) struct Hints(WeakMap<watch::Sender<()>, Topic>);

impl Hints {
    pub(crate) fn publish(&self, topic: &Topic) {
        if let Some(channel) = self.0.get(topic) {
            channel.send_replace(());
        }
    }

    pub(crate) fn subscribe(&self, topic: &Topic) -> Subscription {
        let channel = self.0.get_or(topic, Arc::default);
        Subscription { hints: channel.subscribe(), _channel: channel }
    }
}

/// The hints on one topic. Subscribe first, then read, then wait: in that order no change slips through.
pub(crate) struct Subscription {
    hints: watch::Receiver<()>,
    _channel: Arc<watch::Sender<()>>,
}

impl Subscription {
    /// Resolves at a hint that is newer than the last call, or else after [`POLL`].
    pub(crate) async fn changed(&mut self) {
        drop(tokio::time::timeout(POLL, self.hints.changed()).await);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_subscription_wakes_at_once_for_its_own_topic_and_otherwise_at_the_poll() {
        let hints = Hints::default();
        let began = Instant::now();
        let mut subscription = hints.subscribe(&Topic::Run("a".into()));
        hints.publish(&Topic::Run("a".into()));
        subscription.changed().await;
        assert_eq!(began.elapsed(), Duration::ZERO);

        hints.publish(&Topic::Run("b".into()));
        subscription.changed().await;
        assert_eq!(began.elapsed(), POLL);
    }
}
