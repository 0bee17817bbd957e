#!/usr/bin/env python3
"""Stands in for `bsse-worker serve ...` in the sandbox that gramine/regress starts.

It runs the production manifest with the sandbox's address and throwaway key, and without
attestation or the sealed folder. The worker then reports `none`, so no client mistakes it for
a protected one.
"""

import json
import os
import sys
from pathlib import Path

import build
import check


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def main() -> None:
    gramine, enclave = os.environ["GRAMINE"], Path(os.environ["BSSE_ENCLAVE"])
    keys = check.parse((enclave / build.MANIFEST).read_text())
    options = check.serve_options(keys.pop("loader.argv")) | check.serve_options(sys.argv)
    del options["--key-cache"], options["--key-fingerprint"]
    key = options["--key"]

    keys["loader.insecure__use_cmdline_argv"] = True
    keys["sgx.remote_attestation"] = "none"
    keys["sgx.allowed_files"] = [f"file:{key}"]
    keys["fs.mounts"] = [mount for mount in keys["fs.mounts"] if mount.get("type") != "encrypted"]
    keys["fs.mounts"].append({"path": key, "uri": f"file:{key}"})

    folder = Path(key).with_name("gramine")
    if not folder.exists():
        folder.mkdir()
        (folder / "bsse").symlink_to(enclave / "bsse")
    (folder / build.MANIFEST).write_text("".join(f"{k} = {toml(v)}\n" for k, v in keys.items()))
    if gramine == "gramine-sgx":
        build.sign(folder, os.environ["BSSE_SIGNING_KEY"])
    os.chdir(folder)
    words = [word for option in options.items() for word in option]
    os.execvp(gramine, [gramine, "bsse-worker", "serve", *words])


if __name__ == "__main__":
    main()
