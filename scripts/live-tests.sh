#!/usr/bin/env bash
# Runs the tests that need a server or another language's packages. Each script in scripts/live/ installs and starts
# what its tests need. Name some (`live-tests.sh llama`) to run only those.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
cd "$root"

scripts=()
for name in "$@"; do scripts+=("scripts/live/$name.sh"); done
(($#)) || scripts=(scripts/live/*.sh)
for script in "${scripts[@]}"; do stage "$script" "$script"; done
summarise
