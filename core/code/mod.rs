//! Device code: reading PTX, binding it to a heap, and launching its kernels.

#[cfg_attr(fuzzing, allow(missing_docs))]
mod admit;
mod argument;
mod kernel;
mod link;
mod module;
mod names;
mod ptx;

pub(crate) use admit::admit;
pub use argument::{Argument, RawArgument};
pub use kernel::{Dim, Kernel};
pub(crate) use link::{Function, Loaded};
pub use module::{Global, Module};

/// The parsers, for the fuzz target `ptx`.
#[cfg(fuzzing)]
pub mod parsers {
    pub use super::admit::{admit, Admitted};
    pub use super::names::resolve;
}
