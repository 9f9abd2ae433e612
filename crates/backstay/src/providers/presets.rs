use crate::transport::KeyHeader;
use crate::wire::{Compatibility, Protocol, ReasoningReplay, SchemaSupport, ToolChoiceSupport};

/// All that is known about a provider before the caller says anything.
pub(super) struct Preset {
    pub(super) name: &'static str,
    pub(super) protocol: Protocol,
    pub(super) base_url: Option<&'static str>,
    /// Its variables are `PREFIX_API_KEY` and `PREFIX_BASE_URL`. The first prefix that has one counts.
    pub(super) prefixes: &'static [&'static str],
    pub(super) needs_key: bool,
    pub(super) key_header: KeyHeader,
    pub(super) headers: &'static [(&'static str, &'static str)],
    /// Its id in the price list.
    pub(super) priced_as: Option<&'static str>,
    pub(super) server: Compatibility,
}

impl Preset {
    /// Azure's newer models take tools only over Responses, which its older URLs do not serve.
    pub(super) fn protocol_at(&self, base_path: &str) -> Protocol {
        if self.name == AZURE.name && base_path.ends_with("/openai/v1/") { Protocol::Responses } else { self.protocol }
    }
}

pub(super) const ALL: &[Preset] =
    &[OPENAI, ANTHROPIC, GOOGLE, COMPATIBLE, AZURE, DEEPSEEK, GROQ, LLAMA_CPP, MISTRAL, OLLAMA, OPENROUTER, VLLM, XAI];

const COMMON: Compatibility = Compatibility::COMMON;

pub(super) const COMPATIBLE: Preset = Preset {
    name: "openai-compatible",
    protocol: Protocol::ChatCompletions,
    base_url: None,
    prefixes: &["OPENAI_COMPATIBLE"],
    needs_key: false,
    key_header: KeyHeader::Bearer,
    headers: &[],
    priced_as: None,
    server: COMMON,
};

const fn local(name: &'static str, prefixes: &'static [&'static str], base_url: &'static str) -> Preset {
    let server = Compatibility { schemas: SchemaSupport::Any, ..COMMON };
    Preset { name, prefixes, base_url: Some(base_url), server, ..COMPATIBLE }
}

const fn hosted(name: &'static str, prefixes: &'static [&'static str], base_url: &'static str) -> Preset {
    Preset { name, prefixes, base_url: Some(base_url), needs_key: true, priced_as: Some(name), ..COMPATIBLE }
}

pub(super) const OPENAI: Preset =
    Preset { protocol: Protocol::Responses, ..hosted("openai", &["OPENAI"], "https://api.openai.com/v1") };

pub(super) const ANTHROPIC: Preset = Preset {
    protocol: Protocol::Messages,
    key_header: KeyHeader::Named("x-api-key"),
    // The newer version rejects every sampling setting, and gateways know only this one.
    headers: &[("anthropic-version", "2023-06-01")],
    ..hosted("anthropic", &["ANTHROPIC"], "https://api.anthropic.com")
};

pub(super) const GOOGLE: Preset = Preset {
    protocol: Protocol::Gemini,
    key_header: KeyHeader::Named("x-goog-api-key"),
    server: Compatibility { max_embed_inputs: 100, max_embed_bytes: 10 << 20, ..COMMON },
    ..hosted("google", &["GOOGLE", "GEMINI"], "https://generativelanguage.googleapis.com/v1beta")
};

pub(super) const AZURE: Preset = Preset {
    base_url: None,
    key_header: KeyHeader::Named("api-key"),
    server: Compatibility { max_completion_tokens: true, schemas_beside_tools: true, ..COMMON },
    ..hosted("azure", &["AZURE_OPENAI"], "")
};

pub(super) const DEEPSEEK: Preset = Preset {
    server: Compatibility { reasoning_replay: ReasoningReplay::Required, schemas: SchemaSupport::JsonMode, ..COMMON },
    ..hosted("deepseek", &["DEEPSEEK"], "https://api.deepseek.com")
};

pub(super) const GROQ: Preset = Preset {
    // Only some of its models take a schema, and all have JSON mode.
    server: Compatibility {
        max_completion_tokens: true,
        reasoning_replay: ReasoningReplay::Never,
        schemas: SchemaSupport::JsonMode,
        ..COMMON
    },
    ..hosted("groq", &["GROQ"], "https://api.groq.com/openai/v1")
};

pub(super) const LLAMA_CPP: Preset = Preset {
    server: Compatibility { tool_choice: ToolChoiceSupport::Unnamed, schemas: SchemaSupport::Any, ..COMMON },
    ..local("llama.cpp", &["LLAMA"], "http://127.0.0.1:8080/v1")
};

pub(super) const MISTRAL: Preset = Preset {
    server: Compatibility {
        stream_options: false,
        short_call_ids: true,
        reply_after_results: true,
        output_dimension: true,
        max_embed_inputs: 64,
        max_embed_bytes: 32_000,
        ..COMMON
    },
    ..hosted("mistral", &["MISTRAL"], "https://api.mistral.ai/v1")
};

pub(super) const OLLAMA: Preset = Preset {
    server: Compatibility { tool_choice: ToolChoiceSupport::Absent, schemas: SchemaSupport::Any, ..COMMON },
    ..local("ollama", &["OLLAMA"], "http://127.0.0.1:11434/v1")
};

pub(super) const OPENROUTER: Preset = Preset {
    server: Compatibility { pdf_urls: true, cache_markers: true, reports_cost: true, ..COMMON },
    ..hosted("openrouter", &["OPENROUTER"], "https://openrouter.ai/api/v1")
};

pub(super) const VLLM: Preset = local("vllm", &["VLLM"], "http://127.0.0.1:8000/v1");

pub(super) const XAI: Preset = Preset {
    priced_as: Some("x-ai"),
    server: Compatibility { schemas_beside_tools: true, ..COMMON },
    ..hosted("xai", &["XAI"], "https://api.x.ai/v1")
};

#[cfg(test)]
mod tests {
    #[test]
    fn provider_options_know_every_preset() {
        assert_eq!(crate::providers::names().collect::<Vec<_>>(), crate::wire::PROVIDER_NAMES);
    }
}
