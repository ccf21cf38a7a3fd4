# Installs Debian or Ubuntu packages that are missing. Only as root: it never asks for a password.

install_package() {
  if [[ $EUID -eq 0 ]] && command -v apt-get >/dev/null; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$1" >/dev/null
  else
    echo "$1 is missing. On Debian or Ubuntu: sudo apt-get install $1" >&2
    return 1
  fi
}

need_file() { [[ -e $1 ]] || install_package "$2"; }
need_command() { command -v "$1" >/dev/null || install_package "$2"; }

# CMake has the last word, since it may find a copy somewhere else.
need_googletest() {
  need_file /usr/include/gtest/gtest.h libgtest-dev || true
  need_file /usr/include/gmock/gmock.h libgmock-dev || true
}

need_sanitizers() {
  need_command clang++ clang
  need_file "$(clang++ -print-runtime-dir)" libclang-rt-dev
}
