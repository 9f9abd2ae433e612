#!/usr/bin/env bash
# Checks that each of the library's features builds alone, and that none of their weight comes with the defaults.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
cd "$root"

dependencies=$(cargo tree -p backstay --edges normal --prefix none)
if grep -E '^(rusqlite|tokio-postgres|axum|rmcp|temporalio)' <<<"$dependencies"; then die "the default features pull these in"; fi

dependencies=$(cargo tree -p backstay-temporal --edges normal --prefix none)
if grep -E '^(rusqlite|libsqlite3-sys)' <<<"$dependencies"; then die "backstay-temporal pulls in SQLite"; fi

dependencies=$(cargo tree -p backstay --features jobs,postgres --edges normal --prefix none)
if grep -E '^(rusqlite|libsqlite3-sys)' <<<"$dependencies"; then die "the postgres feature pulls in SQLite"; fi

for feature in '' batch durable jobs mcp postgres schedule sqlite store testing web batch,durable jobs,postgres jobs,testing; do
  cargo clippy --quiet -p backstay --features "$feature" -- -D warnings
done
