# shellcheck shell=bash
# Gives each checkout its own ports and remembers them.

port() { cat "$STATE/$1.port"; }

# Keeps the port of that name unless something else has taken it. Call it while the server is down.
reserve_port() {
  local file=$STATE/$1.port number
  if [[ -s $file ]]; then
    if ! is_listening "$(<"$file")"; then return; fi
    say "port $(<"$file") is now taken; moving $1 to another"
  fi
  number=$(free_port)
  echo "$number" >"$file"
}

# The kernel may give a port in its ephemeral range to any client while our server is down.
free_port() {
  local low high candidate
  read -r low high < <(cat /proc/sys/net/ipv4/ip_local_port_range)
  for candidate in $(shuf --input-range 10000-65535 --head-count 5000); do
    if ((candidate >= low && candidate <= high)); then continue; fi
    if is_listening "$candidate" || grep -qsx "$candidate" "$STATE"/*.port; then continue; fi
    echo "$candidate"
    return
  done
  die "found no free port above 9999 outside net.ipv4.ip_local_port_range ($low-$high)"
}

# Reads the kernel's table, where state 0A is LISTEN, so as not to connect to a stranger.
is_listening() {
  grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6
}
