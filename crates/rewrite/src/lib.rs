//! Decides which parts of a SQL statement must be sealed.
