#!/usr/bin/env bash
# make.sh BINARY: writes `state/` with BINARY, which must be the `backstay` of commit 51746ac, the release of format 1.
# The state is what that release leaves after a kill. It is committed as it was written, and is never edited.
set -euo pipefail
backstay=$(realpath "$1")
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$here/backstay.toml" "$here/rows.csv" .

has_lines() { until [[ -e $1 && $(wc -l <"$1") -ge $2 ]]; do sleep 0.05; done; }

"$backstay" run unsure Go. --run-id unsure
"$backstay" run failing Go. --run-id failed || true
"$backstay" run approving Go. --run-id waiting || true
"$backstay" run approving Go. --run-id cancelled || true
"$backstay" runs cancel cancelled

"$backstay" serve &
pids=($!)
until "$backstay" jobs trigger checks; do sleep 0.1; done
"$backstay" jobs trigger refunds
"$backstay" jobs trigger night@shift
"$backstay" run interrupted Go. --run-id interrupted &
pids+=($!)
"$backstay" run outer Go. --run-id outer &
pids+=($!)
"$backstay" run shipping Go. --run-id shipping &
pids+=($!)
"$backstay" batch rows rows.csv --prompt '{text}' --out rows.jsonl --concurrency 1 &
pids+=($!)
has_lines gate.log 3
has_lines ship.log 1
has_lines rows.log 3
sleep 2
kill -STOP "${pids[@]}"
kill -KILL "${pids[@]}"
wait || true

# Any command folds the write-ahead log into the file as it ends, which keeps the fixture small.
"$backstay" runs list
rm -rf "$here/state"
mkdir "$here/state"
cp .backstay/store.db .backstay/store.db-owner-* ./*.log rows.jsonl rows.jsonl.batch "$here/state"
