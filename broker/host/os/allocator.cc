#include "broker/host/os/allocator.h"

#ifdef ESCROW_TCMALLOC
#include <gperftools/malloc_extension.h>
#endif

namespace escrow::host {

void EmptyThreadCache() {
#ifdef ESCROW_TCMALLOC
  MallocExtension::instance()->MarkThreadIdle();
#endif
}

void ReturnFreeMemory() {
  EmptyThreadCache();
#ifdef ESCROW_TCMALLOC
  MallocExtension::instance()->ReleaseFreeMemory();
#endif
}

}  // namespace escrow::host
