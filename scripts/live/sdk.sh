#!/usr/bin/env bash
# Checks request bodies against the request types of the official Python SDKs, and the models that the project suggests
# against their lists of current models.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
cd "$root"
on_exit stop_jobs

mapfile -t packages <scripts/live/sdk/requirements.txt
python_tools provider-sdks "${packages[@]}"
"$cache/provider-sdks/bin/python" scripts/live/sdk/check_models.py README.md docs/*.md examples/*/*.toml scripts/quickstart.sh \
  crates/backstay/src/lib.rs crates/backstay/examples/*.rs crates/backstay-cli/src/commands/init/*
export SDK_PYTHON=$cache/provider-sdks/bin/python SDK_CHECKER=$root/scripts/live/sdk/check_requests.py
interruptible cargo test --workspace --all-features --test live_sdk -- --ignored
