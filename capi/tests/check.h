// Ends a test program at its first failure, and says where.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0 : (printf("%s:%d: not %s\n", __FILE__, __LINE__, #condition), exit(1)))

#define CUDA(call) EXPECT((call) == cudaSuccess)
