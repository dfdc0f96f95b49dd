//! What kernels do to the heap.

use super::{Contents, Model, Request};
use cuheap::support::pattern::painted;
use cuheap::support::room::{Life, Pages};
use cuheap::{internals, DevicePtr, Error};
use std::collections::BTreeSet;

impl Model {
    /// One thread for each size. Gives each one's block, or null.
    pub fn allocate(&mut self, sizes: impl IntoIterator<Item = u64>) -> Vec<DevicePtr> {
        let requests: Vec<_> = sizes.into_iter().map(Request::plain).collect();
        self.serve(&requests, requests.len() as u32, [128, 1, 1])
    }

    /// `threads` threads share the requests.
    pub fn serve(&mut self, requests: &[Request], threads: u32, block: [u32; 3]) -> Vec<DevicePtr> {
        let requests = self.with_keys(requests);
        let table = self.stream.upload(&requests).unwrap();
        let grid = threads.div_ceil(block.iter().product()).max(1);
        self.launch("allocate", grid, block, &[&table, &(requests.len() as u32), &threads]);
        let served = table.to_vec().unwrap();
        served.iter().for_each(|request| self.admit(request));
        // Nothing was freed meanwhile, so room that is there now was there all along.
        let mut refused: Vec<_> =
            served.iter().filter(|r| r.kind != 0 && r.block.is_null()).copied().collect();
        refused.dedup_by_key(|request| (request.size, request.align, request.kind));
        self.audit(&refused);
        if self.heap.capacity() < self.heap.max_capacity() {
            refused.iter().take(16).for_each(|request| self.assert_no_free_run_for(request));
        }
        served.iter().map(|request| request.block).collect()
    }

    /// One thread frees each pointer, whatever it is.
    pub fn release(&mut self, pointers: &[DevicePtr]) {
        let (table, count) = (self.stream.upload(pointers).unwrap(), pointers.len() as u32);
        self.launch("release", count.div_ceil(128).max(1), 128, &[&table, &count]);
        let bad = pointers
            .iter()
            .filter(|pointer| !pointer.is_null() && self.live.remove(pointer).is_none());
        let bad = bad.count() as u64;
        self.bad_frees += bad;
        if self.heap.is_checked() {
            match self.heap.check() {
                Err(Error::Misuse { count, .. }) => assert_eq!(count, bad),
                other => assert_eq!((other, bad), (Ok(()), 0)),
            }
        }
    }

    pub fn release_all(&mut self) {
        self.release(&Vec::from_iter(self.live.keys().copied()));
    }

    /// Each request replaces the block in its cell, so threads free what others have just made. The
    /// cells start out with these live blocks, or null.
    pub fn exchange(
        &mut self,
        cells: &[DevicePtr],
        requests: &[Request],
        threads: u32,
        block: u32,
    ) {
        let kept: Vec<_> =
            cells.iter().map(|cell| self.live.get(cell).map(|old| old.bytes.clone())).collect();
        let known = |&block: &DevicePtr| match self.live.remove(&block) {
            Some(old) => Request { key: old.key, block, ..Request::plain(old.bytes.len() as u64) },
            None => Request::default(),
        };
        let mut table: Vec<_> = cells.iter().map(known).collect();
        let numbers: Vec<_> =
            (1..).zip(&table).map(|(n, old)| if old.block.is_null() { 0_u32 } else { n }).collect();
        table.extend(self.with_keys(requests));

        let (first, count) = (cells.len() as u32, table.len() as u32);
        let (table, numbers) =
            (self.stream.upload(&table).unwrap(), self.stream.upload(&numbers).unwrap());
        let errors = self.stream.zeroed::<u32>(1).unwrap();
        self.launch(
            "exchange",
            threads.div_ceil(block),
            block,
            &[&table, &first, &count, &threads, &numbers, &errors],
        );
        assert_eq!(errors.to_vec().unwrap(), [0], "blocks were damaged before they were freed");

        let table = table.to_vec().unwrap();
        let (old, new): (Vec<_>, Vec<_>) =
            numbers.to_vec().unwrap().into_iter().filter(|&n| n != 0).partition(|&n| n <= first);
        for index in old.into_iter().map(|number| number as usize - 1) {
            let Request { block, key, .. } = table[index];
            self.live.insert(block, Contents { bytes: kept[index].clone().unwrap(), key });
        }
        let survivors = new.into_iter().map(|number| &table[number as usize - 1]);
        survivors
            .chain(table.iter().filter(|request| request.block.is_null()))
            .for_each(|r| self.admit(r));
        self.audit(&table);
    }

