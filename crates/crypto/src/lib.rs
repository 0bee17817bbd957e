//! The cryptography of bsse, on OpenSSL and libsodium.
