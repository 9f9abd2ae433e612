use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{CallEvent, Control, Observer, OutputSchema, Settings, ToolChoice, setting_setters};
use crate::error::{Error, Result};
use crate::model::{JsonObject, Message, ToolSpec};
use crate::policy::bound_setters;

/// What a model is asked. Clones share the messages, tools and settings.
#[derive(Clone, Debug)]
pub struct ChatRequest {
    pub(crate) model: Arc<str>,
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) tools: Arc<Vec<ToolSpec>>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) control: Control,
}

impl ChatRequest {
    /// Starts a request to `model`.
    pub fn builder(model: impl Into<String>) -> ChatRequestBuilder {
        ChatRequestBuilder(Self {
            model: model.into().into(),
            messages: Arc::default(),
            tools: Arc::default(),
            settings: Arc::default(),
            control: Control::default(),
        })
    }

    /// A request with one message from the user. It is checked when it is sent.
    pub fn from_prompt(model: impl Into<String>, text: impl Into<String>) -> Self {
        Self::builder(model).user(text).0
    }

    /// Reopens the request, to add to it.
    pub fn into_builder(self) -> ChatRequestBuilder {
        ChatRequestBuilder(self)
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The conversation.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The tools that the model may call.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// How the model should answer.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The same request for a fallback. If that is `another_provider`, it keeps only the extra JSON under its name, as
    /// it would refuse what was meant for the first.
    pub(crate) fn for_fallback(&self, model: Arc<str>, another_provider: Option<&str>) -> Self {
        let mut request = Self { model, ..self.clone() };
        let Some(provider) = another_provider else { return request };
        let its_own = |options: &JsonObject| -> Option<JsonObject> {
            Some([(provider.to_owned(), options.get(provider)?.clone())].into_iter().collect())
        };
        if !request.settings.provider_options.is_empty() {
            let options = &mut Arc::make_mut(&mut request.settings).provider_options;
            *options = its_own(options).unwrap_or_default();
        }
        for message in Arc::make_mut(&mut request.messages) {
            if message.parts().iter().any(|part| part.provider_options.is_some()) {
                for part in message.parts_mut() {
                    part.provider_options = part.provider_options.as_deref().and_then(its_own).map(Box::new);
                }
            }
            if let Some(kept) = message.provider_options().map(its_own) {
                let plain = Message::new(message.role(), message.parts().iter().cloned());
                *message =
                    kept.into_iter().fold(plain.with_origin(message.origin().cloned()), Message::with_provider_options);
            }
        }
        request
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.model.trim().is_empty() {
            return Err(Error::invalid_request("the model's name is empty"));
        }
        if self.messages.is_empty() {
            return Err(Error::invalid_request("the request has no messages"));
        }
        self.control.overrides.validate()?;
        self.settings.validate()
    }
}

/// Builds a [`ChatRequest`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ChatRequestBuilder(ChatRequest);

impl ChatRequestBuilder {
    /// Adds instructions for the model.
    pub fn system(self, text: impl Into<String>) -> Self {
        self.message(Message::system(text))
    }

    /// Adds text from the user.
    pub fn user(self, text: impl Into<String>) -> Self {
        self.message(Message::user(text))
    }

    /// Adds a message.
    pub fn message(self, message: Message) -> Self {
        self.messages([message])
    }

    /// Adds messages.
    pub fn messages(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        Arc::make_mut(&mut self.0.messages).extend(messages);
        self
    }

    /// Adds a tool that the model may call. The caller runs it; an agent does that for you.
    pub fn tool(mut self, tool: ToolSpec) -> Self {
        Arc::make_mut(&mut self.0.tools).push(tool);
        self
    }

    /// Says whether the model must call a tool.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.settings_mut().tool_choice = Some(choice);
        self
    }

    /// Asks for JSON that fits this JSON Schema. `generate_object` and `stream_object` check the answer against it, in
    /// place of their type's own schema.
    pub fn output_schema(mut self, name: impl Into<String>, schema: serde_json::Value) -> Self {
        self.settings_mut().output_schema = Some(Arc::new(OutputSchema::new(name, schema)));
        self
    }

    /// Sets how often a typed answer that does not fit is sent back for repair. Default: 1.
    pub fn max_repairs(mut self, repairs: u32) -> Self {
        self.0.control.max_repairs = Some(repairs);
        self
    }

    /// Stops the call when `token` fires.
    pub fn cancellation_token(mut self, token: CancellationToken) -> Self {
        self.0.control.token = Some(token);
        self
    }

    /// Lets a stream start over after it has given output. The caller must then handle `StreamEvent::Restarted`.
    pub fn allow_restarts(mut self) -> Self {
        self.0.control.restarts = true;
        self
    }

    /// Gives a reply that was cut, filtered or paused as a response, in place of an `InvalidResponse` error. The caller
    /// must then read its `finish_reason`. A typed answer must be whole all the same.
    pub fn allow_unfinished(mut self) -> Self {
        self.0.control.unfinished = true;
        self
    }

    /// Calls `observer` at each retry, wait, failover and breaker change, and at the end. It must not block.
    pub fn on_event(mut self, observer: impl Fn(&CallEvent) + Send + Sync + 'static) -> Self {
        self.0.control.observer = Some(Observer(Arc::new(observer)));
        self
    }

    setting_setters!();
    bound_setters!(Request, 0.control.overrides);

    /// Checks the request.
    pub fn build(self) -> Result<ChatRequest> {
        self.0.validate()?;
        Ok(self.0)
    }

    fn settings_mut(&mut self) -> &mut Settings {
        Arc::make_mut(&mut self.0.settings)
    }
}
