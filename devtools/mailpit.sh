# shellcheck shell=bash
# Mailpit: an SMTP server that insists on STARTTLS and a password, and shows its mail over HTTP.

MAILPIT_HOME=$STATE/mailpit

# Sets MAILPIT.
mailpit_fetch() {
  if MAILPIT=$(command -v mailpit); then return; fi
  conda_install "$TOOLS/mailpit" Mailpit "a release of Mailpit 1.30 or later, on PATH" mailpit
  MAILPIT=$TOOLS/mailpit/bin/mailpit
}

mailpit_start() {
  rm -rf "$MAILPIT_HOME"
  mkdir "$MAILPIT_HOME"
  reserve_port mailpit
  reserve_port mailpit-http
  # The empty environment keeps out the caller's MP_* variables, which could make it pass mail on.
  spawn mailpit "$MAILPIT_HOME" env --ignore-environment MP_SMTP_AUTH=oncebox:oncebox-secret "$MAILPIT" \
    --smtp "127.0.0.1:$(port mailpit)" --listen "127.0.0.1:$(port mailpit-http)" --database data --max 0 \
    --smtp-tls-cert "$CERTIFICATES/server.pem" --smtp-tls-key "$CERTIFICATES/server.key" --smtp-require-starttls \
    --disable-version-check --smtp-disable-rdns --block-remote-css-and-fonts
}

mailpit_await() {
  await_ready mailpit is_listening "$(port mailpit)"
  await_ready mailpit is_listening "$(port mailpit-http)"
}

mailpit_address() { echo "localhost:$(port mailpit)"; }

mailpit_extras() {
  TEST_MAILPIT=http://127.0.0.1:$(port mailpit-http)
  export TEST_MAILPIT
}

mailpit_stop() { stop_process mailpit TERM; }
