/// Keeps retries a small share of traffic while most calls fail.
///
/// Each call earns a fifth of a retry and each answer a whole one. Savings are capped in proportion to the calls in
/// flight, so that a long healthy spell cannot pay for a storm.
#[derive(Debug)]
pub(crate) struct RetryBudget {
    saved: f64,
    in_flight: u32,
}

impl RetryBudget {
    const RESERVE: f64 = 20.0;
    const EARNED_BY_CALL: f64 = 0.2;
    const EARNED_BY_ANSWER: f64 = 1.0;
    const SAVED_PER_CALL_IN_FLIGHT: f64 = 0.25;

    pub(crate) fn call_started(&mut self) {
        self.in_flight = self.in_flight.saturating_add(1);
        self.earn(Self::EARNED_BY_CALL);
    }

    pub(crate) fn call_ended(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    pub(crate) fn answered(&mut self) {
        self.earn(Self::EARNED_BY_ANSWER);
    }

    /// Pays for one retry, if it can. A lone caller is no storm, and pays nothing.
    pub(crate) fn spend(&mut self) -> bool {
        if self.in_flight <= 1 {
            return true;
        }
        let affordable = self.saved >= 1.0;
        if affordable {
            self.saved -= 1.0;
        }
        affordable
    }

    fn earn(&mut self, amount: f64) {
        let most = Self::RESERVE + f64::from(self.in_flight) * Self::SAVED_PER_CALL_IN_FLIGHT;
        self.saved = (self.saved + amount).min(most);
    }
}

impl Default for RetryBudget {
    fn default() -> Self {
        Self { saved: Self::RESERVE, in_flight: 0 }
    }
}
