/* Gathers a command's job from its MODEL argument, flags and files. */
#ifndef TC_API_JOBS_H
#define TC_API_JOBS_H

#include "api/command.h"
#include "job/job.h"

extern const tc_field tc_job_options[];  /* `job`, `from` and what goes with them */
extern const tc_field tc_jobs_options[]; /* `jobs` */

/* The call's one job, as a new object. Flags outrank `job`, which outranks `from`. */
tc_status tc_call_job(json_t **out, const tc_call *call, json_t *notes, tc_error *err);

/* Refuses a job that was read from a file and names Python code, unless the call has `trust_code`. */
tc_status tc_call_check_code(const tc_call *call, const json_t *job, tc_error *err);

/* Whether the command after -- is a trainer's, which is read as its config is. */
bool tc_call_reads_program(const tc_call *call);

/* Sets *result to the answer for one job. `notes` already holds what gathering the job assumed. It may set
 * *view to show the result otherwise than the command's row does. */
typedef tc_status (*tc_job_answerer)(json_t **result, const tc_view **view, tc_call *call, json_t *job,
                                     json_t *notes, tc_error *err);

/* Answers the one job, or each line of `jobs`, where flags fill in what a line lacks and a bad line gets
 * {"error": ...} while the rest go on. */
tc_status tc_call_answer_jobs(tc_call *call, tc_job_answerer answer, tc_error *err);

#endif
