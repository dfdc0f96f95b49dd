// What a heap's kernels and the host tell each other while those run.
#pragma once

#include "layout.cuh"

namespace cuheap {
namespace detail {

// It lies in mapped host memory, which outlasts a crash.
struct Mailbox {
  u32 ran_out; // Set when a request fails.
  u32 unused;
  // An elastic heap's. Each has the number of a question above a count of pages: those that the
  // heap needs in all, and those that have memory. Only the host writes the answer.
  u64 question, answer;
};

// A kernel waits this long for an answer, and a stop in a debugger counts as only the second.
constexpr u32 patience_nanoseconds = 4'000'000'000, longest_nap_nanoseconds = 1'000'000;

// Asks the host to give the first `needed` pages memory, and tells how many have some. Only one
// lane may ask at a time. Once the host has let a question go unanswered, nobody waits until it
// answers.
CUHEAP_INLINE u32 ask_for_pages(const Layout &heap, u32 needed) {
  Mailbox &box = *heap.control->mailbox.value;
  const u32 last = u32(hear_host(&box.question) >> 32);
  u64 answer = hear_host(&box.answer);
  if (u32(answer) < needed && answer >> 32 == last) {
    tell_host(&box.question, u64(last + 1) << 32 | needed);
#pragma unroll 1
    for (u32 waited = 0, now = nap(); answer >> 32 == last && waited < patience_nanoseconds;) {
      const u32 before = now;
      now = nap();
      waited += smaller(now - before, longest_nap_nanoseconds);
      answer = hear_host(&box.answer);
    }
  }
  return smaller(u32(answer), heap.pages);
}

} // namespace detail
} // namespace cuheap