    /// Each of these blocks is freed and at once asked for again, `rounds` times, and never refused.
    pub fn renew(&mut self, blocks: &[DevicePtr], rounds: u32, block: u32) {
        let known = |&block: &DevicePtr| {
            let old = self.live.remove(&block).unwrap();
            Request { key: old.key, block, ..Request::plain(old.bytes.len() as u64) }
        };
        let table = self.stream.upload(&blocks.iter().map(known).collect::<Vec<_>>()).unwrap();
        let (count, errors) = (blocks.len() as u32, self.stream.zeroed::<u32>(1).unwrap());
        self.launch("renew", count.div_ceil(block), block, &[&table, &count, &rounds, &errors]);
        assert_eq!(errors.to_vec().unwrap(), [0], "blocks were damaged before they were freed");
        for request in table.to_vec().unwrap() {
            assert!(!request.block.is_null(), "no room for a block that had just been freed");
            self.admit(&request);
        }
    }

    /// Rounds of allocate, paint, check and free, in which no request may fail.
    pub fn churn(&self, [grid, block]: [u32; 2], rounds: u32, [low, high]: [u32; 2]) {
        let published = self.stream.zeroed::<DevicePtr>((grid * block) as usize).unwrap();
        let errors = self.stream.zeroed::<u32>(1).unwrap();
        self.launch("churn", grid, block, &[&rounds, &low, &high, &errors, &published]);
        assert_eq!(errors.to_vec().unwrap(), [0], "blocks were null or damaged");
    }

    fn with_keys(&mut self, requests: &[Request]) -> Vec<Request> {
        let first = self.keys + 1;
        self.keys += requests.len() as u64;
        (first..).zip(requests).map(|(key, request)| Request { key, ..*request }).collect()
    }

    /// Enters a served request in the map. Its block must be aligned, in the arena, and clear of the rest.
    pub(super) fn admit(&mut self, request: &Request) {
        let &Request { size, align, key, block, kind, .. } = request;
        if block.is_null() {
            self.failed_requests += u64::from(kind != 0);
            self.failed_bytes = self.failed_bytes.saturating_add(if kind != 0 { size } else { 0 });
            return;
        }
        let (arena, _) = internals::arena(&self.heap);
        assert!(
            arena <= block && block.offset(size) <= arena.offset(self.heap.max_capacity()),
            "{request:?}"
        );
        assert_eq!(block.0 % align.max(16), 0, "{request:?}");
        if let Some((before, other)) = self.live.range(..block.offset(size.max(1))).next_back() {
            assert!(
                before.offset(other.bytes.len().max(1) as u64) <= block,
                "{request:?} overlaps {before}"
            );
        }
        self.live.insert(block, Contents { bytes: painted(size, key), key });
    }

    /// Fails if one of these requests got null though there was room for it throughout the launch.
    /// The blocks of the others may have been held at any time in it, and the rest of the map always.
    pub(super) fn audit(&self, requests: &[Request]) {
        let is_legal = |r: &&Request| r.kind == 1 || r.kind == 2 && r.align.is_power_of_two();
        let requests = Vec::from_iter(requests.iter().filter(is_legal));
        // The map knows neither which pages have memory, nor a checked heap's guards.
        let has_all_pages = self.reach() == self.heap.max_capacity();
        if !has_all_pages
            || self.heap.is_checked()
            || requests.iter().all(|request| !request.block.is_null())
        {
            return;
        }
        let pages = Pages::of(&self.heap);
        let resident =
            |block, size| pages.resident(block, size, pages.allow_wide_slabs(pages.count));
        let passing = BTreeSet::from_iter(requests.iter().map(|request| request.block));
        let staying = self.live.iter().filter(|(block, _)| !passing.contains(block));
        let mut lives =
            Vec::from_iter(staying.map(|(&block, old)| resident(block, old.bytes.len() as u64)));
        lives.extend(requests.iter().map(|&&Request { block, size, align, .. }| Life {
            align,
            allocated: [1, 2],
            freed: [1, 3],
            ..resident(block, size)
        }));
        pages.audit(&lives).unwrap();
    }

    /// For a launch that freed nothing, on a heap that lacks some of its pages.
    fn assert_no_free_run_for(&self, request: &Request) {
        let align = if request.kind == 2 { request.align } else { 1 };
        if align.is_power_of_two() && align.max(request.size) <= self.heap.capacity() {
            // A run this long has an aligned part.
            let enough = request.size.max(1) + align.saturating_sub(internals::arena(&self.heap).1);
            assert!(
                self.heap.inspect().unwrap().largest_free_run() < enough,
                "{request:?} would fit"
            );
        }
    }
}
