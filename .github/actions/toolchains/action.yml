name: Toolchains
description: Installs Rust, Go and Node.js, and restores the job's cache
runs:
  using: composite
  steps:
    - name: Install Rust
      shell: bash
      run: |
        version="$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)"
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        rustup default "$version"
    - uses: actions/setup-go@v5
      with:
        go-version: "1.26"
        check-latest: true
        cache: false
    - uses: actions/setup-node@v4
      with:
        node-version: 20
    - uses: actions/cache@v4
      with:
        path: |
          ~/.cargo/registry
          ~/.cache/fixpoint/tools
          target
        key: ${{ github.job }}-${{ hashFiles('Cargo.lock', 'xtask/tools/**', 'xtask/src/tools.rs', 'crates/reconcile-testkit/src/tools/pins.rs') }}
        restore-keys: ${{ github.job }}-
