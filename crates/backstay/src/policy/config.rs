use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::{Overrides, Timeouts, bound_setters, run_bound_setters};
use crate::error::{Error, Result};
use crate::model::{Bound, BoundSource};

const MAX_RETRIES: &str = "BACKSTAY_MAX_RETRIES";

/// The outermost layer of settings. A client reads it from the environment, unless it is given one.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) overrides: Overrides,
}

impl Config {
    /// Reads the `BACKSTAY_*` variables. One that does not parse, or is zero, is a `Configuration` error.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// Reads the same variables from elsewhere. An empty one counts as unset.
    pub fn from_variables(read: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let read = |name: &str| read(name).filter(|text| !text.trim().is_empty());
        let mut overrides = Overrides::default();
        for &bound in Bound::ALL {
            let variable = bound.variable();
            if let Some(text) = read(&variable) {
                let named = |error: Error| Error::configuration(format!("{variable}: {}", error.message));
                overrides.set(bound, parse_duration(&text).map_err(named)?, BoundSource::Environment);
            }
        }
        if let Some(text) = read(MAX_RETRIES) {
            let bad = |_| Error::configuration(format!("{MAX_RETRIES}: {text:?} is not a whole number"));
            overrides.max_retries = Some(text.trim().parse().map_err(bad)?);
        }
        overrides.validate()?;
        Ok(Self { overrides })
    }

    /// Each bound's value and source.
    pub fn timeouts(&self) -> Timeouts {
        self.overrides.timeouts()
    }

    bound_setters!(Config, overrides);
    run_bound_setters!();
}

/// Reads a number of seconds (`90`, `0.5`) or a span with units (`90s`, `2m`, `1h 30m`, `7d`).
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => (text.to_ascii_lowercase().parse::<Span>())
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .ok(),
    };
    duration
        .ok_or_else(|| Error::configuration(format!("{text:?} is not a duration: write seconds, or like 90s or 2m")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorCode;

    fn with_timeout(value: &str) -> Result<Config> {
        Config::from_variables(|name| (name == "BACKSTAY_TIMEOUT").then(|| value.to_owned()))
    }

    #[test]
    fn a_variable_takes_seconds_or_units() {
        for (text, secs) in [("90", 90.0), (" 0.5 ", 0.5), ("90s", 90.0), ("2M", 120.0), ("250ms", 0.25), ("1d", 864e2)]
        {
            let bound = with_timeout(text).unwrap().timeouts().get(Bound::Wire);
            assert_eq!((bound.value.as_secs_f64(), bound.source), (secs, BoundSource::Environment), "{text}");
        }
    }

    #[test]
    fn a_bad_variable_is_named() {
        for text in ["0", "0s", "soon", "-3", "-3s", "NaN", "1 month"] {
            let error = with_timeout(text).unwrap_err();
            assert_eq!(error.code, ErrorCode::Configuration);
            assert!(error.message.contains("BACKSTAY_TIMEOUT"), "{error}");
        }
    }
}
