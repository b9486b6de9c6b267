/* A stand-in for libamd_smi.so: four GPUs, of which number N draws 100 * (N + 1) W. SIMULATED_AMD names their quirks. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, NOT_SUPPORTED = 2, DRIVER_NOT_LOADED = 34, GPUS = 4, ABSENT = 0xFFFF };
typedef struct { uint64_t socket; uint32_t current, average; } Power;
typedef struct { uint32_t render, card, hsa_id, hip_id; char hip_uuid[256]; } Enumeration;
typedef struct { uint64_t kfd_id; uint32_t node_id, partition; } Kfd;
typedef struct {
    char name[256]; uint32_t vendor; char vendor_name[256]; uint32_t subvendor; uint64_t device; uint32_t revision;
    char serial[256]; uint32_t oam, units; uint64_t version;
} Asic;

static int has(const char *quirk) { return strstr(getenv("SIMULATED_AMD"), quirk) != 0; }
/* A handle is the GPU's number plus one. */
static int watts(long gpu) { return has("MI250") && gpu % 2 == 0 ? 0 : 100 * gpu; }

int amdsmi_init(uint64_t flags) { return has("no-driver") ? DRIVER_NOT_LOADED : OK; }
int amdsmi_get_socket_handles(uint32_t *count, long *sockets) {
    *count = GPUS;
    for (int i = 0; sockets && i < GPUS; i++) sockets[i] = i + 1;
    return OK;
}
int amdsmi_get_processor_handles(long socket, uint32_t *count, long *gpus) {
    *count = 1;
    if (gpus) *gpus = socket;
    return OK;
}
int amdsmi_get_gpu_asic_info(long gpu, Asic *asic) {
    strcpy(asic->name, has("MI250") ? "Instinct MI250X" : has("APU") ? "AMD Radeon Graphics" : "Simulated");
    /* With an APU, the others are cards that the driver has no name for. */
    if (has("APU")) asic->version = gpu == 1 ? 0x1151 : 0x1201;
    return OK;
}
int amdsmi_get_gpu_device_uuid(long gpu, unsigned *size, char *uuid) { sprintf(uuid, "%ldaff74a1-0000", gpu); return OK; }
int amdsmi_get_gpu_kfd_info(long gpu, Kfd *kfd) { kfd->partition = has("partitioned") ? (gpu - 1) % 2 : UINT32_MAX; return OK; }

int amdsmi_get_gpu_enumeration_info(long gpu, Enumeration *ids) {
    ids->hip_id = GPUS - gpu;
    sprintf(ids->hip_uuid, "GPU-%ldbeef", gpu);
    return has("reversed") ? OK : NOT_SUPPORTED;
}

int amdsmi_get_power_info(long gpu, Power *power) {
    if (has("blind")) return NOT_SUPPORTED;
    power->current = has("averaged") ? ABSENT : watts(gpu);
    power->average = has("averaged") ? watts(gpu) : UINT32_MAX;
    return OK;
}

int amdsmi_get_energy_count(long gpu, uint64_t *count, float *microjoules, uint64_t *timestamp) {
    if (has("blind")) return NOT_SUPPORTED;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double seconds = floor(time.tv_sec * 1e3 + time.tv_nsec / 1e6) / 1e3;
    *microjoules = 15.3;
    *count = seconds * watts(gpu) * 1e6 / *microjoules / (has("too-small") ? 100 : 1);
    return OK;
}
