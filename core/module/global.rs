//! A module's variables.

use super::load::Module;
use crate::driver::region::Region;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::shared::Heap;
use crate::ptx::names::resolve;
use crate::ptx::symbols::is_provided;
use crate::types::plain::{DevicePtr, Plain};

/// A variable of a module. Made by [`Module::global`].
#[derive(Clone, Debug)]
pub struct Global {
    module: Module,
    name: String,
    address: DevicePtr,
    size: usize,
}

impl Module {
    /// A `__device__` or `__constant__` variable, by its name in the source or by its symbol.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if no variable has that name, or several do.
    pub fn global(&self, name: &str) -> Result<Global> {
        let symbols = &self.0.declarations.variables;
        let resolved = resolve(name, symbols);
        // A simulator image declares no variables, so an unknown name is still worth a try. Not so
        // a function's, for which the driver does not say "not found", or one that we link in.
        let symbol = resolved.as_ref().map_or(name, |&index| &symbols[index]);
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

impl<'a> From<&'a Global> for Region<'a> {
    fn from(global: &'a Global) -> Self {
        let owner = Some(&global.module.0.stream);
        Self { address: global.address, bytes: global.size as u64, owner }
    }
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

    /// Sets the variable after earlier launches, and blocks until that is done. A `const` one can be set
    /// too, but kernels may have its first value compiled in.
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
