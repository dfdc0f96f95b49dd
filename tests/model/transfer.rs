//! The host's other ways in and out: its own blocks, uploads, several columns, and images.

use super::host::validity;
use super::{Model, Request};
use cuheap::support::pattern::painted;
use cuheap::{DevicePtr, DeviceRows, Error, Heap, HostRows, Image, Outcome};

impl Model {
    pub fn allocate_on_host(&mut self, size: u64, align: u64) -> Option<DevicePtr> {
        match self.heap.allocate_aligned(size, align) {
            Ok(block) => {
                self.keys += 1;
                self.admit(&Request { key: self.keys, block, ..Request::aligned(size, align) });
                self.heap.write(block, &self.live[&block].bytes).unwrap();
                Some(block)
            }
            Err(Error::NoRoom { rows: 1, bytes, .. }) if bytes == size => {
                self.audit(&[Request::aligned(size, align)]);
                None
            }
            Err(error) => panic!("{error}"),
        }
    }

    /// Gives the column, unless the heap had no room. `skipped` bytes come before the first row's.
    pub fn upload(
        &mut self,
        sizes: &[Option<u64>],
        skipped: u8,
        from_device: bool,
    ) -> Option<Vec<DevicePtr>> {
        let (mut values, mut offsets) = (vec![0; skipped.into()], vec![skipped.into()]);
        let first_key = self.keys + 1;
        for size in sizes {
            self.keys += 1;
            // As in Arrow, a null row may have values.
            values.extend(painted(size.unwrap_or(self.keys % 3), self.keys));
            offsets.push(values.len() as u64);
        }
        let stale = Vec::from_iter(sizes.iter().map(|size| DevicePtr(size.is_some().into())));
        let (column, bits) = (self.stream.upload(&stale).unwrap(), validity(&stale));
        let done = if from_device {
            let [values, bits] = [values, bits].map(|it| self.stream.upload(&it).unwrap());
            let (offsets, outcome) =
                (self.stream.upload(&offsets).unwrap(), self.stream.zeroed::<Outcome>(1).unwrap());
            let rows = DeviceRows::new(&values, &offsets, 1).with_validity(&bits);
            self.heap.enqueue_upload(rows, column.column(0), &outcome).unwrap();
            outcome.to_vec().unwrap()[0].summary(&self.heap).map(drop)
        } else {
            self.heap
                .upload(HostRows::new(&values, &offsets).with_validity(&bits), column.column(0))
        };
        let blocks = column.to_vec().unwrap();
        if let Err(error) = done {
            assert!(matches!(error, Error::NoRoom { .. }), "{error}");
            assert!(blocks.iter().all(|block| block.is_null()));
            return None;
        }
        for ((key, &size), &block) in (first_key..).zip(sizes).zip(&blocks) {
            assert_eq!(size.is_none(), block.is_null());
            size.into_iter()
                .for_each(|size| self.admit(&Request { key, block, ..Request::plain(size) }));
        }
        Some(blocks)
    }

    /// Drains two columns together. The second one's rows end `cut` bytes early, or late if it is negative.
    pub fn drain_two(&mut self, first: &[DevicePtr], second: &[DevicePtr], cut: i8) {
        let rest = |&row: &DevicePtr| self.block_at(row).map(|it| it.1);
        let length =
            |row| rest(row).map_or(0, <[u8]>::len).saturating_add_signed(-isize::from(cut));
        let lengths = Vec::from_iter(second.iter().map(length));
        let [a, b] = [first, second].map(|it| self.stream.upload(it).unwrap());
        let on_device = self.stream.upload(&lengths).unwrap();
        let columns = (a.column(0), b.column(0).with_lengths(on_device.lengths::<usize>(0), 1));
        let is_sound = first.iter().chain(second).all(|row| row.is_null() || rest(row).is_some())
            && (cut >= 0 || second.is_empty());
        match self.heap.pack(columns).allow_partial().to_host::<u8, u8>() {
            Ok((a, b)) if is_sound => {
                assert!(
                    a.iter().eq(first.iter().map(rest)),
                    "the first column has the wrong bytes"
                );
                let shortened =
                    second.iter().zip(lengths).map(|(row, length)| Some(&rest(row)?[..length]));
                assert!(b.iter().eq(shortened), "the second column has the wrong bytes");
                self.forget_rows(&[first, second].concat());
            }
            Err(Error::BadRow { .. } | Error::LongRow { .. }) if !is_sound => {}
            other => panic!("{other:?}"),
        }
    }

    pub fn discard(&mut self, rows: &[DevicePtr]) {
        let is_sound = rows.iter().all(|&row| row.is_null() || self.block_at(row).is_some());
        match self.heap.pack(self.stream.upload(rows).unwrap().column(0)).discard() {
            Ok(()) if is_sound => self.forget_rows(rows),
            Err(Error::BadRow { .. }) if !is_sound => {}
            other => panic!("{other:?}"),
        }
    }

    /// As many blocks as the heap promises must fit, if those are at most `most`. It frees them again.
    pub fn fill_promised_room(&mut self, size: u64, most: u64) {
        let count = self.heap.room_for(size).unwrap();
        if count <= most {
            let blocks = self.allocate(vec![size; count as usize]);
            assert!(
                !blocks.contains(&DevicePtr::NULL),
                "not all {count} blocks of {size} bytes fit"
            );
            self.release(&blocks);
        }
    }

    /// The image and a heap that is restored from it must have the map's blocks, and that heap must work.
    pub fn save_and_restore(&self) {
        let addresses = Vec::from_iter(self.live.keys().copied());
        let (root, mut bytes) = (self.stream.upload(&addresses).unwrap(), Vec::new());
        self.heap.allow_partial_results(true);
        self.heap.save().root(&root).to_writer(&mut bytes).unwrap();
        let expected = || self.live.values().map(|it| &it.bytes[..]);
        let image = Image::read(&bytes[..]).unwrap();
        assert!(image
            .blocks()
            .map(|it| (it.address, it.bytes))
            .eq(addresses.iter().copied().zip(expected())));

        let mut restored = Heap::restore(&self.stream).anywhere().read(&bytes[..]).unwrap();
        let column = restored.take_root::<DevicePtr>(0).unwrap();
        restored.rebase(column.column(0)).unwrap();
        let heap = restored.heap();
        assert_eq!(
            (heap.max_capacity(), heap.is_checked()),
            (self.heap.max_capacity(), self.heap.is_checked())
        );
        assert!(heap.capacity() >= self.heap.capacity());
        heap.validate().unwrap();
        let more = heap.allocate(40).inspect(|&block| heap.fill(block, 0_u8, 40).unwrap());
        assert!(heap.drain_rows::<u8>(column.column(0)).unwrap().iter().eq(expected().map(Some)));
        heap.validate().unwrap();
        assert_eq!(heap.stats().unwrap().live_blocks, more.iter().len() as u64);
    }

    /// For a pack that leaves the faults standing.
    fn forget_rows(&mut self, rows: &[DevicePtr]) {
        let faults = (self.failed_requests, self.failed_bytes, self.bad_frees);
        self.forget(Some(rows));
        (self.failed_requests, self.failed_bytes, self.bad_frees) = faults;
    }
}
