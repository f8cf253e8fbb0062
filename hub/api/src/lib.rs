//! The keyfleet.io resource types, their validation and their CRDs.
