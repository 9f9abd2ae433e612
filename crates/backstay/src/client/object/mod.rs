//! Typed answers: asking with a schema, checking the reply and sending a bad one back.

mod partial;
mod stream;

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
pub use stream::{ObjectEvent, ObjectStream};

use super::Client;
use crate::call::{ChatRequest, ChatResponse, OutputSchema, Schema};
use crate::error::{Error, Result};
use crate::model::{Bound, FinishReason, Usage};
use crate::policy::Deadline;

/// A typed answer that fits its schema.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ObjectResponse<T> {
    /// The answer.
    pub object: T,
    /// The reply that held it. Its usage includes the replies that were sent back for repair.
    pub response: ChatResponse,
}

impl Client {
    /// Asks for an answer of type `T`. One that does not fit is sent back for repair, once by default.
    ///
    /// The schema is `T`'s, unless the request has an [`output_schema`](crate::call::ChatRequestBuilder::output_schema).
    pub async fn generate_object<T>(&self, request: ChatRequest) -> Result<ObjectResponse<T>>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let mut call = ObjectCall::start::<T>(self, request)?;
        loop {
            let reply = self.generate_until(&call.request, Some(call.deadline)).await;
            if let CheckedReply::Fits(answer) = call.check(reply)? {
                return Ok(answer);
            }
        }
    }
}

/// The schemas of the types that a client has been asked for, each derived and compiled once.
#[derive(Default)]
pub(super) struct SchemaCache(Mutex<HashMap<TypeId, Compiled>>);

type Compiled = (Arc<OutputSchema>, Arc<Schema>);

impl SchemaCache {
    fn of<T: JsonSchema + 'static>(&self) -> Result<Compiled> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = known().get(&TypeId::of::<T>()) {
            return Ok(compiled.clone());
        }
        let schema = Schema::of::<T>();
        let checker = Schema::compile(&schema)?.derived(true);
        let allowed = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name: String = T::schema_name().chars().map(allowed).take(64).collect();
        let compiled = (Arc::new(OutputSchema::new(name, schema)), Arc::new(checker));
        known().insert(TypeId::of::<T>(), compiled.clone());
        Ok(compiled)
    }
}

/// A request for a typed answer, with the repairs that have followed it.
struct ObjectCall {
    client: Client,
    request: ChatRequest,
    schema: Arc<Schema>,
    /// One total deadline covers the repairs too.
    deadline: Deadline,
    repairs_left: u32,
    spent: Usage,
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once")]
enum CheckedReply<T> {
    Fits(ObjectResponse<T>),
    /// The request now asks for a repair of this fault.
    SentBack(Error),
}

impl ObjectCall {
    fn start<T: JsonSchema + 'static>(client: &Client, mut request: ChatRequest) -> Result<Self> {
        let schema = match &request.settings.output_schema {
            Some(given) => Arc::new(Schema::compile(&given.schema)?),
            None => {
                let (derived, schema) = client.0.schemas.of::<T>()?;
                Arc::make_mut(&mut request.settings).output_schema = Some(derived);
                schema
            }
        };
        // Cut JSON can still parse, as when a number loses its last digits.
        request.control.unfinished = false;
        let total = client.timeouts().under(&request.control.overrides).get(Bound::TotalExecution);
        Ok(Self {
            client: client.clone(),
            schema,
            deadline: Deadline::after(total),
            repairs_left: request.control.max_repairs.unwrap_or(1),
            spent: Usage::default(),
            request,
        })
    }

    fn check<T: DeserializeOwned>(&mut self, reply: Result<ChatResponse>) -> Result<CheckedReply<T>> {
        let mut response = reply.map_err(|mut error| {
            let usage = self.spent + error.context.usage.unwrap_or_default();
            error.context.usage = (usage != Usage::default()).then_some(usage);
            error
        })?;
        self.spent += response.usage;
        response.usage = self.spent;
        if response.finish_reason != FinishReason::Stop || !response.tool_calls.is_empty() {
            return Err(self.redacted(
                response.rejection("calls a tool in place of answering: an agent can continue such a turn"),
            ));
        }
        let problem = match self.schema.read(&response.output_text) {
            Ok(object) => return Ok(CheckedReply::Fits(ObjectResponse { object, response })),
            Err(problem) => problem,
        };
        let error = self.redacted(response.schema_rejection(&problem));
        let Some(repairs_left) = self.repairs_left.checked_sub(1) else { return Err(error) };
        self.repairs_left = repairs_left;
        // Providers refuse a blank message.
        let answer = (!response.output_text.trim().is_empty()).then_some(response.message);
        Arc::make_mut(&mut self.request.messages).extend(answer.into_iter().chain([Schema::repair_request(&problem)]));
        Ok(CheckedReply::SentBack(error))
    }

    fn redacted(&self, error: Error) -> Error {
        error.redacted(&self.client.redactor().and(&self.request.control.redactor))
    }
}
