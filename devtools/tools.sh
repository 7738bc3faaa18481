# shellcheck shell=bash
# Finds prerequisites, installs those that conda-forge has, and names the rest.

TOOLS=$DEV/tools
# For a server that does little or lives briefly: the optimising compiler would cost more than it saves.
# shellcheck disable=SC2034
QUICK_JAVA=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

# install_hint <Debian packages> <Fedora packages>
install_hint() {
  local sudo="sudo "
  if ((EUID == 0)); then sudo=""; fi
  if have dnf; then echo "${sudo}dnf install $2"; else echo "${sudo}apt-get install $1"; fi
}

# conda_install <prefix> <name> <install hint> <micromamba arguments...>
conda_install() {
  local prefix=$1 name=$2 hint=$3
  shift 3
  if [[ -f $prefix/.installed ]]; then return; fi
  have micromamba || die "$name is missing. Install it with: $hint" \
    "(or put micromamba on PATH, and ./dev installs it into .dev/)"
  rm -rf "$prefix"
  step "install-${prefix##*/}" "installing $name from conda-forge" \
    env CONDA_PKGS_DIRS="$DEV/cache/conda/pkgs" XDG_CACHE_HOME="$DEV/cache" \
    micromamba create --yes --root-prefix "$DEV/cache/conda" --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
  touch "$prefix/.installed"
}

# debian_install <program> <install hint> <packages...>
# Unpacks one program from the first of the packages that apt knows, without root or a service.
debian_install() {
  local program=$1 hint=$2 prefix=$TOOLS/$1
  shift 2
  if [[ -f $prefix/.installed ]]; then return; fi
  have apt-get || die "$program is missing. Install it with: $hint"
  rm -rf "$prefix"
  mkdir -p "$prefix/bin" "$prefix/apt/lists/partial"
  step "install-$program" "installing $program with apt" debian_unpack "$prefix" "$program" "$@"
  rm -rf "$prefix/apt"
  touch "$prefix/.installed"
}

# debian_unpack <prefix> <program> <packages...>
debian_unpack() (
  # Lists of its own, since the machine's may be missing or old, and only root can update them.
  local package apt=(apt-get -o Dir::State::Lists="$1/apt/lists" -o Dir::Cache="$1/apt")
  cd "$1/apt" || exit
  # A source that has nothing to do with the package may fail.
  "${apt[@]}" update || true
  for package in "${@:3}"; do
    if "${apt[@]}" download "$package"; then break; fi
  done
  dpkg-deb --extract ./*.deb files && mv "files/usr/bin/$2" "$1/bin/"
)

# For a program whose package has the same name everywhere.
need_program() {
  if have "$1"; then return; fi
  conda_install "$TOOLS/$1" "$1" "$(install_hint "$1" "$1")" "$1"
  PATH=$PATH:$TOOLS/$1/bin
}

# Sets JDK, to a version that both Kafka and the registry's older build are known to work with.
need_java() {
  local on_path=""
  if have javac; then on_path=$(readlink -f "$(command -v javac)"); fi
  for JDK in "${JAVA_HOME:-}" "${on_path%/bin/javac}" /usr/lib/jvm/*; do
    if [[ -x $JDK/bin/javac ]] && grep -qsE '^JAVA_VERSION="(17|21)[."]' "$JDK/release"; then return; fi
  done
  conda_install "$TOOLS/java" "Java 17" \
    "$(install_hint openjdk-17-jdk-headless java-17-openjdk-devel)" openjdk=17
  JDK=$TOOLS/java/lib/jvm
}

# The Java that we install brings its own certificate authorities, so behind a proxy or mirror
# that only the machine trusts, Maven could download nothing.
trust_machine_certificates() {
  local bundle
  for bundle in "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
    if [[ -r $bundle ]]; then
      step trust-store "giving Java the certificates in $bundle" \
        "$JDK/bin/java" devtools/TrustStore.java "$bundle" "$JDK/lib/security/jssecacerts"
      return
    fi
  done
}

need_maven() {
  if have mvn; then return; fi
  # Its one dependency is Java, which need_java provides.
  conda_install "$TOOLS/maven" Maven "$(install_hint maven maven)" --no-deps maven=3
  PATH=$PATH:$TOOLS/maven/bin
}

# maven_build <project> <description> <Maven arguments...>
# Builds devtools/<project> in .dev/<project>, unless that holds a build of the same files.
maven_build() {
  local project=$1 description=$2 build=$DEV/$1 checksum
  shift 2
  need_java
  checksum=$(find "devtools/$project" -type f -exec cksum {} + | LC_ALL=C sort | cksum)
  if [[ -f $build/.built && $(<"$build/.built") == "$checksum" ]]; then return; fi
  need_maven
  if [[ $JDK == "$TOOLS"/* ]]; then trust_machine_certificates; fi
  rm -rf "$build"
  cp -R "devtools/$project" "$build"
  step "build-$project" "$description" env JAVA_HOME="$JDK" MAVEN_OPTS="${QUICK_JAVA[*]} ${MAVEN_OPTS:-}" \
    mvn --batch-mode --file "$build/pom.xml" -Dmaven.repo.local="$DEV/cache/maven" "$@"
  echo "$checksum" >"$build/.built"
}

# apt_install <name> <Debian packages> <Fedora packages>
apt_install() {
  local packages
  if ((EUID != 0)) || ! have apt-get; then die "$1 is missing. Install it with: $(install_hint "$2" "$3")"; fi
  read -ra packages <<<"$2"
  step update-apt "updating apt's package lists" apt-get update
  step "install-${packages[0]}" "installing $1 with apt" \
    env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${packages[@]}"
}

# Without libcurl, librdkafka builds with no OIDC and no error, and Cargo would keep that build.
require_build_tools() {
  require_compilers
  if have_header curl/curl.h libcurl; then return; fi
  locked apt_install "libcurl's development package" libcurl4-openssl-dev libcurl-devel
}

# librdkafka is compiled from source, and fails obscurely without these.
require_compilers() {
  local program missing=()
  have cargo || die "cargo is missing. Install rustup, then run: rustup default stable"
  for program in gcc g++ make pkg-config; do
    have "$program" || missing+=("$program")
  done
  if have gcc; then
    have_header openssl/ssl.h openssl || missing+=("OpenSSL headers")
    have_header zlib.h zlib || missing+=("zlib headers")
  fi
  if ((${#missing[@]} == 0)); then return; fi
  for program in "${missing[@]}"; do say "missing: $program"; done
  die "install the build tools with: $(install_hint \
    "build-essential pkg-config libssl-dev zlib1g-dev" \
    "gcc gcc-c++ make pkgconf-pkg-config openssl-devel zlib-devel")"
}

# have_header <header> <pkg-config name>
have_header() {
  pkg-config --exists "$2" 2>/dev/null || gcc -E -x c - <<<"#include <$1>" &>/dev/null
}

require_cargo_linters() {
  if cargo fmt --version &>/dev/null && cargo clippy --version &>/dev/null; then return; fi
  die "rustfmt or clippy is missing. Install them with: rustup component add rustfmt clippy"
}
