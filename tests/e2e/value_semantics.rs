//! `bsse_value` against stock PostgreSQL.

mod io;
mod operators;
mod oracle;
