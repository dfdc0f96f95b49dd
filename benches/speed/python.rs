//! The drain through the Python package, by `drain.py`.

use crate::rig::Rig;
use crate::work::Work;
use cuheap::support::Fallible;
use std::process::{Command, Stdio};

/// The median microseconds for all blocks and for rows, of blocks of one size. `None` without the
/// package or a GPU.
pub fn time(rig: &Rig, work: Work) -> Fallible<Option<[f64; 2]>> {
    let found = Command::new("python3").args(["-c", "from cuheap import Heap"]).output();
    if !(rig.backend.is_gpu() && found.is_ok_and(|it| it.status.success())) {
        return Ok(None);
    }
    let numbers =
        [rig.heap_bytes(work), work.threads.into(), work.high.into()].map(|it| it.to_string());
    let run = Command::new("python3")
        .arg("benches/speed/drain.py")
        .args(numbers)
        .stderr(Stdio::inherit())
        .output()?;
    let times: Result<Vec<f64>, _> =
        String::from_utf8(run.stdout)?.lines().map(str::parse).collect();
    Ok(Some(times?.try_into().map_err(|_| format!("drain.py failed ({})", run.status))?))
}
