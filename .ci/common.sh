# shellcheck shell=bash
# What the checks share. Source it from the root of the repository.

# Tools that the checks install are kept here.
cache="${XDG_CACHE_HOME:-$HOME/.cache}/tower-toolcall"

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# stop_servers PID...
# Kills these children and waits for them. One that is still ending may add or remove files while its folder is removed.
stop_servers() {
    (($#)) || return 0
    { kill -KILL "$@"; wait "$@"; } 2>/dev/null || true
}

# install_from_conda PREFIX PROGRAM PACKAGE ADVICE
# Installs PACKAGE under PREFIX, unless PREFIX/bin has PROGRAM already. Without micromamba, fails with ADVICE.
install_from_conda() {
    if [[ ! -x $1/bin/$2 ]]; then
        command -v micromamba >/dev/null || fail "$4"
        micromamba create --yes --quiet --prefix "$1" --channel conda-forge "$3"
    fi
}

# find_node VERSION
# Makes sure that `node` is of at least this major version, which may be up to 22.
find_node() {
    if ! node -e 'process.exit(parseInt(process.versions.node) < '"$1"' ? 1 : 0)' 2>/dev/null; then
        install_from_conda "$cache/node" node 'nodejs>=22' "install Node $1 or later, or micromamba"
        PATH="$cache/node/bin:$PATH"
    fi
}

# Sets `chromium` to the browser's program: from the PATH, named in CHROMIUM, or from apt-get as root.
find_chromium() {
    if ! chromium=$(command -v "${CHROMIUM:-chromium}"); then
        ((EUID == 0)) && command -v apt-get >/dev/null || fail "install Chromium, or name its program in CHROMIUM"
        apt-get update --quiet=2
        DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-install-recommends chromium fonts-liberation >/dev/null
        chromium=$(command -v chromium)
    fi
}

# built_program GIVEN PATH CARGO_ARGUMENTS...
# Prints the full path of the program GIVEN. If that is empty, builds the one at PATH under the debug directory.
built_program() {
    local program=$1
    if [[ -z $program ]]; then
        cargo build --locked --workspace --all-features "${@:3}" >&2 || return
        program="${CARGO_TARGET_DIR:-target}/debug/$2"
    fi
    realpath --canonicalize-existing "$program"
}

# enter_node_project SOURCES PACKAGES...
# Compiles a copy of the directory SOURCES against these npm packages, and changes to that copy, `dir`, which is
# removed on exit. The packages, and Node if there is none of version 20 or later, are kept in the user's cache.
enter_node_project() {
    local -r packages=("${@:2}" typescript@7.1.2 @types/node@22.20.8)
    local installed
    installed="$cache/npm-$(cksum <<<"${packages[*]}" | cut -d ' ' -f 1)"

    find_node 20
    if [[ ! -e $installed/complete ]]; then
        npm install --silent --ignore-scripts --prefix "$installed" "${packages[@]}"
        touch "$installed/complete"
    fi

    dir=$(mktemp -d)
    trap 'rm -r "$dir"' EXIT
    cp "$1"/* "$dir"
    ln -s "$installed/node_modules" "$dir/node_modules"
    cd "$dir" || return
    node_modules/.bin/tsc --strict --skipLibCheck --module nodenext --target es2022 --types node ./*.mts
}
