//! The encrypted search engine of bsse.
