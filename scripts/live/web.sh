#!/usr/bin/env bash
# Tests the chat stream against the Vercel AI SDK's own client, in versions 7 and 6. Needs Node.js and npm.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

on_exit stop_jobs
node_project web "$root/scripts/live/web"

cd "$root"
export AI_SDK_CLIENT=$cache/web/client.js
interruptible cargo test --workspace --all-features --test live_web -- --ignored
