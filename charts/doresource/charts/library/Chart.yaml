# Copied from charts/library by `cargo xtask generate`.
apiVersion: v2
name: library
description: Templates that the charts of Fixpoint's controllers share
type: library
version: 0.1.0
