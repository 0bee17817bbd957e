//! What PostgreSQL values mean, outside PostgreSQL.
