use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ErrorCode;
use crate::model::{EffectiveBound, Message, Usage, seconds};

/// What explains a failure, beyond its code and message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ErrorContext {
    /// The bound that fired, with its value and where that came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<EffectiveBound>,
    /// Every attempt of the model call, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<FailedAttempt>,
    /// The run's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// The run's step, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    /// The tool's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// A tool or a closure job that is not idempotent may have acted, so starting afresh could repeat that. Continue a
    /// run instead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub acted: bool,
    /// The provider's own word for why the model stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<String>,
    /// The model's answer does not fit the schema that was asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub schema_mismatch: bool,
    /// The text that the model had written. It is not a whole answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_text: Option<String>,
    /// What the failed call is known to have spent, over all its attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// One attempt of a model call that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// The provider that was asked.
    pub provider: String,
    /// The model that was asked.
    pub model: String,
    /// The wait before the attempt.
    #[serde(rename = "waited_secs", with = "seconds")]
    pub waited: Duration,
    /// How long it took to fail.
    #[serde(rename = "took_secs", with = "seconds")]
    pub took: Duration,
    /// How it failed.
    pub code: ErrorCode,
    /// The HTTP status, if there was a response.
    pub status: Option<u16>,
    /// The failure in words.
    pub message: String,
}

/// What an agent run had done when it failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartialRun {
    /// The conversation so far, with every tool call answered. `run_messages` continues from it on any provider.
    pub transcript: Vec<Message>,
    /// What the run had spent.
    pub usage_total: Usage,
    /// The model calls that it had completed.
    pub steps: u32,
}
