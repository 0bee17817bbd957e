"""The tests of this folder that need no Gramine. `make test` runs them."""

import json
import os
import re
import tempfile
import unittest
from pathlib import Path
from urllib.parse import quote

import build
import check
from collateral import collateral

UNSAFE_KEYS = """
    fs.insecure__keys._sgx_mrenclave = "00"
    loader.argv_src_file = "file:arguments"
    loader.env.LD_PRELOAD = "/bsse/other.so"
    loader.env.OPENSSL_CONF.passthrough = true
    loader.env_src_file = "file:environment"
    loader.insecure__disable_aslr = true
    loader.insecure__use_cmdline_argv = true
    loader.insecure__use_host_env = true
    loader.log_file = "log"
    sgx.allowed_files = ["file:/"]
    sgx.enable_stats = true
    sgx.file_check_policy = "allow_all_but_log"
    sgx.insecure__allow_memfaults_without_exinfo = true
    sgx.insecure__rpc_thread_num = 4
    sgx.key_of_a_later_release = false
    sgx.profile.enable = "all"
    sgx.seal_key.flags_mask = "0x0"
    sys.allowed_ioctls = [{ request_code = 1 }]
    sys.debug__mock_syscalls = [{ name = "getrandom" }]
    sys.experimental__enable_flock = true
    sys.insecure__allow_eventfd = true
    "sgx.debug" = false
"""

# What to replace, with what, and a word of the complaint.
UNSAFE_CHANGES = [
    ("sgx.debug = false", "sgx.debug = true", "sgx.debug"),
    ("sgx.debug = false", "sgx.debug = 0", "sgx.debug"),
    ("sgx.debug = false", "sgx.debug =", "TOML"),
    ('"error"', '"warning"', "log_level"),
    ('"dcap"', '"none"', "remote_attestation"),
    ('sgx.remote_attestation = "dcap"', "", "remote_attestation"),
    ('"/lib:/bsse"', "{ passthrough = true }", "passthrough"),
    ('"serve"', '"init"', "argv"),
    ('"serve",', '"serve", "--key", "/bsse/key",', "argv"),
    ('"--key-cache"', '"--key"', "argv"),
    ("127.0.0.1", "0.0.0.0", "argv"),
    ("ab" * 32, "", "argv"),
    ("/sealed/worker-key", "/bsse/worker-key", "encrypted mount"),
    ("/sealed/worker-key", "/sealed/../bsse/worker-key", "argv"),
    (', type = "encrypted", key_name = "_sgx_mrenclave"', "", "encrypted mount"),
    ('"_sgx_mrenclave"', '"_sgx_mrsigner"', "fs.mounts"),
    ('path = "/lib"', 'type = "untrusted_shm", path = "/lib"', "fs.mounts"),
    ('path = "/lib"', 'path = "/dev/attestation"', "fs.mounts"),
    ('"file:bsse"', '"dev:tty"', "fs.mounts"),
    ('{ type = "tmpfs" }', '{ type = "untrusted_shm" }', "fs.root"),
    ("max_threads = 336", "max_threads = 335", "max_threads"),
    ("fds.limit = 352", "fds.limit = 351", "fds.limit"),
]


def manifest(*options):
    """The template, filled in as gramine-manifest would."""
    options = build.arguments(["folder", "--signing-key=key", "--fingerprint", "ab" * 32, *options])
    values = {"gramine.runtimedir()": "/runtime", **build.variables(options)}
    return re.sub(r"{{ (.*?) }}", lambda name: str(values[name[1]]), build.TEMPLATE.read_text())


class Manifest(unittest.TestCase):
    def assert_refused(self, text, word):
        found = check.problems(text)
        self.assertEqual(len(found), 1, found)
        self.assertIn(word, found[0])

    def test_the_template_is_safe(self):
        self.assertEqual(check.problems(manifest()), [])
        self.assertEqual(check.problems(manifest("--edmm", "--connections=5000")), [])

    def test_unsafe_keys_are_refused(self):
        for line in UNSAFE_KEYS.strip().splitlines():
            with self.subTest(line):
                self.assert_refused(manifest() + line, line.split()[0].strip('"'))

    def test_unsafe_values_are_refused(self):
        for old, new, word in UNSAFE_CHANGES:
            with self.subTest(new or old):
                self.assert_refused(manifest().replace(old, new), word)

    def test_an_option_stays_text(self):
        odd = '/var/"a" \\ é\nsgx.debug = true'
        mounts = check.tomllib.loads(manifest("--state", odd))["fs"]["mounts"]
        self.assertEqual(mounts[-1]["uri"], f"file:{odd}")

    def test_the_enclave_grows_with_what_it_must_hold(self):
        self.assertIn('enclave_size = "2048M"', manifest())
        self.assertIn('enclave_size = "4096M"', manifest("--memory=2048"))
        self.assertIn('enclave_size = "4096M"', manifest("--connections=1000"))


class Collateral(unittest.TestCase):
    def test_real_collateral_survives_the_form_that_intel_serves(self):
        if not os.environ.get("BSSE_DATA"):
            self.skipTest("needs sgx/ in BSSE_DATA")
        sample = Path(os.environ["BSSE_DATA"], "sgx", "sgx_quote_collateral.json")
        real = json.loads(sample.read_text())
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for part in "root_ca_crl", "pck_crl":
                (folder / part).write_bytes(bytes.fromhex(real[part]))
            for part, member in ("tcb_info", "tcbInfo"), ("qe_identity", "enclaveIdentity"):
                signature = real[f"{part}_signature"]
                (folder / part).write_text(f'{{"{member}":{real[part]},"signature":"{signature}"}}')
            for part, header in (
                ("pck_crl", "SGX-PCK-CRL"),
                ("tcb_info", "TCB-Info"),
                ("qe_identity", "SGX-Enclave-Identity"),
            ):
                chain = quote(real[f"{part}_issuer_chain"])
                headers = f"HTTP/1.1 200 OK\r\n{header}-Issuer-Chain: {chain}\r\n\r\n"
                (folder / f"{part}.headers").write_text(headers)
            self.assertEqual(collateral(folder), real)
