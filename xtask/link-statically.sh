#!/bin/sh
# Cargo's wrapper around rustc for the workspace's own crates. RUSTFLAGS would rebuild every dependency.
case " $* " in
  *" --print"*) exec "$@" ;;
  *" --crate-type bin "*) exec "$@" -Ctarget-feature=+crt-static -Cstrip=symbols ;;
  *) exec "$@" ;;
esac
