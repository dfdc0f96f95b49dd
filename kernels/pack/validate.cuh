// Checks every invariant of a heap that no kernel is using, in three launches: what holds pages,
// the pages, the totals. It trusts no record, so damage cannot make it read outside the heap.
#pragma once

#include "free.cuh"

namespace cuheap {
namespace detail {

// `core/heap/records/validate.rs` has the words for each. The host hears of the first in this
// order.
enum Flaw : u32 {
  page_kind = 1,
  slab_shape,
  span_shape,
  page_owner,
  stray_bit,
  slot_size,
  reach,
  // With none of the above, the live blocks can be listed.
  cursor_state,
  cursor_target,
  ticket_count,
  room_count,
  note_target,
  list_membership,
  stray_member,
  set_summary,
  surplus_count,
  pool_count,
  present_count,
  gate_state,
  false_verdict,
  flag_address,
};

// It starts out zeroed.
struct Audit {
  u64 flaw; // The complement of a `Flaw` above the page or class that has it; or zero.
  u64 room_classes;
  u32 free_pages;
  u32 present_pages;
  u32 rich[max_stripes][class_count];
};

// What the first launch finds out about a page. It starts out zeroed.
struct Claims {
  u32 holders; // The slabs and spans that reach it.
  u32 tickets; // The slots that cursors hold in the slab that starts here.
};

struct Audited {
  Audit *audit;
  Claims *claims;
  const Mailbox *mailbox;
};

CUHEAP_DEVICE bool require(const Audited &job, bool holds, Flaw flaw, u32 where) {
  if (!holds) post_max(&job.audit->flaw, ~(u64(flaw) << 32 | where));
  return holds;
}

// Whether a slab of that class and width has a slot, and records for all its slots.
CUHEAP_DEVICE bool can_be_slab(Layout heap, u32 size_class, u32 width) {
  const u32 capacity = slab_capacity(heap, size_class, width);
  return size_class < class_count && capacity != 0 &&
         capacity == slab_slots(heap, {PageState::slab(size_class, width, 0)});
}

constexpr u64 survey_flags = PageState::eager | PageState::watched;

CUHEAP_DEVICE bool is_known(Layout heap, PageState state) {
  if (!state.starts_slab()) return state.bits == 0 || state.bits == PageState::span;
  const u64 fresh = PageState::slab(state.size_class(), state.width(), state.owner());
  return (u32(state.bits) & ~survey_flags) == fresh && state.owner() <= heap.stripe_mask &&
         can_be_slab(heap, state.size_class(), state.width());
}

CUHEAP_DEVICE void audit_cursor(Layout heap, const Audited &job, u32 stripe, u32 size_class) {
  const Tickets tickets = {*cursor_of(heap, stripe, size_class)};
  const bool at_rest = u32(tickets.left()) <= max_grant_slots && tickets.width() <= max_slab_width;
  if (!require(job, at_rest, cursor_state, size_class) || tickets.left() <= 0) return;
  post_or(&job.audit->room_classes, bit_for(size_class));
  const u32 width = tickets.width(), capacity = slab_capacity(heap, size_class, width);
  if (!require(job, can_be_slab(heap, size_class, width), cursor_target, size_class)) return;
  const u64 fresh = PageState::slab(size_class, width, stripe);
  for (u32 left = tickets.left(); left != 0;) {
    const Slot slot = slot_of_ticket(tickets, left, capacity);
    const bool is_own = slot.page < recorded_pages(heap) &&
                        (page_use(heap, slot.page).bits & ~survey_flags) == fresh;
    if (!require(job, is_own, cursor_target, size_class)) return;
    post_add(&job.claims[slot.page].tickets, capacity - slot.index);
    left -= capacity - slot.index;
  }
}

// Called by a whole warp, for the slab or span that starts at `first`.
CUHEAP_DEVICE void audit_extent(Layout heap, const Audited &job, u32 first, PageState state) {
  const Flaw flaw = state.starts_slab() ? slab_shape : span_shape;
  const u64 bytes =
      state.starts_slab() ? state.width() * page_bytes(heap) : *span_size(heap, first);
  if (!require(job, bytes <= u64(recorded_pages(heap) - first) << heap.page_shift, flaw, first))
    return;
  for (u32 behind = lane_id(); behind < span_pages(heap, bytes); behind += warp_lanes) {
    const u32 page = first + behind;
    post_add(&job.claims[page].holders, 1u);
    const u32 slots = slab_slots(heap, state);
    const u32 shape =
        slots == 0 ? 0 : PageShape::of(slot_bytes(state.size_class()), slots, behind).bits;
    require(job, *page_shape(heap, page) == shape, flaw, first);
    if (behind == 0) continue;
    require(job, *page_state(heap, page) == 0, flaw, first);
    if (!state.starts_slab() && page % span_note_step == 0)
      require(job, *span_note(heap, page) == first, note_target, page);
  }
}

CUHEAP_DEVICE void audit_holders(Layout heap, const Audited &job) {
  for_each_used_page(heap, [&](u32 page, PageState state) {
    if (state.starts_slab() || state.starts_span()) audit_extent(heap, job, page, state);
  });
  for_each_cursor(heap,
                  [&](u32 stripe, u32 size_class) { audit_cursor(heap, job, stripe, size_class); });
}

// The bits of the word that starts at slot `first`, for the slots below `end`.
CUHEAP_DEVICE u32 slots_below(u32 first, u32 end) {
  return first < end ? low_bits<u32>(smaller(end - first, 32u)) : 0;
}

// Checks the first `words` words of a page's head or slot table. Only the first `capacity` slots
// may have bits, and all but the last `tickets` of those are issued. Returns the number of holes.
CUHEAP_DEVICE u32 audit_words(const Audited &job, u32 page, const Slab &slab, u32 words,
                              u32 slot_bytes, u32 capacity, u32 tickets) {
  u32 holes = 0;
  for (u32 first = 0; first < words * 32; first += 32) {
    const u64 word = *slab.word(first / 32);
    const u32 live = live_bits(word), issued = u32(word >> 32);
    if (!require(job,
                 ((live | issued) & ~slots_below(first, capacity)) == 0 && (live & ~issued) == 0,
                 stray_bit, page))
      break;
    require(job, issued == slots_below(first, capacity - tickets), ticket_count, page);
    holes += count_bits(hole_bits(word));
    for (u32 bits = live; bits != 0; bits &= bits - 1)
      require(job, slab.recorded_size(first + lowest_bit(bits)) <= slot_bytes, slot_size, page);
  }
  return holes;
}

// A class's set is only a hint, and may lack a slab that has room.
CUHEAP_DEVICE void audit_slab(Layout heap, const Audited &job, u32 page, PageState state,
                              u32 words) {
  const u32 size_class = state.size_class(), capacity = slab_slots(heap, state);
  const u32 holes = audit_words(job, page, slab_of(heap, page, state), words,
                                slot_bytes(size_class), capacity, job.claims[page].tickets);
  require(job, state.room() == int(holes) && holes < capacity, room_count, page);
  require(job,
          state.is_watched() ? holes == 0 && state.is_eager()
                             : is_in_set(heap, unwatched_set, page),
          list_membership, page);
  if (holes == 0) return;
  if (holes > rich_room(capacity))
    post_add(&job.audit->rich[state.owner()][size_class], state.width());
  post_or(&job.audit->room_classes, bit_for(size_class));
}

CUHEAP_DEVICE void audit_page(Layout heap, const Audited &job, u32 page) {
  const PageState state = {*page_state(heap, page)};
  if (!require(job, is_known(heap, state), page_kind, page)) return;
  const u32 holders = job.claims[page].holders;
  const bool is_present = is_in_set(heap, present_set, page);
  require(job, holders + is_in_set(heap, pool_set, page) == u32(is_present), page_owner, page);
  require(job, holders != 0 || *page_shape(heap, page) == 0, slab_shape, page);
  require(job, holders == 0 || page < heap.control->totals.value.reached, reach, page);
  // The words in the head, and then those in the slot table. There, an elastic heap clears only the
  // pairs that a slab has.
  for (u32 place = 0; place < 1u + is_present; ++place) {
    const Slab unused(heap, page, granule_bytes, place * page_granules(heap));
    const bool is_used =
        state.starts_slab() && slab_of(heap, page, state).word(0) == unused.word(0);
    u32 words = place == 0 ? 2 : page_granules(heap) / 32;
    if (place == 1 && is_elastic(heap)) words = is_used ? u32(pad(slab_words(heap, state), 1)) : 0;
    if (is_used) {
      audit_slab(heap, job, page, state, words);
    } else {
      audit_words(job, page, unused, words, 0, 0, 0);
    }
  }
}

CUHEAP_DEVICE void audit_set_word(Layout heap, const Audited &job, u32 set, u32 index) {
  const u64 bits = *PageSet(heap, set).word(index);
  if (bits == 0) return;
  const u32 last = index * 64 + highest_bit(bits);
  require(job, set != held_set && last < recorded_pages(heap), stray_member, last);
  require(job, set == unwatched_set || *PageSet(heap, set).summary(index / 64) & bit_for(index),
          set_summary, index * 64);
  if (set == pool_set) post_add(&job.audit->free_pages, count_bits(bits));
  if (set == present_set) post_add(&job.audit->present_pages, count_bits(bits));
}

CUHEAP_DEVICE void audit_pages(Layout heap, const Audited &job) {
  for (u64 page = grid_thread(); page < recorded_pages(heap); page += grid_threads())
    audit_page(heap, job, static_cast<u32>(page));
  for (u64 i = grid_thread(); i < set_count * set_words(heap); i += grid_threads())
    audit_set_word(heap, job, static_cast<u32>(i) % set_count, static_cast<u32>(i) / set_count);
}

// A verdict that is not stale must be watched over, and must rule out no room that there is.
CUHEAP_DEVICE void audit_verdicts(Layout heap, const Audited &job, bool watched) {
  for (u32 shift = granule_shift; shift <= max_align_shift; ++shift) {
    const Verdict verdict = {heap.control->verdicts[shift]};
    if (verdict.is_stale()) continue;
    bool holds = watched;
    for (u32 size_class = verdict.class_limit(); size_class < class_count; ++size_class)
      holds &=
          !(job.audit->room_classes & bit_for(size_class)) || !is_aligned(heap, size_class, shift);
    if (shift == granule_shift && verdict.longest() < job.audit->free_pages) {
      scan_runs(heap, {0, heap.pages, 1, ~0u, false}, [&](Run run) {
        holds &= run.pages <= verdict.longest();
        return !holds;
      });
    }
    require(job, holds, false_verdict, 0);
  }
}

CUHEAP_DEVICE void audit_totals(Layout heap, const Audited &job) {
  for_each_cursor(heap, [&](u32 stripe, u32 size_class) {
    const u32 surplus = *surplus_of(heap, stripe, size_class) & ~starved;
    require(job,
            surplus == idle_flag(heap, stripe, heap.control->totals.value.present) +
                           surplus_tolerating(surplus % surplus_page) +
                           job.audit->rich[stripe][size_class] * surplus_page,
            surplus_count, size_class);
  });
  if (grid_thread() != 0) return;
  const Control &control = *heap.control;
  require(job, u32(count_pages(heap).sum) == job.audit->free_pages, pool_count, 0);
  require(job, control.totals.value.present == job.audit->present_pages, present_count, 0);
  require(job, control.survey.value.lock == 0, gate_state, 0);
  require(job, control.mailbox.value == job.mailbox, flag_address, 0);
  bool watched = true;
  for (u32 stripe = 0; stripe <= heap.stripe_mask; ++stripe) {
    require(job, (*gate_part(heap, stripe) & ~gate_watched) == 0, gate_state, 0);
    watched &= (*gate_part(heap, stripe) & gate_watched) != 0;
  }
  // The scan follows the summaries, which must be sound.
  if (job.audit->flaw == 0) audit_verdicts(heap, job, watched);
}

} // namespace detail
} // namespace cuheap
