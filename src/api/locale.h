/* Public functions that read or write numbers do so in the C locale, for the calling thread only. */
#ifndef TC_API_LOCALE_H
#define TC_API_LOCALE_H

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

/* Returns the caller's locale, for tc_locale_leave. */
static inline locale_t tc_locale_enter(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static inline void tc_locale_leave(locale_t callers) {
    if (callers) {
        freelocale(uselocale(callers));
    }
}

#endif
