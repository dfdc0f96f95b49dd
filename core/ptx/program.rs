//! The inputs of one module: PTX, and relocatable binaries.

use super::admit::{admit, admit_part, Admitted, ELF_MAGIC, FATBIN_MAGIC};
use super::scan::Declarations;
use crate::error::{Error, Result};
use crate::sys;
use std::ffi::c_uint;

pub const WHOLE_PROGRAM: &str = "it is a whole program, whose calls to `malloc` cannot be redirected, or has no \
    code for this device. Build it with `nvcc -rdc=true`, or get its PTX out with `cuobjdump -xptx all FILE`.";

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// The section in which a host object keeps relocatable device code.
const RELOCATABLE_SECTION: &[u8] = b"__nv_relfatbin";
/// An ELF file's type and machine, and their values in a relocatable cubin.
const ELF_KIND: std::ops::Range<usize> = 16..20;
const RELOCATABLE: u8 = 1;
const CUDA_MACHINE: u8 = 190;

#[derive(Default)]
pub struct Program<'a> {
    pub texts: Vec<Admitted>,
    /// Each with the linker's name for its kind.
    pub binaries: Vec<(c_uint, &'a [u8])>,
}

impl<'a> Program<'a> {
    pub fn of_ptx(image: &[u8]) -> Result<Self> {
        Ok(Self { texts: vec![admit(image)?], binaries: Vec::new() })
    }

    pub fn of(images: &[&'a [u8]]) -> Result<Self> {
        if images.is_empty() {
            return Err(Error::invalid("a module needs at least one input"));
        }
        let mut program = Self::default();
        for (index, image) in images.iter().enumerate() {
            program.add(image, images.len() == 1).map_err(|error| match error {
                Error::BadModule { reason, .. } => {
                    Error::bad_module(format!("of input {}, {reason}", index + 1))
                }
                other => other,
            })?;
        }
        Ok(program)
    }

    fn add(&mut self, image: &'a [u8], is_alone: bool) -> Result<()> {
        match binary_kind(image)? {
            Some(kind) => self.binaries.push((kind, image)),
            None => self.texts.push(admit_part(image, is_alone)?),
        }
        Ok(())
    }

    /// Whether it is known to call `malloc`, `free`, `new` or `delete`.
    pub fn calls_heap(&self) -> bool {
        self.texts.iter().any(|text| text.needs_binding)
    }

    /// Nothing tells what a binary calls.
    pub fn may_call_heap(&self) -> bool {
        self.calls_heap() || !self.binaries.is_empty()
    }

    /// Those of all its PTX.
    pub fn into_declarations(self) -> Declarations {
        let join = |mut all: Declarations, more: Declarations| {
            all.kernels.extend(more.kernels);
            all.variables.extend(more.variables);
            all.defined_functions.extend(more.defined_functions);
            all.external_functions.extend(more.external_functions);
            all
        };
        self.texts.into_iter().map(|text| text.declarations).reduce(join).unwrap_or_default()
    }
}

/// `None` for what should be PTX. Only the linker can tell whether a fatbin is relocatable.
fn binary_kind(image: &[u8]) -> Result<Option<c_uint>> {
    let has_device_code =
        || image.windows(RELOCATABLE_SECTION.len()).any(|it| it == RELOCATABLE_SECTION);
    let (kind, is_relocatable) = match image.get(ELF_KIND).filter(|_| image.starts_with(ELF_MAGIC))
    {
        Some(&[kind, 0, CUDA_MACHINE, 0]) => (sys::CU_JIT_INPUT_CUBIN, kind == RELOCATABLE),
        Some(_) => (sys::CU_JIT_INPUT_OBJECT, has_device_code()),
        None if image.starts_with(ARCHIVE_MAGIC) => (sys::CU_JIT_INPUT_LIBRARY, has_device_code()),
        None if image.starts_with(FATBIN_MAGIC) => (sys::CU_JIT_INPUT_FATBINARY, true),
        None => return Ok(None),
    };
    is_relocatable.then_some(Some(kind)).ok_or_else(|| Error::bad_module(WHOLE_PROGRAM))
}
