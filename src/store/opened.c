#include "store/opened.h"

#include "store/machine.h"
#include "base/files.h"
#include "base/outputs.h"

#include <time.h>
#include <unistd.h>

static tc_status open_store(void **out, tc_session *session, tc_error *err) {
    (void)session;
    tc_text path = {0};
    tc_store *store = NULL;
    tc_status status = tc_home_path(&path, TC_HOME_DATA, TC_STORE_NAME, err);
    if (status == TC_OK) {
        status = tc_store_open(&store, tc_text_string(&path), err);
    }
    tc_text_free(&path);
    *out = store;
    return status;
}

static void close_store(void *store) {
    tc_store_close(store);
}

tc_status tc_session_store(tc_store **out, tc_session *session, tc_error *err) {
    static const tc_service service = {open_store, close_store};
    return tc_session_service(out, session, &service, err);
}

static tc_status complete(json_t *record, tc_session *session, const char *kind, tc_error *err) {
    if (!json_object_get(record, "hardware")) {
        const tc_machine *machine;
        TC_TRY(tc_session_machine(&machine, session, err));
        tc_json_set_string(record, "hardware", machine->hardware.text);
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_t *unique = json_pack("[OIIi]", record, (json_int_t)now.tv_sec, (json_int_t)now.tv_nsec, getpid());
    json_t *stamps =
        json_pack("{ss ss si ss ss}", "id", tc_json_digest(unique).text, "source", kind, "version",
                  TC_RECORD_VERSION, "kind", kind, "time", tc_format_time((double)now.tv_sec).text);
    bool stamped = unique && stamps && json_object_update_missing(record, stamps) == 0;
    json_decref(unique);
    json_decref(stamps);
    return stamped ? TC_OK : tc_no_memory(err);
}

tc_status tc_session_save_record(tc_session *session, const char *kind, json_t *record, tc_error *err) {
    tc_store *store;
    TC_TRY(tc_session_store(&store, session, err));
    TC_TRY(complete(record, session, kind, err));
    tc_batch batch = {0};
    tc_status status = tc_batch_add(&batch, record, err);
    if (status == TC_OK) {
        status = tc_store_add(NULL, store, &batch, false, err);
    }
    tc_batch_free(&batch);
    return status;
}
