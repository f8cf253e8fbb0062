//! Secret store providers and the read cache that they share.
