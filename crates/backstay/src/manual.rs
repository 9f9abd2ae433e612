//! Compiles the code in the manual, by making each page a doctest.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    mcp: "docs/mcp.md",
    batches: "docs/batches.md",
    schedules: "docs/schedules.md",
    durable_runs: "docs/durable-runs.md",
}
