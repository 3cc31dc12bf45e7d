/* The input generator. An element depends on the seed, the tensor's name and its logical index
 * alone, and has the same bits on every machine. */
#ifndef SB_CASE_INPUTS_H
#define SB_CASE_INPUTS_H

#include "harness/case/case.h"

/* Changes whenever any generated element would. */
enum { SB_GENERATOR_VERSION = 1 };

/* What SB_FILL_DEFAULT stands for in a floating-point input. */
sb_input sb_default_real_fill(const sb_tensor_facts *facts);

/* Allocates and fills one SB_INPUT tensor. Where its strides make elements share memory, they all
 * get the value of the last in logical order, or of an override of any of them, so the array is
 * what a kernel reads. False if memory ran out, or if the op's own `draw` failed. */
bool sb_generate_input(const sb_case *c, int tensor, sb_array *array);

/* Whether every input's elements are independent draws from a continuous distribution that its
 * dtype resolves (indices aside), which is what the typical-error bound assumes. */
bool sb_inputs_are_random(const sb_case *c);

#endif
