#!/usr/bin/env bash
# Has Prometheus's own linter read a scrape of `backstay serve`. Needs promtool on the PATH, or Debian's apt-get.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../lib.sh"

home=$cache/prometheus
on_exit stop_jobs

# The package is only unpacked, which needs no root and starts no service.
unpack() (
  cd "$home"
  # Since Debian 13 it has a package of its own.
  if apt-cache show promtool 2>/dev/null | grep -q ^Version; then apt-get download promtool; else apt-get download prometheus; fi
  dpkg --extract ./*.deb .
  rm ./*.deb
)

PATH=$PATH:$home/usr/bin
if ! have promtool; then
  have apt-get || die "promtool is needed; it comes with Prometheus"
  rm -rf "$home"
  mkdir -p "$home"
  apt-cache show prometheus >/dev/null 2>&1 || interruptible apt-get update -qq
  interruptible unpack
fi

cd "$root"
interruptible cargo test --workspace --all-features --test live_telemetry -- --ignored
