#include "learn/learned.h"

#include "store/machine.h"
#include "estimate/scenario.h"
#include "store/opened.h"
#include "base/exhaustion.h"
#include "base/notes.h"
#include "learn/samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct loaded_fit {
    tc_subject subject;
    tc_fit fit;
    struct loaded_fit *next;
} loaded_fit;

/* Read afresh for each request, as another process may have run `fit`. */
typedef struct {
    unsigned long request_number;
    json_t *subjects; /* those in the store */
    loaded_fit *fits;
    bool warned;
} learned;

static bool is_keras(tc_framework framework) {
    return framework == TC_KERAS || framework == TC_TENSORFLOW;
}

tc_subject tc_subject_of(const char *part, const char *name, tc_framework framework) {
    tc_subject subject;
    snprintf(subject.text, sizeof subject.text, "%s:%s:%s", is_keras(framework) ? "keras" : "pytorch", part,
             name);
    return subject;
}

static tc_status open_keras_calibration(void **out, tc_session *session, tc_error *err) {
    static const char name[] = "cpu-keras-calibration.json";
    const tc_calibration *usual;
    json_t *file;
    TC_TRY(tc_session_calibration(&usual, session, err));
    TC_TRY(tc_json_read_data(&file, name, err));
    tc_calibration changed = *usual;
    tc_status status = tc_calibration_apply(&changed, file, name, err);
    json_decref(file);
    TC_TRY(status);
    if (!(*out = malloc(sizeof changed))) {
        return tc_no_memory(err);
    }
    memcpy(*out, &changed, sizeof changed);
    return TC_OK;
}

tc_status tc_shipped_calibration(const tc_calibration **out, tc_session *session, const tc_device *device,
                                 tc_framework framework, tc_error *err) {
    static const tc_service keras_service = {open_keras_calibration, free};
    return device->vendor == TC_VENDOR_CPU && is_keras(framework)
               ? tc_session_service(out, session, &keras_service, err)
               : tc_session_calibration(out, session, err);
}

static void forget_fits(learned *known) {
    for (loaded_fit *next; known->fits; known->fits = next) {
        next = known->fits->next;
        tc_fit_free(&known->fits->fit);
        free(known->fits);
    }
    json_decref(known->subjects);
    *known = (learned){0};
}

static tc_status open_learned(void **out, tc_session *session, tc_error *err) {
    (void)session;
    return (*out = calloc(1, sizeof(learned))) ? TC_OK : tc_no_memory(err);
}

static void close_learned(void *known) {
    forget_fits(known);
    free(known);
}

/* A store that cannot be read costs a forecast its fit, and no more. */
static tc_status refresh(learned **out, tc_session *session, tc_error *err) {
    static const tc_service service = {open_learned, close_learned};
    TC_TRY(tc_session_service(out, session, &service, err));
    learned *known = *out;
    if (known->subjects && known->request_number == tc_session_request_number(session)) {
        return TC_OK;
    }
    forget_fits(known);
    known->request_number = tc_session_request_number(session);
    tc_store *store;
    tc_error problem;
    if (tc_session_store(&store, session, NULL) == TC_OK &&
        tc_store_list_fits(&known->subjects, store, &problem) != TC_OK) {
        tc_session_warn(session, "your measurements are not used: %s", problem.message);
    }
    return known->subjects || (known->subjects = json_object()) ? TC_OK : tc_no_memory(err);
}

/* A fit corrects the forecasts of the release that made it, so under another it is made again from its
 * records. The store is left as it is. Without the records, the old fit is the best that is known. */
static void renew(tc_fit *fit, tc_session *session, const tc_subject *subject, const tc_scenario *scenario) {
    if (fit->columns || strcmp(fit->basis.text, tc_fit_basis(scenario->calibration).text) == 0) {
        return;
    }
    tc_error ignored;
    tc_samples samples = {.session = session, .subject = subject->text};
    bool loaded = tc_samples_load(&samples, &ignored) == TC_OK;
    for (size_t i = 0; loaded && i < samples.set_count; i++) {
        tc_sample_set *set = &samples.sets[i];
        tc_fit fresh;
        if (strcmp(set->subject.text, subject->text) == 0 &&
            tc_fit_samples(&fresh, set->samples, set->count, fit->encoding, NULL, &ignored) == TC_OK) {
            fresh.basis = fit->basis;
            tc_fit_free(fit);
            *fit = fresh;
        }
    }
    tc_samples_free(&samples);
}

