/* The journal is always SQLite's rollback journal, which needs only file locks. WAL needs memory shared by
 * every user of the file, and no machine can tell that its own disk is not another's NFS mount. */
#include "store/store.h"

#include "base/exhaustion.h"
#include "base/files.h"
#include "store/privacy.h"

#include <errno.h>
#include <math.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { APPLICATION_ID = 0x54434442 /* "TCDB" */, WAIT_MS = 120000, PAGE_ROWS = 256 };

/* Entry N takes a store from version N to N + 1. */
static const char *const migrations[TC_STORE_VERSION] = {
    "CREATE TABLE records (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE,"
    "  kind TEXT NOT NULL COLLATE NOCASE, source TEXT COLLATE NOCASE, status TEXT NOT NULL COLLATE NOCASE,"
    "  hardware TEXT COLLATE NOCASE, device TEXT COLLATE NOCASE, framework TEXT COLLATE NOCASE,"
    "  time REAL, imported INTEGER NOT NULL, body TEXT NOT NULL);"
    "CREATE INDEX records_by_device ON records (kind, device, hardware, status);"
    "CREATE TABLE fits (subject TEXT PRIMARY KEY, body TEXT NOT NULL);"};

struct tc_store {
    char *path;
    sqlite3 *db; /* NULL until the file exists */
};

tc_status tc_store_open(tc_store **out, const char *path, tc_error *err) {
    tc_store *store = calloc(1, sizeof *store);
    /* SQLite would read a relative path that starts with "file:" as a URI. */
    if (!store || !(store->path = sqlite3_mprintf("%s%s", tc_starts_with(path, "file:") ? "./" : "", path))) {
        free(store);
        return tc_no_memory(err);
    }
    *out = store;
    return TC_OK;
}

void tc_store_close(tc_store *store) {
    if (store) {
        sqlite3_close(store->db);
        sqlite3_free(store->path);
        free(store);
    }
}

const char *tc_store_path(const tc_store *store) {
    return store->path;
}

static const char *remedy_for(int code) {
    if (code == SQLITE_IOERR_LOCK || code == SQLITE_IOERR_RDLOCK || code == SQLITE_NOLFS) {
        return "its file system offers no locks, so set TRAINCAST_HOME to a folder on one that does";
    }
    switch (code & 0xFF) {
    case SQLITE_BUSY:
        return "another process has held it for two minutes; try again when that has finished";
    case SQLITE_FULL:
    case SQLITE_IOERR:
        return "saved records are safe; check the disk's free space and your quota, then try again";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        return "it is damaged or not a store, so move it aside; sqlite3's .recover may rescue its records";
    default:
        return "check its permissions, or set TRAINCAST_HOME to a folder that you can write to";
    }
}

static tc_status failure(const tc_store *store, tc_error *err) {
    int code = sqlite3_extended_errcode(store->db);
    if (code == SQLITE_NOMEM || code == SQLITE_IOERR_NOMEM) {
        return tc_no_memory(err);
    }
    return tc_fail(err, TC_FAILED, "the store %s: %s; %s", store->path, sqlite3_errmsg(store->db),
                   remedy_for(code));
}

static tc_status execute(tc_store *store, const char *sql, tc_error *err) {
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK ? TC_OK : failure(store, err);
}

static tc_status prepare(sqlite3_stmt **out, tc_store *store, const char *sql, tc_error *err) {
    return sqlite3_prepare_v2(store->db, sql, -1, out, NULL) == SQLITE_OK ? TC_OK : failure(store, err);
}

/* `step` is what the statement's last sqlite3_step gave. */
static tc_status finish(tc_store *store, sqlite3_stmt *statement, int step, tc_error *err) {
    tc_status status = step == SQLITE_DONE || step == SQLITE_ROW ? TC_OK : failure(store, err);
    sqlite3_finalize(statement);
    return status;
}

static tc_status read_version(int *out, tc_store *store, tc_error *err) {
    sqlite3_stmt *statement;
    TC_TRY(prepare(&statement, store,
                   "SELECT user_version, application_id, EXISTS (SELECT 1 FROM sqlite_master)"
                   " FROM pragma_user_version, pragma_application_id",
                   err));
    int step = sqlite3_step(statement);
    /* Asking for a column after a failure would replace the error. */
    *out = step == SQLITE_ROW ? sqlite3_column_int(statement, 0) : 0;
    bool foreign = step == SQLITE_ROW && sqlite3_column_int(statement, 1) != APPLICATION_ID &&
                   sqlite3_column_int(statement, 2);
    TC_TRY(finish(store, statement, step, err));
    if (*out > TC_STORE_VERSION) {
        return tc_fail(err, TC_FAILED,
                       "the store %s is from a newer traincast (its version is %d, and this one reads up to "
                       "%d); upgrade traincast, or set TRAINCAST_HOME to another folder",
                       store->path, *out, TC_STORE_VERSION);
    }
    if (foreign || *out < 0) {
        return tc_fail(err, TC_FAILED, "%s is some other program's database; move it aside", store->path);
    }
    return TC_OK;
}

