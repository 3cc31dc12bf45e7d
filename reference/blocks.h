/* Memory for a tensor's worth of values.
 *
 * The C library gives large blocks back to the system, and faulting their pages in again for the
 * next case takes longer than filling them. So a few are kept. */
#ifndef SB_REFERENCE_BLOCKS_H
#define SB_REFERENCE_BLOCKS_H

#include <stddef.h>

/* As malloc and free, and interchangeable with them. */
void *sb_block_take(size_t bytes);
void sb_block_give(void *block);
/* memcpy, on all threads if there is much to copy. */
void *sb_block_copy(void *to, const void *from, size_t bytes);

#endif
