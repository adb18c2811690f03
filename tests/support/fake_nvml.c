/* A stand-in for libnvidia-ml.so.1. The file named by FAKE_NVML holds "key value" lines and is read again at
   each poll; FAKE_NVML_XIDS names a file of "gpu xid" lines, which is emptied as they are delivered. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef struct { int index, instance, registered; } *Device;
enum { OK = 0, UNSUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10 };
#define MIB (1ULL << 20)

static struct { int index, instance, registered; } devices[16][3];
static struct { char key[32]; long long value; } settings[32];
static int known;

static void reload(void) {
  FILE *file = fopen(getenv("FAKE_NVML"), "r");
  for (known = 0; fscanf(file, "%31s %lld", settings[known].key, &settings[known].value) == 2; known++) {}
  fclose(file);
}

static long long setting(const char *key, long long otherwise) {
  for (int i = 0; i < known; i++)
    if (!strcmp(settings[i].key, key)) return settings[i].value;
  return otherwise;
}

/* "lost", "hang" and "crash" are masks of GPU indexes. */
static int trouble(int index) {
  if (setting("hang", 0) >> index & 1) for (;;) pause();
  if (setting("crash", 0) >> index & 1) raise(SIGSEGV);
  return setting("lost", 0) >> index & 1 ? setting("lost_code", 15) : OK;
}

#define CHECK(unsupported) int code = trouble(d->index); if (code) return code; if (unsupported) return UNSUPPORTED
#define GET(name, type, unsupported, value) \
  int nvmlDeviceGet##name(Device d, type *out) { CHECK(unsupported); *out = value; return OK; }

int nvmlInitWithFlags(unsigned flags) {
  reload();
  puts("A warning that the library prints by itself");
  fflush(stdout);
  while (setting("init_hang", 0)) pause();
  return setting("init_error", OK);
}
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "580.0"); return OK; }
int nvmlDeviceGetCount_v2(unsigned *out) { reload(); *out = setting("count", 1); return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) {
  devices[index][0].index = index;
  *out = &devices[index][0];
  return trouble(index);
}
int nvmlDeviceGetUUID(Device d, char *out, unsigned size) {
  CHECK(0);
  snprintf(out, size, "GPU-fake-%d", d->index);
  return OK;
}
int nvmlDeviceGetName(Device d, char *out, unsigned size) {
  snprintf(out, size, d->instance ? "NVIDIA Fake MIG 3g.40gb" : "NVIDIA Fake");
  return OK;
}

GET(PowerUsage, unsigned, 0, 350500)
GET(EnforcedPowerLimit, unsigned, 0, 700000)
GET(TotalEnergyConsumption, u64, 0, setting("energy", 5000000))
GET(MaxMigDeviceCount, unsigned, 0, 7)
GET(GpuInstanceId, unsigned, 0, d->instance)
GET(CurrentClocksThrottleReasons, u64, 0, setting("throttle", 1))
GET(CurrentClocksEventReasons, u64, setting("old", 0), setting("throttle", 1))

int nvmlDeviceGetUtilizationRates(Device d, unsigned *out) {
  CHECK(setting("mig", 0));
  out[0] = 80 + d->index, out[1] = 40;
  return OK;
}
int nvmlDeviceGetTemperature(Device d, int sensor, unsigned *out) { CHECK(0); *out = 61; return OK; }
int nvmlDeviceGetTemperatureV(Device d, int *out) { CHECK(setting("old", 0)); out[2] = 61; return OK; }
int nvmlDeviceGetClockInfo(Device d, int clock, unsigned *out) {
  CHECK(0);
  *out = clock == 1 ? 1980 : clock == 2 ? 2619 : 0;
  return OK;
}
int nvmlDeviceGetTotalEccErrors(Device d, int uncorrected, int aggregate, u64 *out) {
  CHECK(setting("no_ecc", 0));
  *out = aggregate ? 999 : uncorrected ? setting("uncorrected", 0) : 4;
  return OK;
}
int nvmlDeviceGetRemappedRows(Device d, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                              unsigned *failed) {
  CHECK(setting("no_ecc", 0) || setting("mig", 0));
  *corrected = 2, *uncorrected = 3, *pending = 1, *failed = 0;
  return OK;
}

/* Version 2 is {version, total, reserved, free, used}; version 1 is {total, free, used and reserved}. */
int nvmlDeviceGetMemoryInfo_v2(Device d, u64 *out) {
  CHECK(setting("no_memory", 0) || setting("old", 0));
  out[1] = (d->instance ? 40000 : 80000) * MIB, out[2] = d->instance ? 0 : 400 * MIB;
  out[4] = (d->instance ? 10000 * d->instance : setting("used", 20000)) * MIB;
  out[3] = out[1] - out[2] - out[4];
  return OK;
}
int nvmlDeviceGetMemoryInfo(Device d, u64 *out) {
  CHECK(setting("no_memory", 0));
  out[0] = 80000 * MIB, out[2] = (setting("used", 20000) + 400) * MIB, out[1] = out[0] - out[2];
  return OK;
}

int nvmlDeviceGetMigMode(Device d, unsigned *current, unsigned *pending) {
  CHECK(0);
  *current = *pending = setting("mig", 0);
  return OK;
}
int nvmlDeviceGetMigDeviceHandleByIndex(Device d, unsigned slot, void **out) {
  if (slot >= 2) return NOT_FOUND;
  devices[d->index][slot + 1].index = d->index, devices[d->index][slot + 1].instance = slot + 1;
  *out = &devices[d->index][slot + 1];
  return OK;
}

int nvmlEventSetCreate(void **out) { *out = settings; return OK; }
int nvmlDeviceRegisterEvents(Device d, u64 types, void *set) { d->registered = types == 8; return OK; }
int nvmlEventSetWait_v2(void *set, struct { void *device; u64 type, data; } *out, unsigned milliseconds) {
  static FILE *queue;
  int index;
  if (!queue && !(queue = fopen(getenv("FAKE_NVML_XIDS"), "r"))) return TIMEOUT;
  while (fscanf(queue, "%d %llu", &index, &out->data) == 2)
    if (devices[index][0].registered) {
      out->device = &devices[index][0], out->type = 8;
      return OK;
    }
  fclose(queue), queue = NULL, unlink(getenv("FAKE_NVML_XIDS"));
  return TIMEOUT;
}
