//! Launching a user's kernel, with everything checked that can be.

use super::argument::{Argument, Value};
use super::load::Module;
use crate::driver::caller::call;
use crate::driver::code::{Function, LaunchOptions};
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::shared::Heap;
use crate::ptx::names::resolve;
use crate::sys;
use crate::types::lock::lock;
use std::fmt;
use std::sync::Mutex;

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

/// The size of a grid or of a thread block. Make it from a `u32`, a `[u32; 2]` or a `[u32; 3]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim([u32; 3]);

impl From<u32> for Dim {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[u32; 2]> for Dim {
    fn from([x, y]: [u32; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[u32; 3]> for Dim {
    fn from(size: [u32; 3]) -> Self {
        Self(size)
    }
}

/// A kernel that is ready to launch. It keeps its module and heap alive.
#[derive(Clone)]
pub struct Kernel {
    module: Module,
    name: String,
    function: Function,
    /// Their sizes. A binary does not tell them.
    parameters: Option<Vec<Option<u64>>>,
    max_threads: u32,
    options: LaunchOptions,
}

impl Module {
    /// A kernel, by its name in the source (`fill`, `ns::fill`) or by its symbol.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if no kernel has that name, or several do.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernels = &self.0.declarations.kernels;
        match resolve(name, kernels).map(|index| &kernels[index]) {
            Ok(entry) => Kernel::new(
                self,
                name,
                self.0.loaded.function(&entry.name)?,
                Some(entry.parameters.clone()),
            ),
            Err(unknown) if !self.0.has_binaries => Err(unknown),
            Err(unknown) => match self.0.loaded.function(name) {
                Err(Error::Driver { code, .. }) if code == sys::CUresult::NOT_FOUND.0 => {
                    Err(unknown)
                }
                found => Kernel::new(self, name, found?, None),
            },
        }
    }
}

impl Kernel {
    fn new(
        module: &Module,
        name: &str,
        function: Function,
        parameters: Option<Vec<Option<u64>>>,
    ) -> Result<Self> {
        let max_threads =
            module.0.loaded.attribute(function, sys::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        let (module, name) = (module.clone(), name.into());
        Ok(Self {
            module,
            name,
            function,
            parameters,
            max_threads,
            options: LaunchOptions::default(),
        })
    }

    /// The same kernel, with `bytes` of `extern __shared__` memory for each thread block.
    ///
    /// # Errors
    /// If the device has less than that.
    pub fn with_shared_memory(mut self, bytes: u32) -> Result<Self> {
        const LIMIT: u32 = sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // The limit is the function's, which other `Kernel`s share, so it must only ever rise.
        static RAISING: Mutex<()> = Mutex::new(());
        let _alone = lock(&RAISING);
        if bytes > self.module.0.loaded.attribute(self.function, LIMIT)? {
            let (context, value) = (self.module.0.loaded.context(), bytes.min(i32::MAX as u32));
            // SAFETY: the function is alive.
            unsafe { call!(context, cuFuncSetAttribute(self.function.0, LIMIT, value as i32)) }?;
        }
        self.options.shared_bytes = bytes;
        Ok(self)
    }

    /// The same kernel, launched so that all its thread blocks run at once, as `grid.sync()` needs. A launch
    /// with more than the device can hold then fails.
    pub fn cooperative(mut self) -> Self {
        self.options.is_cooperative = true;
        self
    }

    /// The same kernel, launched in clusters of that many thread blocks, which must divide the grid. It needs
    /// compute capability 9.0.
    pub fn with_cluster(mut self, size: impl Into<Dim>) -> Self {
        self.options.cluster = Some(size.into().0);
        self
    }

    /// The `CUfunction`, for another library to launch. It is valid while this value lives. See
    /// [`Heap::order_launch`].
    pub fn as_raw(&self) -> *mut std::ffi::c_void {
        self.function.0 .0
    }

    /// Queues the kernel on `stream`, and returns without waiting for it.
    ///
    /// On any stream, the launch is ordered with the host's work on the heaps that it uses: the
    /// module's, and those among the arguments.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`], before anything runs, if the arguments have the wrong count or sizes,
    /// if the grid or thread block is empty or too large, or if contexts are mixed.
    ///
    /// # Safety
    /// The arguments must have the types that the kernel declares, and with them and this grid, the
    /// kernel must touch only memory that it may. On the simulator it runs inside this process.
    pub unsafe fn launch(
        &self,
        stream: &Stream,
        grid: impl Into<Dim>,
        block: impl Into<Dim>,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let shape = [grid.into().0, block.into().0];
        let values: Vec<_> = arguments.iter().map(|argument| argument.value()).collect();
        self.check_shape(shape)?;
        self.check_arguments(stream, &values)?;
        let passed = values.iter().filter_map(|value| match value {
            Value::Heap(heap) => Some(*heap),
            _ => None,
        });
        let _visits = Heap::visit(passed.chain(&self.module.0.heap).collect(), stream, &self.name)?;
        let mut pointers: Vec<_> = values.iter().map(|value| value.bytes().as_ptr()).collect();
        // SAFETY: the context and the sizes are checked, and the caller vouches for the rest.
        unsafe { self.function.enqueue(stream, shape, self.options, &mut pointers) }
    }

    fn check_shape(&self, [grid, block]: [[u32; 3]; 2]) -> Result<()> {
        for (what, size, most) in [("grid", grid, MAX_GRID), ("thread block", block, MAX_BLOCK)] {
            if size.iter().zip(most).any(|(along, most)| !(1..=most).contains(along)) {
                return Err(self.refuse(format!(
                    "its {what} is {size:?}, and must be from [1, 1, 1] to {most:?}"
                )));
            }
        }
        let divides = |cluster: &[u32; 3]| {
            grid.iter().zip(cluster).all(|(all, each)| all.checked_rem(*each) == Some(0))
        };
        if let Some(cluster) = self.options.cluster.filter(|it| !divides(it)) {
            return Err(self.refuse(format!(
                "its cluster of {cluster:?} does not divide its grid of {grid:?}"
            )));
        }
        match block.iter().product::<u32>() {
            threads if threads <= self.max_threads => Ok(()),
            threads => Err(self.refuse(format!(
                "its thread block has {threads} threads, and it allows {}",
                self.max_threads
            ))),
        }
    }

    fn check_arguments(&self, stream: &Stream, values: &[Value]) -> Result<()> {
        stream.check_context(self.module.0.loaded.context(), "kernel")?;
        let parameters = self.parameters.as_deref().unwrap_or_default();
        if self.parameters.is_some() && values.len() != parameters.len() {
            return Err(self.refuse(format!(
                "it takes {} arguments, and got {}",
                parameters.len(),
                values.len()
            )));
        }
        for (index, value) in values.iter().enumerate() {
            let expected = parameters.get(index).copied().flatten();
            let (number, given) = (index + 1, value.bytes().len() as u64);
            if let Some(expected) = expected.filter(|&expected| expected != given) {
                return Err(self.refuse(format!(
                    "argument {number} has {given} bytes, and must have {expected}"
                )));
            }
            match value {
                Value::Bytes(_) => {}
                Value::Pointer(_, context) => stream.check_context(context, "buffer")?,
                Value::Heap(heap) => stream.check_context(heap.stream().context(), "heap")?,
            }
        }
        Ok(())
    }

    fn refuse(&self, reason: String) -> Error {
        Error::invalid(format!("cannot launch `{}`: {reason}", self.name))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}
