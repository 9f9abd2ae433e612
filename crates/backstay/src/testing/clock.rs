use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use tokio::runtime::Handle;
use tokio::time::Instant;

use crate::policy::Clock;
use crate::store::lock;

/// A wall clock for schedules that follows tokio's. With that paused, `tokio::time::sleep` passes a day at once, and
/// every fire in it happens at its exact time.
///
/// ```
/// # use std::time::Duration;
/// # use backstay::{Store, schedule::Scheduler, testing::TestClock};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let clock = TestClock::starting_at("2027-06-01T00:30:00Z".parse()?);
/// let scheduler = Scheduler::new(Store::builder().clock(clock.clock()).in_memory()?);
/// let job = scheduler.cron("@hourly").invoke(|_| async { Ok(()) }).await?;
/// tokio::time::sleep(Duration::from_secs(3 * 3600)).await;
/// assert_eq!(job.counters().await?.succeeded, 3);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct TestClock {
    /// The wall time at one instant of tokio's clock.
    anchor: Arc<Mutex<(Timestamp, Instant)>>,
    /// The store's own thread reads the clock too, and must see the same paused time.
    runtime: Option<Handle>,
}

impl TestClock {
    /// A clock that reads `start` now. Make it inside the runtime whose time it is to follow.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { anchor: Arc::new(Mutex::new((start, Instant::now()))), runtime: Handle::try_current().ok() }
    }

    /// The clock to give a store.
    pub fn clock(&self) -> Clock {
        let this = self.clone();
        Clock::from_fn(move || this.now())
    }

    /// The wall time.
    pub fn now(&self) -> Timestamp {
        let _inside = self.runtime.as_ref().map(Handle::enter);
        let (wall, at) = *lock(&self.anchor);
        wall.checked_add(at.elapsed()).unwrap_or(Timestamp::MAX)
    }

    /// Steps the wall clock, forward or back, while no timer moves: what a suspend or a correction by NTP does.
    pub fn step(&self, by: SignedDuration) {
        let wall = &mut lock(&self.anchor).0;
        *wall = wall.checked_add(by).unwrap_or(*wall);
    }
}
