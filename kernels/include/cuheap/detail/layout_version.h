// `scripts/ptx` generates this file.
#pragma once

// The version of the records that the device headers know. It is a hash of those headers.
#define CUHEAP_LAYOUT_VERSION 466524824
