#include "train/meter.h"

#include "base/log.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    char text[32];
} Duration;

static Duration time_left(const Meter *meter, double epochs_done) {
    double pace = (clock_seconds() - meter->started) / (epochs_done - meter->first_epoch - meter->first_share);
    long seconds = lrint(pace * (meter->epochs - epochs_done));
    Duration left;
    if (seconds < 3600)
        snprintf(left.text, sizeof left.text, "%ld:%02ld", seconds / 60, seconds % 60);
    else
        snprintf(left.text, sizeof left.text, "%ld:%02ld:%02ld", seconds / 3600, seconds / 60 % 60, seconds % 60);
    return left;
}

static double speed(const Meter *meter, int batches) {
    return (double)(batches - meter->first_batch) * meter->batch / (clock_seconds() - meter->epoch_started);
}

void meter_start_epoch(Meter *meter, int epoch, int done) {
    meter->first_batch = done;
    meter->epoch_started = clock_seconds();
    if (epoch != meter->first_epoch)
        return;
    meter->started = meter->epoch_started;
    meter->first_share = (double)done / (meter->batches + 1); // validation is still to come
}

bool meter_due(Meter *meter) {
    double now = clock_seconds();
    if (now - meter->shown < 0.25)
        return false;
    meter->shown = now;
    return true;
}

void meter_show(const Meter *meter, int epoch, int done, double loss) {
    double epochs_done = epoch + (double)done / meter->batches;
    log_progress(epochs_done / meter->epochs, "%s %d/%d  step %d/%d  %.0f images/s  %s left  loss %.4f", meter->stage,
                 epoch + 1, meter->epochs, done, meter->batches, speed(meter, done), time_left(meter, epochs_done).text,
                 loss);
}

void meter_end_steps(Meter *meter) {
    meter->images_per_second = speed(meter, meter->batches);
}

void meter_end_epoch(Meter *meter, const History *history, bool best) {
    const double *measures = history->epochs[history->count - 1].measures;
    double loss = measures[MEASURE_BOX_LOSS] + measures[MEASURE_OBJECT_LOSS] + measures[MEASURE_CLASS_LOSS];
    meter->epoch_seconds = clock_seconds() - meter->epoch_started;
    char scores[32] = "";
    if (!isnan(measures[MEASURE_MAP50]))
        snprintf(scores, sizeof scores, "mAP50 %.3f  mAP50-95 %.3f%c", measures[MEASURE_MAP50],
                 measures[MEASURE_MAP50_95], best ? '*' : ' ');
    log_note("%s %3d/%d  loss %.4f  %-28s %.0f images/s  %s left", meter->stage, history->count, meter->epochs, loss,
             scores, meter->images_per_second, time_left(meter, history->count).text);
}
