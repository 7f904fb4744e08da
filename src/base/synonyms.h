/* What trainers call the values of our choices. */
#ifndef TC_BASE_SYNONYMS_H
#define TC_BASE_SYNONYMS_H

/* The choice of `key` that `word` stands for, or else `word`. */
const char *tc_synonym(const char *key, const char *word);

#endif
