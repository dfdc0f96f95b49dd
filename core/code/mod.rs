//! Device code: reading PTX, binding it to a heap, and launching its kernels.

mod admit;
mod argument;
mod kernel;
mod link;
mod module;
mod names;
mod ptx;

pub(crate) use admit::admit;
pub use argument::Argument;
pub use kernel::{Dim, Kernel};
pub(crate) use link::{Function, Loaded};
pub use module::{Global, Module};
