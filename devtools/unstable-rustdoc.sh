#!/usr/bin/env bash
# Runs rustdoc with its unstable options allowed. If cargo saw this variable too, it would rebuild most dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
