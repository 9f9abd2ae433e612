use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(8);

/// The wait before a call's retry, the first being number 0. `chance`, from 0 to 1, takes up to a quarter off, so that
/// callers who failed together do not return together.
pub(crate) fn backoff(retry: u32, chance: f64) -> Duration {
    FIRST.saturating_mul(2u32.saturating_pow(retry)).min(LONGEST).mul_f64(1.0 - chance / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_eight_seconds_less_jitter() {
        let waits = [0, 1, 2, 3, 4, 5, u32::MAX].map(|retry| backoff(retry, 0.0).as_millis());
        assert_eq!(waits, [500, 1000, 2000, 4000, 8000, 8000, 8000]);
        assert_eq!(backoff(0, 1.0), Duration::from_millis(375));
    }
}
