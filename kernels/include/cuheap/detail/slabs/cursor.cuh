// Cursors hand out the slots of new slabs. Each stripe has one for each size class.
//
//   63     32  25       23  22      0
//   | tickets | width - 1 | last slab |
//
// A cursor holds a grant: slabs of one width that follow each other. It counts the slots that are
// left, up to the end of the last slab, and a draw subtracts from that. So one atomic names a slot
// that no other lane can get.
//
// The draw that takes the count below zero owns the cursor, and must end by storing a new grant or
// an empty cursor. Until then later draws push the count further down, which tells the owner how
// large the crowd is.
#pragma once

#include "room.cuh"

namespace cuheap {
namespace detail {

constexpr u32 max_grant_slots = 1u << 19; // `divide_small` must take them.

// A cursor as a draw found it.
struct Tickets {
  static constexpr u64 none = 0;
  static constexpr u64 not_drawn = 1ull << 63; // In place of a draw that was not made.

  u64 bits;

  static CUHEAP_DEVICE Tickets of(u32 slots, u32 width, u32 last_slab) {
    return {u64(slots) << 32 | (width - 1) << max_page_bits | last_slab};
  }

  CUHEAP_DEVICE int left() const { return int(bits >> 32); }
  CUHEAP_DEVICE u32 width() const { return (u32(bits) >> max_page_bits) + 1; }
  CUHEAP_DEVICE u32 last_slab() const { return u32(bits) & low_bits<u32>(max_page_bits); }
  CUHEAP_DEVICE bool was_drawn() const { return bits >> 32 != not_drawn >> 32; }
  // Whether a draw of `count` made the drawer the owner.
  CUHEAP_DEVICE bool gives_ownership(u32 count) const { return u32(left()) < count; }
};

struct Slot {
  u32 page, index;
};

// The slot of the ticket that was drawn when `left` were left.
CUHEAP_INLINE Slot slot_of_ticket(Tickets tickets, u32 left, u32 capacity) {
  const u32 slabs_after = divide_small(left - 1, capacity);
  return {tickets.last_slab() - slabs_after * tickets.width(), (slabs_after + 1) * capacity - left};
}

CUHEAP_INLINE u64 *cursor_of(const Layout &heap, u32 stripe, u32 size_class) {
  return stripe_at(heap, stripe)->cursors + size_class;
}

CUHEAP_INLINE Tickets draw_tickets(u64 *cursor, u32 count) {
  // Acquire (grant): the slabs' records, and through the pool the last stores to their memory.
  return {fetch_add<Order::acquire>(cursor, u64(0 - count) << 32)};
}

struct Draw {
  Tickets tickets;
  u32 surplus; // The stripe's.

  static CUHEAP_DEVICE Draw none() { return {{Tickets::not_drawn}, 0}; }

