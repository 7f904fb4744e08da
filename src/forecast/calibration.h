/* The named coefficients of the forecast. */
#ifndef TC_FORECAST_CALIBRATION_H
#define TC_FORECAST_CALIBRATION_H

typedef struct tc_calibration tc_calibration;

#endif
