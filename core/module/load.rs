//! Loads a user's module, and binds it to a heap.

use super::compile::compile;
use crate::driver::code::Loaded;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::shared::Heap;
use crate::ptx::names::MAX_SUGGESTIONS;
use crate::ptx::program::Program;
use crate::ptx::scan::Declarations;
use crate::ptx::symbols::{BINDING, BOUND_HEAP};
use std::fmt;
use std::sync::Arc;

/// Loaded PTX whose `malloc`, `free`, `new` and `delete` use one heap. Made by [`Heap::load`].
#[derive(Clone)]
pub struct Module(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub loaded: Loaded,
    pub declarations: Declarations,
    /// Then it has kernels that `declarations` lacks.
    pub has_binaries: bool,
    pub stream: Stream,
    pub heap: Option<Heap>,
}

impl Heap {
    /// Loads PTX, with its `malloc`, `free`, `new`, `delete` and `__nv_aligned_device_malloc` bound to
    /// this heap. Blocks while the driver compiles it.
    ///
    /// # Errors
    /// [`Error::BadModule`], with the compiler's log or the reason why the
    /// code would not use this heap.
    pub fn load(&self, ptx: impl AsRef<[u8]>) -> Result<Module> {
        Module::load(self.stream(), Program::of_ptx(ptx.as_ref())?, Some(self))
    }

    /// As [`load`](Self::load), for several inputs that call each other. Each is PTX, or a cubin, fatbin, object
    /// or library that was built with `-rdc=true`, such as `libcudadevrt.a`. A kernel of a binary goes by its
    /// symbol, and a launch cannot check its arguments.
    ///
    /// # Errors
    /// As there. A binary that is a whole program is refused.
    ///
    /// # Safety
    /// Each binary must be as the toolkit wrote it, since the driver trusts its headers. One that includes
    /// `cuheap/heap.cuh` must have been built against this release's.
    pub unsafe fn load_all(&self, inputs: &[&[u8]]) -> Result<Module> {
        Module::load(self.stream(), Program::of(inputs)?, Some(self))
    }
}

impl Module {
    /// Without a heap, the module keeps CUDA's built-in one.
    pub(crate) fn load(stream: &Stream, program: Program, heap: Option<&Heap>) -> Result<Self> {
        // The same text for every heap, so that the driver's cache has it.
        let (loaded, _) = compile(stream.context(), &program, heap.map(|_| BINDING))?;
        if let Some(heap) = heap.filter(|_| program.may_call_heap()) {
            let layout = std::slice::from_ref(heap.layout());
            match loaded.variable(BOUND_HEAP)? {
                Some((address, bytes)) if bytes == size_of_val(layout) => {
                    // SAFETY: the variable is that large, and no kernel of the module has run yet.
                    unsafe { stream.write(address, layout) }?
                }
                None if !program.calls_heap() => {}
                _ => return Err(Error::bad_module("linking lost the heap's handle.")),
            }
        }
        let (has_binaries, stream, heap) =
            (!program.binaries.is_empty(), stream.clone(), heap.cloned());
        let declarations = program.into_declarations();
        Ok(Self(Arc::new(Shared { loaded, declarations, has_binaries, stream, heap })))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.0.declarations.kernels.iter().take(MAX_SUGGESTIONS);
        let kernels: Vec<_> = kernels.map(|kernel| &kernel.name).collect();
        f.debug_struct("Module").field("kernels", &kernels).finish_non_exhaustive()
    }
}
