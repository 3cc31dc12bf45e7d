/* The report's account of where and with what it was made. */
#include "harness/run/session.h"

#include "harness/case/inputs.h"
#include "harness/config.h"
#include "kernels/common/version.h"

static void add_fact(cJSON *environment, const cJSON *fact) {
    static const char prefix[] = "device.";
    if (strncmp(fact->string, prefix, sizeof prefix - 1) != 0) {
        const cJSON *taken = sb_get(environment, fact->string);
        if (taken == NULL || cJSON_IsNull(taken)) {
            sb_set_string(environment, fact->string, fact->valuestring);
        }
        return;
    }
    cJSON *devices = sb_get(environment, "devices");
    sb_set_string(devices->child ? devices->child : sb_append_object(devices),
                  fact->string + sizeof prefix - 1, fact->valuestring);
}

cJSON *sb_describe_environment(const cJSON *ready) {
    cJSON *environment = cJSON_CreateObject();
    sb_array_at(environment, "devices");
    cJSON_AddNullToObject(environment, "driver");
    cJSON_AddNullToObject(environment, "cuda");
    cJSON_AddNullToObject(environment, "cudnn");
    cJSON *versions = sb_object_at(environment, "versions");
    sb_set_string(versions, "samebits", SB_VERSION);
    sb_set_int(versions, "generator", SB_GENERATOR_VERSION);
    sb_set_int(versions, "digest", SB_DIGEST_VERSION);
    sb_set_int(versions, "arithmetic", SB_ARITHMETIC_VERSION);
    cJSON *backends = sb_array_at(environment, "backends");
    const cJSON *item;
    cJSON_ArrayForEach(item, sb_get(ready, "backends")) {
        if (sb_get_flag(item, "chosen")) {
            cJSON *backend = cJSON_Duplicate(item, true);
            cJSON_DeleteItemFromObjectCaseSensitive(backend, "chosen");
            cJSON_DeleteItemFromObjectCaseSensitive(backend, "kernels");
            cJSON_AddItemToArray(backends, backend);
        }
    }
    cJSON_ArrayForEach(item, sb_get(ready, "facts")) {
        add_fact(environment, item);
    }
    return environment;
}
