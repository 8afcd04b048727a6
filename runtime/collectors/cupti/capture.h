#include "runtime/collectors/cuda/cupti/capture.h"