static tc_status connect_to(tc_store *store, int flags, tc_error *err) {
    if (store->db) {
        return TC_OK;
    }
    if (sqlite3_open_v2(store->path, &store->db, SQLITE_OPEN_READWRITE | flags, NULL) != SQLITE_OK) {
        tc_status status = failure(store, err);
        sqlite3_close(store->db);
        store->db = NULL;
        return status;
    }
    sqlite3_busy_timeout(store->db, WAIT_MS);
    return TC_OK;
}

static tc_status begin_read(bool *empty, tc_store *store, tc_error *err) {
    struct stat about;
    *empty = !store->db && stat(store->path, &about) != 0 && (errno == ENOENT || errno == ENOTDIR);
    if (*empty) {
        return TC_OK;
    }
    int version;
    TC_TRY(connect_to(store, 0, err));
    TC_TRY(read_version(&version, store, err));
    *empty = version == 0;
    return TC_OK;
}

static tc_status migrate(tc_store *store, tc_error *err) {
    int version;
    TC_TRY(read_version(&version, store, err));
    for (; version < TC_STORE_VERSION; version++) {
        char stamp[96];
        sqlite3_snprintf(sizeof stamp, stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                         APPLICATION_ID, version + 1);
        TC_TRY(execute(store, migrations[version], err));
        TC_TRY(execute(store, stamp, err));
    }
    return TC_OK;
}

/* Commits if `status` is TC_OK, and otherwise leaves the store as it was. */
static tc_status end_write(tc_store *store, tc_status status, tc_error *err) {
    status = status == TC_OK ? execute(store, "COMMIT", err) : status;
    if (status != TC_OK) {
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    }
    return status;
}

static tc_status begin_write(tc_store *store, tc_error *err) {
    int version;
    TC_TRY(tc_exhaustion_check(err));
    TC_TRY(tc_make_parents(store->path, err));
    TC_TRY(connect_to(store, SQLITE_OPEN_CREATE, err));
    TC_TRY(read_version(&version, store, err));
    /* The page size counts only for a new file. A record would leave a third of a usual page empty. */
    TC_TRY(execute(store,
                   "PRAGMA page_size = 16384; PRAGMA synchronous = EXTRA; PRAGMA cache_size = -16384;"
                   "BEGIN IMMEDIATE",
                   err));
    tc_status status = migrate(store, err);
    return status == TC_OK ? TC_OK : end_write(store, status, err);
}

tc_status tc_store_check_writable(tc_store *store, tc_error *err) {
    TC_TRY(begin_write(store, err));
    return end_write(store, TC_OK, err);
}

/* To the parameters from 1 on. */
static void bind_texts(sqlite3_stmt *statement, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sqlite3_bind_text(statement, (int)i + 1, texts[i], -1, SQLITE_STATIC);
    }
}

/* As an export shows it, so that a record is the same before and after one. */
static tc_label public_job(const char *body, const json_t *names) {
    json_t *record;
    tc_json_parse(&record, body, "", 1, NULL);
    tc_record_anonymize(record, names);
    tc_label digest = tc_json_digest(json_object_get(record, "job"));
    json_decref(record);
    return digest;
}

typedef struct {
    sqlite3_stmt *insert, *find;
    json_t *names; /* looked up at first need */
    bool imported;
    size_t added;
} adding;

static int insert_row(adding *to, const tc_row *row, const char *digest) {
    const char *texts[] = {digest,        row->kind,   row->source,    row->status,
                           row->hardware, row->device, row->framework, row->body};
    sqlite3_reset(to->insert);
    bind_texts(to->insert, texts, TC_COUNT_OF(texts));
    sqlite3_bind_double(to->insert, TC_COUNT_OF(texts) + 1, row->time);
    sqlite3_bind_int(to->insert, TC_COUNT_OF(texts) + 2, to->imported);
    int step = sqlite3_step(to->insert);
    to->added += step == SQLITE_DONE ? (size_t)sqlite3_changes(sqlite3_db_handle(to->insert)) : 0;
    return step;
}

/* Two jobs may share an id and their figures, as failures do. The later one's digest then takes in its job.
 */
