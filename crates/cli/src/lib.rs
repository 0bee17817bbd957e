//! The bsse command.
