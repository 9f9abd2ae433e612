use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorCode, Result};

/// A limit on what a run, or a batch of runs, may spend. It is checked before each model call, so the calls in flight
/// when it is reached may overshoot it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// Input and output tokens together.
    pub tokens: Option<u64>,
    /// US dollars.
    pub usd: Option<f64>,
}

impl Budget {
    /// A limit on input and output tokens together.
    pub fn tokens(tokens: u64) -> Self {
        Self { tokens: Some(tokens), usd: None }
    }

    /// A limit in US dollars. Every model that may be asked needs a known price.
    pub fn usd(usd: f64) -> Self {
        Self { tokens: None, usd: Some(usd) }
    }

    /// Both limits; where both set the same one, `other`'s.
    pub fn and(self, other: Self) -> Self {
        Self { tokens: other.tokens.or(self.tokens), usd: other.usd.or(self.usd) }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.tokens == Some(0) || self.usd.is_some_and(|usd| !(usd > 0.0 && usd.is_finite())) {
            return Err(Error::configuration("a budget must be a number above zero"));
        }
        Ok(())
    }
}

/// What counts against a [`Budget`]: the reported usage, or an estimate where there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// Input and output tokens.
    pub tokens: u64,
    /// US dollars.
    pub usd: f64,
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.usd += other.usd;
    }
}

/// Counts spending against a budget, and against those of the runs and batches around it.
#[derive(Clone, Debug)]
pub(crate) struct Meter(Arc<Account>);

#[derive(Debug)]
struct Account {
    budget: Budget,
    spent: Mutex<Spend>,
    parent: Option<Meter>,
}

impl Meter {
    /// `spent` is from before a resume, and is not charged to `parent` again.
    pub(crate) fn new(budget: Budget, spent: Spend, parent: Option<Self>) -> Self {
        Self(Arc::new(Account { budget, spent: Mutex::new(spent), parent }))
    }

    pub(crate) fn spent(&self) -> Spend {
        *self.0.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn charge(&self, spend: Spend) {
        for meter in self.chain() {
            *meter.0.spent.lock().unwrap_or_else(PoisonError::into_inner) += spend;
        }
    }

    pub(crate) fn limits_money(&self) -> bool {
        self.chain().any(|meter| meter.0.budget.usd.is_some())
    }

    /// Fails if any of the budgets is spent.
    pub(crate) fn check(&self) -> Result<()> {
        for meter in self.chain() {
            let spent = meter.spent();
            let message = match meter.0.budget {
                Budget { tokens: Some(limit), .. } if spent.tokens >= limit => {
                    format!("{} tokens are spent, estimates included, of a budget of {limit}", spent.tokens)
                }
                Budget { usd: Some(limit), .. } if spent.usd >= limit => {
                    format!("${:.4} is spent, estimates included, of a budget of ${limit}", spent.usd)
                }
                _ => continue,
            };
            return Err(Error::new(ErrorCode::BudgetExceeded, message));
        }
        Ok(())
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |meter| meter.0.parent.as_ref())
    }
}
