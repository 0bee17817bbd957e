# shellcheck shell=bash
# What the other scripts share. Sourced, not run.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd -P)
target=${CARGO_TARGET_DIR:-$root/target}
# The versions of PostgreSQL that bsse builds for, and the one that scripts/setup installs.
pg_majors=(15 16 17 18)
pg_default=15
export root target

# rustup adds this to the PATH of login shells only.
command -v cargo >/dev/null || PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 1
}

# major_of PG_CONFIG
major_of() { "$1" --version 2>/dev/null | sed -n 's/^PostgreSQL \([0-9]*\).*/\1/p'; }

# Prints the pg_config to use: PG_CONFIG, else the first usual one that has a server's headers.
find_pg_config() {
    local candidate candidates=(pg_config "/usr/lib/postgresql/$pg_default/bin/pg_config")
    [[ -z ${PG_CONFIG:-} ]] || candidates=("$PG_CONFIG")
    for candidate in "${candidates[@]}"; do
        if [[ " ${pg_majors[*]} " == *" $(major_of "$candidate") "* ]] &&
            [[ -n ${PG_CONFIG:-} || -e $("$candidate" --includedir-server)/postgres.h ]]; then
            printf '%s\n' "$candidate"
            return
        fi
    done
    die "${candidates[0]} is not the pg_config of PostgreSQL ${pg_majors[0]} to ${pg_majors[-1]}; run scripts/setup, or set PG_CONFIG"
}

# The extension's version.
extension_version() { sed -n "s/^default_version *= *'\(.*\)'.*/\1/p" "$root/pg_extension/bsse.control"; }

# Where `make package` writes.
package_file() {
    echo "$root/dist/postgresql-$(major_of "$(find_pg_config)")-bsse_$(extension_version)_$(dpkg --print-architecture).deb"
}

# Prints what CREATE EXTENSION runs. The parts go in name order, whatever the locale.
install_script() { printf '%s\0' "$root"/pg_extension/sql/*.sql | LC_ALL=C sort -z | xargs -0 cat; }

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

# Makes a directory whose name is predictable. We run what is in it, so accept only one of our own.
own_directory() {
    mkdir -m 755 "$1" 2>/dev/null || true
    [[ -d $1 && ! -L $1 && -O $1 && $(stat -c %a "$1") == *755 ]] ||
        die "$1 is not a directory of yours with mode 755; remove it"
}

# Keeps the caller's connection settings from steering us to another server.
forget_pg_environment() {
    local name
    for name in "${!PG@}"; do
        [[ $name == PG_CONFIG ]] || unset "$name"
    done
}
