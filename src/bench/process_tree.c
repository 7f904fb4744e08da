#include "bench/process_tree.h"

#ifdef __linux__

#include "base/memory.h"
#include "bench/procfs.h"

#include <math.h>
#include <stdlib.h>

enum { HEAP, FILES, SHARED, KINDS };

typedef struct {
    double bytes[KINDS], resident, mark;
} counters;

typedef struct tc_member {
    pid_t pid;
    tc_proc_origin origin;
    bool fresh;
    counters now, before;
    double heap_elsewhere; /* the part of its heap that other members are charged for */
    double share[KINDS];   /* at the last walk */
    double walked[KINDS];  /* the next heap_elsewhere and shares, if the walk proves sound */
} member;

/* Zeroed for a process that is ending. False once it is gone. */
static bool read_counters(counters *out, pid_t pid) {
    char text[8192];
    *out = (counters){0};
    if (!tc_proc_read(text, sizeof text, pid, "status")) {
        return false;
    }
    out->resident = fmax(0, tc_proc_bytes_in(text, "\nVmRSS:"));
    out->mark = fmax(0, tc_proc_bytes_in(text, "\nVmHWM:"));
    out->bytes[FILES] = fmax(0, tc_proc_bytes_in(text, "\nRssFile:"));
    out->bytes[SHARED] = fmax(0, tc_proc_bytes_in(text, "\nRssShmem:"));
    out->bytes[HEAP] = fmax(0, out->resident - out->bytes[FILES] - out->bytes[SHARED]);
    return true;
}

static const member *find_member(const tc_tree *tree, pid_t pid) {
    for (size_t i = 0; i < tree->count; i++) {
        if (tree->members[i].pid == pid) {
            return &tree->members[i];
        }
    }
    return NULL;
}

