# shellcheck shell=bash
# Finds what is missing by looking for it, not by asking dpkg, and installs only that. Sourced by run and .ci/run.

say() { echo "run: $*" >&2; }

has() { command -v "$1" >/dev/null; }

# Fails, having said why, if the packages cannot be installed.
install_packages() {
  local as_root=()
  if ! has apt-get; then
    say "Missing: $*. There is no apt-get here, so install their equivalents by hand."
    return 1
  fi
  ((EUID == 0)) || as_root=(sudo)
  say "Installing with ${as_root[*]:+sudo }apt-get: $*"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=1
    -o Acquire::http::Timeout=20 -o DPkg::Lock::Timeout=120)
  "${apt[@]}" update >&2 || true
  if ! "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null; then
    say "Could not install: $*"
    return 1
  fi
}

install_build_packages() {
  local tools=() libraries=() pair
  for pair in g++:g++ meson:meson ninja:ninja-build pkg-config:pkg-config python3:python3; do
    has "${pair%:*}" || tools+=("${pair#*:}")
  done
  for pair in fmt:libfmt-dev nlohmann_json:nlohmann-json3-dev CLI11:libcli11-dev zlib:zlib1g-dev \
    libjpeg:libjpeg-dev libpng:libpng-dev openblas:libopenblas-openmp-dev catch2:catch2; do
    pkg-config --exists "${pair%:*}" 2>/dev/null || libraries+=("${pair#*:}")
  done
  ((${#tools[@]} + ${#libraries[@]} > 0)) || return 0

  # ccache only saves time, so it is never the reason to install.
  has ccache || libraries+=(ccache)
  install_packages "${tools[@]}" "${libraries[@]}" && return 0
  ((${#tools[@]} == 0)) || exit 1
  say "Meson will try to download the libraries instead."
}

# Only the tokenizer needs it, so everything else goes on without.
install_icu() { pkg-config --exists icu-i18n || install_packages libicu-dev || true; }

install_fashion_mnist() {
  [[ -f /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz ]] || install_packages dataset-fashion-mnist || true
}
