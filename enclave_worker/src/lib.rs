//! The process that holds the keys of bsse.
