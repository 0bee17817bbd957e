//! Documents that a server stores and searches, with every answer verified.
