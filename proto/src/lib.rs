//! The gRPC protocols of keyfleet.
