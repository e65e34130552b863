#!/usr/bin/env bash
# Checks the format and style of all code. Needs the build that scripts/test.sh leaves.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck git:git \
  libclang-rt-dev:
need_python_packages .venv -r requirements-lint.txt

say "clang-format, shellcheck, ruff and mypy"
git ls-files -z '*.cc' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy --strict

if need_tools buf:buf helm:kubernetes-helm; then
  say "buf and helm"
  buf lint proto
  buf breaking proto --against proto/released.binpb
  helm lint --strict deploy/helm/opwell --set tls.secret=example
  helm template deploy/helm/opwell --set tls.secret=example,autoscaling.enabled=true >/dev/null
fi

# It cannot parse the GPU sources, which are compiled with warnings as errors.
say "clang-tidy"
git ls-files -z '*.cc' | xargs -0 -n 1 -P "$(nproc)" \
  clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option 2>&1 |
  { grep -v ' warnings\? generated\.$' || true; }
