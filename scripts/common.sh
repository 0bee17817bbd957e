# shellcheck shell=bash
# What the other scripts share. Sourced, not run.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
target=${CARGO_TARGET_DIR:-$root/target}
pg_major=15
export root target

# rustup adds this to the PATH of login shells only.
command -v cargo >/dev/null || PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 1
}

# Prints the pg_config to use: PG_CONFIG, else the first usual one of the right version.
find_pg_config() {
    local candidate candidates=(pg_config "/usr/lib/postgresql/$pg_major/bin/pg_config")
    [[ -z ${PG_CONFIG:-} ]] || candidates=("$PG_CONFIG")
    for candidate in "${candidates[@]}"; do
        if [[ $("$candidate" --version 2>/dev/null) == "PostgreSQL $pg_major."* ]]; then
            printf '%s\n' "$candidate"
            return
        fi
    done
    die "${candidates[0]} is not PostgreSQL $pg_major's pg_config; run scripts/setup, or set PG_CONFIG"
}

# PostgreSQL refuses to run as root, so root lends it another account.
server_user=
if ((EUID == 0)); then
    server_user=nobody
    if id postgres &>/dev/null; then server_user=postgres; fi
fi

as_server() {
    if [[ -n $server_user ]]; then
        (cd / && setpriv --reuid "$server_user" --regid "$(id -g "$server_user")" --init-groups "$@")
    else
        "$@"
    fi
}

# Prints a directory for temporary files that the server's account can enter.
server_tmp() {
    local tmp
    tmp=$(realpath -- "${TMPDIR:-/tmp}")
    as_server test -x "$tmp" || tmp=/tmp
    printf '%s\n' "$tmp"
}

# Keeps the caller's connection settings from steering us to another server.
forget_pg_environment() {
    local name
    for name in "${!PG@}"; do
        [[ $name == PG_CONFIG ]] || unset "$name"
    done
}
