//! Checks a heap's records against each other, with the kernels of `validate.cuh`.

use super::layout::{Audited, AUDIT_BYTES, SCRATCH_BYTES};
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::shared::Heap;
use crate::heap::turn::Turn;

/// For each `Flaw` from 1 on, its C++ name and its words. `#` stands for where it is.
pub const FLAWS: &[(&str, &str)] = &[
    ("page_kind", "page # is of no known kind"),
    ("slab_shape", "the slab at page # is broken"),
    ("span_shape", "the span at page # is broken"),
    ("page_owner", "page # is not exactly one of absent, free, in a slab and in a span"),
    ("stray_bit", "page # has a slot that does not exist, or was never handed out"),
    ("slot_size", "a block in page # is larger than its slot"),
    ("reach", "page # is in use, beyond where listings and searches end"),
    ("cursor_state", "a cursor of size class # is half refilled or garbled"),
    ("cursor_target", "a cursor of size class # holds slots outside its own slabs"),
    ("ticket_count", "the unused slots of page # are not those that a cursor holds"),
    ("room_count", "the count of holes in page # is wrong, or its slab was left empty"),
    ("note_target", "page # does not lead to the start of its span"),
    ("list_membership", "a search for room would overlook page #"),
    ("stray_member", "page # is in a set where it cannot be"),
    ("set_summary", "no search would find the pages from # on"),
    ("surplus_count", "the count of slabs with much room for size class # is wrong"),
    ("pool_count", "the count of free pages is wrong"),
    ("present_count", "the count of pages that have memory is wrong"),
    ("gate_state", "a request or a search for room was left unfinished"),
    ("false_verdict", "requests could be refused though there is room"),
    ("flag_address", "the heap has lost its way to tell the host of a failure"),
];

/// With any of the first so many, the live blocks cannot be listed.
pub const REGISTRY_FLAWS: usize = 7;

impl Heap {
    /// Blocks until earlier launches are done, and checks every invariant of the heap's records.
    ///
    /// # Errors
    /// [`Error::Corrupt`], which names an invariant that is broken.
    pub fn validate(&self) -> Result<()> {
        self.take_checked_turn()?.audit(usize::MAX)
    }
}

impl Turn<'_> {
    /// Fails if the records have one of the first `flaws` flaws.
    pub fn audit(&self, flaws: usize) -> Result<()> {
        let (heap, pages) = (self.heap, u64::from(self.recorded_pages()?));
        let mailbox = heap.0.mailbox.address();
        let job = Audited { audit: heap.report(), claims: heap.page_ends(), mailbox };
        // SAFETY: the report has room for an audit, and the page scratch for the claims. Both are ours
        // for the turn.
        let flaw: u64 = unsafe {
            self.stream().enqueue_fill(job.audit, 0, AUDIT_BYTES)?;
            self.stream().enqueue_fill(job.claims, 0, pages * SCRATCH_BYTES)?;
            self.enqueue(Step::AuditHolders, pages, &job)?;
            self.enqueue(Step::AuditPages, pages, &job)?;
            self.enqueue(Step::AuditTotals, 1, &job)?;
            self.stream().read_one(job.audit)?
        };
        let (kind, place) = ((!flaw >> 32) as usize, !flaw as u32);
        if flaw == 0 || kind > flaws {
            return Ok(());
        }
        let words =
            FLAWS.get(kind.wrapping_sub(1)).map_or("the check itself was disturbed", |flaw| flaw.1);
        Err(Error::Corrupt { reason: words.replace('#', &place.to_string()) })
    }
}
