#!/usr/bin/env bash
# Kills and freezes four `serve` processes on one PostgreSQL, crashes the server and cuts their connections, and then
# audits the tools' ledger. BACKSTAY_TEST_KILLS sets the number of kills and freezes. Needs micromamba.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

folder=$(mktemp -d)
# As root, the server runs as another user.
chmod a+x "$folder"

# shellcheck disable=SC2329 # called by on_exit
stop_server() {
  touch "$folder/done"
  kill -QUIT "$(head -1 "$folder/server/data/postmaster.pid")" || true
  wait
  rm -rf "$folder"
}

# It gives each host a wall clock of its own.
faketime=$cache/faketime/lib/faketime/libfaketimeMT.so.1
[[ -e $faketime ]] || micromamba create --yes --quiet --prefix "$cache/faketime" --channel conda-forge libfaketime

server=$root/scripts/postgres-server.sh
psql=$("$server" install)/newest/bin/psql
unset "${!PG@}"
port=$(free_port)
url=postgres://backstay:test-password@127.0.0.1:$port/backstay

on_exit stop_server
while [[ ! -e $folder/done ]]; do
  "$server" newest "$folder/server" "$port" >>"$folder/log" 2>&1 || sleep 0.2
done &

# With this default, a crash loses the latest commits of any client that does not ask for better.
limit=$((SECONDS + 180))
until "$psql" --no-psqlrc --quiet "$url" -c 'ALTER DATABASE backstay SET synchronous_commit = off' 2>/dev/null; do
  ((SECONDS < limit)) || die "PostgreSQL did not start: $(tail "$folder/log")"
  sleep 0.2
done

# SIGQUIT stops the server with no checkpoint, so it comes back by crash recovery. The loop above starts it again.
export CHAOS_POSTGRES_CRASH="
  pid=\$(head -1 '$folder/server/data/postmaster.pid')
  kill -QUIT \$pid
  while kill -0 \$pid 2>/dev/null; do sleep 0.05; done
  until '$psql' --no-psqlrc '$url' -c 'SELECT 1' >/dev/null 2>&1; do sleep 0.1; done"
export CHAOS_POSTGRES_URL=$url CHAOS_FAKETIME_LIBRARY=$faketime
cd "$root"
status=0
interruptible cargo test --workspace --all-features --test live_chaos -- --ignored --nocapture || status=$?
if grep -A4 'deadlock detected' "$folder/log"; then die "transactions took their locks in different orders"; fi
exit "$status"
