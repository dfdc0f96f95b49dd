//! Sequences of operations on a model. Any values make a valid sequence, so shrinkers and fuzzers can
//! change them freely.

use super::resizing::Way;
use super::{Model, Request};
use cuheap::{internals, DevicePtr, Heap};

/// Small, so that they run out often. They have one, two and four stripes, and sets of several words.
/// The first is not: it has wide slabs, and is never filled. The second is checked. Of the last two,
/// one is growable and one elastic.
pub const HEAP_SIZES: [u64; 8] =
    [32 << 20, 1_000_000, 64 << 10, 300_007, 2_000_003, 4_000_000, 6_000_000, 6_000_000];

#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Size {
    Small(u8),
    Any(u16),
    /// Within a byte of the boundary of a size class, or of a span.
    Edge(u8, u8),
    /// So many 256ths of the heap.
    Share(u8),
    /// Just below a large power of two, or just above it.
    Huge(u8, i8),
}

/// `count` neighbouring lanes that ask for the same thing.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub struct Ask {
    pub size: Size,
    pub align_shift: Option<u8>,
    pub count: u8,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Pointer {
    Null,
    /// A run of live blocks, in address order: the first, the step, and how many more.
    Live(u16, u8, u8),
    /// Some bytes after a live block's start. It may be inside it, in another, or in none.
    Near(u16, u16),
    Foreign(u16),
}

#[derive(Clone, Debug)]
#[cfg_attr(fuzzing, derive(arbitrary::Arbitrary))]
pub enum Op {
    Allocate {
        asks: Vec<Ask>,
        threads: u8,
    },
    Exchange {
        cells: Vec<Pointer>,
        asks: Vec<Ask>,
        threads: u8,
    },
    Release(Vec<Pointer>),
    Change {
        blocks: Vec<Pointer>,
        way: Way,
        asks: Vec<Ask>,
    },
    Push {
        lengths: Vec<u8>,
        capacity: u8,
    },
    Read(Pointer, u16),
    Fill {
        at: Pointer,
        value: u8,
        count: u16,
        by_pattern: bool,
    },
    Free(Pointer),
    Rows {
        column: Vec<Pointer>,
        partial: bool,
        drain: bool,
    },
    OnDevice {
        column: Option<Vec<Pointer>>,
        partial: bool,
        spare: [i8; 2],
    },
    Drain {
        partial: bool,
    },
    HostAllocate(Ask),
    Upload {
        /// Those that ask for an alignment are null rows.
        asks: Vec<Ask>,
        skipped: u8,
        from_device: bool,
    },
    DrainTwo {
        first: Vec<Pointer>,
        second: Vec<Pointer>,
        cut: i8,
    },
    Discard(Vec<Pointer>),
    FillRoom(Ask),
    SaveAndRestore,
    Reset,
    SwitchStream,
    /// By, or to, so many 256ths of the largest capacity.
    Grow(u8),
    ShrinkTo(u8),
}

/// Bounds the time that one operation takes.
const MAX_LANES: usize = 600;
/// Every byte is compared, so no more than this may be live.
const MAX_BYTES: u64 = 6_000_000;

/// The size of each class's slots, and then of the first spans of large pages.
pub fn boundaries() -> impl Iterator<Item = u64> {
    let doubling = (8..18).flat_map(|shift| (5..=8).map(move |quarters| quarters << (shift - 2)));
    (1..=16).map(|granules| granules * 16).chain(doubling)
}

impl Model {
    /// On one of `HEAP_SIZES`.
    pub fn for_sequences(backend: &cuheap::support::Backend, heap: usize) -> Self {
        match HEAP_SIZES[heap] {
            bytes if heap + 1 == HEAP_SIZES.len() => Self::elastic(backend, bytes),
            bytes if heap + 2 == HEAP_SIZES.len() => Self::growable(backend, 0, bytes),
            bytes if heap == 1 => {
                let stream = backend.context.stream().unwrap();
                Self::on(backend, Heap::builder(bytes).checked().build(&stream).unwrap())
            }
            bytes => Self::new(backend, bytes),
        }
    }

