//! Turns a resource and its values into objects.
