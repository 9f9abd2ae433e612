use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use serde_json::Value;

use super::history::{self, Turn};
use super::json::Writer;
use super::memo::Memo;
use super::{Compatibility, Draft, Encoded, Protocol, ToolChoiceSupport, options, schema};
use crate::call::{ChatRequest, OutputSchema, ToolChoice};
use crate::error::{Error, ErrorCode, Result};
use crate::model::{Content, File, FileSource, JsonObject, Message, Part, Role, ToolSpec};

/// Fields that backstay must write itself to read the reply, or to keep the history in step with it.
const RESERVED: &[&str] = &["stream", "messages", "input", "contents", "system", "systemInstruction"];

/// One protocol as one provider speaks it.
pub(crate) struct Codec {
    pub(crate) protocol: Protocol,
    pub(crate) provider: String,
    pub(crate) server: Compatibility,
    /// Stands for the three fields above in the key of a message's cached encoding.
    fingerprint: u64,
    tools: Memo<Vec<ToolSpec>, Vec<u8>>,
    outputs: Memo<OutputSchema, Output>,
    outputs_for_claude: Memo<OutputSchema, Output>,
}

/// The two ways to ask for an answer that fits a schema.
struct Output {
    format: Option<Value>,
    instruction: String,
}

impl Codec {
    pub(crate) fn new(protocol: Protocol, provider: String, server: Compatibility) -> Self {
        let fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one((protocol, &provider, server));
        Self {
            protocol,
            provider,
            server,
            fingerprint,
            tools: Memo::default(),
            outputs: Memo::default(),
            outputs_for_claude: Memo::default(),
        }
    }

    /// The path of a chat request below the base URL, with its query.
    pub(crate) fn path(&self, model: &str, stream: bool) -> Cow<'static, str> {
        self.protocol.dialect().path(model, stream)
    }

    /// The body of a chat request.
    pub(crate) fn encode(&self, request: &ChatRequest, stream: bool) -> Result<Vec<u8>> {
        self.encode_into(Vec::new(), request, stream)
    }

    /// The same, in place of what `buffer` holds.
    pub(crate) fn encode_into(&self, buffer: Vec<u8>, request: &ChatRequest, stream: bool) -> Result<Vec<u8>> {
        let dialect = self.protocol.dialect();
        let mut turns = history::arrange(request.messages(), &self.provider, request.model())?;
        let mut options = self.options(Some(&request.settings().provider_options)).unwrap_or_default();
        if let Some(key) = RESERVED.iter().find(|key| options.contains_key(**key)) {
            return Err(Error::invalid_request(format!("provider_options may not set {key:?}")));
        }
        let own_tools = self.own_tools(request)?;
        let more_tools = match options.shift_remove("tools") {
            Some(Value::Array(tools)) => tools,
            Some(_) => return Err(Error::invalid_request("`tools` in provider_options must be an array")),
            None => Vec::new(),
        };
        let has_tools = own_tools.is_some() || !more_tools.is_empty();

        let output =
            request.settings().output_schema.as_ref().map(|output| self.output(output, request.model())).transpose()?;
        let enforceable = !request.control.schema_in_prompt
            && (!has_tools || dialect.formats_beside_tools(request.model(), &self.server));
        let format = output.as_ref().and_then(|output| output.format.as_ref()).filter(|_| enforceable);
        if let Some(output) = output.as_ref().filter(|_| !format.is_some_and(schema::is_carried_by)) {
            instruct(&mut turns, &output.instruction);
        }

        let draft = Draft { codec: self, request, stream, turns: &turns, has_tools, more_tools: &more_tools, format };
        let mut head = dialect.head(&draft)?;
        options::merge(&mut head, options);
        let mut messages = Vec::with_capacity(turns.len());
        for turn in &turns {
            let json = self.message(turn)?;
            messages.extend((!json.is_empty()).then_some(Encoded { turn, json }));
        }
        if messages.is_empty() {
            return Err(Error::invalid_request("every message of the request is empty"));
        }

        let mut start = Writer::with_capacity(256);
        let start = std::mem::take(start.raw("{").fields(&head)).into_bytes();
        let own_tools = own_tools.as_deref().map_or(&[][..], Vec::as_slice);
        // Forty bytes hold what any protocol puts around a message.
        let size: usize = messages.iter().map(|message| message.json.len() + 40).sum();
        let mut out = Writer::reusing(buffer, start.len() + own_tools.len() + size + 128);
        out.raw(start);
        if has_tools {
            out.next().raw(r#""tools":["#).raw(own_tools);
            for tool in &more_tools {
                out.next().value(tool);
            }
            out.raw("]");
        }
        dialect.conversation(&draft, &messages, &mut out)?;
        out.raw("}");
        Ok(out.into_bytes())
    }

    /// Those of the caller's options that are meant for this provider.
    pub(super) fn options(&self, options: Option<&JsonObject>) -> Option<JsonObject> {
        options::meant_for(&self.provider, options)
    }

    pub(super) fn part_options(&self, part: &Part) -> Option<JsonObject> {
        self.options(part.provider_options.as_deref())
    }

    /// The options of a message and its part, where the two are one object on the wire.
    pub(super) fn joint_options(&self, message: &Message, part: &Part) -> Option<JsonObject> {
        let both = [self.options(message.provider_options()), self.part_options(part)];
        both.into_iter().flatten().reduce(|outer, inner| outer.into_iter().chain(inner).collect())
    }

    /// The options of messages that are one message on the wire.
    pub(super) fn run_options(&self, run: &[&Encoded<'_>]) -> JsonObject {
        run.iter().filter_map(|message| self.options(message.turn.message.provider_options())).flatten().collect()
    }

    pub(super) fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        Error::new(ErrorCode::UnsupportedOperation, format!("{} does not take {what}", self.provider))
    }

    fn message<'t>(&self, turn: &'t Turn<'_>) -> Result<Cow<'t, [u8]>> {
        let key = self.fingerprint ^ (u64::from(turn.salt) << 1 | u64::from(turn.native));
        turn.message.encoded(key, || {
            turn.message.parts().iter().try_for_each(|part| check_placement(turn.role(), part))?;
            let size: usize = turn.message.parts().iter().map(estimated_size).sum();
            let mut out = Writer::with_capacity(size);
            self.protocol.dialect().message(turn, self, &mut out)?;
            Ok(out.into_bytes())
        })
    }

    /// The request's own tools as array elements, unless there are none to send.
    fn own_tools(&self, request: &ChatRequest) -> Result<Option<Arc<Vec<u8>>>> {
        let encode = |tools: &[ToolSpec]| {
            tools.iter().try_for_each(|tool| schema::check_depth(&tool.parameters))?;
            let mut out = Writer::default();
            for tool in self.protocol.dialect().tools(tools)? {
                out.next().value(&tool);
            }
            Ok(out.into_bytes())
        };
        match (&request.settings().tool_choice, self.server.tool_choice) {
            (Some(ToolChoice::None), ToolChoiceSupport::Absent) => Ok(None),
            (Some(ToolChoice::Required | ToolChoice::Tool(_)), ToolChoiceSupport::Absent) => {
                Err(self.unsupported("a tool_choice that forces a call"))
            }
            (Some(ToolChoice::Tool(name)), ToolChoiceSupport::Unnamed) => {
                let chosen = request.tools().iter().find(|tool| tool.name == *name);
                let missing = || Error::invalid_request(format!("tool_choice names {name:?}, which is not a tool"));
                Ok(Some(Arc::new(encode(std::slice::from_ref(chosen.ok_or_else(missing)?))?)))
            }
            _ if request.tools().is_empty() => Ok(None),
            _ => self.tools.get(&request.tools, || encode(request.tools())).map(Some),
        }
    }

    fn output(&self, output: &Arc<OutputSchema>, model: &str) -> Result<Arc<Output>> {
        let (dialect, is_claude) = (self.protocol.dialect(), model.contains("claude"));
        let memo = if is_claude { &self.outputs_for_claude } else { &self.outputs };
        memo.get(output, || {
            schema::check_depth(&output.schema)?;
            let format = match is_claude {
                true => dialect.output_format_for_claude(output, &self.server),
                false => dialect.output_format(output, &self.server),
            };
            let instruction =
                format!("Give your final answer as JSON alone, fitting this JSON Schema: {}", output.schema);
            Ok(Output { format, instruction })
        })
    }
}