static const tc_fit *find_fit(learned *known, tc_session *session, const tc_scenario *scenario,
                              const char *part, const char *name) {
    tc_subject subject = tc_subject_of(part, name, scenario->job.framework);
    if (!json_object_get(known->subjects, subject.text)) {
        return NULL;
    }
    for (const loaded_fit *each = known->fits; each; each = each->next) {
        if (strcmp(each->subject.text, subject.text) == 0) {
            return &each->fit;
        }
    }
    tc_store *store;
    tc_error problem = {"out of memory"};
    json_t *stored = NULL;
    loaded_fit *fresh = tc_calloc(1, sizeof *fresh);
    bool loaded = fresh && tc_session_store(&store, session, &problem) == TC_OK &&
                  tc_store_load_fit(&stored, store, subject.text, &problem) == TC_OK &&
                  tc_fit_from_json(&fresh->fit, stored, scenario->calibration, &problem) == TC_OK;
    json_decref(stored);
    if (!loaded) {
        tc_session_warn(session, "your fit for %s is not used: %s; run `traincast fit` again",
                        scenario->device->name, problem.message);
        json_object_del(known->subjects, subject.text);
        free(fresh);
        return NULL;
    }
    renew(&fresh->fit, session, &subject, scenario);
    fresh->subject = subject;
    fresh->next = known->fits;
    known->fits = fresh;
    return &fresh->fit;
}

/* This machine's own records outrank those of the same GPU elsewhere. */
static tc_status choose_fit(const tc_fit **out, learned *known, tc_session *session,
                            const tc_scenario *scenario, tc_error *err) {
    bool cpu = scenario->device->vendor == TC_VENDOR_CPU;
    *out = NULL;
    if (json_object_size(known->subjects) == 0) {
        return TC_OK;
    }
    if (cpu || tc_is_local_name(json_string_value(scenario->job.device))) {
        const tc_machine *machine;
        TC_TRY(tc_session_machine(&machine, session, err));
        if (!cpu || scenario->device == &machine->cpu_device) {
            *out = find_fit(known, session, scenario, cpu ? "cpu" : "gpu", machine->hardware.text);
        }
    }
    if (!*out && !cpu) {
        *out = find_fit(known, session, scenario, "device", scenario->device->name);
    }
    return TC_OK;
}

static void explain(learned *known, tc_session *session, const tc_fit *fit, const char *outside,
                    json_t *notes) {
    if (isnan(fit->median_error)) {
        tc_note_as(notes, TC_NOTE_LEARNED, NULL, "Times follow your fit to one measured job.");
    } else {
        tc_note_as(notes, TC_NOTE_LEARNED, NULL,
                   "Times follow your fit (%s) to %zu records, whose median error on jobs left out was %s.",
                   tc_encoding_names[fit->encoding], fit->records, tc_format_percent(fit->median_error).text);
    }
    if (2 * fit->busy_records > fit->records) {
        tc_note_as(notes, TC_NOTE_LEARNED, NULL,
                   "%zu of those records were timed while other work ran on the machine.", fit->busy_records);
    }
    if (!*outside) {
        return;
    }
    tc_note(notes, "This job is outside what you measured (%s), so the interval is wider%s.", outside,
            fit->columns ? " and the physical model answers in place of the perceptron" : "");
    if (!known->warned) {
        tc_session_warn(session,
                        "the job is outside what you measured (%s), so the interval is wider; measure "
                        "jobs like it and run `traincast fit` again",
                        outside);
    }
    known->warned = true;
}

tc_status tc_learned_apply(tc_scenario *scenario, tc_session *session, json_t *notes, tc_error *err) {
    learned *known;
    const tc_fit *fit;
    TC_TRY(tc_shipped_calibration(&scenario->calibration, session, scenario->device, scenario->job.framework,
                                  err));
    TC_TRY(refresh(&known, session, err));
    TC_TRY(choose_fit(&fit, known, session, scenario, err));
    if (!fit) {
        if (scenario->device->vendor == TC_VENDOR_CPU) {
            tc_note(notes,
                    "No fit covers this hardware under %s, so times are rough; `traincast calibrate%s` makes "
                    "one.",
                    is_keras(scenario->job.framework) ? "Keras" : "PyTorch",
                    is_keras(scenario->job.framework) ? " --framework keras" : "");
        }
        return TC_OK;
    }
    if (!fit->columns && strcmp(fit->basis.text, tc_fit_basis(scenario->calibration).text) != 0) {
        tc_note_detail(
            notes,
            "Your fit is another release's, and is made again for each run until `traincast fit` saves it.");
    }
    tc_text outside = {0};
    tc_status status = tc_fit_apply(scenario, fit, notes ? &outside : NULL, err);
    explain(known, session, fit, tc_text_string(&outside), notes);
    tc_text_free(&outside);
    return status;
}