  // Whether a stripe that is not idle had too large a surplus.
  CUHEAP_DEVICE bool was_refused() const {
    return !tickets.was_drawn() && surplus != 0 && (surplus & idle) == 0;
  }
  // A stripe keeps the flag when it becomes idle, but it then means nothing.
  CUHEAP_DEVICE bool is_starved() const { return (surplus & (starved | idle)) == starved; }
};

// The leader of a `group` draws its tickets, if it has a class and the stripe's surplus is below
// `limit`.
template <class Peers>
CUHEAP_INLINE Draw draw_at(const Layout &heap, u32 stripe, u32 size_class, Peers group, u32 limit) {
  // All lanes load it, and so need not wait for the match that makes the group.
  const u32 surplus = size_class != no_class ? load(surplus_of(heap, stripe, size_class)) : 0;
  Draw draw = {{Tickets::not_drawn}, group.leads() ? surplus : 0};
  if (group.leads() & (size_class != no_class) & (surplus < limit))
    draw.tickets = draw_tickets(cursor_of(heap, stripe, size_class), group.count());
  return draw;
}

// The same for a leader, and without waiting for the surplus, which saves a round trip. It heeds
// that only once the cursor is empty, so it is for few lanes: those that call alone, or have left
// their own stripe.
CUHEAP_INLINE Draw draw_in_haste(const Layout &heap, u32 stripe, u32 size_class, u32 count,
                                 u32 limit) {
  u64 *const cursor = cursor_of(heap, stripe, size_class);
  const u32 surplus = load(surplus_of(heap, stripe, size_class));
  Tickets tickets = draw_tickets(cursor, count);
  if (tickets.left() == 0 && surplus >= limit) {
    store(cursor, Tickets::none);
    tickets.bits = Tickets::not_drawn;
  }
  return {tickets, surplus};
}

// Makes the slot of a lane's ticket a live block. The lane is number `rank` of `count` in its group
// that got one, and they must all meet afterwards, since one sets the bits of a word for the rest.
CUHEAP_INLINE void *redeem_ticket(const Layout &heap, u32 size_class, Tickets tickets, u32 rank,
                                  u32 count, u32 size) {
  const u32 bytes = slot_bytes(size_class),
            capacity = slab_capacity(heap, size_class, tickets.width());
  const Slot slot = slot_of_ticket(tickets, tickets.left() - rank, capacity);
  const Slab slab(heap, slot.page, bytes, capacity);
  // Counted so, the compiler can tell that a lone lane has none.
  const u32 followers = smaller(count - 1 - rank, capacity - 1 - slot.index);
  const u32 bits = slot_bits(slot.index, 1 + followers);
  if (rank == 0 || slot.index % 32 == 0)
    post_or(slab.word(slot.index / 32), as_issued(bits) | bits);
  slab.record_size(slot.index, size);
  u8 *const block = slot_start(heap, slot.page, bytes, slot.index);
  unpoison(block, size);
  return block;
}

// For a page of a slab of which no ticket has been drawn.
CUHEAP_INLINE void unformat_page(const Layout &heap, u32 page) {
  store(page_shape(heap, page), 0u);
  // The room is zero, but for a request that is about to put back what it took.
  post_and(page_state(heap, page), PageState::room_for(-1));
}

// Makes holes of the slots of a slab from `first` on, which only a cursor has had.
CUHEAP_INLINE void return_slots(const Layout &heap, Slot first, u32 capacity) {
  const Slab slab(heap, first.page, 0, capacity);
#pragma unroll 1
  for (u32 index = first.index; index < capacity; index = (index | 31) + 1)
    post_or(slab.word(index / 32), as_issued(slot_bits(index, smaller(capacity - index, 32u))));
  // Release (room): whoever takes these holes, or retires the slab, comes after these bits.
  fence();
  add_room(heap, first.page, capacity - first.index);
}

// Called together by a `team`, inside the gate. Gives up all the tickets that a cursor has left.
// Slabs that they cover whole go straight back to the pool, and the other slots become holes.
CUHEAP_INLINE void flush_cursor(const Layout &heap, Group team, u32 stripe, u32 size_class) {
  u64 *const cursor = cursor_of(heap, stripe, size_class);
  Tickets tickets = {Tickets::none};
  // A cursor that is being refilled is below zero, and stays as it is.
  // Acquire (grant): as for any draw.
  if (team.leads()) tickets.bits = fetch_signed_min<Order::acquire>(cursor, Tickets::none);
  sync_lanes(team.peers);
  tickets.bits = shuffle(team.peers, tickets.bits, team.leader());
  if (tickets.left() <= 0) return;
  const u32 capacity = slab_capacity(heap, size_class, tickets.width());
  const Slot next = slot_of_ticket(tickets, tickets.left(), capacity);
  const u32 first = next.page + (next.index != 0 ? tickets.width() : 0);
  const u32 end = tickets.last_slab() + tickets.width();
#pragma unroll 1
  for (u32 page = first + team.rank(); page < end; page += team.count()) unformat_page(heap, page);
  sync_lanes(team.peers);
  if (team.leads() && first != end) return_pages(heap, {first, end - first});
  if (team.leads() && next.index != 0) return_slots(heap, next, capacity);
}

// The same for one lane.
CUHEAP_OUTLINED void flush_alone(PassedLayout passed, u32 stripe, u32 size_class) {
  flush_cursor(passed, Group(own_lane()), stripe, size_class);
}

} // namespace detail
} // namespace cuheap
