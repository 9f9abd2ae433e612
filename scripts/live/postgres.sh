#!/usr/bin/env bash
# Tests stores on PostgreSQL 15, on the newest PostgreSQL, and through PgBouncer. Needs micromamba and apt-get.
# Arguments go to the tests, such as a filter. With `--serve` it prints the servers' URLs, and keeps them up instead.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

server=$root/scripts/postgres-server.sh
folder=$(mktemp -d)
# As root, the servers run as another user.
chmod a+x "$folder"

# shellcheck disable=SC2329 # called by on_exit
stop_servers() {
  local pid
  # PostgreSQL takes SIGTERM as a request to wait for its clients.
  for pid in $(jobs -pr); do kill -QUIT "$pid" 2>/dev/null && kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$folder"
}
on_exit stop_servers
psql=$("$server" install)/newest/bin/psql
unset "${!PG@}"

# start VARIABLE SERVER [TO]: starts that server on a new $port, and exports its URL once it answers.
start() {
  port=$(free_port)
  "$server" "$2" "$folder/$2" "$port" "${@:3}" >"$folder/$2.log" 2>&1 &
  local pid=$! url=postgres://backstay:test-password@127.0.0.1:$port/backstay limit=$((SECONDS + 180))
  until PGCONNECT_TIMEOUT=5 "$psql" --no-psqlrc "$url" -c 'SELECT 1' >/dev/null 2>&1; do
    if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > limit)); then die "$2 did not start: $(tail "$folder/$2.log")"; fi
    sleep 0.2
  done
  export "$1=$url"
}

start LIVE_POSTGRES_15 15
start LIVE_POSTGRES_NEWEST newest
start LIVE_POSTGRES_PGBOUNCER pgbouncer "$port"

if [[ ${1-} == --serve ]]; then
  env | grep '^LIVE_POSTGRES_'
  wait
  exit
fi
cd "$root"
status=0
interruptible cargo test --workspace --all-features --test live_postgres -- --ignored --test-threads 2 "$@" || status=$?
if grep -h -A4 'deadlock detected' "$folder"/*.log; then die "transactions took their locks in different orders"; fi
exit "$status"
