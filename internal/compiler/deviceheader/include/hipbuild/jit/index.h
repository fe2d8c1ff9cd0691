/* Part of <hipbuild/jit.h>: the index that a build leaves beside its code objects.
 *
 *   hipbuild-code 1
 *   vendor VENDOR
 *   digest DIGEST
 *   default PARAMS
 *   code KIND TARGET REACH MADE-FOR FILE PARAMS         (best first)
 *   tuned ARCH COMPUTE-UNITS CHIPLETS PARAMS PROBLEM
 */
#include <unistd.h>

#include "text.h"

#ifndef __cplusplus
/* Strict ISO C hides it. */
extern ssize_t readlink(const char *, char *, size_t);
#endif

enum { HIPBUILD_KIND_ = 1, HIPBUILD_TARGET_, HIPBUILD_REACH_, HIPBUILD_MADE_FOR_, HIPBUILD_FILE_NAME_, HIPBUILD_PARAMS_, HIPBUILD_FIELDS_ };
enum { HIPBUILD_TUNED_ARCH_ = 1, HIPBUILD_TUNED_UNITS_, HIPBUILD_TUNED_PARAMS_ = 4, HIPBUILD_TUNED_PROBLEM_ };

/* A line's keyword and fields. Those that it lacks are empty. */
typedef struct hipbuild_line_ {
  const char *field[HIPBUILD_FIELDS_];
} hipbuild_line_;

typedef struct hipbuild_index_ {
  char dir[4096];
  char *text;
  hipbuild_line_ *lines;
  size_t count;
} hipbuild_index_;

static inline void hipbuild_close_index_(hipbuild_index_ *index) {
  free(index->text);
  free(index->lines);
  index->text = NULL, index->lines = NULL, index->count = 0;
}

static inline int hipbuild_is_(const hipbuild_line_ *line, const char *keyword) { return !strcmp(line->field[0], keyword); }

/* The first field of the line with this keyword, or "". */
static inline const char *hipbuild_setting_(const hipbuild_index_ *index, const char *keyword) {
  for (size_t i = 0; i < index->count; i++)
    if (hipbuild_is_(&index->lines[i], keyword)) return index->lines[i].field[1];
  return "";
}

static inline void hipbuild_split_line_(char *text, hipbuild_line_ *line) {
  /* A problem's name may hold spaces. */
  int last = strncmp(text, "tuned ", 6) ? HIPBUILD_FIELDS_ - 1 : (int)HIPBUILD_TUNED_PROBLEM_;
  for (int i = 0; i < HIPBUILD_FIELDS_; i++) {
    line->field[i] = text;
    text += i < last ? strcspn(text, " ") : strlen(text);
    if (*text) *text++ = 0;
  }
}

static inline int hipbuild_read_index_(hipbuild_index_ *index, const char *path) {
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  long size = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
  rewind(file);
  index->text = size > 0 && size < 1L << 30 ? (char *)calloc((size_t)size + 1, 1) : NULL;
  int whole = index->text && fread(index->text, 1, (size_t)size, file) == (size_t)size;
  fclose(file);
  if (!whole) return 0;
  size_t count = 1;
  for (const char *c = index->text; *c; c++) count += *c == '\n';
  index->lines = (hipbuild_line_ *)calloc(count, sizeof *index->lines);
  if (!index->lines) return 0;
  for (char *line = index->text, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = 0;
    hipbuild_split_line_(line, &index->lines[index->count++]);
  }
  return !strcmp(hipbuild_setting_(index, "hipbuild-code"), "1") && *hipbuild_setting_(index, "digest") && *hipbuild_setting_(index, "default");
}

/* Writes the folder above the program's own: a build's vendor or profile folder, or a prefix. */
static inline void hipbuild_default_base_(char *base, size_t size) {
  ssize_t length = readlink("/proc/self/exe", base, size - 1);
  base[length > 0 ? length : 0] = 0;
  for (int up = 0; up < 2; up++) {
    char *slash = strrchr(base, '/');
    if (slash) *slash = 0;
  }
}

static inline int hipbuild_open_index_(hipbuild_index_ *index, const hipbuild_jit_request *request, const char *vendor, hipbuild_jit_variant *out) {
  const char *below[][3] = {{"", "", ""}, {"/code", "", ""}, {"/", vendor, "/code"}, {"/share/hipbuild/", vendor, "/code"}};
  char beside[4096], path[4096];
  const char *base = request->code_dir ? request->code_dir : getenv("HIPBUILD_CODE_DIR");
  if (!base || !*base) {
    hipbuild_default_base_(beside, sizeof beside);
    base = beside;
  }
  for (size_t i = 0; i < sizeof below / sizeof *below; i++) {
    if (HIPBUILD_FORMAT_(index->dir, "%s%s%s%s", base, below[i][0], below[i][1], below[i][2]) &&
        HIPBUILD_FORMAT_(path, "%s/%s.index", index->dir, request->name) && hipbuild_read_index_(index, path) &&
        !strcmp(hipbuild_setting_(index, "vendor"), vendor))
      return 1;
    hipbuild_close_index_(index);
  }
  HIPBUILD_FORMAT_(out->error, "%s holds no readable %s code of a target \"%s\"; set HIPBUILD_CODE_DIR", base, vendor, request->name);
  return 0;
}
