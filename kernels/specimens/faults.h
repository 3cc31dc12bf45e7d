/* The switches that turn a correct kernel into a specimen. specimens.json describes each fault. */
#ifndef SB_SPECIMENS_FAULTS_H
#define SB_SPECIMENS_FAULTS_H

/* Correct ways of working. A specimen and its twin have the same method. */
typedef enum {
    PLAIN,
    BUFFERED,  /* the start of a row is kept in a fixed buffer: shared memory on a GPU */
    ONLINE,    /* softmax's max and sum come from one pass */
    VECTOR,    /* aligned f32 rows are loaded four elements at a time */
    UNEVEN,    /* warps are held up at random, as cache misses and preemption hold them up */
    OWN_RANDOM /* dropout draws from SplitMix64, not Philox */
} sb_method;

typedef enum {
    HEALTHY,

    /* Geometry */
    DIM_AS_MODE,
    SQUEEZED_DIMS,
    OUTPUT_AS_PACKED,
    INPUT_AS_PACKED,
    DY_WITH_X_STRIDES,
    OFFSET_16_BITS,
    INDEX_8_BITS,
    SMALL_BUFFER,
    DROPPED_TAIL,
    FIRST_CHANNEL_ONLY,

    /* Windows */
    SWAPPED_STRIDES,
    SWAPPED_PADS,
    ZERO_PADDING,
    FLOOR_FOR_CEIL,
    EXTRA_WINDOW,
    OVERHANG_COUNTED,
    FIXED_WINDOWS,
    FLIPPED_FILTER,
    SAMPLES_OVERWRITE,

    /* Special values and arithmetic */
    NAN_SKIPPED,
    LOWEST_FINITE_START,
    UNGUARDED_INFINITY,
    LAST_TIE,
    EVERY_TIE,
    NO_MAX_SHIFT,
    LOG_OF_QUOTIENT,
    NARROW_ACCUMULATOR,
    TF32_OPERANDS,
    NARROW_EXP,
    ONE_PASS_VARIANCE,
    UNBIASED_VARIANCE,
    EPS_OUTSIDE_ROOT,
    MEAN_SUBTRACTED,
    BIASED_RUNNING_VARIANCE,
    MOMENTUM_OF_OLD,
    IGNORED_ROWS_COUNTED,
    MISSING_SCALE,

    /* Inputs and parameters */
    NO_LABELS,
    NO_DLOSS,
    NO_X_BIAS,
    NO_EPS,
    ALWAYS_TRAINING,
    NO_DILATION,
    NO_COUNT_INCLUDE_PAD,
    NO_OFFSET,
    ONEHOT_IN_Y,
    SHIFT_BY_LABEL,

    /* Attention */
    BOTTOM_RIGHT,
    HEADS_INTERLEAVED,
    LAST_HEAD_ONLY,
    NO_ROW_TERM,
    PADDED_KEYS_UNMASKED,

    /* Memory */
    OUTPUT_NOT_CLEARED,
    WORKSPACE_NOT_CLEARED,
    BETA_ZERO,
    ZEROS_NOT_WRITTEN,
    STORE_PAST_END,
    HALO_CLEARED,
    SPAN_CLEARED,
    SHORT_WORKSPACE,
    LOAD_PAST_END,
    INPUT_AS_SCRATCH,
    ADDRESS_ROUNDED_DOWN,
    BASE_ASSUMED_ALIGNED,
    NULL_INDICES,

    /* Order and timing */
    ATOMIC_ADDS,
    UNLOCKED_ADDS,
    LAST_WRITE_WINS,
    NO_BARRIER_BEFORE_READ,
    NO_BARRIER_BEFORE_REUSE,
    SPLIT_AT_PAGE,
    SPLIT_BY_BATCH,
    FALSE_PORTABLE,

    /* Launches and plans */
    DEFAULT_STREAM,
    EMPTY_GRID,
    EMPTY_RETURNS_EARLY,
    ROWS_ON_GRID_Y,
    GRID_CAPPED,
    CACHE_KEY_LACKS_DIMS,
    GLOBAL_DIVISOR,

    /* Random bits */
    UNIFORM_REACHES_ONE,
    UNIFORM_REACHES_ZERO,
    MASK_SHARED_BY_ROWS,
    MASK_IN_MEMORY_ORDER,
    SEED_FROM_CLOCK,
    FIXED_SEED,
    RATE_IN_16THS
} sb_fault;

#endif
