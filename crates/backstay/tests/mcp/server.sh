# shellcheck shell=sh
# An MCP server on standard input and output. A test replaces some of these functions, and then calls `serve`.
echo $$ >> pids
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
refuse() { printf '{"jsonrpc":"2.0","id":%s,"error":{"code":%s,"message":"%s"}}\n' "$id" "$1" "$2"; }
say() { answer '{"content":[{"type":"text","text":"'"$1"'"}]}'; }
asks() { case $line in *"$1"*) true ;; *) false ;; esac; }
greet() { answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}'; }
discover() { refuse -32601 'no such method'; }
list() { answer '{"tools":[{"name":"act","inputSchema":{"type":"object"},"annotations":{"idempotentHint":true}}]}'; }
call() { say 'done'; }
finish() { :; }

serve() {
  while IFS= read -r line; do
    printf '%s\n' "$line" >> heard
    id=${line#*\"id\":}; id=${id%%,*}
    if asks '"initialize"'; then greet
    elif asks server/discover; then discover
    elif asks tools/list; then list
    elif asks tools/call; then call
    fi
  done
  finish
}
