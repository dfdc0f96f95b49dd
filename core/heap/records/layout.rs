//! The mirror of `layout.cuh`: how large the allocator's records are, and where they lie.

use crate::driver::mailbox::{ANSWER_AT, MAILBOX_BYTES, QUESTION_AT};
use crate::heap::messages::{GRANULE_BYTES, PACK_THREADS};
use crate::heap::mirror::mirrors;
use crate::types::blocks::BlockInfo;
use crate::types::plain::DevicePtr;

pub const CLASS_COUNT: u64 = 55;
pub const MAX_STRIPES: u64 = 32;
pub const PAGES_PER_STRIPE: u64 = 128;
pub const POOL_SET: u64 = CLASS_COUNT;
pub const PRESENT_SET: u64 = POOL_SET + 1;
pub const SET_COUNT: u64 = POOL_SET + 4;
/// A heap has fewer.
pub const MAX_PAGES: u64 = 1 << 23;
/// It starts with the address of the mailbox.
pub const CONTROL_BYTES: u64 = 14 * 128;
/// Where its `Checks` are.
pub const CHECKS_AT: u64 = 128;
/// Where its count of the pages that have memory is.
const PRESENT_AT: u64 = 8 * 128;
const CHECKED_MODE: u32 = 1;
pub const ELASTIC_MODE: u32 = 4;
pub const STRIPE_BYTES: u64 = 1152;
pub const AUDIT_BYTES: u64 = 24 + MAX_STRIPES * CLASS_COUNT * 4;
/// For each page, for packing and validating.
pub const SCRATCH_BYTES: u64 = 16;

const LARGEST_SLOT_BYTES: u64 = 224 << 10;
const MAX_SLAB_WIDTH: u64 = 8;
const HEAD_WORDS_AT: u64 = 16;
const SHAPE_BYTES: u64 = 4;
const LINE_BYTES: u64 = 128;

/// C++ expressions, and the values that this mirror assumes for them.
pub const CONSTANTS: &[(&str, u64)] = &[
    ("class_count", CLASS_COUNT),
    ("largest_slot_bytes", LARGEST_SLOT_BYTES),
    ("max_slab_width", MAX_SLAB_WIDTH),
    ("head_words", HEAD_WORDS_AT),
    ("pool_set", POOL_SET),
    ("present_set", PRESENT_SET),
    ("set_count", SET_COUNT),
    ("pages_per_stripe", PAGES_PER_STRIPE),
    ("max_stripes", MAX_STRIPES),
    ("1ull << max_page_bits", MAX_PAGES),
    ("sizeof(Control)", CONTROL_BYTES),
    ("offsetof(Control, mailbox)", 0),
    ("offsetof(Control, totals) + offsetof(PageTotals, present)", PRESENT_AT),
    ("sizeof(Mailbox)", MAILBOX_BYTES),
    ("offsetof(Mailbox, ran_out)", 0),
    ("offsetof(Mailbox, question)", QUESTION_AT),
    ("offsetof(Mailbox, answer)", ANSWER_AT),
    ("elastic_mode", ELASTIC_MODE as u64),
    ("offsetof(Control, checks)", CHECKS_AT),
    ("checked_mode", CHECKED_MODE as u64),
    ("sizeof(Stripe)", STRIPE_BYTES),
    ("sizeof(Audit)", AUDIT_BYTES),
    ("sizeof(PageEnd)", SCRATCH_BYTES),
    ("sizeof(Claims) <= sizeof(PageEnd)", 1),
    ("sizeof(cuheap::Heap)", HANDLE_BYTES as u64),
];

/// A `cuheap::Heap` is a `Layout`, which no release may give another size.
pub const HANDLE_BYTES: usize = 88;

mirrors! {
    Layout {
        pages: u32, page_shift: u32, stripe_mask: u32, page_bytes: u32, plain_bytes: u32,
        head_slots: u32, table_sizes: u32, head_bytes: u32, table_bytes: u32, summary_words: u32,
        set_stride: u32, modes: u32,
        arena_bytes: u64, control: DevicePtr, arena: DevicePtr, heads: DevicePtr, sets: DevicePtr
    }
    Audited { audit: DevicePtr, claims: DevicePtr, mailbox: DevicePtr }
    Run { first: u32, pages: u32 }
}

/// The heads that the first `pages` use. `page_state` in `page_state.cuh` scatters their states.
fn head_count(pages: u32, stripes: u32) -> u64 {
    u64::from(pages).next_multiple_of(if stripes > 1 { 8 * u64::from(stripes) } else { 1 })
}

