//! A user's module, and its variables.

use super::admit::is_provided;
use super::ptx::Declarations;
use super::{admit, names, Kernel, Loaded};
use crate::{DevicePtr, Error, Heap, Plain, Result, Stream};
use std::fmt;
use std::sync::Arc;

/// Loaded PTX whose `malloc`, `free`, `new` and `delete` use one heap. Made by [`Heap::load`].
#[derive(Clone)]
pub struct Module(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub loaded: Loaded,
    declarations: Declarations,
    stream: Stream,
    pub heap: Option<Heap>,
}

impl Module {
    /// Without a heap, the module keeps CUDA's built-in one.
    pub(crate) fn load(stream: &Stream, image: &[u8], heap: Option<&Heap>) -> Result<Self> {
        let admitted = admit(image)?;
        let bound = heap.filter(|_| admitted.needs_binding);
        let loaded = Loaded::link(stream.context(), &admitted, bound.is_some())?;
        check_references(&loaded, &admitted.declarations)?;
        if let Some(heap) = bound {
            let layout = std::slice::from_ref(heap.layout());
            let handle = loaded
                .variable("cuheap_bound_heap")?
                .filter(|&(_, bytes)| bytes == size_of_val(layout));
            let (address, _) =
                handle.ok_or_else(|| Error::bad_module("linking lost the heap's handle."))?;
            // SAFETY: the variable is that large, and no kernel of the module has run yet.
            unsafe { stream.write(address, layout) }?;
        }
        let (declarations, stream) = (admitted.declarations, stream.clone());
        Ok(Self(Arc::new(Shared { loaded, declarations, stream, heap: heap.cloned() })))
    }

    /// A kernel, by its name in the source (`fill`, `ns::fill`) or by its symbol.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if no kernel has that name, or several do.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernels = &self.0.declarations.kernels;
        let symbols: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
        let entry = &kernels[names::resolve(name, &symbols)?];
        Kernel::new(self, name, self.0.loaded.function(&entry.name)?, entry.parameters.clone())
    }

    /// A `__device__` or `__constant__` variable, by its name in the source or by its symbol.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if no variable has that name, or several do.
    pub fn global(&self, name: &str) -> Result<Global> {
        let symbols: Vec<_> = self.0.declarations.variables.iter().map(String::as_str).collect();
        let resolved = names::resolve(name, &symbols);
        // A simulator image declares no variables, so an unknown name is still worth a try. Not so
        // a function's, for which the driver does not say "not found", or one that we link in.
        let symbol = resolved.as_ref().map_or(name, |&index| symbols[index]);
        let askable = resolved.is_ok()
            || !(name.is_empty() || is_provided(name) || self.0.declarations.has_function(name));
        match if askable { self.0.loaded.variable(symbol)? } else { None } {
            Some((address, size)) => {
                Ok(Global { module: self.clone(), name: name.into(), address, size })
            }
            None => Err(resolved
                .err()
                .unwrap_or(Error::UnknownName { name: name.into(), candidates: Vec::new() })),
        }
    }

    /// Runs `access` on the heap's stream, after every launch that uses the heap.
    fn in_order<T>(&self, access: impl FnOnce(&Stream) -> Result<T>) -> Result<T> {
        let _turn = self.0.heap.as_ref().map(Heap::take_turn).transpose()?;
        access(&self.0.stream)
    }
}

/// The driver may leave a call to a function that nobody defines until a kernel is asked for.
fn check_references(loaded: &Loaded, declarations: &Declarations) -> Result<()> {
    let unknown = declarations.external_functions.iter().filter(|name| !is_provided(name));
    let unknown: Vec<_> = unknown.map(String::as_str).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    declarations.kernels.iter().try_for_each(|kernel| match loaded.function(&kernel.name) {
        Err(Error::Driver { code, description, .. }) => Err(Error::bad_module(format!(
            "{description} (CUDA error {code}) in `{}`. The module does not define `{}`: compile \
             what it calls into the same PTX.",
            kernel.name,
            unknown.join("`, `")
        ))),
        other => other.map(drop),
    })
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels: Vec<_> =
            self.0.declarations.kernels.iter().map(|kernel| &kernel.name).collect();
        f.debug_struct("Module").field("kernels", &kernels).finish()
    }
}

/// A variable of a module. Made by [`Module::global`].
#[derive(Clone, Debug)]
pub struct Global {
    module: Module,
    name: String,
    address: DevicePtr,
    size: usize,
}

impl Global {
    /// Where the variable is.
    pub fn address(&self) -> DevicePtr {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Blocks until earlier launches are done, and gives the variable's value.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `T` has another size than the variable.
    pub fn read<T: Plain>(&self) -> Result<T> {
        self.check_size::<T>()?;
        // SAFETY: the variable has the size of a `T`, and its module is loaded.
        self.module.in_order(|stream| unsafe { stream.read_one(self.address) })
    }

    /// Sets the variable after earlier launches, and blocks until that is done.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `T` has another size than the variable.
    pub fn write<T: Plain>(&self, value: &T) -> Result<()> {
        self.check_size::<T>()?;
        // SAFETY: the variable has the size of a `T`, and its module is loaded.
        self.module
            .in_order(|stream| unsafe { stream.write(self.address, std::slice::from_ref(value)) })
    }

    fn check_size<T>(&self) -> Result<()> {
        let (name, size, other) = (&self.name, self.size, size_of::<T>());
        match size == other {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "`{name}` has {size} bytes, but {} has {other}",
                std::any::type_name::<T>()
            ))),
        }
    }
}