static int compare_pids(const void *a, const void *b) {
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* Its parent is adopted first, since ids wrap around and a child may be listed before it. */
static bool adopt(tc_tree *tree, pid_t pid) {
    if (pid == tree->root || find_member(tree, pid)) {
        return true;
    }
    if (pid <= 1 ||
        (tree->seen_count > 0 && bsearch(&pid, tree->seen, tree->seen_count, sizeof pid, compare_pids))) {
        return false;
    }
    tc_proc_origin origin = tc_proc_origin_of(pid);
    if (!adopt(tree, origin.parent) ||
        !tc_reserve(&tree->members, &tree->capacity, tree->count + 1, sizeof(member))) {
        return false;
    }
    tree->members[tree->count++] = (member){.pid = pid, .origin = origin, .fresh = true};
    return true;
}

static void list_process(pid_t pid, void *user) {
    tc_tree *tree = user;
    adopt(tree, pid);
    if (tc_reserve(&tree->listed, &tree->listed_capacity, tree->listed_count + 1, sizeof pid)) {
        tree->listed[tree->listed_count++] = pid;
    }
}

static void find_new_members(tc_tree *tree) {
    for (size_t i = 0; i < tree->count; i++) {
        tree->members[i].fresh = false;
    }
    tree->listed_count = 0;
    tc_proc_each(list_process, tree);
    tc_tree old = *tree;
    tree->seen = old.listed, tree->seen_count = old.listed_count, tree->seen_capacity = old.listed_capacity;
    tree->listed = old.seen, tree->listed_capacity = old.seen_capacity;
}

static bool refresh(member *one, const tc_tree *tree) {
    one->before = one->now;
    /* Asked before the counters, which would otherwise be those of the image that it has just left. */
    if (one->origin.forked && !tc_proc_origin_of(one->pid).forked) {
        *one = (member){.pid = one->pid, .origin = {one->origin.parent, false}, .fresh = true};
    }
    if (!read_counters(&one->now, one->pid)) {
        return false;
    }
    if (one->fresh && one->origin.forked) {
        const member *parent = find_member(tree, one->origin.parent);
        one->heap_elsewhere = fmin(one->now.bytes[HEAP], parent ? parent->now.bytes[HEAP] : INFINITY);
    }
    return true;
}

static double add_up(const tc_tree *tree) {
    double total = 0;
    for (int kind = 0; kind < KINDS; kind++) {
        double sum = 0, most = 0;
        for (size_t i = 0; i < tree->count; i++) {
            const member *one = &tree->members[i];
            double bytes = one->now.bytes[kind];
            sum += kind == HEAP ? fmax(0, bytes - one->heap_elsewhere) : fmin(bytes, one->share[kind]);
            /* Shares understate a library that processes outside the tree map too. */
            most = one->origin.forked && one->fresh ? most : fmax(most, bytes);
        }
        total += fmax(sum, most);
    }
    return total;
}

static void note_marks(tc_tree *tree, double bytes_before) {
    for (size_t i = 0; i < tree->count; i++) {
        const member *one = &tree->members[i];
        if (one->now.mark <= one->before.mark || (one->fresh && one->origin.forked)) {
            continue;
        }
        double others = fmax(0, fmin(bytes_before - one->before.resident, tree->bytes - one->now.resident));
        tree->peak_bytes = fmax(tree->peak_bytes, others + one->now.mark);
        if (one->now.mark >= tree->largest_mark) {
            tree->largest_mark = one->now.mark;
            tree->beside_largest = others;
        }
    }
}

void tc_tree_look(tc_tree *tree) {
    find_new_members(tree);
    size_t kept = 0;
    for (size_t i = 0; i < tree->count; i++) {
        if (refresh(&tree->members[i], tree)) {
            tree->members[kept++] = tree->members[i];
        }
    }
    tree->count = kept;
    double bytes_before = tree->bytes;
    tree->bytes = add_up(tree);
    tree->peak_bytes = fmax(tree->peak_bytes, tree->bytes);
    note_marks(tree, bytes_before);
}

bool tc_tree_needs_walk(const tc_tree *tree) {
    double resident = 0;
    for (size_t i = 0; i < tree->count; i++) {
        resident += tree->members[i].now.resident;
    }
    return tree->count > 1 && resident > 1.02 * tree->peak_bytes;
}

/* After vfork, a child shows its parent's very pages until it starts a program. */
static bool borrows_memory(const member *one, const tc_tree *tree) {
    const member *parent = find_member(tree, one->origin.parent);
    return one->origin.forked && (one->fresh || (parent && parent->now.resident == one->now.resident));
}

static void walk_member(member *one, const tc_tree *tree) {
    static const char *const names[KINDS] = {"\nPss_Anon:", "\nPss_File:", "\nPss_Shmem:"};
    char text[4096] = "";
    if (!borrows_memory(one, tree)) {
        tc_proc_read(text, sizeof text, one->pid, "smaps_rollup");
    }
    double overall = tc_proc_bytes_in(text, "\nPss:") / fmax(1, one->now.resident);
    for (int kind = 0; kind < KINDS; kind++) {
        double share = tc_proc_bytes_in(text, names[kind]);
        one->walked[kind] = isnan(share) ? overall * one->now.bytes[kind] : share; /* before Linux 5.3 */
    }
    one->walked[HEAP] = tc_proc_bytes_in(text, "\nAnonymous:") - one->walked[HEAP];
}

void tc_tree_walk(tc_tree *tree) {
    for (size_t i = 0; i < tree->count; i++) {
        walk_member(&tree->members[i], tree);
    }
    /* A process that let go of pages meanwhile has passed its share to those that were walked after it. */
    double released = 0;
    for (size_t i = 0; i < tree->count; i++) {
        counters after;
        read_counters(&after, tree->members[i].pid);
        released += fmax(0, tree->members[i].now.resident - after.resident);
    }
    if (released > 0.05 * tree->bytes) {
        return;
    }
    for (size_t i = 0; i < tree->count; i++) {
        member *one = &tree->members[i];
        if (!isnan(one->walked[HEAP])) {
            one->heap_elsewhere = fmax(0, one->walked[HEAP]);
            one->share[FILES] = one->walked[FILES];
            one->share[SHARED] = one->walked[SHARED];
        }
    }
    tree->bytes = add_up(tree);
    tree->peak_bytes = fmax(tree->peak_bytes, tree->bytes);
}

double tc_tree_peak(const tc_tree *tree, double largest_process_bytes) {
    /* A process that was still growing when last seen is the likely owner of a mark not far above its own. */
    bool grew = largest_process_bytes > tree->largest_mark && largest_process_bytes < 2 * tree->largest_mark;
    return fmax(tree->peak_bytes, largest_process_bytes + (grew ? tree->beside_largest : 0));
}

pid_t tc_tree_member(const tc_tree *tree, size_t index) {
    return tree->members[index].pid;
}

void tc_tree_free(tc_tree *tree) {
    free(tree->members);
    free(tree->seen);
    free(tree->listed);
    *tree = (tc_tree){0};
}

#endif
