use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Digest, Message};

/// What a run starts from: text from the user, or messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Input(Vec<Message>);

impl Input {
    /// Its messages.
    pub fn messages(&self) -> &[Message] {
        &self.0
    }

    pub(crate) fn digest(&self, context: &Value) -> Option<Digest> {
        serde_json::to_value((self, context)).ok().as_ref().map(Digest::of)
    }
}

impl From<Vec<Message>> for Input {
    fn from(messages: Vec<Message>) -> Self {
        Self(messages)
    }
}

impl From<Message> for Input {
    fn from(message: Message) -> Self {
        Self(vec![message])
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Input {
            fn from(text: $text) -> Self {
                Message::user(text).into()
            }
        }
    )*};
}
from_text!(&str, &String, String);
