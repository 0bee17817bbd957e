//! Checks that an SGX quote comes from a worker that the client trusts.
