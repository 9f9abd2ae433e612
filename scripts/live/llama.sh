#!/usr/bin/env bash
# Calls, streams, tool loops, structured output and embeddings against llama.cpp and a real model.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
cd "$root"

tests=(cargo test --workspace --all-features --test live_llama)
"${tests[@]}" --no-run
# The server takes one request at a time, and a test that queued would spend its bounds waiting.
exec scripts/local-model.sh run "${tests[@]}" -- --ignored --test-threads 1 "$@"
