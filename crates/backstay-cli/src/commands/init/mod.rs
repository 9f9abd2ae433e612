//! `backstay init`: writes a manifest that works as it stands.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::console::Console;
use crate::failure::{CommandResult, configuration};
use crate::manifest::DEFAULT_PATH;
use crate::model::SCRIPTED;

/// Each hosted provider's key, its name, and a small model to start with.
const HOSTED: [(&str, &str, &str); 3] = [
    ("OPENAI_API_KEY", "openai", "gpt-6-luna"),
    ("ANTHROPIC_API_KEY", "anthropic", "claude-haiku-4-5"),
    ("GOOGLE_API_KEY", "google", "gemini-flash-latest"),
];

const SCRIPT: &str = r#"# No key was set, so this model only plays a script back. For a real one, set `provider` to "openai", "anthropic",
# "google" or "ollama", name its `model`, and delete `script`.
provider = "scripted"
model = "scripted"
script = [{ tool = "today" }, { text = "This reply is scripted. Name a real model in the manifest to get an answer." }]"#;

const DATE: &str = if cfg!(windows) { r#"["cmd", "/c", "date", "/t"]"# } else { r#"["date"]"# };

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The manifest to write
    #[arg(long, short, value_name = "FILE", default_value = DEFAULT_PATH)]
    config: PathBuf,
    /// The provider [default: one whose key is set, or else a scripted model]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The model's name
    #[arg(long, short, value_name = "NAME", requires = "provider")]
    model: Option<String>,
    /// The server's address
    #[arg(long, value_name = "URL", requires = "provider")]
    base_url: Option<String>,
}

pub fn run(args: Args, console: &Console) -> CommandResult {
    let has_key = |key: &str| std::env::var_os(key).is_some_and(|value| !value.is_empty());
    let with_key = || HOSTED.iter().find(|(key, ..)| has_key(key)).map_or(SCRIPTED, |(_, provider, _)| provider);
    let provider = args.provider.as_deref().unwrap_or_else(with_key);
    let model = if provider == SCRIPTED { SCRIPT.to_owned() } else { model_keys(provider, &args)? };
    let text = include_str!("template.toml").replace("{date}", DATE).replace("{model}", &model);

    let path = args.config.display();
    File::create_new(&args.config).and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| {
        configuration(match error.kind() {
            ErrorKind::AlreadyExists => format!("{path} exists, and is left as it is; --config names another file"),
            _ => format!("cannot write {path}: {error}"),
        })
    })?;
    if console.wants_json() {
        return console.json(&json!({ "manifest": path.to_string(), "provider": provider }));
    }
    let flag = if args.config.as_os_str() == DEFAULT_PATH { String::new() } else { format!(" --config {path}") };
    let with = if provider == SCRIPTED { "a scripted model, as no provider's key is set" } else { provider };
    console.line(&format!("Wrote {path}, with {with}. Try it:\n\n  backstay run{flag} assistant \"What day is it?\""))
}

fn model_keys(provider: &str, args: &Args) -> backstay::Result<String> {
    drop(backstay::providers::by_name(provider)?);
    let usual = HOSTED.iter().find(|(_, name, _)| *name == provider).map(|(.., model)| *model);
    let model = args.model.as_deref().or(usual).ok_or_else(|| configuration(format!("{provider} needs --model")))?;
    let keys = [("provider", Some(provider)), ("base_url", args.base_url.as_deref()), ("model", Some(model))];
    // A JSON string is also a TOML string.
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", Value::from(value?))));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
