#!/usr/bin/env bash
# Tests the dashboard in Chromium against the real `backstay serve`. Needs Node.js and npm. As root on Debian it
# installs Chromium; elsewhere put `chromium` on PATH or name a browser in CHROMIUM.
# With SCREENSHOTS=FOLDER it also saves a picture of every page there: light, dark and on a phone.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

on_exit stop_jobs
if [[ -z ${CHROMIUM:-} ]] && ! have chromium; then
  if ((EUID != 0)) || ! have apt-get; then die "install Chromium, or name a browser in CHROMIUM"; fi
  interruptible apt-get update -qq
  DEBIAN_FRONTEND=noninteractive interruptible apt-get install -qq --no-install-recommends chromium >/dev/null
fi
node_project dashboard "$root/scripts/live/dashboard"

cd "$root"
CHROMIUM=${CHROMIUM:-$(command -v chromium)}
export CHROMIUM DASHBOARD_TESTS=$cache/dashboard/tests.js
interruptible cargo test --workspace --all-features --test live_dashboard -- --ignored
