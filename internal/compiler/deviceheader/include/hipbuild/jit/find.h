/* Part of <hipbuild/jit.h>: the order of lookup, which is that of `hipbuild jit get`. */
#include "library.h"

#ifdef __cplusplus
extern "C" {
#endif
/* Weak, so that all sources of a program share it. */
__attribute__((weak)) int hipbuild_jit_warned_;
#ifdef __cplusplus
}
#endif

static inline int hipbuild_mode_(void) {
  const char *text = hipbuild_or_empty_(getenv("HIPBUILD_JIT"));
  if (!*text) return 0;
  if (*text >= '0' && *text <= '2' && !text[1]) return *text - '0';
  if (!__atomic_exchange_n(&hipbuild_jit_warned_, 1, __ATOMIC_RELAXED))
    fprintf(stderr, "warning: HIPBUILD_JIT=\"%s\" is not 0, 1 or 2, and means 0\n", text);
  return 0;
}

/* Lays the tuned values over the defaults, and the request's over both. */
static inline int hipbuild_choose_params_(hipbuild_lookup_ *lookup) {
  const char *defaults = hipbuild_setting_(&lookup->index, "default");
  const char *set = hipbuild_or_empty_(lookup->request->set), *tuned = "";
  for (const char *item = set; *item; item = hipbuild_next_(item)) {
    if (!hipbuild_is_plain_(item) || !hipbuild_item_(defaults, item)) {
      HIPBUILD_FORMAT_(lookup->out->error, "\"%.*s\" is not K=V with a parameter of %s and a plain number or name", (int)strcspn(item, ","), item,
                       lookup->request->name);
      return 0;
    }
  }
  for (size_t i = 0; lookup->request->problem && !*tuned && i < lookup->index.count; i++) {
    const hipbuild_line_ *line = &lookup->index.lines[i];
    if (hipbuild_is_(line, "tuned") && !strcmp(line->field[HIPBUILD_TUNED_ARCH_], lookup->processor) &&
        !strcmp(line->field[HIPBUILD_TUNED_UNITS_], lookup->units) && !strcmp(line->field[HIPBUILD_TUNED_PROBLEM_], lookup->request->problem))
      tuned = line->field[HIPBUILD_TUNED_PARAMS_];
  }
  for (const char *name = defaults; *name; name = hipbuild_next_(name)) {
    const char *item = hipbuild_item_(set, name);
    if (!item) item = hipbuild_item_(tuned, name);
    if (!item) item = name;
    if (!HIPBUILD_APPEND_(lookup->wanted, "%s%.*s", name == defaults ? "" : ",", (int)strcspn(item, ","), item)) {
      HIPBUILD_FORMAT_(lookup->out->error, "the parameters of %s are too long", lookup->request->name);
      return 0;
    }
  }
  return 1;
}

static inline int hipbuild_loads_(const hipbuild_lookup_ *lookup, const hipbuild_line_ *code) {
  const char *reach = code->field[HIPBUILD_REACH_];
  if (!hipbuild_is_(code, "code")) return 0;
  if (lookup->is_nvidia) {
    const char *number = lookup->processor + strlen("sm_"), *gaps = strchr(reach, '!');
    int first, last, capability = atoi(number);
    if (gaps && hipbuild_listed_(gaps + 1, number, strlen(number))) return 0;
    return sscanf(reach, "%d-%d", &first, &last) == 2 && first <= capability && capability <= last;
  }
  for (const char *colon = strchr(code->field[HIPBUILD_TARGET_], ':'); colon; colon = strchr(colon + 1, ':')) {
    char feature[32];
    HIPBUILD_FORMAT_(feature, ":%.*s", (int)strcspn(colon + 1, ":"), colon + 1);
    /* A device that does not tell a mode is in the default one. */
    int is_default = !strcmp(feature, ":sramecc+") ? !strstr(lookup->target_id, ":sramecc") : !strcmp(feature, ":xnack-") && !strstr(lookup->target_id, ":xnack");
    if (!is_default && !strstr(lookup->target_id, feature)) return 0;
  }
  return !strcmp(reach, "*") || hipbuild_listed_(reach, lookup->processor, strlen(lookup->processor));
}

/* Whether code is made for the device's own processor. */
static inline int hipbuild_is_native_(const hipbuild_lookup_ *lookup, const hipbuild_line_ *code) {
  return hipbuild_loads_(lookup, code) && !strcmp(code->field[HIPBUILD_KIND_], "native") &&
         (!lookup->is_nvidia || atoi(code->field[HIPBUILD_REACH_]) == atoi(lookup->processor + strlen("sm_")));
}

static inline int hipbuild_has_wanted_(const hipbuild_lookup_ *lookup, const hipbuild_line_ *code) {
  return !strcmp(code->field[HIPBUILD_PARAMS_], lookup->wanted);
}