static int add_row(adding *to, const tc_row *row) {
    size_t before = to->added;
    int step = insert_row(to, row, row->digest);
    if (step != SQLITE_DONE || to->added > before) {
        return step;
    }
    sqlite3_reset(to->find);
    bind_texts(to->find, &row->digest, 1);
    step = sqlite3_step(to->find);
    const char *known = step == SQLITE_ROW ? (const char *)sqlite3_column_text(to->find, 0) : NULL;
    if (!known) {
        return SQLITE_ERROR;
    }
    if (strcmp(known, row->body) == 0) {
        return SQLITE_DONE;
    }
    to->names = to->names ? to->names : tc_private_names();
    tc_label job = public_job(row->body, to->names), digest;
    if (strcmp(public_job(known, to->names).text, job.text) == 0) {
        return SQLITE_DONE;
    }
    sqlite3_snprintf(sizeof digest.text, digest.text, "%s%s", row->digest, job.text);
    return insert_row(to, row, digest.text);
}

static tc_status insert(size_t *added, tc_store *store, const tc_batch *batch, bool imported, tc_error *err) {
    adding to = {.imported = imported};
    TC_TRY(prepare(&to.insert, store,
                   "INSERT INTO records (digest, kind, source, status, hardware, device, framework, body, "
                   "time, imported) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO NOTHING",
                   err));
    tc_status status = prepare(&to.find, store, "SELECT body FROM records WHERE digest = ?", err);
    for (size_t i = 0; i < batch->count && status == TC_OK; i++) {
        status = add_row(&to, &batch->rows[i]) == SQLITE_DONE ? TC_OK : failure(store, err);
    }
    sqlite3_finalize(to.insert);
    sqlite3_finalize(to.find);
    json_decref(to.names);
    *added = to.added;
    return status == TC_OK ? tc_exhaustion_check(err) : status;
}

tc_status tc_store_add(size_t *added, tc_store *store, const tc_batch *batch, bool imported, tc_error *err) {
    size_t count = 0;
    TC_TRY(begin_write(store, err));
    TC_TRY(end_write(store, insert(&count, store, batch, imported, err), err));
    if (added) {
        *added = count;
    }
    return TC_OK;
}

/* SELECT `columns` FROM records WHERE the query holds, then `rest`, whose one parameter is ?10. */
static tc_status select_records(sqlite3_stmt **out, tc_store *store, const char *columns,
                                const tc_query *query, const char *rest, tc_error *err) {
    static const char *const names[] = {"kind", "source", "status", "hardware", "device", "framework"};
    const char *texts[] = {query->kind,     query->source, query->status,
                           query->hardware, query->device, query->framework};
    tc_text sql = {0};
    tc_text_printf(&sql, "SELECT %s FROM records WHERE %s", columns, query->made_here ? "NOT imported" : "1");
    for (size_t i = 0; i < TC_COUNT_OF(names); i++) {
        if (texts[i]) {
            tc_text_printf(&sql, " AND %s = ?%zu", names[i], i + 1);
        }
    }
    tc_text_printf(&sql, "%s%s%s", query->since != 0 ? " AND time >= ?8" : "",
                   query->before != 0 ? " AND time < ?9" : "", rest);
    tc_status status = sql.failed ? tc_no_memory(err) : prepare(out, store, sql.data, err);
    tc_text_free(&sql);
    TC_TRY(status);
    bind_texts(*out, texts, TC_COUNT_OF(texts));
    sqlite3_bind_double(*out, 8, query->since);
    sqlite3_bind_double(*out, 9, query->before);
    return TC_OK;
}

static tc_status parse_body(json_t **out, const tc_store *store, sqlite3_stmt *statement, tc_error *err) {
    const char *body = (const char *)sqlite3_column_text(statement, 0);
    *out = NULL;
    tc_status status = body ? tc_json_parse(out, body, store->path, 1, err) : tc_no_memory(err);
    /* An import only skims a model and an environment, so either may hold a key twice. */
    if (status == TC_BAD_INPUT && (*out = json_loads(body, 0, NULL))) {
        return TC_OK;
    }
    return status != TC_BAD_INPUT ? status
                                  : tc_fail(err, TC_FAILED, "the store %s holds a row that is not JSON; %s",
                                            store->path, remedy_for(SQLITE_CORRUPT));
}

/* Appends the next records after the row *last. A page at a time, so that a slow reader blocks no writer. */
static tc_status read_page(json_t *page, int64_t *last, size_t most, tc_store *store, const tc_query *query,
                           tc_error *err) {
    sqlite3_stmt *statement;
    TC_TRY(select_records(&statement, store, "body, number", query,
                          query->newest_first ? " AND number < ?10 ORDER BY number DESC"
                                              : " AND number > ?10 ORDER BY number",
                          err));
    sqlite3_bind_int64(statement, 10, *last);
    int step = SQLITE_DONE;
    while (json_array_size(page) < most && (step = sqlite3_step(statement)) == SQLITE_ROW) {
        json_t *record;
        tc_status status = parse_body(&record, store, statement, err);
        if (status != TC_OK || json_array_append_new(page, record) != 0) {
            sqlite3_finalize(statement);
            return status != TC_OK ? status : tc_no_memory(err);
        }
        *last = sqlite3_column_int64(statement, 1);
    }
    return finish(store, statement, step, err);
}

