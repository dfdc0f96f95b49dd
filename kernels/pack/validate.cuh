// Checks every invariant of a heap that no kernel is using, in three launches: cursors, pages,
// totals. It trusts no record, so damage cannot make it read outside the heap.
#pragma once

#include "free.cuh"

namespace cuheap {
namespace detail {

// `core/heap/validate.rs` has the words for each. The host hears of the first in this order.
enum Flaw : u32 {
  layout_copy = 1,
  cursor_state,
  cursor_target,
  page_kind,
  stray_live_bit,
  slab_count,
  slot_size,
  span_shape,
  pool_membership,
  list_membership,
  set_hint,
  holder_count,
  pool_count,
  cursor_count,
};

// Starts out zeroed, and so does `promised`.
struct Audit {
  u64 flaw; // The complement of a `Flaw` above the page, class or word that has it; or zero.
  u64 holders[class_count];
  u32 free_pages[pool_parts];
  u64 active_cursors;
};

struct Audited {
  Audit *audit;
  u64 *promised; // For each page, the slots that cursors hold in it.
};

CUHEAP_DEVICE bool require(const Audited &job, bool holds, Flaw flaw, u32 where) {
  if (!holds) fetch_max<Order::relaxed>(&job.audit->flaw, ~(u64(flaw) << 32 | where));
  return holds;
}

CUHEAP_DEVICE void audit_cursor(const Layout &heap, const Audited &job, u32 size_class,
                                u32 stripe) {
  const u64 cursor = *Cursor(heap, size_class, stripe).word();
  const bool active =
      heap.control->classes[size_class].active_stripes[stripe / 64] & bit_for(stripe);
  if (!require(job, active ? is_open(cursor) : is_asleep(cursor), cursor_state, size_class) ||
      !active)
    return;
  fetch_add<Order::relaxed>(job.audit->holders + size_class, cursor_holder);
  fetch_add<Order::relaxed>(&job.audit->active_cursors, 1ull);
  const u32 capacity = slab_capacity(heap, size_class);
  for (u32 ticket = cursor_next(cursor); ticket < cursor_limit(cursor);) {
    const u32 page = cursor_page(cursor) + ticket / capacity;
    const u32 end = smaller((ticket / capacity + 1) * capacity, cursor_limit(cursor));
    if (!require(job, page < heap.pages && class_of_state(*page_state(heap, page)) == size_class,
                 cursor_target, size_class))
      return;
    fetch_add<Order::relaxed>(job.promised + page, u64(end - ticket));
    ticket = end;
  }
}

CUHEAP_DEVICE void audit_slots(const Layout &heap, const Audited &job, u32 page, u32 state) {
  const u32 size_class = class_of_state(state);
  const u32 capacity = is_slab(state) ? slab_capacity(heap, size_class) : 0;
  u32 live = 0;
  for (u32 first = 0; first < heap.granules; first += 32) {
    for (u32 bits = *live_word(heap, page, first); bits != 0; bits &= bits - 1, ++live) {
      const u32 slot = first + lowest_bit(bits);
      if (!require(job, slot < capacity, stray_live_bit, page)) return;
      require(job, recorded_slot_size(heap, page, size_class, slot) <= slot_bytes(size_class),
              slot_size, page);
    }
  }
  if (!is_slab(state)) return;
  const u32 room = room_of(state);
  require(job,
          room < capacity && resume_of(state) < capacity &&
              live + job.promised[page] + room == capacity,
          slab_count, page);
  require(job, (room != 0) == ((state & state_listed) != 0), list_membership, page);
  if (room != 0) fetch_add<Order::relaxed>(job.audit->holders + size_class, slab_holder);
}

CUHEAP_DEVICE bool is_present(const Layout &heap, u32 page) {
  return *PageSet(heap, present_set).leaf(page / 64) & bit_for(page);
}

// The pages of the span that starts at `head`, or zero if no sound one does.
CUHEAP_DEVICE u32 audited_span_pages(const Layout &heap, u32 head) {
  if (head >= heap.pages || !is_present(heap, head) || *page_state(heap, head) != state_span_head)
    return 0;
  const u64 size = *span_size(heap, head);
  return size <= u64(heap.pages - head) << heap.page_shift ? span_pages(heap, size) : 0;
}

CUHEAP_DEVICE void audit_page(const Layout &heap, const Audited &job, u32 page) {
  const u32 state = *page_state(heap, page);
  if (!is_present(heap, page)) {
    if (!require(job, state == state_free, page_kind, page)) return;
  } else if (state == state_span_head || is_span_tail(state)) {
    // Each page vouches for the next, so the whole span is checked.
    const u32 distance = state & state_number, pages = audited_span_pages(heap, page - distance);
    require(job,
            distance < pages && (distance != 0) == is_span_tail(state) &&
                (distance + 1 == pages ||
                 *page_state(heap, page + 1) == (state_span_tail | (distance + 1))),
            span_shape, page);
  } else if (state == state_free) {
    fetch_add<Order::relaxed>(job.audit->free_pages + page / 64 % pool_parts, 1u);
  } else if (!require(job,
                      is_slab(state) &&
                          slot_bytes(class_of_state(state)) <= largest_slot_bytes(heap),
                      page_kind, page)) {
    return;
  }
  audit_slots(heap, job, page, state);
}

// One leaf word of one set must hold the pages whose states say so, and be hinted at. The pool's
// must hold no others.
CUHEAP_DEVICE void audit_set_word(const Layout &heap, const Audited &job, u32 set, u32 word) {
  u64 expected = 0;
  for (u32 page = word * 64; page < smaller(word * 64 + 64, heap.pages); ++page) {
    const u32 state = *page_state(heap, page);
    if (set == pool_set ? state == state_free : class_of_state(state) == set && room_of(state) != 0)
      expected |= bit_for(page);
  }
  expected &= *PageSet(heap, present_set).leaf(word);
  const PageSet pages(heap, set);
  const u64 wrong = (*pages.leaf(word) ^ expected) & (set == pool_set ? ~0ull : expected);
  if (wrong != 0) {
    require(job, false, set == pool_set ? pool_membership : list_membership,
            word * 64 + lowest_bit(wrong));
  } else if (expected != 0) {
    require(job, (*pages.middle(word) & bit_for(word)) && (*pages.top(word) & bit_for(word / 64)),
            set_hint, word * 64);
  }
}

CUHEAP_DEVICE void audit_pages(const Layout &heap, const Audited &job) {
  for (u64 page = grid_thread(); page < heap.pages; page += grid_threads())
    audit_page(heap, job, static_cast<u32>(page));
  for (u64 i = grid_thread(); i < (pool_set + 1) * leaf_words(heap); i += grid_threads())
    audit_set_word(heap, job, static_cast<u32>(i) % (pool_set + 1),
                   static_cast<u32>(i) / (pool_set + 1));
}

CUHEAP_DEVICE void audit_totals(const Layout &heap, const Audited &job) {
  if (grid_thread() != 0) return;
  const Control &control = *heap.control;
  for (u32 i = 0; i < sizeof(Layout); ++i)
    require(job,
            reinterpret_cast<const u8 *>(&control.layout.value)[i] ==
                reinterpret_cast<const u8 *>(&heap)[i],
            layout_copy, 0);
  for (u32 size_class = 0; size_class < class_count; ++size_class) {
    const u64 holders = control.classes[size_class].holders;
    require(job,
            holders == job.audit->holders[size_class] &&
                (holders == 0 || (control.held_classes.value & bit_for(size_class))),
            holder_count, size_class);
  }
  for (u32 part = 0; part < pool_parts; ++part) {
    const u64 pool = control.pool[part].value;
    require(job, free_pages(pool) == job.audit->free_pages[part] && (pool & pool_frozen) == 0,
            pool_count, 0);
  }
  require(job, control.active_cursors.value == job.audit->active_cursors, cursor_count, 0);
}

} // namespace detail
} // namespace cuheap
