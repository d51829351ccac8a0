#include "broker/host/allocator.h"

#ifdef ESCROW_TCMALLOC
#include <gperftools/malloc_extension.h>
#else
#include <malloc.h>
#endif

namespace escrow::host {

void ReturnFreeMemory() {
#ifdef ESCROW_TCMALLOC
  MallocExtension::instance()->ReleaseFreeMemory();
#else
  ::malloc_trim(0);
#endif
}

}  // namespace escrow::host
