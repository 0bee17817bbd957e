//! The versioned messages and value formats of bsse.
