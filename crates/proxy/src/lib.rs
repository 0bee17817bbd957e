//! A PostgreSQL proxy that seals what unmodified clients send.
