# shellcheck shell=bash
# The source of the last release, which this checkout must stay compatible with.

RELEASE_COMMIT=b7dbffb
RELEASE_SOURCE=$DEV/released

need_release_source() {
  if [[ -f $RELEASE_SOURCE/Cargo.toml ]]; then return; fi
  mkdir -p "$RELEASE_SOURCE"
  unpack_release "$RELEASE_SOURCE"
}

# unpack_release <folder> [paths...]
unpack_release() {
  git cat-file -e "$RELEASE_COMMIT" 2>/dev/null || die "this needs the commit $RELEASE_COMMIT: run git fetch --unshallow"
  git archive "$RELEASE_COMMIT" "${@:2}" | tar -x -C "$1"
}
