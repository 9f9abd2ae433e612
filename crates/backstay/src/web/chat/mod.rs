//! Chat in the Vercel AI SDK's UI message stream, on the server's conversation.

mod chunks;
mod history;
mod request;
mod turn;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use request::{Answer, Sent};
use serde_json::Value;
use turn::LiveTurn;

use super::refusal::Refusal;
use super::run::{Follower, Kind};
use super::{Access, Grant, Hub};
use crate::agent::{Agent, Run};
use crate::model::Message;
use crate::run::Input;
use crate::store::{Conversation, StoredStatus};

/// An agent that browsers chat with, and how.
#[derive(Clone, Debug)]
#[must_use]
pub struct Chat {
    pub(super) agent: Agent,
    outlives_browser: bool,
    whole_steps: bool,
}

impl Chat {
    /// Streams the agent's replies as they are written, and cancels a turn whose browser has gone.
    pub fn new(agent: Agent) -> Self {
        Self { agent, outlives_browser: false, whole_steps: false }
    }

    /// Lets a turn finish when its browser disconnects, so that the page can rejoin it. The SDK's `stop` is a
    /// disconnect too, so only [`Store::cancel`](crate::Store::cancel) then stops a turn.
    pub fn finish_after_disconnect(mut self) -> Self {
        self.outlives_browser = true;
        self
    }

    /// Sends each reply once it is whole. This is for version 6 of the SDK, which cannot take back the text of an
    /// attempt that failed, and ends the turn with an error when it is asked to.
    pub fn whole_steps(mut self) -> Self {
        self.whole_steps = true;
        self
    }
}

impl From<Agent> for Chat {
    fn from(agent: Agent) -> Self {
        Self::new(agent)
    }
}

/// One user's chat with one agent.
struct Room<'a> {
    hub: &'a Hub,
    chat: &'a Chat,
    grant: Grant,
    conversation_id: String,
}

pub(super) async fn send(
    State(hub): State<Arc<Hub>>,
    Path(agent): Path<String>,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let is_json = request::is_json(&head.headers);
    let grant = hub.grant(head, Access::Chat { agent: agent.clone() }).await?;
    is_json?;
    let (chat_id, sent) = request::read(body).await?;
    let room = Room::new(&hub, &agent, grant, &chat_id)?;
    match sent {
        Sent::Message { id, message } => room.say(&id, message).await,
        Sent::Answers { run_id, answers } => room.answer(&run_id, answers).await,
    }
}

pub(super) async fn rejoin(
    State(hub): State<Arc<Hub>>,
    Path((agent, chat_id)): Path<(String, String)>,
    request: Parts,
) -> Result<Response, Refusal> {
    let room = Room::to_read(&hub, request, agent, &chat_id).await?;
    Ok(match room.conversation().turns().await?.pop() {
        Some((run_id, StoredStatus::Running)) => room.stream(&run_id, hub.follow(&run_id).await?, None),
        _ => StatusCode::NO_CONTENT.into_response(),
    })
}

pub(super) async fn messages(
    State(hub): State<Arc<Hub>>,
    Path((agent, chat_id)): Path<(String, String)>,
    request: Parts,
) -> Result<Json<Vec<Value>>, Refusal> {
    let room = Room::to_read(&hub, request, agent, &chat_id).await?;
    let (prefix, mut messages) = (room.run_prefix(), Vec::new());
    for (run_id, status) in room.conversation().turns().await? {
        let records = hub.store.records_if_any(&run_id, 0).await?.unwrap_or_default();
        let turn = history::StoredTurn::of(records, room.grant.details);
        messages.extend(turn.question(run_id.strip_prefix(&prefix)));
        // The turn in progress comes from its stream.
        messages.extend(turn.answer(&run_id).filter(|_| status != StoredStatus::Running));
    }
    Ok(Json(messages))
}

impl<'a> Room<'a> {
    fn new(hub: &'a Hub, agent: &str, grant: Grant, chat_id: &str) -> Result<Self, Refusal> {
        let chat = hub.chats.get(agent).ok_or_else(|| Refusal::missing("agent"))?;
        // A chat's id has no slash, so no two users' conversations can have the same.
        let conversation_id = format!("{}/{}", grant.user, request::checked_id("chat", chat_id)?);
        Ok(Self { hub, chat, grant, conversation_id })
    }

