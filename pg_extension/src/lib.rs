//! The PostgreSQL extension of bsse.
