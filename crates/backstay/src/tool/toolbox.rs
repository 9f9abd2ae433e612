use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::definition::{Dependency, Handler};
use super::signature::Signature;
use super::{OnUnknownOutcome, Tool, ToolError};
use crate::error::{Error, Result};
use crate::model::{Digest, JsonObject, ToolSpec};
use crate::secret::Redactor;

/// An agent's tools, checked against each other.
pub(crate) struct Toolbox {
    by_name: HashMap<String, LinkedTool>,
    pub(crate) specs: Arc<Vec<ToolSpec>>,
}

/// A tool with its dependencies resolved.
pub(crate) struct LinkedTool {
    tool: Tool,
    signature: Arc<Signature>,
    pub(super) handler: Handler,
    pub(crate) links: Vec<Link>,
    /// Another tool takes its result.
    pub(crate) feeds_another: bool,
}

/// One tool's dependency on another.
pub(crate) struct Link {
    pub(crate) upstream: String,
    /// Where the upstream's result goes. `None` only orders the calls.
    pub(crate) argument: Option<String>,
    /// The dependant's and the upstream's arguments that must agree.
    pub(crate) pairs: Vec<(String, String)>,
}

impl Toolbox {
    pub(crate) fn new(tools: &[Tool]) -> Result<Self> {
        let mut by_name = HashMap::with_capacity(tools.len());
        let mut specs = Vec::with_capacity(tools.len());
        for tool in tools {
            let signature = tool.signature()?;
            let handler =
                tool.definition.handler.clone().ok_or_else(|| bad(tool, "has no code: give it an `execute` method"))?;
            specs.push(signature.spec.clone());
            let linked = LinkedTool { tool: tool.clone(), signature, handler, links: Vec::new(), feeds_another: false };
            if by_name.insert(tool.name().to_owned(), linked).is_some() {
                return Err(bad(tool, "is there twice: rename one"));
            }
        }
        let mut toolbox = Self { by_name, specs: Arc::new(specs) };
        for tool in tools {
            toolbox.link(tool)?;
        }
        toolbox.reject_cycles()?;
        Ok(toolbox)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&LinkedTool> {
        self.by_name.get(name)
    }

    /// In the order that they were added.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &LinkedTool> {
        self.specs.iter().filter_map(|spec| self.get(&spec.name))
    }

    fn link(&mut self, tool: &Tool) -> Result<()> {
        let depends_on =
            |upstream: &str| tool.definition.dependencies.iter().any(|dependency| dependency.upstream == upstream);
        if let Some(stray) = tool.definition.pairings.iter().find(|pairing| !depends_on(&pairing.upstream)) {
            return Err(bad(tool, &format!("has a pairing with `{}`, but does not depend on it", stray.upstream)));
        }
        let mut links = Vec::new();
        for Dependency { upstream, argument } in &tool.definition.dependencies {
            let unknown = || bad(tool, &format!("depends on `{upstream}`, which the agent does not have"));
            let theirs = self.by_name.get_mut(upstream).ok_or_else(unknown)?;
            theirs.feeds_another |= argument.is_some();
            let pairs = pairs(tool, &*tool.signature()?, &theirs.signature)?;
            links.push(Link { upstream: upstream.clone(), argument: argument.clone(), pairs });
        }
        if let Some(linked) = self.by_name.get_mut(tool.name()) {
            linked.links = links;
        }
        Ok(())
    }

    /// Removes the tools that depend on none that is left. What cannot be removed is in a cycle, or behind one.
    fn reject_cycles(&self) -> Result<()> {
        let mut left: HashMap<&str, &LinkedTool> = self.iter().map(|linked| (linked.name(), linked)).collect();
        loop {
            let is_free =
                |linked: &&LinkedTool| linked.links.iter().all(|link| !left.contains_key(link.upstream.as_str()));
            let free: Vec<&str> = left.values().copied().filter(is_free).map(LinkedTool::name).collect();
            if free.is_empty() {
                break;
            }
            for name in free {
                left.remove(name);
            }
        }
        let stuck: Vec<&str> = self.iter().map(LinkedTool::name).filter(|name| left.contains_key(name)).collect();
        if stuck.is_empty() {
            return Ok(());
        }
        Err(Error::configuration(format!("the dependencies of these tools form a cycle: {}", stuck.join(", "))))
    }
}

