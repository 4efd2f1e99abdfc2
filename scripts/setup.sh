# Installs what the test scripts need. They source this from the repository's root.

# Public data that is not ours to ship; docs/testing.md lists it. Without it, its tests show as ignored or skipped.
export PELLUCID_TEST_DATA=${PELLUCID_TEST_DATA:-$PWD/../shared/data}

# need_program PROGRAM DEBIAN_PACKAGE...: installs it if that takes no password, and otherwise says what to do.
need_program() {
  local program=$1 as_root=()
  shift
  command -v "$program" >/dev/null && return
  [ "$(id -u)" = 0 ] || as_root=(sudo -n)
  if ! { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy "$@"; } >/dev/null; then
    echo "error: the tests need $program; install it (on Debian: apt-get install $*)" >&2
    return 1
  fi
}

# use_python REQUIREMENTS: puts .venv, with those packages in it, first on the PATH.
use_python() {
  [ -x .venv/bin/python ] || python3 -m venv .venv
  export VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH
  python -m pip install --quiet --disable-pip-version-check --requirement "$1"
}

# use_conda_rust ADVICE: puts conda-forge's Rust 1.94, with Arm's library, first on the PATH, or else fails with ADVICE.
use_conda_rust() {
  local toolchain=$PWD/target/rust-1.94
  if ! command -v micromamba >/dev/null; then
    echo "error: $1" >&2
    return 1
  fi
  [ -x "$toolchain/bin/cargo" ] ||
    micromamba create -qy -p "$toolchain" -c conda-forge rust=1.94 rust-std-aarch64-unknown-linux-gnu=1.94
  export PATH=$toolchain/bin:$PATH
}

# On Linux the Python module builds with the rest, so that nothing is compiled twice.
if [ "$(uname)" = Linux ]; then packages=(--workspace); else packages=(--workspace --exclude pellucid-python); fi

# A Rust test that needs a folder is ignored by default, and has the folder's word in its name. These are the words
# of the folders that are here, and the arguments that leave out the rest.
present=() absent=()
if [ -d "$PELLUCID_TEST_DATA" ]; then present+=(public_data); else absent+=(--skip public_data); fi
if [ -d "${PELLUCID_PEER:-}" ]; then present+=(peer); else absent+=(--skip peer); fi

# build_for_python: builds the program, the examples and the Python module for the tests that pytest runs.
build_for_python() {
  built=${CARGO_TARGET_DIR:-$PWD/target}/debug
  cargo build --locked "${packages[@]}" --lib --bins --examples
  export PELLUCID_BIN=$built/pellucid
  if [ "$(uname)" = Linux ]; then
    install "$built/libpellucid_python.so" crates/python/python/pellucid/_native.abi3.so
    export PYTHONPATH=$PWD/crates/python/python
  else
    python -m pip install --quiet maturin
    maturin develop
  fi
}
