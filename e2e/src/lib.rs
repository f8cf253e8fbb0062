//! Runs keyfleet against real API servers and a real Vault.
