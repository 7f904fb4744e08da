/* The environment of a program that we start. */
#ifndef TC_BASE_ENVIRONMENT_H
#define TC_BASE_ENVIRONMENT_H

/* Ours, with each "NAME=value" of `additions` on top. Both arrays end with NULL, and `additions` may be NULL.
 * The array is the caller's to free, and the strings are borrowed. NULL without memory. */
const char **tc_environment_with(const char *const *additions);

#endif
