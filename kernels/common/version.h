/* The version of the portable arithmetic, which reports record. */
#ifndef SAMEBITS_COMMON_VERSION_H
#define SAMEBITS_COMMON_VERSION_H

/* Raise it with any change to a bit that the `cpu` backend gives: a coefficient, the order of a
 * sum, or where a value is rounded. docs/arithmetic.md describes the present version. */
#define SB_ARITHMETIC_VERSION 1

#endif
