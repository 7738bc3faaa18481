# shellcheck shell=bash
# The linters of the operator's page, and the browser that tests it.

BIOME_VERSION=2.4.10
TYPESCRIPT_VERSION=5.9.3
PAGE_LINTERS=$TOOLS/biome-$BIOME_VERSION-typescript-$TYPESCRIPT_VERSION

need_node() {
  if have node && have npm; then return; fi
  conda_install "$TOOLS/node" Node.js "$(install_hint "nodejs npm" "nodejs npm")" nodejs=22
  PATH=$TOOLS/node/bin:$PATH
}

need_page_linters() {
  need_node
  if [[ -f $PAGE_LINTERS/.installed ]]; then return; fi
  rm -rf "$PAGE_LINTERS"
  mkdir -p "$PAGE_LINTERS"
  step install-page-linters "installing Biome and TypeScript from npm" \
    npm install --prefix "$PAGE_LINTERS" --cache "$DEV/cache/npm" --ignore-scripts --no-audit --no-fund \
    "@biomejs/biome@$BIOME_VERSION" "typescript@$TYPESCRIPT_VERSION"
  touch "$PAGE_LINTERS/.installed"
}

# Takes the lock itself, so that it is not held while the linters run.
lint_page() {
  locked need_page_linters
  "$PAGE_LINTERS/node_modules/.bin/biome" ci --error-on-warnings --config-path devtools/page src/cli/ui/page
  "$PAGE_LINTERS/node_modules/.bin/tsc" --project devtools/page
}

need_chromium() {
  if have chromium && have chromedriver; then return; fi
  apt_install "Chromium or its driver" "chromium chromium-driver" "chromium chromedriver"
}