impl Layout {
    /// A layout whose records start at `base`, and the address of its scratch. The device works the
    /// same out from the two pointers and the first three numbers.
    pub fn place(base: DevicePtr, pages: u32, page_shift: u32, stripes: u32) -> (Self, DevicePtr) {
        let (page_bytes, count) = (1_u32 << page_shift, u64::from(pages));
        let (head_bytes, table_bytes) = (32 + (page_bytes / 512).max(16), page_bytes / 64 * 5);
        let summary_words = pages.div_ceil(256 * 64) * 4;
        let set_stride = summary_words + pages.div_ceil(256) * 4;
        let heads = (base.0 + head_count(pages, stripes) * u64::from(head_bytes))
            .next_multiple_of(LINE_BYTES);
        let control = heads + (count * SHAPE_BYTES).next_multiple_of(LINE_BYTES);
        let sets = control + CONTROL_BYTES + u64::from(stripes) * STRIPE_BYTES;
        let scratch = (sets + SET_COUNT * u64::from(set_stride) * 8).next_multiple_of(LINE_BYTES);
        let records_end = scratch + count * (SCRATCH_BYTES + u64::from(table_bytes));
        let layout = Self {
            pages,
            page_shift,
            stripe_mask: stripes - 1,
            page_bytes,
            plain_bytes: page_bytes / 2,
            head_slots: page_bytes / 1024,
            table_sizes: page_bytes / 64,
            head_bytes,
            table_bytes,
            summary_words,
            set_stride,
            modes: 0,
            arena_bytes: count << page_shift,
            control: DevicePtr(control),
            arena: DevicePtr(records_end.next_multiple_of(page_bytes.into())),
            heads: DevicePtr(heads + HEAD_WORDS_AT),
            sets: DevicePtr(sets),
        };
        (layout, DevicePtr(scratch))
    }

    pub fn is_checked(&self) -> bool {
        self.modes & CHECKED_MODE != 0
    }

    pub fn make_checked(&mut self) {
        self.modes |= CHECKED_MODE;
        self.plain_bytes = 0;
    }

    /// Where the heads of the pages below `end` start. They count downwards.
    pub fn page_heads(&self, end: u32) -> u64 {
        self.heads.0
            - HEAD_WORDS_AT
            - head_count(end, self.stripe_mask + 1) * u64::from(self.head_bytes)
    }

    pub fn present_count(&self) -> DevicePtr {
        self.control.offset(PRESENT_AT)
    }

    /// Where the slot tables of the pages below `end` start. They count downwards from the arena.
    pub fn slot_tables(&self, end: u32) -> u64 {
        self.arena.0 - u64::from(end) * u64::from(self.table_bytes)
    }

    /// Where a page set's bitmap starts, after its summary.
    pub fn set_words(&self, set: u64) -> DevicePtr {
        self.sets.offset((set * u64::from(self.set_stride) + u64::from(self.summary_words)) * 8)
    }

    /// The threads for a step that gives each page a warp.
    pub fn page_walkers(&self) -> u64 {
        u64::from(self.pages) * 32
    }

    /// The threads for flushing: a warp for each cursor, in whole thread blocks.
    pub fn flushers(&self) -> u64 {
        (self.cursors() * 32).next_multiple_of(PACK_THREADS.into())
    }

    fn cursors(&self) -> u64 {
        (u64::from(self.stripe_mask) + 1) * CLASS_COUNT
    }

    /// The slots that a slab of that shape has, unless this layout cannot have such a slab.
    pub fn slab_slots(&self, slot_bytes: u64, pages: u64) -> Option<u64> {
        let granules = slot_bytes / GRANULE_BYTES;
        let is_class = slot_bytes % GRANULE_BYTES == 0
            && (1..=LARGEST_SLOT_BYTES / GRANULE_BYTES).contains(&granules)
            && (granules <= 16 || granules >> granules.trailing_zeros() < 8);
        let widest = if self.page_shift == 16 { MAX_SLAB_WIDTH } else { 1 };
        let slots =
            (is_class && pages <= widest).then(|| (pages << self.page_shift) / slot_bytes)?;
        (1..=u64::from(self.page_bytes) / GRANULE_BYTES / granules.min(2))
            .contains(&slots)
            .then_some(slots)
    }

    /// Whether the arena holds the whole block. A kernel can overwrite any record, so the host checks.
    pub fn holds(&self, block: BlockInfo) -> bool {
        let offset = block.address.0.checked_sub(self.arena.0);
        offset
            .and_then(|offset| offset.checked_add(block.size))
            .is_some_and(|end| end <= self.arena_bytes)
    }
}
