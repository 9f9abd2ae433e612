//! Tells where each fragment of a streamed tool call belongs. Servers differ in which of index, id and name they send.

use serde::de::IgnoredAny;

use crate::model::JsonObject;
use crate::wire::json::{Decoded, Reader, object};
use crate::wire::reply::{Block, Kind, Reply};

/// The key of the latest call, for fragments with no index.
const LATEST: u64 = u64::MAX - 3;

#[derive(Default)]
pub(super) struct Fragment {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    state: Option<JsonObject>,
}

impl Fragment {
    pub(super) fn read(json: &mut Reader<'_>) -> Decoded<Self> {
        let mut call = Self::default();
        json.object(|json, key| match key {
            b"index" => json.count().map(|index| call.index = index.map(|index| index.min(u32::MAX.into()))),
            b"id" if json.at_string()? => json.append_to(&mut call.id),
            b"function" => call.read_function(json),
            b"extra_content" | b"thought_signature" => {
                let field = object([(&String::from_utf8_lossy(key), json.tree()?)]);
                call.state.get_or_insert_default().extend(field);
                Ok(())
            }
            _ => json.skip(),
        })?;
        Ok(call)
    }

    /// The `function_call` that came before `tool_calls`.
    pub(super) fn read_legacy(json: &mut Reader<'_>) -> Decoded<Self> {
        let mut call = Self::default();
        call.read_function(json).map(|()| call)
    }

    fn read_function(&mut self, json: &mut Reader<'_>) -> Decoded {
        json.object(|json, key| match key {
            b"name" => json.append_to(&mut self.name),
            b"arguments" if json.at_string()? => json.append_to(&mut self.arguments),
            b"arguments" => json.json_text().map(|text| self.arguments = text),
            _ => json.skip(),
        })
    }

    /// Whether this starts another call than `open`, although it has its index.
    fn follows(&self, open: &Block) -> bool {
        let Kind::Call { id, name, .. } = &open.kind else { return true };
        if self.name.is_empty() || name.is_empty() {
            return false;
        }
        let another_id = !self.id.is_empty() && !id.is_empty() && self.id != *id;
        another_id
            || self.name != *name
            || self.arguments.starts_with('{')
                && open.text.trim_end().ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&open.text).is_ok()
    }

    /// Whether this brings more of the name of `open`. A server that gives ids starts each new call with one.
    fn extends_name(&self, open: &Block) -> bool {
        let is_unfinished = |id: &str, name: &str| !id.is_empty() && !name.is_empty() && name != self.name;
        !self.name.is_empty()
            && self.id.is_empty()
            && open.text.is_empty()
            && matches!(&open.kind, Kind::Call { id, name, .. } if is_unfinished(id, name))
    }

    /// Whether this starts the real arguments of a call that was announced with `{}`.
    fn replaces_placeholder(&self, open: &Block) -> bool {
        let is_meant = |id: &str, name: &str| match self.id.is_empty() {
            true => self.name.is_empty(),
            false => self.id == id && (self.name.is_empty() || self.name == name),
        };
        open.text == "{}"
            && self.arguments.starts_with('{')
            && matches!(&open.kind, Kind::Call { id, name, .. } if is_meant(id, name))
    }

    /// Whether this only says again what `open` holds. Taking it for a second call would run the tool twice.
    fn repeats(&self, open: &Block) -> bool {
        matches!(&open.kind, Kind::Call { id, .. } if !id.is_empty() && *id == self.id)
            && self.arguments == open.text
            && serde_json::from_str::<IgnoredAny>(&open.text).is_ok()
    }
}

pub(super) fn fold(call: Fragment, reply: &mut Reply, whole: bool) -> Decoded {
    let by_id = (!call.id.is_empty()).then(|| Reply::key_of(call.id.as_bytes()));
    let by_index = reply.find(call.index.unwrap_or(LATEST));
    // A new index is a new call even under an old id. At a known index, a known id says which call is meant.
    let known = by_index.map(|at| by_id.and_then(|key| reply.find(key)).unwrap_or(at)).filter(|_| !whole);
    let known = by_index.filter(|&at| !whole && has_id(reply, at, &call.id)).or(known);
    let at = match known.and_then(|at| Some((at, reply.block(at)?))) {
        Some((_, open)) if call.repeats(open) => return Ok(()),
        Some((at, open)) if call.replaces_placeholder(open) => {
            open.text.clear();
            at
        }
        Some((at, open)) if call.extends_name(open) => {
            if let Kind::Call { name, .. } = &mut open.kind {
                name.push_str(&call.name);
            }
            reply.charge(call.name.len()).map(|()| at)?
        }
        Some((at, open)) if !call.follows(open) => reply.identify_call(at, call.id, call.name).map(|()| at)?,
        _ if call.id.is_empty() && call.name.is_empty() && call.arguments.is_empty() => return Ok(()),
        _ => {
            let at = reply.open_call(call.id, call.name)?;
            [Some(LATEST), call.index, by_id].into_iter().flatten().try_for_each(|key| reply.name(key, at))?;
            at
        }
    };
    reply.append(at, call.arguments)?;
    call.state.map_or(Ok(()), |state| reply.keep(at, state))
}

fn has_id(reply: &Reply, at: usize, wanted: &str) -> bool {
    matches!(reply.blocks().get(at), Some(Block { kind: Kind::Call { id, .. }, .. }) if id == wanted)
}
