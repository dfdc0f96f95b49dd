//! The library's own kernels, from the files in `kernels/`, and the grids that they run on.

use super::messages::PACK_THREADS;
use super::records::layout::Layout;
use crate::driver::code::{Function, LaunchOptions, Loaded};
use crate::driver::context::Context;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::types::lock::lock;
use crate::types::plain::Plain;
use once_cell::sync::OnceCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Enough to fill an SM.
const BLOCKS_PER_MULTIPROCESSOR: u32 = 8;

macro_rules! steps {
    ($($file:literal { $($step:ident => $symbol:literal,)* })*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Step {
            $($($step,)*)*
        }

        /// Each file's PTX, with a NUL, and its kernels.
        const FILES: &[(&str, &[(Step, &str)])] = &[$((
            concat!(include_str!(concat!("../../kernels/ptx/", $file, ".ptx")), "\0"),
            &[$((Step::$step, $symbol),)*],
        ),)*];
    };
}

steps! {
    "pack" {
        CountBlocks => "cuheap_count_blocks",
        NumberBlocks => "cuheap_number_blocks",
        ListBlocks => "cuheap_list_blocks",
        MeasureRows => "cuheap_measure_rows",
        PlaceRows => "cuheap_place_rows",
        CopyRows => "cuheap_copy_rows",
        DrainAll => "cuheap_drain_all",
        CopyRowsWarily => "cuheap_copy_rows_warily",
        DeliverIndex => "cuheap_deliver_index",
        FreeRows => "cuheap_free_rows",
        FreeAll => "cuheap_free_all",
        Reset => "cuheap_reset",
        ClearFaults => "cuheap_clear_faults",
        FlushCursors => "cuheap_flush_cursors",
        AddPages => "cuheap_add_pages",
        RemovePages => "cuheap_remove_pages",
        Census => "cuheap_census",
        Locate => "cuheap_locate",
        FreeBlock => "cuheap_free_block",
        Describe => "cuheap_describe",
        AuditHolders => "cuheap_audit_holders",
        AuditPages => "cuheap_audit_pages",
        AuditTotals => "cuheap_audit_totals",
    }
    "allocate" {
        AllocateRows => "cuheap_allocate_rows",
        FinishUpload => "cuheap_finish_upload",
        CountRoom => "cuheap_count_room",
    }
    "fill" {
        FillRows => "cuheap_fill_rows",
        AdoptHolders => "cuheap_adopt_holders",
        AdoptBlocks => "cuheap_adopt_blocks",
        AddChecksum => "cuheap_add_checksum",
        RebaseColumn => "cuheap_rebase_column",
    }
    "check" {
        CheckBlocks => "cuheap_check_blocks",
        LetGo => "cuheap_let_go",
        FreeCheckedBlock => "cuheap_free_checked_block",
        NoteLaunch => "cuheap_note_launch",
    }
}

impl Step {
    /// The most thread blocks that it gets, of the `wanted` ones: as many as the SMs hold at once.
    fn most_blocks(self, wanted: u64, max_grid: u32) -> u64 {
        let multiprocessors = u64::from(max_grid / BLOCKS_PER_MULTIPROCESSOR);
        match self {
            Self::FreeRows => wanted,
            // SMs differ in speed, which further waves even out in a long copy.
            Self::CopyRows | Self::DrainAll => {
                6 * multiprocessors * (wanted / (1024 * multiprocessors)).clamp(1, 4)
            }
            Self::CountBlocks | Self::NumberBlocks | Self::ListBlocks => 4 * multiprocessors,
            _ => max_grid.into(),
        }
    }
}

/// Each file's functions, once they are loaded.
type Functions = Arc<[OnceCell<Vec<Function>>; FILES.len()]>;
/// Those of one life of a context.
type Slot = (u64, Functions);

/// By driver and `CUcontext`. Loading a module takes milliseconds, and the driver keeps some memory each
/// time, so it is loaded once and left to go with its context. Nothing here keeps a context alive.
static LOADED: Mutex<BTreeMap<(usize, usize), Slot>> = Mutex::new(BTreeMap::new());

pub struct Kernels {
    functions: Functions,
    pub max_grid: u32,
}

fn load(context: &Context, (ptx, kernels): (&str, &[(Step, &str)])) -> Result<Vec<Function>> {
    // SAFETY: it is PTX, and ends in a NUL.
    let module = unsafe { Loaded::from_image(context, ptx.as_ptr().cast()) }?;
    // Asking for each function now also keeps lazy loading from blocking a later launch.
    let functions = kernels.iter().map(|it| module.function(it.1)).collect::<Result<_>>()?;
    module.leave();
    Ok(functions)
}

impl Kernels {
    /// They are valid as long as the context is.
    pub fn of(context: &Context) -> Self {
        let caller = context.caller();
        let key = (std::ptr::from_ref(caller.api) as usize, caller.raw.0 as usize);
        let slot = {
            let mut loaded = lock(&LOADED);
            let (id, slot) = loaded.entry(key).or_default();
            // The handle has been given to a new context, and the old one took its module along.
            if *id != caller.id {
                (*id, *slot) = (caller.id, Arc::default());
            }
            slot.clone()
        };
        let max_grid = context.device().multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
        Self { functions: slot, max_grid }
    }

    /// A step's kernel. The first use of a file in a context blocks while the driver compiles it.
    pub fn function(&self, context: &Context, step: Step) -> Result<Function> {
        for (&file, functions) in FILES.iter().zip(self.functions.iter()) {
            if let Some(index) = file.1.iter().position(|it| it.0 == step) {
                let loaded =
                    functions.get_or_try_init(|| context.beside_captures(|| load(context, file)));
                return Ok(loaded?[index]);
            }
        }
        Err(Error::invalid("cuheap has a step with no kernel"))
    }

    /// Queues a step. `threads` is how many could be busy; every step but `FreeRows` is right on any grid.
    ///
    /// # Safety
    /// `argument` must be the step's second parameter, and all that it and `layout` point to must
    /// be alive until the step is done. No other kernel may use the heap meanwhile.
    pub unsafe fn enqueue<T: Plain>(
        &self,
        stream: &Stream,
        step: Step,
        threads: u64,
        layout: &Layout,
        argument: &T,
    ) -> Result<()> {
        let wanted = threads.div_ceil(PACK_THREADS.into()).max(1);
        let most = step.most_blocks(wanted, self.max_grid);
        // The driver refuses a grid of the largest `u32`.
        let grid = u32::try_from(wanted.min(most)).unwrap_or(u32::MAX);
        let mut arguments =
            [std::ptr::from_ref(layout).cast(), std::ptr::from_ref(argument).cast()];
        // SAFETY: as the caller promises.
        unsafe {
            self.function(stream.context(), step)?.enqueue(
                stream,
                [[grid, 1, 1], [PACK_THREADS, 1, 1]],
                LaunchOptions::default(),
                &mut arguments,
            )
        }
    }
}
