//! Starts the driver and finds a device, telling apart the ways in which there may be none.

use crate::error::{Error, Result};
use crate::sys::{self, Api, CUdevice, CUresult, LoadError};
use std::ffi::CStr;

const OLDEST_CAPABILITY: i32 = 7;
/// CUDA 12.0, or driver 525. An older one has every function that we call, but refuses our PTX.
const OLDEST_DRIVER: i32 = 12_000;

pub struct Device {
    pub handle: CUdevice,
    pub name: String,
    pub bytes: u64,
    pub multiprocessors: u32,
    pub driver_version: u32,
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::NoLibrary(reason) => Self::NoDriver { reason },
            LoadError::MissingSymbol(name) => Self::MissingSymbol { name },
        }
    }
}

/// The error for any code but success.
pub fn check(api: &Api, call: &'static str, result: CUresult) -> Result<()> {
    let describe = || {
        let mut text = std::ptr::null();
        // SAFETY: the driver leaves `text` null, or points it to a static string.
        unsafe {
            let _ = (api.cuGetErrorString)(result, &mut text);
            text.as_ref().map_or("no description".into(), |text| {
                CStr::from_ptr(text).to_string_lossy().into()
            })
        }
    };
    let code = result.0;
    match result {
        CUresult::SUCCESS => Ok(()),
        CUresult::STUB_LIBRARY => Err(Error::StubDriver),
        // No other call is made before `cuInit` has succeeded, and only a fork undoes that. In a
        // forked child `cuInit` gives this code too.
        CUresult::NOT_INITIALIZED => Err(Error::Forked),
        _ if result.is_sticky() => {
            Err(Error::ContextLost { code, description: describe(), heap_ran_out: false })
        }
        _ => Err(Error::Driver { call, code, description: describe() }),
    }
}

pub fn find(api: &Api, ordinal: u32) -> Result<Device> {
    let (mut count, mut handle) = (0, 0);
    // SAFETY: each pointer is to a live local of the type that the function writes.
    unsafe {
        let started = (api.cuInit)(0);
        if started != CUresult::NO_DEVICE {
            check(api, "cuInit", started)?;
            check(api, "cuDeviceGetCount", (api.cuDeviceGetCount)(&mut count))?;
        }
        if ordinal >= count as u32 {
            return Err(Error::NoDevice { ordinal, count: count as u32 });
        }
        check(api, "cuDeviceGet", (api.cuDeviceGet)(&mut handle, ordinal as i32))?;
    }
    describe(api, handle)
}

/// Refuses a device or a driver that is too old.
pub fn describe(api: &Api, handle: CUdevice) -> Result<Device> {
    let (mut version, mut bytes, mut name) = (0, 0, [0_u8; 256]);
    // SAFETY: each pointer is to a live local of the type that the function writes. The name's last byte
    // is kept back, so it stays a NUL.
    unsafe {
        check(api, "cuDriverGetVersion", (api.cuDriverGetVersion)(&mut version))?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            let reason = format!("only one for CUDA {major}.{minor}, which is too old");
            return Err(Error::NoDriver { reason });
        }
        check(
            api,
            "cuDeviceGetName",
            (api.cuDeviceGetName)(name.as_mut_ptr().cast(), 255, handle),
        )?;
        check(api, "cuDeviceTotalMem", (api.cuDeviceTotalMem_v2)(&mut bytes, handle))?;
    }
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: `value` is a live `int`.
        let result = unsafe { (api.cuDeviceGetAttribute)(&mut value, attribute, handle) };
        check(api, "cuDeviceGetAttribute", result).map(|()| value)
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    if attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? < OLDEST_CAPABILITY {
        return Err(Error::UnsupportedDevice { name });
    }
    let multiprocessors = attribute(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as u32;
    Ok(Device {
        handle,
        name,
        bytes: bytes as u64,
        multiprocessors,
        driver_version: version as u32,
    })
}
