/* A stand-in for libnvidia-ml.so.1. Its state is a file of doubles that gpu.py writes. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };
/* From `seconds` on, power goes from `from` to `to` watts. `joules` were drawn before. */
typedef struct { double seconds, from, to, joules; } Step;
/* The options are in the order of OPTIONS in gpu.py. */
typedef volatile struct {
    double gpus, tick_seconds, has_counter, has_power, delay_seconds, ramp_seconds, exponential, wander;
    double average_seconds, lost_seconds_per_read, counter_gain, frozen_at, missing_joules;
    double utilization, processes, throttle_reasons, has_instant, sample_seconds;
    double limit_watts, false_watts, meterless, mig, module_gain, steps;
    Step step[];
} State;
typedef struct { unsigned id, scope; long stamp, latency; unsigned type, status; unsigned long value; } Field;
typedef struct { unsigned long stamp, value; } Sample;
enum { UNSIGNED_INT = 1, POWER_AVERAGE = 185, POWER_INSTANT = 186, MODULE = 1, DEPTH = 120 };
static State *state;
static const double WAVES[] = {14.4, 44.9, 101.3};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static Step step_at(State *gpu, double seconds) {
    long i = (long)gpu->steps - 1;
    while (i > 0 && gpu->step[i].seconds > seconds) i--;
    return gpu->step[i];
}

/* The part of a change that is still to come after `age` seconds. */
static double left(State *gpu, double age) {
    if (!gpu->ramp_seconds) return 0;
    return gpu->exponential ? exp(-2 * age / gpu->ramp_seconds) : fmax(0, 1 - age / gpu->ramp_seconds);
}

double true_joules(State *gpu, double seconds) {
    Step step = step_at(gpu, seconds);
    double age = seconds - step.seconds, rest = left(gpu, fmax(age, 0));
    double behind = gpu->ramp_seconds / 2 * (1 - (gpu->exponential ? rest : rest * rest));
    for (int i = 0; i < 3; i++) age += gpu->wander / 2 * (sin(WAVES[i] * seconds) - sin(WAVES[i] * step.seconds)) / WAVES[i];
    return step.joules + step.to * age + (step.from - step.to) * behind;
}

void set_watts(State *gpu, double watts) {
    double seconds = now();
    Step last = step_at(gpu, seconds);
    double from = last.to + (last.from - last.to) * left(gpu, seconds - last.seconds);
    gpu->step[(long)gpu->steps] = (Step){seconds, from, watts, true_joules(gpu, seconds)};
    gpu->steps++;
}

static double watts_at(double seconds, double over) {
    double told = seconds - state->delay_seconds;
    return (true_joules(state, told) - true_joules(state, told - over)) / over;
}

static double watts(void) { return watts_at(now(), state->average_seconds); }

int nvmlInitWithFlags(unsigned flags) {
    struct stat about;
    int file = open(getenv("SIMULATED_GPU"), O_RDWR);
    if (file < 0 || fstat(file, &about)) return DRIVER_NOT_LOADED;
    state = mmap(0, about.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return OK;
}
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = state->gpus; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) { *gpu = index + 1; return OK; }
int nvmlDeviceGetName(long gpu, char *name, unsigned size) {
    snprintf(name, size, state->module_gain ? "NVIDIA GH200 480GB" : "Simulated GPU");
    return OK;
}
int nvmlDeviceGetMigMode(long gpu, unsigned *now, unsigned *next) { *now = *next = 1; return state->mig ? OK : NOT_SUPPORTED; }
int nvmlDeviceGetEnforcedPowerLimit(long gpu, unsigned *milliwatts) {
    *milliwatts = state->limit_watts * 1e3;
    return state->limit_watts ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetUUID(long gpu, char *uuid, unsigned size) { snprintf(uuid, size, "GPU-%08lx-5e1f", gpu); return OK; }
int nvmlDeviceGetArchitecture(long gpu, unsigned *architecture) { *architecture = 9; return OK; }
int nvmlDeviceGetTemperature(long gpu, unsigned sensor, unsigned *celsius) { *celsius = 55; return OK; }
int nvmlDeviceGetMemoryInfo(long gpu, void *memory) { return NOT_SUPPORTED; }
int nvmlDeviceGetC2cModeInfoV(long gpu, void *mode) { return NOT_SUPPORTED; }
int nvmlDeviceGetUtilizationRates(long gpu, unsigned *percent) { *percent = 100 * state->utilization; return OK; }
int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, long *reasons) { *reasons = state->throttle_reasons; return OK; }