/// Adds to the first system message, as some chat templates allow only one.
fn instruct(turns: &mut Vec<Turn<'_>>, instruction: &str) {
    match turns.first_mut().filter(|first| first.role() == Role::System) {
        Some(first) => first.message.to_mut().parts_mut().push(Part::text(instruction)),
        None => turns.insert(0, Turn::added(Message::system(instruction))),
    }
}

fn check_placement(role: Role, part: &Part) -> Result<()> {
    let what = match (&part.content, role) {
        (Content::ToolCall(_), Role::System | Role::User) => "a tool call",
        (Content::ToolResult(_), Role::Assistant) => "a tool result",
        (Content::File(_), Role::System) => "a file",
        _ => return Ok(()),
    };
    Err(Error::invalid_request(format!("a message in the role {role:?} cannot hold {what}")))
}

/// Near enough that the buffer seldom grows, and wastes little while it is kept.
fn estimated_size(part: &Part) -> usize {
    let text = |text: &str| text.len() + text.len() / 16;
    match &part.content {
        Content::Text(content) | Content::Reasoning(content) => 64 + text(content),
        Content::ToolResult(result) => 128 + text(&result.content),
        Content::File(File { source: FileSource::Base64(data), .. }) => 256 + data.len(),
        _ => 256,
    }
}

impl Writer {
    /// Adds a file's address as a string: a `data:` URL if it travels in the request.
    pub(super) fn file_url(&mut self, file: &File) -> &mut Self {
        match &file.source {
            FileSource::Url(url) => self.string(url),
            FileSource::Base64(data) => {
                self.raw("\"data:").escaped(&file.media_type).raw(";base64,").escaped(data).raw("\"")
            }
        }
    }

    /// Adds `messages` to an open array.
    pub(super) fn elements<'m, 'a: 'm>(&mut self, messages: impl IntoIterator<Item = &'m Encoded<'a>>) -> &mut Self {
        for message in messages {
            self.next().raw(&message.json);
        }
        self
    }
}

/// Parts the instructions from the dialogue, for protocols that keep them apart. A system message that comes after the
/// model has spoken stays in place as the user's, since moving it would change the prefix that caches and signatures
/// are bound to.
pub(super) fn split_instructions<'m, 'a>(
    messages: &'m [Encoded<'a>],
) -> Result<(Vec<&'m Encoded<'a>>, Vec<&'m Encoded<'a>>)> {
    let mut spoken = false;
    let (instructions, dialogue): (Vec<_>, Vec<_>) = messages.iter().partition(|message| {
        spoken |= message.turn.role() == Role::Assistant;
        !spoken && message.turn.role() == Role::System
    });
    if dialogue.is_empty() {
        return Err(Error::invalid_request("this provider needs a message from the user that is not empty"));
    }
    Ok((instructions, dialogue))
}
