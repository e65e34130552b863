#!/usr/bin/env bash
# Checks the format and style of all code. Needs the build that scripts/test.sh leaves.
# With --analyze it runs clang's static analyzer instead, on all but the tests.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# Older clang-tidys also check the system's headers, which takes five times as long.
need_packages clang-format:clang-format clang-tidy-22:clang-tidy-22 libclang-rt-22-dev: \
  shellcheck:shellcheck git:git

# tidy FLAG..., on the files that standard input names. It cannot parse the GPU sources, which are
# compiled with warnings as errors.
tidy() {
  xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build --quiet "$@" \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-deprecated-declarations 2>&1 |
    { grep -v ' warnings\? generated\.$' || true; }
}

if [[ ${1:-} == --analyze ]]; then
  say "The static analyzer"
  git ls-files -z '*.cc' ':!tests' | tidy --checks='-*,clang-analyzer-core.*,clang-analyzer-cplusplus.*,clang-analyzer-unix.*'
  exit
fi

need_python_packages .venv -r requirements-lint.txt

say "clang-format, shellcheck, ruff and mypy"
git ls-files -z '*.cc' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources
.venv/bin/ruff format --check
.venv/bin/ruff check
.venv/bin/mypy --strict
# It is skipped wherever mypy is not installed yet.
.venv/bin/pytest --quiet tests/e2e/test_generated.py -k mypy

if need_tools buf:buf helm:kubernetes-helm actionlint:actionlint; then
  say "buf, helm and actionlint"
  buf lint proto
  buf breaking proto --against proto/released.binpb
  helm lint --strict deploy/helm/opwell --set tls.secret=example
  actionlint .github/workflows/*
fi

say "clang-tidy"
git ls-files -z '*.cc' | tidy