/* "MIG-N" is a slice of GPU N. */
int nvmlDeviceGetHandleByUUID(const char *uuid, long *gpu) { return sscanf(uuid, "MIG-%ld", gpu) == 1 ? OK : NOT_FOUND; }
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(long slice, long *gpu) { *gpu = slice + 1; return OK; }

int nvmlDeviceGetComputeRunningProcesses_v3(long gpu, unsigned *count, void *processes) {
    if (!state->processes) return NOT_SUPPORTED;
    *count = state->processes;
    return processes ? OK : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetPowerUsage(long gpu, unsigned *milliwatts) {
    if (!state->has_power || state->meterless == gpu) return NOT_SUPPORTED;
    *milliwatts = round((state->false_watts ? state->false_watts : watts()) * 1e3);
    return OK;
}

int nvmlDeviceGetFieldValues(long gpu, int count, Field *fields) {
    if (state->module_gain && fields->id == POWER_AVERAGE && fields->scope == MODULE) {
        *fields = (Field){POWER_AVERAGE, MODULE, 0, 0, UNSIGNED_INT, OK, round(1e3 * state->module_gain * watts())};
        return OK;
    }
    if (!state->has_instant) return NOT_SUPPORTED;
    for (Field *field = fields; field < fields + count; field++) {
        field->type = UNSIGNED_INT;
        field->status = field->id == POWER_INSTANT ? OK : NOT_SUPPORTED;
        field->value = round(1e3 * watts_at(floor(now() / state->tick_seconds) * state->tick_seconds, 0.025));
    }
    return OK;
}

/* Power samples newer than `seen`, stamped in Unix microseconds. Without `samples`, the size of the buffer. */
int nvmlDeviceGetSamples(long gpu, unsigned kind, unsigned long seen, unsigned *type, unsigned *count, Sample *samples) {
    static double ahead;
    struct timespec wall;
    double period = state->sample_seconds;
    if (!period || kind) return NOT_SUPPORTED;
    clock_gettime(CLOCK_REALTIME, &wall);
    if (!ahead) ahead = wall.tv_sec + wall.tv_nsec / 1e9 - now();
    *type = UNSIGNED_INT;
    *count = samples ? 0 : DEPTH;
    for (long last = now() / period, i = last - DEPTH + 1; samples && i <= last; i++) {
        unsigned long stamp = 1e6 * (i * period + ahead);
        if (stamp > seen) samples[(*count)++] = (Sample){stamp, round(1e3 * watts_at(i * period, period))};
    }
    return *count ? OK : NOT_FOUND;
}

int nvmlDeviceGetTotalEnergyConsumption(long gpu, unsigned long long *millijoules) {
    static double tick, pending[64], lost[64];
    if (!state->has_counter || state->meterless == gpu) return NOT_SUPPORTED;
    double latest = floor((state->frozen_at ? state->frozen_at : now()) / state->tick_seconds) * state->tick_seconds;
    /* What a read erases is missing from the next tick. */
    if (latest != tick) memcpy(lost, pending, sizeof lost);
    tick = latest;
    pending[gpu] += state->lost_seconds_per_read * watts();
    double joules = true_joules(state, tick - state->delay_seconds) - lost[gpu] - state->missing_joules;
    *millijoules = state->counter_gain * (state->module_gain ? state->module_gain : 1) * joules * 1e3;
    return OK;
}
