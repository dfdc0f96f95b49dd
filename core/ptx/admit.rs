//! Decides whether an image can be put on a heap. Nothing may stay on the built-in heap unnoticed.

use super::scan::{is_export, scan, Declarations, Tokens};
use super::symbols::{heap_function, HEAP_FUNCTIONS, SLOW_PATH_PREFIX};
use crate::error::{reserve, Error, Result};
use crate::types::version::LAYOUT_VERSION;

/// Far above any module that a driver compiles in reasonable time.
const MAX_PTX_BYTES: usize = 512 << 20;

pub const ELF_MAGIC: &[u8] = b"\x7fELF";
pub const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const RUNTIME_FUNCTIONS: [&str; 4] =
    ["cudaMalloc", "cudaFree", "__cudaCDP2Malloc", "__cudaCDP2Free"];

pub struct Admitted {
    /// Ends in its only NUL.
    pub text: Vec<u8>,
    pub declarations: Declarations,
    /// Whether it calls `malloc`, `free`, `new` or `delete`.
    pub needs_binding: bool,
    /// Whether it inlines the header.
    pub needs_slow_paths: bool,
}

pub fn admit(image: &[u8]) -> Result<Admitted> {
    admit_part(image, true)
}

/// Unless it `is_alone`, other inputs may call its functions.
pub fn admit_part(image: &[u8], is_alone: bool) -> Result<Admitted> {
    let refuse = |reason: String| Err(Error::bad_module(reason));
    if image.len() > MAX_PTX_BYTES {
        return refuse(format!(
            "it has {} bytes, and the limit is {MAX_PTX_BYTES}. Split it.",
            image.len()
        ));
    }
    if image.starts_with(ELF_MAGIC) || image.starts_with(FATBIN_MAGIC) {
        return refuse(
            "it is a cubin or a fatbin. Compile it with `nvcc -ptx`, or get its PTX out with \
             `cuobjdump -xptx all FILE`. `load_all` takes one that was built with `-rdc=true`."
                .into(),
        );
    }
    let text = image.strip_prefix(BYTE_ORDER_MARK).unwrap_or(image);
    let text = &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    if let Some(at) = text.iter().position(|&byte| byte == 0) {
        return refuse(format!("it has a NUL at byte {at}, so it is not PTX text. Compile it with `nvcc -ptx`, and keep it in UTF-8."));
    }

    let declarations = scan(text)?;
    if !declarations.has_version {
        return refuse(format!(
            "its {} bytes have no `.version` line, so it is not PTX. Compile CUDA source with `nvcc -ptx` first.",
            text.len()
        ));
    }
    let (defined, external) = (&declarations.defined_functions, &declarations.external_functions);
    if let Some(name) = defined.iter().find(|name| HEAP_FUNCTIONS.contains(&name.as_str())) {
        return refuse(format!("it defines its own `{name}`, so its blocks would not be on this heap. Remove or rename that function."));
    }
    if let Some(name) = external.iter().find(|name| RUNTIME_FUNCTIONS.contains(&name.as_str())) {
        return refuse(format!(
            "it calls device-side `cudaMalloc` or `cudaFree` (as `{name}`), which always use the built-in \
             heap. Call `malloc` and `free` instead."
        ));
    }
    if let Some(other) = declarations.layouts.iter().find(|&&version| version != LAYOUT_VERSION) {
        return refuse(format!(
            "it was built against version {other} of the heap's layout, and this is version {}. Compile it \
             again with the headers in `cuheap::INCLUDE_DIR`.",
            LAYOUT_VERSION
        ));
    }
    let needs_binding = external.iter().any(|name| heap_function(name).is_some());
    let needs_slow_paths = external.iter().any(|name| name.starts_with(SLOW_PATH_PREFIX));
    let mut terminated = Vec::new();
    reserve(&mut terminated, text.len() + 1)?;
    terminated.extend_from_slice(text);
    terminated.push(0);
    if is_alone {
        make_functions_local(text, &mut terminated);
    }
    Ok(Admitted { text: terminated, declarations, needs_binding, needs_slow_paths })
}

/// Blanks `.visible` and `.weak` before each function in a `copy` of the text. Nothing outside the
/// module calls them, and in linked code a kernel's launch bounds pass only to local functions.
fn make_functions_local(text: &[u8], copy: &mut [u8]) {
    let (mut tokens, mut linkage) = (Tokens(text), 0..0);
    while let Some(token) = tokens.next() {
        let end = text.len() - tokens.0.len();
        if token == b".func" {
            copy[linkage].fill(b' ');
        }
        linkage = if is_export(token) { end - token.len()..end } else { 0..0 };
    }
}
