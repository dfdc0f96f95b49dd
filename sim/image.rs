//! What the simulator loads in place of PTX.
//!
//! An image is PTX in form, so that `core` treats it like any other: it declares the kernels, and names
//! a shared object that this process has compiled. Text from elsewhere can thus never load native code.

use super::device::lock;
use super::instrumented::{explain_load, require_instrumented};
use super::lacking::explain;
use super::object::Object;
use super::scratch::Scratch;
use super::toolchain::Toolchain;
use std::path::Path;
use std::sync::{Arc, Mutex};

const PACK_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pack.so"));
const BIND_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/bind.o"));
const MARK: &str = ".target cuheap_simulator_";

static COMPILED: Mutex<Vec<Arc<[u8]>>> = Mutex::new(Vec::new());

/// Compiles CUDA source, with the heap's `malloc` and `free` linked in. An error follows the source's name.
///
/// # Safety
/// The source's static initialisers and destructors must be sound.
pub unsafe fn compile(source: &Path, package: &Path) -> Result<String, String> {
    let tools = Toolchain {
        package: package.into(),
        compiler: env!("BUILT_WITH_CXX").into(),
        flags: env!("BUILT_WITH_CUHEAP_SIM_FLAGS").into(),
    };
    let scratch = Scratch::new().map_err(explain)?;
    let (own, module) = (scratch.path("kernels.o"), scratch.path("kernels.so"));
    let read = |path| std::fs::read(path).map_err(|error| explain(error.to_string()));
    tools.compile(source, &own).map_err(explain)?;
    if cfg!(fuzzing) {
        require_instrumented(&read(&own)?)?;
    }
    let bind = scratch.write("bind.o", BIND_OBJECT).map_err(explain)?;
    tools.link(&[&own, &bind], &module).map_err(explain)?;
    let bytes = read(&module)?;
    // SAFETY: the toolchain has just made it, and the caller vouches for the source.
    let object = unsafe { Object::load(&bytes) }
        .map_err(|error| explain_load(&error).unwrap_or_else(|| explain(error)))?;

    let mut compiled = lock(&COMPILED);
    let mut image = format!(".version 8.0\n{MARK}{}\n.extern .func malloc();\n", compiled.len());
    compiled.push(bytes.into());
    for kernel in &object.kernels {
        let sizes = kernel.parameter_sizes.iter();
        let parameters: Vec<_> = sizes.map(|size| format!(".param .b8 p[{size}]")).collect();
        image += &format!(".entry {}({}) {{}}\n", kernel.name, parameters.join(", "));
    }
    Ok(image)
}

/// The shared object that an image, or the library's own PTX, stands for.
pub fn find(image: &str) -> Result<Arc<[u8]>, &'static str> {
    if let Some((_, rest)) = image.split_once(MARK) {
        let number = rest.split_whitespace().next().and_then(|word| word.parse::<usize>().ok());
        let bytes = number.and_then(|number| lock(&COMPILED).get(number).cloned());
        return bytes.ok_or("this simulator image was not compiled by this process");
    }
    is_own(image).then(|| PACK_OBJECT.into()).ok_or(
        "the simulator cannot run PTX. Give it the kernel's .cu source, through \
         `cuheap::sim::compile`, or use a GPU.",
    )
}

/// Whether this is the PTX of one of the files in `own_kernels.cu`.
pub fn is_own(image: &str) -> bool {
    let kernels = ["copy_rows", "allocate_rows", "fill_rows", "check_blocks"];
    !image.contains(MARK)
        && kernels.iter().any(|it| image.contains(&format!(".entry cuheap_{it}(")))
}

pub fn load(image: &str) -> Result<Object, String> {
    // SAFETY: it is the library's own object, or one for which `compile`'s caller vouched.
    unsafe { Object::load(&find(image)?) }
}

/// Whether this is the PTX of `kernels/bind.cu`, which every compiled object contains already.
pub fn is_binding(image: &str) -> bool {
    image.lines().any(|line| line.starts_with(".visible") && line.contains(" cuheap_bound_heap["))
}
