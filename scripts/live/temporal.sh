#!/usr/bin/env bash
# Tests runs and jobs against Temporal's development server, and SeaweedFS as S3. Needs micromamba.
# Arguments go to the tests, such as a filter.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

home=$cache/temporal

on_exit stop_jobs
if [[ ! -e $home/.complete ]]; then
  have micromamba || die "micromamba is needed"
  rm -rf "$home"
  interruptible micromamba create --yes --quiet --prefix "$home" --channel conda-forge temporalio-cli seaweedfs
  touch "$home/.complete"
fi

# The tests start and kill the servers themselves, and must meet no other.
unset "${!TEMPORAL_@}" "${!AWS_@}"
export TEMPORAL_CONFIG_FILE=/dev/null LIVE_TEMPORAL_BIN=$home/bin
cd "$root"
interruptible cargo test --workspace --all-features --test live_temporal -- --ignored --test-threads 4 "$@"
