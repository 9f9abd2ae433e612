use std::fmt;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::model::{Bound, BoundSource, EffectiveBound};

/// Thirty years. Longer bounds are cut to it, so that `Duration::MAX` cannot overflow an instant.
pub(super) const LONGEST: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// The value in force of every [`Bound`], and where it came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Timeouts {
    // Apart, so that nothing is lost to padding: every call in flight holds several of these.
    nanos: [u64; Bound::ALL.len()],
    sources: [Option<BoundSource>; Bound::ALL.len()],
}

impl Timeouts {
    /// One bound.
    pub fn get(&self, name: Bound) -> EffectiveBound {
        let (value, source) = self.setting(name).unwrap_or((name.default_value(), BoundSource::Default));
        EffectiveBound { name, value, source }
    }

    /// Every bound.
    pub fn iter(&self) -> impl Iterator<Item = EffectiveBound> {
        Bound::ALL.iter().map(|&name| self.get(name))
    }

    /// These bounds, with those that a nearer layer sets replaced.
    pub(crate) fn under(mut self, nearer: &Overrides) -> Self {
        for &name in Bound::ALL {
            if let Some((value, source)) = nearer.timeouts.setting(name) {
                self.set(name, value, source);
            }
        }
        self
    }

    fn setting(&self, name: Bound) -> Option<(Duration, BoundSource)> {
        let source = (*self.sources.get(name as usize)?)?;
        Some((Duration::from_nanos(*self.nanos.get(name as usize)?), source))
    }

    fn set(&mut self, name: Bound, value: Duration, source: BoundSource) {
        if let Some((nanos, from)) = self.nanos.get_mut(name as usize).zip(self.sources.get_mut(name as usize)) {
            (*nanos, *from) = (u64::try_from(value.min(LONGEST).as_nanos()).unwrap_or(u64::MAX), Some(source));
        }
    }
}

impl fmt::Debug for Timeouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|bound| bound.to_string())).finish()
    }
}

/// What one layer (config, client, agent or request) sets. Layers stack, and the nearest setting wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Overrides {
    timeouts: Timeouts,
    pub(crate) max_retries: Option<u32>,
}

impl Overrides {
    pub(crate) fn set(&mut self, name: Bound, value: Duration, source: BoundSource) {
        self.timeouts.set(name, value, source);
    }

    pub(crate) fn under(self, nearer: &Self) -> Self {
        Self { timeouts: self.timeouts.under(nearer), max_retries: nearer.max_retries.or(self.max_retries) }
    }

    /// The bounds in force, with defaults where no layer sets one.
    pub(crate) fn timeouts(&self) -> Timeouts {
        self.timeouts
    }

    pub(crate) fn retries(&self) -> u32 {
        self.max_retries.unwrap_or(2)
    }

    /// Builders call this in `build`, which is why their setters cannot fail.
    pub(crate) fn validate(&self) -> Result<()> {
        match self.timeouts.iter().find(|bound| bound.value.is_zero()) {
            Some(bound) => Err(Error::configuration(format!("{bound} would fail every call: it must be above zero"))),
            None => Ok(()),
        }
    }
}

/// Gives a builder one setter for each bound of a call, and `max_retries`. The tokens after the source are the path
/// from `self` to its `Overrides`.
macro_rules! bound_setters {
    ($source:ident, $($field:tt)+) => {
        /// Sets a bound by name.
        pub fn bound(mut self, name: $crate::model::Bound, value: std::time::Duration) -> Self {
            self.$($field)+.set(name, value, $crate::model::BoundSource::$source);
            self
        }

        /// Bounds one attempt's whole response; for a stream, the headers and each silence between bytes. Default: 600 s.
        pub fn timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::Wire, value)
        }

        /// Bounds a whole run or direct call, whatever happens inside it. Default: 7200 s.
        pub fn total_execution_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::TotalExecution, value)
        }

        /// Bounds DNS, TCP and TLS. Default: 10 s.
        pub fn connect_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::Connect, value)
        }

        /// Bounds how long a stream may send keep-alives but no output. Default: 900 s.
        pub fn stall_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::Stall, value)
        }

        /// Sets how many attempts may follow the first of one model call. Default: 2.
        pub fn max_retries(mut self, retries: u32) -> Self {
            self.$($field)+.max_retries = Some(retries);
            self
        }
    };
}
pub(crate) use bound_setters;

/// Adds to [`bound_setters`] those for the bounds that only a run has.
macro_rules! run_bound_setters {
    () => {
        /// In a run, bounds each tool call, and each model call with its retries. Default: 900 s.
        pub fn tool_execution_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::ToolExecution, value)
        }

        /// Bounds a tool's wait for the tools it depends on. Default: 300 s.
        pub fn dependency_wait_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::DependencyWait, value)
        }

        /// Bounds a suspended run's wait for a person. Default: 7 days.
        pub fn approval_timeout(self, value: std::time::Duration) -> Self {
            self.bound($crate::model::Bound::Approval, value)
        }
    };
}
pub(crate) use run_bound_setters;
