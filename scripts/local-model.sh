#!/usr/bin/env bash
# Sets up SmolLM2 1.7B and serves it on 127.0.0.1 with llama.cpp. Safe to interrupt and to run again.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

usage='usage: local-model.sh setup            download and convert, once
       local-model.sh serve [PORT]     serve in the foreground (default port 8080)
       local-model.sh run COMMAND...   serve on a free port while COMMAND runs, with the address in LOCAL_MODEL_URL

BACKSTAY_MODEL_THREADS sets the number of threads. Exit status 69 means that the server did not start.'

repository=HuggingFaceTB/SmolLM2-1.7B-Instruct
llama_build=9222
llama=$cache/llama.cpp
model=$cache/smollm2-1.7b-q8_0.gguf
scratch=$cache/local-model.tmp
needed_gb=7

# The build that the tests use where micromamba can install it, otherwise the user's own.
server=$llama/bin/llama-server
if [[ ! -f $llama/.complete ]] && ! have micromamba && have llama-server; then server='llama-server'; fi

lacks_server() { [[ $server != llama-server && ! -f $llama/.complete ]]; }
lacks_model() { [[ ! -f $model ]]; }

announce() {
  say "setting up a local model in $cache. This downloads:"
  if lacks_server; then say "  llama.cpp build $llama_build, from conda-forge (1 GB once unpacked)"; fi
  if lacks_model; then
    say "  $repository, from Hugging Face (3.4 GB, Apache-2.0; 1.8 GB is kept)"
    say "  numpy, gguf and huggingface_hub, from PyPI, to convert it (not kept)"
  fi
}

check_machine() {
  local free_gb
  free_gb=$(df -Pk "$cache" | awk 'NR == 2 { print int($4 * 1024 / 1e9) }')
  ((free_gb >= needed_gb)) ||
    die "$cache has $free_gb GB free and setup needs $needed_gb GB. Free some, or set XDG_CACHE_HOME to another disk."
  if lacks_server; then have micromamba || die "install micromamba, or put llama.cpp's llama-server on PATH"; fi
  if lacks_model; then have python3 || die "install Python 3.10 or later"; fi
}

install_server() {
  say "installing llama.cpp"
  rm -rf "$llama"
  interruptible env MAMBA_ROOT_PREFIX="$scratch/mamba" CONDA_PKGS_DIRS="$scratch/mamba/pkgs" XDG_CACHE_HOME="$scratch" \
    micromamba create -q -y --override-channels -c conda-forge -p "$llama" "llama.cpp=$llama_build=cpu*"
  touch "$llama/.complete"
  rm -rf "$scratch/mamba"
}

install_model() {
  say "downloading and converting the model"
  interruptible python3 -m venv "$scratch/python"
  interruptible "$scratch/python/bin/pip" install --quiet --no-compile -r "$root/scripts/local-model/requirements.txt"
  interruptible env HF_HOME="$scratch/hf" HF_HUB_DISABLE_TELEMETRY=1 \
    "$scratch/python/bin/python" "$root/scripts/local-model/fetch.py" "$repository" "$scratch/source" "$scratch/model"
  mv "$scratch/model" "$model" # so the model is whole or absent
}

clean_up() {
  stop_jobs
  rm -rf "$scratch"
}

setup() {
  lacks_server || lacks_model || return 0
  mkdir -p "$cache"
  on_exit stop_jobs
  # Children inherit the lock, so a second setup never races one that outlived its script.
  exec 9>"$cache/local-model.lock"
  if have flock && ! flock -n 9; then
    say "waiting for another setup to finish"
    interruptible flock 9
  fi
  if lacks_server || lacks_model; then
    on_exit clean_up
    rm -rf "$scratch"
    announce
    check_machine
    mkdir "$scratch"
    if lacks_server; then install_server; fi
    if lacks_model; then install_model; fi
    clean_up
    say "setup took $SECONDS s"
  fi
  trap - EXIT
  exec 9>&-
} >&2

serve() { # PORT
  local threads=${BACKSTAY_MODEL_THREADS:--1}
  exec "$server" --host 127.0.0.1 --port "$1" --model "$model" --alias smollm2-1.7b --offline --no-webui \
    --threads "$threads" --ctx-size 4096 --parallel 1 --cache-ram 0 --no-warmup \
    --jinja --chat-template-file "$root/scripts/local-model/tools.jinja" --embeddings --pooling mean
}

run() { # COMMAND...
  local pid url='' deadline=$((SECONDS + 180))
  log=$(mktemp)
  # shellcheck disable=SC2016 # expanded at exit
  on_exit 'stop_jobs; rm -f "$log"'
  serve 0 >"$log" 2>&1 &
  pid=$!
  # It says this once the model is loaded.
  until url=$(sed -n 's/.*server is listening on \(http:[0-9.:/]*\).*/\1/p' "$log") && [[ -n $url ]]; do
    if ! kill -0 "$pid" 2>/dev/null || ((SECONDS > deadline)); then
      die "llama.cpp did not start: $(tail -n 20 "$log")" 69
    fi
    sleep 0.2
  done
  LOCAL_MODEL_URL=$url interruptible "$@"
}

case ${1:-}:$# in
  setup:1) setup ;;
  serve:[12])
    [[ ${2:-8080} =~ ^[0-9]{1,5}$ ]] || die "$usage" 2
    setup
    serve "${2:-8080}"
    ;;
  run:1) die "$usage" 2 ;;
  run:*) setup; run "${@:2}" ;;
  -h:1 | --help:1) echo "$usage" ;;
  *) die "$usage" 2 ;;
esac
