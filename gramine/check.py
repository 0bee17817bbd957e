#!/usr/bin/env python3
"""Rejects a Gramine manifest that is unsafe for the worker: gramine/check.py MANIFEST

Gramine's own check looks at the schema alone, and passes a debug enclave. This one is an
allow-list, so a key that a later Gramine adds is refused until someone has thought about it.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:  # Gramine depends on it.
    import tomli as tomllib

# What a value must be: in words, and as a test.
Rule = tuple[str, Callable[[object], bool]]

# Gramine's helpers, the worker's own two threads, three for writes and merges, and those still on
# their way out.
SPARE_THREADS = 16
# Standard streams, the listener, the attestation device, and a peer that is being refused.
SPARE_DESCRIPTORS = 32


def problems(text: str) -> list[str]:
    """Everything that is wrong with a manifest, a line each."""
    try:
        keys = parse(text)
    except tomllib.TOMLDecodeError as error:
        return [f"not TOML: {error}"]
    found = [f"{key} is required" for key in REQUIRED if key not in keys]
    for key, value in keys.items():
        if key not in ALLOWED:
            found.append(f"{key} is not allowed")
        elif not ALLOWED[key][1](value):
            found.append(f"{key} must be {ALLOWED[key][0]}")
    return found or list(conflicts(keys))


def parse(text: str) -> dict[str, Any]:
    """A manifest's values, by their dotted keys."""
    return dict(flatten(tomllib.loads(text)))


def flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        # A quoted key with a dot in it is another key to Gramine.
        key = prefix + (repr(name) if "." in name else name)
        if isinstance(value, dict) and value:
            yield from flatten(value, key + ".")
        else:
            yield key, value


def conflicts(keys: dict[str, Any]) -> Iterator[str]:
    options = serve_options(keys["loader.argv"])
    folder = options["--key-cache"].rpartition("/")[0]
    if [m.get("type") for m in keys["fs.mounts"] if m["path"] == folder] != ["encrypted"]:
        yield "--key-cache must lie directly in an encrypted mount"
    for key, spare in ("sgx.max_threads", SPARE_THREADS), ("sys.fds.limit", SPARE_DESCRIPTORS):
        if keys[key] < int(options["--max-connections"]) + spare:
            yield f"{key} must exceed --max-connections by {spare}"


def serve_options(argv: list[str]) -> dict[str, str]:
    return dict(zip(argv[2::2], argv[3::2]))


def safe_argv(argv: object) -> bool:
    return (
        isinstance(argv, list)
        and len(argv) == 2 + 2 * len(OPTIONS)
        and all(isinstance(word, str) for word in argv)
        and argv[1] == "serve"
        and all(matches(OPTIONS[name], serve_options(argv).get(name)) for name in OPTIONS)
    )


def safe_mount(mount: object) -> bool:
    """A plain mount shows trusted files only, since no file is merely allowed."""
    if not isinstance(mount, dict):
        return False
    rest = {name: value for name, value in mount.items() if name not in ("path", "uri")}
    return (
        matches(r"(/[\w-]+)+", mount.get("path"))
        and not mount["path"].startswith("/dev")
        and matches(FILE, mount.get("uri"))
        and rest in ({}, {"type": "chroot"}, {"type": "encrypted", "key_name": "_sgx_mrenclave"})
    )


def trusted_file(entry: object) -> bool:
    return matches(FILE, entry.get("uri") if isinstance(entry, dict) else entry)


def matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None


def one_of(*allowed: object) -> Rule:
    words = " or ".join(str(value).lower() for value in allowed)
    return words, lambda value: any(type(value) is type(a) and value == a for a in allowed)


def list_of(words: str, test: Callable[[object], bool]) -> Rule:
    return words, lambda value: isinstance(value, list) and all(map(test, value))


FILE = r"file:.+"
TEXT: Rule = "a string", lambda value: isinstance(value, str)
NUMBER: Rule = "a number", lambda value: type(value) is int
FLAG = one_of(True, False)

OPTIONS = {
    "--listen": r"(127(\.[0-9]+){3}|\[::1\]):[0-9]+",
    "--memory": r"[0-9]+",
    "--max-connections": r"[0-9]+",
    "--key-cache": r"(/[\w-]+)+",
    "--key-fingerprint": r"[0-9a-f]{64}",
}

REQUIRED = "loader.argv", "fs.mounts", "sgx.remote_attestation", "sgx.max_threads", "sys.fds.limit"

ALLOWED: dict[str, Rule] = {
    "libos.entrypoint": TEXT,
    "loader.entrypoint.uri": TEXT,
    "loader.entrypoint.sha256": TEXT,
    "loader.log_level": one_of("none", "error"),
    "loader.argv": (f"serve with exactly {', '.join(OPTIONS)}, well formed", safe_argv),
    "loader.env.LD_LIBRARY_PATH": TEXT,
    "loader.env.MALLOC_ARENA_MAX": TEXT,
    "fs.root.type": one_of("tmpfs"),
    "fs.mounts": list_of("host folders, plain or under _sgx_mrenclave, outside /dev", safe_mount),
    "sys.disallow_subprocesses": one_of(True),
    "sys.enable_sigterm_injection": FLAG,
    "sys.fds.limit": NUMBER,
    "sys.stack.size": TEXT,
    "sgx.debug": one_of(False),
    "sgx.enable_stats": one_of(False),
    "sgx.file_check_policy": one_of("strict"),
    "sgx.remote_attestation": one_of("dcap"),
    "sgx.trusted_files": list_of("files", trusted_file),
    "sgx.isvprodid": NUMBER,
    "sgx.isvsvn": NUMBER,
    "sgx.enclave_size": TEXT,
    "sgx.max_threads": NUMBER,
    "sgx.edmm_enable": FLAG,
    "sgx.use_exinfo": FLAG,
    "sgx.preheat_enclave": FLAG,
    **{f"sgx.cpu_features.{name}": TEXT for name in ("avx", "avx512", "amx", "mpx", "pkru")},
}


def enforce(path: Path | str) -> None:
    """Ends the program unless the manifest at `path` is safe."""
    with open(path, encoding="utf-8") as manifest:
        found = problems(manifest.read())
    if found:
        sys.exit("\n".join(f"{path}: {problem}" for problem in found))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    enforce(sys.argv[1])
