/* A script is a list of cuDNN and CUDA calls, held as data. The backend makes its calls by playing
 * a script and writes a reproducer by printing the same script, so the two cannot differ.
 *
 * A script remembers its first failure and ignores what is added afterwards. So code that builds
 * one reads straight down, and looks at the status only before it uses a result. */
#ifndef SB_CUDNN_SCRIPT_H
#define SB_CUDNN_SCRIPT_H

#include "kernels/cudnn/api.h"

#include <samebits/plugin.h>
#include <stdbool.h>

typedef enum {
    SB_SETUP, /* made as soon as it is added; it has no stream and no addresses */
    SB_FIRST, /* once, before the first reset or run */
    SB_RESET,
    SB_RUN
} sb_phase;

/* Somewhere for a call to leave a descriptor, an address or a size. */
typedef struct sb_variable {
    struct sb_variable *next;
    char name[40];
    const char *type;
    union {
        void *pointer;
        int64_t integer;
    };
    sb_function destroy; /* after each run for a variable of SB_RUN, or else with the script */
    sb_phase phase;
    bool sizes_workspace; /* a reproducer must stop if it gets a larger value */
} sb_variable;

typedef enum {
    SB_ARG_INTEGER,
    SB_ARG_UNSIGNED,
    SB_ARG_REAL,
    SB_ARG_HOST, /* a host pointer: NULL, or a result's place in a script that is never printed */
    SB_ARG_VALUE,
    SB_ARG_ADDRESS,
    SB_ARG_ARRAY,
    SB_ARG_HANDLE,
    SB_ARG_STREAM,
    SB_ARG_DATA,
    SB_ARG_WORKSPACE
} sb_arg_kind;

/* How an array's elements are stored. An enum is an int. */
typedef enum { SB_BOOLS, SB_INTS, SB_INT64S, SB_FLOATS, SB_DOUBLES, SB_POINTERS } sb_storage;

typedef struct sb_arg {
    sb_arg_kind kind;
    sb_storage storage; /* of an array */
    const char *text;   /* an enum's name, a tensor's name, or an array's element type */
    int64_t integer;    /* the value, a tensor's index, an offset in bytes, or an array's length */
    double real;
    void *pointer; /* the host pointer, or room for an array's elements */
    sb_variable *variable;
    const struct sb_arg *items;
} sb_arg;

enum { SB_MAX_ARGS = 19 };

typedef struct sb_step {
    struct sb_step *next;
    sb_phase phase;
    sb_function function;
    int count;
    sb_arg args[];
} sb_step;

typedef struct sb_script {
    sb_status status;
    sb_message why;
    sb_phase phase; /* of the calls and variables added next */
    uint64_t workspace_bytes;

    struct sb_script *base; /* a shared script whose set-up comes before this one's */
    sb_step *steps;
    sb_step **last_step;
    sb_variable *variables; /* the newest first */
    struct sb_block *blocks;
    int references;
    bool started;
    sb_variable spare; /* handed out when memory has run out */
} sb_script;

/* A script in SB_SETUP, or NULL if memory ran out. It holds a reference to `base`, if any. */
sb_script *sb_script_new(sb_script *base);
sb_script *sb_script_hold(sb_script *script);
/* Drops a reference. The last one destroys what the script's variables hold. NULL is allowed. */
void sb_script_release(sb_script *script);

/* Zeroed memory that is freed with the script. NULL, and a failure, if there is none. */
void *sb_script_allocate(sb_script *script, size_t size);

/* Records a failure, unless there is one already. */
__attribute__((format(printf, 3, 4))) void sb_script_fail(sb_script *script, sb_status status,
                                                          const char *format, ...);
#define SB_DECLINE(script, ...) sb_script_fail(script, SB_UNSUPPORTED, __VA_ARGS__)

/* Adds a call: SB_CALL(script, cudnnSetStream, SB_HANDLE, SB_STREAM). */
void sb_script_add(sb_script *script, sb_function function, const sb_arg *args, int count);
#define SB_ARGS(...)                                                                               \
    (const sb_arg[]){__VA_ARGS__}, (int)(sizeof((const sb_arg[]){__VA_ARGS__}) / sizeof(sb_arg))
#define SB_CALL(script, function, ...) sb_script_add(script, SB_FN_##function, SB_ARGS(__VA_ARGS__))

/* Makes the calls of SB_RESET or SB_RUN, on the call's stream. A failure's message has the call,
 * its status and cuDNN's own explanation. */
sb_status sb_script_play(sb_script *script, sb_phase phase, const sb_call *call, sb_message *why);

/* Takes cuDNN's explanation of its last failure, as one line, and clears it. */
void sb_cudnn_take_error(sb_message *error);

/* Arguments. */

#define SB_INT(value) ((sb_arg){.kind = SB_ARG_INTEGER, .integer = (int64_t)(value)})
#define SB_UNSIGNED(value) ((sb_arg){.kind = SB_ARG_UNSIGNED, .integer = (int64_t)(value)})
#define SB_ENUM(name) ((sb_arg){.kind = SB_ARG_INTEGER, .integer = (name), .text = #name})
#define SB_REAL(value) ((sb_arg){.kind = SB_ARG_REAL, .real = (value)})
#define SB_POINTER(address) ((sb_arg){.kind = SB_ARG_HOST, .pointer = (address)})
#define SB_NULL SB_POINTER(NULL)
#define SB_ADDRESS(arg) ((sb_arg){.kind = SB_ARG_ADDRESS, .variable = (arg).variable})
/* The address `bytes` past the one that a variable holds. */
#define SB_PAST(arg, bytes)                                                                        \
    ((sb_arg){.kind = SB_ARG_VALUE, .variable = (arg).variable, .integer = (bytes)})
#define SB_HANDLE ((sb_arg){.kind = SB_ARG_HANDLE})
#define SB_STREAM ((sb_arg){.kind = SB_ARG_STREAM})

/* A new variable of the C type `type`, named `name` followed by `suffix`. */
sb_arg sb_declare(sb_script *script, const char *type, const char *name, const char *suffix,
                  sb_function destructor);

/* Declares and creates a legacy descriptor: SB_CREATE(script, Tensor, "x") gives `x_desc`. */
sb_arg sb_create(sb_script *script, const char *type, const char *name, sb_function create,
                 sb_function destructor);
#define SB_CREATE(script, Kind, name)                                                              \
    sb_create(script, "cudnn" #Kind "Descriptor_t", name, SB_FN_cudnnCreate##Kind##Descriptor,     \
              SB_FN_cudnnDestroy##Kind##Descriptor)

/* An array of the C type `type`. The items are copied. */
sb_arg sb_array_of(sb_script *script, sb_storage storage, const char *type, const sb_arg *items,
                   int count);
/* An array of int or int64_t, with at most SB_MAX_RANK items. */
sb_arg sb_integers(sb_script *script, sb_storage storage, const int64_t *values, int count);
/* The address of a real, as cuDNN wants alpha and beta: a double for f64 tensors, else a float. */
sb_arg sb_scalar(sb_script *script, sb_dtype dtype, double real);

/* Declines a workspace that would not fit beside the tensors of a huge case. */
void sb_limit_workspace(sb_script *script, uint64_t bytes);

/* A 256-byte aligned part of the workspace. `bytes` is an integer, or a variable already set. */
sb_arg sb_reserve(sb_script *script, sb_arg bytes);

#endif
