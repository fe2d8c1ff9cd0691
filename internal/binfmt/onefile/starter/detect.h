/* Tells whether a vendor's runtime will find a GPU. Devices are tested with
 * access(), which honours the device cgroups of Slurm and of containers;
 * opening one can wake the GPU, and that takes up to seconds. */

/* Tests describe a node in a folder. */
#ifndef NODE_ROOT
#define NODE_ROOT ""
#endif

enum { MAX_GPUS = 256 };

static bool usable(const char *device) { return access(text(NODE_ROOT "%s", device), R_OK | W_OK) == 0; }

static bool has_word(const char *list, const char *word) { return strstr(text(" %s ", list), text(" %s ", word)); }

static unsigned long property(const char *properties, const char *name) {
  const char *line = strstr(properties, text("\n%s ", name));
  return line ? strtoul(line + strlen(name) + 2, NULL, 10) : 0;
}

/* Returns the processor of a node of the kernel's topology, or NULL if it is no GPU of ours. */
static const char *amd_processor(int node, int fd) {
  char properties[8192] = "\n";
  if (read(fd, properties + 1, sizeof properties - 2) <= 0 || property(properties, "simd_count") == 0) return NULL;
  if (!usable(text("/dev/dri/renderD%lu", property(properties, "drm_render_minor")))) return NULL;
  unsigned version = property(properties, "gfx_target_version");
  unsigned major = version / 10000, minor = version / 100 % 100, step = version % 100;
  const char *override = setting(text("HSA_OVERRIDE_GFX_VERSION_%d", node));
  if (override || (override = setting("HSA_OVERRIDE_GFX_VERSION"))) sscanf(override, "%u.%u.%u", &major, &minor, &step);
  return text("gfx%u%x%x", major, minor, step);
}

/* Keeps the GPUs that a list of indices names. A bad index ends the list, and
 * a list with UUIDs is taken to keep them all. */
static size_t keep_visible(const char **gpus, size_t count, const char *list) {
  if (!list || strstr(list, "GPU-")) return count;
  const char *kept[MAX_GPUS];
  size_t total = 0;
  for (char *end; total < count; list = end + (*end == ',')) {
    unsigned long index = strtoul(list, &end, 10);
    if (end == list || index >= count) break;
    kept[total++] = gpus[index];
  }
  memcpy(gpus, kept, total * sizeof *gpus);
  return total;
}

/* Returns NULL if a visible AMD GPU is among processors, and otherwise what was found instead. */
static const char *amd_obstacle(const char *processors) {
  if (!usable("/dev/kfd")) return text("no AMD GPU (/dev/kfd: %s)", strerror(errno));
  const char *gpus[MAX_GPUS];
  size_t count = 0;
  for (int node = 0; count < MAX_GPUS; node++) {
    int fd = open(text(NODE_ROOT "/sys/devices/virtual/kfd/kfd/topology/nodes/%d/properties", node), O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != EPERM && errno != EACCES) break;
    if (fd < 0) continue;
    if ((gpus[count] = amd_processor(node, fd))) count++;
    close(fd);
  }
  if (count == 0) return "no AMD GPU whose /dev/dri/renderD* may be used";

  const char *hip = setting("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  if (!(count = keep_visible(gpus, count, getenv("ROCR_VISIBLE_DEVICES")))) return "AMD GPUs, all hidden by ROCR_VISIBLE_DEVICES";
  if (!(count = keep_visible(gpus, count, setting(hip)))) return text("AMD GPUs, all hidden by %s", hip);

  const char *found = "AMD";
  for (size_t i = 0; i < count; i++) {
    /* Old kernels report no version, and then the runtime must decide. */
    if (has_word(processors, "*") || has_word(processors, gpus[i]) || strcmp(gpus[i], "gfx000") == 0) return NULL;
    if (!has_word(found, gpus[i])) found = text("%s %s", found, gpus[i]);
  }
  return text("%s, for which there is no code", found);
}

/* Like amd_obstacle. Only the driver knows a GPU's compute capability, and is too slow to ask. */
static const char *nvidia_obstacle(void) {
  bool found = usable("/dev/dxg") && access(NODE_ROOT "/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0;
  if (!found && !usable("/dev/nvidiactl")) {
    /* On a node without persistence mode, the first CUDA program makes the device files. */
    int reason = errno;
    found = reason == ENOENT && access(NODE_ROOT "/proc/driver/nvidia/gpus", F_OK) == 0 &&
            access(NODE_ROOT "/usr/bin/nvidia-modprobe", X_OK) == 0;
    if (!found) return text("no NVIDIA GPU (/dev/nvidiactl: %s)", strerror(reason));
  }
  for (int minor = 0; !found && minor < MAX_GPUS; minor++) found = usable(text("/dev/nvidia%d", minor));
  if (!found) return "no NVIDIA GPU whose /dev/nvidiaN may be used";

  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (!visible) return NULL;
  visible += strspn(visible, " ");
  if (isdigit((unsigned char)*visible) || strncmp(visible, "GPU-", 4) == 0 || strncmp(visible, "MIG-", 4) == 0) return NULL;
  return "NVIDIA GPUs, all hidden by CUDA_VISIBLE_DEVICES";
}
