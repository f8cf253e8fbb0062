//! Each limit on peers, tried just below and just above.

mod calls;
mod connections;
mod hub;
