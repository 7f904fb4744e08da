/* What a recording cannot vouch for. */
#include "base/notes.h"
#include "base/units.h"
#include "model/recording/parts.h"

#include <string.h>

enum { MOST_NAMED = 6 };

typedef struct {
    tc_text text;
    int count;
} listing;

static void list_once(listing *list, const char *first, const char *second) {
    tc_text item = {0};
    tc_text_printf(&item, "%s%s%s%s", *first ? first : second, *first && *second ? " (in " : "",
                   *first ? second : "", *first && *second ? ")" : "");
    const char *found = strstr(tc_text_string(&list->text), tc_text_string(&item));
    bool listed = found && (found[item.length] == ',' || found[item.length] == '\0');
    if (!listed && ++list->count <= MOST_NAMED + 1) {
        tc_text_printf(&list->text, "%s%s", list->count > 1 ? ", " : "",
                       list->count > MOST_NAMED ? "and more" : tc_text_string(&item));
    }
    tc_text_free(&item);
}

/* Trainers look at the loss for their logs. That is no news, unlike a library's choice of a shape. */
static void note_guesses(json_t *notes, const tc_recorded_run *run, const char *chose, bool routine) {
    listing lines = {0};
    for (const tc_recorded_guess *guess = run->guesses; guess < run->guesses + run->guess_count; guess++) {
        const tc_site *site = &run->sites[guess->site];
        if (strcmp(guess->chose, chose) == 0 && routine == (strcmp(chose, "branch") == 0 && *site->library)) {
            list_once(&lines, site->line, site->library);
        }
    }
    if (lines.count > 0 && strcmp(chose, "gpu") == 0) {
        tc_note(notes, "The script asked what its GPU can do, and was answered as by an A100: %s.",
                tc_text_string(&lines.text));
    } else if (lines.count > 0) {
        tc_note_as(notes, routine ? TC_NOTE_DETAIL : TC_NOTE_CAUTION, NULL,
                   "A guessed value from the GPU chose a %s at %s.", chose, tc_text_string(&lines.text));
    }
    tc_text_free(&lines.text);
}

static void note_unknown_operators(json_t *notes, const tc_recorded_run *run) {
    listing names = {0};
    for (const tc_recorded_event *event = run->events; event < run->events + run->event_count; event++) {
        if (event->kind == TC_EVENT_RUN && event->op->unknown) {
            list_once(&names, event->op->name, "");
        }
    }
    if (names.count > 0) {
        tc_note(notes,
                "The time may be too low, as these operators are charged only for moving their tensors: %s.",
                tc_text_string(&names.text));
    }
    tc_text_free(&names.text);
}

void tc_note_recorded_run(json_t *notes, const tc_recorded_run *run) {
    static const char *const choices[] = {"branch", "shape", "branch or a shape", "gpu"};
    for (size_t i = 0; i < TC_COUNT_OF(choices); i++) {
        note_guesses(notes, run, choices[i], false);
    }
    note_guesses(notes, run, "branch", true);
    note_unknown_operators(notes, run);
    if (run->earlier_peak_bytes > run->memory.least_reserved_bytes) {
        tc_note(notes,
                "The script holds %s before its steady step, which is more than in it, and sets the need.",
                tc_format_bytes(run->earlier_peak_bytes).text);
    }
    if (run->compiled) {
        tc_note(notes,
                "torch.compile is timed as fused, but memory is that of eager code, which is usually more.");
    }
    if (run->sampled_count > 1) {
        tc_note(notes,
                "Steps differ in size. Time is the mean of %.0f, and memory that of the largest among %.0f "
                "batches; "
                "a later one may be larger.",
                run->sampled_steps,
                run->loader_searched > run->sampled_steps * run->grad_accum
                    ? run->loader_searched
                    : run->sampled_steps * run->grad_accum);
    }
    tc_note_detail(
        notes, "The step was recorded under PyTorch %s. Evaluation and saving between steps are not in it.",
        run->pytorch);
}
