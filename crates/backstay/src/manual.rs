//! Compiles the code in the manual, by making each page a doctest.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    getting_started: "docs/getting-started.md",
    providers: "docs/providers.md",
    agents: "docs/agents.md",
    tools: "docs/tools.md",
    secrets: "docs/secrets.md",
    calls: "docs/calls.md",
    errors: "docs/errors.md",
    bounds_and_retries: "docs/bounds-and-retries.md",
    testing: "docs/testing.md",
    mcp: "docs/mcp.md",
    batches: "docs/batches.md",
    schedules: "docs/schedules.md",
    durable_runs: "docs/durable-runs.md",
    postgresql: "docs/postgresql.md",
    web: "docs/web.md",
}
