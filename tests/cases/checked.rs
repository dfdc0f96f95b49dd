//! A checked heap finds its kernels' faults, and reports none that they do not have.

use crate::harness::{assert_error, scaled, Loaded, MIB};
use crate::FAULTS;
use cuheap::support::Backend;
use cuheap::{Buffer, DevicePtr, DeviceResult, Error, Heap, HeapBuilder};
use cuheap_model::{Model, Request};

cases! {
    Nothing: [
        a_write_past_either_end_is_found_with_its_offset_and_origin,
        an_overrun_is_found_at_the_free,
        an_overrun_is_found_though_its_block_is_drained_on_the_device,
        a_label_that_is_overwritten_loses_no_block,
        a_write_to_a_freed_block_is_found,
        a_freed_block_is_held_for_a_set_count_of_frees_and_checked_as_it_goes,
        a_bad_free_says_which_kind_and_whose,
        of_many_frees_of_one_block_all_but_one_are_double,
        a_report_stops_one_drain_and_loses_nothing,
        new_blocks_are_painted_and_sizes_stay_exact,
        resizing_moves_the_guard,
        good_kernels_get_no_report,
        blocks_that_are_held_back_cause_no_null,
    ],
    OwnProcess: [a_bad_free_can_stop_its_kernel],
}

const MAKER: &str = "allocated by thread 3 of thread block 1 in `user::make`, launch 1";
/// That thread's.
const ROW: u32 = 35;

/// A heap on which 64 threads have each made a block.
struct Job {
    it: Loaded,
    rows: Buffer<DevicePtr>,
}

impl Job {
    fn new(backend: &Backend, size: u32, align: u32) -> Self {
        Self::on(backend, Heap::builder(64 * MIB).checked(), size, align)
    }

    fn on(backend: &Backend, heap: HeapBuilder, size: u32, align: u32) -> Self {
        let it =
            Loaded::of(backend, &FAULTS, heap.build(&backend.context.stream().unwrap()).unwrap());
        let rows = it.stream.zeroed(64).unwrap();
        it.launch("user::make", 2, 32, &[&rows, &size, &align]);
        Self { it, rows }
    }

    fn block(&self) -> DevicePtr {
        self.rows.to_vec().unwrap()[ROW as usize]
    }

    fn poke(&self, offset: i32) {
        self.it.launch("poke", 1, 1, &[&self.rows, &ROW, &offset]);
    }

    /// By thread 7.
    fn free(&self, offset: i32) {
        self.it.launch("drop", 1, 8, &[&self.rows, &ROW, &offset, &7_u32]);
    }

    #[track_caller]
    fn reports(&self, parts: &[&str]) {
        assert!(matches!(
            assert_error(self.it.heap.check(), parts),
            Error::Misuse { count: 1, .. }
        ));
        self.it.heap.check().unwrap();
    }
}

fn a_write_past_either_end_is_found_with_its_offset_and_origin(backend: &Backend) {
    for (size, align) in [(40, 16), (0, 16), (64, 256), (1001, 16), (300_000, 1 << 17)] {
        let job = Job::new(backend, size, align);
        assert_eq!(job.block().0 % u64::from(align), 0);
        for offset in [0, 4, 16, 31].map(|past| size as i32 + past).into_iter().chain([-1, -4, -16])
        {
            job.poke(offset);
            let block = format!("the block of {size} bytes at {}", job.block());
            job.reports(&[&format!("overrun: a write at offset {offset} of {block}, {MAKER}")]);
        }
    }
}

fn an_overrun_is_found_at_the_free(backend: &Backend) {
    let job = Job::new(backend, 40, 16);
    job.poke(40);
    job.it.launch("drop_each", 2, 32, &[&job.rows]);
    job.reports(&["overrun: a write at offset 40", MAKER]);
    assert_eq!(job.it.live_blocks(), 0);
}

