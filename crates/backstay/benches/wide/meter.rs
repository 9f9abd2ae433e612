//! CPU time, without that of the far end.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use crate::Result;

const SHORTEST_SAMPLE: Duration = Duration::from_millis(60);
const SAMPLES: usize = 5;

/// Counts every thread of the process but one, on which mock servers and browsers run.
pub struct Meter {
    far_end: Handle,
}

impl Meter {
    pub fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let far_end = runtime.handle().clone();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Ok(Self { far_end })
    }

    /// Runs `work`, and the tasks that it spawns, off the clock.
    pub fn aside<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.far_end.spawn(work)
    }

    /// The microseconds that `operation` takes once it is warm: the median of several samples' means.
    pub async fn time(&self, mut operation: impl AsyncFnMut() -> Result<()>) -> Result<f64> {
        operation().await?;
        let (mut means, mut repeats) = (Vec::new(), 1);
        while means.len() < SAMPLES {
            let before = self.used().await?;
            for _ in 0..repeats {
                operation().await?;
            }
            match self.used().await?.saturating_sub(before) {
                used if used < SHORTEST_SAMPLE => repeats *= 2,
                used => means.push(used.as_secs_f64() * 1e6 / f64::from(repeats)),
            }
        }
        Ok(*means.select_nth_unstable_by(SAMPLES / 2, f64::total_cmp).1)
    }

    async fn used(&self) -> Result<Duration> {
        let both = async { clock_gettime(ClockId::ProcessCPUTime) - clock_gettime(ClockId::ThreadCPUTime) };
        Ok(self.aside(both).await?.try_into()?)
    }
}