    /// Forgets any earlier sequence. A heap that can grow is left with an eighth of its room.
    pub fn restart(&mut self) {
        self.stream = self.heap.stream().clone();
        self.reset();
        self.shrink_to(0);
        self.grow(self.heap.max_capacity() / 8);
    }

    pub fn apply(&mut self, op: &Op) {
        match *op {
            Op::Allocate { ref asks, threads } => {
                let requests = self.requests(asks);
                let threads = if threads == 0 { requests.len() as u32 } else { threads.into() };
                let blocks = self.serve(&requests, threads, [96, 1, 1]);
                // With nothing freed, a request that failed among others must also fail alone.
                if let Some(refused) = blocks.iter().rposition(|block| block.is_null()) {
                    assert_eq!(
                        self.serve(&requests[refused..=refused], 1, [1; 3]),
                        [DevicePtr::NULL]
                    );
                }
            }
            Op::Exchange { ref cells, ref asks, threads } => {
                let mut cells = self.pointers(cells);
                cells.retain(|cell| self.live.contains_key(cell));
                cells.sort();
                cells.dedup();
                cells.extend([DevicePtr::NULL; 3]);
                let mut requests = self.requests(asks);
                (0..)
                    .zip(&mut requests)
                    .for_each(|(i, request)| request.cell = i * 7 % cells.len() as u32);
                self.exchange(&cells, &requests, u32::from(threads) + 1, 40);
            }
            Op::Release(ref pointers) => self.release(&self.pointers(pointers)),
            // The map does not know how much room a checked block has.
            Op::Change { .. } | Op::Push { .. } if self.heap.is_checked() => {}
            Op::Change { ref blocks, way, ref asks } => {
                let mut blocks = self.pointers(blocks);
                // Another lane's new block could appear at any other aligned address.
                blocks.retain(|at| at.is_null() || at.0 % 16 != 0 || self.live.contains_key(at));
                blocks.sort();
                blocks.dedup();
                let changes = blocks.into_iter().zip(self.requests(asks));
                self.change(&Vec::from_iter(changes.map(|(at, request)| (way, at, request.size))));
            }
            Op::Push { ref lengths, capacity } => {
                let lengths = lengths.iter().take(MAX_LANES).map(|&length| length.into());
                self.push(&Vec::from_iter(lengths), capacity.into());
            }
            Op::Read(at, count) => self.read(self.pointer(at), count.into()),
            Op::Fill { at, value, count, by_pattern } => {
                self.fill(self.pointer(at), value, usize::from(count) + 1, by_pattern)
            }
            Op::Free(at) => self.free(self.pointer(at)),
            Op::Rows { ref column, partial, drain } => {
                self.pack_rows(&self.column(column), partial, drain)
            }
            Op::OnDevice { ref column, partial, spare } => {
                let column = column.as_ref().map(|column| self.column(column));
                self.drain_on_device(column.as_deref(), partial, spare.map(isize::from));
            }
            Op::Drain { partial } => self.drain(partial),
            Op::HostAllocate(ask) => {
                for Request { size, align, .. } in self.requests(&[Ask { count: 0, ..ask }]) {
                    self.allocate_on_host(size, align.max(1));
                }
            }
            Op::Upload { ref asks, skipped, from_device } => {
                let (mut requests, mut bytes) = (self.requests(asks), 0_u64);
                requests.retain(|request| {
                    bytes = bytes.saturating_add(request.size);
                    bytes <= 2 * self.heap.capacity().min(MAX_BYTES)
                });
                let sizes = requests.iter().map(|it| Some(it.size).filter(|_| it.align == 0));
                self.upload(&Vec::from_iter(sizes), skipped, from_device);
            }
            Op::DrainTwo { ref first, ref second, cut } => {
                self.drain_two(&self.column(first), &self.column(second), cut)
            }
            Op::Discard(ref column) => self.discard(&self.column(column)),
            Op::FillRoom(ask) => {
                for Request { size, .. } in self.requests(&[Ask { count: 0, ..ask }]) {
                    self.fill_promised_room(size, (MAX_BYTES / size.max(1)).min(MAX_LANES as u64));
                }
            }
            Op::SaveAndRestore => self.save_and_restore(),
            Op::Grow(share) => self.grow(self.heap.max_capacity() * u64::from(share) / 256),
            Op::ShrinkTo(share) => {
                self.shrink_to(self.heap.max_capacity() * u64::from(share) / 256)
            }
            Op::Reset => self.reset(),
            Op::SwitchStream => self.stream = self.stream.context().stream().unwrap(),
        }
    }

