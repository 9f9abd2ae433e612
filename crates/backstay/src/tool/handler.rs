//! The ways to give a tool its code.

use std::sync::Arc;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::JoinError;

use super::{Output, Reply, Tool, ToolContext, ToolError, panic_hook};
use crate::call::Schema;
use crate::error::BoxError;

/// A function of a tool's arguments `A` that gives `R`: either `Fn(A)` or `Fn(A, ToolContext)`. `Arity` only tells the
/// two apart, and is inferred.
pub trait ToolFn<A, R, Arity>: Send + Sync + 'static {
    /// Calls it.
    fn call(&self, arguments: A, context: ToolContext) -> R;
}

impl<A, R, F: Fn(A) -> R + Send + Sync + 'static> ToolFn<A, R, (A,)> for F {
    fn call(&self, arguments: A, _: ToolContext) -> R {
        self(arguments)
    }
}

impl<A, R, F: Fn(A, ToolContext) -> R + Send + Sync + 'static> ToolFn<A, R, (A, ToolContext)> for F {
    fn call(&self, arguments: A, context: ToolContext) -> R {
        self(arguments, context)
    }
}

impl Tool {
    /// Runs an async function that cannot fail. The schema comes from its argument's type.
    ///
    /// If it returns an `Err` all the same, the call fails. [`try_execute`](Self::try_execute) keeps the error's causes.
    pub fn execute<A, Fut, Arity>(self, function: impl ToolFn<A, Fut, Arity>) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output: Serialize> + Send + 'static,
    {
        self.typed(move |arguments, context| function.call(arguments, context).map(Output::of))
    }

    /// Runs an async function that can fail. The error's message, with its causes, goes to the model.
    pub fn try_execute<A, Fut, T, E, Arity>(self, function: impl ToolFn<A, Fut, Arity>) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize,
        E: Into<BoxError>,
    {
        self.typed(move |arguments, context| function.call(arguments, context).map(|result| reply_of(result)))
    }

    /// Runs a function that blocks, on tokio's blocking pool. A thread cannot be stopped: after a time-out the run goes
    /// on without it, so long work should check the context's token.
    pub fn execute_blocking<A, T, E, Arity>(self, function: impl ToolFn<A, Result<T, E>, Arity>) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        T: Serialize,
        E: Into<BoxError>,
    {
        let function = Arc::new(function);
        self.typed(move |arguments, context: ToolContext| {
            let (function, span) = (Arc::clone(&function), tracing::Span::current());
            let work = move || match context.site().token.is_cancelled() {
                true => Err(ToolError::failed("it was cancelled while it waited for a thread")),
                false => span.in_scope(|| {
                    let call = || reply_of(function.call(arguments, context.clone()));
                    panic_hook::redacting_blocking(&context.site().redactor, call)
                }),
            };
            tokio::task::spawn_blocking(work).map(joined_reply)
        })
    }

    /// Runs an async function of plain JSON, checked against [`raw_schema`](Self::raw_schema).
    pub fn execute_raw<Fut, T, E, Arity>(self, function: impl ToolFn<Value, Fut, Arity>) -> Self
    where
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize,
        E: Into<BoxError>,
    {
        self.handled_by(move |arguments, context| function.call(arguments, context).map(|result| reply_of(result)))
    }

    pub(crate) fn handled_by<Fut>(mut self, handler: impl Fn(Value, ToolContext) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Reply> + Send + 'static,
    {
        self.edit().handler = Some(Arc::new(move |arguments, context| handler(arguments, context).boxed()));
        self
    }

    fn typed<A, Fut>(mut self, handler: impl Fn(A, ToolContext) -> Fut + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        Fut: Future<Output = Reply> + Send + 'static,
    {
        let schema = Schema::of::<A>();
        // `()` and unit structs are `null` to serde, and a model sends `{}`.
        let is_unit = schema.get("type").is_some_and(|kind| kind == "null");
        self.edit().derived_schema = (!is_unit).then_some(schema);
        self.edit().fits_type = (!is_unit).then_some(|arguments| A::deserialize(arguments).map(drop));
        self.handled_by(move |arguments, context| {
            let arguments = serde_json::from_value(if is_unit { Value::Null } else { arguments });
            let running = arguments.map(|arguments| handler(arguments, context));
            async move { running.map_err(ToolError::invalid_arguments)?.await }
        })
    }
}

/// The reply of a task. Its panic goes on, without another visit to the hook, as if there had been no task.
pub(super) fn joined_reply(joined: Result<Reply, JoinError>) -> Reply {
    joined.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(error) => Err(ToolError::unknown_outcome(error.to_string())),
    })
}

fn reply_of<T: Serialize, E: Into<BoxError>>(result: Result<T, E>) -> Reply {
    Output::of(result.map_err(|error| ToolError::from_user(error.into()))?)
}
