#!/usr/bin/env python3
"""Prints the collateral file that clients read: gramine/collateral.py FOLDER

FOLDER holds what Intel's service answered, as docs/deployment.md shows. This only repacks it;
clients check every signature.
"""

import json
import re
import sys
from pathlib import Path
from urllib.parse import unquote


def collateral(folder: Path) -> dict[str, str]:
    packed = {name: (folder / name).read_bytes().hex() for name in ("root_ca_crl", "pck_crl")}
    for name in "pck_crl", "tcb_info", "qe_identity":
        headers = (folder / f"{name}.headers").read_text()
        chain = re.search(r"(?im)^[\w-]+-issuer-chain: *(\S+)", headers)
        if not chain:
            raise ValueError(f"{name}.headers has no issuer chain")
        packed[f"{name}_issuer_chain"] = unquote(chain[1])
    for name, member in ("tcb_info", "tcbInfo"), ("qe_identity", "enclaveIdentity"):
        answer = json.loads((folder / name).read_text())
        # Intel signs the member's text without white space, in the order that it sent.
        packed[name] = json.dumps(answer[member], separators=(",", ":"))
        packed[f"{name}_signature"] = answer["signature"]
    return packed


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(json.dumps(collateral(Path(sys.argv[1])), indent=2))
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"{sys.argv[1]} does not hold Intel's answers: {error}")
