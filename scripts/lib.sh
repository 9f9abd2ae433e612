# shellcheck shell=bash
# What the project's scripts share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/backstay
# shellcheck disable=SC2034 # read by the scripts that source this
target=${CARGO_TARGET_DIR:-$root/target}

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$1"; exit "${2:-1}"; }
have() { command -v "$1" >/dev/null; }

free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# Runs a command as a job, because bash handles a signal at once only while it is in `wait`.
interruptible() { "$@" <&0 & wait $!; }

# Ends this shell's background jobs.
stop_jobs() {
  local pid
  for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
  wait
}

# on_exit COMMAND: runs it however the script ends.
on_exit() {
  # shellcheck disable=SC2064 # the caller's text is the handler
  trap "$1" EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
}

# python_tools NAME PACKAGE...: keeps those packages in the virtual environment $cache/NAME.
python_tools() {
  local env=$cache/$1
  shift
  [[ -x $env/bin/python && $(cat "$env/.complete" 2>/dev/null) == "$*" ]] && return
  rm -rf "$env"
  python3 -m venv "$env"
  interruptible "$env/bin/pip" install --quiet "$@"
  echo "$*" >"$env/.complete"
}

# node_project NAME FOLDER: copies the folder's scripts to $cache/NAME, and keeps its package.json's packages there.
node_project() {
  local home=$cache/$1
  have npm || die "npm is needed"
  mkdir -p "$home"
  cp "$2"/* "$home"
  cmp -s "$home/package.json" "$home/.complete" && return
  interruptible npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$home"
  cp "$home/package.json" "$home/.complete"
}

summary=''
failures=0

# stage NAME COMMAND...: runs and times the command. A failure is noted, and later stages still run.
stage() {
  local began=$SECONDS verdict=ok line
  printf '\n==== %s\n' "$1"
  "${@:2}" || { verdict=FAILED; failures=$((failures + 1)); }
  line=$(printf '%-6s %5d s  %s' "$verdict" $((SECONDS - began)) "$1")
  printf '==== %s\n' "$line"
  summary+=$line$'\n'
}

# Lists the stages, and fails if one did.
summarise() {
  printf '\n%s%12d s  in all\n' "$summary" "$SECONDS"
  ((failures == 0))
}
