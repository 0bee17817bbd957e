#!/usr/bin/env python3
"""Makes a signed SGX enclave of the worker in a new folder, and prints what clients should trust.

It needs Gramine's tools, but no SGX hardware. Run it on a machine that you trust.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import check

TEMPLATE = Path(__file__).resolve().with_name("bsse-worker.manifest.template")
MANIFEST = "bsse-worker.manifest"

# Gramine brings its own glibc, which calls it directly instead of trapping.
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread))\.so\.\d+")
# A connection's stack, and what SGX and Gramine keep for each thread.
MB_PER_THREAD = 3
# Code, Gramine itself, and messages in flight, which are outside the worker's budget.
MB_BESIDES = 512


def main() -> None:
    options = arguments(sys.argv[1:])
    folder = options.folder
    for tool in "gramine-manifest", "gramine-sgx-sign", "gramine-sgx-sigstruct-view":
        if not shutil.which(tool):
            sys.exit(f"{tool} is not on the PATH; install Gramine 1.9")
    worker = shutil.which(options.worker)
    if not worker:
        sys.exit(f"there is no {options.worker}; run make install, or give --worker")
    if folder.exists():
        sys.exit(f"{folder} exists; name a new folder")

    copy_worker(worker, folder / "bsse")
    try:
        definitions = [f"-D{name}={value}" for name, value in variables(options).items()]
        run(folder, "gramine-manifest", *definitions, TEMPLATE, MANIFEST)
        check.enforce(folder / MANIFEST)
        identity = sign(folder, options.signing_key.resolve())
    except BaseException:
        shutil.rmtree(folder)
        raise
    (folder / "policy.toml").write_text(policy(identity))
    print(f"MRENCLAVE {identity['mr_enclave']}")
    print(f"MRSIGNER  {identity['mr_signer']}")
    print(f"Clients trust this build with {folder / 'policy.toml'}")


def arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="the folder to create")
    add("--fingerprint", required=True, type=fingerprint, help="from bsse-worker fingerprint")
    add("--signing-key", required=True, type=Path, help="from gramine-sgx-gen-private-key")
    add("--worker", default="bsse-worker", help="the program (default: from the PATH)")
    add("--listen", default="127.0.0.1:5477", help="a loopback address (%(default)s)")
    add("--state", default="/var/lib/bsse-sgx", help="for the sealed key (%(default)s)")
    add("--memory", type=number(128), default=512, help="the worker's budget in MB (%(default)s)")
    # 200 backends, their nested calls and the mergers; the enclave still fits in 2 GB.
    add("--connections", type=number(1), default=320, help="the most at once (%(default)s)")
    add("--svn", type=number(0), default=1, help="the security version (%(default)s)")
    add("--edmm", action="store_true", help="commit memory on demand; needs SGX2 and Linux 6")
    return parser.parse_args(words)


def fingerprint(text: str) -> str:
    if not check.matches(check.OPTIONS["--key-fingerprint"], text):
        raise argparse.ArgumentTypeError("expected the 64 digits of bsse-worker fingerprint")
    return text


def number(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) <= 65535:
            raise argparse.ArgumentTypeError(f"expected {least} to 65535")
        return int(text)

    return integer


def variables(options: argparse.Namespace) -> dict[str, object]:
    """The template's variables, as TOML."""
    threads = options.connections + check.SPARE_THREADS
    needed = options.memory + threads * MB_PER_THREAD + MB_BESIDES
    return {
        "listen": json.dumps(options.listen, ensure_ascii=False),
        "state": json.dumps(f"file:{options.state}", ensure_ascii=False),
        "fingerprint": options.fingerprint,
        "memory": options.memory,
        "connections": options.connections,
        "threads": threads,
        "descriptors": options.connections + check.SPARE_DESCRIPTORS,
        "size": 1 << (needed - 1).bit_length(),  # SGX wants a power of two.
        "svn": options.svn,
        "edmm": json.dumps(options.edmm),
    }


def copy_worker(worker: str, folder: Path) -> None:
    libraries = re.findall(r"(\S+) => (/.*) \(0x", run(".", "ldd", worker))
    folder.mkdir(parents=True)
    shutil.copy(worker, folder / "bsse-worker")
    for name, path in libraries:
        if not GLIBC.fullmatch(Path(name).name):
            shutil.copy(path, folder / name)


def sign(folder: Path, key: Path | str) -> dict[str, object]:
    """Signs the manifest in `folder`, and returns the enclave's identity."""
    run(folder, "gramine-sgx-sign", "--key", key, "-m", MANIFEST, "-o", f"{MANIFEST}.sgx")
    view = run(folder, "gramine-sgx-sigstruct-view", "--output-format=json", "bsse-worker.sig")
    return dict(json.loads(view))


def policy(identity: dict[str, object]) -> str:
    return f"""\
[enclave]
measurements = ["{identity["mr_enclave"]}"]

# Or instead, to trust every later build that this key signs:
# [enclave.signed]
# signer = "{identity["mr_signer"]}"
# product = {identity["isv_prod_id"]}
# min_svn = {identity["isv_svn"]}
"""


def run(folder: Path | str, *command: Path | str) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed")
    return done.stdout


if __name__ == "__main__":
    main()
