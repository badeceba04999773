name: e2e

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: e2e-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - uses: actions/setup-go@v5
        with:
          go-version-file: xtask/tools/kind/go.mod
          cache-dependency-path: xtask/tools/kind/go.sum
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            ~/.cache/fixpoint/tools
            target
          key: e2e-${{ hashFiles('Cargo.lock', 'crates/reconcile-testkit/src/tools/pins.rs') }}
          restore-keys: e2e-
      - name: Run the suite
        run: cargo xtask e2e --cluster kind
      - name: Keep the logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: e2e-logs
          path: dist/fixpoint-e2e-*/logs