fn pairs(tool: &Tool, own: &Signature, theirs: &Signature) -> Result<Vec<(String, String)>> {
    let upstream = &theirs.spec.name;
    let stated: Vec<_> = tool.definition.pairings.iter().filter(|pairing| pairing.upstream == *upstream).collect();
    if !stated.is_empty() {
        let pairs: Vec<(String, String)> = stated.iter().filter_map(|pairing| pairing.names.clone()).collect();
        return match pairs.iter().find(|(a, b)| !own.takes(a) || !theirs.takes(b)) {
            Some((a, b)) => Err(bad(tool, &format!("pairs `{a}` with `{b}` of `{upstream}`, and one is no argument"))),
            None => Ok(pairs),
        };
    }
    let equal: Vec<_> = own.arguments().filter(|name| theirs.takes(name)).map(|n| (n.clone(), n.clone())).collect();
    if equal.is_empty() && own.arguments().next().is_some() && theirs.arguments().next().is_some() {
        let advice = "pair an argument of each (`pair_arguments`), or take its latest call (`use_latest`)";
        return Err(bad(tool, &format!("shares no argument with `{upstream}` to match their calls by: {advice}")));
    }
    Ok(equal)
}

fn bad(tool: &Tool, problem: &str) -> Error {
    Error::configuration(format!("tool `{}` {problem}", tool.name()))
}

impl LinkedTool {
    pub(crate) fn name(&self) -> &str {
        self.tool.name()
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        self.tool.definition.idempotent
    }

    pub(crate) fn on_unknown_outcome(&self) -> Option<OnUnknownOutcome> {
        self.tool.definition.on_unknown_outcome
    }

    /// The tools whose effect a call of this tool may have: itself, and those inside its sub-agent. An idempotent
    /// tool has none that matter.
    pub(crate) fn effects(&self) -> impl Iterator<Item = &str> {
        let inner = self.tool.definition.inner_tools.iter().map(String::as_str);
        std::iter::once(self.name()).chain(inner).filter(|_| !self.is_idempotent())
    }

    /// The schema of the arguments that the model gives.
    pub(crate) fn schema(&self) -> &Value {
        &self.signature.spec.parameters
    }

    /// The names of the arguments that the runtime fills.
    pub(crate) fn filled_arguments(&self) -> &[String] {
        &self.signature.hidden
    }

    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.tool.definition.timeout
    }

    pub(crate) fn digest(&self) -> Digest {
        self.signature.digest
    }

    /// The key of each private value, and the argument that it fills.
    pub(crate) fn private_arguments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.tool.definition.private_arguments.iter().map(|private| (private.key.as_str(), private.argument.as_str()))
    }

    pub(crate) fn is_sub_agent(&self) -> bool {
        self.tool.definition.is_sub_agent
    }

    pub(crate) fn secrets(&self) -> &Redactor {
        &self.tool.definition.secrets
    }

    pub(crate) fn may_need_approval(&self) -> bool {
        self.tool.definition.approval.is_some()
    }

    pub(crate) fn needs_approval(&self, arguments: &Value, context: &Value) -> bool {
        let predicate = self.tool.definition.approval.as_ref();
        predicate.is_some_and(|asks| catch_unwind(AssertUnwindSafe(|| asks(arguments, context))).unwrap_or(true))
    }

    /// Fails if the type that the tool's code takes rejects these arguments, the filled ones included.
    pub(crate) fn check_type(&self, arguments: &Value) -> Result<(), ToolError> {
        let Some(fits) = self.tool.definition.fits_type else { return Ok(()) };
        match catch_unwind(AssertUnwindSafe(|| fits(arguments))) {
            Ok(fits) => fits.map_err(ToolError::invalid_arguments),
            Err(_) => Err(ToolError::invalid_arguments("reading them panicked")),
        }
    }

    /// The model's arguments, validated, and without any that only the runtime may fill.
    pub(crate) fn checked(&self, arguments: &Value) -> Result<JsonObject, ToolError> {
        let mut arguments = arguments.clone();
        if let Value::Object(fields) = &mut arguments {
            fields.retain(|name, _| !self.signature.hidden.contains(name));
            self.signature.schema.check(&arguments).map_err(ToolError::invalid_arguments)?;
        }
        match arguments {
            Value::Object(fields) => Ok(fields),
            _ => Err(ToolError::invalid_arguments("they are not a valid JSON object")),
        }
    }
}
