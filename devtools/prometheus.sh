# shellcheck shell=bash
# promtool, and the checks of the alert rules in monitoring/.

# From Debian, since conda-forge's Prometheus comes without it. Debian 13 moved it to its own package.
need_promtool() {
  if have promtool; then return; fi
  debian_install promtool "$(install_hint prometheus golang-github-prometheus)" promtool prometheus
  PATH=$PATH:$TOOLS/promtool/bin
}

check_alert_rules() {
  locked need_promtool
  promtool check rules monitoring/rules.yml
  promtool test rules monitoring/rules.test.yml
}
