// A graph whose vertices and edges are all blocks, linked by plain pointers.
#include "../../support/kernels/pattern.cuh"

struct Vertex;

// The edges that one launch added. Their targets follow it.
struct Edges {
  Edges *earlier;
  u32 launch, count;

  __device__ Vertex **targets() { return reinterpret_cast<Vertex **>(this + 1); }
};

struct Vertex {
  u64 weight;
  Edges *latest;
};

// `checkpoint.rs` mirrors it.
struct Graph {
  u64 vertices, seed, launches;

  __device__ u64 random(u64 vertex, u64 launch, u64 index) const {
    return mix(mix(seed) + (vertex << 16 | launch << 8 | index));
  }
  __device__ u64 weight(u64 vertex) const { return random(vertex, 255, 0) % 1000; }
  __device__ u32 degree(u64 vertex, u32 launch) const { return random(vertex, launch, 255) % 8; }
  __device__ u64 target(u64 vertex, u32 launch, u32 edge) const {
    return random(vertex, launch, edge) % vertices;
  }
};

extern "C" __global__ void add_vertices(Graph graph, Vertex **vertices) {
  const u32 v = thread_index();
  if (v >= graph.vertices) return;
  vertices[v] = static_cast<Vertex *>(malloc(sizeof(Vertex)));
  if (vertices[v] != nullptr) *vertices[v] = {graph.weight(v), nullptr};
}

extern "C" __global__ void add_edges(Graph graph, Vertex **vertices, u32 launch) {
  const u32 v = thread_index();
  if (v >= graph.vertices || vertices[v] == nullptr || graph.degree(v, launch) == 0) return;
  const u32 count = graph.degree(v, launch);
  Edges *const edges = static_cast<Edges *>(malloc(sizeof(Edges) + count * sizeof(Vertex *)));
  if (edges == nullptr) return;
  *edges = {vertices[v]->latest, launch, count};
  for (u32 i = 0; i < count; ++i) edges->targets()[i] = vertices[graph.target(v, launch, i)];
  vertices[v]->latest = edges;
}

// Follows every pointer, and compares every byte with what the seed makes. The totals are the
// edges, the weights of their targets, and the vertices that are wrong.
extern "C" __global__ void walk(Graph graph, Vertex *const *vertices, u64 *totals) {
  const u32 v = thread_index();
  if (v >= graph.vertices) return;
  u64 count = 0, sum = 0;
  bool is_right = vertices[v] != nullptr && vertices[v]->weight == graph.weight(v);
  Edges *edges = is_right ? vertices[v]->latest : nullptr;
  for (u32 launch = graph.launches; is_right && launch-- != 0;) {
    if (graph.degree(v, launch) == 0) continue;
    is_right =
        edges != nullptr && edges->launch == launch && edges->count == graph.degree(v, launch);
    for (u32 i = 0; is_right && i < edges->count; ++i) {
      const Vertex *const target = edges->targets()[i];
      is_right = target != nullptr && target == vertices[graph.target(v, launch, i)];
      if (is_right) count += 1, sum += target->weight;
    }
    if (is_right) edges = edges->earlier;
  }
  atomicAdd(totals, count);
  atomicAdd(totals + 1, sum);
  if (!is_right || edges != nullptr) atomicAdd(totals + 2, 1ull);
}
