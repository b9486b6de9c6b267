/* A stand-in for libnvidia-ml.so.1. Its state is a file of doubles that gpu.py writes. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

enum { OK = 0, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9 };
typedef struct { double seconds, watts, joules; } Step;
static volatile struct { double gpus, tick_seconds, has_counter, steps; Step step[]; } *state;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static Step step_at(double seconds) {
    long i = (long)state->steps - 1;
    while (i > 0 && state->step[i].seconds > seconds) i--;
    return state->step[i];
}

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
int nvmlDeviceGetName(long gpu, char *name, unsigned size) { snprintf(name, size, "Simulated GPU"); return OK; }
int nvmlDeviceGetUUID(long gpu, char *uuid, unsigned size) { snprintf(uuid, size, "GPU-%08lx", gpu); return OK; }
int nvmlDeviceGetPowerUsage(long gpu, unsigned *milliwatts) { *milliwatts = step_at(now()).watts * 1e3; return OK; }
int nvmlDeviceGetTemperature(long gpu, unsigned sensor, unsigned *celsius) { *celsius = 55; return OK; }

int nvmlDeviceGetTotalEnergyConsumption(long gpu, unsigned long long *millijoules) {
    if (!state->has_counter) return NOT_SUPPORTED;
    double tick = floor(now() / state->tick_seconds) * state->tick_seconds;
    Step step = step_at(tick);
    *millijoules = (step.joules + step.watts * (tick - step.seconds)) * 1e3;
    return OK;
}