fn an_overrun_is_found_though_its_block_is_drained_on_the_device(backend: &Backend) {
    let job = Job::new(backend, 40, 16);
    let mut result = DeviceResult::new(&job.it.stream, 64, 64 * 48).unwrap();
    job.poke(44);
    job.it.heap.enqueue_drain(&mut result).unwrap();
    assert_eq!(result.summary().unwrap().bytes, 64 * 48);
    job.reports(&["overrun: a write at offset 44", MAKER]);
}

fn a_label_that_is_overwritten_loses_no_block(backend: &Backend) {
    let job = Job::new(backend, 40, 16);
    job.poke(-32);
    job.reports(&["overrun: a write at offset -32 of the block of 40 bytes", "an unknown kernel"]);
    job.poke(-23);
    job.free(0);
    job.reports(&["overrun"]);
    assert_eq!(job.it.live_blocks(), 63);
}

fn a_write_to_a_freed_block_is_found(backend: &Backend) {
    for (size, offsets) in
        [(40, [0, 39, 40]), (5000, [4, 2500, 4999]), (300_000, [0, 65_535, 300_000])]
    {
        let job = Job::new(backend, size, 16);
        job.free(0);
        // Neither a count of the blocks nor later requests end the watch.
        assert_eq!(job.it.heap.stats().unwrap().live_blocks, 63);
        let others = job.it.stream.zeroed::<DevicePtr>(64).unwrap();
        job.it.launch("user::make", 1, 64, &[&others, &size, &16_u32]);
        for offset in offsets {
            job.poke(offset);
            let block = format!("the freed block of {size} bytes at {}", job.block());
            job.reports(&[&format!(
                "use after free: a write at offset {offset} of {block}, {MAKER}"
            )]);
        }
    }
}

fn a_freed_block_is_held_for_a_set_count_of_frees_and_checked_as_it_goes(backend: &Backend) {
    for (size, offset) in [(40, -16), (40, 71), (5000, 2500), (300_000, 300_000)] {
        let job = Job::new(backend, size, 16);
        let (block, others) = (job.block(), job.it.stream.zeroed::<DevicePtr>(4096).unwrap());
        let free_others = |grid: u32, threads: u32| {
            job.it.launch("user::make", grid, threads, &[&others, &8_u32, &16_u32]);
            job.it.launch("drop_each", grid, threads, &[&others]);
        };
        job.free(0);
        // This heap holds 4,096 blocks back.
        free_others(63, 65);
        job.poke(offset);
        free_others(1, 32);
        job.reports(&[&format!("offset {offset} of the freed block of {size} bytes at {block}")]);
        // So that report came from the kernel that let the block go.
        job.poke(0);
        job.it.heap.check().unwrap();
    }
}

fn a_bad_free_says_which_kind_and_whose(backend: &Backend) {
    let job = Job::new(backend, 40, 16);
    let freer = |launch| format!("thread 7 of thread block 0 in `drop`, launch {launch} freed");
    for (launch, offset) in [(2, 16), (3, -32), (4, 1)] {
        job.free(offset);
        job.reports(&[
            &format!("invalid free: {}", freer(launch)),
            &format!("at offset {offset} of the block of 40 bytes"),
            MAKER,
        ]);
    }
    job.free(1 << 30);
    job.reports(&["invalid free", "which is in no block"]);
    job.free(0);
    job.free(0);
    job.reports(&[&format!("double free: {} once more the block of 40 bytes", freer(7)), MAKER]);
    // This releases the blocks that are held back.
    job.it.heap.room_for(1).unwrap();
    job.free(0);
    job.reports(&["double free", MAKER]);
    let stats = job.it.heap.stats().unwrap();
    assert_eq!((stats.live_blocks, stats.faults.bad_frees), (63, 6));
}

fn of_many_frees_of_one_block_all_but_one_are_double(backend: &Backend) {
    let job = Job::new(backend, 400, 16);
    job.it.launch("drop", 4, 50, &[&job.rows, &ROW, &0_i32, &0_u32]);
    let Err(Error::Misuse { count, report, .. }) = job.it.heap.check() else { panic!() };
    assert_eq!((count, report.lines().count()), (199, 16));
    assert!(report.lines().all(|line| line.starts_with("double free")), "{report}");
    assert_eq!(job.it.live_blocks(), 63);
}

