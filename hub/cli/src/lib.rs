//! The keyfleet command line.
