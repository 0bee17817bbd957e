//! A client of bsse that shows the server no plaintext.
