//! A translation unit that was built with the drop-in's header.

use cuheap::sys::{self, CUfunction, CUmodule, CUresult};
use std::ffi::{c_void, CStr};

/// The variable in `no_heap_message`, of `drop_in_unit.cuh`.
pub const MARK: &CStr = c"_ZZN6cuheap6detail15no_heap_messageEvE4text";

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
        let (mut module, mut address, mut bytes) = (CUmodule::NULL, 0, 0);
        // SAFETY: a unit leaves the list before its code goes, and the results go to live variables.
        unsafe {
            let kernel = CUfunction(anchor());
            kernel != CUfunction::NULL
                && (api.cuFuncGetModule)(&mut module, kernel) == CUresult::SUCCESS
                && (api.cuModuleGetGlobal_v2)(&mut address, &mut bytes, module, MARK.as_ptr())
                    == CUresult::NOT_FOUND
        }
    }
}
