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

CUHEAP_DEVICE uint4 merged(uint4 a, uint4 b) {
  return make_uint4(a.x | b.x, a.y | b.y, a.z | b.z, a.w | b.w);
}

// Fills a granule, from byte `filled` on, with the rows that follow `row`.
template <class Trust>
CUHEAP_DEVICE uint4 append_rows(Trust trust, const Job &job, u64 rows, u64 row, u64 position,
                                u64 bytes, u32 filled, uint4 granule) {
  while (filled < granule_bytes && position + filled < bytes) {
    if (Trust::wary && row + 1 >= rows) break;
    row = row_at(job.offsets + 1, rows, row + 1, position + filled);
    if (Trust::wary && row >= rows) break;
    const u32 end = smaller<u64>(load_constant(job.offsets + row + 1) - position, granule_bytes);
    if (Trust::wary && end <= filled) break;
    Piece piece;
    piece.read(trust, load_constant(job.sources + row) - filled, filled, end);
    granule = merged(granule, piece.bytes(filled, end));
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

// One lane's granule of the output: its first row, and mostly the start of the next.
class Granule {
public:
  // Called by a whole warp. Starts the loads.
  template <class Trust>
  CUHEAP_DEVICE void read(Trust trust, const Job &job, const Window &window, u32 position,
                          bool is_wanted) {
    owner_ = window.find(position);
    const u32 left = window.end(owner_) - position;
    first_end_ = end_ = is_wanted ? smaller(left, granule_bytes) : 0;
    first_.read(trust, window.origin(owner_) + position, 0, end_);
    const bool is_short = end_ - 1 < granule_bytes - 1 && owner_ + 1 < warp_lanes;
    if (job.all_blocks || !any_lane(all_lanes, is_short)) return;
    const u32 next_end = smaller(window.end(owner_ + 1) - position, granule_bytes);
    const u64 next = window.origin(owner_ + 1) + position + end_;
    const uint4 *const start = reinterpret_cast<const uint4 *>(next);
    if (is_short && next_end > end_ && next % granule_bytes == 0 && trust.may_load(start))
      second_ = load_granule(start), end_ = next_end, owner_ += 1;
  }

  template <class Trust>
  CUHEAP_DEVICE void write(Trust trust, const Job &job, u64 rows, u64 bytes, u64 first_row,
                           u64 position) const {
    uint4 granule = first_.bytes(0, first_end_);
    if (end_ != first_end_)
      granule = merged(granule, Piece::starting_with(second_, first_end_).bytes(first_end_, end_));
    if (!job.all_blocks)
      granule = append_rows(trust, job, rows, first_row + owner_, position, bytes, end_, granule);
    store_granule(job.values + position, granule, bytes - position);
  }

private:
  Piece first_;
  uint4 second_ = {0, 0, 0, 0};
  u32 owner_;           // The lane of the last row that it has.
  u32 first_end_, end_; // The bytes of its first row, and of both.
};

// Copies the granules of a tile that start from `begin` and before `end`, in the window's rows.
template <class Trust>
CUHEAP_DEVICE void copy_window(Trust trust, const Job &job, u64 rows, u64 bytes, u64 tile,
                               u64 first_row, const Window &window, u32 begin, u32 end) {
  for (u32 base = begin / line_bytes * line_bytes; base < end; base += copy_batch * warp_bytes) {
    Granule granules[copy_batch];
#pragma unroll
    for (u32 i = 0; i < copy_batch; ++i) {
      if (base + i * warp_bytes >= end) break;
      const u32 position = base + i * warp_bytes + lane_id() * granule_bytes;
      granules[i].read(trust, job, window, position, position >= begin && position < end);
    }
#pragma unroll
    for (u32 i = 0; i < copy_batch; ++i) {
      const u32 position = base + i * warp_bytes + lane_id() * granule_bytes;
      if (position >= end) break;
      if (position >= begin) granules[i].write(trust, job, rows, bytes, first_row, tile + position);
    }
  }
}

// Copies the result's bytes from `from` up to `bytes`.
template <class Trust>
CUHEAP_DEVICE void copy_rows(Trust trust, const Job &job, u64 rows, u64 from, u64 bytes) {
  if (bytes == 0 || (Trust::wary && rows == 0)) return;
  const double rows_per_byte = static_cast<double>(rows) / static_cast<double>(bytes);
  for_each_tile(from, bytes, [&](u64 tile, u32 tile_end) {
    u64 row = static_cast<u64>(static_cast<double>(tile) * rows_per_byte);
    for (u32 done = 0; done < tile_end;) {
      if (done == 0) row = find_row(job.offsets + 1, rows, tile, smaller(row, rows - 1));
      Window window(job, rows, row, tile);
      // The next rows do, unless a long run of empty ones follows.
      if (window.end(warp_lanes - 1) <= done) {
        row = find_row(job.offsets + 1, rows, tile + done, smaller(row, rows - 1));
        window = Window(job, rows, row, tile);
      }
      u32 end = smaller(window.end(warp_lanes - 1), tile_end), rows_done = warp_lanes;
      if (Trust::wary && end <= done) break;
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
