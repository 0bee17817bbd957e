//! Reads tables and mail as people save them.