static inline int hipbuild_is_exact_(const hipbuild_lookup_ *lookup, const hipbuild_line_ *code) {
  const char *made_for = code->field[HIPBUILD_MADE_FOR_];
  return hipbuild_has_wanted_(lookup, code) && hipbuild_is_native_(lookup, code) &&
         (!strcmp(made_for, "*") || hipbuild_listed_(made_for, lookup->units, strlen(lookup->units)));
}

static inline int hipbuild_has_set_(const hipbuild_lookup_ *lookup, const hipbuild_line_ *code) {
  for (const char *name = hipbuild_or_empty_(lookup->request->set); *name; name = hipbuild_next_(name)) {
    const char *item = hipbuild_item_(lookup->wanted, name);
    if (!hipbuild_listed_(code->field[HIPBUILD_PARAMS_], item, strcspn(item, ","))) return 0;
  }
  return 1;
}

static inline int hipbuild_from_prebuilt_(hipbuild_lookup_ *lookup, int (*passes)(const hipbuild_lookup_ *, const hipbuild_line_ *)) {
  hipbuild_jit_variant *out = lookup->out;
  for (size_t i = 0; i < lookup->index.count; i++) {
    const hipbuild_line_ *code = &lookup->index.lines[i];
    if (hipbuild_loads_(lookup, code) && passes(lookup, code) &&
        HIPBUILD_FORMAT_(out->path, "%s/%s", lookup->index.dir, code->field[HIPBUILD_FILE_NAME_]) && !access(out->path, R_OK)) {
      out->origin = HIPBUILD_JIT_PREBUILT;
      return HIPBUILD_FORMAT_(out->params, "%s", code->field[HIPBUILD_PARAMS_]);
    }
  }
  return 0;
}

/* A new variant is for the target ID that the build named, such as sm_90a, or else the plain processor. */
static inline const char *hipbuild_library_target_(const hipbuild_lookup_ *lookup) {
  for (size_t i = 0; i < lookup->index.count; i++)
    if (hipbuild_is_native_(lookup, &lookup->index.lines[i])) return lookup->index.lines[i].field[HIPBUILD_TARGET_];
  return lookup->processor;
}

static inline hipbuild_jit_status hipbuild_search_(hipbuild_lookup_ *lookup) {
  int mode = hipbuild_mode_();
  if (!hipbuild_choose_params_(lookup)) return HIPBUILD_JIT_BAD_REQUEST;
  if (mode != 2 && hipbuild_from_prebuilt_(lookup, hipbuild_is_exact_)) return HIPBUILD_JIT_OK;
  if (mode != 0 && hipbuild_from_library_(lookup, hipbuild_library_target_(lookup))) return HIPBUILD_JIT_OK;
  if (mode != 2 && (hipbuild_from_prebuilt_(lookup, hipbuild_has_wanted_) || hipbuild_from_prebuilt_(lookup, hipbuild_has_set_))) return HIPBUILD_JIT_OK;
  if (mode == 0)
    HIPBUILD_FORMAT_(lookup->out->error, "no prebuilt %s with %s fits %s; set HIPBUILD_JIT=1 to compile it on demand", lookup->request->name,
                     lookup->wanted, lookup->target_id);
  *lookup->out->path = 0;
  return HIPBUILD_JIT_NOT_FOUND;
}

static inline int hipbuild_begin_(const hipbuild_jit_request *request, hipbuild_jit_variant *variant) {
  variant->module = NULL;
  *variant->path = *variant->params = *variant->error = 0;
  if (request && request->name && *request->name && !strchr(request->name, '/')) return 1;
  HIPBUILD_FORMAT_(variant->error, "the request does not name a target");
  return 0;
}

static inline hipbuild_jit_status hipbuild_jit_find(const hipbuild_jit_request *request, const char *target_id, int compute_units,
                                                    hipbuild_jit_variant *variant) {
  hipbuild_lookup_ lookup;
  if (!hipbuild_begin_(request, variant)) return HIPBUILD_JIT_BAD_REQUEST;
  memset(&lookup, 0, sizeof lookup);
  lookup.request = request, lookup.target_id = hipbuild_or_empty_(target_id), lookup.out = variant;
  lookup.is_nvidia = !strncmp(lookup.target_id, "sm_", 3);
  if (compute_units <= 0 || !(lookup.is_nvidia || !strncmp(lookup.target_id, "gfx", 3))) {
    HIPBUILD_FORMAT_(variant->error, "\"%s\" with %d compute units is not a device", lookup.target_id, compute_units);
    return HIPBUILD_JIT_BAD_REQUEST;
  }
  HIPBUILD_FORMAT_(lookup.processor, "%.*s", (int)strcspn(target_id, ":"), target_id);
  HIPBUILD_FORMAT_(lookup.units, "%d", compute_units);
  if (!hipbuild_open_index_(&lookup.index, request, lookup.is_nvidia ? "nvidia" : "amd", variant)) return HIPBUILD_JIT_NOT_FOUND;
  hipbuild_jit_status status = hipbuild_search_(&lookup);
  hipbuild_close_index_(&lookup.index);
  return status;
}
