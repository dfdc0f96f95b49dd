//! A user's code on a heap: loading it, launching its kernels, and reaching its variables.

pub mod argument;
mod compile;
pub mod foreign;
pub mod global;
pub mod kernel;
pub mod load;