    async fn to_read(hub: &'a Hub, request: Parts, agent: String, chat_id: &str) -> Result<Self, Refusal> {
        let grant = hub.grant(request, Access::ChatHistory { agent: agent.clone() }).await?;
        Self::new(hub, &agent, grant, chat_id)
    }

    fn conversation(&self) -> Conversation {
        self.chat.agent.conversation(&self.conversation_id)
    }

    /// A turn's id is this and its message's, so that a message that is sent twice makes one turn.
    fn run_prefix(&self) -> String {
        let names = format!("{}\0{}", self.chat.agent.name(), self.conversation_id);
        format!("chat-{:016x}-", xxhash_rust::xxh3::xxh3_64(names.as_bytes()))
    }

    /// Whether the run exists. One that is not a turn of this chat is refused.
    async fn has_turn(&self, run_id: &str) -> Result<bool, Refusal> {
        let Some(run) = self.hub.store.run_summary(run_id).await? else { return Ok(false) };
        let is_ours = run.agent == self.chat.agent.name() && run.conversation.as_ref() == Some(&self.conversation_id);
        is_ours.then_some(true).ok_or_else(|| Refusal::missing("turn"))
    }

    async fn say(&self, message_id: &str, message: Message) -> Result<Response, Refusal> {
        let run_id = self.run_prefix() + message_id;
        let (has_turn, follower) = (self.has_turn(&run_id).await?, self.hub.follow(&run_id).await?);
        let earlier = if has_turn { self.hub.store.records_if_any(&run_id, 0).await? } else { None };
        let input = Input::from(message);
        let run = match earlier.and_then(|records| records.into_iter().next()) {
            None => self.conversation().start(input).id(&run_id).context(&self.grant.context),
            Some(started) if started.began_with(&input) => self.chat.agent.resume(&run_id),
            Some(_) => {
                let problem = "A message cannot be changed once it is in the conversation. Send a new one.";
                return Err(Refusal::new(StatusCode::CONFLICT, problem));
            }
        };
        Ok(self.stream(&run_id, follower, Some(run)))
    }

    async fn answer(&self, run_id: &str, answers: Vec<Answer>) -> Result<Response, Refusal> {
        if !self.grant.may_approve {
            return Err(Refusal::not_allowed(StatusCode::FORBIDDEN));
        }
        if !self.has_turn(run_id).await? {
            return Err(Refusal::missing("turn"));
        }
        let mut follower = self.hub.follow(run_id).await?;
        let asks = |kind: &Kind| {
            let is_answered = |id: &String| answers.iter().any(|answer| answer.id == *id);
            matches!(kind, Kind::Waiting { pending, .. } if pending.iter().any(|call| is_answered(&call.id)))
        };
        let asked_at = follower.story().events.iter().rposition(|event| asks(&event.kind));
        // The browser has the message up to the question, and goes on with it.
        follower.seen = asked_at.ok_or_else(|| Refusal::missing("request for approval"))? + 1;
        let pending = self.hub.store.run(run_id).await?.map(|run| run.pending()).unwrap_or_default();
        for Answer { id, decision } in answers.into_iter().filter(|it| pending.iter().any(|call| call.id == it.id)) {
            match self.hub.store.decide(run_id, &id, decision, &self.grant.user).await {
                Err(error) if error.code == crate::error::ErrorCode::Storage => return Err(error.into()),
                // If someone else was first or the wait is over, the stream tells what became of the call.
                _ => {}
            }
        }
        Ok(self.stream(run_id, follower, Some(self.chat.agent.stored(run_id))))
    }

    fn stream(&self, run_id: &str, follower: Follower, run: Option<Run>) -> Response {
        let turn = LiveTurn::begin(self, run_id, follower, run);
        ([("x-vercel-ai-ui-message-stream", "v1")], self.hub.respond_to_the_end(turn.into_stream())).into_response()
    }
}
