/* Structs that are read from and written as JSON by a table of their members.
 *
 * A struct is made by sb_schema_new and owns all that its members point to. A member that is
 * absent from the JSON has its type's empty value, and a member with that value is not written.
 *
 * Reading never fails. What the table does not know, or knows with another type, is kept in the
 * struct's `other` and written out again, so a stored file loses nothing on its way through. */
#ifndef SB_BASE_SCHEMA_H
#define SB_BASE_SCHEMA_H

#include "harness/base/tree.h"

/* A string member is never NULL. While it is absent it is this empty string. */
extern const char sb_absent[];

static inline bool sb_given(const char *text) {
    return text != NULL && text != sb_absent;
}

/* These replace a string member with a copy. NULL or sb_absent makes it absent. */
void sb_assign(const char **member, const char *text);
__attribute__((format(printf, 2, 3))) void sb_assign_format(const char **member, const char *format,
                                                            ...);

/* In the types below, `given` tells a zero or an empty list from an absent member. */
typedef struct {
    bool given;
    int64_t value;
} sb_optional;

static inline sb_optional sb_some(int64_t value) {
    return (sb_optional){true, value};
}

typedef struct {
    bool given;
    uint32_t bits;
} sb_name_set;

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define SB_LIST(type)                                                                              \
    struct {                                                                                       \
        bool given;                                                                                \
        size_t count;                                                                              \
        type *items;                                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

typedef SB_LIST(int64_t) sb_numbers;
typedef SB_LIST(const char *) sb_strings;

/* Goes through a list: SB_EACH(const sb_finding *, finding, result->findings) { ... } */
#define SB_EACH(type, name, list)                                                                  \
    for (size_t name##_index = 0, name##_goes_on = 1;                                              \
         name##_goes_on && name##_index < (list).count; name##_index++)                            \
        for (type name = (name##_goes_on = 0, (list).items[name##_index]); !name##_goes_on;        \
             name##_goes_on = 1)

void sb_assign_numbers(sb_numbers *list, const int64_t *values, size_t count);
/* Adds a copy. */
void sb_strings_add(sb_strings *list, const char *text);
bool sb_strings_have(const sb_strings *list, const char *text);
/* Whether `text` equals one of the globs, or matches one. */
bool sb_strings_match(const sb_strings *globs, const char *text);
void sb_strings_free(sb_strings *list);

typedef enum {
    SB_AS_STRING,        /* const char * */
    SB_AS_INT,           /* int64_t; empty at 0 */
    SB_AS_OPTIONAL,      /* sb_optional */
    SB_AS_FLAG,          /* bool; empty at false */
    SB_AS_OPTIONAL_FLAG, /* sb_optional, with the value 0 or 1 */
    SB_AS_REAL,          /* double; empty at NaN. An infinity is written as null */
    SB_AS_MEASURE,       /* the same, written to four significant digits */
    /* An enum, whose `names` begin with "" and end with NULL. It is empty at 0, and an unknown name
     * is read as the place of the NULL. */
    SB_AS_ENUM,
    SB_AS_SET,     /* sb_name_set, with bit i for names[i]; a list of names */
    SB_AS_NUMBERS, /* sb_numbers */
    SB_AS_STRINGS, /* sb_strings */
    SB_AS_JSON,    /* cJSON *, for what has no fixed form; empty at NULL */
    SB_AS_OBJECT,  /* a struct within this one; empty if all its members are */
    SB_AS_POINTER, /* a pointer to a struct; empty at NULL */
    SB_AS_LIST,    /* SB_LIST(T *) */
    /* SB_LIST(T *), as an object. T's first member is the key. The value is an object of the other
     * members, or the second member alone if that has no name. */
    SB_AS_MAP
} sb_member_type;

typedef struct sb_schema sb_schema;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order suits the tables */
typedef struct {
    const char *key;
    size_t offset;
    sb_member_type type;
    const sb_schema *schema;  /* of the struct or structs that it holds */
    const char *const *names; /* of an enum or a set */
    bool always;              /* it is written even when it is empty */
} sb_member;

/* A struct that has a schema begins with the member `cJSON *other`. */
struct sb_schema {
    size_t size;
    const sb_member *members;
    size_t count; /* at most 64 */
};

/* A member whose key is its name in C. */
#define SB_MEMBER(owner, name, ...)                                                                \
    { #name, offsetof(owner, name), __VA_ARGS__ }

#define SB_SCHEMA(owner, members)                                                                  \
    { sizeof(owner), members, SB_COUNT(members) }

/* The place of the member with this key, among those from `first` on; or else the count of members.
 * The search starts at `likely`, since members are written in the table's order. */
size_t sb_member_place(const sb_schema *schema, size_t first, size_t likely, const char *key);

/* A struct with every member empty. */
__attribute__((returns_nonnull)) void *sb_schema_new(const sb_schema *schema);
/* Appends one to an SB_LIST(T *), and returns it. */
__attribute__((returns_nonnull)) void *sb_schema_append(const sb_schema *schema, void *list);
/* The same for a struct that exists already. The list takes it over. */
void sb_schema_add(void *list, void *item);
/* Anything but an object gives an empty struct. */
__attribute__((returns_nonnull)) void *sb_schema_read(const sb_schema *schema, const cJSON *json);
__attribute__((returns_nonnull)) cJSON *sb_schema_write(const sb_schema *schema, const void *item);
/* The copy's measures are rounded as they would be in a file. */
__attribute__((returns_nonnull)) void *sb_schema_copy(const sb_schema *schema, const void *item);
/* The item may be NULL. */
void sb_schema_free(const sb_schema *schema, void *item);
/* Frees an SB_LIST(T *) with its items, and leaves it empty. */
void sb_schema_free_list(const sb_schema *schema, void *list);

#endif