    fn requests(&self, asks: &[Ask]) -> Vec<Request> {
        let lanes = |ask: &Ask| {
            let size = match ask.size {
                Size::Small(size) => size.into(),
                Size::Any(size) => size.into(),
                Size::Edge(edge, side) => {
                    boundaries().nth(usize::from(edge) % 56).unwrap() + u64::from(side % 3) - 1
                }
                Size::Share(share) => self.reach() * (u64::from(share) + 1) / 256,
                Size::Huge(shift, by) => {
                    (1_u64 << (31 + shift % 33) << 1).wrapping_add_signed(by.into())
                }
            };
            let request = ask
                .align_shift
                .map_or(Request::plain(size), |shift| Request::aligned(size, 1 << (shift % 23)));
            std::iter::repeat_n(request, usize::from(ask.count) + 1)
        };
        let mut bytes: u64 = self.live.values().map(|block| block.bytes.len() as u64).sum();
        let is_cheap = |request: &Request| {
            let may_be_large = self.reach() > MAX_BYTES && request.size <= self.reach();
            let is_cheap = !may_be_large || bytes + request.size <= MAX_BYTES;
            bytes += if may_be_large && is_cheap { request.size } else { 0 };
            is_cheap
        };
        asks.iter().flat_map(lanes).take(MAX_LANES).filter(is_cheap).collect()
    }

    fn pointers(&self, pointers: &[Pointer]) -> Vec<DevicePtr> {
        let (arena, _) = internals::arena(&self.heap);
        let live: Vec<_> = self.live.keys().copied().collect();
        let nth = |index: usize| if live.is_empty() { arena } else { live[index % live.len()] };
        let expand = |pointer: &Pointer| match *pointer {
            Pointer::Null => vec![DevicePtr::NULL],
            Pointer::Live(first, step, more) => (0..=usize::from(more))
                .map(|i| nth(usize::from(first) + i * usize::from(step % 4)))
                .collect(),
            Pointer::Near(index, bytes) => vec![nth(index.into()).offset(bytes.into())],
            Pointer::Foreign(bytes @ ..0x8000) => vec![DevicePtr(arena.0 - 1 - u64::from(bytes))],
            Pointer::Foreign(bytes) => {
                vec![arena.offset(self.heap.max_capacity() + u64::from(bytes) - 0x8000)]
            }
        };
        pointers.iter().flat_map(expand).take(MAX_LANES).collect()
    }

    fn pointer(&self, pointer: Pointer) -> DevicePtr {
        self.pointers(&[pointer])[0]
    }

    fn column(&self, pointers: &[Pointer]) -> Vec<DevicePtr> {
        let (mut column, mut bytes) = (self.pointers(pointers), 0);
        column.retain(|&row| {
            let block = self.block_at(row);
            bytes += block.map_or(0, |(_, rest)| rest.len() as u64);
            // One large block in every row would be slow.
            bytes <= 2 * self.heap.capacity().min(MAX_BYTES)
        });
        column
    }
}
