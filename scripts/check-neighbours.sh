#!/usr/bin/env bash
# Checks that a service can depend on backstay, with all its features, beside its own database crate. A build has room
# for only one SQLite, so this is where a narrow version range shows. It only resolves, and builds nothing.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

neighbours=(
  'sqlx = { version = "0.8", features = ["postgres", "sqlite"] }'
  'sqlx = { version = "0.9", features = ["postgres", "sqlite"] }'
  'sea-orm = { version = "1", features = ["sqlx-postgres", "sqlx-sqlite"] }'
  'sea-orm = { version = "2", features = ["sqlx-postgres", "sqlx-sqlite"] }'
  'diesel = { version = "2.4", features = ["postgres", "sqlite"] }'
)

work=$(mktemp -d)
# shellcheck disable=SC2016 # expanded at exit
on_exit 'rm -rf "$work"'
mkdir "$work/src"
touch "$work/src/lib.rs"
cd "$root"

for neighbour in "${neighbours[@]}"; do
  cat >"$work/Cargo.toml" <<TOML
[package]
name = "service"
edition = "2024"

[dependencies]
backstay = { path = "$root/crates/backstay", features = ["batch", "mcp", "postgres", "schedule", "store", "testing", "web"] }
backstay-temporal = { path = "$root/crates/backstay-temporal" }
$neighbour
TOML
  cargo generate-lockfile --quiet --manifest-path "$work/Cargo.toml" || die "backstay does not resolve beside $neighbour"
  say "ok: ${neighbour%%, features*} }, with rusqlite $(cargo pkgid --manifest-path "$work/Cargo.toml" rusqlite | sed 's/.*@//')"
done
