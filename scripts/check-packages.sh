#!/usr/bin/env bash
# Checks the last commit as users get it: the command through `cargo install --git`, each crate's package, and a new
# crate outside the checkout that depends on the library's. It builds from nothing three times, so CI leaves it out.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

work=$(mktemp -d)
# shellcheck disable=SC2016 # expanded at exit
on_exit 'rm -rf "$work"'
# Outside the workspace, its profile does not apply.
export CARGO_TARGET_DIR=$work/target CARGO_PROFILE_DEV_DEBUG=false
git clone --quiet "$root" "$work/repository"

# expect TEXT COMMAND...: the command succeeds and prints the text.
expect() {
  local output
  output=$("${@:2}" 2>&1) && [[ $output == *"$1"* ]] && say "ok: $1" && return
  die "expected \"$1\" from \`${*:2}\`, which printed: $output"
}

say "installing the command from git"
cargo install --quiet --locked --debug --git "file://$work/repository" --root "$work/installed" backstay-cli
# Only the tool knows the item, so this shows that it ran.
expect 'brass compass' "$work/installed/bin/backstay" run \
  --config "$work/repository/examples/quickstart/backstay.toml" scripted 'Where is order 7?'

say "packaging each crate, and building it from its package"
cd "$work/repository"
for crate in crates/*; do
  for file in LICENSE-MIT LICENSE-APACHE README.md; do expect $file cargo package --list -p "${crate##*/}"; done
done
cargo package --workspace --all-features
mkdir "$work/packaged"
tar -xzf "$CARGO_TARGET_DIR"/package/backstay-[0-9]*.crate -C "$work/packaged" --strip-components 1

say "building a new crate on the package"
cd "$work"
cargo new --quiet --vcs none outside
cd outside
cargo add --quiet backstay --path ../packaged --features testing
cargo add --quiet schemars serde_json serde tokio --features serde/derive,tokio/macros,tokio/rt
cat >src/main.rs <<'RUST'
use backstay::testing::{Reply, ScriptedModel};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    a: i64,
    b: i64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> backstay::Result<()> {
    let model = ScriptedModel::from_fn(|request| match request.messages().iter().flat_map(|m| m.tool_results()).next() {
        Some(result) => Reply::text(format!("The sum is {}.", result.content)),
        None => Reply::tool_call("add", serde_json::json!({"a": 19, "b": 23})),
    });
    let add = backstay::tool("add").description("Add two numbers").execute(|sum: Sum| async move { sum.a + sum.b });
    let agent = model.client().agent("scripted").tool(add).build()?;
    println!("{}", agent.prompt("What is 19 + 23?").await?);
    Ok(())
}
RUST
expect 'The sum is 42.' cargo run --quiet
