//! Resolves secrets once and streams them to the agents of a fleet.
