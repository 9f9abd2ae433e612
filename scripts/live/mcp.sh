#!/usr/bin/env bash
# Tests MCP against the protocol's reference server, over stdio and streamable HTTP. Needs Node.js and npm.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

package=@modelcontextprotocol/server-everything
version=2026.8.31
home=$cache/mcp-$version

have npm || die "npm is needed"
on_exit stop_jobs
if [[ ! -e $home/.complete ]]; then
  mkdir -p "$home"
  interruptible npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$home" "$package@$version"
  touch "$home/.complete"
fi

# The tests start and kill the server themselves.
cd "$root"
export MCP_REFERENCE_SERVER=$home/node_modules/$package/dist/index.js
interruptible cargo test --workspace --all-features --test live_mcp -- --ignored
