/* From a job's `device` to its figures. */
#ifndef TC_HARDWARE_CATALOG_H
#define TC_HARDWARE_CATALOG_H

#include "base/session.h"
#include "hardware/device_table.h"

/* `device` is a name, "local", the path of a JSON or CSV file (FILE:NAME if it holds several), or an object
 * with the table's columns, such as {"like": "H100", "memory_gib": 40}. The device lasts as long as the
 * session. `notes`, which may be NULL, learns which part a short name meant and what was assumed. */
tc_status tc_session_device(const tc_device **out, tc_session *session, json_t *device, json_t *notes,
                            tc_error *err);
tc_status tc_session_device_named(const tc_device **out, tc_session *session, const char *name, json_t *notes,
                                  tc_error *err);

/* A new value for a job's `device` that means this device in any session: its name, or the user's figures. */
tc_status tc_session_device_key(json_t **out, tc_session *session, const tc_device *device, tc_error *err);

/* Every known device: table->devices[0] to table->devices[table->count - 1]. */
tc_status tc_session_devices(const tc_device_table **out, tc_session *session, tc_error *err);

/* What a forecast for this device should say about it; tc_session_device adds the same. */
void tc_device_caveats(const tc_device *device, json_t *notes);

/* Whether a job's `device` means this machine: "local", or "cpu" for its processor even beside a GPU. */
bool tc_is_local_name(const char *name);

#endif
