//! Lets other threads map memory while a kernel runs, as an elastic heap's does.
//!
//! A kernel runs inside some driver call, which holds the device's lock. So the device is lent out
//! meanwhile, to the few calls that run no work and take no memory away.

use super::capture::MODE;
use super::device::{lock, Device, CURRENT};
use super::random::Random;
use crate::sys::{CUdevice, CUresult, CU_STREAM_CAPTURE_MODE_RELAXED};
use std::collections::BTreeMap;
use std::sync::{Mutex, TryLockError};
use std::time::Duration;

type Outcome = Result<(), CUresult>;

static LENT: Mutex<BTreeMap<CUdevice, Device>> = Mutex::new(BTreeMap::new());

/// Runs a kernel, which gets the device's random numbers.
pub fn lend(device: &mut Device, kernel: impl FnOnce(&mut Random) -> Outcome) -> Outcome {
    let (ordinal, mut random) = (device.ordinal, Random(device.random.0));
    lock(&LENT).insert(ordinal, std::mem::replace(device, Device::new(ordinal, 0)));
    let result = kernel(&mut random);
    *device = Device { random, ..lock(&LENT).remove(&ordinal).ok_or(CUresult::UNKNOWN)? };
    result
}

/// Finds a device, whether it is lent or not.
pub fn reach(ordinal: CUdevice, call: impl FnOnce(&mut Device) -> Outcome) -> Outcome {
    let device = Device::find(ordinal)?;
    loop {
        match device.try_lock() {
            Ok(mut device) => return call(&mut device),
            Err(TryLockError::Poisoned(device)) => return call(&mut device.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        if let Some(device) = lock(&LENT).get_mut(&ordinal) {
            return call(device);
        }
        std::thread::sleep(Duration::from_micros(20));
    }
}

/// As `on_device`, but it waits for no kernel.
pub fn on_busy_device(ordinal: CUdevice, call: impl FnOnce(&mut Device) -> Outcome) -> CUresult {
    reach(ordinal, |device| device.count_call(call)).err().unwrap_or(CUresult::SUCCESS)
}

/// As `outside_capture`, likewise. A thread whose mode is relaxed spoils no capture.
pub fn beside_kernels(call: impl FnOnce(&mut Device) -> Outcome) -> CUresult {
    let Ok(Some(ordinal)) = CURRENT.try_with(|stack| stack.borrow().last().copied()) else {
        return CUresult::INVALID_CONTEXT;
    };
    on_busy_device(ordinal, |device| {
        device.lost.map_or(Ok(()), Err)?;
        if MODE.get() != CU_STREAM_CAPTURE_MODE_RELAXED {
            device.captures.forbid()?;
        }
        call(device)
    })
}
