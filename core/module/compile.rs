//! Has the driver compile and link a program.

use crate::driver::code::Loaded;
use crate::driver::context::Context;
use crate::error::{Error, Result};
use crate::ptx::calls::{find_calls, Calls};
use crate::ptx::link::{inputs, link};
use crate::ptx::names::MAX_SUGGESTIONS;
use crate::ptx::program::Program;
use crate::ptx::symbols::is_provided;
use crate::sys::CU_FUNC_ATTRIBUTE_NUM_REGS;

/// A kernel with more cannot have 1,024 threads in a thread block.
const REGISTERS_FOR_ANY_LAUNCH: u32 = 64;

/// The module, and the image that it was loaded from. With a `binding`, which ends in a NUL, its calls to the
/// heap go there.
///
/// It inlines the fast paths wherever that cannot keep a kernel from launching. A plain call takes just
/// the registers that it takes on the built-in heap.
pub fn compile(
    context: &Context,
    program: &Program,
    binding: Option<&str>,
) -> Result<(Loaded, Vec<u8>)> {
    let binding = binding.filter(|_| program.may_call_heap());
    // With `standalone.cuh` it is a whole program, whose registers the linker could not bound. The
    // linker still explains a failure, since only it has a log.
    if let ([only], None) = (&program.texts[..], binding) {
        if !only.needs_slow_paths && !only.declarations.layouts.is_empty() {
            // SAFETY: the text is PTX, and ends in a NUL.
            if let Ok(loaded) = unsafe { Loaded::from_image(context, only.text.as_ptr().cast()) } {
                return Ok((loaded, only.text.clone()));
            }
        }
    }
    let find = |text| if binding.is_some() { find_calls(text) } else { Calls::default() };
    let mut calls = Vec::from_iter(program.texts.iter().map(find));
    loop {
        let image = link(context, &inputs(program, &calls, binding)?)?;
        // SAFETY: the driver has just made it.
        let loaded = unsafe { Loaded::from_image(context, image.as_ptr().cast()) }?;
        check_references(&loaded, program)?;
        let mut too_large = Vec::new();
        for kernel in calls.iter().flat_map(|it| &it.list).map(|call| call.kernel) {
            let function = loaded.function(kernel)?;
            if loaded.attribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS)? > REGISTERS_FOR_ANY_LAUNCH {
                too_large.push(kernel);
            }
        }
        if too_large.is_empty() {
            return Ok((loaded, image));
        }
        calls.iter_mut().for_each(|it| it.list.retain(|call| !too_large.contains(&call.kernel)));
    }
}

/// The driver may leave a call to a function that nobody defines until a kernel is asked for.
fn check_references(loaded: &Loaded, program: &Program) -> Result<()> {
    let all = || program.texts.iter().map(|text| &text.declarations);
    let unknown = all().flat_map(|it| &it.external_functions).filter(|name| !is_provided(name));
    let unknown: Vec<_> = unknown.take(MAX_SUGGESTIONS).map(String::as_str).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    all().flat_map(|it| &it.kernels).try_for_each(|kernel| match loaded.function(&kernel.name) {
        Err(Error::Driver { code, description, .. }) => Err(Error::bad_module(format!(
            "{description} (CUDA error {code}) in `{}`. The module does not define `{}`: compile \
             what it calls into the same PTX, or give that to `load_all` too.",
            kernel.name,
            unknown.join("`, `")
        ))),
        other => other.map(drop),
    })
}
