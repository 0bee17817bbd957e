//! Seals a reading and builds its Bloom filter, with no allocator and no connection.

#![no_std]
