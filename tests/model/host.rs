//! What the host does to the heap.

use super::Model;
use cuheap::{DevicePtr, DeviceResult, Error};

/// The error that a pack must give, as far as the map can tell.
#[derive(Debug, PartialEq)]
enum Refusal {
    OutOfMemory(u64),
    BadRow(u64, DevicePtr),
    TooSmall(u64, u64),
}

fn refusal(error: Error) -> Refusal {
    match error {
        Error::OutOfMemory { faults, .. } => Refusal::OutOfMemory(faults.failed_requests),
        Error::BadRow { row, address, .. } => Refusal::BadRow(row, address),
        Error::TooSmall { rows, bytes, .. } => Refusal::TooSmall(rows, bytes),
        other => panic!("{other}"),
    }
}

impl Model {
    pub fn read(&self, address: DevicePtr, count: usize) {
        let expected = self.block_at(address).and_then(|(_, rest)| rest.get(..count));
        match (self.heap.read::<u8>(address, count), expected) {
            (Ok(bytes), _) => assert!(Some(&bytes[..]) == expected, "wrong bytes at {address}"),
            (Err(Error::NotLive { .. } | Error::OutOfBounds { .. }), None) => {}
            (Err(error), _) => panic!("{error}"),
        }
    }

    /// `count` is not zero.
    pub fn fill(&mut self, address: DevicePtr, value: u8, count: usize, by_pattern: bool) {
        let block =
            self.block_at(address).filter(|(_, rest)| rest.len() >= count).map(|(start, _)| start);
        let result = match by_pattern {
            true => self.heap.fill(address, value, count),
            false => self.heap.write(address, &vec![value; count]),
        };
        assert_eq!(result.is_ok(), block.is_some(), "{result:?}");
        if let Some((start, contents)) =
            block.and_then(|start| Some((start, self.live.get_mut(&start)?)))
        {
            contents.bytes[(address.0 - start.0) as usize..][..count].fill(value);
            contents.key = 0;
        }
    }

    pub fn free(&mut self, address: DevicePtr) {
        let result = self.heap.free(address);
        assert_eq!(
            result.is_ok(),
            address.is_null() || self.live.remove(&address).is_some(),
            "{result:?}"
        );
    }

    pub fn reset(&mut self) {
        self.heap.reset().unwrap();
        self.live.clear();
        self.forget_faults();
    }