fn a_bad_free_can_stop_its_kernel(backend: &Backend) {
    let job = Job::on(backend, Heap::builder(MIB).stop_at_bad_free(), 40, 16);
    job.poke(40);
    job.reports(&["overrun"]);
    job.free(8);
    assert!(matches!(job.it.stream.synchronize(), Err(Error::ContextLost { .. })));
    assert_error(job.it.heap.drain(), &["invalid free: thread 7", MAKER]);
    assert!(matches!(job.it.heap.check(), Err(Error::ContextLost { .. })));
}

fn a_report_stops_one_drain_and_loses_nothing(backend: &Backend) {
    let job = Job::new(backend, 40, 16);
    job.poke(40);
    assert_error(job.it.heap.drain_rows::<u8>(job.rows.column(0)), &["overrun"]);
    assert_eq!(job.it.heap.drain_rows::<u8>(job.rows.column(0)).unwrap().values().len(), 64 * 40);
    assert_eq!(job.it.live_blocks(), 0);
}

fn new_blocks_are_painted_and_sizes_stay_exact(backend: &Backend) {
    let job = Job::new(backend, 1001, 64);
    job.free(0);
    let blocks = job.it.heap.snapshot().unwrap();
    assert!(blocks.len() == 63 && blocks.iter().all(|block| block.bytes == [0xab; 1001]));
    assert_error(job.it.heap.lookup(job.block()), &["no live block"]);
    assert_error(job.it.heap.lookup(DevicePtr(blocks.addresses()[0].0 - 1)), &["no live block"]);
    assert_eq!(job.it.heap.stats().unwrap().live_bytes, 63 * 1001);
}

fn resizing_moves_the_guard(backend: &Backend) {
    for size in [0_u32, 7, 1000, 30_000] {
        let job = Job::new(backend, 0, 16);
        job.it.launch("drop_each", 2, 32, &[&job.rows]);
        job.it.launch("reshape", 2, 32, &[&job.it.heap, &job.rows, &size]);
        let (rows, expected) = (
            job.it.heap.snapshot_rows::<u8>(job.rows.column(0)).unwrap(),
            Vec::from_iter((0..size).map(|i| i as u8)),
        );
        assert!(rows.iter().all(|row| row == Some(&expected[..])));
        assert_eq!(job.it.live_blocks(), 64);
        job.poke(size as i32);
        job.reports(&[&format!("offset {size} of the block of {size} bytes"), "`reshape`"]);
    }
}

fn checked_model(backend: &Backend, bytes: u64) -> Model {
    Model::on(
        backend,
        Heap::builder(bytes).checked().build(&backend.context.stream().unwrap()).unwrap(),
    )
}

fn good_kernels_get_no_report(backend: &Backend) {
    let mut model = checked_model(backend, scaled(backend, 1024, 8) * MIB);
    model.churn(scaled(backend, [2048, 256], [4, 96]), 8, [0, 700]);
    let requests = (0..scaled(backend, 200_000, 2000))
        .map(|i| Request { cell: i % 50, ..Request::plain(u64::from(i) * 7 % 900) });
    model.exchange(
        &[DevicePtr::NULL; 50],
        &Vec::from_iter(requests),
        scaled(backend, 20_000, 200),
        64,
    );
    model.check();
}

fn blocks_that_are_held_back_cause_no_null(backend: &Backend) {
    let mut model = checked_model(backend, MIB);
    let mut blocks = model.allocate(vec![960; 1000]);
    blocks.retain(|block| !block.is_null());
    assert_eq!(blocks.len() as u64, model.heap.capacity() / 1024);
    model.renew(&blocks, 4, 64);
    model.check();
    model.release_all();
    assert!(!model.allocate([model.heap.capacity() - 64])[0].is_null());
    model.check();
}
