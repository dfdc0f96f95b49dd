// The search for a point's neighbours, among points that are sorted by the cell of a grid.
#pragma once

// The grid covers the unit cube, and its cells are at least as wide as the radius.
struct Grid {
  const float4 *points;
  const unsigned *cell_starts; // One more than there are cells.
  unsigned count;
  unsigned side; // Cells along an edge.
  float radius_squared;
  unsigned padding;
};

// Calls `visit(j)` for each other point within the radius of point `i`, in rising order. A point's
// `w` holds the number of its cell.
template <class Visit>
__device__ void for_each_neighbour(const Grid &grid, unsigned i, Visit visit) {
  const float4 p = grid.points[i];
  const int cell = static_cast<int>(p.w), side = grid.side;
  const int x = cell % side, y = cell / side % side, z = cell / side / side;
  for (int k = max(z - 1, 0); k <= min(z + 1, side - 1); ++k) {
    for (int j = max(y - 1, 0); j <= min(y + 1, side - 1); ++j) {
      // Three cells along x are one range of points.
      const unsigned *const line = grid.cell_starts + (k * side + j) * side;
      const unsigned end = line[min(x + 2, side)];
      for (unsigned other = line[max(x - 1, 0)]; other < end; ++other) {
        const float4 q = __ldg(grid.points + other);
        const float dx = p.x - q.x, dy = p.y - q.y, dz = p.z - q.z;
        // Written out, so that every compiler rounds alike.
        if (fmaf(dz, dz, fmaf(dy, dy, dx * dx)) <= grid.radius_squared && other != i) visit(other);
      }
    }
  }
}
