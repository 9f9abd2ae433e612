#!/usr/bin/env bash
# Becomes a server for tests, on 127.0.0.1. It installs what it needs into the cache, and works as root and as any user.
#
#   postgres-server.sh 15|newest FOLDER PORT       PostgreSQL from conda-forge. It goes on with the data in FOLDER, if any.
#   postgres-server.sh pgbouncer FOLDER PORT TO    PgBouncer from Debian, in transaction mode, before the server at port TO.
#   postgres-server.sh install                     Only installs all three, and prints where.
#
# The role `backstay`, with the password `test-password`, is no superuser. It owns the database `backstay`, and may create
# others. As root, the server runs as `nobody`, who must be able to reach FOLDER.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

# Root's own cache is closed to the user that runs the servers, and conda-forge's PostgreSQL cannot be moved.
((EUID != 0)) || cache=/var/cache/backstay
umask 022

install_postgres() {
  local spec=postgresql
  [[ $1 == newest ]] || spec=postgresql=$1
  have micromamba || die "micromamba is needed"
  micromamba create --yes --quiet --prefix "$2" --channel conda-forge "$spec" >&2
}

# The packages are only unpacked, so this needs no root and starts no service.
install_pgbouncer() {
  have apt-get || die "PgBouncer comes from Debian's packages, so apt-get is needed"
  mkdir -p "$2/apt/partial"
  local apt=(apt-get -qq -o "Dir::State::lists=$2/apt" -o "Dir::Cache=$2/apt" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  local libraries package
  mapfile -t libraries < <(apt-cache "${apt[@]:2}" depends pgbouncer | awk '$1 == "Depends:" && $2 ~ /ares|libevent/ { print $2 }')
  (cd "$2" && "${apt[@]}" download pgbouncer "${libraries[@]}")
  for package in "$2"/*.deb; do dpkg-deb --extract "$package" "$2/unpacked"; done
  mkdir "$2/bin" "$2/lib"
  cp "$2/unpacked/usr/sbin/pgbouncer" "$2/bin"
  find "$2/unpacked" -name '*.so.*' -exec cp -a {} "$2/lib" \;
  rm -rf "$2"/*.deb "$2/apt" "$2/unpacked"
}

install() {
  local home=$cache/postgres/$1
  mkdir -p "$cache/postgres"
  (
    flock 9
    [[ -e $home/.complete ]] && exit
    rm -rf "$home"
    if [[ $1 == pgbouncer ]]; then install_pgbouncer "$1" "$home"; else install_postgres "$1" "$home"; fi
    touch "$home/.complete"
  ) 9>"$home.lock"
}

case ${1-}:$# in
  install:1) for name in 15 newest pgbouncer; do install $name; done; echo "$cache/postgres"; exit ;;
  15:3 | newest:3 | pgbouncer:4) ;;
  *) die "usage: 15|newest FOLDER PORT, pgbouncer FOLDER PORT TO, or install" 2 ;;
esac
install "$1"
home=$cache/postgres/$1
port=$3
mkdir -p "$2"
folder=$(cd "$2" && pwd)
cd "$folder"
unset "${!PG@}"

# Neither server runs as root.
as_user=()
if ((EUID == 0)); then
  as_user=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
  chown nobody "$folder"
fi

if [[ $1 == pgbouncer ]]; then
  echo '"backstay" "test-password"' >users.txt
  cat >pgbouncer.ini <<END
[databases]
* = host=127.0.0.1 port=$4
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
; Fewer than a store's own pool, and in turn, so that a client's transactions meet different sessions.
default_pool_size = 3
server_round_robin = 1
server_idle_timeout = 10
max_client_conn = 900
log_connections = 0
log_disconnections = 0
END
  chmod a+r users.txt pgbouncer.ini
  LD_LIBRARY_PATH=$home/lib exec "${as_user[@]}" "$home/bin/pgbouncer" pgbouncer.ini
fi

if [[ ! -d data ]]; then
  rm -rf new
  "${as_user[@]}" "$home/bin/initdb" --no-sync --username postgres --encoding UTF8 --locale C --auth reject new >/dev/null
  echo 'host all backstay 127.0.0.1/32 scram-sha-256' >new/pg_hba.conf
  "${as_user[@]}" "$home/bin/postgres" --single -D new -c fsync=off -c exit_on_error=on postgres >/dev/null <<END
CREATE ROLE backstay LOGIN CREATEDB PASSWORD 'test-password'
CREATE DATABASE backstay OWNER backstay
END
  mv new data
fi
# Without fsync the data still outlasts a crash of the server, though not one of the machine.
exec "${as_user[@]}" "$home/bin/postgres" -D data -p "$port" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
  -c fsync=off -c max_connections=600 -c shared_buffers=64MB -c timezone=UTC -c log_timezone=UTC
