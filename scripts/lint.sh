#!/usr/bin/env bash
# Lints and type-checks every tracked shell, Python and JavaScript file. Installs the tools that it needs.
# Name some (`lint.sh shell python`) to check only those.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
cd "$root"

# tracked PATTERN: the files whose name, or for an executable whose first line, matches. Each ends in a NUL.
tracked() {
  local file
  git ls-files -z | while IFS= read -r -d '' file; do
    [[ -f $file ]] || continue
    if [[ $file =~ $1 ]] || [[ -x $file && $(head -n 1 "$file") =~ $1 ]]; then printf '%s\0' "$file"; fi
  done
}

lint_shell() {
  PATH=$PATH:$cache/shellcheck/bin
  if ! have shellcheck; then
    have micromamba || die "install shellcheck, or micromamba to fetch it"
    micromamba create -q -y --override-channels -c conda-forge -p "$cache/shellcheck" shellcheck=0.11
  fi
  tracked '\.sh$|^#!.*[/ ](ba)?sh$' | xargs -0 shellcheck --external-sources
}

lint_python() {
  local python='\.py$|^#!.*python' bin=$cache/lint-python/bin packages folder
  # mypy needs the packages that the scripts import, which each lists in a requirements.txt.
  mapfile -t packages < <(tracked '(^|/)requirements\.txt$' | xargs -0 grep -Ehv '^\s*(#|$)' | sort -u)
  python_tools lint-python ruff==0.17.8 mypy==2.5.0 "${packages[@]}"
  tracked "$python" | xargs -0 "$bin/ruff" check
  tracked "$python" | xargs -0 "$bin/ruff" format --check
  # A folder at a time: scripts import their neighbours, and scripts in two folders may share a name.
  tracked "$python" | xargs -0 -n 1 dirname | sort -u | while IFS= read -r folder; do
    tracked "$python" | grep -zE "^$folder/[^/]+$" | xargs -0 "$bin/mypy" --strict --scripts-are-modules
  done
}

# In a copy, so that the tools, and the packages of each tracked package.json, stay out of the checkout.
lint_javascript() {
  local copy=$cache/lint-javascript package
  rm -rf "$copy/project"
  mkdir -p "$copy/project"
  cp scripts/lint/* "$copy"
  tracked '\.[cm]?js$|\.d\.ts$|(^|/)package(-lock)?\.json$' | grep -zv '^scripts/lint/' >"$copy/files" || true
  tar --null -cf - -T "$copy/files" | tar -xf - -C "$copy/project"
  cd "$copy"
  find . -name node_modules -prune -o -name package.json -print | while IFS= read -r package; do
    (cd "${package%/*}" && npm install --silent --no-audit --no-fund --ignore-scripts)
  done
  npx --no-install eslint --max-warnings 0 .
  npx --no-install tsc
}

if (($# == 1)); then
  "lint_$1"
else
  (($#)) || set -- shell python javascript
  # Each in a process of its own, where a failing command ends it.
  for language in "$@"; do stage "$language" scripts/lint.sh "$language"; done
  summarise
fi
