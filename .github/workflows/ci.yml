name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    # Named, it also fails when a pipe does.
    shell: bash

env:
  CARGO_INCREMENTAL: 0

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: cargo doc --workspace --no-deps --locked
        env:
          RUSTDOCFLAGS: -D warnings
      - run: cargo xtask tools --all | tail -n 1 >> "$GITHUB_PATH"
      - run: cargo deny --locked check licenses bans sources
      - run: helm lint --strict --quiet charts/*/
      - run: gofmt -d xtask/tools | diff /dev/null -
      - run: git grep -lzE '^#!.*sh$' -- .ci xtask ':!*.rs' | xargs -0 shellcheck --external-sources
      - run: actionlint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/toolchains
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the servers that tests start
        run: |
          # The tests start their own, on loopback.
          printf '#!/bin/sh\nexit 101\n' | sudo install /dev/stdin /usr/sbin/policy-rc.d
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends docker-registry iproute2 openssh-server
      - name: Let tests make namespaces that have no network
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: cargo xtask test
      - run: cargo xtask demo

  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test builds earlier releases from their commits.
          fetch-depth: 0
      - uses: ./.github/actions/toolchains
      - run: cargo xtask e2e --cluster kind
      - name: Keep the logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: e2e-logs
          path: dist/fixpoint-e2e-*/logs