tc_status tc_store_each(tc_store *store, const tc_query *query, tc_record_visitor visit, void *user,
                        tc_error *err) {
    bool done;
    tc_status status = begin_read(&done, store, err);
    int64_t last = query->newest_first ? INT64_MAX : 0;
    for (size_t left = query->limit > 0 ? query->limit : SIZE_MAX; status == TC_OK && !done;) {
        json_t *page = json_array();
        status = read_page(page, &last, left < PAGE_ROWS ? left : PAGE_ROWS, store, query, err);
        for (size_t i = 0; i < json_array_size(page) && status == TC_OK; i++) {
            status = visit(json_array_get(page, i), user, err);
        }
        left -= json_array_size(page);
        done = json_array_size(page) < PAGE_ROWS;
        json_decref(page);
    }
    return status;
}

static tc_status gather(json_t *record, void *records, tc_error *err) {
    return json_array_append(records, record) == 0 ? TC_OK : tc_no_memory(err);
}

tc_status tc_store_find(json_t **out, tc_store *store, const tc_query *query, tc_error *err) {
    json_t *records = json_array();
    tc_status status = records ? tc_store_each(store, query, gather, records, err) : tc_no_memory(err);
    if (status != TC_OK) {
        json_decref(records);
        return status;
    }
    *out = records;
    return TC_OK;
}

tc_status tc_store_count(size_t *out, tc_store *store, const tc_query *query, tc_error *err) {
    bool empty;
    *out = 0;
    TC_TRY(begin_read(&empty, store, err));
    if (empty) {
        return TC_OK;
    }
    sqlite3_stmt *statement;
    TC_TRY(select_records(&statement, store, "count(*)", query, "", err));
    int step = sqlite3_step(statement);
    *out = step == SQLITE_ROW ? (size_t)sqlite3_column_int64(statement, 0) : 0;
    return finish(store, statement, step, err);
}

tc_status tc_store_list_fits(json_t **out, tc_store *store, tc_error *err) {
    bool empty;
    sqlite3_stmt *statement = NULL;
    TC_TRY(begin_read(&empty, store, err));
    TC_TRY(empty ? TC_OK : prepare(&statement, store, "SELECT subject FROM fits", err));
    json_t *subjects = json_object();
    int step = SQLITE_DONE;
    while (statement && (step = sqlite3_step(statement)) == SQLITE_ROW) {
        const char *subject = (const char *)sqlite3_column_text(statement, 0);
        if (!subject && sqlite3_errcode(store->db) == SQLITE_NOMEM) {
            tc_exhaustion_note();
        }
        json_object_set_new(subjects, subject, json_null());
    }
    tc_status status = finish(store, statement, step, err);
    if (status != TC_OK || !subjects) {
        json_decref(subjects);
        return status != TC_OK ? status : tc_no_memory(err);
    }
    *out = subjects;
    return TC_OK;
}

tc_status tc_store_load_fit(json_t **out, tc_store *store, const char *subject, tc_error *err) {
    bool empty;
    *out = NULL;
    TC_TRY(begin_read(&empty, store, err));
    if (empty) {
        return TC_OK;
    }
    sqlite3_stmt *statement;
    TC_TRY(prepare(&statement, store, "SELECT body FROM fits WHERE subject = ?", err));
    bind_texts(statement, &subject, 1);
    int step = sqlite3_step(statement);
    tc_status parsed = step == SQLITE_ROW ? parse_body(out, store, statement, err) : TC_OK;
    TC_TRY(finish(store, statement, step, err));
    return parsed;
}

static tc_status write_fit(tc_store *store, const char *subject, const char *body, tc_error *err) {
    sqlite3_stmt *statement;
    TC_TRY(prepare(&statement, store,
                   body ? "REPLACE INTO fits VALUES (?, ?)" : "DELETE FROM fits WHERE subject = ?", err));
    bind_texts(statement, (const char *[]){subject, body}, body ? 2 : 1);
    return finish(store, statement, sqlite3_step(statement), err);
}

tc_status tc_store_save_fit(tc_store *store, const char *subject, const json_t *fit, tc_error *err) {
    tc_text body = {0};
    if (fit) {
        tc_json_write(&body, fit, 0);
    }
    tc_status status = body.failed ? tc_no_memory(err) : begin_write(store, err);
    if (status == TC_OK) {
        status = end_write(store, write_fit(store, subject, body.data, err), err);
    }
    tc_text_free(&body);
    return status;
}
