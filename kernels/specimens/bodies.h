/* The body of every stage. */
#ifndef SB_SPECIMENS_BODIES_H
#define SB_SPECIMENS_BODIES_H

#include "kernels/specimens/attention.h"
#include "kernels/specimens/contraction.h"
#include "kernels/specimens/dropout.h"
#include "kernels/specimens/index_add.h"
#include "kernels/specimens/norm.h"
#include "kernels/specimens/pool.h"
#include "kernels/specimens/reduce.h"
#include "kernels/specimens/softmax.h"

#endif
