//! A translation unit that was built with the drop-in's header.

use cuheap::sys::{self, Api, CUdeviceptr, CUfunction, CUmodule, CUresult};
use std::ffi::{c_void, CStr};

/// The variable in `no_heap_message`, of `drop_in_unit.cuh`.
pub const MARK: &CStr = c"_ZZN6cuheap6detail15no_heap_messageEvE4text";

/// The address of a module's variable.
///
/// # Safety
/// The module must be loaded.
pub unsafe fn find_variable(
    api: &Api,
    module: CUmodule,
    name: &CStr,
) -> Result<CUdeviceptr, CUresult> {
    let (mut address, mut bytes) = (0, 0);
    // SAFETY: as the caller promises, and the results go to live variables.
    match unsafe { (api.cuModuleGetGlobal_v2)(&mut address, &mut bytes, module, name.as_ptr()) } {
        CUresult::SUCCESS => Ok(address),
        error => Err(error),
    }
}

pub struct Unit {
    /// Never used again, unlike the binder's address.
    pub number: u64,
    pub bind: unsafe extern "C" fn(*const c_void),
    pub anchor: super::cuheap_drop_in_anchor,
    pub layout_version: u32,
}

impl Unit {
    /// Those of a list that were added after unit `number`.
    pub fn after(number: u64, units: &[Self]) -> &[Self] {
        &units[units.partition_point(|unit| unit.number <= number)..]
    }

    /// Whether it is certain that its kernels on the current device cannot reach a heap.
    pub fn is_idle(&self) -> bool {
        let (Some(anchor), Ok(api)) = (self.anchor, sys::driver()) else { return false };
        let mut module = CUmodule::NULL;
        // SAFETY: a unit leaves the list before its code goes, and the result goes to a live variable.
        unsafe {
            let kernel = CUfunction(anchor());
            kernel != CUfunction::NULL
                && (api.cuFuncGetModule)(&mut module, kernel) == CUresult::SUCCESS
                && find_variable(api, module, MARK) == Err(CUresult::NOT_FOUND)
        }
    }
}
