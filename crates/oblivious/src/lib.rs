//! A vault whose server cannot tell one operation from another.
