#!/usr/bin/env bash
# Checks request bodies against the request types of the official Python SDKs.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
cd "$root"
on_exit stop_jobs

mapfile -t packages <scripts/live/sdk/requirements.txt
python_tools provider-sdks "${packages[@]}"
export SDK_PYTHON=$cache/provider-sdks/bin/python SDK_CHECKER=$root/scripts/live/sdk/check_requests.py
interruptible cargo test --workspace --all-features --test live_sdk -- --ignored
