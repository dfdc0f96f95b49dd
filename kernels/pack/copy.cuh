// Copies the rows. The work is split by output bytes, so that a million tiny blocks and one huge
// block both fill the chip, and every store is one whole, aligned granule.
#pragma once

#include "granules.cuh"

namespace cuheap {
namespace detail {

// The first row from `row` on that ends after `position`. One must exist.
CUHEAP_DEVICE u64 row_at(const u64 *ends, u64 rows, u64 row, u64 position) {
  if (load_constant(ends + row) > position) return row;
  u64 step = 1;
  for (; row + step < rows && load_constant(ends + row + step) <= position; step *= 2) row += step;
  while ((step /= 2) != 0)
    if (row + step < rows && load_constant(ends + row + step) <= position) row += step;
  return row + 1;
}

// Fills a granule, from byte `filled` on, with the rows that follow `row`.
template <class Trust>
CUHEAP_DEVICE uint4 append_rows(Trust trust, const Job &job, u64 rows, u64 row, u64 position,
                                u64 bytes, u32 filled, uint4 granule) {
#pragma unroll 1
  while (filled < granule_bytes && position + filled < bytes) {
    if (Trust::wary && row + 1 >= rows) break;
    row = row_at(job.offsets + 1, rows, row + 1, position + filled);
    if (Trust::wary && row >= rows) break;
    const u32 end = smaller<u64>(load_constant(job.offsets + row + 1) - position, granule_bytes);
    if (Trust::wary && end <= filled) break;
    Piece piece;
    piece.read(trust, load_constant(job.sources + row) - filled, filled, end);
    granule = spliced(spliced(granule, piece.whole(), filled), {0, 0, 0, 0}, end);
    filled = end;
  }
  return granule;
}

// Thirty-two rows in the registers of a warp, one in each lane. Positions count from a tile's
// start.
class Window {
public:
  CUHEAP_DEVICE Window(const Job &job, u64 rows, u64 first_row, u64 tile) {
    const u64 row = smaller(first_row + lane_id(), rows - 1);
    const u64 start = pad(load_constant(job.offsets + row), padding(job));
    end_ = smaller<u64>(load_constant(job.offsets + row + 1) - tile, max_tile_bytes);
    origin_ = load_constant(job.sources + row) + (tile - start);
  }

  // The lane whose row covers a position that is before `end(31)`.
  CUHEAP_DEVICE u32 find(u32 position) const { return lane_that_covers(end_, position); }

  CUHEAP_DEVICE u32 end(u32 lane) const { return shuffle(all_lanes, end_, lane); }

  // Where position zero would lie on the heap, if the row reached that far.
  CUHEAP_DEVICE u64 origin(u32 lane) const { return shuffle(all_lanes, origin_, lane); }

private:
  u32 end_;
  u64 origin_;
};

// Called by a whole warp. Puts together each lane's granule at `position` in the tile, from its
// first row and mostly the start of the next. Both loads are under way at once.
template <class Trust>
CUHEAP_DEVICE uint4 gather_granule(Trust trust, const Job &job, u64 rows, u64 bytes, u64 tile,
                                   u64 first_row, const Window &window, u32 position,
                                   bool is_wanted) {
  const u32 owner = window.find(position), left = window.end(owner) - position;
  const u32 filled = is_wanted ? smaller(left, granule_bytes) : 0;
  Piece piece;
  piece.read(trust, window.origin(owner) + position, 0, filled);
  const bool is_short = filled - 1 < granule_bytes - 1;
  uint4 next = make_uint4(0, 0, 0, 0);
  bool next_fills_it = false;
  if (!job.all_blocks && any_lane(all_lanes, is_short)) {
    const u32 next_end = window.end(owner + 1);
    const u64 address = window.origin(owner + 1) + (position + filled);
    const uint4 *const start = reinterpret_cast<const uint4 *>(address);
    next_fills_it = is_short && owner + 1 < warp_lanes && next_end >= position + granule_bytes &&
                    address % granule_bytes == 0 && trust.may_load(start);
    if (next_fills_it) next = trust.load(start);
  }
  const uint4 first = piece.whole();
  if (!is_short) return first;
  if (job.all_blocks) return spliced(first, next, filled);
  const uint4 both = spliced(first, Piece::starting_with(next, filled).whole(), filled);
  return next_fills_it ? both
                       : append_rows(trust, job, rows, first_row + owner, tile + position, bytes,
                                     filled, both);
}

// Copies the granules of a tile that start from `begin` and before `end`, in the window's rows. A
// lane has one at a time: more would take registers, and more warps hide the wait better.
template <class Trust>
CUHEAP_DEVICE void copy_window(Trust trust, const Job &job, u64 rows, u64 bytes, u64 tile,
                               u64 first_row, const Window &window, u32 begin, u32 end) {
  const u32 room = smaller<u64>(bytes - tile, max_tile_bytes);
#pragma unroll 1
  for (u32 base = begin / line_bytes * line_bytes; base < end; base += warp_bytes) {
    const u32 position = base + lane_id() * granule_bytes;
    const bool is_wanted = position >= begin && position < end;
    const uint4 granule =
        gather_granule(trust, job, rows, bytes, tile, first_row, window, position, is_wanted);
    if (is_wanted) store_granule(job.values + tile + position, granule, room - position);
  }
}

// Copies the result's bytes from `from` up to `bytes`.
template <class Trust>
CUHEAP_DEVICE void copy_rows(Trust trust, const Job &job, u64 rows, u64 from, u64 bytes) {
  if (bytes == 0 || (Trust::wary && rows == 0)) return;
  const double rows_per_byte = static_cast<double>(rows) / static_cast<double>(bytes);
  for_each_tile(from, bytes, [&](u64 tile, u32 tile_end) {
    u64 row = static_cast<u64>(static_cast<double>(tile) * rows_per_byte);
    bool searches = true;
#pragma unroll 1
    for (u32 done = 0; done < tile_end;) {
      if (searches) row = find_row(job.offsets + 1, rows, tile + done, smaller(row, rows - 1));
      const Window window(job, rows, row, tile);
      u32 end = smaller(window.end(warp_lanes - 1), tile_end), rows_done = warp_lanes;
      if (Trust::wary && end <= done && searches) break;
      // The next rows reach further, unless a long run of empty ones follows.
      searches = end <= done;
      if (searches) continue;
      // The next window gets the last line if it is not whole: parts of lines are slow to store.
      const u32 whole = pad(end, padding(job)) / line_bytes * line_bytes;
      if (whole > done && whole < end && end < tile_end)
        end = whole, rows_done = window.find(whole);
      copy_window(trust, job, rows, bytes, tile, row, window, done, end);
      done = pad(end, granule_bytes - 1);
      row += rows_done;
    }
  });
}

} // namespace detail
} // namespace cuheap
