#!/usr/bin/env bash
# Builds backstay and runs an agent that looks an order up with a real tool. Its model is the first of:
#   1. a provider whose key is set (BACKSTAY_QUICKSTART_MODEL chooses among its models);
#   2. SmolLM2 1.7B on llama.cpp, which scripts/local-model.sh sets up;
#   3. a scripted model, which `--scripted` also asks for.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
cd "$root"

[[ $* == '' || $* == --scripted ]] || die "usage: quickstart.sh [--scripted]" 2
have cargo || die "install Rust first: https://rustup.rs"
on_exit stop_jobs

say "building backstay; the first build takes a few minutes"
cargo build --quiet -p backstay-cli

question='Where is order 7? Use the find_order tool.'
run=("$target/debug/backstay" run --config examples/quickstart/backstay.toml)

scripted() {
  say "$1, so this run uses a SCRIPTED model: the agent and its tool are real, but the replies are canned"
  say "asking: $question"
  exec "${run[@]}" scripted "$question"
}

hosted() { # VARIABLE PROVIDER MODEL
  [[ -n ${!1:-} ]] || return 0
  local model=${BACKSTAY_QUICKSTART_MODEL:-$3}
  say "$1 is set, so asking $model: $question"
  exec "${run[@]}" support "$question" --provider "$2" --model "$model"
}

[[ $* != --scripted ]] || scripted "--scripted is given"
hosted OPENAI_API_KEY openai gpt-6-luna
hosted ANTHROPIC_API_KEY anthropic claude-haiku-4-5
hosted GOOGLE_API_KEY google gemini-flash-latest

say "none of OPENAI_API_KEY, ANTHROPIC_API_KEY and GOOGLE_API_KEY is set, so the model runs on this machine"
interruptible scripts/local-model.sh setup || scripted "the local model could not be set up"
say "asking SmolLM2 1.7B: $question"
status=0
# shellcheck disable=SC2016 # the inner shell has the address
interruptible scripts/local-model.sh run sh -c 'exec "$@" --base-url "$LOCAL_MODEL_URL/v1"' sh \
  "${run[@]}" support "$question" --temperature 0 --max-output-tokens 200 || status=$?
((status != 69)) || scripted "llama.cpp does not start here"
exit $status