    pub fn grow(&self, bytes: u64) {
        let before = self.heap.capacity();
        match self.heap.grow(bytes) {
            Ok(()) => assert!(self.heap.capacity() >= before + bytes),
            Err(Error::CannotGrow { room, .. }) => {
                assert_eq!(
                    (self.heap.capacity(), room),
                    (before, self.heap.max_capacity() - before)
                );
                assert!(bytes > room);
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn shrink_to(&self, capacity: u64) {
        let before = self.heap.capacity();
        self.heap.shrink_to(capacity).unwrap();
        assert!((capacity.min(before)..=before).contains(&self.heap.capacity()));
    }

    pub fn drain(&mut self, partial: bool) {
        self.heap.allow_partial_results(partial);
        let result = self.heap.drain().map_err(refusal);
        assert_eq!(result.as_ref().err(), self.refusal(None, partial).as_ref());
        if let Ok(blocks) = result {
            self.compare(&blocks);
            self.forget(None);
        }
    }

    /// A pointer must not be the very end of a block that is not empty, since that may be outside it.
    pub fn pack_rows(&mut self, pointers: &[DevicePtr], partial: bool, drain: bool) {
        self.heap.allow_partial_results(partial);
        let buffer = self.stream.upload(pointers).unwrap();
        let result = match drain {
            true => self.heap.drain_rows::<u8>(buffer.column(0)),
            false => self.heap.snapshot_rows::<u8>(buffer.column(0)),
        };
        let result = result.map_err(refusal);
        assert_eq!(result.as_ref().err(), self.refusal(Some(pointers), partial).as_ref());
        let Ok(rows) = result else { return };
        let (offsets, values) = self.packed(pointers, 1);
        assert_eq!((rows.offsets(), rows.addresses()), (&offsets[..], pointers));
        assert!(rows.values() == values, "the rows have the wrong bytes");
        assert_eq!(rows.validity(), validity(pointers));
        self.compare_faults(rows.faults());
        if drain {
            self.forget(Some(pointers));
        }
    }

    /// Drains into a device result whose room differs by `spare` rows and bytes from what is needed.
    pub fn drain_on_device(
        &mut self,
        column: Option<&[DevicePtr]>,
        partial: bool,
        spare: [isize; 2],
    ) {
        self.heap.allow_partial_results(partial);
        let pointers = column.map_or_else(|| self.live.keys().copied().collect(), Vec::from);
        let (offsets, values) = self.packed(&pointers, if column.is_some() { 1 } else { 16 });
        let room = [
            pointers.len().saturating_add_signed(spare[0]),
            values.len().saturating_add_signed(spare[1]),
        ];
        let mut result = DeviceResult::new(self.heap.stream(), room[0], room[1]).unwrap();
        let buffer = self.stream.upload(&pointers).unwrap();
        match column {
            Some(_) => self.heap.enqueue_drain_rows(buffer.column(0), &mut result).unwrap(),
            None => self.heap.enqueue_drain(&mut result).unwrap(),
        }

        let needed = (pointers.len() as u64, values.len() as u64);
        let short = (room[0] < pointers.len() || room[1] < values.len())
            .then_some(Refusal::TooSmall(needed.0, needed.1));
        let summary = result.summary().map_err(refusal);
        assert_eq!(summary.as_ref().err(), self.refusal(column, partial).or(short).as_ref());
        let Ok(summary) = summary else { return };
        assert_eq!((summary.rows, summary.bytes), needed);
        assert_eq!(result.offsets().to_vec().unwrap()[..offsets.len()], offsets);
        assert_eq!(result.addresses().to_vec().unwrap()[..pointers.len()], pointers);
        assert!(result.validity().to_vec().unwrap().starts_with(&validity(&pointers)));
        let untouched = vec![0; room[1] - values.len()];
        assert!(
            result.values().to_vec().unwrap() == [values, untouched].concat(),
            "the result has the wrong bytes"
        );
        self.compare_faults(summary.faults);
        self.forget(column);
    }

    fn refusal(&self, column: Option<&[DevicePtr]>, partial: bool) -> Option<Refusal> {
        if self.failed_requests != 0 && !partial {
            return Some(Refusal::OutOfMemory(self.failed_requests));
        }
        let bad =
            (0..).zip(column?).find(|&(_, &row)| !row.is_null() && self.block_at(row).is_none());
        bad.map(|(row, &address)| Refusal::BadRow(row, address))
    }

    /// The offsets and values that packing these pointers must give.
    fn packed(&self, pointers: &[DevicePtr], align: usize) -> (Vec<u64>, Vec<u8>) {
        let (mut offsets, mut values) = (vec![0], Vec::new());
        for &pointer in pointers {
            values.extend(self.block_at(pointer).map_or(&[][..], |(_, rest)| rest));
            offsets.push(values.len() as u64);
            values.resize(values.len().next_multiple_of(align), 0);
        }
        (offsets, values)
    }

    pub(super) fn forget(&mut self, column: Option<&[DevicePtr]>) {
        match column {
            Some(pointers) => {
                let blocks: Vec<_> =
                    pointers.iter().filter_map(|&row| Some(self.block_at(row)?.0)).collect();
                blocks.iter().for_each(|start| drop(self.live.remove(start)));
            }
            None => self.live.clear(),
        }
        self.forget_faults();
    }
}

pub(super) fn validity(pointers: &[DevicePtr]) -> Vec<u8> {
    let byte = |eight: &[DevicePtr]| {
        (0..).zip(eight).map(|(bit, row)| u8::from(!row.is_null()) << bit).sum()
    };
    pointers.chunks(8).map(byte).collect()
}
