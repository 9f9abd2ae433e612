//! The keys that choose a model, which an agent and each of its fallbacks have.

use std::path::PathBuf;

use backstay::model::JsonObject;
use backstay::providers::{self, Price};
use serde_json::Value;

use super::{Scope, Table};
use crate::model::{Breaker, Limits, Model, ProviderSpec, SCRIPTED, Said, ScriptedReply, compatibility, same_provider};
use crate::settings::Set;

pub(super) fn read(table: &mut Table<'_>, scope: &Scope) -> Model {
    table.insist(&["provider"]);
    let known = |name: String| match providers::by_name(&name) {
        Ok(_) => Ok(name),
        Err(_) if same_provider(&name, SCRIPTED) => Ok(SCRIPTED.to_owned()),
        Err(error) => Err(error.message.clone()),
    };
    let endpoint = ProviderSpec {
        provider: table.parse("provider", known).unwrap_or_default(),
        base_url: table.get("base_url"),
        api_key_env: table.get("api_key_env"),
        headers: table.or_default("headers"),
        headers_from: table.or_default("headers_from"),
        query: table.or_default("query"),
        proxy: table.get("proxy"),
        ca_cert: table.get("ca_cert").map(|path: PathBuf| scope.folder.join(path)),
        compatibility: table.table("compatibility", changes).unwrap_or_default(),
        script: table.list("script", scripted_reply),
    };
    if endpoint.provider == SCRIPTED {
        table.insist(&["script"]);
    } else if table.has("script") && !endpoint.provider.is_empty() {
        table.reject("script", format_args!("this goes only with provider = {SCRIPTED:?}"));
    }
    let limits = Limits {
        max_retry_after: table.duration("max_retry_after"),
        requests_per_minute: table.count("requests_per_minute"),
        tokens_per_minute: table.count("tokens_per_minute"),
        max_concurrency: table.count("max_concurrency"),
        max_queued: table.get("max_queued"),
        breaker: breaker(table),
        retry_budget: table.get("retry_budget"),
    };
    Model { name: table.require("model"), price: table.table("price", price), endpoint, limits }
}

fn changes(table: &mut Table<'_>) -> JsonObject {
    let change = |key: &'static str| {
        table.parse(key, |value| compatibility::checked(JsonObject::from_iter([(key.into(), value)])))
    };
    compatibility::keys().filter_map(change).flatten().collect()
}

fn breaker(table: &mut Table<'_>) -> Breaker {
    if !table.has_table("breaker") {
        return if table.get("breaker") == Some(false) { Breaker::Off } else { Breaker::Default };
    }
    let rule = table.table("breaker", |rule| {
        rule.insist(&["failures", "cooldown"]);
        rule.count("failures").zip(rule.duration("cooldown"))
    });
    rule.flatten().map_or(Breaker::Default, |(failures, cooldown)| Breaker::After { failures, cooldown })
}

fn price(table: &mut Table<'_>) -> Price {
    table.insist(&["input", "output"]);
    let mut dollars = |key| table.number(key, 0.0, f64::MAX);
    Price::per_million(dollars("input").unwrap_or_default(), dollars("output").unwrap_or_default())
        .set(dollars("cached"), Price::cached)
        .set(dollars("cache_write"), Price::cache_write)
}

pub(super) fn scripted_reply(table: &mut Table<'_>) -> ScriptedReply {
    table.require_either("text", "tool");
    let text = table.or_default("text");
    let arguments = Value::Object(table.object("arguments").unwrap_or_default());
    let fault = |word: Value| word.as_str().map_or_else(|| word.to_string().parse(), str::parse);
    ScriptedReply {
        said: table.get("tool").map_or(Said::Text(text), |tool| Said::ToolCall { tool, arguments }),
        delay: table.duration_or_zero("delay").unwrap_or_default(),
        faults: table.parse("faults", |words: Vec<_>| words.into_iter().map(fault).collect()).unwrap_or_default(),
    }
}
